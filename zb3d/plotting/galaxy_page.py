"""The page of ``zb3d analyze``: one galaxy's results, flags, figures and files, with no script."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

from astropy import units as u

from zb3d.analysis.statistics.galaxy_selection import FLAG_COLUMNS
from zb3d.flags import describe_flag
from zb3d.formats.tables.descriptions import describe_column
from zb3d.formats.tables.rounding import COORDINATE_COLUMNS, get_error_name, round_measurement

__all__ = ["render_galaxy_page"]

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 80rem; margin: 0 auto; padding: 0 1rem 2rem; overflow-wrap: anywhere }
header, .figures { display: grid; gap: 1.5rem;
  grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)) }
figure { margin: 0 } figure.wide { grid-column: 1 / -1 } img { max-width: 100% }
figcaption, td code { font-size: .9em; opacity: .8 }
table { border-collapse: collapse } summary { cursor: pointer; margin: .6rem 0 }
th, td { padding: .15rem 1rem .15rem 0; text-align: left; vertical-align: top;
  font-weight: normal; border-bottom: 1px solid #8883 }
dt { font-family: monospace; font-weight: bold } dd { margin: 0 0 .4rem 1.5rem }
ul.files { columns: 17rem; padding-left: 1.2rem }
"""
_CARD_CAPTION = (
    "The image, and its masks: arms in purple, the bar in red, rings in cyan, the center in green "
    "and excluded pixels in yellow. The dashed ellipse is the disk's edge."
)
#: The columns of the main table, besides each map's contrasts.
_MAIN_COLUMNS = re.compile(
    r"ra|dec|axis_ratio|position_angle|r50|r90|arms_(n_arms|pitch_angle|winding)|n_rings"
    r"|bar_(length|length_kpc|position_angle|strength)|(inner|outer)_ring_radius"
    r"|rotation_(inclination|outer_velocity)|sfr_total_all"
    r"|.+_(arm|bar|ring)_contrast_value|(arm|bar|ring)_color_difference"
)
#: The figures that have panels side by side.
_WIDE_FIGURES = re.compile(r"(figure7|bar|(.*_)?rotation)\.\w+")
_TEXT_COLUMNS = ("id", "message", "rotation_flags", *FLAG_COLUMNS)


def _format_value(row: Mapping[str, Any], name: str) -> str | None:
    """Return a scalar cell with its error and unit, or None if it has no value."""
    if not isinstance(cell := row[name], u.Quantity):
        return ("yes" if cell else "no") if isinstance(cell, bool) else str(cell) or None
    if not (cell.isscalar and math.isfinite(cell.value)):
        return None
    error = float(getattr(row.get(get_error_name(name)), "value", math.nan))
    if not error > 0 and name not in COORDINATE_COLUMNS and cell.value == round(cell.value):
        return f"{cell.value:g} {cell.unit}".strip()
    value_text, error_text, exponent = round_measurement(name, float(cell.value), error)
    text = f"{value_text} ± {error_text}" if error_text else value_text
    if exponent:
        text = f"({text})e{exponent}" if error_text else f"{text}e{exponent}"
    return f"{text} {cell.unit}".strip()


def _render_table(row: Mapping[str, Any], names: Iterable[str]) -> str:
    lines = (
        f"<tr><th scope=row>{escape(describe_column(name) or name)}<td>{escape(value)}"
        f"<td><code>{escape(name)}</code>"
        for name in names
        if (value := _format_value(row, name))
    )
    return f"<table>{''.join(lines)}</table>"


def _render_results(row: Mapping[str, Any]) -> Iterator[str]:
    hidden = {get_error_name(name) for name in row if not name.endswith("_error")}
    names = [name for name in row if name not in hidden and name not in _TEXT_COLUMNS]
    yield "<h2>Results</h2><p>Errors are 1σ. What was not measured is omitted."
    yield _render_table(row, filter(_MAIN_COLUMNS.fullmatch, names))
    yield "<details><summary>All other values</summary>"
    yield _render_table(row, (name for name in names if not _MAIN_COLUMNS.fullmatch(name)))
    yield "</details>"


def _render_flags(flags: Iterable[str]) -> str:
    items = "".join(f"<dt>{escape(flag)}<dd>{escape(describe_flag(flag))}" for flag in flags)
    return f"<dl>{items}</dl>" if items else "<p>There are none."


def _render_link(name: str, content: str) -> str:
    return f'<a href="{quote(name)}">{content}</a>'


def _render_figure(name: str, caption: str) -> str:
    """Return a figure. A PDF, which an image element cannot show, is a link."""
    image = f'<img src="{quote(name)}" alt="{escape(caption.partition(". ")[0])}">'
    link = _render_link(name, escape(name) if name.endswith(".pdf") else image)
    attribute = " class=wide" if _WIDE_FIGURES.fullmatch(name) else ""
    return f"<figure{attribute}>{link}<figcaption>{escape(caption)}</figcaption></figure>"


def render_galaxy_page(
    row: Mapping[str, Any],
    *,
    card_name: str,
    captions: Mapping[str, str],
    file_names: Sequence[str],
    notes: Sequence[str],
    methods: Sequence[str],
    flags: Iterable[str],
) -> str:
    """Return the HTML for a galaxy's ``row``. ``captions`` has each figure's, by file name."""
    title = escape(row["id"])
    figures = sorted(captions, key=lambda name: bool(_WIDE_FIGURES.fullmatch(name)))
    paragraphs = (re.sub("`([^`]*)`", r"<code>\1</code>", escape(text)) for text in methods)
    parts = [
        '<!doctype html><html lang=en><meta charset=utf-8><link rel=icon href="data:,">',
        '<meta name=viewport content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<header>{_render_figure(card_name, _CARD_CAPTION)}<section>",
        *(f"<p>{escape(note)}" for note in notes),
        f"<h2>Flags</h2>{_render_flags(flags)}</section></header>",
        *_render_results(row),
        "<h2>Figures</h2><div class=figures>",
        *(_render_figure(name, captions[name]) for name in figures),
        "</div><h2>Methods</h2>",
        *(f"<p>{paragraph}" for paragraph in paragraphs),
        "<h2>Files</h2><ul class=files>",
        *(f"<li>{_render_link(name, escape(name))}" for name in file_names),
        "</ul></html>\n",
    ]
    return "\n".join(parts)
