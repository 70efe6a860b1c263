"""Batch assembly and data augmentation, on the training device."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zb3d.model.examples import Example
from zb3d.model.recipes import Recipe
from zb3d.model.sampling import BatchSampler

__all__ = ["build_sampling_grid", "make_batch", "transform_grid"]

#: Empirical standard deviations of the shift (in half-widths of the input) and of the shear.
SHIFT_SIGMA, SHEAR_SIGMA = 0.02, 0.1
#: Empirical standard deviations of ln(zoom) and of the rotation (radians), per unit of ln(radius).
SWELL_SIGMA, TWIST_SIGMA = 0.07, 0.15


def build_sampling_grid(side: int, size: int, device: torch.device) -> Tensor:
    """Return (x, y) of the central ``side`` pixels of ``size`` pixels that span -1 to 1."""
    axis = (2 * torch.arange(side, device=device) + 1 - side) / size
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=-1)


def transform_grid(
    grid: Tensor, sampler: BatchSampler, zoom: Tensor, *, shift: bool, distort: bool
) -> Tensor:
    """Return a randomly flipped and rotated copy of ``grid`` per example, scaled by ``zoom``.

    ``shift`` adds a translation, and ``distort`` a shear and a radial twist.
    """
    x, y = grid.unbind(dim=-1)
    rotation = sampler.draw_angle()
    if shift:
        x, y = x + SHIFT_SIGMA * sampler.draw_normal(), y + SHIFT_SIGMA * sampler.draw_normal()
    if distort:
        shear, axis = SHEAR_SIGMA * sampler.draw_normal(), sampler.draw_angle()
        shear_1, shear_2 = shear * axis.cos(), shear * axis.sin()
        x, y = x + shear_1 * x + shear_2 * y, y + shear_2 * x - shear_1 * y
        # Scaling and rotation that are linear in ln(radius) preserve logarithmic spirals.
        log_radius = 0.5 * ((x * x + y * y + 0.01) / 0.07).log()
        zoom = zoom * (SWELL_SIGMA * sampler.draw_normal() * log_radius).exp()
        rotation = rotation + TWIST_SIGMA * sampler.draw_normal() * log_radius
    cos, sin = zoom * rotation.cos(), zoom * rotation.sin()
    parity = 2 * sampler.draw_bernoulli(0.5) - 1
    return torch.stack([cos * x - sin * y, parity * (sin * x + cos * y)], dim=-1)


def make_batch(
    examples: Sequence[Example],
    recipe: Recipe,
    device: torch.device,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return images, target maps and labelled-class masks, augmented if ``generator`` is set."""
    indices_by_shape = defaultdict(list)
    for index, example in enumerate(examples):
        indices_by_shape[example.picture.shape].append(index)
    groups = list(indices_by_shape.values())
    stacks = [_resample_group([examples[i] for i in g], recipe, device, generator) for g in groups]
    batch = torch.cat(stacks)[np.argsort(np.concatenate(groups))]
    labelled = batch.new_tensor([example.labelled for example in examples])
    return batch[:, :-2], batch[:, -2:].clamp(0, 1), labelled


def _resample_group(
    examples: list[Example], recipe: Recipe, device: torch.device, generator: torch.Generator | None
) -> Tensor:
    """Return the image channels followed by the two maps, for examples of equal shape."""
    size = recipe.architecture.size
    images = torch.from_numpy(np.stack([np.atleast_3d(example.picture) for example in examples]))
    images = images.to(device).float().movedim(-1, 1)
    maps = torch.from_numpy(np.stack([example.maps for example in examples])).to(device).float()
    if recipe.architecture.color_blind:
        images = images.mean(dim=1, keepdim=True)
    else:
        images = images.expand(-1, 3, -1, -1)
    # grid_sample pads with zeros, so subtract the background first and restore it afterwards.
    background = images[..., ::8, ::8].flatten(2).median(dim=2).values[..., None, None]
    # Row 0 is the bottom of an example, but the top of a network input.
    grid = build_sampling_grid(recipe.window or size, size, device).flip(0)
    sampler = generator and BatchSampler(len(examples), generator)
    if sampler:
        zoom, shift = sampler.draw_log_uniform(*recipe.zoom_range), recipe.vary_exposure
        grid = transform_grid(grid, sampler, zoom, shift=shift, distort=recipe.distort)
    grid = grid * images.new_tensor([example.zoom for example in examples]).view(-1, 1, 1, 1)
    planes = torch.cat([images - background, maps], dim=1)
    planes = functional.grid_sample(planes, grid, align_corners=False) / 255
    if sampler and recipe.vary_exposure:
        planes[:, :-2] = _vary_exposure(planes[:, :-2], background / 255, sampler)
    else:
        planes[:, :-2] += background / 255
    return planes


def _vary_exposure(signal: Tensor, background: Tensor, sampler: BatchSampler) -> Tensor:
    """Restore the background, with the range of levels, contrast and noise of other surveys."""
    shape = (1, 1, 1)
    gamma = (-0.25 * sampler.draw_uniform(1e-3, 1, shape).log() - 0.2).clamp(max=1)
    gain = (0.15 * sampler.draw_normal(shape)).exp()
    signal = signal * (signal.abs() / 0.4 + 0.1) ** gamma * gain
    noise_level = 0.02 * sampler.draw_uniform(shape=shape) ** 4
    noise = noise_level * sampler.draw_normal((1, *signal.shape[2:]))
    keeps_background = sampler.draw_bernoulli(0.9, shape) > 0
    scaled_background = background * sampler.draw_uniform(0.6, 1.3, shape)
    level = torch.where(keeps_background, scaled_background, sampler.draw_uniform(0, 0.25, shape))
    return (signal + level + noise).clamp(0, 1)
