"""Fourier and isophote photometry of a bar. Radii are in the disk's unit, angles in radians."""

import math
from dataclasses import dataclass

import numpy as np

from zb3d.analysis.morphology.bar.isophotes import Isophotes, fit_isophotes, symmetrize_samples
from zb3d.analysis.morphology.bar.model import fit_bar
from zb3d.analysis.morphology.disk_image import DiskImage
from zb3d.geometry.polar import build_polar_grid, build_unit_circle, compute_fourier_modes
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["LENGTH_DEFINITIONS", "BarPhotometry", "measure_bar_photometry"]

#: See the ``length`` parameter of `zb3d.measure_bar`.
LENGTH_DEFINITIONS = ("blend", "fit", "phase", "amplitude", "contrast", "ellipticity", "mask")
#: Empirical; the fit is repeated if it changes the log radius by more than this.
_REFIT_THRESHOLD = 0.12
#: The polar grid, whose maximum radius is in bar radii.
_AZIMUTH_COUNT, _RADIUS_COUNT, _MAX_RADIUS = 64, 60, 2.2
_RADII = np.linspace(0, _MAX_RADIUS, _RADIUS_COUNT + 1)
_POINTS = build_polar_grid(_RADII, _AZIMUTH_COUNT)
_AZIMUTHS = np.angle(build_unit_circle(_AZIMUTH_COUNT))
#: The change of the m = 2 phase that defines the "phase" radius.
_END_PHASE_CHANGE = math.radians(10)


@dataclass(frozen=True)
class BarPhotometry:
    """The m = 2 Fourier mode and the isophotes of a bar."""

    #: Deprojected, as are ``azimuth``, ``ellipticity`` and ``bar_radii``.
    radii: np.ndarray
    #: Complex m = 2 amplitudes relative to the mean; the argument is twice the phase.
    modes: np.ndarray
    image: DiskImage
    strength: float
    azimuth: float
    ellipticity: float
    #: The bar's radius by each of `LENGTH_DEFINITIONS` but "blend" and "mask"; NaN if undefined.
    bar_radii: dict[str, float]

    def fit_sky_isophotes(self) -> Isophotes:
        """Return the projected isophotes, with angles from the disk's major axis."""
        sky_circles = _POINTS.real + 1j / self.image.disk.axis_ratio * _POINTS.imag
        samples = self.image.sample_flux(sky_circles, self.radii[-1] / _MAX_RADIUS)
        return fit_isophotes(symmetrize_samples(samples), self.radii)


def _find_crossing(radii: np.ndarray, values: np.ndarray, start: int, level: float) -> float:
    """Return the first radius after index ``start`` where ``values`` fall to ``level``, or NaN."""
    if not (below := start + 1 + np.flatnonzero(values[start + 1 :] < level)).size:
        return math.nan
    bracket = [below[0], below[0] - 1]
    return float(np.interp(level, values[bracket], radii[bracket]))


def _compute_separation(angle: np.ndarray | float, reference: float) -> np.ndarray:
    """Return the angle between undirected axes, from 0 to pi / 2."""
    return np.abs((np.asarray(angle) - reference + math.pi / 2) % math.pi - math.pi / 2)


def _compute_relative_modes(samples: np.ndarray) -> np.ndarray:
    return compute_fourier_modes(samples, 2) / samples.mean(axis=1).clip(1e-3)


def _measure_bar_radii(
    radii: np.ndarray, samples: np.ndarray, modes: np.ndarray, phase: float, peak_rows: np.ndarray
) -> tuple[dict[str, float], float, float]:
    """Return the bar radii defined by profiles, and the peak m = 2 amplitude and ellipticity."""
    amplitude = (modes * np.exp(-2j * phase)).real
    offsets = _compute_separation(_AZIMUTHS, phase)
    sectors = np.exp(-0.5 * (offsets / 0.12) ** 2), offsets > 0.9
    bar_flux, interbar_flux = (samples @ weights / weights.sum() for weights in sectors)
    contrast = bar_flux / interbar_flux.clip(1e-3) - 1
    shapes = fit_isophotes(samples, radii).interpolate_shapes(radii)
    elongation = (shapes * np.exp(-2j * phase)).real
    amplitude_peak, contrast_peak, elongation_peak = (
        int(peak_rows[profile[peak_rows].argmax()]) for profile in (amplitude, contrast, elongation)
    )
    phase_change = _compute_separation(np.angle(modes) / 2, phase)
    bar_radii = {
        "phase": _find_crossing(radii, -phase_change, int(peak_rows[2]), -_END_PHASE_CHANGE),
        "amplitude": _find_crossing(
            radii, amplitude, amplitude_peak, amplitude[amplitude_peak] / 2
        ),
        "contrast": _find_crossing(radii, contrast, contrast_peak, contrast[contrast_peak] / 2),
        "ellipticity": float(radii[elongation_peak]),
    }
    ellipticity = 1 - math.exp(-max(elongation[elongation_peak], 0))
    return bar_radii, float(np.abs(modes[amplitude_peak])), ellipticity


def measure_bar_photometry(
    image: DiskImage, segmentation: SegmentationMap | None, radius: float, azimuth: float
) -> BarPhotometry | None:
    """Measure the bar near an initial radius and azimuth; return None with too little data."""
    fitted = fit_bar(image, segmentation, radius, azimuth)
    if math.isnan(fitted):
        return None
    if abs(math.log(fitted / radius)) > _REFIT_THRESHOLD:
        radius, fitted = fitted, fit_bar(image, segmentation, fitted, azimuth)

    radii, samples = radius * _RADII, symmetrize_samples(image.sample_flux(_POINTS, radius))
    modes = _compute_relative_modes(samples)
    phase = float(np.angle(modes[(radii > 0.35 * radius) & (radii < 0.9 * radius)].sum())) / 2
    peak_rows = np.flatnonzero((radii > 0.4 * radius) & (radii < 1.2 * radius))
    bar_radii, strength, ellipticity = _measure_bar_radii(radii, samples, modes, phase, peak_rows)
    bar_radii["fit"] = fitted
    return BarPhotometry(radii, modes, image, strength, azimuth, ellipticity, bar_radii)
