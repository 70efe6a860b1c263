"""Histograms of 8-bit probability maps, and their conversion to fractions."""

import cython
import numpy as np

__all__ = ["convert_votes", "count_votes"]


def convert_votes(votes: np.ndarray) -> np.ndarray:
    """Return a uint8 array divided by 255, as float32."""
    values: cython.const[cython.uchar][::1] = votes.ravel()
    result = np.empty(votes.shape, np.float32)
    fractions: cython.float[::1] = result.ravel()
    full_scale: cython.float = 255
    for index in range(values.shape[0]):
        fractions[index] = values[index] / full_scale
    return result


def count_votes(votes: np.ndarray) -> np.ndarray:
    """Return how many elements of a uint8 array have each of the 256 values."""
    values: cython.const[cython.uchar][::1] = votes.ravel()
    # Four interleaved histograms, so that a run of equal values does not serialize the increments.
    result = np.zeros((4, 256), np.intp)
    counts: cython.Py_ssize_t[:, ::1] = result
    size = values.shape[0]
    for index in range(0, size - 3, 4):
        a: cython.uchar = values[index]
        b: cython.uchar = values[index + 1]
        c: cython.uchar = values[index + 2]
        d: cython.uchar = values[index + 3]
        if a | b | c | d:
            counts[0, a] += 1
            counts[1, b] += 1
            counts[2, c] += 1
            counts[3, d] += 1
    for index in range(size - size % 4, size):
        counts[0, values[index]] += 1
    counts[0, 0] = size
    for index in range(1, 256):
        counts[0, index] += counts[1, index] + counts[2, index] + counts[3, index]
        counts[0, 0] -= counts[0, index]
    return result[0]
