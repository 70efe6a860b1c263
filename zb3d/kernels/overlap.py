"""Exact integrals of an image over the pixels of an affine-transformed grid."""

import cython
import numpy as np
from cython.cimports.libc.math import NAN, ceil, fabs, floor, isfinite, rint

__all__ = [
    "AxisWeights",
    "divide_by_coverage",
    "integrate_aligned_pixels",
    "integrate_rotated_pixels",
]

#: The type of a pixel of a boolean mask or of an image.
_Pixel = cython.fused_type(cython.uchar, cython.float)

#: Pixel edges are rounded to this many pixels, so that those that differ by WCS noise coincide.
_EDGE_PRECISION = cython.declare(cython.double, 2.0**-14)
#: Integrals below this fraction of a plane's maximum are rounding errors, and are set to zero.
_ROUNDING_TOLERANCE = cython.declare(cython.double, 1e-9)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _clip_value(value: cython.double, limit: cython.double) -> cython.double:
    """Clip ``value`` to the range from 0 to ``limit``. NaN gives 0."""
    return min(value, limit) if value > 0 else 0


@cython.final
@cython.cclass
class AxisWeights:
    """The fraction of each output pixel that each input pixel covers, along one axis.

    Output pixel ``i`` is centered on input coordinate ``start + step * i``.
    """

    #: The input pixels that overlap any output pixel.
    input_slice = cython.declare(object, visibility="readonly")
    #: The fraction of each output pixel that is inside the image, and whether all of them are 1.
    coverage = cython.declare(object, visibility="readonly")
    is_covered = cython.declare(cython.bint, visibility="readonly")
    #: For each output pixel: its first pixel in `input_slice`, and the weights from there on.
    _first: cython.Py_ssize_t[::1]
    _weights: cython.float[:, ::1]
    _input_size: cython.Py_ssize_t
    #: The width of an output pixel, and the first one's outer edge, in pixels of `input_slice`.
    _step: cython.double
    _origin: cython.double

    def __init__(
        self,
        step: cython.double,
        start: cython.double,
        output_size: cython.Py_ssize_t,
        input_size: cython.Py_ssize_t,
    ) -> None:
        if not (isfinite(start + step * output_size) and fabs(step) > _EDGE_PRECISION):
            raise ValueError(f"step must be non-zero and start finite, got {step} and {start}")
        if output_size < 0 or input_size < 0:
            raise ValueError(f"sizes must be non-negative, got {output_size} and {input_size}")
        edges: cython.double[::1] = np.empty(output_size + 1)
        origin = start + 0.5 - step / 2
        for index in range(output_size + 1):
            edges[index] = rint((index * step + origin) / _EDGE_PRECISION) * _EDGE_PRECISION
        lower, upper = min(edges[0], edges[output_size]), max(edges[0], edges[output_size])
        offset = cython.cast(cython.Py_ssize_t, floor(_clip_value(lower, input_size)))
        stop = cython.cast(cython.Py_ssize_t, ceil(_clip_value(upper, input_size)))
        self.input_slice, self._input_size = slice(offset, stop), stop - offset
        self.is_covered = lower >= 0 and upper <= input_size
        self._step, self._origin = step, origin - offset
        self._compute_weights(edges, offset)

    @cython.cfunc
    def _compute_weights(self, edges: cython.double[::1], offset: cython.Py_ssize_t) -> cython.void:
        size: cython.Py_ssize_t = edges.shape[0] - 1
        input_size: cython.Py_ssize_t = self._input_size
        tap_count = cython.cast(cython.Py_ssize_t, min(ceil(fabs(self._step)) + 1, input_size))
        self.coverage = np.empty(size, np.float32)
        self._first = np.empty(size, np.intp)
        self._weights = np.empty((size, tap_count), np.float32)
        coverage: cython.float[::1] = self.coverage
        for index in range(size):
            width = max(fabs(edges[index + 1] - edges[index]), _EDGE_PRECISION)
            lower = _clip_value(min(edges[index], edges[index + 1]) - offset, input_size)
            upper = _clip_value(max(edges[index], edges[index + 1]) - offset, input_size)
            coverage[index] = (upper - lower) / width
            first: cython.Py_ssize_t = min(
                cython.cast(cython.Py_ssize_t, lower), input_size - tap_count
            )
            self._first[index] = first
            for tap in range(tap_count):
                overlap = _clip_value(upper - (first + tap), 1) - _clip_value(
                    lower - (first + tap), 1
                )
                self._weights[index, tap] = overlap / width

    @cython.cfunc
    def _find_outputs(
        self, start: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> tuple[cython.Py_ssize_t, cython.Py_ssize_t]:
        """Return a range that includes each output pixel that overlaps a range of input pixels."""
        a, b = (start - self._origin) / self._step, (stop - self._origin) / self._step
        return (
            cython.cast(cython.Py_ssize_t, _clip_value(min(a, b) - 1, self._first.shape[0])),
            cython.cast(cython.Py_ssize_t, _clip_value(max(a, b) + 2, self._first.shape[0])),
        )


def integrate_aligned_pixels(
    planes: np.ndarray, y_axis: AxisWeights, x_axis: AxisWeights
) -> tuple[np.ndarray, np.ndarray | None]:
    """Integrate over pixels whose sides are parallel to the image's, one axis at a time.

    ``planes`` are finite, and cropped to each axis's ``input_slice``. The results are the mean of
    each plane over each output pixel, with zero outside the image; and the fraction of each output
    pixel that is inside the image, or None if every fraction is 1.
    """
    shape = y_axis._input_size, x_axis._input_size
    if planes.shape[1:] != shape:
        raise ValueError(f"each plane must have shape {shape}, got {planes.shape[1:]}")
    result = np.zeros((len(planes), y_axis._first.shape[0], x_axis._first.shape[0]), np.float32)
    means: cython.float[:, :, ::1] = result
    line: cython.float[::1] = np.empty(x_axis._input_size, np.float32)
    if planes.dtype.char == "?":
        masks: cython.const[cython.uchar][:, :, ::1] = np.ascontiguousarray(planes)
        for plane in range(means.shape[0]):
            _integrate_plane[cython.uchar](masks[plane], y_axis, x_axis, line, means[plane])
    else:
        images: cython.const[cython.float][:, :, ::1] = np.ascontiguousarray(planes, np.float32)
        for plane in range(means.shape[0]):
            _integrate_plane[cython.float](images[plane], y_axis, x_axis, line, means[plane])
    if y_axis.is_covered and x_axis.is_covered:
        return result, None
    return result, y_axis.coverage[:, None] * x_axis.coverage


@cython.cfunc
def _integrate_plane(
    image: cython.const[_Pixel][:, ::1],
    y_axis: AxisWeights,
    x_axis: AxisWeights,
    line: cython.float[::1],
    means: cython.float[:, ::1],
) -> cython.void:
    """Sum the input rows of each output row into ``line``, and integrate its non-zero part."""
    bottom: cython.Py_ssize_t
    top: cython.Py_ssize_t
    left: cython.Py_ssize_t
    right: cython.Py_ssize_t
    bottom, top, left, right = _find_nonzero_box(image, line)
    first_row, stop_row = y_axis._find_outputs(bottom, top)
    for row in range(first_row, stop_row if bottom < top else 0):
        for x in range(left, right):
            line[x] = 0
        for tap in range(y_axis._weights.shape[1]):
            weight: cython.float = y_axis._weights[row, tap]
            y = y_axis._first[row] + tap
            if weight:
                for x in range(left, right):
                    line[x] += weight * image[y, x]
        start: cython.Py_ssize_t = left
        stop: cython.Py_ssize_t = right
        while start < stop and line[start] == 0:
            start += 1
        while start < stop and line[stop - 1] == 0:
            stop -= 1
        if start < stop:
            _integrate_line(line, start, stop, x_axis, means, row)


@cython.cfunc
def _find_nonzero_box(
    image: cython.const[_Pixel][:, ::1], line: cython.float[::1]
) -> tuple[cython.Py_ssize_t, cython.Py_ssize_t, cython.Py_ssize_t, cython.Py_ssize_t]:
    """Return the row and column limits of non-zero pixels, and zero ``line`` beyond the columns."""
    bottom: cython.Py_ssize_t = image.shape[0]
    top: cython.Py_ssize_t = 0
    left: cython.Py_ssize_t = 0
    right: cython.Py_ssize_t = line.shape[0]
    line[:] = 0
    for y in range(image.shape[0]):
        is_nonzero: cython.uchar = 0
        for x in range(right):
            is_nonzero |= image[y, x] != 0
        if is_nonzero:
            bottom, top = min(bottom, y), y + 1
            for x in range(right):
                line[x] += image[y, x] != 0
    while left < right and line[left] == 0:
        left += 1
    while left < right and line[right - 1] == 0:
        right -= 1
    return bottom, top, left, right


@cython.cfunc
@cython.inline
def _integrate_line(
    line: cython.float[::1],
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    axis: AxisWeights,
    means: cython.float[:, ::1],
    row: cython.Py_ssize_t,
) -> cython.void:
    """Set the pixels of a row of ``means`` that overlap ``line[start:stop]``."""
    first_column, stop_column = axis._find_outputs(start, stop)
    tap_count = axis._weights.shape[1]
    for column in range(first_column, stop_column):
        x = axis._first[column]
        total: cython.float = axis._weights[column, 0] * line[x]
        if tap_count > 1:
            total += axis._weights[column, 1] * line[x + 1]
        if tap_count == 3:  # Unrolled for grids of similar scales, which are the most common.
            total += axis._weights[column, 2] * line[x + 2]
        else:
            for tap in range(2, tap_count):
                total += axis._weights[column, tap] * line[x + tap]
        means[row, column] = total


def integrate_rotated_pixels(
    planes: np.ndarray, affine: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Integrate over pixels at any angle. ``affine`` maps them to the image's (x, y).

    By Green's theorem, the integral over a pixel is that of F dy around its boundary, where F is
    the cumulative sum along each row. The results are as for `integrate_aligned_pixels`.
    """
    (xx, xy, x0), (yx, yy, y0) = affine.tolist()
    if not isfinite(x0 + y0 + xx * yy - xy * yx) or xx * yy == xy * yx:
        raise ValueError(f"affine must be finite and invertible, got {affine.tolist()}")
    plane_count, row_count, column_count = planes.shape
    # From the indices of output pixel corners to coordinates in which the image starts at zero.
    matrix = np.array([[xx, xy, x0 + (1 - xx - xy) / 2], [yx, yy, y0 + (1 - yx - yy) / 2]])
    corners = matrix @ [[0, shape[1], 0, shape[1]], [0, 0, shape[0], shape[0]], [1, 1, 1, 1]]
    is_covered = corners.min() >= 0 and (corners.max(axis=1) <= (column_count, row_count)).all()
    # An extra plane of ones gives the coverage.
    sums = np.zeros((row_count, column_count + 2, plane_count + (not is_covered)))
    peaks = np.zeros(sums.shape[2])
    _accumulate_rows(np.asarray(planes, np.float32), sums, peaks)
    means = np.empty((len(peaks), *shape), np.float32)
    _integrate_boundaries(sums, matrix, peaks, means)
    return (means, None) if is_covered else (means[:plane_count], means[plane_count])


@cython.cfunc
def _accumulate_rows(
    planes: cython.const[cython.float][:, :, :],
    sums: cython.double[:, :, ::1],
    peaks: cython.double[::1],
) -> cython.void:
    """Set F at each column edge and one beyond, and each plane's largest absolute value."""
    width = planes.shape[2]
    for row in range(sums.shape[0]):
        for plane in range(sums.shape[2]):
            total: cython.double = 0
            peak: cython.double = peaks[plane]
            for x in range(width):
                value: cython.double = planes[plane, row, x] if plane < planes.shape[0] else 1
                total += value
                peak = max(peak, fabs(value))
                sums[row, x + 1, plane] = total
            sums[row, width + 1, plane], peaks[plane] = total, peak


@cython.cfunc
def _integrate_boundaries(
    sums: cython.double[:, :, ::1],
    matrix: cython.double[:, ::1],
    peaks: cython.double[::1],
    means: cython.float[:, :, ::1],
) -> cython.void:
    """Integrate each pixel edge once, for both of the pixels that share it."""
    xx, xy, yx, yy = matrix[0, 0], matrix[0, 1], matrix[1, 0], matrix[1, 1]
    plane_count, width = means.shape[0], means.shape[2]
    inverse_area = 1 / (xx * yy - xy * yx)
    bottoms: cython.double[:, ::1] = np.zeros((width, plane_count))
    tops: cython.double[:, ::1] = np.zeros((width, plane_count))
    sides: cython.double[:, ::1] = np.zeros((width + 1, plane_count))
    for row in range(means.shape[1] + 1):
        x, y = xy * row + matrix[0, 2], yy * row + matrix[1, 2]
        bottoms, tops = tops, bottoms
        _integrate_edges(sums, x, y, xx, yx, xx, yx, tops)
        if row == 0:
            continue
        _integrate_edges(sums, x - xy, y - yy, xx, yx, xy, yy, sides)
        for plane in range(plane_count):
            tolerance = _ROUNDING_TOLERANCE * peaks[plane]
            for column in range(width):
                integral = bottoms[column, plane] - tops[column, plane]
                mean = (integral + sides[column + 1, plane] - sides[column, plane]) * inverse_area
                means[plane, row - 1, column] = 0 if fabs(mean) < tolerance else mean


@cython.cfunc
def _integrate_edges(
    sums: cython.double[:, :, ::1],
    first_x: cython.double,
    first_y: cython.double,
    x_spacing: cython.double,
    y_spacing: cython.double,
    dx: cython.double,
    dy: cython.double,
    integrals: cython.double[:, ::1],
) -> cython.void:
    """Integrate F dy along equally spaced edges, each from its (x, y) to (x + dx, y + dy).

    F is linear within an input pixel, so the midpoint rule is exact for each segment of an edge.
    """
    height, width = sums.shape[0], sums.shape[1] - 2
    integrals[:, :] = 0
    if dy == 0:
        return
    slope, sign = dx / dy, 1.0 if dy > 0 else -1.0
    inverse_slope = dy / dx if dx else 0.0
    y: cython.double
    next_y: cython.double
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    column_step: cython.int
    for edge in range(integrals.shape[0]):
        x0, y0 = first_x + edge * x_spacing, first_y + edge * y_spacing
        y, last_y = _clip_value(min(y0, y0 + dy), height), _clip_value(max(y0, y0 + dy), height)
        row = cython.cast(cython.Py_ssize_t, y)
        # Columns -1 and `width` stand for everything to the left and to the right of the image.
        column = (
            cython.cast(cython.Py_ssize_t, _clip_value(x0 + (y - y0) * slope + 1, width + 1)) - 1
        )
        while y < last_y:
            next_y, column_step = min(row + 1.0, last_y), 0
            if (slope > 0 and column < width) or (slope < 0 and column >= 0):
                crossing = y0 + ((column + 1 if slope > 0 else column) - x0) * inverse_slope
                if crossing < next_y:
                    next_y, column_step = max(crossing, y), 1 if slope > 0 else -1
            if column >= 0:
                rise = sign * (next_y - y)
                weight = rise * (x0 + ((y + next_y) / 2 - y0) * slope - column)
                for plane in range(integrals.shape[1]):
                    left, right = sums[row, column, plane], sums[row, column + 1, plane]
                    integrals[edge, plane] += rise * left + weight * (right - left)
            y = next_y
            column += column_step
            row += column_step == 0


def divide_by_coverage(means: np.ndarray, coverage: np.ndarray, min_coverage: cython.float) -> None:
    """Divide float32 planes in place by one coverage plane, or by one each.

    The result is NaN where the coverage is below ``min_coverage``.
    """
    if means.ndim != 3 or coverage.shape not in (means.shape, means.shape[1:]):
        raise ValueError(f"coverage must match 3-D means of {means.shape}, got {coverage.shape}")
    values: cython.float[:, :, ::1] = means
    divisors: cython.const[cython.float][:, :, ::1] = np.array(
        coverage, np.float32, copy=None, order="C", ndmin=3
    )
    missing: cython.float = NAN
    for plane in range(values.shape[0]):
        index = min(plane, divisors.shape[0] - 1)
        for y in range(values.shape[1]):
            for x in range(values.shape[2]):
                divisor: cython.float = divisors[index, y, x]
                values[plane, y, x] /= divisor if divisor >= min_coverage else missing
