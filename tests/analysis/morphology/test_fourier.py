"""Fourier modes and the Fourier pitch angle of an image."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import QTable
from matplotlib.figure import Figure

import zb3d
from zb3d import SkyMap, measure_fourier_modes
from zb3d.exceptions import NoOverlapError

SHAPE = (161, 161)
WCS = helpers.make_wcs(SHAPE, 0.3, angle=25)
RADIUS, AZIMUTH = helpers.compute_polar(WCS, SHAPE, 20, 0.7)
DISK = helpers.make_disk(20, 0.7, r90=18)
EXPONENTIAL = np.exp(-RADIUS / 5)


def make_spiral_flux(n_arms=2, pitch=20, winding="Z"):
    return EXPONENTIAL * (1 + helpers.make_spiral(RADIUS, AZIMUTH, n_arms, pitch, winding, (3, 22)))


@pytest.mark.parametrize(
    ("n_arms", "pitch", "winding"), [(1, 12, "Z"), (2, 10, "S"), (2, 28, "Z"), (4, 35, "S")]
)
def test_pitch_angle_mode_and_winding_match_logarithmic_spiral(n_arms, pitch, winding):
    modes = measure_fourier_modes(SkyMap(make_spiral_flux(n_arms, pitch, winding), WCS), DISK)
    assert (modes.dominant_mode, modes.winding, modes.flags) == (n_arms, winding, ())
    assert modes.pitch_angle.value == pytest.approx(pitch, rel=0.1)


def test_bar_does_not_change_pitch_angle():
    flux = make_spiral_flux() * (1 + 2 * helpers.make_bar(RADIUS, AZIMUTH, 14, 4))
    modes = measure_fourier_modes(SkyMap(flux, WCS), DISK)
    assert modes.pitch_angle.value == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize("noise", [0, 0.02, 0.2])
def test_barred_ring_galaxy_has_no_pitch_angle(noise):
    flux = EXPONENTIAL * (1 + 2 * helpers.make_bar(RADIUS, AZIMUTH) + np.exp(-((RADIUS - 9) ** 2)))
    flux += np.random.default_rng(1).normal(0, noise, SHAPE)
    modes = measure_fourier_modes(SkyMap(flux, WCS), DISK)
    assert np.isnan(modes.pitch_angle) and (modes.dominant_mode, modes.winding) == (0, "")
    assert modes.flags in (("no_arms",), ("ambiguous_winding",))


def test_amplitude_and_phase_errors_match_noise():
    flux = EXPONENTIAL * (1 + 0.3 * np.cos(3 * (AZIMUTH - np.radians(40))))
    flux += np.random.default_rng(2).normal(0, 0.02, SHAPE)
    table = measure_fourier_modes(SkyMap(flux, WCS), DISK).table[35:]
    for name, expected in (("amplitude", 0.3), ("phase", 40 * u.deg)):
        z_scores = (table[name][:, 2] - expected) / table[f"{name}_error"][:, 2]
        assert 0.6 < np.sqrt(np.mean(z_scores**2)) < 1.6


def test_array_result_is_independent_of_background_scale_and_flip():
    flux = np.pad(make_spiral_flux(), 40) + np.random.default_rng(3).normal(0, 1e-3, (241, 241))
    modes, mirrored = measure_fourier_modes(flux), measure_fourier_modes(1e3 * flux[::-1] + 500)
    assert mirrored.pitch_angle.value == pytest.approx(modes.pitch_angle.value, abs=0.3)
    assert (modes.winding, mirrored.winding) == ("Z", "S")


def test_missing_data_gives_flag_or_error():
    modes = measure_fourier_modes(SkyMap(make_spiral_flux(), WCS, mask=RADIUS > 4), DISK)
    assert modes.flags == ("missing_data",) and np.isnan(modes.pitch_angle)
    with pytest.raises(NoOverlapError, match="no annulus"):
        measure_fourier_modes(SkyMap(EXPONENTIAL, WCS), DISK.replace(center=SkyCoord("151d 30d")))


def test_simulated_galaxy_result_can_be_plotted_and_stored(tmp_path):
    galaxy = zb3d.simulate.galaxy(rng=2, n_arms=2, pitch_angle=18, scale_length=3)
    modes = measure_fourier_modes(galaxy.cutout, galaxy.disk.replace(r50=None, r90=None))
    assert abs(modes.pitch_angle.value - 18) < modes.pitch_angle_error.value < 4
    assert "m = 2" in modes.plot(Figure()).get_title()
    modes.table.write(tmp_path / "modes.ecsv")
    assert QTable.read(tmp_path / "modes.ecsv")["phase"].shape == (80, 6)
