"""Pixel selections and radial bins in the disk plane, and the provenance of results."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from astropy import units as u

from zb3d._version import __version__
from zb3d.analysis.statistics.disk_pixels import DiskPixels
from zb3d.analysis.statistics.results import convert_enums
from zb3d.analysis.statistics.sharing import get_shared_result
from zb3d.exceptions import NoOverlapError
from zb3d.geometry.grid import Grid
from zb3d.geometry.quantities import Length
from zb3d.geometry.resampling import MIN_COVERAGE, convolve_gaussian
from zb3d.maps.bands import preprocess_map
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation import components
from zb3d.segmentation.components import (
    ComponentPlanes,
    Membership,
    Region,
    RegionArrays,
    parse_choice,
)
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = [
    "MAX_BIN_COUNT",
    "REGIONS",
    "Annuli",
    "Bins",
    "PixelSelection",
    "Range",
    "build_bin_columns",
    "build_provenance",
    "collect_flags",
    "convert_to_skymap",
    "get_disk_pixels",
    "require_segmentation_map",
    "validate_edges",
]

#: A number of bins, or their edges.
type Bins = int | u.Quantity | np.ndarray | Sequence[float]
type Range = u.Quantity | tuple[Length, Length]

#: The regions that analyses measure by default, if their masks and disk define them.
REGIONS = ("arm", "bar", "interarm", "center", "ring", "all")
#: Bin indices are sorted as int16, so their number must be well below 32,767.
MAX_BIN_COUNT = 10_000
#: A disk of unknown size extends to this multiple of the largest pixel radius, to include it.
_GRID_RADIUS_FACTOR = 1.001
#: Empirical; a result with a smaller fraction of valid pixels is flagged "missing_data".
_MIN_VALID_FRACTION = 0.8
#: The margin around the center for its convolution, in PSF FWHM; a Gaussian falls to 0.2% there.
_PSF_MARGIN = 1.5
#: The keys that results copy from the ``meta`` of masks.
_MASK_KEYS = ("model", "threshold", "peak", "min_peak", "alignment", "arm")


def collect_flags(**conditions: Any) -> list[str]:
    """Return the names of the conditions that are true."""
    return [str(name) for name, is_true in conditions.items() if is_true]


def require_segmentation_map(seg: Any) -> None:
    """Raise `TypeError` unless ``seg`` is a `zb3d.SegmentationMap`."""
    if not isinstance(seg, SegmentationMap):
        raise TypeError(f"seg must be a zb3d.SegmentationMap, from read or predict, got {seg!r}")


def convert_to_skymap(data: Any, disk: Disk | None = None) -> SkyMap:
    """Convert ``data`` to a `zb3d.SkyMap`. With ``disk``, preprocess a continuum image."""
    if hasattr(data, "keys") or hasattr(data, "bands"):
        raise TypeError(f"expected one map, such as data['Halpha'] or data['r'], got {data!r}")
    skymap = data if isinstance(data, SkyMap) else SkyMap(data)
    if isinstance(disk, Disk) and skymap.metadata.is_continuum:
        return preprocess_map(skymap, disk.center_on(skymap.grid))
    return skymap


def build_bin_columns(name: str, edges: u.Quantity) -> dict[str, Any]:
    """Return the table columns of the bins' centers and edges."""
    return {name: (edges[:-1] + edges[1:]) / 2, f"{name}_min": edges[:-1], f"{name}_max": edges[1:]}


def validate_edges(edges: np.ndarray, name: str, max_count: int = MAX_BIN_COUNT) -> None:
    """Raise `ValueError` unless ``edges`` increase, and define from 1 to ``max_count`` bins."""
    if edges.ndim != 1 or not 0 < edges.size - 1 <= max_count or not all(edges[1:] > edges[:-1]):
        raise ValueError(f"{name} must be 2 to {max_count + 1} increasing values, got {edges}")


class Annuli:
    """Radial bins, with ``edges`` in the requested unit and ``limits`` in the disk's unit.

    ``default_range`` is in units of R90. Without it, the default range is the whole disk.
    """

    def __init__(
        self,
        disk: Disk,
        grid: Grid,
        bins: Any = 1,
        radius_range: Any = None,
        unit: Any = None,
        default_range: tuple[float, float] | None = None,
    ) -> None:
        if not isinstance(disk, Disk):
            raise TypeError(f"disk must be a zb3d.Disk, got {type(disk).__name__}")
        self.disk, self._is_uniform = disk, isinstance(bins, int | np.integer)
        if self._is_uniform and not 0 < bins <= MAX_BIN_COUNT:
            raise ValueError(f"bins must be from 1 to {MAX_BIN_COUNT}, got {bins}")
        if not self._is_uniform and radius_range is not None:
            raise ValueError(f"give edges as bins or a radius_range, not both; got {radius_range}")
        name, radii = ("radius_range", radius_range) if self._is_uniform else ("bins", bins)
        if radii is not None and any(isinstance(radius, u.Quantity) for radius in radii):
            radii = u.Quantity(radii)
            unit = unit or radii.unit
        unit = unit or ("R90" if default_range else disk.unit)
        is_relative = isinstance(unit, str) and unit.lower() in ("r50", "r90", "rbar")
        self.unit = u.one if is_relative else u.Unit(unit)
        self._relative_name = unit.capitalize() if is_relative else None
        self._unit_length = 1.0 if unit is disk.unit else disk.length_of(unit)
        if radii is None:
            limits = _find_default_limits(disk, grid, default_range)
            radii = [limit / self._unit_length for limit in limits]
        elif isinstance(radii, u.Quantity):
            radii = radii.value * disk.length_of(radii.unit) / self._unit_length
        self.edges = np.asarray(radii, float)
        validate_edges(self.edges, name)
        inner, outer = self.edges[0], self.edges[-1]
        if inner < 0 or math.isinf(outer):
            raise ValueError(f"{name} must be non-negative and finite, got {radii}")
        if self._is_uniform:
            steps = np.arange(bins + 1) / bins
            self.edges = inner * (1 - steps) + outer * steps
        self.count = len(self.edges) - 1
        self.limits = float(inner * self._unit_length), float(outer * self._unit_length)

    @property
    def unit_name(self) -> str:
        """The name of the unit of ``edges``, such as "arcsec" or "R90"."""
        return self._relative_name or str(self.unit)

    def find_bins(self, radius: np.ndarray) -> np.ndarray:
        """Return the bin index of each radius, or `count` if it is out of range."""
        inner, outer = self.limits
        if self._is_uniform:
            position = (radius - inner) * (self.count / (outer - inner))
            bin_index = np.minimum(position, self.count - 1).astype(np.intp)
        else:
            bin_index = np.searchsorted(self.edges[1:-1] * self._unit_length, radius, side="right")
        bin_index[(radius < inner) | (radius >= outer)] = self.count
        return bin_index

    def build_columns(self) -> dict[str, u.Quantity]:
        """Return the table columns that describe the bins."""
        return build_bin_columns("radius", self.edges * self.unit)


def _find_default_limits(disk: Disk, grid: Grid, r90_range: Any) -> list[float]:
    if r90_range:
        return [radius * disk.length_of("R90") for radius in r90_range]
    if math.isfinite(disk.edge):
        return [0, disk.edge]
    return [0, _GRID_RADIUS_FACTOR * np.hypot(*disk.to_plane(grid)).max()]


class PixelSelection:
    """The pixels of a grid within ``limits`` of deprojected radius, as 1-D arrays."""

    def __init__(
        self,
        grid: Grid,
        masks: Masks | None,
        disk: Disk,
        limits: tuple[float, float],
    ) -> None:
        if masks is not None and not isinstance(masks, Masks):
            raise TypeError(f"masks must be zb3d.Masks, from threshold(), got {masks!r}")
        self.grid, self.masks, self.disk, self.limits = grid, masks, disk, limits
        self.geometry = geometry = get_disk_pixels(grid, disk, limits)
        self.window, self.plane, self.radius = geometry.window, geometry.plane, geometry.radius
        if not self.radius.size:
            if masks is not None:
                masks.fractions_on(grid)  # Raises a more specific error if the grids are disjoint.
            raise NoOverlapError(
                f"no pixel of the data lies from {limits[0]:.4g} to {limits[1]:.4g} {disk.unit} "
                f"from the center of {disk}"
            )
        self._weight_cache: dict[tuple[float | None, bool], RegionArrays] = {}
        self._excluded: np.ndarray | None = None
        if masks is None:
            uncovered = np.full(self.radius.shape, np.nan)
            self._fractions = ComponentPlanes.from_named({"spiral": uncovered, "bar": uncovered})
            return
        self._fractions = self._load_masks(None)
        excluded = get_shared_result(
            masks, ("excluded", grid, self.window), lambda: masks.excluded_on(grid, self.window)
        )
        if excluded is not None:
            self._excluded = geometry.select_values(excluded)

    def replace_masks(self, masks: Masks) -> Self:
        """Return these pixels with other masks, which must have the same exclusions."""
        selection = copy.copy(self)
        for name in ("_mask_regions", "_resolved_regions", "_exclusive_regions"):
            vars(selection).pop(name, None)
        selection.masks, selection._weight_cache = masks, {}
        selection._fractions = selection._load_masks(None)
        return selection

    def select_values(self, image: np.ndarray) -> np.ndarray:
        """Return the selected pixels of an image of the window, or of the whole grid."""
        return self.geometry.select_values(image)

    def take_errors(self, skymap: SkyMap) -> np.ndarray | None:
        """Return the standard deviations of the selected pixels, if the map has them."""
        if (error := skymap.error) is not None and not any(error.strides):  # It is uniform.
            return np.broadcast_to(error[0, 0], self.radius.shape)
        return None if error is None else self.select_values(error)

    def find_valid_pixels(self, *skymaps: SkyMap) -> np.ndarray:
        """Return the pixels that are neither excluded nor masked in any of the maps."""
        valid = np.ones(self.radius.shape, bool) if self._excluded is None else ~self._excluded
        for skymap in skymaps:
            valid &= ~self.select_values(skymap.mask)
        return valid

    def _select_planes(self, planes: dict[str, np.ndarray]) -> ComponentPlanes:
        selected = {name: self.geometry.select_values(plane) for name, plane in planes.items()}
        return ComponentPlanes.from_named(selected)

    def _load_masks(self, psf_fwhm: float | None) -> ComponentPlanes:
        """Return the components' area fractions, optionally convolved with a PSF."""
        masks = self.masks
        assert masks is not None
        key = self.grid, self.window, psf_fwhm
        planes = get_shared_result(masks, key, lambda: masks._resample_masks(*key))
        return self._select_planes(planes)

    def _load_probabilities(self) -> ComponentPlanes:
        masks = self.masks
        assert masks is not None
        # These are the same at every threshold that leaves the same classes non-empty.
        levels = masks.levels
        classes = tuple((name, levels.get(name, 0) >= 0) for name in masks._native_planes)
        planes = get_shared_result(
            masks.segmentation or masks,
            (self.grid, self.window, classes),
            lambda: masks._resample_probabilities(self.grid, self.window),
        )
        return self._select_planes(planes)

    def get_area_fractions(self) -> RegionArrays:
        """Return the fraction of each pixel that each component's mask covers; NaN if uncovered."""
        return self._fractions.masks

    def get_footprints(self) -> RegionArrays:
        """Return `get_area_fractions` of the whole components, including their faint edges."""
        return self._fractions.footprints

    @cached_property
    def _mask_regions(self) -> RegionArrays:
        return components.assign_pixels(self._fractions)

    @cached_property
    def _resolved_regions(self) -> RegionArrays:
        has_probabilities = self.masks is not None and self.masks.segmentation is not None
        load_probabilities = self._load_probabilities if has_probabilities else None
        return components.resolve_overlaps(self._mask_regions, load_probabilities)

    @cached_property
    def _exclusive_regions(self) -> RegionArrays:
        return components.separate_center(self._resolved_regions, self._is_central)

    @cached_property
    def _is_central(self) -> np.ndarray:
        return self.radius < components.get_center_radius(self.disk)

    def _convolve_center(self, psf_fwhm: float | None) -> np.ndarray:
        """Return the fraction of each pixel's flux that comes from the center."""
        if not (psf_fwhm and self.disk.on_sky and math.isfinite(self.disk.edge)):
            return self._is_central.astype(np.float32)
        key = "center", self.grid, psf_fwhm
        image = get_shared_result(self.disk, key, lambda: self._build_center_image(psf_fwhm))
        return self.select_values(image)

    def _build_center_image(self, psf_fwhm: float) -> np.ndarray:
        radius = components.get_center_radius(self.disk)
        margin = _PSF_MARGIN * psf_fwhm / self.disk.axis_ratio
        window, _ = self.disk.window(self.grid, radius + margin)
        mask = np.hypot(*self.disk.to_plane(self.grid, window)) < radius
        image = np.zeros(self.grid.shape, np.float32)
        if mask.any():
            image[window] = convolve_gaussian(mask, self.grid, psf_fwhm).clip(0, 1)
        return image

    def _get_weights(self, psf_fwhm: float | None, split_center: bool) -> RegionArrays:
        if (key := (psf_fwhm, split_center)) not in self._weight_cache:
            if split_center:
                weights, center = (
                    self._get_weights(psf_fwhm, False),
                    self._convolve_center(psf_fwhm),
                )
                self._weight_cache[key] = components.separate_center(weights, center)
            else:
                planes = (
                    self._load_probabilities() if psf_fwhm is None else self._load_masks(psf_fwhm)
                )
                self._weight_cache[key] = components.compute_region_weights(planes)
        return self._weight_cache[key]

    def compute_membership(
        self,
        region: str,
        membership: str = Membership.EXCLUSIVE,
        psf: u.Quantity | None = None,
        *,
        split_center: bool = True,
    ) -> np.ndarray:
        """Return each pixel's membership of a region: a weight if "soft" or "psf", else a bool.

        With ``split_center=False``, the arms and interarm keep their pixels inside the center.
        """
        membership = parse_choice(Membership, membership, "membership")
        region = parse_choice(Region, region, "region")
        split_center |= region is Region.CENTER
        if region is Region.ALL:
            return np.ones(self.radius.shape, bool)
        if membership is Membership.WHOLE and region not in (Region.CENTER, Region.INTERARM):
            return self._mask_regions[region]
        if membership in (Membership.WHOLE, Membership.EXCLUSIVE) or self.masks is None:
            return (self._exclusive_regions if split_center else self._resolved_regions)[region]
        if membership is Membership.SOFT:
            return self._get_weights(None, split_center)[region]
        if psf is None:
            raise ValueError("membership='psf' requires data with a PSF, got psf=None")
        return self._get_weights(float(psf.value), split_center)[region]

    def select_regions(self, *regions: Region, split_center: bool = True) -> np.ndarray:
        """Return the pixels that are in any of ``regions``, with exclusive membership."""
        masks = self._exclusive_regions if split_center else self._resolved_regions
        return reduce(np.logical_or, [masks[region] for region in regions])

    def list_regions(
        self, regions: Sequence[str] | None, defaults: Sequence[str] = REGIONS
    ) -> list[str]:
        """Return ``regions``, or those of ``defaults`` that the masks and the disk define."""
        if self.masks is None:
            return [Region.ALL]
        if regions is not None:
            return [regions] if isinstance(regions, str) else list(regions)
        is_defined: dict[str, bool] = {
            Region.RING: "ring" in self.masks.levels,
            Region.CENTER: math.isfinite(self.disk.edge),
        }
        return [region for region in defaults if is_defined.get(region, True)]

    def select_edges(self) -> RegionArrays:
        """Return the pixels of the whole bar and rings that are in no mask and no region."""
        is_unassigned = ~self.select_regions(*components.FEATURES, Region.INTERARM)
        edges = {}
        for region in (Region.BAR, Region.RING):
            is_inside = self._fractions.footprints.get(region, 0) >= MIN_COVERAGE
            edges[region] = is_unassigned & is_inside
            is_unassigned &= ~edges[region]
        return edges

    def build_flags(
        self, valid: np.ndarray, data: Any = None, limits: tuple[float, float] | None = None
    ) -> list[str]:
        """Return the flags of a result that uses the ``valid`` pixels of ``data``.

        With ``limits``, the flags describe only that narrower range of radii.
        """
        flags = [f"disk_{flag}" for flag in self.disk.flags]
        if data is not None:
            flags += map(str, data.metadata.flags)
        if self.masks is not None and self.masks.arm_number is not None:
            valid = valid | self._mask_regions[Region.ARM]  # The other arms are not missing data.
        is_within_grid, in_range = self.geometry.is_within_grid, np.ones_like(valid)
        if limits is not None and limits != self.limits:
            is_within_grid = is_within_grid or self.disk.window(self.grid, limits[1])[1]
            in_range = (self.radius >= limits[0]) & (self.radius < limits[1])
        valid_count = np.count_nonzero(valid & in_range)
        is_incomplete = valid_count < _MIN_VALID_FRACTION * np.count_nonzero(in_range)
        flags += collect_flags(off_image=not is_within_grid, missing_data=is_incomplete)
        if self.masks is not None:
            is_uncovered = np.isnan(self._fractions.masks[Region.ARM]) & in_range
            flags += collect_flags(partly_mapped=is_uncovered.any())
            flags += self.masks.flags
        return flags


def get_disk_pixels(grid: Grid, disk: Disk, limits: tuple[float, float]) -> DiskPixels:
    """Return the positions of the pixels within ``limits``, which selections share."""
    return get_shared_result(disk, (grid, *limits), lambda: DiskPixels(grid, disk, limits))


def build_provenance(data: Any, masks: Any, disk: Disk | None, **settings: Any) -> dict[str, Any]:
    """Return a result's inputs and settings, in types that ECSV and FITS can store."""
    data_meta, mask_meta = getattr(data, "meta", {}), getattr(masks, "meta", {})
    meta = {
        "zb3d_version": __version__,
        "data": data_meta.get("source"),
        "name": data_meta.get("name"),
        "quantity": data_meta.get("quantity", data_meta.get("name")),
        "cleaning": data_meta.get("cleaning"),
        "map": mask_meta.get("source"),
    }
    meta |= {key: mask_meta.get(key) for key in _MASK_KEYS}
    if isinstance(masks, Masks):
        meta["levels"] = {name: float(level) for name, level in masks.levels.items()}
    meta["disk"] = None if disk is None else disk.describe()
    meta["ebv"] = getattr(data, "ebv", data_meta.get("ebv"))
    meta["simulated"] = data_meta.get("simulated") or mask_meta.get("simulated")
    meta |= settings
    return {key: convert_enums(value) for key, value in meta.items() if value is not None}
