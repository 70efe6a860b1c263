"""Reading of a galaxy's bands from one or more files."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zb3d.exceptions import FormatError, Zb3dWarning, attribute_errors_to_file
from zb3d.formats.files import get_source_name
from zb3d.formats.fits import image, stored_map
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.surveys import legacy
from zb3d.geometry.grid import Grid
from zb3d.imaging.padding import find_padding
from zb3d.maps.skymap import SkyMap

__all__ = ["read_bands"]

#: Maps by band name, and the survey's bit mask if there is one.
type _Bands = tuple[dict[str, SkyMap], np.ndarray | None]
#: Pixel scales that differ by less than this many arcsec are equal, up to rounding in headers.
_SCALE_TOLERANCE = 1e-4


def read_bands(source: Any, bands: Sequence[str] | None, hdu: int | str | None) -> _Bands:
    """Read the arguments of `zb3d.Cutout.read`. The bit mask is None for several files."""
    if isinstance(source, Mapping):
        bands, source = list(source), list(source.values())
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if isinstance(bands, str) and ("," in bands or " " in bands):
        bands = bands.replace(",", " ").split()
    if len(sources) == 1:
        return _read_file(sources[0], bands, hdu)
    if not sources or (bands is not None and len(bands) != len(sources)):
        raise ValueError(f"source must have one file per band of {bands}, got {len(sources)} files")
    maps: dict[str, SkyMap] = {}
    for index, file in enumerate(sources):
        file_maps, _ = _read_file(file, None if bands is None else [bands[index]], hdu)
        if duplicates := sorted(set(maps) & set(file_maps)):
            raise FormatError(
                f"{maps[duplicates[0]].metadata.source} and {get_source_name(file)} are both band "
                f"{duplicates[0]!r}; specify each file's band with `bands`"
            )
        maps |= file_maps
    return maps, None


def _read_file(source: Any, bands: Sequence[str] | None, hdu: int | str | None) -> _Bands:
    if isinstance(source, SkyMap):
        return {(bands[0] if bands else source.name).lower(): source}, None
    file, maskbits = FitsFile(source), None
    with attribute_errors_to_file(file.name):
        if stored_map.is_stored_map(file):
            layer = stored_map.read_stored_map(file)
            layer.meta["source"] = file.name
            layers = {(bands[0] if bands else layer.meta.get("name", "image")).lower(): layer}
        else:
            layers, maskbits = image.read_bands(file, bands, hdu)
            for layer in layers.values():
                if (padding := find_padding(layer.data)) is not None:
                    layer.mask = padding if layer.mask is None else padding | layer.mask
        grids: dict[int, Grid] = {}  # so that a header that bands share is parsed once
        for layer in layers.values():
            if (key := id(layer.wcs)) not in grids:
                grids[key] = Grid(layer.data.shape, layer.wcs)
            layer.wcs = grids[key] if layer.data.shape == grids[key].shape else layer.wcs
        maps = {name: SkyMap.from_layer(layer) for name, layer in layers.items()}
    size, scale = max(layer.data.shape), layer.native_scale
    if scale and size in legacy.SIZE_CAPS and abs(layer.wcs.scale - scale) < _SCALE_TOLERANCE:
        warnings.warn(
            f"{file.name} is {size} native pixels wide, a size at which the cutout service caps "
            "requests; its field may be smaller than requested",
            Zb3dWarning,
            stacklevel=4,
        )
    return maps, maskbits
