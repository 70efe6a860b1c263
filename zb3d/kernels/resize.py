"""Resizing of part of an image with an antialiased bilinear filter, as Pillow does."""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.libc.math import fabs

__all__ = ["resize_box"]

Pixel = cython.fused_type(cython.uchar, cython.float)


def resize_box(
    image: np.ndarray, corner: Sequence[float], sides: Sequence[float], size: int
) -> np.ndarray:
    """Resize the box at ``corner`` (x, y from the image's edges) to ``size`` pixels a side.

    The image is uint8, with or without a last axis of three channels, or it is treated as float32.
    """
    is_rgb = image.dtype == np.uint8 and image.shape[2:] == (3,)
    if not (is_rgb or image.ndim == 2):
        raise ValueError(f"image must be 2D or uint8 RGB, got {image.dtype} of shape {image.shape}")
    image = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
    x_filter = _Filter(corner[0], sides[0], image.shape[1], size)
    y_filter = _Filter(corner[1], sides[1], image.shape[0], size)
    result = np.empty((size, size, *image.shape[2:]), image.dtype)
    source, output = image.reshape(len(image), -1), result.reshape(size, -1)
    if image.dtype == np.uint8:
        _resize_rows[cython.uchar](source, x_filter, y_filter, is_rgb, output)
    else:
        _resize_rows[cython.float](source, x_filter, y_filter, False, output)
    return result


@cython.final
@cython.auto_pickle(False)
@cython.cclass
class _Filter:
    """For each output pixel along an axis: its first input pixel, their number and weights."""

    starts: cython.Py_ssize_t[::1]
    counts: cython.Py_ssize_t[::1]
    weights: cython.float[:, ::1]

    def __init__(
        self,
        corner: cython.double,
        side: cython.double,
        length: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
    ) -> None:
        if not (size > 0 and 0 <= corner < corner + side < length + 1e-6 and length > 0):
            raise ValueError(
                f"expected a box inside {length} pixels and a positive size, got corner {corner}, "
                f"side {side} and size {size}"
            )
        step: cython.double = side / size
        support: cython.double = max(step, 1)
        self.starts, self.counts = np.empty((2, size), np.intp)
        self.weights = np.zeros((size, int(2 * support) + 2), np.float32)
        for index in range(size):
            center: cython.double = corner + (index + 0.5) * step
            start = cython.cast(cython.Py_ssize_t, max(center - support + 0.5, 0))
            stop = cython.cast(cython.Py_ssize_t, min(center + support + 0.5, length))
            count: cython.Py_ssize_t = stop - start
            total: cython.double = 0
            for tap in range(count):
                total += support - fabs(start + tap + 0.5 - center)
            for tap in range(count):
                self.weights[index, tap] = (support - fabs(start + tap + 0.5 - center)) / total
            self.starts[index], self.counts[index] = start, count


@cython.cfunc
def _resize_rows(
    source: cython.const[Pixel][:, ::1],
    x_filter: _Filter,
    y_filter: _Filter,
    is_rgb: cython.bint,
    output: Pixel[:, ::1],
) -> cython.void:
    """Filter each output row along y into ``line``, and then along x into ``resized``."""
    width = source.shape[1]
    # `_filter_rgb_line` reads and writes one value beyond the last pixel.
    line: cython.float[::1] = np.zeros(width + 1, np.float32)
    resized: cython.float[::1] = np.empty(output.shape[1] + 1, np.float32)
    for row in range(output.shape[0]):
        y = y_filter.starts[row]
        weight: cython.float = y_filter.weights[row, 0]
        for x in range(width):
            line[x] = weight * source[y, x]
        for tap in range(1, y_filter.counts[row]):
            weight = y_filter.weights[row, tap]
            for x in range(width):
                line[x] += weight * source[y + tap, x]
        if is_rgb:
            _filter_rgb_line(line, x_filter, resized)
        else:
            _filter_line(line, x_filter, resized)
        _store_row(resized, output, row)


@cython.cfunc
def _store_row(
    values: cython.float[::1], output: Pixel[:, ::1], row: cython.Py_ssize_t
) -> cython.void:
    half: cython.float = 0.5
    for x in range(output.shape[1]):
        if Pixel is cython.uchar:
            output[row, x] = cython.cast(cython.int, values[x] + half)
        else:
            output[row, x] = values[x]


@cython.cfunc
def _filter_line(
    line: cython.float[::1], x_filter: _Filter, resized: cython.float[::1]
) -> cython.void:
    starts, counts, weights = x_filter.starts, x_filter.counts, x_filter.weights
    for x in range(starts.shape[0]):
        total: cython.float = 0
        for tap in range(counts[x]):
            total += weights[x, tap] * line[starts[x] + tap]
        resized[x] = total


@cython.cfunc
def _filter_rgb_line(
    line: cython.float[::1], x_filter: _Filter, resized: cython.float[::1]
) -> cython.void:
    """Filter interleaved RGB. A fourth channel, which is then overwritten, fills a SIMD vector."""
    starts, counts, weights = x_filter.starts, x_filter.counts, x_filter.weights
    totals = cython.declare(cython.float[4])
    for x in range(starts.shape[0]):
        start = 3 * starts[x]
        for channel in range(4):
            totals[channel] = 0
        for tap in range(counts[x]):
            weight: cython.float = weights[x, tap]
            for channel in range(4):
                totals[channel] += weight * line[start + 3 * tap + channel]
        for channel in range(4):
            resized[3 * x + channel] = totals[channel]
