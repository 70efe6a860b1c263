"""The extent of a galaxy, including its faint arms, independent of the size of the image."""

import math
from typing import NamedTuple

import numpy as np

from zb3d.exceptions import MeasurementError
from zb3d.geometry.polar import Point
from zb3d.imaging.background import (
    convert_to_float32,
    estimate_border_level,
    estimate_border_statistics,
)
from zb3d.imaging.center import find_nucleus
from zb3d.imaging.filters import average_blocks
from zb3d.imaging.orientation import find_canonical_orientation
from zb3d.kernels.annuli import measure_radial_profiles
from zb3d.kernels.edge import find_disk_edge

__all__ = ["Extent", "check_search_input", "find_galaxy", "locate_galaxy", "measure_extent"]

#: The min side, in pixels, of a level of the image pyramid.
_MIN_PYRAMID_SIZE = 4
#: In pixels. A source of smaller radius is a star, or too small to resolve arms.
_MIN_RADIUS = 7
#: The min side, and the min number of finite pixels, of an image with a measurable galaxy.
_MIN_IMAGE_SIZE, _MIN_PIXEL_COUNT = 8, 50
#: A local search is final if the radius exceeds this fraction of the image's side and the nucleus
#: is within this many pixels of the start. Under the last fraction, a global search is refined.
_MIN_FINAL_RADIUS, _MAX_FINAL_OFFSET, _MAX_REFINED_RADIUS = 1 / 10, 3, 1 / 8
#: A galaxy's field extends to this multiple of its radius, and to at least this many pixels.
_FIELD_RADIUS, _MIN_FIELD_RADIUS = 2, 40
#: A nucleus within this fraction of the radius from a fixed center belongs to the same galaxy.
_MAX_FIXED_OFFSET = 0.2


class Extent(NamedTuple):
    """A galaxy's position, size and characteristic levels."""

    center: Point
    #: The semi-major axis in pixels; infinite if the galaxy extends beyond the image.
    radius: float
    #: The background level just beyond the galaxy.
    background: float
    #: The surface brightness above the background, at the radius that contributes the most flux.
    brightness: float


class _Pyramid:
    """An image, and float32 copies of it that are binned by increasing powers of 2."""

    def __init__(self, image: np.ndarray) -> None:
        self.image = image
        self._offset = 0.0 if image.dtype == np.float32 else estimate_border_level(image)
        binned, self._unit = convert_to_float32(image, self._offset)
        self._levels = [binned] if min(binned.shape) >= _MIN_PYRAMID_SIZE else []
        while min(binned.shape) >= 2 * _MIN_PYRAMID_SIZE:
            self._levels.append(binned := average_blocks(binned, 2))

    def measure_extent(self, center: Point, stretched: bool = False) -> Extent | None:
        """Measure the galaxy at ``center``; None if it is undetected or too small."""
        edge = find_disk_edge(measure_radial_profiles(self._levels, complex(*center)), stretched)
        if edge is None or edge[0] < _MIN_RADIUS:
            return None
        radius, level, brightness = edge
        return Extent(center, radius, self._offset + self._unit * level, self._unit * brightness)


def measure_extent(image: np.ndarray, center: Point, *, stretched: bool = False) -> Extent | None:
    """Measure the galaxy at ``center`` in a linear or ``stretched`` image; None if undetected."""
    orientation = find_canonical_orientation(image, center)
    pyramid = _Pyramid(orientation.copy_image(image))
    extent = pyramid.measure_extent(orientation.transform_point(center), stretched)
    return extent and extent._replace(center=center)


def _measure_at_nucleus(
    pyramid: _Pyramid, start: Point, radius: float, initial: Extent | None = None
) -> Extent | None:
    """Find the nucleus in the field of a galaxy of ``radius``, and measure the extent about it.

    The ``initial`` extent is reused if it was measured within a pixel of the nucleus.
    """
    image = pyramid.image
    half_size = int(min(max(_FIELD_RADIUS * radius, _MIN_FIELD_RADIUS), max(image.shape)))
    left, bottom = (max(int(coordinate) - half_size, 0) for coordinate in start)
    field = image[bottom : int(start[1]) + half_size, left : int(start[0]) + half_size]
    level, noise = estimate_border_statistics(field)
    nucleus = find_nucleus(field, (start[0] - left, start[1] - bottom), level, noise)
    if nucleus is None:
        return None
    center = nucleus[0] + left, nucleus[1] + bottom
    if initial and math.dist(center, initial.center) < 1:
        return initial._replace(center=center)
    return pyramid.measure_extent(center)


def find_galaxy(image: np.ndarray, start: Point, *, fixed: bool) -> Extent | None:
    """Measure the galaxy at ``start`` if that is ``fixed``, or else the most likely one near it."""
    if fixed:
        return measure_extent(image, start)
    orientation = find_canonical_orientation(image, start)
    pyramid = _Pyramid(orientation.copy_image(image))
    extent = _search_galaxy(pyramid, orientation.transform_point(start))
    return extent and extent._replace(
        center=orientation.build_inverse().transform_point(extent.center)
    )


def _search_galaxy(pyramid: _Pyramid, start: Point) -> Extent | None:
    initial, side = pyramid.measure_extent(start), min(pyramid.image.shape)
    local = initial and _measure_at_nucleus(pyramid, start, initial.radius, initial)
    is_large = local and local.radius > _MIN_FINAL_RADIUS * side
    if local and is_large and math.dist(local.center, start) < _MAX_FINAL_OFFSET:
        return local

    def compute_score(extent: Extent) -> float:
        radius = min(extent.radius, 1e6)  # finite, so that scores can be compared
        return radius / (1 + math.dist(extent.center, start) / radius) ** 2

    # A search of the whole image misses a small galaxy, so both results are candidates.
    candidates = [
        extent
        for extent in (local, _measure_at_nucleus(pyramid, start, math.inf))
        if extent and math.dist(extent.center, start) < _FIELD_RADIUS * extent.radius
    ]
    best = max(candidates, key=compute_score, default=None)
    if best and best.radius < _MAX_REFINED_RADIUS * side:
        return _measure_at_nucleus(pyramid, best.center, best.radius) or best
    return best


def check_search_input(image: np.ndarray, center: Point) -> None:
    """Raise `MeasurementError` if ``center`` is outside ``image``, or the image is too small."""
    x, y = center
    position = f"center=({x:.1f}, {y:.1f})"
    if not (0 <= x <= image.shape[1] - 1 and 0 <= y <= image.shape[0] - 1):
        raise MeasurementError(f"{position} must be inside the image, of shape {image.shape}")
    is_large = min(image.shape) >= _MIN_IMAGE_SIZE
    # One row usually has enough valid pixels, which saves a pass over the image.
    if is_large and np.count_nonzero(np.isfinite(image[int(y)])) >= _MIN_PIXEL_COUNT:
        return
    if (count := np.count_nonzero(np.isfinite(image))) < _MIN_PIXEL_COUNT or not is_large:
        raise MeasurementError(
            f"image must have at least {_MIN_IMAGE_SIZE} pixels a side and {_MIN_PIXEL_COUNT} "
            f"valid pixels, got shape {image.shape} with {count} valid pixels"
        )


def locate_galaxy(image: np.ndarray, center: Point, is_center_fixed: bool) -> Extent | None:
    """Return the extent of the galaxy at or near ``center``, or None if there is none."""
    pyramid = _Pyramid(image)
    extent = _search_galaxy(pyramid, center)
    # Prefer the nucleus even to a fixed center, about which it would be classified as a star.
    is_near = extent and math.dist(extent.center, center) < _MAX_FIXED_OFFSET * extent.radius
    return pyramid.measure_extent(center) if is_center_fixed and not is_near else extent
