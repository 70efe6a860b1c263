"""An elliptically symmetric model of a galaxy, which is subtracted to detect sources."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from zb3d.geometry.polar import compute_elliptical_radius
from zb3d.imaging.ellipse import build_ellipse_directions, fit_outer_ellipse
from zb3d.imaging.noise import estimate_noise
from zb3d.imaging.stamp import Stamp
from zb3d.kernels.disk_model import measure_median_profile, subtract_model
from zb3d.kernels.edge import EDGE_FRACTION, find_profile_edge
from zb3d.kernels.pixels import mask_blocks, mask_pixels
from zb3d.kernels.polar import sample_rays
from zb3d.kernels.regions import sum_aperture

__all__ = ["DiskModel", "fit_disk_model", "subsample_image"]

#: The step between the rows and columns that suffice for statistics of a smoothed image.
_SAMPLING_STEP = 3
#: The initial ellipse's max radius in units of the extent, and its tolerance in elongation.
_MAX_FIT_RADIUS, _FIT_TOLERANCE = 1.0, 0.04
#: Smoothing reduces the noise by about the first factor, and by at most the second.
_NOISE_REDUCTION, _MAX_NOISE_REDUCTION = 3, 4
#: The profile's annuli, as powers of the max radius, their min valid fraction, and its samples per
#: pixel of radius.
_ANNULUS_EXPONENTS, _MIN_VALID_FRACTION, _OVERSAMPLING = np.linspace(0, 1, 56), 0.1, 4
#: Empirical; the extent is at most this multiple of the radius at which the model fades.
_EDGE_MARGIN = 1.15
#: The noise is measured beyond the extent, or beyond this fraction of the stamp's max radius.
_MAX_NOISE_RADIUS = 0.7
#: A disk is edge-on above this elongation (an axis ratio of 1/3): it fills too few azimuths of a
#: circular annulus for `measure_extent` to reach its ends.
_EDGE_ON_ELONGATION = math.log(3)
#: Such a disk is traced at these multiples of that extent, and at these angles from its major axis
#: in radians, which allow for a warp. It ends below this S/N.
_MAJOR_AXIS_RADII, _MAJOR_AXIS_ANGLES = np.geomspace(1, 3, 24), np.linspace(-0.06, 0.06, 5)
_EDGE_SNR = 3


@dataclass(frozen=True, eq=False)
class DiskModel:
    """The median of a stamp on concentric ellipses. Arrays have the stamp's shape."""

    center: complex
    elongation: complex
    #: The semi-major axis of the disk's edge.
    extent: float
    flux: np.ndarray
    #: The smoothed stamp minus ``flux``, and the standard deviation of its noise.
    residual: np.ndarray
    residual_noise: float
    #: The semi-major axis through each pixel of `subsample_image`.
    sampled_radius: np.ndarray

    def compute_radius(self, window: tuple[slice, slice]) -> np.ndarray:
        """Return the semi-major axis through each pixel of ``window``, whose steps are equal."""
        return _compute_radius(self.elongation, self.center, self.flux.shape, window)

    def measure_flux(self, max_radius: float) -> float:
        """Return the sum of ``flux`` within the semi-major axis ``max_radius``."""
        sampled_flux = sum_aperture(subsample_image(self.flux), self.sampled_radius, max_radius)
        return _SAMPLING_STEP**2 * sampled_flux

    def compute_point_radii(self, points: np.ndarray) -> np.ndarray:
        """Return the semi-major axis through each of the ``points`` x + iy."""
        offsets = (points - self.center) / _compute_major_axis(self.elongation)
        return np.hypot(offsets.real, offsets.imag * math.exp(abs(self.elongation)))


def subsample_image(image: np.ndarray) -> np.ndarray:
    """Return a view of the pixels of a stamp at which `DiskModel.sampled_radius` is given."""
    return image[::_SAMPLING_STEP, ::_SAMPLING_STEP]


def _compute_major_axis(elongation: complex) -> complex:
    return cmath.rect(1, cmath.phase(elongation) / 2)


def _compute_radius(
    elongation: complex, center: complex, shape: tuple[int, ...], window: tuple[slice, slice]
) -> np.ndarray:
    rows, columns = range(shape[0])[window[0]], range(shape[1])[window[1]]
    center = (center - complex(columns.start, rows.start)) / rows.step
    radius = compute_elliptical_radius(elongation, center, (len(rows), len(columns)))
    radius *= rows.step
    return radius


def fit_disk_model(stamp: Stamp, elongation: complex | None) -> DiskModel:
    """Model the galaxy in ``stamp``, fitting ``elongation`` if it is None or 0 (circular radii)."""
    image = mask_pixels(stamp.smoothed, stamp.missing) if stamp.has_missing else stamp.smoothed
    center, max_radius, is_shape_fixed = stamp.center, stamp.radius, bool(elongation)
    elongation = elongation or _fit_elongation(stamp, max_radius)
    if is_edge_on := abs(elongation) > _EDGE_ON_ELONGATION:
        max_radius = _trace_major_axis(image, stamp, elongation)
        if not is_shape_fixed:
            elongation = _fit_elongation(stamp, max_radius)
    major_axis, axis_ratio = _compute_major_axis(elongation), math.exp(-abs(elongation))
    height, width = image.shape
    corners = (
        (complex(x, y) - center) / major_axis for x in (0, width - 1) for y in (0, height - 1)
    )
    corner_radius = max(math.hypot(corner.real, corner.imag / axis_ratio) for corner in corners)
    radii, profile = _measure_median_profile(image, center, elongation, corner_radius)
    flux, residual = subtract_model(
        stamp.smoothed, center, major_axis, axis_ratio, profile.astype(np.float32), _OVERSAMPLING
    )
    extent = max_radius
    if not is_edge_on:
        # Surrounding stars bias the stamp's radius, but not the median profile.
        extent = min(extent, _EDGE_MARGIN * find_profile_edge(radii, profile, extent))
    span = slice(0, None, _SAMPLING_STEP)
    radius = _compute_radius(elongation, center, image.shape, (span, span))
    is_outside = radius > min(extent, _MAX_NOISE_RADIUS * corner_radius)
    if stamp.has_missing:
        is_outside &= ~subsample_image(stamp.missing)
    noise = estimate_noise(subsample_image(residual)[is_outside])
    noise = max(noise, stamp.noise / _MAX_NOISE_REDUCTION)
    return DiskModel(center, elongation, extent, flux, residual, noise, radius)


def _fit_elongation(stamp: Stamp, extent: float) -> complex:
    max_radius, size = _MAX_FIT_RADIUS * extent, stamp.bin_size
    image = mask_blocks(stamp.binned, stamp.missing, size) if stamp.has_missing else stamp.binned
    fit = fit_outer_ellipse(image, stamp.center, max_radius, 0, _FIT_TOLERANCE, bin_size=size)
    return fit.elongation


def _trace_major_axis(image: np.ndarray, stamp: Stamp, elongation: complex) -> float:
    """Return the extent of an edge-on disk, which circular annuli underestimate."""
    radii = stamp.radius * _MAJOR_AXIS_RADII
    axis = np.exp(1j * (cmath.phase(elongation) / 2 + _MAJOR_AXIS_ANGLES))
    sides = [sample_rays(image, stamp.center, sign * axis, radii).max(axis=1) for sign in (1, -1)]
    threshold = max(EDGE_FRACTION, _EDGE_SNR * stamp.noise / _NOISE_REDUCTION)
    is_disk = np.append(np.fmin(*sides)[:-1] > threshold, False)
    return float(radii[is_disk.argmin()])


def _measure_median_profile(
    image: np.ndarray, center: complex, elongation: complex, max_radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spaced semi-major axes, and the median of ``image`` on their ellipses."""
    radii = np.concatenate([(0,), max_radius**_ANNULUS_EXPONENTS])
    directions = build_ellipse_directions(elongation)
    profile = measure_median_profile(image, center, directions, radii, _MIN_VALID_FRACTION)
    table_radii = np.arange(0, max_radius + 1, 1 / _OVERSAMPLING)
    return table_radii, np.interp(table_radii, *profile)
