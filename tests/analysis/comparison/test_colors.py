"""Colors by region."""

import numpy as np
import pytest

import zb3d
from zb3d import Cutout, simulate
from zb3d.analysis.comparison.colors import summarize_colors
from zb3d.exceptions import MeasurementError, NoOverlapError

UNIFORM_DISK = dict.fromkeys(["color_gradient", "bulge_color", "dust", "stars", "neighbors"], 0)
UNIFORM_DISK["n_arms"] = 2


@pytest.mark.parametrize(("arm", "bar"), [(-0.1, 0.08), (0, 0)])
def test_color_profile_recovers_injected_color_offsets(arm, bar):
    offsets = []
    for seed in range(5):
        galaxy = simulate.galaxy(
            seed,
            color=0.6,
            arm_color=arm,
            bar_color=bar,
            scale_length=9,
            bar_length=26,
            **UNIFORM_DISK,
        )
        table = zb3d.color_profile(
            galaxy.cutout,
            galaxy.segmentation.threshold(),
            galaxy.disk,
            bins=1,
            radius_range=(0.05, 1),
        )
        offsets.append(table["value"].value[:2] - 0.6)
    assert np.mean(offsets, axis=0) == pytest.approx([arm, bar], abs=0.01 if arm else 0.003)


def test_color_profile_includes_negative_pixels_in_summed_fluxes():
    cutout = Cutout({"g": [[3.0, -1.0, 0.0]], "r": [[1.0, 1.0, 5.0]]})
    disk, options = zb3d.Disk((1, 0), r90=5), {"bins": 1, "radius_range": (0, 1)}
    assert zb3d.color_profile(cutout, None, disk, **options)["value"][0].value == pytest.approx(0)
    assert zb3d.color_profile(cutout, None, disk, method="pixel", **options)["n_pixels"][0] == 1


def test_color_profile_matches_radial_profile_of_cutout_color(galaxy):
    arguments = galaxy.segmentation.threshold(), galaxy.disk
    options = {"bins": 3, "radius_range": (0.2, 1), "radius_unit": "R90"}
    table = zb3d.color_profile(galaxy.cutout, *arguments, **options)
    expected = zb3d.radial_profile(galaxy.cutout.color(), *arguments, **options)
    for column in ("value", "error"):
        np.testing.assert_allclose(table[column], expected[column], rtol=1e-5)


def test_summarize_colors_equals_color_profile_and_bar_colors(galaxy):
    arguments = galaxy.cutout, galaxy.segmentation.threshold(), galaxy.disk
    summary = summarize_colors(*arguments)
    for method in ("flux", "pixel"):
        table = zb3d.color_profile(
            *arguments, method=method, membership="whole", regions=("arm", "all")
        )
        stored = [summary[f"{region}_{method}_profile"] for region in ("arm", "all")]
        np.testing.assert_allclose(table["value"].value, np.ravel(stored), atol=1e-6)
    stored = [summary[f"{region}_color"] for region in ("bar", "nonbar", "all")]
    np.testing.assert_allclose(zb3d.bar_colors(*arguments)["value"].value, stored)


def test_summarize_colors_equals_arm_contrast_for_each_feature():
    mock = simulate.galaxy(rng=1, ring_radius=6, bar_length=8)
    masks, features = mock.segmentation.threshold(), ("arm", "bar", "ring", "center")
    summary = summarize_colors(mock.cutout, masks, mock.disk, features=features)
    color = mock.cutout.cleaned(mock.disk, "gr").color()
    for region in features:
        contrast = zb3d.arm_contrast(color, masks, mock.disk, region=region, bins=1, n_rotations=0)
        actual = [summary[f"{region}_color_difference{suffix}"] for suffix in ("", "_error")]
        assert actual == pytest.approx([contrast.value.value, contrast.error.value], rel=1e-5)


def test_profiles_raise_or_flag_when_data_are_missing(galaxy, data):
    masks, zeros = galaxy.segmentation.threshold(), np.zeros(galaxy.cutout.shape)
    with pytest.raises(MeasurementError, match="no pixel of the galaxy has data"):
        zb3d.color_profile(
            Cutout({"g": zeros, "r": zeros + 1}, galaxy.cutout.wcs), masks, galaxy.disk
        )
    other_field = Cutout.read(data / "legacy" / "missing_bands.fits")
    with pytest.raises(NoOverlapError, match="separation"):
        zb3d.color_profile(other_field, masks, galaxy.disk)
    table = zb3d.radial_profile(other_field["g"], None, zb3d.Disk.measure(other_field))
    assert "missing_data" in table.meta["flags"]


@pytest.mark.parametrize("method", ["flux", "pixel", "median"])
def test_color_profile_error_includes_background_error(galaxy, method):
    ones, wcs = np.ones(galaxy.cutout.shape), galaxy.cutout.wcs
    cutout = Cutout(
        {"g": ones, "r": 2 * ones}, wcs, ivar={"g": 1e6 * ones, "r": 1e6 * ones}, clean=False
    )
    cutout = cutout.with_bands(
        {name: cutout[name]._replace_attributes(sky_error=0.01) for name in "gr"}
    )
    expected = 2.5 / np.log(10) * np.hypot(0.01, 0.005)
    table = zb3d.color_profile(cutout, None, galaxy.disk, method=method, bins=2)
    np.testing.assert_allclose(table["error"].value, expected, rtol=0.01)
    table = zb3d.radial_profile(cutout.color(), None, galaxy.disk, statistic="median", bins=2)
    np.testing.assert_allclose(table["error"].value, expected, rtol=0.01)
