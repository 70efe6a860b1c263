"""MaNGA MAPS files (Westfall et al. 2019), from DR15 to DR17."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.io import fits

from zb3d.flags import Flag
from zb3d.formats.files import PathLike, atomic_path
from zb3d.formats.fits.file import HDU, FitsFile, Header
from zb3d.formats.fits.layer import Layer, LayerSet, convert_ivar_to_error
from zb3d.formats.fits.units import parse_unit

#: Sigma of the Gaussian noise correlation function, in spaxels (Westfall et al. 2019).
CORRELATION = 1.92
#: The "do not use" bit of DRP3QUAL and DAPQUAL, and the flag that it sets.
CRITICAL_BIT, CRITICAL_FLAG = 1 << 30, Flag.CRITICAL_QUALITY.value
#: DAPQUAL's BADGEOM bit. The header's geometry and SPX_ELLCOO are then based on placeholders.
_BAD_GEOMETRY_BIT = 1 << 5
_SPEED_OF_LIGHT_KM_S = 299792.458

#: Wavelengths are in air in zb3d's names, and in vacuum in MaNGA's.
_ALIASES = frozendict(
    Halpha="EMLINE_GFLUX Ha-6564",
    Hbeta="EMLINE_GFLUX Hb-4862",
    OIII5007="EMLINE_GFLUX OIII-5008",
    OI6300="EMLINE_GFLUX OI-6302",
    NII6583="EMLINE_GFLUX NII-6585",
    SII6716="EMLINE_GFLUX SII-6718",
    SII6731="EMLINE_GFLUX SII-6732",
    Halpha_EW="EMLINE_GEW Ha-6564",
    gas_velocity="EMLINE_GVEL Ha-6564",
    gas_dispersion="EMLINE_GSIGMA Ha-6564",
    stellar_velocity="STELLAR_VEL",
    stellar_dispersion="STELLAR_SIGMA",
    continuum="SPX_MFLUX",
)
#: The BINID channel for each extension name prefix.
_BINID_CHANNELS = frozendict(BIN_=0, STELLAR_=1, EMLINE_S=2, EMLINE_=3, SPECINDEX=4)
#: For each extension name prefix, the map kind and the weight extensions in order of priority.
_KINDS_AND_WEIGHTS: Mapping[str, tuple[str, tuple[str, ...]]] = frozendict(
    dict.fromkeys(("SPX_MFLUX", "BIN_MFLUX", "SPECINDEX_WGT"), ("flux", ())),
    SPECINDEX=("ratio", ("SPECINDEX_WGT", "SPX_MFLUX")),
    **dict.fromkeys(("STELLAR_VEL", "STELLAR_SIGMA"), ("velocity", ("SPX_MFLUX",))),
    **dict.fromkeys(("EMLINE_GVEL", "EMLINE_GSIGMA"), ("velocity", ("EMLINE_GFLUX",))),
    **{f"EMLINE_{fit}{name}": ("flux", ()) for fit in "GS" for name in ("FLUX", "EW_CNT")},
    **{f"EMLINE_{fit}EW": ("ratio", (f"EMLINE_{fit}EW_CNT", "SPX_MFLUX")) for fit in "GS"},
)
_CORRECTION_EXTENSIONS = frozendict(
    STELLAR_SIGMA="STELLAR_SIGMACORR",
    EMLINE_GSIGMA="EMLINE_INSTSIGMA",
    SPECINDEX="SPECINDEX_CORR",
    SPECINDEX_BF="SPECINDEX_BF_CORR",
)
_GEOMETRY_KEYS = frozendict(
    ra="OBJRA", dec="OBJDEC", position_angle="ECOOPA", ellipticity="ECOOELL"
)
_META_KEYS = ("PLATEIFU", "MANGAID", "DAPTYPE", "VERSDAP", "DAPQUAL")


def is_maps(file: FitsFile) -> bool:
    """Return whether ``file`` is a MAPS file."""
    return file.header.get("DAPFRMT") == "MAPS" or file.find_hdu("EMLINE_GFLUX") is not None


def read_psf_fwhm(header: Header) -> float | None:
    """Return the FWHM in arcsec of the reconstructed r-band PSF."""
    fwhm = header.get("RFWHM")
    return float(fwhm) if isinstance(fwhm, int | float) and fwhm > 0 else None


def _has_quality_bit(header: Header, key: str, bit: int) -> bool:
    return isinstance(bits := header.get(key), int) and bool(bits & bit)


def _has_bad_geometry(header: Header) -> bool:
    return _has_quality_bit(header, "DAPQUAL", _BAD_GEOMETRY_BIT)


def read_quality_flags(header: Header) -> list[str]:
    """Return the flags of an observation, from the quality bits of both pipelines."""
    is_critical = any(
        _has_quality_bit(header, key, CRITICAL_BIT) for key in ("DRP3QUAL", "DAPQUAL")
    )
    flags = [CRITICAL_FLAG] if is_critical else []
    return [*flags, Flag.BAD_GEOMETRY.value] if _has_bad_geometry(header) else flags


def read_maps(file: FitsFile) -> LayerSet:
    """Return a loader for every channel of every extension, named ``"EXTENSION channel"``."""
    loaders: dict[str, Any] = {}
    aliases = dict(_ALIASES)
    for hdu in file.images:
        if hdu.name.endswith(("_IVAR", "_MASK")):
            continue
        if len(hdu.shape) == 2:
            loaders[hdu.name] = partial(_read_channel, file, hdu, 0, hdu.name)
            continue
        channels = _read_channel_cards(hdu, "C")
        for index in range(hdu.shape[0]):
            channel = channels.get(index, str(index + 1))
            name = f"{hdu.name} {channel}"
            loaders[name] = partial(_read_channel, file, hdu, index, name)
            if hdu.name in ("EMLINE_GFLUX", "SPECINDEX"):
                aliases[channel] = name
    header, geometry = file.header, None
    if all(key in header for key in _GEOMETRY_KEYS.values()) and not _has_bad_geometry(header):
        redshift = header.get("SCINPVEL", 0) / _SPEED_OF_LIGHT_KM_S or None
        geometry = {name: header[key] for name, key in _GEOMETRY_KEYS.items()}
        geometry |= {"frame": "fk5", "r50": header.get("REFF"), "redshift": redshift}
    meta: dict = {"survey": "MaNGA", "source": file.name, "flags": read_quality_flags(header)}
    if header.get("SIMULATE"):
        meta["simulated"] = True
    meta |= {key.lower(): header[key] for key in _META_KEYS if key in header}
    return LayerSet(loaders, aliases, geometry, meta)


def _read_channel_cards(hdu: HDU, prefix: str) -> dict[int, str]:
    """Return the values of numbered cards such as C1 or C01, by zero-based channel index."""
    keys = (key for key in hdu.header if re.fullmatch(rf"{prefix}\d+", key))
    return {int(key[1:]) - 1: str(hdu.header[key]).strip() for key in keys}


def _match_prefix(name: str, values: Mapping[str, Any], default: Any = None) -> Any:
    """Return the value of the first key that is a prefix of ``name``."""
    return next((value for prefix, value in values.items() if name.startswith(prefix)), default)


def _get_channel(hdu: HDU | None, index: int) -> np.ndarray | None:
    if hdu is None:
        return None
    return hdu.data if len(hdu.shape) == 2 else hdu.data[index]


def _read_channel(file: FitsFile, hdu: HDU, index: int, name: str, corrected: bool) -> Layer:
    ivar = _get_channel(file.find_hdu(f"{hdu.name}_IVAR"), index)
    mask_bits = _get_channel(file.find_hdu(f"{hdu.name}_MASK"), index)
    layer = Layer(
        np.array(_get_channel(hdu, index), float),
        wcs=file.find_wcs_header(hdu),
        unit=parse_unit(_read_channel_cards(hdu, "U").get(index, hdu.header.get("BUNIT"))),
        error=None if ivar is None else convert_ivar_to_error(ivar),
        mask=np.zeros(hdu.shape[-2:], bool) if mask_bits is None else mask_bits != 0,
        psf=read_psf_fwhm(file.header),
        correlation=CORRELATION,
        meta={"name": name, "source": file.name},
    )
    if file.header.get("SIMULATE"):
        layer.meta["simulated"] = True
    if "SIGMA" in hdu.name:
        layer.meta["rotation_free"] = True
    if hdu.name.endswith("ELLCOO") and _has_bad_geometry(file.header):
        layer.mask = np.ones(layer.data.shape, bool)
    if (binid_index := _match_prefix(hdu.name, _BINID_CHANNELS)) is not None:
        layer.bins = _get_channel(file.find_hdu("BINID"), binid_index)
    if corrected and (extension := _CORRECTION_EXTENSIONS.get(hdu.name)):
        if (correction := _get_channel(file.find_hdu(extension), index)) is None:
            raise file.build_error(f"correcting {name} requires the missing extension {extension}")
        correct_broadening(layer, correction, is_dispersion="SIGMA" in hdu.name)
    kind, weight_names = _match_prefix(hdu.name, _KINDS_AND_WEIGHTS, default=("ratio", ()))
    layer.kind = "logarithm" if layer.unit == u.mag else kind
    if weight_hdu := next(filter(None, map(file.find_hdu, weight_names)), None):
        layer.weights = _read_channel(file, weight_hdu, index, weight_hdu.name, corrected=False)
        factor = _get_channel(file.find_hdu(f"{weight_hdu.name}_CORR"), index)
        if corrected and factor is not None:
            layer.weights.data *= np.where(factor > 0, factor, 1)
    return layer


def correct_broadening(layer: Layer, correction: np.ndarray, *, is_dispersion: bool) -> None:
    """Correct a velocity dispersion or a spectral index for line broadening, in place."""
    layer.meta["corrected"] = True
    if layer.unit == u.mag:
        layer.data = layer.data + correction
        return
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_dispersion:
            values = np.sqrt(layer.data**2 - correction**2)
            slope = layer.data / values
        else:
            values, slope = np.where(correction != 0, layer.data * correction, np.nan), correction
        layer.data = values
        if layer.error is not None:
            layer.error = layer.error * np.abs(slope)


def write_maps(
    path: PathLike, layers: Mapping[str, Layer], wcs: Any, cards: Header, *, overwrite: bool
) -> None:
    """Write layers, keyed by zb3d's map names, as a MAPS file with only their extensions."""
    hdus = [fits.PrimaryHDU(header=fits.Header({"DAPFRMT": "MAPS", **cards}))]
    extensions: dict[str, dict[str, Layer]] = {}
    for name, layer in layers.items():
        extension, _, channel = _ALIASES[name].partition(" ")
        extensions.setdefault(extension, {})[channel] = layer
    for extension, channels in extensions.items():
        header, planes = fits.Header(wcs), list(channels.values())
        header["BUNIT"] = str(planes[0].unit)
        header.update({f"C{number:02}": name for number, name in enumerate(channels, 1) if name})
        stacks = {"": np.array([plane.data for plane in planes], "f4")}
        stacks["_MASK"] = np.array([plane.mask for plane in planes], "i4")
        if all(plane.error is not None for plane in planes):
            stacks["_IVAR"] = np.array([np.asarray(plane.error) ** -2.0 for plane in planes], "f4")
        for suffix, stack in stacks.items():
            data = stack[0] if "" in channels else stack
            hdus.append(fits.ImageHDU(data, header, extension + suffix))
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        fits.HDUList(hdus).writeto(temporary_path)
