"""The FITS format of `zb3d.SkyMap.write`, which `~astropy.nddata.CCDData` can also read."""

import json
from collections.abc import Iterator

import numpy as np
from astropy.io import fits

from zb3d._version import __version__
from zb3d.formats.files import PathLike, atomic_path
from zb3d.formats.fits.file import FitsFile, Header, encode_json_card
from zb3d.formats.fits.layer import Layer
from zb3d.formats.fits.units import as_unit, format_unit

FORMAT_VERSION = 1
#: The extension name of each optional array of a `Layer`.
_EXTENSIONS = frozendict(error="UNCERT", mask="MASK", bins="BINS")
#: The fields of a `Layer` in the ZB3DMETA card. These names are part of the file format.
_JSON_FIELDS = ("psf", "correlation", "kind", "sum_scale", "sky_error", "expression", "meta")


def is_stored_map(file: FitsFile) -> bool:
    """Return whether `write_stored_map` created this file."""
    return "ZB3DMAP" in file.header


def _build_hdus(layer: Layer, cards: Header, prefix: str) -> Iterator[fits.ImageHDU]:
    """Yield the HDUs of a layer, then recursively those of its weights and its operands."""
    fields = {name: getattr(layer, name) for name in _JSON_FIELDS} | {"parts": len(layer.parts)}
    unit = format_unit(layer.unit).encode("ascii", "backslashreplace").decode()
    header = fits.Header({**cards, "BUNIT": unit, "ZB3DMETA": encode_json_card(fields)})
    yield fits.ImageHDU(layer.data, header, f"{prefix}DATA")
    for name, extension in _EXTENSIONS.items():
        if (array := getattr(layer, name)) is not None:
            header = fits.Header({"UTYPE": "StdDevUncertainty"} if name == "error" else {})
            data = array.view(np.uint8) if name == "mask" else array
            yield fits.ImageHDU(data, header, prefix + extension)
    if layer.weights is not None:
        yield from _build_hdus(layer.weights, cards, f"{prefix}W_")
    for index, operand in enumerate(layer.parts):
        yield from _build_hdus(operand, cards, f"{prefix}P{index}_")


def write_stored_map(path: PathLike, layer: Layer, cards: Header, *, overwrite: bool) -> None:
    """Write a map. ``cards`` defines its WCS."""
    first, *extensions = _build_hdus(layer, cards, "")
    primary = fits.PrimaryHDU(first.data, first.header)
    primary.header.update(ZB3DMAP=FORMAT_VERSION, CREATOR=f"zb3d {__version__}")
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        fits.HDUList([primary, *extensions]).writeto(temporary_path)


def read_stored_map(file: FitsFile, prefix: str = "") -> Layer:
    """Read a stored map from the HDUs whose names start with ``prefix``."""
    file.check_format_version("ZB3DMAP", FORMAT_VERSION)
    if (hdu := file.find_hdu(f"{prefix}DATA")) is None:
        raise file.build_error(f"the {prefix}DATA extension of this zb3d map is missing")
    try:
        fields = json.loads(hdu.header["ZB3DMETA"])
        layer = Layer(
            hdu.data, file.find_wcs_header(hdu), **{key: fields[key] for key in _JSON_FIELDS}
        )
        layer.parts = tuple(
            read_stored_map(file, f"{prefix}P{index}_") for index in range(fields["parts"])
        )
    except KeyError, TypeError, json.JSONDecodeError:
        raise file.build_error(f"the ZB3DMETA card of {hdu.name} is missing or invalid") from None
    layer.unit = as_unit(hdu.header.get("BUNIT"))
    for name, extension in _EXTENSIONS.items():
        if array_hdu := file.find_hdu(prefix + extension):
            setattr(layer, name, array_hdu.data)
    if file.find_hdu(f"{prefix}W_DATA"):
        layer.weights = read_stored_map(file, f"{prefix}W_")
    return layer
