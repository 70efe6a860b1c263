"""The Moffat profile, and a fit of one profile to several stars."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from zb3d.kernels.star_fit import fit_stars

__all__ = ["DEFAULT_INVERSE_BETA", "MoffatPSF", "fit_psf"]

#: The inverse of the Moffat index of a typical ground-based PSF. 0 is a Gaussian.
DEFAULT_INVERSE_BETA = 1 / 3.2
#: A star confirms the PSF above this peak S/N per pixel, and a fit requires this many. One suffices
#: above the last S/N, which few galaxies as compact as a star reach.
_MIN_STAR_SNR, _MIN_STAR_COUNT, _MIN_SINGLE_STAR_SNR = 10, 2, 50
#: A fit is accepted below this relative error of the FWHM, and this multiple of the initial FWHM.
_MAX_FWHM_ERROR, _MAX_FWHM_RATIO = 0.06, 2.5
#: Empirical; the fields are those of `zb3d.kernels.star_fit.FitParameters`.
_FIT_PARAMETERS = frozendict(
    max_star_count=6,
    fit_radius=2.8,
    core_radius=1.2,
    peak_radius=0.4,
    wing_weight=2.5,
    background_quantile=0.3,
    model_error=0.015,  # of a Moffat profile for a real PSF
    outlier_sigma=3,  # rejects neighbors
    min_amplitude=0.1,
    min_inverse_beta=0.03,
    max_inverse_beta=0.55,
    max_fwhm_step=0.3,
    max_beta_step=0.15,
    tolerance=0.008,
    max_iterations=8,
)


class MoffatPSF(NamedTuple):
    """A circular Moffat profile. Lengths are in pixels."""

    fwhm: float
    inverse_beta: float = DEFAULT_INVERSE_BETA

    @property
    def alpha(self) -> float:
        """The core radius."""
        return self.fwhm / 2 / math.sqrt(2**self.inverse_beta - 1)

    def compute_log_spectrum(self, wavenumbers: np.ndarray) -> np.ndarray:
        """Return the logarithm of the Fourier transform at ``wavenumbers``, in radians a pixel."""
        order, x = 1 / self.inverse_beta - 1, np.maximum(wavenumbers * self.alpha, 1e-3)
        log_bessel = np.log(2 * special.kve(order, x))
        return order * np.log(x / 2) + log_bessel - x - special.gammaln(order)


def fit_psf(
    image: np.ndarray, positions: np.ndarray, initial: MoffatPSF, prior_sigma: float, noise: float
) -> MoffatPSF | None:
    """Fit one PSF to the stars at ``positions`` (x + iy); None if they do not constrain it.

    The inverse beta has a Gaussian prior of width ``prior_sigma`` about that of ``initial``.
    """
    fwhm, inverse_beta, variance, peaks = fit_stars(
        image, positions, *initial, prior_sigma, noise, _FIT_PARAMETERS
    )
    star_count = np.count_nonzero(peaks > _MIN_STAR_SNR * noise)
    if star_count < _MIN_STAR_COUNT and not (peaks >= _MIN_SINGLE_STAR_SNR * noise).any():
        return None
    is_valid = 0 < variance < _MAX_FWHM_ERROR**2 and 1 < fwhm < _MAX_FWHM_RATIO * initial.fwhm
    return MoffatPSF(fwhm, inverse_beta) if is_valid else None
