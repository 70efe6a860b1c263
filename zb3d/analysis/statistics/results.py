"""The base classes of results: tables, and records of a few numbers."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import QTable, Table
lazy import pyarrow as pa

lazy from zb3d.formats.tables.delimited import escape_formulas, write_ecsv

__all__ = ["ColumnTable", "Record", "ResultTable", "convert_enums"]

#: The characters of an 80-character FITS card for its keyword and value, and the value's minimum.
_CARD_TEXT_LENGTH, _MIN_VALUE_LENGTH = 68, 8


def convert_enums(value: Any) -> Any:
    """Replace enum members with their values, recursively, because ECSV cannot store them."""
    if type(value) in (float, str):  # Most values are, and class patterns are slow.
        return value
    match value:
        case Enum():
            return value.value
        case dict():
            return {convert_enums(key): convert_enums(item) for key, item in value.items()}
        case list():
            return [convert_enums(item) for item in value]
        case tuple():
            return tuple(map(convert_enums, value))
    return value


class _ExportMixin:
    """Adapts array columns and nested metadata to file formats and to pandas."""

    meta: Any

    def write(self, target: Any, **options: Any) -> None:
        """Write as `astropy.table.Table.write` does. ECSV and FITS keep units and provenance."""
        # A QTable confuses a column named "value" with the attribute `Quantity.value`.
        table = Table(self, copy=False)
        extensions = [suffix[1:].lower() for suffix in Path(str(target)).suffixes[-2:]]
        formats = {options.get("format"), *extensions}
        if formats & {"fits", "fit"} and "ecsv" not in formats:
            table.meta = dict(_generate_cards(self.meta))
        elif formats & {"csv", "ascii.csv"}:
            table = _expand_array_columns(table)
            for name in [name for name in table.colnames if table[name].dtype.kind == "U"]:
                cells = pa.array(np.ma.filled(table[name], "").tolist(), pa.string())
                table[name] = np.array(escape_formulas(cells).to_pylist(), str)
        elif formats & {"ecsv", "ascii.ecsv"} and _has_comment_prefix(table):
            write_ecsv(table, target, **options)
            return
        table.write(target, **options)

    def to_pandas(self, *args: Any, **options: Any) -> Any:
        """Return a pandas frame, with the units in ``attrs["units"]``.

        A column that holds an array in each row becomes one column for each element.
        """
        table = _expand_array_columns(Table(self, copy=False))
        frame = table.to_pandas(*args, **options)
        columns = [column for column in table.itercols() if column.unit is not None]
        frame.attrs["units"] = {column.name: str(column.unit) for column in columns}
        return frame


class ResultTable(_ExportMixin, QTable):
    """A `~astropy.table.QTable` of results."""


class ColumnTable(_ExportMixin, Table):
    """A `~astropy.table.Table` of results, whose cells are numbers and whose columns have units."""


def _has_comment_prefix(table: Table) -> bool:
    """Return whether a row starts with "#", which Astropy writes unquoted and then skips."""
    cells = np.asarray(next(table.itercols(), []))
    return cells.dtype.kind in "USO" and bool(np.strings.startswith(cells.astype(str), "#").any())


def _expand_array_columns(table: Table) -> Table:
    columns = {}
    for name, column in table.columns.items():
        if column.ndim == 1:
            columns[name] = column
        else:
            columns |= {f"{name}_{index}": column[:, index] for index in range(column.shape[1])}
    return Table(columns, meta=table.meta, copy=False)


def _generate_cards(meta: Mapping[str, Any], prefix: str = "HIERARCH") -> Iterator[tuple[str, Any]]:
    """Flatten nested metadata into FITS keywords and values."""
    for key, value in meta.items():
        keyword = f"{prefix} {key}"
        if isinstance(value, Mapping):
            yield from _generate_cards(value, keyword)
        elif isinstance(value, int | float) and math.isfinite(value):
            yield keyword, value
        else:
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            # Older Astropy cannot continue a HIERARCH card, so long text takes several.
            text = text.encode("unicode_escape").decode().replace("'", r"\x27")
            length = max(_CARD_TEXT_LENGTH - len(keyword), _MIN_VALUE_LENGTH)
            for number, start in enumerate(range(0, len(text), length), start=1):
                yield f"{keyword} {number}" if start else keyword, text[start : start + length]


@dataclass(frozen=True)
class Record:
    """A measurement. Its numbers and flags are the fields that its ``repr`` shows."""

    def summary(self) -> dict[str, Any]:
        """Return the numbers and the flags, by name.

        Returns
        -------
        summary : dict
            The fields that ``repr`` shows, with their units. ``flags`` is a space-separated string.
        """
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        return convert_enums(values) | {"flags": " ".join(values["flags"])}

    def to_table(self) -> QTable:
        """Return `summary` as a table of one row, with its provenance.

        Returns
        -------
        table : `~astropy.table.QTable`
            A column for each entry of `summary`. Its ``meta`` records how they were measured.
        """
        return ResultTable(rows=[self.summary()], meta=convert_enums(getattr(self, "meta", {})))
