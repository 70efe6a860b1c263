"""Per-example random variates, generated on the device that uses them."""

import math

import torch
from torch import Tensor

__all__ = ["BatchSampler"]

type Shape = tuple[int, ...]


class BatchSampler:
    """Draws tensors of shape ``(count, *shape)``; the default broadcasts against images."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.count, self.generator, self.device = count, generator, generator.device

    def draw_uniform(self, low: float = 0.0, high: float = 1.0, shape: Shape = (1, 1)) -> Tensor:
        unit = torch.rand(self.count, *shape, generator=self.generator, device=self.device)
        return low + (high - low) * unit

    def draw_log_uniform(self, low: float, high: float, shape: Shape = (1, 1)) -> Tensor:
        return self.draw_uniform(math.log(low), math.log(high), shape).exp()

    def draw_angle(self, shape: Shape = (1, 1)) -> Tensor:
        return self.draw_uniform(0, math.tau, shape)

    def draw_normal(self, shape: Shape = (1, 1)) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator, device=self.device)

    def draw_bernoulli(self, probability: float | Tensor, shape: Shape = (1, 1)) -> Tensor:
        return (self.draw_uniform(shape=shape) < probability).float()

    def choose_rows(self, pool: Tensor) -> Tensor:
        """Return ``count`` rows of ``pool``, drawn with replacement."""
        rows = torch.randint(len(pool), (self.count,), generator=self.generator, device=self.device)
        return pool[rows]
