"""Downloading a galaxy's files from the Legacy Surveys and MaNGA web services."""

import math
import re
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.formats.files import PathLike, get_cache_directory
from zb3d.formats.fits import cube, image
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.surveys import legacy
from zb3d.formats.surveys.manga import CRITICAL_BIT
from zb3d.formats.tables.catalog import Catalog
from zb3d.geometry.grid import Grid
from zb3d.geometry.quantities import to_value
from zb3d.imaging.rgb import compute_field_of_view
from zb3d.remote.download import download_file

type OptionalDirectory = PathLike | None

LEGACY_URL = "https://www.legacysurvey.org/viewer"
SDSS_URL = "https://data.sdss.org/sas/dr17/manga"
#: Maximum cutout size in pixels. Wider fields use a larger pixel scale, as in Galaxy Zoo.
_MAX_CUTOUT_SIZE = 512
#: Empirical; a cutout's maximum offset in arcsec, and its maximum relative pixel scale error.
_POSITION_TOLERANCE, _SCALE_TOLERANCE = 1, 1e-3
#: The declination in degrees above which the service returns DR9 for a DR10 request.
_DR10_MAX_DEC = 32
#: The pixel scale in arcsec from which the service omits the inverse variance.
_MAX_INVVAR_SCALE = 2 * legacy.NATIVE_SCALE


def resolve_download_path(directory: OptionalDirectory, name: str) -> Path:
    """Return the path of the file ``name`` in ``directory``, which defaults to the cache."""
    if not name or name != Path(name).name or name.startswith(".") or "\\" in name:
        raise ValueError(f"name must be a file name with no directory or leading dot, got {name!r}")
    if directory is None:
        return get_cache_directory() / "downloads" / name
    return Path(directory).expanduser() / name


def _download_fits(base_url: str, name: str, directory: OptionalDirectory = None) -> Path:
    path = resolve_download_path(directory, name)
    return download_file(f"{base_url}/{quote(name)}", path, partial(FitsFile, limit=cube.MAX_BYTES))


def cutout(
    position: SkyCoord,
    r50: u.Quantity,
    r90: u.Quantity | None = None,
    *,
    folder: OptionalDirectory = None,
    name: str | None = None,
    layer: str = "ls-dr8",
    invvar: bool = False,
    url: str = LEGACY_URL,
) -> Path:
    """Download a Legacy Surveys grz cutout, with Galaxy Zoo's field of view.

    Parameters
    ----------
    position : `~astropy.coordinates.SkyCoord`
        The center of the cutout.
    r50, r90 : `~astropy.units.Quantity`
        The Petrosian radii, which set the field of view. For disks, R50 nearly always sets it.
    folder : path, optional
        The output directory. By default it is the download cache.
    name : str, optional
        The file's stem. By default it is derived from the request.
    layer : str, optional
        The data release. Galaxy Zoo DESI used DR8.
    invvar : bool, optional
        Also request the inverse variance and the mask bits. The service omits them for
        fields wider than 268 arcsec.
    url : str, optional
        The base URL of the service.

    Returns
    -------
    path : `~pathlib.Path`
        The FITS file, for `zb3d.Cutout.read`.

    Examples
    --------
    >>> fetch.cutout(SkyCoord(154.771, 46.454, unit="deg"), 9 * u.arcsec)  # doctest: +SKIP
    """
    r50_arcsec = to_value(r50, u.arcsec, "r50")
    r90_arcsec = math.inf if r90 is None else to_value(r90, u.arcsec, "r90")
    field = compute_field_of_view(r50_arcsec, r90_arcsec)
    ra, dec = position.icrs.ra.deg, position.icrs.dec.deg
    return download_cutout(ra, dec, field, folder, name, layer, invvar, url)


def download_cutout(
    ra: float,
    dec: float,
    field: float,
    folder: OptionalDirectory,
    name: str | None,
    layer: str,
    invvar: bool,
    url: str,
) -> Path:
    """Download a cutout that is ``field`` arcsec wide. See `cutout` for the other parameters."""
    if not (math.isfinite(ra + field) and abs(dec) <= 90):
        raise ValueError(
            f"{name or 'the galaxy'} must have a valid position and radius, "
            f"got ra={ra}, dec={dec} and a field of view of {field} arcsec"
        )
    size, scale = math.ceil(field / legacy.NATIVE_SCALE), legacy.NATIVE_SCALE
    if size >= _MAX_CUTOUT_SIZE:
        size, scale = _MAX_CUTOUT_SIZE, round(field / _MAX_CUTOUT_SIZE, 5)
    query: dict[str, object] = {"ra": f"{ra:.7f}", "dec": f"{dec:.7f}", "layer": layer}
    query |= {"pixscale": scale, "size": size, "bands": "grz"}
    if invvar:
        query |= {"invvar": 1, "maskbits": 1}
    name = name or f"{layer}_{ra:.6f}{dec:+.6f}_{field:.1f}{'_invvar' if invvar else ''}"

    def check_cutout(path: str) -> None:
        file = FitsFile(path)
        bands = list(image.read_bands(file, None)[0].values())
        _check_data_release(file, layer, dec)
        grid = Grid(bands[0].data.shape, bands[0].wcs)
        expected = Grid.north_up(ra, dec, scale, (size, size))
        if (
            grid.shape != expected.shape
            or grid.compute_separation(expected) > _POSITION_TOLERANCE
            or abs(grid.scale / scale - 1) > _SCALE_TOLERANCE
        ):
            raise file.build_error(
                f"expected {size} pixels of {scale} arcsec at ({ra:.5f}, {dec:.5f})"
            )
        if invvar and bands[0].error is None and scale < _MAX_INVVAR_SCALE:
            raise file.build_error("has no inverse variance, but invvar=True")
        if not any(band.data.any() for band in bands):
            raise file.build_error("all pixels are zero: the survey does not cover this position")

    path = resolve_download_path(folder, f"{name}.fits")
    return download_file(f"{url}/cutout.fits?{urlencode(query)}", path, check_cutout)


def _check_data_release(file: FitsFile, layer: str, dec: float) -> None:
    release = re.search(r"dr\d+", str(file.header.get("VERSION", "")).lower())
    accepted_releases = re.findall(r"dr\d+", layer)
    if layer == "ls-dr10" and dec > _DR10_MAX_DEC:
        accepted_releases.append("dr9")
    if release and accepted_releases and release[0] not in accepted_releases:
        raise file.build_error(
            f"the data release must match layer={layer!r}, got {release[0].upper()}"
        )


def _is_plateifu(name: str) -> bool:
    """Distinguish a plate-IFU, whose first field has at least 4 digits, from a MaNGA-ID."""
    if not re.fullmatch(r"\d+-\d+", name):
        raise ValueError(
            f"name must be a plate-IFU (8485-1901) or a MaNGA-ID (1-209232), got {name!r}"
        )
    return name.index("-") >= 4


def _find_rows(catalog: Catalog, name: str) -> np.ndarray:
    """Return the row indices of a plate-IFU or a MaNGA-ID."""
    column, label = ("plateifu", "plate-IFU") if _is_plateifu(name) else ("mangaid", "MaNGA-ID")
    rows = np.flatnonzero(
        np.array(catalog.read_strings(catalog.require_column(column)).to_pylist()) == name
    )
    if not rows.size:
        raise catalog.build_error(f"has no {label} {name}")
    return rows


def load_drpall(url: str) -> Catalog:
    """Return MaNGA's catalog of observations, downloading it to the cache if necessary."""
    return Catalog(_download_fits(f"{url}/spectro/redux/v3_1_1", "drpall-v3_1_1.fits"))


def _query_drpall(name: str, column: str, url: str) -> str:
    """Return ``column`` for a plate-IFU, or for a MaNGA-ID's deepest non-critical observation."""
    table = load_drpall(url)
    rows = _find_rows(table, name)
    snr_squared = [
        table.read_numbers(table.require_column(key))[rows] for key in ("bluesn2", "redsn2")
    ]
    depth = np.nan_to_num(snr_squared).sum(axis=0)
    if quality_column := table.find("drp3qual"):
        quality_bits = np.nan_to_num(table.read_numbers(quality_column)[rows]).astype(int)
        depth[(quality_bits & CRITICAL_BIT) != 0] = -1
    return str(table.read_strings(table.require_column(column))[int(rows[np.argmax(depth)])])


def manga(
    name: str,
    *,
    product: str = "maps",
    daptype: str = "HYB10-MILESHC-MASTARSSP",
    folder: OptionalDirectory = None,
    url: str = SDSS_URL,
) -> Path:
    """Download a MaNGA DR17 MAPS file or LOGCUBE.

    Parameters
    ----------
    name : str
        A plate-IFU, or a MaNGA-ID, whose deepest observation is looked up in drpall.
        That catalog is stored in the cache directory.
    product : {"maps", "cube"}, optional
        The data product.
    daptype : str, optional
        The binning and templates of the maps.
    folder, url : optional
        The output directory, and the base URL of the archive.

    Returns
    -------
    path : `~pathlib.Path`
        The gzipped FITS file, for `zb3d.IFUMaps.read` or `zb3d.Cube.read`.

    Examples
    --------
    >>> zb3d.IFUMaps.read(fetch.manga("8485-1901"))  # doctest: +SKIP
    """
    if product not in ("maps", "cube"):
        raise ValueError(f"product must be 'maps' or 'cube', got {product!r}")
    plateifu = name if _is_plateifu(name) else _query_drpall(name, "plateifu", url)
    plate, ifu = plateifu.split("-")
    if product == "cube":
        url_path, file_name = f"redux/v3_1_1/{plate}/stack", f"manga-{plateifu}-LOGCUBE.fits.gz"
    else:
        url_path = f"analysis/v3_1_1/3.1.0/{quote(daptype)}/{plate}/{ifu}"
        file_name = f"manga-{plateifu}-MAPS-{daptype}.fits.gz"
    return _download_fits(f"{url}/spectro/{url_path}", file_name, folder)


def gz3d(name: str, *, folder: OptionalDirectory = None, url: str = SDSS_URL) -> Path:
    """Download a galaxy's Galaxy Zoo: 3D file.

    Parameters
    ----------
    name : str
        A MaNGA-ID or a plate-IFU.
    folder, url : optional
        As for `manga`.

    Returns
    -------
    path : `~pathlib.Path`
        The gzipped FITS file, for `zb3d.SegmentationMap.read`.

    Examples
    --------
    >>> zb3d.SegmentationMap.read(fetch.gz3d("1-248420"))  # doctest: +SKIP
    """
    mangaid = _query_drpall(name, "mangaid", url) if _is_plateifu(name) else name
    base_url = f"{url}/morphology/galaxyzoo3d/v4_0_0"
    index = Catalog(_download_fits(base_url, "gz3d_metadata.fits"))
    stem = str(
        index.read_strings(index.require_column("file_name"))[int(_find_rows(index, mangaid)[0])]
    )
    file_name = f"gz3d_{stem.removeprefix('gz3d_').removesuffix('.gz')}.gz"
    return _download_fits(base_url, file_name, folder)
