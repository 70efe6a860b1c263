"""The application of a visual bar classification to a galaxy's bar map and masks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.flags import Flag
from zb3d.galaxy.analyses import get_bar
from zb3d.galaxy.overrides import replace_planes
from zb3d.galaxy.state import GalaxyState
from zb3d.maps.disk import Disk
from zb3d.segmentation.threshold import MIN_PEAK, has_feature

__all__ = ["apply_bar_override"]


def apply_bar_override(state: GalaxyState, threshold: Mapping[str, Any]) -> GalaxyState:
    """Return a state whose bar map agrees with ``overrides.has_bar``, thresholded again.

    Without a bar, the map is zero. A bar that the map lacks is the ellipse measured in the image.
    """
    if (has_bar := state.overrides.has_bar) is None:
        return state
    plane, cache = state.segmentation.bar, dict(state._cache)
    if has_bar and has_feature(float(np.nan_to_num(plane).max()), max(state.min_peak, MIN_PEAK)):
        return state
    is_inside: Any = False
    if has_bar:
        bar = get_bar(state)
        if np.isnan(bar.length):
            bar = replace(bar, flags=(*bar.flags, str(Flag.UNMEASURABLE)))
        # The bar is measured before its ellipse is in the map, which would count as evidence.
        cache["bar"], is_inside = bar, _rasterize_bar(bar, state)
    plane = 0 * plane + is_inside  # NaN stays where the map has no coverage.
    masked_segmentation = replace_planes(state.masked_segmentation, bar=plane)
    corrected = replace(
        state,
        segmentation=replace_planes(state.segmentation, bar=plane),
        masked_segmentation=masked_segmentation,
        masks=masked_segmentation.threshold(**threshold).with_disk(state.disk),
    )
    corrected._cache.update(cache)
    return corrected


def _rasterize_bar(bar: Bar, state: GalaxyState) -> np.ndarray:
    """Return the pixels of the map in the bar's ellipse, which is empty if it is unmeasured."""
    grid, axis_ratio = state.segmentation.grid, float(bar.width / bar.length)
    if not (axis_ratio > 0 and np.isfinite(bar.position_angle)):
        return np.zeros(grid.shape, bool)
    ellipse = Disk.face_on(grid, state.disk.center_on(grid)).replace(
        axis_ratio=min(axis_ratio, 1), position_angle=bar.position_angle, r90=bar.length / 2
    )
    return ellipse.contains(grid)
