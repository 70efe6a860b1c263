"""The variance of a sum of pixels with separable correlation."""

import numpy as np
import pytest

from zb3d.kernels.correlated_noise import compute_correlated_variance


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (4, 3), (17, 23)])
@pytest.mark.parametrize("lag_count", [0, 7, 40])
@pytest.mark.parametrize("scale", [1, 1e-30])
def test_variance_matches_full_covariance_matrix(shape, lag_count, scale):
    rng = np.random.default_rng(0)
    pixels = (rng.integers(0, shape, (90, 2)).T - 2).astype(np.int32, order="C")
    indices, terms = rng.permutation(90)[:60], scale * rng.normal(0.5, 1, (60, 3)).T
    correlations = np.exp(-0.5 * (np.arange(50) / 1.7) ** 2) * (np.arange(50) <= lag_count)
    lags = np.abs(pixels[:, indices, None] - pixels[:, None, indices])
    expected = np.einsum("ri,ij,rj->r", terms, correlations[lags].prod(axis=0), terms)
    gains = correlations[1 : lag_count + 1].astype(np.float32)
    actual = compute_correlated_variance(terms, indices, pixels, gains)
    np.testing.assert_allclose(actual, expected, rtol=2e-6)


def test_variance_of_degenerate_terms():
    arguments = np.zeros((2, 2), np.int32), np.ones(2, np.float32)
    terms = np.array([[0, 0], [np.nan, 1], [1, np.inf], [1, -1]])
    variances = compute_correlated_variance(terms, np.arange(2), *arguments)
    np.testing.assert_array_equal(variances, [0, np.nan, np.nan, 0])
    assert compute_correlated_variance(np.ones((1, 0)), np.arange(0), *arguments) == 0
    with pytest.raises(IndexError, match="indices must be from 0 to 1, got 2"):
        compute_correlated_variance(terms, np.arange(1, 3), *arguments)
    with pytest.raises(ValueError, match="a column for each of 1 indices"):
        compute_correlated_variance(terms, np.arange(1), *arguments)
