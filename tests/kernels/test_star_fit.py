import numpy as np
import pytest
import skies
from scipy import optimize

from zb3d.imaging.moffat import _FIT_PARAMETERS
from zb3d.kernels.star_fit import fit_stars

Y, X = np.indices((40, 70))
POSITIONS = np.array([15.3 + 20.2j, 50.1 + 18.6j])


def render_stars(fwhm, inverse_beta, *stars):
    """Return two stars, each of (flux, x, y) and a background plane on its half of the image."""
    halves = [
        flux * skies.evaluate_moffat(X - x, Y - y, fwhm, 1 / inverse_beta) + a + b * X + c * Y
        for flux, x, y, a, b, c in np.reshape(stars, (2, 6))
    ]
    return np.where(X < 33, *halves)


TRUTH = (4, 0.3, 900, 15.3, 20.2, 1, 0.01, 0, 400, 50.1, 18.6, 2, 0, -0.02)
IMAGE = render_stars(*TRUTH)


def test_fit_stars_matches_scipy_least_squares():
    image = IMAGE + np.random.default_rng(0).normal(0, 0.1, X.shape)
    is_fitted = np.any([abs(X + 1j * Y - position.round()) <= 9 for position in POSITIONS], axis=0)
    expected = optimize.least_squares(lambda p: (render_stars(*p) - image)[is_fitted] / 0.1, TRUTH)
    parameters = _FIT_PARAMETERS | {"fit_radius": 1.8, "core_radius": 1.8, "tolerance": 1e-6}
    parameters |= {"model_error": 0, "outlier_sigma": 1e9}
    fwhm, inverse_beta, variance, peaks = fit_stars(image, POSITIONS, 5, 0.2, 1e3, 0.1, parameters)
    assert (fwhm, inverse_beta) == pytest.approx(expected.x[:2], rel=1e-3)
    expected_variance = np.linalg.inv(expected.jac.T @ expected.jac)[0, 0] / fwhm**2
    assert variance == pytest.approx(expected_variance, rel=0.02)
    assert peaks == pytest.approx(
        skies.evaluate_moffat(0, 0, 4, 1 / 0.3) * np.array([900, 400]), rel=0.03
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_fit_stars_skips_saturated_star_and_missing_wing_pixels(value):
    image = np.asfortranarray(IMAGE, np.float32)
    image[20, 16] = image[19, 58] = value
    fwhm, inverse_beta, _, peaks = fit_stars(image, POSITIONS, 5, 0.3, 0.1, 0, _FIT_PARAMETERS)
    assert (fwhm, inverse_beta, len(peaks)) == pytest.approx((4, 0.3, 1), rel=0.01)


@pytest.mark.parametrize(
    ("image", "positions", "fwhm"),
    [
        (IMAGE, [np.nan, np.inf, -5, 70 + 9j, 20j], 4),
        (IMAGE, [], 4),
        (IMAGE, POSITIONS, np.nan),
        (IMAGE, POSITIONS, 1e30),
        (np.ones_like(IMAGE), POSITIONS, 4),
        (np.ones((1, 1)), [0], 0.5),
        (np.ones((0, 0)), [0], 4),
    ],
)
def test_fit_stars_is_unconstrained_without_usable_star(image, positions, fwhm):
    result = fit_stars(image, np.array(positions, complex), fwhm, 0.3, 0.1, 0, _FIT_PARAMETERS)
    assert result[2] == np.inf and not len(result[3])
