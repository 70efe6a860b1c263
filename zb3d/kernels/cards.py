"""Decoding of the bytes of a FITS file: the values of header cards, and big-endian pixels."""

from typing import Any

import cython
import numpy as np

__all__ = ["decode_float32", "parse_cards"]

_CARD_BYTES = cython.declare(cython.Py_ssize_t, 80)
_KEYWORD_BYTES = cython.declare(cython.Py_ssize_t, 8)
#: Bit masks of a float32: the exponent, which is all ones unless it is finite; all but the sign.
_EXPONENT_BITS = cython.declare(cython.uint, 0x7F800000)
_MAGNITUDE_BITS = cython.declare(cython.uint, 0x7FFFFFFF)
#: A variable, because with a literal gcc emits a byte swap instruction and does not vectorize.
_EVEN_BYTES = cython.declare(cython.uint, 0x00FF00FF)


def decode_float32(data: np.ndarray, mask_zeros: cython.bint) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 ``data`` of swapped byte order in native order, and a mask of invalid values.

    Invalid values are those that are not finite, and zeros too if ``mask_zeros`` is true.
    """
    if data.dtype.char != "f" or data.dtype.isnative:
        raise TypeError(f"data must be float32 of non-native byte order, got {data.dtype}")
    values, mask = np.empty(data.shape, np.float32), np.empty(data.shape, bool)
    source: cython.const[cython.uint][::1] = data.ravel().view(np.uint32)
    output: cython.uint[::1] = values.ravel().view(np.uint32)
    is_invalid: cython.uchar[::1] = mask.ravel()
    exponent: cython.uint = _EXPONENT_BITS
    magnitude: cython.uint = _MAGNITUDE_BITS
    even_bytes: cython.uint = _EVEN_BYTES
    zero_offset: cython.uint = not mask_zeros
    for index in range(source.shape[0]):
        bits: cython.uint = source[index]
        bits = (bits << 16) | (bits >> 16)
        bits = ((bits & even_bytes) << 8) | ((bits >> 8) & even_bytes)
        output[index] = bits
        is_zero: cython.bint = ((bits & magnitude) | zero_offset) == 0
        is_invalid[index] = is_zero | ((bits & exponent) == exponent)
    return values, mask


def parse_cards(text: bytes) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the value and the byte offset of each "KEYWORD =" card. The first duplicate wins.

    Only standard strings, integers, floats and booleans are parsed. Any other value is ``...``.
    """
    buffer: cython.const[cython.uchar][::1] = text
    values, offsets = {}, {}
    start: cython.Py_ssize_t
    for card_index in range(buffer.shape[0] // _CARD_BYTES):
        start = card_index * _CARD_BYTES
        if buffer[start + _KEYWORD_BYTES] != ord("="):
            continue
        stop = _strip_spaces(buffer, start, start + _KEYWORD_BYTES)
        keyword = text[start:stop].decode("latin-1")
        if keyword not in values:
            values[keyword], offsets[keyword] = _parse_value(text, buffer, start), start
    return values, offsets


@cython.cfunc
def _parse_value(
    text: bytes, buffer: cython.const[cython.uchar][::1], card: cython.Py_ssize_t
) -> object:
    end = card + _CARD_BYTES
    start = _skip_spaces(buffer, card + _KEYWORD_BYTES + 1, end)
    if start < end and buffer[start] == ord("'"):
        return _parse_string(text, buffer, start, end)
    stop = start
    while stop < end and buffer[stop] != ord(" ") and buffer[stop] != ord("/"):
        stop += 1
    if stop == start or not _is_comment(buffer, stop, end) or _is_continued(text, buffer, end):
        return ...
    if stop == start + 1 and (buffer[start] == ord("T") or buffer[start] == ord("F")):
        return buffer[start] == ord("T")
    return _parse_number(text, buffer, start, stop)


@cython.cfunc
def _parse_number(
    text: bytes,
    buffer: cython.const[cython.uchar][::1],
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
) -> object:
    is_float = False
    for index in range(start, stop):
        byte: cython.uchar = buffer[index]
        if byte == ord(".") or byte == ord("E"):
            is_float = True
        elif not (ord("0") <= byte <= ord("9") or byte == ord("+") or byte == ord("-")):
            return ...
    try:
        return float(text[start:stop]) if is_float else int(text[start:stop])
    except ValueError:
        return ...


@cython.cfunc
def _parse_string(
    text: bytes,
    buffer: cython.const[cython.uchar][::1],
    start: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
) -> object:
    """Parse a string without escaped quotes, from its opening quote through any CONTINUE cards."""
    pieces = []
    while start < end and buffer[start] == ord("'"):
        quote = start + 1
        while quote < end and buffer[quote] != ord("'"):
            quote += 1
        if quote == end or not _is_comment(buffer, quote + 1, end):
            break
        has_ampersand, is_continued = (
            buffer[quote - 1] == ord("&"),
            _is_continued(text, buffer, end),
        )
        if has_ampersand != is_continued:
            break
        pieces.append(text[start + 1 : quote - has_ampersand])
        if not is_continued:
            return b"".join(pieces).rstrip().decode("latin-1")
        start, end = (
            _skip_spaces(buffer, end + _KEYWORD_BYTES, end + _CARD_BYTES),
            end + _CARD_BYTES,
        )
    return ...


@cython.cfunc
def _is_continued(
    text: bytes, buffer: cython.const[cython.uchar][::1], end: cython.Py_ssize_t
) -> cython.bint:
    """Return whether a complete CONTINUE card starts at the offset ``end``."""
    if end + _CARD_BYTES > buffer.shape[0] or buffer[end] != ord("C"):
        return False
    return text.startswith(b"CONTINUE", end)


@cython.cfunc
def _is_comment(
    buffer: cython.const[cython.uchar][::1], start: cython.Py_ssize_t, end: cython.Py_ssize_t
) -> cython.bint:
    """Return whether the rest of a card is blank or a comment."""
    start = _skip_spaces(buffer, start, end)
    return start == end or buffer[start] == ord("/")


@cython.cfunc
def _skip_spaces(
    buffer: cython.const[cython.uchar][::1], start: cython.Py_ssize_t, stop: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    while start < stop and buffer[start] == ord(" "):
        start += 1
    return start


@cython.cfunc
def _strip_spaces(
    buffer: cython.const[cython.uchar][::1], start: cython.Py_ssize_t, stop: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    while start < stop and buffer[stop - 1] == ord(" "):
        stop -= 1
    return stop
