import numpy as np
import pytest
from photutils import detection
from photutils.centroids import centroid_quadratic
from scipy import ndimage

from zb3d.kernels.peaks import (
    compute_color_excess,
    draw_source_mask,
    find_local_maxima,
    measure_peaks,
)

RADII = np.concatenate([[0], 1.38 ** np.arange(11)])
PROFILE = {"profile_quantile": 0.45, "max_edge_level": 0.7, "min_edge_index": 3}
PROFILE |= {"background_radius": 2.7, "drop_quantile": 0.9}
MASK = {"negligible_level": 0.01, "negligible_fraction": 0.03, "wing_scale": 1.7}
MASK |= {"wing_exponent": 0.21, "max_circular_radius": 8, "full_contrast": 20}


def detect_peaks(image, threshold):
    indices = find_local_maxima(image, np.zeros(image.shape), threshold, 0)
    return measure_peaks(image, indices, np.full(len(indices), 1e-3), RADII, PROFILE)


def test_find_local_maxima_matches_photutils():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(70, 60)), 1).T
    baseline = np.broadcast_to(np.linspace(-1, 2, 70), image.shape)
    expected = detection.find_peaks(image, 0.1 + 0.2 * baseline.clip(0), box_size=3, border=1)
    indices = find_local_maxima(image, baseline, 0.1, 0.2)
    np.testing.assert_array_equal(indices, expected["y_peak"] * 70 + expected["x_peak"])


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (2, 9), (8, 8)])
@pytest.mark.parametrize("value", [1, np.nan, np.inf])
def test_constant_image_has_no_peak(shape, value):
    assert detect_peaks(np.full(shape, value), 0).shape == (6, 0)


@pytest.mark.parametrize("center", [(30.3, 25.8), (3.3, 47.8)])
def test_measure_peaks_recovers_gaussian_on_background(center):
    y, x = np.indices((52, 60))
    image = 0.5 + 4 * np.exp(-((x - center[0]) ** 2 + (y - center[1]) ** 2) / 18)
    image[20, 33] = np.nan
    peak_x, peak_y, height, hwhm, edge_radius, drop = detect_peaks(image, 1)[:, 0]
    centroid = centroid_quadratic(image, fit_boxsize=3, mask=np.isnan(image))
    assert (peak_x, peak_y) == pytest.approx(centroid, abs=0.01)
    assert (height, hwhm, drop) == pytest.approx((4, 3 * np.sqrt(np.log(4)), 3.75), rel=0.04)
    assert edge_radius == RADII[RADII.searchsorted(3 * np.sqrt(2 * np.log(4e3)))]


def test_measure_peaks_handles_infinite_pixels_and_rejects_invalid_arguments():
    image = np.zeros((9, 9))
    image[4, 4], image[4, 5] = np.inf, -np.inf
    assert np.isnan(detect_peaks(image, 0)[0]).all()
    for index in (-1, 8, 81):
        with pytest.raises(ValueError, match="interior pixels"):
            measure_peaks(image, np.array([index]), np.ones(1), RADII, PROFILE)
    with pytest.raises(ValueError, match="got 5 radii"):
        measure_peaks(image, np.array([40]), np.ones(1), RADII[:5], PROFILE)


def test_draw_source_mask_matches_brute_force():
    rng = np.random.default_rng(0)
    y, x = np.indices((90, 120))
    baseline = (50 * np.exp(-np.hypot(x - 60, y - 45) / 9) - 0.1).astype(np.float32)[::-1]
    sources = rng.uniform([-9, -9, 0.1, 1, 2], [130, 100, 20, 3, 16], (40, 5))
    expected = np.zeros(baseline.shape, bool)
    for center_x, center_y, height, hwhm, radius in sources:
        contrast = height / (0.01 + 0.03 * baseline.clip(0))
        wing_radius = 1.7 * hwhm * contrast.clip(1) ** 0.21 * np.sqrt((contrast / 20).clip(0, 1))
        limit = np.minimum(radius, wing_radius) if radius > 8 else radius
        expected |= np.hypot(x - center_x, y - center_y) <= limit
    np.testing.assert_array_equal(draw_source_mask(baseline, sources.T, MASK), expected)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (9, 9)])
def test_draw_source_mask_ignores_sources_without_finite_position(shape):
    positions = [[np.nan, 1], [1, np.nan], [np.inf, 1], [1, -np.inf], [1e300, 1e300]]
    sources = np.array([[*position, 5, 2, 10] for position in positions])
    assert not draw_source_mask(np.zeros(shape), sources.T, MASK).any()


def test_compute_color_excess_matches_manual_calculation():
    parameters = {
        "min_background_snr": 10,
        "structure_error": 0.04,
        "limit_offset": 1.5,
        "estimate_offset": 0.1,
    }
    blue = [10, -1, np.nan], [50, 1, 1], 100, 1
    red = [30, 30, 30], [100, 2, 2], 400, 2
    expected = [[0.5 * 26 / 13, 0.25 * 28 / 1.5, 0], [0.5 * 30 / 10.2, 0.25 * 30 / 0.1, 0]]
    np.testing.assert_allclose(compute_color_excess(blue, red, parameters), expected)
    noiseless, empty = ([0], [0], 0, 0), ([], [], 0, 0)
    assert not compute_color_excess(noiseless, noiseless, parameters).any()
    assert compute_color_excess(empty, empty, parameters).shape == (2, 0)
