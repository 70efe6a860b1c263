"""Training examples from simulated galaxies, whose whole-galaxy targets are exact."""

import math

import torch
from camera import observe_fluxes
from canvas import Canvas, compute_tangents, crop_center, interpolate_images, smooth_step, to_phasor
from galaxies import Galaxies
from torch import Tensor
from torch.nn import functional
from visibility import render_labels

from examples import SIMULATED_MAPS, Examples, encode_presence
from zb3d.model.parameter_head import MAX_ARM_COUNT

#: A feature whose label peaks above these is of at least the first, or the second, presence level.
#: Below the last it is undetectable.
WEAK_PEAK, CLEAR_PEAK, UNDETECTABLE_PEAK = 0.45, 0.75, 0.08
#: An arm is counted if its visible length is at least this fraction of the longest one's.
MIN_ARM_LENGTH = 0.2
#: Arms resemble a ring if their pitch is below the first angle over the second azimuth, in radians.
CIRCULAR_PITCH, CIRCULAR_AZIMUTH = 0.07, 3.0


def draw_simulated(canvas: Canvas, backgrounds: Tensor | None) -> Examples:
    galaxies = Galaxies(canvas)
    psf_sigma, noise_level = galaxies.psf_sigma, galaxies.noise_level
    images = observe_fluxes(canvas, galaxies.flux, psf_sigma, noise_level, backgrounds)
    maps = render_labels(galaxies)
    arm_maps = maps[:, 0] - maps[:, 2]
    peaks = crop_center(torch.cat([arm_maps[:, None], maps[:, 1:]], dim=1)).amax(dim=(2, 3))
    min_class = 0.25 * (peaks > WEAK_PEAK) + 0.25 * (peaks > CLEAR_PEAK)
    has_arms, has_bar = (peaks[:, index, None] > WEAK_PEAK for index in (0, 1))
    has_disk = (galaxies.is_elliptical + galaxies.is_edge_on)[:, 0] == 0
    arm_count, pitch, resembles_ring = _measure_visible_arms(galaxies, arm_maps)
    max_class = (peaks > UNDETECTABLE_PEAK).float()
    max_class[:, 2] = max_class[:, 2].maximum(resembles_ring.float())
    examples = Examples.from_maps(images, maps, SIMULATED_MAPS)
    examples.map_weights[:, -1] = ~resembles_ring | (peaks[:, 2] > WEAK_PEAK)
    arm_counts = functional.one_hot(arm_count.clamp(min=1) - 1, MAX_ARM_COUNT).float()
    elongation = (-galaxies.axis_ratio.log() * galaxies.rotation**2).flatten()
    bar_end = galaxies.project_to_pixels(galaxies.bar_radius * to_phasor(galaxies.bar_angle))
    return examples._replace(
        presence=encode_presence(min_class, max_class),
        arm_count_probabilities=arm_counts.where(has_arms, math.nan),
        log_pitch=pitch.clamp(min=0.05).log()[:, None].where(has_arms, math.nan),
        elongation=torch.view_as_real(elongation).where(has_disk, math.nan),
        log_bar_radius=(bar_end - galaxies.center).abs().log()[:, 0].where(has_bar, math.nan),
        is_simulated=torch.ones_like(pitch),
    )


def _measure_visible_arms(galaxies: Galaxies, arm_maps: Tensor) -> tuple[Tensor, ...]:
    """Return the visible arms' number, their mean local pitch, and whether they resemble a ring."""
    arms = galaxies.spiral_paths[0]
    steps = compute_tangents(arms.positions)
    visibility = interpolate_images(arm_maps, galaxies.project_to_pixels(arms.positions))
    weights = visibility * smooth_step(arms.strength, 0.02, 0.4) * steps.abs()
    log_steps, lengths = steps / arms.positions, weights.sum(dim=2)
    local_pitch = torch.atan2(log_steps.real, log_steps.imag.abs())
    pitch = (local_pitch * weights).sum(dim=(1, 2)) / lengths.sum(dim=1).clamp(min=1e-6)
    circular_steps = (local_pitch.abs() < CIRCULAR_PITCH) * weights / arms.positions.abs()
    arm_count = (lengths > MIN_ARM_LENGTH * lengths.amax(dim=1, keepdim=True)).sum(dim=1)
    return arm_count, pitch, circular_steps.sum(dim=(1, 2)) > CIRCULAR_AZIMUTH
