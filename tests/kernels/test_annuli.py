import numpy as np
import pytest

from zb3d.kernels.annuli import measure_radial_profiles
from zb3d.kernels.convolution import average_blocks

Y, X = np.indices((256, 256)) - 127.5
CENTER = 127.5 + 127.5j


def build_pyramid(image):
    return [average_blocks(image.astype(np.float32), 2**level) for level in range(5)]


def test_profiles_follow_exponential_disk_despite_gradient():
    image = np.exp(-np.hypot(X, Y) / 20) + 2 + 0.003 * X - 0.002 * Y
    radii, background, disk, _ = measure_radial_profiles(build_pyramid(image), CENTER)
    assert radii == pytest.approx(2 * 2 ** (np.arange(len(radii)) / 8)) and radii[-1] > 128
    assert background == pytest.approx(2 + np.exp(-radii / 20), abs=0.005)
    assert disk == pytest.approx(2 + np.exp(-radii / 20), abs=0.005)


def test_only_symmetric_flux_raises_disk_profile():
    bar = np.abs(Y) < 0.3 * np.abs(X)
    for image, expected in ((bar, 1), (bar & (X > 0), 0)):
        radii, background, disk, _ = measure_radial_profiles(build_pyramid(image), CENTER)
        selected = (radii > 20) & (radii < 100)
        assert disk[selected] == pytest.approx(expected, abs=0.01)
        assert not background[selected].any()


def test_noise_halves_with_each_level_of_pyramid():
    image = np.random.default_rng(0).normal(size=X.shape)
    radii, *_, noise = measure_radial_profiles(build_pyramid(image), CENTER)
    # The median step between interpolated samples is about 0.65 of the pixel noise.
    assert np.interp([22.6, 45.3, 90.5], radii, noise) == pytest.approx([0.65, 0.32, 0.16], rel=0.2)


@pytest.mark.parametrize(
    ("pyramid", "center"),
    [
        ([], 0),
        ([np.empty((0, 0), np.float32)], 0),
        ([np.ones((1, 1), np.float32)] * 3, 0),
        (build_pyramid(X * np.nan), CENTER),
        (build_pyramid(X), np.nan),
        (build_pyramid(X), 1e30),
    ],
)
def test_profiles_are_empty_without_valid_samples(pyramid, center):
    assert measure_radial_profiles(pyramid, center).shape == (4, 0)


def test_infinite_pixel_does_not_change_profiles():
    image = np.ones(X.shape)
    image[140, 150] = np.inf
    assert (measure_radial_profiles(build_pyramid(image), CENTER)[1:3] == 1).all()
