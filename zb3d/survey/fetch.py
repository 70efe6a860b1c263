"""Downloading survey data.

Files are saved in ``folder``, or else in the user's cache directory or ``$ZB3D_CACHE``. Existing
files are not downloaded again, and a file is kept only if it parses. ``url`` selects a mirror.
"""

import fnmatch
import math
import re
import zipfile
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import numpy as np
from astropy import units as u
from tqdm import tqdm
lazy import requests

from zb3d.exceptions import DownloadError
from zb3d.formats.files import get_cache_directory
from zb3d.formats.tables.catalog import Catalog, TableLike
from zb3d.imaging.rgb import GALAXY_ZOO_IMAGE_SIZE, compute_field_of_view
from zb3d.remote.download import download_file, open_url
from zb3d.remote.services import (
    LEGACY_URL,
    OptionalDirectory,
    cutout,
    download_cutout,
    gz3d,
    manga,
    resolve_download_path,
)
from zb3d.survey.selection import R50_COLUMNS

__all__ = ["cutout", "cutouts", "gz3d", "manga", "zenodo"]

ZENODO_URL = "https://zenodo.org"
#: This many consecutive HTTP errors indicate a failure of the service, and not of one galaxy.
_MAX_CONSECUTIVE_ERRORS = 3
#: Statuses that stop a download at once. None is a connection failure.
_FATAL_STATUSES = (None, HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


def cutouts(
    catalog: TableLike,
    folder: OptionalDirectory,
    *,
    layer: str = "ls-dr8",
    invvar: bool = False,
    url: str = LEGACY_URL,
    progress: bool = True,
) -> dict[str, Path | Exception]:
    """Download a `cutout` for each galaxy of a catalogue, one at a time, named by its id.

    Parameters
    ----------
    catalog : path or table
        With an id, ``ra``, ``dec``, and ``est_dr5_pixscale`` or a half-light radius.
    folder : path
        The output directory.
    layer, invvar, url : optional
        As for `cutout`.
    progress : bool, optional
        Show a progress bar.

    Returns
    -------
    results : dict
        For each id, its path or the error that it caused. If the service cannot be reached,
        or keeps failing, `~zb3d.exceptions.DownloadError` is raised; run it again to resume.

    Examples
    --------
    >>> fetch.cutouts("sample.parquet", "cutouts")  # doctest: +SKIP
    """
    table = Catalog(catalog)
    results: dict[str, Path | Exception] = {}
    error_count = 0
    rows = zip(
        table.read_ids().to_pylist(), *table.read_positions(), _compute_fields(table), strict=True
    )
    for name, ra, dec, field in tqdm(rows, total=len(table), unit="galaxy", disable=not progress):
        try:
            results[name] = download_cutout(ra, dec, field, folder, name, layer, invvar, url)
            error_count = 0
        except (ValueError, FileExistsError) as error:
            results[name] = error
        except DownloadError as error:
            # The service returns 500 for a position outside its footprint.
            error_count += error.status != HTTPStatus.INTERNAL_SERVER_ERROR
            if error.status in _FATAL_STATUSES or error_count >= _MAX_CONSECUTIVE_ERRORS:
                raise
            results[name] = error
    return results


def _compute_fields(table: Catalog) -> Iterable[float]:
    """Return each galaxy's field of view in arcsec, or NaN if it has no radius."""
    if name := table.find("est_dr5_pixscale"):
        return GALAXY_ZOO_IMAGE_SIZE * table.read_numbers(name)
    r50_column, columns = (
        table.read_numbers(table.require_column(*R50_COLUMNS), u.arcsec),
        table.read_geometry(),
    )
    r90_column = columns.get("circular_r90", columns.get("r90", np.full(len(table), np.nan)))
    return (
        compute_field_of_view(r50, r90) if r50 > 0 else math.nan
        for r50, r90 in zip(r50_column, np.where(r90_column > 0, r90_column, np.inf), strict=True)
    )


def zenodo(
    record: str | int,
    pattern: str = "*",
    *,
    folder: OptionalDirectory = None,
    url: str = ZENODO_URL,
) -> list[Path]:
    """Download a Zenodo record's files, and verify their checksums.

    Parameters
    ----------
    record : int or str
        The record's id, DOI or URL. The Galaxy Zoo DESI catalogues are 8360385. For the
        ZooBot:3D maps, take the id from the paper's data statement.
    pattern : str, optional
        Fetch only the files that match, such as ``"MaNGA-*.zip"``.
    folder, url : optional
        The output directory, and the service's base URL.

    Returns
    -------
    paths : list of `~pathlib.Path`
        The files that match, in the order of their names. Zips are not unpacked.

    Examples
    --------
    >>> fetch.zenodo("10.5281/zenodo.8360385", "external*")  # doctest: +SKIP
    """
    match = re.fullmatch(r"(?:.*zenodo\.|.*/records?/)?(\d+)/?", str(record).strip(), re.I)
    if not match:
        raise ValueError(f"record must be a Zenodo id, DOI or URL, got {record!r}")
    record_id = match[1]
    record_url = f"{url}/api/records/{record_id}"
    try:
        with open_url(record_url) as response:
            listing = response.json()
        checksums = {entry["key"]: entry.get("checksum") for entry in listing["files"]}
    except requests.RequestException, KeyError, TypeError:
        raise DownloadError(f"{record_url}: the response is not a list of files") from None
    if not (names := sorted(fnmatch.filter(checksums, pattern))):
        raise ValueError(f"{pattern=} matches no file of record {record_id}: {sorted(checksums)}")
    # A concept id resolves to the record's latest version, which has a different id.
    files_url = f"{url}/records/{quote(str(listing.get('id', record_id)))}/files"
    if folder is None:
        folder = get_cache_directory() / "downloads" / f"zenodo-{record_id}"
    return [
        download_file(
            f"{files_url}/{quote(name)}?download=1",
            resolve_download_path(folder, name),
            _validate_zip if name.lower().endswith(".zip") else _validate_not_html,
            checksum=checksums[name],
        )
        for name in names
    ]


def _validate_zip(path: str) -> None:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path}: not a complete zip file")


def _validate_not_html(path: str) -> None:
    with Path(path).open("rb") as file:
        if file.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise ValueError(f"{path}: expected data, got an HTML page")
