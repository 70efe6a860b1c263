import numpy as np
import pytest
from astropy.io import fits
from photutils import psf

import zb3d
from zb3d.imaging.moffat import MoffatPSF, fit_psf
from zb3d.imaging.psf import PSFEstimate, PSFOrigin, match_psf, select_common_psf

NARROW, WIDE = MoffatPSF(4, 0.25), MoffatPSF(5.5, 0.3)


def render_star(profile):
    model = psf.MoffatPSF(x_0=48, y_0=48, alpha=profile.alpha, beta=1 / profile.inverse_beta)
    return model(*np.indices((96, 96)))


def test_match_psf_reproduces_photutils_moffat_profile():
    expected = render_star(WIDE)
    matched = match_psf(render_star(NARROW), NARROW, WIDE)
    np.testing.assert_allclose(matched, expected, atol=1e-3 * expected.max())


def test_match_psf_pads_transposed_image_and_fills_missing_pixels():
    image = render_star(NARROW).astype(np.float32)
    image[2, 3] = np.nan
    for size in (96, 89):
        matched = match_psf(image[:size].T, NARROW, WIDE)
        expected = render_star(WIDE)[:size].T
        np.testing.assert_allclose(matched, expected, atol=1e-3 * expected.max())


def test_fit_psf_recovers_photutils_moffat_profile():
    fitted = fit_psf(render_star(NARROW), np.array([48.2 + 47.9j]), MoffatPSF(5), 0.12, 0)
    assert fitted == pytest.approx(NARROW, rel=0.01)


@pytest.mark.parametrize(
    ("median_fwhms", "expected_psf", "expected_origin", "expected_flag"),
    [
        ({"g": 5, "r": 3}, MoffatPSF(5), "survey median", "seeing_assumed"),
        ({"g": 5, "r": None}, None, "unknown", "seeing_unknown"),
    ],
)
def test_select_common_psf_uses_survey_median_only_if_all_bands_have_one(
    median_fwhms, expected_psf, expected_origin, expected_flag
):
    estimates = {
        "g": PSFEstimate(None, PSFOrigin.UNKNOWN),
        "r": PSFEstimate(NARROW, PSFOrigin.STARS),
    }
    target, completed, flags = select_common_psf(estimates, median_fwhms)
    assert (target, flags) == (expected_psf, [expected_flag])
    assert (completed["g"].origin, completed["r"]) == (expected_origin, estimates["r"])


@pytest.mark.parametrize(("snr", "is_accepted"), [(30, False), (300, True)])
def test_fit_psf_accepts_single_star_only_at_high_snr(snr, is_accepted):
    image = render_star(NARROW)
    fitted = fit_psf(image, np.array([48 + 48j]), MoffatPSF(5), 0.12, image.max() / snr)
    assert (fitted is not None) == is_accepted


def test_select_common_psf_rejects_fit_much_wider_than_survey_median():
    estimates = dict.fromkeys("gr", PSFEstimate(MoffatPSF(10), PSFOrigin.STARS))
    target, _, flags = select_common_psf(estimates, {"g": 5, "r": 4})
    assert (target, flags) == (MoffatPSF(5), ["seeing_assumed"])


def test_cropping_preserves_arm_color_or_flags_psf(data, tmp_path):
    planes, header = fits.getdata(data / "legacy" / "spiral_b.fits", header=True)
    colors, origins = {}, {}
    for margin in (0, 27, 35):
        path, cards = tmp_path / f"{margin}.fits", header.copy()
        cards["CRPIX1"] -= margin
        cards["CRPIX2"] -= margin
        fits.writeto(path, planes[:, margin : 424 - margin, margin : 424 - margin], cards)
        galaxy = zb3d.Galaxy.read(data / "standin_maps" / "spiral_b.fits", cutout=path)
        colors[margin] = galaxy.measure([])["arm_color_difference"].value
        origins[margin] = galaxy.cutout.cleaned(bands="gr").meta["cleaning"]["g"]["seeing_from"]
    assert colors[27] == pytest.approx(colors[0], abs=0.005)
    assert origins == {0: "stars", 27: "stars", 35: "survey median"}


@pytest.mark.parametrize(("is_confirmed", "expected_fwhm"), [(True, 6.4), (False, 4)])
def test_select_common_psf_rejects_wide_single_source(is_confirmed, expected_fwhm):
    estimates = dict.fromkeys("gr", PSFEstimate(MoffatPSF(6.4), PSFOrigin.STARS, is_confirmed))
    assert select_common_psf(estimates, {"g": 4, "r": 4})[0].fwhm == expected_fwhm
