"""Conversion of arguments to unitless arrays and numbers."""

import math
import zlib
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import NDUncertainty, StdDevUncertainty

from zb3d.formats.fits.layer import Layer
from zb3d.geometry.grid import Grid
from zb3d.geometry.quantities import attach_unit

__all__ = [
    "UncertaintyLike",
    "broadcast_scalar",
    "build_map_arguments",
    "compute_fingerprint",
    "compute_oversampling_correlation",
    "make_read_only",
    "split_mask",
    "to_standard_deviation",
]

type UncertaintyLike = NDUncertainty | u.Quantity | np.ndarray | float

#: The size of a fingerprint's lattice, in points per axis. Stored fingerprints depend on it.
_FINGERPRINT_SIZE = 32
#: Native pixel size over pixel size, up to which the noise is treated as uncorrelated. Empirical.
_MAX_UNCORRELATED_RATIO = 1.05


def broadcast_scalar(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Return an array of ``shape``, from such an array or a scalar."""
    array = np.asarray(values)
    if array.ndim and array.shape != shape:
        raise ValueError(f"{name} must be a scalar or have shape {shape}, got {array.shape}")
    return array if array.ndim else np.broadcast_to(array, shape)


def split_mask(values: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return an unmasked array, and the mask of a NumPy or Astropy masked array."""
    if type(values) is np.ndarray:
        return values, None
    if np.ma.isMaskedArray(values):
        return np.asarray(values.data), np.ma.getmaskarray(values)
    if hasattr(values, "unmasked"):
        return np.asarray(values.unmasked), np.asarray(values.mask)
    return np.asarray(values), None


def to_standard_deviation(uncertainty: Any, unit: u.UnitBase) -> np.ndarray:
    """Return any uncertainty as standard deviations in ``unit``, with NaN where it is missing."""
    if isinstance(uncertainty, NDUncertainty):
        with np.errstate(divide="ignore", invalid="ignore"):
            converted = uncertainty.represent_as(StdDevUncertainty)
        uncertainty = converted.array if converted.unit is None else converted.quantity
    is_linear = not isinstance(unit, u.FunctionUnitBase)
    if isinstance(uncertainty, u.Quantity) and is_linear and uncertainty.unit != unit:
        uncertainty = uncertainty.astype(float).to(unit)
    values, mask = split_mask(uncertainty)
    # Surveys mark missing uncertainties with negative values.
    return np.where((values < 0) if mask is None else mask | (values < 0), np.nan, values)


def compute_fingerprint(image: np.ndarray) -> str:
    """Return a checksum of an image that is invariant to its gain and background."""
    row_step, column_step = (size // _FINGERPRINT_SIZE + 1 for size in image.shape[:2])
    lattice = image[::row_step, ::column_step]
    return f"{zlib.crc32((lattice[1:] > lattice[:-1]).tobytes()):08x}"


def build_map_arguments(layer: Layer) -> dict[str, Any]:
    """Return the arguments that `zb3d.SkyMap` and `zb3d.Cube` share, except ``data``."""
    grid = layer.wcs if isinstance(layer.wcs, Grid) else Grid(layer.data.shape, layer.wcs)
    if grid.scale == 0:
        raise ValueError("the pixel scale of wcs must be non-zero; check CRPIX and LONPOLE")
    psf, correlation = layer.psf, layer.correlation
    if psf and layer.psf_unit == "pix":
        psf = psf * grid.scale if grid.has_wcs else None
    if psf and grid.has_wcs and layer.has_beam:
        # White noise convolved with a Gaussian beam has a correlation length of sqrt(2) sigma.
        correlation = psf / grid.scale / math.sqrt(4 * math.log(2))
    if layer.native_scale and grid.has_wcs:
        correlation = compute_oversampling_correlation(layer.native_scale, grid)
    return {
        "wcs": grid,
        "unit": layer.unit,
        "mask": layer.mask,
        "uncertainty": layer.error,
        "psf": None if psf is None else attach_unit(psf, u.arcsec),
        "bins": layer.bins,
        "correlation": correlation,
        "meta": layer.meta,
    }


def compute_oversampling_correlation(native_scale: float, grid: Grid) -> float:
    """Return the correlation length in pixels of noise that is white at ``native_scale`` arcsec."""
    ratio = native_scale / grid.scale
    return ratio / math.sqrt(2 * math.pi) if ratio > _MAX_UNCORRELATED_RATIO else 0.0


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Make an array read-only, so that values derived from it cannot become stale."""
    array.setflags(write=False)
    return array
