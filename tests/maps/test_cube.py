"""Construction, reading and region spectra of cubes."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import StdDevUncertainty, VarianceUncertainty

import zb3d
from zb3d import Cube, Masks, SkyMap, region_spectra
from zb3d.exceptions import FormatError

WCS = helpers.make_wcs((8, 8), 1)
WAVELENGTH = np.geomspace(6500, 6630, 90) * u.AA


@pytest.mark.parametrize("kind, size", [(StdDevUncertainty, 2), (VarianceUncertainty, 4)])
def test_cube_accepts_astropy_uncertainties(kind, size):
    shape = 4, 8, 8
    cube = zb3d.Cube(
        np.ones(shape),
        np.arange(4) * u.nm + 500 * u.nm,
        WCS,
        uncertainty=kind(np.full(shape, size)),
    )
    np.testing.assert_allclose(cube.collapse().error, 1)


@pytest.mark.parametrize("binned", [False, True])
def test_region_spectra_errors_equal_full_covariance_sum(binned):
    rng, shape = np.random.default_rng(0), (90, 6, 9)
    sigma, invalid, inside = (
        rng.uniform(1, 2, shape) * 1e-20,
        rng.random(shape) < 0.1,
        rng.random(shape[1:]) < 0.6,
    )
    bins = np.arange(54).reshape(6, 9) // 3
    noise = {"bins": bins} if binned else {"correlation": 1.92}
    cube = Cube(np.where(invalid, 1e9, 3.0), WAVELENGTH, uncertainty=sigma, mask=invalid, **noise)
    points = np.argwhere(inside)
    correlation = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / (2 * 1.92**2))
    correlation = bins[inside][:, None] == bins[inside] if binned else correlation
    terms = (sigma * ~invalid)[:, inside] / (~invalid)[:, inside].sum(axis=1, keepdims=True)
    table = region_spectra(cube, Masks(inside), regions=["arm"])
    np.testing.assert_allclose(
        table["error"], np.sqrt(np.einsum("wi,ij,wj->w", terms, correlation, terms)), rtol=1e-4
    )
    np.testing.assert_allclose(table["value"], 3, rtol=1e-6)
    total = region_spectra(cube, Masks(inside), regions=["arm"], statistic="sum")
    np.testing.assert_allclose(total["value"], 3 * inside.sum(), rtol=1e-6)


def test_velocity_shift_narrows_line_and_conserves_flux():
    velocity = np.linspace(-300, 300, 12).reshape(3, 4)
    line = np.exp(
        -0.5 * ((WAVELENGTH.value[:, None, None] - 6564 * (1 + velocity / 299792.458)) / 3) ** 2
    )
    cube, masks = Cube(line, WAVELENGTH), Masks(np.ones((3, 4), bool))
    unshifted, shifted = (
        region_spectra(cube, masks, velocity=velocity_map, regions="arm")["value"]
        for velocity_map in (None, SkyMap(velocity, unit="km/s"))
    )
    assert (
        unshifted.max() < 0.65
        and shifted.max() > 0.95
        and abs(WAVELENGTH[shifted.argmax()].value - 6564) < 1
    )
    assert shifted.value.sum() == pytest.approx(unshifted.value.sum(), rel=1e-3)


def test_read_manga_logcube_applies_ivar_mask_and_psf(tmp_path):
    cards = helpers.make_header(
        (4, 4), 0.5, BUNIT="1E-17 erg/s/cm^2/ang/spaxel", CTYPE3="WAVE-LOG", CRVAL3=1.0
    )
    ivar, mask = np.full((90, 4, 4), 4, np.float32), np.zeros((90, 4, 4), np.int32)
    ivar[0, 0, 0], mask[1, 1, 1] = 0, 1024
    fits.HDUList(
        [
            fits.PrimaryHDU(header=fits.Header({"INSTRUME": "MaNGA", "RFWHM": 2.4})),
            fits.ImageHDU(np.ones((90, 4, 4), np.float32), cards, "FLUX"),
            fits.ImageHDU(ivar, name="IVAR"),
            fits.ImageHDU(mask, name="MASK"),
            fits.ImageHDU(WAVELENGTH.value, name="WAVE"),
        ]
    ).writeto(tmp_path / "cube.fits.gz")
    cube = Cube.read(tmp_path / "cube.fits.gz")
    assert (cube.mask.sum(), cube.error[2, 2, 2], cube.correlation, cube.psf) == (
        2,
        0.5,
        1.92,
        2.4 * u.arcsec,
    )
    assert (cube.wavelength == WAVELENGTH).all() and cube.collapse().grid.has_wcs


def test_read_generic_cube_requires_spectral_axis(tmp_path):
    cards = helpers.make_header(
        (4, 4), 0.5, CTYPE3="WAVE-LOG", CRVAL3=500.0, CRPIX3=1, CD3_3=5.0, CUNIT3="nm"
    )
    fits.writeto(tmp_path / "log.fits", np.ones((3, 4, 4)), cards)
    np.testing.assert_allclose(
        Cube.read(tmp_path / "log.fits").wavelength, 500 * np.exp([0, 0.01, 0.02]) * u.nm
    )
    fits.writeto(tmp_path / "bands.fits", np.ones((3, 4, 4)), helpers.make_header((4, 4), 0.5))
    with pytest.raises(FormatError, match=r"bands\.fits: the third axis"):
        Cube.read(tmp_path / "bands.fits")


def test_read_sami_cube_recovers_halpha_wavelength_and_bins(data):
    cube = Cube.read(data / "sami" / "572402" / "572402_A_sectors_red.fits.gz")
    masks = Masks(np.indices((50, 50))[0] > 25, None, cube.wcs)
    table = region_spectra(cube, masks, regions=["arm"])
    brightest = table["wavelength"][np.nanargmax(table["value"])].to_value(u.AA)
    assert brightest == pytest.approx(6562.8 * 1.0283, abs=5) and len(np.unique(cube.bins)) < 50


def test_collapse_propagates_float32_errors_without_underflow():
    errors = np.full((4, 8, 8), 1e-29, np.float32)
    cube = Cube(errors, WAVELENGTH[:4], uncertainty=errors)
    np.testing.assert_allclose(cube.collapse().error, 5e-30, rtol=1e-6)


def test_collapse_accepts_wavelength_limits_for_frequency_axis():
    cube = Cube(np.arange(3.0).reshape(3, 1, 1), [100, 200, 400] * u.GHz)
    assert cube.collapse(low=1 * u.mm).data[0, 0] == 0.5


def test_region_spectra_sum_divides_by_beam_area():
    wcs = helpers.make_wcs((64, 64), 1.5)
    data = np.ones((2, 64, 64))
    cube = Cube(data, WAVELENGTH[:2], wcs, unit="Jy/beam", uncertainty=1, psf=9 * u.arcsec)
    table = region_spectra(cube, Masks(data[0] > 0, None, wcs), statistic="sum", regions="arm")
    np.testing.assert_allclose(table["value"].to_value(u.Jy), 100.4, atol=0.05)
    np.testing.assert_allclose(table["error"], table["value"] / 64, rtol=1e-5)
