"""Simulated velocity fields: rotation and spiral streaming, with a beam, noise and bins."""

import math

import numpy as np
from astropy import units as u
from astropy.stats import gaussian_sigma_to_fwhm
from scipy import ndimage, spatial

from zb3d.formats.surveys import manga
from zb3d.geometry.grid import Grid
from zb3d.maps.skymap import SkyMap
from zb3d.simulate.observe import SPAXEL_SCALE, Galaxy
lazy from zb3d.analysis.statistics.stacking import Seed

__all__ = ["compute_rotation_speed", "observe_velocity_field"]

#: The radius of the field and the turnover radius of the rotation curve, in scale lengths.
_FIELD_RADIUS, _TURNOVER_RADIUS = 3.6, 0.35
#: The scale length of the gas, relative to that of the stars.
_GAS_SCALE_LENGTH = 1.3
#: The model has at least this many pixels across, so that it resolves the center and the arms.
_MIN_MODEL_SIDE = 150
#: A bar's flow peaks at this fraction of its radius, with this ratio of tangential to radial speed.
_BAR_FLOW_RADIUS, _BAR_TANGENTIAL_FRACTION = 0.6, 0.6


def compute_rotation_speed(galaxy: Galaxy, radius: np.ndarray, speed: float = 200.0) -> np.ndarray:
    """Return the true rotation curve of `observe_velocity_field`, an arctangent.

    Parameters
    ----------
    galaxy : `Galaxy`
        Its scale length sets the turnover radius.
    radius : array-like
        In arcsec.
    speed : float, optional
        The asymptotic speed in km/s.

    Returns
    -------
    speed : `~numpy.ndarray`
        In km/s.
    """
    return speed * 2 / math.pi * np.arctan(radius / (_TURNOVER_RADIUS * galaxy.truth.scale_length))


def observe_velocity_field(
    galaxy: Galaxy,
    rng: Seed = None,
    *,
    speed: float = 200.0,
    streaming: float = 0.0,
    systemic_velocity: float = 0.0,
    bar_flow: float = 0.0,
    noise: float = 4.0,
    pixel_scale: float = SPAXEL_SCALE,
    correlation: float = manga.CORRELATION,
    bin_count: int | None = None,
) -> SkyMap:
    """Observe a simulated galaxy's gas velocity, with a beam of FWHM ``truth.ifu_psf``.

    Parameters
    ----------
    galaxy : `Galaxy`
        The side at its ``position_angle`` recedes.
    rng : int or `numpy.random.Generator`, optional
        Seeds the noise and the bins.
    speed, streaming, systemic_velocity : float, optional
        In km/s: the asymptotic rotation speed, the tangential speed added in the default arm
        mask, and the offset of the whole field.
    bar_flow : float, optional
        The peak radial speed of the m = 2 flow along the galaxy's bar, in km/s.
    noise : float, optional
        The error at the median flux, in km/s. It scales as the inverse square root of the flux.
    pixel_scale : float, optional
        In arcsec.
    correlation : float, optional
        The noise correlation length in pixels, as for `zb3d.SkyMap`.
    bin_count : int, optional
        Average the pixels in this many Voronoi bins, which are smaller where the flux is higher.

    Returns
    -------
    velocity : `zb3d.SkyMap`
        In km/s, with the observed flux as its ``weights``.

    Examples
    --------
    >>> from zb3d import simulate
    >>> velocity = simulate.observe_velocity_field(simulate.galaxy(rng=1), 0, streaming=10)
    >>> velocity.kind
    'velocity'
    """
    truth, generator = galaxy.truth, np.random.default_rng(rng)
    max_radius = _FIELD_RADIUS * truth.scale_length
    side = 2 * math.ceil((max_radius + truth.ifu_psf) / pixel_scale)
    grid, factor = galaxy._build_grid(pixel_scale, side), math.ceil(_MIN_MODEL_SIDE / side)
    model_grid = galaxy._build_grid(pixel_scale / factor, side * factor)
    flux, velocity = _render_gas(galaxy, model_grid, speed, streaming, bar_flow)
    sigma = truth.ifu_psf / gaussian_sigma_to_fwhm / pixel_scale * factor
    flux, moment = (
        ndimage.gaussian_filter(image, sigma).reshape(side, factor, side, factor).mean(axis=(1, 3))
        for image in (flux, flux * velocity)
    )
    is_valid = np.hypot(*galaxy._geometry.to_plane(grid)) < max_radius
    error = noise * np.sqrt(np.median(flux[is_valid]) / flux)
    deviates = _sample_noise(generator, side, correlation)
    values, bins = systemic_velocity + moment / flux, None
    if bin_count is not None:
        bins = _build_voronoi_bins(generator, flux * is_valid, bin_count)
        total = np.bincount(bins.ravel(), (flux * is_valid).ravel())
        values = (np.bincount(bins.ravel(), (flux * is_valid * values).ravel()) / total)[bins]
        error = noise * np.sqrt(np.median(total) / total)[bins]
        deviates, correlation = generator.standard_normal(total.size)[bins], 0
    meta = {"simulated": True, "source": "simulation"}
    return SkyMap(
        values + error * deviates,
        grid,
        unit=u.km / u.s,
        mask=~is_valid,
        uncertainty=error if noise else None,
        psf=truth.ifu_psf * u.arcsec,
        bins=bins,
        correlation=correlation,
        weights=SkyMap(flux, grid, meta=meta | {"name": "Halpha"}),
        meta=meta | {"name": "gas_velocity"},
    )


def _render_gas(
    galaxy: Galaxy, grid: Grid, speed: float, streaming: float, bar_flow: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the intrinsic flux and line-of-sight velocity."""
    truth = galaxy.truth
    major, minor = galaxy._deproject_grid(grid)
    radius = np.hypot(major, minor, dtype=float)
    pattern = galaxy._structure.render_pattern(major, minor)
    flux = np.exp(-radius / _GAS_SCALE_LENGTH) * (1 + (truth.halpha_contrast - 1) * pattern.arms)
    tangential = compute_rotation_speed(galaxy, radius * truth.scale_length, speed)
    if streaming:
        level = galaxy.segmentation.threshold().levels["spiral"]
        tangential += streaming * (pattern.spiral_votes > level)
    azimuth, radial = np.arctan2(minor, major), np.zeros(radius.shape)
    if truth.bar_length:  # The bisymmetric flow of Spekkens and Sellwood (2007).
        scaled = radius * truth.scale_length / (_BAR_FLOW_RADIUS * truth.bar_length / 2)
        amplitude = bar_flow * scaled * np.exp((1 - scaled**2) / 2)
        phase = 2 * (azimuth - math.radians(truth.bar_angle))
        radial -= amplitude * np.sin(phase)
        tangential -= _BAR_TANGENTIAL_FRACTION * amplitude * np.cos(phase)
    velocity = tangential * np.cos(azimuth) + radial * np.sin(azimuth)
    return flux, math.sqrt(1 - truth.axis_ratio**2) * velocity


def _sample_noise(rng: np.random.Generator, side: int, correlation: float) -> np.ndarray:
    """Return Gaussian noise of unit variance with a correlation length in pixels."""
    impulse = np.zeros((side, side))
    impulse[0, 0] = 1
    kernel, noise = (
        ndimage.gaussian_filter(image, correlation / math.sqrt(2), mode="wrap")
        for image in (impulse, rng.standard_normal(impulse.shape))
    )
    return noise / np.linalg.norm(kernel)


def _build_voronoi_bins(rng: np.random.Generator, flux: np.ndarray, count: int) -> np.ndarray:
    pixels = np.indices(flux.shape).reshape(2, -1).T
    generators = rng.choice(pixels, count, replace=False, p=(flux / flux.sum()).ravel())
    return spatial.KDTree(generators).query(pixels)[1].reshape(flux.shape)
