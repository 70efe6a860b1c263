"""Area-weighted resampling agrees with ``reproject_exact``."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from reproject import reproject_exact
from scipy import ndimage

from zb3d import Masks, SegmentationMap, SkyMap
from zb3d.exceptions import NoOverlapError, NoWCSError
from zb3d.geometry.grid import Grid
from zb3d.geometry.resampling import FWHM_PER_SIGMA, convolve_gaussian, resample_images


def make_noise_map(shape=(40, 50), scale=0.4, **options):
    rng = np.random.default_rng(0)
    return SegmentationMap(
        rng.random(shape), rng.random(shape) > 0.5, helpers.make_wcs(shape, scale, **options)
    )


def assert_matches_reproject_exact(segmentation, target, shape):
    resampled = segmentation.reproject((target, shape))
    for name in ("spiral", "bar"):
        expected, footprint = reproject_exact(
            (getattr(segmentation, name), segmentation.wcs), target, shape
        )
        actual = getattr(resampled, name)
        assert (
            np.isfinite(actual[footprint > 0.51]).all() and np.isnan(actual[footprint < 0.49]).all()
        )
        assert np.nanmax(np.abs(actual - expected)) < 0.005


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"flip": (-1, 1)},
        {"flip": (1, -1)},
        {"angle": 90},
        {"angle": 270, "flip": (-1, 1)},
        {"angle": 30},
        {"angle": 0.05},
        {"angle": 45, "flip": (1, -1)},
        {"projection": "SIN"},
        {"RADESYS": "FK5", "EQUINOX": 2000.0},
        {"RADESYS": "FK5", "EQUINOX": 2000.02},
        {"LONPOLE": 170.0},
        {"ra": helpers.RA + 0.002, "dec": helpers.DEC - 0.001},
    ],
    ids=str,
)
@pytest.mark.parametrize("scale", [0.262, 0.9])
def test_reproject_matches_reproject_exact(options, scale):
    assert_matches_reproject_exact(
        make_noise_map(), helpers.make_wcs((37, 44), scale, **options), (37, 44)
    )


def test_reproject_is_exact_for_galactic_and_sip_targets():
    galactic = helpers.CENTER.galactic
    cards = helpers.make_header((30, 30), 0.5, ra=galactic.l.deg, dec=galactic.b.deg)
    cards.update(CTYPE1="GLON-TAN", CTYPE2="GLAT-TAN")
    assert_matches_reproject_exact(make_noise_map(), WCS(cards), (30, 30))
    cards = helpers.make_header(
        (30, 30), 0.5, projection="TAN-SIP", A_ORDER=2, B_ORDER=2, A_2_0=2e-3, B_0_2=0
    )
    assert_matches_reproject_exact(make_noise_map(), WCS(cards), (30, 30))


@given(
    st.sampled_from([0.0, 359.9999, 123.4]),
    st.floats(-89.9, 89.9),
    st.floats(0.2, 1.5),
    st.floats(-3, 3),
)
def test_reproject_is_exact_at_any_sky_position(ra, dec, scale, shift):
    target = helpers.make_wcs((14, 16), scale, ra=(ra + shift / 3600) % 360, dec=dec + shift / 3600)
    assert_matches_reproject_exact(make_noise_map(ra=ra, dec=dec), target, (14, 16))


@pytest.mark.parametrize("options", [{}, {"angle": 90, "flip": (1, -1)}, {"angle": 33}], ids=str)
def test_reproject_is_exact_for_large_grids(options):
    assert_matches_reproject_exact(
        make_noise_map((150, 170)), helpers.make_wcs((110, 140), 0.43, **options), (110, 140)
    )


def test_reproject_preserves_exact_zeros_on_rotated_grid(galaxy):
    wcs = helpers.make_wcs((200, 200), 0.3, angle=33, ra=galaxy.truth.ra, dec=galaxy.truth.dec)
    resampled = galaxy.segmentation.reproject((wcs, (200, 200)))
    assert (
        np.nansum(resampled.bar[galaxy.disk.polar(resampled)[0] > 9 * u.arcsec])
        == 0
        < np.nansum(resampled.bar)
    )


def test_reproject_is_exact_for_distant_tangent_point():
    target = helpers.make_wcs((30, 30), 0.5, ra=helpers.RA + 0.3)
    target.wcs.crpix += np.array([14.5, 14.5]) - target.world_to_pixel(helpers.CENTER)
    assert_matches_reproject_exact(make_noise_map(), target, (30, 30))


def test_reproject_averages_fine_stripes_without_aliasing():
    stripes = np.zeros((50, 50))
    stripes[:, ::5] = 1
    segmentation = SegmentationMap(stripes, np.full((50, 50), 0.7), helpers.make_wcs((50, 50), 0.1))
    resampled = segmentation.reproject((helpers.make_wcs((10, 10), 0.5), (10, 10)))
    np.testing.assert_allclose(resampled.spiral, 0.2, atol=1e-5)
    np.testing.assert_allclose(resampled.bar, 0.7, atol=1e-5)


def test_reproject_does_not_spread_nan():
    values = np.full((16, 16), 0.5)
    values[5, 6] = np.nan
    segmentation = SegmentationMap(values, None, helpers.make_wcs((16, 16), 1))
    assert (
        np.isnan(segmentation.reproject((helpers.make_wcs((16, 16), 1), (16, 16))).spiral).sum()
        == 1
    )
    assert (
        np.isnan(segmentation.reproject((helpers.make_wcs((14, 14), 1), (14, 14))).spiral).sum()
        == 1
    )


def test_reproject_averages_uint8_as_floats():
    segmentation = SegmentationMap(
        np.array([[0, 0, 255, 255]] * 4, np.uint8), None, helpers.make_wcs((4, 4), 1)
    )
    resampled = segmentation.reproject((helpers.make_wcs((4, 7), 1), (4, 7))).spiral[1]
    np.testing.assert_allclose(resampled, [np.nan, 0, 0, 0.5, 1, 1, np.nan], atol=1e-5)


def test_reproject_error_includes_separation_of_disjoint_target():
    with pytest.raises(NoOverlapError, match=r"1\.00 deg"):
        make_noise_map().reproject((helpers.make_wcs((9, 9), 1, dec=helpers.DEC + 1), (9, 9)))
    with pytest.raises(NoOverlapError, match=r"180\.00 deg"):
        make_noise_map().threshold().reproject(
            (helpers.make_wcs((9, 9), 1, ra=330, dec=-30), (9, 9))
        )


def test_reproject_raises_without_wcs():
    with pytest.raises(NoWCSError, match="no celestial WCS"):
        SegmentationMap(np.ones((4, 4))).reproject((helpers.make_wcs((4, 4), 1), (4, 4)))


def test_reproject_is_equal_for_cd_pc_and_crota_cards():
    cos, sin, step = np.cos(np.radians(30)), np.sin(np.radians(30)), 0.5 / 3600
    base = {
        key: value for key, value in helpers.make_header((20, 20), 0.5).items() if key[:2] != "CD"
    }
    matrix = {"1_1": -step * cos, "1_2": -step * sin, "2_1": -step * sin, "2_2": step * cos}
    conventions = [
        {f"CD{key}": value for key, value in matrix.items()},
        {f"PC{key}": value for key, value in matrix.items()} | {"CDELT1": 1, "CDELT2": 1},
        {"PC1_1": cos, "PC1_2": sin, "PC2_1": -sin, "PC2_2": cos, "CDELT1": -step, "CDELT2": step},
        {"CROTA2": 30.0, "CDELT1": -step, "CDELT2": step},
    ]
    results = [
        make_noise_map().reproject((fits.Header(base | cards), (20, 20))).spiral
        for cards in conventions
    ]
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], atol=1e-5)


@pytest.mark.parametrize(
    ("planes", "cards"),
    [
        (5, {"CTYPE3": "WAVE", "CUNIT3": "Angstrom", "CRVAL3": 5000.0, "CD3_3": 1.0}),
        (3, {}),
        (3, {"CUNIT3": "channel"}),
    ],
)
def test_reproject_accepts_every_target_type(planes, cards, tmp_path):
    hdu = fits.PrimaryHDU(
        np.ones((planes, 8, 10), np.float32), helpers.make_header((8, 10), 0.5, **cards)
    )
    hdu.writeto(tmp_path / "target.fits")
    celestial_wcs = helpers.make_wcs((8, 10), 0.5)
    expected = make_noise_map().reproject((celestial_wcs, (8, 10))).spiral
    ccd = CCDData(np.ones((8, 10)), wcs=celestial_wcs, unit="adu")
    for target in (
        hdu,
        hdu.header,
        fits.HDUList([hdu]),
        tmp_path / "target.fits",
        ccd,
        SkyMap(ccd),
    ):
        resampled = make_noise_map().reproject(target)
        np.testing.assert_allclose(resampled.spiral, expected, atol=1e-6)
        assert resampled.wcs.naxis == 2


def test_reproject_is_thread_safe_and_pickle_preserves_wcs():
    segmentation, target = make_noise_map(), Grid((9, 12), helpers.make_wcs((9, 12), 0.5, angle=20))
    serial = segmentation.reproject(target).spiral
    copy = pickle.loads(pickle.dumps(segmentation))
    assert copy.wcs.array_shape == (40, 50)
    assert (
        copy.wcs.pixel_to_world(3, 7).separation(segmentation.wcs.pixel_to_world(3, 7))
        < 1e-6 * u.arcsec
    )
    with ThreadPoolExecutor(2) as pool:
        for resampled in pool.map(segmentation.reproject, [target] * 8):
            np.testing.assert_array_equal(resampled.spiral, serial)


def test_reproject_conserves_mask_area_on_manga_grid(galaxy):
    masks = galaxy.segmentation.threshold()
    area = masks.spiral.sum() * masks.grid.scale**2
    target = helpers.make_wcs((110, 110), 0.5, ra=galaxy.truth.ra, dec=galaxy.truth.dec), (110, 110)
    unconvolved, convolved = masks.reproject(target), masks.reproject(target, psf=2.5 * u.arcsec)
    assert unconvolved.spiral_fraction.sum() / 4 == pytest.approx(area, rel=1e-3)
    assert convolved.spiral_weight.sum() / 4 == pytest.approx(area, rel=1e-3)
    assert convolved.spiral.sum() / 4 == pytest.approx(area, rel=0.05)
    np.testing.assert_array_equal(convolved.spiral, unconvolved.spiral)
    assert convolved.spiral_weight.max() < 0.8 < unconvolved.spiral_fraction.max()


def test_reproject_marks_pixels_outside_source_as_uncovered():
    masks = Masks(np.ones((10, 10), bool), None, helpers.make_wcs((10, 10), 1))
    resampled = masks.reproject(
        (helpers.make_wcs((10, 10), 1, dec=helpers.DEC + 5 / 3600), (10, 10))
    )
    assert resampled.covered[:5].all() and not resampled.covered[5:].any()
    np.testing.assert_array_equal(resampled.spiral, resampled.covered)


@pytest.mark.parametrize("angle", [0, 30])
def test_resample_images_treats_infinity_as_missing(angle):
    image = np.ones((12, 12))
    image[5, 6] = np.inf
    source = Grid((12, 12), helpers.make_wcs((12, 12), 1))
    target = Grid((3, 3), helpers.make_wcs((3, 3), 2.5, angle=angle))
    np.testing.assert_allclose(resample_images([image], source, target)[0], 1, rtol=1e-6)


@pytest.mark.parametrize("sigma", [0.3, 2.5, 20], ids=["narrow", "direct", "transform"])
@pytest.mark.parametrize("dtype", [bool, float])
def test_convolve_gaussian_matches_scipy(sigma, dtype):
    image = np.zeros((150, 160), dtype)
    image[:4, 60:70] = image[30, 90] = 1
    grid = Grid.from_jacobian((10, 20), np.diag([-0.5, 1]), image.shape)
    expected = ndimage.gaussian_filter(image.astype(float), (sigma / 2, sigma), truncate=7)
    convolved = convolve_gaussian(image, grid, sigma * FWHM_PER_SIGMA / 2)
    np.testing.assert_allclose(convolved, expected, atol=1e-5 if dtype is bool else 1e-7)
