"""Classification of sources as contaminants (stars, neighbors) or as clumps of the galaxy.

All thresholds are empirical. A source's *flux fraction* is relative to the galaxy's flux, its
*contrast* is its height over the disk under it, and its *width* is relative to a point source's.
"""

import math
from typing import NamedTuple

import numpy as np

from zb3d.imaging.color_excess import MIN_COLOR_CONTRAST, measure_color_excess
from zb3d.imaging.detection import Sources
from zb3d.imaging.disk_model import DiskModel
from zb3d.imaging.filters import DETECTION_SIGMA
from zb3d.imaging.stamp import Stamp
from zb3d.kernels.polar import interpolate_image

__all__ = ["Classification", "classify_sources", "estimate_star_hwhm"]

#: In extents: the radius of the disk, of the aperture of the galaxy's flux, and of the field.
_DISK_RADIUS, _APERTURE_RADIUS, _FIELD_RADIUS = 1.05, 1.3, 2
#: The galaxy's clumps and arms may extend to this multiple of the disk's radius.
_OUTSKIRTS_RADIUS = 1.9
#: A well-measured source exceeds this S/N, and this HWHM in pixels, which rejects cosmic rays.
_WELL_MEASURED_SNR, _WELL_MEASURED_HWHM = 12, 1.3
#: The number of brightest sources that each suffice to give the HWHM of a point source.
_BRIGHT_SOURCE_COUNT = 8
#: That HWHM is at most this fraction of the extent, or this many pixels if that is more.
_MAX_POINT_FRACTION, _MAX_POINT_HWHM = 0.08, 3
#: The max width of a star on the disk, of a reference clump, of a PSF star and of a compact source.
_STAR_WIDTH, _CLUMP_WIDTH, _PSF_STAR_WIDTH, _COMPACT_WIDTH = 1.35, 1.6, 1.7, 2.5
#: The HWHM of PSF stars is within these factors of the narrowest source's.
_PSF_STAR_MIN_RATIO, _PSF_STAR_MAX_RATIO = 0.85, 1.15
#: The flux opposite a source counts as disk up to this multiple of the model.
_MAX_ARM_CONTRAST = 3
#: An outlier exceeds this multiple of the clump of this rank, in both flux and height.
_OUTLIER_FACTOR, _REFERENCE_RANK = 3.5, 5
#: A source over this width that has the clumps' color may be a blend, whose height exceeds any one
#: clump's. It is an outlier only above this multiple.
_BLEND_WIDTH, _BLEND_OUTLIER_FACTOR = 1.17, 5.5
#: The clumps' color is the median of the brightest: at least and at most this many. A source has
#: that color within this ratio of color excess.
_MIN_COLOR_COUNT, _MAX_COLOR_COUNT, _CLUMP_COLOR_TOLERANCE = 3, 7, 1.15
#: The flux fractions that an outlier requires, that is bright, and that is always an outlier.
_OUTLIER_FRACTION, _BRIGHT_FRACTION, _DOMINANT_FRACTION = 0.005, 0.03, 0.1
#: A star's min contrast: on a clumpy disk, on a smooth disk, and on a smooth disk if it is bright.
_CLUMPY_DISK_CONTRAST, _SMOOTH_DISK_CONTRAST, _BRIGHT_STAR_CONTRAST = 1.5, 1.2, 0.5
#: The min contrast of a star that is not round, and of one that is blue.
_ELONGATED_STAR_CONTRAST, _BLUE_STAR_CONTRAST = 5, 3
#: The color excess under which a source is blue, like young stars, and over which it is a
#: contaminant: if it is compact, if it is bright and round, and if it is in the outskirts.
_BLUE_EXCESS, _COMPACT_RED_EXCESS, _BRIGHT_RED_EXCESS, _OUTER_RED_EXCESS = 0.8, 1.45, 1.25, 1.15
#: A neighbor's min flux fraction and contrast: if it is an outlier, and otherwise.
_OUTLIER_NEIGHBOR_FRACTION, _OUTLIER_NEIGHBOR_CONTRAST = 0.015, 5
_NEIGHBOR_FRACTION, _NEIGHBOR_CONTRAST = 0.04, 25
#: The max height of a diffuse outer arm or tail, in units of `Extent.brightness`.
_MAX_DIFFUSE_HEIGHT = 0.5
#: The clumps are stars if the field has this many sources above the reference per disk area.
_CROWDED_DENSITY = 1.25
#: The saddle between a source and the nucleus is sought within this many HWHM, at these
#: fractions of that distance. A separate object exceeds it by this fraction of its height.
_SADDLE_RADIUS, _SADDLE_STEPS, _MIN_PROMINENCE = 3, np.linspace(0, 1, 13), 0.15
#: The saddle of a separate object is also under this fraction of its peak.
_MAX_SADDLE_LEVEL = 0.6
#: Within this many extents, a source is on the disk if the flux opposite it exceeds this fraction
#: of its own, and this S/N.
_SYMMETRY_RADIUS, _MIN_SYMMETRY_RATIO, _MIN_SYMMETRY_SNR = 2.5, 0.3, 3
#: A mask extends to at most this fraction of the distance to the nucleus.
_MAX_MASK_DISTANCE = 0.85
#: A source over this width lacks the PSF's wings, so its mask is at most this many HWHM in radius.
_EXTENDED_WIDTH, _EXTENDED_MASK_RADIUS = 3, 2.4


class Classification(NamedTuple):
    """The classes of sources that preprocessing uses. The others are clumps on the disk."""

    contaminants: Sources
    #: The galaxy's clumps, arms and tails just beyond its disk.
    outer_clumps: Sources
    #: The contaminants and outer clumps that are unresolved.
    psf_stars: Sources


class _Surroundings(NamedTuple):
    """The galaxy at each source."""

    #: The semi-major axis through the source.
    radius: np.ndarray
    #: The model, or the flux opposite the source (on the other arm) if that is greater.
    disk_level: np.ndarray
    #: Whether the source has a counterpart opposite the center, like an outer ring or arm.
    is_symmetric: np.ndarray


def classify_sources(
    sources: Sources,
    stamp: Stamp,
    model: DiskModel,
    *,
    psf_fwhm: float | None,
    bluer: np.ndarray | None,
    redder: np.ndarray | None,
) -> Classification:
    """Classify ``sources``, using the PSF FWHM in pixels and two other bands where available."""
    if not len(sources.position):
        return Classification(sources, sources, sources)
    radius, disk_level, is_symmetric = _measure_surroundings(sources, stamp, model)
    is_well_measured = _is_well_measured(sources, model)
    min_hwhm = estimate_star_hwhm(sources, model)
    if psf_fwhm:
        point_hwhm = math.hypot(psf_fwhm / 2, 1.18 * DETECTION_SIGMA)
    else:
        point_hwhm = min(min_hwhm, max(_MAX_POINT_FRACTION * model.extent, _MAX_POINT_HWHM))
    disk_radius = _DISK_RADIUS * model.extent
    is_on_disk = (radius < disk_radius) | is_symmetric
    is_outer_clump = ~is_on_disk
    is_outer_clump &= classify_outer_clumps(sources, model, radius / disk_radius, point_hwhm)
    has_color = is_well_measured & (sources.height > MIN_COLOR_CONTRAST * disk_level)
    colors = np.zeros((2, len(radius)))
    if bluer is not None and (has_color & (radius < _FIELD_RADIUS * model.extent)).any():
        # Any other source is a contaminant, whatever its color.
        is_ambiguous = is_on_disk | is_outer_clump
        ambiguous = sources.select_rows(is_ambiguous)
        colors[:, is_ambiguous] = measure_color_excess(ambiguous, stamp, model, bluer, redder)

    is_outer_clump &= colors[1] < _OUTER_RED_EXCESS
    is_contaminant = ~is_outer_clump & classify_contaminants(
        sources, model, is_on_disk, np.maximum(disk_level, 0), point_hwhm, colors
    )
    if (is_resolved := is_contaminant & (sources.hwhm > _STAR_WIDTH * point_hwhm)).any():
        is_contaminant &= ~(is_resolved & classify_model_residuals(sources, stamp))
    is_psf_star = (is_contaminant | is_outer_clump) & is_well_measured
    is_psf_star &= sources.hwhm < _PSF_STAR_WIDTH * point_hwhm
    is_psf_star &= sources.hwhm > _PSF_STAR_MIN_RATIO * min_hwhm
    min_star_hwhm = sources.hwhm[is_psf_star].min(initial=np.inf)
    is_psf_star &= sources.hwhm < _PSF_STAR_MAX_RATIO * min_star_hwhm
    sources = _limit_mask_radii(sources, stamp.center, point_hwhm)
    return Classification(*map(sources.select_rows, (is_contaminant, is_outer_clump, is_psf_star)))


def classify_model_residuals(sources: Sources, stamp: Stamp) -> np.ndarray:
    """Return which sources are peaks of the residual only, with no saddle toward the nucleus.

    They are the galaxy's flux where it is not elliptical, such as the ends of an edge-on disk
    or the far side of a lopsided one.
    """
    offset = stamp.center - sources.position
    step = offset * np.minimum(_SADDLE_RADIUS * sources.hwhm / np.abs(offset), 1)
    path = sources.position[:, None] + step[:, None] * _SADDLE_STEPS
    samples = interpolate_image(stamp.smoothed, path)
    prominence = (np.fmax.accumulate(samples, axis=1) - samples).max(axis=1)
    is_connected = samples.min(axis=1) > _MAX_SADDLE_LEVEL * samples[:, 0]
    return is_connected | (prominence < _MIN_PROMINENCE * sources.height)


def _measure_surroundings(sources: Sources, stamp: Stamp, model: DiskModel) -> _Surroundings:
    points = np.array([sources.position, 2 * stamp.center - sources.position])
    flux, opposite_flux = interpolate_image(stamp.smoothed, points)
    model_flux, opposite_model_flux = interpolate_image(model.flux, points)
    radius = model.compute_point_radii(sources.position)
    arm_flux = np.minimum(opposite_flux, _MAX_ARM_CONTRAST * opposite_model_flux)
    threshold = np.maximum(_MIN_SYMMETRY_RATIO * flux, _MIN_SYMMETRY_SNR * model.residual_noise)
    is_symmetric = (radius < _SYMMETRY_RADIUS * model.extent) & (opposite_flux > threshold)
    return _Surroundings(radius, np.fmax(model_flux, arm_flux), is_symmetric)


def _is_well_measured(sources: Sources, model: DiskModel) -> np.ndarray:
    is_bright = sources.height > _WELL_MEASURED_SNR * model.residual_noise
    return is_bright & (sources.hwhm > _WELL_MEASURED_HWHM)


def estimate_star_hwhm(sources: Sources, model: DiskModel) -> float:
    """Return the min HWHM, ignoring one faint source, which may be a cosmic ray; inf if none."""
    values = sources.hwhm[_is_well_measured(sources, model) & sources.is_round].tolist()
    return min(values[:_BRIGHT_SOURCE_COUNT] + sorted(values)[1:2], default=math.inf)


def _select_reference_value(clump_values: np.ndarray) -> float:
    """Return the value of rank `_REFERENCE_RANK` from the top, or 0 if there are too few clumps."""
    return np.sort(clump_values)[-_REFERENCE_RANK] if len(clump_values) >= _REFERENCE_RANK else 0


def _has_clump_color(color_excess: np.ndarray, is_clump: np.ndarray) -> np.ndarray:
    """Return which sources have the color of the brightest clumps; none if that is unknown."""
    clump_colors = color_excess[is_clump & (color_excess > 0)][:_MAX_COLOR_COUNT].tolist()
    if len(clump_colors) < _MIN_COLOR_COUNT:
        return np.zeros(len(color_excess), bool)
    ratio = color_excess / sorted(clump_colors)[len(clump_colors) // 2]
    return (ratio > 1 / _CLUMP_COLOR_TOLERANCE) & (ratio < _CLUMP_COLOR_TOLERANCE)


def _limit_mask_radii(sources: Sources, center: complex, point_hwhm: float) -> Sources:
    is_extended = sources.hwhm > _EXTENDED_WIDTH * point_hwhm
    max_radius = np.where(is_extended, _EXTENDED_MASK_RADIUS * sources.hwhm, np.inf)
    max_radius = np.minimum(max_radius, _MAX_MASK_DISTANCE * np.abs(sources.position - center))
    return sources._replace(mask_radius=np.minimum(sources.mask_radius, max_radius))


def classify_contaminants(
    sources: Sources,
    model: DiskModel,
    is_on_disk: np.ndarray,
    disk_level: np.ndarray,
    point_hwhm: float,
    colors: np.ndarray,
) -> np.ndarray:
    """Return which sources are off the disk, or are stars or neighbors projected on it.

    ``colors`` are the two rows of `measure_color_excess`, and 0 where they are unknown.
    """
    max_radius = _APERTURE_RADIUS * model.extent
    galaxy_flux = model.measure_flux(max_radius)
    fraction = sources.flux / max(galaxy_flux, 1e-9)
    height, is_bright = sources.height, fraction > _BRIGHT_FRACTION
    is_point = sources.hwhm < _STAR_WIDTH * point_hwhm
    is_clump, color_excess = is_on_disk & is_point, colors[0]
    clump_flux = _select_reference_value(sources.flux[is_clump])
    clump_height = _select_reference_value(height[is_clump])
    is_blend = is_point & (sources.hwhm > _BLEND_WIDTH * point_hwhm)
    is_blend &= _has_clump_color(colors[1], is_clump)
    factor = np.where(is_blend, _BLEND_OUTLIER_FACTOR, _OUTLIER_FACTOR)
    # A wider blend of two or three clumps has an outlier's flux, but not its height.
    is_outlier = (fraction > _OUTLIER_FRACTION) & (sources.flux > factor * clump_flux)
    is_outlier &= height > factor * clump_height
    is_outlier |= fraction > _DOMINANT_FRACTION

    smooth_disk_contrast = np.where(is_bright, _BRIGHT_STAR_CONTRAST, _SMOOTH_DISK_CONTRAST)
    min_contrast = _CLUMPY_DISK_CONTRAST if clump_flux else smooth_disk_contrast
    is_star = is_point & is_outlier & (height > min_contrast * disk_level)
    is_star &= sources.is_round | (height > _ELONGATED_STAR_CONTRAST * disk_level)
    is_blue = (color_excess > 0) & (color_excess <= _BLUE_EXCESS)
    is_star &= ~is_blue | (height > _BLUE_STAR_CONTRAST * disk_level)

    is_red = (color_excess > _COMPACT_RED_EXCESS) & (sources.hwhm < _COMPACT_WIDTH * point_hwhm)
    is_red |= (color_excess > _BRIGHT_RED_EXCESS) & is_bright & sources.is_round

    is_neighbor = is_outlier & (fraction > _OUTLIER_NEIGHBOR_FRACTION)
    is_neighbor &= height > _OUTLIER_NEIGHBOR_CONTRAST * disk_level
    is_neighbor |= (fraction > _NEIGHBOR_FRACTION) & (height > _NEIGHBOR_CONTRAST * disk_level)
    return ~is_on_disk | is_star | is_red | is_neighbor


def classify_outer_clumps(
    sources: Sources, model: DiskModel, radius: np.ndarray, point_hwhm: float
) -> np.ndarray:
    """Return which sources in the outskirts are diffuse, or resemble the clumps on the disk.

    ``radius`` is each source's semi-major axis in units of the disk's radius.
    """
    is_clump = (sources.hwhm > _COMPACT_WIDTH * point_hwhm) & (sources.height < _MAX_DIFFUSE_HEIGHT)
    is_disk_clump = (radius < 1) & (sources.hwhm < _CLUMP_WIDTH * point_hwhm)
    if clump_flux := _select_reference_value(sources.flux[is_disk_clump]):
        disk_area = np.count_nonzero(model.sampled_radius < model.extent)
        field_area = np.count_nonzero(model.sampled_radius > _FIELD_RADIUS * model.extent)
        field_count = np.count_nonzero((radius > _OUTSKIRTS_RADIUS) & (sources.flux > clump_flux))
        if field_count <= _CROWDED_DENSITY * field_area / max(int(disk_area), 1):
            is_clump |= sources.flux < _OUTLIER_FACTOR * clump_flux
    return is_clump & (radius >= 1) & (radius < _OUTSKIRTS_RADIUS)
