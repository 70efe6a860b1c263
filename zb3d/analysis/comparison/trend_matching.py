"""Prediction of a ring's or the center's pixels from the radial trend of the adjacent disk."""

from typing import NamedTuple

import numpy as np

from zb3d.analysis.comparison.matching import FEATURE, SURROUNDINGS
from zb3d.kernels.radial_trend import ExponentialTrend, find_labelled_pixels

__all__ = ["TrendMatch"]

#: A gap of more than this many pixels in a feature's radii separates two rings.
_MIN_RING_GAP = 2.0
#: The minimum radial extent of a feature in pixels, so that a thin one has surroundings to fit.
_MIN_EXTENT = 2.0
#: Empirical; a fit needs this many pixels, whose radii have this standard deviation in extents.
_MIN_PIXEL_COUNT, _MIN_RADIUS_STD = 10, 0.1
#: The steepest exponential, in e-folds per standard deviation of the fitted radii.
_MAX_SLOPE = 3.0


class _SpanFit(NamedTuple):
    """The trend for one radial span of a feature, and the indices of the pixels that it fits."""

    span: tuple[float, float]
    surroundings: np.ndarray
    trend: ExponentialTrend

    def contains_radius(self, radius: np.ndarray) -> np.ndarray:
        return (radius >= self.span[0]) & (radius <= self.span[1])


class TrendMatch:
    """The pixels of a feature, and the values that the trend of its surroundings predicts.

    Each radial span of the feature has a separate fit, to the surroundings within ``margin`` times
    its extent. The model is (a + b r) exp(k r), which is linear in the data. If ``is_flux``, k is
    the slope that makes b zero for one operand, and otherwise k is zero. ``is_flat`` fixes b at 0.
    ``feature_radii`` include the feature's invalid pixels. See `build_radius_pairs` for the rest.
    """

    def __init__(
        self,
        radius: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        data: np.ndarray,
        weighting_operand: int | None,
        *,
        feature_radii: np.ndarray,
        margin: float,
        is_flux: bool = False,
        is_flat: bool = False,
    ) -> None:
        flux = data[weighting_operand or 0] if is_flux else None
        spans, candidates = _find_spans(feature_radii), (labels == FEATURE).nonzero()[0]
        fits = [_fit_span(radius, labels, weights, flux, span, margin) for span in spans]
        self._fits = [fit for fit in fits if fit is not None]
        if len(self._fits) < len(spans):
            is_paired = np.zeros(len(candidates), bool)
            for fit in self._fits:
                is_paired |= fit.contains_radius(radius[candidates])
            candidates = candidates[is_paired]
        #: The indices of the feature's pixels that have a prediction.
        self.feature = candidates
        self._weights = weights[self.feature]
        self._observed = data.take(self.feature, axis=1) * self._weights
        self._expected, self._scale = np.zeros_like(self._observed), 1.0
        #: For each fit, the functions that a and b multiply, which are zero outside its span.
        self._bases = [fit.trend.evaluate_basis(radius, weights, candidates) for fit in self._fits]
        for fit, basis in zip(self._fits, self._bases, strict=True):
            if len(spans) > 1:
                basis[:, ~fit.contains_radius(radius[candidates])] = 0
            if is_flat:
                basis[1] = 0
            self._expected += fit.trend.fit_coefficients(data).dot(basis)
        if weighting_operand is not None:
            self._scale_prediction(weighting_operand)

    def _scale_prediction(self, operand: int) -> None:
        """Match one operand's sum, which changes no ratio; errors are linearized at that point."""
        observed, expected = self._observed[operand].sum(), self._expected[operand].sum()
        self._scale = observed / expected if min(observed, expected) > 0 else 1
        self._expected *= self._scale

    def compute_means(self, subset: np.ndarray | None = None) -> np.ndarray:
        """Return the observed and expected means, (operand, 2), of a subset of the feature."""
        members = slice(None) if subset is None else subset
        sums = [self._observed[:, members].sum(axis=1), self._expected[:, members].sum(axis=1)]
        return np.transpose(sums) / (self._weights[members].sum() or np.nan)

    def compute_weights(
        self, subset: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the pixel indices and weights of those means, and how many are the feature's."""
        members = slice(None) if subset is None else subset
        indices, weights = [self.feature[members]], [self._weights[members]]
        for basis, fit in zip(self._bases, self._fits, strict=True):
            indices.append(fit.surroundings)
            weights.append((self._scale * basis[:, members].sum(axis=1)).dot(fit.trend.solver))
        if len(self._fits) > 1:  # Two rings may share surroundings.
            totals = np.bincount(np.concatenate(indices[1:]), np.concatenate(weights[1:]))
            indices[1:], weights[1:] = totals.nonzero(), [totals[totals != 0]]
        return np.concatenate(indices), np.concatenate(weights) / weights[0].sum(), len(indices[0])


def _fit_span(
    radius: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    flux: np.ndarray | None,
    span: tuple[float, float],
    margin: float,
) -> _SpanFit | None:
    """Return the fit to a span's surroundings, or None if they do not constrain a trend."""
    extent = max(span[1] - span[0], _MIN_EXTENT)
    near = find_labelled_pixels(
        labels, SURROUNDINGS, radius, sum(span) / 2, (0.5 + margin) * extent
    )
    trend = ExponentialTrend(radius, weights, flux, near, _MAX_SLOPE)
    is_valid = len(near) >= _MIN_PIXEL_COUNT and trend.unweighted_std >= _MIN_RADIUS_STD * extent
    return _SpanFit(span, near, trend) if is_valid else None


def _find_spans(radii: np.ndarray) -> list[tuple[float, float]]:
    """Return the inner and outer radius of each contiguous range of ``radii``."""
    radii = np.sort(radii)
    ends = (radii[1:] - radii[:-1] > _MIN_RING_GAP).nonzero()[0].tolist()
    pairs = zip([0, *(end + 1 for end in ends)], [*ends, -1], strict=True)
    return [(float(radii[first]), float(radii[last])) for first, last in pairs if radii.size]
