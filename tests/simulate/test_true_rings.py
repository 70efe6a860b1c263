"""Simulated rings and their true map."""

import numpy as np

import zb3d


def test_ring_map_moves_the_ring_out_of_the_arm_map_and_keeps_the_image():
    options = {"scale_length": 2.5, "ring_radius": 4, "n_arms": 0, "bar_length": 0}
    separate, merged = (zb3d.simulate.galaxy(1, **options, ring_map=flag) for flag in (True, False))
    assert separate.segmentation.spiral.max() == 0
    assert merged.segmentation.ring is None
    np.testing.assert_allclose(
        merged.segmentation.spiral, 0.7 * separate.segmentation.ring, atol=0.04
    )
    np.testing.assert_allclose(separate.cutout.flux("g"), merged.cutout.flux("g"), atol=1e-6)
