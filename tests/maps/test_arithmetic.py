"""Ufuncs and NumPy functions of maps."""

import helpers
import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d import SkyMap, region_statistics

WCS = helpers.make_wcs((8, 8), 1)


@pytest.fixture
def ramp():
    values = np.arange(1.0, 65).reshape(8, 8)
    return SkyMap(values * u.Jy, WCS, uncertainty=0.1, mask=values == 64, psf=2 * u.arcsec)


def test_arithmetic_preserves_unrecognized_unit():
    skymap = SkyMap([[1.0, 3.0]], unit="ARBITRARY", uncertainty=1)
    assert str(region_statistics(SkyMap(2 * skymap), None)["value"][0]) == "4.0 ARBITRARY"
    assert (skymap / skymap).unit == u.one


def test_arithmetic_preserves_psf_bins_and_correlation():
    extras = {"psf": 2 * u.arcsec, "bins": [[0, 0, 1]], "correlation": 1.5}
    numerator = SkyMap([[2.0, 2.0, 2.0]], unit="Jy", uncertainty=0.2, **extras)
    denominator = SkyMap([[1000.0, 0.0, -1000.0]], unit="mJy", uncertainty=100)
    ratio = (numerator / denominator).log10()
    assert ratio.mask.tolist() == [[False, True, True]]
    assert (ratio.data[0, 0], ratio.error[0, 0]) == pytest.approx(
        (np.log10(2), 0.1414 / np.log(10)), rel=1e-3
    )
    for derived in (
        ratio,
        numerator.with_data(numerator.data + 1),
        2 * u.s * numerator,
        numerator**2,
        -numerator,
    ):
        assert (derived.psf, derived.correlation, derived.bins.tolist()) == (
            2 * u.arcsec,
            1.5,
            [[0, 0, 1]],
        )
    assert (numerator + denominator).data[0, 0] == 3 and (1 * u.Jy - numerator).data[0, 0] == -1
    with pytest.raises(u.UnitsError):
        numerator + 1
    with pytest.raises(ValueError, match="same shape and WCS"):
        numerator / SkyMap(denominator, helpers.make_wcs((1, 3), 1))


def test_reductions_exclude_masked_pixels(ramp):
    assert np.nanmedian(ramp) == np.median(ramp) == 32 * u.Jy and np.max(ramp) == 63 * u.Jy
    np.testing.assert_array_equal((ramp - np.nanmedian(ramp)).data[0, :2], [-31, -30])
    assert np.count_nonzero(ramp > 60 * u.Jy) == 3


def test_ufuncs_propagate_errors_and_units(ramp):
    root, scaled = np.sqrt(ramp), u.s * ramp
    assert (root.data[0, 3], root.error[0, 3]) == pytest.approx((2, 0.025))
    assert root.unit == u.Jy**0.5 and scaled.unit == u.Jy * u.s and isinstance(scaled, SkyMap)
    assert np.log10(ramp).kind == "logarithm" and (ramp / ramp).kind == "ratio"


def test_contrast_of_logarithm_is_invariant_to_gain(galaxy):
    arguments, flux = (galaxy.segmentation.threshold(), galaxy.disk), galaxy.ifu["Halpha"]
    unscaled, scaled = (zb3d.arm_contrast((gain * flux).log10(), *arguments) for gain in (1, 1000))
    assert abs(scaled.value - unscaled.value).value < 1e-5
    assert 0.1 < unscaled.value.value < 0.4
