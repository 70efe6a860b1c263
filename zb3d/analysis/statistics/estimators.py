"""Statistics of pixels in bins, with their errors."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
lazy from scipy import special

from zb3d.analysis.statistics.covariance import NoiseModel
from zb3d.flags import StringEnum

__all__ = [
    "ONE_SIGMA_PERCENTILES",
    "Estimator",
    "FunctionOfMeans",
    "PixelGroups",
    "PixelStatistic",
    "Statistic",
    "compute_median",
    "divide_or_nan",
    "select_first_mean",
]

#: The percentiles one standard deviation below and above the mean of a normal distribution.
ONE_SIGMA_PERCENTILES = (15.865, 84.135)
#: Empirical; the scatter gives no error for this many independent values or fewer.
_MIN_INDEPENDENT_COUNT = 1.2
#: Observed values already contain their noise. This factor on sigma compensates for equal pixels.
_MEDIAN_SIGMA_FACTOR = 0.82
#: Distances from the median are capped at this many sigma, so that densities do not underflow.
_MAX_SIGMA_DISTANCE = 30
#: The relative rounding error within which a cumulative weight equals half of the total.
_TIE_TOLERANCE = 1e-12
#: The relative step of central differences, which balances truncation and rounding errors.
_GRADIENT_STEP = 1e-5


class Statistic(StringEnum):
    """A reduction of a region's pixels to one value."""

    MEAN = "mean"
    MEDIAN = "median"
    SUM = "sum"


class PixelGroup(NamedTuple):
    """The pixels of one bin: their indices in the selection, and their weights."""

    bin_index: int
    indices: np.ndarray
    weights: np.ndarray


class PixelGroups:
    """The pixels of non-zero weight, grouped by bin. The index ``bin_count`` means no bin."""

    def __init__(self, bin_index: np.ndarray, bin_count: int, weights: np.ndarray) -> None:
        self.bin_count, self._indices = bin_count, weights.nonzero()[0]
        self._bin_index = self._select_values(bin_index)
        self.is_weighted = weights.dtype != bool
        self._weights = self._select_values(weights).astype(float) if self.is_weighted else None

    def _select_values(self, values: np.ndarray) -> np.ndarray:
        is_complete = self._indices.size == values.size
        return values if is_complete else values.take(self._indices, mode="clip")

    def count_pixels(self) -> np.ndarray:
        """Return the number of pixels in each bin."""
        return np.bincount(self._bin_index, minlength=self.bin_count + 1)[:-1]

    def sum_weights(self) -> np.ndarray:
        """Return the total weight in each bin."""
        return np.bincount(self._bin_index, self._weights, self.bin_count + 1)[:-1]

    def sum_values(self, values: np.ndarray) -> np.ndarray:
        """Return each bin's weighted sum of ``values``, which cover the whole selection."""
        terms = self._select_values(values)
        if self._weights is not None:
            terms = terms * self._weights
        return np.bincount(self._bin_index, terms, self.bin_count + 1)[:-1]

    def __iter__(self) -> Iterator[PixelGroup]:
        """Yield the non-empty bins."""
        order, start = np.argsort(self._bin_index.astype(np.int16), kind="stable"), 0
        for bin_index, count in enumerate(self.count_pixels().tolist()):
            members, start = order[start : start + count], start + count
            if count:
                weights = np.ones(count) if self._weights is None else self._weights[members]
                yield PixelGroup(bin_index, self._indices[members], weights)


class Estimator(Protocol):
    """A statistic of the pixels in a selection."""

    #: Whether errors are propagated from uncertainties, rather than estimated from the scatter.
    has_uncertainty: bool

    def compute_values(self, groups: PixelGroups) -> np.ndarray:
        """Return the statistic in each bin."""

    def compute_errors(
        self, value: float, group: PixelGroup, noise: NoiseModel, independent_count: float
    ) -> tuple[float, float]:
        """Return the standard error of one bin's ``value``, and the scatter of its pixels."""


@dataclass
class PixelStatistic:
    """The mean, median or sum of one map."""

    statistic: Statistic
    data: np.ndarray
    error: np.ndarray | None = None
    sum_scale: float = 1.0
    background_error: float = 0.0
    #: For a function of maps, each pixel's change if one background is off by its error.
    background_shifts: Sequence[np.ndarray] = ()

    def __post_init__(self) -> None:
        self.has_uncertainty = self.error is not None

    def compute_values(self, groups: PixelGroups) -> np.ndarray:
        if self.statistic is Statistic.MEDIAN:
            medians = np.full(groups.bin_count, np.nan)
            for bin_index, indices, weights in groups:
                if groups.is_weighted:
                    medians[bin_index] = _compute_weighted_median(self.data[indices], weights)
                else:
                    medians[bin_index] = compute_median(self.data[indices])
            return medians
        total, weight = groups.sum_values(self.data), groups.sum_weights()
        if self.statistic is Statistic.MEAN:
            return divide_or_nan(total, weight)
        return np.where(weight > 0, total * self.sum_scale, np.nan)

    def compute_errors(
        self, value: float, group: PixelGroup, noise: NoiseModel, independent_count: float
    ) -> tuple[float, float]:
        _, indices, weights = group
        data = self.data[indices]
        scatter = _compute_scatter(data, weights)
        is_median = self.statistic is Statistic.MEDIAN and independent_count > 2
        if is_median and self.error is None:
            low, high = np.percentile(data, ONE_SIGMA_PERCENTILES)
            standard_error = _compute_standard_error((high - low) / 2, independent_count)
            error = math.sqrt(math.pi / 2) * standard_error
        elif self.error is None:
            error = _compute_standard_error(scatter, independent_count)
        elif is_median:
            error = _compute_median_error(data - value, self.error[indices], group, noise)
        else:
            variance = noise.compute_variance(weights * self.error[indices], indices)
            error = math.sqrt(variance) / weights.sum()
        scale = weights.sum() * self.sum_scale if self.statistic is Statistic.SUM else 1
        return math.hypot(error, self._compute_background_error(group)) * scale, scatter

    def _compute_background_error(self, group: PixelGroup) -> float:
        shifts = [shift[group.indices] for shift in self.background_shifts]
        if self.statistic is Statistic.MEDIAN:
            terms = [_compute_weighted_median(shift, group.weights) for shift in shifts]
        else:
            terms = [shift @ group.weights / group.weights.sum() for shift in shifts]
        return math.hypot(self.background_error, *terms)


@dataclass
class FunctionOfMeans:
    """A function of the means of several maps, such as a ratio of sums or its logarithm."""

    #: Takes an array of means for each operand, and returns NaN where it is undefined.
    function: Callable[[Sequence[np.ndarray]], np.ndarray]
    #: With shape (operand, pixel).
    operands: np.ndarray
    errors: Sequence[np.ndarray | None]
    background_errors: Sequence[float]
    #: The pixels that have a value of their own, and so enter the scatter. By default, all.
    has_value: np.ndarray | None = None
    #: The gradient of `function` for one mean of each operand. By default, central differences.
    derivative: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        self.has_uncertainty = any(error is not None for error in self.errors)
        self.is_identity = len(self.operands) == 1 and self.function is select_first_mean

    def compute_values(self, groups: PixelGroups) -> np.ndarray:
        weight = groups.sum_weights()
        means = [divide_or_nan(groups.sum_values(operand), weight) for operand in self.operands]
        return self.function(means)

    def compute_gradient(self, means: np.ndarray) -> np.ndarray:
        """Return the function's derivative with respect to each mean."""
        if self.is_identity:
            return np.ones(1)
        if self.derivative is not None:
            return self.derivative(means)
        steps = _GRADIENT_STEP * np.where(means == 0, 1, np.abs(means))
        offsets = np.eye(len(means)) * steps
        values = self.function(list(means[:, None] + np.concatenate([offsets, -offsets], axis=1)))
        return (values[: len(means)] - values[len(means) :]) / (2 * steps)

    @cached_property
    def _uniform_errors(self) -> np.ndarray | None:
        """Each operand's error if none varies between pixels, and otherwise None."""
        if all(error is None or _is_uniform(error) for error in self.errors):
            return np.array([0 if error is None else error[0] for error in self.errors], float)
        return None

    def compute_noise_variance(
        self, gradient: np.ndarray, weights: np.ndarray, indices: np.ndarray, noise: NoiseModel
    ) -> float:
        """Return the variance, from pixel noise, of a weighted sum of the pixels at ``indices``."""
        if (errors := self._uniform_errors) is not None:  # One correlation serves all operands.
            return float(noise.compute_variance(weights, indices) * (gradient**2 @ errors**2))
        pairs = zip(gradient, self.errors, strict=True)
        terms = [slope * weights * error[indices] for slope, error in pairs if error is not None]
        return float(noise.compute_variance(np.array(terms), indices).sum())

    def compute_background_shifts(self) -> list[np.ndarray]:
        """Return the change in each pixel's value from each operand's background error.

        The slope is taken over the pixel's noise, because a logarithm's diverges near zero flux.
        """
        shifts, operands = [], list(self.operands)
        for index, background_error in enumerate(self.background_errors):
            if background_error:
                error = self.errors[index]
                step = np.hypot(0 if error is None else error, background_error)
                shifted = [*operands[:index], operands[index] + step, *operands[index + 1 :]]
                change = self.function(shifted) - self.function(operands)
                shifts.append(np.nan_to_num(change * background_error / step))
        return shifts

    def compute_background_variance(self, gradient: np.ndarray, weights: np.ndarray) -> float:
        """Return the variance of the same sum from the errors of the backgrounds."""
        terms = map(operator.mul, gradient.tolist(), self.background_errors, strict=True)
        return (math.hypot(*terms) * float(weights.sum())) ** 2

    def compute_errors(
        self, value: float, group: PixelGroup, noise: NoiseModel, independent_count: float
    ) -> tuple[float, float]:
        _, indices, weights = group
        operands = self.operands.take(indices, axis=1)
        fractions = weights / weights.sum()
        gradient = self.compute_gradient(operands @ fractions)
        if self.has_uncertainty:
            variance = self.compute_noise_variance(gradient, fractions, indices, noise)
        else:
            linearized_scatter = _compute_scatter(gradient @ operands, weights)
            variance = _compute_standard_error(linearized_scatter, independent_count) ** 2
        pixel_values = self.function(list(operands))
        finite = np.isfinite(pixel_values) & (self.has_value is None or self.has_value[indices])
        scatter = _compute_scatter(pixel_values[finite], weights[finite])
        return math.sqrt(variance + self.compute_background_variance(gradient, fractions)), scatter


def _is_uniform(values: np.ndarray) -> bool:
    return not values.strides[0] or bool((values == values[0]).all())


def select_first_mean(means: Sequence[np.ndarray]) -> np.ndarray:
    """Return the first mean: the identity function of `FunctionOfMeans`."""
    return means[0]


def divide_or_nan(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or NaN where ``denominator`` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def compute_median(values: np.ndarray) -> float:
    """Return the median of finite ``values``, or NaN if there are none, and reorder them."""
    if not (count := len(values)):
        return math.nan
    values.partition(count // 2)  # NumPy's median is slower, as it partitions at three ranks.
    upper = values[count // 2]
    return float(upper if count % 2 else (values[: count // 2].max() + upper) / 2)


def _compute_scatter(values: np.ndarray, weights: np.ndarray) -> float:
    fractions = weights / weights.sum()
    return math.sqrt((values - values @ fractions) ** 2 @ fractions) if values.size else math.nan


def _compute_standard_error(scatter: float, independent_count: float) -> float:
    is_defined = independent_count > _MIN_INDEPENDENT_COUNT
    return scatter / math.sqrt(independent_count - 1) if is_defined else math.nan


def _compute_median_error(
    offsets: np.ndarray, sigma: np.ndarray, group: PixelGroup, noise: NoiseModel
) -> float:
    """Propagate noise to a median: the scatter of the weight below it, over the density at it."""
    sigma = np.maximum(_MEDIAN_SIGMA_FACTOR * sigma.astype(float), 1e-300)
    distance = np.abs(offsets) / sigma
    distance = np.minimum(distance - distance.min(), _MAX_SIGMA_DISTANCE)
    crossing_probability = special.ndtr(-distance)
    terms = group.weights * np.sqrt(crossing_probability * (1 - crossing_probability))
    density = group.weights @ (np.exp(-0.5 * distance**2) / sigma) / math.sqrt(2 * math.pi)
    return math.sqrt(noise.compute_variance(terms, group.indices)) / density


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    cumulative_weight = np.cumsum(weights[order])
    halves = cumulative_weight[-1] / 2 * np.array([1 - _TIE_TOLERANCE, 1 + _TIE_TOLERANCE])
    return float(values[order[cumulative_weight.searchsorted(halves)]].mean())
