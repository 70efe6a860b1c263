"""The layers that estimate whole-galaxy parameters and rings from a U-Net's features."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

__all__ = [
    "MAX_ARM_COUNT",
    "ParameterHead",
    "Parameters",
    "resample_cartesian",
    "resample_log_polar",
]

MAX_ARM_COUNT = 6
#: The log-polar grid's shape, before it is averaged 2 by 2, and its radii in input half-widths.
_RADIUS_COUNT, _AZIMUTH_COUNT, _MIN_RADIUS, _MAX_RADIUS = 64, 128, 0.04, 1.0
#: The channel counts of the stages on that grid, each of which halves it.
_POLAR_WIDTHS = (48, 96, 128)
_WIDTH, _HIDDEN_WIDTH, _RING_WIDTH, _DROPOUT = _POLAR_WIDTHS[-1], 224, 12, 0.2
_INITIAL_RING_LOGIT = -2.0
#: Brings the differences between Fourier amplitudes to the scale of the other features.
_AMPLITUDE_GAIN = 8
#: The initial outputs, in the order of `Parameters`: typical values and errors.
_INITIAL_OUTPUTS = ((0, 0, 0), (0,) * MAX_ARM_COUNT, (-1.2, -1.5), (0, 0, -2), (3.2, -1.5))


class Parameters(NamedTuple):
    """The head's outputs, with a row per image. Positions are x + iy, with row 0 at the top.

    The last column of each continuous parameter is the logarithm of its error.
    """

    #: Whether there are arms, a bar and a ring.
    presence_logits: Tensor
    #: For 1 to `MAX_ARM_COUNT` arms.
    arm_count_logits: Tensor
    #: ln(pitch angle in radians).
    log_pitch: Tensor
    #: The real and imaginary parts of -ln(axis ratio) exp(2i angle).
    elongation: Tensor
    #: ln(projected half-length in input pixels).
    log_bar_radius: Tensor

    @classmethod
    def from_columns(cls, columns: Tensor) -> Self:
        """Split the output of `ParameterHead` into views."""
        return cls(*columns.split([len(values) for values in _INITIAL_OUTPUTS], dim=1))


def _pad_azimuth(polar: Tensor) -> Tensor:
    return torch.cat([polar[..., -1:], polar, polar[..., :1]], dim=-1)


class _Convolution(nn.Module):
    """A convolution, batch norm and ReLU, with a residual connection if the shape is kept."""

    def __init__(self, in_width: int, width: int, stride: int, *, is_periodic: bool = True) -> None:
        super().__init__()
        self.is_periodic, self.is_residual = is_periodic, stride == 1 and in_width == width
        self.conv = nn.Conv2d(in_width, width, 3, stride, (1, 0 if is_periodic else 1), bias=False)
        self.batchnorm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.batchnorm(self.conv(_pad_azimuth(x) if self.is_periodic else x))
        return (x + y if self.is_residual else y).relu()


@lru_cache(maxsize=4)
@torch.inference_mode(False)  # Training cannot use a cached inference tensor.
def _build_log_polar_grid(device: torch.device) -> Tensor:
    bounds = math.log10(_MIN_RADIUS), math.log10(_MAX_RADIUS)
    radius = torch.logspace(*bounds, _RADIUS_COUNT, device=device)[:, None]
    azimuth = torch.arange(_AZIMUTH_COUNT, device=device) * (math.tau / _AZIMUTH_COUNT)
    return torch.stack([radius * azimuth.cos(), radius * azimuth.sin()], dim=-1)


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _build_cartesian_grid(size: int, device: torch.device) -> Tensor:
    axis = (2 * torch.arange(size, device=device) + 1 - size) / size
    log_radius = (axis.hypot(axis[:, None]) / _MIN_RADIUS).log()
    turns = torch.atan2(axis[:, None], axis).remainder(math.tau) / math.tau
    # These are the indices before averaging, in a grid that has a periodic column at each side.
    row = log_radius / math.log(_MAX_RADIUS / _MIN_RADIUS) * (_RADIUS_COUNT - 1)
    column = turns * _AZIMUTH_COUNT + 2
    x, y = (2 * column + 1) / (_AZIMUTH_COUNT + 4), (2 * row + 1) / _RADIUS_COUNT
    return torch.stack([x, y], dim=-1) - 1


def resample_log_polar(planes: Tensor) -> Tensor:
    """Return (image, channel, row, column) planes against ln(radius) and azimuth."""
    grids = _build_log_polar_grid(planes.device).expand(len(planes), -1, -1, -1)
    polar = functional.grid_sample(planes.float(), grids, align_corners=False)
    # On a CPU, avg_pool2d takes four times as long.
    rows = polar[:, :, ::2] + polar[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25).to(planes.dtype)


def resample_cartesian(polar: Tensor, size: int) -> Tensor:
    """Invert `resample_log_polar`, for planes of ``size`` pixels a side."""
    grids = _build_cartesian_grid(size, polar.device).expand(len(polar), -1, -1, -1)
    padded = _pad_azimuth(polar.float())
    return functional.grid_sample(padded, grids, padding_mode="border", align_corners=False)


def _compute_modes(polar: Tensor) -> tuple[Tensor, Tensor]:
    """Return the cosine and sine terms of orders 1 to `MAX_ARM_COUNT`, on the last axis."""
    count = polar.shape[-1]
    orders = torch.arange(1, MAX_ARM_COUNT + 1, device=polar.device)
    phase = torch.arange(count, device=polar.device)[:, None] * orders * (math.tau / count)
    return polar @ (phase.cos() * 2 / count).to(polar), polar @ (phase.sin() * 2 / count).to(polar)


class ParameterHead(nn.Module):
    """Estimates the columns of `Parameters`, and which ridges of the arm map are rings.

    The U-Net's last features are convolved in log-polar coordinates, where a ring is a closed row,
    a spiral's pitch is a slope and a rotation is a shift. Its bottleneck adds global context.
    """

    def __init__(self, bottleneck_width: int, decoder_width: int) -> None:
        super().__init__()
        self.cartesian = nn.Sequential(
            _Convolution(bottleneck_width, _WIDTH, 2, is_periodic=False),
            _Convolution(_WIDTH, _WIDTH, 1, is_periodic=False),
        )
        widths = list(pairwise((decoder_width, *_POLAR_WIDTHS)))
        self.downs = nn.ModuleList(
            nn.Sequential(_Convolution(in_width, width, 2), _Convolution(width, width, 1))
            for in_width, width in widths
        )
        self.ups = nn.ModuleList(
            _Convolution(width, in_width, 1) for in_width, width in widths[::-1]
        )
        self.ring_conv = _Convolution(decoder_width, _RING_WIDTH, 1)
        self.ring_output = nn.Conv2d(_RING_WIDTH, 1, 1)
        nn.init.constant_(cast(Tensor, self.ring_output.bias), _INITIAL_RING_LOGIT)
        row_count = _RADIUS_COUNT // 2 ** (len(widths) + 1)
        feature_count = (row_count + 3) * _WIDTH + MAX_ARM_COUNT * _POLAR_WIDTHS[0]
        self.hidden = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(feature_count, _HIDDEN_WIDTH), nn.ReLU()
        )
        initial_outputs = torch.tensor([value for row in _INITIAL_OUTPUTS for value in row])
        self.output = nn.Linear(_HIDDEN_WIDTH, len(initial_outputs))
        self.output.weight.data.mul_(0.1)
        self.output.bias.data.copy_(initial_outputs)

    def forward(
        self, bottleneck: Tensor, polar: Tensor, min_ring_probability: float = 0
    ) -> tuple[Tensor | None, Tensor]:
        """Return the logit that a ridge is a ring, on the grid of ``polar``, and the parameters.

        The logit is None if no image's probability of a ring reaches ``min_ring_probability``.
        """
        skips = []
        for stage in self.downs:
            skips.append(polar)
            polar = stage(polar)
        columns = self._estimate_parameters(bottleneck, skips[1], polar)
        ring_logits = Parameters.from_columns(columns).presence_logits[:, 2]
        if min_ring_probability and ring_logits.max().sigmoid() < min_ring_probability:
            return None, columns
        for stage in self.ups:
            polar = skips.pop() + functional.interpolate(stage(polar), scale_factor=2)
        return self.ring_output(self.ring_conv(polar)), columns

    def _estimate_parameters(self, bottleneck: Tensor, fine: Tensor, coarse: Tensor) -> Tensor:
        features = [coarse.mean(dim=3).flatten(1), self.cartesian(bottleneck).mean(dim=(2, 3))]
        # The m = 2 mode rotates as the elongation does. The modes' amplitudes count the arms.
        features += [terms[..., 1].mean(dim=2) for terms in _compute_modes(coarse)]
        cosine, sine = _compute_modes(fine)
        amplitudes = ((cosine**2 + sine**2).mean(dim=2) + 1e-4).sqrt()
        features.append(
            _AMPLITUDE_GAIN * (amplitudes - amplitudes.mean(dim=2, keepdim=True)).flatten(1)
        )
        hidden = self.hidden(torch.cat(features, dim=1).to(bottleneck.dtype))
        # In 16 bits, a logarithm would be rounded by a sizable fraction of its error.
        with torch.autocast(hidden.device.type, enabled=False):
            weight, bias = self.output.weight.float(), self.output.bias.float()
            return functional.linear(hidden.float(), weight, bias)
