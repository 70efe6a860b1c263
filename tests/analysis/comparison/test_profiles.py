"""Radial and azimuthal profiles."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from photutils.aperture import CircularAnnulus, aperture_photometry

import zb3d
from zb3d import SegmentationMap, SkyMap


def test_radial_profile_matches_photutils_for_circular_annuli():
    values = np.random.default_rng(0).random((60, 70))
    edges = np.array([0.1, 3.3, 9.7, 20.1])
    table = zb3d.radial_profile(
        SkyMap(values), None, zb3d.Disk((33.3, 28.6)), bins=edges, statistic="sum"
    )
    annuli = [CircularAnnulus((33.3, 28.6), *edges[index : index + 2]) for index in range(3)]
    expected = [
        aperture_photometry(values, annulus, method="center")["aperture_sum"][0]
        for annulus in annuli
    ]
    np.testing.assert_allclose(table["value"], expected)


def test_azimuthal_profile_is_invariant_under_grid_reflection():
    results = []
    for flip in (1, -1):
        wcs = helpers.make_wcs((41, 41), 1, flip=(1, flip))
        radius, azimuth = helpers.compute_polar(wcs, (41, 41))
        segmentation = SegmentationMap(
            helpers.make_spiral(radius, azimuth), helpers.make_bar(radius, azimuth), wcs
        )
        skymap = SkyMap(np.cos(azimuth - 1) + radius, wcs)
        table = zb3d.azimuthal_profile(
            skymap, segmentation.threshold(), helpers.make_disk(3, 0.8), bins=7
        )
        results.append(table["value"])
        assert zb3d.measure_bar(segmentation).position_angle.value == pytest.approx(30, abs=1)
        assert zb3d.measure_arms(segmentation).winding == "Z"
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_azimuthal_profile_runs_north_to_east_and_wraps_at_zero():
    wcs = helpers.make_wcs((40, 40), 1)
    east, north = helpers.compute_offsets(wcs, (40, 40))
    table = zb3d.azimuthal_profile(SkyMap(np.sign(east), wcs), None, helpers.make_disk(), bins=2)
    assert table["value"].value.tolist() == [1, -1]
    table = zb3d.azimuthal_profile(
        SkyMap(np.sign(north), wcs), None, helpers.make_disk(), bins=[-40, 40] * u.deg
    )
    assert table["value"].value.tolist() == [1]
