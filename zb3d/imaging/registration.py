"""Image registration: the (x, y) shift in pixels between two images of one field."""

import math
from collections.abc import Callable

import numpy as np
lazy from scipy import fft

from zb3d.imaging.filters import fill_from_nearest
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.registration import estimate_small_shift

__all__ = ["find_correlation_peaks", "find_parabola_vertex", "measure_offset", "refine_shift"]

#: `measure_offset` uses a central crop of this side, and searches up to this shift, in pixels.
_MAX_CROP_SIZE, _MAX_SHIFT = 768, 24
#: Empirical; Gaussian sigmas in pixels of the band-pass that removes noise and smooth flux.
_FINE_SIGMA, _COARSE_SIGMA = 1.2, 4
#: The arcsinh softening, in median absolute values, that limits the weight of bright stars.
_SOFTENING = 10
#: Empirical; the correlation that a peak must exceed to count as a match.
_MIN_CORRELATION = 0.5
#: Limits on the Lucas-Kanade iterations, and on each step in pixels; a smaller step has converged.
_MAX_ITERATIONS, _MIN_STEP, _MAX_STEP = 12, 0.02, 1.0


def find_parabola_vertex(before: float, center: float, after: float) -> float:
    """Return the position of the extremum of the parabola through values at -1, 0 and 1."""
    return (after - before) / (4 * center - 2 * before - 2 * after)


def _cross_correlate(
    image: np.ndarray, reference: np.ndarray, max_shift: int, fft_shape: tuple[int, ...]
) -> np.ndarray:
    """Return the circular cross-correlation, with zero shift at index ``max_shift``."""
    spectrum = fft.rfft2(image, fft_shape) * fft.rfft2(reference, fft_shape).conj()
    lags = np.arange(-max_shift, max_shift + 1)
    return fft.irfft2(spectrum, fft_shape).take(lags, -2).take(lags, -1)


def _apply_band_pass(image: np.ndarray) -> np.ndarray:
    image = fill_from_nearest(image)
    detail = smooth_gaussian(image, _FINE_SIGMA) - smooth_gaussian(image, _COARSE_SIGMA)
    detail /= _SOFTENING * np.median(np.abs(detail[::2, ::2])) or 1
    detail = np.arcsinh(detail.astype(np.float32, copy=False))
    return detail / (np.linalg.norm(detail) or 1)


def measure_offset(image: np.ndarray, reference: np.ndarray) -> tuple[float, float] | None:
    """Return the shift of ``image`` relative to ``reference``, or None if they do not match."""
    if min(image.shape) < 3 * _MAX_SHIFT:
        return None
    margins = [max((size - _MAX_CROP_SIZE) // 2, 0) for size in image.shape]
    crop = tuple(slice(margin, margin + _MAX_CROP_SIZE) for margin in margins)
    image, reference = _apply_band_pass(image[crop]), _apply_band_pass(reference[crop])
    fft_shape = tuple(fft.next_fast_len(size, real=True) for size in image.shape)
    correlation = _cross_correlate(image, reference, _MAX_SHIFT, fft_shape)
    interior = correlation[1:-1, 1:-1]
    row, column = (int(index) + 1 for index in np.unravel_index(interior.argmax(), interior.shape))
    if not correlation[row, column] > _MIN_CORRELATION:
        return None
    x = column - _MAX_SHIFT + find_parabola_vertex(*correlation[row, column - 1 : column + 2])
    y = row - _MAX_SHIFT + find_parabola_vertex(*correlation[row - 1 : row + 2, column])
    return float(x), float(y)


def find_correlation_peaks(image: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the integer shift of ``image`` relative to each of a stack of ``references``."""
    size = max(image.shape)
    correlations = _cross_correlate(image, references, size - 1, (2 * size, 2 * size))
    indices = correlations.reshape(len(references), -1).argmax(axis=1)
    return np.transpose(np.unravel_index(indices, correlations.shape[1:])[::-1]) - (size - 1.0)


def refine_shift(
    image: np.ndarray,
    valid: np.ndarray,
    build_reference: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the highest correlation of ``image`` with ``build_reference(shift)``, and that shift.

    Both images have unit norm. Lucas-Kanade steps lead from ``start`` to the nearest maximum, and
    a step that lowers the correlation is halved.
    """
    best_correlation, shift, step = -math.inf, start, np.zeros(2)
    for _ in range(_MAX_ITERATIONS):
        reference = build_reference(shift + step)
        if (correlation := float(np.vdot(reference, image))) > best_correlation:
            best_correlation, shift = correlation, shift + step
            # The curvature of the correlation is proportional to its value.
            step = estimate_small_shift(image, reference, valid) / max(
                correlation, _MIN_CORRELATION
            )
            step /= max(math.hypot(*step) / _MAX_STEP, 1)
        else:
            step = step / 2
        if not math.hypot(*step) > _MIN_STEP:
            break
    return best_correlation, shift
