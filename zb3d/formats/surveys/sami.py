"""SAMI Galaxy Survey maps (Croom et al. 2021), which are stored as one file per product."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u

from zb3d.exceptions import FormatError
from zb3d.formats.fits.file import HDU, FitsFile
from zb3d.formats.fits.layer import Layer, LayerSet
from zb3d.formats.fits.units import parse_unit
lazy from zb3d.formats.tables.catalog import Catalog

type _Loader = Callable[[bool], Layer]

#: Gaussian sigma, in spaxels, of the overlap of two 0.8" drizzle drops on 0.5" spaxels.
CORRELATION = 0.7
#: The survey's median PSF FWHM in arcsec. Map headers do not include the FWHM.
MEDIAN_PSF_FWHM = 2.03
#: Maximum number of planes in a map: the total and three kinematic components.
_MAX_PLANES = 4
#: Maximum number of galaxies that an error message lists.
_MAX_LISTED_GALAXIES = 5

_FILE_NAME = re.compile(
    r"(?P<catid>\d+)(?:_(?P<observation>[A-Z]))?_(?P<product>[\w-]+?)_"
    r"(?P<binning>default|adaptive|sectors|annular)_(?P<fit>[\w-]+?)(?:-comp)?\.fits(?:\.(?:gz|bz2|xz|z|zip|fz))?",
    re.IGNORECASE,
)
_ALIASES = frozendict(
    {
        f"{name}{suffix}": f"{product}{suffix}"
        for name, product in (("gas_velocity", "gas-velocity"), ("gas_dispersion", "gas-vdisp"))
        for suffix in ("", " 1", " 2", " 3")
    },
    stellar_velocity="stellar-velocity",
    stellar_dispersion="stellar-velocity-dispersion",
)
_EMISSION_LINE = re.compile(r"H(alpha|beta)|[A-Z]+\d{4}", re.IGNORECASE)
#: Emission-line maps are integrated over the line, although their BUNIT is per angstrom.
_EMISSION_LINE_UNIT = "1e-16 erg / (s cm2)"
_DEFAULT_UNITS = frozendict({"sfr": "solMass / yr", "sfr-dens": "solMass / (yr kpc2)"})
_FRAME_KEYS = ("RADESYS", "RADECSYS", "EQUINOX", "EPOCH")
#: The order of priority when a product has several spectral fits.
_FIT_PRIORITY = ("recom", "two-moment", "1", "four-moment")


@dataclass(frozen=True)
class MapFileName:
    """The fields of a map's file name."""

    catid: str
    observation: str
    product: str
    binning: str
    fit: str

    @property
    def galaxy(self) -> str:
        """The catalog id, followed by the observation letter if there is one."""
        return f"{self.catid}_{self.observation}".rstrip("_")


def parse_file_name(path: str | Path) -> MapFileName | None:
    """Parse a SAMI map's file name, or return None for any other name."""
    if not (match := _FILE_NAME.fullmatch(Path(path).name)):
        return None
    catid, observation, product, binning, fit = match.groups("")
    return MapFileName(catid, observation.upper(), product, binning.lower(), fit.lower())


def _select_galaxy(
    paths: Iterable[Path], source: str, galaxy: str | None
) -> dict[Path, MapFileName]:
    """Return the parsed file names of a single observation of a single galaxy."""
    names = {path: name for path in sorted(paths) if (name := parse_file_name(path))}
    # DR3 files, which have an observation letter, supersede the DR2 files of the same galaxy.
    dr3_catids = {name.catid for name in names.values() if name.observation}
    for path, name in list(names.items()):
        is_requested = galaxy is None or galaxy.upper() in (name.catid, name.galaxy)
        if not is_requested or (not name.observation and name.catid in dr3_catids):
            del names[path]
    if not names:
        raise FormatError(
            f"{source}: contains no SAMI map for galaxy={galaxy!r}; expected file names such as "
            "209807_A_Halpha_default_recom-comp.fits"
        )
    galaxies = sorted({name.galaxy for name in names.values()})
    if len(galaxies) > 1:
        raise FormatError(
            f"{source}: contains maps of {len(galaxies)} SAMI galaxies or observations "
            f"({', '.join(galaxies[:_MAX_LISTED_GALAXIES])}); choose one with `galaxy`"
        )
    return names


def select_files(
    paths: Iterable[Path], source: str, *, galaxy: str | None, binning: str | None, fit: str | None
) -> dict[str, Path]:
    """Return one file for each product of one galaxy. ``source`` names the paths in messages."""
    names = _select_galaxy(paths, source, galaxy)
    binnings = {name.binning for name in names.values()}
    if binning is None and len(binnings) > 1 and "default" not in binnings:
        raise FormatError(f"{source}: binning must be one of {sorted(binnings)}, got None")
    binning = binning or (min(binnings) if len(binnings) == 1 else "default")
    priority = _FIT_PRIORITY if fit is None else (fit, *_FIT_PRIORITY)
    ranks = {path: (*priority, name.fit).index(name.fit) for path, name in names.items()}
    selected: dict[str, Path] = {}
    for path, name in sorted(names.items(), key=lambda item: ranks[item[0]]):
        # A gas fit does not restrict the stellar ("moment") fits, and vice versa.
        is_excluded = fit not in (None, name.fit) and ("moment" in str(fit)) == (
            "moment" in name.fit
        )
        if name.binning == binning and not is_excluded:
            selected.setdefault(name.product, path)
    if not selected:
        choices = sorted({(name.binning, name.fit) for name in names.values()})
        raise FormatError(f"{source}: (binning, fit) must be in {choices}, got {binning, fit}")
    return selected


def read_maps(paths: dict[str, Path]) -> LayerSet:
    """Open each product's file. Kinematic component ``n`` of a map is named ``"product n"``."""
    files = {product: FitsFile(path) for product, path in paths.items()}
    first_path = next(iter(paths.values()))
    name = parse_file_name(first_path)
    assert name is not None
    wcs = next(filter(None, (file.find_wcs_header() for file in files.values())), None)
    wcs = wcs or _find_sibling_wcs(first_path, name)
    loaders: dict[str, _Loader] = {}
    for product, file in files.items():
        primary = file.hdus[0]
        shape = primary.shape
        if len(shape) not in (2, 3) or (len(shape) == 3 and shape[0] > _MAX_PLANES):
            raise file.build_error(f"expected a SAMI map, got {file.format_shapes()}")
        read_plane = partial(_read_plane, file, wcs, name.binning != "default")
        loaders[product] = partial(read_plane, product, primary, 0)
        if len(shape) == 3:
            start = 0 if _is_gas_kinematics(product) else 1  # plane 0 of a flux map is the total
            for component, plane in enumerate(range(start, shape[0]), 1):
                loaders[f"{product} {component}"] = partial(read_plane, product, primary, plane)
        if flux := file.find_hdu("FLUX"):
            loaders.setdefault("continuum", partial(read_plane, "continuum", flux, 0))
    for key, loader in loaders.items():
        product, _, number = key.partition(" ")
        weight_name = "continuum" if product.startswith("stellar") else f"Halpha {number}".strip()
        if product.lower().startswith(("gas-", "stellar")) and weight_name in loaders:
            loaders[key] = partial(_read_with_weights, loader, loaders[weight_name])
    meta = {"survey": "SAMI", "source": str(first_path.parent / name.galaxy), "catid": name.catid}
    meta |= {"observation": name.galaxy, "binning": name.binning}
    return LayerSet(loaders, _ALIASES, None, meta)


def correct_extinction(file: FitsFile, layer: Layer) -> None:
    """Correct a cube in place for Galactic extinction, if it has a DUST extension of factors."""
    if (dust := file.find_hdu("DUST")) is None:
        return
    if dust.shape != layer.data.shape[:1] or not (dust.data > 0).all():
        raise file.build_error(
            f"DUST must have a positive factor for each of {len(layer.data)} wavelengths, "
            f"got shape {dust.shape}"
        )
    factors = dust.data.astype(np.float32)[:, None, None]
    layer.data = layer.data * factors
    layer.error = None if layer.error is None else layer.error * factors
    if (ebv := dust.header.get("EBVPLNCK")) is not None:
        layer.meta["ebv"] = ebv


def read_observations(table: Any) -> dict[str, tuple[str, float | None]]:
    """Return (name, PSF FWHM) by observation name from CubeObs, and the best by catalog id.

    The FWHM is in arcsec, or None where it is blank.
    """
    table = Catalog(table)
    names = table.read_strings(table.require_column("cubeidpub")).to_pylist()
    fwhms = table.read_numbers(table.require_column("cubefwhm"), u.arcsec).tolist()
    column = table.find("isbest")
    best_flags = table.read_strings(column).to_pylist() if column else [""] * len(names)
    observations: dict[str, tuple[str, float | None]] = {}
    for name, fwhm, best_flag in zip(names, fwhms, best_flags, strict=True):
        observations[name] = name, fwhm if fwhm > 0 else None
        catid = name.partition("_")[0]
        if str(best_flag).lower() in ("true", "t", "1", "1.0") or catid not in observations:
            observations[catid] = observations[name]
    return observations


def _read_with_weights(read_values: _Loader, read_weights: _Loader, corrected: bool) -> Layer:
    return replace(read_values(corrected), weights=read_weights(corrected))


def _find_sibling_wcs(path: Path, name: MapFileName) -> Any:
    """Return the WCS header of another map of the same cube, because derived maps have none."""
    for sibling in sorted(path.parent.glob(f"{name.galaxy}_*")):
        parsed = parse_file_name(sibling)
        if parsed and parsed.galaxy == name.galaxy and (wcs := FitsFile(sibling).find_wcs_header()):
            return wcs
    return None


def _is_gas_kinematics(product: str) -> bool:
    return product.lower().startswith("gas-")


def remove_frame(header: Any) -> Any:
    """Remove the frame cards. A galaxy's files have one grid, but only some declare FK5."""
    return header and {key: header[key] for key in header if key not in _FRAME_KEYS}


def _infer_bin_ids(values: np.ndarray) -> np.ndarray:
    """Recover bin ids from a map in which all spaxels of a bin have the same value."""
    ids = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    return np.where(np.isfinite(values), ids, -1)


def _read_plane(
    file: FitsFile, wcs: Any, is_binned: bool, product: str, hdu: HDU, plane: int, corrected: bool
) -> Layer:
    data, error = hdu.data.reshape(-1, *hdu.shape[-2:])[plane], None
    if hdu is not file.hdus[-1] and file.hdus[hdu.index + 1].name.endswith("ERR"):
        error = file.hdus[hdu.index + 1].data.reshape(-1, *data.shape)[plane]
    unit = hdu.header.get("BUNIT") or hdu.header.get("UNIT") or _DEFAULT_UNITS.get(product.lower())
    unit = _EMISSION_LINE_UNIT if _EMISSION_LINE.fullmatch(product) else unit
    component = plane + 1 if _is_gas_kinematics(product) else plane
    is_component = len(hdu.shape) == 3 and hdu.shape[0] > 1 and component > 0
    name = f"{product}, component {component}" if is_component else product
    is_width = "disp" in product.lower()
    return Layer(
        data,
        wcs=remove_frame(file.find_wcs_header(hdu) or wcs),
        unit=parse_unit(unit),
        error=error,
        # The SFR maps contain 0 +/- 0 where the gas is not classified as star-forming.
        mask=None if error is None else (data == 0) & (error == 0),
        bins=_infer_bin_ids(data) if is_binned else None,
        psf=MEDIAN_PSF_FWHM,
        correlation=CORRELATION,
        meta={"name": name, "source": file.name} | ({"rotation_free": True} if is_width else {}),
        kind=None if unit or product == "continuum" else "ratio",
    )
