"""The comparison of a feature's pixels with the disk at the same deprojected radius."""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy import ndimage

from zb3d.analysis.comparison.contrast_errors import ContrastErrors
from zb3d.analysis.comparison.matching import (
    FEATURE,
    MAX_GAP,
    SURROUNDINGS,
    Match,
    build_radius_pairs,
)
from zb3d.analysis.comparison.trend_matching import TrendMatch
from zb3d.analysis.statistics.averaging import MeanExpression
from zb3d.analysis.statistics.disk_pixels import get_pixel_size
from zb3d.analysis.statistics.estimators import divide_or_nan
from zb3d.analysis.statistics.pixels import Annuli, PixelSelection
from zb3d.analysis.statistics.sharing import get_shared_result
from zb3d.geometry.grid import Grid
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.components import COMPONENTS, Region, get_center_radius
from zb3d.segmentation.masks import Masks

__all__ = ["TREND_MARGINS", "ComparisonRange", "EqualRadiusComparison"]

#: The regions that leave no disk at their radii, and the width of the range on each side in which
#: the disk's trend is fitted, in units of their radial extent. An extrapolation needs more.
TREND_MARGINS = frozendict({Region.RING: 1.0, Region.CENTER: 3.0})
#: The regions that overlap the center, and are compared with the unmasked pixels there too.
_CENTRAL_COMPONENTS = (Region.BAR, Region.RING)


class ComparisonRange(NamedTuple):
    """The radii of a comparison, in the disk's unit."""

    #: The bins of the feature's pixels.
    annuli: Annuli
    #: Surroundings within this projected distance of any mask are excluded.
    buffer: float = 0
    #: All pixels within this radius can serve as surroundings, whatever the range of ``annuli``.
    max_reference_radius: float = 0

    def adapt_to_region(
        self, region: str, masks: Masks, grid: Grid, *, is_default: bool = True, unit: Any = None
    ) -> Self:
        """Return the range that a region needs. A default one is extended to include all rings."""
        if region not in TREND_MARGINS:
            return self
        annuli, disk, is_ring = self.annuli, self.annuli.disk, region == Region.RING
        inner, outer = _find_ring_extent(masks, disk) if is_ring else (0, get_center_radius(disk))
        if is_ring and is_default and outer > annuli.limits[1]:
            annuli = Annuli(disk, grid, annuli.count, [0, outer] * disk.unit, unit)
        max_radius = outer + TREND_MARGINS[Region(region)] * (outer - inner)
        if annuli.limits[0] == 0 and max_radius <= annuli.limits[1] == self.annuli.limits[1]:
            return self
        return self._replace(annuli=annuli, max_reference_radius=max_radius)

    def find_limits(self, grid: Grid) -> tuple[float, float]:
        """Return the radii of ``annuli``, with a margin that gives each pixel surroundings."""
        disk, (inner, outer) = self.annuli.disk, self.annuli.limits
        margin = MAX_GAP * get_pixel_size(grid, disk) + self.buffer / disk.axis_ratio
        return max(inner - margin, 0), outer + margin

    def select_pixels(self, grid: Grid, masks: Masks) -> PixelSelection:
        """Return the pixels of the features and of their surroundings."""
        limits = self.find_limits(grid)
        if self.max_reference_radius:
            limits = 0, max(limits[1], self.max_reference_radius)
        disk = self.annuli.disk
        return get_shared_result(
            disk, (grid, masks, limits), lambda: PixelSelection(grid, masks, disk, limits)
        )


def _find_ring_extent(masks: Masks, disk: Disk) -> tuple[float, float]:
    """Return the smallest and the largest deprojected radius of the ring mask, or zeros."""
    if not isinstance(masks, Masks) or "ring" not in masks._native_planes:
        return 0.0, 0.0
    is_ring = masks._native_planes["ring"] > 0
    radii = np.hypot(*(axis[is_ring] for axis in disk.to_plane(masks._native_grid)))
    return float(radii.min()), float(radii.max())


class EqualRadiusComparison:
    """The ratio or difference of an ``expression`` between a feature and its surroundings.

    ``data`` is a map that has the pixels' PSF and noise correlation.
    """

    def __init__(
        self,
        selection: PixelSelection,
        radii: ComparisonRange,
        expression: MeanExpression,
        data: SkyMap,
        *,
        is_ratio: bool = False,
    ) -> None:
        self.selection, self.expression, self._is_ratio = selection, expression, is_ratio
        self._annuli, self._buffer, self._data = radii.annuli, radii.buffer, data
        self._pixel_size = selection.geometry.pixel_size
        self._radius = selection.radius / self._pixel_size
        self._max_radius = selection.geometry.max_radius / self._pixel_size
        inner, outer = radii.annuli.limits
        self._is_in_range = (selection.radius >= inner) & (selection.radius < outer)

    def replace_masks(self, masks: Masks) -> Self:
        """Return this comparison with other masks, which must have the same exclusions."""
        comparison = object.__new__(type(self))
        vars(comparison).update(
            vars(self), _weights=self._weights, _label_filter=self._label_filter
        )
        vars(comparison).pop("errors", None)
        comparison.selection = self.selection.replace_masks(masks)
        return comparison

    @cached_property
    def errors(self) -> ContrastErrors:
        """The error model, which all features share."""
        return ContrastErrors(self.selection, self.expression, self._data)

    @cached_property
    def bin_index(self) -> np.ndarray:
        """The index of each pixel's annulus."""
        return self._annuli.find_bins(self.selection.radius)

    @cached_property
    def _weights(self) -> np.ndarray:
        """Each pixel's weight, which is double opposite an invalid pixel."""
        valid, masks = self.expression.valid, self.selection.masks
        if valid.all() or masks is None or masks.arm_number is not None:
            return np.ones(len(valid))
        (is_opposite,) = self.selection.geometry.rotate_labels((~valid).view(np.int8), [180])
        return (is_opposite + 1).astype(float)

    @cached_property
    def _label_filter(self) -> np.ndarray:
        return self._build_filter(self.expression.valid)

    def _build_filter(self, valid: np.ndarray) -> np.ndarray:
        """Return the labels that each pixel may have."""
        return _combine_labels(valid & self._is_in_range, valid)

    def build_labels(self, region: str) -> np.ndarray:
        """Return each pixel's label: `FEATURE`, `SURROUNDINGS` or zero."""
        selection, split_center = self.selection, region not in _CENTRAL_COMPONENTS
        feature, surroundings = (
            selection.select_regions(key, split_center=split_center)
            for key in (Region(region), Region.INTERARM)
        )
        if self._buffer:
            masked = selection.select_regions(*COMPONENTS, split_center=split_center) | feature
            spacing = np.hypot(*selection.grid.jacobian)[::-1] if selection.disk.on_sky else 1
            image = ~selection.geometry.build_image(masked)
            distance = selection.select_values(ndimage.distance_transform_edt(image, spacing))
            surroundings = surroundings & (distance > self._buffer)
        return _combine_labels(feature, surroundings)

    def match_pixels(
        self, labels: np.ndarray, region: str, operands: np.ndarray | None = None
    ) -> Match:
        """Pair the labelled pixels of the expression's operands, or of other ``operands``."""
        estimator, valid, weighting_operand, is_flux = self.expression
        data = estimator.operands if operands is None else operands
        arguments = labels, region, valid, self._weights, data, weighting_operand
        return self._build_match(*arguments, is_flux=is_flux)

    def match_fluxes(
        self, labels: np.ndarray, region: str, fluxes: np.ndarray, valid: np.ndarray
    ) -> Match:
        """Pair the labelled pixels of other ``fluxes``, with equal weights and no radial trend."""
        weights = np.ones(len(labels))
        return self._build_match(labels, region, valid, weights, fluxes, None, is_flat=True)

    def _build_match(
        self,
        labels: np.ndarray,
        region: str,
        valid: np.ndarray,
        weights: np.ndarray,
        data: np.ndarray,
        weighting_operand: int | None,
        **trend_options: Any,
    ) -> Match:
        is_default = valid is self.expression.valid
        valid_labels = labels & (self._label_filter if is_default else self._build_filter(valid))
        if region in TREND_MARGINS:
            arguments = self._radius, valid_labels, weights, data, weighting_operand
            radii, margin = self._radius[labels == FEATURE], TREND_MARGINS[Region(region)]
            return TrendMatch(*arguments, feature_radii=radii, margin=margin, **trend_options)
        pairs = build_radius_pairs(self._radius, weights, data, weighting_operand, self._max_radius)
        pairs.pair_pixels(valid_labels)
        return pairs

    def list_subsets(self, match: Match, *, by_annulus: bool = True) -> list[np.ndarray | None]:
        """Return subsets of the paired pixels: None for all, and then those of each annulus."""
        if not by_annulus or self._annuli.count == 1:
            return [None]
        bin_index = self.bin_index[match.feature]
        return [None, *(bin_index == index for index in range(self._annuli.count))]

    def compute_contrasts(self, means: list[np.ndarray]) -> np.ndarray:
        """Return the contrast for each result of `Match.compute_means`."""
        return self._evaluate_means(means)[0]

    def _evaluate_means(self, means: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the contrasts, and the surroundings' values."""
        operands = list(np.array(means).transpose(1, 2, 0))
        observed, expected = self.expression.estimator.function(operands)
        contrasts = divide_or_nan(observed, expected) if self._is_ratio else observed - expected
        return contrasts, expected

    def measure_subsets(self, match: Match, subsets: list[np.ndarray | None]) -> np.ndarray:
        """Return the value, error and noise error of each subset of the feature."""
        means = [match.compute_means(subset) for subset in subsets]
        rows = np.full((len(subsets), 3), np.nan)
        rows[:, 0], references = self._evaluate_means(means)
        for row, subset, mean, reference in zip(rows, subsets, means, references, strict=True):
            if not math.isfinite(row[0]):
                continue
            indices, weights, feature_count = match.compute_weights(subset)
            # Convert the weights to derivatives of the contrast with respect to each pixel.
            weights[feature_count:] *= -row[0] if self._is_ratio else -1
            if self._is_ratio:
                weights /= reference
            row[1:3] = self.errors.compute_errors(
                mean[:, 0], weights, indices, is_radial=isinstance(match, TrendMatch)
            )
        return rows

    def measure_region(self, region: str) -> np.ndarray:
        """Return a feature's overall value, error and noise error."""
        return self.measure_subsets(self.match_pixels(self.build_labels(region), region), [None])[0]

    def measure_rotations(self, labels: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Return the contrast with ``labels`` rotated by each of ``angles``, in degrees."""
        if not len(angles):
            return np.empty(0)
        estimator, valid, weighting_operand, _ = self.expression
        indices = (valid & self._find_reachable_pixels(labels == FEATURE)).nonzero()[0]
        pixels = self._radius[indices], self._weights[indices], estimator.operands.take(indices, 1)
        pairs = build_radius_pairs(*pixels, weighting_operand, self._max_radius)
        label_filter, means = self._label_filter[indices], []
        for rotated in self.selection.geometry.rotate_labels(labels, angles.tolist(), indices):
            pairs.pair_pixels(rotated & label_filter)
            means.append(pairs.compute_means())
        return self.compute_contrasts(means)

    def _find_reachable_pixels(self, feature: np.ndarray) -> np.ndarray:
        """Return the pixels at radii that a rotated feature, or its surroundings, can have."""
        radii = self._radius[feature]
        # Rounding to a source pixel changes a radius by less than one pixel along the minor axis.
        jacobian = np.linalg.inv(self.selection.geometry.inverse_jacobian)
        margin = float(np.linalg.norm(jacobian)) / self._pixel_size + 2 * MAX_GAP
        return (self._radius > radii.min() - margin) & (self._radius < radii.max() + margin)


def _combine_labels(is_feature: np.ndarray, is_surrounding: np.ndarray) -> np.ndarray:
    """Return the labels of two masks. They are bits, so a pixel in both can serve as a filter."""
    return is_feature.view(np.int8) * FEATURE + is_surrounding.view(np.int8) * SURROUNDINGS
