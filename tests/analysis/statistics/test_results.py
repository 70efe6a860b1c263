"""The storage of result tables."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable

import zb3d
from zb3d import arm_contrast
from zb3d.analysis.statistics.estimators import Statistic
from zb3d.analysis.statistics.pixels import collect_flags
from zb3d.flags import Flag
from zb3d.segmentation.components import Membership, Region


def test_table_round_trip_preserves_units_and_provenance(galaxy, tmp_path):
    table = zb3d.color_profile(galaxy.cutout, galaxy.segmentation.threshold(), galaxy.disk)
    table[table["region"] == "arm"].write(tmp_path / "table.ecsv")
    restored = QTable.read(tmp_path / "table.ecsv")
    assert (
        restored["value"].unit == u.mag and restored.meta["threshold"]["spiral"] == "percentile 80"
    )
    assert restored.meta["disk"] == galaxy.disk.describe() and restored.meta["simulated"]
    table.meta["data"] = "é/" * 60
    table.write(tmp_path / "table.fits")
    assert QTable.read(tmp_path / "table.fits").meta["disk r90"] == pytest.approx(
        galaxy.disk.r90.value
    )
    empty = table[table["n_pixels"] == 0]
    assert len(empty) and np.isnan(empty["value"]).all()


def test_enum_arguments_round_trip_through_ecsv_as_strings(galaxy, tmp_path):
    arguments = galaxy.ifu["Halpha"], galaxy.segmentation.threshold(), galaxy.disk
    profile = zb3d.radial_profile(
        *arguments, statistic=Statistic.SUM, regions=[Region.ARM], membership=Membership.WHOLE
    )
    contrast = arm_contrast(*arguments, region=Region.BAR, n_rotations=0)
    stack = zb3d.stack_profiles([contrast, contrast], n_bootstrap=2)
    for table in (profile, contrast.profile, contrast.to_table(), stack):
        table.write(tmp_path / "table.ecsv", overwrite=True)
        assert QTable.read(tmp_path / "table.ecsv").meta == table.meta
    assert type(profile.meta["statistic"]) is type(contrast.meta["region"]) is str
    assert profile["region"][0] == "arm" and contrast.profile["region"][0] == "bar"
    assert type(collect_flags(**{Flag.RING: True})[0]) is str
