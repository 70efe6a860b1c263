import numpy as np
import pytest
from astropy.nddata import block_reduce
from scipy import ndimage

from zb3d.kernels.convolution import (
    average_blocks,
    correlate_separable,
    interpolate_smoothed,
    multiply_radial_gain,
    smooth_gaussian,
    subsample_smoothed,
)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("shape", [(23, 31), (2, 9, 5), (1, 1), (0, 4)])
@pytest.mark.parametrize(
    ("sigma", "order", "mode"),
    [(1, 0, "reflect"), ((0.8, 2.4), (1, 2), ("nearest", "wrap")), ((0, 1.5), 0, "mirror")],
)
def test_smooth_gaussian_matches_scipy(dtype, shape, sigma, order, mode):
    image = np.random.default_rng(0).normal(size=shape).astype(dtype)[..., ::-1]
    expected = ndimage.gaussian_filter(image, sigma, order, mode=mode, axes=(-2, -1))
    smoothed = smooth_gaussian(image, sigma, order, mode=mode)
    np.testing.assert_allclose(smoothed, expected, atol=1e-6, strict=True)


def test_smooth_gaussian_propagates_nan_and_is_exactly_flip_invariant():
    image = np.random.default_rng(0).normal(size=(20, 30)).astype(np.float32)
    image[4, 7], image[15, 25] = np.nan, np.inf
    smoothed = smooth_gaussian(image, 1, truncate=3)
    np.testing.assert_allclose(smoothed, ndimage.gaussian_filter(image, 1, truncate=3), atol=1e-6)
    flipped = smooth_gaussian(np.flip(image), 1, truncate=3)
    np.testing.assert_array_equal(np.flip(flipped), smoothed)


def test_correlate_separable_matches_scipy_with_asymmetric_weights():
    rng = np.random.default_rng(0)
    image, y_weights, x_weights = rng.normal(size=(2, 11, 8)), rng.random(5), rng.random(7)
    expected = ndimage.correlate(image, np.outer(y_weights, x_weights)[None])
    filtered = correlate_separable(image, y_weights, x_weights)
    np.testing.assert_allclose(filtered, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("shape", [(9, 14), (1, 1)])
def test_interpolate_smoothed_matches_scipy(dtype, shape):
    rng = np.random.default_rng(0)
    image, weights = rng.normal(size=shape).astype(dtype)[::-1], rng.random(5)
    points = np.append(rng.uniform(-2, 15, 200) + 1j * rng.uniform(-2, 10, 200), [0, 13 + 8j])
    smoothed = ndimage.correlate(image, np.outer(weights, weights))
    expected = ndimage.map_coordinates(smoothed, [points.imag, points.real], order=1, cval=np.nan)
    np.testing.assert_allclose(interpolate_smoothed(image, weights, points), expected, atol=1e-5)
    assert np.isnan(interpolate_smoothed(image, weights, np.array([np.nan, np.inf]))).all()
    assert np.isnan(interpolate_smoothed(image[:0], weights, points)).all()


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("shape", [(12, 7), (1, 1), (0, 3)])
def test_multiply_radial_gain_uses_nearest_wavenumber(dtype, shape):
    spectrum, gains = np.full(shape, 2, dtype), np.linspace(0, np.sqrt(2), 500)
    multiply_radial_gain(spectrum, gains)
    y, x = np.indices(shape)
    np.testing.assert_allclose(
        spectrum / 2, np.hypot(y / shape[0], x / shape[1]), atol=gains[1] / 2
    )


def test_filters_reject_invalid_parameters():
    image = np.ones((4, 4))
    with pytest.raises(ValueError, match="sigma must be"):
        smooth_gaussian(image, np.nan)
    with pytest.raises(ValueError, match="mode must be"):
        smooth_gaussian(image, 1, mode="constant")
    with pytest.raises(ValueError, match="odd numbers of weights"):
        correlate_separable(image, np.ones(2), np.ones(3))
    with pytest.raises(ValueError, match="size must be"):
        average_blocks(image, 0)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("size", [1, 2, 3, 13])
def test_average_blocks_matches_astropy(dtype, size):
    image = np.random.default_rng(0).normal(size=(31, 20)).astype(dtype).T
    image[5, 5] = np.nan
    expected = block_reduce(image, size, np.mean)
    np.testing.assert_allclose(average_blocks(image, size), expected, atol=1e-6, strict=True)


def test_average_blocks_is_empty_if_block_exceeds_image():
    assert average_blocks(np.ones((3, 9)), 4).shape == (0, 2)


@pytest.mark.parametrize("dtype", [np.float32, float, int])
@pytest.mark.parametrize(("shape", "step"), [((9, 14), 3), ((8, 5), 1), ((1, 1), 6), ((0, 4), 2)])
def test_subsample_smoothed_matches_scipy(dtype, shape, step):
    rng = np.random.default_rng(0)
    image, weights = rng.normal(0, 9, shape).astype(dtype)[::-1].T, rng.random(5)
    expected = ndimage.correlate(image.astype(float), np.outer(weights, weights))[::step, ::step]
    np.testing.assert_allclose(subsample_smoothed(image, weights, step), expected, atol=1e-4)
    transposed = subsample_smoothed(image.T, weights, step)
    np.testing.assert_allclose(transposed, expected.T, atol=1e-4)
    with pytest.raises(ValueError, match="positive step, got 5 and 0"):
        subsample_smoothed(image, weights, 0)


def test_interpolate_smoothed_fills_missing_pixels():
    image, weights, points = np.full((6, 6), 2.0), np.full(5, 0.2), np.array([2.5 + 3j])
    image[3, 3] = np.nan
    assert np.isnan(interpolate_smoothed(image, weights, points)).all()
    assert interpolate_smoothed(image, weights, points, 27) == pytest.approx([3])
