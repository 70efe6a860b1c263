"""The subcommands and their options. This module imports only the standard library."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from functools import partial
from pathlib import Path

from zb3d._version import __version__
from zb3d.cli import publication_options

__all__ = ["build_parser"]


def _parse_optional_float(text: str) -> float | None:
    try:
        return None if text.lower() in ("off", "none") else float(text)
    except ValueError:
        message = f"expected a number or 'off', got {text!r}; put files before this option"
        raise ArgumentTypeError(message) from None


def _add_output_options(
    parser: ArgumentParser, help: str, default: str | None = None, *, overwrite: bool = True
) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=not default, default=default, help=help
    )
    if overwrite:
        parser.add_argument("--overwrite", action="store_true", help="replace existing files")


def _add_figure_options(parser: ArgumentParser, help: str, default: str | None = None) -> None:
    _add_output_options(parser, help, default)
    formats = ("png", "pdf", "svg")
    parser.add_argument("--format", choices=formats, default="png", help="the figures' file format")


def _add_threshold_options(parser: ArgumentParser) -> None:
    title = "threshold: one value, or values for arms, bar and optionally ring ('off' for no mask)"
    group = parser.add_argument_group(title)
    methods = group.add_mutually_exclusive_group()
    add = partial(methods.add_argument, type=_parse_optional_float, nargs="+", metavar="X")
    add("--percentile", help="a percentile of the non-zero pixels (the paper uses 80)")
    add("--max-fraction", help="a fraction of the map's peak")
    add("--level", help="an absolute level, from 0 to 1")
    help = "the minimum peak of a detected feature (default: 0.2)"
    group.add_argument("--min-peak", type=float, metavar="X", help=help)


def _add_measurement_options(parser: ArgumentParser) -> None:
    """Add the options that ``analyze`` and ``batch`` share."""
    _add_threshold_options(parser)
    add = parser.add_argument
    help = "if the map is misaligned with the data: stop, correct it, or skip the check"
    add("--alignment", choices=("check", "fix", "skip"), default="check", help=help)
    add("--measure-disk", action="store_true", help="measure the geometry even if it is supplied")
    help = "the IFU maps to measure, such as Dn4000 or NII6583/Halpha (default: Halpha)"
    add("--ifu-maps", nargs="+", metavar="NAME", help=help)
    help = "the PSF FWHM of --maps (default: from the header)"
    add("--map-psf", nargs="+", metavar="[NAME=]ARCSEC", help=help)
    help = "a table of manual corrections by id, such as the _verdicts.csv that a report saves"
    add("--overrides", type=Path, metavar="FILE", help=help)
    add("--cubeobs", type=Path, help="SAMI's CubeObs table, for the PSF FWHM")
    add("--weights", type=Path, help="the model weights for predicted maps")
    add = parser.add_argument_group("cutouts").add_argument
    help = "of JPEG and PNG images, which then require a position (default: lengths in pixels)"
    add("--pixel-scale", type=float, metavar="ARCSEC", help=help)
    add("--color", metavar="BLUE-RED", help="the colour to measure (default: g-r)")
    add("--zero-points", nargs="+", metavar="[BAND=]MAG", help="the AB magnitude of one count")
    help = "the PSF FWHM (default: from the header, or fitted to stars)"
    add("--seeing", nargs="+", metavar="[BAND=]ARCSEC", help=help)
    help = "skip background subtraction, star masking and PSF matching, as the paper does"
    add("--no-clean", action="store_true", help=help)


def _add_analyze_options(parser: ArgumentParser) -> None:
    add, add_list = parser.add_argument, partial(parser.add_argument, nargs="+", action="extend")
    help = "a ZooBot:3D, Galaxy Zoo: 3D or zb3d map (default: predicted); or a plate-IFU, "
    add("map", nargs="?", metavar="MAP_OR_NAME", help=help + "MaNGA-ID or object name to download")
    help = "a FITS image, as FILE or FILE[HDU], or one for each band; or a JPEG or PNG"
    add_list("--cutout", metavar="[BAND=]FILE", help=help)
    help = "any other FITS maps; FILE[HDU] or FILE[plane=NAME] selects an extension or a plane"
    add_list("--maps", dest="other_maps", metavar="NAME=FILE[,ERRORS]", help=help)
    add("--ifu", type=Path, nargs="+", help="a MaNGA MAPS file, or SAMI maps or their directory")
    add("--cube", type=Path, help="a spectral cube, for the regions' spectra")
    add("--compare", type=Path, metavar="MAP", help="a second map, to score the agreement with")
    add("--exclude", type=Path, metavar="REGIONS", help="a DS9 file of sky regions to exclude")
    add("--id", help="the galaxy's name, also in --overrides (default: the stem of its file)")
    add("--bands", help="the names of the cutout's planes, such as grz, if its header has none")
    help = "with --no-clean, subtract the background measured in the corners"
    add("--subtract-sky", action="store_true", help=help)
    add("--binning", choices=("default", "adaptive", "sectors", "annular"), help="of SAMI maps")
    add("--fit", choices=("recom", "1", "two-moment", "four-moment"), help="of SAMI maps")
    add("--psf", type=float, metavar="ARCSEC", help="the PSF FWHM of the IFU data")
    add("--radius-unit", choices=("arcsec", "R50", "R90", "Rbar", "kpc"), help="of the profiles")
    add("--ebv", type=float, help="the Galactic E(B-V), to correct colours for extinction")
    _add_figure_options(parser, "the output directory; --overwrite removes an earlier run's files")
    _add_measurement_options(parser)
    title = "geometry, in degrees and arcsec; measured unless --r90 is given"
    add = parser.add_argument_group(title).add_argument
    help = "the galaxy's position, in degrees or as 13:29:52.7 +47:11:43; alone, what to download"
    add("--center", nargs=2, metavar=("RA", "DEC"), help=help)
    add("--position-angle", "--pa", type=float, help="of the major axis, east of north")
    add("--axis-ratio", type=float, help="minor over major, with --pa; 1 if --r90 is alone")
    add("--r50", type=float, help="the half-light radius")
    add("--r90", type=float, help="the radius that encloses 90%% of the flux")
    add("--redshift", type=float, help="for lengths in kpc")
    add = parser.add_argument_group("downloads, for a name or a position alone").add_argument
    add("--no-manga", action="store_true", help="do not search MaNGA for the galaxy")
    add("--layer", help="the Legacy Surveys' release (default: ls-dr10)")
    add("--cutout-url", metavar="URL", help="a mirror of the Legacy Surveys' viewer")
    add("--sdss-url", metavar="URL", help="a mirror of MaNGA's archive")


def _add_progress_option(parser: ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")


def _add_batch_options(parser: ArgumentParser) -> None:
    add, add_list = parser.add_argument, partial(parser.add_argument, nargs="+", action="extend")
    add("maps", nargs="*", help="directories or zips of maps (default: predicted from the cutouts)")
    help = "directories or zips of FITS, JPEG or PNG images, named like the maps"
    add_list("--cutouts", "--cutout", metavar="[BAND=]DIR", help=help)
    help = "directories of any other FITS maps; DIR[HDU] selects an extension"
    add_list("--maps", dest="other_maps", metavar="NAME=DIR[,ERRORS]", help=help)
    add("--ifu", type=Path, help="a directory of MaNGA MAPS files or SAMI maps")
    add("--cubes", type=Path, help="a directory of cubes, for the regions' spectra")
    add("--catalog", type=Path, help="lists the galaxies, optionally with r90, a shape and ebv")
    measurements: tuple[str, ...] = (
        "bar",
        "arms",
        "rings",
        "contrast",
        "fractions",
        "sweep",
        "offset",
        "bpt",
    )
    measurements += ("sfr", "rotation")
    add("--measure", nargs="+", default=[], choices=measurements, help="optional measurements")
    add("--function", metavar="FILE.py:NAME", help="a user-defined function of a zb3d.Galaxy")
    help = "delete the rows whose files or catalogue entries are gone, or whose changed files fail"
    add("--prune", action="store_true", help=help)
    help = "the Parquet directory; the same command resumes it"
    _add_output_options(parser, help, overwrite=False)
    _add_measurement_options(parser)
    executors = parser.add_mutually_exclusive_group()
    executors.add_argument("--workers", type=int, help="processes (default: one for each core)")
    executors.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler")
    _add_progress_option(parser)


def _add_results_options(parser: ArgumentParser, help: str) -> None:
    add = parser.add_argument
    add("results", type=Path, help=help)
    add("--cut", action="append", default=[], help="a criterion such as 'r90>10'; may be repeated")
    add("--catalog", type=Path, help="keep only its galaxies; --cut may use its columns")


def _add_figures_options(parser: ArgumentParser) -> None:
    _add_results_options(parser, "the output of zb3d batch")
    add = parser.add_argument
    publication_options.add_selection_options(parser)
    publication_options.add_population_options(parser)
    add("--keep-weak", action="store_true", help="keep measured arms and bars with peaks below 0.2")
    add("--keep-flagged", action="store_true", help="keep values that a flag invalidates")
    add(
        "--split", metavar="CUT", help="stack each side of a criterion such as 'mass>10' separately"
    )
    add("--method", choices=("pixel", "flux"), default="pixel", help="the paper uses pixel")
    add("--seed", type=int, default=0, help="the bootstrap's random seed")
    _add_figure_options(parser, "the output directory (default: the current one)", ".")


def _add_report_options(parser: ArgumentParser) -> None:
    _add_results_options(parser, "the output of zb3d batch, whose inputs must not have moved")
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")
    _add_progress_option(parser)
    _add_output_options(parser, "the directory for the pages")


def _add_select_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalog", type=Path, help="the Galaxy Zoo DESI vote fractions")
    add("--radii", type=Path, help="the external catalogue, which contains est_petro_th50")
    add("--sample", choices=("disk", "spiral", "barred", "figure9", "all"), default="disk")
    add_limit = partial(add, type=_parse_optional_float, default=SUPPRESS, metavar="X")
    for name in ("min-radius", "min-featured", "max-edge-on", "min-spiral", "min-bar"):
        add_limit(f"--{name}", help="a number, or 'off'")
    help = "the action on blank vote fractions"
    add("--missing", choices=("error", "keep", "drop"), default="error", help=help)
    add("--match", type=Path, help="keep galaxies in this MaNGA or SAMI catalogue")
    add("--match-radius", type=float, default=3, metavar="ARCSEC", help="default: 3")
    add("-o", "--output", type=Path, help="a .parquet, .fits, .ecsv or .csv file; else only count")
    add("--overwrite", action="store_true", help="replace an existing file")


def _add_fetch_options(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    cutouts = kinds.add_parser("cutouts", help="Legacy Surveys cutouts, framed as in Galaxy Zoo")
    cutouts.add_argument("catalog", type=Path, help="with an id, ra, dec and a half-light radius")
    cutouts.add_argument("--layer", default="ls-dr8", help="default: ls-dr8")
    cutouts.add_argument("--invvar", action="store_true", help="add inverse variance and mask bits")
    manga = kinds.add_parser("manga", help="MaNGA DR17 maps or cubes")
    manga.add_argument("--product", choices=("maps", "cube"), default="maps")
    manga.add_argument("--daptype", default="HYB10-MILESHC-MASTARSSP")
    gz3d = kinds.add_parser("gz3d", help="Galaxy Zoo: 3D files")
    zenodo = kinds.add_parser("zenodo", help="the files of a Zenodo record")
    zenodo.add_argument("record", help="its id or DOI")
    zenodo.add_argument("--pattern", default="*", help="a glob of file names (default: all)")
    for kind in (manga, gz3d):
        kind.add_argument("names", nargs="+", help="plate-IFUs or MaNGA-IDs")
    for kind in (cutouts, manga, gz3d, zenodo):
        _add_output_options(kind, "the directory (default: the current one)", ".", overwrite=False)
        kind.add_argument("--url", default=SUPPRESS, help="a mirror of the service")


def _add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", type=Path, help="zb3d weights or a ZooBot:3D checkpoint")
    parser.add_argument("--device", help="a torch device (default: a GPU if there is one)")


def _add_dataset_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="a directory of Galaxy Zoo: 3D files, or of RGB images and maps")
    add("--cutouts", type=Path, help="a directory of cutouts, matched by position")
    _add_model_options(parser)


def _add_predict_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help = "FITS cutouts, JPEGs, PNGs, or directories of them; or one galaxy as g=FILE r=FILE"
    add("images", nargs="+", type=Path, help=help)
    _add_output_options(parser, "the directory for the maps")
    add("--zoom", type=float, help="the fraction of the image to map (default: fit the galaxy)")
    help = "average over eight flips and rotations, and store their standard deviation"
    add("--average", action="store_true", help=help)
    add("--center", nargs=2, metavar=("RA", "DEC"), help="of the galaxy, in degrees or h:m:s d:m:s")
    add("--pixel-scale", type=float, metavar="ARCSEC", help="with --center, an RGB image's WCS")
    add("--readers", type=int, help="processes that read images (default: spare cores, for a GPU)")
    add(
        "--resume",
        action="store_true",
        help="skip the images that have a map; needs the same options",
    )
    add("--gallery", type=Path, metavar="FILE", help="also plot the first 24 results")
    _add_model_options(parser)


def _add_train_options(parser: ArgumentParser) -> None:
    _add_dataset_options(parser)
    _add_output_options(parser, "the run's directory; the same command resumes it", overwrite=False)
    parser.add_argument("--recipe", choices=("paper", "compact"), default="paper")
    add_override = partial(parser.add_argument, default=SUPPRESS, help="default: the recipe's")
    for option in ("--epochs", "--patience", "--batch-size"):
        add_override(option, type=int)
    add_override("--learning-rate", type=float)
    parser.add_argument("--seed", type=int, default=0)


def _add_evaluate_options(parser: ArgumentParser) -> None:
    _add_dataset_options(parser)
    parser.add_argument("--level", type=float, default=0.2, help="for IoU and Dice (default: 0.2)")
    parser.add_argument("-o", "--output", type=Path, help="also save the scores, as a .ecsv file")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def build_parser() -> ArgumentParser:
    """Return the parser. Each subcommand sets ``handler`` to a "module:function" of `zb3d.cli`."""
    parser = ArgumentParser(
        prog="zb3d", description="Measure the spiral arms and bars of galaxies."
    )
    parser.add_argument("--version", action="version", version=f"zb3d {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="VERB")

    def add_command(name: str, handler: str, help: str) -> ArgumentParser:
        command = subparsers.add_parser(
            name, help=help, description=f"{help[0].upper()}{help[1:]}."
        )
        command.set_defaults(handler=handler)
        return command

    command = add_command("demo", "demo:run", "plot Figures 7-10 from a simulated survey, offline")
    _add_figure_options(command, "the output directory (default: zb3d-demo)", "zb3d-demo")
    command = add_command("analyze", "analyze:run", "measure one galaxy into figures and tables")
    _add_analyze_options(command)
    command = add_command("predict", "model:run_predict", "predict the arm and bar maps of images")
    _add_predict_options(command)
    command = add_command(
        "select", "survey:run_select", "apply the paper's cuts to Galaxy Zoo DESI"
    )
    _add_select_options(command)
    command = add_command("fetch", "survey:run_fetch", "download cutouts, MaNGA or Zenodo files")
    _add_fetch_options(command)
    command = add_command("batch", "survey:run_batch", "measure a whole sample into Parquet")
    _add_batch_options(command)
    command = add_command("report", "survey:run_report", "write pages for inspecting a batch")
    _add_report_options(command)
    command = add_command("figures", "figures:run", "plot a batch's Figures 9 and 10, and stacks")
    _add_figures_options(command)
    command = add_command("export", "export:run", "write a batch as a table for a journal")
    _add_results_options(command, "the output of zb3d batch")
    _add_output_options(command, "a .mrt, .tex (AASTeX), .fits, .ecsv, .vot or .csv file")
    publication_options.add_export_options(command)
    command = add_command("train", "model:run_train", "train or fine-tune a network")
    _add_train_options(command)
    command = add_command("evaluate", "model:run_evaluate", "score a network on labelled galaxies")
    _add_evaluate_options(command)
    return parser
