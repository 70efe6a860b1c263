"""Tables of arm properties, computed from traced ridges.

Ridges are in the disk's unit, and are mirrored if ``direction`` is -1.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable
lazy from scipy.spatial import KDTree

from zb3d.analysis.morphology.arms import logpolar
from zb3d.analysis.morphology.arms.orientation import measure_ridge_pitch
from zb3d.analysis.morphology.arms.ridges import Ridge
from zb3d.analysis.statistics.results import ResultTable
from zb3d.kernels.spiral_paths import convert_to_log_polar, fit_spiral
from zb3d.maps.disk import Disk

__all__ = [
    "compute_arm_columns",
    "find_nearest_ridge",
    "tabulate_arms",
    "tabulate_fourier_modes",
    "tabulate_ridges",
]

#: The number of segments in each arm's pitch angle profile.
_SEGMENT_COUNT = 5


def compute_arm_columns(ridges: Sequence[Ridge], disk: Disk) -> dict[str, np.ndarray]:
    """Return the sizes and pitch angles of `Arms.arms`, as numbers in `Disk.unit` and degrees."""
    elongation_error = disk.axis_ratio_error / disk.axis_ratio
    estimates = [measure_ridge_pitch(ridge, elongation_error) for ridge in ridges]
    pitches, errors = np.degrees(np.reshape(estimates, (-1, 2)).T)
    radii = [np.abs(ridge.points) for ridge in ridges]
    return {
        "pitch_angle": pitches,
        "pitch_angle_error": errors,
        "radius_min": np.array([radius.min() for radius in radii]),
        "radius_max": np.array([radius.max() for radius in radii]),
        "length": np.array([np.abs(np.diff(ridge.points)).sum() for ridge in ridges]),
        "width": np.array([ridge.mean_width for ridge in ridges]),
    }


def tabulate_arms(
    ridges: Sequence[Ridge], direction: int, disk: Disk, meta: dict[str, Any]
) -> QTable:
    """Return `Arms.arms`, which has a row for each arm."""
    values = compute_arm_columns(ridges, disk)
    azimuths = [_unwrap_azimuths(ridge.points, direction) for ridge in ridges]
    profiles = np.reshape([_fit_segments(ridge) for ridge in ridges], (-1, _SEGMENT_COUNT, 2))
    columns = {
        "arm": np.arange(1, len(ridges) + 1),
        **{name: values[name] * u.deg for name in ("pitch_angle", "pitch_angle_error")},
        **{name: values[name] * disk.unit for name in ("radius_min", "radius_max")},
        "azimuth_start": [azimuth[0] for azimuth in azimuths] * u.deg,
        "azimuth_end": [azimuth[-1] for azimuth in azimuths] * u.deg,
        **{name: values[name] * disk.unit for name in ("length", "width")},
        "profile_radius": profiles[..., 0] * disk.unit,
        "profile_pitch": np.degrees(profiles[..., 1]) * u.deg,
    }
    return ResultTable(columns, meta=meta)


def tabulate_ridges(
    ridges: Sequence[Ridge], direction: int, disk: Disk, meta: dict[str, Any]
) -> QTable:
    """Return `Arms.ridges`, which has a row for each ridge point."""
    azimuths = [_unwrap_azimuths(ridge.points, direction) for ridge in ridges]
    columns = {
        "arm": np.repeat(np.arange(1, len(ridges) + 1), [len(ridge.points) for ridge in ridges]),
        "radius": np.hstack([[], *(np.abs(ridge.points) for ridge in ridges)]) * disk.unit,
        "azimuth": np.hstack([[], *azimuths]) * u.deg,
        "height": np.hstack([[], *(ridge.heights for ridge in ridges)]),
        "width": np.hstack([[], *(ridge.widths for ridge in ridges)]) * disk.unit,
    }
    return ResultTable(columns, meta=meta)


def tabulate_fourier_modes(radii: u.Quantity, polar: np.ndarray, meta: dict[str, Any]) -> QTable:
    """Return `Arms.fourier`, from a log-polar map."""
    filled = np.nan_to_num(polar)
    mean, modes = filled.mean(axis=1), logpolar.compute_modes(filled)
    columns = {"radius": radii, "mean": mean}
    columns["amplitude"] = np.abs(modes) / np.where(mean > 0, mean, np.nan)[:, None]
    columns["phase"] = np.degrees(np.angle(modes)) % 360 / logpolar.FOURIER_ORDERS * u.deg
    return ResultTable(columns, meta=meta)


def _unwrap_azimuths(points: np.ndarray, direction: int) -> np.ndarray:
    """Return continuous azimuths in degrees, the first of which is from 0 to 360."""
    azimuths = direction * np.degrees(convert_to_log_polar(points).imag)
    return azimuths + (azimuths[0] % 360 - azimuths[0])


def _fit_segments(ridge: Ridge) -> list[tuple[float, float]]:
    """Return the mean radius and the pitch angle of each of a ridge's equal segments."""
    ends, rows = np.linspace(0, len(ridge.points) - 1, _SEGMENT_COUNT + 1)[1:], []
    for end in ends:
        segment = slice(int(end - ends[0] + 1e-6), math.ceil(end) + 1)
        points = ridge.points[segment]
        rows.append((np.abs(points).mean(), fit_spiral(points, ridge.point_weights[segment])[0]))
    return rows


def find_nearest_ridge(ridges: QTable, positions: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the row of ``ridges`` nearest to each position (major + i minor) in the disk plane.

    Also return the distance, which is positive on an arm's outer side, and whether the position
    is alongside the arm rather than beyond one of its ends.
    """
    arm = np.asarray(ridges["arm"])
    points = ridges["radius"].value * np.exp(1j * ridges["azimuth"].to_value(u.rad))
    # The outer side is on the right of an arm that winds counterclockwise.
    normals = [
        np.gradient(line) * (-1j * np.sign(np.angle(line[1:] / line[:-1]).sum()))
        for line in np.split(points, np.flatnonzero(np.diff(arm)) + 1)
    ]
    tree = KDTree(np.column_stack([points.real, points.imag]))
    nearest = tree.query(np.stack([positions.real, positions.imag], axis=-1))[1]
    offsets = (positions - points[nearest]) * np.exp(-1j * np.angle(np.hstack(normals)))[nearest]
    is_end = ((np.diff(arm, prepend=0) != 0) | (np.diff(arm, append=0) != 0))[nearest]
    distances = np.where(is_end, np.copysign(np.abs(offsets), offsets.real), offsets.real)
    return nearest, distances, ~is_end
