"""The covariance that bars, arms and warps add to the residuals of a rotation model."""

import numpy as np
from scipy import ndimage

from zb3d.analysis.kinematics.model import RotatingDisk

__all__ = ["build_noncircular_modes"]

#: The flows' radial correlation length as a fraction of the field's radius: about a bar's radius.
_CORRELATION_FRACTION = 0.3
#: A flow's amplitude over that in the residuals, since the fit absorbs most of it. Calibrated on
#: simulated bars and arms, so that the errors of the orientation match its scatter.
_ABSORPTION_FACTOR = 2.5
#: The weights that average the flows' variance over adjacent annuli.
_SMOOTHING_KERNEL = (0.25, 0.5, 0.25)


def build_noncircular_modes(
    model: RotatingDisk, offsets: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return a matrix M of shape (sample, mode), where M @ M.T is the flows' covariance.

    An m = 2 flow adds the first and third harmonics of the azimuth to the line-of-sight velocity,
    which mimic errors in the curve, the position angle and the inclination. Their amplitudes are
    treated as random, with a variance that the ``residuals`` in each annulus determine.
    """
    major, minor, radius = model.deproject_offsets(offsets)
    azimuth, knots = np.arctan2(minor, major), model.knots[1:]
    distances = abs(radius.clip(knots[0], knots[-1]) - knots[:, None]) / model.knot_spacing
    waves = np.array([wave(order * azimuth) for order in (1, 3) for wave in (np.cos, np.sin)])
    basis = waves[:, None] * np.maximum(1 - distances, 0)
    measurable = basis[1:]  # The rotation curve absorbs all of cos(azimuth).
    information = measurable**2 @ weights
    # The squared projection on each mode has an expectation of I + I**2 * variance.
    sums = [(measurable @ (weights * residuals)) ** 2 - information, information**2]
    excess, norm = ndimage.convolve1d(np.sum(sums, axis=1), _SMOOTHING_KERNEL, mode="nearest")
    deviation = np.sqrt(np.maximum(excess, 0) / np.where(norm > 0, norm, 1))
    correlation = np.exp(-abs(knots - knots[:, None]) / (_CORRELATION_FRACTION * knots[-1]))
    factor = _ABSORPTION_FACTOR * deviation[:, None] * np.linalg.cholesky(correlation)
    return (factor.T @ basis).reshape(-1, residuals.size).T
