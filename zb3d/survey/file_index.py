"""Matching of galaxy ids to a batch's input files."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from zb3d.formats.archive import Archive, Member
from zb3d.formats.files import PathLike, split_selector
from zb3d.formats.picture import is_rgb_file
from zb3d.formats.stems import BAND_STEM, GZ3D_STEM
from zb3d.formats.surveys import sami
from zb3d.formats.tables.results import FilesDigest, escape_invalid_utf8
from zb3d.survey.ifu_index import IFUIndex
from zb3d.survey.release import Release

__all__ = ["CutoutFiles", "FileIndex", "GalaxyFiles"]

#: A galaxy's multi-band files, or its files for each band.
type CutoutFiles = list[Member] | dict[str, list[Member]]

#: The key of the cutouts that were not passed by band, in the stored settings too.
_ANY_BAND = ""


class GalaxyFiles(NamedTuple):
    """One galaxy's files. None marks an input that the batch does not use."""

    maps: list[Member] | None
    cutouts: CutoutFiles | None
    ifu: list[str] | None
    cube: list[str] | None
    #: In arcsec, from SAMI's CubeObs table; NaN if that table lacks the observation.
    ifu_psf_fwhm: float | None
    #: For each other map, its data files and optionally its error files.
    other_maps: dict[str, list[list[Member]]]

    def compute_digest(self) -> str:
        """Return the `FilesDigest` as text, which changes when any of the files does."""
        cutouts = self.cutouts.values() if isinstance(self.cutouts, dict) else [self.cutouts]
        images = _read_signatures([self.maps, *cutouts])
        others = _read_signatures([self.ifu, self.cube, *chain(*self.other_maps.values())])
        digest = FilesDigest(
            all_files=_compute_hash([images, others, self.ifu_psf_fwhm]),
            file_count=len(images) + len(others),
            images=_compute_hash(sorted(signature.content for signature in images)),
        )
        return str(digest)


class _Signature(NamedTuple):
    path: str
    #: The size, and the modification time or a zip member's CRC.
    content: tuple[int, ...]
    ctime_ns: int = 0


def _read_signatures(groups: list[Any]) -> list[_Signature]:
    """Return the signature of each existing file of ``groups``, which are lists or None."""
    files = chain.from_iterable(filter(None, groups))
    return list(filter(None, map(_read_signature, files)))


def _read_signature(file: Member | str) -> _Signature | None:
    if isinstance(file, Member) and file.entry is not None:
        return _Signature(file.relative_path, file.entry[2::2])
    path = file if isinstance(file, str) else file.name
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return _Signature(path, (status.st_size, status.st_mtime_ns), status.st_ctime_ns)


def _compute_hash(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


def _resolve_paths(archive: Archive) -> list[str]:
    return [os.path.realpath(path) for path in archive.paths]


class FileIndex:
    """The input files of a batch, by galaxy id. The arguments are those of `zb3d.survey.batch`."""

    def __init__(
        self,
        maps: Any,
        cutouts: Any,
        other_maps: Mapping[str, Any],
        ifu: PathLike | None = None,
        cubes: PathLike | None = None,
        cubeobs: Any = None,
        *,
        has_catalog: bool = False,
    ) -> None:
        self._maps: Archive | None = None
        if maps is not None:
            self._maps = maps.archive if isinstance(maps, Release) else Archive(maps)
        self.has_maps, self.has_ifu = maps is not None, ifu is not None or cubes is not None
        self._index_cutouts(cutouts)
        self._directories = {"ifu": ifu, "cubes": cubes}
        self._ifu = None if ifu is None else IFUIndex(ifu, cubes=False)
        self._cubes = None if cubes is None else IFUIndex(cubes, cubes=True)
        self._observations = None if cubeobs is None else sami.read_observations(cubeobs)
        self._index_other_maps(other_maps)
        #: The number of JPEG and PNG files that are ignored as previews of FITS cutouts.
        self.ignored_rgb_count = 0
        #: The file stem of each galaxy.
        self.stems = self._list_cutout_stems(has_catalog) if self._maps is None else [*self._maps]
        self._unescaped = {escape_invalid_utf8(s): s for s in self.stems if not s.isascii()}
        #: The MaNGA-ID of each Galaxy Zoo: 3D stem and each plate-IFU.
        self.mangaids = {m[0]: m[1] for m in map(GZ3D_STEM.fullmatch, self.stems) if m}
        #: The Galaxy Zoo: 3D stem of each MaNGA-ID.
        self.gz3d_stems = {mangaid: stem for stem, mangaid in self.mangaids.items()}
        for index in filter(None, (self._ifu, self._cubes)):
            self.mangaids |= index.mangaids

    def _index_cutouts(self, cutouts: Any) -> None:
        if not isinstance(cutouts, Mapping):
            cutouts = {} if cutouts is None else {_ANY_BAND: cutouts}
        self._cutouts = {
            band: Archive(paths, include_rgb=band == _ANY_BAND) for band, paths in cutouts.items()
        }
        archive = self._cutouts.get(_ANY_BAND)
        self.rgb_count = 0 if archive is None else archive.count_rgb_files()
        #: For each id, the band of each of its single-band stems.
        self._band_stems: dict[str, dict[str, str]] = defaultdict(dict)
        for match in filter(None, map(BAND_STEM.fullmatch, archive or ())):
            self._band_stems[match[1]][match[0]] = match[2].lower()

    def _index_other_maps(self, other_maps: Mapping[str, Any]) -> None:
        self._other_maps: dict[str, list[Archive]] = {name: [] for name in other_maps}
        #: For each other map, the HDU selection of its data and optionally of its errors.
        self.map_selectors: dict[str, list[dict[str, Any]]] = {name: [] for name in other_maps}
        for name, sources in other_maps.items():
            for source in sources if isinstance(sources, tuple) else [sources]:
                paths, selector = (
                    split_selector(source) if isinstance(source, str) else (source, {})
                )
                self._other_maps[name].append(Archive(paths))
                self.map_selectors[name].append(selector)

    def _list_cutout_stems(self, has_catalog: bool) -> list[str]:
        stems = list(next(iter(self._cutouts.values())))
        if self.rgb_count and not has_catalog:
            members = {stem: self._find_any_band(stem) for stem in stems}
            stems = [stem for stem in stems if members[stem]]
            if fits_stems := [stem for stem in stems if not is_rgb_file(members[stem][0])]:
                stems, self.ignored_rgb_count = fits_stems, self.rgb_count
        multiband = {name: bands for name, bands in self._band_stems.items() if len(bands) > 1}
        id_of_stem = {stem: name for name, bands in multiband.items() for stem in bands}
        return [id_of_stem.get(stem, stem) for stem in stems]

    def build_settings(self) -> dict[str, Any]:
        """Return the stored settings that identify these inputs when a batch is resumed."""
        return {
            "maps": None if self._maps is None else _resolve_paths(self._maps),
            "cutouts": {band: _resolve_paths(archive) for band, archive in self._cutouts.items()},
            **{
                name: path and os.path.realpath(os.path.expanduser(path))  # noqa: PTH111
                for name, path in self._directories.items()
            },
            "cubeobs": self._observations is not None,
            "other_maps": {k: list(map(_resolve_paths, v)) for k, v in self._other_maps.items()},
            "map_selectors": self.map_selectors,
        }

    def matches_any(self, galaxy_ids: Mapping[str, Any]) -> bool:
        """Return whether any of ``galaxy_ids`` names a map, or without maps a cutout."""
        names = {*galaxy_ids, *map(self._find_map_stem, galaxy_ids)}
        return not names.isdisjoint(chain(self.stems, self._band_stems))

    def find_files(self, galaxy_id: str, ifu_id: str | None = None) -> GalaxyFiles:
        """Return a galaxy's files. ``ifu_id`` is its plate-IFU or SAMI id in the catalogue."""
        stem = self._unescaped.get(galaxy_id, galaxy_id)
        mangaid = self.mangaids.get(galaxy_id, galaxy_id)
        aliases = [galaxy_id, mangaid] if ifu_id is None else [ifu_id]
        observation, psf_fwhm = (self._observations or {}).get(aliases[0], ("", None))
        ifu = None if self._ifu is None else self._ifu.find_paths(observation, *aliases)
        if self._observations and ifu and (sami_name := sami.parse_file_name(ifu[0])):
            _, psf_fwhm = self._observations.get(sami_name.galaxy, ("", math.nan))
        return GalaxyFiles(
            maps=None if self._maps is None else self._maps.find(self._find_map_stem(galaxy_id)),
            cutouts=self._find_cutouts(stem) or self._find_cutouts(mangaid),
            ifu=ifu,
            cube=None if self._cubes is None else self._cubes.find_paths(observation, *aliases),
            ifu_psf_fwhm=psf_fwhm,
            other_maps={k: [a.find(stem) for a in v] for k, v in self._other_maps.items()},
        )

    def _find_map_stem(self, galaxy_id: str) -> str:
        """Return the stem of a galaxy's map: its id, or else its Galaxy Zoo: 3D stem."""
        stem = self._unescaped.get(galaxy_id, galaxy_id)
        if not self.gz3d_stems or (self._maps is not None and self._maps.find(stem)):
            return stem
        return self.gz3d_stems.get(self.mangaids.get(galaxy_id, galaxy_id), stem)

    def _find_cutouts(self, stem: str) -> CutoutFiles | None:
        """Return multi-band FITS files, or else single-band FITS files, or else RGB images."""
        if not self._cutouts:
            return None
        if _ANY_BAND not in self._cutouts:
            return {
                band: members
                for band, archive in self._cutouts.items()
                if (members := archive.find(stem) or archive.find(f"{stem}_{band}"))
            }
        members = self._find_any_band(stem)
        if members and not is_rgb_file(members[0]):
            return members
        bands = {b: self._find_any_band(s) for s, b in self._band_stems.get(stem, {}).items()}
        return {
            band: files for band, files in bands.items() if not is_rgb_file(files[0])
        } or members

    def _find_any_band(self, stem: str) -> list[Member]:
        """Return a stem's FITS cutouts, or else its RGB images. Other maps are not cutouts."""
        members = self._cutouts[_ANY_BAND].find(stem)
        if not any(map(is_rgb_file, members)):
            return members
        archives = chain(*self._other_maps.values())
        map_paths = {os.path.realpath(m.name) for archive in archives for m in archive.find(stem)}
        members = [member for member in members if os.path.realpath(member.name) not in map_paths]
        return [member for member in members if not is_rgb_file(member)] or members
