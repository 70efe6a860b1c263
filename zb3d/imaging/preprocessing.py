"""The pipeline for a galaxy's geometry, contaminants, and each band's background, noise and PSF."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zb3d.exceptions import MeasurementError
from zb3d.geometry.polar import Point
from zb3d.imaging.allocator import raise_mmap_threshold
from zb3d.imaging.background import Background, BackgroundRegion
from zb3d.imaging.blending import is_blended, symmetrize_stamp
from zb3d.imaging.classification import classify_sources
from zb3d.imaging.detection import Sources, build_source_mask, detect_sources
from zb3d.imaging.disk_model import fit_disk_model
from zb3d.imaging.extent import check_search_input, locate_galaxy
from zb3d.imaging.masked_disk import Geometry, MaskedDisk
from zb3d.imaging.nucleus import find_host
from zb3d.imaging.orientation import Orientation, find_canonical_orientation
from zb3d.imaging.psf import PSFEstimate, estimate_psf
from zb3d.imaging.stamp import extract_stamp, mask_padding

__all__ = [
    "Band",
    "BandProperties",
    "Geometry",
    "Preprocessing",
    "PreprocessingOptions",
    "preprocess_bands",
]

#: For each reference band, the bluer and the redder bands that identify red stars, best first.
_BLUER_BANDS, _REDDER_BANDS = frozendict(r="gb", i="grb", z="gr", v="b"), frozendict(r="z")
#: A band is not used for colors if it lacks a larger fraction of a grid of this many rows.
_MAX_MISSING_FRACTION, _MISSING_ROW_COUNT = 0.5, 16


@dataclass(frozen=True, eq=False)
class Band:
    """A raw image, which is missing where it is NaN or masked, and its supplied PSF FWHM."""

    image: np.ndarray
    #: In pixels.
    psf_fwhm: float | None = None
    mask: np.ndarray | None = None

    @cached_property
    def filled(self) -> np.ndarray:
        """``image``, with NaN where it is masked."""
        if self.mask is None:
            return self.image
        # NumPy's loops are several times slower with negative strides.
        flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in self.image.strides)
        filled = self.image[flips].copy(order="K")
        np.copyto(filled, np.nan, where=self.mask[flips])
        return filled[flips]

    def transform_arrays(self, transform: Callable[[np.ndarray], np.ndarray]) -> Band:
        """Return the band with ``transform`` applied to its image and its mask."""
        mask = None if self.mask is None else transform(self.mask)
        return Band(transform(self.image), self.psf_fwhm, mask)


class PreprocessingOptions(NamedTuple):
    """The band that defines the geometry, and any values to adopt instead of measuring them."""

    reference_band: str
    is_center_fixed: bool = False
    #: As in `zb3d.geometry.polar`.
    elongation: complex | None = None
    #: The reference band's background level, for the geometry.
    background: float | None = None
    #: True at the pixels of the image that are never contaminants.
    restored: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class BandProperties:
    """A band's background, noise and PSF. Each is computed on first use: most callers need few."""

    #: Cropped to `Preprocessing.window`. It and the next two are in the canonical orientation.
    band: Band
    region: BackgroundRegion
    stars: Sources
    #: None for the reference band itself.
    reference: BandProperties | None = None

    @cached_property
    def background(self) -> Background:
        """The background level and the noise."""
        return self.region.measure(self.band.filled)

    @cached_property
    def psf(self) -> PSFEstimate:
        """The supplied or fitted PSF."""
        reference_psf = self.reference.psf.profile if self.reference else None
        noise = self.background.noise.sigma
        return estimate_psf(self.band.filled, self.stars, noise, self.band.psf_fwhm, reference_psf)


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The result of `preprocess_bands`. Its arrays are read-only."""

    geometry: Geometry
    #: The slices of the image that were analyzed, and the foreground stars and neighbors in them.
    window: tuple[slice, slice]
    contaminant_mask: np.ndarray
    bands: Mapping[str, BandProperties]


def preprocess_bands(
    bands: Mapping[str, Band], center: Point, options: PreprocessingOptions
) -> Preprocessing:
    """Preprocess the galaxy nearest ``center``, or raise `MeasurementError` if there is none.

    The images of ``bands`` are on one grid, and are not modified. The result has views of those
    that are read-only, and copies of the others.
    """
    raise_mmap_threshold()
    reference = bands[options.reference_band]
    image = reference.filled
    bands = {**bands, options.reference_band: Band(image, reference.psf_fwhm)}
    check_search_input(image, center)
    orientation = find_canonical_orientation(image, center)
    canonical = {
        name: band.transform_arrays(orientation.transform_image) for name, band in bands.items()
    }
    if options.elongation is not None:
        options = options._replace(elongation=orientation.transform_elongation(options.elongation))
    if options.restored is not None:
        options = options._replace(restored=orientation.transform_image(options.restored))
    image = mask_padding(orientation.copy_image(image))
    if not (result := _run_stages(image, canonical, orientation.transform_point(center), options)):
        x, y = center
        raise MeasurementError(f"no galaxy was detected near center=({x:.1f}, {y:.1f})")
    return _restore_orientation(result, orientation.build_inverse())


def _restore_orientation(result: Preprocessing, inverse: Orientation) -> Preprocessing:
    center, ellipse = result.geometry.center, result.geometry.ellipse
    ellipse = ellipse._replace(elongation=inverse.transform_elongation(ellipse.elongation))
    mask = inverse.copy_image(result.contaminant_mask)
    mask.flags.writeable = False
    return replace(
        result,
        geometry=result.geometry._replace(center=inverse.transform_point(center), ellipse=ellipse),
        window=inverse.transform_window(result.window),
        contaminant_mask=mask,
    )


def _run_stages(
    image: np.ndarray, bands: Mapping[str, Band], center: Point, options: PreprocessingOptions
) -> Preprocessing | None:
    """Return the result in the orientation of ``bands``, or None if no galaxy is detected.

    ``image`` is a contiguous copy of the reference band.
    """
    reference, is_fixed = bands[options.reference_band], options.is_center_fixed
    extent = locate_galaxy(image, center, is_fixed)
    if host := find_host(image, center, is_fixed, reference.psf_fwhm, extent):
        image, extent = host
    if extent is None:
        return None
    stamp = extract_stamp(image, extent)
    model = fit_disk_model(stamp, options.elongation)
    bands = {name: _crop_band(band, stamp.window) for name, band in bands.items()}
    contaminants, outer_clumps, stars = classify_sources(
        detect_sources(stamp, model),
        stamp,
        model,
        psf_fwhm=reference.psf_fwhm,
        bluer=_select_color_image(bands, _BLUER_BANDS.get(options.reference_band, "")),
        redder=_select_color_image(bands, _REDDER_BANDS.get(options.reference_band, "")),
    )
    contaminant_mask = build_source_mask(contaminants, model)
    if options.restored is not None:
        contaminant_mask &= ~options.restored[stamp.window]
    clump_mask = build_source_mask(outer_clumps, model)
    if has_blend := is_blended(stamp, model, contaminant_mask):
        stamp = symmetrize_stamp(stamp, model.residual_noise)
        model = fit_disk_model(stamp, options.elongation)
    if options.is_center_fixed:
        stamp = replace(stamp, center=complex(*center) - stamp.origin)
    excluded = contaminant_mask | stamp.missing if stamp.has_missing else contaminant_mask
    disk = MaskedDisk(stamp, model, excluded, options.elongation)
    level = 0.0 if options.background is None else stamp.normalize_level(options.background)
    region = disk.build_background_region(level, clump_mask)
    properties = _build_band_properties(bands, options.reference_band, region, stars)
    if options.background is None:
        if host or has_blend:  # The stamp then lacks flux that the band has.
            level = region.measure(stamp.flux).level
        else:
            level = stamp.normalize_level(properties[options.reference_band].background.level)
    geometry = disk.measure_geometry(level, has_blend)
    return Preprocessing(geometry, stamp.window, contaminant_mask, properties)


def _crop_band(band: Band, window: tuple[slice, slice]) -> Band:
    """Return a band within ``window``, with read-only arrays that its caller cannot modify."""

    def crop_array(array: np.ndarray) -> np.ndarray:
        cropped = array[window].copy(order="K") if array.flags.writeable else array[window]
        cropped.flags.writeable = False
        return cropped

    return band.transform_arrays(crop_array)


def _build_band_properties(
    bands: Mapping[str, Band], reference_band: str, region: BackgroundRegion, stars: Sources
) -> Mapping[str, BandProperties]:
    """Return each cropped band's properties, the reference first. ``stars`` becomes read-only."""
    for array in stars:
        array.flags.writeable = False
    reference = BandProperties(bands[reference_band], region, stars)
    others = {
        name: BandProperties(band, region, stars, reference)
        for name, band in bands.items()
        if name != reference_band
    }
    return frozendict({reference_band: reference} | others)


def _select_color_image(bands: Mapping[str, Band], names: str) -> np.ndarray | None:
    if (image := next((bands[name].filled for name in names if name in bands), None)) is None:
        return None
    stride = max(len(image) // _MISSING_ROW_COUNT, 1)
    is_missing = np.isnan(image[::stride, ::stride])
    return None if np.count_nonzero(is_missing) > _MAX_MISSING_FRACTION * is_missing.size else image
