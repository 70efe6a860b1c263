"""Figures of a sample's morphology, from the tables of `zb3d.survey.population`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zb3d.plotting.style import (
    REGION_COLORS,
    format_galaxy_count,
    format_label,
    mark_simulated,
    prepare_axes,
    prepare_figure,
)

__all__ = ["plot_distributions", "plot_fractions", "plot_trends"]

_LABELS = frozendict(
    arms_pitch_angle="Pitch angle",
    arms_n_arms="Number of arms",
    bar_deprojected_length="Deprojected bar length",
    bar_deprojected_length_kpc="Deprojected bar length",
    bar_strength="Bar strength",
)
_FEATURE_COLORS = frozendict(barred=REGION_COLORS["bar"], ringed=REGION_COLORS["ring"])
#: A positive abscissa is logarithmic above this ratio of its limits.
_MIN_LOG_RATIO = 50
#: A scatter plot with more points is rasterized, to keep vector files small.
_MAX_VECTOR_POINT_COUNT = 10_000
#: The separation of two features' points in one category, in units of the categories' spacing.
_FEATURE_OFFSET = 0.1


def _iterate_panels(table: Table, figure: Figure | None) -> Iterator[tuple[Axes, Table, str, str]]:
    """Yield new axes for each quantity, with its rows, its label and its colour."""
    names = list(dict.fromkeys(table["column"].tolist()))
    row_count, column_count = math.ceil(len(names) / 2), min(len(names), 2)
    figure = prepare_figure(figure, 0.6 + 4.7 * column_count, 0.6 + 3.3 * row_count)
    for number, name in enumerate(names, start=1):
        ax, rows = (
            figure.add_subplot(row_count, column_count, number),
            table[table["column"] == name],
        )
        mark_simulated(ax, table)
        color = REGION_COLORS["bar" if name.startswith("bar") else "arm"]
        yield ax, rows, format_label(_LABELS[name], u.Unit(rows["unit"][0])), color


def plot_distributions(table: Table, figure: Figure | None = None) -> None:
    """Draw the histogram of each quantity."""
    for ax, rows, label, color in _iterate_panels(table, figure):
        edges = np.append(rows["min"], rows["max"][-1])
        ax.stairs(rows["n_galaxies"], edges, fill=True, color=color, alpha=0.3)
        ax.stairs(rows["n_galaxies"], edges, color=color, linewidth=1.5)
        ax.set(xlabel=label, ylabel="Galaxies")
        ax.set_title(format_galaxy_count(rows["n_galaxies"].sum()), size=10)
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
        if rows["column"][0] == "arms_n_arms":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _is_categorical(rows: Table) -> bool:
    return not np.all(rows["x_max"] > rows["x_min"])


def _prepare_abscissa(ax: Axes, rows: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """Label the x axis by the groups in ``rows``, and return their positions and extents."""
    ax.set_xlabel(format_label(rows.meta["against"], rows["x_min"].unit))
    if _is_categorical(rows):
        positions = np.arange(len(rows))
        ax.set_xticks(positions, [format_label(label) for label in rows["group"]])
        ax.set_xlim(-0.5, len(rows) - 0.5)
        return positions, None
    low, median, high = (np.asarray(rows[name]) for name in ("x_min", "x_median", "x_max"))
    if 0 < _MIN_LOG_RATIO * low[0] < high[-1]:
        ax.set_xscale("log")
    return median, np.array([median - low, high - median])


def plot_trends(
    table: Table,
    points: Mapping[str, tuple[np.ndarray, np.ndarray]],
    figure: Figure | None = None,
) -> None:
    """Draw each quantity's median in each group, over the galaxies' (x, y) ``points``."""
    for ax, rows, label, color in _iterate_panels(table, figure):
        rows = rows[1:]  # The first row is the whole sample.
        x, extents = _prepare_abscissa(ax, rows)
        if extents is not None:
            point_x, point_y = points[rows["column"][0]]
            is_dense = len(point_x) > _MAX_VECTOR_POINT_COUNT
            size, alpha = (1, 0.1) if is_dense else (4, 0.5)
            ax.plot(point_x, point_y, ".", c="0.5", ms=size, alpha=alpha, rasterized=is_dense)
        limits = rows["percentile_16"], rows["percentile_84"]
        ax.vlines(x, *limits, color=color, alpha=0.25, linewidth=9, zorder=3, label="16% to 84%")
        statistic = f"{rows['statistic'][0]} ± 1σ"
        style: dict[str, Any] = {
            "fmt": "o",
            "color": color,
            "elinewidth": 1,
            "zorder": 4,
            "label": statistic,
        }
        ax.errorbar(x, rows["value"], rows["error"], extents, **style)
        ax.set_ylabel(label)
        ax.set_title(format_galaxy_count(rows["n_galaxies"].sum()), size=10, loc="left")
        ax.legend(fontsize=8, ncols=2, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.98))


def plot_fractions(table: Table, figure: Figure | None = None) -> None:
    """Draw the fractions of barred and ringed galaxies, in the sample or in each group."""
    ax, names = prepare_axes(figure), list(dict.fromkeys(table["feature"].tolist()))
    for index, name in enumerate(names):
        rows = table[table["feature"] == name]
        x, extents = np.array([index], float), None
        if "group" in table.colnames:
            x, extents = _prepare_abscissa(ax, rows := rows[1:])
            if extents is None:
                x = x + _FEATURE_OFFSET * (index - (len(names) - 1) / 2)
        else:
            ax.set(xticks=range(len(names)), xticklabels=names, xlim=(-0.5, len(names) - 0.5))
        errors = [rows["fraction"] - rows["lower"], rows["upper"] - rows["fraction"]]
        label = f"{name}: {rows['n_detected'].sum():,} of {rows['n_galaxies'].sum():,}"
        style: dict[str, Any] = {
            "fmt": "os"[index],
            "color": _FEATURE_COLORS[name],
            "elinewidth": 1,
        }
        ax.errorbar(x, rows["fraction"], errors, extents, label=label, **style)
    ax.set(ylabel="Fraction of galaxies, with 68% interval", ylim=(-0.03, 1.03))
    ax.legend()
    mark_simulated(ax, table)
