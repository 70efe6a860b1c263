"""No subcommand replaces its own input."""

import shutil
from pathlib import Path

import pytest

from zb3d.cli import main
from zb3d.cli.outputs import Outputs
from zb3d.cli.parser import build_parser
from zb3d.formats.overwrite import check_inputs_preserved


@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        ("predict g=g/N.fits r=r/N.fits -o r", "r/N.fits"),
        ("predict g -o maps --gallery g/N.png", "g/N.png"),
        ("select a.ecsv -o ./a.ecsv", "a.ecsv"),
        ("select a.ecsv --match b.ecsv -o b.ecsv", "b.ecsv"),
        ("evaluate g -o g/N.fits", "g/N.fits"),
    ],
)
def test_command_rejects_output_that_is_an_input(
    tmp_path, monkeypatch, capsys, command, input_name
):
    if not command.startswith("select"):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    Path(input_name).parent.mkdir(exist_ok=True)
    Path(input_name).write_text("input")
    assert main([*command.split(), "--overwrite"]) == 1
    assert f"{input_name} would be replaced" in capsys.readouterr().err
    assert Path(input_name).read_text() == "input"


def test_figures_outputs_reject_replacing_the_catalog(sample, tmp_path):
    catalog = shutil.copy(sample / "catalog.ecsv", tmp_path / "figure9.ecsv")
    arguments = ["figures", "rows", "--catalog", str(catalog), "-o", str(tmp_path), "--overwrite"]
    outputs = Outputs(build_parser().parse_args(arguments))
    outputs.add_file("figure9.ecsv", Path.touch)
    with pytest.raises(ValueError, match="would be replaced"):
        outputs.write()


def test_check_inputs_preserved_follows_links_and_searches_directories(tmp_path):
    (directory := tmp_path / "images").mkdir()
    (path := directory / "a.fits").touch()
    (link := tmp_path / "link.fits").symlink_to(path)
    for output in (path, directory):
        with pytest.raises(ValueError, match=r"link\.fits would be replaced"):
            check_inputs_preserved([output], [link])
    check_inputs_preserved([directory, tmp_path / "absent"], [tmp_path, tmp_path / "absent"])
