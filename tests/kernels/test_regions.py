import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.regions import find_constant_squares, find_nearest_valid, sum_aperture


@pytest.mark.parametrize("shape", [(31, 44), (1, 20), (20, 1)])
@pytest.mark.parametrize("missing_fraction", [0, 0.3, 0.97, 1])
def test_find_nearest_valid_matches_distance_transform(shape, missing_fraction):
    missing = (np.random.default_rng(0).random(shape) < missing_fraction)[::-1]
    missing[-1, 0] = False
    rows, columns = np.unravel_index(find_nearest_valid(missing), shape)
    y, x = np.nonzero(missing)
    assert not missing[rows, columns].any()
    expected = ndimage.distance_transform_edt(missing)[missing]
    np.testing.assert_allclose(np.hypot(rows - y, columns - x), expected)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (3, 4)])
def test_find_nearest_valid_requires_valid_pixel(shape):
    with pytest.raises(ValueError, match="must have a valid pixel"):
        find_nearest_valid(np.ones(shape, bool))


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("shape", [(40, 55), (3, 30), (1, 1), (0, 0)])
@pytest.mark.parametrize("radius", [0, 2, 7])
def test_find_constant_squares_matches_rank_filters(dtype, shape, radius):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 5)
    image, size = np.sign(noise).astype(dtype)[:, ::-1], 2 * radius + 1
    expected = ndimage.maximum_filter(image, size) == ndimage.minimum_filter(image, size)
    np.testing.assert_array_equal(find_constant_squares(image, radius), expected)


def test_find_constant_squares_excludes_nan():
    assert not find_constant_squares(np.full((9, 9), np.nan), 2).any()


def test_sum_aperture_matches_numpy():
    image, radius = np.random.default_rng(0).random((2, 12, 30), np.float32)[:, ::2, ::-3]
    radius[0, 0] = image[0, 0] = np.nan
    assert sum_aperture(image, radius, 0.4) == pytest.approx(image[radius < 0.4].sum())
    assert sum_aperture(image[:0], radius[:0], 0.4) == 0
    with pytest.raises(ValueError, match="radius must have shape"):
        sum_aperture(image, radius.T, 0.4)
