import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.ridge_profiles import RidgeProfiler, compute_point_weights, compute_running_median

CELLS_PER_UNIT, SIGMA = 200, 0.05
Y = np.linspace(-1, 1, 2 * CELLS_PER_UNIT + 1)[:, None]
#: A Gaussian ridge along the x axis.
IMAGE = np.broadcast_to(0.8 * np.exp(-0.5 * (Y / SIGMA) ** 2), (len(Y), len(Y)))
PROFILER = RidgeProfiler(IMAGE, CELLS_PER_UNIT)


def test_compute_center_shifts_matches_centroid_of_gaussian_product():
    points = np.array([0.5 + 0.02j, -0.3 - 0.01j, 0.4])
    centers = points * np.exp(PROFILER.compute_center_shifts(points, np.array([1j, -1j, 1j])))
    gain = 1.3 * (3 / SIGMA**2) / (3 / SIGMA**2 + 1 / 0.03**2)
    np.testing.assert_allclose(centers, points - 1j * gain * points.imag, atol=1e-5)


def test_measure_widths_gives_height_and_fwhm_along_normal():
    heights, widths = PROFILER.measure_widths(np.array([0.5, 0.2]), np.array([1j, 0.6 + 0.8j]))
    assert heights == pytest.approx(0.8)
    assert widths == pytest.approx(2.3548 * SIGMA / np.array([1, 0.8]), rel=0.01)


def test_measure_widths_ends_flank_at_adjacent_ridge():
    profiler = RidgeProfiler(IMAGE + np.roll(IMAGE, 30, axis=0), CELLS_PER_UNIT)
    _, (width,) = profiler.measure_widths(np.array([0.5]), np.array([1j]))
    assert 2.3548 * SIGMA < width < 0.15 + 1.1774 * SIGMA


def test_locate_crests_gives_rotation_to_ridge_and_relative_height():
    points = 0.5 * np.exp(1j * np.array([0, 0.1, -0.2]))
    angles, ratios = PROFILER.locate_crests(points)
    np.testing.assert_allclose(angles, [0, -0.1, 0.2], atol=1e-6)
    np.testing.assert_allclose(ratios, np.exp(-0.5 * (points.imag / SIGMA) ** 2), rtol=2e-3)


@pytest.mark.parametrize("image", [IMAGE, np.ones((1, 1)), np.empty((0, 0))])
def test_profiler_samples_zero_at_invalid_and_outside_points(image):
    profiler, points = RidgeProfiler(image, CELLS_PER_UNIT), np.array([np.nan, np.inf, 9, -1e300])
    heights, _ = profiler.measure_widths(points, np.ones(4))
    assert not heights.any()
    assert profiler.locate_crests(points)[1].tolist() == [1] * 4
    assert profiler.compute_center_shifts(points, np.ones(4))[2] == pytest.approx(0)
    assert not profiler.compute_center_shifts(points[:0], points[:0]).size


def test_compute_point_weights_matches_numpy():
    heights, ratios = np.random.default_rng(0).uniform(0.5, 1, (2, 21))
    end_distance = 0.05 * (10 - np.abs(np.arange(-10, 11))) / 0.3
    weights = heights * (2 * end_distance).clip(0.1, 1) * (ratios**2.4 + 1e-3)
    expected = [weights, weights * (ratios**12 + 1e-3) * end_distance.clip(0.03, 1)]
    points = np.arange(21) * (0.03 + 0.04j)
    np.testing.assert_allclose(compute_point_weights(points, heights, ratios, 0.3), expected)


@pytest.mark.parametrize(("count", "half_width"), [(1, 0), (5, 4), (30, 4)])
def test_compute_running_median_matches_scipy(count, half_width):
    values = np.random.default_rng(0).normal(size=count)[::-1]
    values[3::8], values[4::9] = np.nan, np.inf
    expected = ndimage.median_filter(np.where(np.isnan(values), 0, values), 2 * half_width + 1)
    np.testing.assert_array_equal(compute_running_median(values, half_width), expected)


def test_ridge_kernels_reject_inconsistent_shapes():
    with pytest.raises(ValueError, match="must be square"):
        RidgeProfiler(np.ones((3, 4)), 1)
    with pytest.raises(ValueError, match="reshape"):
        PROFILER.measure_widths(np.ones(3), np.ones(2))
    with pytest.raises(ValueError, match="half_width"):
        compute_running_median(np.ones(4), 4)
