"""The formats of an exported catalog."""

import csv

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Column, MaskedColumn, Table

from zb3d.formats.tables.journal import select_format
from zb3d.formats.tables.rounding import round_measurement

IDS = ["=1+1", "#2 & 50%_x", "1237648720693755918123", "007"]
#: Astropy's own MRT header would wrap this before "2 Fourier", and read that line as a column.
LONG_DESCRIPTION = "Amplitude of m = 2 Fourier mode in 6 annuli " * 3 + "of the disk"


@pytest.fixture
def table():
    is_missing = [True, False, False, False]
    columns = [
        Column(IDS, "id"),
        Column([359.99999999999994, 0.1, -1e-3, 0], "ra", unit=u.deg),
        Column([np.nan, 1.5e-17, -3e120, 2 / 3], "flux", unit="1e-17 erg / (s cm2)"),
        Column(np.full(4, np.nan), "empty", unit=u.arcsec),
        Column(["", "", "", ""], "message"),
        Column(["no_bar ring", "", "weak", ""], "flags"),
        MaskedColumn([0, 12, 0, 3], "count", mask=is_missing),
        MaskedColumn([False, True, False, True], "is_valid", mask=is_missing),
        Column([-0.25, 0.5, np.nan, 1], "ratio_" + "x" * 50, unit=u.dex),
    ]
    for column in columns:
        column.description = LONG_DESCRIPTION
    return Table(columns, meta={"title": "A title", "origin": "zb3d", "file": "table"})


def write_table(table, path):
    select_format(path).write(table, path, ["Flag weak: a note"])
    return path


def fill_missing(column):
    if column.dtype.kind in "USO":
        return np.ma.filled(column, "").astype(str).tolist()
    return np.ma.filled(np.ma.array(column, float), np.nan)


@pytest.mark.filterwarnings("ignore:The unit .erg. has been deprecated")
@pytest.mark.parametrize(
    ("suffix", "reader"),
    [("mrt", "ascii.mrt"), ("fits", "fits"), ("ecsv", "ascii.ecsv"), ("vot", "votable")],
)
def test_table_reads_back_with_equal_values_units_and_descriptions(table, tmp_path, suffix, reader):
    if suffix in ("fits", "vot"):  # Neither standard has dex.
        table.columns[-1].unit = u.mag
    actual = Table.read(write_table(table, tmp_path / f"t.{suffix}"), format=reader)
    assert actual.colnames == table.colnames
    for expected in table.itercols():
        column = actual[expected.name]
        np.testing.assert_array_equal(fill_missing(column), fill_missing(expected), expected.name)
        assert column.unit == expected.unit
        assert " ".join(column.description.split()) == LONG_DESCRIPTION


def test_mrt_keeps_numbers_at_their_bytes_and_names_inexpressible_unit(table, tmp_path):
    table["id"][0], table["flux"].unit = "Hα\nx", u.nanomaggy
    path = write_table(table, tmp_path / "t.mrt")
    actual = Table.read(path, format="ascii.mrt")
    assert actual.colnames[-1] == "id" and actual["id"][0] == "Hα x"
    assert actual["flux"].unit is None and actual["flux"].description.endswith("in nmgy")


def test_mrt_of_one_row_reads_back(table, tmp_path):
    actual = Table.read(write_table(table[:1], tmp_path / "t.mrt"), format="ascii.mrt")
    assert actual["ra"][0] == table["ra"][0] and actual["count"].mask.all()


def test_csv_escapes_formulas_and_leaves_missing_cells_blank(table, tmp_path):
    with write_table(table, tmp_path / "t.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["'=1+1", *IDS[1:]]
    assert rows[0]["flux"] == rows[0]["count"] == "" and float(rows[2]["ra"]) == -1e-3


def test_aastex_escapes_special_characters_and_marks_missing_cells(table, tmp_path):
    text = write_table(table, tmp_path / "t.tex").read_text()
    assert r"\#2 \& 50\%\_x & 0.10000 & $1.500 \times 10^{-17}$ & \nodata" in text
    assert r"\colhead{is\_valid}" in text and "(deg)" in text and "Flag weak: a note" in text


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (25.6123, 6.12, ("25.6", "6.1", 0)),
        (-0.0004, 0.0996, ("0.00", "0.10", 0)),
        (12345.0, 678.0, ("12340", "680", 0)),
        (2.346e-17, 1.2e-18, ("2.35", "0.12", -17)),
        (0.0, np.nan, ("0.000", "", 0)),
    ],
)
def test_round_measurement_keeps_two_digits_of_error(value, error, expected):
    assert round_measurement("length", value, error) == expected
