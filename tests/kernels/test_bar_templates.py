import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.bar_templates import filter_templates, interpolate_profiles


def test_interpolate_profiles_matches_numpy_and_clips_positions():
    table = np.random.default_rng(0).random((3, 6)).T
    positions = np.array([0, 0.3, 4.9, 5, -2, 80, np.inf, -np.inf, np.nan])
    expected = [np.interp(np.nan_to_num(positions), range(6), column) for column in table.T]
    np.testing.assert_allclose(interpolate_profiles(table, positions).T, expected, atol=1e-6)
    assert interpolate_profiles(table, np.empty((0, 2))).shape == (0, 2, 3)


@pytest.mark.parametrize("size", [1, 9])
def test_filter_templates_matches_scipy_on_whole_grid(size):
    stack = np.random.default_rng(0).random((size, size, 5))
    stack += stack[::-1, ::-1]
    filters = (ndimage.gaussian_filter1d(np.eye(size), sigma, 0) for sigma in (1.6, 0.5))
    expected = ndimage.gaussian_filter(stack, (1.6, 0.5, 0))[: size // 2 + 1]
    np.testing.assert_allclose(filter_templates(stack[: size // 2 + 1], *filters), expected, 1e-5)


def test_template_kernels_reject_inconsistent_shapes():
    with pytest.raises(ValueError, match="at least 2 rows"):
        interpolate_profiles(np.ones((1, 3)), np.zeros(2))
    with pytest.raises(ValueError, match="templates must have shape"):
        filter_templates(np.ones((3, 3, 2)), np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="reshape"):
        filter_templates(np.ones((2, 3, 2)), np.eye(2), np.eye(3))
