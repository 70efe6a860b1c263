import numpy as np
import pytest
from scipy.optimize import brentq

from zb3d.geometry.polar import compute_elliptical_radius
from zb3d.kernels.petrosian import (
    compute_growth_curve,
    find_enclosing_radius,
    find_petrosian_radius,
    interpolate_growth_curve,
    sum_annuli,
)

RADIUS = compute_elliptical_radius(np.log(2), 100.2 + 99.7j, (200, 200))


def compute_enclosed_fraction(radius):
    return 1 - (1 + radius / 10) * np.exp(-radius / 10)


def test_sum_annuli_matches_bincount_on_finite_pixels():
    image = np.random.default_rng(0).normal(size=RADIUS.shape).astype(np.float32)
    image[RADIUS > 90], image[50, 50:150] = np.nan, np.inf
    valid = np.isfinite(image)
    indices = (2 * RADIUS[valid]).astype(int)
    expected = np.bincount(indices), np.bincount(indices, image[valid])
    np.testing.assert_allclose(sum_annuli(image.T, RADIUS.T), expected, atol=1e-9)


def test_radii_of_masked_exponential_disk_match_analytic_values():
    image = np.exp(-RADIUS / 10) + 3
    image[110:, 120:], image[np.abs(RADIUS - 20) < 1] = np.nan, np.nan
    growth = compute_growth_curve(sum_annuli(image, RADIUS), level=3, axis_ratio=0.5)
    total = 100 * np.pi

    def compute_excess(radius):
        inner, enclosed, outer = compute_enclosed_fraction(radius * np.array([0.8, 1, 1.25]))
        return (outer - inner) / (1.25**2 - 0.8**2) - 0.2 * enclosed

    enclosed = interpolate_growth_curve(growth, 30.2)
    assert enclosed == pytest.approx(total * compute_enclosed_fraction(30.2), rel=0.005)
    assert find_petrosian_radius(growth) == pytest.approx(brentq(compute_excess, 5, 80), rel=0.005)
    assert find_enclosing_radius(growth, total / 2) == pytest.approx(16.78, rel=0.005)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (5, 5)])
def test_image_without_valid_pixels_has_no_flux_or_radius(shape):
    image = np.full(shape, np.nan, np.float32)
    growth = compute_growth_curve(sum_annuli(image, np.ones_like(image)), 0, 1)
    assert interpolate_growth_curve(growth, np.inf) == 0
    assert np.isnan(interpolate_growth_curve(growth, np.nan))
    assert find_petrosian_radius(growth) == find_enclosing_radius(growth, 1) == 0


@pytest.mark.parametrize("radius", [RADIUS[1:], RADIUS * np.nan, RADIUS * np.inf])
def test_sum_annuli_rejects_invalid_radius(radius):
    with pytest.raises((ValueError, OverflowError)):
        sum_annuli(RADIUS, radius)
