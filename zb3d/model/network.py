"""The ZooBot:3D family of U-Nets. Parameters are named as in the authors' checkpoints."""

import math
from collections import OrderedDict
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from zb3d.model.foveation import apply_unsharp_mask, build_resampling_matrices
from zb3d.model.parameter_head import ParameterHead, resample_cartesian, resample_log_polar

__all__ = ["COMPACT", "PAPER", "Architecture", "UNet"]


@dataclass(frozen=True)
class Architecture:
    """The hyperparameters of a `UNet`."""

    #: The number of channels at each of the four scales.
    widths: tuple[int, ...]
    dropout: tuple[float, ...]
    #: The side of the input, in pixels.
    size: int
    #: Whether the network uses only the mean of the three channels.
    color_blind: bool
    #: "relu" for the paper's head, which gives fractions; "sigmoid" for one that gives logits.
    head: str
    activation: str = "mish"
    #: The pixel-unshuffle factor: patches of this side become channels, which saves computation.
    patch: int = 1
    #: If not zero, resample the input to this many pixels a side, densest at the center.
    fovea: int = 0
    #: Whether the input is normalized in contrast and unsharp-masked.
    sharpen: bool = False
    #: The crop of `zb3d.predict`: "zoo" for the center of a Galaxy Zoo frame, as in the paper,
    #: "authors" for the wider crop of the authors' code, or "galaxy" for one that fits the disk.
    framing: str = "zoo"
    #: Whether the network also predicts a ring map and whole-galaxy parameters.
    structure: bool = False

    def __post_init__(self) -> None:
        if not (
            len(self.widths) == len(self.dropout) == 4
            and all(0 < width <= 1024 for width in self.widths)
            and self.patch in (1, 2)
            and self.size in range(16, 1025, 8 * self.patch)
            and self.fovea in range(0, 1025, 8 * self.patch)
            and self.head in ("relu", "sigmoid")
            and self.framing in ("zoo", "authors", "galaxy")
            and self.activation in ACTIVATIONS
            and not (self.structure and (self.fovea or self.head != "sigmoid"))
        ):
            raise ValueError(f"unsupported architecture: {self}")


ACTIVATIONS = frozendict(mish=nn.Mish, relu=nn.ReLU)
#: Initial output biases. Under an L1 loss, a ReLU output that starts at zero gets no gradient;
#: the sigmoid starts near 0.02, because most pixels have no votes.
RELU_BIAS, SIGMOID_BIAS = 0.1, -4.0

#: The network of the paper, with 3,340,209 parameters.
PAPER = Architecture((32, 128, 64, 128), (0, 0.1, 0.25, 0.13), 224, color_blind=False, head="relu")
#: The bundled network's arm and bar layers. The bundled network also has ``structure=True``.
COMPACT = Architecture(
    (32, 64, 96, 128),
    (0, 0, 0, 0),
    224,
    color_blind=True,
    head="sigmoid",
    activation="relu",
    patch=2,
    sharpen=True,
    framing="galaxy",
)


class _ConvBatchNorm(nn.Module):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_width, out_width, 3, padding=1)
        self.batchnorm = nn.BatchNorm2d(out_width)

    def forward(self, x: Tensor) -> Tensor:
        return self.batchnorm(self.conv(x))


class _ResidualBlock(nn.Module):
    def __init__(self, in_width: int, out_width: int, activation: nn.Module) -> None:
        super().__init__()
        self.block1 = _ConvBatchNorm(in_width, out_width)
        self.block2 = _ConvBatchNorm(out_width, out_width)
        needs_projection = in_width != out_width
        self.res_conv = nn.Conv2d(in_width, out_width, 1) if needs_projection else nn.Identity()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.block2(self.activation(self.block1(x))).add_(self.res_conv(x)))


def _wrap_convolution(convolution: nn.Module) -> nn.Module:
    """Return a module whose parameters have the prefix ``conv``, as in the checkpoints."""
    return nn.Sequential(OrderedDict(conv=convolution))


class UNet(nn.Module):
    """Maps images, (batch, 3, size, size) from 0 to 1, to arm and bar maps.

    Row 0 is the top of the image. A color-blind network also accepts one channel.

    Parameters
    ----------
    architecture : `Architecture`, optional
        The hyperparameters; by default, the paper's. The weights are initialized randomly.

    Examples
    --------
    >>> from zb3d.model import PAPER, UNet
    >>> sum(parameter.numel() for parameter in UNet(PAPER).parameters())
    3340209
    """

    def __init__(self, architecture: Architecture = PAPER) -> None:
        super().__init__()
        self.architecture = architecture
        widths, patch_area = architecture.widths, architecture.patch**2
        activation = ACTIVATIONS[architecture.activation](inplace=True)
        block = partial(_ResidualBlock, activation=activation)
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        stages = list(pairwise(((1 if architecture.color_blind else 3) * patch_area, *widths)))
        for index, (in_width, width) in enumerate(stages):
            downsample: nn.Module = nn.Identity()
            if index < len(stages) - 1:
                downsample = _wrap_convolution(nn.Conv2d(width, width, 3, stride=2, padding=1))
            blocks = block(in_width, width), block(width, width)
            dropout = nn.Dropout(architecture.dropout[index])
            self.downs.append(nn.ModuleList([*blocks, dropout, downsample]))
        self.mid_block1 = block(widths[-1], widths[-1])
        self.mid_block2 = block(widths[-1], widths[-1])
        for width, in_width in reversed(stages[1:]):
            upsample = _wrap_convolution(nn.ConvTranspose2d(width, width, 4, stride=2, padding=1))
            blocks = block(2 * in_width, width), block(width, width)
            self.ups.append(nn.Sequential(*blocks, upsample))
        if architecture.head == "relu":
            output, bias = nn.Conv2d(3, 2 * patch_area, 1), RELU_BIAS
            output.weight.data.abs_().mul_(0.2)
            self.final_conv = nn.Sequential(_ConvBatchNorm(widths[0], 3), activation, output)
        else:
            output, bias = nn.Conv2d(widths[0], 2 * patch_area, 3, padding=1), SIGMOID_BIAS
            self.final_conv = nn.Sequential(output)
        nn.init.constant_(cast(Tensor, output.bias), bias)
        if architecture.structure:
            self.parameter_head = ParameterHead(widths[-1], widths[0])

    def raw(self, x: Tensor) -> Tensor:
        """Return the output before its ReLU or sigmoid.

        Parameters
        ----------
        x : `torch.Tensor`
            Images as (batch, 3, size, size), from 0 to 1, with row 0 at the top.

        Returns
        -------
        raw : `torch.Tensor`
            (batch, 2, size, size), with the arms first and then the bar. For a sigmoid head these
            are logits.
        """
        size, fovea = self.architecture.size, self.architecture.fovea
        if not fovea:
            return self._run_layers(x)
        matrices = build_resampling_matrices(size, fovea, x.shape[-1], 8 * self.architecture.patch)
        forward, inverse = (torch.from_numpy(matrix).to(x) for matrix in matrices)
        return inverse @ self._run_layers(forward @ x @ forward.T).to(x).contiguous() @ inverse.T

    def compute_structure(
        self, x: Tensor, min_ring_probability: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Return every output of a network that has ``structure=True``.

        Parameters
        ----------
        x : `torch.Tensor`
            Images, as for `raw`.
        min_ring_probability : float, optional
            If no image's probability of a ring reaches this, the ring logits are not computed,
            and are minus infinity.

        Returns
        -------
        logits : `torch.Tensor`
            (batch, 3, size, size): the result of `raw`, whose first map has the ridges of both
            arms and rings, and then the logit that a ridge is a ring.
        parameters : `torch.Tensor`
            (batch, 16): the output of the parameter head.
        """
        bottleneck, decoded = self._compute_features(x)
        patches = self.final_conv(decoded).contiguous()
        logits = functional.pixel_shuffle(patches, self.architecture.patch).float()
        polar = resample_log_polar(decoded)
        ring_logits, parameters = self.parameter_head(bottleneck, polar, min_ring_probability)
        if ring_logits is None:
            return functional.pad(logits, (0, 0, 0, 0, 0, 1), value=-math.inf), parameters
        return torch.cat([logits, resample_cartesian(ring_logits, x.shape[-1])], dim=1), parameters

    def remove_structure(self) -> UNet:
        """Delete the parameter head, in place, because fine-tuning would invalidate it.

        Returns
        -------
        network : `UNet`
            This same network, which then predicts only arms and a bar.
        """
        if self.architecture.structure:
            del self.parameter_head
            self.architecture = replace(self.architecture, structure=False)
        return self

    def _run_layers(self, x: Tensor) -> Tensor:
        patches = self.final_conv(self._compute_features(x)[1])
        return functional.pixel_shuffle(patches, self.architecture.patch)

    def _compute_features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output of the bottleneck and of the decoder."""
        if self.architecture.color_blind and x.shape[1] > 1:
            x = x.mean(dim=1, keepdim=True)
        if self.architecture.sharpen:
            x = apply_unsharp_mask(x)
        x = x.to(next(self.parameters()).dtype)
        x = functional.pixel_unshuffle(x, self.architecture.patch)
        x = x.contiguous(memory_format=torch.channels_last)
        skips = []
        for first, second, dropout, downsample in cast(list[list[nn.Module]], self.downs):
            skips.append(dropout(second(first(x))))
            x = downsample(skips[-1])
        x = bottleneck = self.mid_block2(self.mid_block1(x))
        for stage in self.ups:
            x = stage(torch.cat([x, skips.pop()], dim=1))
        return bottleneck, x

    def squash(self, raw: Tensor) -> Tensor:
        """Apply the output activation, which converts the result of `raw` to vote fractions.

        Parameters
        ----------
        raw : `torch.Tensor`
            The result of `raw`.

        Returns
        -------
        fractions : `torch.Tensor`
            Of the same shape, and never negative. A ReLU head can exceed 1.
        """
        return raw.relu() if self.architecture.head == "relu" else raw.sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        """Predict the maps of a batch of images. Calling the network calls this.

        Parameters
        ----------
        x : `torch.Tensor`
            Images as (batch, 3, size, size), from 0 to 1, with row 0 at the top.

        Returns
        -------
        maps : `torch.Tensor`
            Vote fractions as (batch, 2, size, size), with the arms first and then the bar.
        """
        return self.squash(self.raw(x))

    def fold(self) -> UNet:
        """Merge each batch norm into its convolution, in place. This prevents training.

        Returns
        -------
        network : `UNet`
            This same network, in evaluation mode and with gradients disabled.
        """
        for module in list(self.eval().modules()):
            for name, child in module.named_children():
                if isinstance(child, _ConvBatchNorm):
                    setattr(module, name, fuse_conv_bn_eval(child.conv, child.batchnorm))
        return self.requires_grad_(False)
