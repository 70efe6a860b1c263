import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.spiral_paths import (
    compute_tangents,
    convert_to_log_polar,
    fit_spiral,
    smooth_path,
)


def build_path(count):
    """Return a noisy spiral as log radius + i azimuth, with a slope of 0.3."""
    azimuths = np.linspace(1, 1 + 0.3 * count, count)
    return 0.3 * azimuths + np.random.default_rng(0).normal(0, 0.02, count) + 1j * azimuths


@pytest.mark.parametrize("count", [2, 5, 40])
def test_path_kernels_match_numpy_and_scipy(count):
    path = build_path(count)[::-1].copy()[::-1]
    np.testing.assert_allclose(convert_to_log_polar(np.exp(path)), path)
    np.testing.assert_allclose(compute_tangents(path), np.gradient(path))
    padded = np.pad(path, 6, "reflect", reflect_type="odd")
    np.testing.assert_allclose(smooth_path(path), ndimage.gaussian_filter1d(padded, 1.2)[6:-6])


def test_fit_spiral_matches_weighted_regression():
    path, weights = build_path(40), np.linspace(0.1, 1, 40)
    pitch, error = fit_spiral(np.exp(path), weights)
    assert np.tan(pitch) == pytest.approx(np.polyfit(path.imag, path.real, 1, w=weights**0.5)[0])
    rotated = (path - np.average(path, weights=weights)) * np.exp(1j * pitch)
    variance = (weights @ rotated.real**2) / (weights @ rotated.imag**2) / np.ptp(rotated.imag)
    assert error == pytest.approx(variance**0.5)


@pytest.mark.parametrize("point", [np.nan, np.inf, 0])
def test_fit_spiral_is_nan_for_point_without_finite_log_radius(point):
    assert np.isnan(fit_spiral(np.array([1, point, 2j]), np.ones(3))).all()


@pytest.mark.parametrize("function", [compute_tangents, convert_to_log_polar, smooth_path])
@pytest.mark.parametrize("shape", [(0,), (1,), (2, 2)])
def test_path_kernels_reject_fewer_than_two_points(function, shape):
    with pytest.raises(ValueError, match="at least 2 points"):
        function(np.ones(shape))


def test_fit_spiral_rejects_weights_of_another_length():
    with pytest.raises(ValueError, match="weights must have shape"):
        fit_spiral(np.ones(3), np.ones(2))
