import numpy as np
import pytest

from zb3d.kernels.affine_points import transform_points

MATRIX = np.array([[1.5, -0.3, 4], [0.2, 0.7, -9]])


@pytest.mark.parametrize("shape", [(0,), (1,), (4, 6)])
def test_transform_points_matches_matrix_product(shape):
    x, y = np.random.default_rng(0).normal(size=(2, *shape))
    expected = np.tensordot(MATRIX, [3 * x, 3 * y, np.ones(shape)], 1)
    points = transform_points((x + 1j * y).T, np.asfortranarray(MATRIX), 3).T
    np.testing.assert_allclose([points.real, points.imag], expected)


def test_transform_points_propagates_nan_and_rejects_wrong_matrix_shape():
    assert np.isnan(transform_points(np.array([np.nan]), MATRIX, 1)).all()
    with pytest.raises(ValueError, match="reshape"):
        transform_points(np.zeros(2), np.eye(2), 1)
