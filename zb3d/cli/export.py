"""``zb3d export``: a batch as a table for a journal."""

from argparse import Namespace

from zb3d.cli.common import get_options, parse_named_items
from zb3d.survey.journal_table import export


def run(args: Namespace) -> None:
    """Write the table and its methods, and print their names."""
    options = get_options(args, "columns", "digits", "overwrite")
    options |= get_options(args, "without_flags", "catalog", "verdicts", "accepted_only")
    descriptions = parse_named_items(args.describe, "--describe")
    paths = export(args.results, args.output, cuts=args.cut, descriptions=descriptions, **options)
    print(f"Wrote {', '.join(map(str, paths))}")
