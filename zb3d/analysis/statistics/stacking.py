"""Medians over galaxies, with bootstrap errors."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from astropy import units as u
from astropy.table import QTable, Table

from zb3d._version import __version__
from zb3d.analysis.statistics.estimators import ONE_SIGMA_PERCENTILES
from zb3d.analysis.statistics.galaxy_selection import format_exclusions, select_profiles
from zb3d.analysis.statistics.tables import build_long_table

__all__ = [
    "ABSCISSAS",
    "DIFFERENCES",
    "Seed",
    "bootstrap_medians",
    "stack_arrays",
    "stack_profiles",
]

type Seed = int | Sequence[int] | np.random.Generator | None

#: The columns that can be a profile's independent variable.
ABSCISSAS = ("azimuth", "wavelength", "offset", "radius")
#: The regions that a stack adds, each a difference within one galaxy.
DIFFERENCES = ("arm-all", "arm-interarm", "bar-interarm", "ring-interarm", "center-interarm")
#: The ``meta`` keys that must be equal in all stacked tables.
_SETTINGS = ("quantity", "method", "statistic", "kind", "region", "membership", "radius_range")
#: Resamples are generated in chunks of this many counts, which bounds the memory.
_CHUNK_SIZE = 2**23
#: A resampled median's rank is within 3 sqrt(n) + 16 of n / 2: six standard deviations or more.
_RANK_FACTOR, _RANK_MARGIN = 3, 16
#: Bins are equal within this fraction of the largest edge, which allows for float32 rounding.
_BIN_TOLERANCE = 1e-6


@runtime_checkable
class ProfileResult(Protocol):
    """A result that contains a profile, as `zb3d.analysis.Contrast` does."""

    @property
    def profile(self) -> QTable: ...


def bootstrap_medians(values: np.ndarray, resample_count: int, rng: Any) -> np.ndarray:
    """Return each column's median, ignoring NaN, for resamples of the rows.

    Each column is sorted once. A resample is then a count for each row, and its median is where
    the cumulative count passes one half, which is always within a central window of ranks.
    """
    rng, (row_count, column_count) = np.random.default_rng(rng), values.shape
    # One product with these gives each resample's count below the window, and its total count.
    indicators = np.zeros((2, column_count, row_count), np.float32)
    windows = {}
    for column, data in enumerate(values.T):
        finite = np.flatnonzero(~np.isnan(data))  # NumPy sorts far faster without NaN.
        order = finite[np.argsort(data[finite])]
        half_width = _RANK_FACTOR * math.isqrt(order.size) + _RANK_MARGIN
        start = max(order.size // 2 - half_width, 0)
        indicators[0, column, order[:start]] = indicators[1, column, order] = 1
        if order.size:
            rows = order[start : order.size // 2 + half_width].copy()
            windows[column] = rows, data[rows].astype(float)
    medians = np.full((resample_count, column_count), np.nan)
    step = max(_CHUNK_SIZE // row_count, 1)
    for start in range(0, resample_count, step):
        chunk = medians[start : start + step]
        counts = np.empty((len(chunk), row_count), np.float32)
        for resample in counts:
            resample[:] = np.bincount(rng.integers(row_count, size=row_count), minlength=row_count)
        sums = (indicators.reshape(-1, row_count) @ counts.T).astype(np.int32)
        counts_below, totals = sums.reshape(2, column_count, -1)
        counts_by_row = counts.astype(np.uint8).T.copy()  # Makes each row's counts contiguous.
        for column, (rows, sorted_values) in windows.items():
            cumulative = counts_by_row[rows].cumsum(axis=0, dtype=np.int32)
            ranks = np.array([totals[column] - 1, totals[column]]) // 2 - counts_below[column]
            indices = [(cumulative <= rank).sum(axis=0) for rank in ranks]
            low, high = sorted_values.take(indices, mode="clip")
            chunk[:, column] = np.where(totals[column], (low + high) / 2, np.nan)
    return medians


def _sort_rows(values: np.ndarray) -> None:
    """Sort rows in place by their contents, so that resamples do not depend on the input order."""
    # Two weighted sums identify a row, and are far faster than a lexicographic sort.
    keys, weights = np.zeros((2, len(values))), np.random.default_rng(0).random(values.shape[1:])
    for weight, column in zip(weights, values.T, strict=True):
        is_missing = np.isnan(column)
        keys[0] += weight * is_missing
        keys[1] += weight * np.where(is_missing, 0, column)
    order = np.lexsort(keys)
    for column in values.T:
        column[:] = column[order]


def stack_arrays(
    profiles: Mapping[str, np.ndarray],
    bins: Mapping[str, Any],
    unit: Any,
    meta: dict[str, Any],
    *,
    n_bootstrap: int = 1000,
    rng: Any = 0,
) -> QTable:
    """Stack arrays of shape (galaxy, bin), one for each region; see `stack_profiles`."""
    if n_bootstrap < 2:
        raise ValueError(f"n_bootstrap must be at least 2, got {n_bootstrap}")
    profiles = dict(profiles)
    for name in DIFFERENCES:
        feature, reference = name.split("-")
        if feature in profiles and reference in profiles:
            profiles[name] = profiles[feature] - profiles[reference]
    values = np.vstack([profile.T for profile in profiles.values()]).T
    values[np.isinf(values)] = np.nan
    _sort_rows(values)
    galaxy_count = np.count_nonzero(~np.isnan(values), axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Empty bins.
        median, low, high = np.nanpercentile(values, [50, *ONE_SIGMA_PERCENTILES], axis=0)
        error = np.nanstd(bootstrap_medians(values, n_bootstrap, rng), axis=0, ddof=1)
    # Every resample of a single galaxy is identical, so its error is undefined.
    error, scatter = np.where(galaxy_count > 1, [error, (high - low) / 2], np.nan)
    columns = {"value": median * unit, "error": error * unit, "scatter": scatter * unit}
    columns["n_galaxies"] = galaxy_count
    columns = {name: column.reshape(len(profiles), -1) for name, column in columns.items()}
    settings = {"zb3d_version": __version__, "n_galaxies": len(values), "n_bootstrap": n_bootstrap}
    if isinstance(rng, int | np.integer):
        settings["seed"] = int(rng)
    return build_long_table(bins, list(profiles), columns, meta | settings)


def stack_profiles(
    tables: Iterable[QTable | ProfileResult],
    *,
    column: str = "value",
    keep_flagged: bool = False,
    n_bootstrap: int = 1000,
    rng: Seed = 0,
) -> QTable:
    """Take the median of many galaxies' profiles, with errors from resampling the galaxies.

    Parameters
    ----------
    tables : iterable of `~astropy.table.QTable` or `zb3d.analysis.Contrast`
        One for each galaxy: radial, azimuthal or bar profiles, offsets, contrasts or spectra. They
        must be of one quantity, with the same settings, bins and regions. Radii in R50 or
        R90 make galaxies of different sizes comparable. Profiles of bars of different lengths are
        stacked against the offset over that length.
    column : str, optional
        The column to stack.
    keep_flagged : bool, optional
        Keep the tables that a flag invalidates, such as ``critical_quality`` or ``disk_blended``.
        By default they are excluded with a warning, and ``meta["excluded"]`` counts them by flag.
    n_bootstrap : int, optional
        The number of resamples.
    rng : int or `numpy.random.Generator`, optional
        The seed. The default gives the same errors every time.

    Returns
    -------
    table : `~astropy.table.QTable`
        For each region and bin: ``value``, the median of the ``n_galaxies`` that have a value;
        ``error``, the standard deviation of resampled medians; and ``scatter``, half of the
        range that contains 68% of the galaxies. The regions "arm-all", "arm-interarm",
        "bar-interarm", "ring-interarm" and "center-interarm" are differences taken within each
        galaxy. Use those to compare regions: arm bins are often empty, so separate medians
        describe different galaxies.

    Examples
    --------
    >>> import zb3d
    >>> galaxies = [zb3d.simulate.galaxy(rng=n) for n in range(5)]
    >>> stack = zb3d.stack_profiles(
    ...     zb3d.color_profile(g.cutout, g.segmentation.threshold(), g.disk) for g in galaxies
    ... )
    >>> int(stack[stack["region"] == "all"]["n_galaxies"].min())
    5
    """
    if isinstance(tables, Table | ProfileResult):
        raise TypeError(f"tables must be a list, one for each galaxy, got {type(tables).__name__}")
    selected, exclusions = select_profiles(
        (item.profile if isinstance(item, ProfileResult) else item for item in tables),
        keep_flagged=keep_flagged,
    )
    if not selected:
        received = format_exclusions(exclusions["excluded"]) or "none"
        raise ValueError(f"tables must contain at least one table to stack, got {received}")
    first = next(iter(selected.values()))
    meta = dict(first.meta)
    for index, table in selected.items():
        if missing := {column, "region"} - set(table.colnames):
            raise ValueError(f"table {index} needs column {min(missing)!r}, got {table.colnames}")
        if mismatch := _describe_mismatch(first, table, column):
            raise ValueError(f"table {index} differs from the first in {mismatch}")
        meta = {key: value for key, value in meta.items() if table.meta.get(key) == value}
    stacked, unit = _convert_to_smallest_unit([table[column] for table in selected.values()])
    regions = np.asarray(first["region"])
    profiles = {str(name): stacked[:, regions == name] for name in dict.fromkeys(regions)}
    is_normalized = len({table.meta.get("bar_length") for table in selected.values()}) > 1
    bins = _extract_bins(first, normalize=is_normalized)
    bins = {name: values[regions == regions[0]] for name, values in bins.items()}
    if is_normalized:
        meta["offset_unit"] = "bar length"
    meta.setdefault("name", first.meta.get("quantity", "value"))
    return stack_arrays(profiles, bins, unit, meta | exclusions, n_bootstrap=n_bootstrap, rng=rng)


def _convert_to_smallest_unit(columns: Sequence[Any]) -> tuple[np.ndarray, Any]:
    """Return an array with a row for each column, and its unit, which is independent of order."""
    units = [column.unit or u.one for column in columns]
    unit = min(set(units), key=lambda candidate: (candidate.to(units[0]), str(candidate)))
    rows = [
        native_unit.to(unit, np.ma.filled(getattr(column, "unmasked", column).value, np.nan))
        for native_unit, column in zip(units, columns, strict=True)
    ]
    return np.array(rows, float), unit


def _extract_bins(table: QTable, *, normalize: bool = True) -> dict[str, u.Quantity]:
    """Return the columns that define the bins, with ``normalize`` in units of any bar length."""
    # A single bin for each region is comparable between galaxies of any size.
    if len(table) == len(set(table["region"])):
        return {}
    bins = {
        name: u.Quantity(table[name])
        for name in table.colnames
        if name.removesuffix("_min").removesuffix("_max") in ABSCISSAS
    }
    if normalize and (bar_length := table.meta.get("bar_length")):
        return {name: values.value / bar_length * u.one for name, values in bins.items()}
    return bins


def _describe_mismatch(first: QTable, table: QTable, column: str) -> str | None:
    """Return the reason that two tables cannot be stacked, if there is one."""
    for key in _SETTINGS:
        if table.meta.get(key) != first.meta.get(key):
            return f"its {key}: expected {first.meta.get(key)!r}, got {table.meta.get(key)!r}"
    if ("weighted_by" in table.meta) != ("weighted_by" in first.meta):
        return "whether it is weighted"
    if not (table[column].unit or u.one).is_equivalent(first[column].unit or u.one):
        return f"its unit: expected '{first[column].unit}', got '{table[column].unit}'"
    expected, actual = _extract_bins(first), _extract_bins(table)
    if (
        np.array_equal(table["region"].data, first["region"].data)
        and list(expected) == list(actual)
        and (not expected or table.meta.get("radius_unit") == first.meta.get("radius_unit"))
        and all(
            values.unit.is_equivalent(actual[name].unit)
            and u.allclose(values, actual[name], 0, _BIN_TOLERANCE * abs(values).max())
            for name, values in expected.items()
        )
    ):
        return None
    return "its bins or regions; use the same settings for every galaxy, such as radius_unit='R90'"
