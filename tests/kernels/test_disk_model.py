import numpy as np
import pytest

from zb3d.kernels.disk_model import (
    compute_radius_image,
    measure_median_profile,
    render_profile,
    subtract_model,
)
from zb3d.kernels.polar import sample_rays


@pytest.mark.parametrize("shape", [(9, 14), (1, 1), (0, 3)])
def test_compute_radius_image_matches_numpy(shape):
    y, x = np.indices(shape)
    rotated = (x + 1j * y - (3.2 + 4j)) / np.exp(0.7j)
    radius = compute_radius_image(shape, 3.2 + 4j, np.exp(0.7j), 0.4)
    np.testing.assert_allclose(radius, np.hypot(rotated.real, rotated.imag / 0.4), atol=1e-5)


def test_measure_median_profile_matches_numpy_on_valid_annuli():
    image = np.random.default_rng(0).normal(size=(30, 30)).astype(np.float32)
    image[9:12, 9:12] = np.nan
    directions, radii = np.exp(2j * np.pi * np.arange(20) / 20), np.arange(40.0)
    samples = sample_rays(image, 10 + 10j, directions, radii)
    valid = np.isfinite(samples).mean(axis=1) > 0.3
    expected = radii[valid], np.nanquantile(samples[valid], 0.5, axis=1, method="nearest")
    result = measure_median_profile(image, 10 + 10j, directions, radii, 0.3)
    np.testing.assert_array_equal(result, expected)
    assert not measure_median_profile(image, np.nan, directions, radii, 0.3)[0].size
    assert not measure_median_profile(image, 0, directions[:0], radii, 0.3)[0].size


def test_render_profile_selects_nearest_value_and_clips_invalid_radii():
    radius = np.array([[0.1, 0.4, 1.2, 1e30, np.inf, -5, np.nan]], np.float32)
    profile = np.arange(10, 20, dtype=np.float32)
    assert render_profile(radius, profile, 4).tolist() == [[10, 12, 15, 19, 19, 10, 10]]
    with pytest.raises(ValueError, match="profile must"):
        render_profile(radius, profile[:0], 4)


@pytest.mark.parametrize("shape", [(7, 11), (1, 1), (0, 3), (3, 0)])
@pytest.mark.parametrize("center", [3.2 + 4j, -1e9, complex(np.nan)])
def test_subtract_model_equals_separate_passes(shape, center):
    image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    profile, ellipse = np.arange(30, dtype=np.float32), (center, np.exp(0.7j), 0.4)
    expected = render_profile(compute_radius_image(shape, *ellipse), profile, 4)
    flux, residual = subtract_model(image, *ellipse, profile, 4)
    np.testing.assert_array_equal([flux, residual], [expected, image - expected])
