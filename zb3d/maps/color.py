"""The color map of two bands."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from astropy import units as u

from zb3d.maps.formula import Formula
from zb3d.maps.metadata import MapKind
from zb3d.maps.skymap import SkyMap

__all__ = ["MAG_PER_LN", "build_color_map"]

#: Magnitudes per unit of the natural logarithm of flux.
MAG_PER_LN = 2.5 / math.log(10)


@dataclass(frozen=True, eq=False)
class _PixelColors:
    """Each pixel's color and its error. Most analyses sum the fluxes first, and need neither.

    These closed forms equal `Formula.evaluate_with_errors`, and are several times faster.
    """

    blue: SkyMap
    red: SkyMap
    color_term: float

    @cached_property
    def data(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return MAG_PER_LN * np.log(self.red.data / self.blue.data) + self.color_term

    @cached_property
    def error(self) -> np.ndarray | None:
        bands = self.blue, self.red
        with np.errstate(all="ignore"):
            terms = [(band.error / band.data) ** 2 for band in bands if band.error is not None]
            return MAG_PER_LN * np.sqrt(np.sum(terms, axis=0)) if terms else None


def build_color_map(blue: SkyMap, red: SkyMap, color_term: float) -> SkyMap:
    """Return ``blue`` minus ``red`` in magnitudes. ``color_term`` is the color of equal values."""
    offset, bands = color_term, (blue, red)
    if blue.unit is not red.unit and blue.unit.is_equivalent(red.unit):
        offset -= 2.5 * math.log10(red.unit.to(blue.unit))  # The formula's ratio converts units.
    ratio = Formula.from_ufunc(np.divide, [red, blue])
    magnitudes = ["multiply", ["log10", ratio.expression], ["number", 2.5, "mag"]]
    return red._defer_values(
        _PixelColors(blue, red, color_term),
        _mask=blue.mask | red.mask | (blue.data <= 0) | (red.data <= 0),
        _unit=u.mag,
        _psf=max((band._psf for band in bands if band._psf is not None), default=None),
        kind=MapKind.LOGARITHM,
        formula=Formula(ratio.parts, ["add", magnitudes, ["number", float(offset), "mag"]]),
        weights=blue,
        correlation=max(band.correlation for band in bands),
        sky_error=0.0,
        sum_scale=1.0,
    )
