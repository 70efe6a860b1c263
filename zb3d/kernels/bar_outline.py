"""The peak of a bar's probability map, its outline, and the outline's extent."""

import cython
import numpy as np
from cython.cimports.libc.math import atan2, cos, sin
from cython.cimports.zb3d.kernels.selection import select_rank

__all__ = ["find_median_peak", "measure_principal_extent", "trace_contour"]

#: The states of a pixel that reaches the level: unassigned, in the component, and in it with a
#: contour on its left that was traced.
_CANDIDATE = cython.declare(cython.uchar, 1)
_MEMBER = cython.declare(cython.uchar, 2)
_VISITED = cython.declare(cython.uchar, 3)


def find_median_peak(image: np.ndarray) -> float:
    """Return the maximum of the 3 x 3 median filter. NaN, negative and outside pixels are zero."""
    values: cython.const[cython.float][:, ::1] = np.ascontiguousarray(image, np.float32)
    row_count, column_count = values.shape[0], values.shape[1]
    neighbors: cython.double[::1] = np.empty(9)
    peak = 0.0
    for row in range(row_count):
        above, below = max(row - 1, 0), min(row + 1, row_count - 1)
        for column in range(column_count):
            left, right = max(column - 1, 0), min(column + 1, column_count - 1)
            # A median above the peak needs five higher pixels, so one in the central cross.
            if not (
                values[row, column] > peak
                or values[above, column] > peak
                or values[below, column] > peak
                or values[row, left] > peak
                or values[row, right] > peak
            ):
                continue
            count: cython.Py_ssize_t = 0
            for y in range(above, below + 1):
                for x in range(left, right + 1):
                    neighbors[count] = values[y, x]
                    count += values[y, x] > peak
            if count >= 5:
                peak = select_rank(neighbors, 0, count, count - 5)
    return peak


def trace_contour(image: np.ndarray, row: int, column: int, level: float) -> np.ndarray:
    """Return the longest closed (x, y) contour of the 8-connected component of one pixel.

    The component's pixels reach ``level``. Those on the border of ``image`` are excluded. The
    method is marching squares, in which a saddle cell's mean decides whether it connects.
    """
    values: cython.const[cython.float][::1] = np.ascontiguousarray(image, np.float32).ravel()
    height, width = image.shape
    if not (0 < row < height - 1 and 0 < column < width - 1 and image[row, column] >= level):
        raise ValueError(f"pixel {(row, column)} must be inside the border and reach {level}")
    is_candidate = np.zeros(image.shape, bool)
    is_candidate[1 : height - 1, 1 : width - 1] = (image >= level)[1 : height - 1, 1 : width - 1]
    states: cython.uchar[::1] = is_candidate.view(np.uint8).ravel()
    stride: cython.Py_ssize_t = width
    _fill_component(states, row * width + column, stride)
    longest, buffer = np.empty((0, 2)), np.empty((2 * image.size + 1, 2))
    for index in range(1, states.shape[0]):
        if states[index] == _MEMBER and states[index - 1] < _MEMBER:
            count = _walk_contour(values, states, index, stride, level, buffer)
            longest = buffer[:count].copy() if count > len(longest) else longest
    return longest


@cython.cfunc
def _fill_component(
    states: cython.uchar[::1], seed: cython.Py_ssize_t, stride: cython.Py_ssize_t
) -> cython.void:
    """Make members of the candidates that are connected to ``seed``, in a flattened image."""
    stack: cython.Py_ssize_t[::1] = np.empty(states.shape[0], np.intp)
    size: cython.Py_ssize_t = 1
    stack[0], states[seed] = seed, _MEMBER
    while size:
        size -= 1
        center = stack[size]
        for row in range(-1, 2):
            for index in range(center + row * stride - 1, center + row * stride + 2):
                if states[index] == _CANDIDATE:
                    stack[size], states[index] = index, _MEMBER
                    size += 1


@cython.cfunc
def _walk_contour(
    values: cython.const[cython.float][::1],
    states: cython.uchar[::1],
    start: cython.Py_ssize_t,
    stride: cython.Py_ssize_t,
    level: cython.double,
    points: cython.double[:, ::1],
) -> cython.Py_ssize_t:
    """Write the contour that passes to the left of pixel ``start``, and return its length."""
    # The contour crosses the edge from member ``index`` to its neighbor at (dx, dy).
    dx: cython.Py_ssize_t = -1
    dy: cython.Py_ssize_t = 0
    count: cython.Py_ssize_t = 0
    index = start
    while count < points.shape[0]:
        outward, forward = dy * stride + dx, dx * stride - dy
        inside: cython.double = values[index]
        outside: cython.double = values[index + outward]
        fraction = (inside - level) / (inside - outside)
        points[count, 0] = index % stride + fraction * dx
        points[count, 1] = index // stride + fraction * dy
        count += 1
        if count > 1 and index == start and dx == -1:
            break
        if dx == -1:
            states[index] = _VISITED
        ahead, diagonal = index + forward, index + forward + outward
        mean: cython.double = ((inside + values[diagonal]) + (outside + values[ahead])) / 4
        if states[diagonal] >= _MEMBER and (states[ahead] >= _MEMBER or mean >= level):
            index, dx, dy = diagonal, dy, -dx
        elif states[ahead] >= _MEMBER:
            index = ahead
        else:
            dx, dy = -dy, dx
    return count


def measure_principal_extent(polygon: np.ndarray) -> tuple[float, float, float]:
    """Return a closed (x, y) polygon's extent along and across its principal axis.

    Also return that axis's angle in radians, from the second moments of the enclosed area.
    """
    if polygon.ndim != 2 or polygon.shape[1] != 2 or not len(polygon):
        raise ValueError(f"polygon must have shape (n, 2) with n > 0, got {polygon.shape}")
    points: cython.double[:, ::1] = np.subtract(polygon, polygon[0], dtype=float, order="C")
    angle = _compute_principal_angle(points)
    cosine, sine = cos(angle), sin(angle)
    # The first point is the origin.
    min_along: cython.double = 0
    max_along: cython.double = 0
    min_across: cython.double = 0
    max_across: cython.double = 0
    for index in range(points.shape[0]):
        along = points[index, 0] * cosine + points[index, 1] * sine
        across = points[index, 1] * cosine - points[index, 0] * sine
        min_along, max_along = min(along, min_along), max(along, max_along)
        min_across, max_across = min(across, min_across), max(across, max_across)
    return max_along - min_along, max_across - min_across, angle


@cython.cfunc
def _compute_principal_angle(points: cython.double[:, ::1]) -> cython.double:
    area: cython.double = 0
    x_sum: cython.double = 0
    y_sum: cython.double = 0
    difference_sum: cython.double = 0
    product_sum: cython.double = 0
    for index in range(points.shape[0] - 1):
        x0, y0 = points[index, 0], points[index, 1]
        x1, y1 = points[index + 1, 0], points[index + 1, 1]
        weight = x0 * y1 - x1 * y0
        area += weight
        x_sum += weight * (x0 + x1) / 3
        y_sum += weight * (y0 + y1) / 3
        difference_sum += weight * (x0 * (x0 + x1) + x1 * x1 - y0 * (y0 + y1) - y1 * y1) / 6
        product_sum += weight * (2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1) / 12
    mean_x, mean_y = x_sum / area, y_sum / area
    difference = difference_sum / area - mean_x * mean_x + mean_y * mean_y
    return 0.5 * atan2(2 * (product_sum / area - mean_x * mean_y), difference)
