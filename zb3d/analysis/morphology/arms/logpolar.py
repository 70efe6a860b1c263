"""An arm map on a log-polar grid, where a logarithmic spiral is a straight line."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u
from scipy import ndimage

from zb3d.analysis.morphology.disk_plane import PlaneProjection, compute_pixel_radii
from zb3d.geometry.grid import Grid
from zb3d.geometry.polar import build_polar_grid, compute_fourier_modes
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.structure_tensor import count_crossings, square_gradient, sum_handedness
from zb3d.maps.disk import Disk

__all__ = [
    "AZIMUTH_COUNT",
    "FOURIER_ORDERS",
    "STEP",
    "compute_modes",
    "compute_percentiles",
    "compute_squared_gradient",
    "has_ring",
    "measure_arm_evidence",
    "measure_spiral_coherence",
    "measure_winding",
    "resample_log_polar",
    "select_interior",
    "smooth_polar",
]

AZIMUTH_COUNT = 180
FOURIER_ORDERS = np.arange(1, 7)
#: The step in both azimuth (radians) and log radius, which makes the grid conformal.
STEP = 2 * math.pi / AZIMUTH_COUNT
#: The maximum ratio of the outer radius to the inner, and the minimum number of radii.
_MAX_RADIUS_RATIO, _MIN_RADIUS_COUNT = 30, 8
#: The largest grid, in units of `_MAX_RADIUS_RATIO` inner radii.
_RADII = np.exp(np.arange(0, math.log(_MAX_RADIUS_RATIO), STEP)) / _MAX_RADIUS_RATIO
_POINTS = build_polar_grid(_RADII, AZIMUTH_COUNT)
#: The matrix from an annulus to its complex amplitudes, as pairs of real columns.
_MODE_MATRIX = compute_fourier_modes(np.eye(AZIMUTH_COUNT), FOURIER_ORDERS).view(float)
#: Empirical; the default radii span the pixels above this fraction of the peak, times margins.
_ARM_LEVEL, _RADIUS_MARGINS = 0.2, (0.85, 1.1)
#: Empirical; a ring is a closed loop above this fraction of the peak, at a radius within this
#: factor of the outermost. Arms that merge near the center close only at smaller radii.
_RING_LEVEL, _RING_RADIUS_RATIO = 0.6, 5
#: The number of evenly spaced levels at which arms are counted along each circle.
_LEVEL_COUNT = 32
#: Empirical; the smoothing before arms are counted, in (radius, azimuth) cells. It is wider in
#: azimuth, so that clumps along a tightly wound arm are not counted as arms.
_COUNT_SMOOTHING = (1, 4)
#: Empirical; the minimum strength of an arm relative to the first, and the maximum arm count.
_MIN_ARM_STRENGTH, _MAX_ARM_COUNT = 0.045, 8


def compute_percentiles(values: np.ndarray, percentiles: Sequence[float]) -> list[float]:
    """Return `numpy.percentile` of finite values, in a tenth of its time for a small array."""
    ordered = np.sort(values)
    positions = np.array(percentiles) * ((len(ordered) - 1) / 100)
    lower, upper = ordered[positions.astype(int)], ordered[np.ceil(positions).astype(int)]
    return (lower + positions % 1 * (upper - lower)).tolist()


def resample_log_polar(
    spiral: np.ndarray, peak: float, grid: Grid, disk: Disk, radius_range: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return radii, and the arm map as (radius, azimuth); NaN where it is not covered."""
    if radius_range is None:
        radii = compute_pixel_radii(spiral > _ARM_LEVEL * peak, grid, disk)
        inner, outer = np.multiply(compute_percentiles(radii, [0.5, 99.5]), _RADIUS_MARGINS)
    else:
        inner, outer = u.Quantity(radius_range, disk.unit).value
        if not 0 <= inner < outer < math.inf:
            raise ValueError(f"radius_range must be >= 0 and increasing, got {radius_range}")
    pixel_scale = grid.scale if disk.on_sky else 1.0
    inner = max(inner, 2 * pixel_scale, outer / _MAX_RADIUS_RATIO)
    count = max(math.ceil(math.log(max(outer / inner, 1)) / STEP), _MIN_RADIUS_COUNT)
    scale = inner * _MAX_RADIUS_RATIO
    radii = scale * _RADII[:count]
    return radii, PlaneProjection(grid, disk, radii[-1]).sample_image(
        spiral, _POINTS[:count], scale
    )


def compute_modes(polar: np.ndarray) -> np.ndarray:
    """Return each annulus's complex amplitudes of `FOURIER_ORDERS`."""
    return (polar @ _MODE_MATRIX).view(complex)


def smooth_polar(
    polar: np.ndarray, sigmas: tuple[float, float], orders: tuple[int, int] = (0, 0)
) -> np.ndarray:
    """Return a Gaussian filter over the last two axes, which are the radius and the azimuth."""
    return smooth_gaussian(polar, sigmas, orders, mode=("nearest", "wrap"))


def select_interior(is_missing: np.ndarray) -> np.ndarray:
    """Return the cells whose gradients are not affected by a missing cell."""
    if not is_missing.any():
        return ~is_missing
    # This filter's weights are positive over 9 x 9 cells, which is the gradient's support.
    return smooth_polar(is_missing.astype(np.float32), (1, 1)) == 0


def compute_squared_gradient(polar: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the real part, imaginary part and modulus of the weighted square of the gradient.

    Its argument is twice the local pitch angle. Squaring makes the opposite gradients on the two
    flanks of a ridge add coherently.
    """
    radial, azimuthal = (smooth_polar(polar, (1, 1), orders) for orders in ((1, 0), (0, 1)))
    return square_gradient(radial, azimuthal, weights)


def measure_winding(
    radii: np.ndarray, polar: np.ndarray, is_interior: np.ndarray
) -> tuple[int, float]:
    """Return the direction (1 if azimuth increases outwards, else -1) and its confidence."""
    # Weighting each row by its radius counts ridges by their length in the disk plane.
    weights = polar * (radii[:, None] / radii[-1]).astype(np.float32) * is_interior
    tensor = smooth_polar(compute_squared_gradient(polar, np.ones_like(polar))[:2], (2, 2))
    handedness, absolute_handedness, strength = sum_handedness(tensor, weights)
    confidence = abs(handedness) / max(absolute_handedness, 0.1 * strength, 1e-30)
    return 1 if handedness > 0 else -1, confidence


def measure_arm_evidence(polar: np.ndarray, direction: int) -> np.ndarray:
    """Return ln(strength / minimum strength) of the second and each further arm.

    A circle's k-th prominence is the range of levels at which it crosses at least k arms in the
    winding ``direction``. The k-th arm's strength is its square, integrated over log radius.
    """
    # Each flank is half an arm, unless it winds the other way, as where an arm bends inwards.
    smoothed = smooth_polar(polar, _COUNT_SMOOTHING)
    crossing_counts = (count_crossings(smoothed, direction, _LEVEL_COUNT) / 2).astype(np.float32)
    ranks = np.arange(_MAX_ARM_COUNT, dtype=np.float32)[:, None, None]
    strengths = np.sum((crossing_counts - ranks).clip(0, 1).mean(axis=1) ** 2, axis=1, dtype=float)
    return np.log((strengths[1:] + 1e-9) / (_MIN_ARM_STRENGTH * strengths[0] + 1e-6))


def measure_spiral_coherence(
    radii: np.ndarray, modes: np.ndarray, pitch: float, arm_count: int
) -> tuple[float, np.ndarray]:
    """Return the fraction of Fourier power that one spiral explains, and its crest's azimuths."""
    azimuths = np.log(radii / radii[0]) / math.tan(pitch)
    weighted = modes * np.sqrt(radii)[:, None]
    sums = (np.exp(-1j * azimuths[:, None] * FOURIER_ORDERS) * weighted).sum(axis=0)
    max_power = np.sqrt((np.abs(weighted) ** 2).sum(axis=1)).sum() ** 2
    order = min(arm_count, len(FOURIER_ORDERS))
    coherence = float((np.abs(sums) ** 2).sum() / max_power)
    return coherence, azimuths + np.angle(sums[order - 1]) / order


def has_ring(polar: np.ndarray) -> bool:
    """Return whether high probabilities enclose a large central region of low ones."""
    labels, label_count = ndimage.label(polar < _RING_LEVEL * polar.max())
    is_central, seam = np.zeros(label_count + 1, bool), labels[:, [0, -1]]
    is_central[labels[0]] = True
    previous_count = -1
    while previous_count < is_central.sum():  # connect labels across the seam at 360 degrees
        previous_count = is_central.sum()
        is_central[0] = False
        is_central[seam[is_central[seam].any(axis=1)]] = True
    is_central[0] = False
    if is_central[labels[-1]].any():
        return False
    row_count = round(math.log(_RING_RADIUS_RATIO) / STEP)
    return bool(is_central[labels[-row_count:]].mean(axis=1).max() > 0.5)
