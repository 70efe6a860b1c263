"""Interpolation on polar grids, and quantiles of their annuli."""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.libc.math import NAN, exp, hypot
from cython.cimports.zb3d.kernels.selection import compute_rank, select_quantile, sort_columns

__all__ = ["build_unit_ellipse", "compute_quantiles", "interpolate_image", "sample_rays"]

#: A sorting network is faster than quickselect for at least this many rows, up to this length.
_MIN_NETWORK_ROW_COUNT = cython.declare(cython.Py_ssize_t, 8)
_MAX_NETWORK_LENGTH = cython.declare(cython.Py_ssize_t, 128)
#: The number of rows that it sorts at once, which fit in the first-level cache.
_NETWORK_BATCH_SIZE = cython.declare(cython.Py_ssize_t, 64)


def interpolate_image(
    image: np.ndarray, points: np.ndarray, *, fill_value: float = np.nan, dtype: type | None = None
) -> np.ndarray:
    """Interpolate bilinearly at points x + iy, giving ``fill_value`` outside the image."""
    coordinates = np.ascontiguousarray(points, complex).reshape(-1)
    values = np.empty(len(coordinates))
    if image.dtype == np.float32:
        _interpolate_points[cython.float](image, coordinates, fill_value, values)
    else:
        _interpolate_points[cython.double](
            np.asarray(image, float), coordinates, fill_value, values
        )
    return values.reshape(points.shape).astype(dtype or image.dtype, copy=False)


@cython.cfunc
def _interpolate_points(
    image: cython.const[cython.floating][:, :],
    points: cython.const[cython.doublecomplex][::1],
    fill_value: cython.double,
    values: cython.double[::1],
) -> cython.void:
    for index in range(points.shape[0]):
        point: cython.doublecomplex = points[index]
        values[index] = _interpolate_point(image, point.real, point.imag, fill_value)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _interpolate_point(
    image: cython.const[cython.floating][:, :],
    x: cython.double,
    y: cython.double,
    fill_value: cython.double,
) -> cython.double:
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    if not (0 <= x <= last_column and 0 <= y <= last_row):
        return fill_value
    left, bottom = cython.cast(cython.Py_ssize_t, x), cython.cast(cython.Py_ssize_t, y)
    right, top = min(left + 1, last_column), min(bottom + 1, last_row)
    x, y = x - left, y - bottom
    lower: cython.double = (1 - x) * image[bottom, left] + x * image[bottom, right]
    upper: cython.double = (1 - x) * image[top, left] + x * image[top, right]
    return (1 - y) * lower + y * upper


def sample_rays(
    image: np.ndarray, center: cython.doublecomplex, directions: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Interpolate at ``center + radius * direction``, giving shape (radius, direction).

    The result has the type of ``image``, and is NaN outside it.
    """
    if image.dtype != np.float32 or not image.flags.c_contiguous or min(image.shape) < 2:
        return interpolate_image(image, center + np.multiply.outer(radii, directions))
    samples = np.empty((len(radii), len(directions)), np.float32)
    directions, radii = (
        np.ascontiguousarray(directions, complex),
        np.ascontiguousarray(radii, float),
    )
    fill_rays(image, center, directions, radii, samples.T)
    return samples


def fill_rays(
    image: cython.const[cython.float][:, ::1],
    center: cython.doublecomplex,
    directions: cython.const[cython.doublecomplex][::1],
    radii: cython.const[cython.double][::1],
    samples: cython.float[:, :],
) -> cython.void:
    """Write the result of `sample_rays` to ``samples``, of shape (direction, radius).

    An image with fewer than two rows or columns gives NaN.
    """
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    max_x: cython.double = last_column if last_row > 0 and last_column > 0 else -1
    max_y: cython.double = last_row
    for ray in range(directions.shape[0]):
        direction: cython.doublecomplex = directions[ray]
        for index in range(radii.shape[0]):
            radius: cython.double = radii[index]
            x, y = center.real + radius * direction.real, center.imag + radius * direction.imag
            if not (0 <= x <= max_x and 0 <= y <= max_y):
                samples[ray, index] = NAN
                continue
            left: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, x), last_column - 1)
            bottom: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, y), last_row - 1)
            x_weight: cython.float = x - left
            y_weight: cython.float = y - bottom
            lower: cython.float = image[bottom, left]
            upper: cython.float = image[bottom + 1, left]
            lower += x_weight * (image[bottom, left + 1] - lower)
            upper += x_weight * (image[bottom + 1, left + 1] - upper)
            samples[ray, index] = lower + y_weight * (upper - lower)


def build_unit_ellipse(elongation: cython.doublecomplex, directions: np.ndarray) -> np.ndarray:
    """Return offsets on an ellipse of unit semi-major axis; see `zb3d.geometry.polar`.

    Each unit vector in ``directions`` is compressed along the minor axis, so the offsets are
    continuous at zero elongation, where the major axis is undefined.
    """
    offsets = np.empty(len(directions), complex)
    fill_unit_ellipse(elongation, np.ascontiguousarray(directions, complex), offsets)
    return offsets


def fill_unit_ellipse(
    elongation: cython.doublecomplex,
    directions: cython.const[cython.doublecomplex][::1],
    offsets: cython.doublecomplex[::1],
) -> cython.void:
    """Write the result of `build_unit_ellipse` to ``offsets``."""
    modulus = hypot(elongation.real, elongation.imag)
    axis_ratio = exp(-modulus)
    reflection = elongation * ((1 - axis_ratio) / (2 * modulus) if modulus else 0.0)
    for index in range(directions.shape[0]):
        direction: cython.doublecomplex = directions[index]
        offsets[index] = (1 + axis_ratio) / 2 * direction + reflection * direction.conjugate()


def interpolate_profile(
    radius: cython.double,
    radii: cython.const[cython.double][::1],
    profile: cython.const[cython.double][::1],
) -> cython.double:
    """Return `numpy.interp` at one ``radius``. The arrays have one length, which is not zero."""
    lower: cython.Py_ssize_t = 0
    upper = radii.shape[0] - 1
    if radius >= radii[upper]:
        return profile[upper]
    if radius < radii[0]:
        return profile[0]
    while upper - lower > 1:
        center = (lower + upper) // 2
        if radii[center] <= radius:
            lower = center
        else:
            upper = center
    fraction: cython.double = (radius - radii[lower]) / (radii[upper] - radii[lower])
    return profile[lower] + fraction * (profile[upper] - profile[lower])


def compute_quantiles(samples: np.ndarray, probabilities: float | Sequence[float]) -> np.ndarray:
    """Return nearest-rank quantiles along the last axis, ignoring NaN (NaN if all values are).

    A sequence of ``probabilities``, from 0 to 1, adds a first axis to the result.
    """
    *shape, length = samples.shape
    fractions = np.array(probabilities, float)
    result = np.empty((*fractions.shape, *shape))
    quantiles = result.reshape(fractions.size, -1)
    rows, fractions = samples.reshape(quantiles.shape[1], length), fractions.reshape(-1)
    if rows.dtype != np.float32:
        _select_row_quantiles[cython.double](np.asarray(rows, float), fractions, quantiles)
    elif len(rows) < _MIN_NETWORK_ROW_COUNT or length > _MAX_NETWORK_LENGTH:
        _select_row_quantiles[cython.float](rows, fractions, quantiles)
    else:
        _sort_row_quantiles(rows, fractions, quantiles)
    return result.astype(samples.dtype, copy=False)[()]


@cython.cfunc
def _select_row_quantiles(
    rows: cython.const[cython.floating][:, :],
    probabilities: cython.double[::1],
    quantiles: cython.double[:, ::1],
) -> cython.void:
    values: cython.double[::1] = np.empty(rows.shape[1])
    for row in range(rows.shape[0]):
        count: cython.Py_ssize_t = 0
        for index in range(rows.shape[1]):
            value: cython.double = rows[row, index]
            values[count] = value
            count += value == value
        for index in range(probabilities.shape[0]):
            quantiles[index, row] = select_quantile(values, count, probabilities[index])


@cython.cfunc
def _sort_row_quantiles(
    rows: cython.const[cython.float][:, :],
    probabilities: cython.double[::1],
    quantiles: cython.double[:, ::1],
) -> cython.void:
    columns: cython.float[:, ::1] = np.empty((rows.shape[1], _NETWORK_BATCH_SIZE), np.float32)
    counts: cython.Py_ssize_t[::1] = np.empty(_NETWORK_BATCH_SIZE, np.intp)
    start: cython.Py_ssize_t = 0
    while start < rows.shape[0]:
        batch_size = min(_NETWORK_BATCH_SIZE, rows.shape[0] - start)
        for column in range(batch_size):
            count: cython.Py_ssize_t = 0
            for index in range(rows.shape[1]):
                value: cython.float = rows[start + column, index]
                columns[index, column] = value
                count += value == value
            counts[column] = count
        sort_columns(columns[:, :batch_size])
        for index in range(probabilities.shape[0]):
            for column in range(batch_size):
                rank = compute_rank(counts[column], probabilities[index])
                quantiles[index, start + column] = columns[rank, column] if counts[column] else NAN
        start += batch_size
