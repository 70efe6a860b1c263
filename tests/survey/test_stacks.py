import numpy as np
from astropy.table import Table

from zb3d.cli import main
from zb3d.survey import read_results, stack_results


def test_figures_command_stacks_only_rows_that_pass_cuts(
    sample, reference_output, tmp_path, capsys
):
    all_rows = read_results(reference_output)
    limit = np.median(all_rows["r90"])
    assert (
        main(["figures", str(reference_output), "-o", str(tmp_path), "--cut", f"r90>{limit}"]) == 0
    )
    assert "Of 3 galaxies" in capsys.readouterr().out and (tmp_path / "figure10.png").exists()
    expected = stack_results(all_rows[all_rows["r90"] > limit])
    np.testing.assert_array_equal(
        Table.read(tmp_path / "figure9.ecsv")["value"], expected["value"].value
    )
    barred = read_results(
        reference_output, catalog=sample / "catalog.ecsv", cuts="bar_strong_fraction > 0.5"
    )
    assert (
        barred["id"].tolist()
        == read_results(reference_output, without_flags="no_bar")["id"].tolist()
    )
