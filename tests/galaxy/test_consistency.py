"""`Galaxy`, ``analyze`` and ``batch`` give the same row for the same inputs."""

import os
import shutil
import subprocess
import sys

import ifu_files
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import QTable

import zb3d
from zb3d.cli import main
from zb3d.survey import batch, read_results

MAP_NAMES = ["Halpha", "gas_velocity", "Dn4000", "Mg2"]
MEASUREMENTS = ["bar", "arms", "contrast", "offset", "rings", "fractions", "sweep", "bpt"]
MEASUREMENTS += ["sfr", "rotation"]
BATCH_OPTIONS = {"workers": 1, "progress": False}


@pytest.fixture
def files(tmp_path):
    """One galaxy's map, cutout and MAPS file, in separate directories."""
    simulated = zb3d.simulate.galaxy(4, n_arms=2, bar_length=9, scale_length=4, axis_ratio=0.8)
    paths = [tmp_path / kind / "7000-1901.fits" for kind in ("maps", "cutouts", "ifu")]
    for path in paths:
        path.parent.mkdir()
    simulated.segmentation.write(paths[0])
    header = simulated.cutout.wcs.to_header()
    header.update(SURVEY="LegacySurvey", BANDS="grz")
    fits.writeto(paths[1], np.array([band.data for band in simulated.cutout.values()]), header)
    return (
        simulated,
        *paths[:2],
        paths[2].with_name("manga-7000-1901-MAPS-SPX-MILESHC-MASTARSSP.fits"),
    )


def assert_same_row(row, table_row):
    names = set(row) & set(table_row.colnames) - {"message"}
    for name in names:
        if isinstance(row[name], u.Quantity):
            actual = u.Quantity(table_row[name]).to_value(row[name].unit)
            np.testing.assert_allclose(actual, row[name].value, 1e-5, 1e-7, err_msg=name)
        elif row[name] and name != "ifu_source":
            assert table_row[name] == row[name], name
    return names


@pytest.mark.parametrize("has_errors", [True, False])
def test_galaxy_analyze_and_batch_give_the_same_row(files, tmp_path, has_errors, request):
    if has_errors:  # The other case draws the figures of every map.
        request.getfixturevalue("skip_figures")
    simulated, map_path, cutout_path, ifu_path = files
    disk = simulated.disk.describe()
    cards = {"OBJRA": disk["ra"], "OBJDEC": disk["dec"], "REFF": disk["r50"], "SCINPVEL": 9000.0}
    cards |= {"ECOOPA": disk["position_angle"], "ECOOELL": 1 - disk["axis_ratio"]}
    ifu_files.write_manga(ifu_path, simulated, errors=has_errors, **cards)
    galaxy = zb3d.Galaxy.read(map_path, cutout=cutout_path, ifu=ifu_path)
    row = galaxy.measure(maps=MAP_NAMES)
    analyze_arguments = [
        "analyze",
        map_path,
        "--cutout",
        cutout_path,
        "--ifu",
        ifu_path,
        "-o",
        tmp_path / "analyze",
    ]
    batch_arguments = [
        "batch",
        map_path.parent,
        "--cutouts",
        cutout_path.parent,
        "--ifu",
        ifu_path.parent,
        "--workers",
        1,
    ]
    batch_arguments += ["--measure", *MEASUREMENTS, "-o", tmp_path / "batch"]
    assert [
        main([*map(str, arguments), "--ifu-maps", *MAP_NAMES])
        for arguments in (analyze_arguments, batch_arguments)
    ] == [0, 0]
    for table in (
        QTable.read(tmp_path / "analyze" / "summary.ecsv"),
        read_results(tmp_path / "batch"),
    ):
        assert assert_same_row(row, QTable(table)[0]) >= set(row) - {"message"}
    assert row["sfr_total_all"] > row["sfr_total_arm"] > 0 and row["disk_origin"] == "kinematic"
    assert row["gas_velocity_arm_contrast_value"].unit == u.km / u.s
    assert row["Halpha_arm_contrast_value"] > 1.3 and row["Halpha_arm_contrast_error"] > 0
    # Dn4000 decreases with radius and is independent of the arms.
    assert (
        abs(row["Dn4000_arm_contrast_value"]) < 0.003 < abs(row["Dn4000_bar"] - row["Dn4000_all"])
    )
    assert "Halpha" in galaxy._ipython_key_completions_()


def test_measure_is_independent_of_excluded_pixels(galaxy):
    excluded = np.zeros(galaxy.cutout.shape, bool)
    center = len(excluded) // 2
    excluded[center + 20 : center + 40, center - 15 : center + 15] = True
    rows = []
    for added_flux in (0, 50):
        bands = {name: band.data + added_flux * excluded for name, band in galaxy.cutout.items()}
        cutout = zb3d.Cutout(bands, galaxy.cutout.wcs, zero_points=22.5, psf=1.2 * u.arcsec)
        masked_galaxy = zb3d.Galaxy(
            galaxy.segmentation, cutout=cutout, exclude=excluded, alignment="skip"
        )
        rows.append(masked_galaxy.measure())
    assert {"r90", "r_offset"} < assert_same_row(rows[0], QTable(rows[1:])[0])


def test_batch_of_single_band_lacks_only_colors(files, tmp_path):
    simulated, map_path, cutout, _ = files
    header = simulated.cutout.wcs.to_header()
    header["FILTER"] = "r"
    fits.writeto(cutout, simulated.cutout["r"].data, header, overwrite=True)
    batch(
        map_path.parent,
        tmp_path / "out",
        cutouts=cutout.parent,
        measure=["bar", "arms"],
        **BATCH_OPTIONS,
    )
    (row,) = read_results(tmp_path / "out")
    assert (row["status"], row["arms_n_arms"]) == ("ok", 2) and row["bar_length"] > 5
    assert np.isnan(row["all_color"]) and "no_colors" in row["flags"]


def test_batch_lengths_are_in_pixels_without_wcs(files, tmp_path):
    simulated, map_path, *_ = files
    original = simulated.segmentation
    zb3d.SegmentationMap(original.spiral, original.bar, image=original.image).write(
        map_path, overwrite=True
    )
    batch(map_path.parent, tmp_path / "out", measure=["bar"], **BATCH_OPTIONS)
    table = read_results(tmp_path / "out")
    assert table["bar_length"].unit == table["r90"].unit == u.pix


def test_threshold_and_batch_reject_bar_below_min_peak(galaxy, sample, tmp_path):
    original = galaxy.segmentation
    masks = zb3d.SegmentationMap(original.spiral, 0.1 * original.bar, original.wcs).threshold(
        percentile=80
    )
    assert not masks.bar.any() and "weak_bar" in masks.flags
    np.testing.assert_array_equal(masks.arm, masks.spiral)
    assert masks.interarm.any() and not (masks.interarm & masks.arm).any()
    batch(sample / "maps", tmp_path, cutouts=sample / "cutouts", **BATCH_OPTIONS)
    table = read_results(tmp_path)
    assert np.isfinite(table["bar_color"]).tolist() == (table["bar_peak"] >= 0.2).tolist()


def test_pruned_batch_equals_fresh_batch(sample, tmp_path):
    shutil.copytree(sample, directory := tmp_path / "sample")

    def run_batch(name):
        options = {"cutouts": directory / "cutouts", "prune": True, **BATCH_OPTIONS}
        batch(directory / "maps", tmp_path / name, **options)
        return read_results(tmp_path / name)

    before = run_batch("resumed")
    with fits.open(directory / "cutouts" / "sim_0001.fits", "update") as hdus:
        hdus[0].data[0] *= 2
    (directory / "maps" / "sim_0002.fits").unlink()
    resumed, fresh = run_batch("resumed"), run_batch("fresh")
    assert resumed["id"].tolist() == fresh["id"].tolist() and "sim_0002" not in fresh["id"]
    np.testing.assert_array_equal(resumed["all_color"], fresh["all_color"])
    assert before["all_color"][1] - fresh["all_color"][1] == pytest.approx(0.75, abs=0.01)


def test_batch_rejects_results_of_another_version(files, tmp_path):
    batch(files[1].parent, tmp_path / "out", measure=["bar"], **BATCH_OPTIONS)
    settings = tmp_path / "out" / "_settings.json"
    settings.write_text(settings.read_text().replace(zb3d.__version__, "0.3.9"))
    with pytest.raises(FileExistsError, match=r"0\.3\.9"):
        batch(files[1].parent, tmp_path / "out", measure=["bar"], **BATCH_OPTIONS)


def test_batch_fails_galaxy_with_two_maps_files(files, tmp_path):
    simulated, map_path, _, ifu = files
    shutil.copy(ifu_files.write_manga(ifu, simulated), str(ifu).replace("SPX", "HYB10"))
    batch(map_path.parent, tmp_path / "out", ifu=ifu.parent, **BATCH_OPTIONS)
    (row,) = pq.read_table(tmp_path / "out").to_pylist()
    assert row["status"] != "ok" and "HYB10" in row["message"] and "SPX" in row["message"]


def test_batch_keeps_other_rows_when_file_name_is_invalid_utf8(files, tmp_path):
    map_path = files[1]
    shutil.copy(map_path, os.fsdecode(os.fsencode(map_path.parent) + b"/caf\xe9.fits"))
    arguments = [
        "batch",
        map_path.parent,
        "-o",
        tmp_path / "out",
        "--workers",
        1,
        "--measure",
        "bar",
    ]
    assert main([*map(str, arguments)]) == 0
    assert len(pq.read_table(tmp_path / "out")) == 2
    assert "7000-1901" in read_results(tmp_path / "out")["id"]


@pytest.mark.filterwarnings("ignore::zb3d.exceptions.Zb3dWarning")
def test_batch_function_may_import_sibling_module_and_return_mixed_types(sample, tmp_path):
    (tmp_path / "sibling.py").write_text("ANSWER = 42\n")
    (tmp_path / "custom.py").write_text(
        "from sibling import ANSWER\n"
        "def f(galaxy):\n    return {'custom': 'none' if galaxy.id == 'sim_0000' else ANSWER}\n"
    )
    arguments = ["batch", sample / "maps", "-o", tmp_path / "out", "--workers", 1]
    assert main([*map(str, arguments), "--function", f"{tmp_path / 'custom.py'}:f"]) == 0
    assert read_results(tmp_path / "out")["custom"].tolist()[:2] == ["none", "42.0"]


def test_figure10_counts_only_bars_above_min_peak(sample, tmp_path):
    batch(
        sample / "maps",
        tmp_path,
        cutouts=sample / "cutouts",
        threshold={"min_peak": 0},
        **BATCH_OPTIONS,
    )
    table = read_results(tmp_path)
    table["bar_peak"], table["bar_color"] = [0.9, 0.9, 0.1, 0.1, 0.1, 0.1], 0.8
    title = zb3d.plotting.figure10(table, min_peak=0.2).get_legend().get_title().get_text()
    assert title.startswith("2 galaxies")


def test_batch_succeeds_when_console_cannot_encode_output_path(files, tmp_path):
    arguments = [
        "batch",
        files[1].parent,
        "-o",
        tmp_path / "銀河",
        "--workers",
        1,
        "--measure",
        "bar",
    ]
    command = [sys.executable, "-m", "zb3d", *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True)
    assert len(read_results(tmp_path / "銀河")) == 1
