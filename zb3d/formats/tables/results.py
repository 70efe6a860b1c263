"""A batch's output: a directory of Parquet files ("parts"), each written atomically."""

import json
import os
import re
from collections.abc import Callable, Collection
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from zb3d._version import __version__
from zb3d.exceptions import FormatError
from zb3d.formats.files import atomic_path
from zb3d.formats.tables.column_order import METADATA_KEY, ColumnOrder
from zb3d.formats.tables.models import MODEL_COLUMN, ModelTracker
from zb3d.formats.tables.schema import (
    ARROW_TYPES,
    TEXT,
    MergedSchema,
    build_field,
    read_units,
)

#: Format 1 has no units and no digests of the input files.
FORMAT_VERSION = 2
#: Parquet dataset readers ignore file names that start with "_" or ".".
_SETTINGS_FILE, _LOCK_FILE = "_settings.json", "_lock"
#: Seconds to wait for the lock. It is short, because another run holds the lock until it ends.
_LOCK_TIMEOUT = 1
#: The settings that each row's catalog digest covers, which a resumed batch may add or change.
_CATALOG_SETTINGS = ("catalog", "pixel_scale")


class Row(NamedTuple):
    """One galaxy's results."""

    values: dict[str, Any]
    units: dict[str, str]
    #: The `FilesDigest` of its input files, as text.
    digest: str


class FilesDigest(NamedTuple):
    """The state of one galaxy's input files. Up to version 0.5.0, only ``all_files`` is stored."""

    #: A hash that changes when any file does.
    all_files: str
    file_count: int = 0
    #: A hash of the segmentation map and the cutout, which a report renders.
    images: str = ""

    def __str__(self) -> str:
        return f"{self.all_files}:{self.file_count}:{self.images}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the digest whose text is ``text``."""
        all_files, file_count, images, *_ = f"{text}::".split(":")
        return cls(all_files, int(file_count or 0), images)


def escape_invalid_utf8(text: str) -> str:
    """Replace the undecodable bytes of a file name with backslash escapes, for storage."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _list_parts(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.iterdir() if path.name[0] not in "_.")
    for path in paths:
        if not re.fullmatch(r"part-\d+\.parquet", path.name):
            raise FormatError(f"{path} is not part of this batch; move it to another directory")
    return paths


def _read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            return file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise FormatError(f"{path}: corrupt ({error}); delete it and rerun the batch") from None


def _read_schema(path: Path) -> pa.Schema:
    with path.open("rb") as stream:
        return pq.read_schema(stream)


def _get_file_digests(table: pa.Table) -> list[str]:
    digests = (table.schema.metadata or {}).get(b"zb3d_files", b"").decode().split()
    return digests or [""] * len(table)


def is_results_directory(directory: Path) -> bool:
    """Return whether ``directory`` is a batch's output."""
    return (directory / _SETTINGS_FILE).exists()


def read_settings(directory: Path) -> dict[str, Any]:
    """Return the settings of a batch."""
    try:
        settings = dict(json.loads((directory / _SETTINGS_FILE).read_text()))
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise FormatError(f"{directory}: not the output of a zb3d batch") from None
    if (version := settings.get("format", 0)) > FORMAT_VERSION:
        raise FormatError(f"{directory}: format version {version} is not supported; upgrade zb3d")
    return settings


def read_batch(
    directory: Path, columns: list[str] | None = None
) -> tuple[pa.Table, dict[str, Any]]:
    """Return a batch's rows and its settings."""
    settings, schema = read_settings(directory), MergedSchema()
    tables = [_read_part(path, columns) for path in _list_parts(directory)]
    for table in tables:  # an interrupted run may leave parts with different schemas
        schema.merge_table(table)
    tables = [schema.to_arrow().empty_table(), *map(schema.cast_table, tables)]
    return pa.concat_tables(tables).combine_chunks(), settings


def read_files_digests(directory: Path) -> dict[str, FilesDigest]:
    """Return the state of each galaxy's input files when it was measured, by id."""
    digests: dict[str, FilesDigest] = {}
    for path in _list_parts(directory):
        table = _read_part(path, ["id"])
        values = map(FilesDigest.parse, _get_file_digests(table))
        digests.update(zip(table["id"].to_pylist(), values, strict=True))
    return digests


class Store:
    """A context manager that locks an output directory and writes one row for each galaxy.

    Both digest functions take one of ``galaxy_ids``. The catalog digest covers the galaxy's values
    and manual corrections. If either digest of a measured galaxy has changed, its row stays until
    a new measurement replaces it. Only with ``prune`` is a measured row deleted, or replaced by a
    failure or by a measurement of fewer files. Writing a row whose map has another model than
    those of the current rows raises `ValueError`.
    """

    def __init__(
        self,
        output_directory: Path,
        settings: dict[str, Any],
        galaxy_ids: Collection[str],
        get_catalog_digest: Callable[[str], str | None],
        get_files_digest: Callable[[str], str | None],
        *,
        prune: bool = False,
    ) -> None:
        self._directory = directory = output_directory
        self._galaxy_ids, self._prune = galaxy_ids, prune
        self._get_catalog_digest, self._get_files_digest = get_catalog_digest, get_files_digest
        versions = {"format": FORMAT_VERSION, "zb3d_version": __version__}
        self._settings = json.loads(json.dumps(versions | settings, default=str))
        if directory.exists() and not is_results_directory(directory):
            is_unused = directory.is_dir() and all(
                path.name.endswith((_LOCK_FILE, _SETTINGS_FILE)) for path in directory.iterdir()
            )
            if not is_unused:
                raise self._build_conflict_error("exists and is not a batch's output")
        directory.mkdir(parents=True, exist_ok=True)
        self._lock, self._schema = FileLock(directory / _LOCK_FILE), MergedSchema()
        self._order, self._models = ColumnOrder(self._schema.to_arrow().names), ModelTracker()
        #: The ids of the measured galaxies that are not measured again.
        self.completed_ids: set[str] = set()
        #: Those of ``completed_ids`` whose files or catalog entry no longer exist.
        self.orphaned_ids: set[str] = set()
        #: The rows that were not written, because a failure does not replace a measurement.
        self.discarded_failures: list[Row] = []
        #: The number of rows of the complete batch.
        self.galaxy_count = 0
        #: The part that holds each row whose inputs have changed, by id.
        self._outdated_parts: dict[str, Path] = {}
        #: The ids of those rows that have not been measured again yet.
        self._pending_ids: set[str] = set()
        #: Those whose catalog digest has changed. They stay pending if their measurement fails.
        self._edited_ids: set[str] = set()

    def __enter__(self) -> Self:
        try:
            self._lock.acquire(timeout=_LOCK_TIMEOUT)
        except Timeout:
            raise FileExistsError(f"{self._directory} is locked by another run") from None
        try:
            self._check_settings()
            kept_rows = {path: self._classify_rows(path) for path in _list_parts(self._directory)}
            self._pending_ids = set(self._outdated_parts)
            self._write_settings()
            self._delete_rows(kept_rows)
            self._rebuild_schema()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        try:
            if self._outdated_parts and exception_type is None:
                self._rebuild_schema()  # the replaced rows may have been the last of their unit
        finally:
            self._lock.release()

    @property
    def outdated_count(self) -> int:
        """The number of stored rows whose inputs had changed on entry."""
        return len(self._outdated_parts)

    def _build_conflict_error(self, cause: str) -> FileExistsError:
        return FileExistsError(f"{self._directory} {cause}; choose another output directory")

    def _check_settings(self) -> None:
        """Check that the settings equal the stored settings, if there are any."""
        if not is_results_directory(self._directory):
            return
        stored = read_settings(self._directory)
        if (version := stored.get("zb3d_version")) != __version__:
            cause = f"was written by zb3d {version}, so {__version__} can read but not resume it"
            raise self._build_conflict_error(cause)
        if changes := "; ".join(
            f"{key} was {stored.get(key)}, and is {value}"
            for key, value in self._settings.items()
            if stored.get(key) != value and not (key in _CATALOG_SETTINGS and value is not None)
        ):
            raise self._build_conflict_error(f"resumes only with the same settings ({changes})")

    def _write_settings(self) -> None:
        orphan_count = sum(galaxy_id not in self._galaxy_ids for galaxy_id in self.orphaned_ids)
        self.galaxy_count = len(self._galaxy_ids) + orphan_count
        settings = self._settings | {"galaxy_count": self.galaxy_count}
        if self._pending_ids:
            settings["outdated_row_count"] = len(self._pending_ids)
        with atomic_path(self._directory / _SETTINGS_FILE, overwrite=True) as temporary_path:
            temporary_path.write_text(json.dumps(settings, indent=1))

    def _classify_rows(self, path: Path) -> list[bool]:
        """Record which rows of a part are completed or outdated, and return which are kept."""
        names = ["id", "status", "catalog_digest"]
        table = _read_part(path, [*names, MODEL_COLUMN])  # Arrow skips a column that is absent.
        columns = table.to_pydict()
        rows = zip(*(columns[name] for name in names), _get_file_digests(table), strict=True)
        is_kept = []
        for galaxy_id, status, catalog_digest, files_digest in rows:
            is_kept.append(status == "ok" and (galaxy_id in self._galaxy_ids or not self._prune))
            if is_kept[-1]:
                self._classify_row(path, galaxy_id, catalog_digest, files_digest)
        models = zip(columns["id"], columns.get(MODEL_COLUMN, ()), strict=False)
        self._check_models({key: model for key, model in models if key in self.completed_ids})
        return is_kept

    def _check_models(self, models: dict[str, str | None]) -> None:
        """Check the model of each id against those of the current rows. A failure has None."""
        measured = {key: model for key, model in models.items() if model is not None}
        if conflict := self._models.find_conflict(measured.values(), measured):
            raise ValueError(
                f"{self._directory}: the maps of a batch must come from one model, got {conflict}; "
                "use an output directory for each model, or remove one model's maps and set prune"
            )

    def _classify_row(self, path: Path, galaxy_id: str, catalog_digest: str, digest: str) -> None:
        current_digest = None
        if galaxy_id in self._galaxy_ids:
            if catalog_digest != self._get_catalog_digest(galaxy_id):
                self._edited_ids.add(galaxy_id)
            current_digest = self._get_files_digest(galaxy_id)
        if current_digest == digest and galaxy_id not in self._edited_ids:
            self.completed_ids.add(galaxy_id)
        elif self._prune or (current_digest and not _has_fewer_files(current_digest, digest)):
            self._outdated_parts[galaxy_id] = path
        else:
            self.completed_ids.add(galaxy_id)
            self.orphaned_ids.add(galaxy_id)

    def _delete_rows(self, kept_rows: dict[Path, list[bool]]) -> None:
        """Delete the rows of each part that are False in ``kept_rows``, and incomplete files."""
        for temporary_path in self._directory.glob(".*.parquet"):
            temporary_path.unlink()
        for path, is_kept in kept_rows.items():
            if all(is_kept):
                continue
            if any(is_kept):
                table = _read_part(path)
                digests = list(compress(_get_file_digests(table), is_kept))
                self._write_part(table.filter(is_kept), digests, path)
            else:
                path.unlink()

    def _write_part(self, table: pa.Table, digests: list[str], path: Path) -> None:
        metadata = {"zb3d": json.dumps(self._settings), "zb3d_files": " ".join(digests)}
        metadata[METADATA_KEY] = self._order.to_json()
        table = table.select(self._order.sort_schema(table.schema).names)
        # Arrow accepts a path that is not valid UTF-8 only as bytes.
        with (
            atomic_path(path, overwrite=True) as temporary_path,
            pa.OSFile(os.fsencode(temporary_path), "wb") as file,
        ):
            pq.write_table(table.replace_schema_metadata(metadata), file, use_dictionary=False)

    def _rebuild_schema(self) -> None:
        """Derive the schema from the stored rows alone, and convert every part to it."""
        previous, self._schema = self._schema, MergedSchema()
        self._schema.mixed_type_names = previous.mixed_type_names
        for path in _list_parts(self._directory):
            self._schema.merge_table(table := _read_part(path))
            self._order.add_stored_schema(table.schema)
        self._cast_parts()

    def _build_stored_schema(self) -> pa.Schema:
        return self._order.sort_schema(self._schema.to_arrow())

    def _cast_parts(self) -> None:
        """Rewrite each part whose schema differs: readers use the schema of the first file."""
        expected = self._build_stored_schema()
        for path in _list_parts(self._directory):
            if not _are_schemas_equal(_read_schema(path), expected):
                table = _read_part(path)
                self._write_part(self._schema.cast_table(table), _get_file_digests(table), path)

    def write_rows(self, rows: list[Row]) -> None:
        """Write new galaxies' rows as a new part, and replace the outdated rows of the others."""
        models = {row.values["id"]: row.values.get(MODEL_COLUMN) for row in rows}
        self._check_models(models)
        groups: dict[Path | None, list[Row]] = {}
        for row in rows:
            path = self._outdated_parts.get(row.values["id"])
            if path is None or self._prune or row.values["status"] == "ok":
                groups.setdefault(path, []).append(row)
            else:
                self.discarded_failures.append(row)
        for path, group in groups.items():
            table, digests = self._convert_rows(group), [row.digest for row in group]
            if path is None:
                self._write_part(table, digests, self._build_next_path())
            else:
                self._replace_rows(table, digests, path)
        written_ids = {row.values["id"] for group in groups.values() for row in group}
        if done_ids := self._pending_ids & (written_ids | (models.keys() - self._edited_ids)):
            self._pending_ids -= done_ids
            self._write_settings()

    def list_conflicts(self) -> list[str]:
        """Return a message for each quantity whose values differ in type or in dimension."""
        return self._schema.list_conflicts()

    def _build_next_path(self) -> Path:
        paths = _list_parts(self._directory)
        number = int(paths[-1].stem.removeprefix("part-")) + 1 if paths else 0
        return self._directory / f"part-{number:07d}.parquet"

    def _replace_rows(self, table: pa.Table, digests: list[str], path: Path) -> None:
        """Replace a part's rows in one atomic write, so a kill neither loses nor duplicates one."""
        stored = _read_part(path)
        matches = pc.index_in(stored["id"], table["id"].combine_chunks()).to_pylist()
        indices = [i if match is None else len(stored) + match for i, match in enumerate(matches)]
        digests = _get_file_digests(stored) + digests
        table = pa.concat_tables([self._schema.cast_table(stored), table]).take(indices)
        self._write_part(table, [digests[index] for index in indices], path)

    def _convert_rows(self, rows: list[Row]) -> pa.Table:
        """Return rows as a table, after extending the schema of every part to hold them."""
        old_schema = self._build_stored_schema()
        groups: dict[tuple, list[int]] = {}
        for index, row in enumerate(rows):
            groups.setdefault(_describe_columns(row), []).append(index)
        tables = [
            self._build_table(columns, [rows[index].values for index in indices])
            for columns, indices in groups.items()
        ]
        for table, columns in zip(tables, groups, strict=True):
            self._schema.merge_table(table)
            self._order.add_row([name for name, *_ in columns])
        if not _are_schemas_equal(old_schema, self._build_stored_schema()):
            self._cast_parts()
        order = np.argsort(np.concatenate(list(groups.values())))
        return pa.concat_tables(map(self._schema.cast_table, tables)).take(order)

    def _build_table(self, descriptions: tuple, rows: list[dict[str, Any]]) -> pa.Table:
        """Convert rows with equal column descriptions to a table."""
        columns = {"flags": [row.get("flags", "") for row in rows]}
        columns["catalog_digest"] = [self._get_catalog_digest(row["id"]) for row in rows]
        fields = {name: build_field(name, TEXT) for name in columns}
        for name, python_type, unit, is_null in descriptions:
            columns[name] = [None if is_null else row[name] for row in rows]
            fields[name] = build_field(name, ARROW_TYPES[python_type], unit)
        return pa.table(columns, schema=pa.schema(fields.values()))


def _has_fewer_files(digest: str, reference: str) -> bool:
    return FilesDigest.parse(digest).file_count < FilesDigest.parse(reference).file_count


def _are_schemas_equal(first: pa.Schema, second: pa.Schema) -> bool:
    return bool(first.equals(second)) and read_units(first) == read_units(second)


def _describe_columns(row: Row) -> tuple[tuple[str, type, str | None, bool], ...]:
    """Return each value's name, type and unit, and whether it is null, as unitless NaN is."""
    descriptions = []
    for name, value in row.values.items():
        if value is not None:
            unit = row.units.get(name)
            is_null = not unit and (
                bool(np.isnan(value).all()) if type(value) is np.ndarray else value != value
            )
            descriptions.append((name, type(value), None if is_null else unit, is_null))
    return tuple(descriptions)
