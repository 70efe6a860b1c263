"""``zb3d analyze``."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable
from regions import Regions

import zb3d
from zb3d.cli import main
from zb3d.cli.galaxy_report import _format_ds9
from zb3d.galaxy import assembly


def test_analyze_applies_options_to_real_cutout_and_requires_overwrite(data, tmp_path, capsys):
    command = [
        "analyze",
        str(data / "standin_maps" / "spiral_a.fits"),
        "--cutout",
        str(data / "legacy" / "spiral_a.fits"),
    ]
    assert main([*command, "-o", str(tmp_path), "--r90", "20", "--percentile", "70", "off"]) == 0
    table = QTable.read(tmp_path / "color_profile.ecsv")
    assert (
        table.meta["threshold"] == {"spiral": "percentile 70", "bar": "off"}
        and table.meta["disk"]["r90"] == 20
    )
    assert 0.3 * u.mag < np.median(table["value"][table["region"] == "all"]) < 0.6 * u.mag
    assert main([*command, "-o", str(tmp_path)]) == 1 and "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "cause"),
    [("truncated", "truncated"), ("blank_sky", "does not overlap"), ("absent", "No such file")],
)
def test_analyze_names_invalid_cutout_and_writes_nothing(data, tmp_path, capsys, name, cause):
    command = [
        "analyze",
        str(data / "standin_maps" / "spiral_a.fits"),
        "--cutout",
        str(data / "legacy" / f"{name}.fits"),
    ]
    assert main([*command, "-o", str(tmp_path / "out")]) == 1
    message = capsys.readouterr().err
    assert cause in message and name in message and not (tmp_path / "out").exists()


@pytest.mark.usefixtures("skip_figures")
def test_analyze_rejects_misaligned_map_unless_alignment_is_fix(galaxy, tmp_path, capsys):
    galaxy.segmentation.moved("up-down").write(tmp_path / "map.fits")
    galaxy.write_cutout(tmp_path / "cutout.fits")
    command = [
        "analyze",
        str(tmp_path / "map.fits"),
        "--cutout",
        str(tmp_path / "cutout.fits"),
        "-o",
        str(tmp_path / "out"),
    ]
    assert main(command) == 1 and "--alignment fix" in capsys.readouterr().err
    assert main([*command, "--alignment", "fix"]) == 0
    arms = QTable.read(tmp_path / "out" / "arms.ecsv")
    assert (
        arms["winding"][0] == galaxy.truth.winding and arms.meta["alignment"]["flip"] == "up-down"
    )


def test_analyze_writes_figure8_and_spectra_for_sami_files(data, tmp_path):
    directory = data / "sami" / "572402"
    zb3d.simulate.galaxy(4, ra=134.447167, dec=-0.199972, scale_length=2.5).segmentation.write(
        tmp_path / "map.fits"
    )
    command = [
        "analyze",
        str(tmp_path / "map.fits"),
        "--ifu",
        str(directory),
        "--cube",
        str(next(directory.glob("*red*"))),
    ]
    assert main([*command, "--alignment", "skip", "-o", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "figure8.png").exists() and len(
        QTable.read(tmp_path / "out" / "spectra.ecsv")
    ) == 4 * 2048


@pytest.fixture
def run_analyze(galaxy, tmp_path):
    galaxy.segmentation.write(tmp_path / "map.fits")
    galaxy.write_cutout(tmp_path / "cutout.fits")
    galaxy.write_maps(tmp_path / "maps.fits")
    arguments = [
        "analyze",
        tmp_path / "map.fits",
        "-o",
        tmp_path / "out",
        "--ifu",
        tmp_path / "maps.fits",
    ]
    return lambda *options: main(
        [*map(str, arguments), "--cutout", f"{tmp_path}/cutout.fits[0]", *options]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--ifu-maps", "Halfa"], "Halfa"),
        (["--color", "r-i"], "'r-i'; try 'r-z'"),
        (["--center", "ten", "-22:43"], "--center takes"),
    ],
)
def test_analyze_writes_nothing_for_invalid_option(run_analyze, tmp_path, capsys, options, cause):
    assert run_analyze(*options) == 1 and cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("skip_figures")
def test_analyze_parses_negative_sexagesimal_declination(run_analyze, galaxy, tmp_path):
    center = galaxy.disk.center
    assert center.dec < 0
    assert run_analyze("--center", *center.to_string("hmsdms", sep=":", precision=4).split()) == 0
    (row,) = QTable.read(tmp_path / "out" / "summary.ecsv")
    assert [row["ra"].value, row["dec"].value] == pytest.approx(
        [center.ra.deg, center.dec.deg], abs=1e-6
    )


@pytest.mark.usefixtures("skip_figures")
def test_overwrite_with_fewer_inputs_keeps_only_new_outputs_inputs_and_user_files(
    run_analyze, galaxy, tmp_path, monkeypatch
):
    monkeypatch.setitem(vars(assembly), "predict", lambda *_, **__: galaxy.segmentation)
    directory = tmp_path / "out"
    inputs = ["--cutout", str(tmp_path / "cutout.fits"), "--ifu", str(tmp_path / "maps.fits")]
    assert main(["analyze", *inputs, "-o", str(directory)]) == 0
    assert (directory / "Halpha_radial.ecsv").exists()
    (directory / "notes.ecsv").touch()
    command = ["analyze", str(directory / "map.fits"), "--overwrite", "-o"]
    assert main([*command, str(directory)]) == main([*command, str(tmp_path / "fresh")]) == 0
    expected = {path.name for path in (tmp_path / "fresh").iterdir()} | {"map.fits", "notes.ecsv"}
    assert {path.name for path in directory.iterdir()} == expected


@pytest.mark.parametrize("has_wcs", [True, False])
def test_ds9_text_equals_that_of_regions_package(galaxy, has_wcs):
    masks = galaxy.segmentation.threshold()
    masks = masks if has_wcs else zb3d.Masks(masks.spiral, masks.bar)
    expected, actual = (
        Regions.parse(text, "ds9")
        for text in (masks.to_regions().serialize("ds9"), _format_ds9(masks))
    )
    assert list(actual) == list(expected)
