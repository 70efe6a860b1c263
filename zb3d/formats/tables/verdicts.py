"""The table of verdicts and corrections that a report saves, or that a user writes."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from astropy import units as u

from zb3d.formats.tables import geometry, overrides
from zb3d.formats.tables.catalog import ID_COLUMNS, Catalog
from zb3d.formats.tables.columns import normalize_column_name
from zb3d.formats.tables.overrides import Overrides, parse_number

__all__ = ["FILE_NAME", "VerdictTable", "read_verdict_table"]

#: The verdicts file in a batch's output directory. Parquet readers ignore the "_" prefix.
FILE_NAME = "_verdicts.csv"
_IS_ACCEPTED = frozendict(accept=True, accepted=True, reject=False, rejected=False)
_COLUMNS = ("verdict", *overrides.COLUMNS, "ellipticity")
_NUMERIC_COLUMNS = (*overrides.NUMERIC_COLUMNS, "ellipticity")
#: Normalized names of columns that hold a user's annotations, which are ignored.
_ANNOTATION_NAME = re.compile(r"note|comment|reason|remark|^rat(er|ing)|^rank")
#: Normalized names that probably mean a correction, besides those that suggest a geometry.
_CORRECTION_NAME = re.compile(
    r"bar|mask|exclu|restor|cent(er|re)|thresh|percentile|level|fraction|peak|angle|star|overrid"
    r"|^[xy](c|0|pos|pix|image|cen)"
)
#: Empirical; the `difflib` ratio from which a column's name is a misspelling of a known one.
_MIN_SIMILARITY = 0.75


class VerdictTable(NamedTuple):
    """The verdicts and corrections of a table, by galaxy id."""

    name: str
    #: Whether each galaxy that has a verdict was accepted.
    verdicts: Mapping[str, bool]
    #: The corrections of every listed galaxy, which may be empty.
    overrides: Mapping[str, Overrides]
    #: Each galaxy's position in the file, such as "line 3".
    locations: Mapping[str, str]
    #: Whether the table has any column of corrections.
    has_override_columns: bool


def read_verdict_table(source: Any, *, read_overrides: bool = True) -> VerdictTable:
    """Read a path or a table. A malformed row raises a `FormatError` that names its line.

    Without ``read_overrides``, every column but the id and the verdict is ignored.
    """
    table = Catalog(source)
    names = _find_columns(table) if read_overrides else {"verdict": table.require_column("verdict")}
    ids = table.read_ids().to_pylist()
    columns = {key: table.read_cells(name) for key, name in names.items()}
    factors = {
        key: table.compute_unit_factor(name, geometry.UNITS.get(key, u.one))
        for key, name in names.items()
        if key in geometry.UNITS and any(columns[key])
    }
    verdicts: dict[str, bool] = {}
    corrections: dict[str, Overrides] = {}
    locations: dict[str, str] = {}
    for index, galaxy_id in enumerate(ids):
        cells = {key: column[index] for key, column in columns.items() if column[index]}
        location = table.locate_row(index)
        try:
            verdict = _parse_verdict(cells.pop("verdict", ""))
            row = Overrides.from_cells(_convert_numbers(cells, factors, table.allows_decimal_comma))
            if verdict is not None and verdicts.setdefault(galaxy_id, verdict) != verdict:
                raise ValueError("the galaxy is both accepted and rejected")
            if row and (previous := corrections.get(galaxy_id)) and previous != row:
                raise ValueError(f"{locations[galaxy_id]} has other corrections; merge the rows")
        except ValueError as error:
            raise table.build_error(f"{location} ({galaxy_id}): {error}") from None
        if not corrections.get(galaxy_id):
            corrections[galaxy_id], locations[galaxy_id] = row, location
    return VerdictTable(table.name, verdicts, corrections, locations, [*names] != ["verdict"])


def _find_columns(table: Catalog) -> dict[str, str]:
    """Return the table's name for each of `_COLUMNS` that it has."""
    aliases = table.find_geometry_columns()
    matches = {key: aliases.get(key) or table.find(key) for key in _COLUMNS}
    names = {key: name for key, name in matches.items() if name}
    used = {*names.values(), *map(table.find, ID_COLUMNS)}
    geometry_names = table.list_unused_geometry_columns(filter(None, used))
    for name in table.names:
        if name not in used and any(table.read_cells(name)):
            _check_unused_column(table, name, name in (*geometry_names, *aliases.values()))
    if not names:
        raise table.build_error(f"has no column verdict, or any of {', '.join(overrides.COLUMNS)}")
    return names


def _check_unused_column(table: Catalog, name: str, is_geometry: bool) -> None:
    """Raise if a column that has values was probably meant as a verdict or a correction."""
    key = normalize_column_name(name)
    if _ANNOTATION_NAME.search(key):
        return
    if re.fullmatch(r"_\d+", name) and table.names.index(name):  # The first may be a row index.
        raise table.build_error(f"column {table.names.index(name) + 1} has values but no name")
    candidates = {normalize_column_name(column): column for column in _COLUMNS}
    similar = difflib.get_close_matches(key, candidates, n=1, cutoff=_MIN_SIMILARITY)
    if similar or is_geometry or _CORRECTION_NAME.search(key):
        hint = f"; did you mean {candidates[similar[0]]!r}?" if similar else ""
        raise table.build_error(
            f"column {name!r} would be ignored: rename it to one of verdict, "
            f"{', '.join(overrides.COLUMNS)} or notes, each used once, or delete it{hint}"
        )


def _parse_verdict(text: str) -> bool | None:
    if text and text.lower() not in _IS_ACCEPTED:
        raise ValueError(f"verdict must be 'accept' or 'reject', got {text!r}")
    return _IS_ACCEPTED.get(text.lower())


def _convert_numbers(
    cells: dict[str, str], factors: Mapping[str, float], allows_decimal_comma: bool
) -> dict[str, Any]:
    """Return the cells with numbers in degrees and arcsec, and an ellipticity as an axis ratio."""
    converted: dict[str, Any] = dict(cells)
    for key in cells.keys() & _NUMERIC_COLUMNS:
        text = cells[key].replace(",", ".") if allows_decimal_comma else cells[key]
        # Sexagesimal coordinates have their own unit.
        is_scaled = factors.get(key, 1) != 1 and not re.search("[: hd]", text)
        converted[key] = parse_number(key, text) * factors[key] if is_scaled else text
    if (ellipticity := converted.pop("ellipticity", None)) is not None:
        if "axis_ratio" in converted:
            raise ValueError("a shape has either axis_ratio or ellipticity, got both")
        converted["axis_ratio"] = round(1 - parse_number("ellipticity", ellipticity), 12)
    return converted
