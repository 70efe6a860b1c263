"""The center, width and crest of a ridge, from profiles across it.

Points are as in `zb3d.kernels.tracing`. Sampling distances and thresholds are empirical.
"""

import cython
import numpy as np
from cython.cimports.libc.math import atan2, fabs, log, sqrt
from cython.cimports.zb3d.kernels.selection import select_rank

__all__ = ["RidgeProfiler", "compute_point_weights", "compute_running_median"]

#: The spacing of the samples across a ridge, and their number on each side of it.
_PROFILE_STEP = cython.declare(cython.double, 0.01)
_FLANK_LENGTH = cython.declare(cython.Py_ssize_t, 25)
#: The Gaussian weights of the samples whose centroid is a ridge's center, out to 5 sigma.
_CENTERING_WINDOW = np.exp(-0.5 * (np.arange(-15, 16) * _PROFILE_STEP / 0.03) ** 2)
#: That window biases each centroid towards zero, so the centroid is multiplied by this.
_OVERRELAXATION_FACTOR = cython.declare(cython.double, 1.3)
#: A flank ends where it rises this fraction of the ridge's height above its minimum.
_MAX_RISE = cython.declare(cython.double, 0.1)
#: The angles in radians of the samples along a circle through a ridge.
_ARC_ANGLES = np.linspace(-0.8, 0.8, 65)
_ARC_ROTATIONS = np.exp(1j * _ARC_ANGLES)
#: A crest is the centroid of the samples above this fraction of the arc's maximum.
_CREST_LEVEL = cython.declare(cython.double, 0.95)
#: Heights are raised to this minimum, so that their ratios are finite.
_MIN_HEIGHT = cython.declare(cython.double, 1e-6)


@cython.final
@cython.cclass
class RidgeProfiler:
    """Profiles of a square image that is centered on the origin, with zero outside it."""

    _image: cython.const[cython.float][:, ::1]
    _cells_per_unit: cython.double
    #: The index of the last row and column.
    _last: cython.double

    def __init__(self, image: np.ndarray, cells_per_unit: float) -> None:
        if image.ndim != 2 or image.shape[0] != image.shape[1]:
            raise ValueError(f"image must be square, got shape {image.shape}")
        self._image = np.ascontiguousarray(image, np.float32)
        self._cells_per_unit, self._last = cells_per_unit, len(image) - 1

    @cython.cfunc
    @cython.inline
    def _sample_image(self, x: cython.double, y: cython.double) -> cython.double:
        x, y = x * self._cells_per_unit + self._last / 2, y * self._cells_per_unit + self._last / 2
        if not (0 <= x < self._last and 0 <= y < self._last):
            return 0
        column, row = cython.cast(cython.Py_ssize_t, x), cython.cast(cython.Py_ssize_t, y)
        x, y = x - column, y - row
        lower: cython.double = (1 - x) * self._image[row, column] + x * self._image[row, column + 1]
        row += 1
        upper: cython.double = (1 - x) * self._image[row, column] + x * self._image[row, column + 1]
        return lower + y * (upper - lower)

    def compute_center_shifts(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return ln(center / point), where the center lies along each point's unit normal."""
        centers: cython.doublecomplex[::1] = np.array(points, complex)
        directions: cython.doublecomplex[::1] = np.array(normals, complex).reshape(len(points))
        window: cython.double[::1] = _CENTERING_WINDOW
        for row in range(centers.shape[0]):
            point, normal = centers[row], directions[row]
            weight_sum, moment = 0.0, 0.0
            for index in range(window.shape[0]):
                offset = _PROFILE_STEP * (index - window.shape[0] // 2)
                x, y = point.real + offset * normal.real, point.imag + offset * normal.imag
                value = self._sample_image(x, y)
                weight = value * value * value * window[index] + 1e-12
                weight_sum += weight
                moment += weight * offset
            ratio = 1 + _OVERRELAXATION_FACTOR * moment / weight_sum * normal / point
            modulus = sqrt(ratio.real * ratio.real + ratio.imag * ratio.imag)
            centers[row] = log(modulus) + 1j * atan2(ratio.imag, ratio.real)
        return np.asarray(centers)

    def measure_widths(
        self, points: np.ndarray, normals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the height at each point, and the FWHM along its unit normal."""
        centers: cython.doublecomplex[::1] = np.array(points, complex)
        directions: cython.doublecomplex[::1] = np.array(normals, complex).reshape(len(points))
        result = np.empty((2, centers.shape[0]))
        columns: cython.double[:, ::1] = result
        for row in range(centers.shape[0]):
            point, step = centers[row], _PROFILE_STEP * directions[row]
            width = self._measure_flank(point, step) + self._measure_flank(point, -step)
            columns[0, row] = self._sample_image(point.real, point.imag)
            columns[1, row] = _PROFILE_STEP * max(width, 2)
        return result[0], result[1]

    @cython.cfunc
    def _measure_flank(
        self, point: cython.doublecomplex, step: cython.doublecomplex
    ) -> cython.double:
        """Return the steps to half maximum, or to the minimum before the next ridge."""
        height = self._sample_image(point.real, point.imag)
        previous, value, following, minimum = height, height, height, height
        fraction, half_width = 1.0, -0.5
        for index in range(_FLANK_LENGTH + 1):
            if index < _FLANK_LENGTH:
                point += step
                following = self._sample_image(point.real, point.imag)
            slope = fabs(following - previous) * (0.5 if 0 < index < _FLANK_LENGTH else 1.0)
            minimum = min(minimum, value)
            fraction = min(fraction, (value - height / 2) / (slope + 1e-9) + 0.5)
            if fraction <= 0 or value > minimum + _MAX_RISE * height:
                break
            half_width += fraction
            previous, value = value, following
        return half_width

    def locate_crests(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rotation angle from each point to the crest of the arc through it.

        Also return the point's height divided by the maximum of the arc's central half.
        """
        centers: cython.doublecomplex[::1] = np.array(points, complex)
        angles: cython.double[::1] = _ARC_ANGLES
        rotations: cython.doublecomplex[::1] = _ARC_ROTATIONS
        arc: cython.double[::1] = np.empty(angles.shape[0])
        result, center = np.empty((2, centers.shape[0])), angles.shape[0] // 2
        columns: cython.double[:, ::1] = result
        for row in range(centers.shape[0]):
            maximum, central_maximum, weight_sum, moment = 0.0, 0.0, 0.0, 0.0
            for index in range(arc.shape[0]):
                point = centers[row] * rotations[index]
                arc[index] = max(self._sample_image(point.real, point.imag), _MIN_HEIGHT)
                maximum = max(maximum, arc[index])
            for index in range(center - center // 2, center + center // 2 + 1):
                central_maximum = max(central_maximum, arc[index])
            for index in range(arc.shape[0]):
                weight = max(arc[index] - _CREST_LEVEL * maximum, 0.0)
                weight_sum += weight
                moment += weight * angles[index]
            columns[0, row], columns[1, row] = moment / weight_sum, arc[center] / central_maximum
        return result[0], result[1]


def compute_point_weights(
    points: np.ndarray, heights: np.ndarray, crest_ratios: np.ndarray, max_width: cython.double
) -> np.ndarray:
    """Return two rows of weights for spiral fits: to a ridge's centers, and to its crests.

    Both are low within ``max_width`` of an end, and where the ratio from
    `RidgeProfiler.locate_crests` is low. Where the map fades with radius, the end of a broad arm
    bends towards a circle, and such points are not azimuthal maxima.
    """
    values: cython.double[:, ::1] = np.array([heights, crest_ratios], float)
    path: cython.doublecomplex[::1] = np.array(points, complex).reshape(values.shape[1])
    arc_lengths: cython.double[::1] = np.zeros(path.shape[0])
    result = np.empty((2, path.shape[0]))
    weights: cython.double[:, ::1] = result
    for index in range(1, path.shape[0]):
        step = path[index] - path[index - 1]
        arc_lengths[index] = arc_lengths[index - 1] + sqrt(step.real**2 + step.imag**2)
    for index in range(path.shape[0]):
        remaining = arc_lengths[path.shape[0] - 1] - arc_lengths[index]
        end_distance = min(arc_lengths[index], remaining) / max_width
        score = values[1, index] ** 12
        weight = max(values[0, index], _MIN_HEIGHT) * (score**0.2 + 1e-3)
        weights[0, index] = weight * min(max(2 * end_distance, 0.1), 1.0)
        weights[1, index] = weights[0, index] * (score + 1e-3) * min(max(end_distance, 0.03), 1.0)
    return result


def compute_running_median(values: np.ndarray, half_width: cython.Py_ssize_t) -> np.ndarray:
    """Return the median of each window of a sequence, which is reflected at its ends.

    The sequence must be longer than ``half_width``. NaN values count as zero.
    """
    if not 0 <= half_width < len(values):
        raise ValueError(f"half_width must be from 0 to {len(values) - 1}, got {half_width}")
    source: cython.double[::1] = np.array(values, float)
    window: cython.double[::1] = np.empty(2 * half_width + 1)
    result, length = np.empty(source.shape[0]), source.shape[0]
    medians: cython.double[::1] = result
    for center in range(length):
        for index in range(window.shape[0]):
            position = center + index - half_width
            value = source[min(max(position, -1 - position), 2 * length - 1 - position)]
            window[index] = value if value == value else 0
        medians[center] = select_rank(window, 0, window.shape[0], half_width)
    return result
