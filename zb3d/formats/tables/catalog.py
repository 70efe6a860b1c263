"""Catalogs in Parquet, FITS, VOTable, ECSV and delimited text, read column by column."""

import codecs
import csv
import io
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Table
from astropy.table.meta import get_header_from_yaml
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow.dataset import dataset

from zb3d.exceptions import FormatError, attribute_errors_to_file
from zb3d.formats.files import PathLike, atomic_path, read_bytes
from zb3d.formats.tables import delimited, geometry
from zb3d.formats.tables.columns import compute_unit_factor, find_column, normalize_column_name
lazy from zb3d.formats.tables.schema import read_units

type TableLike = Table | PathLike

#: The columns that can identify a galaxy, in order of priority.
ID_COLUMNS = ("dr8_id", "id", "mangaid", "plateifu", "catid", "name", "designation")
#: Maximum size in bytes of a catalog that is read into memory. Parquet is read by column.
MAX_BYTES = 4 * 2**30

_NULL_STRINGS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "--", "-")
#: The labels that spreadsheets give a row of totals.
_TOTAL_LABELS = ("total", "totals", "grand total", "sum")
#: An integer that was formatted as a float, or an empty cell.
_FLOAT_ID = r"^(\d+\.0)?$"
#: The number of bytes searched for a signature, which allows for a wide IPAC header.
_SIGNATURE_BYTES = 2**20
#: For each format that Astropy reads, a pattern that matches the start of the file.
_ASTROPY_SIGNATURES = (
    ("fits", rb"SIMPLE"),
    ("votable", rb"(?s).{0,600}<VOTABLE"),
    ("ascii.ecsv", rb".{0,5}%ECSV"),
    # A keyword, or up to four header lines between bars and then a row that has no bars.
    ("ascii.ipac", rb"\s*(\\|(\|.*\|[ \t\r]*\n){1,4}\s*[^|\s][^|\n]*(\n|$))"),
)
_RECOGNIZED_NAMES = frozenset(
    normalize_column_name(name)
    for names in (ID_COLUMNS, *geometry.COLUMNS.values())
    for name in names
)
#: Normalized column names that probably refer to a galaxy's geometry.
_GEOMETRY_NAME = re.compile(
    r"r(ad(ius)?)?(50|90|e|eff|25)|(petro|half|eff).*(r|th)(ad|50|90)|radius|incl|axis|ellip|^ab$"
    r"|posang|^pa[^t]?$|^z$|redsh|^zspec|^specz|^_?ra|^_?dec?(j|$)|ebv|seeing|psfsize|fwhm"
)


def _open_parquet(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return a Parquet dataset, and the column units that Astropy or zb3d stored in it."""
    table, units = dataset(path, format="parquet"), {}
    if astropy_yaml := (table.schema.metadata or {}).get(b"table_meta_yaml"):
        descriptions = get_header_from_yaml(astropy_yaml.decode().splitlines())["datatype"]
        units = {column["name"]: column.get("unit") for column in descriptions}
    return table, units | read_units(table.schema)


def _read_with_astropy(content: bytes, format_name: str) -> Table:
    source: Any = io.BytesIO(content)
    if format_name.startswith("ascii"):
        source = re.split(r"\r\n?|\n", content.decode("utf-8-sig", "replace"))
    if format_name == "ascii.ecsv":
        source = delimited.quote_ecsv_rows(source, has_comments=True)
    options = {"use_names_over_ids": True} if format_name == "votable" else {}
    with warnings.catch_warnings(action="ignore"):  # about units, and drpall's multiple tables
        return Table.read(source, format=format_name, **options)


def _convert_to_arrow(name: str, column: Any) -> Any:
    values = np.asarray(getattr(column, "unmasked", column))
    if values.ndim != 1:
        raise ValueError(f"column {name!r} must be one-dimensional, got shape {values.shape}")
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "replace")
    values = values.astype(str if values.dtype.kind == "O" else values.dtype.newbyteorder("="))
    return pa.chunked_array([pa.array(values, mask=getattr(column, "mask", None))])


class Catalog:
    """A table in a file or in memory. Column lookups ignore case, punctuation and units."""

    def __init__(self, source: Any) -> None:
        #: Whether a comma in a number is a decimal separator.
        self.allows_decimal_comma = False
        self._line_numbers: np.ndarray | None = None
        self._units: dict[str, Any] = {}
        if isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
            try:
                table = self._open_table(Path(source).expanduser())
            except FormatError, FileNotFoundError, PermissionError:
                raise
            except (ValueError, OSError, TypeError, csv.Error) as error:
                raise self.build_error(f"not a valid table: {str(error).splitlines()[0]}") from None
        else:
            self.name = "the catalog"
            is_pandas = hasattr(source, "isnull")
            table = Table.from_pandas(source) if is_pandas else Table(source, copy=False)
        #: An Astropy table, an Arrow table or an Arrow dataset.
        self._table = table
        names = table.colnames if isinstance(table, Table) else table.schema.names
        #: For each masked column that Astropy wrote to Parquet, the column that holds its mask.
        self._mask_names: dict[str, str] = {}
        if not isinstance(table, Table | pa.Table):
            self._mask_names = {name: f"{name}.mask" for name in names if f"{name}.mask" in names}
        self.names: list[str] = [name for name in names if name not in self._mask_names.values()]
        self._row_count = len(table) if isinstance(table, Table | pa.Table) else table.count_rows()

    def _open_table(self, path: Path) -> Any:
        signature = b"PAR1"  # a directory is a Parquet dataset
        if not path.is_dir():
            with path.open("rb") as file:
                signature = file.read(4)
        if signature == b"PAR1":
            table, self._units = _open_parquet(path)
            return table
        if signature == b"PK\x03\x04":
            raise self.build_error(
                "spreadsheets and zip files are not supported; save the table as CSV"
            )
        content = read_bytes(path, limit=MAX_BYTES)
        for format_name, pattern in _ASTROPY_SIGNATURES:
            if re.match(pattern, content[:_SIGNATURE_BYTES].removeprefix(codecs.BOM_UTF8)):
                return _read_with_astropy(content, format_name)
        table, self._units, separator, self._line_numbers = delimited.read_delimited(
            content, lambda name: normalize_column_name(name) in _RECOGNIZED_NAMES
        )
        self.allows_decimal_comma = separator != ","
        return table

    def __len__(self) -> int:
        return self._row_count

    def build_error(self, cause: str) -> FormatError:
        """Return a `FormatError` whose message starts with this catalog's name."""
        return FormatError(f"{self.name}: {cause}")

    def locate_row(self, index: int) -> str:
        """Return a row's position for a message: its line in delimited text, or else its number."""
        lines = self._line_numbers
        return f"data row {index + 1}" if lines is None else f"line {lines[index]}"

    def find(self, *candidates: str) -> str | None:
        """Return the name of the column that matches the earliest candidate, or None."""
        with attribute_errors_to_file(self.name):
            return find_column(self.names, *candidates)

    def require_column(self, *candidates: str) -> str:
        """Return the name of the column that matches the earliest candidate, or raise."""
        if (name := self.find(*candidates)) is None:
            raise self.build_error(f"has no column {' or '.join(candidates)}")
        return name

    def _read_arrow_column(self, name: str) -> Any:
        if isinstance(self._table, pa.Table):
            return self._table[name]
        if not isinstance(self._table, Table):
            column = self._table.to_table([name], batch_readahead=1, fragment_readahead=1)[name]
            if mask_name := self._mask_names.get(name):
                return pc.if_else(self._read_arrow_column(mask_name), None, column)
            return column
        with attribute_errors_to_file(self.name):
            return _convert_to_arrow(name, self._table[name])

    def read_strings(self, name: str) -> Any:
        """Return a column as Arrow strings, keeping leading zeros. Null cells are empty."""
        column = self._read_arrow_column(name)
        if pa.types.is_floating(column.type):  # integer ids that were converted to floats
            try:
                column = column.cast(pa.int64())
            except pa.ArrowInvalid:
                raise self.build_error(f"column {name!r} must hold exact ids, got floats") from None
        column = pc.fill_null(pc.utf8_trim_whitespace(column.cast(pa.string())), "")
        # The same, saved as text. Testing the first cell alone is fast, and usually decides.
        parts = column[:1], column
        if all(pc.all(pc.match_substring_regex(part, _FLOAT_ID)).as_py() for part in parts):
            return pc.utf8_slice_codeunits(column, 0, -len(".0"))
        is_delimited = isinstance(self._table, pa.Table)
        return delimited.unescape_formulas(column) if is_delimited else column

    def read_cells(self, name: str) -> list[str]:
        """Return a column of any type as text, which is empty for a missing value."""
        column = pc.utf8_trim_whitespace(self._read_arrow_column(name).cast(pa.string()))
        column = delimited.unescape_formulas(pc.fill_null(column, ""))
        is_null = pc.is_in(pc.utf8_lower(column), pa.array(_NULL_STRINGS))
        return pc.if_else(is_null, "", column).to_pylist()

    def compute_unit_factor(self, name: str, unit: u.UnitBase | None) -> float:
        """Return the factor from a column's unit to ``unit``, or 1 if either is unspecified."""
        is_astropy = isinstance(self._table, Table)
        native_unit = getattr(self._table[name], "unit", None) if is_astropy else None
        with attribute_errors_to_file(self.name):
            return compute_unit_factor(name, native_unit or self._units.get(name), unit)

    def read_numbers(self, name: str, unit: u.UnitBase | None = None) -> np.ndarray:
        """Return a column as floats with NaN for missing values, in ``unit`` if it has a unit."""
        column = self._read_arrow_column(name)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = self._normalize_numeric_strings(name, column)
        try:
            column = column.cast(column.type if pa.types.is_float32(column.type) else pa.float64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            ra_name, dec_name = map(self.find_geometry_columns().get, ("ra", "dec"))
            if name in (ra_name, dec_name):
                return self._parse_sexagesimal(name, column, is_ra=name == ra_name)
            raise self.build_error(f"column {name!r} must hold numbers: {error}") from None
        values, factor = column.to_numpy(), self.compute_unit_factor(name, unit)
        return np.where(geometry.is_missing(values, is_angle=bool(unit)), np.nan, values * factor)

    def get_unit(self, name: str) -> u.UnitBase | None:
        """Return the unit that the file declares for a column, if any."""
        is_astropy = isinstance(self._table, Table)
        unit = getattr(self._table[name], "unit", None) if is_astropy else None
        text = unit or self._units.get(name)
        return u.Unit(text, parse_strict="silent") if text else None

    def _normalize_numeric_strings(self, name: str, column: Any) -> Any:
        column = pc.utf8_lower(delimited.unescape_formulas(pc.utf8_trim_whitespace(column)))
        for old, new in (("−", "-"), ("true", "1"), ("false", "0")):
            column = pc.replace_substring(column, old, new)
        if self.allows_decimal_comma and pc.any(pc.match_substring(column, ",")).as_py():
            self._check_decimal_separator(name, column)
            column = pc.replace_substring(column, ",", ".")
        return pc.if_else(pc.is_in(column, pa.array(_NULL_STRINGS)), None, column)

    def _check_decimal_separator(self, name: str, column: Any) -> None:
        """Reject a point in a column that has commas: either may separate thousands."""
        if (row := pc.match_substring(column, ".").index(True).as_py()) >= 0:
            raise self.build_error(
                f"column {name!r} has both commas and points, such as {column[row].as_py()!r} in "
                f"{self.locate_row(row)}; use one decimal separator, and no thousands separator"
            )

    def _parse_sexagesimal(self, name: str, column: Any, *, is_ra: bool) -> np.ndarray:
        values, valid = np.full(len(column), np.nan), column.is_valid().to_numpy()
        try:
            values[valid] = geometry.parse_sexagesimal(column.drop_null().to_pylist(), is_ra=is_ra)
        except (ValueError, u.UnitsError) as error:
            raise self.build_error(f"column {name!r} must hold coordinates: {error}") from None
        return values

    def find_geometry_columns(self) -> dict[str, str]:
        """Return the column name of each geometric quantity that the catalog contains."""
        with attribute_errors_to_file(self.name):
            return dict(geometry.find_columns(tuple(self.names)))

    def list_unused_geometry_columns(self, used: Iterable[str]) -> list[str]:
        """Return the columns not in ``used`` whose names suggest a geometric quantity."""
        unused = (name for name in self.names if name not in set(used))
        return [name for name in unused if _GEOMETRY_NAME.search(normalize_column_name(name))]

    def read_geometry(self) -> dict[str, np.ndarray]:
        """Return the geometric columns, with the keys that `zb3d.Disk.from_catalog` accepts."""
        names = self.find_geometry_columns()
        return {
            key: self.read_numbers(name, geometry.UNITS.get(key)) for key, name in names.items()
        }

    def read_positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the right ascensions and declinations, in degrees."""
        candidates = geometry.list_candidate_columns(self.names)
        ra, dec = (
            self.read_numbers(self.require_column(*candidates[key]), u.deg) for key in ("ra", "dec")
        )
        return ra, dec

    def read_ids(self) -> Any:
        """Return the galaxy ids, as Arrow strings."""
        name = self.require_column(*ID_COLUMNS)
        ids = self.read_strings(name)
        if (row := ids.index("").as_py()) >= 0:
            raise self.build_error(
                f"{self.locate_row(row)} has no {name}; is it a row of units or totals?"
            )
        if len(ids) and (last_id := ids[-1].as_py()).lower().rstrip(":") in _TOTAL_LABELS:
            raise self.build_error(f"the last {name} is {last_id!r}; delete the row of totals")
        if (row := pc.match_substring(ids, "\ufffd").index(True).as_py()) >= 0:
            raise self.build_error(
                f"the {name} of {self.locate_row(row)} is not UTF-8; save as 'CSV UTF-8'"
            )
        return ids


def _write_csv(table: Table, path: Path) -> None:
    columns = {}
    for name, column in table.columns.items():
        has_suffix = column.unit and column.unit not in (u.deg, u.arcsec)
        columns[f"{name} [{column.unit}]" if has_suffix else name] = _convert_to_arrow(name, column)
    delimited.write_csv(pa.table(columns), path)


def _write_ecsv(table: Table, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        delimited.write_ecsv(table, file)


def _write_fits(table: Table, path: Path) -> None:
    table.meta = {}  # FITS cannot store nested metadata.
    table.convert_unicode_to_bytestring()  # as UTF-8; Astropy would otherwise require ASCII
    table.write(path, format="fits")


def _write_parquet(table: Table, path: Path) -> None:
    table.write(path, format="parquet")


_WRITERS = frozendict(ecsv=_write_ecsv, csv=_write_csv, fits=_write_fits, parquet=_write_parquet)


def write_catalog(table: Table, path: PathLike, *, overwrite: bool) -> None:
    """Write a table in the format that corresponds to the suffix of ``path``."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _WRITERS:
        raise ValueError(f"path must end in one of .{', .'.join(_WRITERS)}, got {path}")
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        _WRITERS[suffix](Table(table, copy=False), temporary_path)


def match_ids(ids: Any, reference_ids: Any) -> np.ndarray:
    """Return the index of each id in ``reference_ids``, or -1. Both are Arrow string arrays."""
    if ids.equals(reference_ids):
        return np.arange(len(ids))
    matches = np.full(len(ids), -1)
    # Partition by the last character, to limit the size of the hash table.
    keys = [pc.utf8_slice_codeunits(column, -1) for column in (ids, reference_ids)]
    unique_keys: Iterable = pc.unique(keys[0])
    for key in unique_keys:
        rows, reference_rows = (np.flatnonzero(pc.equal(column, key).to_numpy()) for column in keys)
        indices = pc.index_in(ids.take(rows), reference_ids.take(reference_rows).combine_chunks())
        matches[rows] = np.append(reference_rows, -1)[pc.fill_null(indices, -1).to_numpy()]
    return matches
