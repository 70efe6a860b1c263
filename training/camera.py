"""One instrument model for real and simulated galaxies, so that no artifact reveals the source."""

import torch
from canvas import (
    CANVAS_SIZE,
    Canvas,
    convolve_images,
    interpolate_images,
    smooth_step,
    splat_points,
    to_phasor,
)
from torch import Tensor

#: Galaxy Zoo's stretch is (asinh(flux) + STRETCH_OFFSET) / STRETCH_RANGE.
STRETCH_OFFSET, STRETCH_RANGE = 0.481, 6.88
#: The maximum number of foreground stars per image, and also of background galaxies.
MAX_STARS = 30


def invert_stretch(images: Tensor) -> Tensor:
    """Return the fluxes of grayscale images that have Galaxy Zoo's stretch."""
    return torch.sinh(images * STRETCH_RANGE - STRETCH_OFFSET)


def observe_fluxes(
    canvas: Canvas,
    flux: Tensor,
    psf_sigma: Tensor,
    noise_level: Tensor,
    backgrounds: Tensor | None = None,
) -> Tensor:
    """Return stretched 8-bit images from 0 to 1, with contaminants and noise.

    ``psf_sigma`` is in pixels. Real ``backgrounds`` replace the noise in 30% of the images.
    """
    peak = (flux * (canvas.pixels.abs() < 10)).amax(dim=(1, 2), keepdim=True).clamp(3, 350)
    flux = flux + _render_neighbor(canvas, flux, psf_sigma) + _render_stars(canvas, psf_sigma)
    flux = flux + 0.05 * canvas.draw_normal()
    correlation_length = psf_sigma * canvas.draw_uniform(0.1, 0.36)
    noise = noise_level * canvas.draw_noise(canvas.build_gaussian(correlation_length))
    noise = noise * (0.22 * psf_sigma / correlation_length.clamp(min=0.4)).clamp(max=1.3)
    if backgrounds is not None:
        noise = torch.where(canvas.draw_bernoulli(0.3) > 0, canvas.choose_rows(backgrounds), noise)
    flux = (flux + noise) * _draw_footprint(canvas)
    return (255 * _apply_stretch(canvas, flux, peak, noise_level)).round() / 255


def _draw_footprint(canvas: Canvas) -> Tensor:
    """Return 1 on valid pixels. 10% of the images are small cutouts, padded with zeros."""
    positions = canvas.pixels + 8 * canvas.draw_offset()
    positions = positions * to_phasor(canvas.draw_bernoulli(0.3) * canvas.draw_angle())
    is_outside = positions.real.abs().maximum(positions.imag.abs()) > canvas.draw_uniform(55, 112)
    return 1 - canvas.draw_bernoulli(0.1) * is_outside


def _render_neighbor(canvas: Canvas, flux: Tensor, psf_sigma: Tensor) -> Tensor:
    """Return another galaxy of the batch, shrunk and offset, in 30% of the images."""
    neighbors = flux.roll(1, 0) * smooth_step(CANVAS_SIZE / 2 - 2 - canvas.pixels.abs(), 0, 40)
    offsets = canvas.pixels - canvas.draw_uniform(35, 150) * canvas.draw_phasor()
    positions = offsets * canvas.draw_log_uniform(1.5, 7) * canvas.draw_phasor()
    neighbors = interpolate_images(neighbors, positions)
    neighbors = convolve_images(neighbors, canvas.build_gaussian(0.8 * psf_sigma))
    return canvas.draw_bernoulli(0.3) * neighbors


def _render_stars(canvas: Canvas, psf_sigma: Tensor) -> Tensor:
    """Return foreground stars and barely resolved background galaxies."""
    shape, half_width = (1, 2 * MAX_STARS), CANVAS_SIZE / 2 - 1
    x, y = (canvas.draw_uniform(-half_width, half_width, shape) for _ in range(2))
    positions = torch.complex(x, y)
    flux = psf_sigma**2 * (4 * canvas.draw_uniform(1e-4, 1, shape) ** -1.25).clamp(max=3e4)
    is_present = canvas.draw_bernoulli(canvas.draw_log_uniform(0.02, 1), shape)
    flux = flux * is_present * (positions.abs() > 12)
    core, wing, halo = (canvas.build_gaussian(factor * psf_sigma) for factor in (1, 2.3, 7))
    galaxy_profile = canvas.build_gaussian(
        sigma=psf_sigma * canvas.draw_uniform(1.2, 2.5),
        rotation=canvas.draw_phasor(),
        axis_ratio=canvas.draw_uniform(0.5, 1),
    )
    stars = splat_points(positions[..., :MAX_STARS], flux[..., :MAX_STARS])
    stars = convolve_images(stars, 0.78 * core + 0.19 * wing + 0.03 * halo)
    galaxies = splat_points(positions[..., MAX_STARS:], flux[..., MAX_STARS:].clamp(max=2e3))
    return stars + convolve_images(galaxies, galaxy_profile)


def _apply_stretch(canvas: Canvas, flux: Tensor, peak: Tensor, noise_level: Tensor) -> Tensor:
    """Apply the asinh stretch of Galaxy Zoo DESI, that of Galaxy Builder, or a random one."""
    is_builder = canvas.draw_bernoulli(0.45) > 0
    softening = peak * torch.where(is_builder, 0.11, canvas.draw_log_uniform(0.005, 0.3))
    black = torch.asinh(-noise_level * canvas.draw_uniform(0, 5) / softening)
    white = torch.asinh(peak * canvas.draw_log_uniform(0.6, 1.2) / softening)
    peak_scaled = (torch.asinh(flux / softening) - black) / (white - black)
    galaxy_zoo = (torch.asinh(flux) + STRETCH_OFFSET) / STRETCH_RANGE
    images = torch.where(canvas.draw_bernoulli(0.6) > 0, galaxy_zoo, peak_scaled).clamp(0, 1)
    # 7% of the images saturate like a photographic plate.
    saturated = images / (1 + (images / canvas.draw_uniform(0.4, 0.9)) ** 6) ** (1 / 6)
    return torch.where(canvas.draw_bernoulli(0.07) > 0, saturated, images)
