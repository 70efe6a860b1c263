"""Selection of the galaxies that a stack or a figure may use."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from zb3d.exceptions import Zb3dWarning
from zb3d.flags import Flag
from zb3d.formats.tables.models import check_single_model
from zb3d.maps.band_names import split_color
from zb3d.segmentation.threshold import MIN_PEAK, has_feature

__all__ = [
    "FLAG_COLUMNS",
    "INVALIDATING_FLAGS",
    "N_ANNULI",
    "PER_MAP_FLAGS",
    "PROFILE_REGIONS",
    "Selection",
    "SelectionWarning",
    "format_exclusions",
    "format_incomplete_notice",
    "select_galaxies",
    "select_profiles",
]

#: A batch stores profiles in this many equal annuli, for these regions.
N_ANNULI, PROFILE_REGIONS = 6, ("arm", "interarm", "all")
FLAG_COLUMNS = ("flags", "arms_flags", "bar_flags")
#: A batch's row prefixes these flags with the map's name, as in "Halpha_same_image".
PER_MAP_FLAGS = (Flag.SAME_IMAGE, Flag.LOW_FLUX_FRACTION, Flag.BPT_INCOMPLETE)
#: The flags that invalidate each kind of quantity. A flag that only advises caution is not listed:
#: ``disk_truncated``, ``off_image`` and ``missing_data`` are on most IFU observations, and
#: ``low_flux_fraction`` marks single values that are already NaN.
INVALIDATING_FLAGS: Mapping[str, tuple[str, ...]] = frozendict(
    any=(Flag.CRITICAL_QUALITY, Flag.NO_GALAXY, Flag.CENTER_OFFSET, f"disk_{Flag.BLENDED}"),
    spiral=(Flag.NO_ARMS,),
    bar=(Flag.NO_BAR,),
    ring=(Flag.NO_RING,),
    color=(Flag.SKY_OFFSET,),
)
#: The reason for excluding a row that has no color.
_NO_COLORS = "no_colors"
#: These reasons define the sample and indicate no defect, so they cause no warning.
_SAMPLE_REASONS = frozenset({Flag.NO_ARMS, Flag.NO_BAR, Flag.NO_RING, _NO_COLORS})


class SelectionWarning(Zb3dWarning):
    """A stack lacks galaxies, because they are flagged or because the batch is incomplete."""


class Selection(NamedTuple):
    """The rows of a batch that are valid for one quantity."""

    mask: np.ndarray
    #: The number of excluded galaxies by reason. Each is counted once, for its first reason.
    excluded: dict[str, int]
    #: The ``meta`` of a stack of these rows.
    meta: dict[str, Any]


def format_exclusions(excluded: Mapping[str, int]) -> str:
    """Return the counts by reason, as in "2 no_bar, 1 center_offset"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in excluded.items())


def format_incomplete_notice(meta: Mapping[str, Any]) -> str | None:
    """Return a notice if the ``meta`` of `zb3d.survey.read_results` shows missing rows."""
    if not (missing_count := meta.get("missing_row_count")):
        return None
    expected_count = meta["galaxy_count"]
    rows = "up-to-date rows" if meta.get("outdated_row_count") else "rows"
    return (
        f"the batch is incomplete: it has {rows} for {expected_count - missing_count:,} of "
        f"{expected_count:,} galaxies; run it again to resume"
    )


def _report_exclusions(excluded: dict[str, int]) -> dict[str, Any]:
    """Warn about the flagged galaxies, and return the ``meta`` entries of all exclusions."""
    if flagged := {key: count for key, count in excluded.items() if key not in _SAMPLE_REASONS}:
        message = f"flagged galaxies were excluded ({format_exclusions(flagged)})"
        warnings.warn(f"{message}; keep_flagged=True keeps them", SelectionWarning, stacklevel=4)
    return {"excluded": excluded, "n_excluded": sum(excluded.values())}


def _match_flags(table: Table, flags: Sequence[str]) -> dict[str, np.ndarray]:
    """Return a mask of the rows that have each of ``flags``, in any flag column."""
    matches = {flag: np.zeros(len(table), bool) for flag in flags}
    for name in set(FLAG_COLUMNS) & set(table.colnames):
        codes: dict[str | None, int] = {}  # Few cells are distinct, so each is searched once.
        rows = np.array([codes.setdefault(cell, len(codes)) for cell in table[name].tolist()], int)
        for flag, mask in matches.items():
            mask |= np.array([f" {flag} " in f" {cell} " for cell in codes], bool)[rows]
    return matches


def _get_color_label(table: Table, mask: np.ndarray) -> str:
    """Return the color of the rows in ``mask``, as in "g - r"."""
    colors = np.unique(table["color"][mask]).tolist() if "color" in table.colnames else []
    if len(colors) > 1:
        raise ValueError(f"the galaxies must be measured with one `color`, got {colors}")
    return " - ".join(split_color(min(colors, default="") or "g-r"))


def select_galaxies(
    table: Table,
    feature: str,
    quantity: str = "color",
    *,
    min_peak: float | None = None,
    keep_flagged: bool = False,
) -> Selection:
    """Select the rows that have ``feature`` and a valid ``quantity``.

    ``feature`` is "spiral", "bar", "ring" or "center".
    ``quantity`` is "color", "spectrum" or "map".
    """
    min_peak = table.meta.get("min_peak", MIN_PEAK) if min_peak is None else min_peak
    failures = []
    if f"{feature}_peak" in table.colnames:
        is_absent = ~has_feature(np.asarray(table[f"{feature}_peak"]), min_peak)
        failures.append((INVALIDATING_FLAGS[feature][0], is_absent))
    if not keep_flagged:
        kinds = feature, "any", quantity
        flags = [flag for kind in kinds for flag in INVALIDATING_FLAGS.get(kind, ())]
        failures += _match_flags(table, flags).items()
    if quantity == "color" and "color" in table.colnames:
        failures.append((_NO_COLORS, np.asarray(table["color"], str) == ""))
    mask, counts = np.ones(len(table), bool), Counter[str]()
    for reason, has_failed in failures:
        counts[str(reason)] += int(np.count_nonzero(mask & has_failed))
        mask &= ~has_failed
    check_single_model(table, mask)
    if notice := format_incomplete_notice(table.meta):
        warnings.warn(notice, SelectionWarning, stacklevel=3)
    meta = dict(table.meta) | {"min_peak": min_peak, "keep_flagged": bool(keep_flagged)}
    if quantity == "color":
        meta["color"] = _get_color_label(table, mask)
    excluded = dict(+counts)
    return Selection(mask, excluded, meta | _report_exclusions(excluded))


def select_profiles(
    tables: Iterable[Table], *, feature: str = "", keep_flagged: bool = False
) -> tuple[dict[int, Table], dict[str, Any]]:
    """Return the valid tables by index, and the ``meta`` entries of the exclusions.

    Each table is one galaxy's. With ``feature``, the galaxy must also have that feature.
    """
    kinds = () if keep_flagged else (feature, "any", "color")
    flags = [str(flag) for kind in kinds for flag in INVALIDATING_FLAGS.get(kind, ())]
    selected, counts = {}, Counter(dict.fromkeys(flags, 0))
    for index, table in enumerate(tables):
        if reason := next((flag for flag in flags if flag in table.meta.get("flags", ())), None):
            counts[reason] += 1
        else:
            selected[index] = table
    return selected, _report_exclusions(dict(+counts)) | {"keep_flagged": bool(keep_flagged)}
