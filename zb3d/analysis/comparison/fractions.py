"""Each region's fraction of a galaxy's flux and of its area."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.morphology.disk_plane import list_variant_transforms
from zb3d.analysis.statistics.covariance import NoiseModel
from zb3d.analysis.statistics.estimators import divide_or_nan
from zb3d.analysis.statistics.pixels import (
    Annuli,
    PixelSelection,
    Range,
    build_provenance,
    collect_flags,
    convert_to_skymap,
)
from zb3d.analysis.statistics.radial_means import (
    compute_zone_width,
    interpolate_means,
    interpolate_zone_rms,
)
from zb3d.analysis.statistics.results import ResultTable
from zb3d.flags import Flag
from zb3d.formats.fits.units import UnitLike
from zb3d.geometry.resampling import MIN_COVERAGE
from zb3d.kernels.binning import sum_regions
from zb3d.maps.disk import Disk
from zb3d.maps.metadata import ADDITIVE_KINDS
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.components import Region, get_center_radius
from zb3d.segmentation.masks import Masks

__all__ = ["FRACTION_REGIONS", "FluxFractions", "measure_flux_fractions"]

#: The regions that partition the disk. The first takes its pixels from the others.
FRACTION_REGIONS = (Region.CENTER, Region.BAR, Region.RING, Region.ARM, Region.INTERARM)
#: A convention: the relative uncertainty of each mask's threshold level.
_LEVEL_ERROR = 0.2
#: The label of a pixel that is invalid or in no region. It has all bits set.
_NO_REGION = np.uint8(255)


def measure_flux_fractions(
    skymap: MapLike,
    masks: Masks,
    disk: Disk,
    *,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
) -> QTable:
    """Measure the fraction of the flux and of the area in each region.

    The regions partition the valid pixels, so each kind of fraction sums to 1. The center, within
    0.15 R90, takes its pixels from all other regions; a bar that it contains is flagged
    "bar_in_center". The bar and rings include the faint edges outside their masks.

    Parameters
    ----------
    skymap, masks, disk : `zb3d.SkyMap`, `zb3d.Masks` and `zb3d.Disk`
        As for `zb3d.radial_profile`. The map must be a flux or a surface brightness.
    radius_range, radius_unit : optional
        As for `zb3d.radial_profile`. By default, from the center to R90.

    Returns
    -------
    table : `~astropy.table.QTable`
        A row for "center", "bar", "ring", "arm" and "interarm": ``flux_fraction`` and
        ``area_fraction``, each with an ``_error``; ``noise_error``; and ``n_pixels``, which is
        ``fraction_kept`` of the region's pixels. An absent region's fractions are zero. Without
        positive total flux, ``flux_fraction`` is NaN and flagged "unmeasurable".

    Notes
    -----
    Both errors include the error of the disk's shape, and the effect of a 20% change in each
    threshold level. That of the flux adds ``noise_error``, from pixel noise and the background.
    The fractions are not corrected for the PSF.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, ring_radius=6)
    >>> masks = galaxy.segmentation.threshold()
    >>> table = zb3d.measure_flux_fractions(galaxy.ifu["Halpha"], masks, galaxy.disk)
    >>> table["region"].tolist(), round(float(table["flux_fraction"].sum()), 6)
    (['center', 'bar', 'ring', 'arm', 'interarm'], 1.0)
    """
    return FluxFractions(skymap, masks, disk, radius_range, radius_unit).build_table()


class FluxFractions:
    """The result of `measure_flux_fractions`, before it is converted to a table."""

    def __init__(
        self,
        skymap: MapLike,
        masks: Masks,
        disk: Disk,
        radius_range: Range | None = None,
        radius_unit: UnitLike | None = None,
    ) -> None:
        self._skymap = skymap = convert_to_skymap(skymap, disk)
        if skymap.kind not in ADDITIVE_KINDS:
            raise ValueError(
                f"map {skymap.name!r} must be a flux or a surface brightness, got a {skymap.kind}"
            )
        if not isinstance(masks, Masks):
            raise TypeError(f"masks must be zb3d.Masks, from threshold(), got {masks!r}")
        self._masks, self._annuli = masks, Annuli(disk, skymap.grid, 1, radius_range, radius_unit)
        if math.isinf(disk.edge):
            raise ValueError(f"disk must have r90 or r50, which define the center, got {disk}")
        self._partition = partition = _Partition(skymap, masks, disk, self._annuli.limits)
        flux_variance, area_variance = partition.compute_boundary_variance()
        noise_variance = partition.compute_noise_variance()
        #: The dimensionless columns, with an element for each of `FRACTION_REGIONS`.
        self.columns: dict[str, np.ndarray] = {
            "flux_fraction": partition.fractions[0],
            "flux_fraction_error": np.sqrt(flux_variance + noise_variance),
            "area_fraction": partition.fractions[1],
            "area_fraction_error": np.sqrt(area_variance),
            "noise_error": np.sqrt(noise_variance),
        }
        self.is_unmeasurable = math.isnan(partition.fractions[0, 0])
        self.center_flags = [f"{key}_{Flag.IN_CENTER}" for key in partition.list_enclosed_regions()]

    def build_table(self) -> QTable:
        """Return the table of `measure_flux_fractions`."""
        skymap, masks, annuli, partition = self._skymap, self._masks, self._annuli, self._partition
        columns: dict[str, Any] = {"region": list(map(str, FRACTION_REGIONS))}
        columns |= {name: values * u.one for name, values in self.columns.items()}
        columns["n_pixels"] = partition.pixel_counts.astype(int)
        columns["fraction_kept"] = partition.pixel_counts / np.maximum(partition.member_counts, 1)
        flags = partition.selection.build_flags(partition.valid, skymap, annuli.limits)
        flags += self.center_flags
        flags += collect_flags(
            unmeasurable=self.is_unmeasurable, same_image=masks.were_drawn_on(skymap)
        )
        settings = {"radius_unit": annuli.unit_name, "radius_limits": annuli.edges.tolist()}
        meta = build_provenance(skymap, masks, annuli.disk, **settings, flags=flags)
        return ResultTable(columns, meta=meta)


def _label_pixels(selection: PixelSelection) -> np.ndarray:
    """Return each pixel's index in `FRACTION_REGIONS` without the center, or `_NO_REGION`."""
    layers = [(Region.INTERARM, selection.select_regions(Region.INTERARM, split_center=False))]
    footprints, masks = selection.get_footprints(), selection.get_area_fractions()
    # A later layer replaces an earlier one, so a faint edge takes no pixel from a mask.
    for region in (Region.RING, Region.BAR):
        if footprints.get(region) is not masks.get(region):
            layers.append((region, footprints[region] >= MIN_COVERAGE))
    layers += [(region, selection.select_regions(region, split_center=False)) for region in masks]
    labels = np.full(len(selection.radius), _NO_REGION, np.uint8)
    for region, members in layers:
        np.copyto(labels, FRACTION_REGIONS.index(region), where=members)
    return labels


def _compute_max_stretch(matrix: np.ndarray) -> float:
    """Return the largest factor by which a 2 x 2 matrix or its inverse multiplies a length."""
    (a, b), (c, d) = matrix.tolist()
    norm = (math.hypot(a + d, b - c) + math.hypot(a - d, b + c)) / 2
    return norm * max(1, 1 / abs(a * d - b * c))


class _Partition:
    """A map's pixels within ``limits``, each assigned to one of `FRACTION_REGIONS`."""

    def __init__(
        self, skymap: SkyMap, masks: Masks, disk: Disk, limits: tuple[float, float]
    ) -> None:
        self._skymap, self._masks, self._limits = skymap, masks, limits
        self._transforms = list_variant_transforms(disk)
        stretch = max(map(_compute_max_stretch, self._transforms), default=1)
        #: It also has the pixels that are within ``limits`` for any variant of the disk.
        self.selection = selection = PixelSelection(
            skymap.grid, masks, disk, (limits[0] / stretch, limits[1] * stretch)
        )
        in_range = (selection.radius >= limits[0]) & (selection.radius < limits[1])
        if not in_range.any():
            PixelSelection(skymap.grid, masks, disk, limits)  # Raises NoOverlapError.
        self._flux = selection.select_values(skymap.data).astype(float)
        self._center_radius, self._all_labels = get_center_radius(disk), _label_pixels(selection)
        self._invalid_labels = (~selection.find_valid_pixels(skymap)).view(np.uint8) * _NO_REGION
        self._labels = self._all_labels | self._invalid_labels
        self.valid = in_range & (self._labels < _NO_REGION)
        self._in_range, sums = in_range, self._sum_regions(self._labels, selection.radius)
        self.pixel_counts, self._total_flux = sums[1], sums[0].sum()
        #: The fractions of the flux and of the area, with shape (2, region).
        self.fractions = _normalize_sums(sums)

    def _sum_regions(self, labels: np.ndarray, radius: np.ndarray) -> np.ndarray:
        bounds = self._limits, self._center_radius
        return sum_regions(labels, self._flux, radius, *bounds, len(FRACTION_REGIONS))

    @cached_property
    def member_counts(self) -> np.ndarray:
        """The number of pixels in each region, including the invalid ones."""
        return self._sum_regions(self._all_labels, self.selection.radius)[1]

    def list_enclosed_regions(self) -> list[Region]:
        """Return the regions that are empty because the center contains them."""
        return [
            region
            for index, region in enumerate(FRACTION_REGIONS)
            if not self.pixel_counts[index]
            and (self.selection.compute_membership(region) & self._in_range).any()
            and not self.member_counts[index]
        ]

    def compute_noise_variance(self) -> np.ndarray:
        """Return the variance of each flux fraction from pixel noise and the background level."""
        if not self._total_flux > 0:
            return np.full(len(FRACTION_REGIONS), math.nan)
        variances, is_present = np.zeros(len(FRACTION_REGIONS)), self.pixel_counts > 0
        # The derivative of a fraction with respect to a pixel depends only on the pixel's region.
        derivatives = np.eye(len(variances)) - self.fractions[0][:, None]
        derivatives = derivatives[is_present] / self._total_flux
        indices = self.valid.nonzero()[0]
        region_index = self._labels * (self.selection.radius >= self._center_radius)
        terms = derivatives.take(region_index[self.valid], axis=1)
        terms *= self._estimate_pixel_errors()[self.valid]
        noise = NoiseModel(self._skymap, self.selection.geometry).compute_variance(terms, indices)
        background = self._skymap.sky_error * derivatives @ self.pixel_counts
        variances[is_present] = noise + background**2
        return variances

    def _estimate_pixel_errors(self) -> np.ndarray:
        """Return the map's uncertainty, or else its scatter about the mean at each radius."""
        if (errors := self.selection.take_errors(self._skymap)) is not None:
            return errors
        geometry, flux = self.selection.geometry, np.where(self.valid, self._flux, 0)
        trend = interpolate_means(geometry.radius, self.valid, flux, compute_zone_width(geometry))
        return interpolate_zone_rms(geometry, self.valid, flux - trend)

    def compute_boundary_variance(self) -> np.ndarray:
        """Return the variance of both fractions from the masks' levels and the disk's shape."""
        shifts = [0 * self.fractions]
        if any(map(math.isfinite, self._masks.levels.values())):
            low, high = (self._measure_level(1 + step) for step in (-_LEVEL_ERROR, _LEVEL_ERROR))
            shifts.append((high - low) / 2)
        for transform in self._transforms:
            major, minor = np.square(
                transform.astype(np.float32) @ self.selection.geometry.coordinates
            )
            sums = self._sum_regions(self._labels, np.sqrt(major + minor))
            shifts.append(_normalize_sums(sums) - self.fractions)
        return np.square(shifts).sum(axis=0)

    def _measure_level(self, factor: float) -> np.ndarray:
        """Return `fractions` with each threshold level multiplied by ``factor``."""
        selection = self.selection.replace_masks(self._masks._scale_levels(factor))
        labels = _label_pixels(selection) | self._invalid_labels
        return _normalize_sums(self._sum_regions(labels, selection.radius))


def _normalize_sums(sums: np.ndarray) -> np.ndarray:
    return divide_or_nan(sums, sums.sum(axis=1, keepdims=True))
