"""A sample's distributions and fractions."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Column, Table

from zb3d.cli import main
from zb3d.survey import population, read_results

pytestmark = pytest.mark.filterwarnings("ignore:flagged galaxies")
NAN = np.nan


@pytest.fixture
def table():
    names = "flags bar_flags arms_flags arms_n_arms arms_pitch_angle bar_strength n_rings"
    rows = [
        ("", "", "", 2, 20.0, 0.4, 2),
        ("no_bar", "light_only", "", 3, 30.0, 0.2, 0),  # Only its mask is empty.
        ("", "no_bar", "no_arms", 0, NAN, 0.05, 0),
        ("bar_failed rings_unmeasurable", "", "irregular", 0, NAN, NAN, 0),
        ("disk_blended", "", "", 2, 50.0, 0.9, 1),
        ("arms_failed", "weak no_bar", "", NAN, NAN, NAN, NAN),
    ]
    table = Table(rows=rows, names=names.split())
    table["bar_deprojected_length"] = [8, 6, NAN, NAN, 7, NAN]
    table["bar_deprojected_length_kpc"] = [4, NAN, NAN, NAN, 3, NAN]
    table["bar_peak"] = table["spiral_peak"] = 0.5
    return table


def test_bar_lengths_in_pixels_are_counted_as_excluded(table):
    table["bar_deprojected_length"][1] = table["bar_deprojected_length_kpc"][0] = NAN
    table["bar_deprojected_length [pix]"] = [NAN, 20, NAN, NAN, NAN, NAN]
    lengths = population.select_quantities(table)["bar_deprojected_length"]
    assert lengths.excluded["length_in_pixels"] == 1


def test_fraction_denominators_exclude_unmeasured_and_invalid_galaxies(table):
    fractions = population.tabulate_fractions(population.select_features(table), None, {})
    assert list(fractions["feature", "n_detected", "n_galaxies"].iterrows()) == [
        ("barred", 2, 4),
        ("ringed", 1, 3),
    ]
    assert fractions.meta["excluded"] == {
        "barred": {"disk_blended": 1, "bar_failed": 1},
        "ringed": {"disk_blended": 1, "rings_unmeasurable": 1, "not_measured": 1},
    }
    assert np.nansum(population.select_features(table, keep_flagged=True)["barred"].values) == 3


def test_galaxy_zoo_map_without_votes_is_not_unbarred(table):
    table["map_model"], table["bar_peak"][2] = "Galaxy Zoo: 3D volunteers", 0
    assert population.select_features(table)["barred"].excluded["unlabelled"] == 1


def test_fraction_interval_is_beta_quantiles_and_nan_for_empty_bin():
    features = {"barred": population.Variable(np.zeros(9), None, {})}
    groups = population.group_galaxies(Column(np.arange(9.0), "mass"), [0, 10, 20])
    _, full, empty = population.tabulate_fractions(features, groups, {})
    assert full["lower"] == 0 and full["upper"] == pytest.approx(1 - 0.158655 ** (1 / 10))
    assert empty["n_galaxies"] == 0 and np.isnan([empty["fraction"], empty["upper"]]).all()


def test_quantities_exclude_absent_features_and_untraced_arms(table):
    quantities = population.select_quantities(table)
    assert {name: v.values[np.isfinite(v.values)].tolist() for name, v in quantities.items()} == {
        "arms_pitch_angle": [20, 30],
        "arms_n_arms": [2, 3, 0],
        "bar_deprojected_length": [8, 6],  # One of the bars has no length in kpc.
        "bar_strength": [0.4, 0.2],
    }
    histograms = population.tabulate_distributions(quantities, {})
    assert histograms["n_galaxies"][histograms["column"] == "arms_n_arms"].tolist() == [1, 0, 1, 1]
    assert population.tabulate_trends(quantities, None, {}, 0)["value"][:2].tolist() == [25, 2.5]


@pytest.mark.parametrize(
    ("values", "bins", "expected"),
    [
        ([0.5, 1.5, NAN, 2.5, 9.5], 2, [0, 0, -1, 1, 1]),
        ([0.0, 1.0, 2.0, 3.0], [1, 2, 3], [-1, 0, 1, 1]),
        ([2.0, 0.0, 2.0], None, [1, 0, 1]),
        ([0.5, 0.5], None, [0, 0]),
        (["Sc", "", "Sb"], None, [1, -1, 0]),
    ],
)
def test_group_galaxies_assigns_indices(values, bins, expected):
    assert population.group_galaxies(Column(values, "x"), bins).indices.tolist() == expected


def test_figures_matches_against_column_by_id(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("zb3d.cli.figures.add_color_figures", lambda *_, **__: [])
    results = Path(__file__).parents[1] / "stored" / "batch_format2"
    rows = read_results(results)
    catalog = Table({"id": rows["id"], "mass": rows["arms_pitch_angle"]})[::-1]
    catalog.write(tmp_path / "catalog.csv")
    command = ["figures", results, "-o", tmp_path, "--catalog", tmp_path / "catalog.csv"]
    assert main([*map(str, command), "--against", "age"]) == 1
    assert "got 'age'" in capsys.readouterr().err
    assert main([*map(str, command), "--against", "mass", "--bins", "2"]) == 0
    trends = Table.read(tmp_path / "trends.ecsv")
    pitch = trends[trends["column"] == "arms_pitch_angle"][1:]
    np.testing.assert_allclose(pitch["value"], pitch["x_median"])
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "distributions",
        "fractions",
        "trends",
    }
    assert "Cameron2011" in (tmp_path / "references.bib").read_text()
