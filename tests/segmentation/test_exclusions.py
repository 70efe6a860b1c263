import pickle

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from regions import CircleSkyRegion, Regions

from zb3d import Masks, SegmentationMap, SkyMap
from zb3d.exceptions import FormatError
from zb3d.segmentation.exclusions import rasterize_regions


@pytest.mark.parametrize("seed", range(4))
def test_to_regions_round_trips_through_ds9_with_inner_boundaries(seed, tmp_path):
    mask = np.random.default_rng(seed).random((14, 17)) < 0.65
    masks = Masks(mask, None, helpers.make_wcs((14, 17), 0.5, angle=20))
    masks.to_regions().write(str(tmp_path / "arms.reg"))
    assert {region.meta["text"] for region in Regions.read(str(tmp_path / "arms.reg"))} == {
        "spiral"
    }
    np.testing.assert_array_equal(masks.excluding(tmp_path / "arms.reg").excluded, mask)


def test_excluding_pixel_region_file_requires_on(tmp_path):
    (tmp_path / "star.reg").write_text("image\ncircle(3,3,1.2)\n")
    masks = Masks(np.eye(9, dtype=bool), None, helpers.make_wcs((9, 9), 1))
    with pytest.raises(FormatError, match="unknown image"):
        masks.excluding(tmp_path / "star.reg")
    assert masks.excluding(tmp_path / "star.reg", on=masks).excluded.sum() == 5


def test_excluding_accepts_sky_regions_and_label_images():
    masks = Masks(
        np.eye(21, dtype=bool), np.eye(21, dtype=bool)[::-1], helpers.make_wcs((21, 21), 1)
    )
    assert masks.excluding(CircleSkyRegion(helpers.CENTER, 1.2 * u.arcsec)).excluded.sum() == 5
    labels = masks.to_segmentation_image()
    assert np.bincount(labels.data.ravel()).tolist() == [400, 20, 21]
    assert masks.excluding(labels).excluded.sum() == 41


def test_excluding_builds_exclusion_mask_on_any_grid():
    segmentation = SegmentationMap(np.eye(21), None, helpers.make_wcs((21, 21), 1))
    assert segmentation.build_exclusion_mask() is None
    segmentation = segmentation.excluding(CircleSkyRegion(helpers.CENTER, 1.2 * u.arcsec))
    assert segmentation.build_exclusion_mask().sum() == 5
    finer_grid = helpers.make_wcs((9, 9), 0.5), (9, 9)
    assert segmentation.build_exclusion_mask(finer_grid).sum() == 21


@pytest.mark.parametrize(
    "cards",
    [
        {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN"},
        {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2},
        None,
    ],
    ids=["sin", "sip", "no_wcs"],
)
def test_physical_coordinates_apply_to_any_wcs_and_to_slices(tmp_path, cards):
    header = helpers.make_header((9, 9), 1, **cards) if cards else fits.Header()
    header.update(LTV1=-100, LTV2=-10, LTM1_1=0.5, LTM2_2=0.5)
    fits.writeto(tmp_path / "image.fits", np.ones((9, 9)), header)
    (path := tmp_path / "a.reg").write_text("physical\ncircle(210,28,1)\n")
    image = SkyMap.read(tmp_path / "image.fits")
    for grid, expected in (
        (image.grid, [3, 4]),
        (pickle.loads(pickle.dumps(image.grid)), [3, 4]),
        (image[1:, 3:].grid, [2, 1]),
    ):
        assert np.argwhere(rasterize_regions(path, grid)).tolist() == [expected]


@pytest.mark.parametrize("frame", ["physical\n", "physical;", ""])
@pytest.mark.parametrize("offset", [0, -100])
def test_excluding_converts_ds9_physical_coordinates(tmp_path, frame, offset):
    header = helpers.make_header((9, 9), 1, **({"LTV1": offset} if offset else {}))
    fits.writeto(tmp_path / "image.fits", np.ones((9, 9)), header)
    (tmp_path / "a.reg").write_text(f"{frame}circle({3 - offset},4,0.5)\nimage\ncircle(7,8,0.5)\n")
    masks = Masks(np.eye(9, dtype=bool), None, helpers.make_wcs((9, 9), 1))
    for image in (tmp_path / "image.fits", SkyMap.read(tmp_path / "image.fits")):
        excluded = masks.excluding(tmp_path / "a.reg", on=image).excluded
        assert np.argwhere(excluded).tolist() == [[3, 2], [7, 6]]
