"""Ridge following in a deprojected probability map on `TRACING_GRID`.

Points are complex numbers in the disk plane, in units of the arms' outer radius. Along an arm,
azimuth increases with radius. Ridge strength is about 1 on a strong arm. Thresholds are empirical.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, M_PI, atan2, cos, exp, fabs, sin, sqrt

from zb3d.kernels.convolution import smooth_gaussian

__all__ = ["CELLS_PER_UNIT", "MIN_SEED_STRENGTH", "STEP_LENGTH", "TRACING_GRID", "RidgeTracer"]

#: The number of cells from the grid's center to its edge, to a radius of 1, and along each side.
_HALF_WIDTH = cython.declare(cython.Py_ssize_t, 56)
CELLS_PER_UNIT = 52
_CELLS_PER_UNIT = cython.declare(cython.double, CELLS_PER_UNIT)
_SIZE = cython.declare(cython.Py_ssize_t, 2 * _HALF_WIDTH + 1)
_AXIS = np.arange(-_HALF_WIDTH, _HALF_WIDTH + 1)
#: The points at which the image of a `RidgeTracer` is sampled.
TRACING_GRID = (_AXIS + 1j * _AXIS[:, None]) / _CELLS_PER_UNIT
#: The Gaussian sigmas of the Hessian, in cells.
_HESSIAN_SCALES = (1.3, 2.6)
STEP_LENGTH = 0.03
_MAX_STEPS = cython.declare(cython.Py_ssize_t, 200)
#: The trial changes of pitch on each side of zero, and their spacing in radians.
_TRIAL_COUNT = cython.declare(cython.int, 6)
_TRIAL_SPACING = cython.declare(cython.double, M_PI / 30)
#: The number of steps ahead over which each trial is scored.
_LOOKAHEAD = cython.declare(cython.int, 4)
#: The cost per squared radian of a change of pitch, and of a difference from the galaxy's pitch.
_CURVATURE_COST = cython.declare(cython.double, 1.0)
_DEVIATION_COST = cython.declare(cython.double, 0.6)
#: The ridge strength that starts a path, that below which a step is weak, and the number of
#: consecutive weak steps that a path may cross.
MIN_SEED_STRENGTH, _MIN_STRENGTH = 0.3, 0.2
_MAX_WEAK_STEPS = cython.declare(cython.Py_ssize_t, 2)
#: A path ends at this distance from an occupied point, in units of that point's margin.
_MIN_CLEARANCE = cython.declare(cython.double, 0.7)
#: The squared clearance before any tracing. Cells near the center are occupied.
_INITIAL_CLEARANCE = np.where(np.abs(TRACING_GRID) > 0.07, np.inf, 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_modulus(value: cython.doublecomplex) -> cython.double:
    return sqrt(value.real * value.real + value.imag * value.imag)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _interpolate_linearly(
    start: cython.doublecomplex, end: cython.doublecomplex, fraction: cython.double
) -> cython.doublecomplex:
    # A product of a real and a complex number would compile to a full complex multiplication.
    result: cython.doublecomplex = start
    result.real += fraction * (end.real - start.real)
    result.imag += fraction * (end.imag - start.imag)
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _find_cell(coordinate: cython.double) -> cython.Py_ssize_t:
    """Return the index of the nearest cell of the grid; 0 for NaN."""
    position = coordinate * _CELLS_PER_UNIT + _HALF_WIDTH + 0.5
    return cython.cast(cython.Py_ssize_t, min(position, _SIZE - 1)) if position > 0 else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_cell_point(row: cython.Py_ssize_t, column: cython.Py_ssize_t) -> cython.doublecomplex:
    return (column - _HALF_WIDTH) / _CELLS_PER_UNIT + 1j * ((row - _HALF_WIDTH) / _CELLS_PER_UNIT)


@cython.cfunc
def _compute_ridge_field(image: np.ndarray) -> np.ndarray:
    """Return the Hessian ridge strength, as complex numbers with twice the ridge's angle.

    The result has a border of one zero cell.
    """
    heights: cython.const[cython.float][:, ::1] = image
    responses: cython.double[:, ::1] = np.zeros((_SIZE, _SIZE))
    result = np.zeros((_SIZE + 2, _SIZE + 2), complex)
    field: cython.doublecomplex[:, ::1] = result
    sigma: cython.double
    for sigma in _HESSIAN_SCALES:
        yy: cython.float[:, ::1] = smooth_gaussian(image, sigma, (2, 0))
        xy: cython.float[:, ::1] = smooth_gaussian(image, sigma, (1, 1))
        xx: cython.float[:, ::1] = smooth_gaussian(image, sigma, (0, 2))
        for row in range(_SIZE):
            for column in range(_SIZE):
                height: cython.double = heights[row, column]
                if not height > 0:
                    continue
                shear: cython.doublecomplex = 0.5 * (xx[row, column] - yy[row, column])
                shear += 1j * xy[row, column]
                modulus, mean = _compute_modulus(shear), 0.5 * (xx[row, column] + yy[row, column])
                # The curvature across the ridge, minus half of that along it.
                response = sigma * sigma * (modulus - mean - 0.5 * fabs(modulus + mean))
                if response > responses[row, column] and modulus > 0:
                    responses[row, column] = response
                    strength = sqrt(height * min(5 * response, 2 * height))
                    field[row + 1, column + 1] = shear * (strength / modulus)
    return result


@cython.final
@cython.cclass
class RidgeTracer:
    """The ridges of an image whose arms have a height near 1, and the cells that paths occupy.

    ``pitch`` is the galaxy's typical pitch angle in radians, from 0 to pi / 2.
    """

    _pitch: cython.double
    _field: cython.doublecomplex[:, ::1]
    _seed_scores: cython.double[:, ::1]
    #: Each cell's squared distance from the nearest occupied point, in units of its margin.
    _clearance: cython.double[:, ::1]

    def __init__(self, image: np.ndarray, pitch: float) -> None:
        if image.shape != TRACING_GRID.shape:
            raise ValueError(f"image must have shape {TRACING_GRID.shape}, got {image.shape}")
        self._pitch, self._clearance = pitch, _INITIAL_CLEARANCE.copy()
        self._field = _compute_ridge_field(np.ascontiguousarray(image, np.float32))
        self._seed_scores = np.zeros((_SIZE, _SIZE))
        self._score_seeds()

    @cython.cfunc
    def _score_seeds(self) -> cython.void:
        """Score cells by their strength and by cos(local pitch - the galaxy's pitch) ** 4."""
        rotation: cython.doublecomplex = cos(2 * self._pitch) - 1j * sin(2 * self._pitch)
        # Local pitch angles start at -1 radian. A larger difference than pi / 2 scores zero.
        cutoff_cosine = cos(2 * (self._pitch + 1)) if self._pitch + 1 < M_PI / 2 else -1.0
        for row in range(_SIZE):
            for column in range(_SIZE):
                value = self._field[row + 1, column + 1]
                if value.real == 0 and value.imag == 0:
                    continue
                point = _compute_cell_point(row, column)
                squared_radius = point.real * point.real + point.imag * point.imag
                if not 0 < squared_radius < 1:
                    continue
                strength = _compute_modulus(value)
                difference = -value.conjugate() * point * point * rotation
                cosine = difference.real / (strength * squared_radius)
                if difference.imag >= 0 or cosine >= cutoff_cosine:
                    self._seed_scores[row, column] = strength * (0.5 + 0.5 * cosine) ** 2

    def pop_seed(self) -> tuple[complex, float]:
        """Return the unoccupied cell with the highest score, and that score, which becomes zero."""
        best_score = 0.0
        best_row: cython.Py_ssize_t = 0
        best_column: cython.Py_ssize_t = 0
        for row in range(_SIZE):
            for column in range(_SIZE):
                score = self._seed_scores[row, column]
                if score > best_score and self._clearance[row, column] > 1:
                    best_score, best_row, best_column = score, row, column
        self._seed_scores[best_row, best_column] = 0
        return _compute_cell_point(best_row, best_column), best_score

    def trace_path(self, seed: complex) -> tuple[np.ndarray, np.ndarray]:
        """Return the points of the ridge through ``seed``, from the inside, and their strengths."""
        points, strengths = np.empty(2 * _MAX_STEPS + 1, complex), np.empty(2 * _MAX_STEPS + 1)
        points[_MAX_STEPS], strengths[_MAX_STEPS] = seed, _compute_modulus(self._sample_field(seed))
        start = _MAX_STEPS - self._follow_ridge(
            points[_MAX_STEPS::-1], strengths[_MAX_STEPS::-1], -1
        )
        end = _MAX_STEPS + self._follow_ridge(points[_MAX_STEPS:], strengths[_MAX_STEPS:], 1)
        return points[start : end + 1], strengths[start : end + 1]

    def mark_occupied(self, points: np.ndarray, margins: np.ndarray) -> None:
        """Occupy the cells that are within each point's margin."""
        if margins.shape != points.shape:
            raise ValueError(f"margins must have shape {points.shape}, got {margins.shape}")
        centers: cython.doublecomplex[::1] = np.array(points, complex)
        radii: cython.double[::1] = np.array(margins, float)
        axis: cython.double[::1] = _AXIS / _CELLS_PER_UNIT
        clearance = self._clearance
        for index in range(centers.shape[0]):
            x, y, radius = centers[index].real, centers[index].imag, radii[index]
            start, stop = _find_cell(x - radius), _find_cell(x + radius) + 1
            scale = 1 / (radius * radius)
            for row in range(_find_cell(y - radius), _find_cell(y + radius) + 1):
                row_term = (axis[row] - y) ** 2
                for column in range(start, stop):
                    distance = scale * (row_term + (axis[column] - x) ** 2)
                    clearance[row, column] = min(clearance[row, column], distance)

    def sample_unoccupied(self, points: np.ndarray) -> np.ndarray:
        """Interpolate the mask of the unoccupied cells bilinearly at ``points``."""
        path: cython.doublecomplex[::1] = np.array(points, complex)
        result = np.zeros(path.shape[0])
        fractions: cython.double[::1] = result
        half_cell = 0.5 / _CELLS_PER_UNIT
        for index in range(path.shape[0]):
            x, y = path[index].real, path[index].imag
            for row in range(_find_cell(y - half_cell), _find_cell(y + half_cell) + 1):
                for column in range(_find_cell(x - half_cell), _find_cell(x + half_cell) + 1):
                    if self._clearance[row, column] > 1:
                        x_weight = 1 - fabs(x * _CELLS_PER_UNIT + _HALF_WIDTH - column)
                        y_weight = 1 - fabs(y * _CELLS_PER_UNIT + _HALF_WIDTH - row)
                        fractions[index] += max(x_weight, 0.0) * max(y_weight, 0.0)
        return result

    @cython.cfunc
    @cython.inline
    def _sample_field(self, point: cython.doublecomplex) -> cython.doublecomplex:
        x = point.real * _CELLS_PER_UNIT + (_HALF_WIDTH + 1)
        y = point.imag * _CELLS_PER_UNIT + (_HALF_WIDTH + 1)
        if not (0 <= x < _SIZE + 1 and 0 <= y < _SIZE + 1):
            return 0
        column, row = cython.cast(cython.Py_ssize_t, x), cython.cast(cython.Py_ssize_t, y)
        x, y = x - column, y - row
        lower = _interpolate_linearly(self._field[row, column], self._field[row, column + 1], x)
        row += 1
        upper = _interpolate_linearly(self._field[row, column], self._field[row, column + 1], x)
        return _interpolate_linearly(lower, upper, y)

    @cython.cfunc
    def _score_trial(
        self, point: cython.doublecomplex, pitch: cython.double, log_step: cython.double
    ) -> cython.double:
        """Return the strength and the alignment of the ridge along a spiral from ``point``."""
        sine, cosine = sin(pitch), cos(pitch)
        rotation: cython.doublecomplex = cos(log_step * cosine) + 1j * sin(log_step * cosine)
        ratio = rotation * exp(log_step * sine)
        heading: cython.doublecomplex = point * (sine + 1j * cosine) * (1 / _compute_modulus(point))
        score = 0.0
        for _ in range(_LOOKAHEAD):
            point, heading = point * ratio, heading * rotation
            value = self._sample_field(point)
            aligned = (value * (heading * heading).conjugate()).real
            score += 0.6 * _compute_modulus(value) + 0.4 * aligned
        return score

    @cython.cfunc
    def _select_pitch(
        self, point: cython.doublecomplex, pitch: cython.double, log_step: cython.double
    ) -> cython.double:
        """Return the pitch angle of the best trial, given the path's current ``pitch``."""
        best_pitch, best_score = pitch, -INFINITY
        for index in range(-_TRIAL_COUNT, _TRIAL_COUNT + 1):
            trial = min(max(pitch + index * _TRIAL_SPACING, -0.25), 1.55)
            cost = _CURVATURE_COST * (trial - pitch) ** 2
            cost += _DEVIATION_COST * (trial - self._pitch) ** 2
            score = self._score_trial(point, trial, log_step) * (1 - cost)
            if score > best_score:
                best_pitch, best_score = trial, score
        return best_pitch

    @cython.cfunc
    def _follow_ridge(
        self, points: cython.doublecomplex[:], strengths: cython.double[:], sign: cython.int
    ) -> cython.Py_ssize_t:
        """Extend a path from index 0, outwards (``sign`` 1) or inwards (-1); return its steps."""
        point = points[0]
        phasor = -self._sample_field(point).conjugate() * point * point
        pitch: cython.double = 0.5 * atan2(phasor.imag, phasor.real)
        pitch += M_PI if pitch < -1 else 0
        min_strength: cython.double = _MIN_STRENGTH * min(strengths[0] / MIN_SEED_STRENGTH, 1)
        step_length: cython.double = STEP_LENGTH
        count: cython.Py_ssize_t = 0
        weak_steps: cython.Py_ssize_t = 0
        swept, recent_max = 0.0, 0.0
        while count < _MAX_STEPS:
            # Each step is a logarithmic spiral, so that a zero change keeps the pitch constant.
            log_step = sign * min(step_length / _compute_modulus(point), 0.2)
            trial = self._select_pitch(point, pitch, log_step)
            angle = log_step * cos(trial)
            point *= exp(log_step * sin(trial)) * (cos(angle) + 1j * sin(angle))
            swept, pitch = swept + fabs(angle), pitch + 0.6 * (trial - pitch)
            strength = _compute_modulus(self._sample_field(point))
            recent_max = max(0.93 * recent_max, strength)
            weak_steps = weak_steps + 1 if strength < max(min_strength, recent_max / 4) else 0
            if weak_steps > _MAX_WEAK_STEPS or not self._is_traversable(point):
                break
            if swept > 5 and _closes_loop(points[1 : count + 1], point):
                break
            count += 1
            points[count], strengths[count] = point, strength
        return max(count - min(weak_steps, _MAX_WEAK_STEPS), 0)

    @cython.cfunc
    def _is_traversable(self, point: cython.doublecomplex) -> cython.bint:
        clearance = self._clearance[_find_cell(point.imag), _find_cell(point.real)]
        return 0.05 < _compute_modulus(point) < 1.05 and clearance > _MIN_CLEARANCE**2


@cython.cfunc
def _closes_loop(path: cython.doublecomplex[:], point: cython.doublecomplex) -> cython.bint:
    """Return whether ``point`` is within 0.05 of ``path`` without its last 12 points."""
    min_distance = INFINITY
    for index in range(path.shape[0] - 12):
        min_distance = min(min_distance, _compute_modulus(point - path[index]))
    return min_distance < 0.05
