"""Agreement scores between two segmentation maps of one galaxy."""

import math
from typing import Any

import numpy as np
from astropy.table import QTable

from zb3d.analysis.statistics.pixels import build_provenance
from zb3d.analysis.statistics.results import ResultTable
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.scores import compute_overlap_scores
from zb3d.segmentation.threshold import CLASSES, MASK_CLASSES

__all__ = ["agreement"]


def agreement(first: SegmentationMap, second: SegmentationMap, **threshold: Any) -> QTable:
    """Compare two maps, such as a model's and the volunteers', where both have coverage.

    They are compared on the coarser of their grids.

    Parameters
    ----------
    first, second : `zb3d.SegmentationMap`
        The maps.
    **threshold
        As for `zb3d.SegmentationMap.threshold`. Each map is thresholded on its native grid.

    Returns
    -------
    table : `~astropy.table.QTable`
        For each class: ``mae`` and ``correlation`` of the probabilities, over the ``n_pixels``
        where either is non-zero; and ``iou`` and ``dice`` of the masks. NaN if ``n_pixels`` is 0.
        There is a row for rings if both have a ring map.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> table = zb3d.agreement(galaxy.segmentation, galaxy.true_map(galaxy.cutout.grid))
    >>> bool(table["dice"][0] > 0.9)
    True
    """
    grid = max(first.grid, second.grid, key=lambda grid: grid.scale)
    maps = first.reproject(grid), second.reproject(grid)
    masks = [segmentation.threshold(**threshold) for segmentation in maps]
    excluded, rows = masks[0].excluded | masks[1].excluded, []
    for name in CLASSES if first.ring is None or second.ring is None else MASK_CLASSES:
        x, y = (getattr(segmentation, name) for segmentation in maps)
        valid = np.isfinite(x + y) & (x + y > 0) & ~excluded
        x, y = x[valid].astype(float), y[valid].astype(float)
        has_variance = x.size > 1 and np.ptp(x) > 0 and np.ptp(y) > 0
        row = {"class": name, "mae": np.abs(x - y).mean() if x.size else math.nan}
        row["correlation"] = np.corrcoef(x, y)[0, 1] if has_variance else math.nan
        row |= compute_overlap_scores(*(getattr(mask, name)[valid] for mask in masks))
        rows.append(row | {"n_pixels": x.size})
    return ResultTable(rows=rows, meta=build_provenance(second, masks[0], None))
