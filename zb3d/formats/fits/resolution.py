"""The angular resolution that a FITS file records: a radio beam, or the FWHM of a PSF."""

import math
import re

import numpy as np
from astropy import units as u
from astropy.io import fits
lazy from radio_beam import Beam, Beams
lazy from scipy import ndimage

from zb3d.formats.fits.file import HDU, Cards, FitsFile, Header

#: The keywords of a beam's major and minor FWHM, in the usual spelling and in Obit's.
_BEAM_KEYS = (("BMAJ", "BMIN"), ("CLEANBMJ", "CLEANBMN"))
#: The HISTORY records of AIPS and CASA. Other records that mention BMAJ are task inputs.
_BEAM_HISTORY = re.compile(rb"HISTORY (AIPS +CLEAN +BMAJ=|> *restoration:)")
_PSF_KEYS = ("PSFFWHM", "PSF_FWHM", "SEEING", "L1FWHM", "FWHM")
#: Samples per pixel, and half-width in pixels, of the interpolated core of a PSF image.
_PSF_OVERSAMPLING, _PSF_HALF_WIDTH = 8, 32


def get_positive(header: Header, key: str) -> float | None:
    """Return a card's value if it is a positive, finite number (and not a bool)."""
    if (value := header.get(key)) is None:
        return None
    return float(value) if type(value) in (int, float) and 0 < value < math.inf else None


def read_beam_fwhm(file: FitsFile, hdu: HDU) -> float | None:
    """Return the FWHM in arcsec of a circular beam with the area of the recorded one, or None."""
    headers = (hdu.header, file.header) if hdu.index else (hdu.header,)
    if fwhm := next(filter(None, map(_read_beam_cards, headers)), None):
        return fwhm
    try:
        if (table := file.find_hdu("BEAMS")) and table.is_table:
            return _read_beam_table(table)
        return next(filter(None, map(_read_beam_history, headers)), None)
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise file.build_error(f"the beam in BEAMS or HISTORY is invalid ({error})") from None


def _read_beam_cards(header: Cards) -> float | None:
    for major_key, minor_key in _BEAM_KEYS:
        if major_axis := get_positive(header, major_key):
            comment = header.get_comment(major_key).lower()
            is_arcsec = "arcsec" in comment and not re.search(r"deg|\d", comment)
            fwhm = math.sqrt(major_axis * (get_positive(header, minor_key) or major_axis))
            return fwhm if is_arcsec else 3600 * fwhm
    return None


def _read_beam_history(header: Cards) -> float | None:
    """Return the FWHM of the last beam in HISTORY, since each convolution appends one."""
    text = header._text
    if not (starts := [match.start(1) for match in _BEAM_HISTORY.finditer(text)]):
        return None
    record = text[starts[-1] : starts[-1] + fits.Card.length - len("HISTORY ")].decode("latin-1")
    history = fits.Header([("HISTORY", " ".join(record.replace("=", "= ").split()))])
    beam = Beam.from_fits_history(history)
    return None if beam is None else math.sqrt((beam.major * beam.minor).to_value(u.arcsec**2))


def _read_beam_table(table: HDU) -> float | None:
    """Return the median FWHM of the channels' beams, excluding those of flagged channels."""
    beams = Beams.from_fits_bintable(fits.BinTableHDU(table.data))
    widths = np.sqrt(beams.major * beams.minor).to_value(u.arcsec)
    widths = widths[np.isfinite(widths) & (widths > 0)]
    return float(np.median(widths)) if widths.size else None


def read_psf_fwhm(file: FitsFile, hdu: HDU, band: str) -> tuple[float, str] | None:
    """Return the PSF FWHM in the header, and its unit: "arcsec" or "pix"."""
    headers = (hdu.header, file.header) if hdu.index else (hdu.header,)
    for key in (f"PSF_{band.upper()}"[:8].replace(".", "_"), *_PSF_KEYS):
        for header in headers:
            if header.get(key) and (fwhm := get_positive(header, key)):
                if unit := re.search("arcsec|pix", header.get_comment(key).lower()):
                    return fwhm, unit[0]
                if key != "FWHM":  # the only keyword with no conventional unit
                    return fwhm, "arcsec"
    return None


def measure_psf_fwhm(hdu: HDU) -> tuple[float, str] | None:
    """Return the FWHM of a PSF image from its area above half maximum, and its unit."""
    image = np.nan_to_num(np.squeeze(hdu.data).astype(float))
    if image.ndim != 2 or not image.max(initial=0) > 0:
        return None
    peak = np.unravel_index(image.argmax(), image.shape)
    core = image[tuple(slice(max(i - _PSF_HALF_WIDTH, 0), i + _PSF_HALF_WIDTH + 1) for i in peak)]
    core = ndimage.zoom(core, _PSF_OVERSAMPLING, mode="nearest", grid_mode=True)
    is_above = core > core.max() / 2
    if is_above[[0, -1]].any() or is_above[:, [0, -1]].any():  # not a compact source
        return None
    fwhm = 2 * math.sqrt(np.count_nonzero(is_above) / math.pi) / _PSF_OVERSAMPLING
    if scale := _read_pixel_scale(hdu.header):
        return fwhm * scale, "arcsec"
    return fwhm / (get_positive(hdu.header, "OVERSAMP") or 1), "pix"


def _read_pixel_scale(header: Header) -> float | None:
    """Return the pixel scale of a PSF image in arcsec, which may be finer than the image's."""
    if scale := get_positive(header, "PIXSCALE") or get_positive(header, "PIXELSCL"):
        return scale
    if not str(header.get("CTYPE1")).startswith("RA--"):
        return None
    if "CD1_1" in header:
        return 3600 * math.hypot(header["CD1_1"], header.get("CD2_1", 0))
    step = header.get("CDELT1", 0) * math.hypot(header.get("PC1_1", 1), header.get("PC1_2", 0))
    return 3600 * abs(step) or None
