"""Elliptically symmetric images. Images are float32."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.zb3d.kernels.polar import fill_rays
from cython.cimports.zb3d.kernels.selection import (
    count_column_values,
    get_column_quantile,
    sort_columns,
)

__all__ = ["compute_radius_image", "measure_median_profile", "render_profile", "subtract_model"]


def compute_radius_image(
    shape: tuple[int, ...],
    center: cython.doublecomplex,
    major_axis: cython.doublecomplex,
    axis_ratio: cython.double,
) -> np.ndarray:
    """Return the semi-major axis through each pixel. ``major_axis`` is a unit vector x + iy."""
    result = np.empty(shape, np.float32)
    radius: cython.float[:, ::1] = result
    for y in range(radius.shape[0]):
        _fill_radii(radius[y], y, center, major_axis, axis_ratio)
    return result


@cython.cfunc
def _fill_radii(
    radii: cython.float[::1],
    y: cython.Py_ssize_t,
    center: cython.doublecomplex,
    major_axis: cython.doublecomplex,
    axis_ratio: cython.double,
) -> cython.void:
    """Write row ``y`` of `compute_radius_image`."""
    cosine: cython.float = major_axis.real
    sine: cython.float = major_axis.imag
    stretch: cython.float = 1 / axis_ratio
    center_x: cython.float = center.real
    dy: cython.float = y - center.imag
    x: cython.int  # SSE2 converts only 32-bit integers to vectors of floats.
    for x in range(cython.cast(cython.int, radii.shape[0])):
        dx: cython.float = cython.cast(cython.float, x) - center_x
        major: cython.float = dx * cosine + dy * sine
        minor: cython.float = (dy * cosine - dx * sine) * stretch
        radii[x] = sqrt(major * major + minor * minor)


def measure_median_profile(
    image: cython.const[cython.float][:, ::1],
    center: cython.doublecomplex,
    directions: cython.const[cython.doublecomplex][::1],
    radii: cython.const[cython.double][::1],
    min_valid_fraction: cython.double,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``radii`` whose annuli exceed ``min_valid_fraction``, and their medians.

    Each annulus is sampled at ``center + radius * directions``.
    """
    samples: cython.float[:, ::1] = np.empty((directions.shape[0], radii.shape[0]), np.float32)
    fill_rays(image, center, directions, radii, samples)
    sort_columns(samples)
    result = np.empty((2, radii.shape[0]))
    profile: cython.double[:, ::1] = result
    count: cython.Py_ssize_t = 0
    for annulus in range(radii.shape[0]):
        profile[0, count] = radii[annulus]
        profile[1, count] = get_column_quantile(samples, annulus, 0.5)
        count += count_column_values(samples, annulus) > min_valid_fraction * samples.shape[0]
    return result[0, :count], result[1, :count]


def render_profile(
    radius: cython.const[cython.float][:, ::1],
    profile: cython.const[cython.float][::1],
    oversampling: cython.float,
) -> np.ndarray:
    """Return the nearest value of ``profile``, which has ``oversampling`` values per pixel."""
    result = np.empty((radius.shape[0], radius.shape[1]), np.float32)
    flux: cython.float[:, ::1] = result
    indices: cython.int[::1] = np.empty(radius.shape[1], np.intc)
    for y in range(radius.shape[0]):
        _interpolate_profile_table(radius[y], profile, oversampling, indices, flux[y])
    return result


def subtract_model(
    image: cython.const[cython.float][:, ::1],
    center: cython.doublecomplex,
    major_axis: cython.doublecomplex,
    axis_ratio: cython.double,
    profile: cython.const[cython.float][::1],
    oversampling: cython.float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `render_profile` of `compute_radius_image`, and ``image`` minus that, in one pass."""
    shape = image.shape[0], image.shape[1]
    planes = np.empty(shape, np.float32), np.empty(shape, np.float32)
    flux: cython.float[:, ::1] = planes[0]
    residual: cython.float[:, ::1] = planes[1]
    radii: cython.float[::1] = np.empty(image.shape[1], np.float32)
    indices: cython.int[::1] = np.empty(image.shape[1], np.intc)
    for y in range(image.shape[0]):
        _fill_radii(radii, y, center, major_axis, axis_ratio)
        _interpolate_profile_table(radii, profile, oversampling, indices, flux[y])
        for x in range(image.shape[1]):
            residual[y, x] = image[y, x] - flux[y, x]
    return planes


@cython.cfunc
def _interpolate_profile_table(
    radii: cython.const[cython.float][::1],
    profile: cython.const[cython.float][::1],
    oversampling: cython.float,
    indices: cython.int[::1],
    flux: cython.float[::1],
) -> cython.void:
    """Write one row of `render_profile` to ``flux``. ``indices`` is a work array."""
    if not 0 < profile.shape[0] < 2**24:  # the integers that float32 represents exactly
        raise ValueError(f"profile must have from 1 to 2**24 values, got {profile.shape[0]}")
    first: cython.float = 0
    last: cython.float = profile.shape[0] - 1
    half: cython.float = 0.5
    for x in range(radii.shape[0]):
        position: cython.float = oversampling * radii[x] + half
        indices[x] = cython.cast(cython.int, min(last, max(first, position)))
    for x in range(radii.shape[0]):
        flux[x] = profile[indices[x]]
