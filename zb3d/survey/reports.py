"""The HTML report for visual inspection of a batch."""

import hashlib
import json
import math
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from zb3d.exceptions import Zb3dWarning, format_error
from zb3d.formats.files import PathLike, atomic_path
from zb3d.formats.overwrite import check_inputs_preserved
from zb3d.formats.tables import results, verdicts
from zb3d.formats.tables.catalog import TableLike
from zb3d.formats.tables.descriptions import describe_column
from zb3d.formats.tables.overrides import Overrides
from zb3d.formats.tables.results import FilesDigest, Row
from zb3d.maps.band_names import split_color
from zb3d.segmentation.threshold import MIN_PEAK
from zb3d.survey.batch_catalog import CatalogValues, RGBPosition
from zb3d.survey.file_index import FileIndex, GalaxyFiles
from zb3d.survey.overrides import BatchOverrides, read_default_table
from zb3d.survey.report_cards import IMAGE_DIRECTORY, Card, CardJob, write_card
from zb3d.survey.report_scores import SCORE_DESCRIPTIONS
from zb3d.survey.results import FLAG_COLUMNS, select_rows
from zb3d.survey.rows import JobOptions, Status, is_same_model
from zb3d.survey.workers import LocalPool
lazy from zb3d.model.weights import describe_weights
lazy from zb3d.plotting.page import StoredReview, render_page

__all__ = ["report"]

_DISK_COLUMNS = ("ra", "dec", "position_angle", "axis_ratio", "r50", "r90")
#: The settings that change when a batch is resumed. The browser's verdicts outlast such a run.
_RESUMABLE_SETTINGS = ("galaxy_count", "outdated_row_count", "catalog")
#: The characters of a digest that the page keeps. It is only compared with one earlier value.
_DIGEST_LENGTH = 6


def report(
    results_folder: PathLike,
    output: PathLike,
    *,
    cuts: Sequence[str] = (),
    catalog: TableLike | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write a web page for inspecting a batch's galaxies, and for judging and correcting each.

    The page opens from disk. Its images are rendered from the batch's input files, which must
    still be at their original paths. If a galaxy's map, cutout or model has changed since the
    batch, its card has a notice and no masks. Arms, bars and rings are traced on the images, even
    if the batch did not measure them.

    Parameters
    ----------
    results_folder : path
        The output of `batch`.
    output : path
        The output directory.
    cuts, catalog : optional
        Select galaxies, as for `read_results`.
    workers : int, optional
        The number of processes. By default, one for each core.
    overwrite : bool, optional
        Replace an earlier report.
    progress : bool, optional
        Show a progress bar.

    Returns
    -------
    page : `~pathlib.Path`
        The file to open in a browser.

    Examples
    --------
    >>> from zb3d import simulate, survey
    >>> simulate.write_sample(tmp_path, 2)  # any empty directory
    >>> counts = survey.batch(tmp_path / "maps", tmp_path / "out", cutouts=tmp_path / "cutouts")
    >>> survey.report(tmp_path / "out", tmp_path / "report", workers=1).name
    'index.html'
    """
    source, directory = (Path(path).expanduser().resolve() for path in (results_folder, output))
    page_path, image_directory = directory / "index.html", directory / IMAGE_DIRECTORY
    table, settings = results.read_batch(source)
    if directory.is_relative_to(source):
        raise ValueError(f"output must be outside the results directory {source}, got {directory}")
    check_inputs_preserved([page_path, image_directory], _list_inputs(source, settings, catalog))
    for path in (page_path, image_directory):
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; set overwrite, or choose another output")
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, got {workers}")
    digests = results.read_files_digests(source)
    review = _read_stored_review(source, digests)
    table = table.filter(select_rows(table, source, cuts, catalog)).sort_by("id")
    if not len(table):
        raise ValueError(f"no galaxy of {source} is selected by {cuts=} and catalog")

    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".") as temporary:
        staging_directory = Path(temporary) / IMAGE_DIRECTORY
        staging_directory.mkdir()
        run_job = partial(
            write_card,
            options=_restore_options(settings),
            min_peak=settings.get("min_peak", MIN_PEAK),
            directory=staging_directory,
        )
        with closing(LocalPool(run_job, workers)) as pool:
            rendered = chain.from_iterable(pool.run_jobs(_generate_jobs(table, settings, digests)))
            rows = list(tqdm(rendered, total=len(table), unit="galaxy", disable=not progress))
        _warn_of_missing_cards(rows, _get_strings(table, "status"))
        fixed_settings = {k: v for k, v in settings.items() if k not in _RESUMABLE_SETTINGS}
        columns = _build_page_columns(table, rows, digests)
        html = render_page(source.name, f"{source} {fixed_settings}", review=review, **columns)
        with atomic_path(page_path, overwrite=overwrite) as temporary_page:
            temporary_page.write_text(html, "utf-8")
            if image_directory.exists():
                shutil.move(image_directory, Path(temporary) / "old")
            staging_directory.rename(image_directory)
    return page_path


def _list_inputs(source: Path, settings: dict[str, Any], catalog: object) -> list[PathLike]:
    """Return the files and directories that a report reads."""
    cutouts = settings.get("cutouts") or {}
    groups = [settings.get("maps"), *(cutouts.values() if isinstance(cutouts, dict) else [cutouts])]
    paths = [source, catalog, settings.get("weights")]
    for group in groups:
        paths += group if isinstance(group, list) else [group]
    return [path for path in paths if isinstance(path, str | os.PathLike)]


def _get_strings(table: pa.Table, name: str) -> list[str]:
    """Return a text column, with "" for nulls or for an absent column."""
    is_present = name in table.column_names
    return pc.fill_null(table[name], "").to_pylist() if is_present else [""] * len(table)


def _get_numbers(table: pa.Table) -> dict[str, np.ndarray]:
    return {f.name: table[f.name].to_numpy() for f in table.schema if f.type == pa.float64()}


def _read_stored_review(source: Path, digests: Mapping[str, FilesDigest]) -> StoredReview:
    """Return the verdicts file and other tables' corrections, of every galaxy of the batch."""
    default_table = read_default_table(source)
    text, revision = "", ""
    if (path := source / verdicts.FILE_NAME).exists():
        text = path.read_bytes().decode("utf-8-sig", "replace")
        revision = _compute_digest([text, path.stat().st_mtime_ns])
    applied = BatchOverrides.read(source)
    cells = {
        galaxy_id: json.loads(corrections)
        for galaxy_id, corrections in applied.corrections.items()
        if applied.sources.get(galaxy_id) != verdicts.FILE_NAME
    }
    for galaxy_id, is_accepted in applied.merge_verdicts().items():
        if not (default_table and galaxy_id in default_table.verdicts):
            cells.setdefault(galaxy_id, {})["verdict"] = "accept" if is_accepted else "reject"
    batch_digest = _compute_digest(sorted((key, value.images) for key, value in digests.items()))
    return StoredReview(text, revision, cells, batch_digest)


def _compute_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:_DIGEST_LENGTH]


def _build_page_columns(
    table: pa.Table, card_rows: list[Row], digests: Mapping[str, FilesDigest]
) -> dict[str, Any]:
    """Return the arguments of `render_page` that have a cell for each galaxy."""
    cards: list[Card] = [row.values.get("card") or Card() for row in card_rows]

    def get_text_column(name: str) -> list[str]:
        if name in table.column_names and table[name].type == pa.string():
            return _get_strings(table, name)
        return [card.text.get(name, "") for card in cards]

    names = ("id", "status", "message", "color", "arms_winding", "overrides")
    text = {name: get_text_column(name) for name in names}
    for name in ("picture", "field", "traces", *SCORE_DESCRIPTIONS):
        text[name] = [card.text.get(name, "") for card in cards]
    flag_rows = zip(*map(get_text_column, FLAG_COLUMNS), strict=True)
    text["flags"] = [" ".join(dict.fromkeys(" ".join(cells).split())) for cells in flag_rows]
    text["message"] = _append_card_messages(text, card_rows)
    text["digest"] = [digests[key].images[:_DIGEST_LENGTH] for key in text["id"]]
    numbers, units = _get_numbers(table), results.read_units(table.schema)
    descriptions = _add_card_numbers(numbers, units, cards)
    view_names = dict.fromkeys(name for card in cards for name in card.view)
    views = {name: [card.view.get(name, math.nan) for card in cards] for name in view_names}
    columns = {"text": text, "numbers": numbers, "units": units, "views": views}
    return columns | {"descriptions": descriptions}


def _add_card_numbers(
    numbers: dict[str, np.ndarray], units: dict[str, str], cards: list[Card]
) -> dict[str, str]:
    """Add the cards' quantities that the batch did not measure, and return their descriptions."""
    measured_names, descriptions = set(numbers), {}
    for index, card in enumerate(cards):
        for name, (value, unit) in card.numbers.items():
            if name in measured_names:
                continue
            column = name if units.setdefault(name, unit) == unit else f"{name} [{unit}]"
            if column not in numbers:
                numbers[column], units[column] = np.full(len(cards), np.nan), unit
                descriptions[column] = SCORE_DESCRIPTIONS.get(name) or (
                    f"{describe_column(name)} (measured for this report; not in the results)"
                )
            numbers[column][index] = value
    return descriptions


def _append_card_messages(text: dict[str, list[str]], card_rows: list[Row]) -> list[str]:
    """Return the batch's messages, with the cause of each measured galaxy's missing masks."""
    return [
        "; ".join(filter(None, [message, row.values["message"] if status == Status.OK else ""]))
        for message, status, row in zip(text["message"], text["status"], card_rows, strict=True)
    ]


def _warn_of_missing_cards(card_rows: list[Row], batch_statuses: list[str]) -> None:
    failures = [
        f"{row.values['id']}: {row.values['message']}"
        for row, batch_status in zip(card_rows, batch_statuses, strict=True)
        if batch_status == Status.OK and row.values["status"] != Status.OK
    ]
    if failures:
        message = f"{len(failures):,} galaxies could not be rendered, such as {failures[0]}"
        warnings.warn(message, Zb3dWarning, stacklevel=3)


def _restore_options(settings: dict[str, Any]) -> JobOptions:
    """Return the options with which the batch read its galaxies."""
    alignment = settings.get("alignment", "check")
    return JobOptions(
        galaxy={"alignment": alignment, "device": "cpu", "weights": settings.get("weights")},
        cutout={"clean": settings.get("clean", False), "zero_points": settings.get("zero_points")},
    )


def _describe_model_change(settings: dict[str, Any]) -> str:
    """Return a notice if the batch predicted its maps, and its weights have since changed."""
    if settings.get("maps") is not None:
        return ""
    stored = settings.get("model")
    try:
        current = describe_weights(settings.get("weights"))
    except (OSError, ValueError, ModuleNotFoundError) as error:
        return f"no masks are shown: the batch's model is unavailable ({format_error(error)})"
    if is_same_model(stored, current):
        return ""
    return f"no masks are shown: the batch's model was {stored or 'not recorded'}, not {current}"


def _describe_file_change(stored: FilesDigest | None, files: GalaxyFiles) -> str:
    """Return a notice if a galaxy's map or cutout is not the one that the batch measured."""
    if not stored or stored.images in ("", FilesDigest.parse(files.compute_digest()).images):
        return ""
    return "no masks are shown: the map or the cutout has changed or moved since the batch"


def _generate_jobs(
    table: pa.Table, settings: dict[str, Any], digests: dict[str, FilesDigest]
) -> Iterator[CardJob]:
    """Yield each galaxy's files, with the geometry, levels and PSF that it was measured with."""
    numbers = _get_numbers(table)
    other_maps = {}
    if "pixel_scale" in numbers:  # Needed only to exclude them from a directory of RGB cutouts.
        other_maps = {k: tuple(v) for k, v in (settings.get("other_maps") or {}).items()}
    file_index = FileIndex(
        settings.get("maps"), settings.get("cutouts") or None, other_maps, settings.get("ifu")
    )
    model_notice = _describe_model_change(settings)
    has_rgb_wcs = bool(settings.get("pixel_scale")) or "pixel_scale" in numbers
    # A quantity in a second unit, as in "r90 [pix]", has a value only where the first has none.
    columns = [(name.partition(" [")[0], values) for name, values in numbers.items()]
    names = ("id", "color", "seeing_from", "overrides", *FLAG_COLUMNS)
    text_rows = zip(*(_get_strings(table, name) for name in names), strict=True)
    for index, (galaxy_id, color, psf_origin, overrides, *flags) in enumerate(text_rows):
        row = {k: value for k, values in columns if math.isfinite(value := float(values[index]))}
        files = file_index.find_files(galaxy_id)._replace(ifu=None, other_maps={})
        yield CardJob(
            id=galaxy_id,
            files=files,
            catalog_values=_restore_catalog_values(row, color, psf_origin),
            digest="",
            overrides=Overrides.from_json(overrides),
            numbers=row,
            flags=" ".join(flags),
            image_stem=f"{index:07d}",
            notice=model_notice or _describe_file_change(digests.get(galaxy_id), files),
            has_rgb_wcs=has_rgb_wcs,
        )


def _restore_catalog_values(row: dict[str, float], color: str, psf_origin: str) -> CatalogValues:
    disk = {name: row.get(name, math.nan) for name in _DISK_COLUMNS}
    if math.isnan(disk["ra"]):  # Without a WCS, the disk is measured again.
        disk["r50"] = disk["r90"] = math.nan
    psf_fwhms, rgb_position = {}, None
    if psf_origin == "caller":
        fwhms = (row.get(name, math.nan) for name in ("seeing_blue", "seeing_red"))
        psf_fwhms = dict(zip(split_color(color), fwhms, strict=True))
    if "pixel_scale" in row:
        rgb_position = RGBPosition(*(row[name] for name in RGBPosition._fields))
    return CatalogValues(disk, psf_fwhms=psf_fwhms, rgb_position=rgb_position)
