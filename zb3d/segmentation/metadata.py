"""The typed fields of a segmentation map's ``meta``."""

from collections.abc import Mapping
from typing import Any

from zb3d.maps.metadata import MetaField
from zb3d.segmentation.structure import StructureEstimate

__all__ = ["SegmentationMetadata"]


def _parse_structure(values: Mapping[str, Any] | None) -> StructureEstimate | None:
    return None if values is None else StructureEstimate.from_dict(values)


class SegmentationMetadata:
    """How a segmentation map was made. Only this class knows the keys that files store."""

    __slots__ = ("_meta",)

    source = MetaField[str | None]("source")
    model = MetaField[str | None]("model")
    flags = MetaField[tuple[str, ...]]("flags", (), tuple)
    is_simulated = MetaField[bool]("simulated", False, bool)
    #: Whether the map is independent of its RGB image, as a simulation's true map is.
    is_independent = MetaField[bool]("independent", False, bool)
    #: The fingerprint of the flux image that the map was predicted from.
    input_fingerprint = MetaField[str | None]("drawn_on")
    #: The width of the map, in pixels of the RGB image that it was predicted from.
    input_width = MetaField[float | None]("input_pixels_across")
    #: Arguments for `zb3d.SegmentationMap.threshold`.
    default_threshold = MetaField[Mapping[str, Any]]("default_threshold", frozendict())
    #: None unless the map was predicted by a network with a parameter head.
    structure = MetaField[StructureEstimate | None]("structure", None, _parse_structure)

    def __init__(self, meta: Mapping[str, Any]) -> None:
        self._meta = meta
