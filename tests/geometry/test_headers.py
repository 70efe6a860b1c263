"""Interpretation of WCS cards."""

import helpers
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from zb3d import SkyMap


@pytest.mark.parametrize(("projection", "offset"), [("TAN", 0), ("SIN", 0), ("TAN-SIP", 3.7)])
def test_sip_cards_apply_only_with_ctype_suffix(tmp_path, projection, offset):
    header = helpers.make_header((16, 16), 0.05, projection=projection[:3], CRPIX1=-2871.5)
    expected = WCS(header).pixel_to_world(0, 0)
    header.update(CTYPE1=f"RA---{projection}", CTYPE2=f"DEC--{projection}")
    header.update(A_ORDER=2, B_ORDER=2, A_2_0=9e-6, B_0_2=-7e-6)
    fits.writeto(tmp_path / "a.fits", np.ones((16, 16)), header)
    skymap = SkyMap.read(tmp_path / "a.fits")
    skymap.write(tmp_path / "b.fits")
    for wcs in (skymap.wcs, SkyMap.read(tmp_path / "b.fits").wcs):
        separation = wcs.pixel_to_world(0, 0).separation(expected).arcsec
        assert separation == pytest.approx(offset, rel=0.01, abs=1e-4)
