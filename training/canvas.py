"""Rendering primitives for batches of square images.

Lengths are in pixels, and a position is the complex number x + iy relative to the image center.
Convolutions are periodic, so only the central `INPUT_SIZE` pixels are passed to the network.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from zb3d.model import COMPACT
from zb3d.model.sampling import BatchSampler, Shape

#: The sides of a rendered image and of the network input, in pixels.
CANVAS_SIZE, INPUT_SIZE = 256, COMPACT.size


class Canvas(BatchSampler):
    """The pixel positions and wave vectors of a batch of images, and its random variates."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        super().__init__(count, generator)
        axis = torch.arange(CANVAS_SIZE, device=self.device) - (CANVAS_SIZE - 1) / 2
        self.pixels = torch.complex(*torch.meshgrid(axis, axis, indexing="xy"))
        kx = torch.fft.rfftfreq(CANVAS_SIZE, device=self.device)
        ky = torch.fft.fftfreq(CANVAS_SIZE, device=self.device)
        self.wave_vectors = math.tau * torch.complex(*torch.meshgrid(kx, ky, indexing="xy"))

    def build_ramp(self, point_count: int, low: float = 0, high: float = 1) -> Tensor:
        return torch.linspace(low, high, point_count, device=self.device)

    def build_gaussian(
        self, sigma: Tensor, rotation: Tensor | None = None, axis_ratio: Tensor | float = 1.0
    ) -> Tensor:
        """Return the spectrum of a Gaussian whose major axis is along the phasor ``rotation``."""
        k = self.wave_vectors if rotation is None else self.wave_vectors * rotation.conj()
        return torch.exp(-0.5 * sigma**2 * (k.real**2 + (axis_ratio * k.imag) ** 2))

    def draw_offset(self, shape: Shape = (1, 1)) -> Tensor:
        """Return positions with a standard deviation of one pixel on each axis."""
        return torch.complex(self.draw_normal(shape), self.draw_normal(shape))

    def draw_phasor(self, shape: Shape = (1, 1)) -> Tensor:
        return to_phasor(self.draw_angle(shape))

    def draw_splines(self, curve_count: int, point_count: int, knot_count: int) -> Tensor:
        """Return smooth random curves of about unit amplitude, shaped (image, curve, point)."""
        knots, size = self.draw_normal((1, curve_count, knot_count)), (curve_count, point_count)
        return functional.interpolate(knots, size, mode="bicubic", align_corners=True)[:, 0]

    def draw_noise(self, spectrum: Tensor) -> Tensor:
        """Return Gaussian random fields of unit standard deviation and the given spectrum."""
        noise = convolve_images(self.draw_normal((CANVAS_SIZE, CANVAS_SIZE)), spectrum)
        return noise / noise.std(dim=(1, 2), keepdim=True).clamp(min=1e-9)


def to_phasor(angle: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(angle), angle)


def smooth_step(x: Tensor, low: float, high: float) -> Tensor:
    """Interpolate smoothly from 0 at ``low`` to 1 at ``high``."""
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - 2 * t)


def compute_tangents(positions: Tensor) -> Tensor:
    """Return the derivative of each curve with respect to its point index."""
    (dx,), (dy,) = torch.gradient(positions.real, dim=2), torch.gradient(positions.imag, dim=2)
    return torch.complex(dx, dy)


def convolve_images(images: Tensor, spectrum: Tensor) -> Tensor:
    return torch.fft.irfft2(torch.fft.rfft2(images) * spectrum, (CANVAS_SIZE, CANVAS_SIZE))


def splat_points(positions: Tensor, weights: Tensor) -> Tensor:
    """Return images of weighted points, each distributed bilinearly over four pixels."""
    size = CANVAS_SIZE
    x, y = (axis.flatten(1) + (size - 1) / 2 for axis in (positions.real, positions.imag))
    weights = weights.flatten(1) * (x > 0) * (x < size - 1) * (y > 0) * (y < size - 1)
    x, y = x.clamp(0, size - 1.01), y.clamp(0, size - 1.01)
    index, images = y.long() * size + x.long(), x.new_zeros(len(x), size * size)
    for row, y_weight in enumerate((1 - y.frac(), y.frac())):
        for column, x_weight in enumerate((1 - x.frac(), x.frac())):
            images.scatter_add_(1, index + row * size + column, weights * y_weight * x_weight)
    return images.view(-1, size, size)


def interpolate_images(images: Tensor, positions: Tensor) -> Tensor:
    """Return each image's values at its ``positions``."""
    images, grid = images[:, None], torch.view_as_real(positions) / (CANVAS_SIZE / 2)
    return functional.grid_sample(images, grid, align_corners=False, padding_mode="border")[:, 0]


def crop_center(images: Tensor, side: int = INPUT_SIZE) -> Tensor:
    start = (images.shape[-1] - side) // 2
    return images[..., start : start + side, start : start + side]
