"""Stacks of point-symmetric bar models on a square grid, as (row, column, template).

A stack has only the rows up to the central one, since the symmetry gives the others.
"""

import cython
import numpy as np

__all__ = ["filter_templates", "interpolate_profiles"]


def interpolate_profiles(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate between the rows of ``table`` at fractional indices, which adds a last axis.

    Positions are clipped to the table, and NaN counts as 0.
    """
    if table.ndim != 2 or len(table) < 2:
        raise ValueError(f"table must have 2 axes and at least 2 rows, got shape {table.shape}")
    rows: cython.const[cython.float][:, ::1] = np.ascontiguousarray(table, np.float32)
    indices: cython.const[cython.double][::1] = np.ascontiguousarray(positions, float).ravel()
    result = np.empty((indices.shape[0], rows.shape[1]), np.float32)
    values: cython.float[:, ::1] = result
    for index in range(indices.shape[0]):
        position: cython.double = indices[index]
        position = min(position, rows.shape[0] - 1) if position > 0 else 0
        row: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, position), rows.shape[0] - 2)
        fraction: cython.float = position - row
        for column in range(rows.shape[1]):
            lower: cython.float = rows[row, column]
            values[index, column] = lower + fraction * (rows[row + 1, column] - lower)
    return result.reshape((*positions.shape, rows.shape[1]))


def filter_templates(
    templates: np.ndarray, y_filter: np.ndarray, x_filter: np.ndarray
) -> np.ndarray:
    """Multiply each axis of the whole grid by a banded matrix, which must preserve the symmetry."""
    source: cython.const[cython.float][:, :, ::1] = np.ascontiguousarray(templates, np.float32)
    row_count, size = source.shape[0], source.shape[1]
    if size != 2 * row_count - 1:
        raise ValueError(f"templates must have shape (n, 2 n - 1, m), got {templates.shape}")
    y_weights: cython.float[:, ::1] = np.array(y_filter, np.float32, order="C").reshape(size, size)
    x_weights: cython.float[:, ::1] = np.array(x_filter, np.float32, order="C").reshape(size, size)
    line: cython.float[:, ::1] = np.empty((size, source.shape[2]), np.float32)
    result = np.zeros(templates.shape, np.float32)
    filtered: cython.float[:, :, ::1] = result
    for row in range(row_count):
        line[:, :] = 0
        for tap in range(size):
            weight: cython.float = y_weights[row, tap]
            for column in range(size if weight else 0):
                y = tap if tap < row_count else size - 1 - tap
                x = column if tap < row_count else size - 1 - column
                for index in range(line.shape[1]):
                    line[column, index] += weight * source[y, x, index]
        for column in range(size):
            for tap in range(size):
                weight = x_weights[column, tap]
                if weight:
                    for index in range(line.shape[1]):
                        filtered[row, column, index] += weight * line[tap, index]
    return result
