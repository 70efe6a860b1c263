"""Total star-formation rates, and the metallicity of Dopita et al. (2016)."""

import numpy as np
import pytest
from astropy import units as u
from astropy.cosmology import default_cosmology

import zb3d

FLUX_UNIT = u.Unit("1e-17 erg / (s cm2)")


def build_lines(galaxy, error, **fluxes):
    grid = galaxy.ifu.grid
    return {
        name: zb3d.SkyMap(np.full(grid.shape, flux), grid, unit=FLUX_UNIT, uncertainty=error)
        for name, flux in fluxes.items()
    }


@pytest.mark.parametrize("error", [0.01, 5])
def test_total_sfr_is_from_summed_luminosity_of_detected_and_faint_pixels(galaxy, error):
    lines = build_lines(galaxy, error, Halpha=4.0, Hbeta=1.0)
    disk = galaxy.disk.replace(redshift=0.05)
    table = zb3d.analysis.measure_sfr(lines, galaxy.segmentation.threshold(), disk)
    flux = 4 * (4 / 2.86) ** (2.535 / (3.609 - 2.535)) * np.asarray(table["n_pixels"]) * FLUX_UNIT
    luminosity = 4 * np.pi * default_cosmology.get().luminosity_distance(0.05) ** 2 * flux
    expected = luminosity.to_value(u.erg / u.s) * 10**-41.27
    assert table["n_pixels"][-1] == disk.contains(lines["Halpha"]).sum()
    np.testing.assert_allclose(table["value"].to_value(u.solMass / u.yr), expected, 1e-4)


def test_total_sfr_is_nan_for_agn_ionization(galaxy):
    lines = build_lines(galaxy, 0.01, Halpha=4.0, Hbeta=1.0, NII6583=5.0, OIII5007=8.0)
    assembled = zb3d.Galaxy(
        galaxy.segmentation, maps=lines, disk=galaxy.disk, redshift=0.05, alignment="skip"
    )
    table = assembled.measure_sfr()
    assert np.isnan(table["value"]).all() and "low_flux_fraction" in table.meta["flags"]


@pytest.mark.parametrize(("error", "is_detected"), [(0.01, True), (0.3, False)])
def test_n2s2_metallicity_follows_formula_for_pixels_and_regions(galaxy, error, is_detected):
    lines = build_lines(galaxy, error, Halpha=4.0, NII6583=1.6, SII6716=0.6, SII6731=0.4)
    abundance = zb3d.analysis.metallicity(lines, "N2S2")
    y = np.log10(1.6 / 1.0) + 0.264 * np.log10(1.6 / 4)
    expected = 8.77 + y + 0.45 * (y + 0.3) ** 5
    value = zb3d.region_statistics(abundance, None, galaxy.disk)["value"][0]
    assert value.value == pytest.approx(expected) and abundance.mask.all() != is_detected
    if is_detected:
        y_error = error / np.log(10) * np.linalg.norm([1.264 / 1.6, 0.264 / 4, 1, 1])
        expected_error = y_error * (1 + 2.25 * (y + 0.3) ** 4)
        assert abundance.data[0, 0] == pytest.approx(expected)
        assert abundance.error[0, 0] == pytest.approx(expected_error, rel=1e-3)


def test_n2s2_metallicity_is_nan_outside_calibrated_range(galaxy):
    lines = build_lines(galaxy, 0.001, Halpha=4.0, NII6583=2.0, SII6716=0.2, SII6731=0.1)
    assert zb3d.analysis.metallicity(lines, "N2S2").mask.all()
