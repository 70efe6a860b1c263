"""The arms of a deprojected probability map: its ridges, refined, joined and split.

Points and ridge strengths are as in `zb3d.kernels.tracing`. Thresholds are empirical.
"""

import math
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from zb3d.analysis.morphology.arms.logpolar import compute_percentiles
from zb3d.kernels.ridge_profiles import RidgeProfiler, compute_point_weights, compute_running_median
from zb3d.kernels.spiral_paths import (
    compute_tangents,
    convert_to_log_polar,
    fit_spiral,
    smooth_path,
)
from zb3d.kernels.tracing import CELLS_PER_UNIT, MIN_SEED_STRENGTH, STEP_LENGTH, RidgeTracer

__all__ = ["Ridge", "trace_ridges"]

#: The numbers of ridges that are traced, and of seeds that are tried, beyond the number of arms.
_EXTRA_RIDGE_COUNT, _EXTRA_SEED_COUNT = 3, 10
#: The ridge strength that starts a path while there are fewer ridges than arms.
_MIN_FAINT_SEED_STRENGTH = 0.05
#: Below this fraction of the first arm's weight, a ridge is inferior to half of a bridged ridge.
_MIN_RELATIVE_WEIGHT = 0.22
#: The maximum length of a gap within an arm, and the maximum bend at each side of it, in radians.
_MAX_GAP_LENGTH, _MAX_GAP_BEND = 0.2, 0.7
#: The number of points at the end of a path that are dropped at a gap, as they leave the crest.
_END_POINT_COUNT = 4
#: The minimum difference in swept azimuth, in radians, at which two touching paths swap tails.
_MIN_SWEEP_DIFFERENCE = 2.0


class Ridge(NamedTuple):
    """Points along one arm, from its inner end."""

    points: np.ndarray
    #: The map's value and the ridge's FWHM at each point.
    heights: np.ndarray
    widths: np.ndarray
    #: Each point's weight in a spiral fit.
    point_weights: np.ndarray
    #: The ridge strength integrated over the length.
    weight: float

    @property
    def mean_width(self) -> float:
        """The weighted mean of ``widths``."""
        return float(self.widths @ self.point_weights / self.point_weights.sum())

    def find_bridge(self) -> int | None:
        """Return the index of the center of a ring segment that joins two arms, if there is one.

        Such a ridge is over 450 degrees long, and circular for 180.
        """
        path = convert_to_log_polar(self.points)
        swept = np.maximum.accumulate(path.imag - path[0].imag)
        gains = np.interp(swept + math.pi, swept, path.real, right=np.inf) - path.real
        mean_gain = np.ptp(path.real) * math.pi / max(swept[-1], 1)
        if swept[-1] <= 2.5 * math.pi or gains.min() >= 0.2 * mean_gain:
            return None
        return int(np.searchsorted(swept, swept[gains.argmin()] + math.pi / 2))

    def scale_lengths(self, factor: float) -> Ridge:
        """Return the ridge with its points and widths multiplied by ``factor``."""
        return self._replace(points=self.points * factor, widths=self.widths * factor)


def _find_arm_start(path: np.ndarray) -> int:
    """Return the index after which a log-polar path stays on one arm.

    Near the center, where arms merge, a decrease in radius means that the path changed arms.
    """
    radius = np.exp(path.real[: path.real.argmax() + 1])
    is_reversed = radius < np.minimum(0.88 * np.maximum.accumulate(radius), 0.4 * radius[-1])
    (indices,) = is_reversed.nonzero()
    return int(indices[-1]) if indices.size and indices[-1] < len(path) - 5 else 0


def _refine_ridge(profiler: RidgeProfiler, path: np.ndarray, weight: float) -> Ridge:
    """Center a log-polar path on the crest, and measure the heights, widths and weights."""
    for _ in range(2):
        path = smooth_path(path)
        points = np.exp(path)
        normals = np.sign(compute_tangents(points)) * -1j
        path += profiler.compute_center_shifts(points, normals)
    start = _find_arm_start(path)
    heights, widths = profiler.measure_widths(points[start:], normals[start:])
    points = np.exp(smooth_path(path[start:]))
    angles, crest_ratios = profiler.locate_crests(points)
    crest = points * np.exp(1j * angles)
    weights, crest_weights = compute_point_weights(points, heights, crest_ratios, widths.max())
    for trial in (weights, crest_weights):
        if fit_spiral(crest, trial)[1] < 0.5 * fit_spiral(points, trial)[1]:
            return Ridge(crest, heights, widths, crest_weights, weight)
    return Ridge(points, heights, widths, weights, weight)


def _extract_ridges(tracer: RidgeTracer, profiler: RidgeProfiler, arm_count: int) -> list[Ridge]:
    """Return the candidate arms, strongest seed first."""
    ridges: list[Ridge] = []
    for _ in range(arm_count + _EXTRA_SEED_COUNT):
        seed, score = tracer.pop_seed()
        if score < (_MIN_FAINT_SEED_STRENGTH if len(ridges) < arm_count else MIN_SEED_STRENGTH):
            break
        points, strengths = tracer.trace_path(seed)
        if len(points) <= 4:
            tracer.mark_occupied(points, np.full(len(points), 0.05))
            continue
        new_lengths = np.abs(compute_tangents(points)) * tracer.sample_unoccupied(points)
        ridge = _refine_ridge(
            profiler, convert_to_log_polar(points), float(new_lengths @ strengths)
        )
        ridges.append(ridge)
        if len(ridges) == arm_count + _EXTRA_RIDGE_COUNT:
            break
        margins = 0.65 * np.maximum(compute_running_median(ridge.widths, 4), 0.07)
        tracer.mark_occupied(points[-len(margins) :], margins)
        tracer.mark_occupied(ridge.points, margins)
    return ridges


def _compute_head_weight(ridge: Ridge, index: int) -> float:
    """Return the weight of the points of ``ridge`` up to ``index``."""
    cumulative = np.cumsum(ridge.heights * np.abs(compute_tangents(ridge.points)))
    return float(ridge.weight * cumulative[index] / cumulative[-1])


def _reassign_ridge_segment(
    profiler: RidgeProfiler, first: Ridge, second: Ridge
) -> tuple[Ridge, Ridge]:
    """Move the tail of ``first`` to ``second``, if ``first`` changed arms where the two touch.

    Tightly wound arms touch, and the path that is traced first can continue along its neighbor.
    It has then swept a much larger azimuth than ``second`` from a similar radius to the junction.
    """
    distances = np.abs(first.points - second.points[-1])
    junction = int(distances.argmin())
    if not 8 < junction < len(distances) - 5:
        return first, second
    path, second_path = convert_to_log_polar(first.points), convert_to_log_polar(second.points)
    if not (
        (path[junction] - path[0] - second_path[-1] + second_path[0]).imag > _MIN_SWEEP_DIFFERENCE
        and second_path[0].real < (path[0].real + path[junction].real) / 2
        and distances[junction] < np.median(first.widths) + STEP_LENGTH
    ):
        return first, second
    head_weight = _compute_head_weight(first, junction)
    joined = convert_to_log_polar(np.append(second.points, first.points[junction + 2 :]))
    head = _refine_ridge(profiler, path[: junction - 3], head_weight)
    return head, _refine_ridge(profiler, joined, second.weight + first.weight - head_weight)


def _is_continuation(inner: Ridge, outer: Ridge) -> bool:
    """Return whether ``outer`` continues ``inner`` beyond a short gap."""
    if abs(outer.points[0] - inner.points[-1]) > _MAX_GAP_LENGTH:
        return False
    head, tail = inner.points[:-_END_POINT_COUNT], outer.points[_END_POINT_COUNT:]
    if min(len(head), len(tail)) < 2:
        return False
    directions = np.array([head[-1] - head[-2], tail[1] - tail[0]])
    return bool(np.abs(np.angle(directions * np.conj(tail[0] - head[-1]))).max() < _MAX_GAP_BEND)


def _join_fragments(profiler: RidgeProfiler, ridges: list[Ridge], arm_count: int) -> list[Ridge]:
    """Join ridges that continue each other, strongest pair first, down to ``arm_count`` ridges."""
    while len(ridges) > arm_count:
        pairs = [
            (inner.weight + outer.weight, i, j)
            for (i, inner), (j, outer) in permutations(enumerate(ridges), 2)
            if _is_continuation(inner, outer)
        ]
        if not pairs:
            break
        weight, i, j = max(pairs)
        head, tail = ridges[i].points[:-_END_POINT_COUNT], ridges[j].points[_END_POINT_COUNT:]
        gap = np.linspace(head[-1], tail[0], round(abs(tail[0] - head[-1]) / STEP_LENGTH) + 1)
        path = convert_to_log_polar(np.concatenate([head, gap[1:-1], tail]))
        joined = _refine_ridge(profiler, path, weight)
        ridges = [joined, *(ridge for k, ridge in enumerate(ridges) if k not in (i, j))]
    return ridges


def _split_bridged_ridge(profiler: RidgeProfiler, ridge: Ridge) -> list[Ridge]:
    """Return the two arms that a ring segment joins into ``ridge``, or else ``ridge`` itself."""
    index = ridge.find_bridge()
    if index is None or not 5 <= index <= len(ridge.points) - 5:
        return [ridge]
    path, head_weight = convert_to_log_polar(ridge.points), _compute_head_weight(ridge, index)
    head = _refine_ridge(profiler, path[:index], head_weight)
    return [head, _refine_ridge(profiler, path[index:], ridge.weight - head_weight)]


def _sort_by_weight(ridges: list[Ridge]) -> list[Ridge]:
    return sorted(ridges, key=lambda ridge: -ridge.weight)


def trace_ridges(image: np.ndarray, pitch: float, arm_count: int) -> list[Ridge]:
    """Return the ``arm_count`` strongest arms of a map on the tracing grid, or all if it has fewer.

    ``pitch`` is their typical pitch angle in radians.
    """
    if not image.any():
        return []
    (level,) = compute_percentiles(image[image > 0.2 * image.max()], [90])
    tracer, profiler = RidgeTracer(image / level, pitch), RidgeProfiler(image, CELLS_PER_UNIT)
    ridges = _sort_by_weight(_extract_ridges(tracer, profiler, arm_count))
    for i, j in combinations(range(len(ridges[:4])), 2):
        ridges[i], ridges[j] = _reassign_ridge_segment(profiler, ridges[i], ridges[j])
    ridges = _sort_by_weight(_join_fragments(profiler, ridges, arm_count))
    if 0 < sum(r.weight >= _MIN_RELATIVE_WEIGHT * ridges[0].weight for r in ridges) < arm_count:
        ridges = _sort_by_weight(_split_bridged_ridge(profiler, ridges[0]) + ridges[1:])
    return ridges[:arm_count]
