"""The registration kernels agree with NumPy and with analytic images."""

import numpy as np
import pytest

from zb3d.kernels.registration import (
    correlate_trials,
    estimate_small_shift,
    shift_image,
)


def render_gaussian(dx=0.0, dy=0.0):
    y, x = np.indices((40, 44))
    return np.exp(-((x - 21 - dx) ** 2) / 30 - (y - 19 - dy) ** 2 / 18)


@pytest.mark.parametrize("shift", [(0, 0), (0.3, -0.6), (-3.5, 2), (1e6, -1e6)], ids=str)
def test_shift_image_matches_analytic_image(shift):
    image = np.asfortranarray(render_gaussian())
    np.testing.assert_allclose(shift_image(image, *shift), render_gaussian(*shift), atol=2e-3)


def test_shift_image_handles_degenerate_inputs():
    assert shift_image(np.ones((0, 3)), 0.5, 0.5).shape == (0, 3)
    np.testing.assert_allclose(shift_image(np.full((1, 1), 2), 0.3, -7.2), 2, rtol=1e-6)
    assert np.isnan(shift_image(np.full((2, 2), np.nan), 0.5, 0)).all()
    with pytest.raises(ValueError, match="finite shift"):
        shift_image(np.ones((2, 2)), np.nan, 0)


def test_estimate_small_shift_recovers_shift_from_valid_pixels():
    image, reference = render_gaussian(0.2, -0.1), render_gaussian()
    valid = np.ones(image.shape, bool)
    reference[10:14, 15:20], valid[9:15, 14:21] = np.nan, False
    np.testing.assert_allclose(
        estimate_small_shift(image, reference, valid), (0.2, -0.1), atol=0.01
    )


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (5, 5)], ids=str)
def test_estimate_small_shift_is_zero_without_gradients(shape):
    assert estimate_small_shift(*np.ones((3, *shape))).tolist() == [0, 0]
    with pytest.raises(ValueError, match="shapes must be equal"):
        estimate_small_shift(np.ones((6, 6)), *np.ones((2, *shape)))


def test_correlate_trials_matches_corrcoef():
    rng = np.random.default_rng(0)
    image, values = rng.integers(0, 256, (6, 6, 3), np.uint8)[..., 1], rng.normal(size=20)
    trials = rng.integers(0, 6, (3, 20, 2), np.int32)
    expected = np.corrcoef(values, image[trials[..., 1], trials[..., 0]])[0, 1:]
    np.testing.assert_allclose(correlate_trials(values, image, trials), expected)
    assert correlate_trials(np.ones(20), image, trials) == [0, 0, 0]
    with pytest.raises(IndexError, match="must lie in"):
        correlate_trials(values, image, trials - 1)
    with pytest.raises(ValueError, match="points"):
        correlate_trials(values[:0], image, trials[:, :0])
