"""Medians over galaxies, with bootstrap errors."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable
from helpers import get_region_row

import zb3d
from zb3d.analysis.statistics.stacking import bootstrap_medians


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("row_count", [1, 2, 7, 3000])
def test_bootstrap_medians_equals_explicit_resampling(row_count):
    values = np.random.default_rng(row_count).normal(size=(row_count, 4)).round(2)
    values[np.random.default_rng(0).random((row_count, 4)) < [0, 0.3, 0.995, 1]] = np.nan
    rng = np.random.default_rng(5)
    expected = [
        np.nanmedian(values[rng.integers(row_count, size=row_count)], axis=0) for _ in range(40)
    ]
    np.testing.assert_array_equal(bootstrap_medians(values, 40, 5), expected)


def test_stack_profiles_takes_differences_within_each_galaxy():
    def make_table(arm, overall):
        columns = {
            "radius": [1, 2] * 2 * u.one,
            "radius_min": [0, 1] * 2 * u.one,
            "region": ["arm"] * 2 + ["all"] * 2,
        }
        return QTable(columns | {"value": [arm, np.nan, overall, overall] * u.mag})

    tables = [
        make_table(0.4, 0.5),
        make_table(0.5, 0.6),
        make_table(np.nan, 5),
        make_table(np.nan, 6),
    ]
    stack = zb3d.stack_profiles(tables)
    assert get_region_row(stack, "arm-all")["value"].value == pytest.approx(-0.1)
    assert stack["n_galaxies"].tolist() == [2, 0, 4, 4, 2, 0] and np.isnan(stack["value"][1])
    np.testing.assert_array_equal(stack["error"], zb3d.stack_profiles(tables)["error"])
    tables[1]["radius_min"] *= 2
    with pytest.raises(ValueError, match="table 1 differs"):
        zb3d.stack_profiles(tables)
