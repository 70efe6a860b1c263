"""The three-headed training network, and its conversion to the released network.

Head 0 is trained on all sources, head 1 on simulations and head 2 on volunteers' labels, so the
shared layers need not resolve disagreements between those two definitions of an arm. The parameter
head is not replicated, but its hidden layer gets a batch norm, without which most of its units
become inactive. The released network has that merged into the layer.
"""

import copy
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_linear_bn_eval

from zb3d.model import COMPACT, UNet
from zb3d.model.parameter_head import Parameters
from zb3d.model.prediction import has_bfloat16

HEAD_COUNT = 3
#: The weight of each head's logits in the released network.
RELEASE_WEIGHTS = (0.6, 0.0, 0.4)
OUTPUT_PARAMETERS = ("final_conv.0.weight", "final_conv.0.bias")
#: The index of the batch norm in the parameter head's hidden layers.
NORM_INDEX = 2


def build_multi_head_network(start: Path | tuple[int, ...]) -> UNet:
    """Return a network from weights that have one head or three, or a random one of these widths.

    Layers that the weights lack are random.
    """
    if isinstance(start, Path):
        state = safetensors.torch.load_file(start)
    else:
        state = UNet(replace(COMPACT, widths=start)).state_dict()
    widths = tuple(len(state[f"downs.{stage}.1.block2.conv.bias"]) for stage in range(4))
    network = UNet(replace(COMPACT, widths=widths, structure=True))
    hidden = network.parameter_head.hidden
    hidden.insert(NORM_INDEX, nn.BatchNorm1d(hidden[NORM_INDEX - 1].out_features))
    channel_count = HEAD_COUNT * network.final_conv[0].out_channels
    network.final_conv[0] = nn.Conv2d(widths[0], channel_count, 3, padding=1)
    for name in OUTPUT_PARAMETERS:
        state[name] = torch.cat([state[name]] * (channel_count // len(state[name])))
    network.load_state_dict(network.state_dict() | state)
    return network


def merge_heads(network: UNet) -> UNet:
    """Return the released form of a training network."""
    network = copy.deepcopy(network).eval()
    hidden = network.parameter_head.hidden
    norm = hidden.pop(NORM_INDEX)
    hidden[NORM_INDEX - 1] = fuse_linear_bn_eval(hidden[NORM_INDEX - 1], norm)
    state, merged = network.state_dict(), UNet(network.architecture)
    for name in OUTPUT_PARAMETERS:
        weighted_heads = zip(RELEASE_WEIGHTS, state[name].chunk(HEAD_COUNT), strict=True)
        state[name] = sum(weight * head for weight, head in weighted_heads)
    merged.load_state_dict(state)
    return merged


def compute_outputs(network: UNet, images: Tensor) -> tuple[Tensor, Parameters]:
    """Return each head's ridge and bar logits and the ring fraction's, and the parameters."""
    device = images.device.type
    with torch.autocast(device, torch.bfloat16, enabled=device == "cuda" or has_bfloat16()):
        logits, columns = network.compute_structure(images[:, None])
    return logits.float(), Parameters.from_columns(columns)
