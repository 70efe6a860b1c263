"""Construction, slicing and storage of maps."""

import pickle

import helpers
import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import (
    CCDData,
    Cutout2D,
    InverseVariance,
)

import zb3d
from zb3d import SkyMap

WCS = helpers.make_wcs((8, 8), 1)


@pytest.fixture
def ramp():
    values = np.arange(1.0, 65).reshape(8, 8)
    return SkyMap(values * u.Jy, WCS, uncertainty=0.1, mask=values == 64, psf=2 * u.arcsec)


def test_skymap_from_ccddata_or_its_file_preserves_attributes(tmp_path):
    ccd = CCDData(
        [[1.0, 2.0]],
        unit="Jy",
        mask=[[0, 1]],
        uncertainty=InverseVariance([[4.0, 4.0]]),
        wcs=helpers.make_wcs((1, 2), 1),
    )
    ccd.write(tmp_path / "ccd.fits")
    for skymap in (SkyMap(ccd), SkyMap.read(tmp_path / "ccd.fits")):
        assert skymap.unit == u.Jy and skymap.mask.tolist() == [[False, True]]
        assert skymap.uncertainty.array[0, 0] == 0.5 and skymap.wcs.has_celestial


@pytest.mark.parametrize("size", [1, 1e-30])
def test_unit_argument_converts_values_and_errors(size):
    converted = SkyMap(SkyMap(np.full((2, 2), size) * u.Jy, uncertainty=0.1 * size), unit="mJy")
    assert (converted.data[0, 0] / size, converted.error[0, 0] / size) == pytest.approx((1000, 100))


def test_skymap_slice_preserves_wcs(ramp):
    for subset in (ramp[2:6, 3:], SkyMap(Cutout2D(ramp.data, (5, 3.5), (4, 5), WCS))):
        assert (
            subset.wcs.pixel_to_world(0, 0).separation(WCS.pixel_to_world(3, 2)) < 1e-6 * u.arcsec
        )
        assert subset.data[0, 0] == 20


def test_imshow_and_plot_accept_masked_skymap(ramp):
    assert np.ma.masked_invalid(plt.imshow(ramp).get_array()).count() == 63
    plt.figure()
    assert len(ramp.plot().images) == 1


def test_write_and_pickle_round_trips_preserve_contrast(galaxy, tmp_path):
    ratio = galaxy.ifu["Halpha"] / galaxy.ifu["continuum"]
    arguments = galaxy.segmentation.threshold(), galaxy.disk
    for index, skymap in enumerate([galaxy.ifu["Halpha"], ratio, ratio.log10()]):
        skymap.write(path := tmp_path / f"{index}.fits")
        for restored in (SkyMap.read(path), pickle.loads(pickle.dumps(skymap))):
            assert (restored.kind, restored.unit, restored.psf) == (
                skymap.kind,
                skymap.unit,
                skymap.psf,
            )
            first, second = (zb3d.arm_contrast(copy, *arguments) for copy in (skymap, restored))
            assert u.allclose([second.value, second.error], [first.value, first.error], 1e-4)
    with pytest.raises(FileExistsError):
        ratio.write(path)


@pytest.mark.parametrize("size", [20, 40])
def test_sum_of_surface_brightness_is_flux_at_any_pixel_scale(size):
    wcs = helpers.make_wcs((size, size), 4 / size)
    masks = zb3d.SegmentationMap(np.ones((size, size)), np.zeros((size, size)), wcs).threshold()
    skymap = SkyMap(np.ones((size, size)) * u.MJy / u.sr, wcs)
    table = zb3d.region_statistics(skymap, masks, helpers.make_disk(), statistic="sum")
    assert helpers.get_region_row(table, "all")["value"].to_value(u.mJy) == pytest.approx(
        0.376, abs=0.001
    )


def test_filled_view_follows_new_mask_and_new_values():
    skymap = SkyMap([[1.0, np.nan, 3.0]])
    np.testing.assert_array_equal(skymap._view_filled(), [[1, np.nan, 3]])
    for derived in (skymap.masked([[True, False, False]]), 2 * skymap, skymap[:, 1:]):
        np.testing.assert_array_equal(derived._view_filled(), derived.filled(), strict=True)
