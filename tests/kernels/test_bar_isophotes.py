import numpy as np
import pytest

from zb3d.kernels.bar_isophotes import combine_opposite_samples, fit_conics


def test_combine_opposite_samples_matches_reference_with_gaps():
    rng = np.random.default_rng(0)
    samples = rng.normal(1, 1, (16, 12)).T
    samples[rng.random(samples.shape) < 0.5] = samples[:, ::8] = np.nan
    faint, bright = np.fmin(*np.split(samples, 2, 1)), np.fmax(*np.split(samples, 2, 1))
    damping = np.cos(np.arctan2(bright - faint, 0.5 * np.abs(faint))) ** 4
    expected = faint + 0.3 * damping * (bright - faint)
    for ray in expected.T:
        valid = np.flatnonzero(np.isfinite(ray))
        ray[:] = np.interp(range(len(ray)), valid, ray[valid]) if valid.size else 0
    np.testing.assert_allclose(combine_opposite_samples(samples, 0.3, 0.5), expected)


@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (1, 2)])
def test_combine_opposite_samples_accepts_degenerate_shapes(shape):
    result = combine_opposite_samples(np.ones(shape), 0.3, 0.5)
    np.testing.assert_array_equal(result, np.ones((shape[0], shape[1] // 2)))


def test_fit_conics_recovers_ellipses_and_is_nan_for_open_isophotes():
    radii, angles = np.linspace(0, 10, 30), np.arange(16) * np.pi / 8
    flux = 20 - radii[:, None] * np.sqrt(1 + 0.4 * np.cos(angles) - 0.3 * np.sin(angles))
    conics = fit_conics(np.asfortranarray(flux), radii, np.array([21, 18, 15, 8]))
    np.testing.assert_allclose(conics[:, 1:3], np.outer([1, 0.4, -0.3], [1 / 4, 1 / 25]))
    assert np.isnan(conics[:, [0, 3]]).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1])
def test_fit_conics_is_nan_without_gradient(value):
    assert np.isnan(fit_conics(np.full((1, 4), value), np.zeros(1), np.array([1, np.nan]))).all()


def test_fit_conics_rejects_empty_grid():
    with pytest.raises(ValueError, match="at least one row"):
        fit_conics(np.empty((0, 4)), np.empty(0), np.ones(1))
