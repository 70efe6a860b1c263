"""The card parser agrees with Astropy, or defers to it."""

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

from zb3d.formats.fits.file import Cards, encode_hdu
from zb3d.kernels.cards import decode_float32, parse_cards

PRINTABLE = st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=200)
LONG_TEXT = st.text('ab {}",:/', min_size=60, max_size=220)
VALUES = PRINTABLE | LONG_TEXT | st.booleans() | st.integers(-(2**63), 2**63)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
NONSTANDARD_NUMBERS = [
    "",
    "/ text",
    "1D3",
    "1e3",
    "1_0",
    "nan",
    "-",
    "1.2.3",
    "1 2",
    "(1, 2)",
    "TRUE",
]
NONSTANDARD_STRINGS = ["'a''b'", "'unterminated", "'a&'", "'a' b", "'" + "a" * 69, " " * 69 + "'"]


def encode_cards(*cards):
    return "".join(card.ljust(80) for card in cards).encode("latin-1")


@settings(max_examples=150)
@given(VALUES | FLOATS)
def test_cards_match_astropy(value):
    image = fits.Card("KEY", value).image
    actual, expected = Cards(image.encode())["KEY"], fits.Card.fromstring(image).value
    assert (type(actual), actual) == (type(expected), expected)


@settings(max_examples=100)
@given(LONG_TEXT.map(str.rstrip) | FLOATS)
def test_encoded_card_is_valid_and_exact(value):
    content = encode_hdu(None, {"KEY": value}, primary=True)
    with fits.HDUList.fromstring(content) as hdus:
        hdus.verify("exception")
        assert hdus[0].header["KEY"] == Cards(content)["KEY"] == value


@pytest.mark.parametrize("text", NONSTANDARD_NUMBERS + NONSTANDARD_STRINGS)
def test_parse_cards_defers_nonstandard_value(text):
    assert parse_cards(encode_cards(f"KEY     = {text}"))[0] == {"KEY": ...}


def test_parse_cards_keeps_first_duplicate_and_skips_other_records():
    text = encode_cards("COMMENT A = 1", "A       = 2 / first", "A       = 3", "B       = ''")
    assert parse_cards(text + b"C       = 4") == ({"A": 2, "B": ""}, {"A": 80, "B": 240})
    assert parse_cards(b"") == ({}, {})


def test_parse_cards_defers_truncated_continuation():
    text = encode_cards("KEY     = 'a&'", "CONTINUE  'b&'", "CONTINUE  'c'")
    assert parse_cards(text)[0] == {"KEY": "abc"}
    assert all(parse_cards(text[:size])[0] == {"KEY": ...} for size in range(80, 240))


@pytest.mark.parametrize("mask_zeros", [False, True])
def test_decode_float32_matches_numpy(mask_zeros):
    values = np.random.default_rng(0).normal(size=(9, 11)).astype(np.float32)
    values[0, :7] = np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, np.finfo(np.float32).max
    content = b"\0" + values.byteswap().tobytes()
    unaligned = np.frombuffer(content, values.dtype.newbyteorder(), offset=1).reshape(9, 11)
    for data in (unaligned, unaligned.copy(), unaligned.T[::2], unaligned[:0], unaligned[:1, :1]):
        decoded, mask = decode_float32(data, mask_zeros)
        np.testing.assert_array_equal(decoded, data.astype(np.float32), strict=True)
        np.testing.assert_array_equal(mask, ~np.isfinite(data) | mask_zeros & (data == 0))
    with pytest.raises(TypeError, match="non-native byte order"):
        decode_float32(values, mask_zeros)
