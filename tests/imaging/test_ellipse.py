import numpy as np
import pytest
import skies
from PIL import Image

import zb3d
from zb3d.imaging.ellipse import fit_outer_ellipse
from zb3d.imaging.rgb import approximate_flux

Y, X = np.indices((161, 161)) - 80.0


def add_noise(flux):
    return (flux + np.random.default_rng(0).normal(0, 0.01, flux.shape)).astype(np.float32)


def test_fit_is_independent_of_initial_elongation():
    disk = skies.Disk(length=3, arms=0.4, side=161)
    image = add_noise(10 * disk.render_flux())
    fits = [fit_outer_ellipse(image, 80 + 80j, 80, start) for start in (0, 0.8, -0.8, 0.8j)]
    assert [fit.elongation for fit in fits] == pytest.approx([fits[0].elongation] * 4, abs=0.01)
    assert np.exp(-abs(fits[0].elongation)) == pytest.approx(disk.ratio, abs=0.04)


def test_shape_is_that_of_faint_disk_around_bright_bar():
    bar = 40 * np.exp(-np.hypot(X, Y / 0.4) / 5)
    disk = zb3d.Disk.measure(add_noise(bar + 0.15 / (1 + (np.hypot(X / 0.85, Y) / 45) ** 8)))
    assert disk.axis_ratio == pytest.approx(0.85, abs=0.05)
    assert abs(disk.position_angle.value - 90) > 80


def test_error_increases_with_isophote_twist():
    radius, azimuth = np.hypot(X, Y) + 0.1, np.arctan2(Y, X)
    errors = []
    for winding_rate in (0, 2):
        distortion = 1 + 0.15 * np.cos(2 * azimuth - winding_rate * np.log(radius))
        image = add_noise(7 * np.exp(-radius * distortion / 10))
        errors.append(fit_outer_ellipse(image, 80 + 80j, 80).error)
    assert errors[0] < 0.04 and errors[1] > 0.08


def test_error_covers_tidal_distortion_of_m51(data):
    disk = zb3d.Disk.measure(zb3d.Cutout.read(data / "other_surveys" / "dss" / "m51.fits"))
    assert abs(np.log(disk.axis_ratio / 0.93)) < 2.5 * disk.axis_ratio_error / disk.axis_ratio


@pytest.mark.parametrize(
    "pattern", ["gz_desi/299960_3992*", "gz_desi/313884_908*", "rings/J005342*", "rings/J100207*"]
)
def test_shape_of_real_barred_galaxy_is_that_of_outer_disk(data, pattern):
    rgb = np.asarray(Image.open(next(data.glob(pattern))).convert("RGB"))
    disk = zb3d.Disk.measure(approximate_flux(rgb))
    assert disk.axis_ratio > 0.8 and not disk.flags
