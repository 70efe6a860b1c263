"""Sums in coarse cells, radial trends, and m = 2 modes in annuli."""

import numpy as np
import pytest

from zb3d.kernels.binning import interpolate_annulus_means
from zb3d.kernels.cell_sums import CellBinner
from zb3d.kernels.pixel_runs import find_annulus_runs

OPTIONS = {"max_radius": 24, "pixel_size": 1, "cell_size": 3, "annulus_count": 4, "min_count": 6}


class Pixels:
    """Random values on an image whose radii are rounded to the centers of the binner's steps."""

    def __init__(self, shape):
        self.indices = np.indices(shape)
        self.plane = np.float32([self.indices[0] - 9, 1.37 * self.indices[1] - 14.1])
        self.runs, radius = find_annulus_runs(*self.plane, 0, np.inf)
        self.radius = (np.floor(12 * radius) + 0.5) / 12
        self.binner = CellBinner(self.runs, *self.plane, self.radius, **OPTIONS)
        rng = np.random.default_rng(0)
        self.values, self.flux = rng.uniform(1, 2, (2, radius.size))
        self.valid = rng.random(radius.size) < 0.8

    def interpolate_means(self, values, width=1):
        return interpolate_annulus_means(self.radius, self.valid, values[None], width, 6)[0]

    def sum_cells(self, values):
        edges = [np.arange(0, length + 3, 3) for length in self.plane.shape[1:]]
        return np.histogram2d(*self.indices.reshape(2, -1), edges, weights=values * self.valid)[0]


@pytest.fixture(params=[(1, 1), (19, 23)])
def pixels(request):
    return Pixels(request.param)


def test_trends_match_annulus_means(pixels):
    values, flux, valid = pixels.values, pixels.flux, pixels.valid
    trend = pixels.interpolate_means(values)
    pixels.binner.subtract_trend(residuals := values.copy(), valid)
    np.testing.assert_allclose(residuals, values - trend, atol=1e-5)
    for min_mean_to_rms, gain in ((0.3, flux / pixels.interpolate_means(flux)), (1.1, 1)):
        residuals = values.copy()
        pixels.binner.subtract_scaled_trend(residuals, valid, flux, min_mean_to_rms)
        np.testing.assert_allclose(residuals, values - gain * trend, atol=1e-5)
    pattern = np.where(flux > 1.5, values, 0)
    image = pixels.binner.sum_pattern(np.float32(np.where(pattern, pattern, np.nan)), valid)
    expected = pixels.sum_cells(pattern - pixels.interpolate_means(pattern))
    np.testing.assert_allclose(image, expected, atol=1e-4)


def test_cell_sums_and_modes_match_histograms(pixels):
    values, valid, (x, y) = pixels.values, pixels.valid, pixels.plane.reshape(2, -1)
    phasors = np.exp(2j * np.arctan2(y, x))
    in_annulus = (pixels.radius // 6 == np.arange(4)[:, None]) & valid
    rms = np.sqrt(pixels.interpolate_means(values**2, 5))
    image, modes, table = pixels.binner.sum_residuals(np.where(valid, values, np.nan), valid, 5)
    np.testing.assert_allclose(image, pixels.sum_cells(values / rms), rtol=1e-5)
    counts = np.maximum(in_annulus.sum(axis=1), 1)
    np.testing.assert_allclose(modes, in_annulus @ (values / rms * phasors) / counts, atol=1e-5)
    image, modes, scale = pixels.binner.sum_weights(values[valid], valid.nonzero()[0], table)
    np.testing.assert_allclose(image * scale, pixels.sum_cells(values * rms), rtol=1e-5)
    np.testing.assert_allclose(modes, in_annulus @ (values * rms * phasors), atol=1e-4)


def test_weights_are_cropped_and_normalized():
    pixels = Pixels((19, 23))
    rms = pixels.binner.sum_residuals(np.ones(19 * 23), pixels.valid, 5)[2]
    image, _, scale = pixels.binner.sum_weights(np.array([1e-30, -2e-30]), np.array([96, 102]), rms)
    np.testing.assert_allclose([*image.flat, scale], [0.5, 0, -1, 2e-30])
    assert pixels.binner.sum_weights(np.empty(0), np.arange(0), rms)[0].shape == (0, 0)


def test_binner_handles_degenerate_pixels():
    ones, pixels = np.ones(4), Pixels((2, 2))
    radius = np.float32([np.nan, np.inf, -1, 0])
    binner = CellBinner(pixels.runs, *pixels.plane, radius, **OPTIONS)
    image, _, rms = binner.sum_residuals(ones, ones > 0, np.inf)
    assert image == 4 and binner.sum_residuals(0 * ones, ones > 0, 1)[0] == 0
    assert Pixels((0, 0)).binner.sum_pattern(radius[:0], ones[:0] > 0).shape == (0, 0)
    with pytest.raises(IndexError, match="indices must be from 0 to 3, got 4"):
        binner.sum_weights(ones, np.arange(1, 5), rms)
    with pytest.raises(ValueError, match="must have 4 pixels"):
        binner.sum_pattern(radius[:3], ones > 0)
    with pytest.raises(IndexError, match="inside the image"):
        CellBinner(pixels.runs + 1, *pixels.plane, radius, **OPTIONS)
    with pytest.raises(ValueError, match="must be positive and finite"):
        CellBinner(pixels.runs, *pixels.plane, radius, **OPTIONS | {"max_radius": np.nan})
