"""Separable filters and block means. Float32 stays float32, and any other type becomes float64."""

from functools import lru_cache

import cython
import numpy as np
from cython.cimports.libc.math import exp, sqrtf

__all__ = [
    "average_blocks",
    "convert_to_floating",
    "correlate_separable",
    "interpolate_smoothed",
    "multiply_radial_gain",
    "smooth_gaussian",
    "subsample_smoothed",
]

#: The boundary modes of `scipy.ndimage`.
_PAD_MODES = ("reflect", "mirror", "nearest", "wrap")


def convert_to_floating(array: np.ndarray) -> np.ndarray:
    """Return a C-contiguous array that is float32 if ``array`` is, and otherwise float64."""
    return np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64)


def smooth_gaussian(
    image: np.ndarray,
    sigma: float | tuple[float, float],
    order: int | tuple[int, int] = 0,
    *,
    mode: str | tuple[str, str] = "reflect",
    truncate: float = 4.0,
) -> np.ndarray:
    """Filter the last two axes of ``image``, as `scipy.ndimage.gaussian_filter` does.

    ``sigma``, the derivative's ``order`` (0 to 2) and ``mode`` may each be a (y, x) tuple. An axis
    whose ``sigma`` is 0 is not filtered.
    """
    sigma_y, sigma_x = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    order_y, order_x = order if isinstance(order, tuple) else (order, order)
    y_weights = _build_gaussian_weights(float(sigma_y), order_y, truncate)
    x_weights = _build_gaussian_weights(float(sigma_x), order_x, truncate)
    return correlate_separable(image, y_weights, x_weights, mode=mode)


@lru_cache(maxsize=256)
def _build_gaussian_weights(sigma: float, order: int, truncate: float) -> np.ndarray:
    if not (sigma >= 0 and order in (0, 1, 2)):
        raise ValueError(f"sigma must be >= 0 and order 0, 1 or 2, got {sigma} and {order}")
    if sigma < 1e-15:
        return np.ones(1)
    radius: cython.Py_ssize_t = int(truncate * sigma + 0.5)
    result = np.empty(2 * radius + 1)
    weights: cython.double[::1] = result
    width: cython.double = sigma
    total: cython.double = 0
    for index in range(weights.shape[0]):
        weights[index] = exp(-0.5 * ((index - radius) / width) ** 2)
        total += weights[index]
    for index in range(weights.shape[0]):
        offset = (index - radius) / width
        weights[index] /= total
        if order:
            weights[index] *= offset / width if order == 1 else (offset * offset - 1) / width**2
    return result


@lru_cache(maxsize=256)
def _build_padded_indices(length: int, radius: int, mode: str) -> np.ndarray:
    if mode not in _PAD_MODES:
        raise ValueError(f"mode must be one of {', '.join(_PAD_MODES)}, got {mode!r}")
    indices = np.arange(-radius, length + radius)
    if mode == "nearest":
        return np.minimum(np.maximum(indices, 0), length - 1)
    if mode == "wrap":
        return indices % length
    # Only "reflect" repeats the pixel at the edge.
    repeat_count = int(mode == "reflect")
    period = max(2 * (length - 1 + repeat_count), 1)
    indices %= period
    return np.minimum(indices, period - repeat_count - indices)


def correlate_separable(
    image: np.ndarray,
    y_weights: np.ndarray,
    x_weights: np.ndarray,
    *,
    mode: str | tuple[str, str] = "reflect",
) -> np.ndarray:
    """Correlate each of the last two axes with an odd number of weights.

    ``mode`` is "reflect", "mirror", "nearest" or "wrap", as in `scipy.ndimage`, or a (y, x) tuple.
    """
    if image.ndim < 2 or not len(y_weights) % 2 or not len(x_weights) % 2:
        raise ValueError(
            f"expected an image of 2 or more axes and odd numbers of weights, got shape "
            f"{image.shape} and {len(y_weights)} by {len(x_weights)} weights"
        )
    image = convert_to_floating(image)
    result = np.empty(image.shape, image.dtype)
    if not image.size:
        return result
    mode_y, mode_x = mode if isinstance(mode, tuple) else (mode, mode)
    rows = _build_padded_indices(image.shape[image.ndim - 2], len(y_weights) // 2, mode_y)
    columns = _build_padded_indices(image.shape[image.ndim - 1], len(x_weights) // 2, mode_x)
    y_weights, x_weights = np.asarray(y_weights, float), np.asarray(x_weights, float)
    source, output, line = image.ravel(), result.ravel(), np.empty(len(columns), image.dtype)
    if image.dtype == np.float32:
        _correlate_planes[cython.float](source, y_weights, x_weights, rows, columns, line, output)
    else:
        _correlate_planes[cython.double](source, y_weights, x_weights, rows, columns, line, output)
    return result


@cython.cfunc
def _correlate_planes(
    source: cython.const[cython.floating][::1],
    y_weights: cython.const[cython.double][:],
    x_weights: cython.const[cython.double][:],
    rows: cython.const[cython.Py_ssize_t][::1],
    columns: cython.const[cython.Py_ssize_t][::1],
    line: cython.floating[::1],
    output: cython.floating[::1],
) -> cython.void:
    """Filter flattened planes a row at a time: along y into the padded ``line``, then along x."""
    height = rows.shape[0] - y_weights.shape[0] + 1
    width = columns.shape[0] - x_weights.shape[0] + 1
    margin = x_weights.shape[0] // 2
    y_offsets: cython.Py_ssize_t[::1] = np.empty(y_weights.shape[0], np.intp)
    x_offsets: cython.Py_ssize_t[::1] = np.arange(x_weights.shape[0])
    for row in range(output.shape[0] // width):
        plane, y = row // height, row % height
        for tap in range(y_weights.shape[0]):
            y_offsets[tap] = (plane * height + rows[y + tap]) * width
        _sum_shifted(source, y_offsets, y_weights, line, margin, width)
        for x in range(margin):
            line[x] = line[margin + columns[x]]
            line[margin + width + x] = line[margin + columns[margin + width + x]]
        _sum_shifted(line, x_offsets, x_weights, output, row * width, width)


@cython.cfunc
@cython.inline
def _sum_shifted(
    source: cython.const[cython.floating][::1],
    offsets: cython.Py_ssize_t[::1],
    weights: cython.const[cython.double][:],
    output: cython.floating[::1],
    start: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
) -> cython.void:
    """Set ``count`` values of ``output`` to a weighted sum of the slices at ``offsets``.

    Each pass adds two pairs of opposite taps, so that a mirrored input is rounded identically.
    """
    last = weights.shape[0] - 1
    radius = last // 2
    center = offsets[radius]
    center_weight: cython.floating = weights[radius]
    weight_a: cython.floating = weights[0]
    weight_b: cython.floating = weights[last]
    weight_c: cython.floating
    weight_d: cython.floating
    pairs: cython.floating
    a, b = offsets[0], offsets[last]
    if radius == 0:
        for x in range(count):
            output[start + x] = center_weight * source[center + x]
    elif radius % 2:
        for x in range(count):
            pairs = weight_a * source[a + x] + weight_b * source[b + x]
            output[start + x] = center_weight * source[center + x] + pairs
    for tap in range(radius % 2, radius, 2):
        a, b, c, d = offsets[tap], offsets[last - tap], offsets[tap + 1], offsets[last - tap - 1]
        weight_a, weight_b = weights[tap], weights[last - tap]
        weight_c, weight_d = weights[tap + 1], weights[last - tap - 1]
        for x in range(count):
            pairs = weight_a * source[a + x] + weight_b * source[b + x]
            pairs += weight_c * source[c + x] + weight_d * source[d + x]
            if tap:
                output[start + x] += pairs
            else:
                output[start + x] = center_weight * source[center + x] + pairs


def subsample_smoothed(
    image: np.ndarray, weights: np.ndarray, step: cython.Py_ssize_t
) -> np.ndarray:
    """Return ``correlate_separable(image, weights, weights)[::step, ::step]`` as float64.

    Only those pixels are filtered. A flip or a transposition of a contiguous array is not copied.
    """
    if not len(weights) % 2 or step < 1:
        raise ValueError(
            f"expected an odd number of weights and a positive step, got {len(weights)} and {step}"
        )
    if abs(image.strides[1]) > abs(image.strides[0]):
        return subsample_smoothed(image.T, weights, step).T
    result = np.empty(image[::step, ::step].shape)
    if not image.size:
        return result
    rows = _build_padded_indices(image.shape[0], len(weights) // 2, "reflect")
    columns = _build_padded_indices(image.shape[1], len(weights) // 2, "reflect")
    if image.strides[0] < 0:
        image, rows = image[::-1], image.shape[0] - 1 - rows
    if image.strides[1] < 0:
        image, columns = image[:, ::-1], image.shape[1] - 1 - columns
    image, weights = convert_to_floating(image), np.asarray(weights, float)
    source, line = image.ravel(), np.empty(image.shape[1], image.dtype)
    if image.dtype == np.float32:
        _subsample_smoothed[cython.float](source, weights, rows, columns, step, line, result)
    else:
        _subsample_smoothed[cython.double](source, weights, rows, columns, step, line, result)
    return result


@cython.cfunc
def _subsample_smoothed(
    source: cython.const[cython.floating][::1],
    weights: cython.const[cython.double][:],
    rows: cython.const[cython.Py_ssize_t][::1],
    columns: cython.const[cython.Py_ssize_t][::1],
    step: cython.Py_ssize_t,
    line: cython.floating[::1],
    result: cython.double[:, ::1],
) -> cython.void:
    """Filter a flattened image along y into ``line``, and then along x, for each row of output."""
    offsets: cython.Py_ssize_t[::1] = np.empty(weights.shape[0], np.intp)
    result[:, :] = 0
    for y in range(result.shape[0]):
        for tap in range(weights.shape[0]):
            offsets[tap] = rows[step * y + tap] * line.shape[0]
        _sum_shifted(source, offsets, weights, line, 0, line.shape[0])
        for tap in range(weights.shape[0]):
            weight: cython.double = weights[tap]
            for x in range(result.shape[1]):
                column: cython.Py_ssize_t = columns[step * x + tap]
                result[y, x] += weight * line[column]


def interpolate_smoothed(
    image: np.ndarray, weights: np.ndarray, points: np.ndarray, fill_value: cython.double = np.nan
) -> np.ndarray:
    """Interpolate ``correlate_separable(image, weights, weights)`` bilinearly at points x + iy.

    ``weights`` has five values, and ``fill_value`` replaces NaN pixels. The result is float64, and
    NaN outside the image. Only the pixels near the points are read.
    """
    if len(weights) != 5:
        raise ValueError(f"expected 5 weights, got {len(weights)}")
    values = np.full(points.shape, np.nan)
    if not image.size:
        return values
    # The weights of the first and of the second pixel between which a point lies.
    taps = np.zeros((2, 6))
    taps[0, :5] = taps[1, 1:] = weights
    rows = _build_padded_indices(image.shape[0], 3, "reflect")[1:]
    columns = _build_padded_indices(image.shape[1], 3, "reflect")[1:]
    flat_points = np.ascontiguousarray(points, complex).reshape(-1, 1).view(float)
    if image.dtype == np.float32:
        _interpolate_smoothed[cython.float](
            image, taps, rows, columns, flat_points, fill_value, values.ravel()
        )
    else:
        _interpolate_smoothed[cython.double](
            np.asarray(image, float), taps, rows, columns, flat_points, fill_value, values.ravel()
        )
    return values


@cython.cfunc
def _interpolate_smoothed(
    image: cython.const[cython.floating][:, :],
    taps: cython.double[:, ::1],
    rows: cython.const[cython.Py_ssize_t][::1],
    columns: cython.const[cython.Py_ssize_t][::1],
    points: cython.const[cython.double][:, ::1],
    fill_value: cython.floating,
    values: cython.double[::1],
) -> cython.void:
    x_weights = cython.declare(cython.double[6])
    for index in range(points.shape[0]):
        x: cython.double = points[index, 0]
        y: cython.double = points[index, 1]
        if not (0 <= x <= image.shape[1] - 1 and 0 <= y <= image.shape[0] - 1):
            continue
        left, bottom = cython.cast(cython.Py_ssize_t, x), cython.cast(cython.Py_ssize_t, y)
        for tap in range(6):
            x_weights[tap] = taps[0, tap] + (x - left) * (taps[1, tap] - taps[0, tap])
        total: cython.double = 0
        for tap in range(6):
            row: cython.Py_ssize_t = rows[bottom + tap]
            row_total: cython.double = 0
            for x_tap in range(6):
                column: cython.Py_ssize_t = columns[left + x_tap]
                value: cython.floating = image[row, column]
                row_total += x_weights[x_tap] * (value if value == value else fill_value)
            total += (taps[0, tap] + (y - bottom) * (taps[1, tap] - taps[0, tap])) * row_total
        values[index] = total


def average_blocks(image: np.ndarray, size: int) -> np.ndarray:
    """Average blocks of ``size`` by ``size`` pixels, dropping incomplete blocks.

    A block that contains NaN is NaN. If ``size`` is 1, the result is ``image`` itself.
    """
    if size < 1:
        raise ValueError(f"size must be at least 1, got {size}")
    if size == 1:
        return image
    image = convert_to_floating(image)
    result = np.empty((image.shape[0] // size, image.shape[1] // size), image.dtype)
    sums = np.empty(result.shape[1] * size, image.dtype)
    if image.dtype == np.float32:
        _average_blocks[cython.float](image, size, sums, result)
    else:
        _average_blocks[cython.double](image, size, sums, result)
    return result


@cython.cfunc
def _average_blocks(
    image: cython.const[cython.floating][:, ::1],
    size: cython.Py_ssize_t,
    sums: cython.floating[::1],
    result: cython.floating[:, ::1],
) -> cython.void:
    """Sum each strip of ``size`` rows into ``sums``, and then each block's columns."""
    area: cython.floating = size * size
    for row in range(result.shape[0]):
        for x in range(sums.shape[0]):
            sums[x] = image[row * size, x] + image[row * size + 1, x]
        for y in range(row * size + 2, (row + 1) * size):
            for x in range(sums.shape[0]):
                sums[x] += image[y, x]
        if size == 2:  # the most common size, whose constant stride can be vectorized
            for column in range(result.shape[1]):
                result[row, column] = (sums[2 * column] + sums[2 * column + 1]) / area
            continue
        # The long loop is innermost, so that its additions are independent.
        for column in range(result.shape[1]):
            result[row, column] = sums[column * size] + sums[column * size + 1]
        for x in range(2, size):
            for column in range(result.shape[1]):
                result[row, column] += sums[column * size + x]
        for column in range(result.shape[1]):
            result[row, column] /= area


def multiply_radial_gain(spectrum: np.ndarray, gains: np.ndarray) -> None:
    """Multiply the 2D cosine transform ``spectrum``, in place, by a function of the wavenumber.

    ``gains`` are evenly spaced from 0 to pi * sqrt(2) radians a pixel, and the nearest is used.
    """
    if not len(gains):
        raise ValueError("gains must have at least one value, got none")
    gains = np.ascontiguousarray(gains, spectrum.dtype)
    if spectrum.dtype == np.float32:
        _multiply_radial_gain[cython.float](spectrum, gains)
    else:
        _multiply_radial_gain[cython.double](spectrum, gains)


@cython.cfunc
def _multiply_radial_gain(
    spectrum: cython.floating[:, ::1], gains: cython.const[cython.floating][::1]
) -> cython.void:
    height, width = spectrum.shape[0], spectrum.shape[1]
    nyquist_index: cython.double = (gains.shape[0] - 1) / sqrtf(2)
    x_squared: cython.float[::1] = np.empty(width, np.float32)
    for x in range(width):
        x_squared[x] = (x * nyquist_index / width) ** 2
    indices: cython.int[::1] = np.empty(width, np.intc)
    half: cython.float = 0.5
    for y in range(height):
        y_squared: cython.float = (y * nyquist_index / height) ** 2
        for x in range(width):
            indices[x] = cython.cast(cython.int, sqrtf(x_squared[x] + y_squared) + half)
        for x in range(width):
            spectrum[y, x] *= gains[indices[x]]
