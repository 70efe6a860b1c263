"""The geometry is independent of an image's orientation, flux unit, background and pixel size."""

import itertools

import numpy as np
import pytest
import skies
from PIL import Image

import zb3d
from zb3d.imaging.extent import find_galaxy, measure_extent
from zb3d.imaging.orientation import Orientation
from zb3d.imaging.preprocessing import Band, PreprocessingOptions, preprocess_bands

SHAPE = (201, 230)
ORIENTATIONS = [Orientation(SHAPE, *flags) for flags in itertools.product((False, True), repeat=3)]


@pytest.fixture(scope="module")
def image():
    rng, disk = np.random.default_rng(3), skies.Disk(length=3, arms=0.4, bar=4, bulge=0.1)
    flux = disk.render_flux()
    flux += flux.sum() * disk.render_clumps(rng, 30, 0.1)
    planes = skies.observe_bands([flux, flux], rng, points=skies.sample_stars(rng, 256, 4))
    return planes[1, 25:226, 10:240]


def get_center(image):
    return (image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2


def preprocess_image(image):
    options = PreprocessingOptions("r")
    return preprocess_bands({"r": Band(image)}, get_center(image), options)


def build_full_mask(result, shape):
    mask = np.zeros(shape, bool)
    mask[result.window] = result.contaminant_mask
    return mask


def resize_image(image, factor):
    size = round(factor * image.shape[1]), round(factor * image.shape[0])
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_orientation_transforms_image_point_and_window_consistently(orientation):
    pixels, window = np.arange(np.prod(SHAPE)).reshape(SHAPE), np.s_[3:9, 20:31]
    transformed = orientation.transform_image(pixels)
    x, y = orientation.transform_point((7, 2))
    assert transformed[y, x] == pixels[2, 7]
    assert transformed[orientation.transform_window(window)].sum() == pixels[window].sum()
    np.testing.assert_array_equal(orientation.build_inverse().transform_image(transformed), pixels)


@pytest.mark.parametrize("orientation", ORIENTATIONS[1:])
def test_preprocessing_is_equivariant_under_flips_and_quarter_turns(image, orientation):
    transformed = orientation.transform_image(image)
    original, result = preprocess_image(image), preprocess_image(transformed)
    center, ellipse, *radii, _ = original.geometry
    assert result.geometry.center == pytest.approx(orientation.transform_point(center))
    elongation = orientation.transform_elongation(ellipse.elongation)
    assert result.geometry.ellipse == pytest.approx((elongation, ellipse.error))
    assert [result.geometry.r50, result.geometry.r90] == pytest.approx(radii)
    expected_mask = orientation.transform_image(build_full_mask(original, SHAPE))
    assert expected_mask.any()
    np.testing.assert_array_equal(build_full_mask(result, transformed.shape), expected_mask)


@pytest.mark.parametrize("orientation", ORIENTATIONS[1:])
def test_extent_is_equivariant_under_flips_and_quarter_turns(image, orientation):
    transformed = orientation.transform_image(image)
    original, result = (find_galaxy(i, get_center(i), fixed=False) for i in (image, transformed))
    assert result.center == pytest.approx(orientation.transform_point(original.center))
    assert result[1:] == pytest.approx(original[1:])


def test_geometry_is_independent_of_flux_unit_and_background(image):
    expected, result = (preprocess_image(i).geometry for i in (image, 1000 * image + 1000))
    assert result.ellipse == pytest.approx(expected.ellipse, abs=0.002)
    assert result.r90 == pytest.approx(expected.r90, rel=0.005)


@pytest.mark.parametrize(("unit", "pedestal"), [(1e-60, 0), (1e60, 0), (1, 1e8)])
def test_float64_image_beyond_float32_range_gives_same_geometry(image, unit, pedestal):
    expected, result = map(preprocess_image, (image, unit * image.astype(float) + pedestal))
    assert result.geometry.center == pytest.approx(expected.geometry.center, abs=0.001)
    assert result.geometry.ellipse == pytest.approx(expected.geometry.ellipse, abs=0.001)
    assert result.geometry.r90 == pytest.approx(expected.geometry.r90, rel=0.001)


@pytest.mark.parametrize("factor", [0.5, 1.5, 3])
def test_geometry_is_independent_of_pixel_size(data, factor):
    flux = zb3d.Cutout.read(data / "legacy" / "spiral_a.fits").luminance().filled()
    expected, result = (preprocess_image(i).geometry for i in (flux, resize_image(flux, factor)))
    assert result.ellipse.elongation == pytest.approx(expected.ellipse.elongation, abs=0.05)
    assert result.r90 / factor == pytest.approx(expected.r90, rel=0.04)


def test_stretched_extent_is_continuous_in_pixel_size(image):
    stretched, factors = np.arcsinh(image / 0.014), np.linspace(0.7, 1.4, 12)
    resized = [resize_image(stretched, factor) for factor in factors]
    radii = [measure_extent(i, get_center(i), stretched=True).radius for i in resized] / factors
    assert radii.max() < 1.07 * radii.min()
