"""Line ratios by region."""

import numpy as np
import pytest

import zb3d
from zb3d import SkyMap


def test_line_ratio_divides_summed_fluxes():
    top, bottom = (
        SkyMap([[1.0, 1.0, 5.0]], uncertainty=0.1),
        SkyMap([[9.9, 0.1, np.nan]], uncertainty=0.1),
    )
    row = zb3d.line_ratio(top, bottom, None)[0]
    assert (row["value"].value, row["error"].value) == pytest.approx(
        (0.2, 0.2 * np.sqrt(0.02 / 4 + 0.02 / 100))
    )
