"""A galaxy's raw bands as an immutable value, and the preprocessed maps that follow from them."""

import math
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from typing import Any

import numpy as np

from zb3d.exceptions import MeasurementError
from zb3d.flags import Flag
from zb3d.formats.fits.image import is_continuum_band
from zb3d.geometry.polar import Point
from zb3d.imaging.background import Background
from zb3d.imaging.center import SEARCH_RADIUS
from zb3d.imaging.moffat import MoffatPSF
from zb3d.imaging.noise import build_constant_map, rescale_error_map
from zb3d.imaging.preprocessing import Band, Preprocessing, preprocess_bands
from zb3d.imaging.psf import (
    PSFEstimate,
    PSFOrigin,
    compute_matched_noise,
    match_psf,
    needs_matching,
    select_common_psf,
)
from zb3d.maps.constraints import PreprocessingConstraints
from zb3d.maps.formula import Formula
from zb3d.maps.metadata import ADDITIVE_KINDS
from zb3d.maps.skymap import SkyMap

__all__ = ["BandSet", "preprocess_map"]

#: A band is complete if it has over this fraction of the most complete band's valid pixels.
_MIN_COMPLETENESS = 0.9
#: A position this close to a galaxy's center refers to that galaxy: in pixels, or in units of R50.
_CENTER_TOLERANCE_PIXELS, _CENTER_TOLERANCE_R50 = 2.0, 0.1


class BandSet(Mapping[str, SkyMap]):
    """Raw bands on one grid, by name.

    Each method is a pure function of the bands and its arguments. Results are memoized on exactly
    those arguments, so they do not depend on the order of calls.
    """

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __init__(
        self, bands: Mapping[str, SkyMap], constraints: PreprocessingConstraints | None = None
    ) -> None:
        self.constraints = constraints or PreprocessingConstraints()
        self._bands = frozendict(
            {name: band._replace_attributes(_origin=None) for name, band in bands.items()}
        )
        self.grid = next(iter(self._bands.values())).grid
        self._preprocessing_cache: dict[Point, Preprocessing | MeasurementError] = {}
        self._band_cache: dict[tuple[Point, tuple[str, ...]], BandSet] = {}

    def __getitem__(self, name: str) -> SkyMap:
        return self._bands[name]

    # The mixin methods of `Mapping` iterate in Python.
    def __contains__(self, name: object) -> bool:
        return name in self._bands

    def items(self) -> ItemsView[str, SkyMap]:
        return self._bands.items()

    def values(self) -> ValuesView[SkyMap]:
        return self._bands.values()

    def __iter__(self) -> Iterator[str]:
        return iter(self._bands)

    def __len__(self) -> int:
        return len(self._bands)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self._bands), self.constraints)

    @cached_property
    def reference_band(self) -> str:
        """The band that defines the geometry: r, unless another has far more valid pixels."""
        if (band := self._bands.get("r")) is not None:
            valid_count = band.mask.size - np.count_nonzero(band.mask)
            if valid_count > _MIN_COMPLETENESS * band.mask.size:
                return "r"
        counts = {name: band.mask.size - np.count_nonzero(band.mask) for name, band in self.items()}
        if not (max_count := max(counts.values())):
            source = next(iter(self.values())).metadata.source or "the cutout"
            raise MeasurementError(f"{source} has no valid pixel in any band: {', '.join(self)}")
        complete = [name for name, count in counts.items() if count > _MIN_COMPLETENESS * max_count]
        preferred = ("r", "i", "v", "g", "z", *filter(is_continuum_band, complete))
        return next((name for name in preferred if name in complete), complete[0])

    def find_preprocessing(self, center: Point) -> Preprocessing:
        """Return the preprocessing of the galaxy at or near ``center`` (x, y in pixels)."""
        result = self._preprocess_from(self._resolve_search_start(center))
        if isinstance(result, MeasurementError):
            raise MeasurementError(*result.args)
        return result

    def build_contaminant_mask(self, center: Point) -> np.ndarray:
        """Return the pixels of foreground stars and neighbors of the galaxy near ``center``."""
        mask = np.zeros(self.grid.shape, bool)
        if (preprocessing := self._try_preprocessing(center)) is not None:
            mask[preprocessing.window] = preprocessing.contaminant_mask
        return mask

    def build_preprocessed(self, center: Point, names: Sequence[str]) -> BandSet | None:
        """Return the bands in ``names`` background-subtracted, PSF-matched and masked.

        The result is None if preprocessing is off or does not apply, or if there is no galaxy.
        """
        if (preprocessing := self._try_preprocessing(center)) is None:
            return None
        key = self._resolve_search_start(center), tuple(dict.fromkeys(names))
        if key not in self._band_cache:
            mask = self.build_contaminant_mask(center)
            bands = {name: self[name] for name in names}
            self._band_cache[key] = _apply_preprocessing(bands, preprocessing, mask)
        return self._band_cache[key]

    def _resolve_search_start(self, center: Point) -> Point:
        """Return the position from which to search for the galaxy at ``center``.

        Positions near the galaxy that a search from the image's center finds resolve to that
        center, so a catalogue's position and the measured nucleus give the same contaminant mask.
        """
        if self.constraints.center is not None:
            return self.constraints.center
        image_center = self.grid.center_pixel
        if (offset := math.dist(center, image_center)) < 1:
            return image_center
        if offset < SEARCH_RADIUS * min(self.grid.shape):
            default = self._preprocess_from(image_center)
            if isinstance(default, Preprocessing):
                geometry = default.geometry
                tolerance = max(_CENTER_TOLERANCE_PIXELS, _CENTER_TOLERANCE_R50 * geometry.r50)
                if math.dist(geometry.center, center) < tolerance:
                    return image_center
        return (round(center[0]), round(center[1])) if math.isfinite(offset) else center

    def _preprocess_from(self, start: Point) -> Preprocessing | MeasurementError:
        if start not in self._preprocessing_cache:
            options = self.constraints.build_options(self.reference_band)
            bands = {name: _build_raw_band(band) for name, band in self.items()}
            try:
                self._preprocessing_cache[start] = preprocess_bands(bands, start, options)
            except MeasurementError as error:  # cache a copy, whose traceback holds no images
                self._preprocessing_cache[start] = MeasurementError(*error.args)
        return self._preprocessing_cache[start]

    def _try_preprocessing(self, center: Point) -> Preprocessing | None:
        """Return None if preprocessing is off or does not apply, or if there is no galaxy."""
        metadata = self[self.reference_band].metadata
        if not (metadata.is_continuum and metadata.needs_preprocessing):
            return None
        try:
            return self.find_preprocessing(center)
        except MeasurementError:
            return None


def _convert_to_pixels(arcsec: float | None, band: SkyMap) -> float | None:
    return arcsec / band.grid.scale if arcsec is not None and band.grid.has_wcs else None


def _build_raw_band(band: SkyMap) -> Band:
    mask = band.mask if band.mask.any() else None
    return Band(band.data, _convert_to_pixels(band._psf, band), mask)


def _apply_preprocessing(
    bands: Mapping[str, SkyMap], preprocessing: Preprocessing, mask: np.ndarray
) -> BandSet:
    """Return preprocessed ``bands``, each with the flags and the record of all in its ``meta``."""
    target_psf, psfs, psf_flags = select_common_psf(
        {name: preprocessing.bands[name].psf for name in bands},
        {name: _convert_to_pixels(b.metadata.median_psf_fwhm, b) for name, b in bands.items()},
    )
    flags, results = [str(flag) for flag in psf_flags], {}
    record: dict[str, Any] = {}
    for name, band in bands.items():
        background = preprocessing.bands[name].background
        if background.is_reliable():
            flags += [flag for flag in band.metadata.flags if flag != Flag.SKY_OFFSET]
        else:
            flags += [*band.metadata.flags, str(Flag.SKY_NOT_MEASURED)]
            background = background._replace(level=0.0)
        band = _subtract_background(band, background, preprocessing.window)
        record[name] = _build_band_record(band, background, psfs[name])
        if native_psf := psfs[name].profile:
            band = _apply_psf(band, native_psf, target_psf or native_psf, preprocessing.window)
        results[name] = band.masked(mask)
    record["masked_pixels"] = int(np.count_nonzero(preprocessing.contaminant_mask))
    meta = {"flags": list(dict.fromkeys(flags)), "cleaning": record}
    return BandSet(
        {name: b._replace_attributes(_meta=b.meta | meta) for name, b in results.items()}
    )


def _subtract_background(
    band: SkyMap, background: Background, window: tuple[slice, slice]
) -> SkyMap:
    """Return a band minus its background, with the measured noise as its error."""
    error, correlation, noise = band.error, band.correlation, background.noise
    # A noiseless model has no correlation length, so it keeps its supplied error.
    if noise.sigma > 0 and math.isfinite(noise.correlation_length):
        correlation = noise.correlation_length
        if error is None:
            error = build_constant_map(band.data.dtype.type(noise.sigma), band.shape)
        else:
            error = rescale_error_map(error, band.mask, window, noise.sigma)
    return band._replace_attributes(
        _data=band.data - band.data.dtype.type(background.level),
        error=error,
        correlation=correlation,
        sky_error=0.0 if math.isnan(background.error) else background.error,
    )


def _apply_psf(
    band: SkyMap, native: MoffatPSF, target: MoffatPSF, window: tuple[slice, slice]
) -> SkyMap:
    """Return a band whose PSF is ``target``, convolving it within ``window`` if necessary."""
    if needs_matching(native, target):
        matched = match_psf(band._view_filled()[window], native, target)
        if matched.shape == band.shape:
            data = np.ascontiguousarray(matched, band.data.dtype)
        else:
            data = band.data.copy()
            data[window] = matched
        error, correlation = compute_matched_noise(band.error, band.correlation, native, target)
        band = band._replace_attributes(_data=data, error=error, correlation=correlation)
    return (
        band._replace_attributes(_psf=target.fwhm * band.grid.scale) if band.grid.has_wcs else band
    )


def _build_band_record(band: SkyMap, background: Background, psf: PSFEstimate) -> dict[str, Any]:
    """Return a band's entry in ``meta["cleaning"]``."""
    is_supplied = psf.origin is PSFOrigin.SUPPLIED
    return {
        "sky": background.level,
        "sky_error": background.error,
        "noise": background.noise.sigma,
        "correlation": band.correlation,
        "seeing": psf.profile.fwhm * band.grid.scale if psf.profile else math.nan,
        "seeing_from": band.metadata.psf_origin if is_supplied else str(psf.origin),
    }


def _has_same_values(skymap: SkyMap, band: SkyMap) -> bool:
    """Return whether a map equals a raw band in all but its mask and its name."""
    if (skymap.unit, skymap._psf, skymap.correlation) != (band.unit, band._psf, band.correlation):
        return False
    valid = ~skymap.mask
    return all(
        first is second
        or (
            first is not None and second is not None and np.array_equal(first[valid], second[valid])
        )
        for first, second in ((skymap.data, band.data), (skymap.error, band.error))
    )


def _build_band_set(operands: Mapping[str, SkyMap]) -> BandSet:
    """Return the bands that some maps derive from, with each map's values in place of its band's.

    A map's additional mask is not used: it selects pixels to measure, and not pixels to preprocess.
    """
    origin = next(iter(operands.values()))._origin
    raw_bands: Mapping[str, SkyMap] = {} if origin is None else origin.bands
    replacements = {}
    for name, operand in operands.items():
        if name in raw_bands and _has_same_values(operand, raw_bands[name]):
            continue
        if (source := operand._origin) is not None:
            operand = operand._replace_attributes(
                _mask=source.bands[name].mask | ~np.isfinite(operand.data)
            )
        replacements[name] = operand
    if isinstance(raw_bands, BandSet) and not replacements:
        return raw_bands
    return BandSet({**raw_bands, **replacements}, getattr(raw_bands, "constraints", None))


def preprocess_map(skymap: SkyMap, center: Point) -> SkyMap:
    """Preprocess a continuum image, or a function of such images. Others are unchanged."""
    maps = skymap.formula.parts if skymap.formula else (skymap,)
    operands = {
        operand._origin.name if operand._origin else operand.name.lower(): operand
        for operand in maps
    }
    if len(operands) < len(maps) or not all(
        operand.metadata.is_continuum
        and operand.metadata.needs_preprocessing
        and operand.kind in ADDITIVE_KINDS
        for operand in maps
    ):
        return skymap
    if (
        preprocessed := _build_band_set(operands).build_preprocessed(center, list(operands))
    ) is None:
        return skymap
    record = {key: next(iter(preprocessed.values())).meta[key] for key in ("flags", "cleaning")}
    bands = [
        preprocessed[name]
        .masked(operand.mask)
        ._replace_attributes(kind=operand.kind, _meta=operand.meta | record)
        for name, operand in operands.items()
    ]
    if skymap.formula is None:
        return bands[0]
    formula = Formula(tuple(bands), skymap.formula.expression)
    values, error = formula.evaluate_with_errors()
    return skymap._replace_attributes(
        _data=values,
        _mask=np.any([band.mask for band in bands], axis=0) | np.isnan(values),
        error=error,
        formula=formula,
        weights=None if skymap.weights is None else bands[-1],
        correlation=max(band.correlation for band in bands),
        _psf=bands[0]._psf,
        _meta=skymap.meta | record,
        _origin=None,
    )
