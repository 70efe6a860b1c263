"""The significance of a contrast, from the contrasts of rotated masks."""

import math

import numpy as np

from zb3d.analysis.statistics.disk_pixels import DiskPixels

__all__ = ["compute_p_value", "find_symmetry_order", "list_rotation_angles"]

#: Empirical; rotational symmetry is tested up to this order, in this many annuli.
_MAX_SYMMETRY_ORDER, _SYMMETRY_ANNULUS_COUNT = 4, 60
#: Empirical; the symmetry is the lowest order with this fraction of the highest Fourier power.
_MIN_POWER_FRACTION = 0.8


def find_symmetry_order(geometry: DiskPixels, mask: np.ndarray) -> int:
    """Return the order of a mask's approximate rotational symmetry."""
    indices = mask.nonzero()[0]
    position = geometry.radius[indices] / (geometry.max_radius or 1) * _SYMMETRY_ANNULUS_COUNT
    annulus_index, power = position.astype(np.intp), np.zeros(_MAX_SYMMETRY_ORDER)
    phasors = directions = geometry.compute_directions(indices)
    for index in range(_MAX_SYMMETRY_ORDER):
        modes = np.array(
            [np.bincount(annulus_index, part) for part in (phasors.real, phasors.imag)]
        )
        power[index], phasors = np.vdot(modes, modes), phasors * directions
    return int(np.argmax(power > _MIN_POWER_FRACTION * power.max())) + 1


def list_rotation_angles(count: int, symmetry: int) -> np.ndarray:
    """Return angles in degrees that span one period of a symmetry. The central one is zero."""
    return (np.arange(count) - count // 2) * 360 / symmetry / max(count, 1)


def compute_p_value(null: np.ndarray) -> float:
    """Return the two-sided p-value of the central element of ``null``, which is not rotated."""
    finite = null[np.isfinite(null)]
    if finite.size < 2:
        return math.nan
    observed = null[len(null) // 2]
    # The symmetry is never exact, so one is added to the rank.
    rank = min(np.sum(finite >= observed), np.sum(finite <= observed)) + 1
    return float(min(2 * rank / (finite.size + 1), 1))
