"""The fit of an exponential trend in radius."""

import numpy as np
import pytest

from zb3d.kernels.radial_trend import ExponentialTrend, find_labelled_pixels

RADIUS = np.random.default_rng(0).uniform(10, 40, 2000).astype(np.float32)
ONES, INDICES = np.ones(2000), np.arange(0, 2000, 2)


@pytest.mark.parametrize("slope", [0, -0.05, -0.2, 0.1])
def test_fit_recovers_exponential_and_solves_moment_equations(slope):
    trend = ExponentialTrend(RADIUS, ONES, 7 * np.exp(slope * ONES * RADIUS), INDICES, 3)
    radius = RADIUS[INDICES].astype(float)
    assert trend.mean == pytest.approx(np.average(radius, weights=1 / radius))
    assert trend.unweighted_std == pytest.approx(radius.std())
    assert trend.slope / trend.std == pytest.approx(slope, abs=1e-6)
    powers = ((radius - trend.mean) / trend.std) ** np.array([[0], [1]])
    model = powers * np.exp(trend.slope * powers[1])
    expected = np.linalg.solve(powers / radius @ model.T, powers / radius)
    np.testing.assert_allclose(trend.solver, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("flux", [None, -ONES, np.nan * ONES])
def test_trend_is_linear_without_positive_flux(flux):
    trend = ExponentialTrend(RADIUS, ONES, flux, INDICES, 3)
    coefficients = trend.solver @ (2 + 3 * RADIUS[INDICES])
    assert [trend.slope, *coefficients] == pytest.approx([0, 2 + 3 * trend.mean, 3 * trend.std])


@pytest.mark.parametrize("radius", [[], [1], [1, 2, np.nan], [1, np.inf], [-np.inf, 1]])
def test_trend_is_nan_for_degenerate_radii(radius):
    count = len(radius)
    trend = ExponentialTrend(np.float32(radius), np.ones(count), None, np.arange(count), 3)
    assert np.isnan([trend.slope, *trend.solver.flat]).all()


def test_trend_rejects_invalid_indices_and_lengths():
    with pytest.raises(IndexError, match="indices must be from 0 to 1999, got 2000"):
        ExponentialTrend(RADIUS, ONES, None, INDICES + 2, 3)
    with pytest.raises(ValueError, match="length of radius"):
        ExponentialTrend(RADIUS, ONES, ONES[1:], INDICES, 3)


def test_coefficients_and_basis_predict_other_pixels():
    flux = 7 * np.exp(-0.1 * ONES * RADIUS)
    trend = ExponentialTrend(RADIUS, ONES, flux, INDICES, 3)
    basis = trend.evaluate_basis(RADIUS, 2 * ONES, INDICES + 1)
    np.testing.assert_allclose(trend.fit_coefficients(flux[None])[0] @ basis, 2 * flux[1::2], 1e-4)
    with pytest.raises(IndexError, match="got 2000"):
        trend.evaluate_basis(RADIUS, ONES, INDICES + 2)
    with pytest.raises(ValueError, match="data must have 2000 columns, got 1999"):
        trend.fit_coefficients(flux[None, 1:])


def test_labelled_pixels_are_selected_by_label_and_radius():
    labels, radius = np.int8([2, 2, 1, 2, 2]), np.float32([4, np.nan, 5, 7, 6.5])
    assert find_labelled_pixels(labels, 2, radius, 5, 2).tolist() == [0, 4]
    with pytest.raises(ValueError, match="labels must have length 5, got 4"):
        find_labelled_pixels(labels[1:], 2, radius, 5, 2)
