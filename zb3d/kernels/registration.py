"""Shifts of an image, and its correlation with flipped and shifted copies of another."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, floor, sqrt

__all__ = ["correlate_trials", "estimate_small_shift", "shift_image"]

#: Added to sums of squares, so that a constant image gives zero and not NaN.
_REGULARIZATION = cython.declare(cython.double, 1e-12)


def correlate_trials(values: np.ndarray, image: np.ndarray, trials: np.ndarray) -> list[float]:
    """Return the correlation coefficient of ``values`` with each trial's pixels of a uint8 image.

    ``trials`` holds int32 pixel coordinates as (trial, point, (x, y)). A constant input gives 0.
    """
    if trials.shape[1:] != (len(values), 2) or not len(values):
        raise ValueError(f"trials must have {len(values)} > 0 points, got shape {trials.shape}")
    centered: cython.double[::1] = np.array(values, float)
    pixels: cython.const[cython.uchar][:, :] = image
    coordinates: cython.const[cython.int][:, :, ::1] = trials
    count, norm = centered.shape[0], _subtract_mean(centered)
    correlations = []
    for trial in range(coordinates.shape[0]):
        total: cython.longlong = 0
        squares: cython.longlong = 0
        product: cython.double = 0
        for index in range(count):
            x: cython.Py_ssize_t = coordinates[trial, index, 0]
            y: cython.Py_ssize_t = coordinates[trial, index, 1]
            if not (0 <= x < pixels.shape[1] and 0 <= y < pixels.shape[0]):
                raise IndexError(f"trials must lie in an image of {image.shape}, got {(x, y)}")
            pixel: cython.longlong = pixels[y, x]
            total += pixel
            squares += pixel * pixel
            product += pixel * centered[index]
        trial_norm = squares - total * (cython.cast(cython.double, total) / count)
        correlations.append(product / sqrt(trial_norm * norm + _REGULARIZATION))
    return correlations


@cython.cfunc
def _subtract_mean(values: cython.double[::1]) -> cython.double:
    """Subtract the mean in place, and return the sum of the squared results."""
    total: cython.double = 0
    squares: cython.double = 0
    for index in range(values.shape[0]):
        total += values[index]
    mean = total / values.shape[0]
    for index in range(values.shape[0]):
        values[index] -= mean
        squares += values[index] * values[index]
    return squares


def shift_image(image: np.ndarray, dx: cython.double, dy: cython.double) -> np.ndarray:
    """Return a float32 image moved by (dx, dy), by cubic convolution. Edge pixels are repeated."""
    if image.ndim != 2 or not (fabs(dx) < 2**30 and fabs(dy) < 2**30):
        raise ValueError(f"expected a 2-D image and a finite shift, got {image.shape}, {(dx, dy)}")
    transposed = np.empty(image.shape[::-1], np.float32)
    result = np.empty(image.shape, np.float32)
    _shift_and_transpose(np.asarray(image, np.float32), dy, transposed)
    _shift_and_transpose(transposed, dx, result)
    return result


@cython.cfunc
def _shift_and_transpose(
    image: cython.const[cython.float][:, :], shift: cython.double, result: cython.float[:, ::1]
) -> cython.void:
    """Shift along the first axis with the cubic kernel of Keys (1981), and swap the axes."""
    offset: cython.Py_ssize_t = cython.cast(cython.Py_ssize_t, floor(-shift))
    t: cython.float = -shift - offset
    s: cython.float = 1 - t
    w0: cython.float = -0.5 * t * s * s
    w1: cython.float = 1 + t * t * (1.5 * t - 2.5)
    w2: cython.float = 1 + s * s * (1.5 * s - 2.5)
    w3: cython.float = -0.5 * s * t * t
    last: cython.Py_ssize_t = image.shape[0] - 1
    for y in range(image.shape[0]):
        y0: cython.Py_ssize_t = min(max(y + offset - 1, 0), last)
        y1: cython.Py_ssize_t = min(max(y + offset, 0), last)
        y2: cython.Py_ssize_t = min(max(y + offset + 1, 0), last)
        y3: cython.Py_ssize_t = min(max(y + offset + 2, 0), last)
        for x in range(image.shape[1]):
            inner: cython.float = w1 * image[y1, x] + w2 * image[y2, x]
            result[x, y] = inner + (w0 * image[y0, x] + w3 * image[y3, x])


def estimate_small_shift(image: np.ndarray, reference: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the subpixel (x, y) shift of ``image`` relative to ``reference``, by Lucas-Kanade.

    Only pixels whose four neighbors are non-zero in ``valid`` are used.
    """
    if not image.shape == reference.shape == valid.shape:
        raise ValueError(
            f"shapes must be equal, got {image.shape}, {reference.shape}, {valid.shape}"
        )
    target: cython.const[cython.float][:, :] = np.asarray(image, np.float32)
    source: cython.const[cython.float][:, :] = np.asarray(reference, np.float32)
    weights: cython.const[cython.float][:, :] = np.asarray(valid, np.float32)
    xx = xy = yy = x_moment = y_moment = 0.0
    y: cython.Py_ssize_t
    x: cython.Py_ssize_t
    for y in range(1, source.shape[0] - 1):
        for x in range(1, source.shape[1] - 1):
            if weights[y, x - 1] and weights[y, x + 1] and weights[y - 1, x] and weights[y + 1, x]:
                dx: cython.double = 0.5 * (source[y, x + 1] - source[y, x - 1])
                dy: cython.double = 0.5 * (source[y + 1, x] - source[y - 1, x])
                residual: cython.double = source[y, x] - target[y, x]
                xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                x_moment, y_moment = x_moment + dx * residual, y_moment + dy * residual
    damping = 1e-9 * (xx + yy) + _REGULARIZATION
    xx, yy = xx + damping, yy + damping
    shift = yy * x_moment - xy * y_moment, xx * y_moment - xy * x_moment
    return np.array(shift) / (xx * yy - xy * xy)
