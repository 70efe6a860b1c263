"""Faster 3 × 3 convolutions for float32 inference on a CPU, by Winograd's algorithm.

It needs a quarter of the multiplications of a direct convolution, and differs only by rounding.
"""

import math

import torch
from torch import Tensor, nn

from zb3d.kernels.winograd import CHANNEL_MULTIPLE, TILE_SIDE, transform_inputs, transform_outputs

__all__ = ["WinogradConvolution", "replace_convolutions"]

#: Lavin and Gray's (2016) matrix G, which transforms each axis of a kernel.
_KERNEL_TRANSFORM = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
#: Empirical; the number of tiles that are transformed at once, so that they stay in the cache.
_BLOCK_SIZE = 49
#: With fewer output channels, transforming the input costs more than it saves.
_MIN_OUTPUT_WIDTH = 16


class WinogradConvolution(nn.Module):
    """An inference-only equivalent of a `torch.nn.Conv2d` for which `is_supported` is true."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        assert convolution.bias is not None
        matrix = torch.tensor(_KERNEL_TRANSFORM, dtype=torch.float64)
        kernels = matrix @ convolution.weight.detach().double() @ matrix.T
        #: Shaped (36, input channel, output channel).
        self.kernels = kernels.flatten(2).permute(2, 1, 0).float().contiguous()
        self.bias = convolution.bias.detach().numpy()

    @staticmethod
    def is_supported(module: nn.Module) -> bool:
        """Return whether ``module`` is a 3 × 3 convolution that keeps its input's size."""
        return (
            isinstance(module, nn.Conv2d)
            and (module.kernel_size, module.stride, module.padding) == ((3, 3), (1, 1), (1, 1))
            and module.in_channels % CHANNEL_MULTIPLE == module.out_channels % CHANNEL_MULTIPLE == 0
            and module.out_channels >= _MIN_OUTPUT_WIDTH
            and module.bias is not None
        )

    def forward(self, x: Tensor) -> Tensor:
        images = x.permute(0, 2, 3, 1).contiguous()
        element_count, in_width, out_width = self.kernels.shape
        outputs = images.new_empty(*images.shape[:3], out_width)
        tile_count = math.prod(math.ceil(side / TILE_SIDE) for side in x.shape[2:])
        block_size = min(tile_count, _BLOCK_SIZE)
        tiles, products = (x.new_empty(element_count, block_size, n) for n in (in_width, out_width))
        tile_array, product_array = tiles.numpy(), products.numpy()
        for image, output in zip(images.numpy(), outputs.numpy(), strict=True):
            for first_tile in range(0, tile_count, block_size):
                transform_inputs(image, first_tile, tile_array)
                torch.bmm(tiles, self.kernels, out=products)
                transform_outputs(product_array, first_tile, self.bias, output)
        return outputs.permute(0, 3, 1, 2)


def replace_convolutions(network: nn.Module) -> None:
    """Replace each supported convolution of a float32 network on the CPU, in place."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Conv2d) and WinogradConvolution.is_supported(child):
                setattr(module, name, WinogradConvolution(child))
