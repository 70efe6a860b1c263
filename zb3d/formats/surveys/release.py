"""The ZooBot:3D release format: an RGB image, a spiral map and a bar map, in three HDUs."""

import gzip
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zb3d._version import __version__
from zb3d.formats.files import PathLike, atomic_path
from zb3d.formats.fits.file import HDU, FitsFile, Header, encode_hdu, encode_json_card

#: Version 2 adds the ring map. Version 1 drew rings as arms.
FORMAT_VERSION = 2
#: Optional maps, stored after the three HDUs of the release.
EXTRA_PLANES = ("ring", "star", "center", "spiral_spread", "bar_spread", "ring_spread")
#: The maps whose coverage is stored, in the order of their bits in the COVERAGE HDU.
_COVERAGE_PLANES = ("spiral", "bar", "ring")


@dataclass
class ProbabilityMaps:
    """The contents of a segmentation file."""

    planes: dict[str, np.ndarray]
    wcs: Any = None
    image: np.ndarray | None = None
    meta: dict[str, Any] = field(default_factory=dict)


def quantize_probabilities(plane: np.ndarray) -> np.ndarray:
    """Quantize a probability map to uint8, as in the release. NaN becomes 0."""
    return plane if plane.dtype == np.uint8 else np.rint(np.fmax(plane, 0) * 255).astype(np.uint8)


def move_channels_last(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a channels-first, channels-last or grayscale image with shape (*shape, 3)."""
    if image.shape == (*shape, 3):
        return image
    if image.shape == (3, *shape):
        return image.transpose(1, 2, 0)
    if image.shape == shape:
        return np.repeat(image[..., None], 3, axis=-1)
    raise ValueError(f"image must be RGB or grayscale with shape {shape}, got {image.shape}")


def read_probability_maps(file: FitsFile) -> ProbabilityMaps:
    """Read a file in the release format, with or without zb3d's extensions."""
    file.check_format_version("ZB3DFMT", FORMAT_VERSION)
    spiral, bar = _find_map_hdus(file)
    planes = {"spiral": spiral.data, "bar": bar.data}
    planes |= {name: hdu.data for name in EXTRA_PLANES if (hdu := file.find_hdu(name))}
    if coverage := file.find_hdu("COVERAGE"):
        for bit, name in enumerate(_COVERAGE_PLANES):
            if name in planes:
                planes[name] = np.ma.array(planes[name], mask=(coverage.data >> bit) & 1 == 0)
    try:
        meta = dict(json.loads(file.header.get("ZB3DMETA", "{}")))
    except TypeError, ValueError:
        raise file.build_error("the ZB3DMETA card is not a valid JSON object") from None
    rgb_image = next((hdu.data for hdu in file.images if len(hdu.shape) == 3), None)
    return ProbabilityMaps(planes, file.find_wcs_header(spiral, bar), rgb_image, meta)


def _find_map_hdus(file: FitsFile) -> tuple[HDU, HDU]:
    """Return the spiral and bar HDUs, identified by name or else by order."""
    maps = [hdu for hdu in file.images if len(hdu.shape) == 2]
    spiral = next((hdu for hdu in maps if hdu.name.startswith(("SPIRAL", "ARM"))), None)
    bar = next((hdu for hdu in maps if hdu.name.startswith("BAR")), None)
    if spiral and bar:
        return spiral, bar
    # Order alone would also match an image and its errors, so require RGB or 8-bit data.
    has_rgb = len(file.images) == 3 and 3 in file.images[0].shape and "BANDS" not in file.header
    if len(maps) == 2 and (has_rgb or all(hdu.dtype == np.uint8 for hdu in maps)):
        return maps[0], maps[1]
    raise file.build_error(
        "not a segmentation map: expected an RGB image, a spiral map and a bar map, "
        f"got {file.format_shapes()}; is it a cutout?"
    )


def write_probability_maps(
    path: PathLike, maps: ProbabilityMaps, wcs_cards: Header, *, overwrite: bool
) -> None:
    """Write maps of uint8, or of floats from 0 to 1, as 8-bit images."""
    cards = {"EXTEND": True, "ZB3DFMT": FORMAT_VERSION, "CREATOR": f"zb3d {__version__}"}
    rgb_image = None if maps.image is None else np.moveaxis(maps.image, -1, 0)
    if rgb_image is not None:
        cards |= wcs_cards
    hdus = [encode_hdu(rgb_image, cards | {"ZB3DMETA": encode_json_card(maps.meta)}, primary=True)]
    planes = {name: quantize_probabilities(plane) for name, plane in maps.planes.items()}
    stored = {bit: maps.planes[n] for bit, n in enumerate(_COVERAGE_PLANES) if n in maps.planes}
    if not all(plane.dtype == np.uint8 or np.isfinite(plane).all() for plane in stored.values()):
        bits = [np.isfinite(plane).astype(np.uint8) << bit for bit, plane in stored.items()]
        planes["coverage"] = np.bitwise_or.reduce(bits)
    for name, plane in planes.items():
        hdus.append(encode_hdu(plane, {"EXTNAME": name.upper(), **wcs_cards}))
    content = b"".join(hdus)
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        is_gzip = temporary_path.suffix.lower() == ".gz"
        temporary_path.write_bytes(gzip.compress(content) if is_gzip else content)
