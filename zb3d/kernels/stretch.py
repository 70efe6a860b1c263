"""The asinh stretch and desaturation of Galaxy Zoo's RGB images, and their inverse."""

import cython
import numpy as np
from cython.cimports.libc.math import copysignf, fabsf, sqrtf
from cython.cimports.libc.string import memcpy

__all__ = ["invert_desaturation", "stretch_planes"]


def stretch_planes(
    planes: np.ndarray,
    softenings: np.ndarray,
    black: cython.float,
    white: cython.float,
    desaturation: cython.float,
) -> np.ndarray:
    """Return uint8 (row, column, RGB) from three planes of fluxes, or from one for grey.

    Each plane is divided by its softening, and its asinh is scaled from ``black`` to ``white``.
    A pixel that is NaN in any plane is black.
    """
    fluxes: cython.const[cython.float][:, :, ::1] = np.ascontiguousarray(planes, np.float32)
    scales: cython.const[cython.float][:] = np.asarray(softenings, np.float32)
    plane_count, height, width = fluxes.shape[0], fluxes.shape[1], fluxes.shape[2]
    if plane_count not in (1, 3) or scales.shape[0] != plane_count:
        raise ValueError(
            f"expected 1 or 3 planes and softenings, got {plane_count} and {scales.shape[0]}"
        )
    result = np.empty((height, width, 3), np.uint8)
    rgb: cython.uchar[:, ::1] = result.reshape(height, 3 * width)
    values: cython.float[:, ::1] = np.empty((plane_count, width), np.float32)
    levels: cython.int[:, ::1] = np.empty((plane_count, width), np.intc)
    slope: cython.float = 1 / (white - black)
    for y in range(height):
        for plane in range(plane_count):
            scale: cython.float = 1 / scales[plane]
            for x in range(width):
                values[plane, x] = (_compute_asinh(scale * fluxes[plane, y, x]) - black) * slope
        _desaturate_row(values, desaturation, levels)
        _interleave_row(levels, rgb, y)
    return result


@cython.cfunc
def _desaturate_row(
    values: cython.float[:, ::1], desaturation: cython.float, levels: cython.int[:, ::1]
) -> cython.void:
    """Convert a row of one or three stretched planes to 8-bit ``levels``."""
    gain: cython.float
    offset: cython.float
    if values.shape[0] == 1:
        for x in range(values.shape[1]):
            value = values[0, x]
            gain, offset = _compute_desaturation(value, value, value, desaturation)
            levels[0, x] = _quantize_value(gain * value + offset)
        return
    for x in range(values.shape[1]):
        r, g, b = values[0, x], values[1, x], values[2, x]
        gain, offset = _compute_desaturation(r, g, b, desaturation)
        levels[0, x] = _quantize_value(gain * r + offset)
        levels[1, x] = _quantize_value(gain * g + offset)
        levels[2, x] = _quantize_value(gain * b + offset)


@cython.cfunc
def _interleave_row(
    levels: cython.int[:, ::1], rgb: cython.uchar[:, ::1], y: cython.Py_ssize_t
) -> cython.void:
    green, blue = levels.shape[0] // 2, levels.shape[0] - 1
    for x in range(levels.shape[1]):
        rgb[y, 3 * x] = levels[0, x]
        rgb[y, 3 * x + 1], rgb[y, 3 * x + 2] = levels[green, x], levels[blue, x]


def invert_desaturation(
    planes: np.ndarray,
    desaturation: cython.float,
    iteration_count: cython.int,
    damping: cython.float,
    min_gain: cython.float,
) -> np.ndarray:
    """Return the three float32 planes that desaturate to ``planes``, by fixed-point iteration."""
    targets: cython.const[cython.float][:, :, ::1] = np.ascontiguousarray(planes, np.float32)
    if targets.shape[0] != 3:
        raise ValueError(f"expected 3 planes, got shape {planes.shape}")
    result = np.empty(planes.shape, np.float32)
    output: cython.float[:, :, ::1] = result
    width = targets.shape[2]
    terms: cython.float[:, ::1] = np.empty((2, width), np.float32)
    gain: cython.float
    offset: cython.float
    result[...] = planes
    for y in range(targets.shape[1]):
        for _ in range(iteration_count):
            for x in range(width):
                r, g, b = output[0, y, x], output[1, y, x], output[2, y, x]
                terms[0, x], terms[1, x] = _compute_desaturation(r, g, b, desaturation)
            for plane in range(3):
                for x in range(width):
                    gain, offset = terms[0, x], terms[1, x]
                    error: cython.float = targets[plane, y, x] - gain * output[plane, y, x] - offset
                    output[plane, y, x] += damping * error / max(gain, min_gain)
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _to_float(value: cython.float) -> cython.float:
    """Round a literal to float32, so that it does not promote an expression to float64."""
    return value


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_asinh(value: cython.float) -> cython.float:
    """Return asinh to rounding, limited to about 42. Unlike libm's, it can be vectorized."""
    one, magnitude = _to_float(1), min(fabsf(value), _to_float(1e18))
    mantissa: cython.float = magnitude + sqrtf(magnitude * magnitude + one)
    # The logarithm is that of a power of 2, plus a series for a mantissa from 0.71 to 1.41.
    bits: cython.int = 0
    memcpy(cython.address(bits), cython.address(mantissa), 4)
    exponent: cython.int = (bits - 0x3F3504F3) >> 23
    bits -= exponent << 23
    memcpy(cython.address(mantissa), cython.address(bits), 4)
    ratio = (mantissa - one) / (mantissa + one)
    square = ratio * ratio
    series = _to_float(0.666668147) + square * (
        _to_float(0.399737982) + square * _to_float(0.299569334)
    )
    series = _to_float(2) + square * series
    result = copysignf(_to_float(0.69314718) * exponent + ratio * series, value)
    return result if value == value else value


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_desaturation(
    r: cython.float, g: cython.float, b: cython.float, desaturation: cython.float
) -> tuple[cython.float, cython.float]:
    """Return the gain and the offset that desaturate a pixel's stretched values."""
    one, zero = _to_float(1), _to_float(0)
    mean: cython.float = (r + g + b) * _to_float(1 / 3.0)
    mean = one if mean == zero else mean
    largest, smallest = max(max(r, g), b), min(min(r, g), b)
    peak: cython.float = min((largest if mean > zero else smallest) / (desaturation * mean), one)
    # This is 1 - cos(peak * pi / 2), to rounding, for a peak from 0 to 1.
    square: cython.float = peak * peak
    series: cython.float = _to_float(0.000917816064) - square * _to_float(2.38591481e-05)
    series = _to_float(0.253669358) - square * (_to_float(0.0208627757) - square * series)
    series = _to_float(1.23370054) - square * series
    weight: cython.float = square * series
    return one - weight + mean * weight * weight, mean * weight


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _quantize_value(value: cython.float) -> cython.int:
    """Convert a value from 0 to 1 to 8 bits, clipping it. NaN becomes 0."""
    zero = _to_float(0)
    positive = value if value > zero else zero
    return cython.cast(cython.int, _to_float(255) * min(positive, _to_float(1)))
