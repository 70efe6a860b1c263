"""``zb3d select``, ``fetch``, ``batch`` and ``report``."""

import sys
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path

from astropy import units as u

from zb3d import survey
from zb3d.cli import common
from zb3d.cli.outputs import list_path_arguments
from zb3d.exceptions import format_error
from zb3d.formats.overwrite import check_inputs_preserved
from zb3d.formats.tables import catalog, results
from zb3d.survey.functions import FileFunction


def run_select(args: Namespace) -> None:
    """Apply the selection criteria to a catalogue, and print the count after each."""
    check_inputs_preserved(filter(None, [args.output]), list_path_arguments(args))
    if args.output and args.output.exists() and not args.overwrite:
        raise FileExistsError(f"{args.output} exists; use --overwrite, or another name")
    cuts = {name: value for name, value in vars(args).items() if name.startswith(("min_", "max_"))}
    table = survey.select(
        args.catalog, args.radii, sample=args.sample, missing=args.missing, **cuts
    )
    if args.match:
        table = survey.crossmatch(table, args.match, radius=args.match_radius * u.arcsec)
    action = "kept" if args.missing == "keep" else "dropped"
    for step in table.meta["steps"]:
        note = f" ({step['blank']:,} blank, {action})" if step["blank"] else ""
        print(f"{step['count']:>11,}  {step['cut']}{note}")
    if args.output:
        catalog.write_catalog(table, args.output, overwrite=args.overwrite)


def run_fetch(args: Namespace) -> int:
    """Download files. The exit status is 1 if any download failed."""
    options = {"url": args.url.rstrip("/")} if "url" in args else {}
    options |= common.get_options(args, "layer", "invvar", "product", "daptype")
    if args.kind == "cutouts":
        outcomes = survey.fetch.cutouts(args.catalog, args.output, **options)
        failures = {name: error for name, error in outcomes.items() if isinstance(error, Exception)}
        for name, error in failures.items():
            print(f"zb3d: {name}: {format_error(error)}", file=sys.stderr)
        print(f"{len(outcomes) - len(failures)} of {len(outcomes)} cutouts are in {args.output}")
        return int(bool(failures))
    if args.kind == "zenodo":
        paths = survey.fetch.zenodo(args.record, args.pattern, folder=args.output, **options)
        print(*paths, sep="\n")
    else:
        for name in args.names:
            print(getattr(survey.fetch, args.kind)(name, folder=args.output, **options))
    return 0


def run_batch(args: Namespace) -> int:
    """Measure a sample. The exit status is 1 if no galaxy succeeded."""
    other_maps = common.parse_named_items(args.other_maps, "--maps")
    counts = survey.batch(
        args.maps or None,
        args.output,
        cutouts=common.parse_named_items(args.cutouts, "--cutouts", required=False) or None,
        other_maps={name: tuple(text.split(",")) for name, text in other_maps.items()},
        map_psf=common.parse_map_psf(args),
        pixel_scale=common.convert_to_arcsec(args.pixel_scale),
        threshold=common.parse_threshold(args),
        function=args.function and FileFunction(args.function),
        progress=not args.quiet,
        announce=partial(print, flush=True),
        **common.get_options(args, "ifu", "cubes", "cubeobs", "catalog", "weights", "alignment"),
        **common.get_options(args, "measure_disk", "measure", "ifu_maps", "color"),
        **common.get_options(args, "overrides", "prune", "workers", "scheduler"),
        **common.parse_cutout_options(args),
    )
    print(f"{counts['ok']:,} of {counts.total():,} galaxies measured, in {args.output}")
    _print_failures(args.output)
    return int(not counts["ok"])


def _print_failures(results_directory: Path) -> None:
    """Print the count and one example of each kind of failure."""
    rows = results.read_batch(results_directory, ["id", "status", "message"])[0].to_pydict()
    examples: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for name, status, message in zip(rows["id"], rows["status"], rows["message"], strict=True):
        if message:
            kind = "measured in part" if status == "ok" else status
            counts[kind] += 1
            examples.setdefault(kind, f"{name}: {message}")
    for kind, count in counts.most_common():
        print(f"{count:>9,} {kind}, such as {examples[kind]}")


def run_report(args: Namespace) -> None:
    """Write the pages for the visual inspection of a batch."""
    options = common.get_options(args, "catalog", "workers", "overwrite")
    page = survey.report(
        args.results, args.output, cuts=args.cut, progress=not args.quiet, **options
    )
    print(f"Open {page} in a browser")
