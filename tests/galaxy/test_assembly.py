"""Exclusions and disk geometry in the assembly of a galaxy."""

import pickle
from collections import OrderedDict

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

import zb3d
from zb3d.galaxy.assembly import CatalogRow


def test_exclude_masks_annulus_between_two_ds9_circles(galaxy, tmp_path):
    pytest.importorskip("regions")
    position = f"{galaxy.disk.center.ra.deg:.7f},{galaxy.disk.center.dec.deg:.7f}"
    (path := tmp_path / "ring.reg").write_text(
        f'icrs\ncircle({position},8")\n-circle({position},4")\n'
    )
    flux = zb3d.Galaxy(galaxy.segmentation, ifu=galaxy.ifu, disk=galaxy.disk, exclude=path)[
        "Halpha"
    ]
    center = flux.shape[0] // 2
    assert flux.mask[center, center + np.array([0, 12, 20])].tolist() == [False, True, False]


def test_disk_from_catalog_normalizes_column_names_and_units():
    row = {"RA": [10.0], "Dec": [5.0], "PA": [30.0], "Axis-Ratio": [0.5], "R90 (arcmin)": [0.5]}
    disk = zb3d.Disk.from_catalog(Table(row)[0])
    assert (disk.axis_ratio, disk.r90) == (0.5, 30 * u.arcsec)


@pytest.mark.parametrize(
    ("make_row", "expected_origin"),
    [
        (dict, "given"),
        (OrderedDict, "given"),
        (CatalogRow, "catalog"),
        (lambda values: Table([values])[0], "catalog"),
    ],
)
def test_disk_origin_is_given_only_for_dict(galaxy, make_row, expected_origin):
    assembled = zb3d.Galaxy(galaxy.segmentation, disk=make_row({"r90": 12.0}))
    for result in (assembled, pickle.loads(pickle.dumps(assembled)).replace(id="copy")):
        assert result.measure([])["disk_origin"] == expected_origin


@pytest.mark.parametrize(
    ("disk", "message"),
    [
        ({"axis_ratio": 0.9}, "position_angle together with axis_ratio"),
        ({"ellipticity": 0.1, "r90": 20}, "position_angle together with axis_ratio"),
        ({"PA": 30 * u.deg}, "axis_ratio together with position_angle"),
        ({"ra": 150.0}, "dec together with ra"),
        ({"inclination": 40}, "must have keys among"),
    ],
)
def test_galaxy_rejects_disk_dict_whose_parameter_would_be_ignored(galaxy, disk, message):
    with pytest.raises(ValueError, match=message):
        zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout, disk=disk)


@pytest.mark.parametrize(
    "row",
    [
        CatalogRow(axis_ratio=0.3),
        Table({"axis_ratio": [0.3], "position_angle": [np.nan]})[0],
        {"axis_ratio": np.nan, "position_angle": 30.0},
    ],
    ids=["missing_column", "table_row", "dict"],
)
def test_shape_is_measured_if_catalog_row_has_blank_shape_parameter(galaxy, row):
    measured = zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout, disk=row)
    assert measured.disk.describe()["origin"] == "measured"
    assert measured.replace(redshift=0.03).disk.axis_ratio == measured.disk.axis_ratio != 0.3
