"""Delimited text tables, as written by spreadsheets, TOPCAT and VizieR."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv

from zb3d.formats.files import PathLike, atomic_path

#: A comment, or a line of only horizontal rules and separators.
_NON_DATA_LINE = r"^(?:#(?:[ \t#].*)?|[-=+|,; \t]*)$"
_UNIT_CELL = re.compile(
    r"""[\[("]?(|deg\w*|arc\w+|rad|mag|kpc|pix\w*|h:m:s|d:m:s|hms|km/s|-+)[\])"]?""", re.I
)
#: Empirical; the number of lines searched for the header, in total and after the first candidate.
_MAX_HEADER_LINES, _HEADER_LOOKAHEAD_LINES = 5000, 300
#: Maximum number of characters parsed per line, to stay below `csv.field_size_limit`.
_MAX_LINE_LENGTH = 100_000
#: Maximum number of separators in the pattern that detects an unclosed quote, to bound its size.
_MAX_PATTERN_SEPARATORS = 50
#: A cell that a spreadsheet would evaluate. An apostrophe before it makes it text. The pattern
#: also matches a cell that is already escaped, so that escaping is reversible. The report's
#: JavaScript has the same pattern.
_FORMULA_START = r"('*[-=+@\t\r])"


class DelimitedTable(NamedTuple):
    """A table of strings, and its layout in the file."""

    table: pa.Table
    #: By column name; empty unless there is a row of units.
    units: dict[str, str]
    separator: str
    #: The one-based line on which each row starts.
    line_numbers: np.ndarray


def read_delimited(content: bytes, is_recognized: Callable[[str], bool]) -> DelimitedTable:
    """Parse a table whose header has a column name for which ``is_recognized`` is true."""
    text = content.decode("utf-8-sig", errors="replace")  # invalid bytes affect only their cell
    if "\0" in text[:100]:
        raise ValueError("the encoding must be UTF-8; save the file as 'CSV UTF-8'")
    lines = pc.split_pattern_regex(pa.array([text], pa.large_string()), r"\r\n?|\n").flatten()
    index, separator, names = _find_header(lines[:_MAX_HEADER_LINES].to_pylist(), is_recognized)
    body = lines[index + 1 :]
    if separator == " ":
        body = pc.replace_substring_regex(pc.utf8_trim_whitespace(body), r"[ \t]+", " ")
    is_data = pc.invert(pc.match_substring_regex(body, _NON_DATA_LINE))
    line_numbers = index + 2 + np.flatnonzero(is_data.to_numpy(zero_copy_only=False))
    table, line_numbers = _parse_rows(body.filter(is_data), line_numbers, names, separator)
    units = {}
    if len(table):
        row = {name: column[0].as_py() for name, column in zip(names, table.columns, strict=True)}
        cells = [cell for name, cell in row.items() if is_recognized(name)]
        if all(map(_UNIT_CELL.fullmatch, cells)) and any(cell.strip("-") for cell in cells):
            units, table = {name: cell.strip("[]()-") for name, cell in row.items()}, table[1:]
            line_numbers = line_numbers[1:]
    return DelimitedTable(table, units, separator, line_numbers)


def unescape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the apostrophes that `write_csv` adds."""
    if not pc.any(pc.starts_with(column, "'")).as_py():  # far faster than the replacement
        return column
    return pc.replace_substring_regex(column, f"^'{_FORMULA_START}", r"\1")


def escape_formulas(column: pa.Array) -> pa.Array:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, f"^{_FORMULA_START}", r"'\1")


def write_csv(table: pa.Table, path: PathLike) -> None:
    """Write a table with its text quoted, and escaped where a spreadsheet would evaluate it."""
    names = escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    with Path(path).open("wb") as file:
        pyarrow.csv.write_csv(pa.table(list(map(escape_formulas, table.columns)), names), file)


def write_ecsv(table: Table, target: Any, *, overwrite: bool = False, **options: Any) -> None:
    """Write to a path or a text file as Astropy does, quoting the rows that start with "#"."""
    table.write(buffer := io.StringIO(), **options | {"format": "ascii.ecsv"})
    text = "\n".join(quote_ecsv_rows(re.split(r"\r?\n", buffer.getvalue()), has_comments=False))
    if hasattr(target, "write"):
        target.write(text)
        return
    with atomic_path(Path(target).expanduser(), overwrite=overwrite) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def quote_ecsv_rows(lines: list[str], *, has_comments: bool) -> list[str]:
    """Quote the first cell of each ECSV row that starts with "#", which Astropy would skip.

    If ``has_comments``, a row must have the header's cell count, and no space after the "#".
    """
    start = next((i for i, line in enumerate(lines) if line.strip()[:1] not in "#"), None)
    if start is None:
        return lines
    has_commas = any(re.match(r"""#\s*delimiter:\s*['"]?,""", line) for line in lines[:start])
    separator = "," if has_commas else " "
    cell_count = len(_split_line(lines[start], separator))

    def quote_row(line: str) -> str:
        if has_comments and (
            re.match(_NON_DATA_LINE, line) or len(_split_line(line, separator)) != cell_count
        ):
            return line
        return re.sub(f"^[^{separator}]*", r'"\g<0>"', line)

    return lines[:start] + [quote_row(line) if line[:1] == "#" else line for line in lines[start:]]


def _split_line(line: str, separator: str) -> list[str]:
    line = (" ".join(line.split()) if separator == " " else line)[:_MAX_LINE_LENGTH]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_header(lines: list[str], is_recognized: Callable[[str], bool]) -> tuple[int, str, list]:
    """Return the line index, the separator and the column names of the header."""
    scores, headers = {}, {}
    for index, line in enumerate(lines):
        text = line.lstrip("# ")
        separator = max(",;\t|", key=lambda candidate: len(_split_line(text, candidate)))
        if len(_split_line(text, separator)) == 1 and not is_recognized(text):
            separator = " "
        names = _split_line(text, separator)
        if recognized_count := sum(map(is_recognized, names)):
            # A title or comment may mention a column, but its cell count differs from a row's.
            rows = (row for row in lines[index + 1 :] if not re.match(_NON_DATA_LINE, row))
            matches_next_row = len(_split_line(next(rows, text), separator)) == len(names)
            scores[index] = matches_next_row, recognized_count, not line.startswith("#")
            headers[index] = separator, names
        if scores and index > next(iter(scores)) + _HEADER_LOOKAHEAD_LINES:
            break
    if not scores:
        raise ValueError("no header row contains a column name such as id, dr8_id or ra")
    index = max(scores, key=scores.__getitem__)
    separator, names = headers[index]
    return index, separator, [name.strip() or f"_{i}" for i, name in enumerate(names)]


def _parse_rows(
    lines: pa.Array, line_numbers: np.ndarray, names: list[str], separator: str
) -> tuple[pa.Table, np.ndarray]:
    """Return a table of trimmed strings without empty rows, and the line number of each row."""
    if not len(lines):
        return pa.table([pa.array([], pa.string())] * len(names), names), line_numbers
    table, comments = _read_csv_lines(lines, line_numbers, names, separator)
    if len(table) < len(lines):
        is_comment = pc.is_in(lines, pa.array(comments, lines.type)).to_numpy(zero_copy_only=False)
        line_counts = 1 + np.sum([pc.count_substring(cells, "\n") for cells in table.columns], 0)
        starts = np.cumsum(line_counts, dtype=int) - line_counts
        line_numbers = line_numbers[~is_comment].take(starts.astype(int), mode="clip")
        _check_quotes_closed(table, line_numbers, separator)
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    has_value = np.any([pc.not_equal(column, "").to_numpy() for column in columns], axis=0)
    return pa.table(columns, names).filter(has_value), line_numbers[has_value]


def _read_csv_lines(
    lines: pa.Array, line_numbers: np.ndarray, names: list[str], separator: str
) -> tuple[pa.Table, list[str]]:
    """Return a table of strings, and the comments such as "#note" that were skipped."""
    comments: list[str] = []
    invalid_rows: list[pyarrow.csv.InvalidRow] = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        # A line such as "#5,a" that has the right cell count is a valid row.
        if row.text.startswith("#") and "\n" not in row.text:
            comments.append(row.text)
            return "skip"
        invalid_rows.append(row)
        return "error"

    line_list = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    body = pc.binary_join(line_list, pa.scalar("\n", pa.large_string()))[0].as_buffer()
    options = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, invalid_row_handler=handle_invalid_row
    )
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    header = pyarrow.csv.ReadOptions(column_names=names)
    try:
        return pyarrow.csv.read_csv(body, header, options, types), comments
    except pa.ArrowInvalid:
        if not invalid_rows:
            raise
    line, cell_count = invalid_rows[0].text.partition("\n")[0], invalid_rows[0].actual_columns
    raise ValueError(
        f"line {line_numbers[lines.index(line).as_py()]} must have the header's {len(names)} "
        f"cells, got {cell_count}: {line[:60]!r}"
    )


def _check_quotes_closed(table: pa.Table, line_numbers: np.ndarray, separator: str) -> None:
    """Raise `ValueError` if a cell contains a whole row, which indicates an unclosed quote."""
    separator_count = min(table.num_columns - 1, _MAX_PATTERN_SEPARATORS)
    row_pattern = rf"\n(?:[^\n]*[{separator}]){{{separator_count}}}"
    for column in table.columns:
        if (row := pc.match_substring_regex(column, row_pattern).index(True).as_py()) >= 0:
            line = separator.join(cells[row].as_py().partition("\n")[0] for cells in table.columns)
            raise ValueError(f"unclosed quote in line {line_numbers[row]}: {line[:60]!r}")
