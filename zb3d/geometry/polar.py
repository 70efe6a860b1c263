"""Polar and elliptical grids, and azimuthal Fourier modes.

Positions are complex numbers x + iy. So is an ellipse's *elongation*: its modulus is
ln(major axis / minor axis), and its argument is twice the angle of the major axis from x.
"""

import cmath
import math
from functools import cache

import numpy as np

from zb3d.kernels.disk_model import compute_radius_image

__all__ = [
    "Point",
    "build_polar_grid",
    "build_unit_circle",
    "compute_elliptical_radius",
    "compute_fourier_modes",
    "swap_opposite_sides",
]

#: x and y in zero-based pixels.
type Point = tuple[float, float]


@cache
def build_unit_circle(count: int) -> np.ndarray:
    """Return ``count`` evenly spaced unit vectors, counterclockwise from the x axis."""
    directions = np.exp(2j * np.pi * np.arange(count) / count)
    directions.flags.writeable = False
    return directions


def swap_opposite_sides(samples: np.ndarray) -> np.ndarray:
    """Rotate samples on a polar grid, whose last axis is the azimuth, by 180 degrees."""
    half = samples.shape[-1] // 2
    return np.concatenate([samples[..., half:], samples[..., :half]], axis=-1)


def build_polar_grid(radii: np.ndarray, azimuth_count: int) -> np.ndarray:
    """Return offsets x + iy on circles, with a last axis of evenly spaced azimuths."""
    return radii[..., None] * build_unit_circle(azimuth_count)


def compute_fourier_modes(samples: np.ndarray, orders: int | np.ndarray) -> np.ndarray:
    """Return complex amplitudes of samples on a polar grid, whose last axis is the azimuth.

    The pattern ``a * cos(m * (azimuth - phase))`` gives ``a * exp(1j * m * phase)`` at order
    ``m``. An array of orders adds a last axis.
    """
    directions = build_unit_circle(samples.shape[-1])
    return samples @ (2 * np.power.outer(directions, orders) / len(directions))


def compute_elliptical_radius(
    elongation: complex, center: complex, shape: tuple[int, ...]
) -> np.ndarray:
    """Return the semi-major axis of the ellipse through each pixel of an image of ``shape``."""
    major_axis = cmath.rect(1, cmath.phase(elongation) / 2)
    return compute_radius_image(shape, center, major_axis, math.exp(-abs(elongation)))
