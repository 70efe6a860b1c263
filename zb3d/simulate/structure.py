"""Arms, rings and bars in the disk plane. Lengths are in disk scale lengths."""

import math
from typing import NamedTuple

import numpy as np

from zb3d.simulate.parameters import Truth

__all__ = ["Pattern", "Structure"]

#: Arms are tabulated at this many radii per scale length, out to 8 scale lengths.
SAMPLING_RATE = 150
RADII = np.arange(1, 8 * SAMPLING_RATE + 1, dtype=np.float32) / SAMPLING_RATE
#: The radii, in scale lengths, at which arms start to fade, and beyond which they are zero.
MAX_ARM_RADIUS, MAX_RADIUS = 4.8, 6.5
#: The peak vote fraction, and the fraction of that peak below which a pixel has no votes.
PEAK_VOTES, MIN_VOTES = 0.85, 0.04
#: The vote fraction of a ring in an arm map, relative to that of an arm.
RING_AS_ARM_VOTES = 0.7


class _Arm(NamedTuple):
    """An arm, tabulated at `RADII`."""

    azimuth: np.ndarray
    #: The perpendicular distance from the ridge per radian of azimuth.
    distance_per_radian: np.ndarray
    envelope: np.ndarray
    brightness: np.ndarray


class Pattern(NamedTuple):
    """Images of the structure, from 0 to about 1. ``arms`` includes rings."""

    arms: np.ndarray
    dust_lanes: np.ndarray
    spiral_votes: np.ndarray
    ring_votes: np.ndarray
    bar: np.ndarray
    bar_votes: np.ndarray


def _sample_smooth_noise(rng: np.random.Generator, frequency: float) -> np.ndarray:
    """Return a smooth random function of `RADII`, with unit variance."""
    phases = rng.uniform(0.4, 1.6, (3, 1)) * frequency * np.log(RADII) + rng.uniform(0, 7, (3, 1))
    return np.sin(phases).sum(axis=0) * math.sqrt(2 / 3)


def _smooth_step(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x)


def _evaluate_gaussian(offset: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (offset / sigma) ** 2)


class Structure:
    """One random realization of a galaxy's arms, which can be evaluated on any grid."""

    def __init__(self, truth: Truth, rng: np.random.Generator) -> None:
        self._truth, self._rng, irregularity = truth, rng, truth.irregularity
        self._bar_radius = truth.bar_length / 2 / truth.scale_length
        self._ring_radius = truth.ring_radius / truth.scale_length
        self._arm_width = rng.uniform(0.1, 0.2)
        self._arms: list[_Arm] = []
        start = max(self._bar_radius, self._ring_radius) or rng.uniform(0.35, 0.8)
        end = max(rng.uniform(3.2, MAX_ARM_RADIUS), start + 1.5)
        if truth.flocculent and truth.n_arms:
            for _ in range(rng.integers(7, 14)):
                inner = rng.uniform(start, 0.6 * end + 0.4 * start)
                outer = inner * rng.uniform(1.4, 2.1)
                self._add_arm(inner, outer, rng.uniform(0, 2 * np.pi), rng.uniform(0.6, 1))
            return
        for index in range(truth.n_arms):
            phase = 2 * np.pi * (index + irregularity * rng.normal(0, 0.06)) / truth.n_arms
            outer = end * (1 - irregularity * rng.uniform(0, 0.3))
            weight = 1 - irregularity * rng.uniform(0, 0.35)
            self._add_arm(start, outer, math.radians(truth.bar_angle) + phase, weight)
            if rng.random() < 0.45 * irregularity:
                fork = rng.uniform(start + 0.3, max(0.7 * outer, start + 0.4))
                azimuth = float(np.interp(fork, RADII, self._arms[-1].azimuth))
                outer = fork * rng.uniform(1.3, 1.9)
                self._add_arm(fork, outer, azimuth, 0.6, pitch_factor=rng.choice([0.6, 1.7]))

    def _add_arm(
        self, inner: float, outer: float, azimuth: float, weight: float, pitch_factor: float = 1
    ) -> None:
        """Add an arm that starts at (``inner``, ``azimuth``) and ends at radius ``outer``."""
        truth, rng, irregularity = self._truth, self._rng, self._truth.irregularity
        log_radius = np.log(RADII / inner)
        perturbation = rng.normal(0, 0.12) + rng.normal(0.1, 0.2) * (log_radius - 0.7)
        cot_pitch = np.exp(irregularity * perturbation)
        cot_pitch /= math.tan(math.radians(truth.pitch_angle)) * pitch_factor
        phase = np.cumsum(cot_pitch * np.gradient(log_radius))
        phase = phase + irregularity * 0.05 * _sample_smooth_noise(rng, 6)
        phase -= np.interp(inner, RADII, phase)
        taper = _smooth_step(np.log(min(outer, MAX_ARM_RADIUS) / RADII) / 0.1)
        arm = _Arm(
            azimuth=azimuth + (phase if truth.winding == "Z" else -phase),
            distance_per_radian=RADII / np.sqrt(1 + cot_pitch**2),
            envelope=_smooth_step((log_radius + 0.06) / 0.07) * taper * weight,
            brightness=np.exp(irregularity * 0.25 * _sample_smooth_noise(rng, 9)),
        )
        self._arms.append(_Arm(*(column.astype(np.float32) for column in arm)))

    def render_pattern(self, major: np.ndarray, minor: np.ndarray) -> Pattern:
        """Evaluate the structure at disk-plane coordinates."""
        planes = np.zeros((len(Pattern._fields), *major.shape), np.float32)
        inside = np.hypot(major, minor) < MAX_RADIUS
        layers = self._render_arms(major[inside], minor[inside])
        if self._bar_radius:
            layers += self._render_bar(major[inside], minor[inside])
        for plane, layer in zip(planes, layers, strict=False):
            plane[inside] = layer
        return Pattern(*planes)

    def _render_arms(self, major: np.ndarray, minor: np.ndarray) -> list[np.ndarray]:
        """Return the brightness of the arms and rings, the dust lanes, and both vote fractions."""
        radius, azimuth = np.hypot(major, minor), np.arctan2(minor, major)
        index = (radius * SAMPLING_RATE).astype(np.intp)
        width = self._arm_width * (0.6 + 0.3 * radius)
        vote_width = 0.13 + 0.045 * radius + 0.3 * width
        inward_sign = 1 if self._truth.winding == "Z" else -1
        flux, dust, votes, ring_votes = np.zeros((4, radius.size), np.float32)
        for arm in self._arms:
            envelope, scale = arm.envelope[index], arm.distance_per_radian[index]
            cycles = (azimuth - arm.azimuth[index]) / np.float32(2 * np.pi)
            offset = (cycles - np.rint(cycles)) * np.float32(2 * np.pi) * scale
            max_width = 1.1 * scale  # A tight arm must not overlap its next revolution.
            ridge = _evaluate_gaussian(offset, np.minimum(width, max_width))
            flux = np.maximum(flux, envelope * arm.brightness[index] * ridge)
            dust += envelope * np.exp(-2 * (offset * inward_sign / width - 1.2) ** 2)
            ridge = _evaluate_gaussian(offset, np.minimum(vote_width, max_width))
            votes = np.maximum(votes, envelope * ridge)
        for offset in self._compute_ring_offsets(radius, azimuth):
            flux = np.maximum(flux, _evaluate_gaussian(offset, width))
            ring_votes = np.maximum(ring_votes, _evaluate_gaussian(offset, vote_width))
        if not self._truth.ring_map:
            votes, ring_votes = np.maximum(votes, RING_AS_ARM_VOTES * ring_votes), 0 * ring_votes
        vote_planes = [PEAK_VOTES * plane * (plane > MIN_VOTES) for plane in (votes, ring_votes)]
        return [flux, np.minimum(dust, 1), *vote_planes]

    def _compute_ring_offsets(self, radius: np.ndarray, azimuth: np.ndarray) -> list[np.ndarray]:
        """Return the radial distance from the ridge of each ring."""
        truth, offsets = self._truth, []
        if self._ring_radius:
            sine = np.sin(azimuth - math.radians(truth.bar_angle))
            stretch = np.sqrt(1 + (truth.ring_axis_ratio**-2 - 1) * sine**2)
            offsets.append(radius - self._ring_radius / stretch)
        if truth.outer_ring_radius:
            offsets.append(radius - truth.outer_ring_radius / truth.scale_length)
        return offsets

    def _render_bar(self, major: np.ndarray, minor: np.ndarray) -> list[np.ndarray]:
        """Return the brightness and the vote fractions of a boxy bar."""
        angle = math.radians(self._truth.bar_angle)
        x = np.abs(major * math.cos(angle) + minor * math.sin(angle)) / self._bar_radius
        y = np.abs(minor * math.cos(angle) - major * math.sin(angle)) / self._bar_radius
        radius = np.cbrt(x**3 + (y / self._truth.bar_axis_ratio) ** 3)
        flux = _smooth_step((1 - radius) / 0.15) * np.exp(-0.6 * radius - 14 * y**2)
        votes = _smooth_step((1 - radius) / 0.2)
        return [flux, PEAK_VOTES * votes * (votes > MIN_VOTES)]
