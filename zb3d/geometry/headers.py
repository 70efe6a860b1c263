"""Parsing of WCS cards: a matrix for an undistorted TAN projection, or else an Astropy WCS."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from astropy import units as u
from astropy.coordinates import FK5, ICRS, CartesianRepresentation
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS

from zb3d.formats.fits.file import Cards
from zb3d.kernels.gnomonic import build_projection

__all__ = [
    "build_celestial_wcs",
    "build_projection_matrix",
    "build_tan_matrix",
    "build_tangent_basis",
    "extract_wcs_cards",
    "fk5_to_icrs",
]

#: The keywords of every WCS and distortion convention.
_WCS_KEYWORD = re.compile(
    r"^(?:C(?:TYPE|UNIT|RVAL|RPIX|DELT|ROTA|[PQ]DIS)\d+|(?:CD|PC|PV|PS|QV)\d[\d_]*|D[PQ]\d|D2IM.*"
    r"|[AB]P?_(?:ORDER|\d+_\d+)|PROJP\d|L(?:ON|ONG|AT)POLE|RADEC?SYS|EQUINOX|EPOCH|PLTRAH|AMD[XY]\d+"
    r"|WAT\d_\d+|WCSAXES)$",
    re.MULTILINE,
)
#: The subset that `build_tan_matrix` implements.
_SUPPORTED_KEYWORD = re.compile(
    r"C(TYPE|UNIT|RVAL|RPIX|DELT)[12]|(CD|PC)[12]_[12]|L(ON|AT)POLE|RADEC?SYS|EQUINOX"
)
#: Without a -SIP suffix in CTYPE, these are left over from an image that was since resampled.
_SIP_KEYWORD = re.compile(r"[AB]P?_(?:ORDER|DMAX|\d+_\d+)")
_CELESTIAL_CTYPE = re.compile(r"RA--|DEC-|.L(ON|AT)")
_EXTRA_AXIS_KEYWORD = re.compile(
    r"C(TYPE|UNIT|RVAL|RPIX|DELT|ROTA)[3-9]|(PC|CD)(0*[3-9]_?0*\d|0*\d_?0*[3-9])|P[VS][3-9]_\d+|WCSAXES"
)
#: Radians in the tangent plane beyond which rounding errors, and not pixels, determine directions.
_MAX_PLANE_COORDINATE = 1e6


def build_tangent_basis(ra: float, dec: float) -> np.ndarray:
    """Return the east, north and radial unit vectors, as columns, at a position in degrees."""
    return build_projection(ra, dec, ((1, 0, 0), (0, 1, 0)))


@cache
def fk5_to_icrs() -> np.ndarray:
    """Return the rotation from FK5 (J2000) to ICRS, which differ by about 0.03 arcsec."""
    axes = FK5(CartesianRepresentation(np.eye(3) * u.one))
    return np.asarray(axes.transform_to(ICRS()).cartesian.xyz)


def build_projection_matrix(
    center: tuple[float, float], steps: Sequence[Sequence[float]], pixel: tuple[float, float]
) -> np.ndarray:
    """Return the matrix of a TAN projection whose tangent point, ``center``, is at ``pixel``.

    ``steps`` is the CD matrix, in degrees. ``pixel`` is zero-based.
    """
    (east_x, east_y), (north_x, north_y) = steps
    if east_x * north_y == east_y * north_x:
        raise ValueError("the pixel scale of wcs must be non-zero, got a singular matrix")
    rows = [(math.radians(x_step), math.radians(y_step)) for x_step, y_step in steps]
    plane = tuple((dx, dy, -dx * pixel[0] - dy * pixel[1]) for dx, dy in rows)
    if max(map(abs, plane[0] + plane[1])) > _MAX_PLANE_COORDINATE:
        raise ValueError(
            f"the pixel scale and CRPIX of wcs must locate the image near its tangent point, got "
            f"{steps} degrees per pixel from pixel {pixel}"
        )
    return build_projection(*center, plane)


@lru_cache(maxsize=64)
def _find_matrix_convention(keywords: tuple[str, ...]) -> str | None:
    """Return "CD" or "PC" for a header's keywords, or None if a WCS keyword is unsupported."""
    keys = [k for k in _WCS_KEYWORD.findall("\n".join(keywords)) if not _SIP_KEYWORD.fullmatch(k)]
    prefixes = {key[:2] for key in keys if key[3:4] == "_"}
    if {"CD", "PC"} <= prefixes or not all(
        _SUPPORTED_KEYWORD.fullmatch(key) or _EXTRA_AXIS_KEYWORD.fullmatch(key) for key in keys
    ):
        return None
    return "CD" if "CD" in prefixes else "PC"


def build_tan_matrix(header: Mapping[str, Any]) -> np.ndarray | None:
    """Return the matrix from (x, y, 1) to an ICRS direction, or None if a card is unsupported."""
    get = header.get
    if (get("CTYPE1"), get("CTYPE2")) != ("RA---TAN", "DEC--TAN"):
        return None
    ra, dec, equinox = get("CRVAL1", 0.0), get("CRVAL2", 0.0), get("EQUINOX")
    frame = get("RADESYS") or get("RADECSYS") or ("FK5" if equinox else "ICRS")
    if (
        (convention := _find_matrix_convention(tuple(header))) is None
        or (get("CUNIT1", "deg"), get("CUNIT2", "deg")) != ("deg", "deg")
        or get("LONPOLE", 0 if dec == 90 else 180) != 180
        or not (frame == "ICRS" or (frame == "FK5" and equinox in (None, 2000)))
    ):
        return None
    if convention == "CD":
        steps = [(get("CD1_1", 0.0), get("CD1_2", 0.0)), (get("CD2_1", 0.0), get("CD2_2", 0.0))]
    else:
        x_scale, y_scale = get("CDELT1", 1.0), get("CDELT2", 1.0)
        steps = [
            (x_scale * get("PC1_1", 1.0), x_scale * get("PC1_2", 0.0)),
            (y_scale * get("PC2_1", 0.0), y_scale * get("PC2_2", 1.0)),
        ]
    pixel = get("CRPIX1", 0.0) - 1, get("CRPIX2", 0.0) - 1
    matrix = build_projection_matrix((ra, dec), steps, pixel)
    return matrix if frame == "ICRS" else fk5_to_icrs() @ matrix


def extract_wcs_cards(wcs: WCS) -> dict[str, Any]:
    """Return the cards that `build_tan_matrix` reads, which exclude any distortion."""
    wcsprm = wcs.wcs
    wcsprm.set()  # converts angles to degrees, and fills in the defaults
    cards = {"RADESYS": wcsprm.radesys, "LONPOLE": wcsprm.lonpole}
    cards |= {"EQUINOX": wcsprm.equinox} if math.isfinite(wcsprm.equinox) else {}
    for i, row in enumerate(wcsprm.get_cdelt()[:, None] * wcsprm.get_pc()):
        cards |= {f"CTYPE{i + 1}": wcsprm.ctype[i], f"CUNIT{i + 1}": str(wcsprm.cunit[i])}
        cards |= {f"CRVAL{i + 1}": wcsprm.crval[i], f"CRPIX{i + 1}": wcsprm.crpix[i]}
        cards |= {f"CD{i + 1}_1": row[0], f"CD{i + 1}_2": row[1]}
    return cards


def build_celestial_wcs(cards: Mapping[str, Any]) -> WCS:
    """Build the celestial WCS of a header, ignoring its other axes, which may be invalid."""
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        header = cards.astropy if isinstance(cards, Cards) else fits.Header(cards)
        if "A_ORDER" in header and not str(header.get("CTYPE1")).endswith("-SIP"):
            standard = [card for card in header.cards if not _SIP_KEYWORD.fullmatch(card.keyword)]
            header = fits.Header(standard, copy=True)
        if all(_CELESTIAL_CTYPE.match(str(header.get(key))) for key in ("CTYPE1", "CTYPE2")):
            kept = (
                card for card in header.cards if not _EXTRA_AXIS_KEYWORD.fullmatch(card.keyword)
            )
            header = fits.Header([card for card in kept if card.keyword[:5] != "NAXIS"], copy=True)
        try:
            if isinstance(cards, Cards) and ("CPDIS1" in cards or "D2IMDIS1" in cards):
                wcs = WCS(header, cards.open_hdu_list())  # distortion tables are in other HDUs
            else:
                wcs = WCS(header)
            return wcs if wcs.naxis == 2 else wcs.celestial
        except (AttributeError, KeyError, MemoryError, TypeError) as error:
            raise ValueError(f"the WCS cards are invalid ({error})") from None
