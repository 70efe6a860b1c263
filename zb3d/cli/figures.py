"""``zb3d figures``: Figures 9 and 10, stacked maps and the morphology, from a batch's results."""

import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from zb3d import survey
from zb3d.analysis.statistics.galaxy_selection import (
    SelectionWarning,
    format_exclusions,
    format_incomplete_notice,
    select_galaxies,
)
from zb3d.cli.common import get_options
from zb3d.cli.outputs import Outputs
from zb3d.cli.population import MORPHOLOGY_COLUMNS, add_population_figures
from zb3d.exceptions import MeasurementError
from zb3d.formats.tables.results import is_results_directory
from zb3d.galaxy.methods.record import quote_text
from zb3d.survey.methods import build_batch_methods
from zb3d.survey.results import split_results
lazy from zb3d import plotting


def run(args: Namespace) -> None:
    """Select the galaxies, and write their figures and stacks."""
    if is_results_directory(args.output):
        raise ValueError(f"{args.output} must hold only a batch's results; use another directory")
    filters = get_options(args, "without_flags", "catalog", "verdicts", "accepted_only")
    table = survey.read_results(args.results, cuts=args.cut, **filters)
    if notice := format_incomplete_notice(table.meta):
        print(f"In {args.results}, {notice}")
    if "rejected" in table.meta:
        print(f"Excluding the {table.meta['rejected']:,} galaxies that were rejected by eye")
    if args.accepted_only:
        print(f"Keeping only the {len(table):,} that were accepted")
    has_colors = "all_color" in table.colnames and np.isfinite(table["all_color"]).any()
    has_maps = any("_contrast_value" in name or name == "spectrum_arm" for name in table.colnames)
    has_morphology = not MORPHOLOGY_COLUMNS.isdisjoint(table.colnames)
    if not len(table) or not (has_colors or has_maps or has_morphology):
        raise ValueError(
            f"no selected galaxy in {args.results} has colours or maps to plot, or arms, bars or "
            "rings"
        )
    samples = {"": table}
    if args.split:
        samples = split_results(table, args.results, args.split, args.catalog)
    outputs = Outputs(args)
    options = {"min_peak": 0 if args.keep_weak else None, "keep_flagged": args.keep_flagged}
    options["rng"] = args.seed
    with warnings.catch_warnings(action="ignore", category=SelectionWarning):  # Printed instead.
        sentences = add_population_figures(outputs, table, args)
        if has_colors:
            sentences += add_color_figures(outputs, table, method=args.method, **options)
        sentences += _add_stacks(outputs, {k: v for k, v in samples.items() if len(v)}, **options)
        if not outputs.list_names():
            raise ValueError(
                f"every selected galaxy in {args.results} was excluded; see --keep-flagged"
            )
        has_catalog, analysis = args.catalog is not None, [*sentences, *_describe_options(args)]
        methods = build_batch_methods(
            table, args.results, has_catalog=has_catalog, analysis=analysis
        )
        outputs.add_texts(methods.build_files(args.output, "figures"))
        outputs.write()


def _describe_options(args: Namespace) -> Iterator[str]:
    if args.split:
        yield f"Galaxies on each side of {quote_text(args.split)} were stacked separately."
    if args.keep_weak:
        yield "The stacks have no minimum peak of the arm and bar maps."
    if args.keep_flagged:
        yield "Galaxies were kept even if a flag invalidates the quantity."


def _describe_sample(subject: str, count: int, excluded: Mapping[str, int]) -> str:
    reasons = f" (excluded: {format_exclusions(excluded)})" if excluded else ""
    return f"{subject} {count:,} galaxies{reasons}."


def _print_exclusions(name: str, excluded: Mapping[str, int], sample: str = "") -> None:
    if excluded:
        scope = f"{name}, for {sample}" if sample else name
        print(f"Excluded from {scope}: {format_exclusions(excluded)}")


def add_color_figures(
    outputs: Outputs,
    table: Table,
    *,
    min_peak: float | None = None,
    keep_flagged: bool = False,
    **options: Any,
) -> list[str]:
    """Add Figure 9 for spirals and Figure 10 for barred galaxies, and return their methods."""
    criteria: dict[str, Any] = {"min_peak": min_peak, "keep_flagged": keep_flagged}
    spirals, barred = (select_galaxies(table, name, **criteria) for name in ("spiral", "bar"))
    arm_count, bar_count = spirals.mask.sum(), np.isfinite(table["bar_color"][barred.mask]).sum()
    print(
        f"Of {len(table):,} galaxies, {arm_count:,} have arm colours and {bar_count:,} bar colours"
    )
    _print_exclusions("figure9", spirals.excluded)
    _print_exclusions("figure10", barred.excluded)
    sentences = []
    if arm_count:
        subject = f"The color profile ({options.get('method', 'pixel')} method) is the median of"
        sentences.append(_describe_sample(subject, arm_count, spirals.excluded))
        stack = survey.stack_results(table, **criteria, **options)
        outputs.add_table("figure9", stack)
        outputs.add_figure("figure9", lambda figure: plotting.figure9(stack, ax=figure))

    def plot_figure10(figure: Any) -> None:
        if "bar_color_difference" in table.colnames:
            left, right = plotting.style.prepare_figure(figure, 11, 4.2).subplots(1, 2)
            plotting.figure10(table, ax=left, **criteria)
            plotting.plot_color_differences(table, ax=right, **criteria)
        else:
            plotting.figure10(table, ax=figure, **criteria)

    outputs.add_figure("figure10", plot_figure10)
    return [*sentences, _describe_sample("The bar colors are of", bar_count, barred.excluded)]


def _add_stacks(outputs: Outputs, samples: dict[str, Table], **options: Any) -> list[str]:
    """Add each sample's differences at equal radius and stacked maps. Return their methods."""
    differences = {}
    stacks: dict[str, dict[str, Table]] = defaultdict(dict)
    for label, table in samples.items():
        if len(rows := survey.stack_differences(table, **options)):
            differences[label] = rows
        # A map's profiles exclude the same galaxies as its arm contrast.
        for name, excluded in rows.meta["excluded"].items():
            _print_exclusions(name, excluded, label)
        for row in rows[rows["n_galaxies"] > 1]:
            print(
                f"At equal radius, {row['column']} is {row['value']:.3f} +/- {row['error']:.3f} "
                f"in the median{f', for {label}' if label else ''}"
            )
        for name, stack in survey.stack_maps(table, **options).items():
            stacks[name][label] = stack
        if "spectrum_wavelength" in table.colnames:
            try:
                stacks["spectra"][label] = stack = survey.stack_spectra(table, **options)
            except MeasurementError as error:
                print(f"No stack of spectra{f' for {label}' if label else ''}: {error}")
            else:
                _print_exclusions("spectra", stack.meta["excluded"], label)
    if differences:
        outputs.add_table("equal_radius", _concatenate_samples(differences, len(samples) > 1))
    for name, tables in stacks.items():
        outputs.add_table(name, _concatenate_samples(tables, len(samples) > 1))
        outputs.add_figure(name, partial(plotting.plot_stacks, tables))
    sentence = (
        "Stacks are medians over galaxies, with errors from bootstrap resampling; each table "
        "records its number of galaxies and its exclusions."
    )
    return [sentence] if differences or stacks else []


def _concatenate_samples(tables: dict[str, Table], is_split: bool) -> Table:
    """Return the samples' stacks as one table. If ``is_split``, its counts are by sample."""
    if is_split:
        for label, table in tables.items():
            table["sample"] = label
    combined = vstack(list(tables.values()), metadata_conflicts="silent")
    if is_split:
        combined.meta["excluded"] = {key: table.meta["excluded"] for key, table in tables.items()}
        for name in {"n_galaxies", "n_excluded"} & combined.meta.keys():
            combined.meta[name] = sum(table.meta[name] for table in tables.values())
    return combined
