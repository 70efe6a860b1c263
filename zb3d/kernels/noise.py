"""Robust statistics of pixel noise."""

import cython
import numpy as np
from cython.cimports.libc.math import NAN, isfinite
from cython.cimports.zb3d.kernels.selection import select_rank

__all__ = ["estimate_clipped_statistics", "measure_difference_variance"]

#: The fraction of a normal distribution below -1 sigma, in parts per 10,000.
_LOWER_TAIL = cython.declare(cython.Py_ssize_t, 1587)


def estimate_clipped_statistics(
    values: np.ndarray, clip_sigma: cython.double = 0.0, clip_count: cython.int = 0
) -> tuple[float, float]:
    """Return the median of the finite ``values``, and its distance from the -1 sigma quantile.

    That side of the distribution has no sources. Values over ``clip_sigma`` times that distance
    above the median are first removed, ``clip_count`` times. Both are 0 without finite values.
    """
    finite: cython.double[::1] = values.astype(float, order="C").reshape(-1)
    count: cython.Py_ssize_t = 0
    for index in range(finite.shape[0]):
        value = finite[count] = finite[index]
        count += isfinite(value) != 0
    if not count:
        return 0.0, 0.0
    stop = count
    while True:
        center = count // 2
        # Clipping only lowers the rank, so each partition narrows the next search.
        median = select_rank(finite, 0, stop, center)
        stop = center + 1
        noise = median - select_rank(finite, 0, max(center, 1), count * _LOWER_TAIL // 10_000)
        if clip_count <= 0:
            return median, noise
        threshold, previous_count = median + clip_sigma * noise, count
        count, clip_count = stop, clip_count - 1
        for index in range(stop, previous_count):
            value = finite[count] = finite[index]
            count += value <= threshold


def measure_difference_variance(
    image: cython.const[cython.float][:, :], lag: cython.Py_ssize_t
) -> tuple[float, int]:
    """Return half the mean squared difference of pixels ``lag`` apart, and the number of pairs.

    Pairs are taken along both axes, and those with NaN are ignored.
    """
    if lag < 1:
        raise ValueError(f"lag must be at least 1, got {lag}")
    row_total, column_total = 0.0, 0.0
    count: cython.Py_ssize_t = 0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            value: cython.double = image[y, x]
            row_step: cython.double = value - image[y, x - lag] if x >= lag else NAN
            column_step: cython.double = value - image[y - lag, x] if y >= lag else NAN
            row_total += max(0.0, row_step * row_step)  # This is 0 for NaN.
            column_total += max(0.0, column_step * column_step)
            count += (row_step == row_step) + (column_step == column_step)
    return (row_total + column_total) / (2 * count) if count else NAN, count
