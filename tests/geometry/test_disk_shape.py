"""The axes of a transformed circle."""

import numpy as np
import pytest

from zb3d.geometry.disk_shape import compute_ellipse_axes


@pytest.mark.parametrize("seed", range(6))
def test_compute_ellipse_axes_matches_singular_value_decomposition(seed):
    matrix = np.random.default_rng(seed).normal(size=(2, 2))
    directions, expected_axes, _ = np.linalg.svd(matrix)
    *axes, angle = compute_ellipse_axes(matrix)
    np.testing.assert_allclose(axes, expected_axes)
    assert abs(directions[:, 0] @ [np.cos(angle), np.sin(angle)]) == pytest.approx(1)
