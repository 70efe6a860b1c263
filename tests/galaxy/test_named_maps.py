"""Maps that are read by name from files with several science extensions."""

import numpy as np
import pytest
from astropy.io import fits

import zb3d
from zb3d.exceptions import FormatError


def test_map_name_selects_extension_or_ambiguity_is_reported(galaxy, tmp_path):
    path, grid = tmp_path / "lines.fits", galaxy.ifu.grid
    extensions = [
        fits.ImageHDU(np.full(grid.shape, value), grid.to_header(), name=name)
        for name, value in (("HALPHA", 3.0), ("HBETA", 1.0))
    ]
    fits.HDUList([fits.PrimaryHDU(), *extensions]).writeto(path)
    options = {"disk": galaxy.disk, "alignment": "skip"}
    actual = zb3d.Galaxy.read(galaxy.segmentation, maps={"Hbeta": path, "Halpha": path}, **options)
    assert [np.median(actual[name]).value for name in ("Halpha", "Hbeta")] == [3, 1]
    with pytest.raises(FormatError, match="2 science images"):
        zb3d.Galaxy.read(galaxy.segmentation, maps={"CO": path}, **options)
