import numpy as np
import pytest
from astropy import units as u

from zb3d import IFUMaps, simulate


def test_seeded_galaxy_is_independent_of_access_order():
    first, second = simulate.galaxy(3), simulate.galaxy(3)
    halpha = first.ifu["Halpha"].data
    np.testing.assert_array_equal(second.cutout["g"].data, first.cutout["g"].data)
    np.testing.assert_array_equal(second.ifu["Halpha"].data, halpha)
    assert simulate.galaxy(4).truth != first.truth


@pytest.mark.parametrize("scale", [0.262, 0.5])
def test_cutout_flux_matches_magnitude(scale):
    mock = simulate.galaxy(
        1, magnitude=16, pixel_scale=scale * u.arcsec, noise=0, dust=0, stars=0, neighbors=0
    )
    band = mock.cutout["r"]
    assert 22.5 - 2.5 * np.log10(band.data.sum() * band.sum_scale) == pytest.approx(16, abs=0.01)


def test_ifu_noise_matches_uncertainty_and_correlation():
    noisy, noiseless = (
        simulate.galaxy(1, noise=noise, scale_length=8).ifu["Halpha"] for noise in (1, 0)
    )
    noise = (noisy.data - noiseless.data) / noisy.error
    assert noise.std() == pytest.approx(1, abs=0.1)
    assert np.mean(noise[2:] * noise[:-2]) / noise.var() == pytest.approx(
        np.exp(-2 / 1.92**2), abs=0.08
    )


def test_galaxy_rejects_unknown_parameters():
    with pytest.raises(TypeError, match="pitch"):
        simulate.galaxy(pitch=20)


def test_write_maps_round_trip_preserves_ifu_maps(galaxy, tmp_path):
    galaxy.write_maps(tmp_path / "maps.fits")
    maps = IFUMaps.read(tmp_path / "maps.fits")
    assert maps.disk.axis_ratio == pytest.approx(galaxy.truth.axis_ratio) and maps.psf.value == 2.5
    for name in galaxy.ifu:
        np.testing.assert_allclose(maps[name].quantity, galaxy.ifu[name].quantity, rtol=1e-5)
        assert maps[name].meta["simulated"]
