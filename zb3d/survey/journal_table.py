"""The export of a batch as a table for a journal."""

import difflib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from zb3d.analysis.statistics.galaxy_selection import SelectionWarning, format_incomplete_notice
from zb3d.flags import describe_flag
from zb3d.formats.files import atomic_path
from zb3d.formats.overwrite import check_inputs_preserved
from zb3d.formats.tables.catalog import Catalog, TableLike
from zb3d.formats.tables.descriptions import describe_column
from zb3d.formats.tables.journal import JournalFormat, select_format, write_column_list
from zb3d.formats.tables.results import is_results_directory
from zb3d.formats.tables.rounding import COORDINATE_COLUMNS
from zb3d.survey.catalog_columns import find_column
from zb3d.survey.methods import build_batch_methods
from zb3d.survey.results import read_results

__all__ = ["export"]

#: The columns that concern the run and not the galaxy. They are exported only by name.
_INTERNAL_COLUMNS = ("status", "message", "catalog_digest", "ifu_source")
#: The default columns of a typeset table, which must fit on a page.
_TYPESET_PATTERNS = (
    *("ra", "dec", "r90", "arms_n_arms", "arms_pitch_angle", "arms_pitch_angle_error"),
    *("bar_length", "bar_length_error", "bar_strength", "n_rings", "arm_color_difference*"),
    *("*_arm_contrast_value", "*_arm_contrast_error"),
)
#: The endings of the columns that hold counts, which a batch stores as floats.
_COUNT_SUFFIXES = ("arms_n_arms", "n_rings", "_n_pixels")


def _match_names(table: Table, pattern: str, has_arrays: bool) -> list[str]:
    """Return the names that match a glob, with their "NAME [UNIT]" variants."""
    return [
        name
        for name, column in table.columns.items()
        if fnmatchcase(name.partition(" [")[0], pattern)
        and name not in _INTERNAL_COLUMNS
        and (has_arrays or column.ndim == 1)
    ]


def _list_default_names(table: Table, file_format: JournalFormat) -> list[str]:
    if file_format.name != "aastex":
        return _match_names(table, "*", file_format.has_arrays)
    matches = (_match_names(table, pattern, False) for pattern in _TYPESET_PATTERNS)
    names = [name for group in matches for name in group if np.isfinite(table[name]).any()]
    return sorted(names, key=lambda name: _rank_typeset_column(names, name))


def _rank_typeset_column(names: list[str], name: str) -> int:
    """Return a rank that puts each contrast's error after its value."""
    value_name = name.replace("_contrast_error", "_contrast_value")
    return names.index(value_name if value_name in names else name)


def _select_columns(
    table: Table, patterns: Sequence[str], catalog: Catalog | None, has_arrays: bool
) -> dict[str, Column]:
    columns = {"id": table["id"]}
    for pattern in patterns:
        is_name = pattern in table.colnames or "*" not in pattern
        column = find_column(table, pattern, catalog) if is_name else None
        matches = {} if column is None else {column.name: column}
        matches |= {name: table[name] for name in _match_names(table, pattern, has_arrays)}
        if not matches:
            similar = difflib.get_close_matches(pattern, table.colnames, cutoff=0.5)
            hint = f"; try {', '.join(similar)}" if similar else ""
            raise ValueError(f"columns must name columns of the results, got {pattern!r}{hint}")
        columns |= matches
    return columns


def _round_values(values: np.ndarray, digits: int) -> np.ndarray:
    rounded = [float(f"{value:.{digits}g}") for value in values.ravel().tolist()]
    return np.reshape(rounded, values.shape)


def _convert_column(column: Column, description: str, digits: int | None) -> Column:
    """Return a described copy, with counts as integers and other numbers rounded."""
    values, is_missing = np.asarray(column), np.ma.getmaskarray(column)
    if values.dtype.kind == "f":
        finite = values[np.isfinite(values)]
        if column.name.endswith(_COUNT_SUFFIXES) and np.array_equal(finite, finite.round()):
            is_missing = ~np.isfinite(values)
            values = np.where(is_missing, 0, values).astype(np.int64)
        elif digits and column.name not in COORDINATE_COLUMNS:
            values = _round_values(values, digits)
    attributes = {"unit": column.unit, "description": " ".join(description.split())}
    if is_missing.any():
        return MaskedColumn(values, mask=is_missing, **attributes)
    return Column(values, **attributes)


def _build_table(
    columns: Mapping[str, Column],
    descriptions: Mapping[str, str],
    digits: int | None,
    has_arrays: bool,
) -> Table:
    """Return the table to write. Without ``has_arrays``, an array has a column per element."""
    converted = {}
    for name, column in columns.items():
        description = descriptions.get(name) or describe_column(name) or f"User-supplied {name}"
        if column.ndim == 1 or has_arrays:
            converted[name] = _convert_column(column, description, digits)
            continue
        for index in range(count := column.shape[1]):
            text = f"{description}, element {index + 1} of {count}"
            converted[f"{name}_{index}"] = _convert_column(column[:, index], text, digits)
    return Table(converted, copy=False)


def _list_flag_notes(table: Table) -> list[str]:
    columns = (table[name] for name in table.colnames if name.endswith("flags"))
    cells = {cell for column in columns if column.dtype.kind == "U" for cell in column.tolist()}
    flags = sorted({flag for cell in cells for flag in cell.split()})
    return [f"Flag {flag}: {text}" for flag in flags if (text := describe_flag(flag))]


def _write_files(writers: Mapping[Path, Callable[[Path], object]], overwrite: bool) -> None:
    """Write every file, or none if any writer fails."""
    with ExitStack() as stack:
        paths = [stack.enter_context(atomic_path(path, overwrite=overwrite)) for path in writers]
        for path, write in zip(paths, writers.values(), strict=True):
            write(path)


def export(
    results: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    descriptions: Mapping[str, str] | None = None,
    digits: int | None = None,
    cuts: Sequence[str] = (),
    without_flags: Sequence[str] = (),
    catalog: TableLike | None = None,
    verdicts: TableLike | bool | None = None,
    accepted_only: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Write a batch's galaxies as a table for a journal, with ``methods.md`` and its references.

    Every column has its unit and a description, and each flag is explained. A missing value is
    blank, or NaN in the binary formats. A unit that MRT or VOTable cannot express, such as
    nanomaggy, is given in the description. A CSV file's are in ``NAME_columns.csv``.

    If the directory has a ``methods.md`` or a ``references.bib`` that this table did not write,
    those two files are named after the table instead.

    Parameters
    ----------
    results : path
        The batch's output directory.
    output : path
        Its suffix selects the format: ``.mrt``, ``.txt`` or ``.dat`` for an AAS machine-readable
        table, ``.tex`` for AASTeX, ``.fits``, ``.ecsv``, ``.vot`` or ``.xml``, or ``.csv``.
    columns : list of str, optional
        Names or globs, such as ``"bar_*"``, after ``id``; a name may be a column of ``catalog``.
        By default all of the results, or for AASTeX the main ones. MRT, AASTeX and CSV omit an
        array unless it is named, and then have a column for each element.
    descriptions : mapping of str to str, optional
        The descriptions of the user's own columns, or replacements for the defaults.
    digits : int, optional
        Round to this many significant digits, except coordinates. By default values are exact,
        except in AASTeX, which rounds a value at the second digit of its error, or to four digits.
    cuts, without_flags, catalog, verdicts, accepted_only : optional
        The selection of galaxies, as for `read_results`.
    overwrite : bool, optional
        Replace existing files.

    Returns
    -------
    paths : list of `~pathlib.Path`
        The table, and then the files that accompany it.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 2)  # any empty directory
    >>> _ = zb3d.survey.batch(tmp_path / "maps", tmp_path / "out", measure=["bar"], workers=1)
    >>> paths = zb3d.survey.export(tmp_path / "out", tmp_path / "bars.mrt", columns=["bar_*"])
    >>> [path.name for path in paths]
    ['bars.mrt', 'methods.md', 'references.bib']
    """
    path = Path(output).expanduser()
    file_format = select_format(path)
    if is_results_directory(path.parent):
        raise ValueError(f"{path.parent} must hold only a batch's results; use another directory")
    if digits is not None and digits < 1:
        raise ValueError(f"digits must be at least 1, got {digits}")
    selection: dict[str, Any] = {
        "cuts": cuts,
        "without_flags": without_flags,
        "accepted_only": accepted_only,
    }
    rows = read_results(results, catalog=catalog, verdicts=verdicts, **selection)
    if not len(rows):
        raise ValueError(f"{results} has no measured galaxy that meets the selection criteria")
    if notice := format_incomplete_notice(rows.meta):
        warnings.warn(notice, SelectionWarning, stacklevel=2)
    patterns = [columns] if isinstance(columns, str) else columns
    selected = _select_columns(
        rows,
        patterns or _list_default_names(rows, file_format),
        Catalog(catalog) if catalog is not None and patterns else None,
        file_format.has_arrays,
    )
    table = _build_table(selected, descriptions or {}, digits, file_format.has_arrays)
    origin = f"zb3d {rows.meta['zb3d_version']}"
    table.meta = {"title": f"Galaxies measured with {origin}", "origin": origin, "file": path.name}
    writers: dict[Path, Callable[[Path], object]] = {
        path: lambda target: file_format.write(table, target, _list_flag_notes(table))
    }
    if file_format.name == "csv":
        writers[path.with_name(f"{path.stem}_columns.csv")] = partial(write_column_list, table)
    methods = build_batch_methods(rows, Path(results), has_catalog=catalog is not None)
    for name, text in methods.build_files(path.parent, f"export {path.name}").items():
        writers[path.with_name(name)] = partial(Path.write_text, data=text, encoding="utf-8")
    inputs = (source for source in (catalog, verdicts) if isinstance(source, str | os.PathLike))
    check_inputs_preserved(writers, inputs)
    path.parent.mkdir(parents=True, exist_ok=True)
    _write_files(writers, overwrite)
    return list(writers)
