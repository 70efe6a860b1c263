"""The distributions of a sample's morphology, and its fractions of barred and ringed galaxies."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import Column, Table
from scipy import special

from zb3d.analysis.statistics.galaxy_selection import select_galaxies
from zb3d.analysis.statistics.results import ColumnTable
from zb3d.analysis.statistics.stacking import Seed, stack_arrays
from zb3d.flags import Flag

__all__ = [
    "Groups",
    "Variable",
    "group_galaxies",
    "select_features",
    "select_quantities",
    "tabulate_distributions",
    "tabulate_fractions",
    "tabulate_trends",
]

#: The probability below a one-sigma interval.
_TAIL_PROBABILITY = float(special.ndtr(-1))
#: Empirical; n galaxies get this factor times n^(1/3) bins, within these limits.
_HISTOGRAM_FACTOR, _HISTOGRAM_BIN_RANGE = 2.5, (4, 40)
_GROUP_FACTOR, _GROUP_COUNT_RANGE = 1.0, (1, 10)
#: A numeric column with at most this many distinct values has a group for each of them.
_MAX_DISCRETE_COUNT = 8
#: More groups than this cannot be labelled on an axis.
_MAX_GROUP_COUNT = 50
_UNMEASURED = "not_measured"
_ARM_COUNT = "arms_n_arms"


class Variable(NamedTuple):
    """One value for each galaxy of a table. It is NaN where a galaxy is excluded."""

    values: np.ndarray
    unit: Any
    #: The number of excluded galaxies by reason. Each is counted once, for its first reason.
    excluded: dict[str, int]


class Groups(NamedTuple):
    """A partition of the galaxies by the values of a column."""

    column: Column
    #: Each galaxy's group, or -1 if it has no value or is outside the bins.
    indices: np.ndarray
    labels: list[str]
    #: The lower and the upper limit of each group; NaN for text.
    limits: np.ndarray


def _find_flag(table: Table, column: str, flag: str) -> np.ndarray:
    return np.strings.find(" " + np.asarray(table[column], str) + " ", f" {flag} ") >= 0


def _find_unlabelled(table: Table, name: str) -> np.ndarray:
    """Return the Galaxy Zoo: 3D maps without a vote, whose volunteers were not asked for one."""
    models = np.asarray(table.columns.get("map_model", ""), str)
    return np.strings.startswith(models, "Galaxy Zoo: 3D") & (
        np.asarray(table[f"{name}_peak"]) == 0
    )


def _build_variable(
    table: Table, values: Any, failures: Mapping[str, np.ndarray], keep_flagged: bool
) -> Variable:
    # The center has no detection criterion, so only the flags that invalidate anything apply.
    is_valid, flagged, _ = select_galaxies(table, "center", "map", keep_flagged=keep_flagged)
    counts, numbers = Counter(flagged), np.asarray(values, float)
    for reason, has_failed in (*failures.items(), (_UNMEASURED, ~np.isfinite(numbers))):
        counts[str(reason)] += int(np.count_nonzero(is_valid & has_failed))
        is_valid = is_valid & ~has_failed
    unit = getattr(values, "unit", None) or u.one
    return Variable(np.where(is_valid, numbers, np.nan), unit, dict(+counts))


def _list_bar_failures(table: Table) -> dict[str, np.ndarray]:
    failures = {"bar_failed": _find_flag(table, "flags", "bar_failed")}
    is_unbarred = _find_flag(table, "bar_flags", Flag.NO_BAR)
    return failures | {"unlabelled": _find_unlabelled(table, "bar") & is_unbarred}


def select_features(table: Table, *, keep_flagged: bool = False) -> dict[str, Variable]:
    """Return 1 for each galaxy that is barred, or ringed, 0 if it is not, and NaN if unknown."""
    features = {}
    if "bar_flags" in table.colnames:
        is_barred = ~_find_flag(table, "bar_flags", Flag.NO_BAR)
        features["barred"] = is_barred, _list_bar_failures(table)
    if "n_rings" in table.colnames and np.isfinite(counts := np.asarray(table["n_rings"])).any():
        flag = f"rings_{Flag.UNMEASURABLE}"
        features["ringed"] = np.sign(counts), {flag: _find_flag(table, "flags", flag)}
    return {name: _build_variable(table, *entry, keep_flagged) for name, entry in features.items()}


def _select_length_column(table: Table) -> str:
    """Return the deprojected bar length: in kpc, unless a bar has no distance."""
    name = "bar_deprojected_length"
    has_kpc = np.isfinite(np.asarray(table.columns.get(f"{name}_kpc", math.nan)))
    return f"{name}_kpc" if has_kpc.any() and has_kpc[np.isfinite(table[name])].all() else name


def select_quantities(table: Table, *, keep_flagged: bool = False) -> dict[str, Variable]:
    """Return the valid pitch angles, arm counts, bar lengths and strengths, by column name."""
    failures: dict[str, dict[str, np.ndarray]] = {}
    if _ARM_COUNT in table.colnames:
        has_no_arms = _find_flag(table, "arms_flags", Flag.NO_ARMS)
        failures["arms_pitch_angle"] = {Flag.NO_ARMS: has_no_arms}
        # A count of zero is a measurement only if there are no arms, not if none could be traced.
        is_untraced = (np.asarray(table[_ARM_COUNT]) == 0) & ~has_no_arms
        failures[_ARM_COUNT] = {"untraced": is_untraced}
        failures[_ARM_COUNT]["unlabelled"] = _find_unlabelled(table, "spiral")
    if "bar_flags" in table.colnames:
        for name in (_select_length_column(table), "bar_strength"):
            failures[name] = {Flag.NO_BAR: _find_flag(table, "bar_flags", Flag.NO_BAR)}
            if (pixel_name := f"{name} [pix]") in table.colnames:
                failures[name]["length_in_pixels"] = np.isfinite(np.asarray(table[pixel_name]))
    variables = {
        name: _build_variable(table, table[name], reasons, keep_flagged)
        for name, reasons in failures.items()
        if name in table.colnames
    }
    return {name: entry for name, entry in variables.items() if np.isfinite(entry.values).any()}


def _count_bins(galaxy_count: int, factor: float, limits: tuple[int, int]) -> int:
    return int(np.clip(factor * math.cbrt(galaxy_count), *limits))


def _group_by_value(column: Column, values: np.ndarray, is_valid: np.ndarray) -> Groups:
    levels, inverse = np.unique(values[is_valid], return_inverse=True)
    if len(levels) > _MAX_GROUP_COUNT:
        raise ValueError(
            f"the text column {column.name!r} must have at most {_MAX_GROUP_COUNT} distinct "
            f"values, got {len(levels):,}"
        )
    indices = np.full(len(values), -1)
    indices[is_valid] = inverse
    if values.dtype.kind == "U":
        return Groups(column, indices, levels.tolist(), np.full((len(levels), 2), np.nan))
    return Groups(column, indices, [f"{x:g}" for x in levels], np.column_stack([levels, levels]))


def _compute_edges(values: np.ndarray, bins: int | Sequence[float] | None) -> np.ndarray:
    if bins is None:
        bins = _count_bins(len(values), _GROUP_FACTOR, _GROUP_COUNT_RANGE)
    if isinstance(bins, int | np.integer):
        if not 1 <= bins <= _MAX_GROUP_COUNT:
            raise ValueError(f"bins must be from 1 to {_MAX_GROUP_COUNT}, got {bins}")
        return np.unique(np.quantile(values, np.linspace(0, 1, bins + 1)))
    edges = np.asarray(bins, float)
    if edges.size < 2 or not (np.isfinite(edges).all() and np.all(np.diff(edges) > 0)):
        raise ValueError(f"bins must be a count, or finite increasing edges, got {edges.tolist()}")
    return edges


def group_galaxies(column: Column, bins: int | Sequence[float] | None = None) -> Groups:
    """Partition galaxies by ``column``. By default, bins are equally populated.

    A bin includes its lower edge, and the last also its upper edge. Text, and by default numbers
    with few distinct values, have a group for each value.
    """
    if column.ndim != 1:
        raise ValueError(f"column {column.name!r} must have one value per galaxy, got an array")
    if is_text := column.dtype.kind == "U":
        values = np.asarray(column)
    else:
        values = np.where(np.ma.getmaskarray(column), np.nan, np.asarray(column, float))
    if not (is_valid := values != "" if is_text else np.isfinite(values)).any():
        raise ValueError(f"column {column.name!r} has no value for any selected galaxy")
    levels = np.unique(values[is_valid])
    if is_text or (
        bins is None and len(levels) <= _MAX_DISCRETE_COUNT and np.all(levels == levels.round())
    ):
        return _group_by_value(column, values, is_valid)
    if len(edges := _compute_edges(values[is_valid], bins)) == 1:
        return _group_by_value(column, values, is_valid)
    indices = np.searchsorted(edges[1:-1], values, side="right")
    indices[~((values >= edges[0]) & (values <= edges[-1]))] = -1
    limits = np.column_stack([edges[:-1], edges[1:]])
    return Groups(column, indices, [f"{low:.4g} to {high:.4g}" for low, high in limits], limits)


def _list_subsets(values: np.ndarray, groups: Groups | None) -> list[tuple[dict, np.ndarray]]:
    """Return the descriptive cells and the valid values of the sample, and then of each group."""
    is_valid = np.isfinite(values)
    if groups is None:
        return [({}, values[is_valid])]
    cells = {"group": "all"} | dict.fromkeys(("x_min", "x_max", "x_median"), math.nan)
    subsets = [(cells, values[is_valid])]
    for index, (label, (low, high)) in enumerate(zip(groups.labels, groups.limits, strict=True)):
        members = is_valid & (groups.indices == index)
        has_median = members.any() and math.isfinite(low)
        median = np.median(np.asarray(groups.column, float)[members]) if has_median else math.nan
        cells = {"group": label, "x_min": low, "x_max": high, "x_median": median}
        subsets.append((cells, values[members]))
    return subsets


def _build_table(
    rows: list[dict], variables: Mapping[str, Variable], groups: Groups | None, meta: Mapping
) -> Table:
    table = ColumnTable(rows=rows, meta=dict(meta))
    table.meta["excluded"] = {name: variable.excluded for name, variable in variables.items()}
    if groups is not None:
        table.meta["against"] = str(groups.column.name)
        table.meta["n_ungrouped"] = int(np.count_nonzero(groups.indices < 0))
        for name in ("x_min", "x_max", "x_median"):
            table[name].unit = groups.column.unit
    return table


def tabulate_fractions(
    features: Mapping[str, Variable], groups: Groups | None, meta: Mapping[str, Any]
) -> Table:
    """Return each feature's fraction, with the 68% interval of its beta posterior.

    The prior is uniform (Cameron 2011). If all galaxies have the feature or none does, the interval
    is extended to the fraction.
    """
    rows = []
    for name, variable in features.items():
        for cells, values in _list_subsets(variable.values, groups):
            count, total = int(values.sum()), len(values)
            fraction = count / total if total else math.nan
            quantiles = [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]
            lower, upper = special.betaincinv(count + 1, total - count + 1, quantiles)
            cells |= {"n_detected": count, "n_galaxies": total, "fraction": fraction}
            cells |= {"lower": np.minimum(lower, fraction), "upper": np.maximum(upper, fraction)}
            rows.append({"feature": name} | cells)
    return _build_table(rows, features, groups, meta)


def tabulate_distributions(quantities: Mapping[str, Variable], meta: Mapping[str, Any]) -> Table:
    """Return each quantity's histogram."""
    rows = []
    for name, variable in quantities.items():
        values = variable.values[np.isfinite(variable.values)]
        bins: Any = _count_bins(len(values), _HISTOGRAM_FACTOR, _HISTOGRAM_BIN_RANGE)
        if name == _ARM_COUNT:
            bins = np.arange(values.max() + 2) - 0.5
        counts, edges = np.histogram(values, bins)
        rows += [
            {"column": name, "unit": str(variable.unit), "min": low, "max": high, "n_galaxies": n}
            for low, high, n in zip(edges[:-1], edges[1:], counts, strict=True)
        ]
    return _build_table(rows, quantities, None, meta)


def _summarize_values(values: np.ndarray, use_mean: bool, rng: Seed) -> dict[str, Any]:
    """Return the median and its bootstrap error, or the mean and its standard error."""
    value = error = lower = upper = math.nan
    if count := len(values):
        lower, upper = np.quantile(values, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
        value = np.mean(values) if use_mean else np.median(values)
    if count > 1 and use_mean:
        error = np.std(values, ddof=1) / math.sqrt(count)
    elif count > 1:
        error = stack_arrays({"": values[:, None]}, {}, 1, {}, rng=rng)["error"][0]
    cells = {"statistic": "mean" if use_mean else "median", "value": value, "error": error}
    return cells | {"percentile_16": lower, "percentile_84": upper, "n_galaxies": count}


def tabulate_trends(
    quantities: Mapping[str, Variable], groups: Groups | None, meta: Mapping[str, Any], rng: Seed
) -> Table:
    """Return each quantity's median, in the sample and in each group.

    For the number of arms it is the mean, over the galaxies that have arms.
    """
    quantities = dict(quantities)
    if counts := quantities.get(_ARM_COUNT):
        is_armless = counts.values == 0
        excluded = Counter(counts.excluded) + Counter(no_arms=int(is_armless.sum()))
        values = np.where(is_armless, np.nan, counts.values)
        quantities[_ARM_COUNT] = Variable(values, counts.unit, dict(excluded))
    rows = [
        {"column": name, "unit": str(variable.unit)}
        | cells
        | _summarize_values(values, name == _ARM_COUNT, rng)
        for name, variable in quantities.items()
        for cells, values in _list_subsets(variable.values, groups)
    ]
    return _build_table(rows, quantities, groups, meta)
