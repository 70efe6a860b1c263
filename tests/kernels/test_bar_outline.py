import numpy as np
import pytest
from contourpy import contour_generator
from scipy import ndimage

from zb3d.kernels.bar_outline import find_median_peak, measure_principal_extent, trace_contour


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (2, 5), (3, 3), (30, 21)])
def test_find_median_peak_matches_scipy(shape):
    image = np.random.default_rng(0).normal(1, 1, shape).astype(np.float32).round(1)[::-1]
    image[3::4, ::3], image[5::9, 1::7] = np.nan, np.inf
    expected = ndimage.median_filter(np.fmax(image, 0), 3, mode="constant").max(initial=0)
    assert find_median_peak(image) == expected


@pytest.mark.parametrize("seed", range(8))
def test_trace_contour_matches_contourpy_with_saddles_and_holes(seed):
    image = np.pad(np.random.default_rng(seed).random((12, 15), np.float32), 1).T
    row, column = np.unravel_index(image.argmax(), image.shape)
    labels, _ = ndimage.label(image >= 0.5, np.ones((3, 3)))
    isolated = np.where(np.isin(labels, (0, labels[row, column])), image, 0)
    expected = max(contour_generator(z=isolated, line_type="Separate").lines(0.5), key=len)
    contour = trace_contour(image, row, column, 0.5)
    assert contour[0].tolist() == contour[-1].tolist()
    actual, expected = (np.sort((points[1:] @ (1, 1j)).round(6)) for points in (contour, expected))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("value", [1, np.nan, np.inf])
def test_trace_contour_stays_inside_image_whose_border_is_not_below_level(value):
    image = np.full((4, 5), value, float)
    image[1, 1] = 2
    assert len(trace_contour(image, 1, 1, 0.5)) == (5 if np.isnan(value) else 11)


@pytest.mark.parametrize(("row", "column", "level"), [(0, 1, 0), (1, 9, 0), (1, 1, 2), (-1, 1, 0)])
def test_trace_contour_rejects_seed_on_border_or_below_level(row, column, level):
    with pytest.raises(ValueError, match="inside the border"):
        trace_contour(np.ones((3, 3)), row, column, level)


def test_measure_principal_extent_of_rotated_rectangle_ignores_vertex_density():
    corners = np.array([-3 - 1j, 1 - 1j, 2 - 1j, 3 - 1j, 3 + 1j, -3 + 1j, -3 - 1j])
    points = corners * np.exp(0.4j) + (500 + 70j)
    polygon = np.array([points.real, points.imag]).T
    assert measure_principal_extent(polygon) == pytest.approx((6, 2, 0.4))
    assert measure_principal_extent(polygon[::-1]) == pytest.approx((6, 2, 0.4))


def test_measure_principal_extent_has_no_angle_for_point_and_rejects_empty_polygon():
    assert np.isnan(measure_principal_extent(np.ones((1, 2)))[2])
    with pytest.raises(ValueError, match="polygon must have shape"):
        measure_principal_extent(np.empty((0, 2)))
