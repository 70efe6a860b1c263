"""Graphs of result tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from zb3d.analysis.comparison.contrast import Contrast
from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.statistics.stacking import ABSCISSAS, DIFFERENCES
from zb3d.plotting.style import (
    REGION_COLORS,
    Canvas,
    PlotMetadata,
    format_galaxy_count,
    format_label,
    mark_simulated,
    prepare_axes,
    prepare_figure,
)
from zb3d.segmentation.components import FEATURES, Region

__all__ = [
    "draw_band",
    "label_axes",
    "plot_arms",
    "plot_bpt",
    "plot_contrast",
    "plot_losses",
    "plot_pixels",
    "plot_profile",
    "plot_stacks",
    "plot_sweep",
]

_ARM_COLORS = ("#e66101", "#1b9e77", "#e6ab02", "#1f9bcf", "#e7298a", "#666666")
#: Unicode subscripts, where they exist, avoid starting the mathtext parser, which takes 0.1 s.
_RADIUS_LABELS = frozendict(R50="R₅₀", R90="R₉₀", Rbar=r"$\mathrm{R_{bar}}$")
#: A curve with at least this many points, such as a spectrum, is a thin line without markers.
_MIN_DENSE_POINT_COUNT = 100
#: A scatter plot with more points is rasterized, to keep vector files small.
_MAX_VECTOR_POINT_COUNT = 10_000
#: BPT demarcations y = 0.61 / (x - pole) + offset: the reference, pole, offset and line style.
_BPT_LINES = (("Kauffmann et al. 2003", 0.05, 1.3, "--"), ("Kewley et al. 2001", 0.47, 1.19, "-"))


def _to_floats(column: Any) -> np.ndarray:
    return np.ma.filled(np.ma.array(getattr(column, "value", column), float), np.nan)


def draw_band(ax: Axes, rows: Table, x: str, sigma: float, **style: Any) -> None:
    """Draw the column ``value`` against the column ``x``, in a band of ``sigma`` errors."""
    abscissa, value = _to_floats(rows[x]), _to_floats(rows["value"])
    (line,) = ax.plot(abscissa, value, **style)
    if "error" in rows.colnames:
        error, color = sigma * _to_floats(rows["error"]), line.get_color()
        ax.fill_between(abscissa, value - error, value + error, color=color, alpha=0.2, linewidth=0)


def label_axes(ax: Axes, table: Table, x: str) -> None:
    """Label both axes from a result table, whose column ``x`` is the abscissa."""
    metadata = PlotMetadata.read(table)
    if x == "radius" and metadata.radius_unit in _RADIUS_LABELS:
        ax.set_xlabel(f"Radius / {_RADIUS_LABELS[metadata.radius_unit]}")
    elif x == "offset" and metadata.offset_unit is not None:
        ax.set_xlabel(f"Offset outwards from the ridge [{metadata.offset_unit}]")
    else:
        ax.set_xlabel(format_label(x.capitalize().replace("_", " "), table[x].unit))
    if x == "azimuth" and table[x].min() >= 0 * u.deg:
        ax.set(xticks=range(0, 361, 60), xlim=(0, 360))
    ax.set_ylabel(format_label(metadata.name, table["value"].unit))
    mark_simulated(ax, table)


def _label_contrast(ax: Axes, metadata: PlotMetadata, region: str | None = None) -> None:
    if metadata.kind:
        ax.set_ylabel(
            f"{ax.get_ylabel()},\n{region or metadata.region} to interarm {metadata.kind}"
        )


def _draw_regions(
    ax: Axes, table: Table, x: str, regions: Sequence[str] | None, sigma: float
) -> Axes:
    row_regions = np.asarray(table.columns.get("region", np.full(len(table), "arm")))
    all_regions = [name for name in dict.fromkeys(row_regions.tolist()) if name not in DIFFERENCES]
    for region in regions or all_regions:
        rows = table[row_regions == region]
        if np.isfinite(_to_floats(rows["value"])).any():
            is_dense = len(rows) >= _MIN_DENSE_POINT_COUNT
            style: dict[str, Any] = {"linewidth": 0.6} if is_dense else {"marker": "."}
            color, dashes = REGION_COLORS.get(region, "C0"), "--" if region == Region.ALL else "-"
            draw_band(ax, rows, x, sigma, label=region, color=color, linestyle=dashes, **style)
    label_axes(ax, table, x)
    if len(ax.lines) > 1 or (ax.lines and regions):
        ax.legend(fontsize=9)
    return ax


def plot_profile(
    table: Table,
    *,
    ax: Canvas | None = None,
    regions: Sequence[str] | None = None,
    sigma: float = 1,
) -> Axes:
    """Draw each region of a radial, azimuthal or bar profile, a stack, or spectra.

    Parameters
    ----------
    table : `~astropy.table.QTable`
        Such as from `zb3d.radial_profile`, `zb3d.stack_profiles` or `zb3d.region_spectra`.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure.
    regions : list of str, optional
        By default, all that have values.
    sigma : float, optional
        The half-width of the shaded band, in standard errors.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> ax = zb3d.plotting.plot_profile(zb3d.color_profile(galaxy.cutout, masks, galaxy.disk))
    """
    x = next((name for name in ABSCISSAS if name in table.colnames), None)
    if x is None:
        raise ValueError(f"table must have one of the columns {ABSCISSAS}, got {table.colnames}")
    return _draw_regions(prepare_axes(ax), table, x, regions, sigma)


def plot_stacks(stacks: Mapping[str, Table], figure: Figure | None = None) -> Figure:
    """Draw the stacked profiles of some samples side by side, with a shared y axis.

    Parameters
    ----------
    stacks : mapping of str to `~astropy.table.QTable`
        Each sample's title, and its stack from `zb3d.survey.stack_maps`.
    figure : `~matplotlib.figure.Figure`, optional
        The target figure.

    Returns
    -------
    figure : `~matplotlib.figure.Figure`
        It has a panel for each sample.
    """
    figure = prepare_figure(figure, 1 + 4.5 * len(stacks), 4)
    panels = figure.subplots(1, len(stacks), sharey=True, squeeze=False)[0]
    for ax, (title, stack) in zip(panels, stacks.items(), strict=True):
        regions = [name for name in ("arm", "interarm") if name in stack["region"]]
        plot_profile(stack, ax=ax, regions=regions).label_outer()
        metadata = PlotMetadata.read(stack)
        if metadata.no_contrast is not None:
            ax.axhline(metadata.no_contrast, color="0.5", linewidth=0.8)
        count = format_galaxy_count(metadata.n_galaxies or 0)
        ax.set_title(f"{title}: {count}" if title else count, parse_math=False)
    return figure


def plot_sweep(
    table: Table, *, ax: Canvas | None = None, regions: Sequence[str] | None = None
) -> Axes:
    """Draw the ``value`` of a `zb3d.threshold_sweep` against the threshold.

    Parameters
    ----------
    table : `~astropy.table.QTable`
        From `zb3d.threshold_sweep`. Its first column is the threshold.
    ax, regions : optional
        As for `plot_profile`.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> table = zb3d.threshold_sweep(galaxy.segmentation, lambda masks: masks.spiral.sum())
    >>> ax = zb3d.plotting.plot_sweep(table)
    """
    ax = _draw_regions(prepare_axes(ax), table, table.colnames[0], regions, sigma=1)
    _label_contrast(ax, PlotMetadata.read(table))
    return ax


def plot_pixels(table: Table, *, ax: Canvas | None = None, x: str = "azimuth") -> Axes:
    """Draw a `zb3d.pixel_table`: each region in its colour, and the interarm disk in grey.

    Parameters
    ----------
    table : `~astropy.table.QTable`
        From `zb3d.pixel_table`. Each pixel's ``value`` is drawn as a point.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.
    x : str, optional
        The column on the horizontal axis, such as "azimuth" or "radius".

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> ax = zb3d.plotting.plot_pixels(zb3d.pixel_table(galaxy.ifu["Halpha"], masks, galaxy.disk))
    """
    ax = prepare_axes(ax)
    style: dict[str, Any] = {"linewidths": 0, "rasterized": len(table) > _MAX_VECTOR_POINT_COUNT}
    for region in ("uncovered", "bar edge", "ring edge", "interarm", *map(str, FEATURES)):
        if rows := table[table["region"] == region]:
            points, color = (_to_floats(rows[x]), _to_floats(rows["value"])), REGION_COLORS[region]
            alpha = 0.9 if region in FEATURES else 0.4
            ax.scatter(*points, s=9, label=region, color=color, alpha=alpha, **style)
    label_axes(ax, table, x)
    position: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    ax.legend(fontsize=8, markerscale=1.6, ncols=4, frameon=False, **position)
    return ax


def plot_contrast(contrast: Contrast, *others: Contrast, ax: Canvas | None = None) -> Axes:
    """Draw a contrast against radius, over the range of overall values for rotated masks.

    Parameters
    ----------
    contrast : `zb3d.analysis.Contrast`
        From `zb3d.arm_contrast`.
    *others : `zb3d.analysis.Contrast`
        The same map's contrasts in other regions, to draw on the same axes.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> contrast = zb3d.arm_contrast(galaxy.ifu["Halpha"], masks, galaxy.disk)
    >>> ax = zb3d.plotting.plot_contrast(contrast)
    """
    ax, metadata = plot_profile(contrast.profile, ax=ax), PlotMetadata.read(contrast)
    ax.axhline(1 if metadata.kind == "ratio" else 0, color="black", linewidth=0.8)
    if np.isfinite(null_values := _to_floats(contrast.null["value"])).any():
        low, high = np.nanpercentile(null_values, [16, 84])
        ax.axhspan(low, high, color="0.9", zorder=0, label="rotated masks, 68%")
    _draw_overall_contrast(ax, contrast)
    for other in others:
        _draw_overall_contrast(plot_profile(other.profile, ax=ax), other)
    _label_contrast(ax, metadata, "region" if others else None)
    ax.legend(fontsize=8 if others else 9)
    return ax


def _draw_overall_contrast(ax: Axes, contrast: Contrast) -> None:
    label = f"overall {contrast.value.value:.3f} ± {contrast.error.value:.3f}"
    if np.isfinite(contrast.p_value):
        label += f", p = {contrast.p_value:.2f}"
    color = REGION_COLORS[PlotMetadata.read(contrast).region]
    ax.axhline(contrast.value.value, color=color, ls=":", label=label)


def plot_arms(arms: Arms, *, ax: Canvas | None = None) -> Axes:
    """Draw the deprojected arm map against azimuth and log radius, with each arm's ridge.

    Parameters
    ----------
    arms : `zb3d.analysis.Arms`
        From `zb3d.measure_arms`.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> ax = zb3d.plotting.plot_arms(zb3d.measure_arms(galaxy.segmentation, galaxy.disk))
    """
    ax, radii = prepare_axes(ax), arms.fourier["radius"]
    if radii.size:
        azimuths = np.linspace(0, 360, arms.log_polar.shape[1], endpoint=False)
        ax.pcolormesh(azimuths, radii.value, arms.log_polar, cmap="Purples", rasterized=True)
        ax.set(yscale="log", ylim=radii.value[[0, -1]])
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        ax.yaxis.set_major_formatter("{x:g}")
    for arm in arms.arms:
        points = arms.ridges[arms.ridges["arm"] == arm["arm"]]
        azimuth, color = points["azimuth"].value, _ARM_COLORS[(arm["arm"] - 1) % len(_ARM_COLORS)]
        for revolution in range(int(azimuth.min() // 360), int(azimuth.max() // 360) + 1):
            (line,) = ax.plot(azimuth - 360 * revolution, points["radius"].value, color=color)
        pitch = f"{arm['pitch_angle'].value:.0f}° ± {arm['pitch_angle_error'].value:.0f}°"
        line.set_label(f"arm {arm['arm']}: {pitch}")
    if arms.n_arms:
        ax.legend(fontsize=8, loc="lower right")
    ax.set(xlabel="Azimuth [deg]", xticks=range(0, 361, 60), xlim=(0, 360))
    ax.set_ylabel(format_label("Radius", radii.unit))
    title = f"{arms.n_arms}-armed, {arms.winding}-wise, pitch {arms.pitch_angle.value:.1f}°"
    ax.set_title(f"{title if arms.n_arms else ''}\n{', '.join(arms.flags)}".strip(), size=9, y=1)
    mark_simulated(ax, arms)
    return ax


def plot_bpt(table: Table, *, ax: Canvas | None = None) -> Axes:
    """Draw a `zb3d.bpt` table, with the standard demarcations between star formation and AGN.

    Parameters
    ----------
    table : `~astropy.table.QTable`
        From `zb3d.bpt`. Each row is drawn as a point with error bars.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> ax = zb3d.plotting.plot_bpt(zb3d.bpt(galaxy.ifu, masks, galaxy.disk))
    """
    ax = prepare_axes(ax)
    for reference, pole, offset, linestyle in _BPT_LINES:
        x = np.linspace(-1.5, pole - 0.2, 200)
        ax.plot(x, 0.61 / (x - pole) + offset, linestyle, color="0.4", linewidth=1, label=reference)
    for region in dict.fromkeys(table["region"].tolist()):
        rows = table[table["region"] == region]
        x, x_error = _to_floats(rows["nii_halpha"]), _to_floats(rows["nii_halpha_error"])
        y, y_error = _to_floats(rows["oiii_hbeta"]), _to_floats(rows["oiii_hbeta_error"])
        if np.isfinite(x + y).any():
            color = REGION_COLORS[region]
            ax.errorbar(x, y, y_error, x_error, "o", color=color, markersize=5, label=region)
    ax.set(xlabel="log [N II] / Hα", ylabel="log [O III] / Hβ", xlim=(-1.5, 0.5), ylim=(-1.3, 1.3))
    ax.legend(fontsize=9, loc="lower left")
    mark_simulated(ax, table)
    return ax


def plot_losses(history: Table, *, ax: Canvas | None = None) -> Axes:
    """Draw the losses of a training run against the epoch.

    Parameters
    ----------
    history : `~astropy.table.Table` or dict
        With ``epoch``, ``train_loss`` and ``validation_loss``, as in `zb3d.model.TrainingRun`.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> history = {"epoch": [1, 2], "train_loss": [0.2, 0.1], "validation_loss": [0.3, 0.2]}
    >>> ax = zb3d.plotting.plot_losses(history)
    """
    ax = prepare_axes(ax)
    for name in ("train", "validation"):
        ax.plot(history["epoch"], history[f"{name}_loss"], marker=".", label=name)
    ax.set(xlabel="Epoch", ylabel="Loss", yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax
