"""One galaxy's manual corrections, and their text in the cells of a table."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

from zb3d.formats.tables.geometry import parse_sexagesimal

__all__ = ["COLUMNS", "NUMERIC_COLUMNS", "Circle", "Overrides", "Threshold", "parse_number"]

#: The inclusive range of each number. Those in `_POSITIVE_NAMES` must also exceed zero.
_RANGES = frozendict(
    ra=(0, 360), dec=(-90, 90), axis_ratio=(0, 1), position_angle=(-360, 360)
) | frozendict(percentile=(0, 100), max_fraction=(0, 1), level=(0, 1))
_POSITIVE_NAMES = ("axis_ratio", "r50", "r90", "radius")
NUMERIC_COLUMNS = ("ra", "dec", "x", "y", "axis_ratio", "position_angle", "r50", "r90")
#: A threshold's kind, which may be spelled as its command-line option, and its values.
_THRESHOLD = re.compile(r"(?:(?:--)?(percentile|max[-_ ]fraction|level)[\s=:]*)?(.*)", re.DOTALL)
#: A threshold has one value for all classes, or one each for the arms, the bar and rings.
_MAX_THRESHOLD_VALUES = 3
_BOOLEANS = frozendict(
    dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "bar"), True)
    | dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "no bar"), False)
)


class Circle(NamedTuple):
    """A circle: right ascension, declination and arcsec, or zero-based pixels if ``is_pixel``."""

    x: float
    y: float
    radius: float
    is_pixel: bool = False

    def __str__(self) -> str:
        return " ".join(["pixel"] * self.is_pixel + list(map(_format_cell, self[:3])))


class Threshold(NamedTuple):
    """A keyword of `zb3d.SegmentationMap.threshold`, and its values. None disables a class."""

    kind: str
    values: tuple[float | None, ...]

    def __str__(self) -> str:
        values = ("off" if value is None else _format_cell(value) for value in self.values)
        return " ".join([self.kind, *values])


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """The manual corrections of one galaxy. It is false if there are none.

    Examples
    --------
    >>> overrides = Overrides.from_cells({"has_bar": "no", "exclude": "pixel 10 20 3.5"})
    >>> overrides.has_bar, overrides.to_json()
    (False, '{"has_bar": "false", "exclude": "pixel 10 20 3.5"}')
    """

    #: The center, in ICRS degrees or else in zero-based pixels of the cutout.
    ra: float | None = None
    dec: float | None = None
    x: float | None = None
    y: float | None = None
    axis_ratio: float | None = None
    #: In degrees east of north.
    position_angle: float | None = None
    #: Semi-major axes in arcsec, or in pixels without a WCS.
    r50: float | None = None
    r90: float | None = None
    threshold: Threshold | None = None
    has_bar: bool | None = None
    #: The circles to add to the contaminant mask, and those to remove from it.
    exclude: tuple[Circle, ...] = ()
    restore: tuple[Circle, ...] = ()

    def __post_init__(self) -> None:
        for first, second in (("ra", "dec"), ("x", "y")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ValueError(f"a center requires both {first} and {second}, got only one")
        if self.ra is not None and self.x is not None:
            raise ValueError("a center is either ra and dec, or x and y, got both")
        if self.r50 and self.r90 and self.r50 >= self.r90:
            raise ValueError(f"r50 must be less than r90, got {self.r50} and {self.r90}")

    def __bool__(self) -> bool:
        return self != _EMPTY

    @property
    def has_shape(self) -> bool:
        """Whether the axis ratio or the position angle is corrected."""
        return self.axis_ratio is not None or self.position_angle is not None

    @classmethod
    def from_cells(cls, cells: Mapping[str, Any]) -> Self:
        """Parse the cells of a row, by their names in `COLUMNS`. A blank cell is no correction."""
        if unknown := [name for name in cells if name not in COLUMNS]:
            raise ValueError(f"overrides must be among {', '.join(COLUMNS)}, got {unknown[0]!r}")
        texts = {name: "" if cell is None else str(cell).strip() for name, cell in cells.items()}
        values: dict[str, Any] = {
            name: _PARSERS.get(name, parse_number)(name, text)
            for name, text in texts.items()
            if text
        }
        return cls(**values)

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        """Parse a batch row's ``overrides`` column, which is empty if there are none."""
        return cls.from_cells(json.loads(text)) if text else cls()

    def to_cells(self) -> dict[str, str]:
        """Return the text of each cell that is not blank. Equal corrections have equal cells."""
        return {name: text for name, value in vars(self).items() if (text := _format_cell(value))}

    def to_json(self) -> str:
        """Return `to_cells` as JSON, or an empty string if there are no corrections."""
        return json.dumps(self.to_cells()) if self else ""


_EMPTY = Overrides()
#: The names of the cells.
COLUMNS = tuple(field.name for field in fields(Overrides))


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | int):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, Threshold):
        return str(value)
    return "|".join(map(str, value or ()))


def parse_number(name: str, text: str) -> float:
    """Parse the quantity ``name`` and check its range. Coordinates may be sexagesimal."""
    text = text.replace("−", "-")
    try:
        if name in ("ra", "dec") and re.search(r"\d[: hd°]\s*\d", text):
            value = float(parse_sexagesimal([text], is_ra=name == "ra")[0])
        else:
            value = float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number, got {text!r}") from None
    low, high = _RANGES.get(name, (-math.inf, math.inf))
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {text}")
    if name in _POSITIVE_NAMES and value <= 0:
        raise ValueError(f"{name} must be positive, got {text}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, got {text}")
    return value


def _split_words(text: str) -> list[str]:
    """Split at spaces, or at commas if there are none. Any other comma is a decimal separator."""
    words = re.split(r",?\s+", text := text.strip())
    if len(words) == 1 and (text.count(",") > 1 or "." in text):
        return text.split(",")
    return [word.replace(",", ".") for word in words]


def _parse_boolean(name: str, text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{name} must be true or false, got {text!r}")
    return _BOOLEANS[text.lower()]


def _parse_threshold(name: str, text: str) -> Threshold:
    match = _THRESHOLD.fullmatch(text.lower())
    assert match is not None
    kind, words = re.sub("[- ]", "_", match[1] or "percentile"), _split_words(match[2])
    error = ValueError(
        f"{name} must be 'percentile' (1 to 100), 'max_fraction' or 'level' (0 to 1), then one "
        f"value or those of the arms, bar and ring, as in 'level 0.3', got {text!r}"
    )
    try:
        values = tuple(None if w in ("off", "none") else parse_number(kind, w) for w in words)
    except ValueError:
        raise error from None
    # A bare number is a percentile only if it cannot be a level or a fraction.
    is_fraction = any(v is not None and (0 < v < 1 if match[1] else v <= 1) for v in values)
    if len(values) > _MAX_THRESHOLD_VALUES or (kind == "percentile" and is_fraction):
        raise error
    return Threshold(kind, values)


def _parse_circle(name: str, text: str) -> Circle:
    numbers = re.sub(r"^\s*pix(els?)?\b[\s,:]*", "", text, flags=re.IGNORECASE)
    words, is_pixel = _split_words(numbers), numbers != text
    names = ("x", "y", "radius") if is_pixel else ("ra", "dec", "radius")
    if len(words) != len(names):
        raise ValueError(
            f"{name} must be circles, 'RA DEC RADIUS' or 'pixel X Y RADIUS', separated by '|', "
            f"got {text.strip()!r}"
        )
    words[-1] = words[-1] if is_pixel else words[-1].rstrip('"″')
    try:
        x, y, radius = map(parse_number, names, words, strict=True)
    except ValueError as error:
        raise ValueError(f"in the {name} circle {text.strip()!r}, {error}") from None
    return Circle(x, y, radius, is_pixel)


def _parse_circles(name: str, text: str) -> tuple[Circle, ...]:
    return tuple(_parse_circle(name, item) for item in text.split("|") if item.strip())


_PARSERS: Mapping[str, Callable[[str, str], Any]] = frozendict(
    threshold=_parse_threshold,
    has_bar=_parse_boolean,
    exclude=_parse_circles,
    restore=_parse_circles,
)
