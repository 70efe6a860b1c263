"""The projection kernels agree with Astropy's WCS and with NumPy's linear algebra."""

import numpy as np
import pytest
from astropy.wcs import WCS

from zb3d.kernels import gnomonic

PLANE = ((-2e-6, 1e-6, 3e-5), (1e-6, 2e-6, -4e-5))
MATRIX = gnomonic.build_projection(40, -70, PLANE)


@pytest.mark.parametrize("shape", [(), (0,), (3, 4)], ids=str)
def test_projection_matches_astropy_and_is_invertible(shape):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ("RA---TAN", "DEC--TAN"), (40, -70), (1, 1)
    x, y = np.random.default_rng(0).uniform(-1e4, 1e4, (2, *shape[::-1]))
    x, y = x.T, y.T  # not contiguous
    ra, dec = np.radians(
        wcs.wcs_pix2world(*(np.degrees(a * x + b * y + c) for a, b, c in PLANE), 0)
    )
    expected = [np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
    vectors = gnomonic.project_pixels(MATRIX, x, y)
    np.testing.assert_allclose(vectors / np.linalg.norm(vectors, axis=0), expected, atol=1e-12)
    inverse = gnomonic.invert_projection(MATRIX)
    np.testing.assert_allclose(inverse, np.linalg.inv(MATRIX), rtol=1e-9)
    np.testing.assert_allclose(gnomonic.project_vectors(inverse, vectors), (x, y), atol=1e-7)
    assert np.isnan(gnomonic.project_vectors(inverse, -vectors)).all()


def test_project_pixels_broadcasts_and_propagates_non_finite_values():
    vectors = gnomonic.project_pixels(MATRIX, [0, np.nan, np.inf], 1)
    assert np.isfinite(vectors).all(axis=0).tolist() == [True, False, False]


@pytest.mark.parametrize("dec", [-70, 90])
def test_compute_jacobian_at_tangent_point_equals_plane(dec):
    matrix = gnomonic.build_projection(0, dec, tuple((a, b, 0) for a, b, _ in PLANE))
    jacobian = gnomonic.compute_jacobian(gnomonic.project_pixels(matrix, [0, 1, 0], [0, 0, 1]))
    np.testing.assert_allclose(jacobian, np.array(PLANE)[:, :2], rtol=1e-8)


def test_linearize_projections_bounds_its_error():
    inverse = gnomonic.invert_projection(gnomonic.build_projection(41, -69, PLANE))
    affine, error = gnomonic.linearize_projections(MATRIX, inverse, 300, 200)
    corners = np.array([[0, 600, 0, 600], [0, 0, 400, 400], [1, 1, 1, 1]])
    exact = gnomonic.project_vectors(inverse, gnomonic.project_pixels(MATRIX, *corners[:2]))
    assert 0.3 * error < np.abs(affine @ corners - exact).max() < 1.1 * error
    assert np.isnan(gnomonic.linearize_projections(-MATRIX, inverse, 300, 200)[1])


def test_kernels_reject_wrong_shapes():
    with pytest.raises(ValueError, match="3x3"):
        gnomonic.invert_projection(np.eye(2))
    with pytest.raises(ValueError, match="3 components"):
        gnomonic.project_vectors(MATRIX, np.ones((2, 3)))


@pytest.mark.parametrize("point", [(12.5, -40.0), (np.nan, 1.0), (np.inf, 1.0)], ids=str)
def test_scalar_kernels_match_array_kernels(point):
    x, y = point
    vectors = gnomonic.project_pixels(MATRIX, [x, x + 1, x], [y, y, y + 1])
    np.testing.assert_array_equal(gnomonic.project_pixels(MATRIX, x, y), vectors[:, 0])
    jacobian = gnomonic.compute_jacobian_at(MATRIX, x, y)
    np.testing.assert_array_equal(jacobian, gnomonic.compute_jacobian(vectors))
    for center in ((41, -69), (221, 69)):  # nearby, and in the opposite hemisphere
        inverse = gnomonic.invert_projection(gnomonic.build_projection(*center, PLANE))
        expected = gnomonic.project_vectors(inverse, vectors[:, 0])
        np.testing.assert_array_equal(gnomonic.transfer_point(MATRIX, inverse, x, y), expected)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("window", [np.s_[2:9, -3:8], np.s_[0:1, 4:5], np.s_[5:2, 0:3]], ids=str)
def test_evaluate_affine_matches_matrix_product(window, dtype):
    affine = np.array([[0.3, 2], [-1.1, 0.7], [5, -8]]).T
    y, x = np.meshgrid(*(np.arange(span.start, span.stop) for span in window), indexing="ij")
    planes = gnomonic.evaluate_affine(affine, *window, dtype)
    expected = np.tensordot(affine, [x, y, np.ones_like(x)], 1).astype(dtype)
    np.testing.assert_allclose(planes, expected, atol=1e-5, strict=True)
