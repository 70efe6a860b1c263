"""An index of the FITS files in directories and zip files, read without extraction.

Listing a zip file of 640,000 members takes many seconds, so listings are cached. Each member is
read through a separate file handle, which is safe across threads and processes.
"""

import glob
import hashlib
import io
import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import deflate
import numpy as np

from zb3d.exceptions import FormatError
from zb3d.formats.files import (
    COMPRESSION_SUFFIXES,
    PathLike,
    atomic_path,
    check_file_size,
    get_cache_directory,
    get_stem,
)
from zb3d.formats.picture import RGB_SUFFIXES

type Paths = PathLike | Iterable[PathLike]
#: The arrays "ids" (stems) and "names" (relative paths); for a zip, also "entries" and "stamp".
type _Listing = dict[str, Any]

#: The lowercase suffixes of FITS files, with and without compression.
FITS_SUFFIXES = tuple(
    suffix + compression
    for suffix in (".fits", ".fit", ".fts")
    for compression in ("", ".fz", *COMPRESSION_SUFFIXES)
)
#: The `zipfile.ZipInfo` attributes in `Member.entry`.
_ENTRY_FIELDS = ("header_offset", "compress_size", "file_size", "compress_type", "CRC")
_SIZE_AND_CRC = slice(2, None, 2)
#: Minimum member count for caching a listing. Smaller zip files are fast to list.
_MIN_CACHED_MEMBERS = 1000
#: A zip member's local header: the signature, and the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError)


class Member(NamedTuple):
    """A file at ``relative_path`` in a directory, or in a zip if ``entry`` is set."""

    container: str
    relative_path: str
    entry: tuple[int, ...] | None

    @property
    def name(self) -> str:
        """The full path, including the container."""
        return f"{self.container}/{self.relative_path}"

    def open(self) -> str | IO[bytes]:
        """Return the path of a regular file, or the contents of a zip member as a named stream."""
        if self.entry is None:
            return self.name
        info = zipfile.ZipInfo(self.relative_path)
        for field, value in zip(_ENTRY_FIELDS, self.entry, strict=True):
            setattr(info, field, value)
        check_file_size(self.name, max(info.file_size, info.compress_size))
        with open(self.container, "rb") as file:  # noqa: PTH123
            try:
                stream = io.BytesIO(_read_zip_member(file, info))
            except (*_ZIP_ERRORS, deflate.DeflateError, NotImplementedError) as error:
                raise FormatError(f"{self.name}: corrupt zip member ({error})") from None
        stream.name = self.name
        return stream


def _read_zip_member(file: IO[bytes], info: zipfile.ZipInfo) -> bytes:
    """Return at most ``info.file_size`` bytes of a member, after verifying their CRC."""
    file.seek(info.header_offset)
    signature, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile(f"no local header at offset {info.header_offset}")
    file.seek(sum(lengths), os.SEEK_CUR)
    if info.compress_type == zipfile.ZIP_STORED:
        content = file.read(info.file_size)
    elif info.compress_type == zipfile.ZIP_DEFLATED:
        content = bytes(deflate.deflate_decompress(file.read(info.compress_size), info.file_size))
    else:
        return zipfile.ZipExtFile(file, "r", info).read(info.file_size + 1)
    if (checksum := deflate.crc32(content)) != info.CRC:
        raise zipfile.BadZipFile(f"expected CRC-32 {info.CRC:08x}, got {checksum:08x}")
    return content


def _should_index(name: str, suffixes: tuple[str, ...]) -> bool:
    """Return whether a relative path has one of ``suffixes`` and no hidden component."""
    is_hidden = any(item.startswith((".", "__MACOSX")) and item != "." for item in name.split("/"))
    return name.lower().endswith(suffixes) and not is_hidden


def _build_listing(names: list[str]) -> _Listing:
    ids = np.array([os.fsencode(get_stem(name)) for name in names], bytes)
    return {"ids": ids, "names": np.array([os.fsencode(name) for name in names], bytes)}


def _list_zip(path: Path, suffixes: tuple[str, ...]) -> _Listing:
    """List a zip file, using the cache if its size and timestamps are unchanged."""
    status = path.stat()
    stamp = np.array([status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    key = hashlib.sha256(os.fsencode(f"{path} {suffixes}")).hexdigest()[:24]
    cache_path = get_cache_directory() / "zips" / f"{key}.npz"
    with suppress(OSError, ValueError, KeyError, *_ZIP_ERRORS), cache_path.open("rb") as file:
        listing = dict(np.load(file))
        if np.array_equal(listing["stamp"], stamp):
            return listing
    try:
        with zipfile.ZipFile(path) as zip_file:
            infos = [info for info in zip_file.infolist() if _should_index(info.filename, suffixes)]
    except zipfile.BadZipFile as error:
        raise FormatError(f"{path}: not a complete zip file ({error})") from None
    entries = np.array([[getattr(info, field) for field in _ENTRY_FIELDS] for info in infos])
    listing = _build_listing([info.filename for info in infos])
    listing |= {"stamp": stamp, "entries": entries}
    if len(infos) >= _MIN_CACHED_MEMBERS:
        with suppress(OSError):  # the cache is optional
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(cache_path, overwrite=True) as temporary_path:
                np.savez(temporary_path, **listing)
    return listing


def _list_containers(path: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, _Listing]]:
    """Yield the path and listing of a file, a zip, or a directory tree and each zip in it."""
    if path.is_dir():
        names: list[str] = []
        visited = set()
        for directory, subdirectories, files in os.walk(path, followlinks=True):
            if (real_path := os.path.realpath(directory)) in visited:  # a symbolic link cycle
                subdirectories.clear()
                continue
            visited.add(real_path)
            prefix = Path(directory).relative_to(path).as_posix()
            names += files if prefix == "." else [f"{prefix}/{name}" for name in files]
        yield str(path), _build_listing([name for name in names if _should_index(name, suffixes)])
        for name in sorted(names):
            if name.lower().endswith(".zip") and not Path(name).name.startswith("."):
                yield str(path / name), _list_zip(path / name, suffixes)
    elif path.name.lower().endswith(suffixes):
        yield str(path.parent), _build_listing([path.name])
    else:
        yield str(path), _list_zip(path, suffixes)


class Archive:
    """The FITS files in directories and zip files, indexed by the stems of their names."""

    def __init__(self, paths: Paths, *, include_rgb: bool = False) -> None:
        suffixes = FITS_SUFFIXES + RGB_SUFFIXES if include_rgb else FITS_SUFFIXES
        #: The absolute input paths, with glob patterns expanded.
        self.paths: list[str] = []
        for pattern in [paths] if isinstance(paths, str | os.PathLike) else paths:
            path = Path(pattern).expanduser()
            matches = [str(path)] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
            if not matches:
                raise FileNotFoundError(f"{pattern}: no such file or directory")
            self.paths += [str(Path(match).absolute()) for match in matches]
        self._containers: list[tuple[str, _Listing]] = []
        for unique_path in dict.fromkeys(self.paths):
            self._containers += _list_containers(Path(unique_path), suffixes)
        sizes = [len(listing["ids"]) for _, listing in self._containers]
        if not sum(sizes):
            formats = "FITS, JPEG or PNG" if include_rgb else "FITS"
            raise FormatError(f"{', '.join(self.paths)}: contains no {formats} files")
        ids = np.concatenate([listing["ids"] for _, listing in self._containers])
        self._sort_order, self._container_offsets = np.argsort(ids), np.cumsum([0, *sizes])
        self._sorted_ids = ids[self._sort_order]
        self._is_first_of_id = np.append(True, self._sorted_ids[1:] != self._sorted_ids[:-1])

    def __len__(self) -> int:
        return int(np.count_nonzero(self._is_first_of_id))

    def __iter__(self) -> Iterator[str]:
        return map(os.fsdecode, self._sorted_ids[self._is_first_of_id])

    def count_rgb_files(self) -> int:
        """Return the number of JPEG and PNG files."""
        names = [np.strings.lower(listing["names"]) for _, listing in self._containers]
        return sum(
            int(np.count_nonzero(np.strings.endswith(array, suffix.encode())))
            for array in names
            for suffix in RGB_SUFFIXES
        )

    def find(self, name: str) -> list[Member]:
        """Return every file whose stem is ``name``."""
        ids, encoded_name = self._sorted_ids, os.fsencode(name)
        if len(encoded_name) > ids.itemsize:  # NumPy would copy every id to the longer dtype
            return []
        key = np.array(encoded_name, ids.dtype)
        members = []
        for index in self._sort_order[ids.searchsorted(key) : ids.searchsorted(key, "right")]:
            container_index = int(self._container_offsets.searchsorted(index, "right")) - 1
            container, listing = self._containers[container_index]
            row = index - self._container_offsets[container_index]
            entry = tuple(listing["entries"][row].tolist()) if "entries" in listing else None
            members.append(Member(container, os.fsdecode(listing["names"][row]), entry))
        return members


def deduplicate_members(members: list[Member]) -> list[Member]:
    """Return the distinct files, sorted. Zip members of equal size and CRC are duplicates."""
    distinct: dict[object, Member] = {}
    for member in members:
        distinct.setdefault(member.entry[_SIZE_AND_CRC] if member.entry else member.name, member)
    return sorted(distinct.values())


def get_single_member(members: list[Member]) -> Member:
    """Return the only distinct file in ``members``, or raise `FormatError` if there are more."""
    distinct = deduplicate_members(members)
    if len(distinct) > 1:
        names = sorted(member.name for member in members)
        raise FormatError(f"{' and '.join(names)} have the same id")
    return distinct[0]
