import numpy as np
import pytest
import torch

from zb3d.kernels.winograd import transform_inputs
from zb3d.model import COMPACT, PAPER, UNet
from zb3d.model.winograd import WinogradConvolution, replace_convolutions


@pytest.mark.parametrize("shape", [(1, 1), (4, 8), (13, 7), (30, 41)])
@torch.inference_mode()
def test_winograd_convolution_matches_torch(shape):
    torch.manual_seed(0)
    convolution, images = torch.nn.Conv2d(16, 24, 3, padding=1), torch.randn(2, 16, *shape)
    actual = WinogradConvolution(convolution)(images)
    torch.testing.assert_close(actual, convolution(images), atol=5e-5, rtol=0)


def test_replace_convolutions_keeps_unsupported_layers():
    options = [{"padding": 1}, {"padding": 1, "stride": 2}, {}, {"padding": 1, "bias": False}]
    network = torch.nn.Sequential(*(torch.nn.Conv2d(8, 16, 3, **option) for option in options))
    replace_convolutions(network)
    assert [type(layer) for layer in network] == [WinogradConvolution, *[torch.nn.Conv2d] * 3]


@pytest.mark.parametrize("architecture", [COMPACT, PAPER])
def test_replace_convolutions_preserves_network_output(architecture):
    torch.manual_seed(0)
    network, images = UNet(architecture).fold(), torch.rand(2, 3, 48, 48)
    expected = network.raw(images)
    replace_convolutions(network)
    torch.testing.assert_close(network.raw(images), expected, atol=1e-4, rtol=0)


def test_transform_inputs_rejects_mismatched_channels():
    with pytest.raises(ValueError, match="multiple of 8 channels"):
        transform_inputs(np.zeros((4, 4, 8), "f4"), 0, np.zeros((36, 1, 16), "f4"))
