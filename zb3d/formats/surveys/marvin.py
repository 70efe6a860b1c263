"""Adapters for the objects of Marvin, MaNGA's toolkit, which do not import it."""

from typing import Any

from zb3d.exceptions import FormatError


def is_marvin(value: object) -> bool:
    """Return whether ``value`` is an instance of a Marvin class."""
    return any(base.__module__.partition(".")[0] == "marvin" for base in type(value).__mro__)


def is_map(value: object) -> bool:
    """Return whether ``value`` is a Marvin ``Map``, as opposed to a ``Maps`` or a ``Cube``."""
    return is_marvin(value) and hasattr(value, "ivar") and hasattr(value, "value")


def get_map_name(value: Any) -> str | None:
    """Return the name of a ``Map`` in its ``Maps``, or None for the result of arithmetic."""
    model = getattr(value, "_datamodel", None)
    return None if model is None or type(value).__name__ == "EnhancedMap" else str(model.full())


def get_file_path(value: Any) -> str:
    """Return the path of the file that a ``Maps`` or a ``Cube`` was loaded from."""
    if getattr(value, "data_origin", None) != "file":
        raise FormatError(
            f"Marvin's {type(value).__name__} for {value.plateifu} is not backed by a file; "
            "call its download() method and open it again"
        )
    return str(value.filename)


def get_shape_and_wcs(value: Any) -> tuple[tuple[int, ...], Any]:
    """Return the spatial shape and the WCS of a ``Maps``, a ``Map`` or a ``Cube``."""
    if not is_map(value):
        return tuple(value._shape), value.wcs
    if (parent := getattr(value, "_maps", None)) is None:
        raise ValueError(
            "Marvin drops the WCS in arithmetic between maps; "
            "convert each operand with zb3d.SkyMap(map) first"
        )
    return value.shape, parent.wcs
