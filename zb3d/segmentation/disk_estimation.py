"""A galaxy's disk geometry, from its segmentation map's RGB image and the network's estimate."""

import numpy as np

from zb3d.exceptions import MeasurementError
from zb3d.flags import Flag
from zb3d.geometry.disk_shape import combine_shapes, compute_shape_tension
from zb3d.imaging.rgb import approximate_flux
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["estimate_disk", "estimate_flux", "refine_disk_shape"]

#: The network is not trained on edge-on disks. Its estimate has no weight below the first measured
#: axis ratio, and full weight above the second.
_NETWORK_AXIS_RATIO_RANGE = (0.2, 0.33)
#: Empirical; the factor on the network's error, which is correlated with that of the isophotes.
_NETWORK_ERROR_FACTOR = 1.5
#: The difference between the two shapes, in units of the joint error, that sets "shape_mismatch".
_MAX_TENSION = 3


def refine_disk_shape(disk: Disk, segmentation: SegmentationMap) -> Disk:
    """Combine a measured shape with the network's, if the map has one. A fixed shape is kept."""
    structure, measured = segmentation.metadata.structure, disk._get_shape()
    weight = float(np.interp(measured.axis_ratio, _NETWORK_AXIS_RATIO_RANGE, (0, 1)))
    if structure is None or not (measured.error and weight):
        return disk
    predicted = structure.disk_shape._replace(
        error=_NETWORK_ERROR_FACTOR * structure.shape_error / weight
    )
    flags = [Flag.SHAPE_MISMATCH] * (compute_shape_tension(measured, predicted) > _MAX_TENSION)
    return disk._replace_shape(combine_shapes(measured, predicted), "measured", *flags)


def estimate_flux(segmentation: SegmentationMap) -> SkyMap:
    """Return the approximate flux of a map's RGB image, masked where the map is excluded."""
    assert segmentation.image is not None
    flux = approximate_flux(segmentation.image)
    return SkyMap(flux, segmentation.grid, mask=np.isnan(segmentation.usable("spiral")))


def estimate_disk(segmentation: SegmentationMap) -> Disk | None:
    """Measure the disk in a map's RGB image; return None without an image or a detection."""
    if segmentation.image is None:
        return None
    try:
        return refine_disk_shape(Disk.measure(estimate_flux(segmentation)), segmentation)
    except MeasurementError:
        return None
