"""Petrosian radii (Blanton et al. 2001), in pixels."""

import math

import numpy as np

from zb3d.exceptions import MeasurementError
from zb3d.kernels.petrosian import (
    compute_growth_curve,
    find_enclosing_radius,
    find_petrosian_radius,
    interpolate_growth_curve,
)

__all__ = ["measure_petrosian_radii"]

#: The min S/N of the Petrosian flux. A fainter source has no measurable shape.
_MIN_SNR = 15.0


def measure_petrosian_radii(
    annuli: np.ndarray, level: float, axis_ratio: float, noise: float, min_aperture: float
) -> tuple[float, float]:
    """Return R50 and R90 of the flux above ``level`` in the ``annuli`` from `sum_annuli`.

    The aperture is twice the Petrosian radius, but at least ``min_aperture``, so that it includes
    outer rings.
    """
    growth = compute_growth_curve(annuli, level, axis_ratio)
    aperture = max(2 * find_petrosian_radius(growth), min_aperture)
    total, area = interpolate_growth_curve(growth, aperture), math.pi * axis_ratio * aperture**2
    if not (snr := total / (noise * math.sqrt(area))) > _MIN_SNR:
        raise MeasurementError(
            f"no galaxy was detected: Petrosian flux S/N is {snr:.1f}; the minimum is {_MIN_SNR:g}"
        )
    return find_enclosing_radius(growth, 0.5 * total), find_enclosing_radius(growth, 0.9 * total)
