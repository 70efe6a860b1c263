"""The variance of a weighted sum of pixels whose noise is correlated."""

from functools import cached_property
from typing import Any

import numpy as np

from zb3d.analysis.statistics.disk_pixels import DiskPixels
from zb3d.kernels.correlated_noise import compute_correlated_variance

__all__ = ["NoiseModel"]

#: The half-width of the correlation kernel, in correlation lengths. It omits 1e-6 of a variance.
_KERNEL_HALF_WIDTH = 5


class NoiseModel:
    """The noise correlation of a map, cube or cutout between the pixels of ``geometry``.

    Pixels in one spatial bin have identical noise. Otherwise the correlation is a Gaussian of the
    distance between pixels, or between the centroids of their bins.
    """

    def __init__(self, data: Any, geometry: DiskPixels) -> None:
        self._correlation_length, self._geometry = data.correlation, geometry
        self._bins = getattr(data, "bins", None)

    def format_description(self) -> str:
        """Return the model's assumptions, for a table's metadata."""
        model = "independent"
        if self._correlation_length:
            model = f"Gaussian correlation, sigma {self._correlation_length:.3g} pixels"
        return model if self._bins is None else f"{model}; one measurement per bin"

    @cached_property
    def _positions(self) -> np.ndarray:
        """The row and the column at which each pixel's noise is located, with shape (2, pixel)."""
        if self._bins is None:
            return self._geometry.window_pixels
        index = np.unique(self._geometry.select_values(self._bins), return_inverse=True)[1]
        if not self._correlation_length:  # Different bins may have the same centroid.
            return np.array([np.zeros_like(index), index], np.int32)
        centroids = [
            np.bincount(index, axis) / np.bincount(index) for axis in self._geometry.pixels
        ]
        return np.rint(centroids).astype(np.int32).take(index, axis=1)

    @cached_property
    def _correlations(self) -> np.ndarray:
        """The correlation coefficients at lags of 1, 2, ... pixels."""
        max_lag = min(_KERNEL_HALF_WIDTH * self._correlation_length, max(self._geometry.shape))
        lags = np.arange(1, int(max_lag) + 1) / (self._correlation_length or 1)
        return np.exp(-0.5 * lags**2).astype(np.float32)

    def compute_variance(self, terms: np.ndarray, indices: np.ndarray) -> Any:
        """Return the variance of a sum whose ``terms`` have these signed standard deviations.

        ``terms`` has one axis or two, and the last runs over the pixels at ``indices``.
        """
        if not self._correlation_length and self._bins is None:
            return np.square(terms, dtype=float).sum(axis=-1)
        variances = compute_correlated_variance(
            np.atleast_2d(terms), indices, self._positions, self._correlations
        )
        return variances if terms.ndim == 2 else variances[0]
