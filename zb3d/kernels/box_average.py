"""A moving average that skips invalid pixels."""

import cython
import numpy as np

from zb3d.kernels.convolution import convert_to_floating

__all__ = ["average_valid_pixels"]


def average_valid_pixels(image: np.ndarray, half_width: cython.Py_ssize_t) -> np.ndarray:
    """Return the mean of the finite pixels in a box around each pixel; NaN at the others.

    The box has a side of ``2 * half_width + 1`` pixels, and is reflected at the image's edges.
    """
    if half_width < 0:
        raise ValueError(f"half_width must be non-negative, got {half_width}")
    image = convert_to_floating(image)
    result = np.empty_like(image)
    if image.size and image.dtype == np.float32:
        _average_boxes[cython.float](image, half_width, result)
    elif image.size:
        _average_boxes[cython.double](image, half_width, result)
    return result


@cython.cfunc
def _average_boxes(
    values: cython.const[cython.floating][:, ::1],
    half_width: cython.Py_ssize_t,
    means: cython.floating[:, ::1],
) -> cython.void:
    rows: cython.Py_ssize_t[::1] = _build_reflected_indices(values.shape[0], half_width)
    columns: cython.Py_ssize_t[::1] = _build_reflected_indices(values.shape[1], half_width)
    # The sum and the number of the finite pixels in each column of the box's current rows.
    sums: cython.double[:, ::1] = np.zeros((2, values.shape[1]))
    cumulative: cython.double[:, ::1] = np.zeros((2, columns.shape[0] + 1))
    side: cython.Py_ssize_t = 2 * half_width + 1
    for index in range(2 * half_width):
        _accumulate_row(values, rows[index], 1, sums)
    for row in range(values.shape[0]):
        _accumulate_row(values, rows[row + 2 * half_width], 1, sums)
        total: cython.double = 0
        count: cython.double = 0
        for index in range(columns.shape[0]):
            total, count = total + sums[0, columns[index]], count + sums[1, columns[index]]
            cumulative[0, index + 1], cumulative[1, index + 1] = total, count
        for column in range(values.shape[1]):
            mean: cython.double = cumulative[0, column + side] - cumulative[0, column]
            mean /= cumulative[1, column + side] - cumulative[1, column]
            means[row, column] = mean + values[row, column] * 0  # Infinity times zero is NaN.
        _accumulate_row(values, rows[row], -1, sums)


@cython.cfunc
def _build_reflected_indices(length: cython.Py_ssize_t, padding: cython.Py_ssize_t) -> np.ndarray:
    indices = np.arange(-padding, length + padding, dtype=np.intp) % (2 * length)
    return np.minimum(indices, 2 * length - 1 - indices)


@cython.cfunc
def _accumulate_row(
    values: cython.const[cython.floating][:, ::1],
    row: cython.Py_ssize_t,
    sign: cython.double,
    sums: cython.double[:, ::1],
) -> cython.void:
    for column in range(values.shape[1]):
        value: cython.double = values[row, column]
        # Unlike a branch on isfinite, this form is vectorized.
        weight: cython.double = sign if value * 0 == 0 else 0
        finite: cython.double = value if value * 0 == 0 else 0
        sums[0, column] += weight * finite
        sums[1, column] += weight
