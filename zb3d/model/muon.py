"""The Muon optimizer (Jordan et al. 2024), for convolution kernels."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

__all__ = ["Muon", "partition_parameters"]

#: The coefficients of Jordan et al.'s quintic Newton-Schulz iteration.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
#: The RMS of an AdamW update (Liu et al. 2025). Matching it lets both use one learning rate.
UPDATE_RMS = 0.2


def partition_parameters(network: nn.Module, channel_threshold: int) -> tuple[list, list]:
    """Return the kernels with over ``channel_threshold`` inputs and outputs, and the remainder."""
    kernels: list[Tensor] = []
    remainder: list[Tensor] = []
    for parameter in network.parameters():
        is_wide = parameter.ndim == 4 and min(parameter.shape[:2]) > channel_threshold
        (kernels if is_wide else remainder).append(parameter)
    return kernels, remainder


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring singular values near 1, by Newton-Schulz iteration on the smaller Gram matrices."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    gram = matrices @ matrices.mT
    trace = gram.diagonal(dim1=-2, dim2=-1).sum(dim=-1)[..., None, None] + 1e-30
    gram /= trace
    transform = identity = torch.eye(gram.shape[-1], device=gram.device)
    for _ in range(5):
        step = linear * identity + cubic * gram + quintic * gram @ gram
        transform, gram = step @ transform, step @ gram @ step
    return (transform * trace.rsqrt()) @ matrices


class Muon(torch.optim.Optimizer):
    """Unlike `torch.optim.Muon`, this accepts 4-D kernels and does not require bfloat16."""

    def __init__(
        self, kernels: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9
    ) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels_by_shape = defaultdict(list)  # Batching by shape keeps a GPU occupied.
            for kernel in group["params"]:
                kernels_by_shape[kernel.shape].append(kernel)
            for kernels in kernels_by_shape.values():
                gradients = torch.stack([self._apply_momentum(kernel) for kernel in kernels])
                updates = orthogonalize_matrices(gradients)
                step_size = UPDATE_RMS * group["lr"] * max(updates.shape[1:]) ** 0.5
                for kernel, update in zip(kernels, updates, strict=True):
                    values = kernel.movedim(1, -1).mul_(1 - group["lr"] * group["weight_decay"])
                    values.sub_(update.view(values.shape), alpha=step_size)

    def _apply_momentum(self, kernel: Any) -> Tensor:
        """Return the gradient as a matrix (a view, for channels-last), with Nesterov momentum."""
        gradient = kernel.grad.movedim(1, -1).flatten(1)
        if not (state := self.state[kernel]):
            state["mean"] = torch.zeros_like(gradient)
        return gradient.lerp(state["mean"].lerp_(gradient, 1 - self.momentum), self.momentum)
