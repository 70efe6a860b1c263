"""Mean local pitch angles, of a log-polar arm map and of a traced ridge.

Angles are averaged as phasors, weight * exp(2i pitch). An ``elongation_error`` is the standard
deviation of each component of the disk's elongation.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from zb3d.analysis.morphology.arms import logpolar
from zb3d.analysis.morphology.arms.ridges import Ridge
from zb3d.geometry.polar import build_unit_circle
from zb3d.kernels.spiral_paths import compute_tangents, fit_spiral
from zb3d.kernels.structure_tensor import sum_phasors

__all__ = ["PitchEstimate", "measure_map_pitch", "measure_ridge_pitch"]

#: Empirical; the Gaussian sigmas over which the structure tensor is averaged, in grid cells.
_INTEGRATION_SCALES = (2.5, 2.5)
#: The standard deviations of an annulus, as fractions of the peak, below which it is not
#: amplified further, and below which its gradients lose weight. 8-bit precision is 0.004.
_MIN_AMPLITUDE, _FULL_WEIGHT_AMPLITUDE = 1e-3, 0.02
#: Empirical; local pitch angles are correlated over this many columns, which is 60 degrees.
_CORRELATION_COLUMN_COUNT = logpolar.AZIMUTH_COUNT // 6
#: Empirical; the relative scatter between pitch angles in a segmentation map and in the image.
_RELATIVE_MAP_ERROR = 0.08


class PitchEstimate(NamedTuple):
    """A pitch angle and its standard deviation, in radians."""

    value: float = math.nan
    error: float = math.nan


def measure_map_pitch(
    radii: np.ndarray,
    residual: np.ndarray,
    is_interior: np.ndarray,
    direction: int,
    elongation_error: float,
) -> PitchEstimate:
    """Return the mean pitch angle of a log-polar map without its axisymmetric component.

    The ridges' orientation is biased low where broad arms fade with radius. Standardizing each
    annulus removes that bias for logarithmic spirals, but it extends the ends and bends of
    irregular arms radially, which is a bias of up to +7 degrees. The weight of the
    standardized estimate is therefore the fraction of the phasors' variance that it removes.
    """
    heights = residual / residual.max()
    centered = heights - heights.mean(axis=1, keepdims=True)
    amplitudes = np.sqrt(np.vecdot(centered, centered)[:, None] / heights.shape[1])
    standardized = centered / (amplitudes + _MIN_AMPLITUDE)
    # The edges of the grid, of the arms' radial range and of masked regions are not ridges.
    support = (amplitudes / _FULL_WEIGHT_AMPLITUDE).clip(max=1)
    support = ndimage.minimum_filter1d(support, 7, axis=0, mode="constant") * is_interior
    # Weighting each row by its radius counts ridges by their length in the disk plane.
    weights = heights * (radii[:, None] / radii[-1]).astype(np.float32) * support
    sums = [_sum_local_phasors(image, support, weights) for image in (heights, standardized)]
    phasors, deviations = (np.array(values) for values in zip(*sums, strict=True))
    # Conjugation mirrors the map, so that the pitch angle is positive.
    phasors = phasors.conj() if direction < 0 else phasors
    removed = max(1 - (deviations[1] / (deviations[0] or 1)) ** 2, 0)
    means, fractions = np.angle(phasors.sum(axis=1)), np.array([1 - removed, removed])
    estimator_error = math.sqrt(fractions.prod()) * abs(means[0] - means[1]) / 2
    columns, directions = fractions @ phasors, build_unit_circle(heights.shape[1]) ** direction
    error = math.hypot(_estimate_sampling_error(columns), estimator_error)
    return _average_phasors(columns, directions, error, elongation_error)


def measure_ridge_pitch(ridge: Ridge, elongation_error: float) -> PitchEstimate:
    """Return the mean pitch angle along a ridge whose azimuth increases outwards."""
    tangents, directions = compute_tangents(ridge.points), ridge.points / np.abs(ridge.points)
    pitches = math.pi / 2 - np.angle(tangents / directions)
    phasors = ridge.point_weights * np.abs(tangents) * np.exp(2j * pitches)
    _, error = fit_spiral(ridge.points, ridge.point_weights)
    return _average_phasors(phasors, directions, error, elongation_error)


def _sum_local_phasors(
    image: np.ndarray, support: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each column's sum of weight * exp(2i pitch), and the phasors' mean deviation."""
    squared_gradient = logpolar.compute_squared_gradient(image, support)
    return sum_phasors(logpolar.smooth_polar(squared_gradient, _INTEGRATION_SCALES), weights)


def _estimate_sampling_error(columns: np.ndarray) -> float:
    """Return the error of the mean pitch angle, from the scatter between overlapping sectors."""
    width, residuals = _CORRELATION_COLUMN_COUNT, (columns / (columns.sum() or 1)).imag / 2
    sectors = ndimage.uniform_filter1d(residuals, width, mode="wrap")
    return math.sqrt(width * (sectors @ sectors) / (1 - width / len(columns)))


def _average_phasors(
    phasors: np.ndarray, directions: np.ndarray, error: float, elongation_error: float
) -> PitchEstimate:
    """Average ``phasors`` in unit ``directions`` from the center; add systematics to ``error``."""
    if not (weight := np.abs(phasors).sum()):
        return PitchEstimate()
    pitch = cmath.phase(phasors.sum()) / 2
    # An elongation e rotates a direction at angle a from its axis by e sin(2a) / 2. The pitch
    # angle changes by the difference between the rotations of the radius and of the tangent.
    sensitivity = abs((np.abs(phasors) + phasors.conj()) @ directions**2) / (2 * weight)
    return PitchEstimate(
        pitch, math.hypot(error, sensitivity * elongation_error, _RELATIVE_MAP_ERROR * pitch)
    )
