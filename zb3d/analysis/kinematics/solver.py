"""The robust least-squares fit of a rotating disk, and the covariance of its parameters."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft
lazy from scipy import optimize

from zb3d.analysis.kinematics.field import VelocityField
from zb3d.analysis.kinematics.model import (
    AMPLITUDES,
    CENTER,
    ELONGATION,
    LOG_TURNOVER,
    POSITION_ANGLE,
    SYSTEMIC,
    RotatingDisk,
)
from zb3d.analysis.kinematics.noncircular import build_noncircular_modes

__all__ = ["ANNULUS_COUNT_RANGE", "ELONGATION_RANGE", "Solution", "fit_disk", "refit_at_elongation"]

#: The limits of -ln(cos i): inclinations of 5 and 83 degrees.
ELONGATION_RANGE = (0.004, 2.1)
#: The scale of the Cauchy loss in standard deviations, for 95% efficiency on Gaussian noise.
_CAUCHY_SCALE = 2.385
#: The median of the absolute value of a standard normal variable.
_MEDIAN_ABSOLUTE_NORMAL = 0.6745
#: The floor of the intrinsic scatter in km/s, which keeps the weights of noise-free maps finite.
_MIN_SCATTER = 0.1
#: Reweighting iterations of the linear initial fit, and of the full one.
_INITIAL_ITERATIONS, _REWEIGHTING_ITERATIONS = 5, 3
#: Each optimization stops at this relative change in cost, or after this many evaluations.
_COST_TOLERANCE, _MAX_EVALUATIONS = 1e-4, 15
#: The limits of the number of annuli, and the quantile of the samples' radii that they span.
ANNULUS_COUNT_RANGE, _OUTER_QUANTILE = (3, 14), 0.98
#: Prior widths, which matter only where the data leave a parameter free. The center's is in
#: annulus widths; that of adjacent knots' difference is a fraction of the median amplitude.
_CENTER_PRIOR, _LOG_TURNOVER_PRIOR, _KNOT_DIFFERENCE_PRIOR = 0.5, 1.0, 0.15
#: The limit of |ln(turnover radius / knot spacing)|, which prevents overflow.
_MAX_LOG_TURNOVER = 5.0
#: The residuals' autocorrelation is summed to this fraction of the side of the grid of cells.
_MAX_LAG_FRACTION = 0.2


class Solution(NamedTuple):
    """A fitted disk. The arrays have one value for each sample."""

    model: RotatingDisk
    covariance: np.ndarray
    #: The part of `covariance` that is from the map's noise, at a fixed inclination.
    noise_covariance: np.ndarray
    residuals: np.ndarray
    #: Inverse variances, reduced for outliers and for the correlation between samples.
    weights: np.ndarray
    #: The standard deviation of the residuals in excess of the noise, in km/s.
    scatter: float


def fit_disk(field: VelocityField, elongation: float) -> Solution:
    """Fit every parameter, starting from ``elongation``, which is not a prior."""
    model, residuals = _initialize_model(field, elongation)
    for _ in range(_REWEIGHTING_ITERATIONS):
        weights, scatter = _compute_weights(field, residuals)
        problem = _Problem(field, _resample_knots(field, model), weights)
        model, residuals = problem.solve(is_elongation_free=True)
    return Solution(
        model, *problem.compute_covariances(model, residuals), residuals, weights, scatter
    )


def refit_at_elongation(
    field: VelocityField, solution: Solution, elongation: float, error: float
) -> Solution:
    """Refit at a fixed ``elongation``, and propagate its ``error`` to the other parameters."""
    parameters = solution.model.parameters.copy()
    parameters[ELONGATION] = elongation
    model = _resample_knots(field, solution.model._replace(parameters=parameters))
    problem = _Problem(field, model, solution.weights)
    model, residuals = problem.solve(is_elongation_free=False)
    covariance, noise_covariance = problem.compute_covariances(model, residuals)
    covariance = _replace_elongation_error(covariance, error)
    return Solution(
        model, covariance, noise_covariance, residuals, solution.weights, solution.scatter
    )


def _replace_elongation_error(covariance: np.ndarray, error: float) -> np.ndarray:
    """Return ``covariance`` with the elongation's ``error``, which the other parameters follow."""
    variance = covariance[ELONGATION, ELONGATION]
    response = covariance[ELONGATION] / variance
    return covariance + np.outer(response, response) * (error**2 - variance)


def _initialize_model(field: VelocityField, elongation: float) -> tuple[RotatingDisk, np.ndarray]:
    """Fit a constant and a dipole; return the equivalent flat rotation curve, and the residuals."""
    samples = field.samples
    direction = samples.offsets / np.hypot(abs(samples.offsets), field.resolution)
    design = np.column_stack([np.ones(direction.size), direction.real, direction.imag])
    residuals = samples.velocity - np.median(samples.velocity)
    for _ in range(_INITIAL_ITERATIONS):
        root = np.sqrt(_compute_robust_weights(field, residuals)[0])
        solution = np.linalg.lstsq(design * root[:, None], samples.velocity * root)[0]
        residuals = samples.velocity - design @ solution
    parameters = np.zeros(AMPLITUDES.start + 1)
    parameters[POSITION_ANGLE] = math.atan2(solution[2], solution[1])
    parameters[ELONGATION] = np.clip(elongation, *ELONGATION_RANGE)
    parameters[SYSTEMIC], parameters[AMPLITUDES] = solution[0], math.hypot(*solution[1:])
    parameters[LOG_TURNOVER] = math.log(field.resolution)
    return RotatingDisk(parameters, field.resolution), residuals


def _resample_knots(field: VelocityField, model: RotatingDisk) -> RotatingDisk:
    """Return ``model`` with knots that span the samples, about one resolution element apart."""
    radius = model.deproject_offsets(field.samples.offsets)[2]
    max_radius = max(float(np.quantile(radius, _OUTER_QUANTILE)), field.resolution)
    count = int(np.clip(max_radius / field.resolution, *ANNULUS_COUNT_RANGE))
    knots = np.linspace(0, max_radius, count + 1)
    amplitudes = np.interp(knots, model.knots, model.parameters[AMPLITUDES])
    return RotatingDisk(np.r_[model.parameters[: AMPLITUDES.start], amplitudes], knots[1])


def _estimate_scatter(residuals: np.ndarray, variance: np.ndarray) -> float:
    """Return the scatter at which the median normalized residual is that of Gaussian noise."""
    # A sample is at that median for one value of the scatter, so the solution is their median.
    excess = np.median((residuals / _MEDIAN_ABSOLUTE_NORMAL) ** 2 - variance)
    return math.sqrt(max(excess, _MIN_SCATTER**2))


def _compute_robust_weights(
    field: VelocityField, residuals: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the weights that minimize the Cauchy loss, and the intrinsic scatter."""
    scatter = _estimate_scatter(residuals, field.samples.variance)
    variance = field.samples.variance + scatter**2 + (residuals / _CAUCHY_SCALE) ** 2
    return field.samples.independence / variance, scatter


def _compute_weights(field: VelocityField, residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Return robust weights, divided by any correlation in excess of the map's noise model."""
    weights, scatter = _compute_robust_weights(field, residuals)
    variance, shape = field.samples.variance + scatter**2, field.cell_beam.offsets.shape
    scores = np.zeros(shape)
    scores.flat[field.samples.cells] = weights * residuals * np.sqrt(variance)
    max_lag = max(int(_MAX_LAG_FRACTION * min(shape)), 1)
    padded = [fft.next_fast_len(side + max_lag, real=True) for side in shape]
    autocovariance = fft.irfft2(abs(fft.rfft2(scores, padded)) ** 2, padded)
    rows, columns = (fft.fftfreq(side, 1 / side) for side in padded)
    lags = np.rint(np.hypot(rows[:, None], columns)).astype(int)
    sums = np.cumsum(np.bincount(lags.ravel(), autocovariance.ravel())[: max_lag + 1])
    return weights / max(sums.max() / (weights @ variance), 1), scatter


class _Problem:
    """A weighted least-squares problem, with linear priors in the rows after the samples."""

    def __init__(self, field: VelocityField, model: RotatingDisk, weights: np.ndarray) -> None:
        self._field, self._start, self._root_weights = field, model, np.sqrt(weights)
        identity, spacing = np.eye(model.parameters.size), model.knot_spacing
        amplitude = max(float(np.median(abs(model.parameters[AMPLITUDES]))), _MIN_SCATTER)
        self._prior_matrix = np.vstack(
            [
                identity[CENTER] / (_CENTER_PRIOR * spacing),
                identity[LOG_TURNOVER] / _LOG_TURNOVER_PRIOR,
                np.diff(identity[AMPLITUDES], axis=0) / (_KNOT_DIFFERENCE_PRIOR * amplitude),
            ]
        )
        self._prior_mean = identity[LOG_TURNOVER] * math.log(spacing)

    def _compute_residuals(self, model: RotatingDisk) -> np.ndarray:
        field = self._field
        image = model.compute_velocity(field.cell_beam.offsets)
        return field.samples.velocity - field.observe_samples(image[None])[:, 0]

    def _compute_rows(self, model: RotatingDisk) -> np.ndarray:
        priors = self._prior_matrix @ (model.parameters - self._prior_mean)
        return np.concatenate([-self._root_weights * self._compute_residuals(model), priors])

    def _compute_jacobian(self, model: RotatingDisk) -> np.ndarray:
        images = model.compute_jacobian(self._field.cell_beam.offsets)
        jacobian = self._field.observe_samples(images) * self._root_weights[:, None]
        return np.vstack([jacobian, self._prior_matrix])

    def solve(self, *, is_elongation_free: bool) -> tuple[RotatingDisk, np.ndarray]:
        """Return the best model, and its residuals."""
        start = self._start.parameters
        is_free = np.ones(start.size, bool)
        is_free[ELONGATION] = is_elongation_free
        bounds = np.full((start.size, 2), (-np.inf, np.inf))
        bounds[ELONGATION] = ELONGATION_RANGE
        bounds[LOG_TURNOVER] = np.array([-1, 1]) * _MAX_LOG_TURNOVER
        bounds[LOG_TURNOVER] += self._prior_mean[LOG_TURNOVER]

        def build_model(values: np.ndarray) -> RotatingDisk:
            parameters = start.copy()
            parameters[is_free] = values
            return self._start._replace(parameters=parameters)

        result = optimize.least_squares(
            lambda values: self._compute_rows(build_model(values)),
            np.clip(start, *bounds.T)[is_free],
            lambda values: self._compute_jacobian(build_model(values))[:, is_free],
            bounds=tuple(bounds[is_free].T),
            method="dogbox",
            x_scale="jac",
            ftol=_COST_TOLERANCE,
            max_nfev=_MAX_EVALUATIONS,
        )
        model = build_model(result.x)
        return model, self._compute_residuals(model)

    def compute_covariances(
        self, model: RotatingDisk, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `Solution.covariance`, with non-circular flows, and its `noise_covariance`."""
        field, jacobian = self._field, self._compute_jacobian(model)
        # A prior width of pi keeps the matrix invertible where the field is uniform.
        regularization = np.zeros(model.parameters.size)
        regularization[[POSITION_ANGLE, ELONGATION]] = 1 / math.pi**2
        covariance = np.linalg.inv(jacobian.T @ jacobian + np.diag(regularization))
        weights = _compute_robust_weights(field, residuals)[0]
        modes = build_noncircular_modes(model, field.samples.offsets, residuals, weights)
        shifts = covariance @ ((jacobian[: residuals.size].T * self._root_weights) @ modes)
        return covariance + shifts @ shifts.T, _replace_elongation_error(covariance, 0)
