import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from zb3d import Cutout, Disk, IFUMaps, SkyMap
from zb3d.exceptions import MeasurementError

SHAPE = (181, 201)


def make_exponential_image(wcs, angle=40, axis_ratio=0.6, center=helpers.CENTER):
    radius, _ = helpers.compute_polar(wcs, SHAPE, angle, axis_ratio, center)
    return np.exp(-radius / 3) + np.random.default_rng(0).normal(0, 0.002, SHAPE)


def assert_matches_exponential_disk(disk, center=helpers.CENTER):
    # An exponential's Petrosian radii are 1.67 and 3.81 scale lengths.
    assert disk.center.separation(center) < 0.1 * u.arcsec
    assert disk.axis_ratio == pytest.approx(0.6, abs=0.02)
    assert disk.position_angle.value == pytest.approx(40, abs=1.5)
    assert (disk.r50.value, disk.r90.value) == pytest.approx((5.0, 11.4), rel=0.04)


def test_polar_matches_manga_elliptical_coordinates(maps_file):
    maps = IFUMaps.read(maps_file)
    radius, azimuth = maps.disk.polar(maps)
    assert np.abs(radius.value - maps["SPX_ELLCOO", "Elliptical radius"].data).max() < 0.01
    azimuth_error = azimuth.value - maps["SPX_ELLCOO", "Elliptical azimuth"].data
    assert np.abs((azimuth_error + 180) % 360 - 180).max() < 0.05


@pytest.mark.parametrize(
    "options", [{"angle": 25}, {"flip": (1, -1)}, {"projection": "SIN"}], ids=str
)
def test_polar_matches_astropy(options):
    wcs = helpers.make_wcs((10, 12), 2, **options)
    radius, azimuth = helpers.make_disk(70, 0.5).polar((wcs, (10, 12)))
    expected = helpers.compute_polar(wcs, (10, 12), 70, 0.5)
    np.testing.assert_allclose(radius.value, expected[0], atol=1e-5)
    np.testing.assert_allclose(azimuth.value, np.degrees(expected[1]) % 360, atol=1e-4)


@given(st.floats(0, 360), st.sampled_from([1, -1]), st.floats(0.3, 0.5), st.floats(-85, 85))
def test_measure_is_independent_of_grid(angle, parity, scale, dec):
    center = SkyCoord(0, dec, unit=u.deg)
    wcs = helpers.make_wcs(SHAPE, scale, angle=angle, flip=(parity, 1), ra=0, dec=dec)
    assert_matches_exponential_disk(
        Disk.measure(SkyMap(make_exponential_image(wcs, center=center) + 5, wcs)), center
    )


@pytest.mark.parametrize(
    ("east", "north", "peak", "size"), [(5, -2, 40, 0.5), (-8, 9, 300, 0.6), (15, -10, 1, 2.5)]
)
def test_measure_is_unbiased_by_star_or_neighbor(east, north, peak, size):
    wcs = helpers.make_wcs(SHAPE, 0.35)
    x, y = helpers.compute_offsets(wcs, SHAPE)
    contaminant = peak * np.exp(-((x - east) ** 2 + (y - north) ** 2) / (2 * size**2))
    assert_matches_exponential_disk(
        Disk.measure(SkyMap(make_exponential_image(wcs) + contaminant, wcs))
    )


def test_measure_recovers_disk_with_saturated_nucleus():
    wcs = helpers.make_wcs(SHAPE, 0.35)
    image = make_exponential_image(wcs)
    assert_matches_exponential_disk(Disk.measure(SkyMap(image, wcs, mask=image > 0.7)))


def test_measure_returns_pixels_without_wcs():
    disk = Disk.measure(make_exponential_image(helpers.make_wcs(SHAPE, 0.5)))
    assert disk.center == pytest.approx((100, 90), abs=0.1) and disk.r50.unit == u.pix
    assert disk.position_angle.value == pytest.approx(40, abs=1.5)


def test_measure_rejects_blank_field_and_flags_inclined_disk(data):
    with pytest.raises(MeasurementError, match=r"blank_sky\.fits: no galaxy"):
        Disk.measure(Cutout.read(data / "legacy" / "blank_sky.fits"))
    assert "inclined" in Disk.measure(Cutout.read(data / "legacy" / "inclined.fits")).flags


def test_measure_rejects_pure_noise():
    with pytest.raises(MeasurementError, match="no galaxy"):
        Disk.measure(np.random.default_rng(0).normal(size=(100, 100)))


def test_from_catalog_converts_units_and_rejects_missing_values():
    drpall = Table(
        {"OBJRA": [10.0], "OBJDEC": [5.0], "nsa_elpetro_ba": [0.7], "nsa_elpetro_phi": [30.0]}
    )
    drpall["nsa_elpetro_th50_r"], drpall["nsa_z"] = [0.1] * u.arcmin, [0.03]
    disk = Disk.from_catalog(drpall[0])
    assert (disk.axis_ratio, disk.r90) == (0.7, None)
    assert (disk.r50.value, disk.edge) == pytest.approx((6, 15))
    assert disk.length_of("kpc") == pytest.approx(1.61, abs=0.02)
    drpall["nsa_elpetro_ba"] = -9999.0
    with pytest.raises(ValueError, match="no value for axis_ratio"):
        Disk.from_catalog(drpall[0])
    assert Disk.from_catalog({"ra": 1, "dec": 2, "z": 17.5}).redshift is None


@pytest.mark.parametrize(("axis_ratio", "expected"), [(0.5, 0.5), (np.nan, 0.75), (-9999, 0.75)])
def test_from_catalog_uses_ellipticity_if_axis_ratio_is_missing(axis_ratio, expected):
    row = {"ra": 1, "dec": 2, "pa": 30, "ba": axis_ratio, "ellip": 0.25}
    assert Disk.from_catalog(row).axis_ratio == expected


def test_measure_agrees_with_sami_catalog(data):
    table = Table.read(data / "catalogs" / "sami_InputCatGAMADR3.csv")
    catalog_disk = Disk.from_catalog(table[table["catid"] == 209807][0])
    measured = Disk.measure(IFUMaps.read(data / "sami" / "209807")["continuum"], background=0)
    assert abs(catalog_disk.position_angle - measured.position_angle) < 10 * u.deg
    assert catalog_disk.center.separation(measured.center) < 0.5 * u.arcsec


@pytest.mark.parametrize(
    "options",
    [
        {"position_angle": 30},
        {"r90": 10},
        {"axis_ratio": 1.5},
        {"r50": 3 * u.arcsec, "r90": 2 * u.arcsec},
    ],
)
def test_disk_rejects_unitless_or_out_of_range_arguments(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Disk(helpers.CENTER, **options)


@pytest.mark.parametrize("pixels", [2, 4, 8])
def test_measure_preserves_r90_with_center_fixed_off_nucleus(galaxy, pixels):
    free = Disk.measure(galaxy.cutout, axis_ratio=1)
    x, y = free.to_pixels(galaxy.cutout.grid, 0.0, 0.0)
    fixed = Disk.measure(galaxy.cutout, center=(x, y + pixels), axis_ratio=1)
    assert fixed.r90.value == pytest.approx(free.r90.value, rel=0.1)


def test_to_pixels_inverts_from_pixels_for_2d_arrays():
    disk = Disk((3, 4), position_angle=30 * u.deg, axis_ratio=0.5)
    grid = SkyMap(np.ones((2, 5))).grid
    y, x = np.indices(grid.shape)
    np.testing.assert_allclose(
        disk.to_pixels(grid, *disk.from_pixels(grid, x, y)), [x, y], atol=1e-9
    )
