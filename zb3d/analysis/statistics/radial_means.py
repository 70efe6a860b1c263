"""A map's azimuthal mean, its scatter and its exponential trend, as functions of radius."""

from collections.abc import Callable
from typing import Any

import numpy as np

from zb3d.analysis.statistics.disk_pixels import DiskPixels
from zb3d.kernels.binning import interpolate_annulus_means, sum_bins

__all__ = [
    "MIN_ANNULUS_PIXELS",
    "compute_zone_width",
    "fit_radial_trend",
    "interpolate_means",
    "interpolate_zone_rms",
]

#: Empirical; the number of radial zones in which the scatter of residuals is measured.
_ZONE_COUNT = 10
#: Empirical; the radial trend is fitted to this many annuli.
_TREND_ANNULUS_COUNT = 12
#: Empirical; a map is a flux if this fraction, and this number, of annulus means are positive.
_MIN_POSITIVE_FRACTION, _MIN_POSITIVE_COUNT = 0.75, 3
#: Empirical; the trend is constant beyond this multiple of the outermost annulus's radius.
_MAX_EXTRAPOLATION = 1.3
#: Empirical; an annulus with fewer valid pixels is merged with the next.
MIN_ANNULUS_PIXELS = 6


def fit_radial_trend(
    geometry: DiskPixels, data: np.ndarray, valid: np.ndarray
) -> Callable[[Any], np.ndarray]:
    """Return the exponential of radius that fits the annulus means, or 1 if they are not fluxes."""
    # The offset keeps the outermost pixel in the last annulus.
    position = geometry.radius * ((_TREND_ANNULUS_COUNT - 0.001) / (geometry.max_radius or 1))
    sums = sum_bins(position, _TREND_ANNULUS_COUNT, valid, np.array([geometry.radius, data]))
    counts, (radii, means) = sums[0], sums[1:] / np.maximum(sums[0], 1)
    positive = means > 0
    if positive.sum() < max(_MIN_POSITIVE_FRACTION * np.count_nonzero(counts), _MIN_POSITIVE_COUNT):
        return np.ones_like
    weights, max_radius = counts[positive], float(_MAX_EXTRAPOLATION * radii.max())
    offsets = radii[positive] - weights @ radii[positive] / weights.sum()
    slope = float((weights * offsets) @ np.log(means[positive]) / (weights @ offsets**2))
    return lambda radius: np.exp(slope * np.minimum(radius, max_radius))


def interpolate_means(
    radius: np.ndarray, valid: np.ndarray, values: np.ndarray, width: float
) -> np.ndarray:
    """Return the mean of the ``valid`` values at each pixel's radius, from annuli of ``width``.

    ``values`` may have a row for each of several maps.
    """
    rows = np.atleast_2d(values)
    means = interpolate_annulus_means(radius, valid, rows, width, MIN_ANNULUS_PIXELS)
    return means.reshape(values.shape)


def compute_zone_width(geometry: DiskPixels) -> float:
    """Return the width of the radial zones of `interpolate_zone_rms`, in the disk's unit."""
    return geometry.max_radius / _ZONE_COUNT or 1.0


def interpolate_zone_rms(
    geometry: DiskPixels, valid: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return the root mean square of the ``valid`` residuals at each pixel's radius."""
    squares = interpolate_means(geometry.radius, valid, residuals**2, compute_zone_width(geometry))
    return np.sqrt(np.abs(squares, out=squares), out=squares)  # Rounding can change a zero's sign.
