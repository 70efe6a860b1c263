"""The pixels of an annulus in the disk plane: selecting, copying and rotating them."""

import cython
import numpy as np
from cython.cimports.libc.math import NAN, sqrtf

__all__ = [
    "PixelRotator",
    "copy_runs",
    "fill_runs",
    "find_annulus_runs",
    "list_run_pixels",
    "shift_spectra",
]


def find_annulus_runs(
    major: cython.const[cython.float][:, ::1],
    minor: cython.const[cython.float][:, ::1],
    inner: cython.double,
    outer: cython.double,
) -> tuple[np.ndarray, np.ndarray]:
    """Select the pixels whose coordinates have a radius from ``inner`` up to ``outer``.

    Returns their horizontal runs, as rows of (row, first column, stop column), and their radii.
    """
    height, width = major.shape[0], major.shape[1]
    if minor.shape[0] != height or minor.shape[1] != width:
        raise ValueError("major and minor must have the same shape")
    lower: cython.float = inner * inner
    upper: cython.float = outer * outer
    run_array = np.empty((height * (width // 2 + 1), 3), np.int32)
    radius_array = np.empty(height * width, np.float32)
    runs: cython.int[:, ::1] = run_array
    radius: cython.float[::1] = radius_array
    squares: cython.float[::1] = np.empty(width, np.float32)
    run_count: cython.Py_ssize_t = 0
    pixel_count: cython.Py_ssize_t = 0
    start: cython.Py_ssize_t
    stop: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(height):
        for column in range(width):
            x: cython.float = major[row, column]
            y: cython.float = minor[row, column]
            squares[column] = x * x + y * y
        stop = 0
        while stop < width:
            start = stop
            while stop < width and lower <= squares[stop] < upper:
                stop += 1
            if stop > start:
                runs[run_count, 0], runs[run_count, 1], runs[run_count, 2] = row, start, stop
                for column in range(stop - start):
                    radius[pixel_count + column] = sqrtf(squares[start + column])
                run_count, pixel_count = run_count + 1, pixel_count + stop - start
            stop += 1
    return run_array[:run_count].copy(), radius_array[:pixel_count]


@cython.cfunc
def _count_pixels(runs: cython.const[cython.int][:, ::1]) -> cython.Py_ssize_t:
    if runs.shape[1] != 3:
        raise ValueError(f"runs must have 3 columns, got {runs.shape[1]}")
    pixel_count: cython.Py_ssize_t = 0
    for run in range(runs.shape[0]):
        if not 0 <= runs[run, 1] <= runs[run, 2]:
            raise ValueError(f"run {run} must have 0 <= first column <= stop column")
        pixel_count += runs[run, 2] - runs[run, 1]
    return pixel_count


@cython.cfunc
def _validate_runs(
    runs: cython.const[cython.int][:, ::1],
    row_offset: cython.Py_ssize_t,
    column_offset: cython.Py_ssize_t,
    height: cython.Py_ssize_t,
    width: cython.Py_ssize_t,
) -> cython.void:
    for run in range(runs.shape[0]):
        is_inside = runs[run, 1] + column_offset >= 0 and runs[run, 2] + column_offset <= width
        if not (is_inside and 0 <= runs[run, 0] + row_offset < height):
            raise IndexError(f"run {run} is outside an image of shape ({height}, {width})")


def list_run_pixels(runs: cython.const[cython.int][:, ::1]) -> np.ndarray:
    """Return the row and the column of each pixel in ``runs``, with shape (2, pixel)."""
    result = np.empty((2, _count_pixels(runs)), np.int32)
    pixels: cython.int[:, ::1] = result
    position: cython.Py_ssize_t = 0
    for run in range(runs.shape[0]):
        row: cython.int = runs[run, 0]
        start: cython.int = runs[run, 1]
        length: cython.Py_ssize_t = runs[run, 2] - start
        for step in range(length):
            pixels[0, position + step] = row
        for step in range(length):
            pixels[1, position + step] = start + cython.cast(cython.int, step)
        position += length
    return result


def copy_runs(
    image: np.ndarray,
    runs: cython.const[cython.int][:, ::1],
    row_offset: cython.int = 0,
    column_offset: cython.int = 0,
) -> np.ndarray:
    """Return the pixels of a numeric image in ``runs``, which are first shifted by the offsets."""
    result = np.empty(_count_pixels(runs), image.dtype)
    source: cython.const[cython.uchar][:, ::1] = np.ascontiguousarray(image).view(np.uint8)
    target: cython.uchar[::1] = result.view(np.uint8)
    _validate_runs(runs, row_offset, column_offset, image.shape[0], image.shape[1])
    item_size: cython.Py_ssize_t = image.itemsize
    position: cython.Py_ssize_t = 0
    for run in range(runs.shape[0]):
        row: cython.Py_ssize_t = runs[run, 0] + row_offset
        start: cython.Py_ssize_t = item_size * (runs[run, 1] + column_offset)
        length: cython.Py_ssize_t = item_size * (runs[run, 2] - runs[run, 1])
        for step in range(length):
            target[position + step] = source[row, start + step]
        position += length
    return result


def fill_runs(
    values: np.ndarray, runs: cython.const[cython.int][:, ::1], shape: tuple[int, int]
) -> np.ndarray:
    """Return an image of ``shape`` with numeric ``values`` in ``runs``, and zero elsewhere."""
    pixel_count = _count_pixels(runs)
    if values.shape != (pixel_count,):
        raise ValueError(f"values must have shape ({pixel_count},), got {values.shape}")
    _validate_runs(runs, 0, 0, shape[0], shape[1])
    result = np.zeros(shape, values.dtype)
    source: cython.const[cython.uchar][::1] = np.ascontiguousarray(values).view(np.uint8)
    target: cython.uchar[:, ::1] = result.view(np.uint8)
    item_size: cython.Py_ssize_t = values.itemsize
    position: cython.Py_ssize_t = 0
    for run in range(runs.shape[0]):
        row: cython.Py_ssize_t = runs[run, 0]
        start: cython.Py_ssize_t = item_size * runs[run, 1]
        length: cython.Py_ssize_t = item_size * (runs[run, 2] - runs[run, 1])
        for step in range(length):
            target[row, start + step] = source[position + step]
        position += length
    return result


@cython.cclass
class PixelRotator:
    """Nearest-neighbor sampling of an int8 ``image`` at linearly displaced pixels.

    ``pixels`` (rows, columns) and their ``coordinates`` in the disk plane have shape (2, pixel).
    """

    _image: cython.const[cython.schar][:, ::1]
    _pixels: cython.const[cython.int][:, ::1]
    _coordinates: cython.const[cython.float][:, ::1]
    _sources: cython.int[:, ::1]

    def __init__(self, image: np.ndarray, pixels: np.ndarray, coordinates: np.ndarray) -> None:
        if pixels.shape != coordinates.shape or len(pixels) != 2:
            raise ValueError(
                "pixels and coordinates must have shape (2, pixel), "
                f"got {pixels.shape} and {coordinates.shape}"
            )
        # Sources outside the image are clipped to a border of zeros.
        padded = np.zeros((image.shape[0] + 2, image.shape[1] + 2), np.int8)
        padded[1 : image.shape[0] + 1, 1 : image.shape[1] + 1] = image
        self._image, self._sources = padded, np.empty(pixels.shape, np.int32)
        self._pixels = np.ascontiguousarray(pixels, np.int32)
        self._coordinates = np.ascontiguousarray(coordinates, np.float32)

    def sample_image(
        self, xx: cython.float, xy: cython.float, yx: cython.float, yy: cython.float
    ) -> np.ndarray:
        """Return the image at each pixel, offset in (x, y) by this matrix times its coordinates."""
        self._locate_sources(0, yx, yy)
        self._locate_sources(1, xx, xy)
        image: cython.const[cython.schar][:, ::1] = self._image
        sources = self._sources
        result = np.empty(sources.shape[1], np.int8)
        values: cython.schar[::1] = result
        for index in range(sources.shape[1]):
            values[index] = image[sources[0, index], sources[1, index]]
        return result

    @cython.cfunc
    def _locate_sources(
        self, axis: cython.Py_ssize_t, major_step: cython.float, minor_step: cython.float
    ) -> cython.void:
        pixels: cython.const[cython.int][:, ::1] = self._pixels
        coordinates: cython.const[cython.float][:, ::1] = self._coordinates
        sources = self._sources
        last_index: cython.int = self._image.shape[axis] - 1
        limit: cython.float = last_index
        zero: cython.float = 0
        shift: cython.float = 1.5  # The border, and one half to round by truncation.
        for index in range(sources.shape[1]):
            position: cython.float = major_step * coordinates[0, index]
            position += minor_step * coordinates[1, index] + shift + pixels[axis, index]
            position = position if position > zero else zero  # NaN becomes zero too.
            position = position if position < limit else limit
            sources[axis, index] = min(cython.cast(cython.int, position), last_index)


def shift_spectra(
    planes: cython.const[cython.floating][:, :],
    wavelength: cython.const[cython.double][::1],
    pixels: cython.const[cython.Py_ssize_t][::1],
    factors: cython.const[cython.double][::1],
    targets: cython.const[cython.double][::1],
    tolerance: cython.double,
) -> np.ndarray:
    """Return the spectra of ``pixels`` at ``targets`` times their Doppler ``factors``.

    ``planes`` is (channel, pixel), and the result (target, index). It is interpolated linearly,
    multiplied by the factors, and NaN outside the increasing ``wavelength``. A position within
    ``tolerance`` channels of a channel reads only that one.
    """
    last: cython.Py_ssize_t = wavelength.shape[0] - 1
    if not 0 <= last == planes.shape[0] - 1 or factors.shape[0] != pixels.shape[0]:
        raise ValueError("wavelength must have an element for each plane, and factors each pixel")
    for index in range(pixels.shape[0]):
        if not 0 <= pixels[index] < planes.shape[1]:
            raise IndexError(f"pixels must be from 0 to {planes.shape[1] - 1}, got {pixels[index]}")
    result = np.empty((targets.shape[0], pixels.shape[0]))
    values: cython.double[:, ::1] = result
    # Each pixel's most recent channel, from which the search for the next one starts.
    channels: cython.Py_ssize_t[::1] = np.zeros(pixels.shape[0], np.intp)
    for target in range(targets.shape[0]):
        for index in range(pixels.shape[0]):
            observed: cython.double = targets[target] * factors[index]
            if not wavelength[0] <= observed <= wavelength[last]:
                values[target, index] = NAN
                continue
            lower: cython.Py_ssize_t = channels[index]
            while lower < last and wavelength[lower + 1] <= observed:
                lower += 1
            while lower > 0 and wavelength[lower] > observed:
                lower -= 1
            channels[index] = lower
            upper: cython.Py_ssize_t = min(lower + 1, last)
            step: cython.double = wavelength[upper] - wavelength[lower]
            weight: cython.double = (observed - wavelength[lower]) / step if step else 0
            if weight >= 1 - tolerance:
                lower = upper
            elif weight <= tolerance:
                upper = lower
            first: cython.double = planes[lower, pixels[index]]
            second: cython.double = planes[upper, pixels[index]]
            values[target, index] = (first * (1 - weight) + second * weight) * factors[index]
    return result
