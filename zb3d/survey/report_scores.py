"""The scores by which a report ranks galaxies for inspection."""

import math
from collections.abc import Iterable, Mapping

from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.flags import Flag

__all__ = ["SCORE_DESCRIPTIONS", "compute_inconsistency", "compute_uncertainty"]

SCORE_DESCRIPTIONS = frozendict(
    uncertainty="Largest relative error of the pitch angle, bar length, ring radii and axis ratio, "
    "or largest probability that the presence of arms or of a bar is misclassified",
    inconsistency="Number of flags for a disagreement between independent estimates, plus the "
    "difference between the pitch angles of the map and the network in units of 3 sigma",
)
_RELATIVE_ERROR_LABELS = frozendict(
    arms_pitch_angle="pitch angle",
    bar_length="bar length",
    inner_ring_radius="inner ring radius",
    outer_ring_radius="outer ring radius",
    axis_ratio="axis ratio",
)
_PROBABILITY_LABELS = frozendict(arms_probability="arms", bar_probability="a bar")
#: The flags that record a disagreement. The pitch angle's is counted by its significance instead.
_DISAGREEMENT_FLAGS = frozenset(
    {Flag.LIGHT_BULGE, Flag.LIGHT_SPIRAL, Flag.LIGHT_WEAK, Flag.LIGHT_ONLY, Flag.OFF_CENTER}
    | {Flag.AMBIGUOUS_WINDING, Flag.CENTER_OFFSET, Flag.BANDS_SHIFTED, Flag.KINEMATICS_MISALIGNED}
    | {f"disk_{Flag.SHAPE_MISMATCH}", "alignment_corrected"}
)
#: The significance of a disagreement that counts as much as one flag, in standard deviations.
_SIGMAS_PER_FLAG = 3


def compute_uncertainty(values: Mapping[str, float]) -> tuple[float, str]:
    """Return the uncertainty score of a row's numbers, and its cause. It is NaN without errors."""
    terms = []
    for name, label in _RELATIVE_ERROR_LABELS.items():
        if (value := values.get(name, math.nan)) > 0:
            error = values.get(f"{name}_error", math.nan) / value
            terms.append((error, f"{label} ± {error:.0%}"))
    for name, label in _PROBABILITY_LABELS.items():
        probability = values.get(name, math.nan)
        terms.append((0.5 - abs(probability - 0.5), f"probability of {label} {probability:.2f}"))
    return max((term for term in terms if math.isfinite(term[0])), default=(math.nan, ""))


def compute_inconsistency(flags: Iterable[str], arms: Arms | None) -> tuple[float, str]:
    """Return the inconsistency score of a galaxy, and its causes."""
    causes = sorted(set(flags) & _DISAGREEMENT_FLAGS)
    score = float(len(causes))
    if arms is not None:
        first, second = (arms.pitch_angles[source].value for source in ("map", "network"))
        error = math.hypot(*(arms.pitch_angle_errors[key].value for key in ("map", "network")))
        if error > 0 and math.isfinite(significance := abs(first - second) / error):
            score += significance / _SIGMAS_PER_FLAG
            causes.append(f"map {first:.0f}°, network {second:.0f}° ({significance:.1f}σ)")
    return score, ", ".join(causes)
