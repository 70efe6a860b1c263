"""The search for a bar in a galaxy's isophotes and Fourier modes, without a segmentation map.

Each trial radius gets a score that is linear in features of the profiles around it. The features
are smooth functions of the flux, so the result is stable under flips and resampling. Shapes are
complex elongations, as defined in `zb3d.geometry.polar`.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from zb3d.analysis.morphology.bar.isophotes import fit_isophotes, symmetrize_samples
from zb3d.analysis.morphology.disk_image import DiskImage
from zb3d.flags import Flag
from zb3d.geometry.polar import build_polar_grid, compute_fourier_modes

__all__ = ["FEATURE_WEIGHTS", "TRIAL_RADII", "BarCandidate", "compute_features", "search_bar"]

#: The log-polar grid and the trial bar radii, in disk radii.
_RADII, _AZIMUTH_COUNT = np.geomspace(0.02, 1.8, 65), 64
TRIAL_RADII = _RADII[(_RADII > 0.07) & (_RADII < 1.2)]
_POINTS = build_polar_grid(_RADII, _AZIMUTH_COUNT)
#: The matrix from half of a point-symmetric annulus to its m = 2, 4 and 6 amplitudes, as pairs of
#: real columns.
_MODE_MATRIX = compute_fourier_modes(np.eye(_AZIMUTH_COUNT // 2), np.array([1, 2, 3])).view(float)
#: The origin of the features that give the prior on the radius, in disk radii.
_TYPICAL_RADIUS = 0.35
#: The asinh stretch of the Fourier modes is softened at this fraction of the flux at this radius.
_SOFTENING, _SOFTENING_RADIUS = 0.5, 0.6
#: The search needs this fraction of valid samples between the trial radii's minimum and 0.6.
_MIN_VALID_FRACTION = 0.5
#: The score of a trial radius below the PSF FWHM falls by 1 at this difference in ln(radius).
_RESOLUTION_WIDTH = 0.15
#: The elongation at which its feature saturates; bars have about half of this.
_MAX_ELONGATION = 1.5
#: The radius is averaged over trial radii within this distance in ln(radius) of the best one.
_PEAK_HALF_WIDTH = 0.45
#: A logistic regression on EFIGI's bar classes (Baillard et al. 2011) and simulations.
FEATURE_WEIGHTS = frozendict(
    log_radius=-0.80,
    log_radius_squared=-2.33,
    projected_elongation=4.57,
    log_bulge_difference=1.04,
    elongation_peak=1.26,
    log_shape_change=0.85,
    outer_elongation=-1.09,
    isophote_twist=-10.15,
    phase_twist=-4.95,
    log_m2_change=0.28,
    aligned_m4=1.06,
    outer_high_modes=-19.18,
    intercept=1.84,
)
#: Empirical; a candidate with a lower elongation, or difference from a bulge, is described as such.
_WEAK_ELONGATION, _WEAK_BULGE_DIFFERENCE = 0.1, 0.12


@dataclass(frozen=True)
class BarCandidate:
    """The most bar-like structure in an image, which every image has."""

    #: The log odds that the galaxy has a bar, from the image alone.
    evidence: float
    #: Deprojected: the radius in the disk's unit, the azimuth in radians, and the isophote's shape.
    radius: float
    azimuth: float
    axis_ratio: float
    #: What the structure resembles, if it is not a bar. This describes it, and decides nothing.
    alternative: Flag


def _build_window(center: float, sigma: float) -> np.ndarray:
    """Return (radius, trial radius) weights, Gaussian in ln(radius) about ``center`` bar radii."""
    weights = np.exp(-0.5 * (np.log(_RADII[:, None] / (center * TRIAL_RADII)) / sigma) ** 2)
    return weights / weights.sum(axis=0)


#: Empirical; the radial ranges of the features, from the inside out.
_INNER_WINDOW, _PHASE_WINDOW = _build_window(0.6, 0.15), _build_window(0.75, 0.2)
_BODY_WINDOW, _TIP_WINDOW = _build_window(0.8, 0.15), _build_window(1, 0.1)
_SURROUNDING_WINDOW, _BEYOND_WINDOW = _build_window(1.5, 0.2), _build_window(1.5, 0.12)
_OUTER_WINDOW = _build_window(1.9, 0.2)


def _project_shapes(shapes: np.ndarray, axis_ratio: float) -> np.ndarray:
    """Convert elongations in the disk plane to elongations on the sky, from the major axis."""
    # These are the second moments of an ellipse of unit area, as a trace and a traceless part.
    trace, traceless = np.cosh(np.abs(shapes)), np.sinh(np.abs(shapes)) * np.sign(shapes)
    major, minor = (trace + traceless.real) / axis_ratio, (trace - traceless.real) * axis_ratio
    projected = (major - minor) / 2 + 1j * traceless.imag
    return np.arcsinh(np.abs(projected)) * np.sign(projected)


def _measure_profiles(image: DiskImage) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the isophotes' shapes and the m = 2, 4 and 6 modes, or None with too little data."""
    samples = image.sample_flux(_POINTS, image.radius)
    inner = samples[(TRIAL_RADII[0] < _RADII) & (_RADII < _SOFTENING_RADIUS)]
    valid = inner[np.isfinite(inner)]
    if valid.size < _MIN_VALID_FRACTION * inner.size or valid.min() == valid.max():
        return None
    samples = symmetrize_samples(samples)
    isophotes = fit_isophotes(samples - min(samples.min(), 0), _RADII)
    reference = abs(np.interp(_SOFTENING_RADIUS, _RADII, samples.mean(axis=1)))
    stretched = np.arcsinh(samples[:, : len(_MODE_MATRIX)] / (_SOFTENING * reference + 1e-6))
    return isophotes.interpolate_shapes(_RADII), (stretched @ _MODE_MATRIX).view(complex)


def _compute_twist(profile: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the softened root of the circular variance of a complex profile's argument."""
    coherence = np.abs(profile @ window) / (np.abs(profile) @ window + 1e-9)
    return np.sqrt(1 - coherence + 0.001)


def compute_features(image: DiskImage) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    """Return `FEATURE_WEIGHTS`' features and the bar's shape at each trial radius, or None."""
    if (profiles := _measure_profiles(image)) is None:
        return None
    (shapes, modes), axis_ratio = profiles, image.disk.axis_ratio
    m2, m4, high_modes = modes[:, 0], modes[:, 1], modes[:, 1:]
    shape, tip_m2 = shapes @ _TIP_WINDOW, m2 @ _TIP_WINDOW
    projected = _project_shapes(shapes, axis_ratio) @ _TIP_WINDOW
    # On the sky, a bulge's isophotes have a shape between a circle's and the disk's.
    bulge_difference = np.abs(projected - projected.real.clip(0, -math.log(axis_ratio)))
    adjacent_shape = shapes @ (_INNER_WINDOW + _BEYOND_WINDOW) / 2
    aligned_m4 = (m4 @ _BODY_WINDOW * np.sign(tip_m2).conj() ** 2).real
    to_bar_axis, log_radius = np.sign(shape).conj(), np.log(TRIAL_RADII / _TYPICAL_RADIUS)
    # The constants inside the logarithms and the asinh are each feature's noise level.
    features = {
        "log_radius": log_radius,
        "log_radius_squared": log_radius**2,
        "projected_elongation": np.tanh(np.abs(projected) / _MAX_ELONGATION),
        "log_bulge_difference": np.log(bulge_difference + 0.003),
        "elongation_peak": ((shape - adjacent_shape) * to_bar_axis).real,
        "log_shape_change": np.log(np.abs(shape - shapes @ _BEYOND_WINDOW) + 0.05),
        "outer_elongation": (shapes @ _OUTER_WINDOW * to_bar_axis).real,
        "isophote_twist": _compute_twist(shapes, _TIP_WINDOW),
        "phase_twist": _compute_twist(m2, _PHASE_WINDOW),
        "log_m2_change": np.log(np.abs(tip_m2 - m2 @ _BEYOND_WINDOW) + 0.03),
        "aligned_m4": np.arcsinh(aligned_m4 / 0.03),
        "outer_high_modes": np.sqrt((np.abs(high_modes) ** 2).sum(axis=1) @ _SURROUNDING_WINDOW),
        "intercept": np.ones(len(TRIAL_RADII)),
    }
    return features, shape


def search_bar(image: DiskImage) -> BarCandidate | None:
    """Return the best bar candidate of an image, or None if it has too little data."""
    if (result := compute_features(image)) is None:
        return None
    features, shapes = result
    log_radii = np.log(TRIAL_RADII * image.radius)
    scores = np.sum([weight * features[name] for name, weight in FEATURE_WEIGHTS.items()], axis=0)
    scores -= ((math.log(image.psf_fwhm) - log_radii).clip(0) / _RESOLUTION_WIDTH) ** 2
    best = int(scores.argmax())
    is_near_peak = np.abs(log_radii - log_radii[best]) < _PEAK_HALF_WIDTH
    odds = np.exp(scores - scores[best])
    weights = odds * is_near_peak / (odds @ is_near_peak)
    shape = complex(weights @ shapes)
    alternative = Flag.LIGHT_SPIRAL
    if abs(shape) < _WEAK_ELONGATION:
        alternative = Flag.LIGHT_WEAK
    elif features["log_bulge_difference"][best] < math.log(_WEAK_BULGE_DIFFERENCE):
        alternative = Flag.LIGHT_BULGE
    return BarCandidate(
        evidence=float(scores[best] + math.log(odds.sum())),
        radius=math.exp(weights @ log_radii),
        azimuth=cmath.phase(shape) / 2 % math.pi,
        axis_ratio=math.exp(-abs(shape)),
        alternative=alternative,
    )
