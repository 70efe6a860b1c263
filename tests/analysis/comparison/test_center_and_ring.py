"""The regions "center" and "ring" in masks, statistics, contrasts and flux fractions."""

import numpy as np
import pytest
from astropy import units as u
from scipy import ndimage

import zb3d

Y, X = np.indices((141, 141)) - 70
RADIUS = np.hypot(X, Y)
DISK = zb3d.Disk((70, 70), r90=60)
IN_CENTER, IN_RING = RADIUS < 9, abs(RADIUS - 30) < 3.3
IN_BAR, IN_ARM = (abs(X) < 20) & (abs(Y) < 4), (abs(X) < 5) & (Y > 0)
MASKS = zb3d.Masks(IN_ARM, IN_BAR, ring=IN_RING)
EXPONENTIAL = np.exp(-RADIUS / 15)


def test_ring_threshold_defaults_to_half_peak_unless_scalar_or_named():
    plane = np.array([[0.1, 0.3, 0.5, 0.8]])
    segmentation = zb3d.SegmentationMap(0 * plane, ring=plane)
    assert segmentation.threshold().ring.tolist() == [[False, False, True, True]]
    assert segmentation.threshold(level=(0.7, 0.7)).levels["ring"] == pytest.approx(0.4)
    assert not segmentation.threshold(level={"ring": None}).ring.any()
    for masks in (segmentation.threshold(level=0.7), segmentation.threshold(level=(1, 1, 0.7))):
        assert masks.ring.tolist() == [[False, False, False, True]]
        assert masks.interarm.tolist() == [[True, True, False, False]]


def test_interarm_excludes_center_and_ring_and_bar_keeps_its_pixels():
    table = zb3d.region_statistics(zb3d.SkyMap(EXPONENTIAL), MASKS, DISK)
    expected = {
        "arm": IN_ARM & ~(IN_CENTER | IN_RING | IN_BAR),
        "bar": IN_BAR,
        "interarm": ~(IN_ARM | IN_BAR | IN_RING | IN_CENTER),
        "center": IN_CENTER,
        "ring": IN_RING,
        "all": True,
    }
    counts = {name: np.sum(mask & (RADIUS < 60)) for name, mask in expected.items()}
    assert dict(zip(table["region"], table["n_pixels"], strict=True)) == counts
    np.testing.assert_array_equal(MASKS.with_disk(DISK).interarm, expected["interarm"])


def test_exports_include_ring_and_center():
    masks = MASKS.with_disk(DISK)
    labels = masks.to_segmentation_image().data
    assert labels[[120, 70, 40, 63], 70].tolist() == [1, 2, 3, 4]
    names = {region.meta["text"] for region in masks.to_regions()}
    assert names == {"spiral", "bar", "ring", "center"}


@pytest.mark.parametrize(("region", "mask"), [("ring", IN_RING), ("center", IN_CENTER)])
@pytest.mark.parametrize("factor", [1, 2.5])
def test_contrast_with_radial_trend_recovers_ratio(region, mask, factor):
    skymap = zb3d.SkyMap(EXPONENTIAL * np.where(mask, factor, 1), kind="flux")
    contrast = zb3d.arm_contrast(skymap, MASKS, DISK, region=region)
    assert contrast.value.value == pytest.approx(factor, rel=0.005)
    assert contrast.fraction_kept == 1
    assert np.isnan(contrast.p_value)


@pytest.mark.parametrize(("region", "mask"), [("ring", IN_RING), ("center", IN_CENTER)])
def test_contrast_with_radial_trend_recovers_difference(region, mask):
    skymap = zb3d.SkyMap(0.8 - 0.004 * RADIUS - 0.1 * mask, unit=u.mag)
    contrast = zb3d.arm_contrast(skymap, MASKS, DISK, region=region)
    assert contrast.value.to_value(u.mag) == pytest.approx(-0.1, abs=1e-4)


@pytest.mark.parametrize("region", ["ring", "center"])
def test_contrast_noise_error_matches_scatter_between_realizations(region):
    rng, options = np.random.default_rng(1), {"kind": "flux", "uncertainty": 0.05}
    images = EXPONENTIAL + rng.normal(0, 0.05, (30, *RADIUS.shape))
    contrasts = [
        zb3d.arm_contrast(zb3d.SkyMap(image, **options), MASKS, DISK, region=region, bins=1)
        for image in images
    ]
    scatter = np.std([contrast.value for contrast in contrasts], ddof=1)
    assert scatter == pytest.approx(contrasts[0].noise_error.value, rel=0.3)


def test_center_contrast_error_covers_structure_variance():
    rng, z_scores = np.random.default_rng(2), []
    for _ in range(100):
        field = ndimage.gaussian_filter(rng.normal(size=RADIUS.shape), 4, mode="wrap")
        skymap = zb3d.SkyMap(EXPONENTIAL * np.exp(0.15 * field / field.std()), uncertainty=1e-4)
        contrast = zb3d.arm_contrast(skymap, MASKS, DISK, region="center", bins=1)
        z_scores.append(abs(contrast.value - 1) / contrast.error)
    assert 0.8 < np.percentile(z_scores, 68) < 1.2


def test_ring_contrast_includes_ring_beyond_r90():
    skymap = zb3d.SkyMap(EXPONENTIAL * (1 + IN_RING), kind="flux")
    contrast = zb3d.arm_contrast(skymap, MASKS, DISK.replace(r90=25 * u.pix), region="ring")
    assert contrast.value.value == pytest.approx(2, rel=0.005)


def test_flux_fractions_partition_the_disk():
    table = zb3d.measure_flux_fractions(zb3d.SkyMap(EXPONENTIAL, uncertainty=0.01), MASKS, DISK)
    total = EXPONENTIAL[RADIUS < 60].sum()
    expected = [EXPONENTIAL[m].sum() / total for m in (IN_CENTER, IN_BAR & ~IN_CENTER, IN_RING)]
    np.testing.assert_allclose(table["flux_fraction"][:3], expected, rtol=1e-5)
    np.testing.assert_allclose([table["flux_fraction"].sum(), table["area_fraction"].sum()], 1)
    assert table["area_fraction"][0].value == pytest.approx(0.15**2, rel=0.03)
    assert (table["flux_fraction_error"] > 0).all()


def test_flux_fractions_flag_enclosed_bar_and_negative_flux():
    table = zb3d.measure_flux_fractions(-EXPONENTIAL, zb3d.Masks(IN_ARM, RADIUS < 4), DISK)
    assert np.isnan(table["flux_fraction"]).all()
    assert {"bar_in_center", "unmeasurable"} <= set(table.meta["flags"])


def test_flux_fractions_reject_logarithmic_map():
    with pytest.raises(ValueError, match="must be a flux"):
        zb3d.measure_flux_fractions(zb3d.SkyMap(EXPONENTIAL, unit=u.mag), MASKS, DISK)


def test_galaxy_row_has_ring_and_center_columns():
    mock = zb3d.simulate.galaxy(2, scale_length=3, ring_radius=4.5, bar_length=0)
    galaxy = zb3d.Galaxy(mock.segmentation, ifu=mock.ifu, disk=mock.disk)
    row = galaxy.measure("rings", "fractions")
    assert (row["n_rings"], row["message"]) == (1, "")
    assert row["inner_ring_radius"].to_value(u.arcsec) == pytest.approx(4.5, rel=0.02)
    assert np.isnan(row["outer_ring_radius"])
    for region in ("ring", "center"):
        contrast = galaxy.contrast("Halpha", region)
        for field in ("value", "error"):
            assert u.allclose(row[f"Halpha_{region}_contrast_{field}"], getattr(contrast, field))
    assert row["Halpha_ring_contrast_value"] > 1.3
    fractions = galaxy.measure_flux_fractions("Halpha")
    assert row["Halpha_ring_fraction_of_flux"] == fractions["flux_fraction"][2]
    assert fractions["area_fraction_error"][2] > 0
