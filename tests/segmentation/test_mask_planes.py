"""Resampling of masks is independent of earlier calls."""

import pickle

import numpy as np

from zb3d.geometry.grid import Grid


def test_resampled_planes_equal_those_of_new_masks(galaxy):
    masks, grid = galaxy.segmentation.threshold(), galaxy.cutout.grid
    other_grid = Grid.north_up(*grid.center, 1.3 * grid.scale, grid.shape)
    window = slice(40, 140), slice(50, 130)
    calls = [(grid, None, None), (grid, window, None), (grid, window, 2), (other_grid, window, 3)]
    for arguments in calls * 2:
        new_masks = galaxy.segmentation.threshold()
        actual = masks.fractions_on(*arguments) + masks.soft_on(*arguments[:2])
        expected = new_masks.fractions_on(*arguments) + new_masks.soft_on(*arguments[:2])
        np.testing.assert_array_equal(actual, expected)
        for plane in actual:
            plane[:] = -1  # The caller owns the results.


def test_pickled_masks_omit_convolved_planes(galaxy):
    masks = galaxy.segmentation.threshold()
    size = len(pickle.dumps(masks))
    masks.fractions_on(galaxy.cutout.grid, psf=2)
    assert len(pickle.dumps(masks)) == size
