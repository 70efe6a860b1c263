import helpers
import numpy as np
import pytest
from astropy.wcs import WCS

from zb3d import Disk, SkyMap
from zb3d.analysis.morphology.disk_plane import PlaneProjection, list_variant_transforms

SHAPE = (60, 70)
POINTS = np.random.default_rng(0).uniform(-1, 1, (50, 2)) @ (1, 1j)


@pytest.mark.parametrize("distortion", [0, 1e-3])
def test_sample_image_matches_exact_projection_with_and_without_distortion(distortion):
    header = helpers.make_header(SHAPE, 0.4, angle=25, projection="TAN-SIP", A_ORDER=2, B_ORDER=2)
    header.update(A_2_0=distortion, B_1_1=distortion)
    grid, disk = SkyMap(np.zeros(SHAPE), WCS(header)).grid, helpers.make_disk(40, 0.6)
    expected = disk.to_pixels(grid, 6 * POINTS.real, 6 * POINTS.imag)
    projection = PlaneProjection(grid, disk, 6, origin=3 + 2j)
    y, x = np.indices(SHAPE, float)[:, 2:, 3:]
    actual = [projection.sample_image(coordinate, POINTS, 6) for coordinate in (x, y)]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_list_variant_transforms_matches_deprojection_by_each_variant():
    wcs = helpers.make_wcs(SHAPE, 0.4, angle=25)
    radius, _ = helpers.compute_polar(wcs, SHAPE, 40, 0.6)
    image = SkyMap(np.exp(-radius / 1.5) + np.random.default_rng(0).normal(0, 1e-3, SHAPE), wcs)
    disk, pixels = Disk.measure(image), (30 * POINTS.real, 30 * POINTS.imag)
    coordinates = np.array(disk.from_pixels(image.grid, *pixels))
    expected = [variant.from_pixels(image.grid, *pixels) for variant in disk.variants()]
    assert len(expected) == 2
    np.testing.assert_allclose(list_variant_transforms(disk) @ coordinates, expected, atol=1e-6)
