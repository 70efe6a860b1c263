"""A galaxy's velocity fields: the choice of one, the disk's orientation, and the row."""

import pickle

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits

import zb3d
from zb3d import simulate
from zb3d.galaxy.assembly import CatalogRow

#: A photometric shape that is 8 degrees and 0.07 from the true one.
SHAPE = {"position_angle": 48.0, "axis_ratio": 0.67, "r90": 12.0}


@pytest.fixture(scope="module")
def spiral():
    return simulate.galaxy(rng=2, n_arms=2, scale_length=4, axis_ratio=0.6, position_angle=40)


@pytest.fixture(scope="module")
def velocity(spiral):
    return simulate.observe_velocity_field(spiral, 0, noise=2)


def build_galaxy(spiral, disk=None, **maps):
    disk = CatalogRow(SHAPE) if disk is None else disk
    return zb3d.Galaxy(spiral.segmentation, maps=maps, disk=disk, alignment="skip")


def test_velocity_field_orients_catalog_disk_and_is_fitted_once(spiral, velocity):
    dispersion = velocity.with_data(np.full(velocity.shape, 30.0), unit="km/s")
    galaxy = build_galaxy(spiral, second=dispersion, CO=velocity)
    assert galaxy.disk.position_angle.value == pytest.approx(40, abs=1.5)
    assert galaxy.disk.axis_ratio == pytest.approx(0.6, abs=0.03)
    assert galaxy.fit_rotation_curve() is galaxy.fit_rotation_curve("CO")
    row = galaxy.measure("rotation")
    assert (row["disk_origin"], row["rotation_map"]) == ("kinematic", "CO")
    assert "no_rotation" not in row["flags"]
    table = galaxy.fit_rotation_curve().table
    np.testing.assert_array_equal(row["rotation_curve_velocity"][: len(table)], table["velocity"])
    assert u.isclose(row["CO_arm_contrast_error"], galaxy.contrast("CO", n_rotations=0).error)
    assert pickle.loads(pickle.dumps(galaxy)).disk.describe() == galaxy.disk.describe()


def test_user_supplied_shape_is_kept(spiral, velocity):
    for disk in (dict(SHAPE), spiral.disk.replace(position_angle=48 * u.deg)):
        galaxy = build_galaxy(spiral, disk, CO=velocity)
        assert galaxy.disk.position_angle == 48 * u.deg
        assert galaxy.disk.describe()["origin"] != "kinematic"


def test_misaligned_field_is_flagged_and_next_field_is_used(spiral, velocity):
    rotated = zb3d.SkyMap(np.rot90(velocity.filled()), velocity.wcs, unit="km/s")
    row = build_galaxy(spiral, HI=rotated).measure([])
    assert (row["disk_origin"], row["position_angle"]) == ("catalog", 48 * u.deg)
    assert "kinematics_misaligned" in row["flags"].split()
    assert build_galaxy(spiral, HI=rotated, CO=velocity).fit_rotation_curve().velocity.name == "CO"


@pytest.mark.parametrize(("scale", "flag"), [(5, "no_rotation"), (np.nan, "too_few_pixels")])
def test_unmeasurable_field_changes_no_other_column(spiral, velocity, scale, flag):
    noise = scale * np.random.default_rng(0).standard_normal(velocity.shape)
    maps = {"Halpha": spiral.ifu["Halpha"], "CO": velocity.with_data(noise, unit="km/s")}
    row = build_galaxy(spiral, **maps).measure("rotation")
    assert flag in row["flags"].split() and np.isnan(row["rotation_curve_velocity"]).all()
    expected = build_galaxy(spiral, Halpha=maps["Halpha"]).measure([])
    for name in expected.keys() - {"flags", "message"}:
        np.testing.assert_array_equal(row[name], expected[name], name)


def test_fit_rotation_curve_requires_velocity_field(spiral):
    with pytest.raises(ValueError, match="has no velocity field"):
        build_galaxy(spiral).fit_rotation_curve()


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({"VELREF": 257}, "radio"),
        ({"VELREF": 2}, "optical"),
        ({"CTYPE3": "VRAD"}, "radio"),
        ({"CTYPE3": "FELO-HEL", "VELREF": 258}, "optical"),
        ({}, "rest"),
    ],
)
def test_velocity_convention_is_read_from_header(tmp_path, cards, expected):
    fits.writeto(tmp_path / "v.fits", np.ones((4, 4)), fits.Header({"BUNIT": "km/s"} | cards))
    assert zb3d.SkyMap.read(tmp_path / "v.fits").metadata.velocity_convention == expected


def test_califa_maps_are_centered_on_galaxy(data):
    paths = sorted(data.glob("*/califa/NGC4047.*.cube.fits.gz"))
    mock = simulate.galaxy(rng=1, scale_length=8)
    galaxy = zb3d.Galaxy.read(mock.segmentation, ifu=paths, disk={"r90": 30.0}, alignment="skip")
    assert galaxy.fit_rotation_curve().center_offset < 1.5 * u.arcsec
    assert galaxy.disk.position_angle.value == pytest.approx(105, abs=5)
