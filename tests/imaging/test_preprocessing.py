import dataclasses

import numpy as np
import pytest
import skies
from PIL import Image

import zb3d
from zb3d.exceptions import MeasurementError
from zb3d.imaging.preprocessing import Band, PreprocessingOptions, preprocess_bands
from zb3d.imaging.rgb import approximate_flux

OPTIONS = PreprocessingOptions(reference_band="r")


@pytest.fixture
def bands(galaxy):
    return {name: Band(band.filled().copy()) for name, band in galaxy.cutout.items()}


def test_preprocess_bands_preserves_inputs_and_returns_frozen_result(galaxy, bands):
    result = preprocess_bands(bands, galaxy.cutout.grid.center_pixel, OPTIONS)
    for name, band in bands.items():
        assert result.bands[name].background.noise.sigma > 0
        assert band.image.flags.writeable and not result.bands[name].band.image.flags.writeable
        np.testing.assert_array_equal(band.image, galaxy.cutout[name].filled())
    assert not result.contaminant_mask.flags.writeable
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.geometry = None


def test_preprocess_bands_rejects_center_outside_image(bands):
    with pytest.raises(MeasurementError, match=r"center=\(-5\.0, 3\.0\) must be inside the image"):
        preprocess_bands(bands, (-5, 3), OPTIONS)


def preprocess_image(image):
    return preprocess_bands({"r": Band(image)}, ((len(image) - 1) / 2,) * 2, OPTIONS)


def observe_flux(flux, **options):
    return skies.observe_bands([flux, flux], np.random.default_rng(0), **options)[1]


def assert_matches_default_disk(geometry):
    assert geometry.r90 * skies.PIXEL_SCALE == pytest.approx(15.3, rel=0.05)
    assert np.exp(-abs(geometry.ellipse.elongation)) == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(("radius", "noise"), [(102, 1e-5), (102, 0.01), (80, 1e-5)])
def test_uniform_disk_has_zero_background_and_no_mask(radius, noise):
    is_disk = np.hypot(*np.indices((224, 224)) - 111.5) < radius
    result = preprocess_image(is_disk + np.random.default_rng(0).normal(0, noise, is_disk.shape))
    assert abs(result.bands["r"].background.level) < noise / 10
    assert result.geometry.center == pytest.approx((111.5, 111.5), abs=0.1)
    assert not result.contaminant_mask.any()


@pytest.mark.parametrize(("flux_ratio", "fwhm"), [(0.5, 1.2), (2, 1.2), (10, 1.2), (5, 0.7)])
def test_geometry_is_unbiased_by_nuclear_point_source(flux_ratio, fwhm):
    flux = skies.Disk().render_flux()
    points = [(127.5, 127.5, flux_ratio * flux.sum(), 0)]
    result = preprocess_image(observe_flux(flux, points=points, seeing=(fwhm, fwhm)))
    assert_matches_default_disk(result.geometry)
    assert not result.contaminant_mask.any()


@pytest.mark.parametrize("bulge_height", [0, 1])
def test_edge_on_disk_is_not_masked(bulge_height):
    y, x = np.indices((256, 256)) - 127.5
    major, minor = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
    disk = np.exp(-np.hypot(major, 3) / 18) / np.cosh(minor / 3) ** 2
    result = preprocess_image(observe_flux(disk + bulge_height * np.exp(-np.hypot(x, y) / 3)))
    assert not result.contaminant_mask.any() and result.geometry.r90 > 48


@pytest.mark.parametrize(
    ("separation", "flux_ratio", "scale_length", "is_blended"),
    [(40, 1, 12, True), (30, 0.7, 12, True), (40, 0.5, 8, True), (60, 0.3, 8, False)],
)
def test_geometry_is_unbiased_by_companion(separation, flux_ratio, scale_length, is_blended):
    flux, (y, x) = skies.Disk().render_flux(), np.indices((256, 256)) - 127.5
    companion = np.exp(-np.hypot(x - separation, y) / scale_length)
    companion *= flux_ratio * flux.sum() / companion.sum()
    geometry = preprocess_image(observe_flux(flux + companion)).geometry
    assert_matches_default_disk(geometry)
    assert ("blended" in geometry.flags) == is_blended


@pytest.mark.parametrize(("half_size", "is_truncated"), [(25, True), (38, True), (70, False)])
def test_truncated_flag_is_set_only_if_image_cuts_disk(half_size, is_truncated):
    window = slice(128 - half_size, 128 + half_size)  # R90 is 58 pixels
    image = observe_flux(skies.Disk().render_flux())[window, window]
    assert ("truncated" in preprocess_image(image).geometry.flags) == is_truncated


def test_disk_with_margin_of_sky_is_not_truncated(data):
    assert not zb3d.Disk.measure(zb3d.Cutout.read(data / "legacy" / "spiral_b.fits")).flags


def test_far_side_of_lopsided_galaxy_is_not_masked(data):
    rgb = np.asarray(Image.open(next(data.glob("decals_disks/J234803.6*"))).convert("RGB"))
    result = preprocess_image(approximate_flux(rgb))
    mask = np.zeros(rgb.shape[:2], bool)
    mask[result.window] = result.contaminant_mask
    assert mask[150:230, 175:265].mean() < 0.02 and not result.geometry.flags


@pytest.mark.parametrize(
    ("bulge_radius", "has_stars", "max_value"),
    [(2, True, np.inf), (2, False, np.inf), (2, False, 0.5)],
)
def test_compact_bulge_is_not_subtracted(bulge_radius, has_stars, max_value):
    disk = skies.Disk().render_flux()
    bulge = np.exp(-np.hypot(*np.indices(disk.shape) - 127.5) / bulge_radius)
    flux = disk + bulge * disk.sum() / bulge.sum() / 2
    points = [(x, 30, 0.02 * disk.sum(), 0) for x in (30, 220)] * has_stars
    image = observe_flux(flux, points=points)
    image = np.minimum(image, max_value * image.max())
    # The disk's R50 is 25 pixels.
    assert preprocess_image(image).geometry.r50 < 20


def test_point_source_as_narrow_as_stars_is_subtracted():
    flux = skies.Disk().render_flux()
    points = [(x, 30, 0.02 * flux.sum(), 0) for x in (30, 220)]
    image = observe_flux(flux, points=[(127.5, 127.5, 0.5 * flux.sum(), 0), *points])
    assert_matches_default_disk(preprocess_image(image).geometry)


def test_masked_pixels_equal_nan_pixels(galaxy, bands):
    mask = np.zeros(galaxy.cutout.shape, bool)
    mask[:20, 30:90] = True
    masked = {name: Band(np.where(mask, 1e6, b.image), mask=mask) for name, b in bands.items()}
    filled = {name: Band(np.where(mask, np.nan, band.image)) for name, band in bands.items()}
    actual, expected = (
        preprocess_bands(arguments, galaxy.cutout.grid.center_pixel, OPTIONS)
        for arguments in (masked, filled)
    )
    assert actual.geometry == expected.geometry
    assert actual.bands["g"].background == expected.bands["g"].background
