from dataclasses import replace

import numpy as np
import torch

from zb3d import simulate
from zb3d.model import PAPER, Predictor, UNet

NARROW = replace(PAPER, widths=(4, 8, 4, 8))


def build_network(architecture):
    """Return a network whose batch norms have non-trivial running statistics."""
    torch.manual_seed(0)
    network = UNet(architecture)
    network(torch.rand(2, 3, 32, 32))
    return network.eval()


def test_paper_unet_has_published_parameter_count_and_names():
    network = UNet(PAPER)
    assert sum(parameter.numel() for parameter in network.parameters()) == 3_340_209
    names = set(network.state_dict())
    assert {
        "downs.0.3.conv.weight",
        "downs.1.0.res_conv.bias",
        "mid_block2.block1.batchnorm.weight",
    } < names
    assert {"ups.2.2.conv.weight", "final_conv.0.conv.weight", "final_conv.2.bias"} < names
    assert (network(torch.rand(2, 3, 32, 32)) > 0).float().mean() > 0.95


def test_fold_preserves_output():
    network, images = build_network(NARROW), torch.rand(1, 3, 32, 32)
    expected = network(images)
    torch.testing.assert_close(network.fold()(images), expected)


def test_half_precision_is_within_two_counts():
    image, network = simulate.galaxy(1).cutout, build_network(NARROW)
    full, half = (
        Predictor(network, device="cpu", half=half)(image).spiral for half in (False, True)
    )
    assert full.any() and np.mean(np.abs(full - half) <= 2.01 / 255) > 0.99
