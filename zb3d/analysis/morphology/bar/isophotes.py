"""Elliptical isophotes about a fixed center."""

from typing import NamedTuple

import numpy as np

from zb3d.kernels.bar_isophotes import combine_opposite_samples, fit_conics
from zb3d.kernels.convolution import smooth_gaussian

__all__ = ["Isophotes", "fit_isophotes", "symmetrize_samples"]

#: Each radius defines one level, at this azimuthal quantile, which is near the major axis.
_LEVEL_QUANTILE = 0.85
#: The max ratio of the m = 2 term to the mean; at 1 the conic is no longer an ellipse.
_MAX_RELATIVE_AMPLITUDE = 0.99
#: Empirical; the weight of the brighter of two opposite samples, and the smoothing sigma in cells.
_BRIGHT_SIDE_WEIGHT, _SMOOTHING_SIGMA = 0.3, 0.8
#: Empirical; that weight is a quarter as large at this relative excess over the fainter sample.
_STAR_EXCESS = 0.5


class Isophotes(NamedTuple):
    """One ellipse for each closed isophote, in order of increasing semi-major axis."""

    level: np.ndarray
    semi_major: np.ndarray
    ellipticity: np.ndarray
    #: The angle of the major axis from the first azimuth, in radians.
    angle: np.ndarray

    def interpolate_shapes(self, radii: np.ndarray) -> np.ndarray:
        """Return the elongations, as defined in `zb3d.geometry.polar`, at these semi-major axes."""
        shapes = -np.log(1 - self.ellipticity) * np.exp(2j * self.angle)
        return np.interp(radii, self.semi_major, shapes) if shapes.size else radii * 0j


def symmetrize_samples(samples: np.ndarray) -> np.ndarray:
    """Return (radius, azimuth) samples as a smooth, point-symmetric pattern with a peak near 1.

    NaN samples are replaced by those opposite, or else interpolated in radius.
    """
    # Favoring the fainter side suppresses clumps and one-sided arms. A large excess is a star's.
    half = combine_opposite_samples(samples, _BRIGHT_SIDE_WEIGHT, _STAR_EXCESS)
    half /= np.abs(half).max() or 1
    half = smooth_gaussian(half, _SMOOTHING_SIGMA, mode=("nearest", "wrap"))
    return np.concatenate([half, half], axis=1)


def _select_levels(monotonic: np.ndarray) -> np.ndarray:
    """Return the distinct positive quantiles of all annuli but the first, in decreasing order."""
    # Each of the samples, which span 180 degrees, counts twice.
    index, fraction = divmod(_LEVEL_QUANTILE * (2 * monotonic.shape[1] - 1), 1)
    ordered = np.sort(monotonic[1:])
    lower, upper = ordered[:, int(index) // 2], ordered[:, int(index + 1) // 2]
    levels: np.ndarray = lower + fraction * (upper - lower)
    is_selected = levels > 0
    is_selected[1:] &= levels[1:] < levels[:-1]
    return levels[is_selected]


def fit_isophotes(samples: np.ndarray, radii: np.ndarray) -> Isophotes:
    """Fit isophotes to the result of `symmetrize_samples`, whose rows are at ``radii``.

    An isophote's radius at each azimuth is where the flux first falls to its level. The inverse
    square of that radius is linear in an ellipse's coefficients, so one solve fits all levels.
    """
    monotonic = np.minimum.accumulate(samples[:, : samples.shape[1] // 2], axis=0)
    levels = _select_levels(monotonic)
    conics = fit_conics(monotonic, radii, levels)
    is_closed = np.isfinite(conics[0])
    levels, (mean, cosine, sine) = levels[is_closed], conics[:, is_closed]
    amplitude = np.minimum(np.hypot(cosine, sine), _MAX_RELATIVE_AMPLITUDE * mean)
    semi_major = (mean - amplitude) ** -0.5
    ellipticity = 1 - np.sqrt((mean - amplitude) / (mean + amplitude))
    is_increasing = semi_major >= np.maximum.accumulate(semi_major)
    columns = levels, semi_major, ellipticity, np.arctan2(-sine, -cosine) / 2
    return Isophotes(*(column[is_increasing] for column in columns))
