"""``zb3d analyze``: every measurement of one galaxy, as tables, figures and a printed summary."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from zb3d.cli import common
from zb3d.cli.galaxy_report import GalaxyReport
from zb3d.cli.manifest import write_with_manifest
from zb3d.cli.outputs import Outputs
from zb3d.exceptions import FormatError
from zb3d.formats.files import split_selector
from zb3d.formats.picture import is_rgb_file
from zb3d.galaxy import Galaxy
from zb3d.maps.cube import Cube
from zb3d.maps.cutout import Cutout
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.probability_map import SegmentationMap
lazy from zb3d.analysis.validation.agreement import agreement
lazy from zb3d.galaxy.fetch import fetch_files


def run(args: Namespace) -> None:
    """Read and measure the galaxy. Nothing is written unless both succeed."""
    galaxy_id = _download_inputs(args)
    _move_trailing_map(args)
    galaxy = _read_galaxy(args, galaxy_id)
    for name in filter(None, [*(args.ifu_maps or ()), args.color]):
        galaxy[name]  # raises KeyError if a requested map is missing
    outputs = Outputs(args)
    report = GalaxyReport(galaxy, outputs, args.radius_unit)
    report.add_overview(is_predicted=args.map is None)
    row = report.add_measurements(args.ifu_maps, args.color)
    if args.compare:
        reference, threshold = SegmentationMap.read(args.compare), common.parse_threshold(args)
        outputs.add_table("agreement", agreement(galaxy.segmentation, reference, **threshold))
    report.add_page(row)
    write_with_manifest(outputs, _list_input_paths(args))
    print(*report.lines, sep="\n")


def _download_inputs(args: Namespace) -> str | None:
    """If ``args`` has only a name or a position, set its files to downloads and return the id."""
    target: Any = args.map
    if args.cutout or (target is None and not args.center):
        return None
    if target is None:
        target, args.center = common.parse_center(args), None
    elif Path(target).expanduser().exists() or re.search(r"[/\\]|\.[A-Za-z]\w{0,4}$", target):
        return None  # a path, even if it does not exist
    options = common.get_options(args, "layer", "cutout_url", "sdss_url")
    options = {key: value.rstrip("/") for key, value in options.items() if value}
    files = fetch_files(
        target, require_model=True, manga=not (args.no_manga or args.ifu), **options
    )
    args.map, args.cutout = None, [str(files.cutout)]
    args.ifu = args.ifu or (files.ifu and [files.ifu])
    return files.id


def _move_trailing_map(args: Namespace) -> None:
    """Set ``args.map`` to the last file of ``--cutout``, if that is a segmentation map."""
    if args.map is None and len(args.cutout or ()) > 1 and not re.search("=|]$", args.cutout[-1]):
        try:
            SegmentationMap.read(args.cutout[-1])
        except FormatError:
            return
        args.map = args.cutout.pop()


def _parse_disk_values(args: Namespace) -> dict[str, float]:
    options = common.get_options(args, "position_angle", "axis_ratio", "r50", "r90", "redshift")
    values = {key: value for key, value in options.items() if value is not None}
    for key, value in values.items():
        if key != "position_angle" and not value > 0:
            raise ValueError(f"--{key.replace('_', '-')} must be positive, got {value}")
    if ("position_angle" in values) != ("axis_ratio" in values) and values.get("axis_ratio") != 1:
        raise ValueError("--position-angle and --axis-ratio must be given together")
    return values


def _parse_cutout_files(args: Namespace) -> tuple[Any, dict[str, Any]]:
    """Return the paths of ``--cutout``, as a list or by band, and their common HDU selector."""
    paths, selectors = zip(*map(split_selector, args.cutout), strict=True)
    if "plane" in selectors[0] or any(selector != selectors[0] for selector in selectors):
        raise ValueError(f"--cutout takes FILE[HDU] with one HDU for all files, got {args.cutout}")
    return common.parse_named_items(paths, "--cutout", required=False), selectors[0]


def _parse_map_files(args: Namespace) -> dict[str, list[tuple[str, dict[str, Any]]]]:
    """Return the path and the selector of each file of ``--maps``, by the map's name."""
    items = common.parse_named_items(args.other_maps, "--maps")
    return {name: list(map(split_selector, text.split(","))) for name, text in items.items()}


def _read_cutout(args: Namespace) -> Cutout | str:
    """Return the FITS cutout, or the path of a JPEG or PNG image."""
    if any(map(is_rgb_file, args.cutout)):
        if len(args.cutout) > 1:
            raise ValueError(f"--cutout takes one JPEG or PNG file, got {', '.join(args.cutout)}")
        return args.cutout[0]
    files, selector = _parse_cutout_files(args)
    options = common.get_options(args, "bands", "ebv", "subtract_sky")
    return Cutout.read(files, **options, **selector, **common.parse_cutout_options(args))


def _read_cube(argument: Path) -> Cube:
    path, selector = split_selector(str(argument))
    if "plane" in selector:
        raise ValueError(f"--cube must be FILE or FILE[HDU], got {argument}")
    return Cube.read(path, selector.get("hdu"))


def _read_galaxy(args: Namespace, galaxy_id: str | None) -> Galaxy:
    if args.map is None and not args.cutout:
        raise ValueError("a map, a --cutout to predict one from, or a galaxy's name is required")
    disk_values = _parse_disk_values(args)
    cutout, ifu = _read_cutout(args) if args.cutout else None, None
    if args.ifu:
        ifu = IFUMaps.read(
            args.ifu if len(args.ifu) > 1 else args.ifu[0],
            psf=common.convert_to_arcsec(args.psf),
            **common.get_options(args, "binning", "fit", "cubeobs"),
        )
    map_psf, maps = common.parse_map_psf(args), {}
    for name, files in _parse_map_files(args).items():
        read_options = {"name": name, "psf": map_psf.get(name)}
        layers = [SkyMap.read(path, **selector, **read_options) for path, selector in files]
        maps[name] = layers if len(layers) > 1 else layers[0]
    return Galaxy.read(
        args.map,
        cutout=cutout,
        ifu=ifu,
        maps=maps,
        pixel_scale=common.convert_to_arcsec(args.pixel_scale),
        disk=disk_values,
        center=common.parse_center(args),
        threshold=common.parse_threshold(args),
        id=args.id or galaxy_id,
        overrides=args.overrides,
        cube=args.cube and _read_cube(args.cube),
        **common.get_options(args, "exclude", "alignment", "measure_disk", "weights"),
    )


def _list_input_paths(args: Namespace) -> list[Path]:
    cube_path = args.cube and split_selector(str(args.cube))[0]
    names = [args.map, cube_path, args.compare, args.exclude, args.cubeobs, args.weights]
    names += [args.overrides, *(args.ifu or ())]
    names += [path for files in _parse_map_files(args).values() for path, _ in files]
    if args.cutout:
        files, _ = _parse_cutout_files(args)
        names += files.values() if isinstance(files, dict) else files
    paths = [Path(name).expanduser() for name in names if name is not None]
    return [path for path in paths if path.exists()]
