"""The overlap kernels agree with polygon clipping, and reject invalid arguments."""

import numpy as np
import pytest

from zb3d.kernels.overlap import (
    AxisWeights,
    divide_by_coverage,
    integrate_aligned_pixels,
    integrate_rotated_pixels,
)


def clip_polygon(vertices, axis, limit, sign):
    """Return the part of a convex polygon where ``sign * (vertex[axis] - limit)`` is positive."""
    clipped = []
    for start, end in zip(vertices, vertices[1:] + vertices[:1], strict=True):
        before, after = sign * (start[axis] - limit), sign * (end[axis] - limit)
        if before >= 0:
            clipped.append(start)
        if before * after < 0:
            clipped.append(start + (end - start) * before / (before - after))
    return clipped


def compute_overlap_matrix(affine, shape, source_shape):
    """Return the fraction of each output pixel that each input pixel covers."""
    overlaps, square = np.zeros((*shape, *source_shape)), np.array([[0, 1, 1, 0], [0, 0, 1, 1]])
    for row, column in np.ndindex(shape):
        corners = list(
            (affine[:, :2] @ np.add(square, [[column - 0.5], [row - 0.5]])).T + affine[:, 2]
        )
        for y in range(source_shape[0]):
            strip = clip_polygon(clip_polygon(corners, 1, y - 0.5, 1), 1, y + 0.5, -1)
            for x in range(source_shape[1]):
                if polygon := clip_polygon(clip_polygon(strip, 0, x - 0.5, 1), 0, x + 0.5, -1):
                    xs, ys = np.transpose(polygon)
                    overlaps[row, column, y, x] = abs(xs @ np.roll(ys, 1) - ys @ np.roll(xs, 1)) / 2
    return overlaps / abs(np.linalg.det(affine[:, :2]))


def integrate_aligned(planes, affine, shape):
    y_axis = AxisWeights(affine[1, 1], affine[1, 2], shape[0], planes.shape[1])
    x_axis = AxisWeights(affine[0, 0], affine[0, 2], shape[1], planes.shape[2])
    cropped = planes[:, y_axis.input_slice, x_axis.input_slice]
    return integrate_aligned_pixels(cropped, y_axis, x_axis)


def assert_matches_polygon_clipping(integrate, affine, source_shape):
    affine, shape, rng = np.array(affine, float), (4, 5), np.random.default_rng(0)
    planes = rng.normal(size=(3, *source_shape[::-1])).swapaxes(1, 2)  # not contiguous
    planes[1] *= rng.random(source_shape) < 0.1
    planes[2] = 0
    overlaps = compute_overlap_matrix(affine, shape, source_shape)
    means, coverage = integrate(planes, affine, shape)
    np.testing.assert_allclose(means, np.einsum("ijyx,pyx->pij", overlaps, planes), atol=5e-4)
    np.testing.assert_allclose(1 if coverage is None else coverage, overlaps.sum((2, 3)), atol=2e-4)
    assert not means[2].any()


@pytest.mark.parametrize("integrate", [integrate_aligned, integrate_rotated_pixels])
@pytest.mark.parametrize("source_shape", [(7, 9), (1, 1), (0, 3)], ids=str)
@pytest.mark.parametrize(
    "affine",
    [
        [[1, 0, 1], [0, 1, 2]],
        [[0.4, 0, 2.3], [0, -0.7, 5.1]],
        [[-1.3, 0, 8.9], [0, 1.6, -1.2]],
        [[3.7, 0, -2], [0, 2.2, 0.4]],
        [[1, 0, -1e9], [0, 1, 3]],
        [[1, 0, 3], [0, 1, 1e9]],
    ],
    ids=str,
)
def test_aligned_integrals_match_polygon_clipping(integrate, affine, source_shape):
    assert_matches_polygon_clipping(integrate, affine, source_shape)


@pytest.mark.parametrize("source_shape", [(7, 9), (1, 1)], ids=str)
@pytest.mark.parametrize(
    "affine",
    [
        [[0.5, -0.3, 3], [0.3, 0.5, 2]],
        [[0, 1, 0], [1, 0, 0]],
        [[1, 1, -3], [1, -1, 2]],
        [[-2.4, 1.1, 9], [0.7, 2.9, -3]],
        [[1, 1e-17, -1], [-1e-17, 1, 4.5]],
    ],
    ids=str,
)
def test_rotated_integrals_match_polygon_clipping(affine, source_shape):
    assert_matches_polygon_clipping(integrate_rotated_pixels, affine, source_shape)


@pytest.mark.parametrize("integrate", [integrate_aligned, integrate_rotated_pixels])
def test_integrators_accept_empty_output_and_non_finite_values(integrate):
    planes, affine = np.full((1, 3, 3), np.nan), np.eye(2, 3)
    planes[0, 0] = np.inf
    assert integrate(planes, affine, (0, 2))[0].shape == (1, 0, 2)
    assert not np.isfinite(integrate(planes, affine, (3, 3))[0]).any()


@pytest.mark.parametrize("integrate", [integrate_aligned, integrate_rotated_pixels])
@pytest.mark.parametrize("step", [0, np.nan, np.inf])
def test_integrators_reject_invalid_step(integrate, step):
    with pytest.raises(ValueError, match="finite"):
        integrate(np.ones((1, 3, 3)), np.array([[step, 0, 0], [0, 1, 0]], float), (2, 2))


def test_aligned_integrator_rejects_uncropped_planes():
    axis = AxisWeights(1, 2, 2, 9)
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        integrate_aligned_pixels(np.ones((1, 9, 9)), axis, axis)


def test_divide_by_coverage_gives_nan_below_minimum():
    means, coverage = np.ones((2, 1, 3), np.float32), np.array([[0.4, 0.5, np.nan]])
    divide_by_coverage(means, coverage, 0.5)
    np.testing.assert_array_equal(means, [[[np.nan, 2, np.nan]]] * 2)
    with pytest.raises(ValueError, match="coverage must match"):
        divide_by_coverage(means, coverage.T, 0.5)


@pytest.mark.parametrize("source_shape", [(37, 41), (1, 1), (0, 3)], ids=str)
@pytest.mark.parametrize("step", [0.4, -1.3, 3.7])
def test_integrate_aligned_pixels_gives_same_means_for_boolean_and_float(source_shape, step):
    masks = np.random.default_rng(0).random((3, *source_shape)) < [[[0]], [[0.01]], [[0.6]]]
    affine = np.array([[step, 0, 10.2], [0, 0.9, -1.4]])
    means, _ = integrate_aligned(masks, affine, (30, 20))
    np.testing.assert_array_equal(means, integrate_aligned(1.0 * masks, affine, (30, 20))[0])
