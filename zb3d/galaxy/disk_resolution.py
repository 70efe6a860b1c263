"""A galaxy's disk, from its arguments, its catalogue row, its image or an IFU header."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from astropy import units as u

from zb3d.exceptions import MeasurementError
from zb3d.galaxy.inputs import GalaxyInputs
from zb3d.geometry.grid import radec_to_vector
from zb3d.geometry.polar import Point
from zb3d.maps.bands import BandSet
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.disk_estimation import estimate_disk, estimate_flux, refine_disk_shape
from zb3d.segmentation.exclusions import build_exclusion_mask
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage

__all__ = ["build_shape_arguments", "constrain_cutout", "mask_rgb_flux", "resolve_disk"]

#: How to locate a galaxy that was not detected, by whether its image has a WCS.
_CENTER_HINTS = frozendict(
    {
        True: "supply its position with `center=` (--center), or as ra and dec in `overrides`",
        False: "supply x and y in `overrides`, since `center=` (--center) requires a WCS",
    }
)


def resolve_disk(
    inputs: GalaxyInputs,
    segmentation: SegmentationMap,
    cutout: Cutout | RGBImage | None,
    corrected: Mapping[str, float] = frozendict(),
) -> Disk:
    """Return the disk. Precedence: argument, catalogue, measurement of the cutout, IFU header.

    ``corrected`` holds values that replace a catalogue's, and are fixed in any measurement.
    """
    if isinstance(inputs.disk, Disk) and not inputs.measure_disk:
        disk = inputs.disk
    else:
        image = mask_rgb_flux(cutout, segmentation) if isinstance(cutout, RGBImage) else cutout
        resolve = _resolve_sky_disk if segmentation.grid.has_wcs else _resolve_pixel_disk
        disk = resolve(inputs, segmentation, image, corrected)
    return disk if inputs.redshift is None else disk.replace(redshift=inputs.redshift)


def mask_rgb_flux(image: RGBImage, segmentation: SegmentationMap) -> SkyMap:
    """Return the approximate flux of an image, masked where the map on its pixels is excluded."""
    excluded = build_exclusion_mask(segmentation._exclusions, segmentation.grid)
    return SkyMap(image.flux, mask=excluded)


def build_shape_arguments(values: Mapping[str, float]) -> dict[str, Any]:
    """Return the shape in ``values`` as arguments of `Disk`; none without an axis ratio."""
    if "axis_ratio" not in values:
        return {}
    angle = values.get("position_angle", 0) * u.deg
    return {"axis_ratio": values["axis_ratio"], "position_angle": angle}


def constrain_cutout(
    cutout: Cutout, center: Point | None, shape: Mapping[str, Any], **constraints: Any
) -> Cutout:
    """Return a cutout whose preprocessing has these values fixed, besides those it has already."""
    current, grid = cutout.band_set.constraints, cutout.grid
    constraints["center"] = center
    if shape:
        pixel = center or grid.center_pixel
        constraints["elongation"] = Disk((0, 0), **shape)._compute_pixel_elongation(grid, pixel)
    added = {k: v for k, v in constraints.items() if v is not None and getattr(current, k) is None}
    if not added:
        return cutout
    constrained = cutout.with_bands(dict(cutout.band_set))
    constrained._bands = BandSet(cutout.band_set, replace(current, **added))
    return constrained


def _measure_disk(
    image: Cutout | SkyMap, start: Point | None, is_center_fixed: bool, shape: Mapping[str, Any]
) -> Disk:
    """Measure the galaxy near ``start``, with the preprocessing that its analyses will use."""
    center = start if is_center_fixed else None
    try:
        if isinstance(image, Cutout) and image.band_set.constraints:
            disk = Disk.measure(constrain_cutout(image, center, shape), near=start)
            return disk.replace(**shape) if shape else disk
        return Disk.measure(image, center=center, near=start, **shape)
    except MeasurementError as error:
        if is_center_fixed:
            raise
        hint = _CENTER_HINTS[image.grid.has_wcs]
        raise MeasurementError(f"{error}; if it is elsewhere in the image, {hint}") from None


def _collect_disk_values(inputs: GalaxyInputs) -> tuple[dict[str, float], bool]:
    """Return the disk parameters that are not to be measured, and whether a user supplied them."""
    values = dict(inputs.disk) if isinstance(inputs.disk, Mapping) else {}
    if inputs.center is not None:
        center = inputs.center.icrs
        values |= {"ra": float(center.ra.deg), "dec": float(center.dec.deg)}
    if inputs.measure_disk:
        values = {key: value for key, value in values.items() if key == "redshift"}
    return values, inputs.center is not None or isinstance(inputs.disk, dict)


def _resolve_pixel_disk(
    inputs: GalaxyInputs,
    segmentation: SegmentationMap,
    image: Cutout | SkyMap | None,
    corrected: Mapping[str, float],
) -> Disk:
    """Measure a disk in pixels, with any supplied center, shape and redshift fixed."""
    values, is_user_supplied = _collect_disk_values(inputs)
    needs_wcs = values.keys() - {"axis_ratio", "position_angle", "redshift"}
    # Only a catalogue's position and radii are ignored, and only for a JPEG or PNG image.
    if needs_wcs and (is_user_supplied or not isinstance(inputs.cutout, RGBImage)):
        source = segmentation.metadata.source or segmentation.meta.get("input", "the image")
        segmentation.grid.require_wcs(source)
    shape = build_shape_arguments({**values, **corrected})
    center = (corrected["x"], corrected["y"]) if "x" in corrected else None
    if image is None and segmentation.image is not None:
        image = estimate_flux(segmentation)
    disk = None
    if image is not None and "r90" not in corrected:
        try:
            disk = _measure_disk(image, center, center is not None, shape)
            disk = refine_disk_shape(disk, segmentation)
        except MeasurementError:
            if isinstance(image, Cutout):
                raise
    disk = disk or Disk.face_on(segmentation.grid).replace(**shape)
    return disk.replace(redshift=values["redshift"]) if "redshift" in values else disk


def _resolve_sky_disk(
    inputs: GalaxyInputs,
    segmentation: SegmentationMap,
    image: Cutout | SkyMap | None,
    corrected: Mapping[str, float],
) -> Disk:
    """Complete the supplied parameters from the image, the IFU header or the map's RGB image."""
    values, is_user_supplied = _collect_disk_values(inputs)
    # A catalogue's position is only an initial guess.
    is_center_fixed = (is_user_supplied and "ra" in values) or "ra" in corrected
    values |= corrected
    if not {"ra", "dec"} <= values.keys():
        values["ra"], values["dec"] = segmentation.grid.center
    prior = Disk.from_catalog(values, origin="given" if is_user_supplied else "catalog")
    if prior.r90 is not None or (image is None and prior.r50 is not None):
        return prior
    shape = build_shape_arguments(values)
    header_disk = None if inputs.ifu is None else inputs.ifu.disk
    use_header = header_disk is not None and not inputs.measure_disk
    if image is None and corrected and not use_header and segmentation.image is not None:
        image = estimate_flux(segmentation)
    if image is not None:
        image.grid.require_wcs("the image")
        x, y = image.grid.vector_to_pixel(radec_to_vector(values["ra"], values["dec"]))
        disk = _measure_disk(image, (float(x), float(y)), is_center_fixed, shape)
        disk = refine_disk_shape(disk, segmentation)
    else:
        estimate = header_disk if use_header else estimate_disk(segmentation)
        if estimate is None:
            raise MeasurementError("the disk's size is unknown: supply r50, r90 or a cutout")
        fixed = shape | ({"center": prior.center} if is_center_fixed else {})
        disk = estimate.replace(**fixed) if fixed else estimate
    if redshift := prior.redshift or (header_disk and header_disk.redshift):
        disk = disk.replace(redshift=redshift)
    if "r50" in values and image is not None and values["r50"] < disk.edge:
        disk = disk.replace(r50=values["r50"] * u.arcsec)
    return disk
