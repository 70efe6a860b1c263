"""The subtraction of a disk's rotation from a velocity map, before its regions are compared."""

import re
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from astropy import units as u

from zb3d.analysis.kinematics.field import VELOCITY_UNIT
from zb3d.analysis.kinematics.rotation import RotationCurve, fit_rotation_curve
from zb3d.analysis.statistics.pixels import convert_to_skymap
from zb3d.flags import Flag
from zb3d.maps.disk import Disk
from zb3d.maps.metadata import MapKind
from zb3d.maps.skymap import MapLike, SkyMap

__all__ = [
    "REJECTION_FLAGS",
    "Tracer",
    "TracerLike",
    "has_dispersion_range",
    "is_dispersion_fit",
    "is_velocity_field",
    "prepare_tracer",
]

#: A map, or the fit of a velocity map, which is then not repeated.
type TracerLike = MapLike | RotationCurve

#: The flags of a fit whose orientation is not that of a regular disk.
REJECTION_FLAGS = (
    Flag.NO_ROTATION,
    Flag.TOO_FEW_PIXELS,
    Flag.KINEMATICS_DISTURBED,
    Flag.KINEMATICS_MISALIGNED,
)
#: The conventional names of line widths, in a map's name or its file's.
_DISPERSION_NAME = re.compile(r"sigma|disp|fwhm|width|mom(ent)?[-_ .]?2(?!\d)", re.IGNORECASE)
#: A dispersion is non-negative above this percentile, which allows for failed line fits,
_DISPERSION_PERCENTILE = 2
#: and its median in km/s is below that of the most massive galaxies.
_MAX_MEDIAN_DISPERSION = 400.0


class Tracer(NamedTuple):
    """The map that a comparison measures, and the rotation that was subtracted from it, if any."""

    skymap: SkyMap
    rotation: RotationCurve | None = None

    def build_variants(self) -> list[SkyMap]:
        """Return `skymap` for independent one-sigma changes of the rotation model."""
        variants = [] if self.rotation is None else self.rotation.variants()
        return [variant.to(self.skymap.unit) for variant in variants]

    def describe_rotation(self) -> dict[str, str]:
        """Return the entry of a result's ``meta`` that states the sign convention."""
        convention = "subtracted; positive streaming is faster rotation in the disk plane"
        return {} if self.rotation is None else {"rotation": convention}


def _has_speed_unit(skymap: SkyMap) -> bool:
    return skymap.kind == MapKind.VELOCITY and skymap.unit.is_equivalent((VELOCITY_UNIT, u.one))


def is_velocity_field(skymap: SkyMap) -> bool:
    """Return whether a map is a speed that is not labelled as a dispersion or a residual."""
    if not _has_speed_unit(skymap) or skymap.metadata.is_rotation_free:
        return False
    names = f"{skymap.name} {PurePath(skymap.metadata.source or '').name}"
    return not (_DISPERSION_NAME.search(names) and has_dispersion_range(skymap))


def has_dispersion_range(skymap: SkyMap) -> bool:
    """Return whether a map's values are possible for a velocity dispersion."""
    if not _has_speed_unit(skymap) or skymap.mask.all():
        return False
    lowest, median = np.percentile(skymap.data[~skymap.mask], [_DISPERSION_PERCENTILE, 50])
    scale = 1 if skymap.unit == u.one else skymap.unit.to(VELOCITY_UNIT)
    return bool(lowest >= 0 and median * scale < _MAX_MEDIAN_DISPERSION)


def is_dispersion_fit(rotation: RotationCurve) -> bool:
    """Return whether the fitted map is an unlabelled dispersion, with no regular rotation."""
    is_rejected = any(flag in rotation.flags for flag in REJECTION_FLAGS)
    return is_rejected and has_dispersion_range(rotation.velocity)


def prepare_tracer(data: TracerLike, disk: Disk, *, subtract_rotation: bool = True) -> Tracer:
    """Return the streaming map of a rotating velocity field, and any other map preprocessed."""
    rotation = data if isinstance(data, RotationCurve) else None
    skymap = convert_to_skymap(data, disk) if rotation is None else rotation.velocity
    if not (
        subtract_rotation and isinstance(disk, Disk) and (rotation or is_velocity_field(skymap))
    ):
        return Tracer(skymap)
    rotation = rotation or fit_rotation_curve(skymap, disk)
    if is_dispersion_fit(rotation):
        return Tracer(skymap)
    flags = {"flags": list(rotation.flags)}
    if Flag.NO_ROTATION in rotation.flags:
        return Tracer(skymap._replace_attributes(_meta=skymap.meta | flags))
    streaming = rotation.streaming.to(rotation.velocity.unit)
    return Tracer(streaming._replace_attributes(_meta=streaming.meta | flags), rotation)
