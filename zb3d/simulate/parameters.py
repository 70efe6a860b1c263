"""The parameters of a simulated galaxy, and the population that they are drawn from."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from astropy import units as u

__all__ = ["Truth", "sample_parameters"]

_ANGLES = ("ra", "dec", "position_angle", "pitch_angle", "bar_angle")
_LENGTHS = (
    "scale_length",
    "bar_length",
    "ring_radius",
    "outer_ring_radius",
    "psf",
    "ifu_psf",
    "pixel_scale",
)
UNITS = frozendict(dict.fromkeys(_ANGLES, u.deg) | dict.fromkeys(_LENGTHS, u.arcsec))
#: The maximum cutout width in pixels, which bounds memory use.
MAX_SIZE = 4096


@dataclass(frozen=True)
class Truth:
    """The input parameters of a simulated galaxy, in degrees, arcsec and magnitudes."""

    ra: float
    dec: float
    #: The total r-band magnitude.
    magnitude: float
    #: The scale length of the exponential disk.
    scale_length: float
    axis_ratio: float
    position_angle: float
    #: The bulge-to-total flux ratio; 1 gives an elliptical galaxy.
    bulge_fraction: float
    #: From 0 to 4.
    n_arms: int
    pitch_angle: float
    #: "S" if the arms wind clockwise outwards, with north up and east left; else "Z".
    winding: str
    #: Many short fragments instead of ``n_arms`` long arms.
    flocculent: bool
    #: The flux ratio of an arm's ridge to the adjacent disk, minus 1.
    arm_strength: float
    #: From 0, for equal logarithmic spirals on a smooth disk, to 1.
    irregularity: float
    #: The deprojected end-to-end length; 0 for none.
    bar_length: float
    #: The bar's azimuth in the plane of the disk, as in `zb3d.Disk.polar`.
    bar_angle: float
    bar_axis_ratio: float
    #: 0 for none.
    ring_radius: float
    #: The number of star-forming clumps.
    clumps: int
    #: The r-band optical depth of the dust lanes.
    dust: float
    #: The disk's g - r.
    color: float
    #: The change in g - r per scale length.
    color_gradient: float
    #: Added to g - r where the true arm map is over half of its peak; negative is blue.
    arm_color: float
    #: Added to g - r in the bar.
    bar_color: float
    #: The bulge's g - r minus the disk's.
    bulge_color: float
    #: The H-alpha flux ratio of an arm's ridge to the adjacent disk.
    halpha_contrast: float
    stars: int
    neighbors: int
    #: The PSF FWHM of the cutout.
    psf: float
    #: The PSF FWHM of the IFU maps.
    ifu_psf: float
    #: The noise, relative to the Legacy Surveys' and MaNGA's.
    noise: float
    pixel_scale: float
    #: The radius of a second ring, which is circular; 0 for none.
    outer_ring_radius: float = 0.0
    #: The first ring's deprojected axis ratio. Its major axis is along ``bar_angle``.
    ring_axis_ratio: float = 1.0
    #: Whether the true maps have rings in a ``ring`` plane, and not in the arm map as ZooBot:3D
    #: does. By default they do if a ring's radius is passed.
    ring_map: bool = False


def sample_parameters(rng: np.random.Generator, overrides: dict[str, Any]) -> Truth:
    """Return ``overrides``, completed from a population like that of Galaxy Zoo DESI."""
    if unknown := set(overrides) - {field.name for field in fields(Truth)}:
        raise TypeError(f"unknown parameters {sorted(unknown)}; see zb3d.simulate.Truth")
    overrides = {
        name: float(value.to_value(UNITS.get(name, u.mag))) if hasattr(value, "unit") else value
        for name, value in overrides.items()
    }
    values = _sample_population(rng, overrides) | overrides
    if "ring_radius" not in overrides and values["ring_radius"] and values["bar_length"]:
        values["ring_radius"] = values["bar_length"] / 2
    if overrides.get("ring_radius") or overrides.get("outer_ring_radius"):
        values.setdefault("ring_map", True)
    truth = Truth(**{k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()})
    if truth.winding not in ("S", "Z"):
        raise ValueError(f"winding must be 'S' or 'Z', got {truth.winding!r}")
    if truth.n_arms not in range(5):
        raise ValueError(f"n_arms must be from 0 to 4, got {truth.n_arms}")
    if not 0 < truth.pitch_angle < 90:
        raise ValueError(f"pitch_angle must be between 0 and 90, got {truth.pitch_angle}")
    if not 0 < truth.ring_axis_ratio <= 1:
        raise ValueError(f"ring_axis_ratio must be in (0, 1], got {truth.ring_axis_ratio}")
    if not 0 < (size := 24 * truth.scale_length / truth.pixel_scale) < MAX_SIZE:
        raise ValueError(f"scale_length / pixel_scale gives {size:g} pixels, not 0-{MAX_SIZE}")
    return truth


def _sample_population(rng: np.random.Generator, overrides: dict[str, Any]) -> dict[str, Any]:
    """Draw every parameter, so that the random stream is independent of ``overrides``."""
    uniform = rng.uniform
    scale = overrides.get("scale_length", float(np.exp(uniform(np.log(2.2), np.log(5.5)))))
    return {
        "ra": uniform(0, 360),
        "dec": uniform(-30, 60),
        "magnitude": uniform(20.0, 21.3) - 2.5 * np.log10(2 * np.pi * scale**2) + 0.1,
        "scale_length": scale,
        "axis_ratio": uniform(0.5, 1),
        "position_angle": uniform(0, 180),
        "bulge_fraction": uniform(0.15, 0.55) ** 2,
        "n_arms": int(rng.choice([1, 2, 3, 4], p=[0.05, 0.6, 0.22, 0.13])),
        "pitch_angle": uniform(11, 32),
        "winding": str(rng.choice(["S", "Z"])),
        "flocculent": rng.random() < 0.15 and "n_arms" not in overrides,
        "arm_strength": uniform(0.7, 2.2),
        "irregularity": uniform(0.3, 1),
        "bar_length": uniform(1.4, 3.2) * scale * (rng.random() < 0.45),
        "bar_angle": uniform(0, 180),
        "bar_axis_ratio": uniform(0.22, 0.4),
        "ring_radius": uniform(1.0, 1.8) * scale * (rng.random() < 0.12),
        "clumps": int(rng.integers(10, 90)),
        "dust": uniform(0, 0.5),
        "color": rng.normal(0.62, 0.08),
        "color_gradient": uniform(-0.05, -0.01),
        "arm_color": uniform(-0.1, -0.03),
        "bar_color": uniform(0.02, 0.1),
        "bulge_color": uniform(0.1, 0.3),
        "halpha_contrast": uniform(3, 6),
        "stars": int(rng.poisson(3)),
        "neighbors": int(rng.poisson(5)),
        "psf": uniform(1.1, 1.6),
        "ifu_psf": 2.5,
        "noise": 1.0,
        "pixel_scale": 0.262,
    }
