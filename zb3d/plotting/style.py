"""Colours, labels, axes and metadata that the figures share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from astropy import units as u
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from zb3d.geometry.grid import Grid

__all__ = [
    "MASK_COLORS",
    "OVERLAY_COLORS",
    "REGION_COLORS",
    "Canvas",
    "Panels",
    "PlotMetadata",
    "format_galaxy_count",
    "format_label",
    "mark_simulated",
    "prepare_axes",
    "prepare_figure",
    "prepare_sky_axes",
]

#: Axes to plot on, or a figure to create them in.
type Canvas = Axes | Figure
type Panels = Figure | Sequence[Axes] | np.ndarray

#: On images, as in the paper's Figure 2.
OVERLAY_COLORS = frozendict(spiral="#b23cff", ring="#00c8e0", bar="#ff2a1f")
#: The colour of each mask on images, in drawing order. The center has no probability map.
MASK_COLORS = frozendict(center="#3ddc5a") | OVERLAY_COLORS
#: On graphs, as in the paper's Figure 8.
REGION_COLORS = (
    frozendict(arm="#7b2fbe", interarm="#8c8c8c", all="black", uncovered="#d9d9d9")
    | {"bar": "#e66101", "non-bar": "#2c7fb8", "bar edge": "#fdb863"}
    | {"ring": "#00a0b4", "ring edge": "#99dbe3", "center": "#2a9d3f"}
    | {"along": "#e66101", "across": "#2c7fb8"}
)
#: Astropy's default separators would start the mathtext parser, which takes 0.1 s.
_HOUR_SEPARATORS = ("ʰ", "ᵐ", "ˢ")


class PlotMetadata(NamedTuple):
    """The ``meta`` entries that affect a plot. Each field is named as its key."""

    name: str = "value"
    color: str = "g - r"
    radius_unit: str | None = None
    offset_unit: str | None = None
    #: A contrast's region, its kind ("ratio" or "difference"), and its value without an effect.
    region: str = "arm"
    kind: str | None = None
    no_contrast: float | None = None
    n_galaxies: int | None = None
    simulated: bool = False

    @classmethod
    def read(cls, source: Any) -> Self:
        """Parse the ``meta`` of a table, a map or a result."""
        return cls(**{key: source.meta[key] for key in cls._fields if key in source.meta})


def prepare_figure(figure: Figure | None, width: float, height: float) -> Figure:
    """Size an empty ``figure`` in inches, or create one with pyplot so that notebooks show it."""
    figure = pyplot.figure() if figure is None else figure
    if isinstance(figure, Figure) and not figure.axes:
        figure.set_size_inches(width, height)
        figure.set_layout_engine("constrained")
    return figure


def prepare_axes(ax: Canvas | None) -> Axes:
    """Return ``ax`` if it is an axes, or else new axes in a figure."""
    return ax if isinstance(ax, Axes) else prepare_figure(ax, 6, 4.2).add_subplot()


def prepare_sky_axes(ax: Canvas | None, grid: Grid, cell: Any = None) -> Axes:
    """Return ``ax`` if it is an axes, or else new axes with ``grid``'s WCS."""
    if isinstance(ax, Axes):
        return ax
    figure = prepare_figure(ax, 5.8, 5) if cell is None or ax is None else ax
    axes: Any = figure.add_subplot(cell or 111, projection=grid.wcs)
    if grid.wcs is None:
        axes.set(xlabel="x [pixel]", ylabel="y [pixel]")
        return axes
    names = {"ra": "Right ascension", "dec": "Declination"}
    for coordinate, kind in zip(axes.coords, grid.wcs.world_axis_physical_types, strict=True):
        coordinate.set_axislabel(names.get(kind.rpartition(".")[2], kind))
        if coordinate.get_format_unit() == u.hourangle:
            coordinate.set_separator(_HOUR_SEPARATORS)
        coordinate.set_ticks(number=4)
        coordinate.set_ticklabel(exclude_overlapping=True, size=8)
    return axes


def format_galaxy_count(count: int) -> str:
    """Return a label such as "1 galaxy" or "2,000 galaxies"."""
    return f"{count:,} {'galaxy' if count == 1 else 'galaxies'}"


def format_label(name: Any, unit: Any = None) -> str:
    """Return an axis label. Dollar signs in ``name`` are escaped, not parsed as mathtext."""
    text = str(name).replace("$", r"\$").replace(" - ", " − ")
    text = text.replace("EMLINE_GFLUX Ha-6564", "Hα").replace("Halpha", "Hα")
    if unit is None or unit == u.one:
        return text
    latex = unit.to_string("latex_inline").replace(r"{1 \times ", "{")
    return f"{text} [{unit if unit in (u.deg, u.arcsec, u.mag) else latex}]"


def mark_simulated(ax: Axes, *sources: Any) -> None:
    """Write "simulated" in a corner of ``ax`` if the ``meta`` of any source says so."""
    if any(PlotMetadata.read(source).simulated for source in sources if source is not None):
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1.5}
        style: dict[str, Any] = {"ha": "right", "va": "bottom", "size": 8, "bbox": box}
        ax.text(0.98, 0.02, "simulated", transform=ax.transAxes, **style)
