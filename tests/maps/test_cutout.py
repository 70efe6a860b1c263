"""Reading, calibration, colours and RGB images of cutouts."""

import helpers
import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

from zb3d import Cutout, region_statistics
from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.imaging.rgb import stretch_to_rgb


def write_cutout(path, bands="grz", size=8, scale=0.262, extras=()):
    planes = np.arange(1, len(bands) + 1, dtype=np.float32)[:, None, None] * np.ones(
        (size, size), np.float32
    )
    cards = {"SURVEY": "LegacySurvey", "BANDS": bands, "IMAGETYP": "IMAGE"}
    primary = fits.PrimaryHDU(planes, helpers.make_header((size, size), scale, **cards))
    extensions = [fits.ImageHDU(values, fits.Header({"IMAGETYP": kind})) for kind, values in extras]
    fits.HDUList([primary, *extensions]).writeto(path)
    return path


def test_read_selects_griz_planes_by_name(tmp_path):
    cutout = Cutout.read(write_cutout(tmp_path / "c.fits", "griz"))
    assert cutout["z"].data[0, 0] == 4
    np.testing.assert_array_equal(
        cutout.rgb(), stretch_to_rgb(np.ones((3, 8, 8)) * [[[4]], [[2]], [[1]]])
    )
    with pytest.raises(KeyError, match=r"c\.fits has no band 'y'"):
        cutout["y"]


@pytest.mark.parametrize("bands", ["grz", "r"])
def test_rgb_of_window_equals_slice_of_full_image(galaxy, bands):
    cutout = Cutout({band: galaxy.cutout.flux(band) for band in bands})
    window = np.s_[20:70, 30:60]
    np.testing.assert_array_equal(cutout.rgb(window=window), cutout.rgb()[window])
    with pytest.raises(ValueError, match=r"square.*\(50, 30\)"):
        cutout.rgb(64, window=window)


def test_cutout_built_from_its_bands_has_same_grid_and_color(galaxy):
    rebuilt = Cutout(dict(galaxy.cutout))
    assert list(rebuilt) == ["g", "r", "z"] and rebuilt.grid.is_equivalent(galaxy.cutout.grid)
    np.testing.assert_array_equal(rebuilt.color().filled(), galaxy.cutout.color().filled())


def test_read_applies_invvar_and_maskbits(tmp_path):
    ivar, maskbits = np.full((3, 8, 8), 4, np.float32), np.zeros((8, 8), np.int16)
    ivar[0, 0, 0], maskbits[1, 1], maskbits[2, 2] = 0, 1 << 3, 1 << 12
    cutout = Cutout.read(
        write_cutout(tmp_path / "c.fits", extras=[("INVVAR", ivar), ("MASKBITS", maskbits)])
    )
    assert np.argwhere(cutout["g"].mask).tolist() == [[0, 0]]
    assert np.argwhere(cutout["r"].mask).tolist() == [[1, 1]]
    assert cutout.color().error[4, 4] == pytest.approx(1.0857 * np.hypot(0.5, 0.25), rel=1e-3)


def test_sum_of_resampled_band_is_scaled_by_pixel_area(tmp_path):
    cutout = Cutout.read(write_cutout(tmp_path / "c.fits", scale=0.524))
    assert region_statistics(cutout["g"], None, statistic="sum")["value"][0].value == pytest.approx(
        256
    )


def test_rgb_equals_galaxy_zoo_image(data):
    expected = np.asarray(Image.open(data / "legacy" / "ring_official.png").convert("RGB"))
    np.testing.assert_array_equal(
        Cutout.read(data / "legacy" / "ring.fits").rgb(424)[::-1], expected
    )


def test_from_rgb_recovers_median_color(galaxy):
    colors = [
        cutout.color().filled() for cutout in (galaxy.cutout, Cutout.from_rgb(galaxy.cutout.rgb()))
    ]
    assert abs(np.nanmedian((colors[0] - colors[1])[galaxy.disk.contains(galaxy.cutout)])) < 0.005


def test_read_flags_background_offset_and_subtract_sky_removes_it(galaxy, tmp_path):
    planes = np.array([galaxy.cutout.flux(band) + 0.05 for band in "grz"])
    fits.writeto(tmp_path / "sky.fits", planes, galaxy.cutout.wcs.to_header())
    with pytest.warns(Zb3dWarning, match="non-zero background"):
        raw = Cutout.read(tmp_path / "sky.fits", bands="grz", clean=False)
    assert "sky_offset" in region_statistics(raw["g"], None).meta["flags"]
    subtracted = Cutout.read(tmp_path / "sky.fits", bands="grz", subtract_sky=True)
    np.testing.assert_allclose(subtracted.flux("g"), galaxy.cutout.flux("g"), atol=3e-4)


def test_read_warns_at_service_size_cap(tmp_path):
    with pytest.warns(Zb3dWarning, match="caps"):
        Cutout.read(write_cutout(tmp_path / "c.fits", size=512))


def test_read_rejects_truncated_file_and_accepts_missing_bands(data):
    with pytest.raises(FormatError, match=r"truncated\.fits: truncated"):
        Cutout.read(data / "legacy" / "truncated.fits")
    assert Cutout.read(data / "legacy" / "missing_bands.fits")["g"].mask.mean() > 0.7
    assert Cutout.read(data / "legacy" / "single_band.fits").rgb().shape == (229, 229, 3)


def test_color_is_corrected_for_ebv():
    bands = {"g": np.ones((2, 2)), "r": np.ones((2, 2))}
    assert Cutout(bands, ebv=0.1).color().data[0, 0] == pytest.approx(-0.1049, abs=1e-4)
