"""Batches of simulated galaxies for training.

They share no code with `zb3d.simulate`, on which the model is validated. Fluxes are in units of the
softening parameter of Galaxy Zoo's stretch.
"""

import math

import torch
from canvas import Canvas, compute_tangents, convolve_images, smooth_step, splat_points, to_phasor
from paths import Paths, Pattern
from torch import Tensor

SQRT_TAU = math.sqrt(math.tau)
#: The cumulative fractions of spirals, clumpy armless disks, lenticulars and edge-on disks. The
#: remainder are ellipticals.
SPIRAL_CDF, CLUMPY_CDF, LENTICULAR_CDF, EDGE_ON_CDF = 0.74, 0.83, 0.94, 0.965
BAR_FRACTION = 0.45
#: The fractions of unbarred and of barred disks that have an inner ring, and an outer ring.
UNBARRED_RING_FRACTIONS, BARRED_RING_FRACTIONS = (0.14, 0.04), (0.33, 0.12)


class Galaxies:
    """A batch of galaxies. Each attribute has one value or one image per galaxy.

    ``flux`` is noise-free and convolved with the PSF. ``smooth_flux`` omits the clumps, and
    ``armless_flux`` also the bar and the arms. The ``is_`` attributes are 0 or 1.
    """

    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        quantile = canvas.draw_uniform()
        self.is_spiral = (quantile < SPIRAL_CDF).float()
        self.is_star_forming = (quantile < CLUMPY_CDF).float()
        self.is_edge_on = ((quantile >= LENTICULAR_CDF) & (quantile < EDGE_ON_CDF)).float()
        self.is_elliptical = (quantile >= EDGE_ON_CDF).float()
        self._draw_geometry()
        self._draw_pattern()
        self._render_fluxes()

    def _draw_geometry(self) -> None:
        canvas = self.canvas
        #: In pixels. 5% are enlarged, and may extend beyond the image.
        self.radius = 28 * (120 / 28) ** canvas.draw_uniform() ** 0.65
        self.radius = self.radius * (1 + canvas.draw_bernoulli(0.05) * canvas.draw_uniform(0, 0.9))
        edge_on_ratio = canvas.draw_uniform(0.08, 0.2)
        inclined_ratio = 1 - 0.77 * canvas.draw_uniform() ** 1.35
        self.axis_ratio = torch.where(self.is_edge_on > 0, edge_on_ratio, inclined_ratio)
        #: The apparent axis ratio of a circular feature that has the disk's thickness.
        self.thick_ratio = (0.9 * self.axis_ratio**2 + 0.1).sqrt()
        self.rotation, self.center = canvas.draw_phasor(), canvas.draw_offset()
        self.center = self.center * (1.5 + 4 * canvas.draw_bernoulli(0.12))
        self.psf_sigma = (self.radius / 2.355 / canvas.draw_log_uniform(5.5, 60)).clamp(min=0.5)
        self.noise_level = canvas.draw_log_uniform(0.12, 0.7)
        #: Pixel positions in disk radii, with the major axis along x.
        self.sky_positions = sky = (
            (canvas.pixels - self.center) * self.rotation.conj() / self.radius
        )
        self.disk_positions = torch.complex(sky.real, sky.imag / self.axis_ratio)
        self.scale_length = canvas.draw_uniform(0.24, 0.42)

    def _draw_pattern(self) -> None:
        canvas = self.canvas
        can_have_bar = (1 - self.is_elliptical) * (1 - self.is_edge_on)
        self.is_barred = canvas.draw_bernoulli(BAR_FRACTION) * can_have_bar
        self.bar_radius, self.bar_angle = canvas.draw_uniform(0.13, 0.58), canvas.draw_angle()
        self.bar_ratio = canvas.draw_uniform(0.16, 0.46)
        #: Deprojected pixel positions in bar radii, with the bar along x.
        self.bar_positions = (
            self.disk_positions * to_phasor(self.bar_angle).conj() / self.bar_radius
        )
        bar_end = self.bar_radius * canvas.draw_uniform(0.85, 1.05)
        unbarred, barred = (
            bar_end.new_tensor(fractions)[:, None]
            for fractions in (UNBARRED_RING_FRACTIONS, BARRED_RING_FRACTIONS)
        )
        is_lenticular = can_have_bar - self.is_star_forming
        ring_rates = torch.lerp(unbarred, barred, self.is_barred) * (
            self.is_spiral + 1.4 * is_lenticular
        )
        #: Whether there is an inner ring, and an outer ring, shaped (galaxy, 2, 1).
        self.has_rings = canvas.draw_bernoulli(ring_rates, (2, 1))
        unbarred_start = torch.where(
            self.has_rings[:, :1] > 0,
            canvas.draw_log_uniform(0.13, 0.6),
            canvas.draw_log_uniform(0.06, 0.3),
        )
        self.inner_radius = torch.where(self.is_barred > 0, bar_end, unbarred_start)

        pattern = Pattern(canvas, self.inner_radius, self.bar_angle, self.is_barred)
        arms = pattern.draw_arms()
        spiral_paths = arms, pattern.draw_branches(arms), pattern.draw_spurs()
        # Arms are often weak or absent beside an outer ring.
        arm_gain = self.is_spiral * (
            1 - self.has_rings[:, 1:] * canvas.draw_uniform(0.3, 1.4)
        ).clamp(min=0)
        #: The arms, followed by their branches and spurs.
        self.spiral_paths = [paths.apply_mask(arm_gain) for paths in spiral_paths]
        self.rings = pattern.draw_rings(self.has_rings)
        #: An arm's cross section is the sum of a narrow and a broad Gaussian, in pixels.
        self.narrow_sigma = self.radius * canvas.draw_log_uniform(0.012, 0.04)
        self.broad_sigma = self.radius * canvas.draw_uniform(0.04, 0.1)
        self.broad_fraction = canvas.draw_uniform(0.1, 0.9)

    def project_to_pixels(self, positions: Tensor) -> Tensor:
        """Return the pixel positions of disk-plane ``positions``."""
        inclined = torch.complex(positions.real, positions.imag * self.axis_ratio)
        return self.center + self.rotation * self.radius * inclined

    def _build_inclined_gaussian(self, sigma: Tensor) -> Tensor:
        return self.canvas.build_gaussian(sigma, self.rotation, self.thick_ratio)

    def _render_fluxes(self) -> None:
        canvas, radius = self.canvas, self.disk_positions.abs()
        disk = self._render_disk(radius)
        bulge = self._render_bulge(disk)
        arms, optical_depth, clumps = self._render_arms()
        height = (self.sky_positions.imag - 0.02 * canvas.draw_normal()) / 0.02
        midplane_dust = self.is_edge_on * canvas.draw_uniform(0, 1.5) * torch.exp(-0.5 * height**2)
        optical_depth = optical_depth + midplane_dust
        texture = self._render_texture(radius)
        depletion = self.is_spiral * canvas.draw_uniform(0, 0.55)
        interarm = disk * (1 - depletion * smooth_step(radius / self.inner_radius, 0.5, 1.5))
        interarm = interarm * self._render_ring_gap(radius)
        stellar = (1 - self.is_elliptical) * (interarm + arms + self._render_bar())
        transmission = torch.exp(-optical_depth * (1 + 2 * texture).clamp(min=0))
        clumpy = (stellar * texture.exp() + clumps) * transmission
        core, wing = (canvas.build_gaussian(factor * self.psf_sigma) for factor in (1, 2.3))
        transfer = (0.8 * core + 0.2 * wing) * canvas.draw_log_uniform(12, 110)
        self.flux = convolve_images(clumpy + bulge, transfer)
        self.smooth_flux = convolve_images(stellar * torch.exp(-optical_depth) + bulge, transfer)
        self.armless_flux = convolve_images(disk + bulge, transfer)

    def _render_ring_gap(self, radius: Tensor) -> Tensor:
        """Return the fraction of the disk's flux that remains just inside each ring."""
        ring_radii = self.rings.positions.abs().mean(dim=2, keepdim=True)
        depths = self.has_rings * self.canvas.draw_uniform(-0.3, 0.75, (2, 1)).clamp(min=0)
        gaps = torch.exp(-0.5 * ((radius[:, None] / ring_radii[..., None] - 0.68) / 0.17) ** 2)
        return (1 - depths[..., None] * gaps).prod(dim=1)

    def _render_texture(self, radius: Tensor) -> Tensor:
        """Return power-law fluctuations of ln(flux), outside the centers of star-forming disks."""
        canvas = self.canvas
        spectrum = (1 + (canvas.wave_vectors.abs() * self.radius / 14) ** 2) ** -0.75
        noise = canvas.draw_noise(self._build_inclined_gaussian(0.008 * self.radius) * spectrum)
        noise = noise * self.is_star_forming * canvas.draw_uniform(0, 0.3)
        return noise * smooth_step(radius, 0.05, 0.35)

    def _render_disk(self, radius: Tensor) -> Tensor:
        """Return a lopsided, truncated exponential, with optional tide, bar depletion and lens."""
        canvas, draw_uniform = self.canvas, self.canvas.draw_uniform
        spectrum = canvas.build_gaussian(0.25 * self.radius, self.rotation, self.axis_ratio)
        distortion = canvas.draw_noise(spectrum)
        warped = radius * torch.exp(0.1 * self.is_star_forming * draw_uniform() * distortion)
        # A tide stretches the outskirts, by an amount that increases with radius.
        tide = canvas.draw_bernoulli(0.15) * canvas.draw_uniform(0, 0.3) * canvas.draw_phasor()
        warped = warped * torch.exp(
            (tide * self.disk_positions.sgn() ** 2).real * smooth_step(radius, 0.6, 1.5)
        )
        cutoff = torch.sigmoid((draw_uniform(0.75, 2) - warped) * canvas.draw_log_uniform(4, 14))
        inside_bar = 1 - smooth_step(radius / self.bar_radius, 0.6, 1.2)
        depletion = self.is_barred * draw_uniform(0, 0.7) * inside_bar
        oval = self.bar_positions * self.bar_radius
        lens_radius = oval.real.hypot(oval.imag / draw_uniform(0.6, 1.2).clamp(max=1))
        lens = torch.sigmoid((draw_uniform(0.15, 0.7) - lens_radius) * draw_uniform(10, 40))
        lens = (
            lens * canvas.draw_bernoulli(0.5 - 0.35 * self.is_star_forming) * draw_uniform(0, 0.4)
        )
        return torch.exp(-warped / self.scale_length) * cutoff * (1 - depletion) + lens

    def _render_bar(self) -> Tensor:
        """Return a boxy bar, with optional ansae, barlens and surrounding oval."""
        canvas, draw_uniform = self.canvas, self.canvas.draw_uniform
        x, y = self.bar_positions.real, self.bar_positions.imag
        boxiness = draw_uniform(2, 3.5)
        radius = (x.abs() ** boxiness + (y / self.bar_ratio).abs() ** boxiness) ** (1 / boxiness)
        truncation = radius.clamp(max=3) ** draw_uniform(3, 8)
        bar = torch.exp(-truncation - (radius - 0.6) * draw_uniform(0.2, 2.2))
        ansae = torch.exp(-0.5 * ((x.abs() - 0.88).hypot(y * draw_uniform(0.5, 1)) / 0.13) ** 2)
        bar += canvas.draw_bernoulli(0.3) * draw_uniform(0.2, 0.7) * ansae
        oval_radius = x.hypot(y / draw_uniform(0.6, 0.95))
        barlens_peak = canvas.draw_bernoulli(0.4) * draw_uniform(0.5, 2.5)
        bar += barlens_peak * torch.exp(-((oval_radius / draw_uniform(0.25, 0.45)) ** 2))
        oval = torch.sigmoid(10 * (1 - oval_radius))
        bar += canvas.draw_bernoulli(0.35) * draw_uniform(0.1, 0.5) * oval
        disk_level = torch.exp(-0.6 * self.bar_radius / self.scale_length)
        return self.is_barred * (canvas.draw_log_uniform(0.35, 3) * disk_level) * bar

    def _render_bulge(self, disk: Tensor) -> Tensor:
        """Return a Sersic bulge that is rounder than the disk, or an entire elliptical galaxy."""
        canvas, draw_uniform = self.canvas, self.canvas.draw_uniform
        is_elliptical, is_late_type = self.is_elliptical > 0, self.is_star_forming > 0
        r50 = torch.where(
            is_elliptical, draw_uniform(0.2, 0.45), canvas.draw_log_uniform(0.025, 0.18)
        )
        bulge_ratio = self.axis_ratio + (1 - self.axis_ratio) * draw_uniform(0.1, 0.8)
        axis_ratio = torch.where(is_elliptical, draw_uniform(0.45, 1), bulge_ratio)
        index = torch.where(is_elliptical, draw_uniform(2, 5), draw_uniform(0.8, 3.5))
        misalignment = 0.15 * canvas.draw_normal() * (1 - self.is_edge_on)
        positions = self.sky_positions * to_phasor(misalignment)
        squared_radius = positions.real**2 + (positions.imag / axis_ratio) ** 2
        radius = (squared_radius + (0.4 / self.radius) ** 2).sqrt()
        bulge = torch.exp(-(2 * index - 1 / 3) * (radius / r50) ** (1 / index))
        flux_ratio = torch.where(is_late_type, draw_uniform(0.03, 0.7), draw_uniform(0.3, 0.9)) ** 2
        # Most clumpy armless disks are dwarfs, which have no bulge.
        flux_ratio = flux_ratio * (
            1 - (self.is_star_forming - self.is_spiral) * canvas.draw_bernoulli(0.6)
        )
        disk_flux, bulge_flux = (image.sum(dim=(1, 2), keepdim=True) for image in (disk, bulge))
        return bulge * (flux_ratio + 2 * self.is_elliptical) * disk_flux / bulge_flux

    def _render_arms(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the arm flux, the optical depth of the dust lanes, and the clump flux."""
        canvas = self.canvas
        decay, lane_offset = canvas.draw_uniform(0.45, 1), canvas.draw_uniform(0.02, 0.07)
        clumpiness = canvas.draw_uniform() ** 1.5 * (0.15 + 0.85 * self.is_star_forming)
        all_paths = *self.spiral_paths, self.rings
        layers = [self._rasterize_paths(p, decay, lane_offset, clumpiness) for p in all_paths]
        narrow, broad, lanes, clumps = (sum(images) for images in zip(*layers, strict=True))
        narrow_profile = self._build_inclined_gaussian(self.narrow_sigma)
        broad_profile = self._build_inclined_gaussian(self.broad_sigma)
        arms = convolve_images(narrow, narrow_profile) + convolve_images(broad, broad_profile)
        dust = canvas.draw_uniform(-0.2, 0.9).clamp(min=0) * convolve_images(lanes, narrow_profile)
        clumps = clumps + self._rasterize_disk_clumps()
        clump_sigma = self.radius * canvas.draw_log_uniform(0.004, 0.02)
        clumps = convolve_images(clumps, canvas.build_gaussian(clump_sigma))
        clumps = clumps * self.radius**2 * canvas.draw_log_uniform(0.001, 0.007)
        return arms * canvas.draw_log_uniform(0.3, 2.6), dust, clumps

    def _rasterize_disk_clumps(self) -> Tensor:
        """Return up to 150 unconvolved clumps that are unrelated to the arms."""
        canvas, shape = self.canvas, (1, 150)
        positions = canvas.draw_uniform(0.01, 1.3, shape).sqrt() * canvas.draw_phasor(shape)
        rate = torch.where(self.is_spiral > 0, canvas.draw_uniform() ** 3, canvas.draw_uniform())
        flux = torch.exp(canvas.draw_normal(shape) - 0.75 * positions.abs() / self.scale_length)
        flux = 0.3 * self.is_star_forming * canvas.draw_bernoulli(rate, shape) * flux
        return splat_points(self.project_to_pixels(positions), flux)

    def _rasterize_paths(
        self, paths: Paths, decay: Tensor, lane_offset: Tensor, clumpiness: Tensor
    ) -> list[Tensor]:
        """Return the unconvolved narrow ridges, broad ridges, dust lanes and clumps of ``paths``.

        Arms fade ``decay`` times as fast as the disk, and dust lies ``lane_offset`` inside them.
        """
        canvas, radius, shape = self.canvas, paths.positions.abs(), paths.positions.shape[1:]
        pixels = self.project_to_pixels(paths.positions)
        step = compute_tangents(paths.positions).abs()
        weight = paths.strength * step * self.radius * self.thick_ratio * SQRT_TAU
        flux = torch.exp(-(0.3 + (radius - 0.3) * decay) / self.scale_length)
        flux = flux * torch.sigmoid(6 * (1.5 - radius))
        broad_fraction = (self.broad_fraction + 0.4 * (radius - 0.5)).clamp(0, 1)
        lanes = self.project_to_pixels(paths.positions * (1 - lane_offset / radius.clamp(min=0.1)))
        has_clump = canvas.draw_bernoulli(9 * step * clumpiness * paths.strength, shape)
        clump_flux = has_clump * (0.9 * canvas.draw_normal(shape)).exp()
        clump_pixels = pixels + canvas.draw_offset(shape) * self.narrow_sigma
        return [
            splat_points(pixels, weight * flux * (1 - broad_fraction) * self.narrow_sigma),
            splat_points(pixels, weight * flux * broad_fraction * self.broad_sigma),
            splat_points(lanes, weight * self.narrow_sigma * torch.exp(-radius)),
            splat_points(clump_pixels, clump_flux * flux * radius.clamp(max=0.7)),
        ]
