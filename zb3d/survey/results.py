"""Reading and filtering a batch's output."""

import os
import re
import warnings
from collections.abc import Sequence
from operator import eq, ge, gt, le, lt, ne
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units as u
from astropy.table import Table

from zb3d.analysis.statistics.galaxy_selection import FLAG_COLUMNS, PER_MAP_FLAGS
from zb3d.analysis.statistics.results import ColumnTable
from zb3d.exceptions import Zb3dWarning
from zb3d.formats.fits.units import as_unit
from zb3d.formats.tables import results
from zb3d.formats.tables.catalog import Catalog, TableLike, match_ids
from zb3d.formats.tables.verdicts import FILE_NAME, VerdictTable, read_verdict_table
from zb3d.galaxy.registry import get_column_unit
from zb3d.survey.overrides import (
    OVERRIDES_COLUMN,
    BatchOverrides,
    list_recorded_overrides,
    read_default_table,
)
from zb3d.survey.rows import Status

__all__ = ["FLAG_COLUMNS", "read_results", "select_rows", "split_results"]

_OPERATORS = frozendict({">=": ge, "<=": le, ">": gt, "<": lt, "==": eq, "!=": ne})
_NEGATIONS = frozendict({">=": "<", "<=": ">", ">": "<=", "<": ">=", "==": "!=", "!=": "=="})
#: A selection criterion. The groups are the column, the operator and the number.
_CRITERION = re.compile(r"\s*([^<>=!]+?)\s*([<>=!]=|[<>])\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*")


def _negate_criterion(cut: str) -> str:
    """Return the complement of a selection criterion. NaN values fail both."""
    return re.sub(r"[<>=!]=?", lambda match: _NEGATIONS.get(match[0], ""), cut)


def _convert_column(column: Any) -> np.ndarray:
    """Convert an Arrow column to NumPy. Lists become rows, padded with NaN."""
    if pa.types.is_string(column.type):
        encoded = pc.fill_null(column, "").combine_chunks().dictionary_encode()
        return np.array(encoded.dictionary.to_pylist(), str)[encoded.indices.to_numpy()]
    if pa.types.is_boolean(column.type):
        values, is_null = pc.fill_null(column, False).to_numpy(), column.is_null().to_numpy()
        return np.ma.array(values, mask=is_null) if column.null_count else values
    if not pa.types.is_list(column.type):
        return column.to_numpy()
    lengths = pc.fill_null(pc.list_value_length(column), 0).to_numpy()
    if len(lengths) and lengths.min() == lengths.max():
        return pc.list_flatten(column).to_numpy().reshape(len(lengths), lengths[0])
    values = np.full((len(lengths), lengths.max(initial=0)), np.nan)
    values[np.arange(values.shape[1]) < lengths[:, None]] = pc.list_flatten(column).to_numpy()
    return values


def select_rows(table: pa.Table, output: Any, cuts: Sequence[str], catalog: Any) -> np.ndarray:
    """Return a mask of the rows that are in ``catalog`` and satisfy all ``cuts``."""
    catalog = catalog if catalog is None or isinstance(catalog, Catalog) else Catalog(catalog)
    indices = (
        np.arange(len(table)) if catalog is None else match_ids(table["id"], catalog.read_ids())
    )
    selected = indices >= 0
    for cut in [cuts] if isinstance(cuts, str) else cuts:
        if not (match := _CRITERION.fullmatch(cut)):
            raise ValueError(f"cuts must be a column, one of {[*_OPERATORS]} and a number: {cut!r}")
        name, operator, limit = match.groups()
        if catalog is None or not catalog.find(name):
            name = next((c for c in table.column_names if c.lower() == name.lower()), name)
        if name in table.column_names and table[name].type in (pa.float64(), pa.bool_()):
            values = table[name].cast(pa.float64()).to_numpy()
        elif catalog is not None:
            values = catalog.read_numbers(catalog.require_column(name))[indices]
        else:
            raise ValueError(f"{output} has no numeric column {name!r}")
        selected &= _OPERATORS[operator](values, float(limit)) & ~np.isnan(values)
    return selected


def split_results(table: Table, output: Any, cut: str, catalog: Any) -> dict[str, Table]:
    """Return the rows of `read_results` that satisfy ``cut``, and its complement's rows."""
    catalog = None if catalog is None else Catalog(catalog)
    columns = {
        column.name: pa.array(np.asarray(column), mask=getattr(column, "mask", None))
        for column in table.itercols()
        if column.name == "id" or (column.ndim == 1 and column.dtype.kind in "fb")
    }
    samples = {}
    for criterion in (cut, _negate_criterion(cut)):
        samples[criterion] = rows = table[
            select_rows(pa.table(columns), output, [criterion], catalog)
        ]
        rows.meta = dict(table.meta) | {"cuts": [*table.meta["cuts"], criterion]}
    return samples


def _load_verdicts(rows: pa.Table, directory: Path, source: Any = None) -> VerdictTable | None:
    """Return the verdicts of a batch's ``rows``, from ``source`` or else from its directory."""
    if source is False:
        return None
    # A batch from before version 0.8 takes no corrections, so other columns are annotations.
    read_overrides = OVERRIDES_COLUMN in rows.column_names
    if source is None or source is True:
        return read_default_table(directory, read_overrides=read_overrides)
    return read_verdict_table(source, read_overrides=read_overrides)


def _find_unapplied_overrides(
    table: pa.Table, expected: BatchOverrides, verdicts: VerdictTable | None, source: Any
) -> np.ndarray:
    """Return a mask of the rows that do not have the corrections that the next run would apply."""
    is_default = source is None or source is True
    if verdicts is not None and is_default:
        expected.apply_default_table(verdicts)
    elif verdicts is not None:
        expected.apply_table(verdicts, source)
    ids, recorded = table["id"].to_pylist(), list_recorded_overrides(table)
    if unknown := sorted(expected.corrections.keys() - ids):
        message = f"{len(unknown):,} corrections match no row of this batch, such as {unknown[0]!r}"
        warnings.warn(message, Zb3dWarning, stacklevel=3)
    pairs = zip(ids, recorded, strict=True)
    return np.array([expected.corrections.get(key, "") != text for key, text in pairs], bool)


def _warn_of_mixed_extinction(columns: dict[str, np.ndarray]) -> None:
    """Warn of rows that were kept when a catalogue added E(B-V) for the other galaxies."""
    if not {"ebv", "all_color"} <= columns.keys() or np.isnan(columns["ebv"]).all():
        return
    if len(ids := columns["id"][np.isnan(columns["ebv"]) & np.isfinite(columns["all_color"])]):
        message = (
            f"the colours of {len(ids):,} galaxies, such as {ids[0]}, are not corrected for "
            "extinction, unlike the others'; add their ebv to the catalogue, or cut on 'ebv>=0'"
        )
        warnings.warn(message, Zb3dWarning, stacklevel=3)


def _select_by_verdict(ids: list[str], verdicts: dict[str, bool], default: bool) -> np.ndarray:
    if not verdicts:
        raise ValueError("accepted_only requires verdicts, got none; save them from a report")
    if unknown := sorted(set(verdicts) - set(ids)):
        message = f"{len(unknown):,} verdicts match no id of this batch, such as {unknown[0]!r}"
        if len(unknown) == len(verdicts):
            raise ValueError(message)
        warnings.warn(message, Zb3dWarning, stacklevel=3)
    return np.array([verdicts.get(galaxy_id, default) for galaxy_id in ids], bool)


def _select_by_flag(table: pa.Table, flag: str) -> np.ndarray:
    has_flag = np.zeros(len(table), bool)
    start = "(^|[ _])" if flag in PER_MAP_FLAGS else "(^| )"
    for name in set(FLAG_COLUMNS) & set(table.column_names):
        matches = pc.match_substring_regex(table[name], f"{start}{re.escape(flag)}( |$)")
        has_flag |= pc.fill_null(matches, False).to_numpy()
    if not has_flag.any():
        warnings.warn(f"no galaxy has the flag {flag!r}", Zb3dWarning, stacklevel=3)
    return has_flag


def read_results(
    output: str | os.PathLike[str],
    *,
    cuts: Sequence[str] = (),
    without_flags: Sequence[str] = (),
    catalog: TableLike | None = None,
    verdicts: TableLike | bool | None = None,
    accepted_only: bool = False,
) -> Table:
    """Read the galaxies that `batch` measured, in order of id. Failures are excluded.

    Parameters
    ----------
    output : path
        The batch's output directory.
    cuts : list of str, optional
        Keep the galaxies that satisfy all of these criteria, such as ``"r90 > 10"``.
    without_flags : list of str, optional
        Exclude galaxies with any of these flags, such as ``"weak_bar"``. ``"same_image"`` and
        ``"low_flux_fraction"`` match any map's flag, and ``"r_same_image"`` only one map's.
    catalog : path or table, optional
        Keep only its galaxies, and let ``cuts`` name those of its columns that the results lack.
    verdicts : path, table or False, optional
        The CSV file that a `report` saved. The galaxies that it rejects are excluded. By default
        it is ``_verdicts.csv`` in the output directory, if that exists; False ignores it. A galaxy
        whose corrections `batch` has not applied yet is excluded with a warning, and is counted in
        ``meta["unapplied_override_count"]``.
    accepted_only : bool, optional
        Also exclude the galaxies that have no verdict.

    Returns
    -------
    table : `~astropy.table.Table`
        Columns have their units, and profiles are two-dimensional. ``meta`` holds the settings,
        and for an incomplete batch ``missing_row_count``, the number of galaxies that have no row,
        or whose files have changed and were not yet measured again (``outdated_row_count``).

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 4)  # any empty directory
    >>> _ = zb3d.survey.batch(tmp_path / "maps", tmp_path / "out", cutouts=tmp_path / "cutouts")
    >>> len(zb3d.survey.read_results(tmp_path / "out", cuts=["r90 > 1"]))
    4
    """
    directory = Path(output).expanduser()
    table, settings = results.read_batch(directory)
    cuts, without_flags = ([v] if isinstance(v, str) else list(v) for v in (cuts, without_flags))
    selected = select_rows(table, output, cuts, catalog)
    selected &= pc.equal(table["status"], str(Status.OK)).to_numpy()
    verdict_table = _load_verdicts(table, directory, verdicts)
    stored = None if verdicts is False else BatchOverrides.read(directory, table)
    is_accepted = stored.merge_verdicts() if stored else {}
    is_accepted |= verdict_table.verdicts if verdict_table else {}
    if is_accepted or accepted_only:
        selected &= _select_by_verdict(table["id"].to_pylist(), is_accepted, not accepted_only)
        settings["rejected"] = sum(not verdict for verdict in is_accepted.values())
        settings["accepted_only"] = accepted_only
    for flag in without_flags:
        selected &= ~_select_by_flag(table, flag)
    if stored:
        is_unapplied = _find_unapplied_overrides(table, stored, verdict_table, verdicts)
        if unapplied_ids := table["id"].filter(selected & is_unapplied).to_pylist():
            selected &= ~is_unapplied
            settings["unapplied_override_count"] = len(unapplied_ids)
            message = (
                f"{len(unapplied_ids):,} galaxies are excluded because their corrections have "
                f"changed since they were measured, such as {min(unapplied_ids)}; run the batch "
                f"again, with --overrides if the table is not {directory / FILE_NAME}"
            )
            warnings.warn(message, Zb3dWarning, stacklevel=2)
    order = pc.sort_indices(table["id"]).to_numpy()
    order = order[selected[order]]
    columns = {name: _convert_column(table[name].take(order)).copy() for name in table.column_names}
    _warn_of_mixed_extinction(columns)
    meta = settings | {"cuts": cuts, "without_flags": without_flags}
    absent_count = max((settings.get("galaxy_count") or 0) - len(table), 0)
    if missing_count := absent_count + settings.get("outdated_row_count", 0):
        meta["missing_row_count"] = missing_count
    if np.any(columns.get("simulated")):
        meta["simulated"] = True
    units: dict[str, Any] = {k: as_unit(v) for k, v in results.read_units(table.schema).items()}
    if settings.get("format") == 1:  # Format 1 stored no units.
        length_unit = u.arcsec if "ra" in columns else u.pix
        units = {
            k: get_column_unit(k, length_unit) for k in columns if columns[k].dtype.kind == "f"
        }
    units = {name: unit for name, unit in units.items() if unit is not None}
    return ColumnTable(columns, meta=meta, units=units, copy=False)
