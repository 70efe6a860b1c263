"""FITS files and unit strings are decoded as Astropy decodes them."""

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits

from zb3d import SkyMap
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.fits.units import parse_unit


def test_fits_file_headers_and_data_equal_astropy(data):
    for path in [
        *data.glob("legacy/s*.fits"),
        *data.glob("manga/*.gz"),
        *data.glob("sami/*/*Halpha*"),
    ]:
        with fits.open(path) as expected:
            for actual_hdu, expected_hdu in zip(FitsFile(path).hdus, expected, strict=True):
                assert dict(actual_hdu.header) == {
                    key: expected_hdu.header[key] for key in actual_hdu.header
                }
                if actual_hdu.shape:
                    np.testing.assert_array_equal(actual_hdu.data, expected_hdu.data)


def test_read_decodes_scaled_and_compressed_images(tmp_path):
    values = np.arange(60_000, 60_012, dtype=np.uint16).reshape(3, 4)
    fits.HDUList([fits.PrimaryHDU(values), fits.CompImageHDU(values.astype("i4"))]).writeto(
        tmp_path / "a.fits"
    )
    for hdu in (0, 1):
        np.testing.assert_array_equal(SkyMap.read(tmp_path / "a.fits", hdu).data, values)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("1E-17 erg/s/cm^2/ang/spaxel", "1e-17 erg / (s cm2 Angstrom)"),
        ("nanomaggies", "nanomaggy"),
        (None, ""),
        ("10**(-16) erg/s/cm**2/angstrom/pixel", "1e-16 erg / (s cm2 Angstrom)"),
    ],
)
def test_parse_unit_accepts_survey_spellings(text, unit):
    assert parse_unit(text) == u.Unit(unit)
