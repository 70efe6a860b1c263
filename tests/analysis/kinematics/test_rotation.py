"""The fit of a rotation curve, on simulated and real velocity fields."""

import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d import simulate
from zb3d.analysis.kinematics.model import RotatingDisk
from zb3d.geometry.disk_shape import DiskShape

KM_S = u.km / u.s


@pytest.fixture(scope="module")
def spiral():
    return simulate.galaxy(
        rng=2, n_arms=2, scale_length=4, axis_ratio=0.6, position_angle=130, bar_length=12
    )


@pytest.fixture(scope="module")
def velocity(spiral):
    return simulate.observe_velocity_field(spiral, 0, systemic_velocity=3000, noise=2)


@pytest.fixture(scope="module")
def rotation(spiral, velocity):
    return zb3d.fit_rotation_curve(velocity, spiral.disk)


def build_pixel_field(radial_speed=0.0, third_harmonic=0.0):
    disk = zb3d.Disk((20, 20), position_angle=30 * u.deg, axis_ratio=0.6)
    radius, azimuth = disk.polar(zb3d.SkyMap(np.zeros((41, 41))))
    values = 200 * np.tanh(radius.value / 4) * np.cos(azimuth) + radial_speed * np.sin(azimuth)
    values += third_harmonic * np.sin(3 * azimuth) * np.sign(radius.value - 12)
    return zb3d.SkyMap(0.8 * values * KM_S, mask=radius.value > 20), disk


def test_jacobian_matches_finite_differences():
    model = RotatingDisk(np.array([0.3, -0.2, 1.0, 0.4, 5, 0.5, 90, 100, 120, 110]), 3.0)
    offsets = np.random.default_rng(0).normal(0, 4, (50, 2)) @ [1, 1j]
    for step, derivative in zip(1e-6 * np.eye(10), model.compute_jacobian(offsets), strict=True):
        shifted = model._replace(parameters=model.parameters + step).compute_velocity(offsets)
        expected = (shifted - model.compute_velocity(offsets)) / 1e-6
        np.testing.assert_allclose(derivative, expected, atol=0.1)


def test_fit_recovers_geometry_and_unsmeared_curve_from_wrong_disk(spiral, velocity):
    center = spiral.disk.center.directional_offset_by(50 * u.deg, 1 * u.arcsec)
    disk = spiral.disk.replace(center=center, position_angle=115 * u.deg, axis_ratio=0.68)
    rotation = zb3d.fit_rotation_curve(velocity, disk)
    assert rotation.flags == () and rotation.disk.axis_ratio_error > 0
    assert rotation.position_angle.value == pytest.approx(130, abs=0.5)
    assert rotation.inclination.value == pytest.approx(53.1, abs=2)
    assert rotation.systemic_velocity.value == pytest.approx(3000, abs=1)
    assert rotation.disk.center.separation(spiral.disk.center) < 0.1 * u.arcsec
    expected = simulate.compute_rotation_speed(spiral, rotation.table["radius"].value)
    np.testing.assert_allclose(rotation.table["velocity"].value, expected, rtol=0.05)
    assert np.nanstd(rotation.residual.filled() / velocity.error) == pytest.approx(1, abs=0.15)
    np.testing.assert_allclose((rotation.model + rotation.residual).filled(), velocity.filled())
    assert rotation.combined_disk.center.separation(center) < 1e-6 * u.arcsec
    assert rotation.combined_disk.position_angle.value == pytest.approx(130, abs=1.5)


def test_position_angle_is_of_receding_side_and_unit_is_converted(spiral, velocity, rotation):
    reversed_rotation = zb3d.fit_rotation_curve((-velocity).to("m/s"), spiral.disk)
    assert reversed_rotation.position_angle.value == pytest.approx(310, abs=0.5)
    assert u.allclose(reversed_rotation.outer_velocity, rotation.outer_velocity, rtol=0.01)


def test_radio_convention_raises_curve_by_doppler_factor(spiral, velocity, rotation):
    radio = zb3d.fit_rotation_curve(velocity, spiral.disk, convention="radio")
    assert float(radio.outer_velocity / rotation.outer_velocity) == pytest.approx(1.0101, abs=1e-4)


def test_outliers_do_not_change_fit_and_are_masked_in_streaming(spiral, velocity, rotation):
    is_outlier = np.random.default_rng(0).random(velocity.shape) < 0.08
    is_outlier[12:20, 18:26] = True
    result = zb3d.fit_rotation_curve(velocity + 500 * is_outlier * KM_S, spiral.disk)
    assert abs(result.position_angle - rotation.position_angle) < 0.5 * u.deg
    assert abs(result.inclination - rotation.inclination) < 1.5 * u.deg
    assert result.streaming.mask[is_outlier].all()


def test_each_bin_counts_once_at_any_pixel_scale(spiral):
    errors = []
    for pixel_scale in (0.5, 0.2):
        binned = simulate.observe_velocity_field(spiral, 1, bin_count=80, pixel_scale=pixel_scale)
        result = zb3d.fit_rotation_curve(binned, spiral.disk)
        assert abs(result.position_angle - 130 * u.deg) < 3 * result.position_angle_error
        errors.append(result.systemic_velocity_error.value)
    assert errors[1] == pytest.approx(errors[0], rel=0.25)  # Counting pixels would give 0.4 times.
    assert min(errors) > 3 / np.sqrt(80)


def test_streaming_contrast_recovers_injected_speed_where_residual_cancels():
    galaxy = simulate.galaxy(rng=2, n_arms=2, scale_length=4, axis_ratio=0.6, ifu_psf=0.3)
    velocity = simulate.observe_velocity_field(galaxy, 0, streaming=10, noise=1, pixel_scale=0.25)
    rotation, masks = (
        zb3d.fit_rotation_curve(velocity, galaxy.disk),
        galaxy.segmentation.threshold(),
    )
    streaming, residual, *variants = (
        zb3d.arm_contrast(skymap, masks, galaxy.disk, bins=1, n_rotations=0).value.value
        for skymap in (rotation.streaming, rotation.residual, *rotation.variants())
    )
    assert streaming == pytest.approx(10, rel=0.25) and abs(residual) < 2.5
    assert len(variants) == 5 and 0 < np.linalg.norm(np.subtract(variants, streaming)) < 2.5
    assert rotation.streaming.metadata.is_rotation_free and not velocity.metadata.is_rotation_free


def test_table_reports_third_harmonic_in_pixel_coordinates():
    rotation = zb3d.fit_rotation_curve(*build_pixel_field(third_harmonic=8))
    table = rotation.table
    assert "seeing_unknown" in rotation.flags and table["radius"].unit == u.pix
    assert (table["s3"][-2] - table["s3"][1]).value == pytest.approx(16, abs=3)


def test_radial_velocity_is_relative_to_that_absorbed_by_position_angle():
    circular, disk = build_pixel_field()
    flow = build_pixel_field(radial_speed=20)[0] - circular
    rotation = zb3d.fit_rotation_curve(circular + flow * (disk.polar(circular)[0].value < 9), disk)
    radial = rotation.table["radial_velocity"].value
    assert radial[0] == pytest.approx(20, abs=4) and abs(radial[-2]) < 2


def test_bar_flow_widens_orientation_errors(spiral, rotation):
    barred = simulate.observe_velocity_field(spiral, 0, bar_flow=50, noise=2)
    result = zb3d.fit_rotation_curve(barred, spiral.disk)
    assert result.position_angle_error > 2 * rotation.position_angle_error
    assert abs(result.position_angle - 130 * u.deg) < 3 * result.position_angle_error


def test_solid_body_field_keeps_photometric_inclination():
    _, disk = build_pixel_field()
    major, _ = disk.to_plane(zb3d.SkyMap(np.zeros((41, 41))).grid)
    values = 4 * major + np.random.default_rng(0).normal(0, 4, major.shape)
    rotation = zb3d.fit_rotation_curve(values, disk._replace_shape(DiskShape(0.6, 30, 0.02), "x"))
    assert "inclination_assumed" in rotation.flags
    assert rotation.disk.axis_ratio == pytest.approx(0.6)
    assert rotation.disk.axis_ratio_error >= 0.6 * 0.02 * 0.999


def test_face_on_field_without_photometry_has_only_projected_curve():
    galaxy = simulate.galaxy(rng=1, axis_ratio=0.99, scale_length=3)
    velocity = simulate.observe_velocity_field(galaxy, 0)
    rotation = zb3d.fit_rotation_curve(velocity, zb3d.Disk(galaxy.disk.center))
    assert "inclination_assumed" in rotation.flags and np.isnan(rotation.inclination)
    assert np.isnan(rotation.table["velocity"]).all() and rotation.streaming.mask.all()
    assert rotation.table["projected_velocity"][-2].value == pytest.approx(26, abs=4)


def test_misaligned_field_is_flagged_and_not_combined(spiral, velocity):
    disk = spiral.disk.replace(position_angle=70 * u.deg)
    rotation = zb3d.fit_rotation_curve(velocity, disk)
    assert rotation.flags == ("kinematics_misaligned",) and rotation.combined_disk is disk
    assert rotation.misalignment.value == pytest.approx(60, abs=1)


def test_incompatible_photometric_inclination_is_flagged_and_not_combined(spiral, velocity):
    rotation = zb3d.fit_rotation_curve(velocity, spiral.disk.replace(axis_ratio=0.2))
    assert rotation.flags == ("kinematics_misaligned",)
    assert rotation.inclination.value == pytest.approx(53.1, abs=2)


@pytest.mark.parametrize("separation", [100 * u.arcsec, 120 * u.deg])
def test_center_outside_field_gives_too_few_pixels(spiral, velocity, separation):
    disk = zb3d.Disk(spiral.disk.center.directional_offset_by(0 * u.deg, separation))
    assert zb3d.fit_rotation_curve(velocity, disk).flags == ("too_few_pixels",)


def test_disturbed_field_is_flagged_and_not_combined(spiral, velocity):
    rows, columns = np.indices(velocity.shape)
    disturbance = 80 * np.sin(rows / 3) * np.cos(columns / 4) * KM_S
    rotation = zb3d.fit_rotation_curve(velocity + disturbance, spiral.disk)
    assert "kinematics_disturbed" in rotation.flags and rotation.combined_disk is spiral.disk


@pytest.mark.parametrize(
    ("values", "flag"),
    [
        (np.full((30, 30), np.nan), "too_few_pixels"),
        (np.arange(9.0).reshape(3, 3), "too_few_pixels"),
        (np.zeros((30, 30)), "no_rotation"),
        (np.random.default_rng(0).normal(500, 20, (30, 30)), "no_rotation"),
        (100 - 3 * np.hypot(*np.indices((30, 30)) - 15.0), "no_rotation"),
    ],
)
def test_unmeasurable_field_gives_nan_and_flag(values, flag):
    disk = zb3d.Disk((15, 15), axis_ratio=0.7)
    rotation = zb3d.fit_rotation_curve(values, disk)
    assert rotation.flags == (flag,) and rotation.disk is disk and rotation.variants() == []
    assert np.isnan(rotation.systemic_velocity) and rotation.residual.mask.all()
    assert len(rotation.table) == 0 and len(rotation.to_table()) == 1


def test_flux_map_is_rejected(spiral):
    with pytest.raises(ValueError, match="velocity must have a unit of speed, got 'Jy'"):
        zb3d.fit_rotation_curve(np.ones((9, 9)) * u.Jy, spiral.disk)


def test_plot_has_four_panels_with_or_without_rotation(spiral, velocity, rotation):
    failure = zb3d.fit_rotation_curve(velocity.masked(~velocity.mask), spiral.disk)
    for result, title in ((rotation, "PA = 1"), (failure, "too_few_pixels")):
        titles = [ax.get_title() for ax in result.plot(spiral.segmentation.threshold()).axes]
        assert "Residual" in titles and titles[-1].startswith(title)


def test_table_round_trips_through_ecsv(rotation, tmp_path):
    rotation.table.write(tmp_path / "curve.ecsv")
    assert type(rotation.table).read(tmp_path / "curve.ecsv").meta["disk"]["origin"] == "kinematic"


def test_sami_position_angle_matches_published_value(data):
    maps = zb3d.IFUMaps.read(data / "sami" / "209807")
    disk = zb3d.Disk.measure(maps["continuum"], background=0)
    rotation = zb3d.fit_rotation_curve(maps["gas_velocity"], disk)
    assert rotation.position_angle.value == pytest.approx(345.5 - 180, abs=5)
