"""A galaxy's velocity fields: their fits, the choice between them, and the disk's orientation."""

from contextlib import suppress
from dataclasses import replace

from zb3d.analysis.kinematics.rotation import RotationCurve, fit_rotation_curve
from zb3d.analysis.kinematics.subtraction import (
    REJECTION_FLAGS,
    TracerLike,
    is_dispersion_fit,
    is_velocity_field,
)
from zb3d.exceptions import MeasurementError
from zb3d.flags import Flag
from zb3d.galaxy.quantities import get_quantity
from zb3d.galaxy.state import GalaxyState

__all__ = [
    "apply_kinematic_orientation",
    "get_rotation",
    "get_tracer",
    "list_velocity_names",
    "select_velocity_name",
]

#: The IFU velocity fields by preference. Gas is colder than stars, so its orbits are more circular.
IFU_VELOCITY_NAMES = ("gas_velocity", "stellar_velocity")


def list_velocity_names(state: GalaxyState) -> list[str]:
    """Return the names of the velocity fields: those in ``maps``, and then the IFU's."""
    names = [name for name, skymap in state.maps.items() if is_velocity_field(skymap)]
    ifu_names = [name for name in IFU_VELOCITY_NAMES if state.ifu is not None and name in state.ifu]
    return list(dict.fromkeys(names + ifu_names))


def get_rotation(state: GalaxyState, name: str) -> RotationCurve:
    """Return the cached fit of the named map. Its prior is the photometric disk."""
    return state.get_or_compute(
        ("rotation", name),
        lambda: fit_rotation_curve(get_quantity(state, name), state.photometric_disk),
    )


def get_tracer(state: GalaxyState, name: str, *, subtract_rotation: bool = True) -> TracerLike:
    """Return the argument of a comparison: a velocity field's cached fit, or else the named map."""
    skymap = get_quantity(state, name)
    return get_rotation(state, name) if subtract_rotation and is_velocity_field(skymap) else skymap


def _list_rejection_flags(rotation: RotationCurve) -> list[str]:
    return [flag for flag in rotation.flags if flag in REJECTION_FLAGS]


def _fit_candidates(state: GalaxyState) -> dict[str, RotationCurve]:
    """Fit the velocity fields in order of preference, up to the first regular one."""
    rotations = {}
    for name in list_velocity_names(state):
        # A corrupt or unregistered map raises again when it is requested by name.
        with suppress(ArithmeticError, LookupError, ValueError):
            if not is_dispersion_fit(rotation := get_rotation(state, name)):
                rotations[name] = rotation
                if not _list_rejection_flags(rotation):
                    break
    return rotations


def select_velocity_name(state: GalaxyState) -> str:
    """Return the first regular velocity field, or else the first rotating one, or the first."""
    if not (names := list_velocity_names(state)):
        raise MeasurementError(
            f"{state.id} has no velocity field: pass ifu, or a map in km/s in maps"
        )
    ranks = {
        name: (bool(_list_rejection_flags(rotation)), not len(rotation.table))
        for name, rotation in _fit_candidates(state).items()
    }
    return min(ranks, key=ranks.__getitem__, default=names[0])


def apply_kinematic_orientation(state: GalaxyState) -> GalaxyState:
    """Return the state with its disk oriented by the best velocity field, if that is regular."""
    if not (rotations := _fit_candidates(state)):
        return state
    best = rotations[best_name := select_velocity_name(state)]
    flags = [flag for flag in best.flags if flag in (*REJECTION_FLAGS, Flag.INCLINATION_ASSUMED)]
    for name in [name for name in rotations if name != best_name]:
        flags += ["_".join([*name.split(), f]) for f in _list_rejection_flags(rotations[name])]
    disk = best.combined_disk
    oriented = replace(
        state, disk=disk, masks=state.masks.with_disk(disk), kinematic_flags=tuple(flags)
    )
    oriented._cache.update({("rotation", name): fit for name, fit in rotations.items()})
    return oriented
