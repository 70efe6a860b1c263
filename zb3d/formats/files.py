"""Size-limited reads, atomic writes, and file names."""

import bz2
import glob
import gzip
import importlib
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

lazy from platformdirs import user_cache_path

from zb3d.exceptions import FormatError

type PathLike = str | os.PathLike[str]
type FileLike = str | os.PathLike[str] | IO[bytes]
#: One file, a sequence of files, or a mapping from names to files.
type Files = FileLike | Sequence[FileLike] | Mapping[str, FileLike]

#: Maximum decompressed size of an image file, in bytes. The largest Legacy Surveys cutout
#: (3000 pixels, griz, with inverse variance) is 288 MB.
MAX_BYTES = 512 * 2**20
#: Maximum ratio of decompressed to compressed size. Real images have a ratio below 10.
MAX_COMPRESSION_RATIO = 100
#: Decompressed size in bytes up to which any compression ratio is accepted.
_RATIO_CHECK_BYTES = 128 * 2**20
#: Bytes decompressed between size checks. A larger file's signature is checked before reading.
_CHUNK_BYTES = 2**24
#: The compression formats that `astropy.io.fits` reads, by their leading bytes.
_COMPRESSION_FORMATS = frozendict(
    {
        b"\x1f\x8b": "gzip",
        b"BZh": "bzip2",
        b"\xfd7zXZ\x00": "xz",
        b"\x1f\x9d": "LZW",
        b"PK\x03\x04": "zip",
    }
)
_DECOMPRESSION_ERRORS = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)
#: The lowercase suffixes of compressed files, except zip files, which may contain many.
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".z")
_FORMAT_SUFFIXES = (
    *COMPRESSION_SUFFIXES,
    ".zip",
    ".fz",
    ".fits",
    ".fit",
    ".fts",
    ".jpg",
    ".jpeg",
    ".png",
)


def get_cache_directory() -> Path:
    """Return the directory of downloads and indexes: ``$ZB3D_CACHE`` or the platform default."""
    return Path(os.environ.get("ZB3D_CACHE") or user_cache_path("zb3d")).expanduser()


def get_source_name(source: object) -> str:
    """Return the name of a path or file object, for messages."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", "<open file>"))


def get_stem(name: str) -> str:
    """Return a file name without its directories and format suffixes, keeping other dots."""
    stem = name.replace("\\", "/").rpartition("/")[2]
    for suffix in _FORMAT_SUFFIXES:
        if stem.lower().endswith(suffix):
            stem = stem[: -len(suffix)]
    return stem


def split_selector(text: str) -> tuple[str, dict[str, int | str | None]]:
    """Split PATH, PATH[HDU] or PATH[plane=NAME] into a path and arguments for `SkyMap.read`."""
    if not text.endswith("]") or next(glob.iglob(text), None) or Path(text).exists():  # noqa: PTH207
        return text, {}
    path, _, selector = text.removesuffix("]").rpartition("[")
    key, _, value = selector.rpartition("=")
    if key not in ("", "hdu", "plane"):
        raise ValueError(f"{text}: the selector must be [HDU] or [plane=NAME], got [{selector}]")
    return path, {key or "hdu": int(value) if value.isdigit() else value or None}


def check_file_size(name: str, size: int, limit: int = MAX_BYTES) -> None:
    """Raise `FormatError` if ``size`` exceeds ``limit``. Both are in bytes."""
    if size > limit:
        raise FormatError(f"{name}: the size exceeds the limit of {limit // 2**20} MB")


def read_bytes(source: FileLike, *, limit: int = MAX_BYTES, signature: bytes = b"") -> bytes:
    """Return the contents of a path or binary file object, decompressed if it is compressed.

    If a large file does not start with ``signature``, only its first bytes are returned. Without
    a ``signature``, a zip file is returned unchanged, because it may be the expected format.
    """
    name = get_source_name(source)
    if isinstance(source, str | os.PathLike):
        with open(os.path.expanduser(source), "rb", buffering=0) as file:  # noqa: PTH111, PTH123
            size = os.fstat(file.fileno()).st_size
            check_file_size(name, size, limit)
            if size > _CHUNK_BYTES:
                prefix = file.read(io.DEFAULT_BUFFER_SIZE)
                if not prefix.startswith((signature, *_COMPRESSION_FORMATS)):
                    return prefix
                file.seek(0)
            content = file.readall()
    elif isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError(f"source must be a path or a binary file, got {type(source).__name__}")
    else:
        content = source.read(limit + 1)
    for magic, compression in _COMPRESSION_FORMATS.items():
        if content.startswith(magic) and (signature or compression != "zip"):
            content = _decompress_content(content, compression, name, limit, signature)
            break
    check_file_size(name, len(content), limit)
    if not content:
        raise FormatError(f"{name}: the file is empty")
    return content


def _open_zip_member(stream: IO[bytes]) -> IO[bytes]:
    zip_file = zipfile.ZipFile(stream)
    if len(names := zip_file.namelist()) != 1:
        raise FormatError(f"a zip file must have one member, got {len(names)}")
    return zip_file.open(names[0])


def _open_lzw(stream: IO[bytes]) -> Any:
    try:
        return importlib.import_module("uncompresspy").open(stream)
    except ModuleNotFoundError:
        raise FormatError("LZW (.Z) compression requires `pip install uncompresspy`") from None


_OPENERS: Mapping[str, Callable[[IO[bytes]], Any]] = frozendict(
    gzip=gzip.open, bzip2=bz2.open, xz=lzma.open, LZW=_open_lzw, zip=_open_zip_member
)


def _decompress_content(
    content: bytes, compression: str, name: str, limit: int, signature: bytes
) -> bytes:
    """Decompress at most one chunk beyond ``limit`` bytes, rejecting decompression bombs."""
    compressed, output = io.BytesIO(content), io.BytesIO()
    try:
        with _OPENERS[compression](compressed) as file:
            while output.tell() <= limit and (chunk := file.read(_CHUNK_BYTES)):
                if output.tell() == 0 and not chunk.startswith(signature):
                    return chunk
                output.write(chunk)
                max_size = max(_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed.tell())
                if output.tell() > max_size:
                    raise FormatError(
                        "the compression ratio exceeds the limit of "
                        f"{MAX_COMPRESSION_RATIO}; if the file is valid, decompress it first"
                    )
    except FormatError as error:
        raise FormatError(f"{name}: {error}") from None
    except _DECOMPRESSION_ERRORS as error:
        raise FormatError(f"{name}: truncated or corrupt {compression} data ({error})") from None
    return output.getvalue()


@contextmanager
def atomic_path(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and rename it to ``path`` if the block raises no exception."""
    target = Path(path).expanduser()
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists; enable overwrite, or choose another path")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{target}: the directory {target.parent} does not exist")
    # Keep the suffix, because writers infer the format from it.
    temporary_path = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        # Report the target path: the original error has the temporary path or none.
        raise OSError(error.errno, error.strerror or str(error), str(target)) from None
    finally:
        temporary_path.unlink(missing_ok=True)
