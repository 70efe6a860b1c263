"""Estimators of the amplitude and the correlation length of pixel noise."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from zb3d.imaging.filters import average_blocks
from zb3d.kernels.noise import estimate_clipped_statistics, measure_difference_variance

__all__ = [
    "Noise",
    "build_constant_map",
    "compute_correlation_area",
    "estimate_correlation_length",
    "estimate_noise",
    "estimate_pixel_noise",
    "rescale_error_map",
]

#: The number of rows that give a pixel's noise to about 2%, and an error map's sampling stride.
_SAMPLED_ROW_COUNT, _ERROR_MAP_STRIDE = 24, 4
#: An image holds sparse counts if over this fraction of its second differences are exactly zero.
_SPARSE_FRACTION = 0.2
#: The sides, in blocks, of the patches whose scatter gives the correlation length, and the number
#: of differences between patches that an estimate requires.
_PATCH_SIZES, _MIN_DIFFERENCE_COUNT = (2, 5, 13), 30
#: A patch resolves correlation lengths up to this fraction of its side.
_MAX_RESOLVED_FRACTION = 0.25
#: In pixels. Shorter lengths have a correlation area of about one pixel, and are reported as 0.
_MIN_CORRELATION_LENGTH = 0.42


class Noise(NamedTuple):
    """The standard deviation of a pixel, and the sigma in pixels of its autocorrelation."""

    sigma: float = math.nan
    correlation_length: float = math.nan


def compute_correlation_area(correlation_length: float) -> float:
    """Return the number of pixels per independent sample."""
    return max(math.tau * correlation_length**2, 1)


def estimate_noise(values: np.ndarray) -> float:
    """Return the distance from the median to the -1 sigma quantile; 0 without finite values."""
    return estimate_clipped_statistics(values)[1]


def estimate_pixel_noise(image: np.ndarray) -> float:
    """Return the noise of a pixel from second differences, which cancel the galaxy's gradient."""
    rows = image[:: len(image) // _SAMPLED_ROW_COUNT + 1]
    differences = (rows[:, 4:] + rows[:, :-4] - 2 * rows[:, 2:-2]).ravel()
    # The quantiles of sparse counts coincide, so only the standard deviation measures their noise.
    is_sparse = np.count_nonzero(differences == 0) > _SPARSE_FRACTION * differences.size
    scatter = float(np.nanstd(differences)) if is_sparse else estimate_noise(differences)
    return scatter / math.sqrt(6)


@lru_cache
def _tabulate_patch_variance(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances of a square patch's mean for unit noise, and the correlation lengths."""
    lengths, lags = np.linspace(0.2, side / 2, 60), np.arange(1 - side, side)
    autocorrelation = np.exp(-0.5 * (lags / lengths[:, None]) ** 2)
    return (autocorrelation @ (side - np.abs(lags)) / side**2) ** 2, lengths


def estimate_correlation_length(blocks: np.ndarray, block_size: int) -> float:
    """Return the correlation length in pixels (or NaN) from block means of unit-variance noise."""
    length = math.nan
    for patch_size in _PATCH_SIZES:
        patches, side = average_blocks(blocks, patch_size), patch_size * block_size
        # Differences between patches cancel large-scale variations of the background.
        variance, count = measure_difference_variance(patches, 2)
        if count < _MIN_DIFFERENCE_COUNT:
            break
        length = float(np.interp(variance, *_tabulate_patch_variance(side)))
        if length < _MAX_RESOLVED_FRACTION * side:
            return length if length > _MIN_CORRELATION_LENGTH else 0.0
    return length


def build_constant_map(value: np.generic, shape: tuple[int, ...]) -> np.ndarray:
    """Return ``np.broadcast_to(value, shape)``, without the overhead of its iterator."""
    return np.ndarray(shape, value.dtype, value.tobytes(), strides=(0,) * len(shape))


def rescale_error_map(
    error: np.ndarray, mask: np.ndarray, window: tuple[slice, slice], sigma: float
) -> np.ndarray:
    """Scale an error map so that its median over the unmasked pixels of ``window`` is ``sigma``."""
    sample = np.s_[::_ERROR_MAP_STRIDE, ::_ERROR_MAP_STRIDE]
    values: np.ndarray = error[window][sample]
    is_masked: np.ndarray = mask[window][sample]
    values = values[~is_masked]
    median_error = float(np.median(values))
    return error * (sigma / median_error) if median_error > 0 else error
