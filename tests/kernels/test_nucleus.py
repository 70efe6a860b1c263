import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.nucleus import (
    close_image,
    compress_flux,
    compute_centroid,
    compute_flux_gradient,
    fill_from_blocks,
    find_local_maxima,
    sum_symmetric_flux,
)

IMAGE = np.random.default_rng(0).normal(size=(23, 30)).astype(np.float32)
Y, X = np.indices(IMAGE.shape)
POSITIONS = X + 1j * Y


@pytest.mark.parametrize("radius", [8, 100])
def test_find_local_maxima_matches_scipy(radius):
    is_peak = (ndimage.maximum_filter(IMAGE, 3) == IMAGE) & (IMAGE > 1)
    is_peak &= np.abs(POSITIONS - (10 + 9j)) < radius
    expected = list(zip(IMAGE[is_peak], POSITIONS[is_peak], strict=True))
    assert find_local_maxima(IMAGE, 1, 10 + 9j, radius) == expected


def test_compress_flux_matches_numpy():
    flux = np.sqrt(np.maximum(IMAGE - 0.5, 0))
    expected = np.minimum(flux, np.quantile(flux[flux > 0], 0.9, method="nearest"))
    np.testing.assert_allclose(compress_flux(IMAGE, 0.5, 0.9), expected, rtol=1e-6)


def test_sum_symmetric_flux_matches_numpy():
    box = IMAGE[13:, :15]
    expected = np.minimum(box[1:], box[:0:-1, ::-1]).sum()
    assert sum_symmetric_flux(IMAGE, 7, 18) == pytest.approx(expected, rel=1e-5)
    assert sum_symmetric_flux(IMAGE, 0, 0) == IMAGE[0, 0]


def test_compute_centroid_ignores_adjacent_star():
    peak = np.exp(-(np.abs(POSITIONS - (14.1 + 10.9j)) ** 2) / 8).astype(np.float32)
    peak[11, 19] = 100
    assert compute_centroid(peak, 14 + 11j, 2) == pytest.approx(14.1 + 10.9j, abs=0.02)
    assert compute_centroid(peak.T, 11 + 14j, 2) == pytest.approx(10.9 + 14.1j, abs=0.02)


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_compute_centroid_returns_start_without_positive_finite_flux(value):
    assert compute_centroid(np.full_like(IMAGE, value), 3.5 + 2j, 2) == 3.5 + 2j


def test_compute_flux_gradient_matches_numpy():
    image, offsets = np.where(IMAGE > 2, np.nan, IMAGE).astype(float), POSITIONS - (5.5 + 9j)
    valid = np.isfinite(image) & (np.abs(offsets) < 8)
    expected = (image[valid] - image[valid].mean()) @ offsets[valid]
    assert compute_flux_gradient(image, 5.5 + 9j, 8) == pytest.approx(expected)
    assert compute_flux_gradient(image, np.nan, 8) == 0


@pytest.mark.parametrize("size", [1, 3, 4, 7])
def test_close_image_matches_scipy(size):
    np.testing.assert_array_equal(close_image(IMAGE.T, size), ndimage.grey_closing(IMAGE.T, size))


def test_fill_from_blocks_extends_last_block():
    image, blocks = np.where(IMAGE > 0, np.nan, IMAGE), IMAGE[:5, :7]
    expected = np.where(IMAGE > 0, blocks[np.minimum(Y // 4, 4), np.minimum(X // 4, 6)], IMAGE)
    fill_from_blocks(image, blocks, 4)
    np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (1, 1), (4, 4)])
def test_empty_and_nan_images_have_no_peaks_or_flux(shape):
    image = np.full(shape, np.nan, np.float32)
    assert not find_local_maxima(image, 0, 0, 10)
    assert not compress_flux(image, 0, 0.9).any()
    assert close_image(image, 3).shape == shape


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (sum_symmetric_flux, (IMAGE, 30, 0)),
        (sum_symmetric_flux, (IMAGE, 0, -1)),
        (compute_centroid, (IMAGE, np.nan, 2)),
        (compute_centroid, (IMAGE, 23j, 2)),
        (compute_centroid, (IMAGE, 0, np.nan)),
        (compute_centroid, (IMAGE[:0], 0, 2)),
        (close_image, (IMAGE, 0)),
        (fill_from_blocks, (IMAGE.copy(), IMAGE[:0], 2)),
        (fill_from_blocks, (IMAGE.copy(), IMAGE, 0)),
    ],
)
def test_invalid_arguments_are_rejected(function, arguments):
    with pytest.raises(ValueError, match="must"):
        function(*arguments)
