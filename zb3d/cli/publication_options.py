"""The options of ``zb3d export`` and ``zb3d figures``. This imports only the standard library."""

from argparse import ArgumentParser
from pathlib import Path


def add_selection_options(parser: ArgumentParser) -> None:
    """Add the options that select galaxies by their flags and verdicts."""
    add = parser.add_argument
    add("--without-flags", nargs="+", default=[], metavar="FLAG", help="exclude flagged galaxies")
    add("--verdicts", type=Path, help="a report's CSV file (default: _verdicts.csv in the results)")
    add("--accepted-only", action="store_true", help="also exclude galaxies with no verdict")


def add_population_options(parser: ArgumentParser) -> None:
    """Add the options of the distributions and fractions."""
    add = parser.add_argument
    help = "plot the morphology against a column of the results or of --catalog, such as mass"
    add("--against", metavar="COLUMN", help=help)
    help = "with --against, a number of equally populated bins, or their edges"
    add("--bins", type=float, nargs="+", metavar="X", help=help)


def add_export_options(parser: ArgumentParser) -> None:
    """Add the options that select and format the exported columns."""
    add_selection_options(parser)
    add = parser.add_argument
    help = "names or globs such as 'bar_*', or columns of --catalog (default: all; few in .tex)"
    add("--columns", nargs="+", action="extend", metavar="NAME", help=help)
    help = "the description of a column of --catalog or of a user-defined function"
    add("--describe", nargs="+", action="extend", metavar="NAME=TEXT", help=help)
    add("--digits", type=int, help="significant digits, except of coordinates (default: exact)")
