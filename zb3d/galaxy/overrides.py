"""The application of manual corrections to a galaxy's framing, masks and disk."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from astropy import units as u
from scipy import ndimage

from zb3d.analysis.statistics.disk_pixels import get_pixel_size
from zb3d.analysis.statistics.pixels import convert_to_skymap
from zb3d.exceptions import MeasurementError
from zb3d.formats.tables.overrides import Overrides
from zb3d.galaxy.disk_resolution import (
    build_shape_arguments,
    constrain_cutout,
    mask_rgb_flux,
    resolve_disk,
)
from zb3d.galaxy.inputs import GalaxyInputs
from zb3d.geometry.grid import Grid, radec_to_vector
from zb3d.geometry.polar import Point
from zb3d.kernels.petrosian import compute_growth_curve, find_enclosing_radius, sum_annuli
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.exclusions import Exclusion, convert_circles, rasterize_regions
from zb3d.segmentation.framing import PAPER_ZOOM
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage
from zb3d.segmentation.threshold import MASK_CLASSES, parse_rules

__all__ = [
    "apply_circles",
    "center_rgb_image",
    "locate_center",
    "merge_threshold",
    "replace_planes",
    "resolve_corrected_disk",
    "select_field_of_view",
    "undo_centering",
]

#: The typical side of a predicted map in units of R90, and the range that needs no reframing.
_MAP_SIDE, _MIN_MAP_SIDE, _MAX_MAP_SIDE = 3.2, 2.0, 6.4
_THRESHOLD_KINDS = ("percentile", "max_fraction", "level")


def locate_center(overrides: Overrides, grid: Grid) -> Point | None:
    """Return the corrected center in the pixels of the galaxy's image, or None."""
    if overrides.ra is not None and overrides.dec is not None:
        grid.require_wcs("the image, whose center is corrected with ra and dec instead of x and y,")
        x, y = map(float, grid.vector_to_pixel(radec_to_vector(overrides.ra, overrides.dec)))
    elif overrides.x is not None and overrides.y is not None:
        x, y = overrides.x, overrides.y
    else:
        return None
    if not (0 <= x <= grid.shape[1] - 1 and 0 <= y <= grid.shape[0] - 1):
        raise ValueError(
            f"the corrected center must be inside shape {grid.shape}, got x={x:.1f}, y={y:.1f}"
        )
    return x, y


def center_rgb_image(image: RGBImage, center: Point | None) -> tuple[RGBImage, tuple[int, int]]:
    """Return an image shifted to have ``center`` at its center, and that shift in (row, column)."""
    if center is None:
        return image, (0, 0)
    dx, dy = np.rint(np.subtract(image.grid.center_pixel, center)).astype(int).tolist()
    background = float(np.median(image.pixels))
    pixels = ndimage.shift(image.pixels, (dy, dx, 0), order=0, cval=background)
    return replace(image, pixels=pixels), (dy, dx)


def undo_centering(
    segmentation: SegmentationMap, centered: RGBImage, image: RGBImage, shift: tuple[int, int]
) -> SegmentationMap:
    """Return a map that was predicted from ``centered`` on the pixels of ``image``."""
    if shift == (0, 0):
        return segmentation
    adopted = centered.adopt_segmentation(segmentation)
    planes = {
        name: ndimage.shift(plane, np.negative(shift), order=0, cval=np.nan)
        for name, plane in adopted.planes.items()
    }
    return SegmentationMap(**planes, wcs=image.grid, image=image.pixels, meta=adopted.meta)


def select_field_of_view(overrides: Overrides, predicted: SegmentationMap) -> u.Quantity | None:
    """Return a field of view that fits a corrected R90, or None if the predicted map does."""
    grid = predicted.grid
    if overrides.r90 is None:
        return None
    side = math.sqrt(np.isfinite(predicted.spiral).sum()) * grid.scale
    if _MIN_MAP_SIDE <= side / overrides.r90 <= _MAX_MAP_SIDE:
        return None
    return _MAP_SIDE * overrides.r90 / PAPER_ZOOM * (u.arcsec if grid.has_wcs else u.pix)


def replace_planes(segmentation: SegmentationMap, **planes: np.ndarray) -> SegmentationMap:
    """Return a map that has other values in some planes, and the same exclusions."""
    all_planes: dict[str, Any] = segmentation.planes | planes
    result = SegmentationMap(
        **all_planes, wcs=segmentation.grid, image=segmentation.image, meta=segmentation.meta
    )
    result._exclusions = segmentation._exclusions
    return result


def apply_circles(
    overrides: Overrides, segmentation: SegmentationMap, cutout: Cutout | None
) -> tuple[SegmentationMap, np.ndarray | None]:
    """Return the map with the circles applied, and the excluded pixels of the cutout or map."""
    grid, excluded = (cutout or segmentation).grid, None
    if overrides.restore and (star := segmentation.star) is not None:
        circles = Exclusion(convert_circles(overrides.restore, grid), grid, allow_pixel_file=True)
        star = np.where(circles.build_mask(segmentation.grid), 0, star)
        segmentation = replace_planes(segmentation, star=star)
    if overrides.exclude:
        regions = convert_circles(overrides.exclude, grid)
        segmentation = segmentation.excluding(regions, on=grid)
        excluded = segmentation._exclusions[-1].build_mask(grid)
    return segmentation, excluded


def merge_threshold(overrides: Overrides, threshold: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments of `SegmentationMap.threshold`, with the corrected classes replaced."""
    if overrides.threshold is None:
        return threshold
    kind, values = overrides.threshold
    rules = parse_rules(**{key: threshold[key] for key in _THRESHOLD_KINDS if key in threshold})
    rules |= parse_rules(**{kind: values * len(MASK_CLASSES) if len(values) == 1 else values})
    merged = {key: value for key, value in threshold.items() if key not in _THRESHOLD_KINDS}
    for name, rule in rules.items():
        rule_kind, value = rule or (kind, None)
        merged.setdefault(rule_kind, {})[name] = value
    return merged


def resolve_corrected_disk(
    inputs: GalaxyInputs,
    segmentation: SegmentationMap,
    cutout: Cutout | None,
    rgb_image: RGBImage | None,
) -> tuple[Disk, Cutout | None]:
    """Return the corrected disk, and the cutout whose preprocessing adopts the corrections."""
    overrides, grid = inputs.overrides, (cutout or segmentation).grid
    center = locate_center(overrides, grid)
    values = {} if center is None else _describe_center(center, grid)
    if cutout is not None:
        regions = convert_circles(overrides.restore, grid)
        restored = rasterize_regions(regions, grid) if regions else None
        cutout = constrain_cutout(cutout, center, {}, restored=restored)

    def resolve_with_fixed(fixed: dict[str, float]) -> Disk:
        try:
            return resolve_disk(inputs, segmentation, rgb_image or cutout, fixed)
        except MeasurementError:
            if overrides.r90 is None:
                raise
            # With a known size, the galaxy need not be detected.
            return resolve_disk(inputs, segmentation, None, fixed | {"r90": overrides.r90})

    if overrides.has_shape:
        is_partial = overrides.axis_ratio != 1 and None in _get_shape(overrides)
        values |= _complete_shape(overrides, resolve_with_fixed(values) if is_partial else None)
    changes = build_shape_arguments(values)
    cutout = cutout and constrain_cutout(cutout, center, changes)
    disk = resolve_with_fixed(values)
    if center is not None:
        changes["center"] = Disk.face_on(grid, center).center if disk.on_sky else center
    disk = disk.replace(**changes) if changes else disk
    if overrides.r50 is not None or overrides.r90 is not None:
        image = None if rgb_image is None else mask_rgb_flux(rgb_image, segmentation)
        disk = _replace_radii(inputs, disk, image if cutout is None else cutout.luminance())
    return disk, cutout


def _describe_center(center: Point, grid: Grid) -> dict[str, float]:
    values = Disk.face_on(grid, center).describe()
    return {key: values[key] for key in (("ra", "dec") if grid.has_wcs else ("x", "y"))}


def _get_shape(overrides: Overrides) -> tuple[float | None, float | None]:
    return overrides.axis_ratio, overrides.position_angle


def _complete_shape(overrides: Overrides, uncorrected: Disk | None) -> dict[str, float]:
    """Return the corrected shape. A parameter that is not corrected is that of ``uncorrected``."""
    axis_ratio, angle = _get_shape(overrides)
    if uncorrected is None:
        return {"axis_ratio": axis_ratio or 1.0, "position_angle": angle or 0.0}
    if uncorrected.axis_ratio == 1:
        raise ValueError(
            "a circular disk's correction requires both axis_ratio and position_angle, got "
            f"{axis_ratio} and {angle}"
        )
    return {
        "axis_ratio": axis_ratio or uncorrected.axis_ratio,
        "position_angle": float(uncorrected.position_angle.value) if angle is None else angle,
    }


def _replace_radii(inputs: GalaxyInputs, disk: Disk, image: SkyMap | None) -> Disk:
    """Return the disk with the corrected radii. A measured R50 follows from a corrected R90."""
    r50, r90 = inputs.overrides.r50, inputs.overrides.r90
    if r90 is None:
        return disk.replace(r50=r50 * disk.unit)
    supplied = None if inputs.measure_disk else inputs.disk
    if isinstance(supplied, Disk):
        supplied = supplied.describe()
    is_supplied = not {"r50", "circular_r50"}.isdisjoint(supplied or ())
    if r50 is None and disk.r50 is not None and (is_supplied or image is None):
        r50 = float(disk.r50.value) if disk.r50.value < r90 else None
    if r50 is None and image is not None:
        r50 = _measure_r50(convert_to_skymap(image, disk), disk, r90)
    return disk.replace(r50=r50 and r50 * disk.unit, r90=r90 * disk.unit)


def _measure_r50(image: SkyMap, disk: Disk, r90: float) -> float | None:
    """Return the radius that encloses 50/90 of the flux within ``r90``, or None without flux."""
    pixel_size = get_pixel_size(image.grid, disk)
    radius = np.hypot(*disk.to_plane(image.grid)) / pixel_size
    is_inside = radius < r90 / pixel_size
    annuli = sum_annuli(*(x[None, is_inside].astype(np.float32) for x in (image.filled(), radius)))
    growth = compute_growth_curve(annuli, 0, disk.axis_ratio)
    if not (total := growth.max(initial=0)) > 0:
        return None
    return find_enclosing_radius(growth, total * 50 / 90) * pixel_size
