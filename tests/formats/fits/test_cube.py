"""Spectral axes of FITS cubes."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS

from zb3d import Cube
from zb3d.exceptions import FormatError

MICRON_CARDS = {"CTYPE3": "WAVE", "CUNIT3": "MICRON", "CRVAL3": 0.475, "CD3_3": 2e-4}
IRAF_LOG_CARDS = {
    "CTYPE3": "LINEAR",
    "CUNIT3": "",
    "DC-FLAG": 1,
    "CRVAL3": np.log10(4750),
    "CD3_3": 1e-4,
}


@pytest.mark.parametrize("cards", [MICRON_CARDS, IRAF_LOG_CARDS], ids=["micron", "iraf_log"])
def test_cube_read_converts_nonstandard_spectral_axis(tmp_path, cards):
    header = helpers.make_header((16, 16), 1, CRPIX3=1, **cards)
    fits.PrimaryHDU(np.ones((4, 16, 16)), header).writeto(tmp_path / "cube.fits")
    cube = Cube.read(tmp_path / "cube.fits")
    assert cube.wavelength[0].to_value(u.AA) == pytest.approx(4750)


def write_cube(path, *extensions, **cards):
    primary = fits.PrimaryHDU(np.ones((4, 16, 16)), helpers.make_header((16, 16), 1, **cards))
    fits.HDUList([primary, *extensions]).writeto(path)
    return path


@pytest.mark.parametrize(
    "cards", [{}, {"CUNIT3": "um", "CRVAL3": 1, "CRPIX3": 1, "CDELT3": 1}], ids=["default", "full"]
)
def test_cube_read_uses_wavelength_lookup_table(tmp_path, cards):
    expected = np.array([1.0, 1.5, 2.5, 4.0])
    column = fits.Column("wavelength", "4D", "um", dim="(1,4)", array=expected.reshape(1, 4, 1))
    table = fits.BinTableHDU.from_columns([column], name="WCS-TABLE")
    cards = cards | {"CTYPE3": "WAVE-TAB", "PS3_0": "WCS-TABLE", "PS3_1": "wavelength"}
    cube = Cube.read(write_cube(tmp_path / "cube.fits", table, **cards))
    np.testing.assert_allclose(cube.wavelength.to_value(u.um), expected)
    assert cube.collapse().grid.scale == pytest.approx(1)
    assert cube.wcs.pixel_to_world(7.5, 7.5).separation(helpers.CENTER) < 0.01 * u.arcsec
    with pytest.raises(FormatError, match=r"no_table\.fits"):
        Cube.read(write_cube(tmp_path / "no_table.fits", **cards))


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({"CTYPE3": "VELO-LSRK", "CRVAL3": 1e3, "CD3_3": 1e3}, 4 * u.km / u.s),
        ({"CTYPE3": "FELO-HEL", "CRVAL3": 0.0, "CD3_3": 1e6}, 3030.324 * u.km / u.s),
        ({"CTYPE3": "WAVN", "CUNIT3": "cm-1", "CRVAL3": 100.0, "CD3_3": 1.0}, 103 / u.cm),
        ({"WAT3_001": "wtype=linear units=angstroms", "CRVAL3": 5e3, "CD3_3": 1.0}, 5003 * u.AA),
    ],
    ids=["aips_linear", "aips_optical", "wavenumber", "iraf_unit"],
)
def test_cube_read_computes_last_spectral_value(tmp_path, cards, expected):
    cube = Cube.read(write_cube(tmp_path / "cube.fits", CRPIX3=1, **cards))
    assert u.isclose(cube.wavelength[-1], expected, rtol=1e-6)


def test_sami_cube_is_corrected_for_galactic_extinction(tmp_path):
    factors = np.array([1.08, 1.07, 1.065, 1.06])
    dust = fits.ImageHDU(factors, fits.Header({"EBVPLNCK": 0.03}), "DUST")
    variance = fits.ImageHDU(np.full((4, 16, 16), 4.0), name="VARIANCE")
    path = write_cube(
        tmp_path / "cube.fits", variance, dust, INSTRUME="AAOMEGA-SAMI", **MICRON_CARDS
    )
    cube = Cube.read(path)
    np.testing.assert_allclose([cube.data[:, 3, 3], cube.error[:, 3, 3] / 2], [factors] * 2, 1e-6)
    assert (cube.metadata.ebv, cube.metadata.flags) == (0.03, ("seeing_assumed",))
    assert not Cube.read(path, psf=2 * u.arcsec).metadata.flags


def test_cube_read_selects_science_extension_or_names_ambiguity(tmp_path):
    header = helpers.make_header((16, 16), 1, CRPIX3=1, **MICRON_CARDS)

    def write_extensions(*names):
        hdus = [fits.ImageHDU(np.full((4, 16, 16), i), header, n) for i, n in enumerate(names)]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "a.fits", overwrite=True)
        return tmp_path / "a.fits"

    assert (Cube.read(write_extensions("MODEL", "FLUX")).data == 1).all()
    with pytest.raises(FormatError, match=r"a\.fits: has 2 science images \(1 BLUE, 2 RED\)"):
        Cube.read(path := write_extensions("BLUE", "RED"))
    assert (Cube.read(path, "RED").data == 1).all()


def write_transposed_cube(path, axes, arrays, names, **cards):
    """Write (wavelength, row, column) arrays so that FITS axis n is their axis ``axes[n - 1]``."""
    wcs = WCS(naxis=3)
    wcs.wcs.ctype, wcs.wcs.cunit = ["RA---TAN", "DEC--TAN", "WAVE"], ["deg", "deg", "m"]
    wcs.wcs.crval, wcs.wcs.crpix, wcs.wcs.cdelt = [30, 40, 2e-6], [2, 3, 1], [-1e-4, 2e-4, 1e-9]
    wcs.wcs.pc = [[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]]
    header = wcs.sub(axes).to_header()
    header.update(cards)
    data, *others = (array.transpose([3 - axis for axis in axes[::-1]]) for array in arrays)
    extensions = [fits.ImageHDU(a, name=name) for a, name in zip(others, names, strict=True)]
    fits.HDUList([fits.PrimaryHDU(data, header), *extensions]).writeto(path)
    return wcs.celestial


@pytest.mark.parametrize(
    ("axes", "instrument"), [([3, 1, 2], "other"), ([1, 3, 2], "other"), ([3, 1, 2], "OSIRIS")]
)
def test_cube_read_accepts_any_spectral_axis(tmp_path, axes, instrument):
    data = np.arange(1.0, 121).reshape(4, 5, 6)
    is_masked, is_osiris = data == 9, instrument == "OSIRIS"
    arrays = data, data / 10, (9 * ~is_masked if is_osiris else is_masked).astype(np.uint8)
    names = (None, None) if is_osiris else ("ERR", "DQ")
    wcs = write_transposed_cube(tmp_path / "a.fits", axes, arrays, names, INSTRUME=instrument)
    cube = Cube.read(tmp_path / "a.fits")
    np.testing.assert_array_equal(cube.data, np.where(is_masked, np.nan, data))
    np.testing.assert_allclose(cube.error, data / 10, rtol=1e-6)
    np.testing.assert_allclose(cube.wavelength.to_value(u.nm), [2000, 2001, 2002, 2003])
    assert cube.wcs.pixel_to_world(5, 0).separation(wcs.pixel_to_world(5, 0)) < 1e-4 * u.arcsec
