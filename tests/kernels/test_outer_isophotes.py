import numpy as np
import pytest

from zb3d.geometry.polar import compute_elliptical_radius
from zb3d.kernels.outer_isophotes import IsophoteFitter

SHAPE, CENTER, ELONGATION = (161, 161), 80 + 80j, 0.3 - 0.4j
DISK = np.exp(-compute_elliptical_radius(ELONGATION, CENTER, SHAPE) / 20)


@pytest.mark.parametrize("offset", [0, 0.05, -0.05j])
def test_offset_is_difference_from_true_elongation(offset):
    fitter = IsophoteFitter(DISK, CENTER, 70)
    fitter.measure_offset(1j)  # A previous iteration must leave no state.
    result, scatter, residual = fitter.measure_offset(ELONGATION - offset)
    assert result == pytest.approx(offset, abs=0.01)
    assert scatter < 0.015 and residual < 0.005


def test_missing_and_infinite_pixels_do_not_bias_offset():
    image = DISK.copy()
    image[100:], image[70:90, 60:100], image[40, 90] = np.nan, np.nan, np.inf
    result, *_ = IsophoteFitter(image, CENTER, 70).measure_offset(ELONGATION)
    assert abs(result) < 0.01


def test_spiral_raises_scatter_more_than_offset():
    y, x = np.indices(SHAPE) - 80.0
    radius = np.hypot(x, y) + 0.1
    distortion = 1 + 0.06 * np.cos(2 * np.arctan2(y, x) - 5 * np.log(radius))
    image = np.exp(-radius * distortion / 20).astype(np.float32)
    result, scatter, _ = IsophoteFitter(image, CENTER, 70).measure_offset(0)
    assert abs(result) < 0.02 and scatter > 0.08


@pytest.mark.parametrize(
    ("image", "center", "radius", "elongation"),
    [
        (DISK * np.nan, CENTER, 70, 0),
        (DISK * np.inf, CENTER, 70, 0),
        (np.ones_like(DISK), CENTER, 70, 0),
        (np.ones((1, 1), np.float32), 0, 70, 0),
        (np.ones((0, 0), np.float32), 0, 70, 0),
        (DISK, 1e30, 70, 0),
        (DISK, CENTER, np.nan, 0),
        (DISK, CENTER, 70, np.nan),
    ],
)
def test_offset_is_none_without_isophotes(image, center, radius, elongation):
    assert IsophoteFitter(image, center, radius).measure_offset(elongation) is None
