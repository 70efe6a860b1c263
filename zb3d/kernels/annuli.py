"""Robust radial profiles of a galaxy, from logarithmically spaced annuli of an image pyramid.

Samples have shape (azimuth, annulus), so that `sort_columns` sorts every annulus at once.
"""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs, fmin, sqrt
from cython.cimports.zb3d.kernels.polar import fill_rays, interpolate_profile
from cython.cimports.zb3d.kernels.selection import (
    compute_rank,
    count_column_values,
    get_column_quantile,
    select_quantile,
    sort_columns,
)

__all__ = ["ANNULI_PER_OCTAVE", "measure_radial_profiles"]

#: The polar grid's annuli per octave of radius, and its azimuths.
ANNULI_PER_OCTAVE, _AZIMUTH_COUNT = 8, 64
#: The first level of the pyramid is sampled at all of these radii, in its own pixels. Each further
#: level is sampled at the last octave of them, so that all scales are sampled equally.
_RADII = 2 * 2 ** (np.arange(4 * ANNULI_PER_OCTAVE) / ANNULI_PER_OCTAVE)
_DIRECTIONS = np.exp(2j * np.pi * np.arange(_AZIMUTH_COUNT) / _AZIMUTH_COUNT)
#: An annulus's min valid fraction.
_MIN_VALID_FRACTION = cython.declare(cython.double, 0.2)
#: Empirical; the azimuthal quantiles of the background, of the disk, and of its symmetric flux.
_BACKGROUND_QUANTILE = cython.declare(cython.double, 0.3)
_DISK_QUANTILE = cython.declare(cython.double, 0.65)
_SYMMETRIC_QUANTILE = cython.declare(cython.double, 0.88)
#: A gradient along an axis is measured at azimuths with a larger cosine: within 45 degrees of it.
_MIN_GRADIENT_COSINE = cython.declare(cython.double, 0.7)
#: Empirical; the two quantiles that measure an annulus's scatter without its sources.
_SCATTER_QUANTILES = (0.1, 0.65)


def measure_radial_profiles(
    pyramid: Sequence[np.ndarray], center: cython.doublecomplex
) -> np.ndarray:
    """Return four rows: the valid annuli's radii, their background, disk profile and noise.

    Each float32 image of ``pyramid`` is the previous one binned by 2, and ``center`` is x + iy in
    the first. A linear gradient of the background is removed.
    """
    if not pyramid:
        return np.empty((4, 0))
    radii, samples, noise = _sample_pyramid(pyramid, center)
    count = _drop_invalid_annuli(radii, samples, noise)
    profiles = np.empty((4, count))
    profiles[0], profiles[3] = radii[:count], noise[:count]
    samples = samples[:, :count].copy()
    _subtract_gradient(radii, samples)
    _compute_levels(samples, profiles[1], profiles[2])
    return profiles


@cython.cfunc
def _sample_pyramid(pyramid: Sequence[np.ndarray], center: cython.doublecomplex) -> tuple:
    """Return the annuli's radii in pixels of the first level, their samples and their noise."""
    octave: cython.Py_ssize_t = ANNULI_PER_OCTAVE
    level_radii: cython.double[::1] = _RADII
    directions: cython.doublecomplex[::1] = _DIRECTIONS
    count: cython.Py_ssize_t = level_radii.shape[0] + octave * (len(pyramid) - 1)
    arrays = np.empty(count), np.empty((directions.shape[0], count), np.float32), np.empty(count)
    radii: cython.double[::1] = arrays[0]
    samples: cython.float[:, ::1] = arrays[1]
    level_noise: cython.double[::1] = np.empty(len(pyramid))
    steps: cython.double[::1] = np.empty(octave * directions.shape[0])
    start: cython.Py_ssize_t = 0
    bin_size = 1.0
    for level in range(level_noise.shape[0]):
        stop = start + level_radii.shape[0]
        position = (center + 0.5 + 0.5j) / bin_size - (0.5 + 0.5j)
        fill_rays(pyramid[level], position, directions, level_radii, samples[:, start:stop])
        for index in range(start, stop):
            radii[index] = bin_size * level_radii[index - start]
        level_noise[level] = _measure_step_noise(samples[:, start:stop], octave, steps)
        level_radii = level_radii[level_radii.shape[0] - octave :]
        start, bin_size = stop, 2 * bin_size
    _interpolate_noise(level_noise, level_radii[octave // 2], radii, arrays[2])
    return arrays


@cython.cfunc
def _measure_step_noise(
    samples: cython.float[:, :], annulus_count: cython.Py_ssize_t, steps: cython.double[::1]
) -> cython.double:
    """Return the median absolute azimuthal step in the outermost valid annuli.

    The result is NaN if those have fewer valid steps than one annulus has azimuths.
    """
    count: cython.Py_ssize_t = 0
    for annulus in range(samples.shape[1] - 1, -1, -1):
        previous_count = count
        for azimuth in range(samples.shape[0] - 1):
            step = fabs(samples[azimuth + 1, annulus] - samples[azimuth, annulus])
            steps[count] = step
            count += step == step
        annulus_count -= count > previous_count
        if not annulus_count:
            break
    return select_quantile(steps, count, 0.5) if count >= samples.shape[0] else NAN


@cython.cfunc
def _interpolate_noise(
    level_noise: cython.double[::1],
    first_radius: cython.double,
    radii: cython.double[::1],
    noise: cython.double[::1],
) -> cython.void:
    """Interpolate in radius, because steps would make the edge depend on the pixel size."""
    level_radii: cython.double[::1] = np.empty(level_noise.shape[0])
    limit, minimum = NAN, NAN
    for level in range(level_noise.shape[0] - 1, -1, -1):
        # Binning by 2 at most halves the noise, so any excess in the inner annuli is due to arms.
        limit = level_noise[level] = fmin(level_noise[level], 2 * limit)
        minimum = fmin(minimum, limit)
        level_radii[level] = first_radius * 2.0**level
    for level in range(level_noise.shape[0]):
        if level_noise[level] != level_noise[level]:
            level_noise[level] = minimum
    for index in range(radii.shape[0]):
        noise[index] = interpolate_profile(radii[index], level_radii, level_noise)


@cython.cfunc
def _drop_invalid_annuli(
    radii: cython.double[::1], samples: cython.float[:, ::1], noise: cython.double[::1]
) -> cython.Py_ssize_t:
    """Move the valid annuli to the front of the arrays, and return their number."""
    count: cython.Py_ssize_t = 0
    for annulus in range(samples.shape[1]):
        valid_count: cython.Py_ssize_t = 0
        for azimuth in range(samples.shape[0]):
            value = samples[azimuth, count] = samples[azimuth, annulus]
            valid_count += value == value
        fraction = cython.cast(cython.double, valid_count) / samples.shape[0]
        if fraction > _MIN_VALID_FRACTION:
            # Quantiles of the few samples in an image's corners are less precise.
            radii[count], noise[count] = radii[annulus], noise[annulus] / sqrt(fraction)
            count += 1
    return count


@cython.cfunc
def _subtract_gradient(radii: cython.double[::1], samples: cython.float[:, ::1]) -> cython.void:
    """Subtract the linear gradient of the outer octave, in place, if that reduces its scatter."""
    directions: cython.doublecomplex[::1] = _DIRECTIONS
    x_slope = _measure_slope(radii, samples, _DIRECTIONS.real)
    y_slope = _measure_slope(radii, samples, _DIRECTIONS.imag)
    corrected: cython.float[:, ::1] = np.empty((samples.shape[0], samples.shape[1]), np.float32)
    for azimuth in range(samples.shape[0]):
        slope = x_slope * directions[azimuth].real + y_slope * directions[azimuth].imag
        for annulus in range(samples.shape[1]):
            corrected[azimuth, annulus] = samples[azimuth, annulus] - slope * radii[annulus]
    # A companion on one side mimics a gradient, but subtracting that increases the scatter.
    if _measure_outer_scatter(corrected) < _measure_outer_scatter(samples):
        samples[:, :] = corrected


@cython.cfunc
def _measure_slope(
    radii: cython.double[::1], samples: cython.float[:, ::1], cosines: cython.double[:]
) -> cython.double:
    """Return the median slope along one axis in the outermost octave of complete annuli, or 0."""
    annulus_count: cython.Py_ssize_t = ANNULI_PER_OCTAVE
    slopes: cython.double[::1] = np.empty(annulus_count * samples.shape[0])
    half = samples.shape[0] // 2
    count: cython.Py_ssize_t = 0
    for annulus in range(samples.shape[1] - 1, -1, -1):
        previous_count = count
        pair_count: cython.Py_ssize_t = 0
        for azimuth in range(half):
            difference = samples[azimuth, annulus] - samples[azimuth + half, annulus]
            pair_count += difference == difference
            if fabs(cosines[azimuth]) > _MIN_GRADIENT_COSINE:
                slope = slopes[count] = difference / (2 * radii[annulus] * cosines[azimuth])
                count += slope == slope
        if 2 * pair_count > half:
            annulus_count -= 1
        else:
            count = previous_count
        if not annulus_count:
            break
    return select_quantile(slopes, count, 0.5) if count else 0


@cython.cfunc
def _measure_outer_scatter(samples: cython.float[:, ::1]) -> cython.double:
    """Return the sum of the scatter of the annuli in the outermost octave."""
    count: cython.Py_ssize_t = min(ANNULI_PER_OCTAVE, samples.shape[1])
    outer: cython.float[:, ::1] = np.empty((samples.shape[0], count), np.float32)
    for azimuth in range(samples.shape[0]):
        for annulus in range(count):
            outer[azimuth, annulus] = samples[azimuth, samples.shape[1] - count + annulus]
    sort_columns(outer)
    lower, upper = _SCATTER_QUANTILES
    total = 0.0
    for annulus in range(count):
        total += get_column_quantile(outer, annulus, upper)
        total -= get_column_quantile(outer, annulus, lower)
    return total


@cython.cfunc
def _compute_levels(
    samples: cython.float[:, ::1], background: cython.double[::1], disk: cython.double[::1]
) -> cython.void:
    """Write each annulus's level of the background and of the disk. This sorts ``samples``."""
    half = samples.shape[0] // 2
    symmetric: cython.float[:, ::1] = np.empty((half, samples.shape[1]), np.float32)
    for azimuth in range(half):
        for annulus in range(samples.shape[1]):
            first, second = samples[azimuth, annulus], samples[azimuth + half, annulus]
            symmetric[azimuth, annulus] = min(first, second) if first == first else second
    sort_columns(samples)
    sort_columns(symmetric)
    for annulus in range(samples.shape[1]):
        background[annulus] = get_column_quantile(samples, annulus, _BACKGROUND_QUANTILE)
        # Each symmetric value stands for two azimuths.
        count = 2 * max(count_column_values(symmetric, annulus), 1)
        level = symmetric[compute_rank(count, _SYMMETRIC_QUANTILE) // 2, annulus]
        # Only the galaxy is bright on both sides of the center, or over a third of an annulus.
        disk[annulus] = max(level, get_column_quantile(samples, annulus, _DISK_QUANTILE))
