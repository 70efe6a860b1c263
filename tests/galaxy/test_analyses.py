"""The tables and contrasts that are measured for one galaxy."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable

import zb3d


def test_arm_contrast_error_is_independent_of_bin_count(galaxy):
    without_errors = zb3d.SkyMap(galaxy.ifu["Halpha"].filled(), galaxy.ifu.wcs)
    arguments = without_errors, galaxy.segmentation.threshold(), galaxy.disk
    one_bin, ten_bins = (zb3d.arm_contrast(*arguments, bins=bin_count) for bin_count in (1, 10))
    assert u.allclose(
        [one_bin.error, one_bin.noise_error], [ten_bins.error, ten_bins.noise_error], rtol=0.01
    )


def test_every_table_supports_stacking_pandas_and_ecsv(galaxy, tmp_path):
    assembled = zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout, ifu=galaxy.ifu)
    arguments = assembled["r"], assembled.masks, assembled.disk
    tables = [
        assembled.profile("g-r"),
        assembled.offset("Halpha"),
        assembled.contrast("Halpha").profile,
    ]
    tables += [zb3d.bar_profile(assembled["r"], assembled.bar)]
    tables += [zb3d.azimuthal_profile(*arguments), zb3d.radial_profile(*arguments)]
    for index, table in enumerate(tables):
        stacked = zb3d.stack_profiles([table] * 3)
        assert table.colnames[0] in stacked.colnames
        for result in (table, stacked):
            result.write(tmp_path / f"{index}.ecsv", overwrite=True)
            assert (
                len(result.to_pandas())
                == len(result)
                == len(QTable.read(tmp_path / f"{index}.ecsv"))
            )
    assert "arm-interarm" in zb3d.stack_profiles([tables[0]] * 3)["region"]
    assert len(zb3d.stack_profiles([assembled.contrast("Halpha")] * 3)) >= len(tables[2])
    with pytest.raises(ValueError, match="r - z"):
        zb3d.stack_profiles([tables[0], assembled.profile("r-z")])


def test_stack_profiles_rejects_spectra_with_different_wavelengths(galaxy):
    masks, flux = galaxy.segmentation.threshold(), np.ones((4, *galaxy.ifu.shape))
    cubes = (zb3d.Cube(flux, (start + np.arange(4)) * u.AA, galaxy.ifu.wcs) for start in (5e3, 6e3))
    with pytest.raises(ValueError, match="bins"):
        zb3d.stack_profiles(zb3d.region_spectra(cube, masks, galaxy.disk) for cube in cubes)


def test_profile_in_kpc_requires_redshift(galaxy):
    inputs = {"segmentation": galaxy.segmentation, "cutout": galaxy.cutout}
    with pytest.raises(ValueError, match="give `redshift`"):
        zb3d.Galaxy(**inputs).profile("r", radius_unit="kpc")
    for disk in (None, galaxy.disk):
        assembled = zb3d.Galaxy(**inputs, disk=disk, redshift=0.05)
        assert assembled.disk.redshift == 0.05
        assert assembled.profile("r", radius_unit="kpc")["radius"].unit == "kpc"
