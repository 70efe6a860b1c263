import shutil

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable
from PIL import Image
from reproject import reproject_interp

import zb3d
from zb3d import Cutout, SkyMap, predict, simulate
from zb3d.cli import main
from zb3d.exceptions import Zb3dWarning


@pytest.fixture(scope="module")
def rgb_image(galaxy):
    return galaxy.cutout.rgb(424)[::-1]


def test_predict_recovers_arms_and_bar_with_zero_background(galaxy):
    maps = predict(galaxy.cutout)
    assert (zb3d.agreement(maps, galaxy.segmentation, max_fraction=0.5)["dice"] > [0.6, 0.6]).all()
    background = galaxy.disk.polar(maps)[0] > 2 * galaxy.disk.r90
    assert not maps.spiral[background].any() and not maps.bar[background].any()
    assert (
        maps.meta["model"].startswith("zb3d compact")
        and zb3d.check_alignment(maps, galaxy.cutout).status == "ok"
    )


@pytest.mark.parametrize(
    "options", [{"angle": 35}, {"flip": (1, -1)}, {"angle": 90, "flip": (-1, 1)}], ids=str
)
def test_predict_is_invariant_to_wcs_orientation_and_offset(galaxy, options):
    wcs = helpers.make_wcs(
        (260, 380), 0.33, ra=galaxy.truth.ra, dec=galaxy.truth.dec + 0.002, **options
    )
    bands = {
        band: reproject_interp((galaxy.cutout.flux(band), galaxy.cutout.wcs), wcs, (260, 380))[0]
        for band in "grz"
    }
    maps = predict(Cutout(bands, wcs))
    assert zb3d.agreement(maps, predict(galaxy.cutout))["correlation"][0] > 0.9
    assert zb3d.check_alignment(maps, galaxy.cutout).shift == pytest.approx((0, 0), abs=0.1)


def test_predict_accepts_one_band_in_any_unit(galaxy):
    counts = SkyMap(galaxy.cutout.flux("r") * 3e4 + 1000, galaxy.cutout.wcs)
    assert zb3d.agreement(predict(counts), predict(galaxy.cutout))["correlation"][0] > 0.85


def test_predict_keeps_input_grid_for_fluxes_without_wcs(galaxy):
    flux = galaxy.cutout.flux("r")[20:, 50:]
    maps, maps_with_wcs = predict(flux), predict(SkyMap(galaxy.cutout["r"]))
    assert maps.shape == flux.shape
    assert zb3d.measure_bar(maps).length.value * 0.262 == pytest.approx(
        zb3d.measure_bar(maps_with_wcs).length.value, rel=0.1
    )
    assert (
        zb3d.arm_contrast(flux, maps.threshold(), zb3d.Disk.measure(flux), n_rotations=0).value
        > 1.3
    )


def test_predict_keeps_input_grid_for_224_pixel_rgb_image(galaxy):
    rgb_image = galaxy.cutout.rgb(224)
    maps = predict(rgb_image, origin="lower")
    np.testing.assert_array_equal(maps.image, rgb_image)
    truth = Image.fromarray(galaxy.true_map(galaxy.cutout.grid).spiral).resize((224, 224))
    assert np.corrcoef(maps.spiral.ravel(), np.ravel(truth))[0, 1] > 0.8


@pytest.mark.parametrize("noise", [0, 3, 12])
@pytest.mark.parametrize("level", [0, 20, 120, 255])
def test_predict_gives_zero_maps_for_blank_image(level, noise):
    background = np.random.default_rng(0).normal(level, noise, (200, 200))
    maps = predict(background.clip(0, 255).astype(np.uint8))
    assert not maps.spiral.any() and not maps.bar.any()


def test_predict_is_invariant_to_channel_order(rgb_image):
    np.testing.assert_array_equal(
        predict(rgb_image).spiral, predict(rgb_image[..., [2, 0, 1]]).spiral
    )


def test_predicted_masks_give_unbiased_arm_color():
    disabled = dict.fromkeys(
        ("arm_color", "bar_color", "color_gradient", "bulge_color", "dust", "stars", "neighbors"), 0
    )
    offsets = []
    for seed in range(25):
        mock = simulate.galaxy(seed, noise=2, **disabled)
        table = zb3d.color_profile(mock.cutout, predict(mock.cutout).threshold(), mock.disk, bins=1)
        offsets.append(table["value"][0].value - mock.truth.color)
    assert abs(np.nanmean(offsets)) < 0.005


@pytest.mark.parametrize(
    ("mode", "suffix", "side"),
    [("L", "png", 424), ("RGBA", "png", 900), ("RGB", "jpg", 200), ("P", "png", 424)],
)
def test_predict_reads_image_files_of_any_mode_and_size(rgb_image, tmp_path, mode, suffix, side):
    Image.fromarray(rgb_image).resize((side, side)).convert(mode).save(tmp_path / f"a.{suffix}")
    maps = predict(tmp_path / f"a.{suffix}")
    assert maps.wcs is None and zb3d.agreement(maps, predict(rgb_image))["correlation"][0] > 0.8


def test_predict_orients_rgb_image_north_up(tmp_path):
    y, x = np.indices((120, 160))
    blob = 250 * np.exp(-((x - 79.5 + 6) ** 2 + (y - 59.5 + 12) ** 2) / 20)  # 3" east, 6" north
    Image.fromarray(blob.astype(np.uint8)).save(tmp_path / "blob.png")
    maps = predict(tmp_path / "blob.png", center=helpers.CENTER, pixel_scale=0.5 * u.arcsec)
    reprojected = maps.reproject((helpers.make_wcs((40, 30), 0.5), (40, 30)))
    east, north = helpers.compute_offsets(reprojected.wcs, reprojected.shape)
    weights = reprojected.image[..., 0]
    assert (np.average(east, weights=weights), np.average(north, weights=weights)) == pytest.approx(
        (3, 6), abs=0.05
    )


def test_averaged_prediction_is_rotation_equivariant_and_has_standard_deviation(rgb_image):
    maps, rotated = predict(rgb_image, average=True), predict(np.rot90(rgb_image), average=True)
    np.testing.assert_allclose(np.rot90(maps.spiral, -1), rotated.spiral, atol=0.04)
    assert 0 < maps.spiral_spread.max() < 0.3 and predict(rgb_image).spiral_spread is None


def test_bundled_default_threshold_survives_file_round_trip(galaxy, tmp_path):
    predict(galaxy.cutout).write(tmp_path / "map.fits")
    maps = zb3d.SegmentationMap.read(tmp_path / "map.fits")
    masks = maps.threshold()
    assert masks.meta["threshold"] == {
        "spiral": "max_fraction 0.38",
        "bar": "max_fraction 0.5",
        "ring": "max_fraction 0.5",
    }
    truth = galaxy.true_map(maps.grid).spiral > 0.5
    assert masks.spiral[truth].mean() > 0.8
    paper = maps.threshold(percentile=80)
    assert paper.levels["spiral"] == pytest.approx(np.percentile(maps.spiral[maps.spiral > 0], 80))
    from_memory = predict(galaxy.cutout, weights=zb3d.model.load_weights())
    for maps in (from_memory, galaxy.segmentation):
        assert maps.threshold().meta["threshold"]["spiral"] == "percentile 80"


def test_predict_flags_blank_and_incomplete_real_cutouts(data):
    blank = predict(data / "legacy" / "blank_sky.fits")
    assert blank.meta["flags"][0] == "no_galaxy" and not blank.spiral.any() and not blank.bar.any()
    assert "missing_band" in predict(data / "legacy" / "missing_bands.fits").meta["flags"]
    assert predict(data / "legacy" / "spiral_b.fits").spiral.max() > 0.4


@pytest.mark.parametrize("readers", [[], ["--readers", "1"]], ids=["threads", "processes"])
def test_predict_command_writes_resumes_and_reports_errors(sample, tmp_path, capsys, readers):
    (tmp_path / "bad.jpg").write_text("no")
    command = [
        "predict",
        str(sample / "cutouts"),
        str(tmp_path / "bad.jpg"),
        "-o",
        str(tmp_path / "maps"),
        *readers,
    ]
    assert main([*command, "--gallery", str(tmp_path / "all.png")]) == 1
    assert "bad.jpg: not a FITS" in capsys.readouterr().err and (tmp_path / "all.png").exists()
    written = zb3d.SegmentationMap.read(tmp_path / "maps" / "sim_0003.fits")
    np.testing.assert_array_equal(
        written.spiral, predict(sample / "cutouts" / "sim_0003.fits").spiral
    )
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err
    (tmp_path / "maps" / "sim_0003.fits").unlink()
    assert main([*command, "--resume"]) == 1 and "Wrote 1 of 2 maps" in capsys.readouterr().out
    assert (
        main(["predict", str(sample / "cutouts"), "-o", str(sample / "cutouts"), "--overwrite"])
        == 1
    )
    assert "would be replaced" in capsys.readouterr().err


@pytest.mark.usefixtures("skip_figures")
def test_analyze_command_uses_center_option(galaxy, tmp_path):
    galaxy.write_cutout(tmp_path / "cutout.fits")
    ra, dec = galaxy.truth.ra, galaxy.truth.dec + 1 / 3600
    options = ["--cutout", str(tmp_path / "cutout.fits"), "--center", str(ra), str(dec)]
    assert main(["analyze", *options, "-o", str(tmp_path / "out")]) == 0
    disk = QTable.read(tmp_path / "out" / "color_profile.ecsv").meta["disk"]
    maps = zb3d.SegmentationMap.read(tmp_path / "out" / "map.fits")
    assert [disk["dec"], maps.grid.center[1]] == pytest.approx([dec, dec], abs=1e-6)


def test_analyze_and_batch_predict_missing_maps(sample, tmp_path):
    assert (
        main(
            ["analyze", "--cutout", str(sample / "cutouts" / "sim_0001.fits"), "-o", str(tmp_path)]
        )
        == 0
    )
    assert (tmp_path / "map.fits").exists() and (tmp_path / "color_profile.ecsv").exists()
    counts = zb3d.survey.batch(
        None, tmp_path / "out", cutouts=sample / "cutouts", workers=1, progress=False
    )
    assert counts == {"ok": 6}


@pytest.mark.parametrize(
    "name", ["dss/m51.fits", "kpno/M51.fits", "herschel/ngc5194_spire250_gauss21.fits"]
)
def test_galaxy_measures_two_arms_in_m51(data, name):
    arms = zb3d.Galaxy.read(cutout=data / "other_surveys" / name).arms
    assert (arms.n_arms, arms.winding) == (2, "S") and "irregular" not in arms.flags
    assert (abs(arms.arms["azimuth_end"] - arms.arms["azimuth_start"]).value > 270).all()


def test_alignment_of_smooth_galaxy_with_its_predicted_map_is_not_mismatch(data):
    rgb = np.asarray(Image.open(data / "gz_desi" / "295668_5869.jpg"))
    cutout = zb3d.Cutout.from_rgb(rgb[::-1], helpers.make_wcs((424, 424), 0.262))
    assert zb3d.check_alignment(zb3d.predict(cutout), cutout).status != "mismatch"


@pytest.fixture
def weights_path(tmp_path):
    """Weights whose digest differs from that of the bundled model."""
    network = zb3d.model.load_weights()
    next(network.parameters()).data *= 0.5
    zb3d.model.save_weights(network, tmp_path / "other.safetensors")
    return tmp_path / "other.safetensors"


def test_predict_command_rejects_other_model_or_options_in_one_directory(
    sample, tmp_path, weights_path, capsys
):
    first, second = (str(sample / "cutouts" / f"sim_000{index}.fits") for index in (0, 1))
    command, other_weights = ["predict", "-o", str(tmp_path)], ["--weights", str(weights_path)]
    assert main([*command, first, "--zoom", "0.7"]) == 0
    for options, name in (
        ([first, second, "--resume"], "zoom"),
        ([first, second, "--resume", "--zoom", "0.7", "--average"], "average"),
        ([first, second, "--resume", "--zoom", "0.7", *other_weights], "model"),
        ([second, *other_weights], "model"),
    ):
        assert main([*command, *options]) == 1 and f"({name} was" in capsys.readouterr().err
    assert main([*command, first, second, "--resume", "--zoom", "0.7"]) == 0
    assert main([*command, first, second, "--overwrite", *other_weights]) == 0


def test_report_has_notice_when_batch_weights_have_changed(sample, tmp_path, weights_path):
    options = {"workers": 1, "progress": False}
    cutout, output = sample / "cutouts" / "sim_0001.fits", tmp_path / "out"
    weights = shutil.copy(zb3d.model.BUNDLED, tmp_path / "weights.safetensors")
    assert zb3d.survey.batch(None, output, cutouts=cutout, weights=weights, **options) == {"ok": 1}
    zb3d.survey.report(output, tmp_path / "unchanged", **options)
    shutil.copy(weights_path, weights)
    with pytest.warns(Zb3dWarning, match="the batch's model was"):
        page = zb3d.survey.report(output, tmp_path / "changed", **options)
    assert "no masks are shown" in page.read_text("utf-8")
