"""The eight flips and quarter turns of a square image, and the choice of a canonical one.

A symmetry's index is its number of quarter turns, plus 4 if a left-right flip precedes them.
"""

from functools import lru_cache

import torch
from torch import Tensor

from zb3d.model.parameter_head import Parameters

__all__ = [
    "SYMMETRY_COUNT",
    "apply_symmetries",
    "find_canonical_symmetries",
    "restore_parameters",
]

SYMMETRY_COUNT = 8
#: The template's angle in radians, which is on no axis of symmetry, and its width in half-widths.
_TEMPLATE_ANGLE, _TEMPLATE_SIGMA = torch.pi / 8, 0.4


@lru_cache(maxsize=4)
def _build_permutations(size: int, device: torch.device) -> Tensor:
    """Return each output pixel's source index, shaped (forward or inverse, symmetry, pixel)."""
    indices = torch.arange(size * size, device=device).view(size, size)
    forward = torch.stack(
        [image.rot90(turns).flatten() for image in (indices, indices.flip(1)) for turns in range(4)]
    )
    return torch.stack([forward, forward.argsort(dim=1)])


@lru_cache(maxsize=4)
def _build_templates(size: int, device: torch.device) -> Tensor:
    """Return a column per symmetry, whose product with an image scores the transformed image."""
    axis = torch.linspace(-1, 1, size)
    position = (axis + 1j * axis[:, None]) * torch.tensor(-1j * _TEMPLATE_ANGLE).exp()
    # The m = 2 term selects the major axis, and the m = 1 term one of its ends.
    taper = torch.exp(-0.5 * (position.abs() / _TEMPLATE_SIGMA) ** 2)
    template = ((position * position + position).real * taper).flatten()
    return template.to(device)[_build_permutations(size, device)[1]].T


def find_canonical_symmetries(images: Tensor) -> Tensor:
    """Return the symmetry that gives each image an orientation that all its copies share."""
    templates = _build_templates(images.shape[-1], images.device)
    return (images.sum(dim=1).flatten(1) @ templates).argmax(dim=1)


def apply_symmetries(images: Tensor, symmetries: Tensor, *, inverse: bool = False) -> Tensor:
    """Transform each (channel, row, column) image by its symmetry, or by the inverse."""
    indices = _build_permutations(images.shape[-1], images.device)[int(inverse), symmetries]
    pixels = images.flatten(2)
    return pixels.gather(2, indices[:, None].expand_as(pixels)).view(images.shape)


def restore_parameters(columns: Tensor, symmetries: Tensor) -> Tensor:
    """Return the parameters of the original images, given those of the transformed ones."""
    columns = columns.clone()
    elongation = Parameters.from_columns(columns).elongation
    # A quarter turn negates an elongation, and a flip conjugates it.
    elongation[:, :2] *= (1 - 2 * (symmetries % 2))[:, None]
    elongation[:, 1] *= 1 - 2 * (symmetries // 4)
    return columns
