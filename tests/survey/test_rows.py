import os
import shutil

import numpy as np
import pandas as pd
from astropy.table import Table

import zb3d
from zb3d.survey import read_results


def test_batch_row_equals_single_galaxy_results(sample, reference_output):
    row, catalog_row = read_results(reference_output)[2], Table.read(sample / "catalog.ecsv")[2]
    masks = zb3d.SegmentationMap.read(sample / "maps" / "sim_0002.fits").threshold()
    arguments = (
        zb3d.Cutout.read(sample / "cutouts" / "sim_0002.fits"),
        masks,
        zb3d.Disk.from_catalog(catalog_row),
    )
    table = zb3d.color_profile(*arguments, method="pixel", membership="whole", regions="arm")
    np.testing.assert_allclose(row["arm_pixel_profile"], table["value"].value, atol=1e-6)
    assert (
        row["all_color"] == zb3d.bar_colors(*arguments)["value"][2].value
        and row["alignment"] == "ok"
    )


def test_batch_records_status_of_invalid_inputs_and_retries_them(
    run_batch, sample, assert_matches_reference, tmp_path
):
    sample_copy = shutil.copytree(sample, tmp_path / "copy")
    (sample_copy / "cutouts" / "sim_0000.fits").unlink()
    os.truncate(sample_copy / "cutouts" / "sim_0001.fits", 20_000)
    zb3d.SegmentationMap.read(sample_copy / "maps" / "sim_0002.fits").moved("up-down").write(
        sample_copy / "maps" / "sim_0002.fits", overwrite=True
    )
    shutil.copy(
        sample_copy / "cutouts" / "sim_0004.fits", sample_copy / "cutouts" / "sim_0003.fits"
    )
    run_batch(sample_copy, tmp_path / "out")
    statuses = pd.read_parquet(tmp_path / "out")["status"].tolist()
    assert statuses == ["missing_cutout", "bad_cutout", "misaligned", "no_overlap", "ok", "ok"]
    shutil.copytree(sample, sample_copy, dirs_exist_ok=True)
    assert run_batch(sample_copy, tmp_path / "out") == {"ok": 6}
    assert_matches_reference(tmp_path / "out")
