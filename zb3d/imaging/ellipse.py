"""The elongation of a galaxy's outer disk, as `zb3d.geometry.polar` defines it.

The estimate is a weighted mean of the isophotes' elongations. Every step is continuous in the pixel
values, and all lengths scale with the galaxy, so small changes of the image cause small changes.
"""

import math
from typing import NamedTuple

import numpy as np

from zb3d.geometry.polar import build_unit_circle
from zb3d.imaging.filters import bin_position
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.outer_isophotes import AZIMUTH_COUNT, IsophoteFitter
from zb3d.kernels.pixels import divide_by_coverage, split_finite_pixels
from zb3d.kernels.polar import build_unit_ellipse, sample_rays

__all__ = ["EllipseFit", "build_ellipse_directions", "fit_outer_ellipse", "sample_ellipses"]

#: The sigma of the Gaussian smoothing, as a fraction of the fit's max radius.
_SMOOTHING_SIGMA = 0.011
#: The min valid fraction of a smoothing kernel.
_MIN_KERNEL_COVERAGE = 0.3
#: The iteration's damping and its max number of steps.
_DAMPING, _MAX_ITERATIONS = 0.95, 12
#: The max elongation (an axis ratio of 0.1), and its min error: disks are not exactly circular.
_MAX_ELONGATION, _MIN_ERROR = math.log(10), 0.02
#: The error per unit of the isophotes' RMS scatter, and per unit of their deviation from ellipses.
#: Both are calibrated on the S4G disk shapes of EFIGI galaxies.
_SCATTER_ERROR, _RESIDUAL_ERROR = 0.7, 1.0
#: The error of an elongation that the image does not constrain: the spread of random inclinations.
_UNCONSTRAINED_ERROR = 0.5


class EllipseFit(NamedTuple):
    """An elongation and the error of each of its components."""

    elongation: complex
    error: float = 0.0


def build_ellipse_directions(elongation: complex) -> np.ndarray:
    """Return the offsets x + iy at which an ellipse of unit semi-major axis is sampled."""
    return build_unit_ellipse(elongation, build_unit_circle(AZIMUTH_COUNT))


def sample_ellipses(
    image: np.ndarray, center: complex, elongation: complex, radii: np.ndarray
) -> np.ndarray:
    """Interpolate an image on concentric ellipses, giving an array of shape (radius, azimuth)."""
    return sample_rays(image, center, build_ellipse_directions(elongation), radii)


def _crop_image(image: np.ndarray, center: complex, radius: float) -> tuple[np.ndarray, complex]:
    """Return the float32 pixels within ``radius``, and ``center`` in them."""
    left, bottom = (max(int(c - radius) - 2, 0) for c in (center.real, center.imag))
    right, top = (int(c + radius) + 4 for c in (center.real, center.imag))
    field = np.ascontiguousarray(image[bottom:top, left:right], np.float32)
    return field, center - complex(left, bottom)


def _smooth_finite_pixels(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return the normalized convolution of the finite pixels with a Gaussian."""
    if np.count_nonzero(np.isfinite(image)) == image.size:
        return smooth_gaussian(image, sigma, truncate=3)
    planes = smooth_gaussian(split_finite_pixels(image), sigma, truncate=3)
    return divide_by_coverage(planes, _MIN_KERNEL_COVERAGE)


def fit_outer_ellipse(
    image: np.ndarray,
    center: complex,
    max_radius: float,
    elongation: complex = 0,
    tolerance: float = 0.003,
    *,
    bin_size: int = 1,
) -> EllipseFit:
    """Fit the outermost significant isophotes within the semi-major axis ``max_radius``.

    ``image`` is in units of `Extent.brightness`, and its background level has no effect. NaN
    pixels are ignored. It was binned by ``bin_size``, and the other arguments refer to the unbinned
    pixels. The iteration starts at ``elongation``, and ends at a step under ``tolerance``.
    """
    radius, error = max_radius / bin_size, _UNCONSTRAINED_ERROR
    field, center = _crop_image(image, bin_position(center, bin_size), radius)
    smoothed = _smooth_finite_pixels(field, _SMOOTHING_SIGMA * radius)
    fitter = IsophoteFitter(smoothed, center, radius)
    for _ in range(_MAX_ITERATIONS):
        if not (offset := fitter.measure_offset(elongation)):
            break
        step, scatter, residual = offset
        error = math.hypot(_SCATTER_ERROR * scatter, _RESIDUAL_ERROR * residual, _MIN_ERROR)
        elongation += _DAMPING * step
        elongation *= min(1, _MAX_ELONGATION / (abs(elongation) + 1e-9))
        if abs(step) < tolerance:
            break
    return EllipseFit(elongation, error)
