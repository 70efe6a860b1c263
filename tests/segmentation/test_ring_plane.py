"""The ring plane of a segmentation map, and the structure estimates that accompany it."""

import numpy as np
import pytest
from astropy.io import fits

from zb3d import SegmentationMap
from zb3d.geometry.grid import Grid
from zb3d.segmentation.flips import Flip
from zb3d.segmentation.structure import StructureEstimate

STRUCTURE = StructureEstimate(0.9, 0.2, 0.8, (0.1, 0.7, 0.2), 18.5, 2.5, 4.0, 1.0, 0.6, 25.0, 0.05)


def test_write_round_trips_ring_coverage_and_structure(tmp_path):
    spiral, ring = np.full((2, 4, 5), 0.2)
    ring[1, 2] = np.nan
    meta = {"structure": STRUCTURE.to_dict()}
    SegmentationMap(spiral, ring=ring, ring_spread=spiral, meta=meta).write(tmp_path / "map.fits")
    restored = SegmentationMap.read(tmp_path / "map.fits")
    np.testing.assert_allclose(restored.ring, ring, atol=1e-6)
    np.testing.assert_allclose([restored.spiral, restored.ring_spread], 0.2, atol=1e-6)
    assert restored.metadata.structure == STRUCTURE
    assert fits.getval(tmp_path / "map.fits", "ZB3DFMT") == 2


def test_version_1_file_has_no_ring_plane(tmp_path):
    SegmentationMap([[0.2, np.nan]]).write(tmp_path / "map.fits")
    fits.setval(tmp_path / "map.fits", "ZB3DFMT", value=1)
    restored = SegmentationMap.read(tmp_path / "map.fits")
    assert restored.ring is None
    assert restored.ring_spread is None
    np.testing.assert_array_equal(restored.usable("ring"), [[0, np.nan]])


def measure_position_angle(segmentation):
    y, x = np.indices(segmentation.shape)
    pixels = np.array([x.ravel(), y.ravel()])
    covariance = np.cov(segmentation.grid.jacobian @ pixels, aweights=segmentation.ring.ravel())
    east, north = np.linalg.eigh(covariance)[1][:, 1]
    return np.degrees(np.arctan2(east, north)) % 180


@pytest.mark.parametrize("flip", Flip)
@pytest.mark.parametrize("jacobian", [[[-1, 0], [0, 1]], [[0.8, -0.6], [0.6, 0.8]]])
def test_moved_transforms_structure_position_angle(flip, jacobian):
    grid = Grid.from_jacobian((150, 2), np.array(jacobian), (41, 45))
    y, x = np.indices(grid.shape)
    east, north = np.tensordot(grid.jacobian, [x - 22, y - 20], 1)
    sine, cosine = np.sin(np.radians(25)), np.cos(np.radians(25))
    major, minor = east * sine + north * cosine, east * cosine - north * sine
    ring = np.exp(-((major / 6) ** 2) - (minor / 3) ** 2)
    meta = {"structure": STRUCTURE.to_dict()}
    moved = SegmentationMap(0 * ring, wcs=grid, ring=ring, meta=meta).moved(flip)
    expected = measure_position_angle(moved)
    assert moved.metadata.structure.position_angle == pytest.approx(expected, abs=0.1)
