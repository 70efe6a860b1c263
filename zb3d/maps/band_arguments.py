"""Conversion of the per-band arguments of `zb3d.Cutout`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import NDDataBase

from zb3d.formats.fits.layer import convert_ivar_to_error
from zb3d.formats.fits.units import as_unit
from zb3d.formats.surveys.imaging import LEGACY
from zb3d.maps.inputs import split_mask
from zb3d.maps.skymap import SkyMap

__all__ = ["convert_band", "expand_per_band"]


def expand_per_band(
    argument: Any, names: list[str], parameter: str, *, must_match: bool = True
) -> dict[str, Any]:
    """Return a value or None for each band, from a single value, a sequence or a mapping."""
    if not isinstance(argument, Mapping):
        if argument is not None and np.ndim(argument) == 1 and len(argument) == len(names):
            return dict(zip(names, argument, strict=True))
        return dict.fromkeys(names, argument)
    values = {name.lower(): value for name, value in argument.items()}
    if must_match and values and not set(values) & set(names):
        raise ValueError(f"{parameter} must include one of the bands {names}, got {list(values)}")
    return {name: values.get(name) for name in names}


def convert_band(
    name: str, values: Any, wcs: Any, unit: Any, ivar: Any, psf: Any, maskbits: np.ndarray | None
) -> SkyMap:
    """Return one band as a map, masked by ``maskbits`` and where nanomaggies are exactly zero."""
    mask = None
    if not isinstance(values, NDDataBase):
        native_unit = getattr(values, "unit", None)
        unit = as_unit(unit) if unit is not None else native_unit or u.nanomaggy
        if unit == u.nanomaggy and native_unit in (None, unit):
            mask = split_mask(values)[0] == 0
    if maskbits is not None:
        flagged = maskbits.astype(np.int64) & LEGACY.bad_bits({}, name) != 0
        mask = flagged if mask is None else mask | flagged
    error = None if ivar is None else convert_ivar_to_error(np.asarray(ivar))
    band, overrides = values, (wcs, unit, mask, error, psf)
    if not isinstance(band, SkyMap) or any(value is not None for value in overrides):
        band = SkyMap(values, wcs, unit=unit, mask=mask, uncertainty=error, psf=psf)
    return band
