import helpers
import numpy as np
import pytest
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st

from zb3d import Disk, SegmentationMap

VALUES = np.arange(1, 11, dtype=np.uint8)[None]


@given(st.lists(st.integers(0, 255), min_size=1, max_size=60).filter(any), st.floats(1, 100))
def test_threshold_percentile_matches_numpy_over_nonzero_pixels(values, percentile):
    votes = np.array([values], np.uint8)
    masks = SegmentationMap(votes).threshold(percentile, min_peak=0)
    level = np.percentile(votes[votes > 0], percentile)
    assert masks.levels["spiral"] * 255 == pytest.approx(level, abs=1e-5)
    np.testing.assert_array_equal(masks.spiral, (votes >= round(level, 6)) & (votes > 0))


@pytest.mark.parametrize(
    "spiral",
    [
        np.ma.array(VALUES, mask=VALUES > 5),
        np.where(VALUES > 5, np.nan, VALUES / 255),
        Masked(VALUES, VALUES > 5),
        np.ma.array(np.where(VALUES > 5, 1000, VALUES / 255), mask=VALUES > 5),
    ],
)
def test_threshold_ignores_masked_values(spiral):
    masks = SegmentationMap(spiral).threshold(75, min_peak=0)
    assert masks.levels["spiral"] * 255 == pytest.approx(4)
    assert masks.spiral.sum() == 2 and masks.covered.sum() == 5


def test_threshold_accepts_a_different_kind_for_each_class():
    segmentation = SegmentationMap([[0, 0.1, 0.3, 0.7]], [[0.4, 0.2, 0.1, 0]])
    masks = segmentation.threshold(level={"spiral": 0.7}, max_fraction={"bar": 0.5})
    assert masks.spiral.tolist() == [[False, False, False, True]]
    assert masks.bar.tolist() == [[True, True, False, False]]
    assert segmentation.threshold(level=0).spiral.sum() == 3
    without_bar = segmentation.threshold((50, None))
    assert (
        without_bar.spiral.any()
        and not without_bar.bar.any()
        and np.isnan(without_bar.levels["bar"])
    )
    assert not SegmentationMap(np.zeros((3, 3))).threshold().spiral.any()


@pytest.mark.parametrize(
    "options",
    [
        {"percentile": 101},
        {"level": 51},
        {"percentile": 80, "level": 0.2},
        {"level": {"arms": 0.2}},
    ],
)
def test_threshold_rejects_invalid_rules(options):
    with pytest.raises(ValueError, match=r"must be|must have one threshold"):
        SegmentationMap([[0.5]]).threshold(**options)


def test_threshold_within_region_includes_zero_pixels():
    segmentation = SegmentationMap([[0, 0.2, 0.4, 1.0, 1.0]])
    assert segmentation.threshold(50, within=Disk((1, 0), r90=1.2)).levels[
        "spiral"
    ] == pytest.approx(0.2)


def test_threshold_commutes_with_reproject(galaxy):
    segmentation = galaxy.segmentation
    target = helpers.make_wcs((12, 12), 0.5, ra=galaxy.truth.ra, dec=galaxy.truth.dec), (12, 12)
    first, second = (
        segmentation.reproject(target).threshold(),
        segmentation.threshold().reproject(target),
    )
    assert first.levels == second.levels == segmentation.threshold().levels
    np.testing.assert_array_equal(first.bar, second.bar)
