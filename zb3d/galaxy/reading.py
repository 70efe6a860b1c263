"""Reading a galaxy's files, and finding its row in a table of corrections."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, cast

from astropy import units as u

from zb3d.exceptions import Zb3dWarning
from zb3d.formats.files import FileLike, get_stem
from zb3d.formats.picture import is_rgb_file
from zb3d.formats.stems import BAND_STEM, GZ3D_STEM
from zb3d.formats.tables.overrides import Overrides
from zb3d.galaxy.inputs import GalaxyInputs, OverridesLike, find_position
from zb3d.maps.cube import Cube
from zb3d.maps.cutout import Cutout
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage
lazy from zb3d.formats.tables.verdicts import read_verdict_table

__all__ = ["find_overrides", "list_ids", "read_arguments"]

_CUTOUT_OPTIONS = ("bands", "zero_points", "psf", "ebv", "clean", "subtract_sky")


def read_arguments(
    segmentation: Any,
    cutout: Any,
    ifu: Any,
    cube: Any,
    maps: Mapping[str, Any] | None,
    pixel_scale: u.Quantity | None,
    **options: Any,
) -> dict[str, Any]:
    """Convert the arguments of `zb3d.Galaxy.read` to those of `zb3d.Galaxy`."""
    cutout_options = {key: options.pop(key) for key in _CUTOUT_OPTIONS if key in options}
    if isinstance(cutout, Cutout) and cutout_options:
        raise ValueError(f"pass {', '.join(cutout_options)} to Cutout.read; cutout is a Cutout")
    if is_rgb_file(cutout):
        center = options.pop("center", None)
        if center is None and pixel_scale is not None:
            center = find_position(options.get("disk"))
        cutout = RGBImage.read(cast("FileLike", cutout), center, pixel_scale)
    elif pixel_scale is not None:
        raise ValueError(f"pixel_scale={pixel_scale} requires a JPEG or PNG file as cutout")
    if not isinstance(segmentation, SegmentationMap | None):
        segmentation = SegmentationMap.read(segmentation)
    if not isinstance(cutout, Cutout | RGBImage | None):
        cutout = Cutout.read(cutout, **cutout_options)
    return options | {
        "segmentation": segmentation,
        "cutout": cutout,
        "ifu": None if ifu is None else IFUMaps.read(ifu),
        "cube": None if cube is None else Cube.read(cube),
        "maps": {name: _read_map(source, name) for name, source in (maps or {}).items()},
    }


def _read_map(source: Any, name: str | None = None) -> SkyMap:
    if isinstance(source, tuple | list) and len(source) == 2:
        return SkyMap(_read_map(source[0], name), uncertainty=_read_map(source[1], name))
    if isinstance(source, str | os.PathLike) or hasattr(source, "readinto"):
        return SkyMap.read(source, name=name)
    return source if isinstance(source, SkyMap) else SkyMap(source)


def list_ids(inputs: GalaxyInputs) -> list[str]:
    """Return the galaxy's id, and then the others that a batch could derive from its files."""
    if inputs.id:
        return [inputs.id]
    images = (image for image in (inputs.segmentation, inputs.cutout) if image is not None)
    sources = (i.source if isinstance(i, RGBImage) else i.metadata.source for i in images)
    stems = [get_stem((source or "the galaxy").partition(", ")[0]) for source in sources]
    matches = (pattern.fullmatch(stem) for stem in stems for pattern in (BAND_STEM, GZ3D_STEM))
    return list(dict.fromkeys([*stems, *(match[1] for match in matches if match)]))


def find_overrides(source: OverridesLike, ids: list[str]) -> Overrides:
    """Return the corrections in ``source``; for a table, those of the first of ``ids`` in it."""
    if isinstance(source, Overrides):
        return source
    if isinstance(source, Mapping) and isinstance(source.get("id", ""), str):  # one row
        return Overrides.from_cells({key: cell for key, cell in source.items() if key != "id"})
    table = read_verdict_table(source)
    for galaxy_id in ids:
        if galaxy_id in table.overrides:
            return table.overrides[galaxy_id]
    message = (
        f"no correction is applied, because {table.name} has no row for "
        f"{' or '.join(map(repr, ids))}; if the galaxy has another id there, pass `id` (--id)"
    )
    warnings.warn(message, Zb3dWarning, skip_file_prefixes=(os.path.dirname(__file__),))  # noqa: PTH120
    return Overrides()
