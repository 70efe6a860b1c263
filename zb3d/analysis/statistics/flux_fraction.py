"""The fraction of a region's flux that a derived map uses, and whether it is sufficient."""

from typing import Any, NamedTuple, Self

import numpy as np

from zb3d.analysis.statistics.estimators import divide_or_nan
from zb3d.analysis.statistics.pixels import PixelSelection
from zb3d.maps.skymap import SkyMap

__all__ = ["FluxUsage", "compute_flux_fraction"]


class FluxUsage(NamedTuple):
    """A map's reference flux at the selected pixels, split by whether a statistic uses them."""

    #: With shape (2, pixel): the flux that is used, and the flux that is not.
    fluxes: np.ndarray
    #: The pixels whose reference flux is valid.
    valid: np.ndarray
    min_fraction: float

    @classmethod
    def from_map(cls, data: Any, selection: PixelSelection, is_used: np.ndarray) -> Self | None:
        """Return the split for a map that has a reference flux, and None for any other data."""
        if not (isinstance(data, SkyMap) and data.formula and data.formula.reference):
            return None
        skymap, min_fraction = data.formula.reference
        valid = selection.find_valid_pixels(skymap)
        flux = np.where(valid, selection.select_values(skymap.data), 0).astype(float)
        return cls(np.array([flux * is_used, flux * ~is_used]), valid, min_fraction)


def compute_flux_fraction(used: np.ndarray, unused: np.ndarray) -> np.ndarray:
    """Return the fraction that is used, or NaN without flux. A negative sum counts as zero."""
    used, unused = np.maximum(used, 0), np.maximum(unused, 0)
    return divide_or_nan(used, used + unused)
