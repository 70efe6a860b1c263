"""Downloading a galaxy's files by its name or position."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.coordinates.name_resolve import NameResolveError

from zb3d.exceptions import DownloadError, MeasurementError, Zb3dWarning
from zb3d.flags import Flag
from zb3d.formats.files import atomic_path
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps
from zb3d.remote import services
from zb3d.remote.download import announce_downloads

__all__ = ["FetchedFiles", "fetch_files"]

#: The widths in arcsec of the first cutout that is requested, and of the widest.
MIN_WIDTH, MAX_WIDTH = 80.0, 2400.0
#: Empirical; the search for an undetected galaxy stops at this width in arcsec.
MAX_SEARCH_WIDTH = MAX_WIDTH / 4
#: In units of R90: the width that leaves enough background, and the width that is requested.
SUFFICIENT_WIDTH, TARGET_WIDTH = 5.0, 6.0
#: Empirical; a cutout over this multiple of the target width is too coarsely sampled.
MAX_OVERSIZE = 1.4
#: Empirical; extra factors on the width if the galaxy is undetected, or is truncated.
UNDETECTED_GROWTH, TRUNCATED_GROWTH = 3, 1.5
#: A position within this separation of a MaNGA target is that galaxy.
MANGA_MATCH_RADIUS = 5 * u.arcsec
#: MaNGA has no targets south of this, so its catalogue need not be downloaded.
MANGA_MIN_DECLINATION = -12 * u.deg


class FetchedFiles(NamedTuple):
    """One galaxy's name and downloaded files."""

    id: str
    cutout: Path
    ifu: Path | None


def _resolve_name(name: str) -> SkyCoord:
    """Return an object's position from Sesame. The result is cached on disk."""
    digest = hashlib.sha256("".join(name.lower().split()).encode()).hexdigest()[:16]
    path = services.resolve_download_path(None, f"name-{digest}.json")
    if not path.exists():
        try:
            position = SkyCoord.from_name(name)
        except NameResolveError as error:
            cause = " ".join(str(error).split())
            raise ValueError(f"{name!r} is neither a file nor a resolvable name: {cause}") from None
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path, overwrite=True) as temporary_path:
            temporary_path.write_text(json.dumps([position.ra.deg, position.dec.deg]))
    return SkyCoord(*json.loads(path.read_text()), unit=u.deg)


def _download_manga_match(
    position: SkyCoord, url: str, log: Callable[[str], object]
) -> Path | None:
    """Download the MAPS file of the MaNGA target at ``position``, if there is one."""
    if position.dec < MANGA_MIN_DECLINATION:
        return None
    try:
        drpall = services.load_drpall(url)
    except DownloadError as error:
        warnings.warn(f"MaNGA was not searched: {error}", Zb3dWarning, stacklevel=4)
        return None
    ra, dec = drpall.read_positions()
    valid_rows = np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90))
    separations = position.separation(SkyCoord(ra[valid_rows], dec[valid_rows], unit=u.deg))
    if not valid_rows.size or separations.min() > MANGA_MATCH_RADIUS:
        return None
    manga_id = str(
        drpall.read_strings(drpall.require_column("mangaid"))[int(valid_rows[separations.argmin()])]
    )
    log(f"MaNGA observed it as {manga_id}")
    try:
        return services.manga(manga_id, url=url)
    except DownloadError as error:
        if error.status != 404:
            raise
    log(f"MaNGA has no MAPS file for {manga_id}")
    return None


def _download_cutout(name: str, position: SkyCoord, width: float, layer: str, url: str) -> Path:
    """Download cutouts of increasing ``width`` until one contains the galaxy and background."""
    ra, dec = position.ra.deg, position.dec.deg
    while True:
        try:
            path = services.download_cutout(ra, dec, width, None, None, layer, False, url)
        except DownloadError as error:
            if error.status != 500:
                raise
            raise DownloadError(f"{name} seems outside layer {layer} ({error})", 500) from None
        try:
            disk = Disk.measure(Cutout.read(path))
        except MeasurementError:  # the galaxy may fill the cutout
            if width >= MAX_SEARCH_WIDTH:
                raise MeasurementError(f"{name}: no galaxy detected at this position") from None
            width *= UNDETECTED_GROWTH
            continue
        target_width = TARGET_WIDTH * disk.edge
        if width > max(MAX_OVERSIZE * target_width, 2 * MIN_WIDTH):
            width = max(round(target_width), MIN_WIDTH)
            return services.download_cutout(ra, dec, width, None, None, layer, False, url)
        if width >= min(SUFFICIENT_WIDTH * disk.edge, MAX_WIDTH):
            return path
        growth = TRUNCATED_GROWTH if Flag.TRUNCATED in disk.flags else 1
        width = min(round(target_width * growth), MAX_WIDTH)


def fetch_files(
    target: str | SkyCoord,
    *,
    require_model: bool = False,
    manga: bool = True,
    layer: str = "ls-dr10",
    cutout_url: str = services.LEGACY_URL,
    sdss_url: str = services.SDSS_URL,
    announce: Callable[[str], object] | None = print,
) -> FetchedFiles:
    """Download a galaxy's cutout and MaNGA maps into the cache; see `zb3d.Galaxy.fetch`.

    With ``require_model``, a missing torch is reported before any download.
    """
    if not isinstance(target, str | SkyCoord) or not getattr(target, "isscalar", bool(target)):
        raise TypeError(f"target must be a galaxy's name or a scalar SkyCoord, got {target!r}")
    if require_model:
        import_module("zb3d.model")
    log, ifu_path, width = announce or str, None, MIN_WIDTH
    with announce_downloads(log):
        if isinstance(target, SkyCoord):
            position = target.icrs
            name = f"{position.ra.deg:.5f}{position.dec.deg:+.5f}"
        elif re.fullmatch(r"\d+-\d+", name := target.strip()):  # a plate-IFU or a MaNGA-ID
            ifu_path = services.manga(name, url=sdss_url)
            ifu = IFUMaps.read(ifu_path)
            position = ifu.disk.center if ifu.disk else SkyCoord(*ifu.grid.center, unit=u.deg)
            if ifu.disk and np.isfinite(ifu.disk.edge):
                width = min(max(round(TARGET_WIDTH * ifu.disk.edge), MIN_WIDTH), MAX_WIDTH)
        else:
            position = _resolve_name(name)
            log(f"{name} is at {position.ra.deg:.5f} {position.dec.deg:+.5f}")
        if manga and ifu_path is None:
            ifu_path = _download_manga_match(position, sdss_url, log)
        cutout_path = _download_cutout(name, position, width, layer, cutout_url)
    return FetchedFiles(name, cutout_path, ifu_path)
