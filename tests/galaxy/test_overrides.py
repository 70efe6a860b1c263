"""The effect of manual corrections on one galaxy."""

import pickle

import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d.exceptions import MeasurementError, NoWCSError, Zb3dWarning
from zb3d.galaxy import assembly
from zb3d.galaxy.assembly import CatalogRow
from zb3d.galaxy.overrides import replace_planes
from zb3d.segmentation.rgb_image import RGBImage


@pytest.fixture(scope="module")
def default(galaxy):
    return zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout, id="a")


def add_source(cutout, x, y, peaks, sigma=2.0):
    rows, columns = np.indices(cutout.shape)
    source = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    bands = {name: cutout[name].filled() + peak * source for name, peak in peaks.items()}
    return zb3d.Cutout(bands, cutout.wcs)


def test_restore_and_exclude_change_contaminant_mask_and_colors(default):
    x, y = np.rint(np.add(default.disk.center_on(default.cutout.grid), (20, 12))).astype(int)
    starred = default.replace(cutout=add_source(default.cutout, x, y, {"g": 1, "r": 4}))
    restored = starred.replace(overrides={"restore": f"pixel {x} {y} 20"})
    position = default.cutout.wcs.pixel_to_world(x, y)
    cells = {"exclude": f"{position.ra.deg} {position.dec.deg} 3", "restore": f"pixel {x} {y} 20"}
    excluded = pickle.loads(pickle.dumps(starred.replace(overrides=cells)))
    results = starred, restored, excluded
    assert [g["g-r"].mask[y, x] for g in results] == [True, False, True]
    assert [g.masks.excluded_on(g.cutout.grid)[y, x] for g in results[::2]] == [True, True]
    assert not restored.masks.excluded_on(restored.cutout.grid)[y, x]
    totals = [g.regions("r", statistic="sum")["value"].max().value for g in (default, *results)]
    assert totals[2] > 1.1 * totals[0] > max(totals[1], totals[3])


def test_corrected_center_is_fixed_in_preprocessing_and_replaces_catalog(default):
    x, y = default.disk.center_on(default.cutout.grid)
    cells = {"x": x + 1.5, "y": y}
    corrected = default.replace(overrides=cells, disk=CatalogRow(default.disk.describe()))
    assert corrected.disk.center_on(default.cutout.grid) == pytest.approx((x + 1.5, y))
    assert corrected.disk.r90 == default.disk.r90
    preprocessing = corrected.cutout.band_set.find_preprocessing((x, y))
    assert preprocessing.geometry.center == pytest.approx((x + 1.5, y))
    assert "center_offset" not in corrected.measure([])["flags"]


def test_corrected_shape_is_not_combined_with_velocity_field(galaxy, default):
    inputs = {"ifu": galaxy.ifu, "disk": CatalogRow(default.disk.describe())}
    disk = default.replace(overrides={"axis_ratio": 0.7, "position_angle": 12}, **inputs).disk
    assert (disk.axis_ratio, disk.position_angle, disk.axis_ratio_error) == (0.7, 12 * u.deg, 0)


def test_uncorrected_geometry_is_measured(default):
    disk = default.replace(overrides={"axis_ratio": 0.5}).disk
    assert (disk.axis_ratio, disk.position_angle) == (0.5, default.disk.position_angle)
    assert disk.r90 > 1.1 * default.disk.r90
    same, smaller = (
        default.replace(overrides={"r90": factor * default.disk.r90.value}).disk
        for factor in (1, 0.4)
    )
    assert same.r50.value == pytest.approx(default.disk.r50.value, rel=0.03)
    assert smaller.r50 < smaller.r90 == 0.4 * default.disk.r90
    assert smaller.axis_ratio == default.disk.axis_ratio


def test_corrected_threshold_replaces_only_its_classes(default):
    threshold = {"max_fraction": 0.6, "min_peak": 0.1}
    masks = default.replace(threshold=threshold, overrides={"threshold": "level 0.3 off"}).masks
    assert masks.levels["spiral"] == 0.3 and not masks.bar.any() and masks.min_peak == 0.1


def test_has_bar_false_removes_bar_from_masks_and_row(default):
    corrected = default.replace(overrides={"has_bar": False})
    row = corrected.measure("bar")
    assert default.masks.bar.any() and not corrected.masks.bar.any()
    assert corrected.masks.interarm.sum() > default.masks.interarm.sum()
    assert np.isnan(row["bar_length"]) and np.isnan(row["bar_color"])
    assert "no_bar" in row["flags"].split() and row["bar_probability"] == 0
    assert row["overrides"] == '{"has_bar": "false"}'


def test_has_bar_true_measures_bar_that_map_lacks(default):
    unbarred = replace_planes(default.segmentation, bar=0 * default.segmentation.bar)
    corrected = default.replace(segmentation=unbarred, overrides={"has_bar": True})
    row = corrected.measure("bar")
    assert row["bar_length"].value == pytest.approx(default.bar.length.value, rel=0.2)
    assert "no_bar" not in row["flags"] + row["bar_flags"] and np.isfinite(row["bar_color"])
    assert (corrected.masks.bar & default.masks.bar).sum() > 0.8 * default.masks.bar.sum()
    blind = zb3d.SegmentationMap(unbarred.spiral, None, unbarred.grid)
    bar = zb3d.Galaxy(blind, disk=default.disk, overrides={"has_bar": True}).bar
    assert np.isnan(bar.length) and "unmeasurable" in bar.flags


def test_rgb_image_is_predicted_around_corrected_center(default, monkeypatch):
    pytest.importorskip("torch")

    def predict_from_flux(pixels, **_):
        received.append(pixels)
        return zb3d.SegmentationMap(pixels[..., 1] / 255, meta={"input_pixels_across": len(pixels)})

    received = []
    monkeypatch.setattr(assembly, "predict", predict_from_flux)
    centered = default.cutout.rgb()
    pixels = np.roll(centered, (9, -14), (0, 1))
    image = RGBImage(pixels, zb3d.SkyMap(pixels[..., 0]).grid, "a.png")
    x, y = np.add(image.grid.center_pixel, (-14, 9))
    corrected = zb3d.Galaxy(cutout=image, overrides={"x": x, "y": y})
    inner = np.s_[20:-20, 20:-20]
    np.testing.assert_array_equal(received[0][inner], centered[inner])
    np.testing.assert_allclose(
        255 * corrected.segmentation.spiral[inner], pixels[inner][..., 1], 0, 0.01
    )
    assert corrected.disk.center == (x, y)
    with pytest.raises(NoWCSError, match="x and y"):
        corrected.replace(overrides={"ra": 1, "dec": 2})


def test_map_that_does_not_fit_corrected_r90_is_predicted_again(galaxy, default, monkeypatch):
    pytest.importorskip("torch")

    def record_options(_, **options):
        received.append(options.get("field_of_view"))
        return galaxy.segmentation

    received = []
    monkeypatch.setattr(assembly, "predict", record_options)
    side = default.segmentation.shape[0] * default.segmentation.grid.scale
    for r90 in (side / 3, side / 1.5):
        default.replace(segmentation=None, overrides={"r90": r90})
    assert received[:2] == [None, None] and 0.65 * received[2] > 2 * r90 * u.arcsec


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"ra": 1, "dec": 2}, "center must be inside"),
        ({"exclude": "1 2 3"}, "covers no pixel"),
        ({"restore": "pixel -9 0 3"}, "covers no pixel"),
        ({"bar": True}, "must be among"),
    ],
)
def test_correction_that_cannot_apply_raises(default, cells, cause):
    with pytest.raises(ValueError, match=cause):
        default.replace(overrides=cells)


def test_read_finds_row_by_stem_or_id_and_warns_without_one(sample, tmp_path):
    (path := tmp_path / "fix.csv").write_text("id,r90\nsim_0000,11\nother,12\n")
    source = next((sample / "maps").glob("sim_0000*"))
    assert zb3d.Galaxy.read(source, overrides=path).disk.r90 == 11 * u.arcsec
    assert zb3d.Galaxy.read(source, overrides=path, id="other").overrides.r90 == 12
    with pytest.warns(Zb3dWarning, match=r"fix\.csv has no row for 'third'"):
        assert not zb3d.Galaxy.read(source, overrides=path, id="third").overrides


def test_undetected_galaxy_error_mentions_center_unless_size_is_corrected(default):
    noise = np.random.default_rng(0).normal(size=default.cutout.shape)
    inputs = {"cutout": zb3d.Cutout({"r": noise}, default.cutout.wcs), "alignment": "skip"}
    with pytest.raises(MeasurementError, match=r"no galaxy.*`center=` \(--center\)"):
        default.replace(**inputs)
    assert default.replace(**inputs, overrides={"r90": 9}).disk.r90 == 9 * u.arcsec
