"""The fit of an exponential trend in radius, by matching the moments of the data."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, exp, fabs, fabsf, sqrt

__all__ = ["ExponentialTrend", "find_labelled_pixels"]

#: Sums of exponentials use two quadrature nodes in each of this many bins of radius. They keep each
#: bin's weight, mean and variance, so the relative error is under 1e-6 for slopes up to 3.
_BIN_COUNT = 64
#: Newton's method for the exponential's slope converges in fewer steps than this.
_NEWTON_STEP_COUNT = cython.declare(cython.int, 6)


def find_labelled_pixels(
    labels: cython.const[cython.schar][::1],
    label: cython.schar,
    radius: cython.const[cython.float][::1],
    center: cython.float,
    half_width: cython.float,
) -> np.ndarray:
    """Return the indices of the pixels with ``label``, within ``half_width`` of a radius."""
    if labels.shape[0] != radius.shape[0]:
        raise ValueError(f"labels must have length {radius.shape[0]}, got {labels.shape[0]}")
    result = np.empty(labels.shape[0], bool)
    is_selected: cython.uchar[::1] = result
    for pixel in range(labels.shape[0]):
        is_selected[pixel] = (labels[pixel] == label) & (fabsf(radius[pixel] - center) < half_width)
    return result.nonzero()[0]


@cython.final
@cython.cclass
class ExponentialTrend:
    """The model (a + b x) exp(k x), where x is the radius less `mean`, over `std`.

    It is fitted to the pixels at ``indices``, each with its weight over its radius (at least 1), so
    that each radius counts equally whatever its area. The slope k makes b zero for ``flux``, up to
    ``max_slope``; it is zero without a positive flux. Then a and b are linear in the data, whose
    first two moments they match, so noise causes no bias. Radii without a range give NaN.
    """

    #: The weighted mean and standard deviation of the fitted radii.
    mean = cython.declare(cython.double, visibility="readonly")
    std = cython.declare(cython.double, visibility="readonly")
    unweighted_std = cython.declare(cython.double, visibility="readonly")
    slope = cython.declare(cython.double, visibility="readonly")
    #: The matrix, with shape (2, index), that converts data at ``indices`` to a and b.
    solver = cython.declare(object, visibility="readonly")
    _solver: cython.double[:, ::1]
    _indices: cython.const[cython.Py_ssize_t][::1]
    _length: cython.Py_ssize_t

    def __init__(
        self,
        radius: cython.const[cython.float][::1],
        weights: cython.const[cython.double][::1],
        flux: np.ndarray | None,
        indices: cython.const[cython.Py_ssize_t][::1],
        max_slope: float,
    ) -> None:
        length: cython.Py_ssize_t = radius.shape[0]
        if weights.shape[0] != length or (flux is not None and flux.shape != (length,)):
            raise ValueError(f"weights and flux must have the length of radius, {length}")
        # Its rows hold the radii and the weights, until the last step replaces them.
        self.solver = np.empty((2, indices.shape[0]))
        rows: cython.double[:, ::1] = self.solver
        self._solver, self._indices, self._length = rows, np.array(indices), length
        lowest, highest = self._gather_pixels(radius, weights, indices, rows)
        if not (highest > lowest and self.unweighted_std < INFINITY):
            self.mean = self.std = self.slope = NAN
            self.solver.fill(NAN)
            return
        nodes = _build_quadrature(rows[0], rows[1], lowest, highest - lowest)
        _total, self.mean, variance = _compute_moments(nodes, 0)
        self.std, self.slope = sqrt(variance), 0
        for node in range(nodes.shape[0]):
            nodes[node, 0] = (nodes[node, 0] - self.mean) / self.std
        if flux is not None:
            centroid = _compute_centroid(rows, flux, indices)
            if centroid == centroid:
                self.slope = _solve_slope(nodes, (centroid - self.mean) / self.std, max_slope)
        self._build_solver(nodes, rows)

    def evaluate_basis(
        self,
        radius: cython.const[cython.float][::1],
        weights: cython.const[cython.double][::1],
        indices: cython.const[cython.Py_ssize_t][::1],
    ) -> np.ndarray:
        """Return the functions that a and b multiply, times ``weights``, at ``indices``."""
        result = np.empty((2, indices.shape[0]))
        basis: cython.double[:, ::1] = result
        for index in range(indices.shape[0]):
            pixel: cython.Py_ssize_t = indices[index]
            if not 0 <= pixel < min(radius.shape[0], weights.shape[0]):
                raise IndexError(f"indices must be within radius and weights, got {pixel}")
            offset: cython.double = (radius[pixel] - self.mean) / self.std
            level: cython.double = weights[pixel] * exp(self.slope * offset)
            basis[0, index], basis[1, index] = level, level * offset
        return result

    def fit_coefficients(self, data: cython.const[cython.double][:, ::1]) -> np.ndarray:
        """Return a and b for each row of ``data``, which covers the same pixels as the radii."""
        if data.shape[1] != self._length:
            raise ValueError(f"data must have {self._length} columns, got {data.shape[1]}")
        indices: cython.const[cython.Py_ssize_t][::1] = self._indices
        solver: cython.double[:, ::1] = self._solver
        result = np.empty((data.shape[0], 2))
        coefficients: cython.double[:, ::1] = result
        for row in range(data.shape[0]):
            level: cython.double = 0
            gradient: cython.double = 0
            for index in range(indices.shape[0]):
                value: cython.double = data[row, indices[index]]
                level += solver[0, index] * value
                gradient += solver[1, index] * value
            coefficients[row, 0], coefficients[row, 1] = level, gradient
        return result

    @cython.cfunc
    def _gather_pixels(
        self,
        radius: cython.const[cython.float][::1],
        weights: cython.const[cython.double][::1],
        indices: cython.const[cython.Py_ssize_t][::1],
        rows: cython.double[:, ::1],
    ) -> tuple[cython.double, cython.double]:
        """Copy the radii and the fit's weights to ``rows``, and return the range of the radii."""
        lowest: cython.double = INFINITY
        highest: cython.double = -INFINITY
        total: cython.double = 0
        square_total: cython.double = 0
        for index in range(indices.shape[0]):
            pixel: cython.Py_ssize_t = indices[index]
            if not 0 <= pixel < radius.shape[0]:
                raise IndexError(f"indices must be from 0 to {radius.shape[0] - 1}, got {pixel}")
            value: cython.double = radius[pixel]
            rows[0, index], rows[1, index] = value, weights[pixel] / max(value, 1)
            lowest, highest = min(lowest, value), max(highest, value)
            total, square_total = total + value, square_total + value * value
        count: cython.double = indices.shape[0]
        self.unweighted_std = sqrt(fabs(square_total / count - (total / count) ** 2))
        return lowest, highest

    @cython.cfunc
    def _build_solver(
        self, nodes: cython.double[:, ::1], rows: cython.double[:, ::1]
    ) -> cython.void:
        total, model_mean, model_variance = _compute_moments(nodes, self.slope)
        level_gain, slope_gain = 1 / total, 1 / (total * model_variance)
        mean, inverse_std = self.mean, 1 / self.std
        for index in range(rows.shape[1]):
            offset: cython.double = (rows[0, index] - mean) * inverse_std - model_mean
            weight: cython.double = rows[1, index]
            rows[1, index] = weight * offset * slope_gain
            rows[0, index] = weight * level_gain - model_mean * rows[1, index]


@cython.cfunc
def _compute_centroid(
    rows: cython.double[:, ::1],
    flux: cython.const[cython.double][::1],
    indices: cython.const[cython.Py_ssize_t][::1],
) -> cython.double:
    """Return the mean radius of the weighted flux, or NaN unless its sum is positive."""
    total: cython.double = 0
    moment: cython.double = 0
    for index in range(indices.shape[0]):
        term: cython.double = rows[1, index] * flux[indices[index]]
        total, moment = total + term, moment + term * rows[0, index]
    return moment / total if total > 0 else NAN


@cython.cfunc
def _build_quadrature(
    radius: cython.double[::1],
    weights: cython.double[::1],
    lowest: cython.double,
    span: cython.double,
) -> cython.double[:, ::1]:
    """Return the radius and the weight of each node."""
    sums: cython.double[:, ::1] = np.zeros((_BIN_COUNT, 3))
    last: cython.double = sums.shape[0] - 1
    scale = sums.shape[0] / span
    for pixel in range(radius.shape[0]):
        offset: cython.double = radius[pixel] - lowest
        weight: cython.double = weights[pixel]
        index = cython.cast(cython.Py_ssize_t, offset * scale if offset * scale < last else last)
        sums[index, 0] += weight
        sums[index, 1] += weight * offset
        sums[index, 2] += weight * offset * offset
    nodes: cython.double[:, ::1] = np.zeros((2 * _BIN_COUNT, 2))
    for index in range(sums.shape[0]):
        if sums[index, 0] > 0:
            mean = sums[index, 1] / sums[index, 0]
            std = sqrt(max(sums[index, 2] / sums[index, 0] - mean * mean, 0))
            nodes[2 * index, 0], nodes[2 * index + 1, 0] = lowest + mean - std, lowest + mean + std
            nodes[2 * index, 1] = nodes[2 * index + 1, 1] = sums[index, 0] / 2
    return nodes


@cython.cfunc
def _compute_moments(
    nodes: cython.double[:, ::1], slope: cython.double
) -> tuple[cython.double, cython.double, cython.double]:
    """Return the total, the mean and the variance of the nodes, weighted by exp(slope x)."""
    total: cython.double = 0
    first: cython.double = 0
    second: cython.double = 0
    for node in range(nodes.shape[0]):
        if nodes[node, 1] > 0:
            x = nodes[node, 0]
            weight = nodes[node, 1] * exp(slope * x)
            total, first, second = total + weight, first + weight * x, second + weight * x * x
    return total, first / total, second / total - (first / total) ** 2


@cython.cfunc
def _solve_slope(
    nodes: cython.double[:, ::1], centroid: cython.double, max_slope: cython.double
) -> cython.double:
    """Return k such that exp(k x) has its mean at ``centroid``."""
    slope: cython.double = 0
    for _step in range(_NEWTON_STEP_COUNT):
        _total, mean, variance = _compute_moments(nodes, slope)
        slope = min(max(slope + (centroid - mean) / variance, -max_slope), max_slope)
    return slope
