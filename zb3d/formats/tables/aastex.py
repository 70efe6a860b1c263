"""The AASTeX ``deluxetable`` of a catalog, with values rounded to their errors."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy import units as u
from astropy.table import Column, Table

from zb3d.formats.tables.rounding import get_error_name, round_measurement

__all__ = ["escape_tex", "write_aastex"]

_MISSING = r"\nodata"
#: A bracket or an asterisk that starts a row would be an argument of the preceding line break.
_TEX_ESCAPES = frozendict(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"α": r"$\alpha$", "β": r"$\beta$"}
)


def escape_tex(text: str) -> str:
    """Return one line that TeX typesets as ``text``."""
    line = re.sub(r"[\x00-\x1f]", " ", text)
    return "".join(_TEX_ESCAPES.get(character, character) for character in line)


def _format_number(name: str, value: float, error: float) -> str:
    if not math.isfinite(value):
        return _MISSING
    text, _, exponent = round_measurement(name, value, error)
    return rf"${text} \times 10^{{{exponent}}}$" if exponent else text.replace("-", "$-$")


def _format_floats(table: Table, name: str) -> list[str]:
    error_name = name if name.partition(" [")[0].endswith("_error") else get_error_name(name)
    errors = table.columns.get(error_name)
    if errors is None or errors.dtype.kind != "f":
        errors = np.zeros(len(table))
    pairs = zip(table[name].tolist(), errors.tolist(), strict=True)
    return [_format_number(name, value, error) for value, error in pairs]


def _format_cells(table: Table, column: Column) -> list[str]:
    if column.dtype.kind == "f":
        return _format_floats(table, column.name)
    cells = column.tolist()
    if column.dtype.kind == "b":
        cells = [None if cell is None else "yes" if cell else "no" for cell in cells]
    return [_MISSING if cell in (None, "") else escape_tex(str(cell)) for cell in cells]


def _format_unit(unit: u.UnitBase | None) -> str:
    if unit is None or unit == u.one:
        return ""
    is_word = re.fullmatch("[A-Za-z]+", str(unit))
    return f"({unit if is_word else unit.to_string('latex_inline')})"


def write_aastex(table: Table, path: Path, notes: Sequence[str]) -> None:
    """Write a ``deluxetable``, whose comments describe each column."""
    columns = {escape_tex(column.name): column for column in table.itercols()}
    comments = [
        f"Column {number}: {escape_tex(column.description)}."
        for number, column in enumerate(columns.values(), start=1)
    ]
    comments += [f"{escape_tex(note)}." for note in notes]
    layout = {
        "tabletype": "deluxetable*",
        "col_align": "".join("l" if c.dtype.kind == "U" else "r" for c in columns.values()),
        "preamble": r"\tabletypesize{\scriptsize}",
        "caption": escape_tex(table.meta["title"]),
        "units": {name: _format_unit(column.unit) for name, column in columns.items()},
        "tablefoot": "\\tablecomments{" + "\n".join(comments) + "}",
    }
    cells = Table({name: _format_cells(table, column) for name, column in columns.items()})
    with path.open("w", encoding="utf-8") as file:
        cells.write(file, format="ascii.aastex", latexdict=layout)
