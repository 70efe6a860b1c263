"""Interoperability with Marvin, which requires a separate environment: ``tox -e marvin``."""

import numpy as np
import pytest
from astropy.io import fits

import zb3d

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def marvin(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # Marvin writes to HOME
        module = pytest.importorskip("marvin", exc_type=ModuleNotFoundError)
        module.config.mode = "local"
        module.config.use_sentry = False
        module.config.setRelease("DR15")
        yield module


@pytest.fixture(scope="module")
def maps(marvin, maps_file, tmp_path_factory):
    from marvin.tools import Maps

    # Marvin opens only released versions of the pipeline, and this file's is "2.2.3dev".
    path = tmp_path_factory.mktemp("marvin") / maps_file.name
    with fits.open(maps_file) as hdu_list:
        hdu_list[0].header["VERSDAP"] = "2.2.1"
        hdu_list.writeto(path)
    return Maps(filename=str(path))


def test_marvin_tools_can_be_imported(marvin):
    from marvin.tools import Cube, Maps

    assert callable(Cube.getMaps) and callable(Maps.getMap)


def test_marvin_maps_give_same_results_as_ifu_maps(maps, maps_file):
    zb3d_maps = zb3d.IFUMaps.read(maps_file)
    ra, dec = zb3d_maps.grid.center
    masks = zb3d.simulate.galaxy(4, ra=ra, dec=dec, scale_length=2.2).segmentation.threshold()
    for name in ("emline_gflux_ha_6564", "stellar_vel"):
        actual = zb3d.radial_profile(maps[name], masks, zb3d_maps.disk)
        expected = zb3d.radial_profile(zb3d_maps[name], masks, zb3d_maps.disk)
        for column in ("value", "error", "n_independent", "purity"):
            np.testing.assert_allclose(actual[column], expected[column], rtol=1e-6)
    for target in (maps, maps["stellar_vel"]):
        np.testing.assert_array_equal(
            masks.reproject(target).spiral, masks.reproject(zb3d_maps).spiral
        )
    np.testing.assert_array_equal(
        zb3d.bpt(maps, masks)["nii_halpha"], zb3d.bpt(zb3d_maps, masks)["nii_halpha"]
    )


def test_marvin_conversion_keeps_donotuse_mask_and_geometry(maps):
    halpha = maps["emline_gflux_ha_6564"]
    assert zb3d.SkyMap(halpha).mask[halpha.mask & 2**30 != 0].all()
    assert zb3d.IFUMaps.read(maps).disk.axis_ratio == pytest.approx(0.889156)


def test_marvin_cube_gives_same_spectra_as_zb3d_cube(marvin, maps_file, tmp_path):
    from marvin.tools import Cube

    # A random cube, with the real headers that the MAPS file inherited from its source cube.
    with fits.open(maps_file) as hdu_list:
        primary, cards = hdu_list[0].header.copy(), hdu_list["EMLINE_GFLUX"].header.copy()
    for key in ("DAPFRMT", "BINKEY", "BINTYPE"):
        primary.remove(key, ignore_missing=True)
    structural_prefixes = "NAXI", "BITP", "SIMP", "EXTE", ""
    cards.update({key: primary[key] for key in primary if key[:4] not in structural_prefixes})
    flux = np.random.default_rng(0).random((20, 42, 42), np.float32)
    planes = {"FLUX": flux, "IVAR": flux + 1, "MASK": np.zeros(flux.shape, np.int32)}
    hdus = [fits.ImageHDU(values, cards, name) for name, values in planes.items()]
    hdus += [
        fits.ImageHDU(np.arange(20.0) + 5000, name=name) for name in ("WAVE", "SPECRES", "SPECRESD")
    ]
    path = tmp_path / "manga-7815-3702-LOGCUBE.fits.gz"
    fits.HDUList([fits.PrimaryHDU(header=primary), *hdus]).writeto(path)
    zb3d_cube, marvin_cube = zb3d.Cube.read(path), Cube(filename=str(path))
    masks = zb3d.Masks(flux[0] > 0.5, None, zb3d_cube.wcs)
    np.testing.assert_array_equal(masks.reproject(marvin_cube).spiral, masks.spiral)
    np.testing.assert_array_equal(
        *(zb3d.region_spectra(cube, masks)["error"] for cube in (zb3d_cube, marvin_cube))
    )
