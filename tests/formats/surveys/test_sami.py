"""The SAMI reader, on synthetic files."""

import ifu_files
import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d.exceptions import FormatError


def test_read_maps_resolves_components_fits_and_missing_wcs(galaxy, tmp_path):
    directory, expected = ifu_files.write_sami(tmp_path, galaxy), galaxy.ifu["Halpha"].filled()
    sami = zb3d.IFUMaps.read(directory)
    np.testing.assert_allclose(sami["Halpha"].filled(), expected, rtol=1e-6)
    np.testing.assert_allclose(sami["Halpha 2"].filled(), 0.25 * expected, rtol=1e-6)
    np.testing.assert_allclose(
        zb3d.IFUMaps.read(directory, fit="1")["Halpha"].filled(), 2 * expected
    )
    assert sami["Halpha"].unit == 1e-16 * u.erg / u.s / u.cm**2
    assert sami["gas_velocity"].kind == "velocity" and sami["gas_velocity"].weights is not None
    assert sami["gas-velocity"].meta["quantity"] == "gas_velocity"
    assert sami["extinct-corr"].grid.is_equivalent(galaxy.ifu.grid) and "continuum" in sami


def test_read_requires_galaxy_for_directory_with_several_observations(galaxy, tmp_path):
    for name in ("1234_A", "1234_B"):
        ifu_files.write_sami(tmp_path, galaxy, name)
    with pytest.raises(FormatError, match="1234_A, 1234_B"):
        zb3d.IFUMaps.read(tmp_path)
    assert zb3d.IFUMaps.read(tmp_path, galaxy="1234_B").meta["source"].endswith("1234_B")


@pytest.mark.parametrize(("cell", "expected_fwhm"), [("", 2.03), ("1.6", 1.6)])
def test_blank_cubeobs_fwhm_sets_seeing_assumed(galaxy, tmp_path, cell, expected_fwhm):
    directory, table = ifu_files.write_sami(tmp_path / "sami", galaxy), tmp_path / "cubeobs.csv"
    table.write_text(f"catid,cubeidpub,cubefwhm\n1234,1234_A,{cell}\n99,99_A,2.5\n")
    halpha = zb3d.IFUMaps.read(directory, cubeobs=table)["Halpha"]
    assert halpha.psf == expected_fwhm * u.arcsec
    assert ("seeing_assumed" in halpha.metadata.flags) == (not cell)
    galaxy.segmentation.write(path := tmp_path / "1234.fits")
    zb3d.survey.batch(
        path, tmp_path / "rows", ifu=directory, cubeobs=table, workers=1, progress=False
    )
    (row,) = zb3d.survey.read_results(tmp_path / "rows")
    assert ("seeing_assumed" in row["flags"].split()) == (not cell)
