"""The gnomonic (TAN) projection as a 3x3 matrix from (x, y, 1) to a direction."""

import cython
import numpy as np
from cython.cimports.libc.math import M_PI, NAN, cos, fabs, sin, sqrt

__all__ = [
    "build_projection",
    "compute_jacobian",
    "compute_jacobian_at",
    "evaluate_affine",
    "invert_projection",
    "linearize_projections",
    "project_pixels",
    "project_vectors",
    "transfer_point",
]


@cython.cfunc
def _check_matrix(matrix: cython.const[cython.double][:, :]) -> cython.void:
    if matrix.shape[0] != 3 or matrix.shape[1] != 3:
        raise ValueError(f"matrix must be 3x3, got {matrix.shape[0]}x{matrix.shape[1]}")


def build_projection(ra: cython.double, dec: cython.double, plane: tuple) -> np.ndarray:
    """Return the matrix of a projection whose tangent point is at ``ra`` and ``dec`` in degrees.

    ``plane`` has two rows of three numbers, from (x, y, 1) to radians east and north.
    """
    ra, dec = ra * (M_PI / 180), dec * (M_PI / 180)
    sin_ra, cos_ra, sin_dec, cos_dec = sin(ra), cos(ra), sin(dec), cos(dec)
    result = np.empty((3, 3))
    matrix: cython.double[:, ::1] = result
    east_row, north_row = plane
    for column in range(3):
        east: cython.double = east_row[column]
        north: cython.double = north_row[column]
        radial: cython.double = column == 2
        equatorial = cos_dec * radial - sin_dec * north
        matrix[0, column] = cos_ra * equatorial - sin_ra * east
        matrix[1, column] = sin_ra * equatorial + cos_ra * east
        matrix[2, column] = cos_dec * north + sin_dec * radial
    return result


def invert_projection(matrix: cython.const[cython.double][:, :]) -> np.ndarray:
    """Return the inverse of a 3x3 matrix, which is not finite if it is singular."""
    _check_matrix(matrix)
    result = np.empty((3, 3))
    inverse: cython.double[:, ::1] = result
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    determinant: cython.double = 0
    for row in range(3):
        for column in range(3):
            i, j, k, m = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
            inverse[column, row] = matrix[i, k] * matrix[j, m] - matrix[i, m] * matrix[j, k]
        determinant += matrix[row, 2] * inverse[2, row]
    for row in range(3):
        for column in range(3):
            inverse[row, column] /= determinant
    return result


@cython.cfunc
@cython.inline
def _multiply_row(
    matrix: cython.const[cython.double][:, :],
    row: cython.Py_ssize_t,
    x: cython.double,
    y: cython.double,
    z: cython.double,
) -> cython.double:
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z


def project_pixels(matrix: cython.const[cython.double][:, :], x: object, y: object) -> np.ndarray:
    """Return the unnormalized directions of pixels, with the components along a new first axis."""
    _check_matrix(matrix)
    if isinstance(x, float) and isinstance(y, float):
        vector = np.empty(3)
        for row in range(3):
            vector[row] = _multiply_row(matrix, row, x, y, 1)
        return vector
    x_array, y_array = np.asarray(x, float), np.asarray(y, float)
    if x_array.shape != y_array.shape:
        x_array, y_array = np.broadcast_arrays(x_array, y_array)
    xs: cython.const[cython.double][::1] = x_array.ravel()
    ys: cython.const[cython.double][::1] = y_array.ravel()
    result = np.empty((3, xs.shape[0]))
    vectors: cython.double[:, ::1] = result
    for index in range(xs.shape[0]):
        for row in range(3):
            vectors[row, index] = _multiply_row(matrix, row, xs[index], ys[index], 1)
    return result.reshape((3, *x_array.shape))


def project_vectors(inverse: cython.const[cython.double][:, :], vectors: np.ndarray) -> tuple:
    """Return the x and y of directions, which are NaN in the opposite hemisphere."""
    _check_matrix(inverse)
    if vectors.shape[:1] != (3,):
        raise ValueError(f"vectors must have 3 components on axis 0, got shape {vectors.shape}")
    source: cython.const[cython.double][:, :] = np.asarray(vectors, float).reshape(3, -1)
    result = np.empty((2, source.shape[1]))
    pixels: cython.double[:, ::1] = result
    for index in range(source.shape[1]):
        x: cython.double = source[0, index]
        y: cython.double = source[1, index]
        z: cython.double = source[2, index]
        depth = _multiply_row(inverse, 2, x, y, z)
        depth = depth if depth > 0 else NAN
        pixels[0, index] = _multiply_row(inverse, 0, x, y, z) / depth
        pixels[1, index] = _multiply_row(inverse, 1, x, y, z) / depth
    result = result.reshape((2, *vectors.shape[1:]))
    return result[0], result[1]


def transfer_point(
    matrix: cython.const[cython.double][:, :],
    inverse: cython.const[cython.double][:, :],
    x: cython.double,
    y: cython.double,
) -> tuple[float, float]:
    """Return one pixel's x and y in the projection of ``inverse``; NaN in the other hemisphere."""
    _check_matrix(matrix)
    _check_matrix(inverse)
    a = _multiply_row(matrix, 0, x, y, 1)
    b = _multiply_row(matrix, 1, x, y, 1)
    c = _multiply_row(matrix, 2, x, y, 1)
    depth = _multiply_row(inverse, 2, a, b, c)
    depth = depth if depth > 0 else NAN
    return _multiply_row(inverse, 0, a, b, c) / depth, _multiply_row(inverse, 1, a, b, c) / depth


def evaluate_affine(
    affine: cython.const[cython.double][:, :], rows: slice, columns: slice, dtype: type
) -> np.ndarray:
    """Return the two coordinates to which a 2x3 matrix maps each pixel of a window."""
    if affine.shape[0] != 2 or affine.shape[1] != 3:
        raise ValueError(f"affine must be 2x3, got {affine.shape[0]}x{affine.shape[1]}")
    shape = 2, max(rows.stop - rows.start, 0), max(columns.stop - columns.start, 0)
    is_single: cython.bint = dtype is np.float32
    result = np.empty(shape, np.float32 if is_single else float)
    x_terms = np.empty(shape[2], result.dtype)
    if is_single:
        _fill_affine[cython.float](affine, rows.start, columns.start, x_terms, result)
    else:
        _fill_affine[cython.double](affine, rows.start, columns.start, x_terms, result)
    return result.astype(dtype, copy=False)


@cython.cfunc
def _fill_affine(
    affine: cython.const[cython.double][:, :],
    bottom: cython.Py_ssize_t,
    left: cython.Py_ssize_t,
    x_terms: cython.floating[::1],
    planes: cython.floating[:, :, ::1],
) -> cython.void:
    y_term: cython.floating
    for axis in range(2):
        for x in range(planes.shape[2]):
            x_terms[x] = affine[axis, 0] * (left + x)
        for y in range(planes.shape[1]):
            y_term = affine[axis, 1] * (bottom + y) + affine[axis, 2]
            for x in range(planes.shape[2]):
                planes[axis, y, x] = x_terms[x] + y_term


def linearize_projections(
    matrix: cython.const[cython.double][:, :],
    inverse: cython.const[cython.double][:, :],
    x: cython.double,
    y: cython.double,
) -> tuple[np.ndarray, float]:
    """Return the 2x3 affine approximation to ``inverse @ matrix`` about (x, y), and its error.

    The error is the largest from (0, 0) to (2x, 2y), in pixels of the coarser grid. It is NaN if
    (x, y) is in the opposite hemisphere.
    """
    _check_matrix(matrix)
    _check_matrix(inverse)
    product = np.empty((3, 3))
    rows: cython.double[:, ::1] = product
    for row in range(3):
        for column in range(3):
            rows[row, column] = _multiply_row(
                inverse, row, matrix[0, column], matrix[1, column], matrix[2, column]
            )
    depth_x, depth_y = rows[2, 0], rows[2, 1]
    depth = depth_x * x + depth_y * y + rows[2, 2]
    half_width, gain = 0.0, 1.0
    for row in range(2):
        center = (rows[row, 0] * x + rows[row, 1] * y + rows[row, 2]) / depth
        x_step = (rows[row, 0] - center * depth_x) / depth
        y_step = (rows[row, 1] - center * depth_y) / depth
        rows[row, 0], rows[row, 1], rows[row, 2] = x_step, y_step, center - x_step * x - y_step * y
        half_width = max(half_width, fabs(x_step) * x + fabs(y_step) * y)
        gain = max(gain, fabs(x_step) + fabs(y_step))
    # The second-order term is the distance from the center times the relative change in depth.
    error = half_width * (fabs(depth_x) * x + fabs(depth_y) * y) / depth
    return product[:2], error / gain if depth > 0 else NAN


def compute_jacobian_at(
    matrix: cython.const[cython.double][:, :], x: cython.double, y: cython.double
) -> np.ndarray:
    """Return `compute_jacobian` for steps of one pixel in x and in y from (x, y)."""
    _check_matrix(matrix)
    vectors: cython.double[:, ::1] = np.empty((3, 3))
    for row in range(3):
        for column in range(3):
            dx: cython.double = column == 1
            dy: cython.double = column == 2
            vectors[row, column] = _multiply_row(matrix, row, x + dx, y + dy, 1)
    return _compute_jacobian(vectors)


def compute_jacobian(vectors: cython.const[cython.double][:, :]) -> np.ndarray:
    """Return the radians east and north (rows) from one direction to two others (columns).

    The three directions are the columns of ``vectors``, and need not be normalized.
    """
    _check_matrix(vectors)
    return _compute_jacobian(vectors)


@cython.cfunc
def _compute_jacobian(vectors: cython.const[cython.double][:, :]) -> np.ndarray:
    x: cython.double = vectors[0, 0]
    y: cython.double = vectors[1, 0]
    z: cython.double = vectors[2, 0]
    equatorial, length = sqrt(x * x + y * y), sqrt(x * x + y * y + z * z)
    sin_ra, cos_ra = y / equatorial if equatorial else 0.0, x / equatorial if equatorial else 1.0
    sin_dec, cos_dec = z / length, equatorial / length
    result = np.empty((2, 2))
    jacobian: cython.double[:, ::1] = result
    for column in range(2):
        x, y, z = vectors[0, column + 1], vectors[1, column + 1], vectors[2, column + 1]
        equatorial = cos_ra * x + sin_ra * y
        radial = cos_dec * equatorial + sin_dec * z
        jacobian[0, column] = (cos_ra * y - sin_ra * x) / radial
        jacobian[1, column] = (cos_dec * z - sin_dec * equatorial) / radial
    return result
