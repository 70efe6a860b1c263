"""Measurement of one galaxy of a batch, in a worker process."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import auto
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d import exceptions
from zb3d.flags import StringEnum
from zb3d.formats.archive import Member, deduplicate_members, get_single_member
from zb3d.formats.fits.units import format_unit
from zb3d.formats.picture import is_rgb_file
from zb3d.formats.tables.overrides import Overrides
from zb3d.formats.tables.results import Row, escape_invalid_utf8
from zb3d.galaxy import Galaxy
from zb3d.galaxy.assembly import CatalogRow
from zb3d.maps.cube import Cube
from zb3d.maps.cutout import Cutout
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage
from zb3d.survey.batch_catalog import CatalogValues, RGBPosition
from zb3d.survey.file_index import CutoutFiles, GalaxyFiles
from zb3d.survey.overrides import OVERRIDES_COLUMN

__all__ = [
    "Job",
    "JobOptions",
    "Status",
    "build_row",
    "is_same_model",
    "measure_job",
    "read_cutout",
    "read_galaxy",
]

#: The largest integer that a float64 column stores exactly. Larger ones are stored as text.
_MAX_EXACT_INTEGER = 2**53


class Status(StringEnum):
    """A row's ``status``. Each input also has two, such as ``missing_map`` and ``bad_map``."""

    OK = auto()
    MISALIGNED = auto()
    NO_OVERLAP = auto()
    NO_WCS = auto()
    UNMEASURABLE = auto()
    BAD_VALUE = auto()
    MISSING_EBV = auto()
    FUNCTION_ERROR = auto()
    WORKER_DIED = auto()
    ERROR = auto()


#: The first exception type that matches gives the status.
_EXCEPTION_STATUSES = (
    (exceptions.AlignmentError, Status.MISALIGNED),
    (exceptions.NoOverlapError, Status.NO_OVERLAP),
    (exceptions.NoWCSError, Status.NO_WCS),
    (exceptions.MeasurementError, Status.UNMEASURABLE),
    (ValueError, Status.BAD_VALUE),
)


@dataclass(frozen=True)
class Job:
    """One galaxy's inputs, and the digest of its files."""

    id: str
    files: GalaxyFiles
    catalog_values: CatalogValues
    digest: str
    overrides: Overrides = field(default=Overrides(), kw_only=True)


@dataclass(frozen=True)
class JobOptions:
    """The options that all jobs share; see `zb3d.survey.batch`."""

    #: Keyword arguments for `zb3d.Galaxy` and for `zb3d.Cutout.read`.
    galaxy: dict[str, Any]
    cutout: dict[str, Any]
    #: For each other map, keyword arguments for `zb3d.SkyMap.read` of its data and its errors.
    other_maps: Mapping[str, list[dict[str, Any]]] = frozendict()
    measurements: tuple[str, ...] = ()
    ifu_maps: Sequence[str] | None = None
    color: str | None = None
    function: Callable[[Galaxy], Mapping[str, Any]] | None = None
    #: The name of the model that must predict the maps; None if they are read from files.
    model: str | None = None


class _JobError(Exception):
    """A failure whose arguments are the row's status and message."""


def is_same_model(first: str | None, second: str | None) -> bool:
    """Return whether two model names end in the same digest, as renamed weights do."""
    return bool(first and second and first.split()[-1] == second.split()[-1])


def build_row(job: Job, status: str, message: str) -> Row:
    """Return a row that has a status and a message, but no measurements."""
    values = {"id": job.id, "status": str(status), "message": escape_invalid_utf8(message)}
    return Row(values | {OVERRIDES_COLUMN: job.overrides.to_json()}, {}, job.digest)


def measure_job(job: Job, options: JobOptions) -> Row:
    """Return a job's row. An exception becomes the row's status and message."""
    try:
        with warnings.catch_warnings(action="ignore", category=exceptions.Zb3dWarning):
            return Row(*_convert_for_storage(_measure_galaxy(job, options)), job.digest)
    except _JobError as error:
        return build_row(job, *error.args)
    except Exception as error:
        for exception_type, status in _EXCEPTION_STATUSES:
            if isinstance(error, exception_type):
                return build_row(job, status, exceptions.format_error(error))
        return build_row(job, Status.ERROR, repr(error))


def read_galaxy(job: Job, options: JobOptions) -> Galaxy:
    """Read a job's files."""
    files, other_maps = job.files, {}
    for name, groups in files.other_maps.items():
        if groups[0]:
            skymaps = [
                _read_input(f"{name}_map", members, partial(_read_member, SkyMap.read, **keywords))
                for members, keywords in zip(groups, options.other_maps[name], strict=True)
            ]
            other_maps[name] = skymaps if len(skymaps) > 1 else skymaps[0]
    return Galaxy.read(
        _read_input("map", files.maps, partial(_read_member, SegmentationMap.read)),
        cutout=_read_input("cutout", files.cutouts, read_cutout, job.catalog_values, options),
        ifu=_read_input("ifu", files.ifu, _read_ifu_maps, files.ifu_psf_fwhm),
        cube=_read_input("cube", files.cube, lambda paths: Cube.read(_get_single_path(paths))),
        maps=other_maps,
        disk=CatalogRow(job.catalog_values.disk),
        id=job.id,
        overrides=job.overrides,
        **options.galaxy,
    )


def _read_input(input_name: str, files: Any, read: Callable, *args: Any) -> Any:
    """Return ``read(files, *args)``, or None for an unused input. Statuses name the input."""
    if files is None:
        return None
    if not files:
        raise _JobError(f"missing_{input_name}", f"no {input_name} file has this id")
    try:
        return read(files, *args)
    except (exceptions.FormatError, OSError) as error:
        raise _JobError(f"bad_{input_name}", exceptions.format_error(error)) from None


def _read_member(read: Callable, members: list[Member], **keywords: Any) -> Any:
    return read(get_single_member(members).open(), **keywords)


def read_cutout(
    files: CutoutFiles, values: CatalogValues, options: JobOptions
) -> Cutout | RGBImage:
    """Read a galaxy's cutout, with the catalogue's E(B-V) and PSF FWHMs."""
    if isinstance(files, list) and is_rgb_file(files[0]):
        return _read_rgb_image(files, values.rgb_position)
    if values.ebv is not None and math.isnan(values.ebv):
        # The batch would otherwise mix extinction-corrected and uncorrected colours.
        raise _JobError(Status.MISSING_EBV, "the catalogue has no ebv for this galaxy")
    if isinstance(files, dict):
        sources: Any = {band: get_single_member(members).open() for band, members in files.items()}
    else:
        sources = [member.open() for member in deduplicate_members(files)]
    psf = {band: fwhm * u.arcsec for band, fwhm in values.psf_fwhms.items() if fwhm > 0}
    keywords: dict[str, Any] = {"ebv": values.ebv, "psf": psf} | options.cutout
    return Cutout.read(sources, **keywords)


def _read_rgb_image(members: list[Member], position: RGBPosition | None) -> RGBImage:
    source = get_single_member(members).open()
    if position is None:
        return RGBImage.read(source)
    ra, dec, pixel_scale = position
    if not all(map(math.isfinite, position)):
        raise ValueError(
            f"{members[0].name} needs a position and a pixel scale, got {ra=}, {dec=} and "
            f"{pixel_scale=}"
        )
    return RGBImage.read(source, SkyCoord(ra, dec, unit=u.deg), pixel_scale * u.arcsec)


def _get_single_path(paths: list[str]) -> str:
    if len(paths) > 1:
        raise exceptions.FormatError(f"expected one file for this id, got {' and '.join(paths)}")
    return paths[0]


def _read_ifu_maps(paths: list[str], psf_fwhm: float | None) -> IFUMaps:
    if psf_fwhm is not None and math.isnan(psf_fwhm):
        raise exceptions.FormatError(f"{paths[0]}: its observation is not in the CubeObs table")
    source = _get_single_path(paths) if any("-MAPS" in path for path in paths) else paths
    return IFUMaps.read(source, psf=psf_fwhm and psf_fwhm * u.arcsec)


def _measure_galaxy(job: Job, options: JobOptions) -> dict[str, Any]:
    galaxy = read_galaxy(job, options)
    if options.model and not is_same_model(galaxy.segmentation.metadata.model, options.model):
        raise _JobError(Status.ERROR, f"the weights {options.model} changed during the batch")
    default_maps = () if job.files.ifu is None else ("Halpha",)
    map_names = [*(options.ifu_maps or default_maps), *job.files.other_maps]
    row = {"id": job.id, "status": Status.OK}
    row |= galaxy.measure(options.measurements, maps=map_names, color=options.color)
    if options.function is None:
        return row
    try:
        user_columns = dict(options.function(galaxy) or {})
        _convert_for_storage(user_columns)  # A value that cannot be stored is the function's error.
    except (Exception, SystemExit) as error:
        raise _JobError(Status.FUNCTION_ERROR, repr(error)) from None
    if reserved := sorted(user_columns.keys() & {*row, "catalog_digest"}):
        raise _JobError(Status.FUNCTION_ERROR, f"function returned reserved columns {reserved}")
    # NaN means a missing value in a column of any type.
    return row | {
        k: None if isinstance(v, float) and v != v else v for k, v in user_columns.items()
    }


def _convert_for_storage(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a row's values as str, bool, float or float arrays, and their units."""
    values, units = {}, {}
    for key, value in row.items():
        name = escape_invalid_utf8(str(key))
        if isinstance(value, u.Quantity):
            units[name] = format_unit(value.unit)
            # A view is faster, but would drop the mask of a subclass.
            value = np.asarray(value) if type(value) is u.Quantity else value.value
        values[name] = _convert_value(value)
    return values, units


def _convert_value(value: Any) -> Any:
    if type(value) is np.ndarray:
        return np.asarray(value, float).ravel() if value.ndim else float(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) or (
        isinstance(value, int | np.integer) and abs(int(value)) > _MAX_EXACT_INTEGER
    ):
        return escape_invalid_utf8(str(value))
    if value is None:
        return None
    return _convert_value(np.asarray(np.ma.filled(np.ma.asarray(value, float), np.nan)))
