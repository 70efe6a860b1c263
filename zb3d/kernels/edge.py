"""The edge of a galaxy's disk, from radial profiles on logarithmically spaced annuli.

An annulus's *membership* of the galaxy falls from 1 to 0 across the edge. It is continuous in the
profile, so noise cannot switch the edge between two radii.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, exp, log
from cython.cimports.zb3d.kernels.polar import interpolate_profile

from zb3d.kernels.annuli import ANNULI_PER_OCTAVE

__all__ = ["EDGE_FRACTION", "find_disk_edge", "find_profile_edge"]

#: The disk ends at this fraction of its brightness, in linear and in stretched images.
EDGE_FRACTION, _STRETCHED_EDGE_FRACTION = 0.05, 0.25
_OCTAVE_LENGTH = cython.declare(cython.Py_ssize_t, ANNULI_PER_OCTAVE)
#: Empirical; the S/N per sample that a galaxy's peak must exceed, and at which its disk ends.
_MIN_PEAK_SNR = cython.declare(cython.double, 6)
_EDGE_SNR = cython.declare(cython.double, 2.5)
#: Beyond this multiple of the radius of the disk's brightness, where an exponential disk ends, the
#: linear threshold is constant in flux per octave. That retains a faint disk around a bright bar.
_DILUTION_RADIUS = cython.declare(cython.double, 2.5)
#: An annulus belongs partly to the galaxy if it is within this factor of a threshold.
_EDGE_WIDTH = cython.declare(cython.double, 1.5)
#: The peak is the first annulus with this fraction of the max contrast, so not noise on a plateau.
_MIN_PEAK_FRACTION = cython.declare(cython.double, 0.9)
#: The bias of the profile's quantiles in blank sky, in units of the noise.
_PROFILE_BIAS = cython.declare(cython.double, 1.5)
#: Empirical; annuli are weighted by this power of their flux to locate its maximum.
_PEAK_EXPONENT = cython.declare(cython.double, 6)
#: The radii at which `find_profile_edge` samples a profile, in units of its max: five octaves.
_PROFILE_RADII = 2 ** (np.arange(-5 * ANNULI_PER_OCTAVE, 1) / ANNULI_PER_OCTAVE)


def find_disk_edge(
    profiles: cython.double[:, ::1], is_stretched: cython.bint
) -> tuple[float, float, float] | None:
    """Return a disk's radius, background and brightness, or None if it is not detected.

    ``profiles`` is the result of `measure_radial_profiles`. The radius is infinite if the disk
    extends beyond the last annulus.
    """
    count = profiles.shape[1]
    if profiles.shape[0] != 4:
        raise ValueError(f"profiles must have 4 rows, got {profiles.shape[0]}")
    if count < 2 * _OCTAVE_LENGTH:
        return None
    radii, floor, disk, noise = profiles[0], profiles[1], profiles[2], profiles[3]
    membership: cython.double[::1] = np.empty(count)
    membership[:] = 1
    if not _detect_disk(floor, disk, noise, membership):
        return None
    levels = _compute_forward_minimum(floor, _OCTAVE_LENGTH)
    background = _interpolate_at_edge(levels, membership)
    signal: cython.double[::1] = np.empty(count)
    for index in range(count):
        signal[index] = disk[index] - background
    brightness = _limit_to_brightness(radii, signal, noise, is_stretched, membership)
    if not brightness > 0:
        return None
    radius = _interpolate_at_edge(radii, membership) if membership[count - 1] < 0.5 else INFINITY
    return radius, background, brightness


def find_profile_edge(
    radii: cython.const[cython.double][::1],
    profile: cython.const[cython.double][::1],
    max_radius: cython.double,
) -> float:
    """Return the radius, at most ``max_radius``, at which a noiseless linear profile fades."""
    if not 0 < radii.shape[0] == profile.shape[0]:
        lengths = radii.shape[0], profile.shape[0]
        raise ValueError(f"radii and profile must have one positive length, got {lengths}")
    edge_radii: cython.double[::1] = max_radius * _PROFILE_RADII
    count = edge_radii.shape[0]
    signal: cython.double[::1] = np.empty(count)
    membership: cython.double[::1] = np.empty(count)
    for index in range(count):
        signal[index] = interpolate_profile(edge_radii[index], radii, profile)
        membership[index] = 1
    _limit_to_brightness(edge_radii, signal, np.zeros(count), False, membership)
    return _interpolate_at_edge(edge_radii, membership)


@cython.cfunc
def _detect_disk(
    floor: cython.double[::1],
    disk: cython.double[::1],
    noise: cython.double[::1],
    membership: cython.double[::1],
) -> cython.bint:
    """Limit ``membership`` to the annuli above the noise, and return whether they form a disk."""
    count = floor.shape[0]
    # The background of a large image may vary, so take it from the next two octaves.
    background = _compute_forward_minimum(floor, 2 * _OCTAVE_LENGTH + 1)
    ratios: cython.double[::1] = np.empty(count)
    max_contrast = 0.0
    for index in range(count):
        max_contrast = max(max_contrast, floor[index] - background[index])
        ratios[index] = _divide_signal(disk[index] - background[index], _EDGE_SNR * noise[index])
    peak: cython.Py_ssize_t = 0
    while peak < count - 1 and floor[peak] - background[peak] < _MIN_PEAK_FRACTION * max_contrast:
        peak += 1
    _limit_membership(ratios, peak, membership)
    outer_count = 0.0
    for index in range(peak, count):
        outer_count += membership[index]
    is_significant: cython.bint = disk[peak] - background[peak] > _MIN_PEAK_SNR * noise[peak]
    return is_significant and outer_count >= _OCTAVE_LENGTH // 2


@cython.cfunc
def _limit_to_brightness(
    radii: cython.double[::1],
    signal: cython.double[::1],
    noise: cython.double[::1],
    is_stretched: cython.bint,
    membership: cython.double[::1],
) -> cython.double:
    """Limit ``membership`` to a fraction of the disk's brightness, and return that (or NaN).

    The brightness is ``signal`` at the radius that contributes the most flux.
    """
    count = radii.shape[0]
    flux: cython.double[::1] = np.empty(count)
    max_flux = 0.0
    for index in range(count):
        excess = max(signal[index] - _PROFILE_BIAS * noise[index], 0.0)
        flux[index] = excess * radii[index] * radii[index] * membership[index]
        max_flux = max(max_flux, flux[index])
    if not max_flux > 0:
        return NAN
    total, log_radius, log_brightness = 0.0, 0.0, 0.0
    for index in range(count):
        if flux[index] > 0:
            weight = (flux[index] / max_flux) ** _PEAK_EXPONENT
            total += weight
            log_radius += weight * log(radii[index])
            log_brightness += weight * log(signal[index])
    disk_radius, brightness = exp(log_radius / total), exp(log_brightness / total)
    fraction: cython.double = _STRETCHED_EDGE_FRACTION if is_stretched else EDGE_FRACTION
    ratios: cython.double[::1] = np.empty(count)
    start: cython.Py_ssize_t = 0
    for index in range(count):
        dilution = 1.0 if is_stretched else min(_DILUTION_RADIUS * disk_radius / radii[index], 1.0)
        ratios[index] = _divide_signal(signal[index], fraction * dilution * dilution * brightness)
        start += radii[index] < disk_radius
    _limit_membership(ratios, start, membership)
    return brightness


@cython.cfunc
@cython.exceptval(check=False)
def _divide_signal(signal: cython.double, threshold: cython.double) -> cython.double:
    """Return the ratio to a threshold, which is zero in a noiseless image."""
    if threshold > 0:
        return signal / threshold
    return INFINITY if signal > 0 else 0


@cython.cfunc
def _limit_membership(
    ratios: cython.double[::1], start: cython.Py_ssize_t, membership: cython.double[::1]
) -> cython.void:
    """Reduce ``membership`` from the first half octave of ``ratios`` under 1 after ``start``."""
    limit = 1.0
    for index in range(start, ratios.shape[0]):
        ratio = 1 / _EDGE_WIDTH
        for other in range(index, min(index + _OCTAVE_LENGTH // 2, ratios.shape[0])):
            ratio = max(ratio, ratios[other])
        if ratio < _EDGE_WIDTH and limit > 0:
            limit = min(limit, max(0.5 + 0.5 * log(ratio) / log(_EDGE_WIDTH), 0.0))
        membership[index] = min(membership[index], limit)


@cython.cfunc
def _compute_forward_minimum(
    levels: cython.double[::1], count: cython.Py_ssize_t
) -> cython.double[::1]:
    """Return the min of each level and the ``count - 1`` that follow it."""
    minima: cython.double[::1] = np.empty(levels.shape[0])
    for index in range(levels.shape[0]):
        minimum = levels[index]
        for other in range(index + 1, min(index + count, levels.shape[0])):
            minimum = min(minimum, levels[other])
        minima[index] = minimum
    return minima


@cython.cfunc
def _interpolate_at_edge(
    values: cython.double[::1], membership: cython.double[::1]
) -> cython.double:
    """Interpolate ``values`` at the fractional index that is the sum of ``membership``."""
    position, last = 0.0, values.shape[0] - 1
    for index in range(membership.shape[0]):
        position += membership[index]
    if not 0 <= position < last:
        return values[last]
    index = cython.cast(cython.Py_ssize_t, position)
    return values[index] + (position - index) * (values[index + 1] - values[index])
