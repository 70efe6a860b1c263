"""Bars measured on the stellar continuum."""

import helpers
import numpy as np
import pytest
import real_sky
import skies
from astropy import units as u
from matplotlib.figure import Figure
from scipy import ndimage

import zb3d
from zb3d.exceptions import MeasurementError

SHAPE = (121, 121)
WCS = helpers.make_wcs(SHAPE, 0.3)


def measure_model_bar(compute_flux, length=10, width=3.5, angle=30, axis_ratio=0.7, psf_fwhm=1):
    polar = helpers.compute_polar(WCS, SHAPE, 20, axis_ratio)
    segmentation = zb3d.SegmentationMap(
        np.zeros(SHAPE), helpers.make_bar(*polar, length, width, angle), WCS
    )
    image = zb3d.SkyMap(
        ndimage.gaussian_filter(compute_flux(*polar), 1.4 * psf_fwhm), WCS, psf=psf_fwhm * u.arcsec
    )
    return zb3d.measure_bar(segmentation, helpers.make_disk(20, axis_ratio), image=image)


def compute_barred_flux(radius, azimuth):
    return np.exp(-radius / 4) * (1 + 2 * helpers.make_bar(radius, azimuth, 10, 3.5, 30))


@pytest.mark.parametrize("mask_length", [7.5, 10, 12.5])
def test_photometric_length_is_independent_of_mask_length(mask_length):
    bar = measure_model_bar(compute_barred_flux, length=mask_length, width=0.35 * mask_length)
    assert bar.deprojected_length.value == pytest.approx(10, rel=0.1) and not bar.flags
    assert bar.lengths["mask"].value == pytest.approx(mask_length, rel=0.03)
    assert all(6.5 < bar.lengths[name].value < 12 for name in ("fit", "amplitude", "contrast"))


def test_strength_equals_m2_amplitude():
    def compute_flux(radius, azimuth):
        amplitude = 0.4 * np.exp(-0.5 * ((radius - 4) / 2.5) ** 2)
        return np.exp(-radius / 6) * (1 + amplitude * np.cos(2 * (azimuth - np.radians(30))))

    bar = measure_model_bar(compute_flux, psf_fwhm=0.3)
    assert bar.strength == pytest.approx(0.4, abs=0.03)
    assert bar.fourier["phase"][20].value == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize("bulge", [0, 6])
def test_measure_bar_rejects_inclined_disk_and_bulge(bulge):
    def compute_flux(radius, _):
        return np.exp(-radius / 4) + bulge * np.exp(-helpers.compute_polar(WCS, SHAPE)[0] / 1.5)

    bar = measure_model_bar(compute_flux, angle=90, axis_ratio=0.5)
    assert "no_bar" in bar.flags and np.isnan(bar.length) and not bar.lengths
    assert ("light_bulge" if bulge else "light_weak") in bar.flags
    assert "no_bar" in bar.plot(Figure()).get_title()


def test_isophotes_agree_with_photutils():
    from photutils.isophote import Ellipse, EllipseGeometry

    bar = measure_model_bar(compute_barred_flux)
    for radius, ellipticity, angle in bar.isophotes[[14, 20, 45]].iterrows():
        geometry = EllipseGeometry(60, 60, 10, 0.4, 120 * u.deg)
        expected = Ellipse(bar.image.data, geometry=geometry).fit_isophote(
            radius.value / 0.3, fix_center=True
        )
        assert ellipticity == pytest.approx(expected.ellipticity, abs=0.03)
        assert angle.value == pytest.approx(expected.orientation.to_value(u.deg) - 90, abs=2)


def test_galaxy_profile_accepts_rbar_only_with_a_bar():
    rng = np.random.default_rng(3)
    disk = real_sky.sample_spiral(rng, bar=5, length=3.5, ratio=0.9)
    galaxy = real_sky.read_galaxy(disk, skies.observe_bands([disk.render_flux()] * 2, rng))
    bar = galaxy.bar
    assert abs(bar.deprojected_length.value - 10) < bar.deprojected_length_error.value < 1.6
    table = galaxy.profile("r", bins=[0, 1, 2], radius_unit="Rbar", regions="all")
    expected = galaxy.profile("r", bins=[0, 0.5, 1] * bar.deprojected_length, regions="all")
    assert table.meta["radius_unit"] == "Rbar" and (table["value"] == expected["value"]).all()
    assert len(bar.plot(Figure()).figure.axes) == 5
    unbarred = real_sky.sample_spiral(rng)
    with pytest.raises(MeasurementError, match="no bar"):
        real_sky.read_galaxy(
            unbarred, skies.observe_bands([unbarred.render_flux()] * 2, rng)
        ).profile("r", radius_unit="Rbar")
