"""The propagation of correlated noise."""

import numpy as np
import pytest
from helpers import get_region_row

import zb3d
from zb3d import Masks, SkyMap


@pytest.mark.parametrize("correlation", [0, 1.92])
def test_spatial_bin_counts_as_one_independent_measurement(correlation):
    skymap = SkyMap(np.ones((2, 2)), uncertainty=1, bins=np.zeros((2, 2)), correlation=correlation)
    result = zb3d.region_statistics(skymap, None)[0]
    assert (result["error"].value, result["n_independent"]) == pytest.approx((1, 1))


def test_error_of_weighted_mean_equals_full_covariance_sum():
    rng = np.random.default_rng(1)
    sigma, weights, inside = (
        rng.uniform(1, 2, (9, 11)),
        rng.random((9, 11)),
        rng.random((9, 11)) < 0.5,
    )
    skymap = SkyMap(np.ones((9, 11)), uncertainty=sigma, correlation=1.92)
    points, terms = np.argwhere(inside), (sigma * weights)[inside] / weights[inside].sum()
    correlation = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / (2 * 1.92**2))
    row = get_region_row(zb3d.region_statistics(skymap, Masks(inside), weights=weights), "arm")
    assert row["error"].value == pytest.approx(np.sqrt(terms @ correlation @ terms), rel=1e-6)
