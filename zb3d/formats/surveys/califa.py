"""CALIFA's Pipe3D products (Sanchez et al. 2016): stacks of maps with no WCS; 0 is blank."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from zb3d.exceptions import FormatError
from zb3d.flags import Flag
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.fits.layer import Layer, LayerSet
from zb3d.formats.fits.units import parse_unit

#: The survey's median PSF FWHM and the side of a spaxel, in arcsec. The files include neither.
MEDIAN_PSF_FWHM, SPAXEL_SCALE = 2.5, 1.0
#: The noise's Gaussian correlation length in spaxels. It approximates the excess noise in a sum of
#: N spaxels, 1 + 1.08 log10(N) (Sanchez et al. 2016), at N = 80.
CORRELATION = 1.3
#: A line's velocity and width are fits to noise under this signal-to-noise ratio of its flux.
_MIN_KINEMATIC_SNR = 3.0
#: The nucleus is within this many spaxels of the field's center; pointings are good to about 3.
_NUCLEUS_SEARCH_RADIUS = 8
#: Maximum number of galaxies that an error message lists.
_MAX_LISTED_GALAXIES = 5

_FILE_NAME = re.compile(
    r"(?:flux_elines\.(?P<suffix>.+)|(?P<prefix>.+)\.(?P<product>SSP|ELINES))\.cube\.fits(?:\.gz)?"
)
_LINE_UNIT, _SPEED_UNIT = "1e-16 erg / (s cm2)", "km / s"
#: The lines in the order of ELINES, with each one's plane in the first block of flux_elines.
_LINES = frozendict(OII3727=0, OIII5007=26, OIII4959=27, Hbeta=28, Halpha=45) | frozendict(
    NII6583=46, NII6548=47, SII6731=50, SII6716=49
)
#: The planes in each block of flux_elines: flux, velocity, width and EW, and then their errors.
_BLOCK_SIZE = 51


class _Plane(NamedTuple):
    value_index: int
    error_index: int | None
    unit: str | None
    kind: str | None = None


_PLANE_COUNTS = frozendict(SSP=20, ELINES=20, flux_elines=8 * _BLOCK_SIZE)
#: Each product's maps. Those of flux_elines, which all have errors, supersede those of ELINES.
_PLANES: Mapping[str, Mapping[str, _Plane]] = frozendict(
    SSP={
        "continuum": _Plane(3, None, "1e-16 erg / (s cm2 Angstrom)"),
        "stellar_velocity": _Plane(13, 14, _SPEED_UNIT),
        "stellar_dispersion": _Plane(15, 16, _SPEED_UNIT),
        "log_age_light_weighted": _Plane(5, None, None, "logarithm"),
        "log_age_mass_weighted": _Plane(6, None, None, "logarithm"),
        "stellar_metallicity_light_weighted": _Plane(8, None, None, "logarithm"),
        "stellar_metallicity_mass_weighted": _Plane(9, None, None, "logarithm"),
        "stellar_attenuation": _Plane(11, 12, "mag"),
    },
    ELINES={line: _Plane(2 + i, 11 + i, _LINE_UNIT) for i, line in enumerate(_LINES)}
    | {"gas_velocity": _Plane(0, None, _SPEED_UNIT), "Halpha_width": _Plane(1, None, "Angstrom")},
    flux_elines={line: _Plane(i, i + 4 * _BLOCK_SIZE, _LINE_UNIT) for line, i in _LINES.items()}
    | {
        name: _Plane(index := _LINES["Halpha"] + block * _BLOCK_SIZE, index + 4 * _BLOCK_SIZE, unit)
        for name, block, unit in (("gas_velocity", 1, _SPEED_UNIT), ("Halpha_width", 2, "Angstrom"))
    },
)
#: The plane of SSP that holds the bin ids, which start at 1.
_BIN_PLANE = 1


def parse_file_name(path: str | Path) -> tuple[str, str] | None:
    """Return the galaxy and the product in a Pipe3D file's name, or None for any other name."""
    if not (match := _FILE_NAME.fullmatch(Path(path).name)):
        return None
    return match["prefix"] or match["suffix"], match["product"] or "flux_elines"


def select_files(paths: Iterable[Path], source: str, galaxy: str | None) -> dict[str, Path]:
    """Return the file of each product of one galaxy. ``source`` names the paths in messages."""
    files: dict[str, dict[str, Path]] = {}
    for path in sorted(paths):
        if (name := parse_file_name(path)) and (galaxy or name[0]).lower() == name[0].lower():
            files.setdefault(name[0], {})[name[1]] = path
    if len(files) != 1:
        raise FormatError(
            f"{source}: must contain the Pipe3D files of one galaxy with galaxy={galaxy!r}, got "
            f"{list(files)[:_MAX_LISTED_GALAXIES]}; choose one with `galaxy`"
        )
    return files.popitem()[1]


def read_maps(paths: Mapping[str, Path]) -> LayerSet:
    """Return a loader for the maps of each product, under zb3d's survey-independent names."""
    loaders: dict[str, Callable[[bool], Layer]] = {}
    shape: tuple[int, ...] = ()
    for product in filter(paths.__contains__, _PLANES):
        file = FitsFile(paths[product])
        shape = shape or file.hdus[0].shape[1:]
        if len(shape) != 2 or file.hdus[0].shape != (_PLANE_COUNTS[product], *shape):
            raise file.build_error(
                f"expected {_PLANE_COUNTS[product]} planes of the shape of the galaxy's other "
                f"Pipe3D files, got {file.format_shapes()}"
            )
        loaders |= {name: partial(_read_plane, file, product, name) for name in _PLANES[product]}
    source = str(next(iter(paths.values())))
    meta = {"survey": "CALIFA", "source": source, "flags": [Flag.SEEING_ASSUMED.value]}
    return LayerSet(loaders, {}, None, meta)


def locate_nucleus(layers: LayerSet) -> tuple[float, float]:
    """Return the x and y of the continuum's central peak, or without it of the field's center."""
    layer = next(iter(layers.loaders.values()))(True)
    image: np.ndarray = np.nan_to_num(layer.data)
    if layer.mask is not None:
        image[layer.mask] = 0
    if not image.any():
        raise ValueError(f"{layer.meta['name']} must have valid pixels to locate the nucleus")
    y, x = ndimage.center_of_mass(image != 0)
    if "continuum" in layers.loaders:
        rows, columns = np.indices(image.shape)
        image = image * (np.hypot(columns - x, rows - y) < _NUCLEUS_SEARCH_RADIUS)
        y, x = ndimage.maximum_position(ndimage.gaussian_filter(image, 1))
        core = image * (np.hypot(columns - x, rows - y) <= MEDIAN_PSF_FWHM / SPAXEL_SCALE)
        y, x = ndimage.center_of_mass(np.maximum(core - core.max() / 2, 0))
    return float(x), float(y)


def _read_plane(file: FitsFile, product: str, name: str, corrected: bool) -> Layer:
    planes, plane = file.hdus[0].data, _PLANES[product][name]
    mask = planes[plane.value_index] == 0
    if product == "SSP":  # Zero is a valid attenuation or metallicity where there is a continuum.
        mask = planes[_PLANES[product]["continuum"].value_index] == 0
    elif plane.unit != _LINE_UNIT:
        flux, flux_error = planes[list(_PLANES[product]["Halpha"][:2])]
        mask |= ~(flux > _MIN_KINEMATIC_SNR * flux_error)
    meta: dict = {"name": name, "source": file.name}
    if name.endswith("_velocity"):
        mask |= planes[plane.value_index] == 0
        meta["velocity_convention"] = "optical"
    return Layer(
        planes[plane.value_index],
        unit=parse_unit(plane.unit),
        error=None if plane.error_index is None else planes[plane.error_index],
        mask=mask,
        bins=planes[_BIN_PLANE] - 1 if product == "SSP" and name != "continuum" else None,
        psf=MEDIAN_PSF_FWHM,
        correlation=CORRELATION,
        meta=meta,
        kind=plane.kind,
    )
