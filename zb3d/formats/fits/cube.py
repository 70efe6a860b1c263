"""Spectral cubes: MaNGA LOGCUBE files, SAMI cubes, and any other FITS cube with a WCS."""

import re
import warnings
from typing import Any

import numpy as np
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS, FITSFixedWarning

from zb3d.flags import Flag
from zb3d.formats.fits.file import HDU, FitsFile, Header
from zb3d.formats.fits.image import read_layer
from zb3d.formats.fits.layer import Layer
from zb3d.formats.fits.planes import find_science_hdus, select_science_hdu, squeeze_shape
from zb3d.formats.fits.units import parse_unit
from zb3d.formats.surveys import manga, sami
from zb3d.formats.surveys.imaging import ALL_BITS, identify_survey

#: Maximum size of a cube file, in bytes. MaNGA's largest is 0.6 GB; a MUSE cube is about 3 GB.
MAX_BYTES = 8 * 2**30
#: The FITS standard's default unit by axis type. Its default of meters for wavelengths is
#: omitted, because headers without CUNIT rarely follow it.
_DEFAULT_UNITS = frozendict(FREQ="Hz", VRAD="m/s", VOPT="m/s", VELO="m/s", FELO="m/s")
#: A unit of each physical type that a spectral axis can have.
_SPECTRAL_UNITS = (u.m, u.Hz, u.m / u.s, u.m**-1, u.J)
#: The FITS standard's non-linear axis types. Any other suffix is a reference frame, as in AIPS.
_NONLINEAR_TYPE = re.compile(r"\w{4}-(LOG|TAB|GR[IA]|[FWAV]2[FWAV])")
_REST_KEYS = ("RESTFRQ", "RESTFREQ", "RESTWAV")
#: The names of extensions that list the wavelength of each plane.
_WAVELENGTH_EXTENSIONS = ("WAVE", "WAVELENGTH")
_SPECTRAL_TYPE = re.compile(r"WAV[EN]|AWAV|LAMBDA|FREQ|ENER|VRAD|VOPT|[VF]ELO", re.IGNORECASE)
#: The cards of the celestial frame, which have no axis number.
_FRAME_KEYS = ("RADESYS", "RADECSYS", "EQUINOX", "EPOCH", "LONPOLE", "LATPOLE")
_AXIS_KEYS = ("CTYPE", "CUNIT", "CRVAL", "CRPIX", "CDELT", "CROTA")


def read_cube(file: FitsFile, hdu: int | str | None = None) -> tuple[Layer, u.Quantity]:
    """Return a cube of shape (wavelength, row, column), and its spectral axis."""
    images = find_science_hdus(file, hdu) if file.images else []
    cubes = [image for image in images if len(squeeze_shape(image.shape)) == 3]
    if not cubes or manga.is_maps(file):
        raise file.build_error(f"expected a spectral cube, got {file.format_shapes()}")
    flux = select_science_hdu(file, cubes)
    layer, header = read_layer(file, flux), file.header
    axis, *spatial_axes = _find_axes(flux)
    layer.meta["name"] = "flux"
    if layer.mask is not None:
        bad_bits = identify_survey(layer.mask_header).bad_bits(layer.mask_header, "")
        layer.mask = (layer.mask if bad_bits == ALL_BITS else layer.mask & bad_bits) != 0
    if _is_osiris(file, flux):
        layer.error, layer.mask = file.hdus[1].data, file.hdus[2].data == 0
    if spatial_axes != [1, 2]:
        _move_spectral_axis_first(layer, axis)
        layer.wcs = _renumber_spatial_axes(flux.header, spatial_axes)
    if header.get("INSTRUME") == "MaNGA":
        layer.psf, layer.correlation = manga.read_psf_fwhm(header), manga.CORRELATION
        layer.meta["flags"] = manga.read_quality_flags(header)
    elif "SAMI" in str(header.get("INSTRUME")) or "CATARA" in header:
        layer.psf = header.get("PSFFWHM")
        if not (isinstance(layer.psf, int | float) and layer.psf > 0):
            layer.psf, layer.meta["flags"] = sami.MEDIAN_PSF_FWHM, [Flag.SEEING_ASSUMED.value]
        sami.correct_extinction(file, layer)
        layer.correlation, layer.wcs = sami.CORRELATION, sami.remove_frame(layer.wcs)
    if (bins := file.find_hdu("BIN_MASK")) and bins.shape == layer.data.shape[1:]:
        layer.bins = np.nan_to_num(bins.data).astype(int) - 1  # SAMI marks unbinned spaxels with 0
    return layer, _read_spectral_axis(file, flux, axis)


def _find_axes(flux: HDU) -> list[int]:
    """Return the FITS numbers of the spectral axis and of the two spatial axes."""
    axes = [1, 2, len(flux.shape) - flux.shape.index(squeeze_shape(flux.shape)[0])]
    matches = (n for n in axes[::-1] if _SPECTRAL_TYPE.match(str(flux.header.get(f"CTYPE{n}"))))
    spectral_axis = next(matches, axes[-1])
    return [spectral_axis, *(axis for axis in axes if axis != spectral_axis)]


def _is_osiris(file: FitsFile, flux: HDU) -> bool:
    """Return whether unnamed HDUs of noise and quality follow ``flux``, as for Keck's OSIRIS."""
    instrument = f"{file.header.get('INSTRUME')} {file.header.get('CURRINST')}".upper()
    return (
        "OSIRIS" in instrument
        and flux.index == 0
        and [(hdu.name, hdu.shape) for hdu in file.hdus[1:3]] == [("", flux.shape)] * 2
        and file.hdus[2].dtype == np.uint8
    )


def _move_spectral_axis_first(layer: Layer, axis: int) -> None:
    """Transpose the arrays of a cube whose spectral axis has the FITS number ``axis``, 1 or 2."""
    for name in ("data", "error", "mask"):
        if (array := getattr(layer, name)) is not None:
            setattr(layer, name, np.ascontiguousarray(np.moveaxis(array, -axis, 0)))


def _renumber_spatial_axes(header: Header, axes: list[int]) -> dict[str, Any] | None:
    """Return the WCS cards of two ``axes`` as those of axes 1 and 2, or None without a WCS."""
    keys = {key: key for key in _FRAME_KEYS}
    for new, old in enumerate(axes, 1):
        keys |= {f"{key}{old}": f"{key}{new}" for key in _AXIS_KEYS}
        keys |= {k: f"PV{new}{k[3:]}" for k in header if k.startswith(f"PV{old}_")}
        for new_column, old_column in enumerate(axes, 1):
            keys |= {f"{m}{old}_{old_column}": f"{m}{new}_{new_column}" for m in ("PC", "CD")}
            keys[f"PC{old:03}{old_column:03}"] = f"PC{new}_{new_column}"
    cards = {new: value for old, new in keys.items() if (value := header.get(old)) is not None}
    return cards if "CTYPE2" in cards and "CRVAL2" in cards else None


def _read_spectral_axis(file: FitsFile, flux: HDU, axis: int) -> u.Quantity:
    header, channel_count = flux.header, flux.shape[-axis]
    # MaNGA's header only approximates its logarithmic sampling; the WAVE extension is exact.
    for wave in filter(None, map(file.find_hdu, _WAVELENGTH_EXTENSIONS)):
        if wave.shape == (channel_count,):
            unit = parse_unit(wave.header.get("BUNIT") or header.get(f"CUNIT{axis}") or "Angstrom")
            return u.Quantity(wave.data, unit, dtype=float)
    unit, cards = _read_spectral_unit(file, header, axis), _build_axis_cards(header, axis)
    if cards is None or not unit.is_equivalent(_SPECTRAL_UNITS):
        name = "third" if axis == 3 else "spectral"
        raise file.build_error(f"the {name} axis requires CRVAL{axis}, CDELT{axis} and CUNIT{axis}")
    try:
        values = _compute_spectral_values(flux, cards, unit, channel_count)
    except (ValueError, KeyError, IndexError, TypeError, MemoryError) as error:
        # wcslib reports an invalid lookup table as a MemoryError.
        cause = " ".join(str(error).split())
        raise file.build_error(f"the spectral WCS of axis {axis} is invalid ({cause})") from None
    if not np.isfinite(values).all():
        raise file.build_error(f"the spectral WCS of axis {axis} is undefined for some planes")
    return values


def _is_tabulated(header: Header, axis: int) -> bool:
    return str(header.get(f"CTYPE{axis}")).endswith("-TAB")


def _is_log10(header: Header, axis: int) -> bool:
    """Return whether an axis has IRAF's log10 sampling."""
    return header.get("DC-FLAG") == 1 and not _is_tabulated(header, axis)


def _read_spectral_unit(file: FitsFile, header: Header, axis: int) -> u.UnitBase:
    """Return the unit in CUNIT, in the lookup table, in IRAF's WAT card, or else the default."""
    if text := header.get(f"CUNIT{axis}"):
        return parse_unit(text)
    if _is_tabulated(header, axis) and (table := file.find_hdu(str(header.get(f"PS{axis}_0")))):
        name = str(header.get(f"PS{axis}_1")).upper()
        for number in range(1, table.header.get("TFIELDS", 0) + 1):
            if str(table.header.get(f"TTYPE{number}")).upper() == name:
                return parse_unit(table.header.get(f"TUNIT{number}"))
    if match := re.search(r"units=(\S+)", str(header.get(f"WAT{axis}_001"))):
        return parse_unit(match[1])
    axis_type = str(header.get(f"CTYPE{axis}"))[:4].upper()
    return parse_unit(_DEFAULT_UNITS.get(axis_type, "Angstrom" if _is_log10(header, axis) else ""))


def _build_axis_cards(header: Header, axis: int) -> dict[str, Any] | None:
    """Return one axis as the cards of a one-dimensional WCS, or None if it is not defined."""
    cdelt, pc = header.get(f"CDELT{axis}"), header.get(f"PC{axis}_{axis}")
    step = header.get(f"CD{axis}_{axis}") or (pc if cdelt is None else cdelt * (pc or 1))
    # The standard's defaults make a lookup table's index the plane number.
    defaults = {"CRVAL1": 0, "CRPIX1": 0, "CDELT1": 1} if _is_tabulated(header, axis) else {}
    cards = {f"{key}1": header.get(f"{key}{axis}") for key in ("CRVAL", "CRPIX")}
    cards["CDELT1"] = step or None
    cards = {"CRPIX1": 1} | defaults | {k: v for k, v in cards.items() if v is not None}
    if not {"CRVAL1", "CDELT1"} <= cards.keys():
        return None
    ctype = str(header.get(f"CTYPE{axis}", "")).upper()
    if ctype.startswith("FELO"):
        # AIPS's optical velocity is linear in frequency. The rest frequency cancels.
        return cards | {"CTYPE1": "VOPT-F2W", "RESTFRQ": 1e9}
    if _NONLINEAR_TYPE.fullmatch(ctype) and not _is_log10(header, axis):
        cards |= {"CTYPE1": ctype} | {key: header[key] for key in _REST_KEYS if key in header}
        matches = filter(None, (re.fullmatch(rf"(P[SV]){axis}(_\d+)", key) for key in header))
        cards |= {f"{match[1]}1{match[2]}": header[match[0]] for match in matches}
    return cards | {"DC-FLAG": int(_is_log10(header, axis))}


def _compute_spectral_values(
    flux: HDU, cards: dict[str, Any], unit: u.UnitBase, channel_count: int
) -> u.Quantity:
    """Evaluate a one-dimensional WCS. Linear axes and lookup tables need no unit conversion."""
    is_tabulated = _is_tabulated(cards, 1)
    has_unit = "CTYPE1" in cards and not is_tabulated
    header = fits.Header(cards | ({"CUNIT1": unit.to_string("fits")} if has_unit else {}))
    with warnings.catch_warnings(action="ignore", category=FITSFixedWarning):
        wcs = WCS(header, flux.open_hdu_list() if is_tabulated else None)
    values = wcs.pixel_to_world_values(np.arange(channel_count))
    values = 10**values if _is_log10(cards, 1) else values
    return (values * (wcs.wcs.cunit[0] if has_unit else unit)).to(unit)
