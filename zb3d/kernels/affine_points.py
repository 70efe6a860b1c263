"""Affine transformations of complex points."""

import cython
import numpy as np

__all__ = ["transform_points"]


def transform_points(points: np.ndarray, matrix: np.ndarray, scale: cython.double) -> np.ndarray:
    """Return the 2 x 3 ``matrix`` applied to ``scale * points``, which are x + iy."""
    source: cython.const[cython.double][:, ::1] = (
        np.ascontiguousarray(points, complex).reshape(-1, 1).view(float)
    )
    terms: cython.double[::1] = np.array(matrix, float).reshape(6)
    xx, xy, x0 = scale * terms[0], scale * terms[1], terms[2]
    yx, yy, y0 = scale * terms[3], scale * terms[4], terms[5]
    result = np.empty((source.shape[0], 2))
    target: cython.double[:, ::1] = result
    for index in range(source.shape[0]):
        x: cython.double = source[index, 0]
        y: cython.double = source[index, 1]
        target[index, 0], target[index, 1] = xx * x + xy * y + x0, yx * x + yy * y + y0
    return result.view(complex).reshape(points.shape)
