"""The fit of a rotating thin disk to a velocity field, and its result."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from astropy import constants
from astropy import units as u
from astropy.table import QTable
lazy from matplotlib.figure import Figure

from zb3d.analysis.kinematics.annuli import VELOCITY_COLUMNS, measure_annuli
from zb3d.analysis.kinematics.field import VELOCITY_UNIT, VelocityField
from zb3d.analysis.kinematics.model import CENTER, SYSTEMIC
from zb3d.analysis.kinematics.orientation import (
    Orientation,
    choose_elongation,
    combine_angles,
    compute_misalignment,
    is_misaligned,
)
from zb3d.analysis.kinematics.residuals import ModelMaps, build_velocity_map
from zb3d.analysis.kinematics.solver import (
    ELONGATION_RANGE,
    Solution,
    fit_disk,
    refit_at_elongation,
)
from zb3d.analysis.statistics.pixels import build_provenance
from zb3d.analysis.statistics.results import Record, ResultTable
from zb3d.flags import Flag
from zb3d.geometry.disk_shape import DiskShape
from zb3d.geometry.grid import vector_to_radec
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.masks import Masks
lazy from zb3d.plotting import plot_rotation_curve

__all__ = ["RotationCurve", "fit_rotation_curve"]

#: The minimum numbers of samples and of independent measurements. The smallest model has 10
#: parameters, of which priors constrain 6.
_MIN_SAMPLE_COUNT, _MIN_INDEPENDENT_COUNT = 15, 8
#: The maximum length of the mean unit vector from the center to the pixels: a sector of 75 degrees.
_MAX_MEAN_DIRECTION = 0.93
#: The minimum chi-squared of the rotation; noise exceeds it in under 0.1% of fits of 10 parameters.
_MIN_ROTATION_CHI_SQUARED = 30.0
#: The intrinsic scatter over the RMS of the rotation: a field is disturbed above the first ratio,
#: and is not rotating above the second. Streaming of 10 km/s at 150 km/s gives about 0.1.
_MAX_REGULAR_SCATTER, _MAX_ROTATING_SCATTER = 0.3, 1.0
#: A field is also disturbed if its center is this fraction of its radius from the photometric one.
_MAX_CENTER_OFFSET = 0.25
#: The initial -ln(cos i) for a disk of unknown shape: an inclination of 45 degrees.
_INITIAL_ELONGATION = 0.35
#: For each velocity convention, the sign s in the rest-frame factor 1 / (1 + s v_sys / c).
_CONVENTION_SIGNS = frozendict(optical=1, radio=-1, rest=0)
_NAN_ANGLE, _NAN_VELOCITY = math.nan * u.deg, math.nan * VELOCITY_UNIT


@dataclass(frozen=True, kw_only=True)
class RotationCurve(Record):
    """The result of `fit_rotation_curve`. Every number is NaN if no rotation was measured."""

    #: In the frame and the convention of the map.
    systemic_velocity: u.Quantity = field(default_factory=_NAN_VELOCITY.copy)
    systemic_velocity_error: u.Quantity = field(default_factory=_NAN_VELOCITY.copy)
    #: Of the receding side, east of north, from the velocity field alone.
    position_angle: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    position_angle_error: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    #: The inclination of the curve: the kinematic and photometric ones, combined by their errors.
    inclination: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    inclination_error: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    #: From the velocity field alone.
    kinematic_inclination: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    kinematic_inclination_error: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    #: The kinematic minus the photometric position angle, from -90 to 90 degrees.
    misalignment: u.Quantity = field(default_factory=_NAN_ANGLE.copy)
    #: The distance from the photometric to the kinematic center, and each coordinate's error.
    center_offset: u.Quantity
    center_error: u.Quantity
    #: The rotation velocity averaged over the outer half of the annuli.
    outer_velocity: u.Quantity = field(default_factory=_NAN_VELOCITY.copy)
    outer_velocity_error: u.Quantity = field(default_factory=_NAN_VELOCITY.copy)
    #: The standard deviation of the residual in excess of the map's errors.
    scatter: u.Quantity = field(default_factory=_NAN_VELOCITY.copy)
    flags: tuple[str, ...]
    #: The model's geometry: the kinematic center, `position_angle` modulo 180, and `inclination`.
    disk: Disk = field(repr=False)
    #: The input disk, with both its position angle and its inclination combined with the kinematic
    #: ones. It is the input disk itself if the field is misaligned, disturbed or not rotating.
    combined_disk: Disk = field(repr=False)
    #: The rotation ``velocity`` and the non-circular terms at each ``radius``.
    table: QTable = field(repr=False)
    #: The map that was fitted.
    velocity: SkyMap = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    _maps: ModelMaps | None = field(default=None, repr=False)

    def _build_empty_map(self, suffix: str) -> SkyMap:
        return build_velocity_map(self.velocity, np.full(self.velocity.shape, np.nan), suffix)

    @cached_property
    def model(self) -> SkyMap:
        """The model's line-of-sight velocity, smeared and binned as the data are."""
        return self._maps.build_model() if self._maps else self._build_empty_map("model")

    @cached_property
    def residual(self) -> SkyMap:
        """The data minus the model, positive away from the observer."""
        return self._maps.build_residual() if self._maps else self._build_empty_map("residual")

    @cached_property
    def streaming(self) -> SkyMap:
        """The residual as a tangential velocity in the disk, positive where rotation is faster.

        It is `residual` / (sin(i) cos(azimuth)), with weights of cos(azimuth)**2 over the variance.
        Compare regions in this map: `residual` changes sign across the minor axis, so streaming
        cancels in its mean over two arms.
        """
        return self._maps.build_streaming() if self._maps else self._build_empty_map("streaming")

    def variants(self) -> list[SkyMap]:
        """Return `streaming` for independent one-sigma changes of the model's geometry.

        Returns
        -------
        maps : list of `zb3d.SkyMap`
            Five maps, or none if no rotation was measured. The changes in a measurement, added in
            quadrature, are its error from the center, orientation and systemic velocity, beyond
            the noise that its own error already includes.
        """
        return list(self._maps.variants) if self._maps else []

    def _observe_streaming(self, speed: np.ndarray) -> SkyMap:
        assert self._maps is not None
        return self._maps.observe_streaming(speed)

    def plot(self, masks: Masks | None = None, *, figure: Figure | None = None) -> Figure:
        """Plot the velocity field, the model, the residual and the rotation curve.

        Parameters
        ----------
        masks : `zb3d.Masks`, optional
            Outline these arms and this bar on the residual.
        figure : `~matplotlib.figure.Figure`, optional
            Where to plot. By default, in a new figure.

        Returns
        -------
        figure : `~matplotlib.figure.Figure`
            The four panels.
        """
        return plot_rotation_curve(self, masks, figure=figure)


def fit_rotation_curve(
    velocity: MapLike, disk: Disk, *, convention: str | None = None
) -> RotationCurve:
    """Fit a rotating thin disk to a map of gas or stellar velocity.

    The center, systemic velocity, position angle, inclination and rotation curve are fitted
    together. The model is smeared by the map's ``psf``, with its ``weights`` as the flux. Outliers
    are down-weighted, and each bin or beam counts once.

    Parameters
    ----------
    velocity : `zb3d.SkyMap`
        Line-of-sight velocities, positive when receding. Values without a unit are in km/s.
    disk : `zb3d.Disk`
        The photometric geometry. Only its center is used if it is a circle without an error.
    convention : {"optical", "radio", "rest"}, optional
        Of a map that includes the systemic velocity; it converts the curve to the rest frame. By
        default that of the map's survey, or else "rest", which applies no correction.

    Returns
    -------
    rotation : `~zb3d.analysis.RotationCurve`
        Its ``disk``, ``systemic_velocity``, ``table``, ``model``, ``residual`` and ``streaming``.
        With the flag "no_rotation" or "too_few_pixels", its numbers are NaN.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, axis_ratio=0.6, position_angle=40)
    >>> rotation = zb3d.fit_rotation_curve(galaxy.ifu["gas_velocity"], galaxy.disk)
    >>> round(rotation.position_angle.value, -1).item(), rotation.flags
    (40.0, ())
    """
    skymap = _convert_velocity_map(velocity)
    convention = convention or skymap.metadata.velocity_convention
    if convention not in _CONVENTION_SIGNS:
        raise ValueError(f"convention must be in {tuple(_CONVENTION_SIGNS)}, got {convention!r}")
    if not _has_coverage(skymap, disk):
        return _build_failure(skymap, disk, Flag.TOO_FEW_PIXELS)
    velocity_field = VelocityField(skymap, disk)
    independence = velocity_field.samples.independence
    if independence.size < _MIN_SAMPLE_COUNT or independence.sum() < _MIN_INDEPENDENT_COUNT:
        return _build_failure(skymap, disk, Flag.TOO_FEW_PIXELS)
    try:
        elongation = Orientation.from_disk(disk).elongation.value or _INITIAL_ELONGATION
        solution = fit_disk(velocity_field, elongation)
        if not _has_rotation(velocity_field, solution):
            return _build_failure(skymap, disk, Flag.NO_ROTATION)
        return _build_result(velocity_field, disk, solution, convention)
    except np.linalg.LinAlgError:  # The pixels' layout leaves a parameter undetermined.
        return _build_failure(skymap, disk, Flag.TOO_FEW_PIXELS)


def _convert_velocity_map(velocity: MapLike) -> SkyMap:
    skymap = velocity if isinstance(velocity, SkyMap) else SkyMap(velocity)
    if skymap.unit == u.one:
        return SkyMap(skymap, unit=VELOCITY_UNIT, meta=skymap.meta)
    if not skymap.unit.is_equivalent(VELOCITY_UNIT):
        source = skymap.metadata.source or skymap.name
        raise ValueError(f"{source}: velocity must have a unit of speed, got '{skymap.unit}'")
    return skymap


def _has_coverage(skymap: SkyMap, disk: Disk) -> bool:
    """Return whether there are enough valid pixels, over a wide enough angle around the center."""
    (rows, columns), (x, y) = np.nonzero(~skymap.mask), disk.center_on(skymap.grid)
    if rows.size < _MIN_SAMPLE_COUNT or not math.isfinite(x + y):
        return False
    return bool(abs(np.sign(columns - x + 1j * (rows - y)).mean()) < _MAX_MEAN_DIRECTION)


def _compute_rotation_rms(velocity_field: VelocityField, solution: Solution) -> float:
    """Return the weighted standard deviation of the model over the samples."""
    model = velocity_field.samples.velocity - solution.residuals
    return math.sqrt(np.cov(model, aweights=solution.weights, ddof=0))


def _has_rotation(velocity_field: VelocityField, solution: Solution) -> bool:
    rms = _compute_rotation_rms(velocity_field, solution)
    is_significant = rms**2 * solution.weights.sum() > _MIN_ROTATION_CHI_SQUARED
    return is_significant and solution.scatter < _MAX_ROTATING_SCATTER * rms


def _is_disturbed(velocity_field: VelocityField, solution: Solution) -> bool:
    max_scatter = _MAX_REGULAR_SCATTER * _compute_rotation_rms(velocity_field, solution)
    max_offset = _MAX_CENTER_OFFSET * solution.model.knots[-1]
    offset = math.hypot(*solution.model.parameters[CENTER])
    return solution.scatter > max_scatter or offset > max_offset


def _build_failure(skymap: SkyMap, disk: Disk, flag: Flag) -> RotationCurve:
    meta = build_provenance(skymap, None, disk, flags=[*skymap.metadata.flags, str(flag)])
    columns = dict.fromkeys(("radius", "n_independent", *VELOCITY_COLUMNS), np.empty(0))
    return RotationCurve(
        center_offset=math.nan * disk.unit,
        center_error=math.nan * disk.unit,
        flags=tuple(meta["flags"]),
        disk=disk,
        combined_disk=disk,
        table=_build_table(columns, disk, 1.0, meta),
        velocity=skymap,
        meta=meta,
    )


def _build_table(
    columns: dict[str, np.ndarray], disk: Disk, doppler_factor: float, meta: dict[str, Any]
) -> QTable:
    velocities = {name: columns[name] / doppler_factor * VELOCITY_UNIT for name in VELOCITY_COLUMNS}
    counts = {"n_independent": columns["n_independent"]}
    return ResultTable({"radius": columns["radius"] * disk.unit} | velocities | counts, meta=meta)


def _apply_orientation(disk: Disk, orientation: Orientation) -> Disk:
    """Return ``disk`` with an orientation. It stays a circle if the inclination is unknown."""
    if math.isfinite(orientation.elongation.error):
        return disk._replace_shape(orientation.to_shape(), "kinematic")
    shape = DiskShape(1, math.degrees(orientation.angle.value) % 180, 0)
    return disk._replace_shape(shape, "kinematic", Flag.ASSUMED_CIRCULAR)


def _move_center(disk: Disk, skymap: SkyMap, north: float, east: float) -> Disk:
    """Return ``disk`` with its center offset on the sky, and with its origin and errors."""
    center = disk._replace_shape(DiskShape(1, 0, 0), "").to_pixels(skymap.grid, north, east)
    if disk.on_sky:
        center = vector_to_radec(skymap.grid.pixel_to_vector(*center))
    point = float(center[0]), float(center[1])
    return Disk._from_parameters(disk._parameters._replace(center=point))


def _average_outer_annuli(table: QTable) -> list[u.Quantity]:
    """Return the outer curve's weighted mean, and its error if the annuli are fully correlated."""
    outer = table[np.isfinite(table["velocity"])]
    outer = outer[len(outer) // 2 :]
    if not len(outer):
        return [_NAN_VELOCITY.copy(), _NAN_VELOCITY.copy()]
    weights = outer["velocity_error"].value ** -2
    return [np.average(outer[name], weights=weights) for name in ("velocity", "velocity_error")]


def _build_result(
    velocity_field: VelocityField, disk: Disk, free_solution: Solution, convention: str
) -> RotationCurve:
    """Adopt an inclination, refit the other parameters at it, and tabulate the curve."""
    skymap = velocity_field.skymap
    kinematic, photometric = Orientation.from_solution(free_solution), Orientation.from_disk(disk)
    elongation = choose_elongation(kinematic, photometric)
    conditions = {
        Flag.INCLINATION_ASSUMED: elongation is None,
        Flag.KINEMATICS_MISALIGNED: is_misaligned(kinematic, photometric),
        Flag.KINEMATICS_DISTURBED: _is_disturbed(velocity_field, free_solution),
        Flag.SEEING_UNKNOWN: not velocity_field.has_beam,
    }
    flags = [*skymap.metadata.flags, *(str(flag) for flag, is_set in conditions.items() if is_set)]
    elongation = elongation or photometric.elongation
    has_inclination = math.isfinite(elongation.error) and elongation.value > ELONGATION_RANGE[0]
    solution, adopted = free_solution, kinematic._replace(elongation=elongation)
    if has_inclination:
        solution = refit_at_elongation(velocity_field, free_solution, *elongation)
        adopted = adopted._replace(angle=Orientation.from_solution(solution).angle)
    parameters, errors = solution.model.parameters, np.sqrt(np.diag(solution.covariance))
    fitted_disk = _move_center(_apply_orientation(disk, adopted), skymap, *parameters[CENTER])
    combined_disk = disk
    if not (conditions[Flag.KINEMATICS_MISALIGNED] or conditions[Flag.KINEMATICS_DISTURBED]):
        angle = combine_angles(adopted, photometric)
        combined_disk = _apply_orientation(disk, adopted._replace(angle=angle))
    sin_inclination = solution.model.sin_inclination if has_inclination else math.nan
    redshift = parameters[SYSTEMIC] / constants.c.to_value(VELOCITY_UNIT)
    doppler_factor = 1 + _CONVENTION_SIGNS[convention] * redshift
    meta = build_provenance(skymap, None, fitted_disk, convention=convention, flags=flags)
    columns = measure_annuli(velocity_field, solution, sin_inclination)
    table = _build_table(columns, disk, doppler_factor, meta)
    inclination = tuple(adopted.compute_inclination()) if has_inclination else (math.nan, math.nan)
    kinematic_inclination = kinematic.compute_inclination()
    misalignment = compute_misalignment(adopted, photometric) if disk.axis_ratio < 1 else math.nan
    outer_velocity, outer_velocity_error = _average_outer_annuli(table)
    return RotationCurve(
        systemic_velocity=parameters[SYSTEMIC] * VELOCITY_UNIT,
        systemic_velocity_error=errors[SYSTEMIC] * VELOCITY_UNIT,
        position_angle=math.degrees(adopted.angle.value) % 360 * u.deg,
        position_angle_error=math.degrees(adopted.angle.error) * u.deg,
        inclination=inclination[0] * u.deg,
        inclination_error=inclination[1] * u.deg,
        kinematic_inclination=kinematic_inclination.value * u.deg,
        kinematic_inclination_error=kinematic_inclination.error * u.deg,
        misalignment=math.degrees(misalignment) * u.deg,
        center_offset=math.hypot(*parameters[CENTER]) * disk.unit,
        center_error=math.hypot(*errors[CENTER]) / math.sqrt(2) * disk.unit,
        outer_velocity=outer_velocity,
        outer_velocity_error=outer_velocity_error,
        scatter=solution.scatter * VELOCITY_UNIT,
        flags=tuple(meta["flags"]),
        disk=fitted_disk,
        combined_disk=combined_disk,
        table=table,
        velocity=skymap,
        meta=meta,
        _maps=ModelMaps(velocity_field, solution, sin_inclination * doppler_factor),
    )
