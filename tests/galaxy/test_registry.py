"""Failures and units in a galaxy's row."""

import numpy as np
import pytest
from astropy import units as u

import zb3d
from zb3d.galaxy.registry import get_column_unit
from zb3d.maps.band_names import split_color


def test_color_is_nan_below_min_valid_fraction(galaxy):
    blue = galaxy.cutout["g"]
    is_missing = np.indices(blue.shape)[1] < blue.shape[1] / 2 + 25
    cutout = galaxy.cutout.with_bands({"g": blue.masked(is_missing), "r": galaxy.cutout["r"]})
    row = zb3d.Galaxy(galaxy.segmentation, cutout=cutout).measure([])
    assert np.isnan(row["all_color"]) and "of the galaxy has data in both g and r" in row["message"]


def test_single_band_has_no_colors_flag_and_no_message(galaxy):
    cutout = galaxy.cutout.with_bands({"r": galaxy.cutout["r"]})
    row = zb3d.Galaxy(galaxy.segmentation, cutout=cutout).measure([])
    assert np.isnan(row["all_color"]) and "no_colors" in row["flags"].split()
    assert row["message"] == ""


def test_missing_band_of_multiband_cutout_is_in_message(galaxy):
    row = zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout).measure([], color="g-y")
    assert "no_colors" in row["flags"].split() and "'y'" in row["message"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("r90", u.pix), ("CO_offset", u.deg), ("ebv", u.mag), ("CO_arm", None), ("color", None)],
)
def test_get_column_unit_is_none_unless_independent_of_map(column, expected):
    assert get_column_unit(column, u.pix) == expected


def test_nan_contrast_is_flagged_only_for_existing_feature():
    mock = zb3d.simulate.galaxy(4, n_arms=2, bar_length=0, scale_length=4)
    maps = {"CO 2-1": mock.ifu["Halpha"] * -1, "Halpha": mock.ifu["Halpha"]}
    row = zb3d.Galaxy(mock.segmentation, maps=maps, disk=mock.disk).measure([])
    assert np.isnan([row["CO 2-1_arm_contrast_value"], row["Halpha_bar_contrast_value"]]).all()
    flags = [flag for flag in row["flags"].split() if "unmeasurable" in flag]
    assert flags == ["CO_2-1_arm_unmeasurable", "CO_2-1_center_unmeasurable"]


@pytest.mark.parametrize(
    ("blue", "red"),
    [("F200W-CLEAR", "F444W-CLEAR"), ("VIS", "NIR-Y"), ("HST/ACS.F814W", "WFC3/IR_1 F160W")],
)
def test_filter_names_with_separators_give_same_results_as_g_and_r(galaxy, blue, red, tmp_path):
    def build_galaxy(blue, red):
        cutout = zb3d.Cutout({red: galaxy.cutout["r"], blue: galaxy.cutout["g"]})
        return zb3d.Galaxy(galaxy.segmentation, cutout=cutout, disk=galaxy.disk)

    renamed, original = build_galaxy(blue, red), build_galaxy("g", "r")
    expected = original.measure([])["arm_color_difference"].value
    for color in (None, f"{blue}-{red}"):
        row = renamed.measure([], color=color)
        assert row["arm_color_difference"].value == pytest.approx(expected, abs=0.002)
        assert split_color(row["color"].lower()) == (blue.lower(), red.lower())
    for template in ("{}-{}", "{}/{}"):
        table = renamed.regions(template.format(blue, red))
        assert u.allclose(table["value"], original.regions(template.format(*"gr"))["value"], 0.01)
        table.write(tmp_path / "table.fits", overwrite=True)
    assert all(name in renamed for name in renamed.keys())  # noqa: SIM118
