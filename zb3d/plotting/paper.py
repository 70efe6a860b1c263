"""The figures of the ZooBot:3D paper."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from astropy import units as u
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from zb3d.analysis.comparison.profiles import pixel_table
from zb3d.analysis.statistics.galaxy_selection import select_galaxies, select_profiles
from zb3d.analysis.statistics.pixels import Bins, convert_to_skymap
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike
from zb3d.plotting.curves import draw_band, label_axes, plot_pixels
from zb3d.plotting.images import blend_overlay, draw_image, get_rgb_image, plot_masks, plot_skymap
from zb3d.plotting.style import (
    REGION_COLORS,
    Canvas,
    Panels,
    PlotMetadata,
    format_galaxy_count,
    format_label,
    mark_simulated,
    prepare_axes,
    prepare_figure,
    prepare_sky_axes,
)
from zb3d.segmentation.components import FEATURES, MAP_CLASSES, Region
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["figure7", "figure8", "figure9", "figure10", "gallery", "plot_color_differences"]

#: In a grid of images, the side of a panel, the gap around it and the row of titles, in inches.
_PANEL_SIZE, _PANEL_GAP, _TITLE_HEIGHT = 1.9, 0.07, 0.28
#: Empirical; a histogram of n values has this factor times n^(1/3) bins, within these limits.
_BIN_COUNT_FACTOR, _BIN_COUNT_RANGE = 2.5, (5, 80)
#: The label, colour and line style of each curve in Figure 9, by region, and in Figure 10.
_FIGURE9_STYLES = frozendict(all=("All", "black", "--"), arm=("Spiral arm", "C0", "-"))
_FIGURE10_STYLES = (("Bar", "#d7301f", "-"), ("Non-bar", "C0", "--"), ("Full disk", "black", ":"))


def _fix_margins(figure: Figure) -> dict[str, float]:
    """Disable the layout engine, which is slow, and return the margins of panels without ticks."""
    figure.set_layout_engine("none")
    width, height = figure.get_size_inches()
    margins = {"left": _PANEL_GAP / width, "right": 1 - _PANEL_GAP / width}
    margins |= {"bottom": _PANEL_GAP / height, "top": 1 - _TITLE_HEIGHT / height}
    return margins | dict.fromkeys(("wspace", "hspace"), _PANEL_GAP / _PANEL_SIZE)


def _prepare_panels(axes: Any, rows: int, columns: int) -> np.ndarray:
    """Return a grid of axes without ticks: ``axes``, or new ones in a figure."""
    if not rows:
        raise ValueError("maps must hold at least one galaxy, got none")
    if axes is None or hasattr(axes, "subplots"):
        is_empty = axes is None or (isinstance(axes, Figure) and not axes.axes)
        figure = prepare_figure(axes, _PANEL_SIZE * columns, _PANEL_SIZE * rows + _TITLE_HEIGHT)
        axes = figure.subplots(rows, columns, gridspec_kw=_fix_margins(figure) if is_empty else {})
    if np.size(axes) != rows * columns:
        raise ValueError(f"axes must hold {rows} by {columns} axes, got {np.size(axes)}")
    panels = np.reshape(axes, (rows, columns))
    for ax in panels.flat:
        ax.set(xticks=[], yticks=[])
    return panels


def _draw_histogram(ax: Axes, values: np.ndarray, edges: np.ndarray, **style: Any) -> None:
    density = np.histogram(values, edges)[0] / len(values) / np.diff(edges)
    ax.stairs(density, edges, linewidth=1.5, **style)


def _compute_bin_edges(
    colors: np.ndarray, clip_percent: float, margin: float, bins: Any = None
) -> np.ndarray:
    """Span ``colors`` except ``clip_percent`` at each end, plus ``margin`` magnitudes."""
    if bins is None:
        bins = int(np.clip(_BIN_COUNT_FACTOR * colors.shape[-1] ** (1 / 3), *_BIN_COUNT_RANGE))
    low, high = np.percentile(colors, [clip_percent, 100 - clip_percent])
    return np.histogram_bin_edges(colors, bins, (low - margin, high + margin))


def figure7(
    maps: SegmentationMap | Sequence[SegmentationMap],
    *,
    percentiles: Sequence[float] = (30, 60, 80, 90),
    axes: Panels | None = None,
) -> Figure:
    """Draw each galaxy's RGB image, arm probability map, and arm masks at several percentiles.

    Parameters
    ----------
    maps : `zb3d.SegmentationMap`, or a list of them
        One for each row.
    percentiles : list of float, optional
        One for each additional column.
    axes : array of `~matplotlib.axes.Axes`, or a `~matplotlib.figure.Figure`, optional
        The target axes or figure.

    Returns
    -------
    figure : `~matplotlib.figure.Figure`
        It has a row of panels for each galaxy.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> figure = zb3d.plotting.figure7(galaxy.segmentation)
    """
    maps = [maps] if isinstance(maps, SegmentationMap) else list(maps)
    panels = _prepare_panels(axes, len(maps), 2 + len(percentiles))
    for segmentation, (image_ax, map_ax, *mask_axes) in zip(maps, panels, strict=True):
        draw_image(image_ax, get_rgb_image(segmentation), segmentation.grid)
        draw_image(map_ax, segmentation.spiral, segmentation.grid, cmap="magma", vmin=0, vmax=1)
        mark_simulated(image_ax, segmentation)
        for ax, percentile in zip(mask_axes, percentiles, strict=True):
            masks = segmentation.threshold(percentile)
            draw_image(ax, masks.spiral, segmentation.grid, cmap="gray", vmin=0, vmax=1)
            if masks.spiral.any():
                level = f"≥ {masks.levels['spiral']:.2f}"
                ax.text(0.04, 0.04, level, transform=ax.transAxes, color="white", size=8)
    titles = ("Image", "Arm probability map", *(f"Percentile {p:g}" for p in percentiles))
    for ax, title in zip(panels[0], titles, strict=True):
        ax.set_title(title, size=10, y=1)
    return panels[0, 0].figure


def figure8(
    seg: SegmentationMap,
    skymap: MapLike,
    disk: Disk,
    *,
    masks: Masks | None = None,
    axes: Panels | None = None,
    **options: Any,
) -> Figure:
    """Draw an IFU map by region: the image, the masks, each spaxel against azimuth, the map.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap`
        The probability maps.
    skymap : `zb3d.SkyMap`
        The IFU map, such as ``ifu["Halpha"]``.
    disk : `zb3d.Disk`
        Sets the azimuth.
    masks : `zb3d.Masks`, optional
        By default, ``seg.threshold()``.
    axes : four `~matplotlib.axes.Axes`, or a `~matplotlib.figure.Figure`, optional
        The target axes, in the order above.
    **options
        For `zb3d.pixel_table`, such as ``radius_range``.

    Returns
    -------
    figure : `~matplotlib.figure.Figure`
        It holds the four panels.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> figure = zb3d.plotting.figure8(galaxy.segmentation, galaxy.ifu["Halpha"], galaxy.disk)
    """
    skymap, masks = convert_to_skymap(skymap), (masks or seg.threshold()).with_disk(disk)
    grid = skymap.grid
    # The RGB image keeps its resolution, and covers exactly the IFU's field.
    factor = max(math.ceil(grid.scale / seg.grid.scale), 1)
    shape = factor * grid.shape[0], factor * grid.shape[1]
    cropped = seg.reproject(grid.build_local_grid(grid.center_pixel, 1 / factor, shape))
    if axes is None or isinstance(axes, FigureBase):
        figure = prepare_figure(axes, 10.5, 9)
        cells = figure.add_gridspec(2, 2)
        image_ax = prepare_sky_axes(figure, cropped.grid, cells[0])
        mask_ax, pixel_ax = prepare_sky_axes(figure, grid, cells[1]), figure.add_subplot(cells[2])
        map_ax = prepare_sky_axes(figure, grid, cells[3])
    else:
        image_ax, mask_ax, pixel_ax, map_ax = np.array(axes, object).flat
    draw_image(image_ax, get_rgb_image(cropped), cropped.grid)
    mark_simulated(image_ax, seg)
    plot_masks(masks.reproject(skymap), ax=mask_ax)
    plot_pixels(pixel_table(skymap, masks, disk, **options), ax=pixel_ax)
    plot_skymap(skymap, masks, ax=map_ax)
    return cast(Figure, image_ax.figure)


def figure9(stack: Table, *, ax: Canvas | None = None, sigma: float = 2) -> Axes:
    """Draw the median colour against radius, of all pixels and of arm pixels.

    Parameters
    ----------
    stack : `~astropy.table.QTable`
        From `zb3d.stack_profiles` or `zb3d.survey.stack_results`.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure.
    sigma : float, optional
        The half-width of the shaded bands, in bootstrap errors.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxies = [zb3d.simulate.galaxy(rng=n) for n in range(3)]
    >>> stack = zb3d.stack_profiles(
    ...     zb3d.color_profile(g.cutout, g.segmentation.threshold(), g.disk) for g in galaxies
    ... )
    >>> ax = zb3d.plotting.figure9(stack)
    """
    ax = prepare_axes(ax)
    for region, (name, color, linestyle) in _FIGURE9_STYLES.items():
        rows, label = stack[stack["region"] == region], f"{name} pixels"
        draw_band(ax, rows, "radius", sigma, label=label, color=color, linestyle=linestyle)
    label_axes(ax, stack, "radius")
    count = PlotMetadata.read(stack).n_galaxies
    ax.legend(title=f"{format_galaxy_count(count)}, ±{sigma:g}σ" if count else f"±{sigma:g}σ")
    return ax


def figure10(
    results: Table | Iterable[Table],
    *,
    ax: Canvas | None = None,
    bins: Bins | None = None,
    min_peak: float | None = None,
    keep_flagged: bool = False,
) -> Axes:
    """Draw the distributions of galaxies' median colours in the bar, outside it, and overall.

    Parameters
    ----------
    results : table, or list of tables
        From `zb3d.survey.read_results`, or from `zb3d.bar_colors` for each galaxy. Galaxies
        without a bar colour are excluded from all three curves.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure.
    bins : int or array-like, optional
        As for `numpy.histogram`.
    min_peak : float, optional
        Exclude a batch's bars whose maps peak below this. By default, the batch's ``min_peak``.
    keep_flagged : bool, optional
        Keep the galaxies whose flags invalidate a bar's colour, such as ``center_offset``.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> ax = zb3d.plotting.figure10([zb3d.bar_colors(galaxy.cutout, masks, galaxy.disk)])
    """
    if isinstance(results, Table):
        mask, _, meta = select_galaxies(
            results, "bar", min_peak=min_peak, keep_flagged=keep_flagged
        )
        tables, color_name = [results], meta["color"]
        columns = (results[f"{region}_color"][mask] for region in ("bar", "nonbar", "all"))
        colors = np.array([np.ma.filled(column.value, np.nan) for column in columns])
    else:
        selected, _ = select_profiles(results, feature="bar", keep_flagged=keep_flagged)
        tables = list(selected.values())
        if len(names := sorted({PlotMetadata.read(table).name for table in tables})) > 1:
            raise ValueError(f"results must all have the same colour, got {names}")
        color_name = min(names, default=PlotMetadata().color)
        colors = np.reshape([table["value"].value for table in tables], (-1, 3)).T
    ax, colors = prepare_axes(ax), colors[:, np.isfinite(colors).all(axis=0)]
    if colors.size:
        edges = _compute_bin_edges(colors, clip_percent=0.1, margin=0.02, bins=bins)
        for values, (label, color, linestyle) in zip(colors, _FIGURE10_STYLES, strict=True):
            _draw_histogram(ax, values, edges, label=label, color=color, linestyle=linestyle)
        ax.legend(title=format_galaxy_count(colors.shape[1]))
    else:
        ax.text(0.5, 0.5, "No galaxy has a bar", transform=ax.transAxes, ha="center")
    ax.set(
        xlabel=format_label(f"Median {color_name}", u.mag), ylabel="Galaxies per mag, normalised"
    )
    mark_simulated(ax, *tables)
    return ax


def plot_color_differences(
    results: Table,
    *,
    ax: Canvas | None = None,
    min_peak: float | None = None,
    keep_flagged: bool = False,
) -> Axes:
    """Draw histograms of each region's colour minus the interarm colour, at equal radius.

    Figure 10 compares a bar with the disk further out, so it mostly shows the disk's gradient.

    Parameters
    ----------
    results : `~astropy.table.Table`
        From `zb3d.survey.read_results`.
    ax, min_peak, keep_flagged : optional
        As for `figure10`.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.
    """
    ax, color_name = prepare_axes(ax), PlotMetadata().color
    for region in FEATURES:
        if (
            region in (Region.RING, Region.CENTER)
            and f"{region}_color_difference" not in results.colnames
        ):
            continue  # Batches up to version 0.6 have neither.
        mask, _, meta = select_galaxies(
            results, MAP_CLASSES.get(region, region), min_peak=min_peak, keep_flagged=keep_flagged
        )
        values = np.asarray(results[f"{region}_color_difference"], float)[mask]
        if (values := values[np.isfinite(values)]).size:
            color_name = meta["color"]
            edges = _compute_bin_edges(values, clip_percent=0.5, margin=0.01)
            label = f"{region}: median {np.median(values):+.3f} of {values.size:,}"
            _draw_histogram(ax, values, edges, color=REGION_COLORS[region], label=label)
            ax.legend()
    ax.axvline(0, color="black", linewidth=0.8)
    quantity = f"{color_name} less the interarm's, at equal radius"
    ax.set(xlabel=format_label(quantity, u.mag), ylabel="Galaxies per mag, normalised")
    mark_simulated(ax, results)
    return ax


def gallery(
    maps: Sequence[SegmentationMap],
    *,
    names: Sequence[str] = (),
    columns: int = 4,
    axes: Panels | None = None,
) -> Figure:
    """Draw RGB images beside their overlays, as in the paper's Figures 5 and 6.

    Parameters
    ----------
    maps : list of `zb3d.SegmentationMap`
        The galaxies.
    names : list of str, optional
        A label for each galaxy.
    columns : int, optional
        The number of galaxies in a row, each of which takes two axes.
    axes : array of `~matplotlib.axes.Axes`, or a `~matplotlib.figure.Figure`, optional
        The target axes or figure.

    Returns
    -------
    figure : `~matplotlib.figure.Figure`
        It has two panels for each galaxy.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> figure = zb3d.plotting.gallery([galaxy.segmentation])
    """
    maps = list(maps)
    columns = max(min(columns, len(maps)), 1)
    panels = _prepare_panels(axes, math.ceil(len(maps) / columns), 2 * columns).reshape(-1, 2)
    for segmentation, (image_ax, overlay_ax) in zip(maps, panels, strict=False):
        image = get_rgb_image(segmentation)
        draw_image(image_ax, image, segmentation.grid)
        draw_image(overlay_ax, blend_overlay(image, segmentation), segmentation.grid)
        mark_simulated(image_ax, segmentation)
    for name, ax in zip(names, panels[:, 0], strict=False):
        style = {"color": "w", "fontsize": 7, "va": "top", "clip_on": True, "parse_math": False}
        ax.text(0.03, 0.97, name, transform=ax.transAxes, **style).set_in_layout(False)
    for ax in panels[len(maps) :].flat:
        ax.set_axis_off()
    return panels[0, 0].figure
