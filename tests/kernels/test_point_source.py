import numpy as np
import pytest
from astropy.modeling.models import Moffat1D
from scipy.optimize import least_squares

from zb3d.kernels.point_source import evaluate_components, fit_components

RADII = np.append(0, np.geomspace(0.2, 10, 30))
INITIAL = np.array([1, 2, 0.3, 0.05, 0.25])
BOUNDS = np.array([[0, 1, 0.03, 0, 0], [2, 3, 0.45, 1, 0.5]])


def test_evaluate_components_matches_astropy():
    moffat = Moffat1D(amplitude=0.9, gamma=2, alpha=4)
    components = evaluate_components(np.array([0.9, moffat.fwhm, 0.25, 0.1, 0.2]), RADII)
    np.testing.assert_allclose(components, [moffat(RADII), 0.1 * np.exp(-0.2 * RADII)])


@pytest.mark.parametrize(
    "parameters",
    [(0.9, 1.8, 0.2, 0.1, 0.3), (1, 2.2, 0.7, 0.01, 0.1), (0.8, 2, 0.01, 0.2, 0.7)],
    ids=["interior", "wide_wings", "steep_disk"],
)
def test_fit_components_matches_scipy(parameters):
    expected = evaluate_components(np.array(parameters, float), RADII).sum(axis=0)
    errors = 0.02 * expected
    values = np.random.default_rng(0).normal(expected, errors)

    def compute_residuals(trial):
        return (evaluate_components(trial, RADII).sum(axis=0) - values) / errors

    reference = least_squares(compute_residuals, INITIAL, bounds=BOUNDS, x_scale="jac")
    result = fit_components(np.array([RADII, values, errors]), INITIAL, BOUNDS)
    assert result == pytest.approx(reference.x, abs=1e-3)


@pytest.mark.parametrize("data", [np.empty((3, 0)), np.full((3, 9), np.nan), np.zeros((3, 9))])
def test_fit_components_returns_initial_parameters_without_valid_data(data):
    np.testing.assert_array_equal(fit_components(data, INITIAL, BOUNDS), INITIAL)


def test_invalid_shapes_are_rejected():
    with pytest.raises(ValueError, match="shapes must"):
        fit_components(np.ones((2, 9)), INITIAL, BOUNDS)
    with pytest.raises(ValueError, match="length 5"):
        evaluate_components(INITIAL[:4], RADII)
