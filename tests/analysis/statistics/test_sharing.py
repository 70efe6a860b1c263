"""The cache that a group of measurements shares."""

import weakref

import numpy as np

import zb3d
from zb3d.analysis.statistics.sharing import get_shared_result, share_results


def test_result_is_shared_only_within_context_and_while_owner_exists():
    owner = zb3d.Disk((0, 0))

    def get_result(owner):
        return get_shared_result(owner, "key", lambda: np.ones(1))

    with share_results():
        result, temporary = get_result(owner), weakref.ref(get_result(zb3d.Disk((1, 1))))
        with share_results():
            assert get_result(owner) is result
        assert temporary() is None
    assert get_result(owner) is not result


def test_shared_selections_do_not_change_results(galaxy):
    def measure_values():
        return [
            zb3d.radial_profile(skymap, masks, disk, bins=2, membership=membership)["value"].value
            for skymap in (galaxy.ifu["Halpha"], galaxy.ifu["Hbeta"][4:, 2:])
            for masks, disk in zip(all_masks, disks, strict=True)
            for membership in ("soft", "psf")
        ]

    thresholds = [{"percentile": 40}, {"percentile": {"spiral": None}}, {"percentile": 90}]
    all_masks = [galaxy.segmentation.threshold(**options) for options in thresholds]
    disks = [galaxy.disk, galaxy.disk, galaxy.disk.replace(axis_ratio=0.5)]
    with share_results():
        shared = measure_values()
    np.testing.assert_array_equal(shared, measure_values())
