"""Filling of an image's missing pixels, detection of its constant regions, and aperture sums."""

import cython
import numpy as np

from zb3d.kernels.convolution import convert_to_floating

__all__ = ["find_constant_squares", "find_nearest_valid", "sum_aperture"]


def find_nearest_valid(missing: np.ndarray) -> np.ndarray:
    """Return the flat index of the nearest valid pixel for each ``missing`` pixel, in row order.

    Distances are Euclidean (Felzenszwalb & Huttenlocher 2012). At least one pixel must be valid.
    """
    is_missing: cython.const[cython.uchar][:, ::1] = np.ascontiguousarray(missing, bool).view("B")
    if (missing_count := np.count_nonzero(missing)) == missing.size:
        raise ValueError(f"missing must have a valid pixel, got none in shape {missing.shape}")
    height, width = is_missing.shape[0], is_missing.shape[1]
    offsets: cython.int[:, ::1] = _find_column_offsets(is_missing)
    result = np.empty(missing_count, np.intp)
    indices: cython.Py_ssize_t[::1] = result
    columns: cython.Py_ssize_t[::1] = np.empty(width, np.intp)
    starts: cython.double[::1] = np.empty(width)
    count: cython.Py_ssize_t = 0
    for y in range(height):
        stop: cython.Py_ssize_t = 0
        while stop < width:
            start = stop
            while start < width and not is_missing[y, start]:
                start += 1
            stop = start
            while stop < width and is_missing[y, stop]:
                stop += 1
            # The valid pixels that delimit a run are nearer than any in the columns beyond them.
            size = _build_envelope(
                offsets, y, max(start - 1, 0), min(stop + 1, width), columns, starts
            )
            segment: cython.Py_ssize_t = 0
            for x in range(start, stop):
                while segment + 1 < size and starts[segment + 1] < x:
                    segment += 1
                indices[count] = (y + offsets[y, columns[segment]]) * width + columns[segment]
                count += 1
    return result


@cython.cfunc
def _find_column_offsets(is_missing: cython.const[cython.uchar][:, ::1]) -> cython.int[:, ::1]:
    """Return the row offset to the nearest valid pixel in each column; over the height if none."""
    height, width = is_missing.shape[0], is_missing.shape[1]
    offsets: cython.int[:, ::1] = np.empty((height, width), np.intc)
    for x in range(width):
        offsets[0, x] = -2 * height if is_missing[0, x] else 0
    for y in range(1, height):
        for x in range(width):
            below: cython.int = offsets[y - 1, x] - 1
            offsets[y, x] = below if is_missing[y, x] else 0
    for y in range(height - 2, -1, -1):
        for x in range(width):
            above: cython.int = offsets[y + 1, x] + 1
            current: cython.int = offsets[y, x]
            offsets[y, x] = above if (above > 0) & (above < -current) else current
    return offsets


@cython.cfunc
def _build_envelope(
    offsets: cython.int[:, ::1],
    y: cython.Py_ssize_t,
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    columns: cython.Py_ssize_t[::1],
    starts: cython.double[::1],
) -> cython.Py_ssize_t:
    """List the ``columns`` that are nearest to part of row ``y``, and where each part ``starts``.

    Return their number.
    """
    size: cython.Py_ssize_t = 0
    for x in range(start, stop):
        if offsets[y, x] < -offsets.shape[0]:
            continue
        crossing: cython.double = -1
        while size:
            previous = columns[size - 1]
            offset: cython.double = offsets[y, x]
            previous_offset: cython.double = offsets[y, previous]
            difference = offset * offset - previous_offset * previous_offset
            crossing = (difference / (x - previous) + x + previous) / 2
            if size == 1 or crossing > starts[size - 1]:
                break
            size -= 1
        columns[size], starts[size] = x, crossing
        size += 1
    return size


def find_constant_squares(image: np.ndarray, radius: cython.Py_ssize_t) -> np.ndarray:
    """Return the pixels that equal every pixel of the image within ``radius`` along each axis."""
    if radius < 0:
        raise ValueError(f"radius must be at least 0, got {radius}")
    image = convert_to_floating(image)
    result = np.zeros(image.shape, np.uint8)
    if image.dtype == np.float32:
        _mark_constant_squares[cython.float](image, radius, result)
    else:
        _mark_constant_squares[cython.double](image, radius, result)
    return result.view(bool)


@cython.cfunc
def _mark_constant_squares(
    image: cython.const[cython.floating][:, ::1],
    radius: cython.Py_ssize_t,
    result: cython.uchar[:, ::1],
) -> cython.void:
    """Erode the pixels whose column is constant within ``radius``, a row at a time."""
    height, width = image.shape[0], image.shape[1]
    # For each column, the number of consecutive equal pixels that end at the last row read.
    run_lengths: cython.int[::1] = np.zeros(width, np.intc)
    last_row: cython.Py_ssize_t = -1
    for y in range(height):
        while last_row < min(y + radius, height - 1):
            last_row += 1
            previous_row = max(last_row - 1, 0)
            for x in range(width):
                length: cython.int = run_lengths[x]
                is_equal: cython.bint = image[last_row, x] == image[previous_row, x]
                run_lengths[x] = 1 + (length if is_equal else 0)
        min_length: cython.int = last_row - max(y - radius, 0) + 1
        constant_count: cython.int = 0
        for x in range(width):
            constant_count += run_lengths[x] >= min_length
        start: cython.Py_ssize_t = 0
        while start < width and constant_count >= min(radius + 1, width):
            stop = start
            while stop < width and run_lengths[stop] >= min_length:
                if image[y, stop] != image[y, start]:
                    break
                stop += 1
            for x in range(start + radius if start else 0, stop - radius if stop < width else stop):
                result[y, x] = 1
            start = max(stop, start + 1)


def sum_aperture(image: np.ndarray, radius: np.ndarray, max_radius: cython.float) -> float:
    """Sum a float32 ``image`` where ``radius`` is under ``max_radius``."""
    if image.shape != radius.shape:
        raise ValueError(f"radius must have shape {image.shape}, got {radius.shape}")
    values: cython.const[cython.float][:, :] = np.asarray(image, np.float32)
    radii: cython.const[cython.float][:, :] = np.asarray(radius, np.float32)
    total: cython.double = 0
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            if radii[y, x] < max_radius:
                total += values[y, x]
    return total
