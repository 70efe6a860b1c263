"""The distributions and fractions of ``zb3d figures``."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table

from zb3d.analysis.statistics.galaxy_selection import format_exclusions
from zb3d.cli.outputs import Outputs
from zb3d.formats.tables.catalog import Catalog
from zb3d.galaxy.methods.record import quote_text
from zb3d.survey import population
from zb3d.survey.catalog_columns import find_column
lazy from zb3d.plotting.population import plot_distributions, plot_fractions, plot_trends

#: The columns of which a batch has one if it measured arms, bars or rings.
MORPHOLOGY_COLUMNS = frozenset({"arms_n_arms", "bar_flags", "n_rings"})


def _group_galaxies(table: Table, args: Namespace) -> population.Groups | None:
    if args.against is None:
        if args.bins:
            raise ValueError("--bins requires --against")
        return None
    if MORPHOLOGY_COLUMNS.isdisjoint(table.colnames):
        raise ValueError(
            f"--against requires --measure arms, bar or rings, which {args.results} lacks"
        )
    column = find_column(table, args.against, args.catalog and Catalog(args.catalog))
    if column is None:
        sources = f"{args.results} or {args.catalog or 'a --catalog'}"
        raise ValueError(f"--against must be a column of {sources}, got {args.against!r}")
    bins: Any = args.bins
    if bins and len(bins) == 1 and bins[0].is_integer():
        bins = int(bins[0])
    return population.group_galaxies(column, bins)


def _add_quantities(
    outputs: Outputs, table: Table, groups: population.Groups | None, args: Namespace
) -> list[str]:
    if not (quantities := population.select_quantities(table, keep_flagged=args.keep_flagged)):
        return []
    histograms = population.tabulate_distributions(quantities, table.meta)
    outputs.add_table("distributions", histograms)
    outputs.add_figure("distributions", partial(plot_distributions, histograms))
    trends = population.tabulate_trends(quantities, groups, table.meta, args.seed)
    outputs.add_table("trends" if groups else "medians", trends)
    if groups is not None:
        is_grouped, points = groups.indices >= 0, {}
        for name, variable in quantities.items():
            is_plotted = is_grouped & (variable.values > 0)  # The means omit armless galaxies.
            points[name] = np.asarray(groups.column)[is_plotted], variable.values[is_plotted]
        outputs.add_figure("trends", partial(plot_trends, trends, points))
    counts = [
        f"{quote_text(name)} has {np.isfinite(variable.values).sum():,} galaxies"
        + _format_excluded(variable)
        for name, variable in quantities.items()
    ]
    return [
        f"Of the distributions, {'; '.join(counts)}.",
        "Each is summarized by its median with a bootstrap error, except that the number of arms "
        "is summarized by its mean over the galaxies that have arms."
        if "arms_n_arms" in quantities
        else "Each is summarized by its median with a bootstrap error.",
    ]


def _format_excluded(variable: population.Variable) -> str:
    return f" (excluded: {format_exclusions(variable.excluded)})" if variable.excluded else ""


def _add_fractions(
    outputs: Outputs, table: Table, groups: population.Groups | None, args: Namespace
) -> list[str]:
    if not (features := population.select_features(table, keep_flagged=args.keep_flagged)):
        return []
    fractions, sentences = population.tabulate_fractions(features, groups, table.meta), []
    outputs.add_table("fractions", fractions)
    outputs.add_figure("fractions", partial(plot_fractions, fractions))
    for name, variable in features.items():
        row = fractions[fractions["feature"] == name][0]
        text = f"{row['n_detected']:,} of {row['n_galaxies']:,} classified galaxies are {name}"
        if row["n_galaxies"]:
            text += f", or {row['fraction']:.3f} (68%: {row['lower']:.3f} to {row['upper']:.3f})"
        print(text := text + _format_excluded(variable))
        sentences.append(f"In the sample, {text}.")
    return [
        *sentences,
        "A fraction's interval is that of the beta distribution (Cameron 2011), and its "
        "denominator excludes the galaxies that could not be classified.",
    ]


def add_population_figures(outputs: Outputs, table: Table, args: Namespace) -> list[str]:
    """Add the figures and tables that the batch's columns allow. Return their methods."""
    groups = _group_galaxies(table, args)
    sentences = [
        *_add_quantities(outputs, table, groups, args),
        *_add_fractions(outputs, table, groups, args),
    ]
    if groups is not None and sentences:
        name, count = groups.column.name, np.count_nonzero(groups.indices < 0)
        sentences.append(
            f"Galaxies were divided into {len(groups.labels)} groups by {quote_text(name)}."
        )
        if count:
            print(f"{count:,} galaxies have no {name} within the bins")
            sentences.append(f"No group contains the {count:,} that have no value within the bins.")
    return sentences
