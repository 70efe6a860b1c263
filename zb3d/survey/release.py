"""The ZooBot:3D data release."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.formats.archive import Archive, Paths, get_single_member
from zb3d.formats.tables.catalog import Catalog, TableLike
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["Release"]


class Release(Mapping[str, SegmentationMap]):
    """A read-only mapping from a galaxy's id to its `zb3d.SegmentationMap`.

    Zips are not unpacked, and each map is read on access. A galaxy's id is its file's name
    without directories and suffixes. One release can be shared by threads and processes.

    Parameters
    ----------
    path : path, pattern or list of them
        Zips such as ``"ZooBot3D-??.zip"``, or directories of zips or of FITS files.
    catalog : path or table, optional
        With an id column, ``ra`` and ``dec``, for `search`.

    Notes
    -----
    The list of a large zip's members is cached in the user's cache directory, or in
    ``$ZB3D_CACHE``, so that reopening it is fast.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.galaxy(rng=1).segmentation.write(tmp_path / "270262_648.fits")
    >>> release = zb3d.Release(tmp_path)  # any directory of maps
    >>> list(release), release["270262_648"].shape
    (['270262_648'], (224, 224))
    """

    def __init__(self, path: Paths, catalog: TableLike | None = None) -> None:
        self.archive = Archive(path)
        self._positions: tuple[Any, np.ndarray, np.ndarray] | None = None
        if catalog is not None:
            table = Catalog(catalog)
            self._positions = table.read_ids(), *table.read_positions()

    def __len__(self) -> int:
        return len(self.archive)

    def __iter__(self) -> Iterator[str]:
        return iter(self.archive)

    def __contains__(self, name: object) -> bool:
        return bool(self.archive.find(str(name)))

    def __getitem__(self, name: str | int) -> SegmentationMap:
        if not (members := self.archive.find(str(name))):
            raise KeyError(f"{name} is not in {self!r}, whose ids are like {next(iter(self))!r}")
        return SegmentationMap.read(get_single_member(members).open())

    def __repr__(self) -> str:
        return f"<Release of {len(self)} maps in {self.archive.paths[0]}>"

    def search(self, position: SkyCoord, radius: u.Quantity = 5 * u.arcsec) -> list[str]:
        """Return the ids of the maps within a radius of a position, nearest first.

        Parameters
        ----------
        position : `~astropy.coordinates.SkyCoord`
            A scalar coordinate. The release must have been opened with a ``catalog``.
        radius : `~astropy.units.Quantity`, optional
            The maximum separation from a galaxy's position in the catalogue.

        Returns
        -------
        ids : list of str
            Keys of this release. The list is empty if no galaxy is within ``radius``.
        """
        if self._positions is None:
            raise ValueError("search requires Release(path, catalog=...), got catalog=None")
        ids, ra, dec = self._positions
        candidates = np.flatnonzero(np.abs(dec - position.icrs.dec.deg) <= radius.to_value(u.deg))
        separation = position.icrs.separation(SkyCoord(ra[candidates], dec[candidates], unit=u.deg))
        nearest = candidates[np.argsort(separation)[: np.count_nonzero(separation <= radius)]]
        return [name for name in dict.fromkeys(ids.take(nearest).to_pylist()) if name in self]
