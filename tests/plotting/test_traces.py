import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.ndimage import map_coordinates

import zb3d
from zb3d.plotting import plot_overlay
from zb3d.plotting.traces import TRACE_STYLES, compute_traces

SHAPE = frozendict(axis_ratio=0.6, position_angle=50, scale_length=4)


def trace_galaxy(mock, grid, kind):
    galaxy = zb3d.Galaxy(mock.segmentation, disk=mock.disk)
    traces = compute_traces(grid, galaxy.disk, galaxy.arms, galaxy.bar, galaxy.rings)
    return [trace.points for trace in traces if trace.kind == kind]


@pytest.mark.parametrize("winding", "SZ")
def test_ridges_and_spirals_follow_the_arms_of_a_mirrored_map(winding):
    mock = zb3d.simulate.galaxy(1, n_arms=2, winding=winding, irregularity=0, **SHAPE)
    grid = mock.segmentation.grid.crop(np.s_[:, ::-1])
    plane = mock.segmentation.spiral[:, ::-1]
    for kind in ("arm", "spiral"):
        curves = trace_galaxy(mock, grid, kind)
        assert len(curves) == 2
        for points in curves:
            assert np.median(map_coordinates(plane, points[::-1], order=1)) > 0.6 * plane.max()


def test_bar_marks_and_ring_lie_on_their_maps():
    mock = zb3d.simulate.galaxy(1, bar_length=9, outer_ring_radius=13, **SHAPE)
    segmentation = mock.segmentation
    (ring,) = trace_galaxy(mock, segmentation.grid, "ring")
    heights = map_coordinates(segmentation.ring, ring[::-1], order=1)
    assert np.percentile(heights, 10) > 0.6 * segmentation.ring.max()
    ends = np.mean(trace_galaxy(mock, segmentation.grid, "bar"), axis=2)
    center = mock.disk.center_on(segmentation.grid)
    np.testing.assert_allclose(ends.mean(axis=0), center, atol=0.01)
    inner, outer = (
        map_coordinates(segmentation.bar, (center + factor * (ends - center)).T[::-1], order=1)
        for factor in (0.85, 1.15)
    )
    assert outer.max() < segmentation.bar.max() / 2 < inner.min()


def test_galaxy_plot_draws_traces_unless_overlay_is_false(galaxy):
    galaxy = zb3d.Galaxy(galaxy.segmentation, disk=galaxy.disk)
    for overlay, count in ((True, 2), (False, 0)):
        labels = [line.get_label() for line in galaxy.plot(Figure(), overlay=overlay).lines]
        for kind in ("arm", "spiral", "bar"):
            assert labels.count(TRACE_STYLES[kind].label) == count
    with pytest.raises(ValueError, match="require disk"):
        plot_overlay(galaxy.segmentation, arms=galaxy.arms)
