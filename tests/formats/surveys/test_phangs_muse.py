"""The MAPS files of PHANGS-MUSE."""

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits

import zb3d
from zb3d.geometry.grid import Grid
from zb3d.survey.ifu_index import IFUIndex


def write_maps(path, **extra_extensions):
    extensions = {"BIN_ID": [np.nan, 0, 0, 1], "V_STARS": 20, "FORM_ERR_V_STARS": 2}
    extensions |= {"HA6562_FLUX": 500, "HA6562_FLUX_ERR": [0, 9, 9, 9], "HA6562_VEL": 30}
    extensions |= {"HA6562_VEL_ERR": 3, "HA6562_SIGMA": 50} | extra_extensions
    header = Grid.north_up(10, 20, 0.2, (4, 4)).to_header()
    hdus = [fits.ImageHDU(np.full((4, 4), v, float), header, n) for n, v in extensions.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


def test_maps_have_common_names_errors_bins_and_psf(tmp_path):
    write_maps(tmp_path / "NGC4321_MAPS_copt_1.16asec.fits", HA6562_SIGMA_CORR=40)
    (path,) = IFUIndex(tmp_path, cubes=False).find_paths("NGC4321")
    maps = zb3d.IFUMaps.read(path)
    assert maps.psf == 1.16 * u.arcsec and maps.grid.scale == pytest.approx(0.2)
    assert maps["Halpha"].unit == u.Unit("1e-20 erg / (s cm2)") and maps["Halpha"].mask[:, 0].all()
    velocity = maps["gas_velocity"]
    assert (velocity.meta["quantity"], velocity.error[1, 1]) == ("gas_velocity", 3)
    assert velocity.weights.data[1, 1] == 500 and velocity.bins is None
    assert maps["stellar_velocity"].bins[0].tolist() == [-1, 0, 0, 1]
    assert maps["gas_dispersion"].data[1, 1] == pytest.approx(30)
    assert maps["gas_dispersion"].metadata.is_rotation_free


def test_uncorrected_width_is_not_gas_dispersion(tmp_path):
    maps = zb3d.IFUMaps.read(write_maps(tmp_path / "NGC4321_MAPS_native.fits"))
    assert "gas_dispersion" not in maps and "HA6562_SIGMA" in maps
    assert maps.meta["flags"] == ["seeing_assumed"]
