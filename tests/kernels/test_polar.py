import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.polar import build_unit_ellipse, compute_quantiles, interpolate_image, sample_rays


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_interpolate_image_matches_scipy(dtype):
    rng = np.random.default_rng(0)
    image = rng.normal(size=(9, 14)).astype(dtype)[::-1]
    points = np.append(rng.uniform(-2, 15, 500) + 1j * rng.uniform(-2, 10, 500), [0, 13 + 8j])
    expected = ndimage.map_coordinates(image, [points.imag, points.real], order=1, cval=np.nan)
    np.testing.assert_allclose(interpolate_image(image, points), expected, atol=1e-6)


@pytest.mark.parametrize("decimals", [0, 6])
def test_compute_quantiles_matches_numpy_with_ties_and_nan(decimals):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(3, 20, 37)).round(decimals)
    samples[rng.random(samples.shape) < 0.3] = np.nan
    probabilities = (0.5, 0, 0.16, 1)
    expected = np.nanquantile(samples, probabilities, axis=-1, method="nearest")
    np.testing.assert_array_equal(compute_quantiles(samples, probabilities), expected)


def test_compute_quantiles_is_nan_without_finite_values():
    assert np.isnan(compute_quantiles(np.full(4, np.nan), 0.5))


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("length", [1, 2, 3, 17, 48, 64, 100, 129, 401, 5000])
def test_compute_quantiles_matches_numpy_for_any_length_and_order(dtype, length):
    samples = np.random.default_rng(length).normal(size=(length, 70)).astype(dtype).T
    samples[0], samples[1], samples[2] = 1, np.sort(samples[1]), np.sort(samples[2])[::-1]
    samples[3, ::2], samples[4, ::3], samples[5, 1::2] = np.inf, -np.inf, np.nan
    samples[6] = samples[6].round()
    probabilities = (0.023, 0.5, 1, 0.3, 0)
    expected = np.nanquantile(samples, probabilities, axis=-1, method="nearest")
    result = compute_quantiles(samples, probabilities)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("shape", [(0, 5), (20, 0), (0,)])
def test_compute_quantiles_accepts_empty_arrays(dtype, shape):
    result = compute_quantiles(np.empty(shape, dtype), (0.5, np.nan))
    assert result.shape == (2, *shape[:-1]) and np.isnan(result).all()


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("shape", [(9, 14), (2, 2), (1, 14), (1, 1)])
@pytest.mark.parametrize("step", [1, -1])
def test_sample_rays_matches_scipy_up_to_the_edges(dtype, shape, step):
    image = np.random.default_rng(0).normal(size=shape).astype(dtype)[:, ::step]
    directions, radii = np.array([1, 1j, -1, 0.6 + 0.8j]), np.arange(0, 16, 0.25)
    points = np.outer(radii, directions)
    expected = ndimage.map_coordinates(image, [points.imag, points.real], order=1, cval=np.nan)
    np.testing.assert_allclose(sample_rays(image, 0, directions, radii), expected, atol=1e-6)


@pytest.mark.parametrize("center", [np.nan, np.inf, -1e30, 1e30j])
@pytest.mark.parametrize("shape", [(5, 5), (0, 0)])
def test_sample_rays_is_nan_at_invalid_positions(center, shape):
    samples = sample_rays(np.ones(shape, np.float32), center, np.array([1, 1j]), np.arange(3))
    assert samples.shape == (3, 2) and np.isnan(samples).all()


def test_build_unit_ellipse_compresses_the_minor_axis():
    major_axis, elongation = np.exp(0.3j), np.log(2) * np.exp(0.6j)
    directions = major_axis * np.array([1, 1j])
    assert build_unit_ellipse(elongation, directions) == pytest.approx(directions * [1, 0.5])
    assert build_unit_ellipse(0, directions) == pytest.approx(directions)
