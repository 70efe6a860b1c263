"""Conversion between pixel masks and the shapes of the ``regions`` package."""

import math
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from scipy import ndimage
lazy from contourpy import contour_generator
lazy from regions import (
    CirclePixelRegion,
    CircleSkyRegion,
    PixCoord,
    PolygonPixelRegion,
    PolygonSkyRegion,
    Region,
    Regions,
    SkyRegion,
)
lazy from scipy.spatial import KDTree

from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.formats.files import PathLike
from zb3d.formats.fits.physical import build_physical_transform
from zb3d.formats.tables.overrides import Circle
from zb3d.geometry.grid import Grid, radec_to_vector
from zb3d.geometry.resampling import MIN_COVERAGE, Window, resample_images

__all__ = [
    "EDGE_COLORS",
    "Exclusion",
    "RegionLike",
    "build_exclusion_mask",
    "convert_circles",
    "rasterize_regions",
    "to_regions",
    "trace_polygons",
]

#: Regions, a DS9 file of them, or a pixel mask.
type RegionLike = Region | Regions | PathLike | np.ndarray

EDGE_COLORS = frozendict(spiral="purple", bar="red", ring="cyan", center="green")
_DS9_SIGNATURE, _DS9_SUFFIXES = b"# Region file format: DS9", (".reg", ".ds9")
#: A DS9 statement that sets the coordinate system of the regions after it.
_DS9_FRAME = re.compile(
    r"(?:^|;)[ \t]*(physical|image|icrs|fk[45]|j2000|b1950|galactic|ecliptic"
    r"|linear|amplifier|detector|wcs[0a-z]?)[ \t]*(?=;|$)",
    re.IGNORECASE | re.MULTILINE,
)


class _PhysicalRegion(NamedTuple):
    """A pixel region in DS9's physical coordinates: those of the image before any cropping."""

    #: A `Region`. A named tuple evaluates its annotations, which would import the package.
    region: Any


class Exclusion:
    """An excluded area that can be rasterized on any grid."""

    def __init__(self, source: Any, grid: Grid, allow_pixel_file: bool) -> None:
        source = _load_regions(source, grid, allow_pixel_file)
        self._grid, self._mask = grid, rasterize_regions(source, grid)
        # Sky regions can extend beyond `grid`, so they are rasterized again on each other grid.
        is_celestial = not isinstance(source, np.ndarray) and _are_sky_regions(source)
        self._sky_regions = source if is_celestial else None
        self._cache = grid, self._mask

    def build_mask(self, grid: Grid, window: Window | None = None) -> np.ndarray:
        """Return the excluded pixels of ``grid``, or of a window of it."""
        if self._sky_regions is not None:
            cached_grid, mask = self._cache
            if cached_grid is not grid:
                mask = _compute_region_mask(self._sky_regions, grid)
                self._cache = grid, mask
            return mask[window or ...]
        if grid is self._grid:
            return self._mask[window or ...]
        (coverage,) = resample_images([self._mask], self._grid, grid, window, must_overlap=False)
        return coverage >= MIN_COVERAGE  # False for NaN, outside the original grid


def build_exclusion_mask(
    exclusions: Sequence[Exclusion], grid: Grid, window: Window | None = None
) -> np.ndarray | None:
    """Return the pixels that any exclusion covers, or None if there are no exclusions."""
    masks = [exclusion.build_mask(grid, window) for exclusion in exclusions]
    return reduce(np.logical_or, masks[1:], masks[0].copy()) if masks else None


def convert_circles(circles: Sequence[Circle], grid: Grid) -> list[Region]:
    """Return the regions of circles. One that covers no pixel of ``grid`` is an error."""
    regions = []
    for circle in circles:
        x, y, radius, is_pixel = circle
        if is_pixel:
            regions.append(CirclePixelRegion(PixCoord(x, y), radius))
        else:
            grid.require_wcs(f"the image, whose circle '{circle}' is not 'pixel X Y RADIUS',")
            regions.append(CircleSkyRegion(SkyCoord(x, y, unit=u.deg), radius * u.arcsec))
            x, y = grid.vector_to_pixel(radec_to_vector(x, y))
            radius /= grid.scale
        nearest = np.clip(np.rint([x, y]), 0, np.subtract(grid.shape[::-1], 1))
        if not math.dist(nearest, (x, y)) < radius:
            raise ValueError(f"the circle '{circle}' covers no pixel of shape {grid.shape}")
    return regions


def _are_sky_regions(regions: list) -> bool:
    return all(isinstance(region, SkyRegion) for region in regions)


def _load_regions(source: Any, grid: Grid, allow_pixel_file: bool) -> Any:
    """Convert a `RegionLike` or a photutils label image to an array or a list of regions."""
    if hasattr(source, "labels") and hasattr(source, "data"):
        source = source.data
    if isinstance(source, np.ndarray):
        return source
    if not isinstance(source, str | os.PathLike):
        regions = [source] if isinstance(source, Region) else list(source)
        if invalid := [item for item in regions if not isinstance(item, Region | _PhysicalRegion)]:
            raise TypeError(f"expected regions or a 2-D array, got {type(invalid[0]).__name__}")
        return regions
    path = os.fspath(source)
    try:
        regions = _read_region_file(path)
    except OSError:
        raise
    except Exception as error:  # each region parser raises different exception types
        raise FormatError(f"{path}: not a readable region file ({error})") from None
    if not regions:
        raise FormatError(f"{path}: contains no supported region")
    if grid.has_wcs and not allow_pixel_file and not _are_sky_regions(regions):
        raise FormatError(
            f"{path}: the regions are in pixel coordinates of an unknown image; save them in "
            "celestial coordinates, or pass that image as `on`"
        )
    return regions


def _read_region_file(path: str) -> list:
    """Read a region file, including DS9's physical coordinates, which ``regions`` skips."""
    content = Path(path).expanduser().read_bytes()
    if not (content.startswith(_DS9_SIGNATURE) or path.lower().endswith(_DS9_SUFFIXES)):
        return list(Regions.read(path))
    text = "\n".join(content.decode("utf-8-sig").splitlines())
    global_lines = re.findall(r"^global .*", text, re.MULTILINE)
    sections = ["physical", *_DS9_FRAME.split(text)]  # DS9's default coordinate system
    regions: list = []
    for frame, body in zip(sections[::2], sections[1::2], strict=True):
        is_physical = frame.lower() == "physical"
        lines = [*global_lines, "image" if is_physical else frame, body]
        section = Regions.parse("\n".join(lines), format="ds9")
        regions += map(_PhysicalRegion, section) if is_physical else section
    return regions


def _compute_physical_coordinates(grid: Grid) -> PixCoord:
    """Return each pixel's zero-based physical coordinates, from IRAF's LTM and LTV cards."""
    matrix, offset = build_physical_transform(grid.physical_cards)
    image_coordinates = np.indices(grid.shape)[::-1] + 1 - offset[:, None, None]
    return PixCoord(*np.tensordot(np.linalg.inv(matrix), image_coordinates, 1) - 1)


def _compute_region_mask(regions: list, grid: Grid) -> np.ndarray:
    """Return the pixels in the regions, minus those in regions with DS9's exclude flag."""
    pixels = PixCoord(*np.indices(grid.shape)[::-1])
    included, excluded = np.zeros((2, *grid.shape), bool)
    include_flags = []
    for region in regions:
        coordinates = pixels
        if isinstance(region, _PhysicalRegion):
            region, coordinates = region.region, _compute_physical_coordinates(grid)
        include_flags.append(include := bool(region.meta.get("include", True)))
        if isinstance(region, SkyRegion):
            grid.require_wcs("the map")
            region = region.to_pixel(grid.wcs)
        # Whether `contains` applies the flag depends on the version of regions, so reset it.
        region = region.copy()
        region.meta["include"] = True
        target = included if include else excluded
        target |= region.contains(coordinates)
    return ~excluded if regions and not any(include_flags) else included & ~excluded


def rasterize_regions(source: Any, grid: Grid) -> np.ndarray:
    """Return the pixels of a grid in a region, regions, region file, label image or array."""
    source = _load_regions(source, grid, allow_pixel_file=True)
    if isinstance(source, np.ndarray):
        if source.shape != grid.shape:
            raise ValueError(f"mask must have the grid's shape {grid.shape}, got {source.shape}")
        return source.astype(bool)
    if not (mask := _compute_region_mask(source, grid)).any():
        warnings.warn("the regions cover no pixel of the map", Zb3dWarning, stacklevel=4)
    return mask


def trace_polygons(masks: Mapping[str, np.ndarray]) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Return the mask's name and the vertices' x and y, for each connected component."""
    polygons = []
    for name, mask in masks.items():
        labels, _ = ndimage.label(mask)
        for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
            vertices = _trace_boundary(labels[rows, columns] == label)
            polygons.append((name, vertices[:, 0] + columns.start, vertices[:, 1] + rows.start))
    return polygons


def to_regions(masks: Mapping[str, np.ndarray], grid: Grid) -> Regions:
    """Return one polygon for each connected component of each mask."""
    polygons = []
    for name, x, y in trace_polygons(masks):
        style = {"meta": {"text": name}, "visual": {"edgecolor": EDGE_COLORS[name]}}
        if grid.wcs is None:
            polygons.append(PolygonPixelRegion(PixCoord(x, y), **style))
        else:
            polygons.append(PolygonSkyRegion(grid.wcs.pixel_to_world(x, y), **style))
    return Regions(polygons)


def _trace_boundary(component: np.ndarray) -> np.ndarray:
    """Return a connected component's outer and inner pixel edges, joined into one polygon."""
    # With each pixel's value repeated at both of its edges, contours follow those edges.
    doubled = np.pad(component, 1).repeat(2, axis=0).repeat(2, axis=1)
    y, x = (np.arange(1, size + 1) // 2 - 1.5 for size in doubled.shape)
    contours = contour_generator(x, y, doubled.astype(float), line_type="Separate").lines(0.49)
    loops = [_remove_collinear_vertices(np.asarray(contour)) for contour in contours]
    path, *inner_loops = sorted(loops, key=lambda loop: loop[:, 0].min())
    for loop in inner_loops:
        distances, nearest = KDTree(path).query(loop)
        start = int(distances.argmin())
        junction = nearest[start]
        path = np.vstack([path[: junction + 1], loop[start:], loop[: start + 1], path[junction:]])
    return path


def _remove_collinear_vertices(loop: np.ndarray) -> np.ndarray:
    loop = np.round(loop * 2) / 2
    loop = loop[(loop != np.roll(loop, 1, axis=0)).any(axis=1)]
    incoming, outgoing = loop - np.roll(loop, 1, axis=0), np.roll(loop, -1, axis=0) - loop
    return loop[incoming[:, 0] * outgoing[:, 1] != incoming[:, 1] * outgoing[:, 0]]
