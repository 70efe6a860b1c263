"""JPEG and PNG cutouts in `Galaxy.read`, ``zb3d analyze`` and ``zb3d batch``."""

import shutil

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table
from PIL import Image

import zb3d
from zb3d import survey
from zb3d.cli import main
from zb3d.exceptions import AlignmentError, NoWCSError

pytest.importorskip("torch")

GALAXY_IDS = ("first", "second")


@pytest.fixture(scope="module")
def simulated():
    options = {"n_arms": 2, "bar_length": 9, "scale_length": 4, "axis_ratio": 0.8}
    return {
        name: zb3d.simulate.galaxy(4 + index, **options) for index, name in enumerate(GALAXY_IDS)
    }


@pytest.fixture(scope="module")
def directory(simulated, tmp_path_factory):
    """One directory with each galaxy's JPEG and line maps, and a catalogue."""
    directory, rows = tmp_path_factory.mktemp("rgb"), []
    for name, galaxy in simulated.items():
        Image.fromarray(galaxy.cutout.rgb()[::-1]).save(directory / f"{name}.jpg", quality=95)
        lines = [
            fits.ImageHDU(galaxy.ifu[line].filled(), galaxy.ifu.grid.to_header(), name=line)
            for line in ("Hbeta", "Halpha")
        ]
        fits.HDUList([fits.PrimaryHDU(), *lines]).writeto(directory / f"{name}.fits")
        rows.append((name, *galaxy.cutout.grid.center, galaxy.cutout.grid.scale))
    Table(rows=rows, names=("id", "ra", "dec", "pixel_scale")).write(directory / "catalog.csv")
    return directory


def read_with_wcs(directory, simulated, **options):
    grid = simulated["first"].cutout.grid
    return zb3d.Galaxy.read(
        cutout=directory / "first.jpg",
        disk={"ra": grid.center[0], "dec": grid.center[1]},
        pixel_scale=grid.scale * u.arcsec,
        **options,
    )


def test_lengths_are_in_image_pixels_without_pixel_scale(directory, simulated):
    in_pixels = zb3d.Galaxy.read(cutout=directory / "first.jpg")
    in_arcsec, scale = read_with_wcs(directory, simulated), simulated["first"].cutout.grid.scale
    assert in_pixels.id == "first" and in_pixels.disk.r90.unit == u.pix
    assert in_pixels.disk.r90.value * scale == pytest.approx(in_arcsec.disk.r90.value, rel=0.01)
    assert in_pixels.bar.length.value * scale == pytest.approx(in_arcsec.bar.length.value, rel=0.01)
    assert in_arcsec.disk.r90.value == pytest.approx(simulated["first"].disk.r90.value, rel=0.15)


def test_analyze_holds_disk_shape_without_pixel_scale(directory, tmp_path):
    shape = ["--pa", "30", "--axis-ratio", "0.7"]
    image = str(directory / "first.jpg")
    assert main(["analyze", "--cutout", image, *shape, "-o", str(tmp_path)]) == 0
    (row,) = Table.read(tmp_path / "summary.ecsv")
    assert (row["position_angle"], row["axis_ratio"]) == (30, 0.7)
    assert row.table["r90"].unit == u.pix


def test_stored_map_gives_the_same_lengths_as_prediction(directory):
    image = directory / "first.jpg"
    expected = zb3d.Galaxy.read(cutout=image).bar.length
    assert zb3d.Galaxy.read(zb3d.predict(image), cutout=image).bar.length == expected
    assert zb3d.Galaxy.read(cutout=image).replace(id="copy").bar.length == expected
    with pytest.raises(AlignmentError, match="not predicted from this image"):
        zb3d.Galaxy.read(zb3d.predict(image), cutout=directory / "second.jpg")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pixel_scale": 0.26 * u.arcsec}, ValueError, "needs both a position"),
        ({"disk": {"r90": 10}}, NoWCSError, "first.jpg has no celestial WCS"),
        ({"disk": {"ra": 1, "dec": 2}, "pixel_scale": -1 * u.arcsec}, ValueError, "positive"),
    ],
)
def test_incomplete_geometry_is_rejected(directory, options, error, message):
    with pytest.raises(error, match=message):
        zb3d.Galaxy.read(cutout=directory / "first.jpg", **options)


def test_batch_matches_galaxy_and_report_renders_each_image(directory, simulated, tmp_path):
    arguments = ["--cutouts", str(directory), "--catalog", str(directory / "catalog.csv")]
    arguments += ["--maps", f"Halpha={directory}[HALPHA]", "--map-psf", "2.5", "--workers", "1"]
    assert main(["batch", *arguments, "--quiet", "-o", str(tmp_path / "results")]) == 0
    rows = survey.read_results(tmp_path / "results")
    assert list(rows["id"]) == list(GALAXY_IDS)
    halpha = zb3d.SkyMap.read(directory / "first.fits", "HALPHA", psf=2.5 * u.arcsec)
    expected = read_with_wcs(directory, simulated, maps={"Halpha": halpha}).measure()
    for column in ("Halpha_arm", "Halpha_arm_contrast_value"):
        assert rows[column][0] == pytest.approx(expected[column].value, rel=0.01)
    page = survey.report(tmp_path / "results", tmp_path / "report", workers=1, progress=False)
    assert len(list(page.parent.rglob("*.jpg"))) == len(GALAXY_IDS)


def test_batch_of_jpegs_without_catalog_is_in_pixels(directory, tmp_path):
    for name in GALAXY_IDS:
        shutil.copy(directory / f"{name}.jpg", tmp_path)
    archive = shutil.make_archive(tmp_path / "images", "zip", tmp_path, "first.jpg")
    options = {"measure": "bar", "workers": 1, "progress": False}
    counts = survey.batch(None, tmp_path / "rows", cutouts=[archive, tmp_path / "*.jpg"], **options)
    assert counts == {"bad_cutout": 1, "ok": 1}  # the first galaxy has two different files
    rows = survey.read_results(tmp_path / "rows")
    expected = zb3d.Galaxy.read(cutout=directory / "second.jpg").bar.length
    assert rows["bar_length"].quantity[0] == expected


def test_batch_prefers_fits_cutouts_to_previews(directory, simulated, tmp_path):
    simulated["first"].write_cutout(tmp_path / "first.fits")
    for name in ("first", "preview"):
        shutil.copy(directory / "first.jpg", tmp_path / f"{name}.jpg")
    messages = []
    options = {"workers": 1, "progress": False, "announce": messages.append}
    assert survey.batch(None, tmp_path / "rows", cutouts=tmp_path, **options) == {"ok": 1}
    assert np.isfinite(survey.read_results(tmp_path / "rows")["all_color"]).all()
    assert messages == ["Ignoring 2 JPEG or PNG files beside the FITS cutouts"]


def test_batch_requires_positions_with_pixel_scale(directory, tmp_path):
    with pytest.raises(ValueError, match="catalogue with each image's ra and dec"):
        survey.batch(None, tmp_path, cutouts=directory / "*.jpg", pixel_scale=1 * u.arcsec)


def test_analyze_reproduces_contrast_of_figure8_galaxy(data, tmp_path):
    stem = data / "manga_sample" / "1-248420"
    arguments = ["--cutout", f"{stem}.jpg", "--maps", f"Halpha={stem}.fits.gz[HALPHA]"]
    arguments += ["--pixel-scale", "0.2341", "--center", "241.82339", "41.40360"]
    assert main(["analyze", *arguments, "--map-psf", "2.5", "-o", str(tmp_path)]) == 0
    (row,) = Table.read(tmp_path / "summary.ecsv")
    assert row["Halpha_arm_contrast_value"] == pytest.approx(1.2, abs=0.2)
    assert (tmp_path / "figure8.png").exists()


def test_exclusions_of_supplied_map_are_kept_with_jpeg_cutout(directory, simulated):
    segmentation, grid = simulated["first"].segmentation, simulated["first"].cutout.grid
    excluded = np.zeros(segmentation.shape, bool)
    excluded[130:150, 130:150] = True
    galaxy = zb3d.Galaxy.read(
        segmentation.excluding(excluded),
        cutout=directory / "first.jpg",
        disk={"ra": grid.center[0], "dec": grid.center[1]},
        pixel_scale=grid.scale * u.arcsec,
    )
    expected_area = excluded.sum() * segmentation.grid.scale**2
    assert galaxy.masks.excluded.sum() * grid.scale**2 == pytest.approx(expected_area, rel=0.15)
