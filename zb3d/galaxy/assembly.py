"""Building a `GalaxyState`: segment, align, exclude, resolve the disk, threshold, orient."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.analysis.validation.alignment import Alignment, check_alignment
from zb3d.exceptions import AlignmentError, NoOverlapError, NoWCSError
from zb3d.galaxy import overrides as corrections
from zb3d.galaxy.bar_override import apply_bar_override
from zb3d.galaxy.disk_resolution import resolve_disk
from zb3d.galaxy.inputs import (
    ALIGNMENT_MODES,
    CatalogRow,
    GalaxyInputs,
    OverridesLike,
    find_position,
    read_disk_values,
    read_user_disk_values,
)
from zb3d.galaxy.kinematics import apply_kinematic_orientation
from zb3d.galaxy.reading import find_overrides, list_ids
from zb3d.galaxy.state import GalaxyState
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps
from zb3d.segmentation.exclusions import RegionLike, build_exclusion_mask
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage
from zb3d.segmentation.threshold import MIN_PEAK
lazy from zb3d.model import predict

__all__ = ["ALIGNMENT_MODES", "CatalogRow", "assemble_state", "resolve_inputs"]


def resolve_inputs(inputs: GalaxyInputs, overrides: OverridesLike | None) -> GalaxyInputs:
    """Fill in the id, the corrections and the segmentation map, and copy mutable arguments."""
    if inputs.segmentation is None and inputs.cutout is None:
        raise ValueError("either segmentation or cutout is required, got neither")
    ids = list_ids(inputs)
    disk, exclude = inputs.disk, inputs.exclude
    if isinstance(disk, dict):
        disk = read_user_disk_values(disk)
    elif disk is not None and not isinstance(disk, Disk):
        disk = CatalogRow(read_disk_values(disk))
    if isinstance(exclude, np.ndarray | list | Iterator):
        exclude = exclude.copy() if isinstance(exclude, np.ndarray) else list(exclude)
    if overrides is not None:
        inputs = replace(inputs, overrides=find_overrides(overrides, ids))
    return replace(
        inputs,
        id=ids[0],
        maps=frozendict({name: skymap.renamed(name) for name, skymap in inputs.maps.items()}),
        disk=disk,
        threshold=frozendict(inputs.threshold),
        exclude=exclude,
        segmentation=inputs.segmentation or _predict_segmentation(inputs),
    )


def assemble_state(inputs: GalaxyInputs) -> GalaxyState:
    """Build a galaxy's state from the result of `resolve_inputs`."""
    assert inputs.segmentation is not None and inputs.id is not None
    segmentation, cutout, rgb_image = inputs.segmentation, inputs.cutout, None
    overrides = inputs.overrides
    if isinstance(cutout, RGBImage):
        rgb_image, cutout = cutout, None
        segmentation = _align_to_rgb_image(segmentation, rgb_image, inputs.alignment)
    cube_image = None if inputs.cube is None else inputs.cube.collapse()
    ifu = _register_ifu_maps(inputs, segmentation)
    datasets = {"cutout": cutout, "ifu": ifu, "cube": cube_image, **inputs.maps}
    segmentation, alignment = _align_segmentation(segmentation, datasets, inputs.alignment)
    segmentation, excluded = corrections.apply_circles(overrides, segmentation, cutout)
    segmentation, cutout = _apply_exclusions(segmentation, cutout, inputs.exclude)
    if overrides:
        disk, cutout = corrections.resolve_corrected_disk(inputs, segmentation, cutout, rgb_image)
    else:
        disk = resolve_disk(inputs, segmentation, rgb_image or cutout)
    masked_segmentation, contaminant_mask = _exclude_contaminants(segmentation, cutout, disk)
    if contaminant_mask is not None and excluded is not None:
        contaminant_mask = contaminant_mask | excluded
    threshold = {"min_peak": MIN_PEAK, **corrections.merge_threshold(overrides, inputs.threshold)}
    state = GalaxyState(
        id=inputs.id,
        segmentation=segmentation,
        cutout=cutout,
        rgb_image=rgb_image,
        ifu=ifu,
        cube=inputs.cube,
        maps=inputs.maps,
        alignment=frozendict(alignment),
        disk=disk,
        photometric_disk=disk,
        masks=masked_segmentation.threshold(**threshold).with_disk(disk),
        contaminant_mask=contaminant_mask,
        masked_segmentation=masked_segmentation,
        min_peak=threshold["min_peak"],
        overrides=overrides,
    )
    if not _has_user_supplied_shape(inputs):
        state = apply_kinematic_orientation(state)
    return apply_bar_override(state, threshold)


def _has_user_supplied_shape(inputs: GalaxyInputs) -> bool:
    if inputs.overrides.has_shape:
        return True
    disk = None if inputs.measure_disk else inputs.disk
    return isinstance(disk, Disk) or (isinstance(disk, dict) and "axis_ratio" in disk)


def _register_ifu_maps(inputs: GalaxyInputs, segmentation: SegmentationMap) -> IFUMaps | None:
    """Return the IFU maps, centered on the galaxy if their format has no WCS."""
    ifu = inputs.ifu
    if ifu is None or ifu._read_at_center is None or not segmentation.grid.has_wcs:
        return ifu
    center = find_position(inputs.disk) if inputs.center is None else inputs.center
    grid = (inputs.cutout or segmentation).grid
    if pixel := corrections.locate_center(inputs.overrides, grid):
        center = Disk.face_on(grid, pixel).center
    if not isinstance(center, SkyCoord):
        center = SkyCoord(*segmentation.grid.center, unit=u.deg)
    return ifu._read_at_center(center=center)


def _predict_segmentation(inputs: GalaxyInputs) -> SegmentationMap:
    image, overrides = inputs.cutout, inputs.overrides
    assert image is not None
    pixel = corrections.locate_center(overrides, image.grid)
    if isinstance(image, RGBImage):
        # The network expects the galaxy at the center of an RGB image.
        centered, offset = corrections.center_rgb_image(image, pixel)
        segmentation = predict(
            centered.pixels, origin="lower", weights=inputs.weights, device=inputs.device
        )
        segmentation.meta["input"] = image.source
        return corrections.undo_centering(segmentation, centered, image, offset)
    center = find_position(inputs.disk) if inputs.center is None else inputs.center
    options: dict[str, Any] = {"weights": inputs.weights, "device": inputs.device}
    options["center"] = pixel or center
    segmentation = predict(image, **options)
    if (field_of_view := corrections.select_field_of_view(overrides, segmentation)) is None:
        return segmentation
    if segmentation.grid.has_wcs:  # Keep the center that the framing found.
        options["center"] = Disk.face_on(segmentation.grid).center
    return predict(image, field_of_view=field_of_view, **options)


def _align_to_rgb_image(
    segmentation: SegmentationMap, image: RGBImage, mode: str
) -> SegmentationMap:
    if segmentation.grid.has_wcs and image.grid.has_wcs:
        segmentation, _ = _align_segmentation(segmentation, {"cutout": image.flux}, mode)
    return image.adopt_segmentation(segmentation)


def _align_segmentation(
    segmentation: SegmentationMap, datasets: Mapping[str, Any], mode: str
) -> tuple[SegmentationMap, dict[str, Alignment]]:
    """Return the map, corrected if ``mode`` allows, and its alignment with each dataset."""
    alignments: dict[str, Alignment] = {}
    for name, data in datasets.items():
        if data is None or mode == "skip" or not (segmentation.grid.has_wcs or data.grid.has_wcs):
            continue
        sources = f"{segmentation.metadata.source or 'the map'} and {data.metadata.source or name}"
        try:
            alignments[name] = alignment = check_alignment(segmentation, data)
        except (NoOverlapError, NoWCSError) as error:
            raise type(error)(f"{sources}: {error}") from None
        if alignment.status != "mismatch":
            continue
        # Correcting for a later dataset would misalign the map with the earlier ones.
        is_correctable = alignment.correctable and len(alignments) == 1
        if not (is_correctable and mode == "fix"):
            remedy = "`--alignment fix` applies that correction, and " if is_correctable else ""
            raise AlignmentError(
                f"{sources}: {alignment.reason}. {remedy}`--alignment skip` skips this check"
            )
        segmentation = alignment.apply(segmentation)
    return segmentation, alignments


def _apply_exclusions(
    segmentation: SegmentationMap, cutout: Cutout | None, exclude: RegionLike | None
) -> tuple[SegmentationMap, Cutout | None]:
    """Add ``exclude`` to the map's exclusions, and mask all of them in the cutout."""
    if exclude is not None:
        is_on_cutout = cutout is not None and getattr(exclude, "shape", None) == cutout.shape
        segmentation = segmentation.excluding(exclude, on=cutout if is_on_cutout else None)
    if cutout is None:
        return segmentation, None
    excluded = build_exclusion_mask(segmentation._exclusions, cutout.grid)
    return segmentation, cutout if excluded is None else cutout.masked(excluded)


def _exclude_contaminants(
    segmentation: SegmentationMap, cutout: Cutout | None, disk: Disk
) -> tuple[SegmentationMap, np.ndarray | None]:
    """Preprocess the cutout. Return the map with its contaminants excluded, and their mask."""
    if cutout is None:
        return segmentation, None
    mask = cutout.band_set.build_contaminant_mask(disk.center_on(cutout.grid))
    return segmentation.excluding(mask, on=cutout) if mask.any() else segmentation, mask
