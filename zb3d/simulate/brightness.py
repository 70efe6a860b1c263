"""The surface brightness of a simulated galaxy and its field, before the PSF and noise."""

import math

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from zb3d.formats.surveys.legacy import NATIVE_SCALE
from zb3d.simulate.parameters import Truth
from zb3d.simulate.structure import RING_AS_ARM_VOTES, Pattern

__all__ = ["render_clumps", "render_field_sources", "render_galaxy"]

#: (r - z) / (g - r) along the color locus of galaxies.
COLOR_LOCUS_SLOPE = 0.8


def _to_nanomaggies(magnitude: float) -> float:
    return 10 ** (0.4 * (22.5 - magnitude))


def _expand_to_grz(flux: np.ndarray, color: np.ndarray | float) -> np.ndarray:
    """Return the g, r and z fluxes for an r-band ``flux`` and a g - r ``color``."""
    scale = np.float32(0.4 * math.log(10))
    z_ratio = np.exp(scale * COLOR_LOCUS_SLOPE * color)
    return np.array([flux * np.exp(-scale * color), flux, flux * z_ratio])


def _evaluate_sersic(radius: np.ndarray, r50: float, index: float) -> np.ndarray:
    softened = np.sqrt(radius**2 + np.float32(0.1 * r50) ** 2) / np.float32(r50)
    return np.exp(np.float32(1 / 3 - 2 * index) * softened ** np.float32(1 / index))


def render_clumps(density: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Return an image of ``count`` points of total flux 1, distributed as ``density``."""
    image = np.zeros(density.size, np.float32)
    if count and density.any():
        cumulative = np.cumsum(density, dtype=float)
        flux = rng.lognormal(0, 0.8, count)
        indices = cumulative.searchsorted(rng.random(count) * cumulative[-1])
        np.add.at(image, indices, flux / flux.sum())
    return image.reshape(density.shape)


def _render_disk(truth: Truth, radius: np.ndarray, pattern: Pattern, rng: Generator) -> np.ndarray:
    """Return the grz flux fractions of the disk, with its arms, bar, clumps and dust."""
    smooth = np.exp(-radius)
    # Real disks steepen beyond their arms, and are depleted around a bar.
    smooth *= np.exp(-rng.uniform(0, 0.8) * truth.irregularity * np.maximum(radius - 3.5, 0))
    bar_radius = truth.bar_length / 2 / truth.scale_length
    if bar_radius:
        smooth /= 1 + rng.uniform(0.3, 2.5) * np.exp(-((radius / (0.85 * bar_radius)) ** 4))
    sigma = 0.1 * truth.scale_length / truth.pixel_scale
    texture = ndimage.gaussian_filter(rng.standard_normal(radius.shape, np.float32), sigma)
    texture *= (0.22 * truth.irregularity if truth.n_arms else 0.0) / texture.std()
    contrast = truth.arm_strength * np.minimum(0.3 + 0.4 * radius, 1.7)
    disk = smooth * (1 + contrast * pattern.arms) * np.exp(texture * np.minimum(radius / 1.5, 1))
    total = disk.sum()
    if bar_radius:
        disk += pattern.bar * rng.uniform(0.5, 1.3) * math.exp(-0.3 * bar_radius)
    clumps = render_clumps((pattern.arms + 0.02) * smooth**0.6, truth.clumps, rng)
    disk += ndimage.gaussian_filter(clumps, sigma / 3) * total * min(truth.clumps / 1200, 0.08)
    disk *= (1 - truth.bulge_fraction) / disk.sum()
    color = truth.color + truth.color_gradient * (np.minimum(radius, 5) - 1.5)
    optical_depth = truth.dust * pattern.dust_lanes * np.exp(-radius / 3 - 2 * texture)
    return _expand_to_grz(disk * np.exp(-optical_depth), color + 0.4 * optical_depth)


def _render_bulge(truth: Truth, major: np.ndarray, minor: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the grz flux fractions of the bulge, or of an entire elliptical galaxy."""
    if truth.bulge_fraction == 1:
        r50, axis_ratio, index = rng.uniform(1.2, 1.8), truth.axis_ratio, rng.uniform(2, 4.5)
    else:
        r50 = rng.uniform(0.1, 0.25) + truth.bulge_fraction / 2
        axis_ratio, index = rng.uniform(truth.axis_ratio**0.7, 1), rng.uniform(1, 2.5)
    flux = _evaluate_sersic(np.hypot(major, minor * truth.axis_ratio / axis_ratio), r50, index)
    return _expand_to_grz(flux * truth.bulge_fraction / flux.sum(), truth.color + truth.bulge_color)


def render_galaxy(
    truth: Truth, major: np.ndarray, minor: np.ndarray, pattern: Pattern, rng: Generator
) -> np.ndarray:
    """Return grz in nanomaggies per native pixel, at disk-plane coordinates in scale lengths."""
    bands = _render_disk(truth, np.hypot(major, minor), pattern, rng)
    bands += _render_bulge(truth, major, minor, rng)
    arm_votes = np.maximum(pattern.spiral_votes, RING_AS_ARM_VOTES * pattern.ring_votes)
    color_excess = truth.arm_color * np.clip((arm_votes - 0.375) * 10, 0, 1)
    color_excess += truth.bar_color * np.clip((pattern.bar_votes - 0.375) * 10, 0, 1)
    band_ratios = _expand_to_grz(np.ones_like(color_excess), color_excess)
    flux = _to_nanomaggies(truth.magnitude) * (NATIVE_SCALE / truth.pixel_scale) ** 2
    return (bands * flux * band_ratios).astype(np.float32)


def render_field_sources(truth: Truth, side: int, rng: Generator) -> np.ndarray:
    """Return foreground stars and neighboring galaxies, as grz in nanomaggies per native pixel."""
    bands = np.zeros((3, side, side), np.float32)
    area_ratio = (NATIVE_SCALE / truth.pixel_scale) ** 2
    for _ in range(truth.stars):
        y, x = rng.integers(side, size=2)
        flux = _to_nanomaggies(rng.triangular(15.5, 22, 22)) * area_ratio
        bands[:, y, x] += _expand_to_grz(np.array(flux), rng.uniform(0.3, 1.4))
    for _ in range(truth.neighbors):
        faintness = rng.triangular(0, 1, 1)
        r50 = (2.2 - 1.8 * faintness) * rng.uniform(0.6, 1.4) / truth.pixel_scale
        half_width = int(8 * r50) + 2
        y, x = rng.integers(side, size=2)
        box = tuple(slice(max(c - half_width, 0), min(c + half_width, side)) for c in (y, x))
        rows, columns = np.ogrid[box]
        offset: np.ndarray = ((columns - x) + 1j * (rows - y)) * np.exp(1j * rng.uniform(0, np.pi))
        radius = np.hypot(offset.real, offset.imag / rng.uniform(0.25, 1))
        profile = _evaluate_sersic(radius, r50, rng.uniform(1, 3))
        flux = _to_nanomaggies(18 + 5 * faintness) * area_ratio
        bands[:, *box] += _expand_to_grz(profile * flux / profile.sum(), rng.uniform(0.4, 1.4))
    return bands
