"""The regions of a galaxy, and the rules that assign pixels to them.

The `COMPONENTS` have masks, and the most probable one takes a pixel that is in several. The center
is an aperture of the disk. It takes its pixels from the arms and the interarm disk, and overlaps
the bar and rings: the 80th percentile of a bar map often lies entirely inside it.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from zb3d.flags import StringEnum
from zb3d.geometry.resampling import MIN_COVERAGE
from zb3d.maps.disk import Disk

__all__ = [
    "CENTER_RADIUS",
    "COMPONENTS",
    "FEATURES",
    "MAP_CLASSES",
    "ComponentPlanes",
    "Membership",
    "Region",
    "RegionArrays",
    "assign_pixels",
    "compute_region_weights",
    "get_center_radius",
    "parse_choice",
    "resolve_overlaps",
    "separate_center",
]

#: Empirical; the deprojected radius of the center, in units of R90. It holds most of the central
#: CO of M51, and leaves the ends of 19 bars in 20 outside.
CENTER_RADIUS = 0.15


class Region(StringEnum):
    """A set of pixels that an analysis can measure."""

    ARM = "arm"
    BAR = "bar"
    RING = "ring"
    CENTER = "center"
    INTERARM = "interarm"
    ALL = "all"
    NON_BAR = "non-bar"


class Membership(StringEnum):
    """A rule that assigns pixels to regions; see `zb3d.radial_profile`."""

    EXCLUSIVE = "exclusive"
    WHOLE = "whole"
    SOFT = "soft"
    PSF = "psf"


#: A boolean mask or a weight for each region other than "all".
type RegionArrays = dict[Region, np.ndarray]
#: The regions that have a mask. The later one wins a tie.
COMPONENTS = (Region.ARM, Region.RING, Region.BAR)
#: The regions that can be compared with the interarm disk.
FEATURES = (Region.ARM, Region.BAR, Region.RING, Region.CENTER)
#: The name of each component's probability map.
MAP_CLASSES = frozendict({Region.ARM: "spiral", Region.BAR: "bar", Region.RING: "ring"})


class ComponentPlanes(NamedTuple):
    """Area fractions or probabilities of the components. An absent ring has no entry."""

    masks: RegionArrays
    #: The full extents, which the interarm region excludes. They may be wider than the masks.
    footprints: RegionArrays

    @classmethod
    def from_named(cls, planes: dict[str, np.ndarray]) -> Self:
        """Sort planes that are named as a map's class, or as "whole_" and that class."""
        names = {region: name for region, name in MAP_CLASSES.items() if name in planes}
        return cls(
            {region: planes[name] for region, name in names.items()},
            {region: planes.get(f"whole_{name}", planes[name]) for region, name in names.items()},
        )


def get_center_radius(disk: Disk) -> float:
    """Return the center's deprojected radius in the disk's unit, or 0 if its size is unknown."""
    return CENTER_RADIUS * disk.edge if math.isfinite(disk.edge) else 0.0


def parse_choice[T: StringEnum](choices: type[T], value: str, parameter: str) -> T:
    """Return the member of ``choices`` that equals ``value``, the argument of ``parameter``."""
    if type(value) is choices:
        return value
    try:
        return choices(value)
    except ValueError:
        raise ValueError(f"{parameter} must be one of {list(choices)}, got {value!r}") from None


def assign_pixels(fractions: ComponentPlanes) -> RegionArrays:
    """Return the mask of each region but the center. Components may overlap."""
    masks = {region: fraction >= MIN_COVERAGE for region, fraction in fractions.masks.items()}
    is_covered = np.isfinite(fractions.masks[Region.ARM])
    if Region.RING not in masks:
        masks[Region.RING] = np.zeros(is_covered.shape, bool)
    footprints = (
        masks[region] if footprint is fractions.masks[region] else footprint >= MIN_COVERAGE
        for region, footprint in fractions.footprints.items()
    )
    # For booleans, a > b is a & ~b in one pass.
    masks[Region.INTERARM] = reduce(np.greater, footprints, is_covered)
    masks[Region.NON_BAR] = is_covered > masks[Region.BAR]
    return masks


def resolve_overlaps(
    masks: RegionArrays, load_probabilities: Callable[[], ComponentPlanes] | None
) -> RegionArrays:
    """Assign each pixel of several components to the most probable, or else to the last.

    ``load_probabilities`` is called only if masks overlap.
    """
    exclusive, probabilities = dict(masks), None
    non_empty = [region for region in COMPONENTS if masks[region].any()]
    for first, second in combinations(non_empty, 2):
        overlap = second_wins = masks[first] & masks[second]
        if not overlap.any():
            continue
        if load_probabilities is not None:
            probabilities = probabilities or load_probabilities().masks
            second_wins = overlap & (probabilities[second] >= probabilities[first])
        exclusive[first] = exclusive[first] & ~second_wins
        exclusive[second] = exclusive[second] & (second_wins | ~overlap)
    if exclusive[Region.BAR] is not masks[Region.BAR]:
        reassigned = masks[Region.BAR] & ~exclusive[Region.BAR]
        exclusive[Region.NON_BAR] = masks[Region.NON_BAR] | reassigned
    return exclusive


def compute_region_weights(planes: ComponentPlanes) -> RegionArrays:
    """Return each region's weights, from probabilities or from PSF-convolved area fractions."""
    weights = dict(planes.masks)
    weights.setdefault(Region.RING, np.zeros_like(weights[Region.ARM]))
    weights[Region.INTERARM] = 1 - reduce(np.add, planes.footprints.values())
    weights[Region.NON_BAR] = 1 - weights[Region.BAR]
    return {region: np.fmax(weight, 0) for region, weight in weights.items()}


def separate_center(regions: RegionArrays, center: np.ndarray) -> RegionArrays:
    """Add the center, and remove it from the arms and interarm. All are masks, or all weights."""
    outside = ~center if center.dtype == bool else 1 - center
    separated = {region: regions[region] * outside for region in (Region.ARM, Region.INTERARM)}
    coverage = regions[Region.BAR] + regions[Region.NON_BAR]
    return regions | separated | {Region.CENTER: center * coverage}
