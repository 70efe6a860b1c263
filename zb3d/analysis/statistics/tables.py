"""The long-form result table: a row for each bin and region."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import QTable

from zb3d.analysis.statistics.averaging import Average
from zb3d.analysis.statistics.covariance import NoiseModel
from zb3d.analysis.statistics.estimators import PixelGroups
from zb3d.analysis.statistics.flux_fraction import FluxUsage, compute_flux_fraction
from zb3d.analysis.statistics.pixels import PixelSelection, build_provenance, collect_flags
from zb3d.analysis.statistics.results import ResultTable, convert_enums
from zb3d.exceptions import MeasurementError
from zb3d.segmentation.components import Membership, Region

__all__ = ["build_long_table", "tabulate_regions"]


def build_long_table(
    bins: Mapping[str, Any], regions: Sequence[str], columns: Mapping[str, Any], meta: dict
) -> QTable:
    """Flatten ``columns`` of shape (region, bin) into a table that is ordered by region."""
    bin_count = next(iter(columns.values())).shape[1]
    indices = np.tile(np.arange(bin_count), len(regions))
    flat_columns = {name: values[indices] for name, values in bins.items()}
    flat_columns["region"] = np.repeat(regions, bin_count)
    flat_columns |= {name: values.ravel() for name, values in columns.items()}
    return ResultTable(flat_columns, meta=convert_enums(meta))


def tabulate_regions(
    selection: PixelSelection,
    data: Any,
    average: Average,
    bin_index: np.ndarray,
    bins: Mapping[str, Any],
    *,
    regions: Sequence[str] | None,
    membership: str,
    **settings: Any,
) -> QTable:
    """Evaluate ``average`` for the valid pixels of each region, in the bins of ``bin_index``."""
    estimator, unit, valid, weights, average_settings = average
    usage = FluxUsage.from_map(data, selection, valid)
    if not (valid if usage is None else usage.valid).any():
        source = data.metadata.source or "the data"
        raise MeasurementError(f"{source}: every pixel in the radial range is missing or masked")
    regions = selection.list_regions(regions)
    bin_count = len(next(iter(bins.values())))
    shape = len(regions), bin_count
    value, error, scatter, purity, flux_fraction = np.full((5, *shape), np.nan)
    pixel_count, (independent_count, fraction_kept) = np.zeros(shape, int), np.zeros((2, *shape))
    noise, psf = NoiseModel(data, selection.geometry), data.psf
    has_purity = selection.masks is not None and psf is not None and bool(psf.value > 0)
    for row, region in enumerate(regions):
        members = selection.compute_membership(region, membership, psf)
        pixel_weights = members * valid if weights is None else members * valid * weights
        groups = PixelGroups(bin_index, bin_count, pixel_weights)
        value[row], pixel_count[row] = estimator.compute_values(groups), groups.count_pixels()
        member_groups = PixelGroups(bin_index, bin_count, members)
        fraction_kept[row] = pixel_count[row] / np.maximum(member_groups.count_pixels(), 1)
        if usage is not None:
            flux_fraction[row] = compute_flux_fraction(*map(member_groups.sum_values, usage.fluxes))
            value[row, flux_fraction[row] < usage.min_fraction] = np.nan
        if has_purity and pixel_count[row].any():
            split_center = membership != Membership.WHOLE or region == Region.INTERARM
            pixel_purity = selection.compute_membership(
                region, Membership.PSF, psf, split_center=split_center
            )
        for group in groups:
            cell = row, group.bin_index
            unit_variance = noise.compute_variance(group.weights, group.indices)
            independent_count[cell] = count = group.weights.sum() ** 2 / unit_variance
            if np.isfinite(value[cell]):
                errors = estimator.compute_errors(value[cell], group, noise, count)
                error[cell], scatter[cell] = errors
            if has_purity:
                purity[cell] = pixel_purity[group.indices] @ group.weights / group.weights.sum()
    columns = {"value": value * unit, "error": error * unit, "scatter": scatter * unit}
    columns |= {"n_pixels": pixel_count, "n_independent": independent_count}
    columns |= {"fraction_kept": fraction_kept, "purity": purity}
    flags = selection.build_flags(valid, data)
    if usage is not None:
        columns["flux_fraction"] = flux_fraction
        flags += collect_flags(low_flux_fraction=(flux_fraction < usage.min_fraction).any())
    origin = "propagated uncertainties" if estimator.has_uncertainty else "scatter between pixels"
    settings |= {"membership": membership, "errors": f"{origin}; {noise.format_description()}"}
    settings = average_settings | settings | {"flags": flags}
    meta = build_provenance(data, selection.masks, selection.disk, **settings)
    return build_long_table(bins, regions, columns, meta)
