"""Equal-radius comparisons of one map, with its flags and the corrections that its kind needs."""

import copy
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from astropy import units as u

from zb3d.analysis.comparison.equal_radius import (
    TREND_MARGINS,
    ComparisonRange,
    EqualRadiusComparison,
)
from zb3d.analysis.comparison.matching import FEATURE, SURROUNDINGS, Match
from zb3d.analysis.comparison.null_distribution import (
    compute_p_value,
    find_symmetry_order,
    list_rotation_angles,
)
from zb3d.analysis.comparison.psf_correction import PSFCorrection
from zb3d.analysis.kinematics.subtraction import Tracer, TracerLike, prepare_tracer
from zb3d.analysis.statistics.averaging import express_as_means
from zb3d.analysis.statistics.flux_fraction import FluxUsage, compute_flux_fraction
from zb3d.analysis.statistics.pixels import Annuli, collect_flags
from zb3d.flags import Flag
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.components import MAP_CLASSES, ComponentPlanes, Region
from zb3d.segmentation.masks import Masks

__all__ = ["ROTATION_COUNT", "Comparison", "ContrastSummary"]

#: The default number of orientations of the masks, for a minimum p-value of 0.033.
ROTATION_COUNT = 120
#: Streaming is not corrected for the PSF if a smaller fraction of its contrast is observed.
_MIN_STREAMING_RESPONSE = 0.15


class ContrastSummary(NamedTuple):
    """A feature's contrast without units or tables; see `zb3d.analysis.Contrast`."""

    value: float
    error: float
    noise_error: float
    deblurred: float
    deblurred_error: float
    p_value: float
    flags: tuple[str, ...]
    #: The value, error and noise error: overall, and then in each annulus if there are several.
    rows: np.ndarray
    #: The rotation angles in degrees, and the contrast at each.
    angles: np.ndarray
    null: np.ndarray
    labels: np.ndarray
    match: Match


class Comparison:
    """A map prepared for comparisons at equal radius."""

    def __init__(
        self, tracer: Tracer, masks: Masks, radii: ComparisonRange, kind: str = ""
    ) -> None:
        self.tracer, self.masks, self.radii = tracer, masks, radii
        self.skymap = skymap = tracer.skymap
        self.kind = str(kind or skymap.comparison)
        self._is_ratio = self.kind == "ratio"
        self.unit = u.one if self._is_ratio else skymap.unit
        self.selection = selection = radii.select_pixels(skymap.grid, masks)
        expression = express_as_means(skymap, selection)
        self.pixels = EqualRadiusComparison(
            selection, radii, expression, skymap, is_ratio=self._is_ratio
        )
        self.usage = FluxUsage.from_map(skymap, selection, expression.valid)
        #: Whether any value so far is NaN because it would use too little of the flux.
        self.has_low_flux_fraction = False

    @classmethod
    def from_defaults(cls, data: TracerLike, masks: Masks, disk: Disk, bins: int = 1) -> Self:
        """Return the default comparison of `zb3d.arm_contrast`."""
        tracer = prepare_tracer(data, disk)
        return cls(tracer, masks, ComparisonRange(Annuli(disk, tracer.skymap.grid, bins)))

    def adapt_to_region(self, region: str) -> Self:
        """Return this default comparison, or a new one if a region needs a wider range of radii."""
        radii = self.radii.adapt_to_region(region, self.masks, self.skymap.grid)
        return (
            self if radii is self.radii else type(self)(self.tracer, self.masks, radii, self.kind)
        )

    def measure_value(self, region: str) -> float:
        """Return a feature's overall contrast, without errors."""
        labels = self.pixels.build_labels(region)
        values = self.pixels.compute_contrasts([self._match_pixels(labels, region).compute_means()])
        return float(self._reject_low_flux_fractions(values, labels, region)[0])

    def measure_thresholds(self, region: str, masks: Iterable[Masks]) -> list[float]:
        """Return `measure_value` with each of ``masks``, which have the same exclusions as ours."""
        values = []
        for item in masks:
            if math.isnan(item.levels[MAP_CLASSES[Region(region)]]):
                values.append(math.nan)
                continue
            variant = copy.copy(self)
            variant.pixels = self.pixels.replace_masks(item)
            values.append(variant.measure_value(region))
            self.has_low_flux_fraction |= variant.has_low_flux_fraction
        return values

    def measure_with_errors(self, region: str, *, by_annulus: bool = True) -> np.ndarray:
        """Return a feature's value, error and noise error: overall, and then in each annulus."""
        labels = self.pixels.build_labels(region)
        match = self._match_pixels(labels, region)
        return self._measure_annuli(labels, match, region, by_annulus=by_annulus)

    def measure_strip(self, in_strip: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the same three numbers for a strip against the whole disk, and its pixel count."""
        in_disk = self.selection.select_regions(Region.ARM, Region.INTERARM)
        labels = np.where(in_strip, np.int8(FEATURE), np.int8(SURROUNDINGS)) * in_disk
        match = self._match_pixels(labels, Region.ARM)
        return self._measure_annuli(labels, match, Region.ARM)[0], len(match.feature)

    def summarize_contrast(
        self, region: str, rotation_count: int = ROTATION_COUNT
    ) -> ContrastSummary:
        """Measure a feature's contrast, test it with rotated masks, and correct it for the PSF."""
        labels, region = self.pixels.build_labels(region), Region(region)
        match = self._match_pixels(labels, region)
        rows = self._measure_annuli(labels, match, region)
        value, error, noise_error = rows[0].tolist()
        flags = self.build_flags(unmeasurable=math.isnan(value))
        if region is Region.RING and "ring" not in self.masks._native_planes:
            flags.append(str(Flag.NO_RING))
        angles = np.empty(0)
        if math.isfinite(value) and Flag.SAME_IMAGE not in flags and region not in TREND_MARGINS:
            angles = list_rotation_angles(rotation_count, self.find_symmetry(labels, region))
        null = self.pixels.measure_rotations(labels, angles)
        corrected = math.nan, math.nan
        if math.isfinite(value) and self._is_ratio:
            corrected = self._psf_correction.correct_contrast(match, region, value, error)
        elif math.isfinite(value):
            response = self._compute_streaming_response(labels, region)
            corrected = value / response, error / response
        numbers = value, error, noise_error, *corrected, compute_p_value(null)
        return ContrastSummary(*numbers, tuple(flags), rows, angles, null, labels, match)

    def find_symmetry(self, labels: np.ndarray, region: str) -> int:
        """Return the order of a labelled feature's rotational symmetry."""
        if region == Region.BAR:
            return 2
        return find_symmetry_order(self.selection.geometry, labels == FEATURE)

    def build_flags(self, *, unmeasurable: bool = False) -> list[str]:
        """Return the flags of a result of this comparison."""
        conditions = {"low_flux_fraction": self.has_low_flux_fraction, "unmeasurable": unmeasurable}
        return self._data_flags + collect_flags(**conditions, same_image=self._is_same_image)

    @cached_property
    def _data_flags(self) -> list[str]:
        # Data may be missing beyond the requested range, where only a trend needs them.
        limits = self.radii.find_limits(self.skymap.grid)
        return self.selection.build_flags(self.pixels.expression.valid, self.skymap, limits)

    @cached_property
    def _is_same_image(self) -> bool:
        return self.masks.were_drawn_on(self.skymap)

    @cached_property
    def _psf_correction(self) -> PSFCorrection:
        return PSFCorrection(self.skymap, self.selection)

    def _select_operands(self, skymap: SkyMap) -> np.ndarray:
        return express_as_means(skymap, self.selection).estimator.operands

    @cached_property
    def _variant_operands(self) -> list[np.ndarray]:
        return [self._select_operands(variant) for variant in self.tracer.build_variants()]

    def _compute_streaming_response(self, labels: np.ndarray, region: Region) -> float:
        """Return the observed contrast of unit streaming in a region's mask, or else NaN."""
        rotation, psf = self.tracer.rotation, self.skymap.psf
        if rotation is None or psf is None or not psf.value or region not in MAP_CLASSES:
            return math.nan
        planes = ComponentPlanes.from_named(self.masks._resample_masks(self.skymap.grid, None))
        observed = rotation._observe_streaming(np.nan_to_num(planes.masks[region]))
        means = self._match_pixels(labels, region, self._select_operands(observed)).compute_means()
        response = float(self.pixels.compute_contrasts([means])[0])
        return response if response > _MIN_STREAMING_RESPONSE else math.nan

    def _match_pixels(self, labels: np.ndarray, region: str, operands: Any = None) -> Match:
        # The fitted rotation curve absorbs any streaming that is the same at every azimuth.
        is_absorbed = self.tracer.rotation is not None and region in TREND_MARGINS
        return self.pixels.match_pixels(0 * labels if is_absorbed else labels, region, operands)

    def compute_flux_fractions(self, labels: np.ndarray, region: str) -> np.ndarray:
        """Return the lower flux fraction of a feature and its surroundings, for each subset."""
        assert self.usage is not None
        match = self.pixels.match_fluxes(labels, region, self.usage.fluxes, self.usage.valid)
        means = np.array([match.compute_means(item) for item in self.pixels.list_subsets(match)])
        return np.fmin(*compute_flux_fraction(means[:, 0], means[:, 1]).T)

    def _reject_low_flux_fractions(
        self, rows: np.ndarray, labels: np.ndarray, region: str
    ) -> np.ndarray:
        """Set to NaN the ``rows`` of the subsets that use too little flux, and return ``rows``."""
        if self.usage is not None:
            fractions = self.compute_flux_fractions(labels, region)
            is_low = fractions[: len(rows)] < self.usage.min_fraction
            rows[is_low] = np.nan
            self.has_low_flux_fraction |= bool(is_low.any())
        return rows

    def _measure_annuli(
        self, labels: np.ndarray, match: Match, region: str, *, by_annulus: bool = True
    ) -> np.ndarray:
        subsets = self.pixels.list_subsets(match, by_annulus=by_annulus)
        rows = self.pixels.measure_subsets(match, subsets)
        for operands in self._variant_operands:
            variant = self._match_pixels(labels, region, operands)
            means = [variant.compute_means(subset) for subset in subsets]
            errors: np.ndarray = rows[:, 1]
            shifts: np.ndarray = self.pixels.compute_contrasts(means) - rows[:, 0]
            np.hypot(errors, shifts, out=errors)
        return self._reject_low_flux_fractions(rows, labels, region)
