"""The azimuthal offset between a tracer's spiral pattern and the arms."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.model_images import ModelWindow
from zb3d.analysis.kinematics.field import R50_PER_SCALE_LENGTH
from zb3d.analysis.kinematics.subtraction import (
    Tracer,
    TracerLike,
    has_dispersion_range,
    prepare_tracer,
)
from zb3d.analysis.morphology.arms.measurement import Arms, measure_arms
from zb3d.analysis.statistics.covariance import NoiseModel
from zb3d.analysis.statistics.estimators import PixelGroups
from zb3d.analysis.statistics.flux_fraction import FluxUsage, compute_flux_fraction
from zb3d.analysis.statistics.pixels import (
    Annuli,
    Bins,
    PixelSelection,
    Range,
    build_provenance,
    collect_flags,
    convert_to_skymap,
)
from zb3d.analysis.statistics.radial_means import fit_radial_trend, interpolate_means
from zb3d.analysis.statistics.results import ResultTable
from zb3d.analysis.statistics.sharing import get_shared_result, share_results
from zb3d.analysis.statistics.structure_variance import StructureVariance
from zb3d.flags import Flag
from zb3d.formats.fits.units import UnitLike
from zb3d.geometry.resampling import convolve_gaussian, resample_images
from zb3d.imaging.rgb import approximate_flux
from zb3d.maps.disk import Disk
from zb3d.maps.metadata import MapKind
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.components import Region
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.threshold import MIN_PEAK

__all__ = ["ArmOffsets", "arm_offset"]

#: A mode's amplitude must be this many times its error for its phase to be defined.
_MIN_SIGNIFICANCE = 2.0
#: A PSF with wings has the half-light radius of a Gaussian whose FWHM is this many times larger.
_PSF_WING_FACTOR = 1.26
#: An annulus needs this many pixels: three for each parameter of the fit.
_MIN_PIXEL_COUNT = 12
#: Empirical; arms are absent where their mode is under this fraction of the map's peak.
_MIN_RELATIVE_AMPLITUDE = 0.03
#: Empirical; the radial trend is floored at this fraction of its peak, to limit amplified noise.
_TREND_FLOOR = 0.003
#: Empirical; flux is clipped at this multiple of the radial trend, to suppress foreground stars.
_CLIP_FACTOR = 3
#: Radii are floored at this value, in the disk's unit, so that their logarithm is finite.
_MIN_RADIUS = 1e-3
#: Smaller eigenvalues of the normal equations, relative to the largest, are rounding errors.
_RANK_TOLERANCE = 1e-13


class _SpiralFit(NamedTuple):
    """The complex amplitude of a spiral mode in each annulus, and the residuals from it."""

    modes: dict[int, complex]
    residuals: np.ndarray
    structure: StructureVariance


class _SpiralModel:
    """A linear model for each annulus: a logarithmic spiral mode, plus a radial gradient.

    Its matrices and residuals apply to values that are multiplied by `root_weights`.
    """

    def __init__(
        self,
        selection: PixelSelection,
        groups: PixelGroups,
        valid: np.ndarray,
        slope: float,
        order: int,
        weights: np.ndarray | None,
    ) -> None:
        self.root_weights = 1.0 if weights is None else np.sqrt(weights)
        self.selection, self.valid, self.bin_count = selection, valid, groups.bin_count
        #: For each annulus: its pixel indices, transposed design matrix and inverse normal matrix.
        self.annuli: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        members = [group for group in groups if group.indices.size >= _MIN_PIXEL_COUNT]
        if not members:
            return
        design = self._build_design([group.indices for group in members], order, slope)
        designs = np.split(
            design, np.cumsum([group.indices.size for group in members])[:-1], axis=1
        )
        normal_matrices = [block @ block.T for block in designs]
        inverses = np.linalg.pinv(normal_matrices, _RANK_TOLERANCE)
        for group, block, inverse in zip(members, designs, inverses, strict=True):
            self.annuli[group.bin_index] = group.indices, block, inverse

    def _build_design(self, annuli: list[np.ndarray], order: int, slope: float) -> np.ndarray:
        """Return the mode's cosine and sine, a constant and the log radius, as (4, pixel)."""
        indices, counts = np.concatenate(annuli), np.array([len(annulus) for annulus in annuli])
        radius: np.ndarray = self.selection.radius[indices]
        log_radius = np.log(radius.clip(_MIN_RADIUS))
        means = np.add.reduceat(log_radius, counts.cumsum() - counts) / counts
        log_radius -= means.astype(np.float32).repeat(counts)
        winding, directions = (
            -slope * log_radius,
            self.selection.geometry.compute_directions(indices),
        )
        directions[directions == 0] = 1  # The azimuth of the center is zero.
        mode = np.empty_like(directions)
        mode.real, mode.imag = np.cos(winding), np.sin(winding)
        mode *= directions
        mode = math.prod([mode] * (order - 1), start=mode)
        design = np.array([mode.real, mode.imag, np.ones_like(log_radius), log_radius], float)
        if isinstance(self.root_weights, np.ndarray):
            design *= self.root_weights[indices]
        return design

    def fit_modes(self, values: np.ndarray) -> dict[int, complex]:
        """Return the mode in each annulus, for the ``values`` of the selected pixels."""
        values = np.multiply(values, self.root_weights, dtype=float)
        return {
            bin_index: complex(*inverse[:2] @ (design @ values[indices]))
            for bin_index, (indices, design, inverse) in self.annuli.items()
        }

    def fit_with_residuals(self, values: np.ndarray) -> _SpiralFit:
        """Return the modes, and the residuals and structure variance that give their errors."""
        modes, residuals, values = (
            {},
            np.zeros(len(values)),
            np.multiply(values, self.root_weights, dtype=float),
        )
        for bin_index, (indices, design, inverse) in self.annuli.items():
            coefficients = inverse @ (design @ (annulus_values := values[indices]))
            modes[bin_index] = complex(*coefficients[:2])
            residuals[indices] = annulus_values - coefficients @ design
        structure = StructureVariance(self.selection.geometry, self.valid, residuals)
        return _SpiralFit(modes, residuals, structure)


@share_results()
def arm_offset(
    tracer: TracerLike,
    seg: SegmentationMap | Arms,
    disk: Disk,
    *,
    n_arms: int | None = None,
    reference: MapLike | str | None = None,
    bins: Bins = 6,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    min_peak: float = MIN_PEAK,
    subtract_rotation: bool = True,
) -> QTable:
    """Measure the azimuthal offset between the arms and a tracer such as H-alpha.

    In each annulus a spiral mode with the arms' multiplicity and pitch angle is fitted to the
    tracer, and to the arms on the same pixels and convolved with the tracer's PSF. The offset is
    the difference of their phases. The bar is excluded.

    Parameters
    ----------
    tracer : `zb3d.SkyMap`
        The data. For a velocity field, the offset is that of the fastest rotation, from the
        streaming velocity of `zb3d.arm_contrast`.
    seg : `zb3d.SegmentationMap` or `zb3d.analysis.Arms`
        The arms' map, or the result of `zb3d.measure_arms` for it.
    disk : `zb3d.Disk`
        As for `zb3d.radial_profile`.
    n_arms : int, optional
        The order of the mode. By default, from `zb3d.measure_arms`.
    reference : `zb3d.SkyMap`, "light" or "map", optional
        The source of the arms' phase: a continuum image, the map's RGB image, or the probability
        map. That can be several degrees from the continuum, so the default is the RGB image if
        there is one. A continuum image is better still, because its PSF is accounted for.
    bins, radius_range, radius_unit : optional
        As for `zb3d.radial_profile`.
    min_peak : float, optional
        As for `zb3d.measure_arms`.
    subtract_rotation : bool, optional
        As for `zb3d.arm_contrast`.

    Returns
    -------
    table : `~astropy.table.QTable`
        For each annulus, ``value`` in degrees, positive if the tracer is ahead of the arms in the
        direction of rotation, taking the arms to trail: on their convex side. ``error`` includes
        the structure variance of the tracer and the continuum, and ``noise_error`` the tracer's
        noise alone. ``azimuth_offset`` is positive towards larger azimuth. ``significance`` is the
        weaker mode's amplitude over its error; under 2, the offset is NaN. It is also NaN where
        the arms are absent, and within one FWHM of the tracer's PSF from the center.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, n_arms=2, clumps=0, irregularity=0)
    >>> table = zb3d.arm_offset(galaxy.ifu["Halpha"], galaxy.segmentation, galaxy.disk)
    >>> bool(abs(table["value"][4].value) < 5)
    True
    """
    arms = seg if isinstance(seg, Arms) else measure_arms(seg, disk, min_peak=min_peak)
    prepared = prepare_tracer(tracer, disk, subtract_rotation=subtract_rotation)
    annuli = Annuli(disk, prepared.skymap.grid, bins, radius_range, radius_unit)
    return ArmOffsets(prepared, arms, annuli, reference, min_peak, n_arms).build_table()


class ArmOffsets:
    """The result of `arm_offset`, before it is converted to a table."""

    def __init__(
        self,
        tracer: Tracer,
        arms: Arms,
        annuli: Annuli,
        reference: MapLike | str | None,
        min_peak: float,
        order: int | None = None,
    ) -> None:
        self._tracer, self._arms, self._annuli = tracer, arms, annuli
        skymap, self._min_peak, self._order = tracer.skymap, min_peak, order or arms.n_arms
        continuum, self._reference = _resolve_reference(reference, arms.segmentation, annuli.disk)
        slope = _get_winding_sign(arms) / math.tan(arms.pitch_angle.to_value(u.rad))
        rows = np.full((annuli.count, 4), np.nan)
        if self._order and math.isfinite(slope):
            model = self._build_model(slope)
            rows = _measure_phase_offsets(skymap, tracer.build_variants(), arms, continuum, model)
        self.has_low_flux_fraction = self._reject_low_flux_fractions(rows)
        angles = np.degrees(rows[:, :3].T) / max(self._order, 1)
        self._azimuth_offset, self.error, self._noise_error = angles * u.deg
        self.value, self._significance = -_get_winding_sign(arms) * self._azimuth_offset, rows[:, 3]

    @cached_property
    def _masks(self) -> Masks:
        segmentation = self._arms.segmentation
        threshold = partial(segmentation.threshold, min_peak=self._min_peak)
        return get_shared_result(segmentation, ("masks", self._min_peak), threshold)

    @cached_property
    def _selection(self) -> PixelSelection:
        annuli = self._annuli
        return PixelSelection(self._tracer.skymap.grid, self._masks, annuli.disk, annuli.limits)

    @cached_property
    def _valid(self) -> np.ndarray:
        return self._selection.find_valid_pixels(self._tracer.skymap)

    def _group_pixels(self, valid: np.ndarray | bool) -> tuple[PixelGroups, np.ndarray]:
        """Return the ``valid`` pixels of the arms and the interarm disk: by annulus, and all."""
        selection, annuli = self._selection, self._annuli
        in_disk = valid & selection.select_regions(Region.ARM, Region.INTERARM)
        return PixelGroups(annuli.find_bins(selection.radius), annuli.count, in_disk), in_disk

    def _build_model(self, slope: float) -> _SpiralModel:
        skymap, weights = self._tracer.skymap, None
        if _is_signed(skymap) and skymap.weights is not None:
            weights = np.maximum(self._selection.select_values(skymap.weights.filled(0)), 0)
        groups, in_disk = self._group_pixels(self._valid)
        return _SpiralModel(self._selection, groups, in_disk, slope, self._order, weights)

    def _reject_low_flux_fractions(self, rows: np.ndarray) -> bool:
        """Set to NaN the ``rows`` of annuli that use too little flux; return whether any does."""
        skymap = self._tracer.skymap
        if skymap.formula is None:
            return False
        if (usage := FluxUsage.from_map(skymap, self._selection, self._valid)) is None:
            return False
        groups, _ = self._group_pixels(valid=True)
        is_low = compute_flux_fraction(*map(groups.sum_values, usage.fluxes)) < usage.min_fraction
        rows[is_low] = np.nan
        return bool(is_low.any())

    def build_table(self) -> QTable:
        """Return the table of `arm_offset`."""
        skymap, arms, annuli = self._tracer.skymap, self._arms, self._annuli
        flags = self._selection.build_flags(self._valid, skymap)
        flags += collect_flags(low_flux_fraction=self.has_low_flux_fraction)
        flags += collect_flags(same_image=self._masks.were_drawn_on(skymap))
        flags += [flag for flag in arms.flags if flag in (Flag.RING, Flag.AMBIGUOUS_WINDING)]
        settings = {"n_arms": self._order, "winding": arms.winding, "reference": self._reference}
        meta = build_provenance(skymap, arms.segmentation, annuli.disk, **settings, flags=flags)
        meta |= self._tracer.describe_rotation()
        meta |= {key: f"offset of {meta.get(key, 'tracer')}" for key in ("name", "quantity")}
        meta["radius_unit"] = annuli.unit_name
        columns = {"region": ["arm"] * annuli.count, "value": self.value, "error": self.error}
        columns |= {"noise_error": self._noise_error, "azimuth_offset": self._azimuth_offset}
        columns["significance"] = self._significance
        columns["n_pixels"] = self._group_pixels(self._valid)[0].count_pixels()
        return ResultTable(annuli.build_columns() | columns, meta=meta)


def _get_winding_sign(arms: Arms) -> int:
    return 1 if arms.winding == "Z" else -1


def _is_signed(tracer: SkyMap) -> bool:
    """Return whether a tracer is a velocity, whose pattern does not scale with its radial trend."""
    return tracer.kind == MapKind.VELOCITY and not has_dispersion_range(tracer)


def _estimate_flux_trend(tracer: SkyMap, model: _SpiralModel, radius: np.ndarray) -> np.ndarray:
    """Return the tracer's radial trend; or for a velocity, the flux of an exponential disk."""
    selection = model.selection
    if not _is_signed(tracer):
        values = selection.select_values(tracer.data)
        return fit_radial_trend(selection.geometry, values, model.valid)(radius)
    r50 = math.inf if selection.disk.r50 is None else selection.disk.length_of("R50")
    return np.maximum(np.exp(-R50_PER_SCALE_LENGTH * radius / r50), _TREND_FLOOR)


def _resolve_reference(
    reference: MapLike | str | None, segmentation: SegmentationMap, disk: Disk
) -> tuple[SkyMap | None, str]:
    """Return the continuum image that ``reference`` selects, if any, and the reference's name."""
    image = segmentation.image
    if reference is None:
        reference = "map" if image is None or segmentation.metadata.is_independent else "light"
    if not isinstance(reference, str):
        continuum = convert_to_skymap(reference, disk)
        return continuum, continuum.name
    if reference == "map":
        return None, reference
    if reference != "light":
        raise ValueError(f"reference must be an image, 'light' or 'map', got {reference!r}")
    if image is None:
        raise ValueError("reference='light' requires a map with an RGB image, got image=None")
    mask = np.isnan(segmentation.usable("spiral"))
    return SkyMap(approximate_flux(image), segmentation.grid, mask=mask), reference


def _normalize_by_radius(continuum: SkyMap, window: ModelWindow) -> np.ndarray:
    """Return the continuum in ``window``, over its mean at each radius, with stars clipped."""
    grid, radius = window.grid, window.radius.ravel()
    (image,) = resample_images([continuum.filled()], continuum.grid, grid, window.window)
    flux, width = image.ravel().astype(float), grid.scale if grid.has_wcs else 1
    valid = np.isfinite(flux)
    trend = interpolate_means(radius, valid, flux, width)
    floor = _TREND_FLOOR * trend.max()
    flux = np.minimum(flux, _CLIP_FACTOR * np.maximum(trend, floor))
    trend = interpolate_means(radius, valid, flux, width)
    excess = (flux - trend) / np.maximum(trend, floor)
    excess[~np.isfinite(excess)] = 0
    return (1 + excess).astype(np.float32).reshape(image.shape)


def _build_templates(
    tracer: SkyMap, segmentation: SegmentationMap, continuum: SkyMap | None, model: _SpiralModel
) -> list[np.ndarray]:
    """Return the tracer's radial trend; and that times the arm map, and times any continuum.

    The PSF spreads the bright inner disk outwards, which shifts a tightly wound arm in azimuth.
    Templates are therefore multiplied by the trend before they are convolved to the tracer's PSF.
    """
    grid, psf_fwhm = segmentation.grid, 0.0 if tracer.psf is None else tracer.psf.value
    window = ModelWindow(grid, model.selection, psf_fwhm)
    trend = _estimate_flux_trend(tracer, model, window.radius)
    votes: np.ndarray = segmentation.spiral[window.window]
    votes = np.fmax(votes, 0)
    planes = [trend, trend * votes]
    if psf_fwhm:
        planes = [convolve_gaussian(plane, grid, psf_fwhm) for plane in planes]
    if continuum is not None:
        median_fwhm = continuum.metadata.median_psf_fwhm or 0
        native_fwhm = median_fwhm if continuum.psf is None else continuum.psf.value
        kernel_fwhm = math.sqrt(max(psf_fwhm**2 - (_PSF_WING_FACTOR * native_fwhm) ** 2, 0))
        pattern = trend * _normalize_by_radius(continuum, window)
        if kernel_fwhm:
            pattern, trend = (
                convolve_gaussian(item, grid, kernel_fwhm) for item in (pattern, trend)
            )
        planes.append(planes[0] * (pattern / trend))
    return window.select_values(planes)


def _compute_phase_weights(design: np.ndarray, inverse: np.ndarray, mode: complex) -> np.ndarray:
    """Return the derivative of a fitted mode's phase with respect to each pixel."""
    return np.array([(1 / mode).imag, (1 / mode).real]) @ inverse[:2] @ design


def _measure_phase_offsets(
    tracer: SkyMap,
    variants: list[SkyMap],
    arms: Arms,
    continuum: SkyMap | None,
    model: _SpiralModel,
) -> np.ndarray:
    """Return each annulus's phase offset, error and noise error in radians, and significance."""
    selection, rows = model.selection, np.full((model.bin_count, 4), np.nan)
    if not model.annuli:
        return rows
    trend, *templates = _build_templates(tracer, arms.segmentation, continuum, model)
    values, scale = selection.select_values(tracer.data), 1 if _is_signed(tracer) else trend
    tracer_fit = model.fit_with_residuals(values / scale)
    gain = np.broadcast_to(np.divide(model.root_weights, scale, dtype=float), values.shape)
    shifts = [gain * (selection.select_values(variant.data) - values) for variant in variants]
    map_modes = model.fit_modes(templates[0] / trend)
    reference_fit = None if continuum is None else model.fit_with_residuals(templates[1] / trend)
    reference_modes = map_modes if reference_fit is None else reference_fit.modes
    noise, error = NoiseModel(tracer, selection.geometry), selection.take_errors(tracer)
    psf_fwhm = 0.0 if tracer.psf is None else tracer.psf.value
    for index, (indices, design, inverse) in model.annuli.items():
        tracer_mode, reference_mode = tracer_fit.modes[index], reference_modes[index]
        has_arms = abs(map_modes[index]) >= _MIN_RELATIVE_AMPLITUDE * arms.peak
        # Within one FWHM of the center, any mode has leaked in from larger radii.
        is_resolved = not psf_fwhm or selection.radius[indices].mean() > psf_fwhm
        if not (has_arms and is_resolved and abs(tracer_mode) and abs(reference_mode)):
            continue
        weights = _compute_phase_weights(design, inverse, tracer_mode)
        if error is None:
            sigma = np.std(tracer_fit.residuals[indices], ddof=len(design))
        else:
            sigma = error[indices] * gain[indices]
        noise_variance = float(noise.compute_variance(weights * sigma, indices))
        tracer_variance = tracer_fit.structure.compute_variance(weights, indices, noise_variance)
        tracer_variance += sum(float(weights @ shift[indices]) ** 2 for shift in shifts)
        reference_variance = 0.0
        if reference_fit is not None:
            weights = _compute_phase_weights(design, inverse, reference_mode)
            reference_variance = reference_fit.structure.compute_variance(weights, indices)
        rows[index, 3] = 1 / math.sqrt(max(tracer_variance, reference_variance, 1e-30))
        if rows[index, 3] >= _MIN_SIGNIFICANCE:
            # Half of any disagreement between the map and the continuum is a systematic error.
            reference_variance += (np.angle(map_modes[index] / reference_mode) / 2) ** 2
            rows[index, 0] = np.angle(tracer_mode / reference_mode)
            rows[index, 1:3] = np.sqrt([tracer_variance + reference_variance, noise_variance])
    return rows
