"""Point-symmetric flux on a polar grid of shape (radius, azimuth), and its isophotes."""

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs

__all__ = ["combine_opposite_samples", "fit_conics"]


def combine_opposite_samples(
    samples: np.ndarray, bright_weight: cython.double, star_excess: cython.double
) -> np.ndarray:
    """Return a weighted mean of each pair of opposite samples, for half of the azimuths.

    The brighter sample has ``bright_weight``, or a quarter of it at a relative excess of
    ``star_excess``. A NaN is replaced by the opposite sample, or else interpolated in radius, or
    else by zero.
    """
    values: cython.const[cython.double][:, ::1] = np.ascontiguousarray(samples, float)
    half_count = values.shape[1] // 2
    result = np.empty((values.shape[0], half_count))
    means: cython.double[:, ::1] = result
    for row in range(values.shape[0]):
        for column in range(half_count):
            first: cython.double = values[row, column]
            second: cython.double = values[row, column + half_count]
            first = first if first == first else second
            second = second if second == second else first
            faint, excess = min(first, second), fabs(first - second)
            threshold = (star_excess * faint) ** 2
            damping = threshold / (threshold + excess * excess) if threshold > 0 else 0.0
            means[row, column] = faint + bright_weight * damping * damping * excess
    for column in range(half_count):
        _fill_ray(means, column)
    return result


@cython.cfunc
def _fill_ray(values: cython.double[:, ::1], column: cython.Py_ssize_t) -> cython.void:
    """Interpolate linearly across the NaN of one column. Its ends take the nearest valid value."""
    previous: cython.Py_ssize_t = -1
    for row in range(values.shape[0]):
        end = values[row, column]
        if end == end:
            start = values[previous, column] if previous >= 0 else end
            for index in range(previous + 1, row):
                values[index, column] = end + (start - end) * (row - index) / (row - previous)
            previous = row
    for row in range(previous + 1, values.shape[0]):
        values[row, column] = values[previous, column] if previous >= 0 else 0


def fit_conics(monotonic: np.ndarray, radii: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Fit radius**-2 = a + b cos(2 azimuth) + c sin(2 azimuth) to the isophote of each level.

    ``monotonic`` spans 180 degrees and must not increase with radius, and ``levels`` must decrease.
    The result is (a, b, c) by level. It is NaN if an isophote is open or has a radius of zero.
    """
    values: cython.const[cython.double][:, ::1] = np.ascontiguousarray(monotonic, float)
    nodes: cython.double[::1] = np.array(radii, float).reshape(values.shape[0])
    targets: cython.double[::1] = np.array(levels, float)
    if not values.shape[0]:
        raise ValueError(f"monotonic must have at least one row, got shape {monotonic.shape}")
    angles = np.arange(values.shape[1]) * (2 * np.pi / max(values.shape[1], 1))
    design: cython.double[:, ::1] = np.array([np.ones(len(angles)), np.cos(angles), np.sin(angles)])
    equations = np.zeros((targets.shape[0], 3, 4))
    systems: cython.double[:, :, ::1] = equations
    for column in range(values.shape[1]):
        row: cython.Py_ssize_t = 0
        for level in range(targets.shape[0]):
            while row < values.shape[0] and values[row, column] >= targets[level]:
                row += 1
            radius = _interpolate_crossing(values, nodes, row, column, targets[level])
            # These weights make the residual a distance, so that a bar's ends count as much as its
            # sides.
            cube = radius * radius * radius if radius > 0 else NAN
            for i in range(3):
                systems[level, i, 3] += cube * design[i, column]
                for j in range(3):
                    weight = cube * radius * radius * design[i, column]
                    systems[level, i, j] += weight * design[j, column]
    _diagonalize_systems(systems)
    return (equations[:, :, 3] / equations.diagonal(axis1=1, axis2=2)).T


@cython.cfunc
@cython.inline
def _interpolate_crossing(
    values: cython.const[cython.double][:, ::1],
    radii: cython.double[::1],
    row: cython.Py_ssize_t,
    column: cython.Py_ssize_t,
    level: cython.double,
) -> cython.double:
    """Return the radius at which a ray falls to ``level``, given its first ``row`` below it."""
    if row == 0:
        return radii[0]
    inner: cython.double = values[row - 1, column]
    if row == values.shape[0]:
        return radii[row - 1] if inner == level else NAN
    fraction: cython.double = (inner - level) / (inner - values[row, column])
    return radii[row - 1] + fraction * (radii[row] - radii[row - 1])


@cython.cfunc
def _diagonalize_systems(systems: cython.double[:, :, ::1]) -> cython.void:
    """Apply Gauss-Jordan elimination to each augmented, positive definite matrix."""
    for index in range(systems.shape[0]):
        for pivot in range(3):
            for row in range(3):
                if row != pivot:
                    factor = systems[index, row, pivot] / systems[index, pivot, pivot]
                    for column in range(4):
                        systems[index, row, column] -= factor * systems[index, pivot, column]
