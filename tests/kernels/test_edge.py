import numpy as np
import pytest
from scipy.optimize import brentq

from zb3d.kernels.edge import EDGE_FRACTION, find_disk_edge, find_profile_edge

RADII = 2 * 2 ** (np.arange(64) / 8)


def build_profiles(scale_length, noise=1e-6):
    profile = 5 + np.exp(-RADII / scale_length)
    return np.array([RADII, profile, profile, np.full(len(RADII), noise)])


@pytest.mark.parametrize("is_stretched", [False, True])
def test_exponential_disk_ends_at_fraction_of_its_brightness(is_stretched):
    radius, background, brightness = find_disk_edge(build_profiles(10), is_stretched)
    assert background == pytest.approx(5, abs=1e-4)
    assert brightness == pytest.approx(np.exp(-2), rel=0.1)

    def compute_excess(r):
        fraction = 0.25 if is_stretched else EDGE_FRACTION * min(50 / r, 1) ** 2
        return np.exp(-r / 10) - fraction * brightness

    assert radius == pytest.approx(brentq(compute_excess, 20, 200), rel=0.08)


def test_noisy_disk_ends_at_noise_threshold():
    radius, *_ = find_disk_edge(build_profiles(10, noise=0.02), False)
    assert radius == pytest.approx(-10 * np.log(2.5 * 0.02), rel=0.15)


@pytest.mark.parametrize(
    "profiles",
    [
        build_profiles(10, noise=1),
        build_profiles(10)[:, :10].copy(),
        np.empty((4, 0)),
        np.full((4, 40), np.nan),
        np.full((4, 40), np.inf),
        np.zeros((4, 40)),
    ],
)
def test_disk_is_undetected_without_significant_profile(profiles):
    assert find_disk_edge(profiles, False) is None


def test_profile_edge_is_near_five_scale_lengths_and_within_max_radius():
    radii = np.arange(200.0)
    assert find_profile_edge(radii, np.exp(-radii / 10), 150) == pytest.approx(52, rel=0.08)
    assert find_profile_edge(radii, np.exp(-radii / 10), 30) == pytest.approx(30)
    assert find_profile_edge(radii, radii * np.nan, 30) == pytest.approx(30)


def test_invalid_shapes_are_rejected():
    with pytest.raises(ValueError, match="4 rows"):
        find_disk_edge(np.zeros((3, 40)), False)
    with pytest.raises(ValueError, match="one positive length"):
        find_profile_edge(np.zeros(0), np.zeros(0), 10)
