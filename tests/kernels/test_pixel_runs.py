"""Selecting, copying and rotating the pixels of an annulus."""

import numpy as np
import pytest

from zb3d.kernels.pixel_runs import (
    PixelRotator,
    copy_runs,
    fill_runs,
    find_annulus_runs,
    list_run_pixels,
    shift_spectra,
)


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (1, 1), (1, 9), (13, 8)])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, ">f8"])
def test_runs_match_boolean_indexing(shape, dtype):
    rng = np.random.default_rng(0)
    major, minor = rng.normal(size=(2, *shape)).astype(np.float32)
    major.flat[1:3], minor.flat[5:6] = np.nan, np.inf
    expected_radius = np.sqrt(major**2 + minor**2)
    is_selected = (expected_radius >= 0.125) & (expected_radius < 1.5)
    runs, radius = find_annulus_runs(major, minor, 0.125, 1.5)
    np.testing.assert_array_equal(radius, expected_radius[is_selected])
    np.testing.assert_array_equal(list_run_pixels(runs), is_selected.nonzero())
    image = rng.integers(0, 9, (shape[1] + 3, shape[0] + 2)).astype(dtype).T
    values = copy_runs(image, runs, 2, 3)
    np.testing.assert_array_equal(values, image[2:, 3:][is_selected])
    np.testing.assert_array_equal(fill_runs(values, runs, shape), image[2:, 3:] * is_selected)


@pytest.mark.parametrize("run", [(2, 0, 1), (-1, 0, 1), (0, 1, 4), (0, -1, 0), (0, 2, 1)])
def test_run_outside_image_is_rejected(run):
    runs = np.array([run], np.int32)
    with pytest.raises((IndexError, ValueError), match="run 0"):
        copy_runs(np.ones((2, 3)), runs)
    with pytest.raises((IndexError, ValueError), match="run 0"):
        fill_runs(np.ones(abs(run[2] - run[1])), runs, (2, 3))


@pytest.mark.parametrize("gain", [0.37, 1e20, np.nan])
def test_rotator_samples_nearest_pixel_or_zero(gain):
    rng = np.random.default_rng(0)
    image = rng.integers(1, 100, (7, 9)).astype(np.int8)
    pixels, coordinates = np.indices(image.shape).reshape(2, -1), rng.normal(0, 9, (2, image.size))
    matrix = gain * np.array([[1, -2], [0.5, 1]])
    rows, columns = np.rint(pixels + matrix[::-1] @ coordinates)
    is_inside = (rows >= 0) & (rows < 7) & (columns >= 0) & (columns < 9)
    expected = np.zeros(image.size)
    expected[is_inside] = image[rows[is_inside].astype(int), columns[is_inside].astype(int)]
    actual = PixelRotator(image, pixels, coordinates).sample_image(*matrix.flat)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("channel_count", [1, 9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shifted_spectra_match_linear_interpolation(channel_count, dtype):
    planes = np.random.default_rng(0).normal(size=(6, channel_count)).astype(dtype).T
    planes[4:5] = np.nan
    wavelength, pixels = np.geomspace(10, 20, channel_count), np.arange(5, 0, -1)
    factors, targets = np.array([1, 0.93, 1.2, np.nan, np.inf]), wavelength[::-1].copy()
    expected = [
        factor * np.interp(targets * factor, wavelength, planes[:, pixel], np.nan, np.nan)
        for pixel, factor in zip(pixels, factors, strict=True)
    ]
    actual = shift_spectra(planes, wavelength, pixels, factors, targets, 1e-6)
    np.testing.assert_allclose(actual.T, expected)
    with pytest.raises(IndexError, match="pixels must be from 0 to 5, got 6"):
        shift_spectra(planes, wavelength, pixels + 1, factors, targets, 1e-6)
    with pytest.raises(ValueError, match="an element for each plane"):
        shift_spectra(planes[:0], wavelength[:0], pixels, factors, targets, 1e-6)
