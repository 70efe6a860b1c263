"""The manual corrections that a batch keeps between runs, and their update from tables."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from zb3d.exceptions import FormatError
from zb3d.formats.files import atomic_path
from zb3d.formats.tables import results, verdicts
from zb3d.formats.tables.overrides import Overrides
from zb3d.formats.tables.verdicts import VerdictTable, read_verdict_table

__all__ = ["OVERRIDES_COLUMN", "BatchOverrides", "list_recorded_overrides", "read_default_table"]

#: The column that holds a row's `Overrides.to_json`.
OVERRIDES_COLUMN = "overrides"
#: Written before the galaxies are measured, so that an interrupted run resumes with them.
_STATE_FILE = "_overrides.json"


def read_default_table(directory: Path, *, read_overrides: bool = True) -> VerdictTable | None:
    """Return the verdicts and corrections in a batch's directory, or None if it has no table."""
    path = directory / verdicts.FILE_NAME
    # A browser saves a second download under another name, such as "_verdicts (1).csv".
    if duplicates := sorted(set(directory.glob("_verdicts*")) - {path}):
        raise ValueError(f"{duplicates[0]} would be ignored; rename it to {path.name} or delete it")
    return read_verdict_table(path, read_overrides=read_overrides) if path.exists() else None


def list_recorded_overrides(rows: pa.Table) -> list[str]:
    """Return each row's corrections as JSON. Earlier releases stored no such column."""
    is_present = OVERRIDES_COLUMN in rows.column_names
    return pc.fill_null(rows[OVERRIDES_COLUMN], "").to_pylist() if is_present else [""] * len(rows)


@dataclass
class BatchOverrides:
    """The corrections that a batch's rows must have, as JSON by galaxy id.

    A correction stays until the table that supplied it drops it, or another table replaces it.
    """

    directory: Path
    corrections: dict[str, str] = field(default_factory=dict)
    #: The table that supplied each correction: a real path, or `verdicts.FILE_NAME`.
    sources: dict[str, str] = field(default_factory=dict)
    #: The corrections of `verdicts.FILE_NAME` when it was last read. Only its changes apply, so
    #: that it does not revert the corrections of a newer table.
    default_corrections: dict[str, str] = field(default_factory=dict)
    #: The verdicts of each table but `verdicts.FILE_NAME`, in the order of their last use.
    table_verdicts: dict[str, dict[str, bool]] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: Path, rows: pa.Table | None = None) -> Self:
        """Return the stored state of a batch, or else the corrections that its ``rows`` record."""
        if (path := directory / _STATE_FILE).exists():
            try:
                return cls(directory, **json.loads(path.read_text("utf-8")))
            except (TypeError, ValueError) as error:
                raise FormatError(f"{path}: corrupt ({error}); delete it") from None
        if not results.is_results_directory(directory):
            return cls(directory)
        if rows is None:
            rows, _ = results.read_batch(directory, ["id", OVERRIDES_COLUMN])
        recorded = zip(rows["id"].to_pylist(), list_recorded_overrides(rows), strict=True)
        return cls(directory, {galaxy_id: text for galaxy_id, text in recorded if text})

    def write(self) -> None:
        """Store the state atomically. A batch that never had a correction gets no file."""
        state = {key: value for key, value in vars(self).items() if key != "directory"}
        if (path := self.directory / _STATE_FILE).exists() or any(state.values()):
            with atomic_path(path, overwrite=True) as temporary_path:
                temporary_path.write_text(json.dumps(state, indent=1), "utf-8")

    def get_overrides(self, galaxy_id: str) -> Overrides:
        """Return a galaxy's corrections, which may be empty."""
        return Overrides.from_json(self.corrections.get(galaxy_id))

    def merge_verdicts(self) -> dict[str, bool]:
        """Return whether each galaxy is accepted, by the last table that gave it a verdict."""
        tables = self.table_verdicts.values()
        return {key: verdict for table in tables for key, verdict in table.items()}

    def apply_default_table(self, table: VerdictTable) -> set[str]:
        """Apply the changes of `verdicts.FILE_NAME`, and return the ids that they correct."""
        current, previous = _format_corrections(table), self.default_corrections
        changed = {key: text for key, text in current.items() if text != previous.get(key)}
        for galaxy_id in previous.keys() - current.keys():
            if self.corrections.get(galaxy_id) == previous[galaxy_id]:
                self._remove_correction(galaxy_id)
        self._add_corrections(changed, verdicts.FILE_NAME)
        self.default_corrections = current
        return set(changed)

    def apply_table(self, table: VerdictTable, source: Any) -> None:
        """Apply a table that the user passed. A row with blank corrections removes a galaxy's."""
        name = self.name_source(source)
        removed = {key for key, origin in self.sources.items() if name and origin == name}
        if table.has_override_columns:
            removed |= table.overrides.keys()
        for galaxy_id in removed:
            self._remove_correction(galaxy_id)
        self._add_corrections(_format_corrections(table), name)

    def name_source(self, source: Any) -> str:
        """Return the entry of `sources` for a table, which is empty unless it is a file."""
        if not isinstance(source, str | os.PathLike):
            return ""
        path = Path(source).expanduser().resolve()
        is_default = path == (self.directory / verdicts.FILE_NAME).resolve()
        return verdicts.FILE_NAME if is_default else str(path)

    def _add_corrections(self, corrections: Mapping[str, str], source: str) -> None:
        self.corrections |= corrections
        self.sources |= dict.fromkeys(corrections, source)

    def _remove_correction(self, galaxy_id: str) -> None:
        self.corrections.pop(galaxy_id, None)
        self.sources.pop(galaxy_id, None)

    def update(self, source: Any) -> list[VerdictTable]:
        """Apply the directory's table and then ``source``, if not None. Return those tables."""
        default = read_default_table(self.directory)
        changed_ids = set() if default is None else self.apply_default_table(default)
        if source is None:
            return [default] if default else []
        self.apply_table(table := read_verdict_table(source), source)
        for galaxy_id in sorted(changed_ids):
            assert default is not None
            if self.corrections.get(galaxy_id) != self.default_corrections[galaxy_id]:
                raise FormatError(
                    f"{galaxy_id} has different corrections in {default.name}, "
                    f"{default.locations[galaxy_id]}, and in {table.name}; make the rows equal"
                )
        if (name := self.name_source(source)) != verdicts.FILE_NAME:
            self._store_verdicts(table, name, default)
        return [default, table] if default else [table]

    def _store_verdicts(self, table: VerdictTable, name: str, default: VerdictTable | None) -> None:
        previous = self.table_verdicts.pop(name, {})
        for galaxy_id, verdict in table.verdicts.items():
            is_new = previous.get(galaxy_id) != verdict
            if is_new and default and default.verdicts.get(galaxy_id, verdict) != verdict:
                raise FormatError(
                    f"{galaxy_id} has different verdicts in {default.name}, "
                    f"{default.locations[galaxy_id]}, and in {table.name}; make the rows equal"
                )
        if table.verdicts:
            self.table_verdicts[name] = dict(table.verdicts)


def _format_corrections(table: VerdictTable) -> dict[str, str]:
    return {galaxy_id: row.to_json() for galaxy_id, row in table.overrides.items() if row}
