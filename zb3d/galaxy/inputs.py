"""The arguments of `zb3d.Galaxy`, as a frozen value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.formats.files import PathLike
from zb3d.formats.tables.geometry import COLUMNS, RowLike, read_row
from zb3d.formats.tables.overrides import Overrides
from zb3d.maps.cube import Cube
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.exclusions import RegionLike
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage
lazy from zb3d.formats.tables.catalog import TableLike

__all__ = [
    "ALIGNMENT_MODES",
    "CatalogRow",
    "GalaxyInputs",
    "OverridesLike",
    "find_position",
    "read_disk_values",
    "read_user_disk_values",
]

#: One galaxy's corrections or their cells, or a table of many galaxies' corrections.
type OverridesLike = Overrides | Mapping[str, Any] | TableLike

ALIGNMENT_MODES = ("check", "fix", "skip")
#: Each disk parameter that has no effect without another, and that other parameter.
_REQUIRED_PARTNERS = frozendict(
    ra="dec", dec="ra", axis_ratio="position_angle", position_angle="axis_ratio"
)


class CatalogRow(frozendict[str, float]):
    """A catalogue's values for one galaxy. As ``disk``, a `dict` holds user-supplied values."""

    __slots__ = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class GalaxyInputs:
    """The arguments of `zb3d.Galaxy`, which documents them."""

    segmentation: SegmentationMap | None
    cutout: Cutout | RGBImage | None
    ifu: IFUMaps | None
    cube: Cube | None
    maps: Mapping[str, SkyMap]
    disk: Disk | RowLike | None
    center: SkyCoord | None
    redshift: float | None
    threshold: Mapping[str, Any]
    exclude: RegionLike | None
    overrides: Overrides
    alignment: str
    measure_disk: bool
    weights: PathLike | None
    device: str | None
    id: str | None

    def __post_init__(self) -> None:
        if self.alignment not in ALIGNMENT_MODES:
            raise ValueError(f"alignment must be one of {ALIGNMENT_MODES}, got {self.alignment!r}")
        if not isinstance(self.threshold, Mapping):
            raise TypeError(
                f"threshold must be a dict such as {{'percentile': 80}}, got {self.threshold!r}"
            )


def find_position(disk: Disk | RowLike | None) -> SkyCoord | None:
    """Return the center of a `Disk`, or the position in a catalogue row, or None."""
    if isinstance(disk, Disk):
        return disk.center
    values = {} if disk is None else read_disk_values(disk)
    has_position = "ra" in values and "dec" in values
    return SkyCoord(values["ra"], values["dec"], unit=u.deg) if has_position else None


def read_disk_values(row: RowLike) -> dict[str, float]:
    """Return a row's valid disk parameters. ``axis_ratio`` needs ``position_angle``, unless 1."""
    values = {key: value for key, value in read_row(row).items() if not math.isnan(value)}
    if "position_angle" not in values and values.get("axis_ratio") != 1:
        values.pop("axis_ratio", None)
    return values


def read_user_disk_values(disk: dict[str, Any]) -> dict[str, float]:
    """Return `read_disk_values`, or raise `ValueError` if a parameter would be ignored.

    A key whose value is blank, as in a catalogue's row, discards its partner without an error.
    """
    supplied = read_row(disk)
    if disk and not supplied:
        raise ValueError(f"disk must have keys among {list(COLUMNS)}, got {list(disk)}")
    values = read_disk_values(disk)
    for name, partner in _REQUIRED_PARTNERS.items():
        if math.isnan(value := supplied.get(name, math.nan)) or (name, value) == ("axis_ratio", 1):
            continue
        if partner not in supplied:
            raise ValueError(f"disk must have {partner} together with {name}, got {disk}")
        if partner not in values:
            values.pop(name, None)
    return values
