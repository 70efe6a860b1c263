"""The steps of the search for a galaxy's nucleus. Positions are x + iy in pixels."""

import cython
import numpy as np
from cython.cimports.libc.math import exp, fmin, hypot, isfinite, lrint, sqrt
from cython.cimports.zb3d.kernels.selection import select_quantile

__all__ = [
    "close_image",
    "compress_flux",
    "compute_centroid",
    "compute_flux_gradient",
    "fill_from_blocks",
    "find_local_maxima",
    "sum_symmetric_flux",
]

#: In units of the sigma of the centroid's window: its half size, and the radius of its core.
_WINDOW_HALF_SIZE = cython.declare(cython.double, 4)
_CORE_RADIUS = cython.declare(cython.double, 1.5)
#: Outside the core, a pixel this many times brighter than the opposite pixel belongs to a star.
_MAX_ASYMMETRY = cython.declare(cython.double, 3)
#: The window biases each centroid step low, by about half for a peak of the window's width.
_OVERRELAXATION_FACTOR = cython.declare(cython.double, 1.6)
#: The centroid iterates until a step is under this many pixels, at most this many times.
_CENTROID_TOLERANCE = cython.declare(cython.double, 0.003)
_MAX_CENTROID_ITERATIONS = cython.declare(cython.int, 60)


def find_local_maxima(
    image: cython.const[cython.float][:, ::1],
    threshold: cython.double,
    center: cython.doublecomplex,
    radius: cython.double,
) -> list[tuple[float, complex]]:
    """Return the value and position of each peak above ``threshold``, within ``radius``.

    A peak is a pixel that none of its eight neighbors exceeds.
    """
    peaks, last_row, last_column = [], image.shape[0] - 1, image.shape[1] - 1
    for y in range(image.shape[0]):
        max_squared_distance = radius * radius - (y - center.imag) ** 2
        if not max_squared_distance > 0:
            continue
        below, above = max(y - 1, 0), min(y + 1, last_row)
        for x in range(image.shape[1]):
            value: cython.float = image[y, x]
            if not (value > threshold and (x - center.real) ** 2 < max_squared_distance):
                continue
            left, right = max(x - 1, 0), min(x + 1, last_column)
            if (image[y, left] > value) | (image[y, right] > value) | (image[above, x] > value):
                continue  # This rejects most pixels.
            maximum = value
            for column in range(left, right + 1):
                for row in range(below, above + 1):
                    neighbor: cython.float = image[row, column]
                    maximum = max(maximum, neighbor)
            if value == maximum:
                peaks.append((value, complex(x, y)))
    return peaks


def compress_flux(
    image: cython.const[cython.float][:, ::1], level: cython.float, cap_quantile: cython.double
) -> np.ndarray:
    """Return the square root of the flux above ``level``, capped at a quantile of that flux."""
    result = np.empty((image.shape[0], image.shape[1]), np.float32)
    flux: cython.float[:, ::1] = result
    positive: cython.double[::1] = np.empty(result.size)
    count: cython.Py_ssize_t = 0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            excess: cython.float = image[y, x] - level
            positive[count] = excess
            count += excess > 0
    cap: cython.float = select_quantile(positive, count, cap_quantile) if count else 0
    zero: cython.float = 0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            excess = image[y, x] - level
            flux[y, x] = sqrt(min(max(zero, excess), cap))
    return result


def sum_symmetric_flux(
    image: cython.const[cython.float][:, ::1], x: cython.Py_ssize_t, y: cython.Py_ssize_t
) -> float:
    """Return the flux common to an image and its rotation by 180 degrees about pixel (x, y)."""
    half_width, half_height = min(x, image.shape[1] - 1 - x), min(y, image.shape[0] - 1 - y)
    if half_width < 0 or half_height < 0:
        raise ValueError(f"pixel ({x}, {y}) must be inside the image")
    # A sum for each column can be vectorized, unlike a single one.
    sums: cython.float[::1] = np.zeros(2 * half_width + 1, np.float32)
    for offset in range(half_height + 1):
        weight: cython.float = 2 if offset else 1
        for index in range(sums.shape[0]):
            value: cython.float = image[y + offset, x - half_width + index]
            opposite: cython.float = image[y - offset, x + half_width - index]
            sums[index] += weight * min(value, opposite)
    total = 0.0
    for index in range(sums.shape[0]):
        total += sums[index]
    return total


def compute_centroid(
    image: cython.const[cython.float][:, :], start: cython.doublecomplex, sigma: cython.double
) -> complex:
    """Return a peak's centroid in a Gaussian window of ``sigma``, excluding any star beside it.

    The result is ``start`` if there is no positive flux around it.
    """
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    if not (0 <= start.real <= last_column and 0 <= start.imag <= last_row and sigma > 0):
        raise ValueError(f"start must be in the image and sigma positive, got {start} and {sigma}")
    x: cython.Py_ssize_t = lrint(start.real)
    y: cython.Py_ssize_t = lrint(start.imag)
    half_size: cython.Py_ssize_t = lrint(fmin(_WINDOW_HALF_SIZE * sigma, x + y))
    half_width, half_height = min(half_size, x, last_column - x), min(half_size, y, last_row - y)
    left, bottom = x - half_width, y - half_height
    box = _clip_asymmetric_flux(
        image[bottom : y + half_height + 1, left : x + half_width + 1], _CORE_RADIUS * sigma
    )
    x_weights: cython.double[::1] = np.empty(box.shape[1])
    origin: cython.doublecomplex = left + 1j * bottom
    centroid = start - origin
    for _ in range(_MAX_CENTROID_ITERATIONS):
        step = _compute_centroid_step(box, centroid, sigma, x_weights)
        centroid += _OVERRELAXATION_FACTOR * step
        if not hypot(step.real, step.imag) >= _CENTROID_TOLERANCE:
            break
    return origin + centroid


@cython.cfunc
def _clip_asymmetric_flux(
    box: cython.const[cython.float][:, :], core_radius: cython.double
) -> cython.double[:, ::1]:
    """Return the positive flux, with stars replaced by the pixels opposite the box's center."""
    clipped: cython.double[:, ::1] = np.empty((box.shape[0], box.shape[1]))
    last_row, last_column = box.shape[0] - 1, box.shape[1] - 1
    for y in range(box.shape[0]):
        for x in range(box.shape[1]):
            value: cython.double = box[y, x]
            opposite: cython.double = box[last_row - y, last_column - x]
            value, opposite = max(0.0, value), max(0.0, opposite)
            squared_radius = (x - 0.5 * last_column) ** 2 + (y - 0.5 * last_row) ** 2
            is_star: cython.bint = (
                value > _MAX_ASYMMETRY * opposite and squared_radius > core_radius**2
            )
            clipped[y, x] = opposite if is_star else value
    return clipped


@cython.cfunc
def _compute_centroid_step(
    box: cython.double[:, ::1],
    center: cython.doublecomplex,
    sigma: cython.double,
    x_weights: cython.double[::1],
) -> cython.doublecomplex:
    """Return the mean offset of the flux in a Gaussian window about ``center``; 0 without flux."""
    for x in range(box.shape[1]):
        x_weights[x] = exp(-0.5 * ((x - center.real) / sigma) ** 2)
    total, x_moment, y_moment = 0.0, 0.0, 0.0
    for y in range(box.shape[0]):
        row_total: cython.double = 0
        row_moment: cython.double = 0
        for x in range(box.shape[1]):
            flux: cython.double = x_weights[x] * box[y, x]
            row_total += flux
            row_moment += flux * (x - center.real)
        weight = exp(-0.5 * ((y - center.imag) / sigma) ** 2)
        total += weight * row_total
        x_moment += weight * row_moment
        y_moment += weight * row_total * (y - center.imag)
    if not (total > 0 and isfinite(total)):
        return 0
    return x_moment / total + 1j * (y_moment / total)


def compute_flux_gradient(
    image: cython.const[cython.double][:, :], center: cython.doublecomplex, radius: cython.double
) -> complex:
    """Return the first moment of the mean-subtracted finite pixels within ``radius``, or 0."""
    count, total, x_total, y_total, x_moment, y_moment = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            value: cython.double = image[y, x]
            dx, dy = x - center.real, y - center.imag
            if dx * dx + dy * dy < radius * radius and isfinite(value):
                count, total = count + 1, total + value
                x_total, y_total = x_total + dx, y_total + dy
                x_moment, y_moment = x_moment + value * dx, y_moment + value * dy
    mean = total / max(count, 1.0)
    return complex(x_moment - mean * x_total, y_moment - mean * y_total)


def close_image(image: np.ndarray, size: int) -> np.ndarray:
    """Return `scipy.ndimage.grey_closing` of an image without NaN, as float32."""
    if size < 1:
        raise ValueError(f"size must be at least 1, got {size}")
    before, after = (size - 1) // 2, size // 2
    result = np.ascontiguousarray(image, np.float32)
    for window in ((before, after), (after, before)):  # Erosion is the dilation of the negative.
        result = _dilate_columns(np.ascontiguousarray(result.T), window[0], window[1])
        result = -_dilate_columns(np.ascontiguousarray(result.T), window[0], window[1])
    return result


@cython.cfunc
def _dilate_columns(
    image: cython.const[cython.float][:, ::1], before: cython.Py_ssize_t, after: cython.Py_ssize_t
) -> object:
    """Return the max over the rows from ``before`` below each pixel to ``after`` above it."""
    result = np.full((image.shape[0], image.shape[1]), -np.inf, np.float32)
    maxima: cython.float[:, ::1] = result
    for y in range(image.shape[0]):
        for row in range(max(y - before, 0), min(y + after + 1, image.shape[0])):
            for x in range(image.shape[1]):
                value: cython.float = image[row, x]
                maxima[y, x] = max(maxima[y, x], value)
    return result


def fill_from_blocks(
    image: cython.float[:, ::1], blocks: cython.const[cython.float][:, :], size: cython.Py_ssize_t
) -> None:
    """Replace each NaN pixel, in place, with the nearest of the ``blocks`` of side ``size``."""
    if size < 1 or not blocks.shape[0] or not blocks.shape[1]:
        raise ValueError(f"size must be at least 1 and blocks not empty, got size {size}")
    last_row, last_column = blocks.shape[0] - 1, blocks.shape[1] - 1
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if image[y, x] != image[y, x]:
                image[y, x] = blocks[min(y // size, last_row), min(x // size, last_column)]
