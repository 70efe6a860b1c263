"""The catalog columns that contain a galaxy's position, shape and size."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Row
lazy from astropy.coordinates import Angle

from zb3d.formats.tables import columns

type RowLike = Row | Mapping[str, Any]

#: The column names of each quantity in order of priority, from zb3d, MaNGA's drpall, the
#: NASA-Sloan Atlas (NSA), SAMI and Galaxy Zoo DESI.
COLUMNS = frozendict(
    ra=("objra", "ra_obj", "ra", "raj2000", "right_ascension", "alpha"),
    dec=("objdec", "dec_obj", "dec", "dej2000", "decj2000", "de", "declination", "delta"),
    position_angle=("position_angle", "nsa_elpetro_phi", "elpetro_phi", "pamge", "pa", "phi"),
    axis_ratio=("axis_ratio", "nsa_elpetro_ba", "elpetro_ba", "ba", "q"),
    ellipticity=("ellipticity", "epsmge_lw", "ellip"),
    r50=("r50", "nsa_elpetro_th50_r", "elpetro_th50_r", "r_e"),
    r90=("r90", "nsa_elpetro_th90_r", "elpetro_th90_r"),
    # Radii of circular apertures, as opposed to semi-major axes.
    circular_r50=("circular_r50", "remge", "petro_th50", "est_petro_th50"),
    circular_r90=("circular_r90", "petro_th90", "est_petro_th90"),
    redshift=("redshift", "nsa_z", "z_spec"),
)
UNITS = frozendict(
    dict.fromkeys(("ra", "dec", "position_angle"), u.deg)
    | dict.fromkeys(("r50", "r90", "circular_r50", "circular_r90"), u.arcsec)
)
#: Sentinels for missing values. The positive ones apply only to angles: others could be valid.
_SENTINELS = (-99, -99.99, -999, -9999, -99999, 999, 9999, 99999)
#: A lower value of any quantity is also a sentinel.
_MIN_VALID_VALUE = -999


def is_missing(numbers: Any, *, is_angle: bool = True) -> Any:
    """Return a mask of the numbers that are sentinels for missing values."""
    return np.isin(numbers, [sentinel for sentinel in _SENTINELS if is_angle or sentinel < 0])


def list_candidate_columns(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return `COLUMNS`, adjusted for names whose meaning depends on the table's other ``names``."""
    candidates: dict[str, tuple[str, ...]] = dict(COLUMNS)
    if any(columns.normalize_column_name(name) == "nsaid" for name in names):
        candidates["redshift"] += ("z",)  # a magnitude in catalogs other than the NSA
    if not any(str(name).upper() == "ALPHA_J2000" for name in names):
        # Except in SExtractor catalogs, "alpha" and "delta" may be slopes.
        candidates |= {key: candidates[key][:-1] for key in ("ra", "dec")}
    return candidates


@lru_cache(maxsize=64)
def find_columns(names: tuple[str, ...]) -> Mapping[str, str]:
    """Return the element of ``names`` for each quantity that has a column."""
    candidates = list_candidate_columns(names)
    matches = {key: columns.find_column(names, *candidates[key]) for key in candidates}
    return frozendict({key: name for key, name in matches.items() if name is not None})


def parse_sexagesimal(texts: list[str], *, is_ra: bool) -> np.ndarray:
    """Convert sexagesimal coordinates to degrees. Right ascensions default to hours."""
    for text in texts:
        if not (len(text.replace(":", " ").split()) > 1 or text[-1] in "sm\"'"):
            non_numeric = (item for item in texts if not re.fullmatch(r"[-+.\deE]+", item, re.A))
            example = next(non_numeric, text)
            raise ValueError(f"values must be all numbers or all sexagesimal, got {example!r}")
    return np.asarray(Angle(texts, unit=u.hourangle if is_ra else u.deg).deg)


def _list_field_names(row: Any) -> Iterable[str]:
    if hasattr(row, "keys"):
        return row.keys()
    if hasattr(row, "array"):  # a FITS record
        return row.array.names
    if getattr(getattr(row, "dtype", None), "names", None):
        return row.dtype.names
    raise TypeError(f"row must be a table row or a mapping, got {type(row).__name__}")


def read_row(row: Any) -> dict[str, float]:
    """Return a row's quantities in degrees and arcsec, with NaN for missing values."""
    is_table = hasattr(row, "columns") and hasattr(row, "iloc") and not hasattr(row, "table")
    if is_table:
        if len(row) != 1:
            raise ValueError(f"expected one row of a table, got {len(row)}")
        row = row.iloc[0] if hasattr(row, "isnull") else row[0]  # pandas or Astropy
    values = {}
    for quantity, name in find_columns(tuple(_list_field_names(row))).items():
        value = row[name]
        if type(value) is not float or name != quantity:  # normalized values need no parsing
            column = row.table[name] if hasattr(row, "colnames") else value
            value = _parse_cell(value, name, getattr(column, "unit", None), quantity)
        must_be_positive = quantity not in ("ra", "dec", "position_angle", "ellipticity")
        is_sentinel = value in _SENTINELS or value < _MIN_VALID_VALUE
        values[quantity] = math.nan if is_sentinel or (must_be_positive and value <= 0) else value
    if "ellipticity" in values:
        axis_ratio = 1 - values.pop("ellipticity")
        if math.isnan(values.get("axis_ratio", math.nan)):
            values["axis_ratio"] = axis_ratio
    return values


def _parse_cell(value: Any, name: str, unit: Any, quantity: str) -> float:
    if np.size(value) != 1:
        raise ValueError(f"column {name!r} must have one value per row, got {np.size(value)}")
    if value is None or np.any(getattr(value, "mask", False)) or not str(value).strip():
        return math.nan
    try:
        number = float(np.ravel(getattr(value, "value", value))[0])
    except ValueError:
        if quantity in ("ra", "dec") and re.search("[: m]", str(value).strip()):
            return float(parse_sexagesimal([str(value)], is_ra=quantity == "ra")[0])
        raise ValueError(f"column {name!r} must be a number, got {str(value)!r}") from None
    factor = columns.compute_unit_factor(name, unit, UNITS.get(quantity))
    return math.nan if number in _SENTINELS else number * factor
