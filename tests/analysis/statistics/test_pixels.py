"""Pixel selection, region membership and radial bins."""

import numpy as np
import pytest
from astropy import units as u
from helpers import get_region_row

import zb3d
from zb3d import Masks, SegmentationMap, SkyMap


@pytest.mark.parametrize(
    "options",
    [{"mask": [[0, 0, 0, 32]]}, {"mask": [[0, 0, 0, 2**30]]}, {"uncertainty": [[1, 1, 1, np.inf]]}],
)
def test_region_statistics_excludes_flagged_spaxel(options):
    result = zb3d.region_statistics(SkyMap([[1, 1, 1, 75805]], **options), None)[0]
    assert (result["value"], result["n_pixels"], result["fraction_kept"]) == (1, 3, 0.75)


def test_membership_modes_assign_overlapping_pixels_by_probability():
    segmentation = SegmentationMap([[0.9, 0.3, 0, 0, np.nan]], [[0.1, 0.8, 0.5, 0, 0]])
    skymap, masks = SkyMap([[1, 10, 100, 1000, 10000]]), segmentation.threshold(level=0.05)
    table = zb3d.region_statistics(skymap, masks, statistic="sum")
    assert table["value"].value.tolist() == [1, 110, 1000, 11111]
    assert "partly_mapped" in table.meta["flags"]
    whole = zb3d.region_statistics(skymap, masks, statistic="sum", membership="whole")
    assert whole["value"].value.tolist() == [11, 111, 1000, 11111]
    soft = zb3d.region_statistics(skymap, masks, membership="soft")
    assert get_region_row(soft, "arm")["value"].value == pytest.approx(3.9 / 1.2)


def test_masks_and_pixel_table_assign_the_same_regions():
    segmentation = SegmentationMap([[0.9, 0.3, 0.5, 0, np.nan]], [[0.1, 0.8, 0.5, 0, 0]])
    masks, skymap = segmentation.threshold(level=0.05), SkyMap(np.ones((1, 5)))
    regions = zb3d.pixel_table(skymap, masks, zb3d.Disk((2, 0)))["region"]
    assert regions.tolist() == ["arm", "bar", "bar", "interarm", "uncovered"]
    assert masks.to_segmentation_image().data.tolist() == [[1, 2, 2, 0, 0]]
    np.testing.assert_array_equal(masks.arm[0], regions == "arm")
    np.testing.assert_array_equal(masks.interarm[0], regions == "interarm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "bins must be from 1 to 10000, got 0"),
        ({"bins": [2, 1]}, "bins must be 2 to 10001 increasing values"),
        ({"radius_range": (-1, 1)}, "radius_range must be non-negative"),
        ({"regions": ["halo"]}, "region must be one of .*'arm'.*, got 'halo'"),
        ({"membership": "all"}, "membership must be one of .*, got 'all'"),
        ({"statistic": "mode"}, "statistic must be one of .*, got 'mode'"),
    ],
)
def test_radial_profile_error_names_invalid_argument(options, message):
    image = np.ones((3, 3), bool)
    with pytest.raises(ValueError, match=message):
        zb3d.radial_profile(SkyMap(1.0 * image), Masks(image), zb3d.Disk((1, 1)), **options)


def test_radial_profile_is_independent_of_radius_unit(galaxy):
    disk = galaxy.disk.replace(distance=206.265 * u.Mpc)  # 1 kpc per arcsec
    arguments = [
        {"radius_range": [0, 2 * disk.r50]},
        {"radius_range": (0, 2), "radius_unit": "R50"},
    ]
    arguments += [{"radius_range": [0, 2 * disk.r50.value] * u.kpc}]
    arguments[0]["radius_range"][0] *= u.arcsec
    tables = [
        zb3d.radial_profile(galaxy.cutout["r"], None, disk, **options) for options in arguments
    ]
    assert [table["radius"].unit for table in tables] == [u.arcsec, u.one, u.kpc]
    for table in tables[1:]:
        np.testing.assert_allclose(table["value"], tables[0]["value"], rtol=1e-3)
    with pytest.raises(ValueError, match="redshift or a distance"):
        zb3d.radial_profile(galaxy.cutout["r"], None, galaxy.disk, radius_unit="kpc")
