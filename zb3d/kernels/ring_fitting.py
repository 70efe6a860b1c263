"""The maxima of radial profiles, and robust fits of ellipses to them.

An ellipse's parameters are ln(sqrt(a b)), the two components of its elongation (see
`zb3d.geometry.polar`), and the x and y of its center in units of sqrt(a b).
"""

import cython
import numpy as np
from cython.cimports.libc.math import cosh, exp, hypot, log, log1p, sinh
from cython.cimports.zb3d.kernels.elimination import diagonalize_system

__all__ = ["accumulate_votes", "compute_residuals", "find_ray_peaks", "fit_ellipse"]

_PARAMETER_COUNT = cython.declare(cython.Py_ssize_t, 5)
#: A fit has converged when its chi-square falls by less than this; a step of 1e-4 sigma.
_COST_TOLERANCE = cython.declare(cython.double, 1e-8)
_MAX_ITERATIONS = cython.declare(cython.int, 200)


def find_ray_peaks(rays: np.ndarray, min_height: float, min_prominence: float) -> np.ndarray:
    """Return the row, midpoint, height and width of each maximum along the rows, as four rows.

    The midpoint and the width are at half of the prominence, as in `scipy.signal.find_peaks`.
    The search for a peak's base ends at a NaN.
    """
    values: cython.const[cython.float][:, ::1] = np.ascontiguousarray(rays, np.float32)
    result, length = np.empty((rays.size // 2, 4)), values.shape[1]
    peaks: cython.double[:, ::1] = result
    count: cython.Py_ssize_t = 0
    for row in range(values.shape[0]):
        for index in range(1, length - 1):
            height: cython.double = values[row, index]
            if not (height >= min_height and height > values[row, index - 1]):
                continue
            end = index + 1
            while end < length - 1 and values[row, end] == height:
                end += 1
            if not values[row, end] < height:
                continue
            base = max(_find_base(values, row, index, -1), _find_base(values, row, index, 1))
            if height - base >= min_prominence:
                left = _find_crossing(values, row, index, -1, (height + base) / 2)
                right = _find_crossing(values, row, index, 1, (height + base) / 2)
                peaks[count, 0], peaks[count, 1] = row, (left + right) / 2
                peaks[count, 2], peaks[count, 3] = height, right - left
                count += 1
    return result[:count].T


@cython.cfunc
def _find_base(
    values: cython.const[cython.float][:, ::1],
    row: cython.Py_ssize_t,
    index: cython.Py_ssize_t,
    sign: cython.Py_ssize_t,
) -> cython.double:
    """Return the minimum between a peak and the first higher sample in direction ``sign``."""
    height: cython.double = values[row, index]
    base = height
    while 0 <= index < values.shape[1] and values[row, index] <= height:
        base = min(base, values[row, index])
        index += sign
    return base


@cython.cfunc
def _find_crossing(
    values: cython.const[cython.float][:, ::1],
    row: cython.Py_ssize_t,
    index: cython.Py_ssize_t,
    sign: cython.Py_ssize_t,
    level: cython.double,
) -> cython.double:
    """Return the position at which a peak's flank in direction ``sign`` falls to ``level``."""
    while 0 < index + sign < values.shape[1] - 1 and values[row, index + sign] > level:
        index += sign
    height: cython.double = values[row, index]
    return index + sign * (height - level) / (height - values[row, index + sign])


def accumulate_votes(positions: np.ndarray, weights: np.ndarray, bin_count: int) -> np.ndarray:
    """Return each row's weighted histogram, as (bin, row). Bin ``i`` is centered on ``i``."""
    values: cython.const[cython.float][:, ::1] = np.ascontiguousarray(positions, np.float32)
    factors: cython.float[::1] = np.array(weights, np.float32).reshape(values.shape[1])
    result = np.zeros((bin_count, values.shape[0]), np.float32)
    votes: cython.float[:, ::1] = result
    # Consecutive votes go to different rows, so that none waits for the previous addition.
    for index in range(values.shape[1]):
        for row in range(values.shape[0]):
            position: cython.double = values[row, index] + 0.5
            if 0 <= position < votes.shape[0]:
                votes[cython.cast(cython.Py_ssize_t, position), row] += factors[index]
    return result


@cython.cfunc
def _linearize_residuals(
    parameters: cython.double[::1], points: cython.doublecomplex[::1], result: cython.double[:, ::1]
) -> cython.void:
    """Write each point's derivatives by the parameters, followed by its residual, to ``result``."""
    size, first, second = exp(parameters[0]), parameters[1], parameters[2]
    modulus = max(hypot(first, second), 1e-4)
    trace, gain = cosh(modulus), sinh(modulus) / modulus
    gain_slope = (trace - gain) / (modulus * modulus)
    for index in range(points.shape[0]):
        point: cython.doublecomplex = points[index]
        x, y = point.real - size * parameters[3], point.imag - size * parameters[4]
        norm, real, imaginary = x * x + y * y, x * x - y * y, 2 * x * y
        skew = real * first + imaginary * second
        squared_size = trace * norm - gain * skew
        scale, radial = 0.5 / squared_size, gain * norm - gain_slope * skew
        result[index, 1] = scale * (first * radial - gain * real)
        result[index, 2] = scale * (second * radial - gain * imaginary)
        result[index, 3] = -2 * size * scale * (x * trace - gain * (x * first + y * second))
        result[index, 4] = -2 * size * scale * (y * trace - gain * (x * second - y * first))
        result[index, 0] = parameters[3] * result[index, 3] + parameters[4] * result[index, 4] - 1
        result[index, 5] = 0.5 * log(squared_size) - parameters[0]


def compute_residuals(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return each point's deviation from the ellipse, in ln(radius)."""
    result = np.empty((len(points), _PARAMETER_COUNT + 1))
    values = np.array(parameters, float).reshape(_PARAMETER_COUNT)
    _linearize_residuals(values, np.array(points, complex), result)
    return result[:, _PARAMETER_COUNT]


@cython.final
@cython.cclass
class _CauchyCost:
    """The chi-square of an ellipse, with a Cauchy loss and Gaussian priors about zero."""

    points: cython.doublecomplex[::1]
    weights: cython.double[::1]
    prior_weights: cython.double[::1]
    loss_scale: cython.double
    rows: cython.double[:, ::1]

    @cython.cfunc
    def evaluate(
        self, parameters: cython.double[::1], system: cython.double[:, ::1]
    ) -> cython.double:
        """Return the cost. Write the normal matrix, and half the gradient, to ``system``."""
        rows, last, cost = self.rows, _PARAMETER_COUNT, 0.0
        _linearize_residuals(parameters, self.points, rows)
        system[:, :] = 0
        for i in range(last):
            system[i, i] = self.prior_weights[i]
            system[i, last] = self.prior_weights[i] * parameters[i]
            cost += self.prior_weights[i] * parameters[i] ** 2
        for index in range(rows.shape[0]):
            ratio = (rows[index, last] / self.loss_scale) ** 2
            loss, weight = log1p(ratio), self.weights[index] / (1 + ratio)
            cost += self.weights[index] * self.loss_scale**2 * loss
            curvature = weight * ratio / (loss * (1 + ratio)) if loss > 0 else weight
            for i in range(last):
                system[i, last] += weight * rows[index, i] * rows[index, last]
                for j in range(last):
                    system[i, j] += curvature * rows[index, i] * rows[index, j]
        return cost


@cython.cfunc
def _solve_step(
    system: cython.double[:, ::1],
    damping: cython.double,
    reduced: cython.double[:, ::1],
    step: cython.double[::1],
) -> cython.void:
    """Solve the damped normal equations by Gauss-Jordan elimination in ``reduced``."""
    last = _PARAMETER_COUNT
    reduced[:, :] = system
    for pivot in range(last):
        reduced[pivot, pivot] += damping * system[pivot, pivot]
    diagonalize_system(reduced, last)
    for row in range(last):
        step[row] = reduced[row, last] / reduced[row, row]


def fit_ellipse(
    points: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    prior_weights: np.ndarray,
    loss_scale: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best parameters and their inverse covariance, by Levenberg-Marquardt.

    ``weights`` and ``prior_weights`` are inverse variances, of the residuals and of the parameters.
    The Cauchy loss halves the weight of a residual of ``loss_scale``.
    """
    last, model = _PARAMETER_COUNT, _CauchyCost()
    model.points, model.loss_scale = np.array(points, complex), loss_scale
    model.weights = np.array(weights, float).reshape(len(points))
    model.prior_weights = np.array(prior_weights, float).reshape(last)
    model.rows = np.empty((len(points), last + 1))
    parameters: cython.double[::1] = np.array(start, float).reshape(last)
    trial: cython.double[::1] = np.empty(last)
    system: cython.double[:, ::1] = np.empty((last, last + 1))
    trial_system: cython.double[:, ::1] = np.empty((last, last + 1))
    cost, damping = model.evaluate(parameters, system), 1e-4
    for _ in range(_MAX_ITERATIONS):
        _solve_step(system, damping, trial_system, trial)
        for index in range(last):
            trial[index] = parameters[index] - trial[index]
        decrease = cost - model.evaluate(trial, trial_system)
        if decrease > 0:
            parameters, trial, system, trial_system = trial, parameters, trial_system, system
            cost -= decrease
        if -_COST_TOLERANCE < decrease < _COST_TOLERANCE:
            break
        damping *= 0.1 if decrease > 0 else 10
    return np.asarray(parameters), np.asarray(system)[:, :last]
