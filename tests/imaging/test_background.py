import numpy as np
import pytest
from astropy.stats import sigma_clipped_stats

from zb3d.imaging.background import estimate_border_statistics, sample_border_pixels


def test_border_statistics_match_astropy_sigma_clipping():
    rng = np.random.default_rng(0)
    image = rng.normal(10, 1, (150, 150)) + 50 * (rng.random((150, 150)) < 0.03)
    _, *expected = sigma_clipped_stats(sample_border_pixels(image))
    assert estimate_border_statistics(image) == pytest.approx(expected, abs=0.05)
