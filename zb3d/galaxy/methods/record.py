"""The facts of a run from which its methods text is written."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from zb3d._version import __version__
from zb3d.analysis.statistics.galaxy_selection import FLAG_COLUMNS
from zb3d.galaxy.quantities import get_quantity
from zb3d.galaxy.state import GalaxyState
from zb3d.segmentation.components import CENTER_RADIUS

__all__ = ["RunRecord", "build_galaxy_record", "quote_text"]


@dataclass(frozen=True, eq=False, kw_only=True)
class RunRecord:
    """The rows of one galaxy or of a batch, and the settings that rows do not store."""

    #: Unitless values by column name, with the galaxies along the first axis.
    columns: Mapping[str, np.ndarray]
    #: The version of zb3d that measured the rows.
    version: str
    #: The rule of each class of mask, such as "percentile 80" or "off".
    thresholds: Mapping[str, str]
    min_peak: float | None
    #: The radius of the central aperture in R90, if there is one.
    center_radius: float | None
    #: Whether continuum images were preprocessed; None if there are none, or it is not recorded.
    is_preprocessed: bool | None
    surveys: tuple[str, ...] = ()
    #: Whether regions that the user supplied were masked.
    has_exclusions: bool = False

    def __len__(self) -> int:
        return len(self.columns["id"])

    def get_strings(self, name: str) -> np.ndarray:
        """Return a text column, which is empty if the rows lack it."""
        return np.asarray(self.columns.get(name, np.full(len(self), "")), str)

    def find_measured(self, *suffixes: str) -> np.ndarray:
        """Return the rows that have a finite value in a column with any of these name endings."""
        is_measured = np.zeros(len(self), bool)
        for name, values in self.columns.items():
            if values.dtype.kind == "f" and name.partition(" [")[0].endswith(suffixes):
                is_measured |= np.isfinite(values).reshape(len(self), -1).any(axis=1)
        return is_measured

    def find_corrected(self, name: str) -> np.ndarray:
        """Return the rows whose manual corrections set the cell ``name``."""
        return np.strings.find(self.get_strings("overrides"), f'"{name}":') >= 0

    def list_prefixes(self, suffix: str) -> list[str]:
        """Return each NAME for which the column NAME + ``suffix`` has a finite value."""
        names = (name for name in self.columns if name.endswith(suffix))
        return [n.removesuffix(suffix) for n in names if np.isfinite(self.columns[n]).any()]

    @cached_property
    def flag_counts(self) -> Counter[str]:
        """The number of galaxies that have each flag, in any column of flags."""
        names = *FLAG_COLUMNS, "rotation_flags"
        rows = zip(*(self.get_strings(name).tolist() for name in names), strict=True)
        return Counter(flag for cells in rows for flag in set(" ".join(cells).split()))

    def format_scope(self, selection: np.ndarray | int) -> str:
        """Return " for N galaxies" for a mask or a count, or nothing if that is every galaxy."""
        count = int(np.sum(selection))
        noun = "galaxy" if count == 1 else "galaxies"
        return "" if count == len(self) else f" for {count:,} {noun}"


def quote_text(text: object) -> str:
    """Return a user's text as a Markdown code span of one line."""
    return "`" + " ".join(str(text).replace("`", "'").split()) + "`"


def build_galaxy_record(state: GalaxyState, row: Mapping[str, Any]) -> RunRecord:
    """Return the record of one galaxy whose measurements are ``row``."""
    is_preprocessed, flags, sources = None, [row["flags"]], [state.ifu, state.cube]
    if state.cutout is not None:
        sources.insert(0, band := get_quantity(state, state.cutout.fullest_band))
        flags += band.metadata.flags
        is_preprocessed = "cleaning" in band.meta if band.metadata.is_continuum else None
    surveys = (
        source.metadata.survey
        for source in sources
        if source is not None and not source.metadata.is_simulated
    )
    cells = dict(row) | {"flags": " ".join(flags)}
    cells["photometric_origin"] = state.photometric_disk.describe()["origin"]
    return RunRecord(
        columns={name: np.asarray(value)[None] for name, value in cells.items()},
        version=__version__,
        thresholds=state.masks.meta["threshold"],
        min_peak=state.min_peak,
        center_radius=CENTER_RADIUS if state.masks.center.any() else None,
        is_preprocessed=is_preprocessed,
        surveys=tuple(dict.fromkeys(filter(None, surveys))),
        has_exclusions=bool(state.segmentation._exclusions),
    )
