"""Writers of a catalog for publication, whose columns have units and descriptions.

Each takes a table with a masked cell or NaN for a missing value, and the lines of its notes.
"""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from astropy import units as u
from astropy.io import fits, votable
from astropy.table import Column, MaskedColumn, Table

from zb3d.formats.tables.aastex import write_aastex
from zb3d.formats.tables.delimited import write_csv, write_ecsv

__all__ = ["JournalFormat", "select_format", "write_column_list"]

#: A float64 needs at most this many significant digits to be read back exactly.
_MAX_DIGITS = 17
#: An MRT column is in fixed-point notation if its values lie in this range, and need no more
#: than `_MAX_DIGITS` decimals.
_FIXED_POINT_RANGE = (1e-4, 1e9)
#: A column's line in Astropy's MRT header: its bytes and its Fortran format.
_MRT_COLUMN = re.compile(r"^ *(\d+(?:- *\d+)?) +([AIFE][\d.]+) +--- +c\d+\b", re.MULTILINE)
_MRT_RULE = "-" * 80
_CONTROLS = re.compile(r"[\x00-\x1f\x85\u2028\u2029]")
#: The placeholder for each cell of an MRT column that has no value.
_BLANK = "\x01"


def _to_ascii(text: str) -> str:
    """Return one line of printable ASCII, with other characters as backslash escapes."""
    return re.sub(r"[^ -~]", lambda match: match[0].encode("unicode_escape").decode(), text)


def _format_unit(unit: u.UnitBase | None, standard: str) -> str | None:
    """Return a unit in a standard's syntax; it is empty for none, and None if it has no form."""
    if unit is None or unit == u.one:
        return ""
    if standard == "cds" and unit == u.dex:
        return "[-]"
    try:
        with warnings.catch_warnings(action="ignore", category=u.UnitsWarning):  # Deprecated units.
            text = unit.to_string(standard)
            return text if u.Unit(text, format=standard) == unit else None
    except ValueError, TypeError:
        return None


def _describe_with_unit(column: Column, standard: str) -> str:
    """Return a column's description, followed by its unit if the standard cannot express that."""
    is_expressible = _format_unit(column.unit, standard) is not None
    return column.description if is_expressible else f"{column.description}, in {column.unit}"


def _find_missing(column: Column) -> np.ndarray:
    values = np.asarray(column)
    is_empty = values == "" if values.dtype.kind == "U" else ~np.isfinite(values)
    return np.ma.getmaskarray(column) | is_empty


def _select_float_format(values: np.ndarray) -> str:
    """Return the shortest format, the same for all ``values``, that reads back exactly."""
    magnitudes = np.abs(values[values != 0])
    is_fixed = np.all((magnitudes >= _FIXED_POINT_RANGE[0]) & (magnitudes < _FIXED_POINT_RANGE[1]))
    numbers = values.tolist()
    formats = [f".{count}f" for count in range(1, _MAX_DIGITS + 1)] if is_fixed else []
    formats += [f".{count}e" for count in range(1, _MAX_DIGITS)]
    return next(spec for spec in formats if all(float(format(x, spec)) == x for x in numbers))


def _convert_for_mrt(column: Column) -> Column:
    """Return a column's values in a type and a format that Astropy's MRT writer keeps exactly."""
    values, is_missing, number_format = np.asarray(column), _find_missing(column), None
    if values.dtype.kind == "U":
        values = _remove_controls(column)
    elif values.dtype.kind == "f" and not is_missing.all():
        values = np.where(is_missing, 0, values)
        number_format = _select_float_format(values[~is_missing])
    else:
        values = np.where(is_missing, 0, values).astype(np.int64)
        number_format = f"{max(len(str(values.min())), len(str(values.max())))}d"
    if is_missing.all():  # The writer would give it no bytes in the data, but one in the header.
        return Column(np.full(len(values), _BLANK))
    return MaskedColumn(values, mask=is_missing, format=number_format)


def _is_ascii(column: Column) -> bool:
    return column.dtype.kind != "U" or "".join(np.asarray(column).tolist()).isascii()


def _list_labels(names: Sequence[str], pattern: str) -> list[str]:
    """Return ASCII names in which each run of ``pattern`` is an underscore."""
    labels = [re.sub(pattern, "_", _to_ascii(name)) for name in names]
    if len(set(labels)) < len(labels):
        raise ValueError(f"column names must differ by more than punctuation, got {labels}")
    return labels


def _align_fields(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return lines in which the first field is aligned to the right, and the others to the left."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    padded = (
        map(str.ljust, (row[0].rjust(widths[0]), *row[1:]), widths, strict=True) for row in rows
    )
    return [_to_ascii(" ".join(cells).rstrip()) for cells in padded]


def write_mrt(table: Table, path: Path, notes: Sequence[str]) -> None:
    """Write an AAS machine-readable table, which reads back with exactly the same numbers."""
    # Multi-byte text goes last, where it cannot shift the bytes of the numbers.
    columns = sorted(table.itercols(), key=lambda column: not _is_ascii(column))
    # Astropy wraps long header lines so that its reader can mistake a continuation for a column.
    # It therefore lays out the data under short names, and the header is then completed.
    placeholders = {f"c{index}": _convert_for_mrt(column) for index, column in enumerate(columns)}
    Table(placeholders).write(buffer := io.StringIO(), format="ascii.mrt")
    lines = buffer.getvalue().replace(_BLANK, " ").splitlines()
    layouts = _MRT_COLUMN.findall("\n".join(lines[: -len(table)]))
    labels = _list_labels([column.name for column in columns], r"\s+")
    rows: list[tuple[str, ...]] = [("Bytes", "Format", "Units", "Label", "Explanations")]
    for column, label, layout in zip(columns, labels, layouts, strict=True):
        explanation = "? " * bool(_find_missing(column).any()) + _describe_with_unit(column, "cds")
        if column.dtype.kind != "U" and layout[1].startswith("A"):  # It has no value.
            layout = layout[0], "F1.0" if column.dtype.kind == "f" else "I1"
        rows.append((*layout, _format_unit(column.unit, "cds") or "---", label, explanation))
    titles, *definitions = _align_fields(rows)
    header = ["Title:", "Authors:", f"Table: {table.meta['title']}", "=" * len(_MRT_RULE)]
    header += [f"Byte-by-byte Description of file: {_to_ascii(table.meta['file'])}"]
    header += [_MRT_RULE, titles, _MRT_RULE, *definitions, _MRT_RULE, "Notes:"]
    header += [*(f"    {_to_ascii(note)}" for note in notes), _MRT_RULE]
    path.write_text("\n".join([*header, *lines[-len(table) :], ""]), "utf-8")


def write_fits(table: Table, path: Path, notes: Sequence[str]) -> None:
    """Write a binary table. Descriptions are in TCOMMn cards, and in Astropy's own comments."""
    converted = Table(meta={"EXTNAME": "CATALOG", "ORIGIN": table.meta["origin"]})
    for name, column in zip(_list_labels(table.colnames, r"\s+"), table.itercols(), strict=True):
        values: Any = np.asarray(column)
        if values.dtype.kind == "U":
            values = np.array(list(map(_to_ascii, values.tolist())))
        elif np.ma.is_masked(column):
            values = np.ma.array(values, np.int64, mask=column.mask, fill_value=-1)
        converted[name] = values
        converted[name].description = _to_ascii(column.description)
    converted.write(buffer := io.BytesIO(), format="fits")
    with fits.open(io.BytesIO(buffer.getvalue())) as hdus:
        header = hdus[1].header
        for number, column in enumerate(table.itercols(), start=1):
            header[f"TCOMM{number}"] = _to_ascii(column.description)
            unit = _format_unit(column.unit, "fits")
            if unit != "":  # The standard allows other units, such as dex, to be named.
                header[f"TUNIT{number}"] = unit or _to_ascii(str(column.unit))
        for note in notes:
            header.add_history(_to_ascii(note))
        hdus.writeto(path)


def write_votable(table: Table, path: Path, notes: Sequence[str]) -> None:
    """Write a VOTable."""
    converted = Table(meta={"description": "\n".join([table.meta["title"], *notes])})
    for name, column in zip(_list_labels(table.colnames, r"\W+"), table.itercols(), strict=True):
        converted[name] = column
        converted[name].description = _describe_with_unit(column, "vounit")
        converted[name].unit = column.unit if _format_unit(column.unit, "vounit") else None
        if column.dtype.kind == "U":  # XML cannot hold control characters.
            converted[name] = converted[name].copy(data=_remove_controls(column))
    with warnings.catch_warnings(action="ignore", category=u.UnitsWarning):
        warnings.simplefilter("ignore", votable.exceptions.W03)  # An ID is derived from the name.
        votable.from_table(converted).to_xml(str(path))


def _remove_controls(column: Column) -> np.ndarray:
    return np.array([_CONTROLS.sub(" ", cell) for cell in np.asarray(column).tolist()])


def _write_ecsv(table: Table, path: Path, notes: Sequence[str]) -> None:
    meta = {"title": table.meta["title"], "notes": list(notes)}
    write_ecsv(Table(table.columns, meta=meta, copy=False), path)


def _write_csv(table: Table, path: Path, _: Sequence[str]) -> None:
    cells = [
        pa.array(np.asarray(column), mask=_find_missing(column)) for column in table.itercols()
    ]
    write_csv(pa.table(cells, table.colnames), path)


def write_column_list(table: Table, path: Path) -> None:
    """Write each column's unit and description, for which a CSV table has no field."""
    rows = [
        {"column": column.name, "unit": str(column.unit or ""), "description": column.description}
        for column in table.itercols()
    ]
    write_csv(pa.Table.from_pylist(rows), path)


class JournalFormat(NamedTuple):
    """A file format. Its writer requires the ``meta`` keys "title", "origin" and "file"."""

    name: str
    suffixes: tuple[str, ...]
    write: Callable[[Table, Path, Sequence[str]], None]
    #: Whether a cell can hold an array.
    has_arrays: bool = False


_FORMATS = (
    JournalFormat("mrt", (".mrt", ".txt", ".dat"), write_mrt),
    JournalFormat("aastex", (".tex",), write_aastex),
    JournalFormat("fits", (".fits", ".fit"), write_fits, has_arrays=True),
    JournalFormat("ecsv", (".ecsv",), _write_ecsv, has_arrays=True),
    JournalFormat("votable", (".vot", ".votable", ".xml"), write_votable, has_arrays=True),
    JournalFormat("csv", (".csv",), _write_csv),
)


def select_format(path: Path) -> JournalFormat:
    """Return the format that a file's suffix denotes."""
    for candidate in _FORMATS:
        if path.suffix.lower() in candidate.suffixes:
            return candidate
    suffixes = ", ".join(suffix for candidate in _FORMATS for suffix in candidate.suffixes)
    raise ValueError(f"{path}: the suffix must be one of {suffixes}, got {path.suffix!r}")
