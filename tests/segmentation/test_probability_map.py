import gzip
import io
import json

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from PIL import Image

from zb3d import SegmentationMap
from zb3d.exceptions import FormatError
from zb3d.formats.surveys import gz3d


def test_constructor_rejects_floats_out_of_range():
    with pytest.raises(ValueError, match="from 0 to 200"):
        SegmentationMap([[0.0, 200.0]])


@pytest.mark.parametrize("name", ["map.fits", "map.fits.gz"])
def test_write_then_read_preserves_planes_image_and_meta(galaxy, tmp_path, name):
    segmentation, note = galaxy.segmentation, "é = 'x' & / $" * 12
    with_nan = np.where(np.indices(segmentation.shape)[0] < 3, np.nan, segmentation.spiral)
    SegmentationMap(
        with_nan, segmentation.bar, segmentation.wcs, image=segmentation.image, meta={"note": note}
    ).write(tmp_path / name)
    restored = SegmentationMap.read(tmp_path / name)
    np.testing.assert_allclose(restored.spiral, with_nan, atol=0.501 / 255)
    np.testing.assert_array_equal(restored.image, segmentation.image)
    assert restored.meta["note"] == note
    assert restored.grid.is_equivalent(segmentation.grid)
    assert np.isfinite(restored.bar).all()
    with fits.open(tmp_path / name) as hdus:
        hdus.verify("exception")
        assert hdus[0].header["ZB3DFMT"] == 2 and hdus[0].shape == (3, 224, 224)
        np.testing.assert_array_equal(hdus["BAR"].data, np.rint(segmentation.bar * 255))
    with pytest.raises(FileExistsError):
        segmentation.write(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_write_after_reproject_stores_only_target_wcs(galaxy, tmp_path):
    target = helpers.make_wcs((20, 30), 0.5, angle=30, ra=galaxy.truth.ra, dec=galaxy.truth.dec)
    galaxy.segmentation.reproject((target, (20, 30))).write(tmp_path / "moved.fits")
    assert "CD1_1" not in fits.getheader(tmp_path / "moved.fits", 1)
    restored = SegmentationMap.read(tmp_path / "moved.fits").wcs
    assert restored.pixel_to_world(1, 2).separation(target.pixel_to_world(1, 2)) < 1e-4 * u.arcsec


@pytest.mark.parametrize("color_axis", [0, 2])
@pytest.mark.parametrize("wcs_hdu_index", [0, 1, 2])
def test_read_accepts_each_release_layout(color_axis, wcs_hdu_index):
    image = np.arange(6 * 8 * 3, dtype=np.uint8).reshape(6, 8, 3)
    hdus = [fits.PrimaryHDU(np.moveaxis(image, 2, color_axis))]
    hdus += [fits.ImageHDU(np.full((6, 8), value, np.uint8)) for value in (51, 102)]
    hdus[wcs_hdu_index].header.update(helpers.make_header((6, 8), 0.5))
    stream = io.BytesIO()
    fits.HDUList(hdus).writeto(stream)
    segmentation = SegmentationMap.read(io.BytesIO(gzip.compress(stream.getvalue())))
    assert (segmentation.spiral[0, 0], segmentation.bar[0, 0]) == pytest.approx((0.2, 0.4))
    np.testing.assert_array_equal(segmentation.image, image)
    assert segmentation.grid.center == pytest.approx((helpers.RA, helpers.DEC))


def test_read_rejects_newer_format_version(tmp_path):
    SegmentationMap([[0.5]]).write(tmp_path / "new.fits")
    fits.setval(tmp_path / "new.fits", "ZB3DFMT", value=3)
    with pytest.raises(FormatError, match="upgrade"):
        SegmentationMap.read(tmp_path / "new.fits")


def test_read_parses_galaxy_zoo_3d_counts_and_polygons(tmp_path):
    square = [[10, 10], [30, 10], [30, 30], [10, 30]]
    self_intersecting = [[100, 100], [140, 140], [140, 100], [100, 140]]
    counts = {name: np.zeros((525, 525)) for name in ("spiral", "star", "center")}
    counts["spiral"][10:30, 10:30] = 4
    counts["star"][10:20, 10:20] = 3
    counts["center"][262, 262] = 15
    path = helpers.write_gz3d(
        tmp_path / "gz3d.fits.gz", [[square, square], [self_intersecting], []], counts=counts
    )
    segmentation = SegmentationMap.read(path)
    assert (
        segmentation.spiral.max() == 1
        and segmentation.center.max() == 1
        and segmentation.meta["unlabelled"] == ["bar"]
    )
    assert segmentation.threshold().excluded.sum() == 100 and segmentation.meta["mangaid"] == "1-1"
    assert segmentation.wcs.pixel_to_world(0, 0).dec.deg > helpers.DEC
    redrawn = SegmentationMap.read(path, redraw=True).spiral
    assert redrawn[20, 20] == redrawn[120, 105] == pytest.approx(1 / 3)


def test_rasterize_polygons_matches_published_map(data):
    record = json.loads((data / "gz3d_tables" / "1-304336.json").read_text())
    paths = (row["spiral_paths"] for row in record["hdu9"])
    counts = sum(
        gz3d.rasterize_polygons(json.loads(path) if isinstance(path, str) else path, (525, 525))
        for path in paths
    )
    published = Image.open(data / "gz3d_tables" / "1-304336_authors_map_all_polygons.png").convert(
        "L"
    )
    rasterized = Image.fromarray(counts.astype(np.float32)).resize(
        published.size, Image.Resampling.BILINEAR
    )
    assert np.corrcoef(np.ravel(rasterized), np.ravel(published))[0, 1] > 0.995


def test_repr_png_returns_two_panel_thumbnail(galaxy):
    assert Image.open(io.BytesIO(galaxy.segmentation._repr_png_())).size == (448, 224)
