"""Statistics of the background in blocks of pixels.

A set of blocks is given by two integer arrays: their rows and columns in the grid of blocks.
"""

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs, sqrt

__all__ = [
    "BLOCK_SIZE",
    "assign_sectors",
    "build_block_image",
    "clip_blocks",
    "estimate_sector_error",
    "find_blocks",
    "find_masked_blocks",
    "gather_blocks",
    "measure_radial_decline",
    "sum_valid_blocks",
]

#: The side of a block in pixels. The loops below are written for this value.
BLOCK_SIZE = 3
#: The number of pairs of opposite sectors, and the unit vectors between them.
_SECTOR_COUNT = cython.declare(cython.Py_ssize_t, 8)
_BOUNDARIES = cython.declare(
    cython.doublecomplex[::1], np.exp(1j * np.pi * np.arange(1, _SECTOR_COUNT) / _SECTOR_COUNT)
)


def find_masked_blocks(mask: np.ndarray, margin: cython.Py_ssize_t = 0) -> np.ndarray:
    """Return whether each block, or one within ``margin`` blocks of it, has a masked pixel."""
    pixels: cython.const[cython.uchar][:, ::1] = np.ascontiguousarray(mask, bool)
    result = np.zeros((pixels.shape[0] // 3, pixels.shape[1] // 3), bool)
    blocks: cython.uchar[:, ::1] = result
    strip: cython.uchar[::1] = np.empty(pixels.shape[1], np.uint8)
    width = strip.shape[0]
    for row in range(blocks.shape[0]):
        for x in range(width):
            strip[x] = pixels[3 * row, x] | pixels[3 * row + 1, x] | pixels[3 * row + 2, x]
        for column in range(blocks.shape[1]):
            if strip[3 * column] | strip[3 * column + 1] | strip[3 * column + 2]:
                for y in range(max(row - margin, 0), min(row + margin + 1, blocks.shape[0])):
                    for x in range(max(column - margin, 0), min(column + margin + 1, width // 3)):
                        blocks[y, x] = True
    return result


def find_blocks(
    radius: cython.const[cython.float][:, :],
    is_masked: cython.const[cython.uchar][:, :],
    min_radius: cython.float,
    max_radius: cython.float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, columns and radii of the unmasked blocks in a half-open range of radius."""
    if radius.shape[0] != is_masked.shape[0] or radius.shape[1] != is_masked.shape[1]:
        raise ValueError("radius and is_masked must have the same shape")
    size = radius.shape[0] * radius.shape[1]
    arrays = np.empty(size, np.intc), np.empty(size, np.intc), np.empty(size, np.float32)
    rows: cython.int[::1] = arrays[0]
    columns: cython.int[::1] = arrays[1]
    radii: cython.float[::1] = arrays[2]
    count: cython.Py_ssize_t = 0
    for row in range(radius.shape[0]):
        for column in range(radius.shape[1]):
            value: cython.float = radius[row, column]
            if min_radius <= value < max_radius and not is_masked[row, column]:
                rows[count], columns[count], radii[count] = row, column, value
                count += 1
    return arrays[0][:count], arrays[1][:count], arrays[2][:count]


@cython.cfunc
def _check_lengths(
    first: cython.Py_ssize_t, second: cython.Py_ssize_t, third: cython.Py_ssize_t
) -> cython.void:
    if not first == second == third:
        raise ValueError(f"arrays must have the same length, got {first}, {second} and {third}")


def assign_sectors(
    rows: cython.const[cython.int][::1],
    columns: cython.const[cython.int][::1],
    center: cython.doublecomplex,
) -> np.ndarray:
    """Return the index of each block's pair of opposite sectors about pixel ``center``."""
    _check_lengths(rows.shape[0], columns.shape[0], columns.shape[0])
    result = np.zeros(rows.shape[0], np.intc)
    sectors: cython.int[::1] = result
    center_x: cython.float = (center.real - 1) / 3
    center_y: cython.float = (center.imag - 1) / 3
    for boundary in range(_BOUNDARIES.shape[0]):
        cotangent: cython.float = _BOUNDARIES[boundary].real / _BOUNDARIES[boundary].imag
        for index in range(sectors.shape[0]):
            dx: cython.float = cython.cast(cython.float, columns[index]) - center_x
            dy: cython.float = cython.cast(cython.float, rows[index]) - center_y
            sectors[index] += (cotangent * dy - dx) * dy > 0
    return result


def gather_blocks(
    image: np.ndarray, rows: cython.const[cython.int][::1], columns: cython.const[cython.int][::1]
) -> np.ndarray:
    """Return two rows: each block's central pixel, and its mean in double precision."""
    _check_lengths(rows.shape[0], columns.shape[0], columns.shape[0])
    result = np.empty((2, rows.shape[0]))
    if image.dtype == np.float32:
        _gather_blocks[cython.float](image, rows, columns, result)
    else:
        _gather_blocks[cython.double](np.asarray(image, float), rows, columns, result)
    return result


@cython.cfunc
def _gather_blocks(
    image: cython.const[cython.floating][:, :],
    rows: cython.const[cython.int][::1],
    columns: cython.const[cython.int][::1],
    values: cython.double[:, ::1],
) -> cython.void:
    for index in range(rows.shape[0]):
        y = 3 * cython.cast(cython.Py_ssize_t, rows[index])
        x = 3 * cython.cast(cython.Py_ssize_t, columns[index])
        if not (0 <= y < image.shape[0] - 2 and 0 <= x < image.shape[1] - 2):
            raise ValueError(f"the block at pixel ({x}, {y}) must be inside the image")
        center: cython.floating = image[y + 1, x + 1]
        # Differences from the center keep a large pedestal from rounding off the noise.
        total: cython.floating = 0
        for row in range(y, y + 3):
            left: cython.floating = image[row, x] - center
            total += left + (image[row, x + 1] - center) + (image[row, x + 2] - center)
        values[0, index], values[1, index] = center, center + total / 9.0


def sum_valid_blocks(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, level: cython.double
) -> tuple[float, int]:
    """Return the sum of the blocks' means above ``level``, and their number, ignoring NaN."""
    values: cython.double[:, ::1] = gather_blocks(image, rows, columns)
    total: cython.double = 0
    count: cython.Py_ssize_t = 0
    for index in range(values.shape[1]):
        if values[1, index] == values[1, index]:
            total, count = total + (values[1, index] - level), count + 1
    return total, count


def clip_blocks(
    pixels: cython.const[cython.double][::1],
    means: cython.double[::1],
    level: cython.double,
    pixel_threshold: cython.double,
    mean_threshold: cython.double,
) -> tuple[int, float, float]:
    """Set ``means`` to NaN where a block or its central pixel is too far from ``level``.

    The result is the number of the other blocks, their mean, and their pixels' standard deviation.
    """
    _check_lengths(pixels.shape[0], means.shape[0], means.shape[0])
    count: cython.Py_ssize_t = 0
    total, pixel_total, pixel_squares = 0.0, 0.0, 0.0
    for index in range(means.shape[0]):
        pixel: cython.double = pixels[index] - level
        mean = means[index] - level
        if fabs(pixel) <= pixel_threshold and fabs(mean) <= mean_threshold:
            count, total = count + 1, total + mean
            pixel_total, pixel_squares = pixel_total + pixel, pixel_squares + pixel * pixel
        else:
            means[index] = NAN
    variance = pixel_squares / count - (pixel_total / count) ** 2
    return count, level + total / count, sqrt(max(variance, 0.0))


def build_block_image(
    shape: tuple[int, ...],
    rows: cython.const[cython.int][::1],
    columns: cython.const[cython.int][::1],
    means: cython.const[cython.double][::1],
    level: cython.double,
    unit: cython.double,
) -> np.ndarray:
    """Return ``(means - level) / unit`` on a float32 grid of blocks, which is NaN elsewhere."""
    _check_lengths(rows.shape[0], columns.shape[0], means.shape[0])
    result = np.empty(shape, np.float32)
    result.fill(NAN)
    blocks: cython.float[:, ::1] = result
    factor = 1 / unit
    for index in range(means.shape[0]):
        if not (0 <= rows[index] < blocks.shape[0] and 0 <= columns[index] < blocks.shape[1]):
            raise ValueError(f"block ({columns[index]}, {rows[index]}) must be inside {shape}")
        blocks[rows[index], columns[index]] = (means[index] - level) * factor
    return result


def estimate_sector_error(
    means: cython.const[cython.double][::1],
    level: cython.double,
    sectors: cython.const[cython.int][::1],
) -> float:
    """Return the error of ``level``, the mean of the non-NaN blocks, from the sectors' scatter."""
    _check_lengths(means.shape[0], sectors.shape[0], sectors.shape[0])
    totals: cython.double[:, ::1] = np.zeros((_SECTOR_COUNT, 2))
    for index in range(means.shape[0]):
        residual: cython.double = means[index] - level
        sector: cython.int = sectors[index]
        if residual == residual and 0 <= sector < _SECTOR_COUNT:
            totals[sector, 0] += 1
            totals[sector, 1] += residual
    count: cython.double = 0
    squares: cython.double = 0
    sector_count: cython.int = 0
    for index in range(_SECTOR_COUNT):
        count += totals[index, 0]
        sector_count += totals[index, 0] > 0
        squares += totals[index, 1] * totals[index, 1]
    return sqrt(squares * sector_count / max(sector_count - 1, 1)) / count


def measure_radial_decline(
    means: cython.const[cython.double][::1],
    model: cython.const[cython.float][::1],
    is_inner: cython.const[cython.uchar][::1],
) -> tuple[float, float, float]:
    """Return the decline of ``means``, that of ``model``, and the mean of ``model``.

    A decline is the mean of the inner blocks minus that of the rest, or 0 if either set is empty.
    Blocks whose mean is NaN are ignored.
    """
    _check_lengths(means.shape[0], model.shape[0], is_inner.shape[0])
    inner_count, inner_total, inner_model = 0.0, 0.0, 0.0
    outer_count, outer_total, outer_model = 0.0, 0.0, 0.0
    for index in range(means.shape[0]):
        mean: cython.double = means[index]
        if mean != mean:
            continue
        if is_inner[index]:
            inner_count, inner_total = inner_count + 1, inner_total + mean
            inner_model += model[index]
        else:
            outer_count, outer_total = outer_count + 1, outer_total + mean
            outer_model += model[index]
    model_mean = (inner_model + outer_model) / (inner_count + outer_count)
    if not (inner_count and outer_count):
        return 0.0, 0.0, model_mean
    decline = inner_total / inner_count - outer_total / outer_count
    return decline, inner_model / inner_count - outer_model / outer_count, model_mean
