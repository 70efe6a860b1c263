"""Threshold rules, and their application to probability maps."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from zb3d.kernels.votes import count_votes

__all__ = [
    "CLASSES",
    "LEVEL_TOLERANCE",
    "MASK_CLASSES",
    "MIN_PEAK",
    "RING_RULE",
    "ThresholdLike",
    "ThresholdRule",
    "VoteSample",
    "apply_threshold",
    "build_peak_flags",
    "has_feature",
    "parse_rules",
    "select_whole_bar",
]

#: One value for all classes, or one for each.
type ThresholdLike = float | Mapping[str, float | None]
#: A threshold's kind and value, or None for a disabled class.
type ThresholdRule = tuple[str, float] | None

#: The classes that every map has, and those that can have a mask.
CLASSES = ("spiral", "bar")
MASK_CLASSES = (*CLASSES, "ring")
#: A ring's default mask, and its full extent at any threshold: its full width at half maximum.
RING_RULE = ("max_fraction", 0.5)
#: The minimum peak vote fraction of a detected feature: 3 of 15 volunteers.
MIN_PEAK = 0.2
#: Subtracted from a vote fraction before a comparison, to absorb float32 rounding.
LEVEL_TOLERANCE = 1e-6
_MAX_VALUES = frozendict(percentile=100, max_fraction=1, level=1)


def has_feature(peak: Any, min_peak: float = MIN_PEAK) -> Any:
    """Return whether ``peak`` reaches ``min_peak`` and is non-zero at 8-bit precision."""
    if not 0 <= min_peak <= 1:
        raise ValueError(f"min_peak must be from 0 to 1, got {min_peak!r}")
    return peak >= max(min_peak - LEVEL_TOLERANCE, 0.5 / 255)


def build_peak_flags(peak: float, min_peak: float, absent: str, weak: str) -> list[str]:
    """Return ``absent`` if ``peak < min_peak``, and ``weak`` if ``0 < peak < MIN_PEAK``."""
    flags = [] if has_feature(peak, min_peak) else [absent]
    return [*flags, weak] if has_feature(peak, 0) and not has_feature(peak) else flags


def select_whole_bar(votes: np.ndarray, peak: float) -> np.ndarray:
    """Return the bar's full extent: pixels at or above the lower of `MIN_PEAK` and ``peak / 2``."""
    return votes >= max(round(255 * min(MIN_PEAK, peak / 2)), 1)


def parse_rules(**thresholds: Any) -> dict[str, ThresholdRule]:
    """Return a rule for each class in ``thresholds``, which holds scalars, tuples or mappings."""
    rules: dict[str, ThresholdRule] = {}
    for kind, values in thresholds.items():
        if kind not in _MAX_VALUES:
            raise TypeError(f"threshold kind must be one of {list(_MAX_VALUES)}, got {kind!r}")
        if values is None:
            continue
        if isinstance(values, tuple | list) and len(CLASSES) <= len(values) <= len(MASK_CLASSES):
            values = dict(zip(MASK_CLASSES, values, strict=False))
        elif not isinstance(values, Mapping):
            values = dict.fromkeys(MASK_CLASSES, values)
        for name, value in values.items():
            if name not in MASK_CLASSES:
                raise ValueError(f"{kind} keys must be 'spiral', 'bar' or 'ring', got {name!r}")
            if value is None:
                rules.setdefault(name, None)
            elif (rule := rules.get(name)) is not None:
                raise ValueError(f"{name!r} must have one threshold, got {rule[0]} and {kind}")
            elif not (_is_scalar(value) and 0 <= value <= _MAX_VALUES[kind]):
                raise ValueError(f"{kind} must be from 0 to {_MAX_VALUES[kind]}, got {value!r}")
            elif kind == "percentile" and 0 < value < 1:
                raise ValueError(f"percentile must be in percent, got {value}; use {100 * value:g}")
            else:
                rules[name] = (kind, float(value))
    return rules


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int | float) or not (np.ndim(value) or isinstance(value, str))


class VoteSample:
    """The 8-bit votes from which a level is computed. Its statistics are shared by all levels."""

    def __init__(self, votes: np.ndarray, *, include_zeros: bool = False) -> None:
        self.votes, self._include_zeros = votes, include_zeros
        self.peak = int(np.maximum.reduce(votes, axis=None, initial=0))
        self.is_empty = not (votes.size if include_zeros else self.peak)

    @cached_property
    def _cumulative_counts(self) -> list[int]:
        counts = count_votes(self.votes)
        counts[0] *= self._include_zeros
        return list(counts.cumsum().tolist())

    def compute_percentile(self, percentile: float) -> float:
        """Return `numpy.percentile` with its linear method, from a histogram and not a sort."""
        cumulative = self._cumulative_counts
        rank = percentile / 100 * (cumulative[-1] - 1)
        index = int(rank + 1e-9)
        low, high = bisect_left(cumulative, index + 1), bisect_left(cumulative, index + 2)
        return low + (high - low) * (rank - index) if rank - index > 1e-9 else low


def apply_threshold(
    plane: np.ndarray, sample: VoteSample, rule: ThresholdRule, within: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Return the pixels at or above a rule's level, and that level from 0 to 1.

    ``sample`` is all of ``plane`` at 8-bit precision.
    """
    votes = sample.votes
    if rule is not None and within is not None:
        sample = VoteSample(votes[within & np.isfinite(plane)], include_zeros=True)
    if rule is None or sample.is_empty:
        return np.zeros(plane.shape, bool), np.nan
    kind, value = rule
    if kind == "percentile":
        level = sample.compute_percentile(value)
        return votes >= max(math.ceil(level), 1), level / 255
    is_quantized = plane.dtype == np.uint8
    if kind == "max_fraction":
        peak = sample.peak if is_quantized else np.nanmax(plane[... if within is None else within])
        value *= float(peak) / (255 if is_quantized else 1)
    if is_quantized:
        return votes >= max(math.ceil((value - LEVEL_TOLERANCE) * 255), 1), value
    return (votes > 0) & (plane >= value - LEVEL_TOLERANCE), value
