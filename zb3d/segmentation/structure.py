"""The network's estimates of a galaxy's global structure, which accompany a predicted map."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

lazy from scipy import special

from zb3d.geometry.disk_shape import DiskShape

__all__ = ["MIN_PROBABILITY", "StructureEstimate"]

#: The probability at which a feature is present.
MIN_PROBABILITY = 0.5
#: Fitted to EFIGI's held-out rows and simulations; the log odds of arms per unit of the network's
#: log odds and of the map's peak, and their intercept. The network underrates very smooth arms.
_LOGIT_GAIN, _PEAK_GAIN, _INTERCEPT = 0.71, 3.15, -1.65


@dataclass(frozen=True)
class StructureEstimate:
    """The calibrated output of the parameter head. Errors are standard deviations."""

    #: The probabilities that the galaxy has arms, a bar and a ring.
    arm_probability: float
    bar_probability: float
    ring_probability: float
    #: The probabilities of 1, 2, ... arms, given that there are arms. They sum to 1.
    arm_count_probabilities: tuple[float, ...]
    #: The mean pitch angle in degrees, given that there are arms, in the plane of `disk_shape`.
    pitch_angle: float
    pitch_angle_error: float
    #: The bar's projected half-length in arcsec (or pixels), given that there is a bar.
    bar_radius: float
    bar_radius_error: float
    #: The fields of `disk_shape`.
    axis_ratio: float
    position_angle: float
    shape_error: float

    @property
    def disk_shape(self) -> DiskShape:
        """The shape of the outer disk."""
        return DiskShape(self.axis_ratio, self.position_angle, self.shape_error)

    def compute_arm_probability(self, peak: float) -> float:
        """Return the probability of arms, given also the ``peak`` of the arm map."""
        log_odds = _LOGIT_GAIN * special.logit(self.arm_probability) + _PEAK_GAIN * peak
        return float(special.expit(log_odds + _INTERCEPT))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Parse the result of `to_dict`."""
        if set(values) != (names := {field.name for field in fields(cls)}):
            raise ValueError(f"structure must have the keys {sorted(names)}, got {sorted(values)}")
        counts = tuple(map(float, values["arm_count_probabilities"]))
        scalars = {k: float(v) for k, v in values.items() if k != "arm_count_probabilities"}
        if not all(map(math.isfinite, (*counts, *scalars.values()))):
            raise ValueError(f"structure estimates must be finite, got {dict(values)}")
        return cls(arm_count_probabilities=counts, **scalars)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as the JSON types that ``meta["structure"]`` stores."""
        return vars(self) | {"arm_count_probabilities": list(self.arm_count_probabilities)}
