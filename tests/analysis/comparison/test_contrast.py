"""Contrasts at equal radius, with their errors and p-values."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from scipy import ndimage

import zb3d
from zb3d import Masks, SegmentationMap, SkyMap, arm_contrast

SHAPE = (60, 60)
WCS, DISK = helpers.make_wcs(SHAPE, 0.5), helpers.make_disk(30, 0.7, 14)
RADIUS, AZIMUTH = helpers.compute_polar(WCS, SHAPE, 30, 0.7)
PROBABILITY = helpers.make_spiral(RADIUS, AZIMUTH, limits=(2, 14))
ARMS = Masks(PROBABILITY > 0.4, None, WCS)


def simulate_manga_noise(rng):
    correlated = ndimage.gaussian_filter(rng.normal(size=SHAPE), 1.92 / np.sqrt(2), mode="wrap")
    return correlated * 1.92 * np.sqrt(2 * np.pi)


@pytest.mark.parametrize(
    "mask",
    [
        PROBABILITY > 0.4,
        (RADIUS % 1.4 < 0.7) & (AZIMUTH > -2.5),
        (RADIUS < 5) & (AZIMUTH > -2),
        6 + 2 * np.cos(AZIMUTH) > RADIUS,
        np.random.default_rng(0).random(SHAPE) < np.exp(-RADIUS / 5),
    ],
)
def test_arm_contrast_is_one_for_steep_radial_gradient(mask):
    contrast = arm_contrast(
        SkyMap(np.exp(-RADIUS / 1.5), WCS), Masks(mask, None, WCS), DISK, n_rotations=0
    )
    assert float(contrast.value) == pytest.approx(1, abs=0.02)


def test_arm_contrast_recovers_injected_contrast_as_significant():
    skymap = SkyMap(np.exp(-RADIUS / 3) * (1 + 0.8 * ARMS.spiral), WCS)
    contrast = arm_contrast(skymap, ARMS, DISK)
    assert (
        float(contrast.value) == pytest.approx(1.8, abs=0.01)
        and contrast.symmetry == 2
        and contrast.p_value < 0.05
    )
    np.testing.assert_allclose(contrast.profile["value"][2:], 1.8, atol=0.02)
    assert arm_contrast(skymap.log10(), ARMS, DISK, kind="difference").value.value == pytest.approx(
        np.log10(1.8), abs=0.003
    )


def test_arm_contrast_increases_when_buffer_excludes_arm_wings():
    skymap = SkyMap(1 + PROBABILITY, WCS)
    unbuffered, buffered = (
        arm_contrast(skymap, ARMS, DISK, buffer=width, n_rotations=0).value
        for width in (None, 1 * u.arcsec)
    )
    assert buffered > unbuffered + 0.03


def test_arm_contrast_measures_bar_and_flags_absent_arms():
    probability = helpers.make_bar(RADIUS, AZIMUTH)
    masks = SegmentationMap(probability * 0, probability, WCS).threshold(max_fraction=0.5)
    contrast = arm_contrast(
        SkyMap(np.exp(-RADIUS / 4) * (1 + masks.bar), WCS), masks, DISK, region="bar"
    )
    assert float(contrast.value) == pytest.approx(2, abs=0.02) and contrast.fraction_kept < 0.9
    unmeasurable = arm_contrast(SkyMap(PROBABILITY, WCS), masks, DISK)
    assert np.isnan(unmeasurable.value) and "unmeasurable" in unmeasurable.flags


def test_arm_contrast_rejects_ratio_of_magnitudes():
    with pytest.raises(ValueError, match="difference"):
        arm_contrast(SkyMap(PROBABILITY, WCS, unit="mag"), ARMS, DISK, kind="ratio")


def test_arm_contrast_error_has_68_percent_coverage():
    rng, disk = np.random.default_rng(0), np.exp(-RADIUS / 6) * (1 + 0.5 * ARMS.spiral)
    is_covered = []
    for _ in range(500):
        skymap = SkyMap(
            disk + 0.05 * simulate_manga_noise(rng), WCS, uncertainty=0.05, correlation=1.92
        )
        contrast = arm_contrast(skymap, ARMS, DISK, bins=1, n_rotations=0)
        is_covered.append(abs(contrast.value - 1.5) < contrast.error)
    assert 0.63 <= np.mean(is_covered) <= 0.73


def test_arm_contrast_false_positive_rate_is_at_most_p_value():
    rng = np.random.default_rng(1)
    maps = (SkyMap(np.exp(-RADIUS / 6 + 0.3 * simulate_manga_noise(rng)), WCS) for _ in range(150))
    p_values = np.array(
        [arm_contrast(skymap, ARMS, DISK, bins=1, n_rotations=39).p_value for skymap in maps]
    )
    assert np.mean(p_values <= 0.1) <= 0.1


def test_deblurred_contrast_is_independent_of_psf_fwhm():
    for seed in range(3):
        galaxies = [zb3d.simulate.galaxy([19, seed], ifu_psf=psf, n_arms=2) for psf in (0.3, 2.5)]
        narrow_psf, wide_psf = (
            zb3d.arm_contrast(
                galaxy.ifu["Halpha"], galaxy.segmentation.threshold(), galaxy.disk, n_rotations=0
            )
            for galaxy in galaxies
        )
        assert wide_psf.value < 0.8 * narrow_psf.value and wide_psf.deblurred_error > wide_psf.error
        assert wide_psf.deblurred == pytest.approx(narrow_psf.deblurred, rel=0.15)
