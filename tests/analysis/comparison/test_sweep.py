"""Measurements as a function of the threshold."""

import helpers
import numpy as np
from astropy import units as u

import zb3d
from zb3d import SegmentationMap, SkyMap, arm_contrast
from zb3d.analysis.comparison.tracer_comparison import Comparison

WCS, DISK = helpers.make_wcs((60, 60), 0.5), helpers.make_disk(30, 0.7, 14)
PROBABILITY = helpers.make_spiral(*helpers.compute_polar(WCS, (60, 60), 30, 0.7), limits=(2, 14))


def test_threshold_sweep_accepts_tables_and_records():
    segmentation, skymap = (
        SegmentationMap(PROBABILITY, None, WCS),
        SkyMap(1 + PROBABILITY, WCS, unit="Jy"),
    )
    table = zb3d.threshold_sweep(
        segmentation, lambda masks: zb3d.region_statistics(skymap, masks, DISK), level=[0.2, 0.6]
    )
    arm = table[table["region"] == "arm"]
    assert (
        arm["spiral_level"].tolist() == [0.2, 0.6] and arm["value"][1] > arm["value"][0] > 1 * u.Jy
    )
    table = zb3d.threshold_sweep(
        segmentation, lambda masks: arm_contrast(skymap, masks, DISK, n_rotations=0)
    )
    assert len(table) == 7 and (table["value"] > 1.2).all()


def test_measure_thresholds_equals_separate_contrasts(galaxy):
    skymap = galaxy.ifu["Halpha"].masked(np.eye(*galaxy.ifu.shape, 3))
    all_masks = [galaxy.segmentation.threshold({"spiral": value}) for value in (30, None, 90)]
    comparison = Comparison.from_defaults(skymap, galaxy.segmentation.threshold(), galaxy.disk)
    expected = [
        arm_contrast(skymap, masks, galaxy.disk, bins=1, n_rotations=0).value for masks in all_masks
    ]
    np.testing.assert_array_equal(comparison.measure_thresholds("arm", all_masks), expected)
