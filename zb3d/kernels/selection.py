"""Order statistics: quickselect for one array, and a sorting network for many short ones.

These functions can be called only from other kernels.
"""

import cython
from cython.cimports.libc.math import INFINITY, NAN, rint, sqrt

__all__: list[str] = []

#: In a range longer than this, a pivot from a sample saves more time than it costs.
_MIN_SAMPLED_LENGTH = cython.declare(cython.Py_ssize_t, 400)


def select_rank(
    values: cython.double[::1],
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    index: cython.Py_ssize_t,
) -> cython.double:
    """Partition ``values[start:stop]`` about ``index``, in place, and return ``values[index]``.

    The values must not be NaN.
    """
    position: cython.Py_ssize_t
    while stop - start > 1:
        if stop - start > _MIN_SAMPLED_LENGTH:
            pivot = _sample_pivot(values, start, stop, index)
        else:
            first, center, last = values[start], values[(start + stop) // 2], values[stop - 1]
            pivot = max(min(first, center), min(max(first, center), last))
        # The partition has no branch, because the comparison is unpredictable.
        boundary: cython.Py_ssize_t = start
        for position in range(start, stop):
            value = values[position]
            values[position] = values[boundary]
            values[boundary] = value
            boundary += value < pivot
        if index < boundary:
            stop = boundary
        elif boundary > start:
            start = boundary
        else:  # The pivot is the minimum, so its copies are moved to the front.
            for position in range(start, stop):
                value = values[position]
                values[position] = values[boundary]
                values[boundary] = value
                boundary += not value > pivot
            if index < boundary:
                break
            start = boundary
    return values[index]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sample_pivot(
    values: cython.double[::1],
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    index: cython.Py_ssize_t,
) -> cython.double:
    """Return a pivot that leaves ``index`` just inside the shorter part (Floyd & Rivest 1975)."""
    count = cython.cast(cython.Py_ssize_t, 2 * sqrt(stop - start))
    stride = (stop - start) // count
    for offset in range(count):
        source = start + offset * stride
        values[start + offset], values[source] = values[source], values[start + offset]
    fraction = cython.cast(cython.double, index - start) / (stop - start)
    margin = 1.5 * sqrt(fraction * (1 - fraction) / count) + 1.0 / count
    rank = compute_rank(count, fraction + margin if fraction < 0.5 else fraction - margin)
    return select_rank(values, start, start + count, start + rank)


def compute_rank(count: cython.Py_ssize_t, probability: cython.double) -> cython.Py_ssize_t:
    """Return the index of the nearest-rank quantile in ``count`` sorted values."""
    fraction = min(probability, 1.0) if probability > 0 else 0.0
    return cython.cast(cython.Py_ssize_t, rint(fraction * (count - 1)))


def select_quantile(
    values: cython.double[::1], count: cython.Py_ssize_t, probability: cython.double
) -> cython.double:
    """Return the nearest-rank quantile of ``values[:count]``, which it reorders; NaN if empty."""
    return select_rank(values, 0, count, compute_rank(count, probability)) if count else NAN


def sort_columns(values: cython.float[:, ::1]) -> cython.void:
    """Sort each column in place, after replacing NaN with infinity.

    Batcher's merge exchange (Knuth, algorithm 5.2.2M) makes the same comparisons in every column,
    so it is vectorized across the columns.
    """
    row_count, column_count = values.shape[0], values.shape[1]
    infinity: cython.float = INFINITY
    for row in range(row_count):
        for column in range(column_count):
            values[row, column] = min(infinity, values[row, column])
    top_bit: cython.Py_ssize_t = 1
    while 2 * top_bit < row_count:
        top_bit *= 2
    bit = top_bit
    while bit:
        _exchange_rows(values, bit, 0, bit)
        span = top_bit
        while span > bit:
            _exchange_rows(values, bit, bit, span - bit)
            span //= 2
        bit //= 2


@cython.cfunc
def _exchange_rows(
    values: cython.float[:, ::1],
    run_length: cython.Py_ssize_t,
    start: cython.Py_ssize_t,
    distance: cython.Py_ssize_t,
) -> cython.void:
    """Order the pairs of rows ``distance`` apart, in alternate runs of rows from ``start``."""
    stop = values.shape[0] - distance
    while start < stop:
        for row in range(start, min(start + run_length, stop)):
            for column in range(values.shape[1]):
                first, second = values[row, column], values[row + distance, column]
                values[row, column] = min(first, second)
                values[row + distance, column] = max(first, second)
        start += 2 * run_length


def count_column_values(
    values: cython.float[:, ::1], column: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    """Return the number of values below infinity in a column, after `sort_columns`."""
    count = values.shape[0]
    while count and values[count - 1, column] == INFINITY:
        count -= 1
    return count


def get_column_quantile(
    values: cython.float[:, ::1], column: cython.Py_ssize_t, probability: cython.double
) -> cython.float:
    """Return a quantile of a column after `sort_columns`, ignoring infinity; NaN if empty."""
    count = count_column_values(values, column)
    return values[compute_rank(count, probability), column] if count else NAN
