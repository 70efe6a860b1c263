"""The combination of the arm map's pitch angle and arm count with the network's."""

import math

import numpy as np
from scipy import special

from zb3d.analysis.morphology.arms.orientation import PitchEstimate
from zb3d.maps.disk import Disk
from zb3d.segmentation.structure import StructureEstimate

__all__ = [
    "combine_arm_counts",
    "combine_pitch_angles",
    "compute_network_weight",
]

#: The weight of the network's pitch angle, relative to the map's, for the whole galaxy and its
#: native shape. Weighting by the network's error would rank EFIGI's held-out rows worse.
NETWORK_WEIGHT = 1.2
#: That weight falls as a Gaussian, of this sigma, in the distance between the elongations of the
#: network's disk and of the disk in use. Typical errors of a shape are under half of it.
ELONGATION_TOLERANCE = 0.2
#: It also falls as the square of the map's relative error below this, which is that of a typical
#: real galaxy, because the map alone is the better estimate for regular arms.
FULL_WEIGHT_ERROR = 0.15
#: The correlation between the two estimates' errors, since both derive from one image.
ERROR_CORRELATION = 0.5
#: The difference, in units of the joint error, above which "pitch_mismatch" is set.
MAX_TENSION = 3.0
#: Fitted to simulations; the log odds that an arm exists per unit of the map's evidence for it, the
#: map's least probability of any count, and the exponent of the network's probabilities.
EVIDENCE_GAIN, MIN_MAP_PROBABILITY, NETWORK_COUNT_EXPONENT = 0.45, 0.03, 0.8


def combine_arm_counts(evidence: np.ndarray, structure: StructureEstimate) -> np.ndarray:
    """Return the probabilities of 1, 2, ... arms, given the map's ``evidence`` for each arm."""
    from_network = np.array(structure.arm_count_probabilities)
    at_least = special.expit(EVIDENCE_GAIN * evidence[: len(from_network) - 1])
    from_map = -np.diff([1, *at_least, 0])
    product = (from_map + MIN_MAP_PROBABILITY) * from_network**NETWORK_COUNT_EXPONENT
    return product / product.sum()


def compute_network_weight(structure: StructureEstimate, disk: Disk) -> float:
    """Return the weight of the network's pitch angle, relative to the map's."""
    distance = abs(disk._get_shape().elongation - structure.disk_shape.elongation)
    return NETWORK_WEIGHT * math.exp(-0.5 * (distance / ELONGATION_TOLERANCE) ** 2)


def combine_pitch_angles(
    from_map: PitchEstimate, from_network: PitchEstimate, network_weight: float
) -> tuple[PitchEstimate, bool]:
    """Return the weighted mean, and whether the estimates differ by more than `MAX_TENSION`."""
    if not network_weight:
        return from_map, False
    difference = from_network.value - from_map.value
    joint_variance = from_map.error**2 + from_network.error**2 / network_weight
    weight = network_weight * min(from_map.error / from_map.value / FULL_WEIGHT_ERROR, 1) ** 2
    fraction = weight / (1 + weight)
    map_term, network_term = (1 - fraction) * from_map.error, fraction * from_network.error
    variance = map_term**2 + network_term**2 + 2 * ERROR_CORRELATION * map_term * network_term
    # The part of the difference that the errors do not explain is scatter between the estimates.
    variance += fraction * (1 - fraction) * max(difference**2 - joint_variance, 0)
    combined = PitchEstimate(from_map.value + fraction * difference, math.sqrt(variance))
    return combined, difference**2 > MAX_TENSION**2 * joint_variance
