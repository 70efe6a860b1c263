"""Curves of growth, and the Petrosian radius (Blanton et al. 2001). Lengths are in pixels."""

import cython
import numpy as np
from cython.cimports.libc.math import M_PI, NAN, isfinite

__all__ = [
    "compute_growth_curve",
    "find_enclosing_radius",
    "find_petrosian_radius",
    "interpolate_growth_curve",
    "sum_annuli",
]

#: The number of annuli, and of values in a curve of growth, per pixel of semi-major axis.
_OVERSAMPLING = cython.declare(cython.double, 2)
#: As in the SDSS: at the Petrosian radius, the surface brightness between these multiples of the
#: radius is this fraction of the mean within it.
_ANNULUS_START = cython.declare(cython.double, 0.8)
_ANNULUS_END = cython.declare(cython.double, 1.25)
_PETROSIAN_RATIO = cython.declare(cython.double, 0.2)
#: The index of the first trial radius, which is 2 pixels; the PSF dominates within it.
_FIRST_TRIAL_INDEX = cython.declare(cython.Py_ssize_t, 4)
#: Outer annuli are weighted down in proportion below this valid fraction. Otherwise an error of the
#: background in the image's corners would be extrapolated over a much larger area.
_MIN_COVERAGE = cython.declare(cython.double, 0.5)


def sum_annuli(image: cython.const[cython.float][:, :], radius: np.ndarray) -> np.ndarray:
    """Return two rows: the number of finite pixels in each annulus, and their sum.

    ``radius`` is the semi-major axis through each pixel. The last annulus is not empty.
    """
    radii: cython.const[cython.float][:, :] = radius
    if radii.shape[0] != image.shape[0] or radii.shape[1] != image.shape[1]:
        raise ValueError(f"radius must have the shape of the image, got {radius.shape}")
    result = np.zeros((2, int(_OVERSAMPLING * float(radius.max(initial=0))) + 1))
    totals: cython.double[:, ::1] = result
    count: cython.Py_ssize_t = 0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            value: cython.float = image[y, x]
            position: cython.double = _OVERSAMPLING * radii[y, x]
            if isfinite(value) and position >= 0:
                index = cython.cast(cython.Py_ssize_t, position)
                totals[0, index] += 1
                totals[1, index] += value
                count = max(count, index + 1)
    return result[:, :count]


def compute_growth_curve(
    annuli: cython.const[cython.double][:, :], level: cython.double, axis_ratio: cython.double
) -> np.ndarray:
    """Return the flux above ``level`` within each edge of the annuli from `sum_annuli`.

    The mean of each annulus fills its masked pixels, and those outside the image.
    """
    if annuli.shape[0] != 2:
        raise ValueError(f"annuli must have 2 rows, got {annuli.shape[0]}")
    result = np.zeros(annuli.shape[1] + 1)
    growth: cython.double[::1] = result
    profile, coverage = _compute_mean_profile(annuli), 0.0
    for index in range(annuli.shape[1] - 1, -1, -1):
        area = M_PI * axis_ratio * (2 * index + 1) / _OVERSAMPLING**2
        count: cython.double = annuli[0, index]
        coverage = max(coverage, count / area)
        growth[index + 1] = (profile[index] - level) * area * min(coverage / _MIN_COVERAGE, 1.0)
    for index in range(annuli.shape[1]):
        growth[index + 1] += growth[index]
    return result


@cython.cfunc
def _compute_mean_profile(annuli: cython.const[cython.double][:, :]) -> cython.double[::1]:
    """Return the mean of each annulus, interpolated across those that are empty."""
    profile: cython.double[::1] = np.zeros(annuli.shape[1])
    previous: cython.Py_ssize_t = -1
    for index in range(annuli.shape[1]):
        if not annuli[0, index] > 0:
            continue
        mean: cython.double = annuli[1, index] / annuli[0, index]
        slope = (mean - profile[previous]) / (index - previous) if previous >= 0 else 0.0
        for other in range(previous + 1, index + 1):
            profile[other] = mean - slope * (index - other)
        previous = index
    return profile


@cython.ccall
@cython.exceptval(check=False)
def interpolate_growth_curve(
    growth: cython.const[cython.double][::1], radius: cython.double
) -> cython.double:
    """Return the flux within ``radius``; NaN if that is negative or ``growth`` is empty."""
    position, last = _OVERSAMPLING * radius, growth.shape[0] - 1
    if not (position >= 0 and last >= 0):
        return NAN
    if position >= last:
        return growth[last]
    index = cython.cast(cython.Py_ssize_t, position)
    return growth[index] + (position - index) * (growth[index + 1] - growth[index])


def find_petrosian_radius(growth: cython.const[cython.double][::1]) -> float:
    """Return the first radius at which the Petrosian ratio is crossed, or 0 if it never is."""
    previous = 0.0
    for index in range(_FIRST_TRIAL_INDEX, growth.shape[0]):
        radius = index / _OVERSAMPLING
        flux = interpolate_growth_curve(growth, _ANNULUS_END * radius)
        flux -= interpolate_growth_curve(growth, _ANNULUS_START * radius)
        enclosed: cython.double = growth[index]
        excess = flux / (_ANNULUS_END**2 - _ANNULUS_START**2) - _PETROSIAN_RATIO * enclosed
        if previous > 0 >= excess:
            return (index - 1 + previous / (previous - excess)) / _OVERSAMPLING
        previous = excess
    return 0.0


def find_enclosing_radius(growth: cython.const[cython.double][::1], flux: cython.double) -> float:
    """Return the radius at which the running max of ``growth`` exceeds ``flux``, or the last."""
    maximum = 0.0
    for index in range(1, growth.shape[0]):
        value: cython.double = growth[index]
        if value > flux:
            return (index - 1 + (flux - maximum) / (value - maximum)) / _OVERSAMPLING
        maximum = max(maximum, value)
    return (growth.shape[0] - 1) / _OVERSAMPLING
