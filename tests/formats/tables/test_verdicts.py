"""The table of verdicts and corrections."""

import pytest
from astropy import units as u
from astropy.table import MaskedColumn, Table

from zb3d.exceptions import FormatError
from zb3d.formats.tables.overrides import Circle, Overrides, Threshold
from zb3d.formats.tables.verdicts import read_verdict_table

EXPECTED = Overrides(
    ra=150.25,
    dec=-2.5,
    axis_ratio=0.6,
    position_angle=-99,
    r90=30,
    threshold=Threshold("max_fraction", (0.4, None)),
    has_bar=False,
    exclude=(Circle(150.2, -2.4, 3.5), Circle(10, 20, 4, is_pixel=True)),
)


def write_table(directory, text):
    (path := directory / "fix.csv").write_text(text, "utf-8")
    return path


@pytest.mark.parametrize(
    "text",
    [
        "id,verdict,ra,dec,axis_ratio,position_angle,r90,threshold,has_bar,exclude\n"
        "007,reject,150.25,-2.5,0.6,-99,30,max_fraction 0.4 off,false,"
        "150.2 -2.4 3.5|pixel 10 20 4\nb,,,,,,,,,\n",
        "My corrections\r\n\r\nName;Verdict;RAJ2000;DEJ2000;Ellipticity;PA;R90 (arcmin);Threshold;"
        "Has Bar;EXCLUDE;Notes\r\n;;;;;;;;;;\r\n007;Rejected;10:01:00;−02:30:00;0,4;-99;0,5;"
        "--max-fraction=0,4 none;No;150,2 -2,4 3,5 | Pixel 10, 20, 4;a bar?\r\nb;;;;;;n/a;;;;\r\n",
    ],
)
def test_read_verdict_table_accepts_saved_and_hand_written_forms(tmp_path, text):
    table = read_verdict_table(write_table(tmp_path, text))
    assert table.verdicts == {"007": False} and not table.overrides["b"]
    assert table.overrides["007"].to_json() == Overrides.from_json(EXPECTED.to_json()).to_json()
    assert table.overrides["007"] == EXPECTED


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet"])
def test_read_verdict_table_converts_typed_columns_and_units(tmp_path, suffix):
    columns = {"id": ["a", "b"], "r90": [0.5, float("nan")] * u.arcmin, "has_bar": [False, True]}
    columns["q"] = MaskedColumn([0.5, 0.7], mask=[True, False])
    Table(columns).write(path := tmp_path / f"fix.{suffix}")
    assert read_verdict_table(path).overrides == {
        "a": Overrides(r90=30, has_bar=False),
        "b": Overrides(axis_ratio=0.7, has_bar=True),
    }


@pytest.mark.parametrize(
    ("columns", "cells", "cause"),
    [
        ("verdict,x", "maybe,", "verdict must be"),
        ("ra,dec", "10,", "both ra and dec"),
        ("ra,dec", "10,95", "dec must be from -90 to 90"),
        ("q,pa", "1.5,0", "axis_ratio must be from 0 to 1"),
        ("r90,pa", "-3,0", "r90 must be positive"),
        ("r90,pa", "big,0", "r90 must be a number"),
        ("has_bar,x", "weak,", "has_bar must be true or false"),
        ("threshold,x", "0.3,", "threshold must be"),
        ("exclude,x", "10 20,", "exclude must be circles"),
        ("restore,x", "pixel 1 2 0,", "radius must be positive"),
        ("r90,x", "5", "cells"),
    ],
)
def test_malformed_row_error_names_file_and_line(tmp_path, columns, cells, cause):
    text = f'Title\nid,notes,{columns}\na,"two\nlines",,\n\n#comment\n,,,\nb,,{cells}\n'
    with pytest.raises(FormatError, match=rf"fix\.csv: .*line 8\b.*{cause}"):
        read_verdict_table(write_table(tmp_path, text))


def test_repeated_id_with_other_corrections_names_both_lines(tmp_path):
    with pytest.raises(FormatError, match=r"line 4 \(a\): line 3 has other corrections"):
        read_verdict_table(write_table(tmp_path, "id,r90\na,\na,5\na,6\n"))


@pytest.mark.parametrize("name", ["exlude", "bar", "inclination", "x_center", "redshift", "de"])
def test_unknown_column_that_resembles_a_correction_is_rejected(tmp_path, name):
    with pytest.raises(FormatError, match=f"column '{name}' would be ignored"):
        read_verdict_table(write_table(tmp_path, f"id,ra,dec,{name}\na,1,2,3\n"))
