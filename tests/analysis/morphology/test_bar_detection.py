"""The bar search, and the decision from a map and an image together."""

from dataclasses import replace

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from matplotlib.figure import Figure
from scipy import ndimage

import zb3d
from zb3d import Disk, SegmentationMap, SkyMap, measure_bar
from zb3d.imaging.rgb import stretch_to_rgb
from zb3d.segmentation.structure import StructureEstimate

SHAPE = (121, 121)
WCS = helpers.make_wcs(SHAPE, 0.3)
POLAR = helpers.compute_polar(WCS, SHAPE, 20, 0.7)
DISK = helpers.make_disk(20, 0.7, r90=13)
BAR_PLANE, EMPTY = helpers.make_bar(*POLAR, 10, 3, 30), np.zeros(SHAPE)
UNBARRED = ndimage.gaussian_filter(np.exp(-POLAR[0] / 4), 1.2)
BARRED = ndimage.gaussian_filter(np.exp(-POLAR[0] / 4) * (1 + 3 * BAR_PLANE), 1.2)
#: The bar's position angle and length on the sky.
POSITION_ANGLE, LENGTH = 42.0, 9.34
STRUCTURE = StructureEstimate(0.5, 0.9, 0.1, (0, 1), 20, 3, LENGTH / 2, 0.5, 0.7, 20, 0.05)


def make_map(plane, bar_probability=None, **options):
    if bar_probability is not None:
        structure = replace(STRUCTURE, bar_probability=bar_probability)
        options["meta"] = {"structure": structure.to_dict()}
    return SegmentationMap(EMPTY, plane, WCS, **options)


@pytest.mark.parametrize("segmentation", [None, make_map(BAR_PLANE / 8), make_map(EMPTY, 0.9)])
def test_image_measures_bar_that_map_lacks(segmentation):
    bar = measure_bar(segmentation, DISK, image=SkyMap(BARRED, WCS))
    assert "light_only" in bar.flags and "no_bar" not in bar.flags and np.isnan(bar.lengths["mask"])
    assert bar.length.value == pytest.approx(LENGTH, rel=0.1)
    assert abs(bar.position_angle.value - POSITION_ANGLE) < bar.position_angle_error.value < 6
    assert np.isfinite(zb3d.bar_profile(SkyMap(BARRED, WCS), bar, bins=3)["value"]).all()


def test_search_rejects_spiral_and_foreground_star():
    star = 30 * np.exp(-(np.hypot(*np.indices(SHAPE) - np.array([[[72]], [[66]]])) ** 2) / 30)
    for flux in (UNBARRED * (1 + helpers.make_spiral(*POLAR, limits=(1, 18))), UNBARRED + star):
        bar = measure_bar(None, DISK, image=SkyMap(flux, WCS))
        assert bar.flags == ("no_bar",) and np.isnan([bar.length.value, bar.probability]).all()
    assert "no_bar" in bar.plot(Figure()).get_title()


def test_evidence_is_stable_under_flip_resampling_and_scaling():
    flux = BARRED + np.random.default_rng(1).normal(0, 0.01, SHAPE)
    resampled = 1e-9 * ndimage.zoom(flux[:, ::-1], 361 / 121, order=1)
    mirrored_wcs = helpers.make_wcs(resampled.shape, 0.1, flip=(-1, 1))
    expected = measure_bar(None, DISK, image=SkyMap(flux, WCS, psf=0.9 * u.arcsec))
    bar = measure_bar(None, DISK, image=SkyMap(resampled, mirrored_wcs, psf=0.9 * u.arcsec))
    assert bar.light_evidence == pytest.approx(expected.light_evidence, abs=0.3)
    assert bar.length.value == pytest.approx(expected.length.value, rel=0.04)


def test_probability_combines_network_and_image():
    barred, unbarred = (
        measure_bar(make_map(BAR_PLANE, 0.5), DISK, image=SkyMap(flux, WCS))
        for flux in (BARRED, UNBARRED)
    )
    assert barred.probability > 0.8 and not barred.flags
    assert unbarred.probability < 0.2 and unbarred.flags == ("no_bar", "light_weak")
    without_image = measure_bar(make_map(BAR_PLANE, 0.3), DISK)
    assert (without_image.probability, without_image.flags) == (0.3, ("no_bar",))


def test_probable_bar_has_length_without_usable_outline():
    bar = measure_bar(make_map(EMPTY, 0.9), DISK)
    assert (bar.length.value, bar.flags) == (LENGTH, ("weak",)) and np.isnan(bar.position_angle)
    round_map = make_map(helpers.make_bar(*POLAR, 4, 4), 0.9)
    bar = measure_bar(round_map, DISK, image=SkyMap(BARRED, WCS))
    assert bar.length.value == pytest.approx(LENGTH, rel=0.1) and "light_only" in bar.flags


def test_rgb_image_is_searched_unless_min_peak_excludes_map():
    segmentation = make_map(BAR_PLANE / 8, image=stretch_to_rgb(np.array([0.3 * BARRED] * 3)))
    bar = measure_bar(segmentation, DISK)
    assert bar.flags == ("weak", "light_only") and abs(bar.length.value - LENGTH) < 2
    assert "no_bar" in measure_bar(segmentation, DISK, min_peak=0.3).flags


def test_pixel_disk_and_sky_disk_agree_on_map_with_wcs():
    pixel_disk = Disk((60, 60), position_angle=20 * u.deg, axis_ratio=0.7, r90=13 / 0.3)
    image = SkyMap(BARRED, WCS, psf=0.9 * u.arcsec)
    bar, expected = (measure_bar(make_map(BAR_PLANE), d, image=image) for d in (pixel_disk, DISK))
    assert u.allclose(bar.length, expected.length, rtol=1e-3)
    assert u.allclose(bar.lengths["fit"], expected.lengths["fit"], rtol=1e-3)
    assert u.allclose(bar.fourier["radius"], expected.fourier["radius"], rtol=1e-3)
    assert bar.disk.bar_radius.value * 0.3 == pytest.approx(expected.disk.bar_radius.value, 1e-3)


def test_measure_bar_requires_map_or_image():
    with pytest.raises(TypeError, match="seg must be"):
        measure_bar(None, DISK)


def test_search_finds_bar_of_ngc_1079(data):
    cutout = zb3d.Cutout.read(data / "other_surveys/spitzer/n1079irac1ss.fit")
    disk = Disk.measure(cutout, near=SkyCoord(40.9347, -29.0034, unit=u.deg))
    bar = measure_bar(None, disk, image=cutout)
    # The ellipticity peaks at a semi-major axis of 30 arcsec and a position angle of 120 degrees.
    assert 55 < bar.length.value < 80 and bar.position_angle.value == pytest.approx(120, abs=5)
