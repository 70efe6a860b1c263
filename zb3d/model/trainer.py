"""The losses, the loop over one epoch, and the checkpoint of a training run."""

import io
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from zb3d.exceptions import FormatError
from zb3d.formats.files import atomic_path
from zb3d.model.augment import make_batch
from zb3d.model.examples import Example
from zb3d.model.muon import Muon, partition_parameters
from zb3d.model.network import UNet
from zb3d.model.prediction import has_bfloat16
from zb3d.model.recipes import Recipe

__all__ = ["Trainer", "compute_shape_loss"]

#: The vote fractions that target arms and a target bar must exceed to have a defined shape.
MIN_SHAPE_PEAKS = (0.2, 0.08)
#: The fractions of an annealed run over which the learning rate rises, and finally decays.
WARMUP_FRACTION, DECAY_FRACTION = 0.03, 0.7
#: Bytes of GPU memory reserved per example in a micro-batch.
BYTES_PER_EXAMPLE = 2**28


def compute_shape_loss(
    maps: Tensor, targets: Tensor, min_peaks: tuple[float, ...] = MIN_SHAPE_PEAKS
) -> Tensor:
    """Return the Kullback-Leibler divergence of the squared, normalized maps and targets.

    It is independent of amplitude, so faint and small features have the weight of strong ones.
    """
    target_density = functional.normalize(targets.flatten(2) ** 2, p=1, dim=2)
    log_density = (2 * (maps + 1e-4).log()).flatten(2).log_softmax(dim=2)
    divergence = functional.kl_div(log_density, target_density, reduction="none").sum(dim=2)
    return divergence * (targets.amax(dim=(2, 3)) > targets.new_tensor(min_peaks))


class Trainer:
    def __init__(self, network: UNet, recipe: Recipe, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.recipe, self.device = recipe, device
        rate, decay = recipe.learning_rate, recipe.weight_decay
        kernels, adamw_parameters = partition_parameters(network, channel_threshold=8)
        if recipe.optimizer != "muon":
            kernels, adamw_parameters = [], list(network.parameters())
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            "optimizer": torch.optim.AdamW(adamw_parameters, rate, weight_decay=decay, fused=True)
        }
        if kernels:
            self.optimizers["muon"] = Muon(kernels, rate, decay)
        on_gpu = device.type == "cuda"
        self.use_bfloat16 = torch.cuda.is_bf16_supported() if on_gpu else has_bfloat16()
        memory = torch.cuda.get_device_properties(device).total_memory if on_gpu else 0
        self.micro_batch_size = max(min(memory // BYTES_PER_EXAMPLE, 128), 4)
        if recipe.architecture.size <= 128:
            self.micro_batch_size *= 4

    def load_checkpoint(self, path: Path) -> list[list[float]]:
        """Restore the network and optimizers if ``path`` exists, and return the loss history."""
        if not path.exists():
            return []
        try:
            state = torch.load(path, map_location=self.device, weights_only=True)
            self.network.load_state_dict(state["network"])
            for name, optimizer in self.optimizers.items():
                optimizer.load_state_dict(state[name])
            return list(state["history"])
        except Exception:  # torch raises many exception types for corrupt files.
            raise FormatError(f"{path}: corrupt checkpoint; delete it to restart") from None

    def save_checkpoint(self, path: Path, history: list[list[float]]) -> None:
        state = {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()}
        buffer = io.BytesIO()  # torch.save to a file would hide the OSError of a full disk.
        torch.save(state | {"network": self.network.state_dict(), "history": history}, buffer)
        with atomic_path(path, overwrite=True) as temporary_path:
            temporary_path.write_bytes(buffer.getvalue())

    def _compute_losses(self, batch: Sequence[Example], rng: torch.Generator | None) -> Tensor:
        """Return each example's loss, summed over its labelled classes."""
        recipe = self.recipe
        images, targets, labelled = make_batch(batch, recipe, self.device, rng)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bfloat16):
            raw = self.network.raw(images).float().contiguous()
        if recipe.loss == "bce":
            loss = functional.binary_cross_entropy_with_logits(raw, targets, reduction="none")
        else:
            # A straight-through gradient revives dead ReLU outputs where the target is positive.
            is_dead = (raw < 0) & (targets > 0) & (recipe.architecture.head == "relu")
            loss = (self.network.squash(raw) - targets).abs() - (raw - raw.detach()) * is_dead
        loss = loss.mean(dim=(2, 3)) * labelled.new_tensor([1, recipe.bar_weight])
        if recipe.shape_weight:
            shape_loss = compute_shape_loss(self.network.squash(raw), targets)
            loss = loss + recipe.shape_weight * shape_loss
        return (loss * labelled).sum(dim=1)

    def train_epoch(
        self, examples: Sequence[Example], epoch: int, rng: np.random.Generator, progress: bool
    ) -> float:
        """Train for one epoch, and return the mean loss."""
        recipe = self.recipe
        order = rng.permutation(len(examples))
        if recipe.epoch_size:
            weights = np.array([example.weight for example in examples])
            order = rng.choice(len(examples), recipe.epoch_size, p=weights / weights.sum())
        self.network.train()
        generator = torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))
        total_loss = torch.zeros((), device=self.device)  # Reading it would synchronize the GPU.
        starts = range(0, len(order), recipe.batch_size)
        bar = tqdm(starts, f"epoch {epoch + 1}", disable=not progress, unit="batch", mininterval=1)
        for start in bar:
            if recipe.anneal:
                fraction = (epoch + (start + 1) / len(order)) / recipe.epochs
                factor = min(fraction / WARMUP_FRACTION, 1, (1 - fraction) / DECAY_FRACTION)
                for optimizer in self.optimizers.values():
                    optimizer.param_groups[0]["lr"] = recipe.learning_rate * factor
            batch = [examples[int(index)] for index in order[start : start + recipe.batch_size]]
            self.network.zero_grad()
            for micro_batch in batched(batch, self.micro_batch_size, strict=False):
                loss = self._compute_losses(micro_batch, generator).sum()
                (loss / len(batch)).backward()
                total_loss += loss.detach()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), recipe.max_gradient_norm)
            for optimizer in self.optimizers.values():
                optimizer.step()
            if start % (32 * recipe.batch_size) == 0:
                bar.set_postfix(loss=float(total_loss) / (start + len(batch)), refresh=False)
        return float(total_loss) / len(order)

    @torch.no_grad()
    def compute_validation_loss(self, examples: Sequence[Example]) -> float:
        self.network.eval()
        batches = batched(examples, self.micro_batch_size, strict=False)
        losses = torch.cat([self._compute_losses(batch, None) for batch in batches]).cpu().numpy()
        return float(np.average(losses, weights=[example.weight for example in examples]))
