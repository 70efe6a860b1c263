"""The variance of a sum over pixels that is caused by a galaxy's substructure.

Clumps, dust lanes and unmasked arms perturb a contrast far more than noise does. The azimuthally
averaged power spectrum of the map, less its radial trend and the signal, predicts that variance
for a mask of any shape.
"""

import math
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np
from scipy import special

from zb3d.analysis.statistics.disk_pixels import DiskPixels
from zb3d.analysis.statistics.radial_means import MIN_ANNULUS_PIXELS, compute_zone_width
from zb3d.analysis.statistics.sharing import get_shared_result
from zb3d.kernels.cell_sums import CellBinner
from zb3d.kernels.power_spectrum import PowerSpectrum

__all__ = ["StructureVariance", "get_cell_binner"]

#: The selection is binned to at most this many cells across, which bounds the cost of a transform.
_MAX_CELL_COUNT = 64
#: Empirical; images are zero-padded by this factor, so that opposite edges are not correlated.
_PADDING_FACTOR = 1.5
#: Empirical; the number of annuli in which the m = 2 mode is measured.
_MODE_ANNULUS_COUNT = 32
#: A pattern is subtracted as signal only above this many standard deviations.
_SIGNAL_THRESHOLD = 3.0
#: In zone widths; the mean radii of the RMS zones between which the trend's gain is interpolated.
_ZONE_RADII = np.array([2 / 3, 1.56, 2.53, 4.52, 9.5])
#: The max fraction of a zone's variance that is attributed to its radial trend.
_MAX_TREND_FRACTION = 0.6


def get_cell_binner(geometry: DiskPixels) -> CellBinner:
    """Return the cells and radial steps of a selection's pixels, which all of its maps share."""
    return get_shared_result(geometry, "cells", lambda: _bin_pixels(geometry))


def _compute_cell_size(geometry: DiskPixels) -> int:
    return math.ceil(max(geometry.shape) / _MAX_CELL_COUNT)


def _bin_pixels(geometry: DiskPixels) -> CellBinner:
    return CellBinner(
        geometry.runs,
        geometry.plane[0],
        geometry.plane[1],
        geometry.radius,
        max_radius=geometry.max_radius or geometry.pixel_size,
        pixel_size=geometry.pixel_size,
        cell_size=_compute_cell_size(geometry),
        annulus_count=_MODE_ANNULUS_COUNT,
        min_count=MIN_ANNULUS_PIXELS,
    )


@cache
def _build_fourier_matrix(length: int) -> np.ndarray:
    """Return the matrix, (sample, frequency), of the Fourier transform of a zero-padded axis."""
    padded_length = math.ceil(_PADDING_FACTOR * length)
    roots = np.exp(np.arange(padded_length) * (-2j * math.pi / padded_length))
    powers = np.outer(np.arange(length), np.arange(padded_length)) % padded_length
    return roots.astype(np.complex64)[powers]


class StructureVariance:
    """The power spectrum of a map's ``residuals`` from its radial trend, normalized by radius.

    ``signals`` are the patterns that are being measured, which are not counted as substructure.
    The map shows them convolved with a Gaussian of ``psf_sigma`` pixels.
    """

    def __init__(
        self,
        geometry: DiskPixels,
        valid: np.ndarray,
        residuals: np.ndarray,
        signals: Iterable[np.ndarray] = (),
        psf_sigma: float = 0,
    ) -> None:
        self._geometry = geometry
        cell_size, self._binner = _compute_cell_size(geometry), get_cell_binner(geometry)
        rows, columns = map(_build_fourier_matrix, self._binner.shape)
        width = columns.shape[1]
        self._matrices = rows.T, columns[:, : width // 2 + 1].view(np.float32)
        image, self._m2_modes, self._rms = self._binner.sum_residuals(
            residuals, valid, compute_zone_width(geometry)
        )
        # Frequencies are binned in the disk plane, where substructure is isotropic.
        self._spectrum = PowerSpectrum(
            self._transform_cells(image),
            width,
            geometry.inverse_jacobian,
            normalization=float(np.count_nonzero(valid) * cell_size**2),
        )
        for signal in signals:
            # Subtracting an insignificant pattern would bias the spectrum low. A cell of the image
            # is a sum of pixels, so the threshold scales with its area.
            image = self._binner.sum_pattern(signal, valid)
            pattern = self._transform_cells(image)
            threshold = _SIGNAL_THRESHOLD * cell_size**2
            self._spectrum.subtract_pattern(pattern, psf_sigma / cell_size, threshold)

    @cached_property
    def _restored_rms(self) -> np.ndarray:
        """The RMS at each radial step, including the axisymmetric substructure.

        Subtracting the radial trend removes it, and near the center it is most of the variance.
        """
        geometry, cell_size = self._geometry, _compute_cell_size(self._geometry)
        zone_width = compute_zone_width(geometry) / geometry.pixel_size
        wavenumbers, powers = self._spectrum.compute_band_powers()
        radii = zone_width * _ZONE_RADII
        fractions = special.j0(radii[:, None] * (wavenumbers / cell_size)) ** 2 @ powers
        # The square root of this gain removes the bias. The rest is Student's correction, since
        # the fraction is also about the inverse of the number of independent samples.
        gains = 1 / (1 - np.minimum(fractions, _MAX_TREND_FRACTION))
        return self._rms * np.interp(self._binner.compute_step_radii(), radii, gains)

    def _transform_cells(self, image: np.ndarray) -> np.ndarray:
        """Return the Fourier transform of a zero-padded image whose values are of order unity."""
        # At these sizes, two matrix products are faster than an FFT.
        (rows, columns), (height, width) = self._matrices, image.shape
        return rows[:, :height] @ (image @ columns[:width]).view(np.complex64)

    def compute_variance(
        self,
        weights: np.ndarray,
        indices: np.ndarray,
        noise_variance: float = 0,
        *,
        is_radial: bool = False,
    ) -> float:
        """Return the variance of a weighted sum of pixels, including its ``noise_variance``.

        ``is_radial`` is true if the sum compares different radii, and not azimuths at one radius.
        """
        rms = self._restored_rms if is_radial else self._rms
        image, modes, scale = self._binner.sum_weights(weights, indices, rms)
        # The image is cropped, which changes only the phases of its transform.
        variance = self._spectrum.compute_variance(self._transform_cells(image)) * scale**2
        # A bar or an inclination error is one m = 2 mode, which the isotropic spectrum misses.
        # The mask's mirror image responds to that mode as the mask does, but not to the arms.
        variance += abs(complex(modes @ self._m2_modes)) ** 2
        # Both terms contain noise, so subtract the duplicate.
        return max(variance - noise_variance / 2, noise_variance)
