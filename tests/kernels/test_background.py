import numpy as np
import pytest
from astropy.nddata import block_reduce
from scipy import ndimage

from zb3d.kernels.background import (
    assign_sectors,
    build_block_image,
    clip_blocks,
    estimate_sector_error,
    find_blocks,
    find_masked_blocks,
    gather_blocks,
    measure_radial_decline,
    sum_valid_blocks,
)

IMAGE = np.random.default_rng(0).normal(size=(50, 61))
BLOCKS = block_reduce(IMAGE, 3, np.mean)
ROWS, COLUMNS = np.indices(BLOCKS.shape, np.intc).reshape(2, -1)
MEANS = np.where(BLOCKS > 0.5, np.nan, BLOCKS).ravel()
VALID = ~np.isnan(MEANS)


@pytest.mark.parametrize("margin", [0, 1])
def test_find_masked_blocks_matches_scipy(margin):
    expected = ndimage.maximum_filter(block_reduce(IMAGE.T, 3, np.max) > 2.5, 2 * margin + 1)
    np.testing.assert_array_equal(find_masked_blocks(IMAGE.T > 2.5, margin), expected)
    assert find_masked_blocks(np.ones((2, 7), bool), margin).shape == (0, 2)


def test_find_blocks_matches_numpy():
    radius, is_masked = MEANS.reshape(BLOCKS.shape).astype(np.float32), BLOCKS < -0.3
    selected = (radius >= -0.5) & (radius < 0.2) & ~is_masked
    expected = *np.nonzero(selected), radius[selected]
    np.testing.assert_array_equal(find_blocks(radius, is_masked, -0.5, 0.2), expected)


def test_assign_sectors_pairs_opposite_azimuths():
    azimuth = np.angle(3 * COLUMNS + 1 + 1j * (3 * ROWS + 1) - (30.3 + 20.1j))
    expected = azimuth % np.pi // (np.pi / 8)
    np.testing.assert_array_equal(assign_sectors(ROWS, COLUMNS, 30.3 + 20.1j), expected)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_gather_blocks_preserves_noise_on_large_pedestal(dtype):
    image = np.asfortranarray(IMAGE + 1e6, dtype)
    pixels, means = gather_blocks(image, ROWS, COLUMNS)
    np.testing.assert_array_equal(pixels, image[3 * ROWS + 1, 3 * COLUMNS + 1])
    expected = block_reduce(image.astype(float), 3, np.mean).ravel()
    np.testing.assert_allclose(means - 1e6, expected - 1e6, atol=1e-6)


def test_sum_valid_blocks_ignores_nan():
    image = IMAGE.copy()
    image[0, 0] = np.nan
    expected = (BLOCKS - 2).ravel()[1:].sum(), BLOCKS.size - 1
    assert sum_valid_blocks(image, ROWS, COLUMNS, 2) == pytest.approx(expected)


def test_clip_blocks_matches_numpy():
    pixels, means = gather_blocks(IMAGE, ROWS, COLUMNS)
    pixels[0], means[1] = np.nan, np.inf
    valid = (np.abs(pixels - 0.1) <= 2) & (np.abs(means - 0.1) <= 0.6)
    expected = valid.sum(), means[valid].mean(), pixels[valid].std()
    assert clip_blocks(pixels, means, 0.1, 2, 0.6) == pytest.approx(expected)
    np.testing.assert_array_equal(np.isnan(means), ~valid)
    assert clip_blocks(pixels[:0], means[:0], np.nan, 2, 0.6)[0] == 0


def test_build_block_image_is_nan_outside_blocks():
    image = build_block_image(BLOCKS.shape, ROWS[1:], COLUMNS[1:], MEANS[1:], 1, 2)
    np.testing.assert_allclose(image.ravel(), np.append(np.nan, (MEANS[1:] - 1) / 2), rtol=1e-6)


def test_estimate_sector_error_matches_numpy():
    sectors, level = COLUMNS % 5, np.nanmean(MEANS)
    totals = np.bincount(sectors[VALID], MEANS[VALID] - level)
    expected = np.sqrt(totals @ totals * 5 / 4) / VALID.sum()
    assert estimate_sector_error(MEANS, level, sectors) == pytest.approx(expected)


def test_measure_radial_decline_matches_numpy():
    model, is_inner = ROWS.astype(np.float32), ROWS < 5
    declines = [v[VALID & is_inner].mean() - v[VALID & ~is_inner].mean() for v in (MEANS, model)]
    mean = model[VALID].mean()
    assert measure_radial_decline(MEANS, model, is_inner) == pytest.approx((*declines, mean))
    assert measure_radial_decline(MEANS, model, ROWS < 0) == pytest.approx((0, 0, mean))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (gather_blocks, (IMAGE, ROWS + 1, COLUMNS)),
        (gather_blocks, (IMAGE, ROWS, COLUMNS - 1)),
        (gather_blocks, (IMAGE, ROWS, COLUMNS[1:])),
        (build_block_image, ((2, 2), ROWS, COLUMNS, MEANS, 0, 1)),
        (find_blocks, (IMAGE.astype(np.float32), BLOCKS > 0, 0, 1)),
        (assign_sectors, (ROWS, COLUMNS[1:], 0)),
        (clip_blocks, (MEANS[1:], MEANS.copy(), 0, 1, 1)),
        (estimate_sector_error, (MEANS, 0, ROWS[1:])),
        (measure_radial_decline, (MEANS, np.zeros(1, np.float32), VALID)),
    ],
)
def test_mismatched_or_out_of_range_blocks_are_rejected(function, arguments):
    with pytest.raises(ValueError, match="must"):
        function(*arguments)
