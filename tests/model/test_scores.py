"""Evaluation on labelled galaxies."""

from dataclasses import replace

import numpy as np
import pytest

from zb3d import simulate
from zb3d.model import Example, evaluate


def test_evaluate_is_independent_of_image_size():
    seg = simulate.galaxy(3, n_arms=2).segmentation
    maps = np.rint(255 * np.array([seg.spiral, seg.bar])).astype(np.uint8)
    original = Example("a", seg.image, maps, zoom=0.6)
    upsampled = replace(
        original, picture=seg.image.repeat(2, 0).repeat(2, 1), maps=maps.repeat(2, 1).repeat(2, 2)
    )
    first, second = (evaluate([example])["dice"][0] for example in (original, upsampled))
    assert len(original.picture) == 224 and first == pytest.approx(second, abs=0.03) and first > 0.5
