"""Pairing a feature's pixels with its surroundings at equal radius."""

import numpy as np
import pytest

from zb3d.kernels.radius_pairs import FEATURE, SURROUNDINGS, RadiusPairs

OPTIONS = {"annulus_width": 0.5, "max_gap": 1.2, "zone_width": 5, "min_zone_fraction": 0.1}


@pytest.mark.parametrize("weighting_operand", [-1, 1])
def test_means_and_weights_match_interpolation(weighting_operand):
    rng = np.random.default_rng(0)
    radius, weights = rng.uniform(0, 20, 400).astype(np.float32), rng.uniform(1, 2, 400)
    data, labels = rng.uniform(1, 2, (400, 2)).T, rng.integers(0, 3, 400).astype(np.int8)
    labels[(labels == SURROUNDINGS) & (abs(radius - 9) < 1)] = 0
    annuli = [(labels == SURROUNDINGS) & (radius // 0.5 == index) for index in range(40)]
    averages = np.array([mask * weights / weights[mask].sum() for mask in annuli if mask.any()])
    nodes = averages @ radius
    gaps = np.diff(nodes, prepend=-np.inf, append=np.inf)[nodes.searchsorted(radius)]
    feature = np.flatnonzero((labels == FEATURE) & (gaps <= 1.2))
    predicted = np.array([np.interp(radius[feature], nodes, averages @ row) for row in data])
    observed, pair_weights = data[:, feature], weights[feature]
    if weighting_operand >= 0:
        zone = (radius[feature] // 5).astype(int)
        sums = [np.bincount(zone, pair_weights * rows[1]) for rows in (observed, predicted)]
        predicted *= (sums[0] / sums[1])[zone]
    pairs = RadiusPairs(radius, weights, data, weighting_operand=weighting_operand, **OPTIONS)
    pairs.pair_pixels(labels[::-1].copy())  # An earlier labeling must leave no trace.
    pairs.pair_pixels(labels)
    np.testing.assert_array_equal(pairs.feature, feature)
    for subset in (None, radius[feature] > 12):
        subset_weights = pair_weights if subset is None else pair_weights * subset
        expected = np.array([observed, predicted]) @ subset_weights / subset_weights.sum()
        np.testing.assert_allclose(pairs.compute_means(subset).T, expected)
        indices, pixel_weights, count = pairs.compute_weights(subset)
        terms = np.split(data[:, indices] * pixel_weights, [count], axis=1)
        np.testing.assert_allclose([block.sum(axis=1) for block in terms], expected)


@pytest.mark.parametrize("labels", [[], [FEATURE], [SURROUNDINGS], [FEATURE, SURROUNDINGS, -7]])
def test_means_are_nan_without_a_bracketed_pixel(labels):
    ones = np.ones(len(labels))
    pairs = RadiusPairs(ones, ones, ones[None], weighting_operand=0, **OPTIONS)
    pairs.pair_pixels(np.array(labels, np.int8))
    assert np.isnan(pairs.compute_means()).all()
    assert (pairs.feature.size, pairs.compute_weights()[0].size) == (0, 0)


def test_invalid_arguments_are_rejected():
    ones = np.ones(2)
    for radius in (np.nan, np.inf, -1):
        with pytest.raises(ValueError, match="radius must be non-negative and finite"):
            RadiusPairs(radius * ones, ones, ones[None], weighting_operand=0, **OPTIONS)
    with pytest.raises(ValueError, match="operand 1 of data"):
        RadiusPairs(ones, ones, ones[None], weighting_operand=1, **OPTIONS)
    pairs = RadiusPairs(ones, ones, ones[None], weighting_operand=0, **OPTIONS)
    with pytest.raises(ValueError, match="labels must have length 2, got 3"):
        pairs.pair_pixels(np.ones(3, np.int8))
    with pytest.raises(ValueError, match="subset must have shape"):
        pairs.compute_means(ones > 0)
