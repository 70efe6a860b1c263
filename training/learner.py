"""A network in training, with its optimizers and the moving average that is released."""

import copy
from pathlib import Path

import heads
import torch

from zb3d.model import UNet, save_weights
from zb3d.model.muon import Muon, partition_parameters

MAX_GRADIENT_NORM = 0.5
#: The asymptotic weight of each step in the moving average of the parameters.
AVERAGING_RATE = 0.004


class Learner:
    def __init__(self, network: UNet, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.network).eval()
        channel_threshold = min(24, network.architecture.widths[0] - 1)
        kernels, adamw_parameters = partition_parameters(self.network, channel_threshold)
        self.optimizers = (
            torch.optim.AdamW(adamw_parameters, weight_decay=0.01, fused=True),
            Muon(kernels, 0, weight_decay=0.05, momentum=0.93),
        )
        #: The objects whose state a checkpoint stores.
        self.components = (self.network, self.average, *self.optimizers)
        self._current_tensors, self._average_tensors = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.network, self.average)
        )

    def update_parameters(self, learning_rate: float, step_count: int) -> None:
        """Apply and clear the gradients, and update the moving average."""
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
        self.network.zero_grad()
        weight = max(AVERAGING_RATE, 5 / (5 + step_count))
        torch._foreach_lerp_(self._average_tensors, self._current_tensors, weight)

    def write_weights(self, directory: Path) -> None:
        """Write the three-headed network, heads.safetensors, and the model, weights.safetensors."""
        directory.mkdir(exist_ok=True)
        save_weights(self.average, directory / "heads.safetensors", half=True, overwrite=True)
        released = heads.merge_heads(self.average)
        save_weights(released, directory / "weights.safetensors", half=True, overwrite=True)
