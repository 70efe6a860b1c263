"""Matching catalog column names, ignoring case, punctuation and unit suffixes."""

import re
from collections.abc import Iterable
from functools import lru_cache

from astropy import units as u

from zb3d.formats.fits.units import parse_unit

_UNITS = "arcsec|arcsecs|arcseconds|asec|arcmin|arcminutes|deg|degrees|rad|hours|kpc|pix|pixels|px"
#: As in "R90 (arcsec)", "E(B-V) [mag]", "R90(arcsec)", "R90_arcsec" and "RAdeg".
_UNIT_SUFFIX = re.compile(
    rf"(?<=\S)(?:\s+\((.*)\)|\s*\[(.*)\]|\((j2000|icrs|{_UNITS}|['\"″′°])\)"
    rf"|[ _/-](j2000|icrs|{_UNITS})|(?:(?<=^ra)|(?<=^de)|(?<=^dec))(deg))\s*$",
    re.IGNORECASE,
)
_UNIT_ALIASES = frozendict(
    {'"': "arcsec", "″": "arcsec", "asec": "arcsec", "'": "arcmin", "′": "arcmin", "°": "deg"}
    | {"d:m:s": "deg", "j2000": "", "icrs": "", "px": "pix", "pixels": "pix"}
    | dict.fromkeys(("h", "hr", "hours", "hms", "h:m:s"), "hourangle")
)


@lru_cache(maxsize=4096)
def _split_unit_suffix(name: str) -> tuple[str, str]:
    stem, unit = name.strip(), ""
    while match := _UNIT_SUFFIX.search(stem):
        text = next(group for group in match.groups() if group is not None)
        stem, unit = stem[: match.start()], unit or _UNIT_ALIASES.get(text.lower(), text)
    return re.sub(r"[^a-z0-9]", "", stem.lower()), unit


def normalize_column_name(name: object) -> str:
    """Remove case, punctuation and unit, so that ``disk-edge-on`` matches ``Disk_Edge_On``."""
    return _split_unit_suffix(str(name))[0]


def _parse_unit_suffix(name: object) -> u.UnitBase:
    """Return the unit at the end of a column name, which is dimensionless if there is none."""
    return parse_unit(_split_unit_suffix(str(name))[1])


def find_column(names: Iterable[str], *candidates: str) -> str | None:
    """Return the element of ``names`` that matches the earliest candidate, or None."""
    keys = [(normalize_column_name(name), name) for name in names]
    for candidate in candidates:
        candidate_key = normalize_column_name(candidate)
        matches = [name for key, name in keys if key == candidate_key]
        # "R90" has priority over "R90_kpc", but "R90" with "r90" is ambiguous.
        angles = [
            name for name in matches if _parse_unit_suffix(name).is_equivalent((u.deg, u.one))
        ]
        matches = angles or matches
        if len(matches) > 1:
            raise ValueError(
                f"columns {' and '.join(map(repr, matches))} could both be {candidate}"
            )
        if matches:
            return matches[0]
    return None


def compute_unit_factor(name: str, unit: object, target_unit: u.UnitBase | None) -> float:
    """Return the factor to ``target_unit`` from ``unit``, or else from the suffix of ``name``."""
    text = "" if unit is None else str(unit).strip()
    text = _UNIT_ALIASES.get(text.lower(), _UNIT_ALIASES.get(text.strip('"').lower(), text))
    if (column_unit := parse_unit(text)) == u.one:
        column_unit = _parse_unit_suffix(name)
    if target_unit is None or column_unit == u.one:
        return 1.0
    if not column_unit.is_equivalent(target_unit):
        raise ValueError(f"column {name!r} must be an angle, got unit {column_unit}")
    return float(column_unit.to(target_unit))
