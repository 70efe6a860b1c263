"""The steps that locate a bar and combine the estimates of its length."""

import cmath
import math
import statistics
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from zb3d.analysis.morphology.bar import outline
from zb3d.analysis.morphology.bar.detection import detect_bar
from zb3d.analysis.morphology.bar.outline import BarShape
from zb3d.analysis.morphology.bar.photometry import BarPhotometry, measure_bar_photometry
from zb3d.analysis.morphology.bar.search import BarCandidate
from zb3d.analysis.morphology.disk_image import DiskImage
from zb3d.analysis.morphology.disk_plane import list_variant_transforms
from zb3d.exceptions import MeasurementError
from zb3d.flags import Flag
from zb3d.geometry.grid import Grid
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.disk_estimation import estimate_flux
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.structure import StructureEstimate
from zb3d.segmentation.threshold import has_feature

__all__ = ["BarFit", "add_photometry", "apply_photometric_length", "build_disk_image", "locate_bar"]

#: Empirical; the axis ratio that sets "round", and the offset in lengths that sets "off_center".
_MAX_AXIS_RATIO, _MAX_CENTER_OFFSET = 0.7, 0.3
#: Empirical; the minimum relative error of a photometric length, with and without a map's outline.
_MIN_LENGTH_ERROR, _MIN_ISOPHOTE_LENGTH_ERROR = 0.1, 0.15
#: Empirical; in degrees, the minimum error of a position angle, that from isophotes, and that of
#: an outline that is round on the sky.
_MIN_ANGLE_ERROR, _ISOPHOTE_ANGLE_ERROR, _ROUND_MASK_ANGLE_ERROR = 1.2, 5, 12
#: Empirical; "blend" is the fitted radius, clipped to within this factor of all estimates' median.
_BLEND_FACTOR = 1.03


@dataclass
class BarFit:
    """The intermediate results of `measure_bar`. Shapes are in the unit of ``grid``."""

    segmentation: SegmentationMap | None
    grid: Grid
    disk: Disk | None
    candidate: BarCandidate | None
    peak: float = math.nan
    probability: float = math.nan
    flags: list[str] = field(default_factory=list)
    outline: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    projected: BarShape = field(default_factory=BarShape)
    deprojected: BarShape = field(default_factory=BarShape)
    photometry: BarPhotometry | None = None
    #: The bar's deprojected radius by each of `LENGTH_DEFINITIONS`, in the disk's unit.
    bar_radii: dict[str, float] = field(default_factory=dict)

    @property
    def evidence(self) -> float:
        """`Bar.light_evidence`."""
        return self.candidate.evidence if self.candidate else math.nan

    @cached_property
    def structure(self) -> StructureEstimate | None:
        """The network's estimates, if it predicted the map."""
        return self.segmentation.metadata.structure if self.segmentation else None

    @property
    def disk_unit_length(self) -> float:
        """One `Disk.unit` in the unit of ``grid``."""
        return outline.get_disk_unit_length(self.grid, self.disk) if self.disk else 1.0

    def project_azimuth(self, azimuth: float) -> np.ndarray:
        """Return the offset in pixels of one `Disk.unit` at ``azimuth`` radians in the disk."""
        assert self.disk is not None
        tip = self.disk.to_pixels(self.grid, math.cos(azimuth), math.sin(azimuth))
        return np.subtract(tip, self.disk.center_on(self.grid))

    def list_independent_radii(self, azimuth: float) -> list[float]:
        """Return the deprojected radii of the search and of the network, in the disk's unit."""
        radii = [self.candidate.radius] if self.candidate else []
        if (structure := self.structure) is not None and structure.bar_radius > 0:
            projected_unit = math.hypot(*self.grid.jacobian @ self.project_azimuth(azimuth))
            radii.append(structure.bar_radius / projected_unit)
        return radii


def build_disk_image(
    segmentation: SegmentationMap | None, image: SkyMap | None, disk: Disk | None
) -> DiskImage | None:
    """Return ``image``, or else the map's RGB image; None if there is no galaxy to search."""
    if image is None and segmentation is not None and segmentation.image is not None:
        image = estimate_flux(segmentation)
    try:
        return None if image is None or disk is None else DiskImage(image, disk)
    except MeasurementError:  # The disk has no radii, and the image shows no galaxy.
        return None


def locate_bar(fit: BarFit, min_peak: float, use_hulls: bool, has_bar: bool | None = None) -> bool:
    """Return whether there is a bar, and measure the best outline of it or of a rejected one."""
    is_in_map = False
    if fit.segmentation is not None:
        fit.peak = float(np.fmax.reduce(fit.segmentation.usable("bar"), axis=None, initial=0))
        is_in_map = has_feature(fit.peak, min_peak)
    if has_bar is None:
        has_bar, fit.probability = detect_bar(fit.peak, fit.structure, fit.evidence, min_peak)
    else:
        fit.probability = float(has_bar)
    if not has_bar:
        fit.flags.append(Flag.NO_BAR)
    if has_feature(fit.peak, 0) and not has_feature(fit.peak):
        fit.flags.append(Flag.WEAK)
    if is_in_map:
        _measure_map_outline(fit, use_hulls)
    lacks_axis = fit.projected.length > 0 and math.isnan(fit.deprojected.angle)
    if fit.candidate is None:
        if has_bar and not is_in_map:
            _apply_network_length(fit)
    elif (has_bar or fit.segmentation is None) and (lacks_axis or not is_in_map):
        _measure_isophote_outline(fit, fit.candidate)
        fit.flags += [Flag.LIGHT_ONLY] if has_bar else []
    elif not has_bar and is_in_map and fit.evidence < 0:
        fit.flags.append(fit.candidate.alternative)
    if fit.disk is not None and len(fit.outline):
        fit.flags += [f"disk_{flag}" for flag in fit.disk.flags]
    return has_bar


def _measure_shapes(fit: BarFit, outlines: list[np.ndarray], use_hulls: bool) -> None:
    """Set the outline, and its shapes on the sky and in the disk plane."""
    fit.outline, grid = outlines[0], fit.grid
    # With north as the first axis, angles run from north through east.
    offsets = [points @ grid.jacobian[::-1].T for points in outlines]
    fit.projected = outline.measure_shape(offsets, use_hulls, grid.scale)
    if fit.disk is not None:
        fit.deprojected, offset = outline.deproject_shape(outlines, use_hulls, grid, fit.disk)
        if offset > _MAX_CENTER_OFFSET * fit.deprojected.length:
            fit.flags.append(Flag.OFF_CENTER)


def _is_truncated(points: np.ndarray, plane: np.ndarray) -> bool:
    """Return whether a pixel of the (x, y) ``points`` touches a NaN or the edge of ``plane``."""
    x, y = np.rint(points).astype(int).T[..., None] + np.arange(-1, 2)
    if min(x.min(), y.min()) < 0 or x.max() >= plane.shape[1] or y.max() >= plane.shape[0]:
        return True
    return bool(np.isnan(plane[y[:, :, None], x[:, None]]).any())


def _measure_map_outline(fit: BarFit, use_hulls: bool) -> None:
    """Measure the bar in the probability map alone."""
    assert fit.segmentation is not None
    plane = fit.segmentation.usable("bar")
    outlines, flags = (
        outline.trace_hulls(fit.segmentation) if use_hulls else outline.trace_contours(plane)
    )
    fit.flags += flags
    if not outlines:
        return
    _measure_shapes(fit, outlines, use_hulls)
    if np.fmax(fit.projected.axis_ratio, fit.deprojected.axis_ratio) > _MAX_AXIS_RATIO:
        fit.flags.append(Flag.ROUND)
    if _is_truncated(fit.outline, plane):
        fit.flags.append(Flag.TRUNCATED)
        fit.projected = BarShape(angle=fit.projected.angle, angle_error=fit.projected.angle_error)
        fit.deprojected = BarShape(angle=fit.deprojected.angle)


def _measure_isophote_outline(fit: BarFit, candidate: BarCandidate) -> None:
    """Measure the bar as the ellipse that the search found, sized with the network's help."""
    assert fit.disk is not None
    azimuth = candidate.azimuth
    axis = cmath.rect(_compute_log_median(fit.list_independent_radii(azimuth)), azimuth)
    outlines = outline.build_ellipse_outlines(axis, candidate.axis_ratio, fit.grid, fit.disk)
    _measure_shapes(fit, outlines, use_hulls=False)
    fit.deprojected.angle = math.degrees(azimuth)
    fit.projected.angle_error = math.hypot(fit.projected.angle_error, _ISOPHOTE_ANGLE_ERROR)


def _apply_network_length(fit: BarFit) -> None:
    """Give a bar that neither the map nor an image outlines the network's projected length."""
    if (structure := fit.structure) is not None:
        length, error = 2 * structure.bar_radius, 2 * structure.bar_radius_error
        fit.projected = BarShape(length=length, length_error=error)
    fit.flags += [] if Flag.WEAK in fit.flags else [Flag.WEAK]


def add_photometry(fit: BarFit, image: DiskImage) -> None:
    """Measure the image around the outline, if there is one."""
    radius, angle = fit.deprojected.length / 2 / fit.disk_unit_length, fit.deprojected.angle
    if fit.candidate is not None and math.isnan(angle):
        angle = math.degrees(fit.candidate.azimuth)
    if radius > 0 and not math.isnan(angle):
        fit.photometry = measure_bar_photometry(
            image, fit.segmentation, radius, math.radians(angle)
        )
    if fit.photometry is None and (radius > 0 or fit.candidate is None):
        fit.flags.append(Flag.MISSING_DATA)


def _list_log_radii(radii: list[float]) -> list[float]:
    return [math.log(radius) for radius in radii if radius > 0]


def _compute_log_median(radii: list[float]) -> float:
    return math.exp(statistics.median(_list_log_radii(radii) or [math.nan]))


def apply_photometric_length(fit: BarFit, photometry: BarPhotometry, length: str) -> None:
    """Replace the outline's length with the photometric length selected by ``length``."""
    assert fit.disk is not None
    projected, deprojected, azimuth = fit.projected, fit.deprojected, photometry.azimuth
    estimates = [photometry.bar_radii["fit"], *fit.list_independent_radii(azimuth)]
    mask_radius = math.nan
    if Flag.LIGHT_ONLY not in fit.flags:
        estimates.append(mask_radius := deprojected.length / 2 / fit.disk_unit_length)
    fit.bar_radii = photometry.bar_radii | {"mask": mask_radius}
    median = _compute_log_median(estimates)
    limits = median / _BLEND_FACTOR, median * _BLEND_FACTOR
    fit.bar_radii["blend"] = float(np.clip(photometry.bar_radii["fit"], *limits))
    radius, offset = fit.bar_radii[length], fit.project_azimuth(azimuth)
    min_error = _MIN_ISOPHOTE_LENGTH_ERROR if math.isnan(mask_radius) else _MIN_LENGTH_ERROR
    relative_error = math.hypot(min_error, np.std(_list_log_radii([*estimates, radius])) / 2)
    tip = math.cos(azimuth), math.sin(azimuth)
    changes = [math.hypot(*transform @ tip) - 1 for transform in list_variant_transforms(fit.disk)]
    east, north = fit.grid.jacobian @ offset
    foreshortening = math.hypot(east, north) / fit.disk_unit_length
    if Flag.LIGHT_ONLY in fit.flags:  # An isophote is too wide to project as a line.
        foreshortening = projected.length / deprojected.length
    deprojected.length = 2 * radius * fit.disk_unit_length
    projected.length = deprojected.length * foreshortening
    if math.isnan(projected.angle):
        projected.angle = math.degrees(math.atan2(east, north)) % 180
        projected.angle_error = _ROUND_MASK_ANGLE_ERROR
    projected.angle_error = math.hypot(projected.angle_error, _MIN_ANGLE_ERROR)
    projected.length_error = relative_error * projected.length
    deprojected.length_error = math.hypot(relative_error, *changes) * deprojected.length
