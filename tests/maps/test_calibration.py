"""The correction for Galactic extinction uses the coefficients of each survey."""

import numpy as np
import pytest
from astropy.io import fits

from zb3d import Cutout


@pytest.mark.parametrize(
    ("cards", "expected_coefficient"),
    [
        ({"INSTRUME": "Hyper Suprime-Cam", "FILTER": "HSC-R2"}, 2.276),
        ({"INSTRUME": "LSSTCam", "FILTER": "z_20"}, 1.323),
        ({"SURVEY": "DES", "FILTER": "g DECam SDSS c0001"}, 3.186),
        ({"TELESCOP": "SDSS 2.5m", "FILTER": "u"}, 4.239),
        ({"SURVEY": "DECaLS", "FILTER": "r"}, 2.165),
        ({"FILTER": "i"}, 1.592),
    ],
    ids=["HSC", "Rubin", "DES", "SDSS", "Legacy", "unidentified"],
)
def test_ebv_applies_extinction_coefficient_of_survey(tmp_path, cards, expected_coefficient):
    path = tmp_path / "image.fits"
    fits.writeto(path, np.ones((4, 4), np.float32), fits.Header(cards))
    (band,) = Cutout.read(path, ebv=0.1).values()
    np.testing.assert_allclose(2.5 * np.log10(band.data), 0.1 * expected_coefficient, rtol=1e-5)
