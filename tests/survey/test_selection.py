from unittest.mock import Mock

import numpy as np
import pytest
from astropy.table import Table

from zb3d.cli import main
from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.survey import crossmatch, select
from zb3d.survey.batch_catalog import BatchCatalog

FEATURED, EDGE_ON = "smooth-or-featured_featured-or-disk_fraction", "disk-edge-on_yes_fraction"


@pytest.fixture
def votes():
    columns = {
        FEATURED: [0.9, 0.27, 0.9, 0.9, 0.9, 0.9],
        EDGE_ON: [0.1, 0.1, 0.7, 0.1, 0.1, 0.1],
        "has-spiral-arms_yes_fraction": [0.9, 0.9, 0.9, 0.99, 0.5, 0.1],
        "bar_strong_fraction": [0.0, 0.0, 0.0, 0.3, 0.1, 0.4],
        "bar_weak_fraction": [0.0, 0.0, 0.0, 0.2, 0.1, 0.2],
    }
    return Table(
        {"dr8_id": [f"100_{n}" for n in range(6)]} | {k: np.float32(v) for k, v in columns.items()}
    )


@pytest.fixture
def radii():
    return Table(
        {
            "dr8_id": [f"100_{n}" for n in (9, 5, 4, 3, 2, 1, 0)],
            "est_petro_th50": [9, 5, 4, 3, 3, 3, 1.5],
        }
    )


@pytest.mark.parametrize(
    ("sample", "expected_indices"),
    [("disk", "345"), ("spiral", "34"), ("barred", "5"), ("figure9", "3")],
)
@pytest.mark.parametrize("suffix", ["parquet", "fits", "ecsv", "csv"])
def test_select_applies_table_1_criteria_in_every_file_format(
    votes, radii, tmp_path, suffix, sample, expected_indices
):
    votes.write(tmp_path / f"votes.{suffix}")
    radii.write(tmp_path / f"radii.{suffix}")
    table = select(tmp_path / f"votes.{suffix}", tmp_path / f"radii.{suffix}", sample=sample)
    assert table["dr8_id"].tolist() == [f"100_{n}" for n in expected_indices]
    assert table["est_petro_th50"].tolist() == [int(n) for n in expected_indices]
    assert [step["count"] for step in table.meta["steps"]][:4] == [6, 5, 4, 3]


def test_select_warns_or_raises_for_blank_values(votes, radii):
    with pytest.warns(Zb3dWarning, match="1 galaxies have no radius"):
        assert len(select(votes, radii[2:])) == 2
    votes[EDGE_ON][3] = np.nan
    with pytest.raises(FormatError, match=r"1 of 4 galaxies have no value.*advanced"):
        select(votes, radii)
    assert [len(select(votes, radii, missing=policy)) for policy in ("keep", "drop")] == [3, 2]


def test_crossmatch_keeps_repeat_observations_and_marks_deepest():
    galaxies = Table({"dr8_id": ["a", "b", "c"], "ra": [0.0001, 20, 0.0007], "dec": [0.0, 0, 0]})
    drpall = {
        "plateifu": ["1-1", "2-1", "3-1"],
        "mangaid": ["1-5", "1-5", "1-6"],
        "objra": [359.9999, 0, 50],
    }
    drpall |= {"objdec": [0, 0, -999], "bluesn2": [9.0, 1, 1], "redsn2": [9.0, 1, 1]}
    matched = crossmatch(galaxies, drpall)
    assert [tuple(row) for row in matched["dr8_id", "plateifu", "best"]] == [
        ("a", "1-1", True),
        ("a", "2-1", False),
    ]


def test_select_and_crossmatch_on_real_catalogs_return_expected_ids(data, tmp_path, capsys):
    votes = data / "catalogs" / "gz_desi_advanced_manga_barred.csv"
    options = ["--sample", "barred", "--min-radius", "off", "-o", str(tmp_path / "a.parquet")]
    assert main(["select", str(votes), *options]) == 0
    table = Table.read(votes)
    expected = (
        (table[FEATURED] > 0.27)
        & (table[EDGE_ON] < 0.68)
        & (table["bar_strong_fraction"] + table["bar_weak_fraction"] > 0.5)
    )
    assert (
        Table.read(tmp_path / "a.parquet")["dr8_id"].tolist() == table["dr8_id"][expected].tolist()
    )
    assert capsys.readouterr().out.splitlines()[-1].split()[0] == str(expected.sum())
    galaxies = Table({"id": ["x"], "ra": [134.4472], "dec": [-0.2]})
    assert crossmatch(galaxies, data / "catalogs" / "sami_InputCatGAMADR3.csv")[
        "catid"
    ].tolist() == ["572402"]


@pytest.mark.parametrize("suffix", ["parquet", "fits", "ecsv", "csv"])
def test_select_keeps_every_column_that_batch_reads(tmp_path, suffix):
    columns = {"id": ["=1+1"], "nsaid": [5], "z": [0.03], "ebv_sfd": [0.09], "best": [True]}
    columns |= {"PSFSIZE_G": [1.5], "psfsize_r (arcmin)": [0.02], "pixscale": [0.2]}
    columns |= {"ra": [10.5], "dec": [-2.5], "ba": [0.5], "pa": [40.0], "plateifu": ["07-1"]}
    Table(columns).write(source := tmp_path / "source.csv")
    output = tmp_path / f"selected.{suffix}"
    assert main(["select", str(source), "--sample", "all", "-o", str(output)]) == 0
    files = Mock(rgb_count=1, gz3d_stems=())
    expected, actual = (BatchCatalog(path, files, None) for path in (source, output))
    assert actual.get_values("=1+1") == expected.get_values("=1+1")
    assert actual.compute_values_digest("=1+1") == expected.compute_values_digest("=1+1")
    values = actual.get_values("=1+1")
    assert (values.ebv, values.disk["redshift"]) == (0.09, 0.03)
    assert values.psf_fwhms == pytest.approx({"g": 1.5, "r": 1.2})
