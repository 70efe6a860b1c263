"""``zb3d predict``, ``train`` and ``evaluate``."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from astropy.table import Table
from tqdm import tqdm

from zb3d import model
from zb3d.cli import common
from zb3d.cli.outputs import list_path_arguments, save_figure, write_maps
from zb3d.exceptions import FormatError, format_error
from zb3d.flags import Flag
from zb3d.formats.archive import FITS_SUFFIXES
from zb3d.formats.files import get_stem
from zb3d.formats.overwrite import check_inputs_preserved
from zb3d.formats.picture import RGB_SUFFIXES
from zb3d.formats.tables import catalog
from zb3d.model.prediction import choose_device, choose_reader_count
from zb3d.model.weights import describe_weights
from zb3d.processes import prefetch_results, start_workers
from zb3d.segmentation.probability_map import SegmentationMap
lazy from zb3d.plotting import gallery
lazy from zb3d.survey.rows import is_same_model

IMAGE_SUFFIXES = (*FITS_SUFFIXES, *RGB_SUFFIXES)
#: The number of maps in ``--gallery``.
GALLERY_SIZE = 24
#: Empirical; the number of maps that a worker process writes per task.
WRITE_BATCH_SIZE = 16
#: The key of a map's ``meta`` that records the framing options of ``zb3d predict``.
FRAMING_KEY = "framing_options"


def _list_images(path: Path) -> list[Path]:
    """Return the images in a directory, or else ``path`` itself."""
    entries = sorted(path.iterdir()) if path.is_dir() else []
    images = [entry for entry in entries if entry.name.lower().endswith(IMAGE_SUFFIXES)]
    return [image for image in images if not image.name.startswith(".")] or [path]


def _describe_framing(args: Namespace) -> dict[str, Any]:
    """Return the framing options as JSON values."""
    center = common.parse_center(args)
    degrees = None if center is None else [float(center.ra.deg), float(center.dec.deg)]
    return {"zoom": args.zoom, "center": degrees, "pixel_scale": args.pixel_scale}


def _check_map_options(path: Path, stored: dict[str, Any], expected: dict[str, Any]) -> None:
    """Raise `FileExistsError` if an option that a map records differs from ``expected``."""
    if is_same_model(stored["model"], expected["model"]):
        stored = stored | {"model": expected["model"]}
    changes = [
        f"{name} was {stored[name]}, and is {value}"
        for name, value in expected.items()
        if stored.get(name, value) != value
    ]
    if changes:
        raise FileExistsError(
            f"{path} was predicted with other options ({'; '.join(changes)}); use another "
            "directory, or replace every map with --overwrite and without --resume"
        )


def _get_model_options(maps: SegmentationMap) -> dict[str, Any]:
    return {"model": maps.metadata.model, "average": maps.meta.get("averaged")}


def _check_existing_maps(args: Namespace, map_paths: Iterable[Path]) -> None:
    """Raise if the maps that stay in the output directory differ in model or options."""
    if not (existing_paths := set(args.output.glob("[!.]*.fits"))):
        return
    expected = {"model": describe_weights(args.weights), "average": args.average}
    expected |= _describe_framing(args)
    requested_paths = existing_paths.intersection(map_paths)
    for path in sorted(requested_paths) if args.resume else ():
        maps = SegmentationMap.read(path)
        # Up to version 0.5.0, a map records its zoom, but not whether that was the default.
        zoom = {} if args.zoom is None else {"zoom": maps.meta.get("zoom")}
        stored = _get_model_options(maps) | maps.meta.get(FRAMING_KEY, zoom)
        _check_map_options(path, stored, expected)
    # Other galaxies may have another framing. They share one model, so one map is sufficient.
    for path in sorted(existing_paths - requested_paths):
        with suppress(FormatError):
            if (stored := _get_model_options(SegmentationMap.read(path)))["average"] is not None:
                _check_map_options(path, stored, expected)
                return


def _assign_output_paths(args: Namespace, band_paths: list[Path]) -> dict[Path, Path]:
    """Return the image for each map's path. Raise if a map would replace a file by accident."""
    # With several bands, the map is named after the first band's file.
    images = band_paths[:1] or [image for path in args.images for image in _list_images(path)]
    sources: dict[Path, Path] = {}
    for image in images:
        path = args.output / f"{get_stem(image.name)}.fits"
        if sources.setdefault(path, image) != image:
            raise ValueError(f"{sources[path]} and {image} would both be written to {path}")
    input_paths = [*images, *band_paths, *list_path_arguments(args)]
    check_inputs_preserved([*sources, *filter(None, [args.gallery])], input_paths)
    _check_existing_maps(args, sources)
    if args.resume:
        sources = {path: image for path, image in sources.items() if not path.exists()}
    for path in (*sources, *filter(None, [args.gallery])):
        if path.exists() and not args.overwrite:
            remedy = "--overwrite or --resume" if path in sources else "--overwrite"
            raise FileExistsError(f"{path} exists; use {remedy}, or another name")
    return sources


def _record_framing(predictions: Iterable[Any], framing: dict[str, Any]) -> Iterator[Any]:
    """Yield the result of each (image, result) pair, with ``framing`` in a map's ``meta``."""
    for _, result in predictions:
        if not isinstance(result, Exception):
            result.meta[FRAMING_KEY] = framing
        yield result


def _write_results(results: Iterator[Any], worker_count: int, overwrite: bool) -> Iterator[Any]:
    """Write each (path, result) pair, and yield the result: a map or an exception.

    Each file is flushed to disk, so there are as many writers as readers.
    """
    write = partial(write_maps, overwrite=overwrite)
    if not worker_count:
        for path, result in results:
            write([(path, result)])
            yield result
        return
    with start_workers(worker_count) as workers:
        submit = partial(workers.submit, write)
        for (_, result), _ in prefetch_results(results, submit, WRITE_BATCH_SIZE, 2 * worker_count):
            yield result


def run_predict(args: Namespace) -> int:
    """Write a map for each image. The exit status is 1 if any image failed."""
    bands = common.parse_named_items(list(map(str, args.images)), "predict", required=False)
    band_paths = list(map(Path, bands.values())) if isinstance(bands, dict) else []
    if not (images := _assign_output_paths(args, band_paths)):
        print(f"Every image already has a map in {args.output}")
        return 0
    reader_count = args.readers
    if reader_count is None:
        reader_count = choose_reader_count(choose_device(args.device), len(images))
    options = common.get_options(args, "weights", "device", "zoom", "average")
    if args.center:
        options["center"] = common.parse_center(args)
    if args.pixel_scale is not None:
        options["pixel_scale"] = common.convert_to_arcsec(args.pixel_scale)
    sources = [bands] if isinstance(bands, dict) else list(images.values())
    predictions = model.predict_many(sources, readers=reader_count, **options)
    args.output.mkdir(parents=True, exist_ok=True)
    pairs = zip(images, _record_framing(predictions, _describe_framing(args)), strict=True)
    results = _write_results(pairs, reader_count, args.overwrite)
    failure_count = 0
    gallery_maps: dict[str, Any] = {}
    for image, result in zip(tqdm(images.values(), unit="image", delay=2), results, strict=True):
        if isinstance(result, Exception):
            tqdm.write(f"zb3d: error: {format_error(result)}", sys.stderr)
            failure_count += 1
            continue
        # Survey cutouts often truncate a disk's faint edge, so only the map's file records that.
        if flags := [flag for flag in result.metadata.flags if flag != Flag.TRUNCATED]:
            tqdm.write(f"zb3d: warning: {image}: {', '.join(flags)}", sys.stderr)
        if args.gallery and len(gallery_maps) < GALLERY_SIZE:
            gallery_maps[get_stem(image.name)] = result
    if gallery_maps:
        plot = partial(gallery, list(gallery_maps.values()), names=list(gallery_maps))
        save_figure(lambda figure: plot(axes=figure), args.gallery, overwrite=args.overwrite)
    print(f"Wrote {len(images) - failure_count} of {len(images)} maps to {args.output}")
    return int(bool(failure_count))


def _print_scores(scores: Table) -> None:
    rounded = scores.copy()
    rounded.round(4)
    rounded.pprint_all()


def _list_dataset_files(args: Namespace) -> list[Path]:
    return [file for path in list_path_arguments(args) for file in _list_images(path)]


def run_train(args: Namespace) -> None:
    """Train a network, plot its losses and score it on the test split."""
    options = common.get_options(args, "recipe", "weights", "seed", "device")
    options |= common.get_options(args, "epochs", "patience", "batch_size", "learning_rate")
    run = model.train(model.read_examples(args.data, args.cutouts), args.output, **options)
    save_figure(run.plot, args.output / "loss.png", overwrite=True)
    print(f"The best of {len(run.history)} epochs is in {run.weights}")
    if run.test:
        print("On the test split:")
        _print_scores(model.evaluate(run.test, weights=run.weights, device=args.device))


def run_evaluate(args: Namespace) -> None:
    """Print a network's scores."""
    check_inputs_preserved(filter(None, [args.output]), _list_dataset_files(args))
    examples = model.read_examples(args.data, args.cutouts)
    scores = model.evaluate(examples, weights=args.weights, level=args.level, device=args.device)
    _print_scores(scores)
    if args.output:
        catalog.write_catalog(scores, args.output, overwrite=args.overwrite)
