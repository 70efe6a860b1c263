"""The record of the files that ``zb3d analyze`` wrote, which ``--overwrite`` removes."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from zb3d.cli.outputs import Outputs
from zb3d.formats.files import atomic_path

MANIFEST_NAME = ".zb3d-analyze.json"
#: The names that ``analyze`` can write. A recorded name is untrusted, and must match this, which
#: excludes any path outside the directory.
OUTPUT_NAME = re.compile(r"[\w+-]+\.(ecsv|png|pdf|svg)|map\.fits|masks\.(reg|jpg)|index\.html")
#: Version 0.5.0 wrote no manifest, but this element of its index.html has the same "files" key.
PAGE_DATA = re.compile(rb'<script id="data" type="application/json">([^<]*)</script>')


def _list_recorded_files(directory: Path) -> list[Path]:
    """Return the regular files that earlier runs recorded. An invalid record lists none."""
    try:
        if (directory / MANIFEST_NAME).exists():
            record = (directory / MANIFEST_NAME).read_bytes()
        else:
            match = PAGE_DATA.search((directory / "index.html").read_bytes())
            record = match[1] if match else b""
        names = {name for name in json.loads(record)["files"] if OUTPUT_NAME.fullmatch(name)}
    except OSError, ValueError, LookupError, TypeError:
        return []
    return [
        path
        for path in directory.iterdir()
        if path.name in names and path.is_file(follow_symlinks=False)
    ]


def write_with_manifest(outputs: Outputs, input_paths: Sequence[Path]) -> None:
    """Write and record ``outputs``. If overwriting, remove earlier outputs that are not inputs."""

    def is_input(path: Path) -> bool:
        return path.exists() and any(path.samefile(input_path) for input_path in input_paths)

    directory, names = outputs.directory, set(outputs.list_names())
    outputs.input_paths += input_paths
    outputs.prepare_directory()
    # Remove first: on a case-insensitive file system, a stale name may denote a new file.
    for path in _list_recorded_files(directory):
        if outputs.overwrite and path.name not in names and not is_input(path):
            path.unlink()
        else:
            names.add(path.name)
    with atomic_path(directory / MANIFEST_NAME, overwrite=True) as temporary_path:
        temporary_path.write_text(json.dumps({"files": sorted(names)}), "utf-8")
    outputs.write()
