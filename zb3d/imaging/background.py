"""Estimators of the background level: from an image's border, and beyond a galaxy."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from zb3d.imaging.noise import Noise, compute_correlation_area, estimate_correlation_length
from zb3d.kernels.background import (
    BLOCK_SIZE,
    assign_sectors,
    build_block_image,
    clip_blocks,
    estimate_sector_error,
    find_blocks,
    find_masked_blocks,
    gather_blocks,
    measure_radial_decline,
    sum_valid_blocks,
)
from zb3d.kernels.noise import estimate_clipped_statistics
from zb3d.kernels.polar import compute_quantiles

__all__ = [
    "BLOCK_CENTERS",
    "Background",
    "BackgroundRegion",
    "convert_to_float32",
    "estimate_border_level",
    "estimate_border_statistics",
    "has_pedestal",
]

#: Selects the central pixel of each complete block.
BLOCK_CENTERS = np.s_[1:-1:BLOCK_SIZE, 1:-1:BLOCK_SIZE]
#: The border is the pixels beyond this percentile of distance from the image's center, after
#: subsampling to about this many pixels a side for speed.
_BORDER_PERCENTILE, _BORDER_GRID_SIZE = 70, 80
#: Sources in the border are clipped at this many sigma, this many times.
_CLIP_SIGMA, _CLIP_ITERATIONS = 3, 2
#: The side, in pixels, of the eight patches at the corners and edges that `has_pedestal` compares.
_PATCH_SIZE = 8
#: Empirical; a pedestal's min level over the noise, and its max relative variation between patches.
_MIN_PEDESTAL_SNR, _MAX_PEDESTAL_VARIATION = 2, 0.2
#: The region's default inner radius in R90, where a disk is under 0.1% of its peak, and its min.
_DEFAULT_INNER_RADIUS, _MIN_INNER_RADIUS = 2.2, 1.1
#: In a tight frame the region is this percentage of the source-free blocks, or this many if more.
_FALLBACK_PERCENTAGE, _FALLBACK_BLOCK_COUNT = 10, 22
#: Empirical; fewer valid blocks than this give no measurement.
_MIN_BLOCK_COUNT = 12
#: The pixel clipping threshold in units of the ±2 sigma range (so 6 sigma), and a block's over it.
_PIXEL_CLIP_FACTOR, _BLOCK_CLIP_FACTOR = 1.5, 0.7
#: The quantiles of a normal distribution at -2, 0 and 2 sigma.
_CLIP_QUANTILES = (0.02275, 0.5, 0.97725)
#: In R90: the inner radii of the two annuli that extrapolate the disk's profile, and their width.
_DISK_ANNULUS_RADII, _DISK_ANNULUS_WIDTH = (0.7, 1.0), 0.3
#: They are subsampled to at least this many blocks per R90, or 250 in a face-on annulus.
_MIN_BLOCKS_PER_R90 = 13
#: The extrapolated profile declines by at least this factor between those annuli, and an
#: exponential disk by 3.1. A shallower slope would attribute the background itself to the disk.
_MIN_DISK_DECLINE = 2.7
#: Empirical; a radial decline across the region is significant above this many sigma, and a level
#: under this multiple of that decline may be the galaxy's flux.
_MIN_DECLINE_SNR, _MIN_LEVEL_TO_DECLINE = 6, 6
#: The region contradicts the extrapolated profile if it declines less by this many errors of the
#: level, which is about 3 sigma of the decline.
_MAX_DECLINE_DEFICIT = 6


@lru_cache(maxsize=64)
def _compute_squared_distances(rows: int, columns: int) -> np.ndarray:
    y, x = np.linspace(-1, 1, rows)[:, None], np.linspace(-1, 1, columns)
    return (x**2 + y**2).astype(np.float32)


def _select_outermost(distances: np.ndarray) -> np.ndarray:
    threshold = np.sort(distances, axis=None)[distances.size * _BORDER_PERCENTILE // 100]
    return np.flatnonzero(distances >= threshold)


@lru_cache(maxsize=256)
def _compute_border_indices(rows: int, columns: int) -> np.ndarray:
    return _select_outermost(_compute_squared_distances(rows, columns))


def sample_border_pixels(image: np.ndarray) -> np.ndarray:
    """Return a subsample of the finite pixels that are furthest from the image's center."""
    stride = max(1, min(image.shape) // _BORDER_GRID_SIZE)
    sample = np.ascontiguousarray(image[::stride, ::stride])
    finite = np.isfinite(sample)
    if not (count := np.count_nonzero(finite)):
        return np.zeros(1)
    if count == sample.size:
        return sample.take(_compute_border_indices(*sample.shape))
    return sample[finite][_select_outermost(_compute_squared_distances(*sample.shape)[finite])]


def estimate_border_statistics(image: np.ndarray) -> tuple[float, float]:
    """Return the sigma-clipped median and noise of an image's border, ignoring NaN."""
    return estimate_clipped_statistics(sample_border_pixels(image), _CLIP_SIGMA, _CLIP_ITERATIONS)


def estimate_border_level(image: np.ndarray) -> float:
    """Return the sigma-clipped median of an image's border, ignoring NaN."""
    return estimate_border_statistics(image)[0]


def has_pedestal(image: np.ndarray) -> bool:
    """Return whether the border is uniform and positive, as an unsubtracted background is.

    A galaxy that fills the frame is not uniform: it is fainter in the corners.
    """
    if min(image.shape) < 4 * _PATCH_SIZE or (image[[2, -3], ::_PATCH_SIZE] <= 0).any():
        return False
    rows, columns = ((0, (size - _PATCH_SIZE) // 2, size - _PATCH_SIZE) for size in image.shape)
    patches = np.array(
        [image[y : y + _PATCH_SIZE, x : x + _PATCH_SIZE] for y in rows for x in columns], float
    )
    levels = np.sort(compute_quantiles(np.delete(patches, 4, axis=0).reshape(8, -1), 0.5))
    noise = compute_quantiles(np.abs(np.diff(patches)).ravel(), 0.5)
    is_uniform = levels[4] - levels[0] < _MAX_PEDESTAL_VARIATION * levels[0] + noise / 2
    return bool(is_uniform and 0 < _MIN_PEDESTAL_SNR * noise < levels[0])


def convert_to_float32(image: np.ndarray, level: float) -> tuple[np.ndarray, float]:
    """Return ``(image - level) / unit`` as a C-contiguous float32 array, and that unit.

    The unit is a power of 2 that keeps the values in range. The array may be ``image`` itself.
    """
    if image.dtype == np.float32:
        return np.ascontiguousarray(image - np.float32(level) if level else image), 1.0
    flux = np.subtract(image, level, dtype=float)
    limit = max(np.fmax.reduce(flux, None, initial=0), -np.fmin.reduce(flux, None, initial=0))
    unit = math.ldexp(0.5, math.frexp(limit)[1])
    return np.ascontiguousarray(flux / unit, np.float32), unit


class Background(NamedTuple):
    """The background of one band. Fields that could not be measured are NaN."""

    level: float = math.nan
    error: float = math.nan
    noise: Noise = Noise()
    #: The radial decline across a region that is close to the galaxy, if significant; otherwise 0.
    decline: float = math.nan

    def is_reliable(self, zero_level: float = 0.0) -> bool:
        """Return whether the level's excess over ``zero_level`` cannot be the galaxy's flux."""
        is_ambiguous = 0 < self.level - zero_level < _MIN_LEVEL_TO_DECLINE * self.decline
        return not (math.isnan(self.level) or is_ambiguous)


class BackgroundRegion:
    """The source-free blocks of pixels beyond a galaxy.

    Parameters
    ----------
    radius, center, r90
        The semi-major axis at `BLOCK_CENTERS`, the galaxy's center as x + iy, and its R90.
    excluded, detected : array
        Masks of the missing or contaminated pixels, and of the cores of all sources.
    """

    def __init__(
        self,
        radius: np.ndarray,
        center: complex,
        r90: float,
        excluded: np.ndarray,
        detected: np.ndarray,
    ) -> None:
        is_excluded = find_masked_blocks(excluded)
        has_source = is_excluded | find_masked_blocks(detected, margin=1)
        self._shape = is_excluded.shape
        radius = radius / np.float32(r90)
        inner_radius = _select_inner_radius(radius[~has_source])
        self._is_tight = inner_radius < _DEFAULT_INNER_RADIUS
        start = inner_radius if inner_radius > _MIN_INNER_RADIUS else math.inf
        self._rows, self._columns, self._radii = find_blocks(radius, has_source, start, math.inf)
        third = len(self._radii) // 3
        self._is_inner = self._radii < (np.partition(self._radii, third)[third] if third else 0)
        # Opposite sectors are paired, because a linear gradient also cancels over the galaxy.
        self._sectors = assign_sectors(self._rows, self._columns, center)
        self._disk_annuli = [
            _sample_annulus(radius, is_excluded, start, r90) for start in _DISK_ANNULUS_RADII
        ]

    def measure(self, image: np.ndarray) -> Background:
        """Measure the background level and the noise of one band."""
        pixels, means = gather_blocks(image, self._rows, self._columns)
        low, median, high = compute_quantiles(pixels, _CLIP_QUANTILES).tolist()
        threshold = _PIXEL_CLIP_FACTOR * (high - low) + 1e-6 * abs(median)
        count, mean, sigma = clip_blocks(
            pixels, means, median, threshold, _BLOCK_CLIP_FACTOR * threshold
        )
        if count < _MIN_BLOCK_COUNT:
            return Background()
        blocks = build_block_image(self._shape, self._rows, self._columns, means, mean, sigma or 1)
        noise = Noise(sigma, estimate_correlation_length(blocks, BLOCK_SIZE))

        correlation_area = compute_correlation_area(noise.correlation_length)
        noise_error = sigma * math.sqrt(correlation_area / count) / BLOCK_SIZE
        level_error = max(estimate_sector_error(means, mean, self._sectors), noise_error)
        amplitude, profile = self._extrapolate_disk(image, mean)
        decline, *disk = measure_radial_decline(means, profile, self._is_inner)
        expected_decline, disk_flux = (amplitude * value for value in disk)
        # A truncated disk does not reach the region, which then lacks the extrapolated decline.
        if expected_decline > max(decline, 0) + _MAX_DECLINE_DEFICIT * level_error:
            disk_flux *= max(decline, 0) / expected_decline
        if not (self._is_tight and decline > _MIN_DECLINE_SNR * noise_error):
            decline = 0.0
        error = math.hypot(level_error, disk_flux / 2, decline)
        return Background(mean - disk_flux, error, noise, decline)

    def _extrapolate_disk(self, image: np.ndarray, level: float) -> tuple[float, np.ndarray]:
        """Return the disk's exponential profile near R90: an amplitude, and each block's factor."""
        sums = [sum_valid_blocks(image, *annulus, level) for annulus in self._disk_annuli]
        # One more pixel of zero makes the mean of an empty annulus 0.
        inner, outer = (total / (count + 1 / BLOCK_SIZE**2) for total, count in sums)
        outer = min(outer, inner / _MIN_DISK_DECLINE)
        if not outer > 0:
            return 0.0, np.zeros(len(self._radii), np.float32)
        slope = math.log(outer / inner) / _DISK_ANNULUS_WIDTH
        outer_radius = _DISK_ANNULUS_RADII[1] + _DISK_ANNULUS_WIDTH / 2
        return outer, np.exp(slope * (self._radii - outer_radius))


def _sample_annulus(
    radius: np.ndarray, is_excluded: np.ndarray, start: float, r90: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of a regular subsample of the blocks in a disk's annulus."""
    step = max(int(r90 / BLOCK_SIZE / _MIN_BLOCKS_PER_R90), 1)
    stop = start + _DISK_ANNULUS_WIDTH
    rows, columns, _ = find_blocks(radius[::step, ::step], is_excluded[::step, ::step], start, stop)
    return step * rows, step * columns


def _select_inner_radius(radii: np.ndarray) -> float:
    """Return the region's inner radius in R90, from the radii of the source-free blocks."""
    count = max(len(radii) * _FALLBACK_PERCENTAGE // 100, _FALLBACK_BLOCK_COUNT)
    if np.count_nonzero(radii >= _DEFAULT_INNER_RADIUS) >= count:
        return _DEFAULT_INNER_RADIUS
    rank = max(len(radii) - count, 0)
    return min(_DEFAULT_INNER_RADIUS, float(np.partition(radii, rank)[rank])) if radii.size else 0.0
