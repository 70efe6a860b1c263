"""Copying, masking and filling of float32 images, pixel by pixel."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs

__all__ = [
    "copy_contiguous",
    "divide_by_coverage",
    "fill_masked_pixels",
    "has_nan",
    "mask_blocks",
    "mask_pixels",
    "mask_samples",
    "split_finite_pixels",
]


def copy_contiguous(image: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy. For a flipped or transposed view, it is faster than NumPy's."""
    if image.dtype != np.float32 or image.strides[1] == image.itemsize:
        return image.copy()
    result = np.empty(image.shape, np.float32)
    source: cython.const[cython.float][:, :] = image
    output: cython.float[:, ::1] = result
    # Eight rows of a transposed source are read in sequence, which the processor prefetches.
    tile_width: cython.Py_ssize_t = 8
    tile_count = source.shape[1] // 8 if abs(image.strides[1]) > image.itemsize else 0
    for tile in range(tile_count):
        for y in range(source.shape[0]):
            for x in range(tile_width):
                output[y, tile_width * tile + x] = source[y, tile_width * tile + x]
    for y in range(source.shape[0]):
        for x in range(tile_width * tile_count, source.shape[1]):
            output[y, x] = source[y, x]
    return result


def has_nan(image: np.ndarray) -> bool:
    """Return whether any pixel is NaN."""
    if image.dtype != np.float32 or not image.flags.c_contiguous:
        return bool(np.isnan(image).any())
    values: cython.const[cython.float][::1] = image.reshape(-1)
    result: cython.int = 0
    for index in range(values.shape[0]):
        value: cython.float = values[index]
        result |= value != value
    return result != 0


def mask_pixels(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a float32 copy of ``image`` that is NaN where the boolean ``mask`` is true."""
    if image.shape != mask.shape:
        raise ValueError(f"image and mask must have one shape, got {image.shape} and {mask.shape}")
    result = image.astype(np.float32, order="C")
    output: cython.float[:, ::1] = result
    is_masked: cython.const[cython.uchar][:, ::1] = np.ascontiguousarray(mask, bool)
    fill_value: cython.float = NAN
    for y in range(output.shape[0]):
        for x in range(output.shape[1]):
            value = output[y, x]
            output[y, x] = fill_value if is_masked[y, x] else value
    return result


def mask_blocks(binned: np.ndarray, mask: np.ndarray, size: cython.Py_ssize_t) -> np.ndarray:
    """Return a float32 copy of ``binned`` that is NaN where a block has a pixel of ``mask``.

    ``binned`` has one value for each complete block of ``size`` by ``size`` pixels.
    """
    if size < 1 or binned.shape != (mask.shape[0] // size, mask.shape[1] // size):
        raise ValueError(f"shape {binned.shape} must be shape {mask.shape} binned by {size}")
    if size == 1:
        return mask_pixels(binned, mask)
    result = binned.astype(np.float32, order="C")
    output: cython.float[:, ::1] = result
    is_masked: cython.const[cython.uchar][:, ::1] = np.ascontiguousarray(mask, bool)
    strip: cython.uchar[::1] = np.empty(output.shape[1] * size, np.uint8)
    width = strip.shape[0]
    for row in range(output.shape[0]):
        for x in range(width):
            strip[x] = is_masked[row * size, x]
        for y in range(row * size + 1, (row + 1) * size):
            for x in range(width):
                strip[x] |= is_masked[y, x]
        has_masked: cython.uchar = 0
        for x in range(width):
            has_masked |= strip[x]
        for offset in range(size if has_masked else 0):
            for column in range(output.shape[1]):
                if strip[column * size + offset]:
                    output[row, column] = NAN
    return result


def mask_samples(samples: np.ndarray, points: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a float32 copy of ``samples`` that is NaN where their interpolation reads ``mask``.

    ``points`` are their positions x + iy. Samples outside ``mask`` are unchanged.
    """
    if samples.shape != points.shape:
        raise ValueError(f"points must have shape {samples.shape}, got {points.shape}")
    result = samples.astype(np.float32, order="C")
    output: cython.float[::1] = result.reshape(-1)
    positions: cython.const[cython.doublecomplex][::1] = np.asarray(points, complex).ravel()
    is_masked: cython.const[cython.uchar][:, :] = np.asarray(mask, bool)
    last_row, last_column = is_masked.shape[0] - 1, is_masked.shape[1] - 1
    for index in range(output.shape[0]):
        point: cython.doublecomplex = positions[index]
        if 0 <= point.real <= last_column and 0 <= point.imag <= last_row:
            x: cython.Py_ssize_t = cython.cast(cython.Py_ssize_t, point.real)
            y: cython.Py_ssize_t = cython.cast(cython.Py_ssize_t, point.imag)
            right, top = min(x + 1, last_column), min(y + 1, last_row)
            if is_masked[y, x] | is_masked[y, right] | is_masked[top, x] | is_masked[top, right]:
                output[index] = NAN
    return result


def fill_masked_pixels(
    image: cython.float[:, :],
    model: cython.const[cython.float][:, :],
    radius: cython.const[cython.float][:, :],
    max_radius: cython.float,
) -> None:
    """Replace with ``model``, in place, the NaN pixels whose ``radius`` is under ``max_radius``."""
    for axis in range(2):
        if not image.shape[axis] == model.shape[axis] == radius.shape[axis]:
            raise ValueError("image, model and radius must have the same shape")
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if image[y, x] != image[y, x] and radius[y, x] < max_radius:
                image[y, x] = model[y, x]


def split_finite_pixels(image: cython.const[cython.float][:, ::1]) -> np.ndarray:
    """Return the planes of a normalized convolution: the finite pixels or 0, and their weights."""
    result = np.empty((2, image.shape[0], image.shape[1]), np.float32)
    planes: cython.float[:, :, ::1] = result
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            value: cython.float = image[y, x]
            is_finite: cython.bint = cython.cast(cython.float, fabs(value)) < INFINITY
            planes[0, y, x] = value if is_finite else 0
            planes[1, y, x] = is_finite
    return result


def divide_by_coverage(planes: np.ndarray, min_coverage: cython.float) -> np.ndarray:
    """Divide the first plane by the second, in place; NaN where that is under ``min_coverage``."""
    values: cython.float[:, :, ::1] = planes
    if values.shape[0] != 2:
        raise ValueError(f"planes must have length 2, got shape {planes.shape}")
    fill_value: cython.float = NAN
    for y in range(values.shape[1]):
        for x in range(values.shape[2]):
            coverage = values[1, y, x]
            values[0, y, x] /= coverage if coverage > min_coverage else fill_value
    return planes[0]
