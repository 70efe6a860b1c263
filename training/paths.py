"""The ridge lines of simulated arms, branches, spurs and rings, in units of the disk radius."""

import math
from typing import NamedTuple, Self

import torch
from canvas import Canvas, smooth_step, to_phasor
from torch import Tensor

#: The cumulative distribution of the arm count, from one to five arms.
ARM_COUNT_CDF = (0.03, 0.55, 0.75, 0.89, 0.95)
MAX_ARMS, MAX_BRANCHES, MAX_SPURS = len(ARM_COUNT_CDF) + 1, 8, 64
#: The number of points on an arm or ring, on a branch, and on a spur.
ARM_POINTS, BRANCH_POINTS, SPUR_POINTS = 384, 128, 32


class Paths(NamedTuple):
    """Curves of one kind, with positions and strengths shaped (galaxy, curve, point)."""

    positions: Tensor
    strength: Tensor
    #: The maximum vote fraction of such a curve.
    max_label: float
    #: The number of points over which the S/N is averaged along a curve.
    smoothing_window: int

    def apply_mask(self, galaxy_mask: Tensor) -> Self:
        return self._replace(strength=self.strength * galaxy_mask)


class Pattern:
    """The spiral pattern of each galaxy, which starts at ``inner_radius`` on the bar's axis."""

    def __init__(
        self, canvas: Canvas, inner_radius: Tensor, bar_angle: Tensor, is_barred: Tensor
    ) -> None:
        self.canvas, self.inner_radius = canvas, inner_radius
        self.bar_angle, self.is_barred = bar_angle, is_barred
        self.winding_sign = 2 * canvas.draw_bernoulli(0.5) - 1
        self.pitch = torch.deg2rad(canvas.draw_log_uniform(7, 40))
        cdf = inner_radius.new_tensor(ARM_COUNT_CDF)
        self.arm_count = 1 + (canvas.draw_uniform() > cdf).sum(-1, keepdim=True)
        #: A flocculent spiral has weak, broken arms and strong spurs.
        self.is_flocculent = canvas.draw_bernoulli(0.1 + 0.2 * (self.arm_count > 2))

    def _integrate_pitch(self, start: Tensor, pitch: Tensor, length: Tensor) -> Tensor:
        """Return curves with these pitch angles, in equal steps of (ln radius, azimuth)."""
        step = length / pitch.shape[-1]
        log_radius, azimuth = (pitch.sin() * step).cumsum(-1), (pitch.cos() * step).cumsum(-1)
        return start * torch.exp(torch.complex(log_radius, self.winding_sign * azimuth))

    def _draw_arm_pitch(self, asymmetry: Tensor) -> Tensor:
        """Return the pitch angle at each point of each arm."""
        canvas, shape, t = self.canvas, (MAX_ARMS, 1), self.canvas.build_ramp(ARM_POINTS)
        trend = (0.3 + 0.7 * canvas.draw_normal()) * (0.5 - t)
        pitch = self.pitch * (trend + 0.25 * asymmetry * canvas.draw_normal(shape)).exp()
        pitch = pitch + 0.06 * canvas.draw_splines(1, ARM_POINTS, 5)
        pitch = pitch + 0.13 * asymmetry * canvas.draw_splines(MAX_ARMS, ARM_POINTS, 7)
        # 35% of the galaxies have a kink, at which the pitch angle of each arm changes abruptly.
        after_kink = torch.sigmoid(40 * (t - canvas.draw_uniform(0.25, 0.7, shape)))
        kink = canvas.draw_bernoulli(0.35) * (
            0.35 * canvas.draw_normal() + 0.3 * canvas.draw_normal(shape)
        )
        pitch = pitch * torch.exp(kink * (after_kink - 0.5))
        # In barred galaxies, some arms start along an inner ring, and some end as a pseudoring.
        starts_on_ring = self.is_barred * canvas.draw_bernoulli(0.4)
        pitch = pitch * (1 - starts_on_ring * (1 - smooth_step(t, 0.1, 0.45)))
        ends_on_ring = self.is_barred * canvas.draw_bernoulli(0.3)
        decrease = ends_on_ring * self.pitch * canvas.draw_uniform(0.8, 1.6)
        return pitch - decrease * smooth_step(t, 0.45, 1)

    def draw_arms(self) -> Paths:
        canvas, shape, t = self.canvas, (MAX_ARMS, 1), self.canvas.build_ramp(ARM_POINTS)
        index = torch.arange(MAX_ARMS, device=canvas.device)[:, None]
        is_multi_armed = self.arm_count > 2
        irregularity = canvas.draw_uniform() ** 1.5
        asymmetry = irregularity + 0.25 * is_multi_armed
        pitch = self._draw_arm_pitch(asymmetry)

        log_extent = (canvas.draw_uniform(0.75, 1.5) / self.inner_radius).log().clamp(min=0.5)
        length = (log_extent / self.pitch.sin()).clamp(max=8)
        length = length * torch.exp(0.25 * asymmetry * canvas.draw_normal(shape))
        log_offset = is_multi_armed * (index % 2) * canvas.draw_uniform(0, 0.7, shape)
        azimuth = self.bar_angle + math.tau * index / self.arm_count - 0.2 * self.winding_sign
        start = torch.exp(log_offset + 0.1 * asymmetry * canvas.draw_normal(shape))
        azimuth = azimuth + 0.3 * asymmetry * canvas.draw_normal(shape)
        start = self.inner_radius * start * to_phasor(azimuth)
        positions = self._integrate_pitch(start, pitch, length * (1 - 0.3 * log_offset))

        modulation = 0.12 + 0.35 * irregularity + 0.25 * self.is_flocculent
        modulation = modulation * canvas.draw_splines(MAX_ARMS, ARM_POINTS, 12)
        strength = torch.exp(0.35 * asymmetry * canvas.draw_normal(shape) + modulation)
        strength = (index < self.arm_count) * strength * (1 - 0.45 * self.is_flocculent)
        strength = strength * smooth_step(t, 0, 0.05) * smooth_step(1 - t, 0, 0.25)
        return Paths(positions, strength, max_label=1.0, smoothing_window=49)

    def draw_branches(self, arms: Paths) -> Paths:
        canvas, shape, t = self.canvas, (MAX_BRANCHES, 1), self.canvas.build_ramp(BRANCH_POINTS)
        parent_index = (canvas.draw_uniform(shape=shape) * self.arm_count).long()
        fork_index = parent_index * ARM_POINTS + canvas.draw_uniform(60, 300, shape).long()
        start = arms.positions.flatten(1).gather(1, fork_index[..., 0])[..., None]
        pitch = self.pitch + 0.08 + 0.25 * canvas.draw_normal(shape) * (1.4 - t)
        pitch = pitch + 0.1 * canvas.draw_splines(MAX_BRANCHES, BRANCH_POINTS, 4)
        is_present = canvas.draw_bernoulli(0.8 * canvas.draw_uniform() ** 2, shape)
        strength = is_present * canvas.draw_uniform(0.3, 0.9, shape)
        strength = strength * torch.exp(0.3 * canvas.draw_splines(MAX_BRANCHES, BRANCH_POINTS, 6))
        strength = strength * smooth_step(t, 0, 0.2) * smooth_step(1 - t, 0, 0.3)
        positions = self._integrate_pitch(start, pitch, canvas.draw_uniform(0.6, 2.2, shape))
        return Paths(positions, strength, max_label=0.85, smoothing_window=33)

    def draw_spurs(self) -> Paths:
        canvas, shape, t = self.canvas, (MAX_SPURS, 1), self.canvas.build_ramp(SPUR_POINTS)
        radius = self.inner_radius + (1.05 - self.inner_radius) * canvas.draw_uniform(shape=shape)
        start = radius * canvas.draw_phasor(shape)
        pitch = self.pitch + 0.1 + 0.2 * canvas.draw_normal(shape)
        pitch = pitch + 0.1 * canvas.draw_splines(MAX_SPURS, SPUR_POINTS, 3)
        amplitude = (canvas.draw_uniform() ** 2).maximum(0.8 * self.is_flocculent)
        is_present = canvas.draw_bernoulli(canvas.draw_uniform(0.2, 1), shape)
        strength = amplitude * is_present * canvas.draw_uniform(0.1, 0.9, shape)
        strength = strength * (4 * t * (1 - t)).sqrt()
        positions = self._integrate_pitch(start, pitch, canvas.draw_uniform(0.25, 1, shape))
        return Paths(positions, strength, max_label=0.3, smoothing_window=17)

    def draw_rings(self, has_rings: Tensor) -> Paths:
        """Return an inner ring where the arms start, and an outer ring at about twice that radius.

        Inner rings are elongated along the bar, and most outer rings across it. A pseudoring is
        two half turns of a spiral, joined at their ends.
        """
        canvas, shape = self.canvas, (2, 1)
        azimuth = canvas.build_ramp(ARM_POINTS, 0, math.tau)
        inner_radius = self.inner_radius * canvas.draw_uniform(0.95, 1.12)
        outer_radius = (inner_radius * canvas.draw_uniform(1.7, 2.5)).clamp(0.6, 1.15)
        sawtooth = -((2 * azimuth).sin() + (4 * azimuth).sin() / 3) / math.pi
        winding = canvas.draw_bernoulli(0.35, shape) * canvas.draw_uniform(0, 0.25, shape)
        distortion = winding * self.winding_sign * sawtooth
        wobble = (azimuth + canvas.draw_angle(shape)).cos() + (
            3 * azimuth + canvas.draw_angle(shape)
        ).cos() / 2
        distortion = distortion + 0.03 * canvas.draw_normal(shape) * wobble
        radius = torch.cat([inner_radius, outer_radius], dim=1) * distortion.exp()
        flattening = canvas.draw_uniform(0, 0.3, shape) * (0.4 + 0.6 * self.is_barred)
        ellipse = azimuth.cos() + 1j * (1 - flattening) * azimuth.sin()
        angle = self.bar_angle + canvas.draw_bernoulli(0.6) * azimuth.new_tensor(
            [[0], [math.pi / 2]]
        )
        modulation = canvas.draw_uniform(0.1, 0.45) * canvas.draw_splines(2, ARM_POINTS, 8)
        strength = has_rings * canvas.draw_log_uniform(0.45, 1.8, shape) * modulation.exp()
        return Paths(
            radius * ellipse * to_phasor(angle), strength, max_label=1.0, smoothing_window=97
        )
