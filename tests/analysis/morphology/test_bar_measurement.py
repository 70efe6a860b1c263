import helpers
import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d import SegmentationMap, SkyMap, measure_bar
from zb3d.exceptions import MeasurementError

SHAPE = (150, 160)
WCS = helpers.make_wcs(SHAPE, 0.3)
FACE_ON = helpers.compute_polar(WCS, SHAPE)


def test_measure_bar_flags_empty_map():
    empty = SegmentationMap(np.zeros(SHAPE), None, WCS)
    assert measure_bar(empty).flags == ("no_bar",) and np.isnan(measure_bar(empty).length)
    with pytest.raises(MeasurementError, match="no_bar"):
        zb3d.bar_profile(SkyMap(np.ones(SHAPE), WCS), measure_bar(empty))


def test_bar_halo_changes_ws23_length_but_not_default():
    bar_plane = helpers.make_bar(*FACE_ON)
    maps = [
        SegmentationMap(bar_plane * 0, np.maximum(bar_plane, halo * (FACE_ON[0] < 12)), WCS)
        for halo in (0, 0.03)
    ]
    assert measure_bar(maps[0]).length == measure_bar(maps[1]).length
    ws23_lengths = [measure_bar(segmentation, method="ws23").length for segmentation in maps]
    assert ws23_lengths[1] > 1.3 * ws23_lengths[0]


def test_measure_bar_sets_flags_and_kpc_lengths():
    def measure_plane(probabilities, **options):
        return measure_bar(SegmentationMap(probabilities * 0, probabilities, WCS), **options)

    bar = measure_plane(helpers.make_bar(*FACE_ON), disk=helpers.make_disk(distance=103.13 * u.Mpc))
    assert not bar.flags and (bar.length_kpc.value, bar.width.value) == pytest.approx(
        (6, 4), rel=0.02
    )
    assert measure_plane(helpers.make_bar(*FACE_ON) / 8).flags == ("no_bar", "weak")
    bulge = measure_plane(helpers.make_bar(*FACE_ON, 6, 6))
    assert bulge.flags == ("round",) and np.isnan(bulge.position_angle)
    assert np.isnan(measure_plane(helpers.make_bar(*FACE_ON, 90)).length)
    assert (
        "fragmented"
        in measure_plane(helpers.make_bar(*FACE_ON) * (FACE_ON[0] > 2), method="ws23").flags
    )


def test_bar_profile_offset_increases_towards_position_angle():
    bar = measure_bar(SegmentationMap(np.zeros(SHAPE), helpers.make_bar(*FACE_ON), WCS))
    along = FACE_ON[0] * np.cos(FACE_ON[1] - np.radians(30))
    table = zb3d.bar_profile(SkyMap(along, WCS), bar, bins=9)
    np.testing.assert_allclose(
        table["value"].value, np.append(table["offset"].value[:9], [0] * 9), atol=0.1
    )
