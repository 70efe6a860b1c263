"""Geometric augmentation of real galaxies, and its effect on their targets."""

import math

import torch
from canvas import Canvas, crop_center
from real import STORED_SIZE
from torch import Tensor
from torch.nn import functional

from examples import Examples

#: Standard deviations of the shift in pixels, and of each component of the shear.
SHIFT_SIGMA, SHEAR_SIGMA = 2.2, 0.06
#: Standard deviations of ln(zoom) and of the rotation (radians), per unit of ln(radius).
SWELL_SIGMA, TWIST_SIGMA = 0.07, 0.15
#: The radius that a twist leaves unchanged, and that inside which it fades, in pixels.
PIVOT_RADIUS, CORE_RADIUS = 30, 11


def warp_examples(canvas: Canvas, examples: Examples, zoom: Tensor, twist_rate: float) -> Examples:
    """Return stored examples on the canvas, flipped, rotated, sheared and scaled by ``zoom``.

    A fraction ``twist_rate`` is also twisted, which preserves logarithmic spirals. Those lose their
    pitch and shape targets.
    """
    is_flipped, is_twisted = canvas.draw_bernoulli(0.5) > 0, canvas.draw_bernoulli(twist_rate)
    scale, shear = zoom * canvas.draw_phasor(), SHEAR_SIGMA * canvas.draw_offset()
    positions = canvas.pixels + SHIFT_SIGMA * canvas.draw_offset()
    positions = torch.where(is_flipped, positions.conj(), positions)
    log_radius = 0.5 * ((positions.abs() ** 2 + CORE_RADIUS**2) / PIVOT_RADIUS**2).log()
    twist = torch.complex(SWELL_SIGMA * canvas.draw_normal(), TWIST_SIGMA * canvas.draw_normal())
    positions = (
        scale * (positions + shear * positions.conj()) * torch.exp(is_twisted * twist * log_radius)
    )
    planes = torch.cat([examples.images[:, None].float(), examples.maps / 255], dim=1)
    grid = torch.view_as_real(positions) / (STORED_SIZE / 2)
    planes = functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)
    elongation = transform_elongation(
        torch.view_as_complex(examples.elongation),
        scale.flatten(),
        shear.flatten(),
        is_flipped.flatten(),
    )
    nan_if_twisted = torch.where(is_twisted[:, 0] > 0, math.nan, 0)
    return examples._replace(
        images=planes[:, 0],
        maps=planes[:, 1:],
        elongation=torch.view_as_real(elongation) + nan_if_twisted,
        log_pitch=examples.log_pitch + nan_if_twisted,
        curvature=examples.curvature + nan_if_twisted[:, 0],
    )


def transform_elongation(
    elongation: Tensor, scale: Tensor, shear: Tensor, is_flipped: Tensor
) -> Tensor:
    """Return the elongation of an ellipse that is sampled at ``scale * (z + shear * conj(z))``."""
    # An ellipse is a contour of |z - mu conj(z)|, and a shear is a Mobius transformation of mu.
    mu = torch.tanh(elongation.abs() / 2) * elongation.sgn() * scale.conj() / scale
    mu = (mu - shear) / (1 - mu * shear.conj())
    elongation = 2 * torch.atanh(mu.abs()) * mu.sgn()
    return torch.where(is_flipped, elongation.conj(), elongation).resolve_conj()


def crop_examples(examples: Examples) -> Examples:
    """Return the part of the canvas that the network receives."""
    images, maps = (crop_center(planes).nan_to_num().clamp(0, 1) for planes in examples[:2])
    return examples._replace(images=images, maps=maps)
