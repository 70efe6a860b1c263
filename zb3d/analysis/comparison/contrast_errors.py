"""The errors of a contrast: pixel noise, the background, and the galaxy's structure variance."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zb3d.analysis.statistics.averaging import MeanExpression
from zb3d.analysis.statistics.covariance import NoiseModel
from zb3d.analysis.statistics.pixels import PixelSelection
from zb3d.analysis.statistics.radial_means import (
    interpolate_means,
    interpolate_zone_rms,
)
from zb3d.analysis.statistics.structure_variance import StructureVariance, get_cell_binner
from zb3d.geometry.resampling import FWHM_PER_SIGMA
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.components import COMPONENTS, Region

__all__ = ["ContrastErrors"]

#: Empirical; trends are scaled by the weighting operand where its mean exceeds this times its RMS.
_MIN_MEAN_TO_RMS = 0.3


class _Residuals(NamedTuple):
    """The statistics of a map's residuals from its radial trend."""

    #: The derivatives with which the operands were combined into one map.
    gradient: np.ndarray
    structure: StructureVariance
    #: The interarm scatter at each pixel's radius, for a map without uncertainties.
    scatter: np.ndarray | None


class ContrastErrors:
    """The errors of weighted sums of a map's pixels. ``data`` has its PSF and noise correlation."""

    def __init__(self, selection: PixelSelection, expression: MeanExpression, data: SkyMap) -> None:
        self._selection, self._expression = selection, expression
        self._psf_fwhm = data._psf or 0.0
        self.noise = NoiseModel(data, selection.geometry)

    def compute_errors(
        self,
        means: np.ndarray,
        weights: np.ndarray,
        indices: np.ndarray,
        *,
        is_radial: bool = False,
    ) -> tuple[float, float]:
        """Return the total error and the noise error of a sum that is linearized at ``means``."""
        estimator = self._expression.estimator
        gradient = estimator.compute_gradient(means)
        overall, structure, scatter = self._overall_residuals or self._analyze_residuals(gradient)
        # Residuals are linearized with the overall gradient, and a fainter subset's is steeper.
        slopes = overall.tolist()
        gain = abs(math.sumprod(gradient.tolist(), slopes)) / (
            math.sumprod(slopes, slopes) or math.nan
        )
        scaled_weights = weights if gain == 1 else gain * weights
        if scatter is None:
            noise = estimator.compute_noise_variance(gradient, weights, indices, self.noise)
        else:
            noise = self.noise.compute_variance(scaled_weights * scatter[indices], indices)
        background = estimator.compute_background_variance(gradient, weights)
        total = structure.compute_variance(scaled_weights, indices, noise, is_radial=is_radial)
        return math.sqrt(total + background), math.sqrt(noise + background)

    @cached_property
    def _overall_residuals(self) -> _Residuals | None:
        """The residuals linearized at the means of all pixels, if the map is defined there."""
        estimator, valid = self._expression.estimator, self._expression.valid
        if estimator.is_identity:
            return self._analyze_residuals(np.ones(1))
        gradient = estimator.compute_gradient(estimator.operands @ valid / np.count_nonzero(valid))
        return self._analyze_residuals(gradient) if np.isfinite(gradient).all() else None

    def _analyze_residuals(self, gradient: np.ndarray) -> _Residuals:
        selection, (estimator, valid, _, _) = self._selection, self._expression
        residuals, signals = self._subtract_trend(gradient), self._list_footprints()
        scatter = None
        if not estimator.has_uncertainty:
            interarm = valid & selection.select_regions(Region.INTERARM, split_center=False)
            trend = interpolate_means(
                selection.radius, interarm, residuals, selection.geometry.pixel_size
            )
            scatter = interpolate_zone_rms(selection.geometry, interarm, residuals - trend)
        psf_sigma = self._psf_fwhm / FWHM_PER_SIGMA / selection.grid.scale if self._psf_fwhm else 0
        structure = StructureVariance(selection.geometry, valid, residuals, signals, psf_sigma)
        return _Residuals(gradient, structure, scatter)

    def _list_footprints(self) -> list[np.ndarray]:
        """Return the non-empty components, before any convolution with the PSF."""
        if self._psf_fwhm:
            fractions = self._selection.get_area_fractions()
            planes = [fractions[key] for key in COMPONENTS if key in fractions]
        else:
            regions = (
                self._selection.select_regions(key, split_center=False) for key in COMPONENTS
            )
            planes = [region.astype(np.float32) for region in regions if region.any()]
        return [plane for plane in planes if (plane > 0).any()]

    def _subtract_trend(self, gradient: np.ndarray) -> np.ndarray:
        """Return the linearized map, less its mean at each radius."""
        estimator, valid, index, _ = self._expression
        values = gradient.dot(estimator.operands)
        binner = get_cell_binner(self._selection.geometry)
        if index is None:
            binner.subtract_trend(values, valid)
        else:  # A fluctuation that scales all operands equally does not change their ratio.
            binner.subtract_scaled_trend(values, valid, estimator.operands[index], _MIN_MEAN_TO_RMS)
        return values
