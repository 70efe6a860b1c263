"""Maps that are functions of fluxes."""

import helpers
import numpy as np
import pytest

import zb3d
from zb3d import SkyMap


def test_region_mean_of_noisy_log_ratio_is_unbiased(galaxy):
    rng, flux = np.random.default_rng(0), galaxy.ifu["Halpha"]
    sigma = 0.25 * np.nanmedian(flux).value
    first, second = (
        SkyMap(gain * flux.filled() + rng.normal(0, sigma, flux.shape), flux.wcs, uncertainty=sigma)
        for gain in (0.4, 1)
    )
    table = zb3d.region_statistics(
        (first / second).log10(), galaxy.segmentation.threshold(), galaxy.disk
    )
    for region in ("arm", "interarm"):
        assert helpers.get_region_row(table, region)["value"].value == pytest.approx(
            np.log10(0.4), abs=0.015
        )


def test_with_errors_matches_closed_form_of_color():
    fluxes = np.geomspace(0.1, 1e4, 6, dtype=np.float32).reshape(2, 3)
    ivar = dict.fromkeys("gr", np.full(fluxes.shape, 100.0))
    color = zb3d.Cutout({"g": fluxes, "r": 3 * fluxes}, ivar=ivar).color()
    values, error = color.formula.evaluate_with_errors()
    np.testing.assert_allclose(values, color.data, rtol=1e-6)
    np.testing.assert_allclose(error, color.error, rtol=1e-4)
