from types import SimpleNamespace

import numpy as np
import pytest

from zb3d.imaging.classification import classify_contaminants
from zb3d.imaging.detection import Sources


@pytest.mark.parametrize(
    ("width", "height", "color_excess", "clump_excess", "is_contaminant"),
    [
        (1.2, 4, 1, 1, False),  # a blend of clumps
        (1.05, 4, 1, 1, True),  # unresolved
        (1.2, 8, 1, 1, True),  # too bright
        (1.2, 4, 1, 0.7, True),  # redder than the clumps
        (1.2, 4, 0, 0, True),  # without colors
    ],
)
def test_brightest_source_is_clump_only_if_blended_and_of_clump_color(
    width, height, color_excess, clump_excess, is_contaminant
):
    heights, hwhm = np.array([height, 2, 1.5, 1.2, 1, 0.9]), 2.5 * np.array([width, *[1] * 5])
    is_true, unused = np.ones(6, bool), np.zeros(6)
    sources = Sources(unused, heights, hwhm, 5.6 * heights * hwhm**2, unused, is_true)
    model = SimpleNamespace(measure_flux=lambda max_radius: 6400, extent=40)
    colors = np.array([[color_excess, *[clump_excess] * 5]] * 2, float)
    result = classify_contaminants(sources, model, is_true, np.full(6, 0.6), 2.5, colors)
    assert result.tolist() == [is_contaminant, *[False] * 5]
