"""Realistic mock images for validation and tests, rendered without any of zb3d's code.

They have band-dependent Moffat PSFs, foreground stars, background residuals and correlated noise.
Fluxes are in nanomaggies, and the pixels are the Legacy Surveys'.
"""

from dataclasses import dataclass

import numpy as np
from astropy.io import fits
from scipy import ndimage, signal

#: The pixel scale in arcsec, and the field center in degrees.
PIXEL_SCALE, RA, DEC = 0.262, 150.0, 30.0
#: The noise per pixel, in nanomaggies.
NOISE = {"g": 0.0023, "r": 0.004, "z": 0.012}


def make_header(side, scale=PIXEL_SCALE, ra=RA, dec=DEC):
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
    cards |= {"CRPIX1": (side + 1) / 2, "CRPIX2": (side + 1) / 2}
    return fits.Header(cards | {"CD1_1": -scale / 3600, "CD2_2": scale / 3600})


def evaluate_moffat(x, y, fwhm, beta):
    alpha = fwhm / 2 / np.sqrt(2 ** (1 / beta) - 1)
    return (beta - 1) / np.pi / alpha**2 * (1 + (x * x + y * y) / alpha**2) ** -beta


def sample_correlated_noise(rng, side, sigma=0.68):
    """Return unit noise with the Legacy Surveys' adjacent-pixel correlation of 0.58."""
    noise = ndimage.gaussian_filter(rng.normal(size=(side, side)), sigma)
    return noise / noise.std()


@dataclass
class Disk:
    """An exponential disk, by default with a Petrosian R90 of 15.3 arcsec. Lengths are arcsec."""

    length: float = 4.0
    ratio: float = 0.6
    angle: float = 40.0
    peak: float = 200 * NOISE["r"]
    #: The amplitude of the two arms, their pitch angle and their phase.
    arms: float = 0.0
    pitch: float = 20.0
    phase: float = 0.0
    #: The bar's half length, and the bulge-to-disk flux ratio.
    bar: float = 0.0
    bulge: float = 0.0
    side: int = 256
    scale: float = PIXEL_SCALE

    def __post_init__(self):
        north, west = (np.indices((self.side,) * 2) - (self.side - 1) / 2) * self.scale
        sin, cos = np.sin(np.radians(self.angle)), np.cos(np.radians(self.angle))
        self.disk_position = (
            north * cos - west * sin + 1j * (-west * cos - north * sin) / self.ratio
        )
        self.radius, self.projected_radius = (
            np.abs(self.disk_position) + 1e-3,
            np.hypot(north, west),
        )
        self.arm_start = max(self.bar, 0.6 * self.length)

    def compute_arm_wave(self, rotation=0.0):
        """Return the m = 2 wave, from -1 to 1, advanced in azimuth by ``rotation`` degrees."""
        winding = np.log(self.radius / self.arm_start) / np.tan(np.radians(self.pitch))
        return np.cos(
            2 * (np.angle(self.disk_position) - winding - self.phase - np.radians(rotation))
        )

    @property
    def arm_envelope(self):
        return 1 / (1 + (self.arm_start / self.radius) ** 8)

    def render_true_maps(self):
        """Return the true probability maps of the arms and the bar."""
        arms = (
            0.9
            * np.exp(2 * (self.compute_arm_wave() - 1))
            * self.arm_envelope
            * (self.radius < 4.2 * self.length)
        )
        bar_position = self.disk_position * np.exp(-1j * self.phase) / max(self.bar, 1e-3)
        bar = 0.8 / (1 + np.hypot(bar_position.real, bar_position.imag / 0.3).clip(0, 9) ** 8)
        return arms * (self.arms > 0), bar * (self.bar > 0)

    def render_clumps(self, rng, count, flux_fraction, weights=1.0):
        """Return clumps of total ``flux_fraction``, with a density scaled by ``weights``."""
        density = np.exp(-self.radius / (1.3 * self.length)) * (self.radius > 0.5 * self.length)
        density = (density * weights).ravel()
        image = np.zeros(self.side**2)
        np.add.at(
            image,
            rng.choice(image.size, count, p=density / density.sum()),
            rng.lognormal(0, 0.6, count),
        )
        return image.reshape(self.radius.shape) * flux_fraction / image.sum()

    def render_flux(self):
        disk = np.exp(-self.radius / self.length)
        flux = (
            disk * (1 + self.arms * self.compute_arm_wave() * self.arm_envelope)
            + 0.6 * self.render_true_maps()[1] * disk**0.5
        )
        bulge = np.exp(-3.7 * np.sqrt(np.hypot(self.projected_radius, 0.1) / (0.25 * self.length)))
        return self.peak * (flux + self.bulge * disk.sum() * bulge / bulge.sum())


def sample_stars(rng, side, count, magnitudes=(17, 21), min_separation=12.0):
    """Return (x, y, r flux, g - r) of stars more than ``min_separation`` arcsec from the center."""
    positions = rng.uniform(4, side - 5, (20 * count, 2))
    positions = positions[np.hypot(*(positions - (side - 1) / 2).T) * PIXEL_SCALE > min_separation][
        :count
    ]
    fluxes = 10 ** (0.4 * (22.5 - rng.uniform(*magnitudes, count)))
    return np.column_stack([positions, fluxes, rng.uniform(0.3, 1.4, count)])


def observe_bands(planes, rng, seeing=(1.2, 1.2), points=(), beta=3.0, sky=(0, 0), noise=None):
    """Return g and r with PSF FWHM ``seeing``, stars, a ``sky`` offset in sigmas, and noise."""
    side, images = len(planes[0]), []
    y, x = np.indices((side, side))
    kernel = np.mgrid[-60:61, -60:61]
    for index, band in enumerate("gr"):
        psf = evaluate_moffat(*kernel, seeing[index] / PIXEL_SCALE, beta)
        image = signal.fftconvolve(planes[index], psf / psf.sum(), "same")
        for star_x, star_y, flux, color in points:
            profile = evaluate_moffat(x - star_x, y - star_y, seeing[index] / PIXEL_SCALE, beta)
            image += flux * 10 ** (-0.4 * color * (band == "g")) * profile
        band_noise = (
            NOISE[band] * sample_correlated_noise(rng, side) if noise is None else noise[index]
        )
        images.append(image + band_noise + sky[index] * NOISE[band])
    return np.array(images, np.float32)


def write_cutout(path, planes):
    """Save g and r in the format of the Legacy Surveys' viewer."""
    cards = make_header(planes.shape[-1])
    cards.update(SURVEY="LegacySurvey", BANDS="gr")
    fits.writeto(path, planes, cards, overwrite=True)
    return path
