"""Band names: their order by wavelength, and the names of colours and ratios of them."""

import math
import re
from collections.abc import Container, Iterable

__all__ = ["format_color", "list_splits", "sort_bands", "split_color"]

#: Approximate wavelengths in microns, by a word of a band's name. Only their order matters.
_WAVELENGTHS = frozendict(
    {"fuv": 0.15, "uvw2": 0.19, "uvm2": 0.22, "nuv": 0.23, "uvw1": 0.26}
    | {"u": 0.36, "b": 0.44, "g": 0.48, "v": 0.55, "r": 0.63, "r2": 0.63, "rc": 0.65}
    | {"vis": 0.72, "ie": 0.72, "i": 0.77, "i2": 0.77, "ic": 0.8, "z": 0.9}
    | {"y": 1.02, "ye": 1.08, "j": 1.25, "je": 1.37, "h": 1.65, "he": 1.77, "ks": 2.15, "k": 2.2}
    | {"w1": 3.4, "w2": 4.6, "w3": 12.0, "w4": 22.0}
    | {"irac1": 3.6, "irac2": 4.5, "irac3": 5.8, "irac4": 8.0}
    | {"ch1": 3.6, "ch2": 4.5, "ch3": 5.8, "ch4": 8.0}
    | {"f1042m": 1.04, "f200lp": 0.5, "f170w": 0.17, "f185w": 0.19, "f160bw": 0.15}
    | {"f115lp": 0.14, "f122m": 0.13, "f125lp": 0.14, "f140lp": 0.15, "f150lp": 0.16}
    | {"f165lp": 0.18, "alpha": math.inf, "beta": math.inf}  # H-alpha is not the H band.
)
#: An HST, JWST or Roman filter: its number is in nm, or in units of 10 nm in the infrared.
_NUMBERED_FILTER = re.compile(r"f(\d{3,4})(?:w2?|m|n|lp|x)?")
#: The numbers of ultraviolet and optical filters, and the infrared filters that overlap them.
_NANOMETER_NUMBERS = range(218, 1000)
_INFRARED_FILTER = re.compile(
    r"f((277|356|444|560|770)w|322w2|(222|237|240|250|300|335|360|410|430|460|480)m|(323|405|466|470)n)"
)
#: The separator of a colour whose bands cannot be told apart by a hyphen alone.
_SPACED_HYPHEN = " - "


def _estimate_wavelength(band: str) -> float:
    """Return the wavelength in microns of the last filter that ``band`` names, or infinity."""
    text = re.sub(r"irac[\W_]*i?(?=\d)", "irac", band.lower())
    for word in reversed(re.findall(r"[a-z\d]+", text)):
        if word in _WAVELENGTHS:
            return _WAVELENGTHS[word]
        if match := _NUMBERED_FILTER.fullmatch(word):
            number = int(match[1])
            is_nanometers = number in _NANOMETER_NUMBERS and not _INFRARED_FILTER.fullmatch(word)
            return number / (1000 if is_nanometers else 100)
    return math.inf


def sort_bands(bands: Iterable[str]) -> list[str]:
    """Return band names by wavelength, with unrecognized names last."""
    return sorted(bands, key=_estimate_wavelength)


def list_splits(text: str, separator: str) -> list[tuple[str, str]]:
    """Return the stripped text before and after each occurrence of ``separator``."""
    matches = re.finditer(re.escape(separator), text)
    return [(text[: match.start()].strip(), text[match.end() :].strip()) for match in matches]


def split_color(color: str, bands: Container[str] = ()) -> tuple[str, str]:
    """Return the two bands of a colour, whose names may contain hyphens.

    The separator is the only hyphen that has one of ``bands`` on each side. Otherwise it is the
    middle one of the hyphens between spaces or, if there is none, of all hyphens.
    """
    color = color.replace("−", "-")
    splits = list_splits(color, "-")
    if len(matches := [pair for pair in splits if all(band in bands for band in pair)]) == 1:
        return matches[0]
    candidates = list_splits(color, _SPACED_HYPHEN) or matches or splits
    if len(candidates) % 2 == 0:
        raise ValueError(f"color must name two bands, such as 'g-r' or 'g - r', got {color!r}")
    return candidates[len(candidates) // 2]


def format_color(blue: str, red: str) -> str:
    """Return a name that `split_color` splits into these bands, without a list of bands."""
    return f"{blue}{'-' if blue.count('-') == red.count('-') else _SPACED_HYPHEN}{red}"
