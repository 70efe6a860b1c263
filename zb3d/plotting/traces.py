"""The measured arms, bar and rings as polylines, for `plot_overlay` and for reports."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.flags import Flag
from zb3d.geometry.grid import Grid
from zb3d.maps.disk import Disk

__all__ = ["TRACE_STYLES", "Trace", "TraceStyle", "compute_traces"]


class TraceStyle(NamedTuple):
    """The appearance of one kind of trace."""

    color: str
    label: str
    is_dotted: bool = False


#: Lighter than the masks' colours, so that a trace is visible on its mask. report.css repeats them.
TRACE_STYLES = frozendict(
    arm=TraceStyle("#ff9cf5", "traced arm"),
    spiral=TraceStyle("#b8ff6b", "mean pitch", is_dotted=True),
    bar=TraceStyle("#ff9440", "bar's ends"),
    ring=TraceStyle("#8ff3ff", "fitted ring"),
)
#: The number of points of an ellipse or a spiral.
_POINT_COUNT = 73
#: A spiral is clipped to its arm's range of radii, extended by this factor at each end.
_SPIRAL_RADIUS_MARGIN = 1.15
#: The half-length of the mark across each end of a bar, as a fraction of the bar's length.
_BAR_MARK_FRACTION = 0.12


class Trace(NamedTuple):
    """One polyline."""

    #: A key of `TRACE_STYLES`.
    kind: str
    #: Zero-based pixel coordinates, as rows x and y.
    points: np.ndarray


def compute_traces(
    grid: Grid, disk: Disk, arms: Arms | None, bar: Bar | None, rings: QTable | None
) -> list[Trace]:
    """Return the polylines, on ``grid``, of the features that were measured with ``disk``.

    Each arm has its ridge, and a logarithmic spiral of the galaxy's pitch angle through the ridge's
    midpoint. The two are parallel if that pitch angle describes the arm.
    """
    curves = [] if arms is None else list(_generate_arm_curves(arms))
    if bar is not None:
        curves += [("bar", mark) for mark in _compute_bar_marks(bar, disk)]
    for ring in () if rings is None else rings:
        phases = np.linspace(0, math.tau, _POINT_COUNT)
        ellipse = np.cos(phases) + 1j * float(ring["axis_ratio"]) * np.sin(phases)
        offsets = _deproject_offsets(ring["radius"].value * ellipse, ring["position_angle"], disk)
        curves.append(("ring", offsets))
    traces = (Trace(kind, np.array(disk.to_pixels(grid, z.real, z.imag))) for kind, z in curves)
    return [trace for trace in traces if trace.points.size and np.isfinite(trace.points).all()]


def _generate_arm_curves(arms: Arms) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each arm's ridge and spiral in the disk plane, as major + 1j * minor."""
    slope = math.tan(arms.pitch_angle.to_value(u.rad)) * (1 if arms.winding == "Z" else -1)
    for number in range(1, arms.n_arms + 1):
        is_in_arm = np.asarray(arms.ridges["arm"]) == number
        radii = arms.ridges["radius"].value[is_in_arm]
        azimuths = arms.ridges["azimuth"].to_value(u.rad)[is_in_arm]
        yield "arm", radii * np.exp(1j * azimuths)
        angles = np.linspace(azimuths.min(), azimuths.max(), _POINT_COUNT)
        log_radii = np.log(radii).mean() + slope * (angles - azimuths.mean())
        limits = np.log([radii.min() / _SPIRAL_RADIUS_MARGIN, radii.max() * _SPIRAL_RADIUS_MARGIN])
        is_in_range = (limits[0] < log_radii) & (log_radii < limits[1])
        yield "spiral", np.exp((log_radii + 1j * angles)[is_in_range])


def _compute_bar_marks(bar: Bar, disk: Disk) -> list[np.ndarray]:
    """Return a segment across each end of a bar, in the disk plane."""
    if Flag.NO_BAR in bar.flags:
        return []
    center = 0j
    if Flag.OFF_CENTER in bar.flags and len(bar.outline):
        center = complex(*disk.from_pixels(bar.grid, *bar.outline.mean(axis=0)))
    mark = bar.length.value * (0.5 + 1j * _BAR_MARK_FRACTION * np.array([-1, 1]))
    offsets = _deproject_offsets(mark, bar.position_angle, disk)
    return [center + offsets, center - offsets]


def _deproject_offsets(offsets: np.ndarray, position_angle: u.Quantity, disk: Disk) -> np.ndarray:
    """Convert complex offsets on the sky, whose real axis is at ``position_angle``, to the disk."""
    rotated = offsets * np.exp(1j * (position_angle - disk.position_angle).to_value(u.rad))
    return rotated.real + 1j * rotated.imag / disk.axis_ratio
