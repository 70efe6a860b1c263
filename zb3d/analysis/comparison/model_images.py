"""Model images on a segmentation map's grid, and their values at the pixels of a selection."""

import math
from collections.abc import Sequence

import numpy as np

from zb3d.analysis.statistics.pixels import PixelSelection
from zb3d.geometry.grid import Grid
from zb3d.geometry.resampling import resample_images

__all__ = ["ModelWindow"]

#: The margin around the selection, in PSF FWHM. A Gaussian falls to 1.5e-5 there.
_PSF_MARGIN = 2.0


class ModelWindow:
    """The window of ``grid`` from which a PSF of ``psf_fwhm`` arcsec reaches a selection."""

    def __init__(self, grid: Grid, selection: PixelSelection, psf_fwhm: float) -> None:
        self.grid, self._selection = grid, selection
        window, _ = selection.disk.window(grid, selection.limits[1])
        min_scale = np.hypot(*grid.jacobian).min()
        margin = math.ceil((_PSF_MARGIN * psf_fwhm + selection.grid.scale) / min_scale)
        rows, columns = (
            slice(max(span.start - margin, 0), min(span.stop + margin, length))
            for span, length in zip(window, grid.shape, strict=True)
        )
        self.window = rows, columns
        major, minor = selection.disk.to_plane(grid, self.window)
        #: The deprojected radius of each pixel of the window.
        self.radius: np.ndarray = np.sqrt(major * major + minor * minor)

    def select_values(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the means of images of the window over each pixel of the selection."""
        selection, planes = self._selection, np.zeros((len(images), *self.grid.shape), np.float32)
        for plane, image in zip(planes, images, strict=True):
            plane[self.window] = image
        resampled = resample_images(list(planes), self.grid, selection.grid, selection.window)
        return [selection.select_values(image) for image in resampled]
