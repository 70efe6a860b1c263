"""Fixed input transforms. Stored weights depend on every constant in this module."""

import math
from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

__all__ = ["apply_unsharp_mask", "build_resampling_matrices"]

#: The k (radians) of the map u -> tan(k u) / tan(k) from foveated to uniform coordinates. Pixels
#: are 1.8 times finer at the center than on average, and 2.7 times coarser at the edge.
FOVEATION = 1.1
#: Empirical; the unsharp mask's Gaussian sigma in pixels, the fraction subtracted, and the gain.
UNSHARP_SIGMA, UNSHARP_FRACTION, UNSHARP_GAIN = 4, 0.85, 3
#: Added to the standard deviation of an image from 0 to 1, so that blank ones are not amplified.
CONTRAST_FLOOR = 0.02
#: The range of mean / standard deviation in galaxy images. Outside it, false arms are predicted.
LEVEL_RANGE = (0.3, 5)


def _compute_pixel_centers(count: int, full_count: int) -> np.ndarray:
    return (2 * np.arange(count) + 1 - count) / full_count


def _build_interpolation_matrix(positions: np.ndarray, count: int, full_count: int) -> np.ndarray:
    """Return linear interpolation weights, widened to antialias where ``positions`` are sparse."""
    index = (positions * full_count + count - 1) / 2
    distance = np.abs(np.clip(index, 0, count - 1)[:, None] - np.arange(count))
    weights = np.maximum(1 - distance / np.maximum(np.gradient(index), 1)[:, None], 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=8)
def build_resampling_matrices(
    size: int, fovea: int, window: int, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices that resample one image axis to foveated pixels, and back.

    The full field has ``size`` uniform or ``fovea`` foveated pixels. The central ``window``
    uniform pixels map to a multiple of ``step`` foveated pixels.
    """
    foveated = np.arctan(_compute_pixel_centers(window, size) * math.tan(FOVEATION)) / FOVEATION
    count = min(math.ceil(foveated[-1] * fovea / step) * step, fovea)
    uniform = np.tan(FOVEATION * _compute_pixel_centers(count, fovea)) / math.tan(FOVEATION)
    forward = _build_interpolation_matrix(uniform, window, size)
    return forward, _build_interpolation_matrix(foveated, count, fovea)


@lru_cache(maxsize=8)
def _build_gaussian_matrix(count: int, device: torch.device) -> Tensor:
    identity = np.eye(count, dtype=np.float32)
    matrix = ndimage.gaussian_filter1d(identity, UNSHARP_SIGMA, axis=0, mode="nearest")
    with torch.inference_mode(False):  # Training cannot use a cached inference tensor.
        return torch.tensor(matrix, device=device)


def apply_unsharp_mask(images: Tensor) -> Tensor:
    """Normalize the contrast of square images, and subtract most of their smooth component."""
    gaussian = _build_gaussian_matrix(int(images.shape[-1]), images.device)
    # The subtraction loses too many significant digits in 16 bits.
    with torch.autocast(images.device.type, enabled=False):
        x = images.float()
        x = x / (x.std(dim=(1, 2, 3), keepdim=True) + CONTRAST_FLOOR)
        level = x.mean(dim=(1, 2, 3), keepdim=True)
        x = x + (level.clamp(*LEVEL_RANGE) - level)
        smoothed = gaussian @ x @ gaussian.T
        return (UNSHARP_GAIN * (x - UNSHARP_FRACTION * smoothed)).to(images.dtype)
