"""The native planes of a set of masks, and their resampling to any grid."""

import math
from typing import Any

import numpy as np

from zb3d.geometry.grid import Grid, OnGrid, Window
from zb3d.geometry.resampling import convolve_gaussian, resample_images
from zb3d.segmentation.components import ComponentPlanes, Region
from zb3d.segmentation.exclusions import Exclusion, build_exclusion_mask
from zb3d.segmentation.threshold import CLASSES, MASK_CLASSES

__all__ = ["MaskPlanes"]


class MaskPlanes(OnGrid):
    """The base class of `zb3d.Masks`, which adds construction, regions and exports."""

    levels: dict[str, float]
    _native_grid: Grid
    _native_planes: dict[str, np.ndarray]
    _segmentation: Any
    _exclusions: tuple[Exclusion, ...]
    #: The most recent PSF FWHM in arcsec, and the native planes convolved with it.
    _convolution_cache: tuple[float, dict[str, np.ndarray]] = (0.0, {})

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes of a pickle, which omits the convolved planes."""
        return {name: value for name, value in vars(self).items() if name != "_convolution_cache"}

    def _resample_planes(
        self, planes: dict[str, np.ndarray], grid: Grid, window: Window | None
    ) -> dict[str, np.ndarray]:
        resampled = resample_images(list(planes.values()), self._native_grid, grid, window)
        return dict(zip(planes, resampled, strict=True))

    def fractions_on(
        self, grid: Grid, window: Window | None = None, psf: float | None = None
    ) -> list[np.ndarray]:
        """Return the area fractions of the arms, the bar's mask and the whole bar on a grid.

        Parameters
        ----------
        grid : ``Grid``
            The target pixels, as the ``grid`` of any map or cutout.
        window : (slice, slice), optional
            Return only these rows and columns of the grid.
        psf : float, optional
            Convolve the masks with a PSF of this FWHM, in arcsec.

        Returns
        -------
        fractions : list of three `~numpy.ndarray`
            The fraction of each pixel that each covers, from 0 to 1; NaN outside the map.
            The whole bar includes the faint edge that a high threshold excludes from its mask.
        """
        masks, footprints = ComponentPlanes.from_named(self._resample_masks(grid, window, psf))
        return [masks[Region.ARM], masks[Region.BAR], footprints[Region.BAR]]

    def _resample_masks(
        self, grid: Grid, window: Window | None = None, psf: float | None = None
    ) -> dict[str, np.ndarray]:
        """Return the area fractions of all native planes, by name; see `fractions_on`."""
        return self._resample_planes(self._convolve_masks(psf), grid, window)

    def _convolve_masks(self, psf_fwhm: float | None) -> dict[str, np.ndarray]:
        if not psf_fwhm:
            return self._native_planes
        cached_fwhm, planes = self._convolution_cache
        if cached_fwhm != psf_fwhm:
            planes = {
                name: convolve_gaussian(plane, self._native_grid, psf_fwhm)
                if plane.any()
                else plane
                for name, plane in self._native_planes.items()
            }
            self._convolution_cache = psf_fwhm, planes
        return planes

    def bar_wins_on(self, grid: Grid, window: Window | None = None) -> np.ndarray:
        """Return where a pixel in both masks is assigned to the bar.

        Parameters
        ----------
        grid, window : ``Grid`` and, optionally, (slice, slice)
            As for `fractions_on`.

        Returns
        -------
        wins : `~numpy.ndarray`
            True where the bar's probability is at least the arms', even outside the masks.
            It is true everywhere for masks without probability maps.
        """
        if self._segmentation is None:
            return np.ones(grid.shape, bool)[window or ...]
        spiral, bar = self.soft_on(grid, window)
        return bar >= spiral

    def soft_on(self, grid: Grid, window: Window | None = None) -> list[np.ndarray]:
        """Return the probability maps that were thresholded; a class with no mask is zero.

        Parameters
        ----------
        grid, window : ``Grid`` and, optionally, (slice, slice)
            As for `fractions_on`.

        Returns
        -------
        probabilities : list of two `~numpy.ndarray`
            The arm map and the bar map, from 0 to 1; NaN outside their coverage.
        """
        probabilities = self._resample_probabilities(grid, window)
        return [probabilities[name] for name in CLASSES]

    def _resample_probabilities(
        self, grid: Grid, window: Window | None = None
    ) -> dict[str, np.ndarray]:
        """Return the probability map of each class that has a plane, by name; see `soft_on`."""
        if self._segmentation is None:
            raise ValueError("probabilities require masks from SegmentationMap.threshold()")
        names = [name for name in MASK_CLASSES if name in self._native_planes]
        planes = {name: getattr(self._segmentation, name) for name in names}
        planes |= {name: 0 * planes[name] for name in names if not math.isfinite(self.levels[name])}
        return self._resample_planes(planes, grid, window)

    def excluded_on(self, grid: Grid, window: Window | None = None) -> np.ndarray | None:
        """Return the pixels that foreground stars and other exclusions cover.

        Parameters
        ----------
        grid, window : ``Grid`` and, optionally, (slice, slice)
            As for `fractions_on`.

        Returns
        -------
        excluded : `~numpy.ndarray` or None
            True where a pixel is excluded. It is None if there are no exclusions.
        """
        return build_exclusion_mask(self._exclusions, grid, window)
