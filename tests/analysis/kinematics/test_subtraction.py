"""Contrasts, profiles and offsets of velocity fields and dispersions."""

import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d import simulate

KM_S = u.km / u.s


@pytest.fixture(scope="module")
def spiral():
    return simulate.galaxy(
        rng=3, n_arms=2, pitch_angle=25, scale_length=5, axis_ratio=0.65, ifu_psf=1, bar_length=0
    )


@pytest.fixture(scope="module")
def masks(spiral):
    return spiral.segmentation.threshold()


@pytest.fixture(scope="module")
def arms(spiral):
    return zb3d.measure_arms(spiral.segmentation, spiral.disk)


@pytest.fixture(scope="module")
def velocity(spiral):
    return simulate.observe_velocity_field(spiral, 0, streaming=10, noise=1, systemic_velocity=900)


@pytest.fixture(scope="module")
def rotation(spiral, velocity):
    return zb3d.fit_rotation_curve(velocity, spiral.disk)


@pytest.fixture(scope="module")
def measure_contrast(spiral, masks):
    return lambda data, **options: zb3d.arm_contrast(
        data, masks, spiral.disk, bins=1, n_rotations=0, **options
    )


def test_contrast_is_streaming_with_model_error(velocity, rotation, measure_contrast):
    contrast, without_model = measure_contrast(velocity), measure_contrast(rotation.streaming)
    shifts = [measure_contrast(variant).value - contrast.value for variant in rotation.variants()]
    assert contrast.value == without_model.value and "faster" in contrast.meta["rotation"]
    expected_error = np.linalg.norm(u.Quantity([without_model.error, *shifts]))
    assert u.isclose(contrast.error, expected_error) and contrast.error > without_model.error
    assert 5 * KM_S < contrast.value < 8 * KM_S
    assert contrast.deblurred == pytest.approx(10, rel=0.15)


def test_contrast_is_independent_of_receding_side_and_unit(velocity, rotation, measure_contrast):
    contrast = measure_contrast((-velocity).to(u.m / u.s))
    assert contrast.value.unit == u.m / u.s
    assert u.isclose(contrast.value, measure_contrast(rotation).value, rtol=0.01)


def test_contrast_without_streaming_is_zero_unless_rotation_is_kept(spiral, measure_contrast):
    velocity = simulate.observe_velocity_field(spiral, 0, noise=1)
    velocity = velocity.masked(spiral.disk.polar(velocity)[1] > 250 * u.deg)
    contrast = measure_contrast(velocity)
    assert abs(contrast.value) < 0.5 * KM_S
    raw = measure_contrast(velocity, subtract_rotation=False)
    assert raw.error > 20 * contrast.error and "rotation" not in raw.meta


@pytest.mark.parametrize(
    ("name", "gradient", "max_radius"), [("CO", 0, 99), ("CO", 0, 1.2), ("CO_sigma", 0.1, 99)]
)
def test_dispersion_contrast_is_unchanged(spiral, masks, velocity, name, gradient, max_radius):
    radius = spiral.disk.polar(velocity)[0].value
    values = 20 + 30 * np.exp(-radius / 3) + 5 * masks.reproject(velocity).arm
    values += gradient * (velocity.data - 900)
    dispersion = zb3d.SkyMap(
        values * KM_S, velocity.wcs, mask=velocity.mask | (radius > max_radius), meta={"name": name}
    )
    default, raw = (
        zb3d.arm_contrast(dispersion, masks, spiral.disk, n_rotations=0, subtract_rotation=option)
        for option in (True, False)
    )
    np.testing.assert_equal(default.summary(), raw.summary())


def test_field_with_too_few_pixels_gives_nan_and_flag(spiral, arms, velocity, measure_contrast):
    sector = velocity.masked(spiral.disk.polar(velocity)[1] > 50 * u.deg)
    contrast = measure_contrast(sector)
    assert np.isnan(contrast.value) and "too_few_pixels" in contrast.flags
    for table in (zb3d.arm_profile(sector, arms), zb3d.arm_offset(sector, arms, spiral.disk)):
        assert np.isnan(table["value"]).all() and "too_few_pixels" in table.meta["flags"]


def test_streaming_of_center_is_unmeasurable(rotation, measure_contrast):
    contrast = measure_contrast(rotation, region="center")
    assert np.isnan(contrast.value) and "unmeasurable" in contrast.flags


def test_ratio_of_streaming_is_rejected(rotation, measure_contrast):
    with pytest.raises(ValueError, match="kind must be 'difference' for velocity"):
        measure_contrast(rotation, kind="ratio")


def test_arm_profile_of_streaming_peaks_on_ridge(arms, velocity):
    values = zb3d.arm_profile(velocity, arms, bins=7)["value"]
    assert values.argmax() == 3 and values[3] > 4 * KM_S


def test_arm_offset_recovers_azimuthal_shift_of_streaming(spiral, arms):
    velocity = simulate.observe_velocity_field(spiral, 0, noise=1)
    radius, azimuth = spiral.disk.polar(velocity)
    slope = (1 if arms.winding == "Z" else -1) / np.tan(arms.pitch_angle)
    phase = azimuth.to_value(u.rad) - slope.value * np.log(radius.value + 0.1)
    projection = np.cos(azimuth).value * np.sin(spiral.disk.inclination).value
    offsets = []
    for shift in np.radians([0, 45]):
        streaming = 10 * np.cos(2 * (phase - shift)) * projection * KM_S
        table = zb3d.arm_offset(velocity + streaming, arms, spiral.disk, bins=[4, 12])
        offsets.append(table["azimuth_offset"][0].value)
    assert (offsets[1] - offsets[0]) % 180 == pytest.approx(45, abs=table["error"][0].value)
    assert table["error"][0] < 10 * u.deg
