"""The column types and units of a batch's results."""

import json
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from astropy import units as u

from zb3d.formats.fits.units import as_unit

TEXT, BOOL, FLOAT = pa.string(), pa.bool_(), pa.float64()
ARROW_TYPES = frozendict({str: TEXT, bool: BOOL, float: FLOAT, np.ndarray: pa.list_(FLOAT)})
_REQUIRED_COLUMNS = ("id", "status", "message", "flags", "catalog_digest")


class _Dimension(NamedTuple):
    """What convertible units share. Physical units sort before pixels, counts and no unit."""

    is_uncalibrated: bool
    bases: str


class _Column(NamedTuple):
    data_type: Any
    unit: str | None


@cache
def _decompose_unit(text: str | None) -> tuple[_Dimension, float]:
    """Return a unit's dimension, and its scale in base units."""
    unit = as_unit(text) if text else u.one
    if not isinstance(unit, u.UnitBase) or isinstance(unit, u.UnrecognizedUnit):
        return _Dimension(True, text or ""), 1.0  # no factor converts a logarithmic unit
    unit = unit.decompose()
    is_physical = bool(unit.bases) and set(unit.bases) <= u.si.bases
    bases = u.CompositeUnit(np.sign(unit.scale), unit.bases, unit.powers)
    return _Dimension(not is_physical, str(bases)), abs(float(unit.scale))


def read_units(schema: pa.Schema) -> dict[str, str]:
    """Return the unit of each column that has one."""
    fields = (field for field in schema if b"unit" in (field.metadata or {}))
    return {field.name: field.metadata[b"unit"].decode() for field in fields}


def build_field(name: str, data_type: pa.DataType, unit: str | None = None) -> pa.Field:
    """Return an Arrow field whose unit `read_units` can read."""
    return pa.field(name, data_type, metadata=None if unit is None else {"unit": unit})


def _parse_field(field: pa.Field) -> tuple[str, str | None]:
    """Return the name of a field's quantity, which has no "[unit]" suffix, and its unit."""
    metadata = field.metadata or {}
    name = metadata[b"quantity"].decode() if b"quantity" in metadata else field.name
    return name, metadata[b"unit"].decode() if b"unit" in metadata else None


def _merge_columns(first: _Column, second: _Column) -> _Column:
    """Resolve conflicts to the smaller unit, and to text (or bool to float)."""
    data_type = first.data_type
    # Equal list types can hash differently, since Parquet renames their item field.
    if data_type != second.data_type:
        data_type = FLOAT if {data_type, second.data_type} == {FLOAT, BOOL} else TEXT
    units = first.unit, second.unit
    unit = min(units, key=lambda text: (_decompose_unit(text)[1], text is None, text))
    return _Column(data_type, unit)


class MergedSchema:
    """The union of tables' schemas. Names, types and units do not depend on the merge order.

    A quantity has one column for each `_Dimension` of its values. The first in sort order has the
    quantity's name, and the others are named "NAME [UNIT]".
    """

    def __init__(self) -> None:
        self._columns: dict[str, dict[_Dimension, _Column]] = {
            name: {_decompose_unit(None)[0]: _Column(TEXT, None)} for name in _REQUIRED_COLUMNS
        }
        #: The column of each quantity, for as long as all of its cells are null.
        self._null_columns: dict[str, _Column] = {}
        #: The quantities that became text, because their values have several types.
        self.mixed_type_names: set[str] = set()
        self._fields: dict[tuple[str, _Dimension], pa.Field] | None = None

    def merge_table(self, table: pa.Table) -> None:
        """Add the columns of ``table``. One that has only nulls determines no type or unit."""
        for field, cells in zip(table.schema, table.columns, strict=True):
            name, unit = _parse_field(field)
            column, dimension = _Column(field.type, unit), _decompose_unit(unit)[0]
            if name not in self._columns:
                self._columns[name], self._null_columns[name], self._fields = {}, column, None
            columns = self._columns[name]
            if cells.null_count < len(cells) and columns.get(dimension) != column:
                stored = columns.get(dimension, column)
                columns[dimension] = _merge_columns(stored, column)
                if stored.data_type != field.type and columns[dimension].data_type == TEXT:
                    self.mixed_type_names.add(name)
                self._fields = None

    def _get_fields(self) -> dict[tuple[str, _Dimension], pa.Field]:
        if self._fields is None:
            self._fields = {}
            for name, columns in self._columns.items():
                variants = [columns[key] for key in sorted(columns)] or [self._null_columns[name]]
                for index, (data_type, unit) in enumerate(variants):
                    field = build_field(name, data_type, unit)
                    if index:
                        metadata = (field.metadata or {}) | {b"quantity": name.encode()}
                        field = pa.field(f"{name} [{unit or ''}]", data_type, metadata=metadata)
                    self._fields[name, _decompose_unit(unit)[0]] = field
        return self._fields

    def list_conflicts(self) -> list[str]:
        """Return a message for each quantity whose values differ in type or in dimension."""
        messages = [
            f"column {name!r} holds values of several types, so it is stored as text"
            for name in sorted(self.mixed_type_names)
        ]
        fields = self._get_fields().items()
        if names := [field.name for (name, _), field in fields if field.name != name]:
            messages.append(f"values in incompatible units are stored separately, in {names}")
        return messages

    def to_arrow(self) -> pa.Schema:
        """Return the equivalent Arrow schema."""
        return pa.schema(self._get_fields().values())

    def cast_table(self, table: pa.Table) -> pa.Table:
        """Convert a merged table to these types and units, filling missing columns with nulls."""
        fields, columns = self._get_fields(), {}
        for field, cells in zip(table.schema, table.columns, strict=True):
            if cells.null_count < len(cells):
                name, unit = _parse_field(field)
                key = name, _decompose_unit(unit)[0]
                columns[key] = _cast_column(cells, unit, fields[key])
        arrays = [
            columns[key] if key in columns else pa.nulls(len(table), field.type)
            for key, field in fields.items()
        ]
        return pa.table(arrays, schema=self.to_arrow())


def _cast_column(cells: pa.ChunkedArray, unit: str | None, target: pa.Field) -> Any:
    source_unit, target_unit = unit or "", _parse_field(target)[1] or ""
    factor = 1 if source_unit == target_unit else as_unit(source_unit).to(as_unit(target_unit))
    if cells.type == target.type and factor == 1:
        return cells
    originals = cells.to_pylist()
    if cells.type == TEXT and source_unit:  # Text that has a unit was a number or an array.
        originals = [cell and json.loads(_to_json_numbers(cell)) for cell in originals]
    values = (_cast_cell(cell, target.type, factor) for cell in originals)
    return pa.array(values, target.type, size=len(cells))


def _to_json_numbers(text: str) -> str:
    return text.replace("nan", "NaN").replace("inf", "Infinity")


def _cast_cell(cell: Any, data_type: pa.DataType, factor: float) -> Any:
    if cell is None or isinstance(cell, str):
        return cell
    cell = cell if factor == 1 else np.multiply(cell, factor).tolist()
    if data_type == TEXT:
        # A bool may already have become a float, depending on the order of the rows.
        return str(float(cell) if isinstance(cell, bool) else cell)
    return float(cell) if data_type == FLOAT else cell
