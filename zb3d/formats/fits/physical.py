"""IRAF's physical coordinates, which DS9 also uses: image = LTM @ physical + LTV, one-based."""

from collections.abc import Mapping

import numpy as np

from zb3d.formats.fits.file import Header

_DEFAULTS = frozendict(LTM1_1=1.0, LTM1_2=0.0, LTM2_1=0.0, LTM2_2=1.0, LTV1=0.0, LTV2=0.0)


def read_physical_cards(header: Header) -> dict[str, float]:
    """Return the LTM and LTV cards that a header has."""
    return {key: header[key] for key in _DEFAULTS if key in header}


def build_physical_transform(cards: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix LTM and the vector LTV."""
    values = [cards.get(key, default) for key, default in _DEFAULTS.items()]
    if not _are_numbers(cards) or values[0] * values[3] == values[1] * values[2]:
        raise ValueError(f"LTM must be an invertible matrix and LTV numbers, got {dict(cards)}")
    return np.reshape(values[:4], (2, 2)), np.array(values[4:])


def _are_numbers(cards: Mapping[str, float]) -> bool:
    return all(isinstance(value, int | float) for value in cards.values())


def crop_physical_cards(
    cards: Mapping[str, float], rows: range, columns: range
) -> Mapping[str, float]:
    """Return the cards of a slice of an image. Absent or invalid cards are returned unchanged."""
    if not (cards and _are_numbers(cards)):
        return cards
    cropped = {**_DEFAULTS, **cards}
    for axis, span in enumerate((columns, rows), 1):
        cropped[f"LTV{axis}"] = (cropped[f"LTV{axis}"] - 1 - span.start) / span.step + 1
        for key in (f"LTM{axis}_1", f"LTM{axis}_2"):
            cropped[key] /= span.step
    return cropped
