"""The RGB image of a galaxy's bands."""

import numpy as np
from astropy import units as u

from zb3d.formats.surveys.imaging import LEGACY
from zb3d.geometry.grid import Window
from zb3d.imaging.rgb import RGB_BANDS, stretch_grey, stretch_to_rgb
from zb3d.maps.bands import BandSet
from zb3d.maps.calibration import get_extinction_coefficient

__all__ = ["has_zoo_colors", "render_rgb"]


def has_zoo_colors(bands: BandSet) -> bool:
    """Return whether ``bands`` include the Legacy Surveys' grz, for Galaxy Zoo's stretch."""
    return all(
        name in bands
        and bands[name].unit == u.nanomaggy
        and bands[name].metadata.survey in (None, LEGACY.name)
        for name in RGB_BANDS
    )


def render_rgb(bands: BandSet, ebv: float | None, window: Window | None) -> np.ndarray:
    """Return a window of ``bands`` as uint8 RGB, without their extinction correction of ``ebv``."""
    index = window or ...
    if not has_zoo_colors(bands):
        return stretch_grey(bands[bands.reference_band].filled())[index]
    planes = np.array([bands[name].data[index] for name in RGB_BANDS], np.float32)
    planes[~np.isfinite(planes)] = 0
    if ebv:
        for plane, name in zip(planes, RGB_BANDS, strict=True):
            plane /= 10 ** (0.4 * (get_extinction_coefficient(bands[name]) or 0) * ebv)
    return stretch_to_rgb(planes)
