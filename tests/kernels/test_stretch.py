import numpy as np
import pytest

from zb3d.kernels.stretch import invert_desaturation, stretch_planes

BLACK, WHITE, DESATURATION = np.arcsinh(-0.5), np.arcsinh(300), 2.5


def desaturate_values(values):
    mean = values.mean(axis=0)
    saturation = np.cos(np.pi / 2 * np.minimum((values / (DESATURATION * mean)).max(axis=0), 1))
    return (saturation + mean * (1 - saturation) ** 2) * values + mean * (1 - saturation)


@pytest.mark.parametrize("softenings", [[2, 1, 0.5], [2]])
@pytest.mark.parametrize("shape", [(40, 51), (1, 1), (0, 3)])
def test_stretch_planes_matches_formula(softenings, shape):
    fluxes = np.sinh(np.random.default_rng(0).uniform(-3, 8, (len(softenings), *shape)))[..., ::-1]
    values = (np.arcsinh(fluxes / np.reshape(softenings, (-1, 1, 1))) - BLACK) / (WHITE - BLACK)
    expected = np.broadcast_to(255 * desaturate_values(values).clip(0, 1), (3, *shape))
    rgb = stretch_planes(fluxes, np.array(softenings), BLACK, WHITE, DESATURATION)
    np.testing.assert_allclose(np.moveaxis(rgb, -1, 0) + 0.5, expected, atol=0.501)


def test_stretch_planes_is_black_for_nan_and_white_for_infinity():
    fluxes = np.array([[[np.nan, np.inf, 1e30]], [[9, np.inf, 1e30]], [[9, np.inf, 1e30]]])
    rgb = stretch_planes(fluxes, np.ones(3), BLACK, WHITE, DESATURATION)
    assert rgb.tolist() == [[[0] * 3, [255] * 3, [255] * 3]]
    with pytest.raises(ValueError, match="expected 1 or 3 planes"):
        stretch_planes(fluxes[:2], np.ones(2), BLACK, WHITE, DESATURATION)


def test_invert_desaturation_recovers_values():
    values = np.random.default_rng(0).uniform(0.3, 0.6, (3, 9, 13))
    recovered = invert_desaturation(desaturate_values(values), DESATURATION, 30, 0.7, 0.5)
    np.testing.assert_allclose(recovered, values, atol=1e-5)
