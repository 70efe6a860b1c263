import shutil

import pytest
from astropy.table import Table

from zb3d.survey import read_results


def test_batch_measures_disk_only_when_catalog_radius_is_blank(run_batch, sample, tmp_path):
    (tmp_path / "c.csv").write_text(
        "ID;R90;EBV\nsim_0000;12,5;0,1\nsim_0001;;0\nsim_0002;9;\nabsent;9;0\n"
    )
    counts = run_batch(
        sample,
        tmp_path / "out",
        catalog=tmp_path / "c.csv",
        measure=["bar", "arms", "sweep", "offset"],
    )
    assert counts == {"ok": 2, "missing_ebv": 1, "missing_map": 1}
    table = read_results(tmp_path / "out")
    assert table["disk_origin"].tolist() == ["catalog", "measured"] and table["r90"][0] == 12.5
    assert "disk_assumed_circular" in table["flags"][0] and (table["arms_pitch_angle"] > 5).all()


def test_batch_retries_failed_galaxy_whose_catalog_value_was_added(run_batch, sample, tmp_path):
    table = Table.read(sample / "catalog.ecsv")[:2]
    table["ebv"], table["dec"] = [0.0, -9999], table["dec"] + [0.001, 0]
    assert run_batch(sample, tmp_path, catalog=table) == {"ok": 1, "missing_ebv": 1}
    table["ebv"][1] = 0.1
    assert run_batch(sample, tmp_path, catalog=table) == {"ok": 2}
    assert read_results(tmp_path, without_flags="center_offset")["ebv"].tolist() == [0.1]
    shutil.copy(tmp_path / "part-0000000.parquet", tmp_path / "part-0000000 (1).parquet")
    with pytest.raises(ValueError, match="not part of this batch"):
        read_results(tmp_path)
