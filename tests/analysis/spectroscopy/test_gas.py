"""Attenuation, star formation, metallicity and excitation."""

import helpers
import ifu_files
import numpy as np
import pytest
from astropy import units as u
from astropy.cosmology import Planck18
from astropy.table import Table

import zb3d
from zb3d.analysis import attenuation, bpt_class, metallicity, sfr_density
from zb3d.analysis.spectroscopy.gas import MIN_FLUX_FRACTION, exclude_pixels, find_non_star_forming
from zb3d.cli import main
from zb3d.flags import describe_flag

FLUX_UNIT = u.Unit("1e-17 erg / (s cm2)")
LINE_NAMES = "Halpha", "Hbeta", "NII6583", "OIII5007"


def make_lines(*fluxes, wcs=None, **options):
    return {
        name: zb3d.SkyMap(np.array(flux, float, ndmin=2) * FLUX_UNIT, wcs, **options)
        for name, flux in zip(LINE_NAMES, fluxes, strict=False)
    }


def test_attenuation_equals_r_v_for_unit_color_excess():
    a_v = attenuation(make_lines([2.86, 2.86 * 10 ** (0.4 * 1.074)], [1, 1]))
    assert u.allclose(a_v.quantity, [0, 3.1] * u.mag, atol=1e-6 * u.mag)


def test_sfr_density_matches_calculation_with_cosmological_distances():
    lines = make_lines([286, 572, 100], [100, 100, 100], wcs=helpers.make_wcs((1, 3), 0.5))
    density = sfr_density(lines, helpers.make_disk(axis_ratio=0.5, redshift=0.05))
    luminosity = 4 * np.pi * Planck18.luminosity_distance(0.05) ** 2 * lines["Halpha"].quantity
    area = (0.5 * u.arcsec * Planck18.kpc_proper_per_arcmin(0.05)).to(u.kpc) ** 2 / 0.5
    rate = luminosity.to_value(u.erg / u.s) * 10**-41.27 * np.array([1, 2**2.36, 1])
    np.testing.assert_allclose(density.data, rate / area.value, rtol=1e-3)
    with pytest.raises(ValueError, match="redshift"):
        sfr_density(lines, helpers.make_disk())


def test_metallicity_is_nan_outside_calibration_range():
    lines = make_lines([10, 10], [3, 3], [1, 9], [3, 0.1])
    np.testing.assert_allclose(metallicity(lines).filled(), [[8.319, np.nan]])
    np.testing.assert_allclose(metallicity(lines, "N2").filled(), [[8.281, np.nan]])
    np.testing.assert_allclose(metallicity(lines, "O3N2_PP04").filled(), [[8.41, np.nan]])


def test_bpt_class_classifies_detected_pixels_only():
    fluxes = [30] * 5, [10] * 5, [6, 21, 30, 120, 6], [5, 8, 50, 4, 2]
    assert bpt_class(make_lines(*fluxes, uncertainty=1)).tolist() == [[1, 2, 3, 3, 0]]


def test_metallicity_includes_faint_spaxels_and_excludes_agn(galaxy):
    rng, flux = np.random.default_rng(0), np.nan_to_num(galaxy.ifu["Halpha"].filled())
    radius, sigma = galaxy.disk.polar(galaxy.ifu)[0].value, 0.1 * np.median(flux[flux > 0])
    line_ratios = 1, 0.3, np.where(radius < 2, 1.5, 0.3), np.where(radius < 2, 1.5, 0.1)
    noisy = (ratio * flux + rng.normal(0, sigma, flux.shape) for ratio in line_ratios)
    maps = make_lines(*noisy, wcs=galaxy.ifu.wcs, uncertainty=sigma)
    observed = zb3d.Galaxy(galaxy.segmentation, maps=maps, disk=galaxy.disk)

    def measure_mean(name, region):
        return helpers.get_region_row(observed.regions(name), region)["value"].value

    expected = 8.533 - 0.214 * np.log10(0.1 / 0.3 / 0.3)
    assert [measure_mean("metallicity", region) for region in ("interarm", "all")] == pytest.approx(
        [expected] * 2, abs=0.01
    )
    assert measure_mean("metallicity@all", "all") < expected - 0.01
    assert "metallicity_N2" in observed.keys()  # noqa: SIM118
    assert (
        not observed["Halpha@AGN"].mask[radius < 1].any()
        and observed["Halpha@AGN"].mask[radius > 3].all()
    )


def make_noisy_galaxy(galaxy, nii_ratio=0.3, oiii_ratio=0.1, noise=0.15):
    """Return a galaxy with a Balmer decrement of 4. ``noise`` is relative to the median H-alpha."""
    rng, flux = np.random.default_rng(0), np.nan_to_num(galaxy.ifu["Halpha"].filled())
    sigma = noise * np.median(flux[flux > 0])
    ratios = 1, 0.25, nii_ratio, oiii_ratio
    noisy = (ratio * flux + rng.normal(0, sigma, flux.shape) for ratio in ratios)
    maps = make_lines(*noisy, wcs=galaxy.ifu.wcs, uncertainty=sigma, mask=flux <= 0)
    return zb3d.Galaxy(galaxy.segmentation, maps=maps, disk=galaxy.disk, redshift=0.03)


@pytest.mark.parametrize("name", ["A_V", "SFR_density", "metallicity"])
def test_gas_map_is_nan_in_undetected_pixels_but_regions_include_them(galaxy, name):
    observed, noiseless = make_noisy_galaxy(galaxy), make_noisy_galaxy(galaxy, noise=1e-6)
    skymap, hbeta = observed[name], observed["Hbeta"]
    is_faint = hbeta.data < 3 * hbeta.error
    assert (is_faint & ~hbeta.mask).any()
    assert np.isnan(skymap.data[is_faint]).all() and skymap.mask[is_faint].all()
    pixels = zb3d.pixel_table(skymap, observed.masks, observed.disk)
    assert len(pixels) and not is_faint[pixels["y"], pixels["x"]].any()
    table, expected = observed.regions(name), noiseless.regions(name)
    assert (abs(table["value"] - expected["value"]) < 3 * table["error"]).all()
    assert (table["flux_fraction"] > 0.95).all()
    np.testing.assert_allclose(table["n_pixels"], expected["n_pixels"], rtol=0.01)


@pytest.mark.parametrize("name", ["SFR_density", "metallicity_N2"])
def test_gas_map_is_nan_and_flagged_for_composite_disk_with_faint_rim(galaxy, name):
    observed = make_noisy_galaxy(galaxy, nii_ratio=0.6, oiii_ratio=0.25, noise=0.1)
    for table in (observed.regions(name), observed.profile(name), observed.across(name)):
        assert np.isnan(table["value"]).all() and "low_flux_fraction" in table.meta["flags"]
    contrast = observed.contrast(name)
    assert np.isnan(contrast.value) and "low_flux_fraction" in contrast.flags
    row = observed.measure(maps=name)
    assert np.isnan(row[f"{name}_all"]) and row[f"{name}_all_flux_fraction"] < 0.05
    assert np.isnan(row[f"{name}_offset"]).all() and row["message"] == ""
    flags = row["flags"].split()
    assert f"{name}_low_flux_fraction" in flags and "low_flux_fraction" not in flags
    assert np.isfinite(observed.regions(f"{name}@composite")["value"]).all()


@pytest.mark.parametrize("name", ["SFR_density", "metallicity_N2", "metallicity_N2S2"])
def test_agn_is_excluded_and_flagged_without_oiii(galaxy, name):
    is_agn, halpha = galaxy.disk.polar(galaxy.ifu)[0].value < 2, galaxy.ifu["Halpha"]
    flux = np.where(halpha.mask, np.nan, 1.0)
    ratios = {"Halpha": 1, "Hbeta": 0.3, "NII6583": np.where(is_agn, 0.7, 0.3)}
    ratios |= {"SII6716": 0.3, "SII6731": 0.2}

    def build_galaxy(ratios):
        maps = {key: zb3d.SkyMap(flux * r * FLUX_UNIT, halpha.grid) for key, r in ratios.items()}
        return zb3d.Galaxy(galaxy.segmentation, maps=maps, disk=galaxy.disk.replace(redshift=0.03))

    partial, complete = build_galaxy(ratios), build_galaxy(ratios | {"OIII5007": 0.1})
    np.testing.assert_array_equal(partial[name].mask, is_agn | halpha.mask)
    table, expected = partial.regions(name), complete.regions(name)
    assert u.allclose(table["value"], expected["value"], equal_nan=True)
    assert "bpt_incomplete" in set(table.meta["flags"]) - set(expected.meta["flags"])
    assert np.isfinite(partial[f"{name}@all"].data[is_agn]).all() == (name != "metallicity_N2")


def test_sfr_is_flagged_with_only_balmer_lines(galaxy):
    lines = make_lines(*np.ones((2, *galaxy.ifu.shape)), wcs=galaxy.ifu.grid)
    observed = zb3d.Galaxy(galaxy.segmentation, maps=lines, disk=galaxy.disk.replace(redshift=0.03))
    row = observed.measure(["sfr"], maps=["SFR_density", "A_V"])
    flags = {flag for flag in row["flags"].split() if "bpt" in flag}
    assert flags == {"SFR_density_bpt_incomplete", "sfr_total_bpt_incomplete"}
    assert np.isfinite(row["sfr_total_all"]) and all(map(describe_flag, flags))


@pytest.mark.parametrize("name", ["metallicity", "SFR_density"])
def test_flux_fraction_survives_arithmetic_and_storage(galaxy, tmp_path, name):
    is_agn = galaxy.disk.polar(galaxy.ifu)[0].value < 3
    observed = make_noisy_galaxy(galaxy, *np.where(is_agn, 1.5, [[[0.3]], [[0.1]]]), noise=0.01)
    abundance, halpha = observed[name], observed["Halpha"].filled(0)
    abundance.write(tmp_path / "map.fits")
    expected = zb3d.region_statistics(abundance, None)
    assert expected["flux_fraction"][0] == pytest.approx(halpha[~is_agn].sum() / halpha.sum(), 1e-3)
    for skymap in (zb3d.SkyMap.read(tmp_path / "map.fits"), abundance * 1, abundance[:, :]):
        table = zb3d.region_statistics(skymap, None)
        for column in ("value", "error", "flux_fraction"):
            assert u.allclose(table[column], expected[column])


def test_gas_maps_of_composite_sami_galaxy(data):
    sami = zb3d.IFUMaps.read(data / "sami" / "209807")
    is_faint = sami["Hbeta"].filled() < 2 * sami["Hbeta"].error
    density = sfr_density(sami, helpers.make_disk(redshift=0.05))
    assert np.isnan([attenuation(sami).data[is_faint], density.data[is_faint]]).all()
    a_v = zb3d.region_statistics(attenuation(sami), None)["value"][0].value
    assert 10 ** (0.4 * a_v * 2.535 / 3.1) == pytest.approx(2.7, rel=0.1)
    abundance = exclude_pixels(metallicity(sami), find_non_star_forming(sami), MIN_FLUX_FRACTION)
    table = zb3d.radial_profile(abundance, None, zb3d.Disk.face_on(abundance.grid), bins=20)
    assert np.isnan(table["value"]).all() and "low_flux_fraction" in table.meta["flags"]


def test_sfr_density_matches_sami_data_release(data):
    # SAMI excludes kinematic components that are not star-forming, of which this galaxy has few.
    sami = zb3d.IFUMaps.read(data / "sami" / "572402")
    # Its maps are not deprojected, and use a factor 4% smaller.
    density = sfr_density(sami, helpers.make_disk(redshift=0.02827))
    assert np.nanmedian(density.filled() / sami["sfr-dens"].filled()) == pytest.approx(
        1.04, abs=0.05
    )


@pytest.mark.parametrize("offset", [0, 0.03])
def test_batch_and_figures_recover_injected_metallicity_offset(tmp_path, offset):
    rng, ids = np.random.default_rng(1), [f"7000-{number}" for number in range(1901, 1931)]
    galaxies = [zb3d.simulate.galaxy([5, seed], n_arms=2, scale_length=4) for seed in range(3)]
    for directory in ("maps", "ifu"):
        (tmp_path / directory).mkdir()
    for index, name in enumerate(ids):
        galaxy = galaxies[index % 3]
        galaxy.segmentation.write(tmp_path / "maps" / f"{name}.fits")
        flux, disk = np.nan_to_num(galaxy.ifu["Halpha"].filled()), galaxy.disk
        arms = galaxy.segmentation.threshold().reproject(galaxy.ifu).arm
        abundance = 8.6 - 0.015 * disk.polar(galaxy.ifu)[0].value + offset * arms
        line_ratios = 0.3, 0.09 * 10 ** ((8.533 - abundance) / 0.214), 1, 0.3
        ifu_files.write_manga(
            tmp_path / "ifu" / f"manga-{name}-MAPS-SPX-MILESHC-MASTARSSP.fits",
            galaxy,
            lines=[ratio * flux + rng.normal(0, 0.01, flux.shape) for ratio in line_ratios],
            has_velocity=False,
            OBJRA=disk.center.ra.deg,
            OBJDEC=disk.center.dec.deg,
            REFF=disk.r50.value,
            ECOOPA=disk.position_angle.value,
            ECOOELL=1 - disk.axis_ratio,
        )
    Table({"id": ids, "mass": np.linspace(9, 11, 30)}).write(catalog := tmp_path / "catalog.csv")
    batch_command = ["batch", tmp_path / "maps", "--ifu", tmp_path / "ifu", "-o", tmp_path / "rows"]
    figures_command = [
        "figures",
        tmp_path / "rows",
        "--catalog",
        catalog,
        "--split",
        "mass>10",
        "-o",
        tmp_path,
    ]
    assert main([*map(str, batch_command), "--ifu-maps", "metallicity", "--workers", "1"]) == 0
    assert (
        main([*map(str, figures_command)]) == 0 and (tmp_path / "metallicity_contrast.png").exists()
    )
    overall = Table.read(tmp_path / "equal_radius.ecsv")
    overall = overall[overall["column"] == "metallicity_arm_contrast_value"]
    assert (
        overall["sample"].tolist() == ["mass>10", "mass<=10"] and sum(overall["n_galaxies"]) == 30
    )
    np.testing.assert_allclose(overall["value"], offset, atol=0.003)
    stack = Table.read(tmp_path / "metallicity_contrast.ecsv")
    assert np.nanmedian(stack["value"]) == pytest.approx(offset, abs=0.003)
