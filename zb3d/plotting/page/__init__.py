"""A report's web page: one self-contained file that opens from disk and loads only its images."""

import base64
import hashlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from importlib.resources import read_text
from typing import Any, NamedTuple

import numpy as np

from zb3d.flags import describe_flag
from zb3d.formats.tables import geometry
from zb3d.formats.tables.catalog import ID_COLUMNS
from zb3d.formats.tables.columns import normalize_column_name
from zb3d.formats.tables.descriptions import describe_column
from zb3d.formats.tables.overrides import COLUMNS as CORRECTION_COLUMNS

__all__ = ["StoredReview", "render_page"]

#: The scripts in order of dependency. A page on disk cannot import modules, so they are joined.
_SCRIPTS = (
    "data",
    "table",
    "storage",
    "store",
    "projection",
    "filters",
    "cards",
    "stage",
    "editor",
    "main",
)
#: The columns that a card shows, and their labels.
_CARD_LABELS = frozendict(
    r90="R90",
    axis_ratio="Axis ratio",
    arm_color_difference="Arm colour",
    arms_n_arms="Arms",
    arms_pitch_angle="Pitch",
    bar_length="Bar length",
    bar_strength="Bar strength",
    inner_ring_radius="Inner ring",
    outer_ring_radius="Outer ring",
)
_CONTRAST_SUFFIX = "_arm_contrast_value"
#: The suffix of a column that holds a quantity in a second unit, as in "r90 [pix]".
_UNIT_SUFFIX = re.compile(r" \[.*\]$")
#: The columns that need more than the seven digits of single precision.
_DOUBLE_COLUMNS = ("ra", "dec", "image_ra", "image_dec")
#: The accepted names of each column of a verdicts file, in order of priority.
_COLUMN_ALIASES = frozendict(
    {"id": ID_COLUMNS, "verdict": ("verdict",)}
    | {name: geometry.COLUMNS.get(name, (name,)) for name in (*CORRECTION_COLUMNS, "ellipticity")}
)


class StoredReview(NamedTuple):
    """The verdicts and corrections that exist outside of the browser when a page is built."""

    #: The contents of the verdicts file, and a value that changes whenever the file is written.
    text: str = ""
    revision: str = ""
    #: Cells by id and column, which apply to the galaxies that the file does not correct.
    default_cells: Mapping[str, Mapping[str, str]] = frozendict()
    #: A digest of the input files of the whole batch.
    batch_digest: str = ""


def _encode_columns(columns: Mapping[str, Any]) -> dict[str, str]:
    """Return the base64 of each column that has a value. The page decodes only those it needs."""
    encoded = {}
    for name, values in columns.items():
        with np.errstate(over="ignore", under="ignore"):
            array = np.asarray(values, "<f8")
            single = array.astype("<f4")
        is_in_range = np.allclose(single, array, rtol=1e-6, atol=0, equal_nan=True)
        if np.isfinite(array).any():
            stored = single if is_in_range and name not in _DOUBLE_COLUMNS else array
            encoded[name] = base64.b64encode(stored.tobytes()).decode()
    return encoded


def _select_card_labels(names: Sequence[str]) -> dict[str, str]:
    stems = {name: _UNIT_SUFFIX.sub("", name) for name in names}
    labels = {n: label for key, label in _CARD_LABELS.items() for n in names if stems[n] == key}
    contrasts = {name: stem for name, stem in stems.items() if _CONTRAST_SUFFIX in stem}
    return labels | {k: v.replace(_CONTRAST_SUFFIX, " contrast") for k, v in contrasts.items()}


def render_page(
    title: str,
    identity: str,
    text: Mapping[str, Sequence[str]],
    numbers: Mapping[str, Any],
    units: Mapping[str, str],
    *,
    views: Mapping[str, Any] = frozendict(),
    review: StoredReview | None = None,
    descriptions: Mapping[str, str] = frozendict(),
) -> str:
    """Return the HTML page for some galaxies.

    ``identity`` distinguishes its verdicts from other reports' in the browser's local storage.
    ``text`` has the columns id, status, message, flags and picture, and optionally verdict, traces
    and field (further images), digest (of the input files) and the causes of the scores.
    ``numbers`` and ``units`` are the numeric columns and their units, and ``descriptions``
    replaces their default descriptions. ``views`` has the columns of ``describe_view``, which
    corrections require.
    """
    columns, review = _encode_columns(numbers), review or StoredReview()
    verdicts = zip(text["id"], text.get("verdict", ()), strict=False)
    default_cells = {key: {"verdict": verdict} for key, verdict in verdicts if verdict}
    flags = sorted({flag for cell in set(text["flags"]) for flag in cell.split()})
    data = {
        "title": title,
        "key": hashlib.sha256(ascii(identity).encode()).hexdigest()[:12],
        "buildTime": time.time_ns() // 10**6,
        "text": {
            name: list(cells) for name, cells in text.items() if name != "verdict" and any(cells)
        },
        "units": dict(units),
        "labels": _select_card_labels(list(columns)),
        "descriptions": {
            name: descriptions.get(name) or describe_column(_UNIT_SUFFIX.sub("", name))
            for name in columns
        },
        "flagDescriptions": {flag: describe_flag(flag) for flag in flags},
        "columnAliases": {
            k: list(map(normalize_column_name, names)) for k, names in _COLUMN_ALIASES.items()
        },
        "fileText": review.text,
        "revision": review.revision,
        "defaultCells": list((default_cells | dict(review.default_cells)).items()),
        "batchDigest": review.batch_digest,
    }
    return _assemble_html(data, {"numbers": columns, "views": _encode_columns(views)})


def _assemble_html(data: dict[str, Any], column_groups: dict[str, dict[str, str]]) -> str:
    # Columns are attributes, which Chromium parses twice as fast as the text of a script.
    elements = [
        f'<data class="{group}" value="{encoded}"></data>'
        for group, columns in column_groups.items()
        for encoded in columns.values()
    ]
    data = data | {"columnNames": {group: list(names) for group, names in column_groups.items()}}
    # Escaping "<" keeps an id or a message from closing the script element.
    data_json = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    elements.append(f'<script id="data" type="application/json">{data_json}</script>')
    html, css = (read_text(__name__, f"report.{suffix}") for suffix in ("html", "css"))
    script = "\n".join(read_text(__name__, f"{name}.js") for name in _SCRIPTS)
    html = html.replace("/*STYLE*/", css).replace("/*SCRIPT*/", script)
    return html.replace("<!--DATA-->", "\n".join(elements))
