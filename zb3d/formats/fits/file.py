"""Fast access to the HDUs of a FITS file.

`astropy.io.fits` takes longer to parse a galaxy's headers than zb3d takes to analyze it, and the
C readers cannot open an in-memory zip member. This module only locates each HDU, and parses
standard cards. Unscaled images are views of the file's bytes; Astropy decodes other cards, tables,
and scaled or compressed images.
"""

import io
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from zb3d.exceptions import FormatError
from zb3d.formats import files
from zb3d.kernels.cards import parse_cards

type Header = Mapping[str, Any]

_BLOCK_BYTES, _CARD_BYTES, _KEYWORD_BYTES = 2880, 80, 8
#: The characters of a string in each CONTINUE card, which also has two quotes and an ampersand.
_CONTINUE_LENGTH = 67
_SIGNATURE, _END_KEYWORD = b"SIMPLE  =", b"END     "
_BITPIX_DTYPES = frozendict({8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"})
_TEXT_OR_NUMBER = re.compile(
    rb"= *(?:'[^']*'|[-+]?(?:\d+\.?\d*|\.\d+)(?:[DEde][-+]?\d+)?) *(?:/|$)"
)
#: Printable ASCII without quotes or ampersands, which can be split between cards at any index.
_CONTINUABLE = re.compile(r"[ -%(-~]*")
#: Limits on the HDU count and on a header's size, which bound the time spent on a corrupt file.
_MAX_HDUS, _MAX_HEADER_BYTES = 5000, 2**23
#: Maximum number of images that an error message lists.
MAX_LISTED_IMAGES = 12


class Cards(Mapping[str, Any]):
    """A read-only FITS header whose standard values are parsed without Astropy."""

    def __init__(self, text: bytes, content: bytes = b"") -> None:
        # Only a WCS with distortion lookup tables needs the content of the whole file.
        self._text, self._content = text, content if b"DIS1" in text else b""
        self._values, self._offsets = parse_cards(text)
        if b"HIERARCH" not in text and ... not in self._values.values():
            # Every value is already parsed, so the dictionary's faster method is equivalent.
            self.get = self._values.get  # type: ignore[method-assign, assignment]

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key, ...)) is ...:
            raise KeyError(key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if key in self._values:
            value = self._values[key]
            return self._parse_with_astropy(self._offsets[key]) if value is ... else value
        if (len(key) > _KEYWORD_BYTES or "." in key) and key in self._hierarch_offsets:
            return self._parse_with_astropy(self._hierarch_offsets[key])
        return default

    @cached_property
    def _hierarch_offsets(self) -> dict[str, int]:
        matches = re.finditer(rb"HIERARCH ([^=]{1,68}?) *=", self._text)
        aligned = (match for match in matches if match.start() % _CARD_BYTES == 0)
        return {match[1].decode("latin-1").upper(): match.start() for match in aligned}

    def get_comment(self, key: str) -> str:
        """Return the comment of a card that has a numeric value."""
        offset = self._offsets[key]
        return self._text[offset : offset + _CARD_BYTES].partition(b"/")[2].decode("latin-1")

    def open_hdu_list(self) -> fits.HDUList:
        """Return the file that contains this header, if it has distortion lookup tables."""
        return fits.HDUList.fromstring(self._content)

    def _parse_with_astropy(self, start: int) -> Any:
        """Return the value of a card and its CONTINUE cards, or None if undefined or invalid."""
        end = start + _CARD_BYTES
        while self._text.startswith(b"CONTINUE", end):
            end += _CARD_BYTES
        try:
            value = fits.Card.fromstring(self._text[start:end]).value
        except fits.VerifyError, AttributeError:
            return None
        return None if isinstance(value, fits.Undefined) else value

    def __contains__(self, key: object) -> bool:
        return key in self._values or (
            len(str(key)) > _KEYWORD_BYTES and key in self._hierarch_offsets
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def astropy(self) -> fits.Header:
        """The cards with string or numeric values, as an `astropy.io.fits.Header`."""
        # Iterate by position, because distortion cards repeat their keyword.
        offsets = range(0, len(self._text), _CARD_BYTES)
        cards = (self._text[offset : offset + _CARD_BYTES] for offset in offsets)
        valid_cards = (card for card in cards if card.isascii() and _TEXT_OR_NUMBER.match(card, 8))
        return fits.Header.fromstring(b"".join(valid_cards))


class HDU:
    """A header and its data. ``shape`` is empty unless the data are an image."""

    def __init__(self, content: bytes, header: Cards, index: int, offset: int, path: str) -> None:
        self._content, self._offset, self._path = content, offset, path
        self.header, self.index = header, index
        self.name = str(header.get("EXTNAME", "")).upper()
        self.dtype = np.dtype(_BITPIX_DTYPES[header["BITPIX"]])
        shape = self._read_shape("NAXIS")
        element_count = math.prod(shape) + header.get("PCOUNT", 0) if shape else 0
        self.n_bytes = self.dtype.itemsize * element_count
        if not all(type(size) is int and size >= 0 for size in (*shape, self.n_bytes)):
            raise ValueError(f"NAXISn and PCOUNT must be non-negative integers, got shape {shape}")
        self.is_table = header.get("XTENSION", "IMAGE") != "IMAGE"
        self.shape = self._read_shape("ZNAXIS") if self.is_table else shape
        if self.is_table and self.shape:  # a tile-compressed image
            self.dtype = np.dtype(_BITPIX_DTYPES[header["ZBITPIX"]])
            self.name = "" if self.name == "COMPRESSED_IMAGE" else self.name

    def open_hdu_list(self) -> fits.HDUList:
        """Return the file that contains this HDU, for Astropy to read."""
        return fits.HDUList.fromstring(self._content)

    def _read_shape(self, key: str) -> tuple[int, ...]:
        axes = range(self.header.get(key, 0), 0, -1)
        return tuple([self.header[f"{key}{axis}"] for axis in axes])

    @cached_property
    def data(self) -> Any:
        """The image or table, which must not be modified."""
        header, size = self.header, math.prod(self.shape)
        is_scaled = header.get("BSCALE", 1) != 1 or header.get("BZERO", 0) != 0 or "BLANK" in header
        if not (self.is_table or is_scaled):
            return np.frombuffer(self._content, self.dtype, size, self._offset).reshape(self.shape)
        # Only a cube may exceed MAX_BYTES when decoded, and only at a plausible compression ratio.
        cube_limit = files.MAX_COMPRESSION_RATIO * self.n_bytes if len(self.shape) > 2 else 0
        name = f"{self._path}: HDU {self.index}"
        files.check_file_size(name, size * np.float32().itemsize, max(files.MAX_BYTES, cube_limit))
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            try:
                return self.open_hdu_list()[self.index].data
            except Exception as error:  # each decompressor raises different exception types
                raise FormatError(f"{name} is corrupt ({error})") from None


class FitsFile:
    """The HDUs of a path, a file object or an HDUList. Files may be compressed."""

    def __init__(
        self, source: files.FileLike | fits.HDUList, *, limit: int = files.MAX_BYTES
    ) -> None:
        if isinstance(source, fits.HDUList):
            self.name = source.filename() or "<HDUList>"
            stream = io.BytesIO()
            source.writeto(stream, output_verify="ignore")
            content = stream.getvalue()
        else:
            self.name = files.get_source_name(source)
            content = files.read_bytes(source, limit=limit, signature=_SIGNATURE)
        if content.startswith((b"\x89PNG", b"\xff\xd8")):
            raise self.build_error(
                "not a FITS file (it is a JPEG or PNG image, which `predict` accepts)"
            )
        if not content.startswith(_SIGNATURE):
            raise self.build_error(f"not a FITS file (it starts with {content[:12]!r})")
        self.hdus: list[HDU] = []
        start = self._add_hdu(content, 0)
        # An incomplete XTENSION keyword is a truncated header. Other trailing bytes are ignored.
        while start < len(content) and b"XTENSION".startswith(content[start : start + 8]):
            start = self._add_hdu(content, start)
        self._hdus_by_name = {hdu.name: hdu for hdu in reversed(self.hdus)}

    def _add_hdu(self, content: bytes, start: int) -> int:
        """Index the HDU at byte offset ``start``, and return the offset of the next HDU."""
        index, stop = len(self.hdus), start + _MAX_HEADER_BYTES
        if index >= _MAX_HDUS:
            raise self.build_error(f"the number of HDUs exceeds the limit of {_MAX_HDUS}")
        end = content.find(_END_KEYWORD, start, stop)
        while end >= 0 and (end - start) % _CARD_BYTES:
            end = content.find(_END_KEYWORD, end + 1, stop)
        if end < 0:
            raise self.build_error(f"truncated inside the header of HDU {index}")
        data_offset = (end // _BLOCK_BYTES + 1) * _BLOCK_BYTES
        try:
            hdu = HDU(content, Cards(content[start:end], content), index, data_offset, self.name)
        except (KeyError, TypeError, ValueError) as error:
            raise self.build_error(f"the header of HDU {index} is invalid ({error})") from None
        if data_offset + hdu.n_bytes > len(content):
            size = max(len(content) - data_offset, 0)
            raise self.build_error(f"truncated: HDU {index} has {size} of {hdu.n_bytes} data bytes")
        self.hdus.append(hdu)
        return data_offset + hdu.n_bytes + -hdu.n_bytes % _BLOCK_BYTES

    @property
    def header(self) -> Cards:
        """The primary header."""
        return self.hdus[0].header

    @property
    def images(self) -> list[HDU]:
        """The HDUs that contain an image of two or more dimensions."""
        return [hdu for hdu in self.hdus if len(hdu.shape) >= 2]

    def find_hdu(self, name: str) -> HDU | None:
        """Return the first HDU whose EXTNAME is ``name``, or None."""
        return self._hdus_by_name.get(name.upper())

    def find_wcs_header(self, *preferred: HDU) -> Cards | None:
        """Return the first header with a celestial WCS: of ``preferred``, or of the same shape."""
        shapes = {(), *(hdu.shape[-2:] for hdu in preferred)}
        for hdu in (*preferred, *self.hdus):
            if preferred and hdu.shape[-2:] not in shapes and hdu.shape[:2] not in shapes:
                continue
            if (hdu.header.get("CTYPE2") and "CRVAL2" in hdu.header) or "AMDX1" in hdu.header:
                return hdu.header
        return None

    def format_shapes(self) -> str:
        """Return the shapes of the images as text, for error messages."""
        return ", ".join(str(hdu.shape) for hdu in self.images[:MAX_LISTED_IMAGES]) or "no image"

    def check_format_version(self, key: str, max_version: int) -> None:
        """Raise `FormatError` if the card ``key`` is present and not a supported version."""
        version = self.header.get(key, max_version)
        if not isinstance(version, int) or version > max_version:
            raise self.build_error(
                f"format version {version} is not supported; upgrade zb3d to read it"
            )

    def build_error(self, cause: str) -> FormatError:
        """Return a `FormatError` whose message starts with this file's name."""
        return FormatError(f"{self.name}: {cause}")


@lru_cache(maxsize=256, typed=True)
def _format_card(key: str, value: Any) -> str:
    """Return the card or cards of a value. Astropy, which is slow, formats the unusual ones."""
    if len(key) <= _KEYWORD_BYTES:
        if isinstance(value, float) and math.isfinite(value):
            return f"{key:8}= {repr(float(value)).upper():>20}".ljust(_CARD_BYTES)
        if type(value) is str and len(value) > _CARD_BYTES and _CONTINUABLE.fullmatch(value):
            starts = range(0, len(value), _CONTINUE_LENGTH)
            pieces = "&'CONTINUE  '".join(value[i : i + _CONTINUE_LENGTH] for i in starts)
            return f"{key:8}= '{pieces}'".ljust(len(starts) * _CARD_BYTES)
    return str(fits.Card(key, value).image)


def encode_hdu(data: np.ndarray | None, cards: Header, *, primary: bool = False) -> bytes:
    """Serialize an HDU of 8-bit data. Formatted cards are cached, because most of them recur."""
    shape = () if data is None else data.shape
    required: dict[str, Any] = {"SIMPLE": True} if primary else {"XTENSION": "IMAGE"}
    required |= {"BITPIX": 8, "NAXIS": len(shape)}
    required |= {f"NAXIS{axis}": length for axis, length in enumerate(shape[::-1], 1)}
    if not primary:
        required |= {"PCOUNT": 0, "GCOUNT": 1}
    header = "".join(_format_card(*card) for card in (*required.items(), *cards.items())) + "END"
    header += " " * (-len(header) % _BLOCK_BYTES)
    body = b"" if data is None else data.astype(np.uint8, casting="safe", copy=False).tobytes()
    return header.encode() + body + bytes(-len(body) % _BLOCK_BYTES)


def encode_json_card(value: object) -> str:
    """Serialize a card value as JSON, escaping quotes and ampersands, which FITS interprets."""
    return json.dumps(value, default=_to_json).replace("'", r"\u0027").replace("&", r"\u0026")


def _to_json(value: object) -> object:
    # Array subclasses such as Quantity are stored as text, because `tolist` would drop the unit.
    return (
        value.tolist() if type(value) is np.ndarray or isinstance(value, np.generic) else str(value)
    )
