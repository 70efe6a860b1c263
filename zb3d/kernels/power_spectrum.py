"""The azimuthally averaged power spectrum of a real image, and the variance that it predicts."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, hypot, pi, sqrtf

__all__ = ["PowerSpectrum"]

#: A Gaussian's transform has this minimum exponent, because subnormal products are very slow.
_MIN_EXPONENT = cython.declare(cython.double, -10)


@cython.final
@cython.cclass
class PowerSpectrum:
    """The power of an image of ``width`` columns, from its real-input Fourier ``transform``.

    ``to_pixels`` is the matrix from a step in the plane where the image is isotropic to a step in x
    and y. The bins are two frequency steps wide. The power is divided by ``normalization``.
    """

    #: The real and imaginary parts alternate along each row of a transform.
    _transform: cython.float[:, ::1]
    _width: cython.Py_ssize_t
    _normalization: cython.double
    _bin_index: cython.int[:, ::1]
    #: For each column, the weight that converts a sum over frequencies to a sum over pixels.
    _weights: cython.double[::1]
    _bin_weights: cython.double[::1]
    _spectrum: cython.double[::1]

    def __init__(
        self, transform: np.ndarray, width: int, to_pixels: np.ndarray, normalization: float
    ) -> None:
        if width < 1 or not transform.size or transform.shape[1:] != (width // 2 + 1,):
            raise ValueError(
                f"transform must have {width // 2 + 1} columns, got shape {transform.shape}"
            )
        self._transform = np.array(transform, np.complex64, order="C").view(np.float32)
        self._width, self._normalization = width, normalization
        self._weights = np.empty(transform.shape[1])
        for column in range(self._weights.shape[0]):
            # The transform omits the conjugate of each column but the zero and Nyquist frequencies.
            multiplicity: cython.double = 1 if column == 0 or 2 * column == self._width else 2
            self._weights[column] = multiplicity / (self._transform.shape[0] * self._width)
        (xx, xy), (yx, yy) = to_pixels.tolist()
        self._assign_bins(xx, xy, yx, yy)
        self._update_spectrum()

    @cython.cfunc
    def _assign_bins(
        self, xx: cython.double, xy: cython.double, yx: cython.double, yy: cython.double
    ) -> cython.void:
        height: cython.Py_ssize_t = self._transform.shape[0]
        size: cython.Py_ssize_t = max(height, self._width)
        spectral_norm = (hypot(xx + yy, xy - yx) + hypot(xx - yy, xy + yx)) / 2
        if not 0 < spectral_norm < INFINITY:
            raise ValueError(f"to_pixels must be finite and non-zero, got norm {spectral_norm}")
        scale: cython.double = size / 2.0
        xx, xy = xx / spectral_norm * scale / self._width, xy / spectral_norm * scale / self._width
        yx, yy = yx / spectral_norm * scale / height, yy / spectral_norm * scale / height
        bin_index: cython.int[:, ::1] = np.empty((height, self._weights.shape[0]), np.int32)
        # No frequency exceeds the square root of one half, which is bin 0.36 * size.
        bin_weights: cython.double[::1] = np.zeros(size // 2 + 1)
        for row in range(height):
            y: cython.double = row if 2 * row < height else row - height
            for column in range(bin_index.shape[1]):
                major, minor = xx * column + yx * y, xy * column + yy * y
                index = cython.cast(cython.int, sqrtf(major * major + minor * minor) + 0.5)
                bin_index[row, column] = index
                bin_weights[index] += self._weights[column]
        self._bin_index, self._bin_weights = bin_index, bin_weights

    @cython.cfunc
    def _sum_products(
        self, first: cython.float[:, ::1], second: cython.float[:, ::1]
    ) -> cython.double[::1]:
        """Return each bin's part of the scalar product of two transformed images."""
        bin_index, weights = self._bin_index, self._weights
        sums: cython.double[::1] = np.zeros(self._bin_weights.shape[0])
        for row in range(bin_index.shape[0]):
            for column in range(bin_index.shape[1]):
                real: cython.double = first[row, 2 * column] * second[row, 2 * column]
                imaginary: cython.double = first[row, 2 * column + 1] * second[row, 2 * column + 1]
                sums[bin_index[row, column]] += (real + imaginary) * weights[column]
        return sums

    @cython.cfunc
    def _update_spectrum(self) -> cython.void:
        self._spectrum = self._sum_products(self._transform, self._transform)
        for index in range(self._spectrum.shape[0]):
            if self._bin_weights[index]:
                self._spectrum[index] /= self._bin_weights[index] * self._normalization

    @cython.cfunc
    def _copy_transform(self, transform: np.ndarray) -> cython.float[:, ::1]:
        shape = self._bin_index.shape[0], self._bin_index.shape[1]
        if transform.shape != (shape[0], shape[1]):
            raise ValueError(f"transform must have shape {shape}, got {transform.shape}")
        return np.array(transform, np.complex64, order="C").view(np.float32)

    def compute_variance(self, transform: np.ndarray) -> float:
        """Return the variance of a weighted sum of the image, from its weights' ``transform``."""
        values = self._copy_transform(transform)
        power = self._sum_products(values, values)
        variance: cython.double = 0
        for index in range(power.shape[0]):
            variance += power[index] * self._spectrum[index]
        return variance

    def compute_band_powers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each bin's wavenumber in radians per pixel, and its part of a pixel's variance."""
        step = 4 * pi / max(self._transform.shape[0], self._width)
        powers = np.multiply(self._bin_weights, self._spectrum)
        return step * np.arange(len(powers)), powers

    def subtract_pattern(
        self, transform: np.ndarray, sigma: cython.double, threshold: cython.double
    ) -> None:
        """Subtract the best multiple of a pattern, convolved with a Gaussian of ``sigma`` pixels.

        The multiple shrinks to zero where its projection on the image is ``threshold`` times the
        square root of the pattern's `compute_variance`.
        """
        pattern, image = self._copy_transform(transform), self._transform
        if sigma:
            _multiply_by_gaussian(pattern, self._width, sigma)
        power, products = self._sum_products(pattern, pattern), self._sum_products(pattern, image)
        norm: cython.double = 0
        projection: cython.double = 0
        variance: cython.double = 0
        for index in range(power.shape[0]):
            norm, projection = norm + power[index], projection + products[index]
            variance += power[index] * self._spectrum[index]
        if projection**2 > threshold**2 * variance > 0:
            shrinkage: cython.double = 1 - threshold**2 * variance / projection**2
            amplitude: cython.float = shrinkage * projection / norm
            for row in range(image.shape[0]):
                for column in range(image.shape[1]):
                    image[row, column] -= amplitude * pattern[row, column]
            self._update_spectrum()


@cython.cfunc
def _multiply_by_gaussian(
    transform: cython.float[:, ::1], width: cython.double, sigma: cython.double
) -> cython.void:
    height: cython.double = transform.shape[0]
    factor: cython.double = -2 * (pi * sigma) ** 2
    gains: cython.float[::1] = np.empty(transform.shape[1], np.float32)
    for column in range(gains.shape[0]):
        gains[column] = exp(max(factor * (column // 2 / width) ** 2, _MIN_EXPONENT))
    for row in range(transform.shape[0]):
        frequency: cython.double = min(row / height, 1 - row / height)
        gain: cython.float = exp(max(factor * frequency**2, _MIN_EXPONENT))
        for column in range(gains.shape[0]):
            transform[row, column] *= gain * gains[column]
