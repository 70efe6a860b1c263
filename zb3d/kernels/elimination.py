"""The solution of small normal equations. This function can be called only from other kernels."""

import cython

__all__: list[str] = []


def diagonalize_system(system: cython.double[:, ::1], count: cython.Py_ssize_t) -> cython.void:
    """Apply Gauss-Jordan elimination to ``count`` positive definite equations, in place.

    Column ``count`` is the right-hand side. Dividing it by the diagonal then gives the solution.
    """
    for pivot in range(count):
        for row in range(count):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, count + 1):
                system[row, column] -= factor * system[pivot, column]
