"""CALIFA's Pipe3D products."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits

import zb3d
from zb3d.exceptions import FormatError
from zb3d.survey.ifu_index import IFUIndex

CENTER = SkyCoord(180.710933, 48.636225, unit=u.deg)


def write_product(path, plane_count, planes):
    stack = np.ones((plane_count, 20, 22), "f4")
    for index, values in planes.items():
        stack[index] = values
    stack[:, 0] = 0
    fits.writeto(path, stack)
    return path


def test_pipe3d_products_have_common_names_masks_and_wcs(tmp_path):
    rows, columns = np.indices((20, 22))
    continuum = np.exp(-np.hypot(columns - 13, rows - 8) / 2)
    write_product(tmp_path / "UGC1.SSP.cube.fits", 20, {1: rows, 3: continuum, 11: 0, 13: 3000})
    halpha = np.where(rows > 15, 2, 9)
    write_product(tmp_path / "UGC1.ELINES.cube.fits", 20, {0: 3100, 6: halpha, 9: 4, 10: 5})
    maps = zb3d.IFUMaps.read(IFUIndex(tmp_path, cubes=False).find_paths("ugc1"), center=CENTER)
    assert maps.meta["flags"] == ["seeing_assumed"] and maps.psf == 2.5 * u.arcsec
    np.testing.assert_allclose(maps.wcs.world_to_pixel(CENTER), (13, 8), atol=0.05)
    assert maps.grid.jacobian[0, 0] == pytest.approx(-1, abs=1e-3)
    assert (maps["SII6731"].data[5, 5], maps["SII6716"].data[5, 5]) == (4, 5)
    np.testing.assert_array_equal(maps["gas_velocity"].mask, (rows == 0) | (rows > 15))
    assert maps["gas_velocity"].metadata.velocity_convention == "optical"
    assert maps["gas_velocity"].weights.name == "Halpha"
    np.testing.assert_array_equal(maps["stellar_velocity"].bins, rows - 1)
    assert not maps["stellar_attenuation"].mask[1:].any()
    write_product(tmp_path / "flux_elines.UGC1.cube.fits", 408, {45: 7, 96: 3200, 300: 6})
    velocity = zb3d.IFUMaps.read(tmp_path)["gas_velocity"]
    assert (velocity.data[5, 5], velocity.error[5, 5], velocity.wcs) == (3200, 6, None)


def test_pipe3d_errors_name_file_or_galaxies(tmp_path):
    write_product(tmp_path / "UGC1.SSP.cube.fits", 20, {})
    write_product(tmp_path / "UGC2.SSP.cube.fits", 5, {})
    with pytest.raises(FormatError, match=r"UGC1.*UGC2.*choose one"):
        zb3d.IFUMaps.read(tmp_path)
    with pytest.raises(FormatError, match=r"UGC2\.SSP.*expected 20 planes"):
        zb3d.IFUMaps.read(tmp_path, galaxy="UGC2")


def test_real_elines_file_has_published_line_ratios_and_position_angle(data):
    path = data / "other_surveys" / "califa" / "NGC4047.ELINES.cube.fits.gz"
    maps = zb3d.IFUMaps.read(path, center=CENTER, psf=2.4 * u.arcsec)
    assert maps.meta["flags"] == ["wcs_assumed"]
    assert 1.2 < np.median(maps["SII6716"] / maps["SII6731"]) < 1.5
    rotation = zb3d.fit_rotation_curve(maps["gas_velocity"], zb3d.Disk(CENTER))
    assert rotation.position_angle.value == pytest.approx(284, abs=5)
