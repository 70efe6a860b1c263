"""Text in catalogs: spreadsheet formulas, comment characters and IPAC tables."""

import csv

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

from zb3d.analysis.statistics.results import ColumnTable
from zb3d.exceptions import FormatError
from zb3d.formats.tables.catalog import Catalog, write_catalog
from zb3d.formats.tables.verdicts import read_verdict_table

IDS = ["12.0", "=1+1", "#7", "#", "# 8", '#"', "'=1", "'a", "-5", "+A1", "@x", "007", "a,b", "é;=1"]
IPAC_TABLE = """\
|   designation|        ra|       dec|    r90|
|          char|    double|    double| double|
|              |       deg|       deg| arcmin|
|          null|      null|      null|   null|
 J000001.0+0203   10.50000   -2.25000     0.5
 007              11.50000    3.25000    null
"""


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "fits", "parquet"])
def test_write_catalog_round_trips_ids(tmp_path, suffix):
    table = Table({"id": IDS, "dec": -np.arange(len(IDS)) - 0.5})
    write_catalog(table, path := tmp_path / f"a.{suffix}", overwrite=False)
    assert Catalog(path).read_ids().to_pylist() == IDS == table["id"].tolist()
    np.testing.assert_array_equal(Catalog(path).read_numbers("dec"), table["dec"])
    if suffix == "ecsv":
        assert Table.read(path)["id"].tolist() == IDS


def test_write_catalog_escapes_formulas_only_in_text(tmp_path):
    table = Table({"id": ["=1+1", "a"], "=note": ["@x", "-y"], "dec": [-1.5, 2.5]})
    write_catalog(table, path := tmp_path / "a.csv", overwrite=False)
    assert list(csv.reader(path.read_text().splitlines())) == [
        ["id", "'=note", "dec"],
        ["'=1+1", "'@x", "-1.5"],
        ["a", "'-y", "2.5"],
    ]


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_catalog_distinguishes_unquoted_ecsv_row_from_comment(tmp_path, delimiter):
    Table({"id": ["#7", "a"], "r90": [1, 2]}).write(
        path := tmp_path / "a.ecsv", delimiter=delimiter
    )
    path.write_text(path.read_text() + "# comment\n#end\n")
    assert Catalog(path).read_ids().to_pylist() == ["#7", "a"]


def test_read_verdicts_unescapes_formulas(tmp_path):
    (path := tmp_path / "verdicts.csv").write_text('id,verdict\n"\'=1+1",reject\n=2,accept\n')
    assert read_verdict_table(path).verdicts == {"=1+1": False, "=2": True}


@pytest.mark.parametrize("preamble", ["", "\n", "\\fixlen = T\n\\ A comment\n\\\n", "\ufeff"])
def test_catalog_reads_ipac_table(tmp_path, preamble):
    (path := tmp_path / "a.tbl").write_text(preamble + IPAC_TABLE)
    catalog = Catalog(path)
    assert catalog.read_ids().to_pylist() == ["J000001.0+0203", "007"]
    np.testing.assert_array_equal(catalog.read_positions(), [[10.5, 11.5], [-2.25, 3.25]])
    np.testing.assert_array_equal(catalog.read_numbers("r90", u.arcsec), [30, np.nan])


def test_result_table_escapes_formulas_in_csv_without_changing_itself(tmp_path):
    table = ColumnTable({"id": ["=1+1", "NGC 1"], "r90": [-1.0, 2.0]})
    table.write(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text().splitlines()[1] == "'=1+1,-1.0"
    assert Catalog(tmp_path / "rows.csv").read_ids().to_pylist() == ["=1+1", "NGC 1"]
    assert table["id"][0] == "=1+1"


def test_write_catalog_keeps_numeric_ids_for_other_csv_readers(tmp_path):
    ids = ["007", "1e5", "1.10", "1-2345", "1" * 19, "209807"]
    write_catalog(Table({"id": ids}), path := tmp_path / "a.csv", overwrite=False)
    assert [row["id"] for row in csv.DictReader(path.read_text().splitlines())] == ids
    assert Catalog(path).read_ids().to_pylist() == ids


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_result_table_keeps_ecsv_row_whose_id_starts_with_comment_character(tmp_path, delimiter):
    table = ColumnTable({"id": IDS, "r90": np.arange(len(IDS)) * u.arcsec})
    table.write(path := tmp_path / "rows.ecsv", delimiter=delimiter)
    stored = Table.read(path)
    assert stored["id"].tolist() == IDS and stored["r90"].unit == u.arcsec
    with pytest.raises(FileExistsError):
        table.write(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;r90\na;12,5\nb;1.100\n", r"'r90' has both commas and points.*'1\.100' in line 3"),
        ("id,r90\na,1\nb,2\nTotal,3\n", "delete the row of totals"),
    ],
)
def test_catalog_rejects_thousands_separator_and_row_of_totals(tmp_path, text, message):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(FormatError, match=message):
        Catalog(path).read_geometry(), Catalog(path).read_ids()
