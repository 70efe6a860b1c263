"""The choice of each band's PSF (supplied, fitted, or the survey's median), and PSF matching."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from zb3d.flags import Flag, StringEnum
from zb3d.imaging.detection import Sources
from zb3d.imaging.filters import SMOOTHING_HWHM_SQUARED, fill_from_nearest
from zb3d.imaging.moffat import MoffatPSF, fit_psf
from zb3d.imaging.noise import build_constant_map, compute_correlation_area
from zb3d.kernels.convolution import multiply_radial_gain

__all__ = [
    "PSFEstimate",
    "PSFOrigin",
    "compute_matched_noise",
    "estimate_psf",
    "match_psf",
    "needs_matching",
    "select_common_psf",
]

#: A star's min squared HWHM before `smooth_for_detection`, in square pixels.
_MIN_HWHM_SQUARED = 0.5
#: The prior width of inverse beta: about the default, and about another band of the same telescope.
_DEFAULT_PRIOR_SIGMA, _REFERENCE_PRIOR_SIGMA = 0.12, 0.04
#: Stars' FWHM is at most this multiple of that in another band, or of the survey's median. Wider
#: sources are galaxies.
_MAX_STELLAR_FWHM_RATIO = 1.9
#: The max multiple of the survey's median for a single source, which may be a compact galaxy.
_MAX_UNCONFIRMED_FWHM_RATIO = 1.4
#: PSFs are equal within this ratio of FWHM and this difference of inverse beta.
_FWHM_RATIO_TOLERANCE, _INVERSE_BETA_TOLERANCE = 1.003, 0.01
#: A PSF of smaller FWHM, in pixels, is not matched.
_MIN_MATCHED_FWHM = 0.1
#: The wavenumbers, in radians a pixel, of the transfer function's table. It is interpolated
#: between fewer nodes, which are densest near 0, where it is most curved.
_WAVENUMBERS = np.linspace(0, math.pi * math.sqrt(2), 1024)
_NODE_WAVENUMBERS = np.linspace(_WAVENUMBERS[1] ** 0.5, _WAVENUMBERS[-1] ** 0.5, 64) ** 2
#: The max logarithm of the transfer function, which limits sharpening.
_MAX_LOG_GAIN = 0.2
#: Matched noise is treated as unchanged up to this correlation area, in pixels.
_MAX_UNCORRELATED_AREA = 1.5


class PSFOrigin(StringEnum):
    """The source of a band's PSF, in order of precedence."""

    SUPPLIED = "supplied"
    STARS = "stars"
    SURVEY_MEDIAN = "survey median"
    UNKNOWN = "unknown"


class PSFEstimate(NamedTuple):
    """A band's PSF, which is None if it is unknown, and its origin."""

    profile: MoffatPSF | None
    origin: PSFOrigin
    #: False if it was fitted to a single source.
    is_confirmed: bool = True


def estimate_psf(
    image: np.ndarray,
    stars: Sources,
    noise: float,
    supplied_fwhm: float | None,
    reference: MoffatPSF | None,
) -> PSFEstimate:
    """Return the supplied PSF, or else a fit to ``stars`` with a prior from ``reference``."""
    if supplied_fwhm is not None:
        return PSFEstimate(MoffatPSF(supplied_fwhm), PSFOrigin.SUPPLIED)
    if not len(stars.position):
        return PSFEstimate(None, PSFOrigin.UNKNOWN)
    hwhm_squared = max(float(stars.hwhm.min()) ** 2 - SMOOTHING_HWHM_SQUARED, _MIN_HWHM_SQUARED)
    initial, prior_sigma = MoffatPSF(2 * math.sqrt(hwhm_squared)), _DEFAULT_PRIOR_SIGMA
    if reference:
        initial, prior_sigma = reference._replace(fwhm=initial.fwhm), _REFERENCE_PRIOR_SIGMA
    profile = fit_psf(image, stars.position, initial, prior_sigma, noise if noise > 0 else 0)
    if profile and reference and profile.fwhm > _MAX_STELLAR_FWHM_RATIO * reference.fwhm:
        profile = None
    if profile is None:
        return PSFEstimate(None, PSFOrigin.UNKNOWN)
    return PSFEstimate(profile, PSFOrigin.STARS, is_confirmed=len(stars.position) > 1)


def _reject_resolved_psf(estimate: PSFEstimate, median_fwhm: float | None) -> PSFEstimate:
    """Return ``estimate``, or an unknown PSF if it was fitted to sources too wide to be stars."""
    if estimate.origin is not PSFOrigin.STARS or not (estimate.profile and median_fwhm):
        return estimate
    max_ratio = _MAX_STELLAR_FWHM_RATIO if estimate.is_confirmed else _MAX_UNCONFIRMED_FWHM_RATIO
    is_resolved = estimate.profile.fwhm > max_ratio * median_fwhm
    return PSFEstimate(None, PSFOrigin.UNKNOWN) if is_resolved else estimate


def select_common_psf(
    estimates: Mapping[str, PSFEstimate], median_fwhms: Mapping[str, float | None]
) -> tuple[MoffatPSF | None, Mapping[str, PSFEstimate], list[Flag]]:
    """Return the widest PSF of several bands (None if they are not matched), their PSFs, and flags.

    Survey medians replace unknown PSFs, provided that every band has one.
    """
    estimates = {name: _reject_resolved_psf(e, median_fwhms[name]) for name, e in estimates.items()}
    if len(estimates) == 1:
        return None, estimates, []
    completed, flags = dict(estimates), []
    medians = {name: fwhm for name, fwhm in median_fwhms.items() if fwhm is not None}
    for name, estimate in estimates.items():
        if estimate.profile is None:
            if len(medians) < len(estimates):
                return None, estimates, [Flag.SEEING_UNKNOWN]
            completed[name] = PSFEstimate(MoffatPSF(medians[name]), PSFOrigin.SURVEY_MEDIAN)
            flags = [Flag.SEEING_ASSUMED]
    return max(e.profile for e in completed.values() if e.profile), completed, flags


def needs_matching(native: MoffatPSF, target: MoffatPSF) -> bool:
    """Return whether `match_psf` would change an image significantly."""
    is_wider = target.fwhm > _FWHM_RATIO_TOLERANCE * native.fwhm
    has_other_wings = abs(target.inverse_beta - native.inverse_beta) > _INVERSE_BETA_TOLERANCE
    return native.fwhm > _MIN_MATCHED_FWHM and (is_wider or has_other_wings)


@lru_cache(maxsize=16)  # Many galaxies of a batch have their survey's median PSFs.
def _tabulate_transfer_function(native: MoffatPSF, target: MoffatPSF) -> np.ndarray:
    """Return the ratio of the PSFs' Fourier transforms at `_WAVENUMBERS`."""
    target_spectrum, native_spectrum = (
        profile.compute_log_spectrum(_NODE_WAVENUMBERS) for profile in (target, native)
    )
    # This slope is linear at low wavenumbers and constant at high ones.
    slope = (target_spectrum - native_spectrum) / _NODE_WAVENUMBERS
    log_gain = _WAVENUMBERS * np.interp(_WAVENUMBERS, _NODE_WAVENUMBERS, slope)
    return np.exp(np.minimum(log_gain, _MAX_LOG_GAIN))


def _pad_for_transform(image: np.ndarray) -> np.ndarray:
    """Return a copy of ``image``, reflected at its last row and column to fast FFT lengths."""
    height, width = image.shape
    shape = fft.next_fast_len(height, real=True), fft.next_fast_len(width, real=True)
    padded = np.empty(shape, np.result_type(image, np.float32))
    padded[:height, :width] = image
    padded[:height, width:] = image[:, ::-1][:, : shape[1] - width]
    padded[height:] = padded[height - 1 :: -1][: shape[0] - height]
    return padded


def match_psf(image: np.ndarray, native: MoffatPSF, target: MoffatPSF) -> np.ndarray:
    """Convolve an image from its ``native`` PSF to a wider ``target``, filling missing pixels."""
    (height, width), padded = image.shape, _pad_for_transform(fill_from_nearest(image))
    spectrum = fft.dctn(padded, overwrite_x=True)
    multiply_radial_gain(spectrum, _tabulate_transfer_function(native, target))
    return fft.idctn(spectrum, overwrite_x=True)[:height, :width]


def compute_matched_noise(
    error: np.ndarray | None, correlation_length: float, native: MoffatPSF, target: MoffatPSF
) -> tuple[np.ndarray | None, float]:
    """Return the error and correlation length after `match_psf`, conserving a sum's variance."""
    area = compute_correlation_area(correlation_length)
    matched_area = area + math.tau * (target.fwhm**2 - native.fwhm**2) / math.log(16)
    if matched_area <= _MAX_UNCORRELATED_AREA:
        return error, correlation_length
    factor = math.sqrt(area / matched_area)
    if error is not None:
        is_constant = error.strides == (0, 0)
        error = (
            build_constant_map(error[0, 0] * factor, error.shape) if is_constant else error * factor
        )
    return error, math.sqrt(matched_area / math.tau)
