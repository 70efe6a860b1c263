"""Lookup of IFU files by plate-IFU, MaNGA-ID, SAMI id or galaxy name."""

import re
from contextlib import suppress
from pathlib import Path

from astropy.io import fits

from zb3d.exceptions import FormatError
from zb3d.formats.files import PathLike, get_stem
from zb3d.formats.surveys import califa, phangs_muse, sami

__all__ = ["IFUIndex"]

_MAP_FILE_DESCRIPTION = "MaNGA MAPS files or SAMI maps, and no PHANGS-MUSE or Pipe3D files"
_MANGA_STEM = re.compile(r"manga-(\d+-\d+)-(MAPS|LOGCUBE|LINCUBE)\b.*", re.IGNORECASE)
_SAMI_CUBE_STEM = re.compile(r"((\d+)(?:_[A-Z])?)_(?:\w+_)?(?:blue|red)(?:_.*)?", re.IGNORECASE)


class IFUIndex:
    """The IFU map files in a directory, or with ``cubes`` its cube files."""

    def __init__(self, directory: PathLike, *, cubes: bool) -> None:
        self._paths: dict[str, list[str]] = {}
        #: The MaNGA-ID of each plate-IFU.
        self.mangaids: dict[str, str] = {}
        for path in sorted(Path(directory).expanduser().absolute().rglob("[!.]*.fits*")):
            for alias in self._read_aliases(path, cubes):
                self._paths.setdefault(alias, []).append(str(path))
        if not self._paths:
            expected = "cubes" if cubes else _MAP_FILE_DESCRIPTION
            raise FormatError(f"{directory}: contains no {expected}")

    def _read_aliases(self, path: Path, cubes: bool) -> set[str]:
        stem = get_stem(path.name)
        if sami_name := sami.parse_file_name(path):
            return set() if cubes else {sami_name.catid, sami_name.galaxy}
        if match := _MANGA_STEM.fullmatch(stem):
            plateifu, is_cube = match[1], match[2].upper() != "MAPS"
            if is_cube != cubes:
                return set()
            with suppress(Exception):  # A corrupt file fails only the row that reads it.
                self.mangaids[plateifu] = str(fits.getval(path, "MANGAID")).strip()
            return {plateifu, self.mangaids.get(plateifu, plateifu)}
        pipe3d_name = califa.parse_file_name(path)
        if galaxy := (pipe3d_name[0] if pipe3d_name else phangs_muse.parse_galaxy_name(stem)):
            return set() if cubes else {galaxy, galaxy.upper(), galaxy.lower()}
        match = _SAMI_CUBE_STEM.fullmatch(stem)
        return {stem, *(match.groups() if match else ())} if cubes else set()

    def find_paths(self, *aliases: str) -> list[str]:
        """Return the paths of the first alias that has any."""
        return next((self._paths[alias] for alias in aliases if alias in self._paths), [])
