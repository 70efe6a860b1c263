"""The color of sources relative to the galaxy around them."""

from typing import NamedTuple

import numpy as np

from zb3d.geometry.polar import build_polar_grid
from zb3d.imaging.background import estimate_border_level
from zb3d.imaging.detection import Sources
from zb3d.imaging.disk_model import DiskModel
from zb3d.imaging.filters import DETECTION_WEIGHTS, has_nan
from zb3d.imaging.noise import estimate_noise
from zb3d.imaging.stamp import Stamp
from zb3d.kernels.convolution import interpolate_smoothed, subsample_smoothed
from zb3d.kernels.peaks import compute_color_excess
from zb3d.kernels.polar import compute_quantiles, interpolate_image

__all__ = ["MIN_COLOR_CONTRAST", "measure_color_excess"]

#: Only a source whose height exceeds this fraction of the disk under it has a measurable color.
MIN_COLOR_CONTRAST = 0.7
#: In HWHM: four annuli that form an aperture wider than any band's PSF, and a background annulus.
_ANNULI = build_polar_grid(np.array([0.4, 1.1, 1.8, 2.5, 3.5]), 8)
#: The fraction of the aperture's area in each of its annuli, and -1 to subtract the background.
_ANNULUS_WEIGHTS = np.array([0.04, 0.19, 0.33, 0.44, -1])
#: A band's background, noise and disk flux are measured on a grid of this many steps per extent.
#: The step is limited to this range of pixels, so that one star cannot dominate the sum.
_STEPS_PER_EXTENT, _MIN_STEP, _MAX_STEP = 14, 3, 6
#: Empirical; the fields are those of `zb3d.kernels.peaks.ExcessParameters`.
_EXCESS_PARAMETERS = frozendict(
    min_background_snr=10, structure_error=0.04, limit_offset=1.5, estimate_offset=0.1
)
#: No dusty clump exceeds this lower limit and estimate between the bluest and the reddest band.
_MAX_CLUMP_EXCESS = np.array([[1.25], [3]])


class _Photometry(NamedTuple):
    """One band's mean in each aperture, the local backgrounds, the disk's flux, and the noise."""

    flux: np.ndarray
    background: np.ndarray
    disk_flux: float
    noise: float


class _SamplingGrid(NamedTuple):
    """Every ``step``-th row and column of a stamp, and which of those pixels are on the disk."""

    step: int
    is_disk: np.ndarray


def _measure_apertures(samples: np.ndarray, disk_flux: float, noise: float) -> _Photometry:
    """Reduce a smoothed band's ``samples`` on `_ANNULI`."""
    levels = compute_quantiles(samples, 0.5).astype(float, copy=False)
    return _Photometry(levels @ _ANNULUS_WEIGHTS, levels[:, -1], disk_flux, noise)


def _measure_raw_band(
    points: np.ndarray, image: np.ndarray, grid: _SamplingGrid, unit: float
) -> _Photometry:
    """Measure an unsmoothed ``image`` in multiples of ``unit``. Missing pixels are background."""
    flux = subsample_smoothed(image, DETECTION_WEIGHTS, grid.step)
    if has_nan(flux):
        image = np.where(np.isnan(image), estimate_border_level(image), image)
        flux = subsample_smoothed(image, DETECTION_WEIGHTS, grid.step)
    # Smoothed pixels have so little noise that a quarter of them determine the level.
    level = estimate_border_level(flux[::2, ::2])
    flux -= level
    # Subtracting the image rotated by 180 degrees cancels most of the galaxy.
    difference = flux - flux[::-1, ::-1]
    # The structure error covers the disk, so it is excluded here unless it fills the stamp.
    disk_flux = flux[grid.is_disk]
    is_filled = 2 * disk_flux.size > flux.size
    noise = estimate_noise(difference if is_filled else difference[~grid.is_disk])
    total = float(disk_flux.sum())
    samples = (interpolate_smoothed(image, DETECTION_WEIGHTS, points, level) - level) / unit
    return _measure_apertures(samples.astype(np.float32), total / unit, noise / unit)


def measure_color_excess(
    sources: Sources, stamp: Stamp, model: DiskModel, bluer: np.ndarray, redder: np.ndarray | None
) -> np.ndarray:
    """Return two rows: a lower limit on each source's color excess, and its estimate.

    The excess is the red-to-blue flux ratio over that of the local disk, or of the whole disk if
    that is bluer. It is 0 below `MIN_COLOR_CONTRAST`. ``bluer`` and ``redder`` are raw stamps.
    """
    points = sources.position[:, None, None] + sources.hwhm[:, None, None] * _ANNULI
    step = min(max(int(model.extent / _STEPS_PER_EXTENT), _MIN_STEP), _MAX_STEP)
    window, unit = np.s_[::step, ::step], stamp.extent.brightness
    grid = _SamplingGrid(step, model.compute_radius(window) < model.extent)
    disk_flux = float(stamp.smoothed[window][grid.is_disk].sum())
    samples = interpolate_image(stamp.smoothed, points)
    reference = _measure_apertures(samples, disk_flux, model.residual_noise)
    result = np.zeros((2, len(points)))
    if not (has_color := sources.height > MIN_COLOR_CONTRAST * reference.background).any():
        return result
    flux, background, points = (
        reference.flux[has_color],
        reference.background[has_color],
        points[has_color],
    )
    reference = _Photometry(flux, background, disk_flux, reference.noise)
    blue = _measure_raw_band(points, bluer, grid, unit)
    excess = compute_color_excess(blue, reference, _EXCESS_PARAMETERS)
    if redder is not None:  # cool stars and distant galaxies are more distinct in this band
        red = _measure_raw_band(points, redder, grid, unit)
        wide_excess = compute_color_excess(blue, red, _EXCESS_PARAMETERS)
        is_very_red = (wide_excess > _MAX_CLUMP_EXCESS).all(axis=0)
        max_excess: np.ndarray = np.maximum(excess, wide_excess[1])
        excess = np.where(is_very_red, max_excess, excess)
    result[:, has_color] = excess
    return result
