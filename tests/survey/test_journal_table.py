"""`zb3d.survey.export` and ``zb3d export``."""

from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

from zb3d.cli import main
from zb3d.survey import export, read_results

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("name", ["batch_format1", "batch_format1_all_columns", "batch_format2"])
def test_mrt_of_stored_batch_reads_back_equal(name, tmp_path):
    expected = read_results(STORED / name)
    path, methods_path, _ = export(STORED / name, tmp_path / "table.mrt")
    actual = Table.read(path, format="ascii.mrt")
    assert actual["id"].tolist() == expected["id"].tolist()
    for column in expected.itercols():
        if column.dtype.kind == "f" and column.ndim == 1:
            values = np.ma.filled(np.ma.array(actual[column.name], float), np.nan)
            np.testing.assert_array_equal(values, column)
            assert (actual[column.name].unit or u.one) == (column.unit or u.one)
    assert f"zb3d {expected.meta['zb3d_version']}" in methods_path.read_text()


def test_export_applies_selection_and_takes_columns_from_catalog(reference_output, tmp_path):
    ids = read_results(reference_output)["id"].tolist()
    masses = np.arange(6.0)[::-1] * u.solMass
    Table({"id": ids[::-1], "Mass": masses}).write(catalog := tmp_path / "catalog.ecsv")
    (verdicts := tmp_path / "verdicts.csv").write_text(f"id,verdict\n{ids[5]},reject\n")
    arguments = ["export", reference_output, "-o", tmp_path / "table.mrt", "--catalog", catalog]
    arguments += ["--cut", "mass>2", "--verdicts", verdicts, "--describe", "Mass=Stellar mass"]
    arguments += ["--columns", "mass", "r?0", "arm_flux_profile", "--digits", "3"]
    assert main(list(map(str, arguments))) == 0
    table = Table.read(tmp_path / "table.mrt", format="ascii.mrt")
    assert table["id"].tolist() == ids[3:5] and table["Mass"].tolist() == [3, 4]
    assert table["Mass"].unit == u.solMass and table["Mass"].description == "Stellar mass"
    assert table.colnames[1:5] == ["Mass", "r50", "r90", "arm_flux_profile_0"]
    assert table["r90"][0] == float(f"{read_results(reference_output)['r90'][3]:.3g}")
    methods = (tmp_path / "methods.md").read_text()
    assert "2 of 6 measured" in methods and "`mass>2`" in methods and "1 rejected" in methods


@pytest.mark.parametrize("suffix", ["fits", "ecsv", "vot"])
def test_export_keeps_arrays_where_format_has_them(reference_output, tmp_path, suffix):
    table = Table.read(export(reference_output, tmp_path / f"table.{suffix}")[0])
    profiles = np.ma.filled(table["arm_flux_profile"], np.nan)
    np.testing.assert_array_equal(profiles, read_results(reference_output)["arm_flux_profile"])
    assert all(column.description for column in table.itercols())


def test_export_never_replaces_foreign_bibliography(reference_output, tmp_path):
    (bibliography := tmp_path / "references.bib").write_text("@article{mine}")
    paths = export(reference_output, tmp_path / "table.csv", overwrite=True)
    assert bibliography.read_text() == "@article{mine}"
    assert [path.name for path in paths[1:3]] == [
        "table_columns.csv",
        "export_table_csv_methods.md",
    ]
    with pytest.raises(FileExistsError):
        export(reference_output, tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("table.doc", {}, "suffix must be one of"),
        ("table.tex", {"columns": ["r9"]}, "got 'r9'; try r90"),
        ("table.tex", {"cuts": ["r90<0"]}, "no measured galaxy"),
        ("table.tex", {"digits": 0}, "digits must be"),
    ],
)
def test_export_writes_nothing_for_invalid_option(reference_output, tmp_path, name, options, cause):
    with pytest.raises(ValueError, match=cause):
        export(reference_output, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
