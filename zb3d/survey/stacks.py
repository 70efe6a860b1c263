"""Stacking a batch's galaxies."""

import re
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable, Table

from zb3d.analysis.comparison.colors import N_BINS, RADIUS_RANGE
from zb3d.analysis.spectroscopy.spectra import SPECTRUM_REGIONS
from zb3d.analysis.statistics.galaxy_selection import (
    N_ANNULI,
    PROFILE_REGIONS,
    Selection,
    format_exclusions,
    select_galaxies,
)
from zb3d.analysis.statistics.pixels import build_bin_columns
from zb3d.analysis.statistics.results import ColumnTable
from zb3d.analysis.statistics.stacking import Seed, stack_arrays
from zb3d.exceptions import MeasurementError
from zb3d.formats.tables.catalog import TableLike
from zb3d.survey.results import read_results

__all__ = ["stack_differences", "stack_maps", "stack_results", "stack_spectra"]

#: A batch stores values whose unit is incompatible with their column's in "NAME [unit]".
_UNIT_SUFFIX = r"(?: \[.*\])?"


class _Group(NamedTuple):
    """The rows whose values of one quantity are comparable."""

    #: Distinguishes the groups of a quantity, as in " [Jy]". It is empty if there is only one.
    label: str
    #: The unit suffix of the columns that hold the values.
    suffix: str
    mask: np.ndarray
    is_ratio: bool


def _list_prefixes(table: Table, ending: str) -> list[str]:
    """Return each NAME for which there is a column NAME + ``ending``, in any unit."""
    matches = (re.fullmatch(f"(.+){ending}{_UNIT_SUFFIX}", name) for name in table.colnames)
    return list(dict.fromkeys(match[1] for match in matches if match))


def _find_finite_rows(table: Table, name: str) -> dict[str, np.ndarray]:
    """Return a mask of the rows that have a finite value, for each unit suffix of a column."""
    return {
        column.removeprefix(name): np.isfinite(values := np.asarray(table[column], float)).any(
            axis=tuple(range(1, values.ndim))
        )
        for column in table.colnames
        if re.fullmatch(re.escape(name) + _UNIT_SUFFIX, column)
    }


def _group_rows(table: Table, name: str, mask: np.ndarray, kind_column: str = "") -> list[_Group]:
    """Split the rows in ``mask`` by the unit of column ``name``, and into ratios and others."""
    is_ratio = np.zeros(len(table), bool)
    if kind_column in table.colnames:
        is_ratio = np.asarray(table[kind_column], str) == "ratio"
    finite_rows, groups = _find_finite_rows(table, name), []
    for (suffix, is_finite), ratio in product(finite_rows.items(), (True, False)):
        if (rows := mask & is_finite & (is_ratio == ratio)).any():
            label = "ratio" if ratio else str(table[name + suffix].unit or "") or "dimensionless"
            groups.append(_Group(f" [{label}]", suffix, rows, ratio))
    if len(groups) > 1:
        return sorted(groups, key=lambda group: group.label)
    only = groups[0] if groups else _Group("", min(finite_rows), mask, bool(is_ratio.any()))
    return [only._replace(label="", mask=mask)]


def _build_empty_error(requirement: str, selection: Selection) -> MeasurementError:
    reasons = f" (excluded: {format_exclusions(selection.excluded)})" if selection.excluded else ""
    return MeasurementError(f"table has no galaxy with {requirement}{reasons}")


def stack_results(
    table: TableLike,
    *,
    method: str = "pixel",
    min_peak: float | None = None,
    keep_flagged: bool = False,
    n_bootstrap: int = 1000,
    rng: Seed = 0,
) -> QTable:
    """Stack the colour profiles of a batch's galaxies that have arms, as for the paper's Figure 9.

    Parameters
    ----------
    table : `~astropy.table.Table` or path
        From `read_results`, or the batch's output directory.
    method : {"pixel", "flux"}, optional
        As for `zb3d.color_profile`. The default is the paper's.
    min_peak : float, optional
        Exclude galaxies whose arm maps peak below this. By default, the batch's ``min_peak``.
    keep_flagged : bool, optional
        Keep the galaxies whose flags invalidate the quantity, such as ``center_offset``. By
        default they are excluded with a warning, and ``meta["excluded"]`` counts them by flag.
    n_bootstrap, rng : optional
        As for `zb3d.stack_profiles`.

    Returns
    -------
    stack : `~astropy.table.QTable`
        With the columns of `zb3d.stack_profiles`: the median colour in magnitudes of "arm" and of
        "all" pixels, in 25 bins from 0.2 to 1 R90. The region "arm-all" is their difference.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 4)  # any empty directory
    >>> _ = zb3d.survey.batch(tmp_path / "maps", tmp_path / "out", cutouts=tmp_path / "cutouts")
    >>> zb3d.survey.stack_results(tmp_path / "out").meta["n_galaxies"]
    4
    """
    table = table if isinstance(table, Table) else read_results(table)
    if method not in ("pixel", "flux"):
        raise ValueError(f"method must be 'pixel' or 'flux', got {method!r}")
    selection = select_galaxies(table, "spiral", min_peak=min_peak, keep_flagged=keep_flagged)
    mask, _, meta = selection
    if not mask.any() or f"all_{method}_profile" not in table.colnames:
        raise _build_empty_error("arms and a colour profile, which needs cutouts", selection)
    bins = _build_radius_bins(RADIUS_RANGE, N_BINS)
    profiles = {r: np.asarray(table[f"{r}_{method}_profile"])[mask] for r in ("arm", "all")}
    meta |= {"name": meta["color"], "method": method, "radius_unit": "R90"}
    return stack_arrays(profiles, bins, u.mag, meta, n_bootstrap=n_bootstrap, rng=rng)


def stack_maps(
    table: TableLike,
    *,
    min_peak: float | None = None,
    keep_flagged: bool = False,
    n_bootstrap: int = 1000,
    rng: Seed = 0,
) -> dict[str, QTable]:
    """Stack the radial profiles of each IFU or other map that a batch measured.

    Parameters
    ----------
    table : `~astropy.table.Table` or path
        From `read_results`, or the batch's output directory.
    min_peak, keep_flagged, n_bootstrap, rng : optional
        As for `stack_results`.

    Returns
    -------
    stacks : dict of `~astropy.table.QTable`
        With the columns of `zb3d.stack_profiles`. For a map named Halpha, "Halpha" has each
        region's profile and "Halpha_contrast" the arms' contrast at equal radius. Radii are in
        R90, or in 2.5 R50 for a galaxy without R90. Galaxies whose maps have incompatible units
        are stacked separately, under keys such as "Halpha [Jy]".
    """
    table = table if isinstance(table, Table) else read_results(table)
    radius_masks = (rows for r in ("r90", "r50") for rows in _find_finite_rows(table, r).values())
    has_radius = np.any([np.zeros(len(table), bool), *radius_masks], axis=0)
    select = partial(select_galaxies, table, min_peak=min_peak, keep_flagged=keep_flagged)
    stack = partial(
        stack_arrays, bins=_build_radius_bins((0, 1), N_ANNULI), n_bootstrap=n_bootstrap, rng=rng
    )
    stacks = {}
    for name in _list_prefixes(table, "_arm_contrast_profile"):
        mask, _, meta = select("spiral", "map")
        if not (mask := mask & has_radius).any():
            continue
        meta |= {"name": name.replace("_", " "), "radius_unit": "R90"}
        for label, suffix, rows, _ in _group_rows(table, f"{name}_all_profile", mask):
            columns = {r: table[f"{name}_{r}_profile{suffix}"] for r in PROFILE_REGIONS}
            profiles = {region: np.asarray(column)[rows] for region, column in columns.items()}
            stacks[name + label] = stack(profiles, unit=columns["all"].unit or u.one, meta=meta)
        contrast_name = f"{name}_arm_contrast_profile"
        for group in _group_rows(table, contrast_name, mask, f"{name}_comparison"):
            contrast = table[contrast_name + group.suffix]
            title = f"{meta['name']}, arm {'/' if group.is_ratio else '-'} interarm"
            stacks[f"{name}_contrast{group.label}"] = stack(
                {"arm": np.asarray(contrast)[group.mask]},
                unit=contrast.unit or u.one,
                meta=meta | {"name": title, "no_contrast": int(group.is_ratio)},
            )
    return stacks


def stack_spectra(
    table: TableLike,
    *,
    min_peak: float | None = None,
    keep_flagged: bool = False,
    n_bootstrap: int = 200,
    rng: Seed = 0,
) -> QTable:
    """Stack the region spectra of a batch that was run with ``cubes``.

    Each galaxy's spectra are divided by the median of its interarm spectrum, and shifted to the
    rest frame. A galaxy without a redshift is excluded, unless none has one.

    Parameters
    ----------
    table : `~astropy.table.Table` or path
        From `read_results`, or the batch's output directory.
    min_peak, keep_flagged, n_bootstrap, rng : optional
        As for `stack_results`.

    Returns
    -------
    table : `~astropy.table.QTable`
        With the columns of `zb3d.stack_profiles`, at the galaxies' median step in log wavelength.
    """
    table = table if isinstance(table, Table) else read_results(table)
    if "spectrum_wavelength" not in table.colnames:
        raise ValueError("table has no spectra; run `batch` with cubes")
    selection = select_galaxies(
        table, "spiral", "spectrum", min_peak=min_peak, keep_flagged=keep_flagged
    )
    table = _extract_spectra(table, selection.mask)
    table = table[(np.asarray(table["spectrum_interarm"]) > 0).any(axis=1)]
    if is_rest_frame := bool(np.isfinite(table["redshift"]).any()):
        table = table[np.isfinite(table["redshift"])]
    if not len(table):
        raise _build_empty_error("both arms and spectra", selection)
    unit = table["spectrum_wavelength"].unit
    exponent = 1 if unit.is_equivalent(u.m) else -1  # wavelength or frequency
    redshift_factor = (1 + np.nan_to_num(table["redshift"])[:, None]) ** exponent
    log_axes = np.log(np.asarray(table["spectrum_wavelength"]) / redshift_factor)
    step = np.median(np.abs(np.nanmedian(np.diff(log_axes), axis=1)))
    log_grid = np.arange(np.nanmin(log_axes), np.nanmax(log_axes) + step / 2, step)
    scales = np.abs(np.nanmedian(np.asarray(table["spectrum_interarm"]), axis=1))
    spectra = {
        name: np.empty((len(table), len(log_grid))) for name in _list_spectrum_regions(table)
    }
    for index, (log_axis, scale) in enumerate(zip(log_axes, scales, strict=True)):
        order = np.argsort(log_axis)[: np.isfinite(log_axis).sum()]
        for name, resampled in spectra.items():
            flux = table[f"spectrum_{name}"][index][order] / (scale or np.nan)
            resampled[index] = np.interp(log_grid, log_axis[order], flux, np.nan, np.nan)
    meta = dict(selection.meta, name="Flux over the interarm's median", rest_frame=is_rest_frame)
    bins = {"wavelength": np.exp(log_grid) * unit}
    return stack_arrays(spectra, bins, u.one, meta, n_bootstrap=n_bootstrap, rng=rng)


def _list_spectrum_regions(table: Table) -> list[str]:
    """Return the regions that have spectra. Not every batch has a center or rings."""
    return [
        region
        for region in SPECTRUM_REGIONS
        if region not in ("center", "ring")
        or any(rows.any() for rows in _find_finite_rows(table, f"spectrum_{region}").values())
    ]


def _extract_spectra(table: Table, mask: np.ndarray) -> Table:
    """Return the redshifts and spectra of the rows in ``mask``, which must have the same units."""
    redshift = table["redshift"] if "redshift" in table.colnames else np.full(len(table), np.nan)
    columns = {"redshift": redshift[mask]}
    for name in (f"spectrum_{key}" for key in ("wavelength", *_list_spectrum_regions(table))):
        groups = _group_rows(table, name, mask)
        if len(groups) > 1:
            units = " and".join(group.label for group in groups)
            raise MeasurementError(f"{name} must have one unit in all galaxies, got{units}")
        columns[name] = table[name + groups[0].suffix][mask]
    return Table(columns, copy=False)


def _build_radius_bins(limits: tuple[float, float], count: int) -> dict[str, u.Quantity]:
    return build_bin_columns("radius", np.linspace(*limits, count + 1) * u.one)


def stack_differences(
    table: TableLike,
    *,
    min_peak: float | None = None,
    keep_flagged: bool = False,
    n_bootstrap: int = 1000,
    rng: Seed = 0,
) -> Table:
    """Take the median over galaxies of each arm and bar difference or ratio at equal radius.

    Parameters
    ----------
    table : `~astropy.table.Table` or path
        From `read_results`, or the batch's output directory.
    min_peak, keep_flagged, n_bootstrap, rng : optional
        As for `stack_results`.

    Returns
    -------
    table : `~astropy.table.Table`
        For each such ``column`` of the batch, its ``value``, ``error``, ``scatter`` and
        ``n_galaxies`` as in `zb3d.stack_profiles`, and its ``unit``. Incompatible units have
        separate rows. ``meta["excluded"]`` counts each column's excluded galaxies by flag.
    """
    table = table if isinstance(table, Table) else read_results(table)
    select = partial(select_galaxies, table, min_peak=min_peak, keep_flagged=keep_flagged)
    rows, excluded = [], {}
    for feature, region in (("spiral", "arm"), ("bar", "bar")):
        color_column, ending = f"{region}_color_difference", f"_{region}_contrast_value"
        map_names = {color_column: ""} if color_column in table.colnames else {}
        map_names |= {prefix + ending: prefix for prefix in _list_prefixes(table, ending)}
        for name, map_name in map_names.items():
            quantity = "map" if map_name else "color"
            mask, excluded[name], _ = select(feature, quantity)
            if not mask.any():
                continue
            for group in _group_rows(table, name, mask, f"{map_name}_comparison"):
                column = table[name + group.suffix]
                values = {name + group.label: np.asarray(column, float)[group.mask, None]}
                (statistics,) = stack_arrays(values, {}, 1, {}, n_bootstrap=n_bootstrap, rng=rng)
                rows.append((*statistics, str(column.unit or "")))
    names = ("column", "value", "error", "scatter", "n_galaxies", "unit")
    meta = dict(table.meta) | {"excluded": excluded, "keep_flagged": bool(keep_flagged)}
    return ColumnTable(rows=rows or None, names=names, meta=meta)
