"""Radio beams in header cards, in HISTORY records and in CASA's table."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import QTable

from zb3d import SkyMap
from zb3d.exceptions import FormatError

SHAPE = 16, 16


def read_map(path, history=(), extensions=(), **cards):
    header = helpers.make_header(SHAPE, 1.5)
    header.update(cards)
    for record in history:
        header.add_history(record)
    fits.HDUList([fits.PrimaryHDU(np.ones(SHAPE), header), *extensions]).writeto(path / "a.fits")
    return SkyMap.read(path / "a.fits")


@pytest.mark.parametrize(
    "options",
    [
        {
            "history": [
                "AIPS   CLEAN BMAJ=  1.0000E-03 BMIN=  1.0000E-03 BPA=   0.00",
                "AIPS   CLEAN BMAJ=  2.5000E-03 BMIN=  2.5000E-03 BPA=-100.00",
                "CONVL BMAJ=  9.0000 BMIN=  9.0000 BPA=   0.0/Output beam",
            ]
        },
        {"history": ["> restoration: 13.5 by 6 (arcsec) at pa 82.8827 (deg)"]},
        {"BMAJ": 0.0025, "history": ["AIPS   CLEAN BMAJ=  1.0E-03 BMIN=  1.0E-03 BPA= 0.0"]},
        {"BMAJ": (13.5, "[arcsec]"), "BMIN": (6.0, "[arcsec]")},
        {"CLEANBMJ": 0.0025, "CLEANBMN": 0.0025},
    ],
)
def test_read_finds_beam_in_header(tmp_path, options):
    skymap = read_map(tmp_path, **options)
    assert skymap.psf.value == pytest.approx(9)
    assert skymap.correlation == pytest.approx(3.603, abs=1e-3)


def test_read_uses_median_of_valid_beams_in_table(tmp_path):
    widths = [0, 0, 8.9, 9, 20] * u.arcsec
    columns = {"BMAJ": widths, "BMIN": widths, "BPA": np.zeros(5) * u.deg}
    table = fits.table_to_hdu(QTable(columns | {"CHAN": range(5), "POL": [0] * 5}))
    table.name = "BEAMS"
    assert read_map(tmp_path, extensions=[table]).psf.value == pytest.approx(9)


def test_read_rejects_incomplete_beam_history(tmp_path):
    with pytest.raises(FormatError, match=r"a\.fits: the beam"):
        read_map(tmp_path, ["AIPS   CLEAN BMAJ=  2.5000E-03"])
