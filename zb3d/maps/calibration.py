"""Photometric calibration of a galaxy's bands, and their resampling to a common grid."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from astropy import units as u

from zb3d.exceptions import NoOverlapError, NoWCSError
from zb3d.flags import Flag
from zb3d.formats.surveys.imaging import DECAM_EXTINCTION
from zb3d.geometry.grid import Grid
from zb3d.geometry.resampling import FWHM_PER_SIGMA, resample_images
from zb3d.imaging.registration import measure_offset
from zb3d.maps.metadata import ADDITIVE_KINDS, MapKind
from zb3d.maps.skymap import SkyMap

__all__ = [
    "apply_zero_point",
    "compute_beam_area",
    "compute_nanomaggies_per_unit",
    "correct_extinction",
    "get_extinction_coefficient",
    "resample_to_common_grid",
]

#: The AB magnitude of one nanomaggy.
_NANOMAGGY_ZERO_POINT = 22.5
_NANOMAGGY = (_NANOMAGGY_ZERO_POINT * u.ABmag).to(u.Jy)
#: Zero points outside these AB magnitudes are rejected as input errors.
_MIN_ZERO_POINT, _MAX_ZERO_POINT = -50, 60
#: The smallest offset between two bands, in pixels, that registration corrects. Empirical.
_MIN_SHIFT = 0.7
#: A grid that deviates from TAN by more than this many pixels is too distorted to shift.
_MAX_DISTORTION = 0.1
#: Resampling within these tolerances (pixels; area ratio) is an integer shift, and keeps the PSF.
_INTEGER_SHIFT_TOLERANCE, _MAX_SHIFT_AREA_RATIO = 0.02, 1.01


def get_extinction_coefficient(band: SkyMap) -> float | None:
    """Return A / E(B-V) in the band's survey, or else in DECam's band of that name, or None."""
    coefficient = band.metadata.extinction_coefficient
    return DECAM_EXTINCTION.get(band.name) if coefficient is None else coefficient


def correct_extinction(band: SkyMap, ebv: float | None) -> SkyMap:
    """Return a band corrected for a Galactic E(B-V) of ``ebv``, unless it already is."""
    if ebv is None or band.metadata.ebv is not None:
        return band
    if (coefficient := get_extinction_coefficient(band)) is None and ebv:
        raise ValueError(f"ebv={ebv} needs an extinction coefficient; band {band.name!r} has none")
    factor = np.float32(10 ** (0.4 * (coefficient or 0) * ebv))
    error = None if band.error is None else band.error * factor
    return band._replace_attributes(
        _data=band.data * factor, error=error, _meta=band.meta | {"ebv": ebv}
    )


def apply_zero_point(band: SkyMap, zero_point: float | None) -> SkyMap:
    """Return a band as fluxes whose unit includes its AB zero point, if it has one."""
    if isinstance(band.unit, u.MagUnit):
        band = band.to(band.unit.physical_unit)
    if band.kind not in ADDITIVE_KINDS:
        raise ValueError(f"band {band.name!r} must be a flux, got a {band.kind} in '{band.unit}'")
    if zero_point is None and not _is_physical(band.unit):
        zero_point = band.metadata.zero_point
    if zero_point is None:
        return band
    if not _MIN_ZERO_POINT < zero_point < _MAX_ZERO_POINT:
        raise ValueError(f"zero_points must be the AB magnitude of one unit, got {zero_point}")
    nanomaggies = 10 ** (0.4 * (_NANOMAGGY_ZERO_POINT - zero_point))
    unit = u.nanomaggy if math.isclose(nanomaggies, 1) else u.Unit(nanomaggies * u.nanomaggy)
    meta = band.meta | {"zero_point": zero_point}
    return band._replace_attributes(_unit=unit, kind=MapKind.FLUX, _meta=meta)


@lru_cache(maxsize=256)
def _is_physical(unit: u.UnitBase) -> bool:
    return bool(unit.is_equivalent((u.Jy, u.Jy / u.sr, u.Jy / u.beam)))


def compute_nanomaggies_per_unit(band: SkyMap) -> float | None:
    """Return the flux of a pixel whose value is 1, or None if ``band`` is not calibrated."""
    if (unit := band.unit) is u.nanomaggy:
        return band.sum_scale
    if unit.is_equivalent(u.nanomaggy):
        return float(unit.to(u.nanomaggy)) * band.sum_scale
    area = (band.grid.scale * u.arcsec) ** 2
    if unit.is_equivalent(u.Jy / u.beam) and band.psf is not None:
        unit = unit * u.beam / compute_beam_area(band.psf)
    for flux in (unit * band.sum_scale, unit * area if band.grid.has_wcs else 1):
        for nanomaggy in (_NANOMAGGY, 1 * u.nanomaggy):
            if (ratio := (1 * flux) / nanomaggy).unit.is_equivalent(u.one):
                return float(ratio.to_value(u.one))
    return None


def resample_to_common_grid(bands: Mapping[str, SkyMap]) -> dict[str, SkyMap]:
    """Return bands on the coarsest of their grids. Ties go to the r band, then to the first."""
    if len({id(band.grid) for band in bands.values()}) == 1:
        return dict(bands)
    log_scales = {name: round(math.log(band.grid.scale), 2) for name, band in bands.items()}
    reference = bands[max(bands, key=lambda name: (log_scales[name], name == "r"))]
    resampled = {}
    for name, band in bands.items():
        if band.grid.is_equivalent(reference.grid):
            resampled[name] = band._replace_attributes(grid=reference.grid)
            continue
        sources = " and ".join(str(item.metadata.source or item.name) for item in (band, reference))
        if not (band.grid.has_wcs and reference.grid.has_wcs):
            raise NoWCSError(
                f"{sources} each need a WCS, got shapes {band.shape} and {reference.shape}"
            )
        try:
            resampled[name] = _register_band(band, reference)
        except NoOverlapError as error:
            raise NoOverlapError(f"{sources}: {error}") from None
    return resampled


def _register_band(band: SkyMap, reference: SkyMap) -> SkyMap:
    """Return ``band`` on the grid of ``reference``, corrected for an offset between their WCS."""
    grid = reference.grid
    resampled = _resample_band(band, grid)
    if not (band.metadata.is_continuum and reference.metadata.is_continuum):
        return resampled
    shift = measure_offset(resampled.filled(), reference.filled())
    if shift is None or math.hypot(*shift) < _MIN_SHIFT:
        return resampled
    shifted_grid = grid.build_local_grid(tuple(np.add(grid.center_pixel, shift)), 1, grid.shape)
    if grid.fit_affine(shifted_grid, None)[1] > _MAX_DISTORTION:
        return resampled
    meta = band.meta | {"flags": [Flag.BANDS_SHIFTED.value], "shift_pixels": list(shift)}
    return _resample_band(band, shifted_grid)._replace_attributes(grid=grid, _meta=meta)


def _resample_band(band: SkyMap, grid: Grid) -> SkyMap:
    """Average a band by area, preserving the sums over regions and their errors."""
    area_ratio = (grid.scale / band.grid.scale) ** 2
    filled = band.filled()
    peak = float(np.nanmax(np.abs(filled))) or 1.0  # so that variances do not underflow
    planes = [filled / peak]
    if band.error is not None:
        planes.append(np.where(band.mask, np.nan, band.error / peak) ** 2)
    values, *variance = (plane.astype(float) for plane in resample_images(planes, band.grid, grid))
    gain = peak * (area_ratio if band.kind == MapKind.FLUX else 1)
    noise_area = max(2 * math.pi * band.correlation**2, 1)
    broadening = _compute_psf_broadening(band.grid, grid)
    return SkyMap(
        values * gain,
        grid,
        unit=band.unit,
        uncertainty=gain * np.sqrt(variance[0] * min(noise_area / area_ratio, 1))
        if variance
        else None,
        psf=None if band.psf is None else math.hypot(band.psf.value, broadening) * u.arcsec,
        correlation=band.correlation / math.sqrt(area_ratio) if noise_area > area_ratio else 0,
        kind=band.kind,
        meta=band.meta | {"resampled": True},
    )._replace_attributes(sum_scale=band.sum_scale)


def _compute_psf_broadening(source: Grid, target: Grid) -> float:
    """Return the FWHM in arcsec that resampling adds to the PSF in quadrature."""
    affine = target.affine_to(source)
    if (
        affine is not None
        and np.allclose(affine, affine.round(), atol=_INTEGER_SHIFT_TOLERANCE, rtol=0)
        and (target.scale / source.scale) ** 2 < _MAX_SHIFT_AREA_RATIO
    ):
        return 0.0
    return FWHM_PER_SIGMA * math.hypot(target.scale, source.scale) / math.sqrt(12)


def compute_beam_area(fwhm: Any) -> Any:
    """Return the solid angle of a Gaussian beam, in the square of the unit of ``fwhm``."""
    return math.pi * fwhm**2 / math.log(16)
