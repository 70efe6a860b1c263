"""Batches that mix simulations with Galaxy Builder, Galaxy Zoo and EFIGI, built on the device."""

from pathlib import Path
from typing import NamedTuple

import catalogs
import numpy as np
import real
import torch
from camera import invert_stretch, observe_fluxes
from canvas import CANVAS_SIZE, Canvas, convolve_images, crop_center
from simulations import draw_simulated
from torch import Tensor
from torch.nn import functional
from warping import crop_examples, warp_examples

from examples import BLANK_MAPS, VOLUNTEER_MAPS, Examples


class Mix(NamedTuple):
    """The number of examples per draw from each source. Checkpoints store its ``repr``."""

    simulated: int
    #: Galaxy Builder's images as displayed to volunteers.
    builder_images: int
    builder_fluxes: int
    ellipticals: int
    zoo_disks: int
    efigi: int


#: The fraction of classified galaxies that are twisted, and so have no pitch or shape target.
TWIST_RATE = 0.3


def _draw_rows(canvas: Canvas, pool: Examples) -> Tensor:
    return canvas.choose_rows(torch.arange(len(pool.images), device=canvas.device))


def _build_builder_pool(planes: Tensor) -> Examples:
    maps = functional.pad((255 * planes[:, 1:]).round().to(torch.uint8), (0, 0, 0, 0, 0, 1))
    return Examples.from_maps(planes[:, 0], maps, VOLUNTEER_MAPS)


def _vary_display(canvas: Canvas, images: Tensor) -> Tensor:
    """Return stretched images with another gamma and gain, and added noise."""
    gamma, gain = canvas.draw_log_uniform(0.6, 1.4), canvas.draw_log_uniform(0.8, 1.25)
    noise_level = 0.03 * canvas.draw_uniform() ** 3
    noise = noise_level * canvas.draw_noise(canvas.build_gaussian(canvas.draw_uniform()))
    return images.clamp(0, 1) ** gamma * gain + noise


class Mixture:
    """Stores the real galaxies on a device, and draws augmented examples from every source."""

    def __init__(self, data_directory: Path, generator: torch.Generator) -> None:
        self.generator, device = generator, generator.device
        images, fluxes, self.builder_pixel_sizes = (
            torch.tensor(array, device=device)
            for array in real.load_galaxy_builder(data_directory, np.random.default_rng(0))
        )
        self.builder_images, self.builder_fluxes = map(_build_builder_pool, (images, fluxes))
        zoo_disks, ellipticals = catalogs.load_galaxy_zoo(data_directory, device)
        self.catalogs = zoo_disks, catalogs.load_efigi(data_directory / "efigi", device)
        #: The catalogues' examples, which `self_labels.label_catalog` replaces with labelled ones.
        self.zoo_disks, self.efigi = (catalog.examples for catalog in self.catalogs)
        blank_weights = ellipticals.map_weights.new_tensor(BLANK_MAPS)
        self.ellipticals = ellipticals._replace(map_weights=ellipticals.map_weights + blank_weights)
        # Rolling each elliptical into the corners leaves real background at the center.
        flux = invert_stretch(ellipticals.images.float())
        rolled = crop_center(flux.roll((real.STORED_SIZE // 2,) * 2, dims=(1, 2)), CANVAS_SIZE)
        self.backgrounds = rolled - rolled.flatten(1).median(dim=1).values[:, None, None]

    def _draw_builder_images(self, canvas: Canvas) -> Examples:
        examples = self.builder_images.select_rows(_draw_rows(canvas, self.builder_images))
        examples = warp_examples(canvas, examples, canvas.draw_log_uniform(0.85, 1.4), 1)
        return examples._replace(images=_vary_display(canvas, examples.images))

    def _draw_builder_fluxes(self, canvas: Canvas) -> Examples:
        rows, zoom = _draw_rows(canvas, self.builder_fluxes), canvas.draw_log_uniform(0.7, 1.9)
        examples = warp_examples(canvas, self.builder_fluxes.select_rows(rows), zoom, 1)
        pixel_size = self.builder_pixel_sizes[rows, None, None] / zoom
        # DESI is deeper than the SDSS; smoothing trades some resolution for depth.
        kernel = canvas.build_gaussian(pixel_size * canvas.draw_uniform(0.2, 0.9))
        flux = convolve_images(examples.images, kernel) / canvas.draw_log_uniform(0.7, 3)
        noise_level = canvas.draw_log_uniform(0.08, 0.4)
        return examples._replace(images=observe_fluxes(canvas, flux, 1.6 * pixel_size, noise_level))

    def _draw_galaxy_zoo(self, canvas: Canvas, pool: Examples) -> Examples:
        """Return DESI galaxies, 60% with a wider PSF and more noise than they were labelled at."""
        zoom, is_degraded = canvas.draw_log_uniform(0.62, 1.35), canvas.draw_bernoulli(0.6)
        examples = warp_examples(
            canvas, pool.select_rows(_draw_rows(canvas, pool)), zoom, TWIST_RATE
        )
        kernel = canvas.build_gaussian(is_degraded * canvas.draw_uniform(0, 1.6))
        flux = convolve_images(invert_stretch(examples.images), kernel)
        flux = flux * canvas.draw_log_uniform(0.6, 1.5)
        noise_level = is_degraded * canvas.draw_log_uniform(0.05, 0.6) + 0.02
        return examples._replace(images=observe_fluxes(canvas, flux, 1.9 / zoom, noise_level))

    def _draw_efigi(self, canvas: Canvas) -> Examples:
        """Return EFIGI galaxies: half as they are displayed, and half observed again."""
        examples = self.efigi.select_rows(_draw_rows(canvas, self.efigi))
        background = (
            examples.images[:, ::8, ::8].flatten(1).float().quantile(0.3, dim=1)[:, None, None]
        )
        examples = warp_examples(canvas, examples, canvas.draw_log_uniform(0.72, 1.55), TWIST_RATE)
        blur_sigma = 3 * canvas.draw_uniform() ** 2
        images = convolve_images(examples.images, canvas.build_gaussian(blur_sigma))
        # EFIGI's stretch is not recorded, so it is inverted as an asinh of random softening.
        gain = canvas.draw_uniform(3.5, 6)
        flux = (
            torch.sinh(gain * images) - torch.sinh(gain * background)
        ) * canvas.draw_log_uniform(1.5, 6)
        psf_sigma = (1 + blur_sigma**2).sqrt()
        observed = observe_fluxes(canvas, flux, psf_sigma, canvas.draw_log_uniform(0.04, 0.35))
        is_displayed = canvas.draw_bernoulli(0.5) > 0
        return examples._replace(
            images=torch.where(is_displayed, _vary_display(canvas, images), observed)
        )

    def draw_examples(self, mix: Mix) -> Examples:
        """Return examples from every source, shuffled."""
        sources = (
            lambda canvas: draw_simulated(canvas, self.backgrounds),
            self._draw_builder_images,
            self._draw_builder_fluxes,
            lambda canvas: self._draw_galaxy_zoo(canvas, self.ellipticals),
            lambda canvas: self._draw_galaxy_zoo(canvas, self.zoo_disks),
            self._draw_efigi,
        )
        batches = [
            crop_examples(draw_source(Canvas(count, self.generator)))
            for draw_source, count in zip(sources, mix, strict=True)
            if count
        ]
        order = torch.randperm(sum(mix), generator=self.generator, device=self.generator.device)
        return Examples.concatenate_batches(batches).select_rows(order)
