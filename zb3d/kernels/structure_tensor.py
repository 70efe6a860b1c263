"""Sums over a log-polar arm map, of shape (radius, azimuth), and over its structure tensor.

A tensor's planes are the real and the imaginary part of the smoothed squared gradient, and
optionally its smoothed modulus, which is the trace.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, sqrt

__all__ = ["count_crossings", "square_gradient", "sum_handedness", "sum_phasors"]


@cython.cfunc
def _validate_shape(array: np.ndarray, expected: tuple) -> cython.void:
    if array.shape != expected:
        raise ValueError(f"array must have shape {expected}, got {array.shape}")


def square_gradient(radial: np.ndarray, azimuthal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the real part, imaginary part and modulus of weights * (radial - i azimuthal)**2."""
    _validate_shape(azimuthal, radial.shape)
    _validate_shape(weights, radial.shape)
    xs: cython.const[cython.float][::1] = np.ascontiguousarray(radial, np.float32).ravel()
    ys: cython.const[cython.float][::1] = np.ascontiguousarray(azimuthal, np.float32).ravel()
    factors: cython.const[cython.float][::1] = np.ascontiguousarray(weights, np.float32).ravel()
    result = np.empty((3, *radial.shape), np.float32)
    planes: cython.float[:, ::1] = result.reshape(3, radial.size)
    for index in range(xs.shape[0]):
        x: cython.float = xs[index]
        y: cython.float = ys[index]
        factor: cython.float = factors[index]
        planes[0, index] = factor * (x * x - y * y)
        planes[1, index] = -factor * (x * y + x * y)
        planes[2, index] = factor * (x * x + y * y)
    return result


def sum_handedness(tensor: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """Return the weighted sums of the imaginary part, its absolute value, and the modulus."""
    _validate_shape(tensor, (2, *weights.shape))
    planes: cython.const[cython.float][:, :, ::1] = np.ascontiguousarray(tensor, np.float32)
    factors: cython.const[cython.float][:, ::1] = np.ascontiguousarray(weights, np.float32)
    signed_sum, absolute_sum, modulus_sum = 0.0, 0.0, 0.0
    for row in range(factors.shape[0]):
        for column in range(factors.shape[1]):
            weight: cython.double = factors[row, column]
            if weight > 0:
                real: cython.double = planes[0, row, column]
                imaginary: cython.double = planes[1, row, column]
                signed_sum += weight * imaginary
                absolute_sum += weight * fabs(imaginary)
                modulus_sum += weight * sqrt(real * real + imaginary * imaginary)
    return signed_sum, absolute_sum, modulus_sum


def sum_phasors(tensor: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each column's sum of weighted unit phasors, and their mean deviation.

    The weights are multiplied by the root of the modulus and by the fourth power of the anisotropy,
    which suppresses clumps and forks, and are normalized. The deviation is the mean absolute
    component that is perpendicular to the sum of all phasors.
    """
    _validate_shape(tensor, (3, *weights.shape))
    planes: cython.const[cython.float][:, :, ::1] = np.ascontiguousarray(tensor, np.float32)
    factors: cython.const[cython.float][:, ::1] = np.ascontiguousarray(weights, np.float32)
    phasors: cython.double[:, ::1] = np.empty((weights.size, 2))
    result = np.zeros(factors.shape[1], complex)
    columns: cython.double[:, ::1] = result.reshape(-1, 1).view(float)
    count: cython.Py_ssize_t = 0
    weight_sum, deviation = 0.0, 0.0
    for row in range(factors.shape[0]):
        for column in range(factors.shape[1]):
            weight: cython.double = factors[row, column]
            if not weight > 0:
                continue
            real: cython.double = planes[0, row, column]
            imaginary: cython.double = planes[1, row, column]
            trace: cython.double = planes[2, row, column]
            modulus = sqrt(real * real + imaginary * imaginary) + 1e-30
            anisotropy = modulus / (trace + 1e-20)
            weight *= sqrt(modulus) * (anisotropy * anisotropy) * (anisotropy * anisotropy)
            weight_sum += weight
            weight /= modulus
            phasors[count, 0], phasors[count, 1] = weight * real, weight * imaginary
            columns[column, 0] += weight * real
            columns[column, 1] += weight * imaginary
            count += 1
    direction: cython.doublecomplex = np.sign(result.sum()) or 1
    for index in range(count):
        deviation += fabs(phasors[index, 1] * direction.real - phasors[index, 0] * direction.imag)
    return result / (weight_sum or 1), deviation / (weight_sum or 1)


def count_crossings(polar: np.ndarray, direction: int, level_count: int) -> np.ndarray:
    """Return how often each circle crosses each level, as (level, radius).

    The levels are the centers of ``level_count`` equal bins from zero to the maximum. A crossing
    counts only if its contour's azimuth increases (``direction`` 1) or decreases (-1) outwards.
    """
    values: cython.const[cython.float][:, ::1] = np.ascontiguousarray(polar, np.float32)
    row_count, column_count = values.shape[0], values.shape[1]
    sign: cython.double = direction
    max_level: cython.Py_ssize_t = level_count
    if max_level < 1:
        raise ValueError(f"level_count must be positive, got {level_count}")
    changes: cython.int[:, ::1] = np.zeros((max_level + 1, row_count), np.intc)
    scale: cython.double = max_level / max(float(polar.max(initial=0)), 1e-30)
    for row in range(row_count if column_count else 0):
        inner, outer = max(row - 1, 0), min(row + 1, row_count - 1)
        stop: cython.Py_ssize_t = _find_level_index(values[row, 0] * scale, max_level)
        for column in range(column_count):
            following = column + 1 if column + 1 < column_count else 0
            start, stop = stop, _find_level_index(values[row, following] * scale, max_level)
            if start == stop:
                continue
            slope: cython.double = values[outer, column] + values[outer, following]
            slope -= values[inner, column] + values[inner, following]
            if sign * slope * (stop - start) <= 0:
                changes[min(start, stop), row] += 1
                changes[max(start, stop), row] -= 1
    return np.cumsum(changes, axis=0)[:max_level]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _find_level_index(value: cython.double, level_count: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Return the number of levels 0.5, 1.5, ... that ``value`` reaches; 0 for NaN."""
    return cython.cast(cython.Py_ssize_t, min(value + 0.5, level_count)) if value > 0 else 0
