"""Size limits on decompression."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from astropy.io import fits

from zb3d import SkyMap
from zb3d.exceptions import FormatError
from zb3d.formats.archive import Archive
from zb3d.formats.files import read_bytes
from zb3d.formats.fits.file import FitsFile


def test_read_bytes_applies_limit_to_decompressed_size(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(3 * 2**20)))
    with pytest.raises(FormatError, match="limit of 1 MB"):
        read_bytes(tmp_path / "a.gz", limit=2**20)


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's RLIMIT_DATA")
def test_analyze_rejects_gzip_bomb_within_memory_limit(tmp_path):
    header = fits.PrimaryHDU(np.ones((16, 16))).header
    header.update(NAXIS1=10_000, NAXIS2=10_000)
    path = tmp_path / "bomb.fits.gz"
    path.write_bytes(gzip.compress(header.tostring().encode()) + 250 * gzip.compress(bytes(2**24)))
    program = (
        "import resource, sys; from zb3d.cli import main;"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30));"
        "resource.setrlimit(resource.RLIMIT_CPU, (20, 20)); sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, "analyze", path, "-o", tmp_path / "out"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "bomb.fits.gz" in process.stderr and "Traceback" not in process.stderr
    assert "memory" not in process.stderr.lower() and process.returncode > 0


def compress_zip(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as zip_file:
        zip_file.writestr("a.fits", content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", compress_zip)],
)
def test_compressed_fits_is_read_indexed_and_size_limited(tmp_path, suffix, compress):
    stream, path = io.BytesIO(), tmp_path / f"a.fits.{suffix}"
    fits.writeto(stream, np.ones((400, 400)))
    path.write_bytes(content := compress(stream.getvalue()))
    (member,) = Archive(tmp_path).find("a")
    assert SkyMap.read(path).shape == SkyMap.read(member.open()).shape == (400, 400)
    with pytest.raises(FormatError, match="limit of 1 MB"):
        FitsFile(path, limit=2**20)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(FormatError, match=rf"a\.fits\.{suffix}: truncated or corrupt"):
        FitsFile(path)


@pytest.mark.parametrize(
    ("members", "padding"),
    [([b"ab" * 50], 0), ([b"ab" * 50], 512), ([b"ab", b"ab"], 0), ([b"ab", b"cd" * 9], 0)],
    ids=["single", "padded", "identical", "different"],
)
def test_read_bytes_returns_every_gzip_member(members, padding):
    content = b"".join(map(gzip.compress, members)) + bytes(padding)
    result = read_bytes(io.BytesIO(content))
    assert type(result) is bytes and result == b"".join(members)


def test_read_bytes_rejects_truncated_or_corrupt_gzip():
    content = gzip.compress(bytes(range(256)))
    truncated = [content[:length] for length in (2, 9, 40, len(content) - 1)]
    corrupt = [content[:i] + bytes([content[i] ^ 1]) + content[i + 1 :] for i in (40, -6, -4)]
    for invalid_content in truncated + corrupt:
        with pytest.raises(FormatError, match="truncated or corrupt gzip"):
            read_bytes(io.BytesIO(invalid_content))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_member_open_verifies_size_and_crc(tmp_path, method):
    path, content = tmp_path / "maps.zip", bytes(range(256)) * 9
    with zipfile.ZipFile(path, "w", method) as zip_file:
        zip_file.writestr("a.fits", content)
    (member,) = Archive(path).find("a")
    assert member.open().read() == content
    offset, compressed_size, size, _, checksum = member.entry
    for entry in (
        (offset, compressed_size, size, method, checksum ^ 1),
        (offset, compressed_size, size - 1, method, checksum),
        (offset, compressed_size, 0, method, checksum),
        (offset + 1, compressed_size, size, method, checksum),
    ):
        with pytest.raises(FormatError, match=r"a\.fits: corrupt zip member"):
            member._replace(entry=entry).open()
    with pytest.raises(FormatError, match="exceeds the limit"):
        member._replace(entry=(offset, compressed_size, 2**40, method, checksum)).open()
