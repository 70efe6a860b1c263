import numpy as np
import pytest

from zb3d.kernels.convolution import average_blocks
from zb3d.kernels.pixels import (
    copy_contiguous,
    divide_by_coverage,
    fill_masked_pixels,
    has_nan,
    mask_blocks,
    mask_pixels,
    mask_samples,
    split_finite_pixels,
)
from zb3d.kernels.polar import interpolate_image

IMAGE = np.random.default_rng(0).normal(size=(20, 35)).astype(np.float32)
VIEWS = [IMAGE, IMAGE.T, IMAGE[::-1, ::-2], IMAGE[:1, :1], IMAGE[:0].T, IMAGE.astype(float).T]


@pytest.mark.parametrize("image", VIEWS)
def test_copy_contiguous_matches_numpy(image):
    result = copy_contiguous(image)
    assert result.flags.c_contiguous and not np.shares_memory(result, image)
    np.testing.assert_array_equal(result, image, strict=True)


@pytest.mark.parametrize("image", VIEWS)
def test_mask_pixels_matches_numpy(image):
    np.testing.assert_array_equal(mask_pixels(image, image > 0), np.where(image > 0, np.nan, image))


def test_fill_masked_pixels_fills_only_within_radius():
    image, radius = mask_pixels(IMAGE, IMAGE > 0), np.abs(IMAGE)
    fill_masked_pixels(image.T, -IMAGE.T, radius.T, 1)
    np.testing.assert_array_equal(image, np.where(IMAGE >= 1, np.nan, -radius))


def test_normalized_convolution_planes_exclude_nonfinite_pixels():
    planes = split_finite_pixels(np.array([[2, np.nan, np.inf, -np.inf]], np.float32))
    assert planes.tolist() == [[[2, 0, 0, 0]], [[1, 0, 0, 0]]]
    planes[1] = 0.5, 0.4, 0.2, 0
    np.testing.assert_array_equal(divide_by_coverage(planes, 0.3), [[4, 0, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (mask_pixels, (IMAGE, IMAGE.T > 0)),
        (mask_blocks, (IMAGE, IMAGE > 0, 2)),
        (mask_blocks, (IMAGE, IMAGE > 0, 0)),
        (mask_samples, (IMAGE, IMAGE.T, IMAGE > 0)),
        (fill_masked_pixels, (IMAGE.copy(), IMAGE, IMAGE[1:], 1)),
        (divide_by_coverage, (IMAGE[None].copy(), 0.3)),
    ],
)
def test_mismatched_shapes_are_rejected(function, arguments):
    with pytest.raises(ValueError, match="shape"):
        function(*arguments)


@pytest.mark.parametrize("image", VIEWS)
@pytest.mark.parametrize("size", [1, 2, 3])
def test_mask_blocks_equals_binning_of_masked_image(image, size):
    image, mask = image.astype(np.float32), image > 1.5
    expected = average_blocks(mask_pixels(image, mask), size)
    np.testing.assert_array_equal(mask_blocks(average_blocks(image, size), mask, size), expected)


@pytest.mark.parametrize("shape", [(9, 14), (1, 1), (0, 3)])
def test_mask_samples_equals_interpolation_of_masked_image(shape):
    rng = np.random.default_rng(0)
    image = rng.normal(size=shape).astype(np.float32)[::-1]
    points = rng.uniform(-2, 15, 200) + 1j * rng.uniform(-2, 10, 200)
    points = np.append(points, [0, 13 + 8j, np.nan, np.inf])
    expected = interpolate_image(mask_pixels(image, image > 1), points)
    samples = mask_samples(interpolate_image(image, points), points, image > 1)
    np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize("image", VIEWS)
def test_has_nan_matches_numpy(image):
    for values in (image, mask_pixels(image, image > 1), np.full(image.shape, np.inf, np.float32)):
        assert has_nan(values) == np.isnan(values).any()
