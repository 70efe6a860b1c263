"""The outline of a bar in its probability map, and the rectangle that bounds it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
lazy from scipy.spatial import ConvexHull, QhullError

from zb3d.analysis.morphology.disk_plane import list_variant_transforms
from zb3d.flags import Flag
from zb3d.geometry.grid import Grid
from zb3d.geometry.polar import build_unit_circle
from zb3d.kernels.bar_outline import find_median_peak, measure_principal_extent, trace_contour
from zb3d.maps.disk import Disk
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = [
    "BarShape",
    "build_ellipse_outlines",
    "deproject_shape",
    "get_disk_unit_length",
    "measure_shape",
    "trace_contours",
    "trace_hulls",
]

#: Outline levels, as percentiles and as fractions of the peak. The last two give the error.
_PERCENTILES, _PEAK_FRACTIONS = (80, 75, 85), (0.5, 0.4, 0.6)
#: Empirical; the position angle is undefined above this axis ratio.
_MAX_AXIS_RATIO = 0.9
#: Empirical; a bar is fragmented if its second component has this fraction of the first's votes.
_FRAGMENT_FRACTION = 0.3
#: Empirical; the scales of an isophote's outlines. The last two give its size a 20% error.
_ELLIPSE_SCALES = (1, 1.2, 0.8)
_EIGHT_CONNECTED = np.ones((3, 3), bool)


@dataclass
class BarShape:
    """A bar's full length and width in arcsec (or pixels), its angle in degrees, and errors."""

    length: float = math.nan
    width: float = math.nan
    angle: float = math.nan
    length_error: float = math.nan
    width_error: float = math.nan
    angle_error: float = math.nan

    @property
    def axis_ratio(self) -> float:
        """Width over length."""
        return float(self.width / self.length)


def _crop_to_level(image: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the box around the pixels that reach ``level``, and the (x, y) of its first pixel.

    The box has a margin of one pixel. NaN pixels and those outside the image are zero.
    """
    is_above = image >= level
    (top, bottom), (left, right) = (np.flatnonzero(is_above.any(axis))[[0, -1]] for axis in (1, 0))
    top, left = max(top - 1, 0), max(left - 1, 0)
    window = image[top : bottom + 2, left : right + 2]
    crop = np.zeros((window.shape[0] + 2, window.shape[1] + 2), image.dtype)
    np.fmax(window, 0, out=crop[1:-1, 1:-1])
    return crop, np.array([left - 1, top - 1])


def _fit_min_area_rectangle(hull: np.ndarray) -> tuple[float, float, float]:
    """Return the sides and the angle of the smallest rectangle, which is parallel to an edge."""
    edges: np.ndarray = np.diff(hull, axis=0)
    angles = np.arctan2(edges[:, 1], edges[:, 0])
    rotated = (hull @ (1, 1j))[:, None] * np.exp(-1j * angles)
    lengths, widths = np.ptp(rotated.real, axis=0), np.ptp(rotated.imag, axis=0)
    best = np.argmin(lengths * widths)
    return lengths[best], widths[best], angles[best]


def _fit_rectangle(points: np.ndarray, *, min_area: bool) -> np.ndarray:
    """Return the length, width and angle in degrees of a polygon's bounding rectangle."""
    fit = _fit_min_area_rectangle if min_area else measure_principal_extent
    length, width, radians = fit(points)
    angle = math.degrees(radians)
    if width > length:
        length, width, angle = width, length, angle + 90
    return np.array([length, width, angle % 180])


def trace_hulls(segmentation: SegmentationMap) -> tuple[list[np.ndarray], list[str]]:
    """Return the convex hulls of the bar's masks at ``_PERCENTILES``, and flags."""
    outlines: list[np.ndarray] = []
    for percentile in _PERCENTILES:
        mask = segmentation.threshold({"spiral": None, "bar": percentile}, min_peak=0).bar
        if (
            not outlines
            and ndimage.label(ndimage.binary_fill_holes(mask), _EIGHT_CONNECTED)[1] != 1
        ):
            return [], [Flag.FRAGMENTED]
        points = np.argwhere(mask)[:, ::-1].astype(float)
        try:
            vertices = points[ConvexHull(points).vertices]
        except QhullError:  # the pixels are collinear
            vertices = points[[0, -1]]
        outlines.append(np.vstack([vertices, vertices[:1]]))
    return outlines, []


def trace_contours(image: np.ndarray) -> tuple[list[np.ndarray], list[str]]:
    """Return the bar's contours at ``_PEAK_FRACTIONS``, and flags. NaN pixels count as zero."""
    # The median filter prevents a single outlier from setting the peak.
    peak = find_median_peak(image) or float(np.nanmax(image))
    image, origin = _crop_to_level(image, min(_PEAK_FRACTIONS) * peak)
    labels, count = ndimage.label(image >= peak / 2, _EIGHT_CONNECTED)
    votes = np.bincount(labels.ravel(), image.ravel())[1:]
    is_fragmented = count > 1 and np.sort(votes)[-2] > _FRAGMENT_FRACTION * votes.max()
    seed = np.unravel_index(np.argmax(image * (labels == votes.argmax() + 1)), image.shape)
    row, column = map(int, seed)
    levels = [min(peak * fraction, float(image[seed])) for fraction in _PEAK_FRACTIONS]
    outlines = [trace_contour(image, row, column, level) + origin for level in levels]
    return outlines, [Flag.FRAGMENTED] if is_fragmented else []


def build_ellipse_outlines(
    semi_major_axis: complex, axis_ratio: float, grid: Grid, disk: Disk
) -> list[np.ndarray]:
    """Return the (x, y) outlines at ``_ELLIPSE_SCALES`` of an ellipse in the disk plane."""
    circle = np.append(build_unit_circle(64), 1)
    points = semi_major_axis * (circle.real + 1j * axis_ratio * circle.imag)
    return [
        np.column_stack(disk.to_pixels(grid, scale * points.real, scale * points.imag))
        for scale in _ELLIPSE_SCALES
    ]


def get_disk_unit_length(grid: Grid, disk: Disk) -> float:
    """Return one `Disk.unit` in the grid's unit, which is arcsec if it has a WCS."""
    return 1.0 if disk.on_sky else grid.scale


def measure_shape(outlines: list[np.ndarray], min_area: bool, pixel_scale: float) -> BarShape:
    """Return the first outline's shape, with errors from the difference between the other two."""
    values, low, high = (_fit_rectangle(points, min_area=min_area) for points in outlines)
    if not values[0] > pixel_scale:
        return BarShape()
    change = high - low
    change[2] = (change[2] + 90) % 180 - 90
    # Each of the two ends has a quantization error of 1 / sqrt(12) pixels.
    quantization = pixel_scale / math.sqrt(6) * np.array([1, 1, math.degrees(1 / values[0])])
    shape = BarShape(*values, *np.hypot(change / 2, quantization))
    if shape.axis_ratio > _MAX_AXIS_RATIO:
        shape.angle = shape.angle_error = math.nan
    return shape


def deproject_shape(
    outlines: list[np.ndarray], min_area: bool, grid: Grid, disk: Disk
) -> tuple[BarShape, float]:
    """Return the shape in the disk plane, and its distance from the disk's center."""
    scale = get_disk_unit_length(grid, disk)
    outlines_in_plane = [scale * np.column_stack(disk.from_pixels(grid, *xy.T)) for xy in outlines]
    shape = measure_shape(outlines_in_plane, min_area, grid.scale)
    for transform in list_variant_transforms(disk):
        length, width, _ = _fit_rectangle(outlines_in_plane[0] @ transform.T, min_area=min_area)
        shape.length_error = np.hypot(shape.length_error, length - shape.length)
        shape.width_error = np.hypot(shape.width_error, width - shape.width)
    center = (outlines_in_plane[0].max(axis=0) + outlines_in_plane[0].min(axis=0)) / 2
    return shape, math.hypot(*center)
