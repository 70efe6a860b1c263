"""The methods text of a batch, from its stored settings and rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from astropy.table import Table

from zb3d.analysis.statistics.galaxy_selection import format_exclusions, format_incomplete_notice
from zb3d.formats.tables.models import MODEL_COLUMN
from zb3d.formats.tables.results import read_batch
from zb3d.galaxy.methods.document import Methods, build_methods
from zb3d.galaxy.methods.inputs import BUNDLED_MODEL_PREFIX
from zb3d.galaxy.methods.record import RunRecord, quote_text
from zb3d.segmentation.threshold import MASK_CLASSES, RING_RULE
from zb3d.survey.rows import Status

__all__ = ["build_batch_methods"]

#: The default rule of an arm or bar map that records none.
_PAPER_RULE = ("percentile", 80)
#: Peaks are stored at 8-bit precision, so a level can differ by this from a fraction of its peak.
_LEVEL_TOLERANCE = 0.5 / 255
#: A percentile does not give one fraction of the peak in this many galaxies.
_MIN_CONSISTENT_COUNT = 5


def _infer_default_rule(columns: dict[str, np.ndarray], name: str) -> tuple[str, float] | None:
    """Return the rule that the maps supplied, or None if no uncorrected mask shows it.

    A batch stores only the rules that the user chose. The bundled model's maps carry a fraction of
    the peak, which may differ between versions, so it is recovered from the stored levels.
    """
    if name == "ring":
        return RING_RULE
    levels, peaks = columns[f"{name}_level"], columns[f"{name}_peak"]
    is_default = np.isfinite(levels)
    if "overrides" in columns:
        # A bar that only a correction asserts has a mask from the image, and not from the map.
        for cell in ("threshold", "has_bar") if name == "bar" else ("threshold",):
            is_default &= np.strings.find(columns["overrides"], f'"{cell}":') < 0
    models = columns.get(MODEL_COLUMN, np.array([""]))
    is_bundled = np.strings.startswith(models, BUNDLED_MODEL_PREFIX).any()
    if not is_default.any():
        return None
    levels, peaks = levels[is_default], peaks[is_default]
    fraction = round(float(np.median(levels / peaks)), 2)
    is_consistent = np.allclose(levels, fraction * peaks, rtol=0, atol=_LEVEL_TOLERANCE)
    if is_consistent and (is_bundled or len(levels) >= _MIN_CONSISTENT_COUNT):
        return "max_fraction", fraction
    return _PAPER_RULE


def _list_thresholds(columns: dict[str, np.ndarray], settings: dict) -> dict[str, str]:
    chosen, thresholds = settings.get("threshold") or {}, {}
    for name in MASK_CLASSES:
        if not np.isfinite(columns.get(f"{name}_peak", np.nan)).any():
            continue
        if rule := chosen[name] if name in chosen else _infer_default_rule(columns, name):
            thresholds[name] = f"{rule[0]} {rule[1]:g}"
        elif name in chosen:
            thresholds[name] = "off"
    return thresholds


def _build_record(table: Table) -> RunRecord:
    columns = {name: np.asarray(column) for name, column in table.columns.items()}
    if model := table.meta.get("model"):
        columns.setdefault(MODEL_COLUMN, np.full(len(table), model))
    has_fits_images = "all_color" in columns
    return RunRecord(
        columns=columns,
        version=table.meta["zb3d_version"],
        thresholds=_list_thresholds(columns, table.meta),
        min_peak=table.meta.get("min_peak"),
        center_radius=table.meta.get("center_radius"),
        is_preprocessed=table.meta.get("clean") if has_fits_images else None,
    )


def _describe_selection(table: Table, directory: Path, has_catalog: bool) -> Iterator[str]:
    meta = table.meta
    statuses = Counter(read_batch(directory, ["id", "status"])[0]["status"].to_pylist())
    total_count, measured_count = statuses.total(), statuses.pop(Status.OK, 0)
    if notice := format_incomplete_notice(meta):
        yield f"Note that {notice.partition(';')[0]}."
    if statuses:
        causes = format_exclusions(statuses)
        yield f"Of the batch's {total_count:,} galaxies, {statuses.total():,} failed ({causes})."
    criteria = [quote_text(cut) for cut in meta["cuts"]]
    criteria += [f"no flag {quote_text(flag)}" for flag in meta["without_flags"]]
    criteria += ["membership of a catalog"] * has_catalog
    if meta.get("accepted_only"):
        criteria.append("acceptance on visual inspection")
    elif meta.get("rejected"):
        criteria.append(f"no rejection on visual inspection ({meta['rejected']:,} rejected)")
    if count := meta.get("unapplied_override_count"):
        criteria.append(f"no correction that has yet to be applied ({count:,} excluded)")
    if criteria:
        yield (
            f"The sample is the {len(table):,} of {measured_count:,} measured galaxies that meet "
            f"these criteria: {'; '.join(criteria)}."
        )
    if meta.get("function"):
        yield "Further columns were computed by a user-defined function."


def build_batch_methods(
    table: Table, directory: Path, *, has_catalog: bool = False, analysis: Iterable[str] = ()
) -> Methods:
    """Return the methods of the rows that `read_results` selected from ``directory``."""
    selection = _describe_selection(table, directory.expanduser(), has_catalog)
    return build_methods(_build_record(table), selection, analysis)
