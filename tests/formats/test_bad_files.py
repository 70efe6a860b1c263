"""Every reader raises a FormatError that names the file, if it is corrupt or in another format."""

import gzip
import os

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from zb3d import Cube, Cutout, IFUMaps, Release, SegmentationMap, SkyMap
from zb3d.exceptions import FormatError
from zb3d.formats import files, picture
from zb3d.formats.tables.catalog import Catalog

READERS = {
    "map": SegmentationMap.read,
    "cutout": Cutout.read,
    "skymap": SkyMap.read,
    "ifu": IFUMaps.read,
    "cube": Cube.read,
    "catalog": Catalog,
    "release": Release,
    "rgb": lambda path: picture.decode_rgb(files.read_bytes(path), str(path)),
}


OVERSIZED_HEADER = fits.Header(
    {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": 10**6, "NAXIS2": 10**6}
)
#: Functions that take the bytes of a valid file and return those of an invalid file.
CORRUPTIONS = {
    "empty": lambda _: b"",
    "html": lambda _: b"<html>Not found</html>",
    "random_bytes": lambda _: np.random.default_rng(0).bytes(6000),
    "truncated_header": lambda content: content[:1000],
    "truncated_data": lambda content: content[:50_000],
    "truncated_gzip": lambda content: gzip.compress(content)[:5000],
    "header_without_data": lambda _: OVERSIZED_HEADER.tostring().encode(),
}

CARD_VALUES = frozenset({"'x'", "-1", "0", "1.5", "T", "", "1E99", "abc"})
NON_NUMERIC_VALUES = frozenset({"'x'", "", "abc"})
STRUCTURAL_KEYS = "BITPIX NAXIS NAXIS1 NAXIS2 NAXIS3"
#: A file type, keywords of its primary header, and the `CARD_VALUES` that make the file invalid.
REJECTED_VALUES = [
    ("map", f"{STRUCTURAL_KEYS} ZB3DMETA CONTINUE", CARD_VALUES),
    ("map", "ZB3DFMT", NON_NUMERIC_VALUES | {"1.5", "1E99"}),
    ("map", "SIMPLE EXTEND CREATOR END", set()),
    # A segmentation map's WCS is read from the spiral HDU.
    ("map", "CTYPE1 CTYPE2 CRVAL1 CRVAL2 CRPIX1 CRPIX2 CUNIT1 CUNIT2", set()),
    ("map", "CD1_1 CD1_2 CD2_1 CD2_2 LONPOLE RADESYS", set()),
    ("cutout", f"{STRUCTURAL_KEYS} CTYPE1", CARD_VALUES),
    ("cutout", "BANDS", CARD_VALUES),
    ("cutout", "CRVAL1 CRVAL2", NON_NUMERIC_VALUES),
    ("cutout", "CRPIX1 CRPIX2", NON_NUMERIC_VALUES | {"1E99"}),
    ("cutout", "PC1_1 PC2_2 CDELT1 CDELT2", NON_NUMERIC_VALUES | {"0", "1E99"}),
    ("cutout", "CUNIT1 CUNIT2 RADESYS", {"'x'"}),
    ("cutout", "CTYPE2", CARD_VALUES - {"0", "", "abc"}),  # these three mean that there is no WCS
    ("cutout", "SIMPLE EXTEND IMAGETYP WCSAXES LONPOLE LATPOLE MJDREF SIMULATE PSFFWHM END", set()),
]
#: The (file type, keyword, value) combinations that give a pixel scale of zero.
ZERO_SCALE_CARDS = [("cutout", "LONPOLE", "1E99")]


@pytest.fixture
def write_with_card(sample, tmp_path):
    """A function that copies a simulated file, replacing the value of one primary header card."""

    def write_file(file_type, key, value):
        content = bytearray((sample / f"{file_type}s" / "sim_0000.fits").read_bytes())
        keys = [content[start : start + 8].decode().strip() for start in range(0, 2880, 80)]
        start = 80 * keys.index(key)
        content[start + 10 : start + 80] = value.rjust(20).ljust(70).encode()
        (tmp_path / "edited.fits").write_bytes(content)
        return tmp_path / "edited.fits"

    return write_file


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_reader_rejects_corrupt_file(reader, corruption, sample, tmp_path):
    content = (sample / "maps" / "sim_0000.fits").read_bytes()
    (tmp_path / "input_file").write_bytes(CORRUPTIONS[corruption](content))
    with pytest.raises(FormatError, match="input_file: "):
        READERS[reader](tmp_path / "input_file")


@pytest.mark.parametrize("reader", READERS)
def test_reader_rejects_oversized_file(reader, tmp_path):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 2**34)
    # A release is a zip file, which has no size limit.
    cause = "not a complete zip" if reader == "release" else "the size exceeds the limit"
    with pytest.raises(FormatError, match=f"huge: {cause}"):
        READERS[reader](tmp_path / "huge")


@pytest.mark.parametrize(
    ("file_type", "reader"),
    [
        (file_type, reader)
        for file_type in ("map", "cutout", "catalog")
        for reader in ("map", "cutout", "skymap", "ifu", "cube", "catalog")
        if reader != file_type
    ],
)
def test_reader_rejects_other_file_type(file_type, reader, sample, tmp_path):
    path = sample / f"{file_type}s" / "sim_0000.fits"
    if file_type == "catalog":
        path = tmp_path / "table.fits"
        Table({"id": [1]}).write(path)
    with pytest.raises(FormatError, match=path.name):
        READERS[reader](path)


@pytest.mark.parametrize(
    ("file_type", "key", "values"),
    [
        (file_type, key, sorted(rejected))
        for file_type, keys, rejected in REJECTED_VALUES
        for key in keys.split()
        if rejected
    ],
)
def test_reader_rejects_invalid_card_value(write_with_card, file_type, key, values):
    for value in values:
        with pytest.raises(FormatError, match=r"edited\.fits"):
            READERS[file_type](write_with_card(file_type, key, value))


@pytest.mark.parametrize(
    ("file_type", "key", "values"),
    [
        (file_type, key, sorted(CARD_VALUES - rejected))
        for file_type, keys, rejected in REJECTED_VALUES
        for key in keys.split()
        if rejected != CARD_VALUES
    ],
)
def test_reader_accepts_usable_or_unused_card_value(write_with_card, file_type, key, values):
    for value in values:
        if (file_type, key, value) not in ZERO_SCALE_CARDS:
            result = READERS[file_type](write_with_card(file_type, key, value))
            assert "edited.fits" in result.meta["source"]


@pytest.mark.parametrize(("file_type", "key", "value"), ZERO_SCALE_CARDS)
def test_reader_rejects_wcs_with_zero_pixel_scale(write_with_card, file_type, key, value):
    with pytest.raises(FormatError, match=r"edited\.fits"):
        READERS[file_type](write_with_card(file_type, key, value))
