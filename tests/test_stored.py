"""Files in every released format must stay readable. Never modify a file in ``stored/``."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from zb3d import SegmentationMap, SkyMap, survey

STORED_DIRECTORY = Path(__file__).with_name("stored")


def test_segmentation_map_reads_format_1():
    segmentation = SegmentationMap.read(STORED_DIRECTORY / "map_format1.fits.gz")
    np.testing.assert_allclose(
        [segmentation.spiral, segmentation.bar], [[[0.2, np.nan], [0.4, 1]], [[0, 0.6], [0, 0]]]
    )
    assert (segmentation.meta["model"], segmentation.star[1, 0], segmentation.image[0, 0, 0]) == (
        "é",
        1,
        7,
    )
    assert (*segmentation.grid.center, segmentation.grid.scale) == pytest.approx((10, 20, 0.5))


def test_read_results_reads_format_1():
    table = survey.read_results(STORED_DIRECTORY / "batch_format1")
    assert table["id"].tolist() == ["sim_0000", "sim_0001"] and table.meta["simulated"]
    assert table["arm_pixel_profile"].shape == (2, 25) and len(survey.stack_results(table)) == 75


@pytest.mark.parametrize("name", ["batch_format1_all_columns", "batch_format2"])
def test_read_results_returns_all_stored_columns_with_units(name):
    table, stored = (
        survey.read_results(STORED_DIRECTORY / name),
        pq.read_table(STORED_DIRECTORY / name),
    )
    assert set(stored.column_names) <= set(table.colnames)
    np.testing.assert_array_equal(table["r90"], stored.sort_by("id")["r90"])
    units = [str(table[name].unit) for name in ("r90", "all_color", "arms_pitch_angle")]
    assert units == ["arcsec", "mag", "deg"] and len(survey.stack_results(table)) >= 75


def test_read_results_ignores_other_columns_in_verdicts_of_earlier_batch(tmp_path):
    first_id, *other_ids = survey.read_results(STORED_DIRECTORY / "batch_format2")["id"]
    rows = [f"{first_id},reject,1,2,0.03", *(f"{key},accept,1,2,0.03" for key in other_ids)]
    (path := tmp_path / "verdicts.csv").write_text("\n".join(["id,verdict,ra,dec,redshift", *rows]))
    table = survey.read_results(STORED_DIRECTORY / "batch_format2", verdicts=path)
    assert table["id"].tolist() == other_ids


def test_segmentation_map_reads_format_2():
    segmentation = SegmentationMap.read(STORED_DIRECTORY / "map_format2.fits.gz")
    np.testing.assert_allclose(segmentation.ring, [[0, 0.8], [0.4, 0]])
    assert segmentation.metadata.structure.pitch_angle == 18


def test_skymap_reads_format_1():
    ratio = SkyMap.read(STORED_DIRECTORY / "skymap_format1.fits.gz")
    np.testing.assert_allclose(ratio.filled(), [[0.5, 1], [1.5, np.nan]])
    assert (ratio.kind, ratio.psf.value, ratio.grid.scale) == ("ratio", 2, pytest.approx(0.5))
    assert ratio.error[0, 0] == pytest.approx(0.0559, abs=1e-4)
