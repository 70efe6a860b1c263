"""Means, medians and sums, with their errors."""

import numpy as np
import pytest
from scipy import stats

import zb3d
from zb3d import SkyMap


@pytest.mark.parametrize("intrinsic_scatter", [0, 30])
def test_median_error_matches_monte_carlo_scatter(intrinsic_scatter):
    rng = np.random.default_rng(0)
    truth, sigma = (
        intrinsic_scatter * rng.normal(size=(20, 20)),
        np.where(rng.random((20, 20)) < 0.02, 1e3, 1),
    )
    trials = [SkyMap(rng.normal(truth, sigma), uncertainty=sigma) for _ in range(150)]
    rows = [zb3d.region_statistics(trial, None, statistic="median")[0] for trial in trials]
    reported, actual = (
        np.median([row["error"] for row in rows]),
        np.std([row["value"] for row in rows]),
    )
    assert reported == pytest.approx(actual, rel=0.25)


def test_statistics_of_uint8_map_do_not_overflow():
    skymap = SkyMap(np.array([[200, 100, 255, 1]], np.uint8))
    values = {
        name: zb3d.region_statistics(skymap, None, statistic=name)["value"][0]
        for name in ("mean", "median", "sum")
    }
    assert values == {"mean": 139, "median": 150, "sum": 556}
    assert (
        zb3d.region_statistics(skymap, None, statistic="median", weights=[[5, 1, 1, 1]])["value"][0]
        == 200
    )


def test_weighted_median_matches_scipy():
    values, weights = np.random.default_rng(0).random((2, 1, 50))
    table = zb3d.region_statistics(SkyMap(values), None, statistic="median", weights=weights)
    expected = stats.quantile(values[0], 0.5, weights=weights[0], method="averaged_inverted_cdf")
    assert table["value"][0].value == pytest.approx(expected)
