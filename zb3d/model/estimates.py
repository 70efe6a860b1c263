"""Conversion of the parameter head's output to estimates on the sky."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from zb3d.geometry.disk_shape import DiskShape
from zb3d.model.parameter_head import Parameters
from zb3d.segmentation.structure import MIN_PROBABILITY, StructureEstimate

__all__ = ["MIN_RING_PROBABILITY", "build_structure_estimates", "separate_rings"]

#: From this probability of a ring to `MIN_PROBABILITY`, its ridges gradually leave the arm map.
MIN_RING_PROBABILITY = 0.3
#: A ring map with a lower peak is scaled as if it had this one, so that noise is not amplified.
_MIN_RING_PEAK = 0.1


def separate_rings(maps: Tensor, columns: Tensor) -> Tensor:
    """Return arm, bar and ring maps, given ridge maps, bar maps and the ridges' ring fractions.

    A ring map peaks at the probability that there is a ring, or is zero if a ring is improbable.
    """
    ridges, bars, fractions = maps.unbind(dim=1)
    probability = Parameters.from_columns(columns).presence_logits[:, 2].sigmoid().view(-1, 1, 1)
    rings, low, high = ridges * fractions, MIN_RING_PROBABILITY, MIN_PROBABILITY
    arms = ridges - rings * ((probability - low) / (high - low)).clamp(0, 1)
    rings = rings / rings.amax(dim=(1, 2), keepdim=True).clamp(min=_MIN_RING_PEAK)
    return torch.stack([arms, bars, rings * probability * (probability >= MIN_PROBABILITY)], dim=1)


def build_structure_estimates(
    columns: Tensor, jacobians: Iterable[np.ndarray]
) -> Iterator[StructureEstimate]:
    """Convert rows of `Parameters`. A Jacobian maps input pixels to (east, north) offsets."""
    parameters = Parameters.from_columns(columns.double())
    fields = (
        parameters.presence_logits.sigmoid(),
        parameters.arm_count_logits.softmax(dim=1),
        parameters.log_pitch.exp(),
        parameters.log_bar_radius.exp(),
        parameters.elongation,
    )
    rows = zip(*(field.tolist() for field in fields), strict=True)
    return map(_build_estimate, rows, jacobians, strict=True)


def _build_estimate(row: tuple[list[float], ...], jacobian: np.ndarray) -> StructureEstimate:
    (arm, bar, ring), counts, (pitch, pitch_error), (radius, radius_error), elongation = row
    radius *= math.sqrt(abs(np.linalg.det(jacobian)))
    real, imaginary, log_error = elongation
    # The network's row 0 is the top, and a grid's is the bottom.
    shape = DiskShape.from_pixels(complex(real, -imaginary), math.exp(log_error), jacobian)
    return StructureEstimate(
        arm_probability=arm,
        bar_probability=bar,
        ring_probability=ring,
        arm_count_probabilities=tuple(counts),
        pitch_angle=math.degrees(pitch),
        pitch_angle_error=math.degrees(pitch) * pitch_error,
        bar_radius=radius,
        bar_radius_error=radius * radius_error,
        axis_ratio=shape.axis_ratio,
        position_angle=shape.position_angle,
        shape_error=shape.error,
    )
