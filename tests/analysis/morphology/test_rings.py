"""Ellipse fits to ring maps."""

import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d.segmentation.flips import Flip

SIZE = 161
DISK = zb3d.Disk((80, 80), r90=60)


def render_ring(radius, axis_ratio=1.0, position_angle=0.0, width=7.0, center=(80, 80)):
    ellipse = zb3d.Disk(center, position_angle=position_angle * u.deg, axis_ratio=axis_ratio)
    distance, _ = ellipse.polar(zb3d.SkyMap(np.zeros((SIZE, SIZE))))
    return 0.9 * 0.5 ** ((2 * (distance.value - radius) / width) ** 2)


def build_map(ring):
    return zb3d.SegmentationMap(np.zeros_like(ring), ring=ring)


@pytest.mark.parametrize("faint_factor", [1, 0.3, 0])
def test_measure_rings_recovers_ellipse_with_a_faint_half(faint_factor):
    ring = render_ring(30, 0.7, 35)
    ring[:, :80] *= faint_factor
    (row,) = zb3d.measure_rings(build_map(ring), DISK)
    assert row["radius"].value == pytest.approx(30, rel=0.03)
    assert row["axis_ratio"].value == pytest.approx(0.7, abs=0.03)
    assert row["position_angle"].value == pytest.approx(35, abs=3)
    assert row["kind"] == "inner"
    assert 0 < row["radius_error"].value < 2


def test_measure_rings_separates_perpendicular_concentric_rings():
    ring = np.maximum(render_ring(26, 0.7, 20), 0.7 * render_ring(56, 0.85, 110))
    rings = zb3d.measure_rings(build_map(ring), DISK)
    assert rings["kind"].tolist() == ["inner", "outer"]
    np.testing.assert_allclose(rings["radius"].value, [26, 56], rtol=0.02)
    np.testing.assert_allclose(rings["position_angle"].value, [20, 110], atol=2)


def test_measure_rings_ignores_offset_and_clump():
    ring = np.maximum(render_ring(45, center=(85, 77)), render_ring(0, center=(95, 90)))
    (row,) = zb3d.measure_rings(build_map(ring), DISK)
    assert row["radius"].value == pytest.approx(45, rel=0.02)
    assert row["width"].value == pytest.approx(7, rel=0.1)
    assert row["kind"] == "outer"


@pytest.mark.parametrize("flip", [Flip.UP_DOWN, Flip.ROTATE_90, Flip.ANTITRANSPOSE])
def test_measure_rings_is_invariant_under_flips(flip):
    noise = np.random.default_rng(0).uniform(0.5, 1, (SIZE, SIZE))
    segmentation = build_map(render_ring(30, 0.7, 35) * noise)
    (expected,), (row,) = (zb3d.measure_rings(segmentation.moved(f), DISK) for f in ("none", flip))
    for name in ("radius", "width", "axis_ratio"):
        assert row[name].value == pytest.approx(expected[name].value, rel=1e-3)


def test_measure_rings_deprojects_with_the_disk():
    disk = DISK.replace(axis_ratio=0.6, position_angle=35 * u.deg)
    (row,) = zb3d.measure_rings(build_map(render_ring(30, 0.6, 35)), disk)
    assert row["deprojected_axis_ratio"].value == pytest.approx(1, abs=0.01)
    assert row["deprojected_radius"].value == pytest.approx(30, rel=0.01)


@pytest.mark.parametrize("ring", [None, np.zeros((SIZE, SIZE)), 0.1 * render_ring(30)])
def test_measure_rings_is_empty_without_a_ring(ring, tmp_path):
    rings = zb3d.measure_rings(zb3d.SegmentationMap(render_ring(30), ring=ring), DISK)
    assert len(rings) == 0
    assert rings.meta["flags"] == ["no_ring"]
    assert rings["radius"].unit == u.pix
    rings.write(tmp_path / "rings.ecsv")
