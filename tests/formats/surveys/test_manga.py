"""The MaNGA reader, on synthetic files."""

import ifu_files
import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

import zb3d


@pytest.fixture
def manga(galaxy, tmp_path):
    return zb3d.IFUMaps.read(ifu_files.write_manga(tmp_path / "maps.fits", galaxy))


def test_read_maps_sets_values_units_kinds_and_corrections(manga, galaxy):
    expected = galaxy.ifu["Halpha"]
    np.testing.assert_allclose(manga["Hbeta"].filled(), 0.3 * expected.filled(), rtol=1e-6)
    assert manga["Halpha"].unit == 1e-17 * u.erg / u.s / u.cm**2
    assert manga["Halpha"].psf == 2.5 * u.arcsec and manga.grid.is_equivalent(expected.grid)
    names = "Halpha", "gas_velocity", "Dn4000", "Mg2"
    assert [manga[name].kind for name in names] == ["flux", "velocity", "ratio", "logarithm"]
    assert np.nanmedian(manga["gas_dispersion"]).value == pytest.approx(80)
    assert np.nanmax(manga["Mg2"]).value == pytest.approx(0.11, abs=0.01)
    assert "Halpha" in manga._ipython_key_completions_()


def test_equivalent_width_is_weighted_by_continuum(manga, galaxy):
    masks, disk = galaxy.segmentation.threshold(), galaxy.disk
    equivalent_width, flux, continuum = (
        zb3d.region_statistics(manga[name], masks, disk)["value"].value
        for name in ("Halpha_EW", "Halpha", "continuum")
    )
    np.testing.assert_allclose(equivalent_width, flux / continuum, rtol=0.01)


@pytest.mark.parametrize("card", ["DRP3QUAL", "DAPQUAL"])
def test_critical_quality_bit_sets_flag(galaxy, tmp_path, card):
    path = ifu_files.write_manga(tmp_path / "maps.fits", galaxy, **{card: 1 << 30})
    row = zb3d.Galaxy(galaxy.segmentation, ifu=zb3d.IFUMaps.read(path), disk=galaxy.disk).measure()
    assert "critical_quality" in row["flags"].split()


def test_crossmatch_does_not_select_critical_observation_as_best():
    targets = Table({"id": ["a"], "ra": [10.0], "dec": [5.0]})
    drpall = Table({"plateifu": ["1-1", "2-2"], "objra": [10.0] * 2, "objdec": [5.0] * 2})
    drpall["bluesn2"], drpall["drp3qual"] = [40.0, 20.0], [1 << 30, 0]
    matches = zb3d.survey.crossmatch(targets, drpall)
    assert matches["plateifu"][matches["best"]].tolist() == ["2-2"]


def test_badgeom_bit_discards_header_geometry_and_sets_flag(galaxy, tmp_path):
    ra, dec = galaxy.ifu.grid.center
    cards = {"OBJRA": ra, "OBJDEC": dec, "ECOOPA": 0.0, "ECOOELL": 0.0, "REFF": 1.0}
    valid, invalid = (
        zb3d.IFUMaps.read(
            ifu_files.write_manga(tmp_path / f"{bits}.fits", galaxy, DAPQUAL=bits, **cards)
        )
        for bits in (0, 1 << 5)
    )
    assert valid.disk is not None and invalid.disk is None
    row = zb3d.Galaxy(galaxy.segmentation, ifu=invalid).measure()
    assert "bad_geometry" in row["flags"].split() and row["disk_origin"] != "catalog"
