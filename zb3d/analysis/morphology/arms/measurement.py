"""The number, pitch angle and winding of spiral arms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable
lazy from matplotlib.axes import Axes

from zb3d.analysis.morphology.arms import logpolar, tables
from zb3d.analysis.morphology.arms.combination import (
    combine_arm_counts,
    combine_pitch_angles,
    compute_network_weight,
)
from zb3d.analysis.morphology.arms.orientation import PitchEstimate, measure_map_pitch
from zb3d.analysis.morphology.arms.ridges import Ridge, trace_ridges
from zb3d.analysis.morphology.disk_plane import PlaneProjection
from zb3d.analysis.statistics.pixels import Range, build_provenance, require_segmentation_map
from zb3d.analysis.statistics.results import Record
from zb3d.flags import Flag
from zb3d.geometry.grid import Grid
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.tracing import TRACING_GRID
from zb3d.maps.disk import Disk
from zb3d.segmentation.disk_estimation import estimate_disk
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.structure import MIN_PROBABILITY, StructureEstimate
from zb3d.segmentation.threshold import MIN_PEAK, build_peak_flags
lazy from zb3d.plotting import Canvas, plot_arms

__all__ = ["Arms", "describe_each_arm", "measure_arms"]

#: The network's estimates describe the whole galaxy. Their weight falls linearly from 1 to 0
#: between these fractions of the arms that are excluded or not covered.
_MISSING_FRACTION_RANGE = (0.1, 0.3)
#: Empirical; a structure with a lower pitch angle, in radians, is a ring.
_MIN_PITCH = math.radians(3)
#: Empirical; below this confidence the winding is ambiguous, and there is no pitch angle.
_MIN_WINDING_CONFIDENCE = 0.3
#: Empirical; a galaxy is irregular if its pitch angle has a higher relative error. The limit is
#: stricter without the network's estimates, where it must also reject the maps of armless disks.
_MAX_RELATIVE_ERROR, _MAX_RELATIVE_ERROR_WITHOUT_ESTIMATES = 0.4, 0.3
#: Empirical; the uncovered and axisymmetric fractions that set "partly_mapped" and "merged".
_MAX_MISSING_FRACTION, _MAX_AXISYMMETRIC_FRACTION = 0.1, 0.75
#: Empirical; the minimum pitch angle that guides tracing, in radians, and the non-axisymmetric
#: fraction of the peak that tracing requires.
_MIN_GUIDE_PITCH, _MIN_TRACED_LEVEL = 0.15, 0.05
#: Empirical; pixels belong to an arm within this many arm widths and above this peak fraction.
_MAX_LABEL_DISTANCE, _MIN_LABEL_LEVEL = 1.2, 0.1
#: The distinct radii of the tracing grid, and each cell's index among them.
_TRACING_RADII, _TRACING_RADIUS_INDICES = np.unique(np.abs(TRACING_GRID), return_inverse=True)


@dataclass(frozen=True)
class Arms(Record):
    """The result of `zb3d.measure_arms`. Unmeasurable values are NaN, 0 or empty."""

    #: The mean angle between the arms and a circle, in the plane of the disk; never negative.
    pitch_angle: u.Quantity
    pitch_angle_error: u.Quantity
    #: The number of rows in `arms`.
    n_arms: int
    #: The probability that the galaxy has arms; NaN for a map without the network's estimates.
    probability: float
    #: The probability of `n_arms`, given that there are arms; for none, 1 - `probability`. It is
    #: also NaN if the map alone was counted, with ``radius_range`` or large exclusions.
    n_arms_probability: float
    #: "S" if, with north up and east left, the arms wind clockwise outwards; else "Z".
    winding: str
    #: From 0, if both winding directions are equally common, to 1. It is not a probability.
    winding_confidence: float
    #: The fraction of the map's azimuthal variance that one logarithmic spiral explains.
    coherence: float
    #: The maximum of the arm map.
    peak: float
    #: From "no_arms", "weak", "ring", "ambiguous_winding", "irregular", "merged",
    #: "pitch_mismatch", "partly_mapped", "assumed_face_on" and the disk's.
    flags: tuple[str, ...]
    #: The estimates that `pitch_angle` combines, "map" and "network", and their errors.
    pitch_angles: dict[str, u.Quantity] = field(repr=False)
    pitch_angle_errors: dict[str, u.Quantity] = field(repr=False)
    #: The map against the radii of `fourier` (rows) and azimuth from 0 to 360 degrees (columns).
    log_polar: np.ndarray = field(repr=False)
    #: The azimuth, at those radii, of one logarithmic spiral of the map's pitch angle.
    ridge: u.Quantity = field(repr=False)
    #: The map and the geometry that were used.
    segmentation: SegmentationMap = field(repr=False)
    disk: Disk = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    #: The inputs of the tables, which are built on first use.
    _radii: np.ndarray = field(repr=False)
    _tracing: _Tracing = field(repr=False)

    @cached_property
    def arms(self) -> QTable:
        """A row for each ``arm``, numbered from 1, strongest first.

        It has ``radius_min``, ``radius_max``, ``azimuth_start``, ``azimuth_end``, ``length``,
        ``width``, ``pitch_angle`` and its error. ``profile_pitch`` is the pitch of five segments of
        the arm, which lie at ``profile_radius``.
        """
        tracing = self._tracing
        return tables.tabulate_arms(tracing.ridges, tracing.direction, self.disk, self.meta)

    @cached_property
    def ridges(self) -> QTable:
        """Points along each ``arm``: ``radius``, ``azimuth``, the map's ``height``, ``width``."""
        tracing = self._tracing
        return tables.tabulate_ridges(tracing.ridges, tracing.direction, self.disk, self.meta)

    @cached_property
    def fourier(self) -> QTable:
        """The map's ``mean`` and its Fourier modes at each ``radius``.

        ``amplitude``, which is relative to the mean, and ``phase`` (the azimuth of a crest) have
        orders 1 to 6 along the second axis.
        """
        radii = self._radii * self.disk.unit
        return tables.tabulate_fourier_modes(radii, self.log_polar, self.meta)

    @cached_property
    def _nearest_arm(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of the arm near each map pixel, or 0, and the nearest ridge height."""
        major, minor = self.disk.to_plane(self.segmentation.grid)
        if not self.n_arms:
            return np.zeros(major.shape, int), np.zeros(major.shape)
        rows, distances, _ = tables.find_nearest_ridge(self.ridges, major + 1j * minor)
        arm, height = (np.asarray(self.ridges[name])[rows] for name in ("arm", "height"))
        max_distances = _MAX_LABEL_DISTANCE * self.arms["width"].value[arm - 1]
        return np.where(np.abs(distances) < max_distances, arm, 0), height

    @property
    def labels(self) -> np.ndarray:
        """The number of the arm in each pixel of the map, out to half of its height; else 0."""
        arm, height = self._nearest_arm
        level = np.maximum(height / 2, _MIN_LABEL_LEVEL * self.peak)
        return np.where(self.segmentation.spiral > level, arm, 0)

    def require(self, arm: int) -> None:
        """Raise `ValueError` unless there is an arm of this number.

        Parameters
        ----------
        arm : int
            The arm's number in `arms`.
        """
        if arm not in self.arms["arm"].tolist():
            raise ValueError(f"arm must be one of {self.n_arms} arms, numbered from 1; got {arm!r}")

    def only(self, arm: int, masks: Masks | None = None) -> Masks:
        """Return masks for one arm. The other arms are excluded, so they are not interarm.

        Parameters
        ----------
        arm : int
            The arm's number in `arms`.
        masks : `zb3d.Masks`, optional
            Masks of the same map. By default, those of its default threshold.

        Returns
        -------
        masks : `zb3d.Masks`
            The masks, without the other arms.
        """
        self.require(arm)
        masks = masks or self.segmentation.threshold()
        other_arms = masks.reproject(self.segmentation).spiral & (self._nearest_arm[0] != arm)
        result = masks.excluding(other_arms, on=self.segmentation)
        result.meta["arm"] = int(arm)
        return result

    def plot(self, ax: Canvas | None = None) -> Axes:
        """Plot the traced arms; see `zb3d.plotting.plot_arms`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            The target axes or figure. By default, a new figure.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_arms(self, ax=ax)


def measure_arms(
    seg: SegmentationMap,
    disk: Disk | None = None,
    *,
    radius_range: Range | None = None,
    min_peak: float = MIN_PEAK,
) -> Arms:
    """Trace the arms in a probability map, and measure their number, pitch angle and winding.

    The map is deprojected. Its pitch angle is the mean of the local pitch angle over all arm
    pixels, weighted by length and ridge strength, and its number of arms is the number that cross
    a circle. A predicted map also has the network's estimates, which decide whether there are
    arms; their number and pitch angle are combined with the map's. That many of the strongest
    ridges are then traced, each until it fades or meets another.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap`
        The map. Without a WCS, north is up and east is left.
    disk : `zb3d.Disk`, optional
        By default it is measured from the map's RGB image; without one, the galaxy is assumed to
        be face-on and centered, and is flagged. Winding does not depend on the inclination.
    radius_range : (inner, outer), optional
        In arcsec (or pixels). By default, the radial extent of the arms. With a range, the number
        of arms and the pitch angle come from the map alone.
    min_peak : float, optional
        A map with a lower peak has no arms.

    Returns
    -------
    arms : `Arms`
        The errors include the scatter of the local pitch angle, the disagreement between the
        estimates, and the error of a measured disk.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, n_arms=3, pitch_angle=20, winding="S", irregularity=0)
    >>> arms = zb3d.measure_arms(galaxy.segmentation, galaxy.disk)
    >>> print(arms.n_arms, arms.winding, arms.pitch_angle.round())
    3 S 20.0 deg
    """
    require_segmentation_map(seg)
    spiral = seg.usable("spiral")
    peak = float(np.fmax.reduce(spiral, axis=None, initial=0))
    flags = build_peak_flags(peak, min_peak, Flag.NO_ARMS, Flag.WEAK)
    structure = seg.metadata.structure
    probability = structure.compute_arm_probability(peak) if structure else math.nan
    if probability < MIN_PROBABILITY and Flag.NO_ARMS not in flags:
        flags.append(Flag.NO_ARMS)
    disk = disk or estimate_disk(seg)
    if disk is None:
        flags.append(Flag.ASSUMED_FACE_ON)
        disk = Disk.face_on(seg.grid)
    flags += [f"disk_{flag}" for flag in disk.flags]
    meta = build_provenance(None, seg, disk)
    radii, log_polar = np.empty(0), np.empty((0, logpolar.AZIMUTH_COUNT))
    if Flag.NO_ARMS not in flags:
        radii, log_polar = logpolar.resample_log_polar(spiral, peak, seg.grid, disk, radius_range)
    is_missing = np.isnan(log_polar)
    missing_fraction = np.count_nonzero(is_missing) / max(log_polar.size, 1)
    flags += [Flag.PARTLY_MAPPED] if missing_fraction > _MAX_MISSING_FRACTION else []
    filled = np.where(is_missing, 0, log_polar) if missing_fraction else log_polar
    coverage = 1.0 if radius_range is None else 0.0
    if coverage and structure and log_polar.size:
        coverage = _compute_coverage_weight(spiral, seg.spiral, missing_fraction)
    applicable = structure if coverage else None
    arm_map = _ArmMap(spiral, seg.grid, peak, radii, filled.astype(np.float32), is_missing)
    tracing = _trace_arms(arm_map, disk, applicable)
    arm_count = len(tracing.ridges)
    sources = {"map": tracing.pitch if arm_count else PitchEstimate(), "network": PitchEstimate()}
    pitch, is_mismatch = sources["map"], False
    if applicable and arm_count:
        sources["network"] = _get_network_pitch(applicable)
        weight = coverage * compute_network_weight(applicable, disk)
        pitch, is_mismatch = combine_pitch_angles(sources["map"], sources["network"], weight)
    shape_flags = _build_shape_flags(tracing, pitch, filled, structure)
    flags += [flag for flag in shape_flags if flag not in flags]
    flags += [Flag.PITCH_MISMATCH] * is_mismatch
    coherence, crest = math.nan, np.full_like(radii, np.nan)
    if arm_count:
        modes, signed_pitch = (
            logpolar.compute_modes(filled),
            tracing.direction * tracing.pitch.value,
        )
        coherence, crest = logpolar.measure_spiral_coherence(radii, modes, signed_pitch, arm_count)
    return Arms(
        pitch_angle=math.degrees(pitch.value) * u.deg,
        pitch_angle_error=math.degrees(pitch.error) * u.deg,
        n_arms=arm_count,
        probability=probability,
        n_arms_probability=(1 - probability, *tracing.count_probabilities)[arm_count]
        if applicable
        else math.nan,
        winding={0: "", 1: "Z", -1: "S"}[tracing.direction],
        winding_confidence=tracing.confidence,
        coherence=coherence,
        peak=peak,
        flags=tuple(map(str, flags)),
        pitch_angles={key: math.degrees(value) * u.deg for key, (value, _) in sources.items()},
        pitch_angle_errors={
            key: math.degrees(error) * u.deg for key, (_, error) in sources.items()
        },
        log_polar=log_polar,
        ridge=np.degrees(crest) * u.deg,
        segmentation=seg,
        disk=disk,
        meta=meta,
        _radii=radii,
        _tracing=tracing,
    )


def describe_each_arm(arms: Arms) -> dict[str, np.ndarray]:
    """Return the sizes and pitch angles of `Arms.arms` in `Disk.unit` and degrees, as numbers."""
    return tables.compute_arm_columns(arms._tracing.ridges, arms.disk)


def _compute_coverage_weight(usable: np.ndarray, spiral: np.ndarray, uncovered: float) -> float:
    """Return the weight of whole-galaxy estimates, which is 0 if much of the arms is missing."""
    excluded = 0 if usable is spiral else 1 - np.fmax(usable, 0).sum() / np.fmax(spiral, 0).sum()
    return float(np.interp(max(excluded, uncovered), _MISSING_FRACTION_RANGE, (1, 0)))


def _get_network_pitch(structure: StructureEstimate) -> PitchEstimate:
    return PitchEstimate(*map(math.radians, (structure.pitch_angle, structure.pitch_angle_error)))


class _ArmMap(NamedTuple):
    """The arm map on its own grid, and on the log-polar grid with zero where it is missing."""

    pixels: np.ndarray
    grid: Grid
    peak: float
    radii: np.ndarray
    polar: np.ndarray
    is_missing: np.ndarray


class _Tracing(NamedTuple):
    """The arms' ridges in the disk's unit, mirrored if ``direction`` is -1."""

    direction: int = 0
    confidence: float = math.nan
    pitch: PitchEstimate = PitchEstimate()
    ridges: Sequence[Ridge] = ()
    is_merged: bool = False
    #: Of 1, 2, ... arms; empty without the network's estimates.
    count_probabilities: Sequence[float] = ()


def _build_tracing_image(
    arm_map: _ArmMap, disk: Disk, floor: np.ndarray, direction: int
) -> np.ndarray:
    """Return the map's excess over ``floor`` on `TRACING_GRID`, mirrored if ``direction`` is -1."""
    radii = arm_map.radii
    projection = PlaneProjection(arm_map.grid, disk, radii[-1])
    image = projection.sample_image(arm_map.pixels, TRACING_GRID, radii[-1])
    floor = smooth_gaussian(floor[None], (0, 1))[0]
    # An infinite floor sets the region inside the innermost radius to zero.
    profile = np.interp(radii[-1] * _TRACING_RADII, radii, floor, left=np.inf)
    image -= profile.take(_TRACING_RADIUS_INDICES)
    return np.fmax(image[::direction].astype(np.float32), 0)


def _trace_arms(arm_map: _ArmMap, disk: Disk, structure: StructureEstimate | None) -> _Tracing:
    """Subtract the arm map's axisymmetric component, measure its pitch, and trace its ridges."""
    radii, polar = arm_map.radii, arm_map.polar
    if not polar.any():
        return _Tracing()
    is_interior = logpolar.select_interior(arm_map.is_missing)
    direction, confidence = logpolar.measure_winding(radii, polar, is_interior)
    # The axisymmetric component is the 5th percentile at each radius.
    floor = np.sort(polar)[:, logpolar.AZIMUTH_COUNT // 20]
    residual = (polar - floor[:, None]).clip(0)
    if confidence < _MIN_WINDING_CONFIDENCE or residual.max() <= _MIN_TRACED_LEVEL * arm_map.peak:
        return _Tracing(direction, confidence)
    elongation_error = disk.axis_ratio_error / disk.axis_ratio
    pitch = measure_map_pitch(radii, residual, is_interior, direction, elongation_error)
    if not pitch.value >= _MIN_PITCH:
        return _Tracing(direction, confidence, pitch)
    image = _build_tracing_image(arm_map, disk, floor, direction)
    evidence = logpolar.measure_arm_evidence(polar, direction)
    probabilities = combine_arm_counts(evidence, structure).tolist() if structure else []
    arm_count = 1 + int(np.argmax(probabilities) if structure else np.sum(evidence > 0))
    ridges = trace_ridges(image, max(pitch.value, _MIN_GUIDE_PITCH), arm_count)
    is_merged = floor @ radii**2 > _MAX_AXISYMMETRIC_FRACTION * (polar.mean(axis=1) @ radii**2)
    is_merged |= len(ridges) == 1 and ridges[0].find_bridge() is not None
    ridges = [ridge.scale_lengths(radii[-1]) for ridge in ridges]
    return _Tracing(direction, confidence, pitch, ridges, is_merged, probabilities)


def _build_shape_flags(
    tracing: _Tracing, pitch: PitchEstimate, polar: np.ndarray, structure: StructureEstimate | None
) -> list[Flag]:
    is_empty, is_ambiguous = not polar.any(), tracing.confidence < _MIN_WINDING_CONFIDENCE
    is_circular = tracing.pitch.value < _MIN_PITCH
    if structure:
        has_ring = structure.ring_probability >= MIN_PROBABILITY
        max_relative_error = _MAX_RELATIVE_ERROR
    else:
        has_ring = is_circular or (not is_empty and logpolar.has_ring(polar))
        max_relative_error = _MAX_RELATIVE_ERROR_WITHOUT_ESTIMATES
    is_explained = is_empty or is_ambiguous or (is_circular and has_ring)
    conditions = {
        Flag.NO_ARMS: is_empty,
        Flag.MERGED: tracing.is_merged and tracing.ridges,
        Flag.AMBIGUOUS_WINDING: is_ambiguous,
        Flag.RING: has_ring,
        Flag.IRREGULAR: pitch.error > max_relative_error * pitch.value
        or not (tracing.ridges or is_explained),
    }
    return [flag for flag, is_set in conditions.items() if is_set]
