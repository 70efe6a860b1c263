"""Reading FITS images and stacks of bands from any telescope."""

import math
import re
from collections import ChainMap
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from astropy import units as u

from zb3d.formats.fits import planes
from zb3d.formats.fits.extensions import Role, get_science_label
from zb3d.formats.fits.file import HDU, FitsFile, Header
from zb3d.formats.fits.layer import Layer
from zb3d.formats.fits.physical import read_physical_cards
from zb3d.formats.fits.resolution import (
    get_positive,
    measure_psf_fwhm,
    read_beam_fwhm,
    read_psf_fwhm,
)
from zb3d.formats.fits.units import is_same_unit, parse_unit
from zb3d.formats.surveys.imaging import Survey, find_viewer_layer, identify_survey
from zb3d.kernels.cards import decode_float32

_BAND_KEYS = ("BANDS", "BAND", "FILTBAND", "FILTER", "FILTNAM")
#: The cards of instruments that have two filter wheels.
_WHEEL_KEYS = ("FILTER1", "FILTER2", "FILTNAM1", "FILTNAM2")
_ZERO_POINT_KEYS = ("MAGZERO", "MAGZP", "ABMAGZP", "PHOTZP", "ZEROPT", "ZEROPNT", "ZP", "MAG_ZP")
_OPTICAL_FILTER = re.compile(
    r"(?:(?:hsc|sdss|sloan|ps1|des|decam|lsst)[-_ ]?)?([ugrizy])(?:\d|['p]|[-_. ].*)?"
)
#: A filter of HST, JWST or Roman, and a wheel position that holds no filter.
_SPACE_FILTER = re.compile(r"f[rq]?\d{3}.*")
_EMPTY_POSITION = re.compile(r"clear(?:\d[ls]?|p)?|open|none|empty|n/a|")
_CONTINUUM_BAND = re.compile(
    r"[ugrizybvjhk]|ks|w[12]|irac[12]|vis|nir[-_][yjh]|(?:clearp?[-_])?f\d{3}(?:w2?|lp)(?:[-_]clear)?"
)
_ONE_LETTER_BANDS = "ugrizybvjhk"
#: Bands whose zero points are often on the Vega system, which differs from AB by 0.9 mag or more.
_VEGA_BANDS = ("j", "h", "k", "ks")
#: AB magnitudes of 1 nanomaggy, and of 1 erg / (s cm2 Angstrom) at a wavelength of 1 Angstrom.
_NANOMAGGY_MAGNITUDE, _FLAM_MAGNITUDE = 22.5, -2.408
#: Pipe3D truncates units at their first "/".
_PIPE3D_UNITS = frozendict({"km": "km/s", "10^-16 erg": "1e-16 erg/s/cm2"})
#: The velocity convention of each spectral axis type. "FELO" is AIPS's optical velocity.
_AXIS_CONVENTIONS = frozendict(VRAD="radio", VOPT="optical", FELO="optical")
#: AIPS and CASA add this to the reference frame's code in VELREF for the radio convention.
_VELREF_RADIO_OFFSET = 256
_SECOND_MOMENT_TYPE = re.compile(r"mom(?:ent)?[-_ ]?2|.*dispersion", re.IGNORECASE)


@lru_cache(maxsize=256)
def is_continuum_band(band: str) -> bool:
    """Return whether ``band`` is a broad optical or near-infrared band."""
    return bool(_CONTINUUM_BAND.fullmatch(band))


def _inherit_header(file: FitsFile, hdu: HDU) -> Header:
    """Return an HDU's header, with the primary header as a fallback."""
    return hdu.header if hdu.index == 0 else ChainMap(hdu.header, file.header)  # type: ignore[arg-type]


def read_layer(file: FitsFile, hdu: HDU) -> Layer:
    """Read an image or a cube with its WCS, unit, errors, mask and beam."""
    header, shape = _inherit_header(file, hdu), planes.squeeze_shape(hdu.shape)
    unit = parse_unit(header.get("BUNIT"))
    grid_cards = file.find_wcs_header(hdu) or read_physical_cards(header) or None
    layer = Layer(hdu.data.reshape(shape), grid_cards, unit)
    # Pan-STARRS1 sky cells store asinh-scaled values.
    if (softening := get_positive(header, "BSOFTEN")) and "BOFFSET" in header:
        layer.data = header["BOFFSET"] + 2 * softening * np.sinh(0.4 * math.log(10) * layer.data)
    layer.meta = {"source": file.name, "name": hdu.name or "value"}
    auxiliaries = planes.find_auxiliary_hdus(file, hdu)
    layer.error, error_hdu = planes.read_error(hdu, auxiliaries)
    layer.auxiliaries = auxiliaries
    if error_hdu and (error_unit := parse_unit(error_hdu.header.get("BUNIT"))) != u.one:
        # BUNIT may be the unit of a standard deviation, a variance or an inverse variance.
        roots = (error_unit**power for power in (1, 0.5, -0.5))
        factor = next((root.to(unit) for root in roots if root.is_equivalent(unit)), 1.0)
        layer.error = np.asarray(layer.error) * factor
    if mask := auxiliaries.get(Role.MASK):
        layer.mask = np.broadcast_to(mask.data.reshape(planes.squeeze_shape(mask.shape)), shape)
        layer.mask_header = _inherit_header(file, mask)
    if beam_fwhm := read_beam_fwhm(file, hdu):
        layer.psf, layer.has_beam = beam_fwhm, True
    return layer


def _shorten_band_name(name: object) -> str:
    """Return a short band name, such as "r" for "r DECam SDSS c0002", "HSC-R2" or "r.00000"."""
    text = str(name).strip().lower()
    return match[1] if (match := _OPTICAL_FILTER.fullmatch(text)) else text


def _list_filters(header: Header, keys: Sequence[str]) -> list[str]:
    values = (str(header.get(key) or "").strip().lower() for key in keys)
    return [value for value in values if not _EMPTY_POSITION.fullmatch(value)]


def _read_band_name(header: Header, survey: Survey) -> str:
    """Return the name of the filter that defines the bandpass, or "" if no card has one."""
    # A filter in JWST's pupil wheel is narrower than the blocking filter in FILTER.
    names = list(filter(_SPACE_FILTER.fullmatch, _list_filters(header, ["PUPIL"])))
    names += _list_filters(header, _BAND_KEYS)
    # The second wheel may hold a polarizer or a grism.
    names += sorted(_list_filters(header, _WHEEL_KEYS), key=lambda n: not _SPACE_FILTER.match(n))
    return _shorten_band_name(survey.read_band(header) or next(iter(names), ""))


def _read_plane_bands(header: Header, plane_count: int) -> list[str]:
    """Return the band names of a stack's planes. Their number may differ from ``plane_count``."""
    if "BAND0" in header:
        return [str(header.get(f"BAND{index}", index)).lower() for index in range(plane_count)]
    text = next(iter(_list_filters(header, _BAND_KEYS)), "")
    if len(names := text.replace(",", " ").split()) > 1:
        return names
    # One character for each plane, as in "grz" or unWISE's "12".
    is_listed = type(header.get("BANDS")) in (str, int) and text.isalnum()
    return list(text) if is_listed or set(text) <= set(_ONE_LETTER_BANDS) else names


def _read_hst_zero_point(header: Header, unit: u.UnitBase) -> float | None:
    """Return the AB zero point from PHOTFLAM, if BUNIT distinguishes counts from count rates."""
    if not (flam := get_positive(header, "PHOTFLAM")):
        return None
    pivot = get_positive(header, "PHOTPLAM")
    is_rate = u.s in unit.bases or "/S" in str(unit).upper()
    exposure = 1 if is_rate else get_positive(header, "EXPTIME")
    if not (pivot and exposure) or (unit == u.one and exposure != 1):
        return None
    return _FLAM_MAGNITUDE - 2.5 * math.log10(flam * pivot**2 / exposure)


def _read_zero_point(header: Header, survey: Survey, band: str, unit: u.UnitBase) -> float | None:
    """Return the magnitude of one data unit, on the survey's system. None if unknown or Vega."""
    if unit is not u.one and unit.is_equivalent(u.nanomaggy):
        return _NANOMAGGY_MAGNITUDE - 2.5 * math.log10(unit.to(u.nanomaggy))
    if (zero_point := survey.read_zero_point(header, band)) is not None:
        return zero_point
    if flux := get_positive(header, "FLUXMAG0"):
        return 2.5 * math.log10(flux)
    if (zero_point := _read_hst_zero_point(header, unit)) is not None:
        return zero_point
    system = str(header.get("MAGSYS") or header.get("PHOTSYS") or "").upper()
    is_vega = "VEGA" in system or (band in _VEGA_BANDS and "AB" not in system)
    if is_vega and band not in survey.ab_offsets:
        return None
    keys = filter(header.get, _ZERO_POINT_KEYS)
    return next(filter(None, (get_positive(header, key) for key in keys)), None)


def _decode_pixels(layer: Layer, mask_zeros: bool) -> None:
    """Convert floats to native byte order, in which NumPy is faster, and optionally mask zeros."""
    data, invalid = layer.data, None
    if data.dtype.char == "f" and not data.dtype.isnative:
        data, invalid = decode_float32(data, mask_zeros)
        layer.is_decoded = True
    else:
        data = data.astype(data.dtype.newbyteorder("=")) if data.dtype.kind == "f" else data
        invalid = data == 0 if mask_zeros else None
    if data is not layer.data:
        data.flags.writeable = False  # so that a map can use this copy
    layer.data = data
    if invalid is not None:
        layer.mask = invalid if layer.mask is None else (layer.mask != 0) | invalid


def _calibrate_band(layer: Layer, header: Header, band: str, survey: Survey) -> None:
    """Set the zero point of ``layer``, and apply the conventions of the Legacy Surveys viewer."""
    zero_point = _read_zero_point(header, survey, band, layer.unit)
    if viewer_layer := find_viewer_layer(header, survey):
        if layer.unit is u.one or is_same_unit(layer.unit, u.one):
            zero_point = viewer_layer.zero_point if zero_point is None else zero_point
            layer.unit = u.nanomaggy if zero_point == _NANOMAGGY_MAGNITUDE else layer.unit
        layer.native_scale = viewer_layer.pixel_scale
    _decode_pixels(layer, mask_zeros=viewer_layer is not None)
    if zero_point is not None:
        layer.meta["zero_point"] = zero_point + survey.ab_offsets.get(band, 0)


def _annotate_band(file: FitsFile, hdu: HDU, survey: Survey, layer: Layer, band: str) -> Layer:
    """Return a copy of ``layer`` with the mask, calibration and PSF of its survey and header."""
    header = _inherit_header(file, hdu)
    band = survey.band_aliases.get(band, band)
    layer = layer.replace(meta=layer.meta | {"name": band or layer.meta["name"]})
    if survey.name:
        layer.meta["survey"] = survey.name
    if layer.mask is not None and layer.mask.dtype.kind in "iu":
        layer.mask = (layer.mask.astype(np.int64) & survey.bad_bits(layer.mask_header, band)) != 0
    _calibrate_band(layer, header, band, survey)
    if not layer.has_beam:
        psf_hdu = layer.auxiliaries.get(Role.PSF)
        if psf := read_psf_fwhm(file, hdu, band) or (psf_hdu and measure_psf_fwhm(psf_hdu)):
            layer.psf, layer.psf_unit = psf
    if band in survey.median_psf_fwhm:
        layer.meta["usual_seeing"] = survey.median_psf_fwhm[band]
    if band in survey.extinction:
        layer.meta["extinction"] = survey.extinction[band]
    if is_continuum_band(band) and not layer.has_beam:
        layer.meta["starlight"] = True
    if header.get("SIMULATE"):
        layer.meta["simulated"] = True
    return layer


def _read_velocity_meta(header: Header) -> dict[str, str | bool]:
    """Return the ``meta`` entries for a velocity map's convention, and for a second moment."""
    meta: dict[str, str | bool] = {}
    axis_types = (str(header.get(f"CTYPE{axis}", ""))[:4].upper() for axis in (3, 4))
    if convention := next(filter(None, map(_AXIS_CONVENTIONS.get, axis_types)), None):
        meta["velocity_convention"] = convention
    elif code := get_positive(header, "VELREF"):
        meta["velocity_convention"] = "radio" if code >= _VELREF_RADIO_OFFSET else "optical"
    if _SECOND_MOMENT_TYPE.match(str(header.get("BTYPE", ""))):
        meta["rotation_free"] = True
    return meta


def _select_plane(layer: Layer, index: int) -> Layer:
    error, mask = (None if cube is None else cube[index] for cube in (layer.error, layer.mask))
    return layer.replace(data=layer.data[index], error=error, mask=mask)


def read_map(
    file: FitsFile, hdu: int | str | None, plane: int | str | None, name: str | None = None
) -> Layer:
    """Read a map, or one plane of a stack. ``name`` selects among several science extensions."""
    images = planes.find_science_hdus(file, hdu)
    if name:
        images = [image for image in images if image.name == name.upper()] or images
    are_bands = len(images) > 1 and _count_bands(_name_images(file, images)) > 1
    image = planes.select_science_hdu(file, images, are_bands=are_bands)
    layer, header = read_layer(file, image), _inherit_header(file, image)
    survey = identify_survey(header)
    band = _read_band_name(header, survey)
    if layer.data.ndim > 3 or (layer.data.ndim == 2 and plane not in (None, 0)):
        raise file.build_error(f"cannot read a map with plane={plane!r} from shape {image.shape}")
    if layer.data.ndim == 3:
        bands = _read_plane_bands(header, len(layer.data)) if "BANDS" in header else []
        if isinstance(plane, str) and plane.lower() in bands:
            plane = bands.index(plane.lower())
        index, error_index, name, unit = planes.find_named_plane(file, image, plane)
        stack, layer = layer.data, _select_plane(layer, index)
        layer.error = layer.error if error_index is None else stack[error_index]
        layer.unit = parse_unit(_PIPE3D_UNITS.get(unit, unit)) if unit else layer.unit
        layer.meta["name"] = name
        band = bands[index] if index < len(bands) else ""
    if layer.unit.is_equivalent(u.km / u.s):
        layer.meta |= _read_velocity_meta(header)
    layer.bins = planes.read_bins(layer.auxiliaries.get(Role.BINS), layer.data)
    return _annotate_band(file, image, survey, layer, band)


def _name_images(file: FitsFile, images: list[HDU]) -> dict[HDU, str]:
    """Return the band that each HDU's cards or EXTNAME specify, or "" if they specify none."""
    names = {}
    for image in images:
        survey, name = identify_survey(_inherit_header(file, image)), _shorten_band_name(image.name)
        is_band = is_continuum_band(name) or _SPACE_FILTER.match(name) or name in ("nuv", "fuv")
        label = _shorten_band_name(get_science_label(image)) or (name if is_band else "")
        names[image] = _read_band_name(image.header, survey) or label
    return names


def _count_bands(names: dict[HDU, str]) -> int:
    return len(set(filter(None, names.values())))


def _find_band_hdus(file: FitsFile, images: list[HDU], band_count: int) -> dict[HDU, str]:
    """Return the images to read, with their band names. ``band_count`` is the caller's, or 0."""
    if len(images) == 1 and len(planes.squeeze_shape(images[0].shape)) > 2:
        return {images[0]: ""}  # The planes of a stack have separate names.
    names = _name_images(file, images)
    is_2d = all(len(planes.squeeze_shape(image.shape)) == 2 for image in images)
    if is_2d and band_count == len(images) > 1:
        return dict(sorted(names.items(), key=lambda item: item[0].index))
    if _count_bands(names) < 2:
        image = planes.select_science_hdu(file, images)
        header = _inherit_header(file, image)
        return {image: _read_band_name(header, identify_survey(header)) or names[image]}
    images_by_band: dict[str, list[HDU]] = {}
    for image, name in names.items():
        images_by_band.setdefault(name or image.name.lower(), []).append(image)
    return {planes.select_science_hdu(file, group): name for name, group in images_by_band.items()}


def _split_bands(file: FitsFile, image: HDU, name: str) -> tuple[list[Layer], list[str]]:
    """Return the planes of an HDU, and the band names in its header, which may be too few."""
    layer = read_layer(file, image)
    if layer.data.ndim > 3:
        raise file.build_error(f"expected a 2D or 3D image cutout, got {file.format_shapes()}")
    if layer.data.ndim == 2:
        return [layer], [name]
    layers = [_select_plane(layer, index) for index in range(len(layer.data))]
    return layers, _read_plane_bands(_inherit_header(file, image), len(layers))


def _check_band_names(file: FitsFile, names: list[str], plane_count: int) -> None:
    if not names:
        raise file.build_error(
            f"has {plane_count} planes but no BANDS card; pass `bands`, such as grz"
        )
    if len(names) != plane_count:
        raise file.build_error(f"has {plane_count} planes, but {len(names)} band names: {names}")
    if len(set(names)) < len(names):
        raise file.build_error(
            f"has duplicate bands {names}; request a single image, or pass `hdu`"
        )


def read_bands(
    file: FitsFile, bands: Sequence[str] | None, hdu: int | str | None = None
) -> tuple[dict[str, Layer], np.ndarray | None]:
    """Return every band of a file, and its raw mask bits. ``bands`` names unnamed planes."""
    images = planes.find_science_hdus(file, hdu)
    if file.header.get("DAPFRMT"):
        raise file.build_error("expected an image cutout, got MaNGA maps")
    if images[0].dtype == np.uint8 and "BSCALE" not in images[0].header:
        raise file.build_error(
            "expected a cutout of fluxes, got an 8-bit RGB image or segmentation map"
        )
    band_count = 0 if bands is None else len(bands)
    if isinstance(bands, str) and not set(bands.lower()) <= set(_ONE_LETTER_BANDS):
        band_count = 1
    names: list[str] = []
    sources: list[tuple[HDU, Survey, Layer]] = []
    for image, name in _find_band_hdus(file, images, band_count).items():
        image_layers, image_names = _split_bands(file, image, name)
        survey = identify_survey(_inherit_header(file, image))
        sources += [(image, survey, layer) for layer in image_layers]
        names += image_names
    if bands is not None:
        bands = [bands] if isinstance(bands, str) and len(sources) == 1 else bands
        header_names, names = names, [band.lower() for band in bands]
        if "BANDS" in images[0].header and names != header_names:
            raise file.build_error(f"bands must match the header's {header_names}, got {bands!r}")
    _check_band_names(file, names, len(sources))
    mask_bits = next((layer.mask for *_, layer in sources if layer.mask is not None), None)
    layers = [
        _annotate_band(file, *source, name or "image")
        for name, source in zip(names, sources, strict=True)
    ]
    return {layer.meta["name"]: layer for layer in layers}, mask_bits
