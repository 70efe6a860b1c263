"""Paths of complex points around the origin, and the logarithmic spirals that fit them."""

import cython
import numpy as np
from cython.cimports.libc.math import M_PI, atan2, cos, log, rint, sin, sqrt

__all__ = ["compute_tangents", "convert_to_log_polar", "fit_spiral", "smooth_path"]

#: A Gaussian with a standard deviation of 1.2 points, which is about 4% of the arms' outer radius.
_SMOOTHING_WEIGHTS = np.exp(-0.5 * (np.arange(-5, 6) / 1.2) ** 2)
_SMOOTHING_WEIGHTS /= _SMOOTHING_WEIGHTS.sum()


@cython.cfunc
def _copy_path(path: np.ndarray) -> np.ndarray:
    if path.ndim != 1 or len(path) < 2:
        raise ValueError(f"path must be a sequence of at least 2 points, got shape {path.shape}")
    return np.array(path, complex)


def convert_to_log_polar(points: np.ndarray) -> np.ndarray:
    """Return a path as log radius + i unwrapped azimuth."""
    result = _copy_path(points)
    path: cython.doublecomplex[::1] = result
    for index in range(path.shape[0]):
        x, y = path[index].real, path[index].imag
        azimuth = atan2(y, x)
        if index:
            azimuth += 2 * M_PI * rint((path[index - 1].imag - azimuth) / (2 * M_PI))
        path[index] = 0.5 * log(x * x + y * y) + 1j * azimuth
    return result


def compute_tangents(points: np.ndarray) -> np.ndarray:
    """Return the derivative with respect to the index, as `numpy.gradient` does."""
    path: cython.doublecomplex[::1] = _copy_path(points)
    result, last = np.empty(path.shape[0], complex), path.shape[0] - 1
    tangents: cython.doublecomplex[::1] = result
    tangents[0], tangents[last] = path[1] - path[0], path[last] - path[last - 1]
    for index in range(1, last):
        tangents[index] = 0.5 * (path[index + 1] - path[index - 1])
    return result


def smooth_path(path: np.ndarray) -> np.ndarray:
    """Return the Gaussian moving average. Odd reflection at the ends preserves a straight line."""
    points: cython.doublecomplex[::1] = _copy_path(path)
    weights: cython.double[::1] = _SMOOTHING_WEIGHTS
    result = np.zeros(points.shape[0], complex)
    smoothed: cython.doublecomplex[::1] = result
    for index in range(points.shape[0]):
        for tap in range(weights.shape[0]):
            source = index + tap - weights.shape[0] // 2
            is_inside = 0 <= source < points.shape[0]
            point = points[source] if is_inside else _get_reflected_point(points, source)
            smoothed[index] += weights[tap] * point
    return result


@cython.cfunc
def _get_reflected_point(
    points: cython.doublecomplex[::1], index: cython.Py_ssize_t
) -> cython.doublecomplex:
    nearest = min(max(index, 0), points.shape[0] - 1)
    if nearest == index:
        return points[index]
    return 2 * points[nearest] - _get_reflected_point(points, 2 * nearest - index)


def fit_spiral(points: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the pitch angle of the logarithmic spiral that fits ``points``, and its error."""
    if weights.shape != points.shape:
        raise ValueError(f"weights must have shape {points.shape}, got {weights.shape}")
    path: cython.doublecomplex[::1] = convert_to_log_polar(points)
    factors: cython.double[::1] = np.array(weights, float)
    mean: cython.doublecomplex = 0
    weight_sum, covariance, variance = 0.0, 0.0, 0.0
    for index in range(path.shape[0]):
        mean += factors[index] * path[index]
        weight_sum += factors[index]
    for index in range(path.shape[0]):
        path[index] -= mean * (1 / weight_sum)
        covariance += factors[index] * path[index].real * path[index].imag
        variance += factors[index] * path[index].imag ** 2
    pitch = atan2(covariance, variance)
    across, along, min_along, max_along = 0.0, 0.0, 0.0, 0.0
    rotation: cython.doublecomplex = cos(pitch) + 1j * sin(pitch)
    for index in range(path.shape[0]):
        rotated = path[index] * rotation
        across += factors[index] * rotated.real**2
        along += factors[index] * rotated.imag**2
        min_along, max_along = min(min_along, rotated.imag), max(max_along, rotated.imag)
    # Residuals are correlated along an arm, with about one independent point per radian.
    return pitch, sqrt(across / along / max(max_along - min_along, 1))
