"""Removal of an earlier ``zb3d analyze`` run's files."""

import json
from argparse import Namespace
from pathlib import Path

import pytest

from zb3d.cli.manifest import MANIFEST_NAME, write_with_manifest
from zb3d.cli.outputs import Outputs


def write_files(directory, *names, overwrite=True, input_paths=()):
    """Write empty outputs, and return the names in the directory except the manifest."""
    outputs = Outputs(Namespace(output=directory, overwrite=overwrite, format="png"))
    for name in names:
        outputs.add_file(name, Path.touch)
    write_with_manifest(outputs, input_paths)
    return {path.name for path in directory.iterdir()} - {MANIFEST_NAME}


def test_earlier_output_is_kept_only_while_it_is_an_input(tmp_path):
    write_files(tmp_path, "map.fits", "bar.png")
    input_paths = [tmp_path / ".." / tmp_path.name / "map.fits"]
    assert write_files(tmp_path, "arms.ecsv", input_paths=input_paths) == {"map.fits", "arms.ecsv"}
    assert write_files(tmp_path, "arms.ecsv") == {"arms.ecsv"}


def test_nothing_is_removed_without_overwrite(tmp_path):
    write_files(tmp_path, "bar.png")
    assert write_files(tmp_path, "arms.png", overwrite=False) == {"bar.png", "arms.png"}


def test_output_that_would_replace_an_input_is_rejected(tmp_path):
    write_files(tmp_path, "masks.reg", "bar.png")
    with pytest.raises(ValueError, match=r"masks\.reg would be replaced"):
        write_files(tmp_path, "masks.reg", input_paths=[tmp_path / "masks.reg"])
    assert (tmp_path / "bar.png").exists()


def test_files_listed_by_page_of_version_0_5_0_are_removed(tmp_path):
    record = json.dumps({"lines": [], "files": ["bar.png", "g-r_arm_contrast.ecsv"]})
    page = f'<body><script id="data" type="application/json">{record}</script></body>'
    (tmp_path / "index.html").write_text(page)
    for name in ("bar.png", "g-r_arm_contrast.ecsv", "notes.ecsv"):
        (tmp_path / name).touch()
    assert write_files(tmp_path, "index.html") == {"index.html", "notes.ecsv"}


def test_only_bare_names_of_regular_output_files_are_removed(tmp_path):
    directory = tmp_path / "out"
    (directory / "nested.png").mkdir(parents=True)
    names = ["../outside.png", str(tmp_path / "absolute.png"), "nested.png/inner.png", "paper.tex"]
    for name in names:
        (directory / name).touch()
    (directory / MANIFEST_NAME).write_text(json.dumps({"files": [*names, "nested.png", "..", ""]}))
    write_files(directory, "arms.ecsv")
    assert all((directory / name).exists() for name in names)


@pytest.mark.parametrize("record", ["", "[]", "{}", '{"files": 1}', '{"files": [null]}'])
def test_invalid_manifest_removes_nothing(tmp_path, record):
    (tmp_path / MANIFEST_NAME).write_text(record)
    (tmp_path / "bar.png").touch()
    assert write_files(tmp_path, "arms.ecsv") == {"bar.png", "arms.ecsv"}
