"""Batch measurement of a sample."""

import os
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from astropy import units as u
from tqdm import tqdm
lazy import distributed

from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.formats.files import Files
from zb3d.formats.tables import verdicts
from zb3d.formats.tables.catalog import TableLike
from zb3d.formats.tables.results import Row, Store
from zb3d.galaxy import ALIGNMENT_MODES, Galaxy
from zb3d.galaxy.registry import OPTIONAL_MEASUREMENTS
from zb3d.segmentation.components import CENTER_RADIUS
from zb3d.segmentation.threshold import MIN_PEAK, has_feature, parse_rules
from zb3d.survey.batch_catalog import BatchCatalog
from zb3d.survey.file_index import FileIndex
from zb3d.survey.functions import identify_function
from zb3d.survey.overrides import BatchOverrides
from zb3d.survey.rows import Job, JobOptions, Status, measure_job
from zb3d.survey.workers import ClusterPool, LocalPool, WorkerPool
lazy from zb3d.model import Predictor

__all__ = ["batch"]

#: Seconds between writes of finished rows, which bounds the work lost when a run is killed.
_FLUSH_INTERVAL = 1.0


def batch(
    maps: Files | None,
    output: str | os.PathLike[str],
    *,
    cutouts: Files | None = None,
    ifu: str | os.PathLike[str] | None = None,
    cubes: str | os.PathLike[str] | None = None,
    cubeobs: TableLike | None = None,
    other_maps: Mapping[str, Any] | None = None,
    map_psf: Mapping[str, u.Quantity] | None = None,
    catalog: TableLike | None = None,
    overrides: TableLike | None = None,
    pixel_scale: u.Quantity | None = None,
    threshold: Mapping[str, Any] | None = None,
    alignment: str = "check",
    measure_disk: bool = False,
    measure: Sequence[str] = (),
    ifu_maps: Sequence[str] | None = None,
    color: str | None = None,
    zero_points: float | Mapping[str, float] | None = None,
    psf: u.Quantity | Mapping[str, u.Quantity] | None = None,
    clean: bool = True,
    function: Callable[[Galaxy], Mapping[str, Any]] | None = None,
    weights: str | os.PathLike[str] | None = None,
    prune: bool = False,
    workers: int | None = None,
    scheduler: str | distributed.Client | None = None,
    progress: bool = True,
    announce: Callable[[str], object] | None = None,
) -> Counter[str]:
    """Measure every galaxy of a sample, and write one Parquet row for each.

    A failure affects only that galaxy's row, whose ``status`` gives the cause. Calling again with
    the same arguments resumes: it retries the failures, and remeasures any galaxy whose files,
    catalogue values or corrections have changed. A measured row is kept if its files or its
    catalogue entry are gone, or if its new measurement fails. A catalogue or corrections may be
    added. Other arguments, or another version of zb3d, on the same output raise an error, as do
    maps from several models. Each row is that of `zb3d.Galaxy.measure`.
    Read the rows with `read_results` or ``pandas.read_parquet``.

    Parameters
    ----------
    maps : path, list of paths, `zb3d.Release` or None
        Directories or zips of maps. A galaxy's id is its file's stem. With None, maps are
        predicted from the cutouts.
    output : path
        The output directory.
    cutouts : path, list of paths or mapping from bands to them, optional
        Directories or zips of cutouts, for the colours of Figures 9 and 10. There may be a file
        for each band, in several directories or named ``ID_g.fits`` and ``ID_r.fits``. A galaxy
        without a FITS cutout may have a JPEG or PNG image, which gives no colours.
    ifu : path, optional
        A directory of MaNGA MAPS files or SAMI maps, for region means of ``ifu_maps``. They are
        matched by the catalogue's ``plateifu`` or ``catid``, or else by the galaxy's id. A Galaxy
        Zoo: 3D file finds its MAPS file by their MaNGA-ID.
    cubes : path, optional
        A directory of cubes, matched in the same way, for the spectra of the regions.
    cubeobs : path or table, optional
        SAMI's CubeObs table, which gives each galaxy's best observation and its PSF FWHM.
    other_maps : mapping of str to path, optional
        For each name, a directory or zip of FITS maps; or a tuple of two, with their errors.
        ``"DIRECTORY[HDU]"`` selects an extension.
    map_psf : mapping of str to `~astropy.units.Quantity`, optional
        The PSF FWHM of any of ``other_maps``. By default, that in each file's header.
    catalog : path or table, optional
        Names the galaxies in ``dr8_id`` or ``id``, and may give ``ebv``, ``psfsize_BAND`` and the
        columns of `zb3d.Disk.from_catalog`. With ``r90`` and no shape, radii are circular about
        the map's centre. Without ``r90``, the disk is measured from the cutout. A regular velocity
        field refines the orientation.
    overrides : path or table, optional
        Manual corrections, as a `report` saves them; see `zb3d.Galaxy`. Those in ``_verdicts.csv``
        in the output directory are always applied. The batch stores them and any verdicts, and
        each row records its own in ``overrides``. To undo one, blank its cells or delete its row,
        and pass the table again.
    pixel_scale : `~astropy.units.Quantity`, optional
        Of JPEG and PNG images, which are centred on the catalogue's positions. By default, the
        catalogue's ``pixel_scale``; without either, lengths are in each image's pixels.
    threshold : dict, optional
        Arguments for `zb3d.SegmentationMap.threshold`.
    alignment : {"check", "fix", "skip"}, optional
        Whether a mismatch in `zb3d.check_alignment` fails the galaxy, is corrected, or is ignored.
    measure_disk : bool, optional
        Measure every disk, ignoring the catalogue's geometry.
    measure : list of str, optional
        Additional measurements, from "bar", "arms", "rings", "contrast", "fractions", "sweep",
        "offset", "bpt", "sfr" and "rotation".
    ifu_maps : list of str, optional
        The maps to measure, by any name that ``galaxy[name]`` takes. By default, Halpha.
    color : str, optional
        As for `zb3d.Galaxy.measure`.
    zero_points, psf, clean : optional
        As for `zb3d.Cutout`.
    function : callable, optional
        Takes a `zb3d.Galaxy`, and returns a mapping of additional columns.
    weights : path, optional
        The model for predicted maps.
    prune : bool, optional
        Delete the measured rows that the current inputs do not reproduce, so that the output
        equals that of a new batch.
    workers : int, optional
        The number of processes. By default, one for each core.
    scheduler : str or ``distributed.Client``, optional
        Run on a Dask cluster, whose workers must see the inputs at the same paths.
    progress : bool, optional
        Show a progress bar.
    announce : callable, optional
        Called before the run with messages that list the catalogue's used and unused columns,
        and count the corrections and the kept rows whose inputs are gone.

    Returns
    -------
    counts : `collections.Counter`
        The number of galaxies with each status.

    Examples
    --------
    >>> from zb3d import simulate, survey
    >>> simulate.write_sample(tmp_path, 3)  # any empty directory
    >>> survey.batch(tmp_path / "maps", tmp_path / "out", cutouts=tmp_path / "cutouts")
    Counter({'ok': 3})
    """
    measure = (measure,) if isinstance(measure, str) else tuple(measure)
    ifu_maps = (ifu_maps,) if isinstance(ifu_maps, str) else ifu_maps and tuple(ifu_maps)
    threshold, other_maps, map_psf = dict(threshold or {}), other_maps or {}, dict(map_psf or {})
    _validate_options(measure, alignment, workers, scheduler)
    if maps is None and cutouts is None:
        raise ValueError("maps or cutouts is required, got None for both")
    if not (cutouts or ifu or cubes or other_maps or measure or function):
        raise ValueError("nothing to measure: pass cutouts, ifu, cubes, other_maps or measure")
    for name in ("bpt", "sfr", "rotation"):
        if name in measure and not (ifu or other_maps):
            raise ValueError(f"measure={name!r} requires ifu or other_maps")
    has_catalog = catalog is not None
    model_name = Predictor(weights, device="cpu").name if maps is None else None
    weights = None if weights is None else str(Path(weights).expanduser().absolute())
    files = FileIndex(maps, cutouts, other_maps, ifu, cubes, cubeobs, has_catalog=has_catalog)
    galaxies = BatchCatalog(catalog, files, pixel_scale)
    if announce:
        _announce_inputs(announce, files, galaxies)
    galaxy_options = {"alignment": alignment, "measure_disk": measure_disk}
    cutout_options = {"zero_points": zero_points, "psf": psf, "clean": clean}
    settings = files.build_settings()
    settings |= {"pixel_scale": galaxies.pixel_scale, "catalog": galaxies.column_names}
    settings |= galaxy_options | cutout_options | _build_threshold_settings(**threshold)
    settings |= {"measure": sorted(measure), "ifu_maps": ifu_maps, "color": color}
    settings |= {"function": identify_function(function), "model": model_name}
    settings |= {"weights": weights, "map_psf": map_psf}
    options = JobOptions(
        galaxy=galaxy_options | {"threshold": threshold, "weights": weights, "device": "cpu"},
        cutout={name: value for name, value in cutout_options.items() if value is not None},
        other_maps={
            name: [selector | {"name": name, "psf": map_psf.get(name)} for selector in selectors]
            for name, selectors in files.map_selectors.items()
        },
        measurements=measure,
        ifu_maps=ifu_maps,
        color=color,
        function=function,
        model=model_name,
    )
    directory = Path(output).expanduser()
    corrections, notices = _update_overrides(directory, overrides, galaxies)

    def compute_values_digest(galaxy_id: str) -> str | None:
        return galaxies.compute_values_digest(galaxy_id, corrections.corrections.get(galaxy_id, ""))

    digests = compute_values_digest, galaxies.compute_files_digest
    with Store(directory, settings, galaxies.row_indices, *digests, prune=prune) as store:
        corrections.write()
        if announce:
            _announce_plan(announce, store, notices)
        with closing(_start_pool(options, workers, scheduler)) as pool:
            jobs = _generate_jobs(galaxies, corrections, store.completed_ids)
            counts = _measure_galaxies(jobs, pool, store, progress)
    for message in _list_warnings(store, corrections, galaxies):
        warnings.warn(message, Zb3dWarning, stacklevel=2)
    return counts


def _update_overrides(
    directory: Path, source: TableLike | None, galaxies: BatchCatalog
) -> tuple[BatchOverrides, list[str]]:
    """Return the corrections of this run, and messages that describe them. Nothing is written."""
    corrections = BatchOverrides.read(directory)
    previous_ids, previous_sources = set(corrections.corrections), dict(corrections.sources)
    for table in corrections.update(source):
        for galaxy_id, row in table.overrides.items():
            if row and galaxy_id not in previous_ids and not galaxies.has_galaxy(galaxy_id):
                raise FormatError(
                    f"{table.name}: {table.locations[galaxy_id]}: id {galaxy_id!r} matches no "
                    f"galaxy of this batch, whose first id is {next(iter(galaxies.row_indices))!r}"
                )
    origins = Counter(corrections.sources.get(key) or "a table" for key in corrections.corrections)
    notices = [f"Corrections of {count:,} galaxies, from {name}" for name, count in origins.items()]
    if removed_ids := previous_ids - corrections.corrections.keys():
        notices.append(
            f"Removing the corrections of {len(removed_ids):,} galaxies, such as "
            f"{min(removed_ids)}, whose rows are now blank or deleted"
        )
    source_name = corrections.name_source(source) if source is not None else verdicts.FILE_NAME
    if foreign_ids := [key for key in removed_ids if previous_sources.get(key) != source_name]:
        message = (
            f"blank rows remove {len(foreign_ids):,} galaxies' corrections that another table "
            f"supplied, such as those of {min(foreign_ids)}; pass that table again to restore them"
        )
        warnings.warn(message, Zb3dWarning, stacklevel=3)
    return corrections, notices


def _announce_plan(announce: Callable, store: Store, notices: list[str]) -> None:
    for notice in notices:
        announce(notice)
    if store.outdated_count:
        announce(
            f"Remeasuring {store.outdated_count:,} galaxies whose files, catalogue values or "
            "corrections have changed"
        )
    if store.orphaned_ids:
        announce(
            f"Keeping {len(store.orphaned_ids):,} rows whose files or catalogue entries are "
            f"gone, such as {min(store.orphaned_ids)}; --prune deletes them"
        )


def _list_warnings(store: Store, corrections: BatchOverrides, galaxies: BatchCatalog) -> list[str]:
    messages = store.list_conflicts()
    if failures := store.discarded_failures:
        example = "{id} ({status}: {message})".format_map(failures[0].values)
        messages.append(
            f"{len(failures):,} galaxies keep their earlier rows because their changed files, "
            f"values or corrections failed, such as {example}; set prune to replace those rows"
        )
    corrected_ids = corrections.corrections.keys()
    if skipped_ids := (corrected_ids - galaxies.row_indices.keys()) | (
        corrected_ids & store.orphaned_ids
    ):
        messages.append(
            f"{len(skipped_ids):,} galaxies that have corrections were not measured, because "
            f"their files or catalogue entries are missing, such as {min(skipped_ids)}"
        )
    return messages


def _validate_options(
    measure: Sequence[str], alignment: str, workers: int | None, scheduler: object
) -> None:
    if unknown := sorted(set(measure) - set(OPTIONAL_MEASUREMENTS)):
        raise ValueError(f"measure must be among {list(OPTIONAL_MEASUREMENTS)}, got {unknown}")
    if alignment not in ALIGNMENT_MODES:
        raise ValueError(f"alignment must be one of {ALIGNMENT_MODES}, got {alignment!r}")
    if workers is not None and (workers < 1 or scheduler is not None):
        raise ValueError(f"workers must be at least 1, or None with a scheduler, got {workers}")


def _build_threshold_settings(min_peak: float = MIN_PEAK, **rules: Any) -> dict[str, Any]:
    has_feature(1, min_peak)  # Validates min_peak.
    return {"threshold": parse_rules(**rules), "min_peak": min_peak, "center_radius": CENTER_RADIUS}


def _announce_inputs(announce: Callable, files: FileIndex, galaxies: BatchCatalog) -> None:
    if files.ignored_rgb_count:
        announce(f"Ignoring {files.ignored_rgb_count:,} JPEG or PNG files beside the FITS cutouts")
    if names := galaxies.column_names:
        announce("From the catalogue: " + ", ".join(f"{k} = {v!r}" for k, v in names.items()))
    if galaxies.unused_columns:
        announce(f"Not used: {', '.join(map(repr, galaxies.unused_columns))}")


def _start_pool(
    options: JobOptions, workers: int | None, scheduler: Any
) -> LocalPool | ClusterPool:
    run_job = partial(measure_job, options=options)
    return LocalPool(run_job, workers) if scheduler is None else ClusterPool(run_job, scheduler)


def _generate_jobs(
    galaxies: BatchCatalog, corrections: BatchOverrides, finished_ids: set[str]
) -> Iterator[Job]:
    for galaxy_id in galaxies.row_indices:
        if galaxy_id not in finished_ids:
            files = galaxies.find_files(galaxy_id)
            values, overrides = galaxies.get_values(galaxy_id), corrections.get_overrides(galaxy_id)
            yield Job(galaxy_id, files, values, files.compute_digest(), overrides=overrides)


def _measure_galaxies(
    jobs: Iterator[Job], pool: WorkerPool, store: Store, progress: bool
) -> Counter[str]:
    """Measure and store the galaxies that ``store`` lacks, and count all rows by status."""
    counts = Counter([str(Status.OK)] * len(store.completed_ids))
    buffer: list[Row] = []

    def flush_buffer() -> None:
        rows = buffer.copy()
        buffer.clear()  # Before writing, so that an interrupt cannot store a row twice.
        if rows:
            store.write_rows(rows)
            counts.update(row.values["status"] for row in rows)

    total, flush_time = store.galaxy_count, time.monotonic()
    with tqdm(total=total, initial=counts.total(), unit="galaxy", disable=not progress) as meter:
        try:
            for rows in pool.run_jobs(jobs):
                buffer += rows
                meter.update(len(rows))
                if time.monotonic() - flush_time > _FLUSH_INTERVAL:
                    flush_buffer()
                    flush_time = time.monotonic()
        finally:
            flush_buffer()
    counts.update(str(Status.OK) for _ in store.discarded_failures)
    return counts - Counter(row.values["status"] for row in store.discarded_failures)
