"""The record that every source of training examples returns."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from zb3d.model.parameter_head import MAX_ARM_COUNT

#: EFIGI's classes run from 0 to 1. Presence is the probability of reaching each of these.
PRESENCE_LEVELS = (0.25, 0.5, 0.75)
#: The weights of the arm and the bar loss of each of the three heads, and then of the ring loss.
SIMULATED_MAPS, VOLUNTEER_MAPS = (1, 1, 1, 1, 0, 0, 1), (1, 1, 0, 0, 1, 1, 0)
MODEL_LABELLED_MAPS, BLANK_MAPS, NO_MAPS = (1, 1, 0, 0, 0, 0, 1), (1,) * 7, (0,) * 7


class Examples(NamedTuple):
    """Images and their targets, with a row per galaxy. An unlabelled target is NaN.

    Continuous targets are defined as in `zb3d.model.parameter_head.Parameters`.
    """

    images: Tensor
    #: The ridge (arm or ring), bar and ring maps, and the weights of their losses.
    maps: Tensor
    map_weights: Tensor
    #: Whether the arms, the bar and a ring reach each of `PRESENCE_LEVELS`: (galaxy, 3, 3).
    presence: Tensor
    arm_count_probabilities: Tensor
    log_pitch: Tensor
    elongation: Tensor
    log_bar_radius: Tensor
    #: EFIGI's arm curvature class, which increases as the pitch angle decreases.
    curvature: Tensor
    #: 1 if the continuous targets are exact, so that the head's errors can be trained on them.
    is_simulated: Tensor

    @classmethod
    def from_maps(cls, images: Tensor, maps: Tensor, map_weights: Sequence[float]) -> Self:
        """Return examples that have no whole-galaxy targets."""
        count, device = len(images), images.device
        shapes = (3, len(PRESENCE_LEVELS)), (MAX_ARM_COUNT,), (1,), (2,), (1,), ()
        targets = (torch.full((count, *shape), math.nan, device=device) for shape in shapes)
        weights = torch.tensor(map_weights, dtype=torch.float32, device=device).repeat(count, 1)
        return cls(images, maps, weights, *targets, torch.zeros(count, device=device))

    @classmethod
    def concatenate_batches(cls, batches: Sequence[Self]) -> Self:
        return cls(*(torch.cat(tensors) for tensors in zip(*batches, strict=True)))

    def select_rows(self, rows: Tensor) -> Self:
        return self._make(tensor[rows] for tensor in self)


def encode_presence(min_class: Tensor, max_class: Tensor) -> Tensor:
    """Return `Examples.presence` for classes that are known to lie between these bounds."""
    levels = min_class.new_tensor(PRESENCE_LEVELS)
    is_absent = torch.where(max_class[..., None] < levels, 0.0, math.nan)
    return torch.where(min_class[..., None] >= levels, 1.0, is_absent)
