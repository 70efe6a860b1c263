"""The correction of a contrast for the PSF."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from zb3d.analysis.comparison.matching import Match
from zb3d.analysis.comparison.model_images import ModelWindow
from zb3d.analysis.statistics.pixels import PixelSelection
from zb3d.analysis.statistics.radial_means import fit_radial_trend
from zb3d.geometry.resampling import convolve_gaussian
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.components import MAP_CLASSES, Region

__all__ = ["PSFCorrection"]


class PSFCorrection:
    """A model of a map's features, before and after its convolution with the PSF.

    The model is an exponential disk with an excess proportional to the bar's probability, or to
    the square of the arms' or a ring's, whose outlines are wider than their flux.
    """

    def __init__(self, skymap: SkyMap, selection: PixelSelection) -> None:
        self._skymap, self._selection = skymap, selection
        self._source: Any = None if selection.masks is None else selection.masks.segmentation
        self._psf_fwhm = math.nan if (psf := skymap.psf) is None else float(psf.value)

    @cached_property
    def _window(self) -> ModelWindow:
        return ModelWindow(self._source.grid, self._selection, self._psf_fwhm)

    @cached_property
    def _disk_image(self) -> np.ndarray:
        selection, skymap = self._selection, self._skymap
        values, valid = selection.select_values(skymap.data), selection.find_valid_pixels(skymap)
        return fit_radial_trend(selection.geometry, values, valid)(self._window.radius)

    @cached_property
    def _disk_values(self) -> np.ndarray:
        return self._observe_image(self._disk_image)

    def _observe_image(self, image: np.ndarray) -> np.ndarray:
        """Return the selected pixels of a model image: first intrinsic, and then convolved."""
        convolved = convolve_gaussian(image, self._source.grid, self._psf_fwhm)
        return np.fmax(self._window.select_values([image, convolved]), 0)  # NaN becomes zero.

    def correct_contrast(
        self, match: Match, region: Region, value: float, error: float
    ) -> tuple[float, float]:
        """Return the intrinsic ratio and its error, or NaN without a PSF or a probability map.

        The excess is scaled so that the convolved model has the observed ratio, ``value``.
        """
        source = self._source
        has_model = source is not None and source.grid.has_wcs and region in MAP_CLASSES
        if not has_model or math.isnan(self._psf_fwhm):
            return math.nan, math.nan
        probability = np.fmax(getattr(source, MAP_CLASSES[region])[self._window.window], 0)
        pattern = probability if region is Region.BAR else probability**2
        models = self._disk_values, self._observe_image(self._disk_image * pattern)
        indices, weights, count = match.compute_weights()
        terms = np.array([model.take(indices, axis=1) for model in models], float)
        feature, interarm = (
            terms[..., :count] @ weights[:count],
            terms[..., count:] @ weights[count:],
        )
        return _solve_intrinsic_ratio(feature.T, interarm.T, value, error)


def _solve_intrinsic_ratio(
    feature_means: np.ndarray, interarm_means: np.ndarray, value: float, error: float
) -> tuple[float, float]:
    """Correct a ratio, from the means of the disk and the excess: intrinsic, and then convolved."""
    feature, (feature_disk, feature_excess) = feature_means
    interarm, (interarm_disk, interarm_excess) = interarm_means
    if not (feature_excess > 0 and interarm_excess > 0):
        return math.nan, math.nan

    def correct_ratio(observed: float) -> float:
        # Emission that is narrower than the probability map gets the map's own correction factor.
        ratio = min(observed, feature_excess / interarm_excess)
        amplitudes = feature_excess - ratio * interarm_excess, ratio * interarm_disk - feature_disk
        if not (amplitudes @ interarm > 0 and observed > 0):
            return math.nan
        return float(amplitudes @ feature / (amplitudes @ interarm) * observed / ratio)

    high, low = correct_ratio(value + error), correct_ratio(value - error)
    return correct_ratio(value), abs(high - low) / 2
