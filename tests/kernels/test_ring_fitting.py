import numpy as np
import pytest
from scipy import ndimage, optimize, signal

from zb3d.kernels.ring_fitting import (
    accumulate_votes,
    compute_residuals,
    find_ray_peaks,
    fit_ellipse,
)

PRIOR_WEIGHTS = np.array([0, 16, 16, 600, 600])


def test_find_ray_peaks_matches_scipy_with_plateaus_and_nan():
    rays = ndimage.gaussian_filter1d(np.random.default_rng(0).random((20, 90)), 1.5)
    rays = (np.round(rays * 32) / 32)[::-1]
    rays[::3, 40] = np.nan
    expected = []
    for row, ray in enumerate(np.nan_to_num(rays, nan=2)):
        _, peaks = signal.find_peaks(ray, height=(0.5, 1.5), prominence=0.1, width=0)
        midpoints = (peaks["left_ips"] + peaks["right_ips"]) / 2
        expected.append([0 * midpoints + row, midpoints, peaks["peak_heights"], peaks["widths"]])
    np.testing.assert_allclose(find_ray_peaks(rays, 0.5, 0.1), np.hstack(expected))


@pytest.mark.parametrize("rays", [np.empty((0, 5)), np.ones((1, 1)), np.full((2, 4), np.nan)])
def test_find_ray_peaks_is_empty_without_maxima(rays):
    assert find_ray_peaks(rays, 0, 0).shape == (4, 0)


def test_find_ray_peaks_stays_inside_ray_with_infinite_samples():
    rays = np.array([[-np.inf, np.inf, -np.inf, 1, 0], [0, 1, 0, 1, 0]])
    assert find_ray_peaks(rays, 0, 0)[0].tolist() == [0, 0, 1, 1]


def test_accumulate_votes_matches_histogram_and_skips_invalid_positions():
    rng = np.random.default_rng(0)
    positions, weights = rng.uniform(-3, 12, (40, 5)).T, rng.random(40)
    positions[:, :3] = np.nan, np.inf, -np.inf
    expected = [np.histogram(row[3:], 8, (-0.5, 7.5), weights=weights[3:])[0] for row in positions]
    np.testing.assert_allclose(accumulate_votes(positions, weights, 8).T, expected, 1e-6)


def build_ellipse(angles):
    """Return points of the ellipse with parameters (2, 0.3, 0.4, 0.02, -0.01)."""
    aligned = np.exp(0.25) * np.cos(angles) + 1j * np.exp(-0.25) * np.sin(angles)
    return np.exp(2) * (aligned * np.sqrt(0.6 + 0.8j) + (0.02 - 0.01j))


def test_compute_residuals_is_zero_on_ellipse_and_log_ratio_for_circle():
    points = build_ellipse(np.arange(7))
    assert compute_residuals([2, 0.3, 0.4, 0.02, -0.01], points) == pytest.approx(0, abs=1e-12)
    expected = np.log(np.abs(points)) - 2
    assert compute_residuals([2, 0, 0, 0, 0], points) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("max_angle", [2, 6])
def test_fit_ellipse_matches_scipy_with_outliers(max_angle):
    rng = np.random.default_rng(0)
    points = build_ellipse(np.linspace(0, max_angle, 50)) * rng.normal(1, 0.02, 50)
    points[::9] *= 1.3
    weights, start = rng.uniform(100, 300, 50), np.array([1.9, 0, 0, 0, 0])

    def compute_terms(parameters):
        ratios = compute_residuals(parameters, points) / 0.12
        robust = 0.12 * np.sign(ratios) * np.sqrt(weights * np.log1p(ratios**2))
        return np.append(robust, np.sqrt(PRIOR_WEIGHTS) * parameters)

    expected = optimize.least_squares(compute_terms, start, ftol=1e-12)
    parameters, precision = fit_ellipse(points, weights, start, PRIOR_WEIGHTS, 0.12)
    np.testing.assert_allclose(parameters, expected.x, atol=1e-4)
    np.testing.assert_allclose(precision, expected.jac.T @ expected.jac, rtol=2e-3, atol=0.5)


@pytest.mark.parametrize("points", [[], [np.nan], [np.inf], [0]])
def test_fit_ellipse_returns_start_without_valid_points(points):
    parameters, _ = fit_ellipse(
        np.array(points), np.ones(len(points)), np.zeros(5), PRIOR_WEIGHTS, 1
    )
    assert parameters.tolist() == [0] * 5
