"""The caching canvas draws text as Matplotlib does."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from zb3d.plotting.raster import CachingCanvas


def measure_ink(canvas_type, text, rotation):
    """Return the total darkness of a text, and its bounding box in pixels."""
    canvas = canvas_type(figure := Figure((2.5, 2.5), dpi=130))
    figure.text(0.5, 0.5, text, rotation=rotation, ha="center", va="center", color="blue")
    canvas.draw()
    ink = 1 - np.asarray(canvas.buffer_rgba())[..., 0] / 255
    points = np.argwhere(ink > 0.3)
    return ink.sum(), [*points.min(axis=0), *points.max(axis=0)]


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("text", ["−1.25 ± 0.3°", "To AVg Hα / R₉₀ 10ʰ", "$x^2$", "אבג 1"])
def test_caching_canvas_matches_agg(text, rotation):
    ink, box = measure_ink(CachingCanvas, text, rotation)
    expected_ink, expected_box = measure_ink(FigureCanvasAgg, text, rotation)
    assert ink == pytest.approx(expected_ink, rel=0.08)
    np.testing.assert_allclose(box, expected_box, atol=3)
