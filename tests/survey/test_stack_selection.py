"""Which galaxies a stack uses: flags, units, row order and incomplete batches."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units as u
from astropy.table import QTable, Table
from matplotlib.figure import Figure

import zb3d
from zb3d import plotting, survey
from zb3d.cli import main
from zb3d.exceptions import Zb3dWarning
from zb3d.formats.tables import results

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
ROW_COUNT = 8


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    rows = Table({"id": [f"g{index}" for index in range(ROW_COUNT)]})
    for name in ("flags", "bar_flags"):
        rows[name] = np.full(ROW_COUNT, "", "U80")
    rows["color"], rows["r90"], rows["spiral_peak"], rows["bar_peak"] = "g-r", 10.0, 0.9, 0.9
    for region in ("arm", "bar", "nonbar", "all"):
        rows[f"{region}_pixel_profile"] = rng.random((ROW_COUNT, 25)) * u.mag
        rows[f"{region}_color"] = rows[f"{region}_color_difference"] = rng.random(ROW_COUNT) * u.mag
    for name in ("CO", "A_V"):
        for region in ("arm", "interarm", "all"):
            rows[f"{name}_{region}_profile"] = rng.random((ROW_COUNT, 6)) * u.K
        rows[f"{name}_arm_contrast_profile"] = rng.random((ROW_COUNT, 6))
        rows[f"{name}_arm_contrast_value"] = rng.random(ROW_COUNT)
        rows[f"{name}_comparison"] = np.full(ROW_COUNT, "ratio", "U10")
    rows["spectrum_wavelength"] = np.geomspace(4000, np.linspace(5000, 6000, ROW_COUNT), 9).T * u.AA
    for region in ("arm", "bar", "interarm"):
        rows[f"spectrum_{region}"] = rng.random((ROW_COUNT, 9))
    return rows


def count_galaxies(differences):
    return dict(zip(differences["column"], differences["n_galaxies"], strict=True))


def copy_batch(name, directory, edit_part):
    shutil.copytree(STORED_DIRECTORY / name, directory)
    for index, path in enumerate(sorted(directory.glob("part-*"))):
        pq.write_table(edit_part(pq.read_table(path), index), path)
    return directory


def replace_flags(part, flags):
    return part.set_column(part.column_names.index("flags"), "flags", pa.array([flags] * len(part)))


@pytest.mark.parametrize("flag", ["center_offset", "disk_blended", "critical_quality"])
@pytest.mark.parametrize(
    "stack",
    [
        survey.stack_results,
        survey.stack_spectra,
        lambda *args, **options: survey.stack_maps(*args, **options)["CO_contrast"],
    ],
)
def test_stack_excludes_and_counts_flagged_galaxy(table, stack, flag):
    table["flags"][0], table["flags"][1] = flag, "disk_truncated off_image missing_data no_bar"
    with pytest.warns(Zb3dWarning, match=f"1 {flag}"):
        actual = stack(table)
    assert (actual.meta["n_galaxies"], actual.meta["excluded"]) == (7, {flag: 1})
    np.testing.assert_array_equal(actual["value"], stack(table[1:])["value"])
    assert stack(table, keep_flagged=True).meta["n_galaxies"] == 8


def test_flag_excludes_galaxy_only_from_quantities_that_it_invalidates(table):
    table["bar_flags"][0], table["flags"][1] = "no_bar light_weak", "A_V_low_flux_fraction"
    table["A_V_arm_contrast_value"][1] = np.nan  # the flag marks this value, and no other
    differences, maps = survey.stack_differences(table), survey.stack_maps(table)
    assert count_galaxies(differences) == {
        "arm_color_difference": 8,
        "CO_arm_contrast_value": 8,
        "A_V_arm_contrast_value": 7,
        "bar_color_difference": 7,
    }
    assert differences.meta["excluded"]["bar_color_difference"] == {"no_bar": 1}
    assert [maps[name].meta["n_galaxies"] for name in ("CO", "A_V")] == [8, 8]
    for keep_flagged, expected in ((False, "7 galaxies"), (True, "8 galaxies")):
        ax = plotting.figure10(table, ax=Figure(), keep_flagged=keep_flagged)
        assert ax.get_legend().get_title().get_text() == expected


def test_stacks_do_not_depend_on_row_order(table):
    shuffled = table[np.random.default_rng(1).permutation(ROW_COUNT)]
    stacks = survey.stack_results, survey.stack_spectra, survey.stack_differences
    for stack in (*stacks, lambda rows: survey.stack_maps(rows)["CO"]):
        for name in ("value", "error"):
            np.testing.assert_array_equal(stack(table)[name], stack(shuffled)[name])


def test_stack_profiles_excludes_flagged_tables_in_any_order():
    tables = [
        QTable({"region": ["arm"], "value": [value]}, meta={"flags": flags})
        for value, flags in ((1 * u.Jy, []), (3000 * u.mJy, []), (9 * u.Jy, ["disk_blended"]))
    ]
    for ordered in (tables, tables[::-1]):
        with pytest.warns(Zb3dWarning, match="1 disk_blended"):
            stack = zb3d.stack_profiles(ordered)
        assert (stack["value"].value[0], stack.meta["excluded"]) == (2000, {"disk_blended": 1})
    assert zb3d.stack_profiles(tables, keep_flagged=True)["value"][0] == 3 * u.Jy


def test_incompatible_units_and_comparisons_are_stacked_separately(table):
    for name in ("CO_arm_profile", "CO_interarm_profile", "CO_all_profile", "spectrum_arm"):
        table[f"{name} [Jy]"] = np.full(table[name].shape, np.nan) * u.Jy
        table[f"{name} [Jy]"][:3], table[name][:3] = 100, np.nan
    table["A_V_comparison"][:2] = "difference"
    maps = survey.stack_maps(table)
    assert {name: stack.meta["n_galaxies"] for name, stack in maps.items()} == {
        "CO [Jy]": 3,
        "CO [K]": 5,
        "CO_contrast": 8,
        "A_V": 8,
        "A_V_contrast [dimensionless]": 2,
        "A_V_contrast [ratio]": 6,
    }
    assert maps["CO [Jy]"]["value"][0] == 100 * u.Jy
    assert count_galaxies(survey.stack_differences(table))["A_V_arm_contrast_value [ratio]"] == 6
    with pytest.raises(ValueError, match="spectrum_arm must have one unit"):
        survey.stack_spectra(table)


@pytest.mark.parametrize(
    ("flag", "expected"), [("same_image", []), ("r_same_image", [1]), ("g-r_same_image", [0])]
)
def test_without_flags_matches_per_map_flags(tmp_path, flag, expected):
    flags = "r_same_image", "off_image g-r_same_image"
    output = copy_batch("batch_format2", tmp_path / "out", lambda p, i: replace_flags(p, flags[i]))
    actual = survey.read_results(output, without_flags=flag)["flags"].tolist()
    assert actual == [flags[index] for index in expected]


def test_figures_prints_exclusions_and_incomplete_batch(tmp_path, capsys):
    flags = "center_offset", ""
    output = copy_batch("batch_format2", tmp_path / "out", lambda p, i: replace_flags(p, flags[i]))
    settings = results.read_settings(output) | {"galaxy_count": 60}
    (output / "_settings.json").write_text(json.dumps(settings))
    for name, options, expected in (("a", [], 1), ("b", ["--keep-flagged"], 2)):
        assert main(["figures", str(output), "-o", str(tmp_path / name), *options]) == 0
        printed, meta = capsys.readouterr().out, Table.read(tmp_path / name / "figure9.ecsv").meta
        assert printed.count("incomplete: it has rows for 2 of 60 galaxies") == 1
        assert ("Excluded from figure9: 1 center_offset" in printed) == (not options)
        assert (meta["n_galaxies"], meta["missing_row_count"]) == (expected, 58)
    with pytest.warns(Zb3dWarning, match="incomplete"):
        survey.stack_results(output, keep_flagged=True)


def test_figures_splits_format_1_batch_without_radii_in_one_read(tmp_path, monkeypatch):
    def convert_to_ifu(part, index):
        part = part.select(["id", "status", "message", "flags", "catalog_digest"])
        return part.append_column("Halpha_arm_contrast_value", [[2.0 + index] * len(part)])

    output = copy_batch("batch_format1_all_columns", tmp_path / "out", convert_to_ifu)
    reads, read_batch = [], results.read_batch
    monkeypatch.setattr(results, "read_batch", lambda path: reads.append(path) or read_batch(path))
    options = ["--split", "Halpha_arm_contrast_value>2.5", "-o", str(tmp_path)]
    assert main(["figures", str(output), *options]) == 0
    assert Table.read(tmp_path / "equal_radius.ecsv")["value"].tolist() == [3, 2]
    assert len(reads) == 1
