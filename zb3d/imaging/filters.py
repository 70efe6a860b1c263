"""Binning, smoothing and filling of images."""

import numpy as np

from zb3d.kernels.convolution import average_blocks, correlate_separable
from zb3d.kernels.pixels import has_nan
from zb3d.kernels.regions import find_nearest_valid

__all__ = [
    "DETECTION_SIGMA",
    "DETECTION_WEIGHTS",
    "SMOOTHING_HWHM_SQUARED",
    "average_blocks",
    "bin_position",
    "fill_from_nearest",
    "has_nan",
    "normalize_image",
    "smooth_for_detection",
]

#: The sigma, in pixels, of the Gaussian filter applied before sources are detected and measured.
DETECTION_SIGMA = 1.0
#: The weights of that filter along each axis.
DETECTION_WEIGHTS = np.array([0.055, 0.244, 0.402, 0.244, 0.055])
#: What it adds to the squared HWHM of a star, in square pixels.
SMOOTHING_HWHM_SQUARED = 1.4


def bin_position(position: complex, size: int) -> complex:
    """Convert a position x + iy to the pixels of ``average_blocks(image, size)``."""
    return (position + 0.5 + 0.5j) / size - (0.5 + 0.5j)


def fill_from_nearest(image: np.ndarray) -> np.ndarray:
    """Replace each NaN pixel with the value of the nearest valid pixel."""
    if not has_nan(image) or (missing := np.isnan(image)).all():
        return image
    # The nearest valid pixels are within the bounding box of the missing ones, or adjacent to it.
    box = tuple(
        slice(max(indices[0] - 1, 0), indices[-1] + 2)
        for indices in (missing.any(axis=axis).nonzero()[0] for axis in (1, 0))
    )
    filled, missing = image.copy(), missing[box]
    filled[box][missing] = image[box].take(find_nearest_valid(missing))
    return filled


def normalize_image(image: np.ndarray, level: float, unit: float) -> np.ndarray:
    """Return a new float32 image of ``image`` minus ``level``, in multiples of ``unit``."""
    flux = image - level
    flux /= unit
    return flux.astype(np.float32, copy=False)


def smooth_for_detection(image: np.ndarray) -> np.ndarray:
    """Convolve an image with a 5 by 5 Gaussian kernel of `DETECTION_SIGMA`."""
    return correlate_separable(image, DETECTION_WEIGHTS, DETECTION_WEIGHTS)
