"""Target maps for simulated galaxies: an arm, a bar or a ring is labelled where it is detectable.

Labels are not widened or faded with radius, so the network learns to follow the image.
"""

import torch
from canvas import (
    compute_tangents,
    convolve_images,
    interpolate_images,
    smooth_step,
    splat_points,
    to_phasor,
)
from galaxies import SQRT_TAU, Galaxies
from paths import Paths
from torch import Tensor
from torch.nn import functional

#: The maximum vote fractions of the arm and the bar labels.
MAX_ARM_LABEL, MAX_BAR_LABEL = 0.92, 0.85


def render_labels(galaxies: Galaxies) -> Tensor:
    """Return the ridge (arm or ring), bar and ring maps, shaped (galaxy, 3, row, column)."""
    smoothed = convolve_images(galaxies.flux, galaxies.canvas.build_gaussian(galaxies.narrow_sigma))
    images = torch.asinh(0.5 * (galaxies.smooth_flux + smoothed))
    arms = _label_paths(galaxies, galaxies.spiral_paths, images)
    rings = _label_paths(galaxies, [galaxies.rings], images)
    return torch.stack([arms.maximum(rings), _label_bar(galaxies, images), rings], dim=1)


def _measure_ridge(images: Tensor, positions: Tensor, offset: Tensor) -> Tensor:
    """Return the value at ``positions`` minus the mean of those at plus and minus ``offset``."""
    left, right = (interpolate_images(images, positions + side) for side in (offset, -offset))
    return interpolate_images(images, positions) - (left + right) / 2


def _label_paths(galaxies: Galaxies, all_paths: list[Paths], images: Tensor) -> Tensor:
    """Rasterize each path with an amplitude that increases with the S/N of its ridge."""
    armless = torch.asinh(galaxies.armless_flux)
    arm_sigma = torch.lerp(galaxies.narrow_sigma, galaxies.broad_sigma, galaxies.broad_fraction)
    width = arm_sigma.hypot(galaxies.psf_sigma)
    label_sigma, axis_ratio = 0.42 * width + 0.018 * galaxies.radius, (1 + galaxies.axis_ratio) / 2
    labels = torch.zeros_like(images)
    for paths in all_paths:
        positions = galaxies.project_to_pixels(paths.positions)
        tangents = compute_tangents(positions)
        offset = 1j * tangents.sgn() * 1.9 * width * axis_ratio
        # Subtract the curvature of the disk itself: fully if positive, partly if negative.
        curvature = _measure_ridge(armless, positions, offset)
        ridge = _measure_ridge(images, positions, offset)
        ridge = ridge - curvature.clamp(min=0) - 0.3 * curvature.clamp(max=0)
        noise = 0.3 * galaxies.noise_level * galaxies.psf_sigma / width
        noise = noise / interpolate_images(images, positions).cosh()
        amplitude = _compute_label_amplitude(paths, ridge / (0.03**2 + noise**2).sqrt())
        amplitude = amplitude * smooth_step((positions - galaxies.center).abs() / width, 1, 2.6)
        weights = amplitude * tangents.abs() * SQRT_TAU * label_sigma * axis_ratio.sqrt()
        labels += splat_points(positions, weights)
    profile = galaxies.canvas.build_gaussian(label_sigma, galaxies.rotation, axis_ratio)
    labels = convolve_images(labels, profile).clamp(min=0)
    return MAX_ARM_LABEL * labels / (1 + labels**4) ** 0.25


def _compute_label_amplitude(paths: Paths, snr: Tensor) -> Tensor:
    """Return the vote fraction at each point, from the S/N averaged along the path."""
    window = paths.smoothing_window
    snr = functional.avg_pool1d(snr.clamp(-2, 6), window, 1, window // 2, count_include_pad=False)
    return paths.max_label * smooth_step(snr, -0.2, 3) * smooth_step(paths.strength, 0.02, 0.4)


def _label_bar(galaxies: Galaxies, images: Tensor) -> Tensor:
    """Rasterize a resolved bar with an amplitude that increases with its azimuthal contrast."""
    end = galaxies.bar_radius * to_phasor(galaxies.bar_angle)
    half_axis = galaxies.canvas.build_ramp(8, 0.45, 0.85) * end
    axis = torch.cat([half_axis, -half_axis], 1)
    major_mean, minor_mean = (
        interpolate_images(images, galaxies.project_to_pixels(points)).mean((1, 2), keepdim=True)
        for points in (axis, 1j * axis)
    )
    contrast = smooth_step(major_mean - minor_mean, 0.04, 0.45)
    projected_radius = (galaxies.project_to_pixels(end) - galaxies.center).abs()
    is_resolved = smooth_step(projected_radius / galaxies.psf_sigma, 2, 4.5)
    scale = galaxies.bar_radius * galaxies.radius * galaxies.thick_ratio
    half_width = (0.8 * galaxies.bar_ratio).clamp(min=0.22) + 0.4 * galaxies.psf_sigma / scale
    x = galaxies.bar_positions.real
    y = galaxies.bar_positions.imag * galaxies.axis_ratio / galaxies.thick_ratio / half_width
    box = torch.sigmoid(7 * (1 - (x.abs() ** 3 + y.abs() ** 3) ** (1 / 3)))
    return MAX_BAR_LABEL * galaxies.is_barred * is_resolved * contrast * box
