"""Any statistic as a function of the threshold."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import QTable, Table, hstack, vstack

from zb3d.analysis.statistics.pixels import build_provenance
from zb3d.analysis.statistics.results import Record, ResultTable, convert_enums
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.threshold import MIN_PEAK

__all__ = ["threshold_sweep"]

#: The default thresholds, which bracket the default percentile of 80.
_PERCENTILES = (30, 40, 50, 60, 70, 80, 90)


def threshold_sweep(
    seg: SegmentationMap,
    statistic: Callable[[Masks], Any],
    percentile: Sequence[float] | None = None,
    *,
    max_fraction: Sequence[float] | None = None,
    level: Sequence[float] | None = None,
    min_peak: float = MIN_PEAK,
) -> QTable:
    """Repeat a measurement at several thresholds, to show how the result depends on them.

    For no threshold, pass ``membership="soft"`` to `zb3d.radial_profile` and similar functions.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap`
        The map.
    statistic : callable
        Takes `zb3d.Masks`, and returns a number, a quantity, a mapping, a table, or a result
        such as that of `zb3d.arm_contrast`.
    percentile, max_fraction, level : list of float, optional
        The thresholds, as in `zb3d.SegmentationMap.threshold`. By default, percentiles 30 to 90.
    min_peak : float, optional
        As in `zb3d.SegmentationMap.threshold`.

    Returns
    -------
    table : `~astropy.table.QTable`
        The threshold, the ``spiral_level`` and ``bar_level`` it gave, and the result's rows.

    Examples
    --------
    >>> import zb3d
    >>> seg = zb3d.simulate.galaxy(rng=1).segmentation
    >>> table = zb3d.threshold_sweep(seg, lambda masks: masks.spiral.sum(), [30, 80])
    >>> table.colnames, bool(table["value"][0] > table["value"][1])
    (['percentile', 'spiral_level', 'bar_level', 'value'], True)
    """
    options = {"percentile": percentile, "max_fraction": max_fraction, "level": level}
    arguments = {name: values for name, values in options.items() if values is not None}
    name, thresholds = next(iter(arguments.items()), ("percentile", _PERCENTILES))
    if len(arguments) > 1 or not np.size(thresholds):
        raise ValueError(
            f"give values for one of percentile, max_fraction or level, got {arguments}"
        )
    tables = []
    for threshold in np.array(thresholds, ndmin=1).tolist():
        masks = seg.threshold(**{name: threshold}, min_peak=min_peak)
        result = _convert_to_table(statistic(masks))
        settings = {name: threshold} | {
            f"{key}_level": value for key, value in masks.levels.items()
        }
        tables.append(
            hstack([ResultTable(rows=[settings] * len(result)), ResultTable(result, meta={})])
        )
        tables[-1].meta.clear()
    table = vstack(tables)
    meta = {key: value for key, value in result.meta.items() if key not in ("threshold", "levels")}
    table.meta = build_provenance(None, seg, None) | convert_enums(meta)
    return table


def _convert_to_table(result: Any) -> Table:
    if isinstance(result, Record):
        return result.to_table()
    if isinstance(result, Table):
        return result
    return ResultTable(rows=[result if isinstance(result, Mapping) else {"value": result}])
