"""The variance of a sum of pixels whose correlation is separable in rows and columns."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs

__all__ = ["compute_correlated_variance"]

#: Terms below this fraction of the largest are zero, because subnormal products are very slow.
_MIN_RELATIVE_TERM = cython.declare(cython.double, 1e-12)


def compute_correlated_variance(
    terms: np.ndarray,
    indices: cython.const[cython.Py_ssize_t][::1],
    pixels: cython.const[cython.int][:, ::1],
    correlations: cython.const[cython.float][::1],
) -> np.ndarray:
    """Return the variance of the sum of each row of ``terms``, the signed standard deviations.

    The columns of ``terms`` are at ``pixels[:, indices]`` (rows, columns), which may repeat.
    ``correlations`` are the coefficients at lags of 1, 2, ... pixels along either axis.
    """
    if terms.ndim != 2 or terms.shape[1] != indices.shape[0] or pixels.shape[0] != 2:
        raise ValueError(
            f"terms must have a column for each of {indices.shape[0]} indices, and pixels 2 rows; "
            f"got shape {terms.shape} and {pixels.shape[0]} rows"
        )
    result = np.zeros(len(terms))
    if not indices.shape[0]:
        return result
    top, bottom, left, right = _find_bounds(pixels, indices)
    # The margins are zero, so that no loop needs a special case at an edge.
    margin: cython.Py_ssize_t = min(correlations.shape[0], max(bottom - top, right - left))
    margin += margin % 2
    gains: cython.float[::1] = np.zeros(margin + 1, np.float32)
    for lag in range(min(margin, correlations.shape[0])):
        gains[lag + 1] = correlations[lag]
    image_array = np.empty((bottom - top + 1 + margin, right - left + 1 + 2 * margin), np.float32)
    image: cython.float[:, ::1] = image_array
    values: cython.float[::1] = image_array.reshape(-1)
    offsets: cython.Py_ssize_t[::1] = np.empty(indices.shape[0], np.intp)
    for index in range(indices.shape[0]):
        pixel: cython.Py_ssize_t = indices[index]
        offsets[index] = (
            (pixels[0, pixel] - top) * image.shape[1] + pixels[1, pixel] - left + margin
        )
    rows: cython.const[cython.double][:, ::1] = np.ascontiguousarray(terms, float)
    variances: cython.double[::1] = result
    for row in range(rows.shape[0]):
        # Normalizing keeps the squares of fluxes in cgs units within float32's range.
        scale = _find_max_magnitude(rows[row])
        if not 0 < scale < INFINITY:
            variances[row] = 0 if scale == 0 else NAN
            continue
        image_array.fill(0)
        inverse_scale, min_term = 1 / scale, _MIN_RELATIVE_TERM
        for index in range(indices.shape[0]):
            term: cython.double = rows[row, index] * inverse_scale
            if fabs(term) > min_term:
                values[offsets[index]] += cython.cast(cython.float, term)
        variances[row] = max(_sum_covariances(image, gains), 0) * scale * scale
    return result


@cython.cfunc
def _find_bounds(
    pixels: cython.const[cython.int][:, ::1], indices: cython.const[cython.Py_ssize_t][::1]
) -> tuple[cython.Py_ssize_t, cython.Py_ssize_t, cython.Py_ssize_t, cython.Py_ssize_t]:
    """Return the first and the last row, and the first and the last column."""
    top: cython.Py_ssize_t = 2**31 - 1
    bottom: cython.Py_ssize_t = -(2**31)
    left, right = top, bottom
    for index in range(indices.shape[0]):
        pixel: cython.Py_ssize_t = indices[index]
        if not 0 <= pixel < pixels.shape[1]:
            raise IndexError(f"indices must be from 0 to {pixels.shape[1] - 1}, got {pixel}")
        row: cython.Py_ssize_t = pixels[0, pixel]
        column: cython.Py_ssize_t = pixels[1, pixel]
        top, bottom = min(top, row), max(bottom, row)
        left, right = min(left, column), max(right, column)
    return top, bottom, left, right


@cython.cfunc
def _find_max_magnitude(values: cython.const[cython.double][::1]) -> cython.double:
    """Return the largest absolute value, or NaN if any value is NaN."""
    largest: cython.double = 0
    for index in range(values.shape[0]):
        magnitude = fabs(values[index])
        if not magnitude <= largest:
            if magnitude != magnitude:
                return NAN
            largest = magnitude
    return largest


@cython.cfunc
def _sum_covariances(image: cython.float[:, ::1], gains: cython.float[::1]) -> cython.double:
    """Return the sum over pixels of the horizontal times the vertical correlation of ``image``.

    Each pair of pixels is symmetric, so the vertical one covers only later rows, counted twice.
    """
    margin = gains.shape[0] - 1
    width = image.shape[1] - 2 * margin
    buffers: cython.float[:, ::1] = np.empty((2, image.shape[1]), np.float32)
    totals: cython.double[::1] = np.zeros(image.shape[1])
    column: cython.Py_ssize_t
    lag: cython.Py_ssize_t
    for row in range(image.shape[0] - margin):
        for column in range(margin, margin + width):
            buffers[0, column], buffers[1, column] = image[row, column], image[row, column] / 2
        for lag in range(1, margin, 2):
            near, far = gains[lag], gains[lag + 1]
            for column in range(margin, margin + width):
                near_sum = image[row, column - lag] + image[row, column + lag]
                far_sum = image[row, column - lag - 1] + image[row, column + lag + 1]
                buffers[0, column] += near * near_sum + far * far_sum
            for column in range(margin, margin + width):
                buffers[1, column] += (
                    near * image[row + lag, column] + far * image[row + lag + 1, column]
                )
        for column in range(margin, margin + width):
            totals[column] += buffers[0, column] * buffers[1, column]
    total: cython.double = 0
    for column in range(totals.shape[0]):
        total += totals[column]
    return 2 * total
