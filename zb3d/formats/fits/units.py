"""Parsing the non-standard unit strings in FITS headers and catalogs."""

import re
import warnings
from functools import cache, lru_cache
from typing import Any

from astropy import units as u

type UnitLike = u.UnitBase | str

#: For each Astropy unit name, a case-insensitive pattern of its spellings in headers.
#: They are applied in this order.
_SPELLINGS = frozendict(
    {"km/s": r"kms(\^?-1)?|km/?sec", "ct/s": "cps"},
    Angstrom=r"ang|angstroms?|aa",
    # A single-case spelling does not distinguish milli from mega. Only MJy/sr is in common use.
    MJy=r"(?-i:MJY|mjy)(?=\W*(sr|ster))|(?-i:M[Jj]y)",
    mJy=r"(?-i:m[Jj][Yy]|MJY)|milli-?j(ansk)?y",
    uJy=r"[uµμ]jy|micro-?j(ansk)?y",
    nJy=r"njy|nano-?j(ansk)?y",
    Jy=r"jy|janskys?",
    K=r"k|kelvins?",
    adu=r"adus?|dn",
    arcmin=r"arcmin(ute)?s?",
    arcsec=r"arcsec(ond)?s?",
    ct=r"counts?|cts",
    deg=r"deg(rees?)?",
    electron=r"electrons?|(?<![\d.])e(-(?!\d)|(?=/s))",
    erg=r"ergs?",
    mag=r"mag(nitude)?s?",
    nanomaggy=r"nanomagg(y|ies)|nmgy",
    s=r"s|sec(ond)?s?",
    m=r"metr|met(er|re)s?|m(?=$|[/ .*]+s\b|[*^]*-?\d)",
    nm=r"nm|nanomet(er|re)s?",
    sr=r"sr|ster(adians?)?",
    um=r"[uµμ]m|microns?|micromet(er|re)s?",
    **{name: name for name in ("beam", "km", "cm", "pc", "kpc", "yr", "Hz", "kHz", "MHz", "GHz")},
)
#: Text that does not affect the unit: "per pixel", the temperature scale that GILDAS appends,
#: as in "K (Tmb)", and the words for a dimensionless value.
_IGNORED_TEXT = re.compile(
    r"/\s*(spaxel|pixel|pix)\b|[.*]?\b(spaxel|pixel|pix)(\*\*|\^)?(-1|\(-1\))|\bspaxel\b"
    r"|\s*[(\[]T_?(mb|[abr]\*?)[)\]]|^(unitless|dimensionless|none)$",
    re.IGNORECASE,
)
#: AIPS's abbreviations of "per beam".
_PER_BEAM = re.compile(r"/\s*(bm|b)\b", re.IGNORECASE)
#: The two factors of a moment map's unit: an intensity and a velocity, or any unit after "/beam".
_MOMENT_FACTORS = (
    re.compile(r"(.+/\s*beam)(?:\s*[.*]\s*|\s+)([A-Za-z].*)"),
    re.compile(r"(.*[\w)])[ .*]+(k?m/s)"),
    re.compile(r"(k?m/s)[ .*]+((?:[munM]?Jy|m?K)\b.*)"),
)
#: A power of a whole unit, as in MUSE's variances, which Astropy does not parse.
_POWER_OF_UNIT = re.compile(r"\((.+)\)(?:\*\*|\^)(-?\d)")


class _UnknownUnit(u.IrreducibleUnit):
    """A unit that is defined by its name alone, so that it is equal to its pickled copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _define_unit, (self.name,)


def _parse_with_astropy(text: str) -> u.UnitBase | None:
    """Parse a unit in Astropy's spelling, but with the conventions of astronomical software.

    "A" is the angstrom. In a moment map's "Jy/beam.km/s" the velocity is a multiplier, whereas
    Astropy would divide by every factor after the first slash.
    """
    text = _PER_BEAM.sub("/beam", re.sub(r"(?<![A-Za-z])A(?![A-Za-z_])", "Angstrom", text))
    power = _POWER_OF_UNIT.fullmatch(text)
    if power and (base := _parse_with_astropy(power[1])) is not None:
        return base ** int(power[2])
    for match in filter(None, (pattern.fullmatch(text) for pattern in _MOMENT_FACTORS)):
        left, right = map(_parse_with_astropy, match.groups())
        if left is not None and right is not None:
            return left * right
    with warnings.catch_warnings(action="ignore", category=u.UnitsWarning):
        unit = u.Unit(text, parse_strict="silent")
    return None if isinstance(unit, u.UnrecognizedUnit) else unit


@lru_cache(maxsize=256)
def parse_unit(text: str | None) -> u.UnitBase:
    """Parse a survey's unit string, ignoring "per spaxel" because all maps are per pixel.

    An unrecognized string defines a new irreducible unit, so that arithmetic still works.
    """
    original = str(text or "").replace("{", "(").replace("}", ")").strip()
    text = _IGNORED_TEXT.sub("", original)
    for name, pattern in _SPELLINGS.items():
        text = re.sub(rf"(?<![a-z])({pattern})(?![a-z])", name, text, flags=re.IGNORECASE)
    unit = _parse_with_astropy(text.strip())
    return _define_unit(original) if unit is None else unit


@cache
def _define_unit(name: str) -> u.UnitBase:
    return _UnknownUnit([name], format={"latex": re.sub(r"[^A-Za-z0-9/.-]", "~", name)})


@lru_cache(maxsize=256)
def is_same_unit(first: u.UnitBase, second: u.UnitBase) -> bool:
    """Return ``first == second``, which Astropy evaluates slowly for unrelated units."""
    return bool(first == second)


@lru_cache(maxsize=256)
def format_unit(unit: u.UnitBase) -> str:
    """Return a unit as a string that `as_unit` can parse."""
    return str(unit.to_string())


@lru_cache(maxsize=256)
def _parse_any_spelling(text: str) -> u.UnitBase:
    unit = _parse_with_astropy(text)
    return parse_unit(text) if unit is None else unit


def as_unit(unit: Any) -> u.UnitBase:
    """Convert a unit, None, or a string in Astropy's or a survey's spelling to a unit."""
    if isinstance(unit, u.UnitBase):
        return unit
    return _parse_any_spelling(unit or "") if isinstance(unit, str | None) else u.Unit(unit)
