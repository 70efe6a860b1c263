"""Plots of a measured bar, and of its Fourier and isophote profiles."""

from typing import Any

import numpy as np
from astropy.visualization import AsinhStretch, ImageNormalize
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.geometry.resampling import resample_images
from zb3d.plotting.images import draw_image, get_transform_options, plot_overlay, plot_skymap
from zb3d.plotting.style import (
    REGION_COLORS,
    Canvas,
    format_label,
    mark_simulated,
    prepare_figure,
    prepare_sky_axes,
)

__all__ = ["plot_bar"]

#: The marker of each length estimator.
_MARKERS = frozendict(fit="v", phase="s", amplitude="o", contrast="D", ellipticity="P", mask="x")
#: The half-width of the view, in bar semi-major axes.
_VIEW_RADIUS = 2.5
#: Empirical; the image saturates at this percentile, and only these isophotes are plotted.
_SATURATION_PERCENTILE, _PLOTTED_ISOPHOTES = 99.97, slice(3, None, 8)
#: The margins of a new figure, and the gaps between its panels, as `~matplotlib.gridspec` takes.
_MARGINS = frozendict(left=0.1, right=0.99, bottom=0.11, top=0.9, wspace=0.27, hspace=0.18)


def plot_bar(bar: Bar, *, ax: Canvas | None = None) -> Axes:
    """Draw a bar's outline and major axis, and its profiles if it was measured on an image.

    Parameters
    ----------
    bar : `zb3d.analysis.Bar`
        From `zb3d.measure_bar`.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target. A figure also gets the m = 2 amplitude and phase, and the isophote profiles.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the image.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> ax = zb3d.plotting.plot_bar(zb3d.measure_bar(galaxy.segmentation, image=galaxy.cutout))
    """
    grid, center = bar.grid, bar.grid.center_pixel
    if bar.fourier is None:
        if bar.segmentation is not None:
            ax = plot_overlay(bar.segmentation, ax=ax, alpha=0.4)
        else:
            assert bar.image is not None
            ax = plot_skymap(bar.image, ax=ax)
        if len(bar.outline):
            center = (bar.outline.max(axis=0) + bar.outline.min(axis=0)) / 2
    else:
        assert bar.disk is not None
        if not isinstance(ax, Axes):
            figure, image_cell, profile_cells = _prepare_cells(ax)
            ax = prepare_sky_axes(figure, grid, image_cell)
            _draw_profiles(bar, [figure.add_subplot(cell) for cell in profile_cells])
        _draw_isophotes(bar, ax)
        center = bar.disk.center_on(grid)
    style: dict[str, Any] = {"color": "white" if bar.fourier is None else "cyan", "linewidth": 1}
    style |= get_transform_options(ax, grid)
    ax.plot(*bar.outline.T, **style)
    if bar.fourier is not None and "transform" not in style:
        _set_view(ax, center, _VIEW_RADIUS * np.hypot(*(bar.outline - center).T).max(), grid.shape)
    title = ""
    if np.isfinite(bar.length) and np.isfinite(bar.position_angle):
        direction = [np.sin(bar.position_angle), np.cos(bar.position_angle)]
        semi_axis = np.linalg.solve(grid.jacobian, direction) * bar.length.value / 2
        endpoints = np.transpose([center - semi_axis, center + semi_axis])
        ax.plot(*endpoints, linestyle="--", marker=".", **style)
        if "transform" not in style:
            _set_view(ax, center, _VIEW_RADIUS * np.hypot(*semi_axis), grid.shape)
        title = f"length {bar.length.value:.1f} ± {bar.length_error:.1f}"
        title += f", PA {bar.position_angle:.0f}"
        if bar.fourier is not None:
            title += f", strength {bar.strength:.2f}"
    if np.isfinite(bar.probability):
        title += f"{', ' if title else ''}probability {bar.probability:.2f}"
    ax.set_title(f"{title}\n{', '.join(bar.flags)}".strip(), size=9)
    return ax


def _prepare_cells(figure: Figure | None) -> tuple[Figure, Any, list[Any]]:
    """Return the figure, the image's cell, and the profiles' cells by column."""
    is_empty = figure is None or (isinstance(figure, Figure) and not figure.axes)
    figure = prepare_figure(figure, 12, 4.8)
    if is_empty:  # The layout engine would take as long as drawing does.
        figure.set_layout_engine("none")
    cells = figure.add_gridspec(2, 3, width_ratios=(1.5, 1, 1), **(_MARGINS if is_empty else {}))
    return figure, cells[:, 0], [cells[row, column] for column in (1, 2) for row in (0, 1)]


def _set_view(ax: Axes, center: Any, radius: float, shape: tuple[int, ...]) -> None:
    half_width = min(radius, min(shape) / 2)
    ax.set_xbound(center[0] - half_width, center[0] + half_width)
    ax.set_ybound(center[1] - half_width, center[1] + half_width)


def _draw_isophotes(bar: Bar, ax: Axes) -> None:
    assert bar.image is not None and bar.isophotes is not None and bar.disk is not None
    grid, flux = bar.grid, bar.image.filled()
    if grid is not bar.image.grid:
        flux = resample_images([flux], bar.image.grid, grid)[0]
    max_flux = np.nanpercentile(flux, _SATURATION_PERCENTILE)
    norm = ImageNormalize(vmin=0, vmax=max_flux, stretch=AsinhStretch(0.03))
    draw_image(ax, flux, grid, cmap="magma", norm=norm)
    angles, sky_to_pixel = np.linspace(0, 2 * np.pi, 60), np.linalg.inv(grid.jacobian)
    for radius, ellipticity, position_angle in bar.isophotes[_PLOTTED_ISOPHOTES].iterrows():
        ellipse = radius.value * (np.cos(angles) + 1j * (1 - ellipticity) * np.sin(angles))
        ellipse *= np.exp(1j * np.radians(position_angle.value))
        points = bar.disk.center_on(grid) + (sky_to_pixel @ [ellipse.imag, ellipse.real]).T
        ax.plot(*points.T, color="white", linewidth=0.4, **get_transform_options(ax, grid))
    mark_simulated(ax, bar)


def _draw_profiles(bar: Bar, panels: list[Axes]) -> None:
    assert bar.fourier is not None and bar.isophotes is not None
    radius, semi_major_axis = bar.fourier["radius"], bar.isophotes["semi_major_axis"]
    bar_angle = np.nan_to_num(bar.position_angle.value, nan=90)
    wrapped_angle = (bar.isophotes["position_angle"].value - bar_angle + 90) % 180 - 90 + bar_angle
    profiles = (
        (radius, bar.fourier["amplitude"], "m = 2 amplitude", bar.deprojected_length),
        (radius, bar.fourier["phase"].value, "Phase [deg]", bar.deprojected_length),
        (semi_major_axis, bar.isophotes["ellipticity"], "Ellipticity", bar.length),
        (semi_major_axis, wrapped_angle, "Position angle [deg]", bar.length),
    )
    for ax, (x, y, label, length) in zip(panels, profiles, strict=True):
        ax.plot(x.value, y, ".", color="black", markersize=3)
        ax.axvline(length.value / 2, color=REGION_COLORS["bar"], linewidth=1)
        ax.set(ylabel=label, xlim=(0, radius.value[-1]))
    if bar.lengths:
        for estimator, marker in _MARKERS.items():
            bar_radius = bar.lengths[estimator].value / 2
            amplitude = np.interp(bar_radius, radius.value, bar.fourier["amplitude"])
            panels[0].plot(bar_radius, amplitude, marker, fillstyle="none", label=estimator)
        panels[0].legend(fontsize=7, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    panels[1].set_xlabel(format_label("Radius in the disk", radius.unit))
    panels[3].set_xlabel(format_label("Semi-major axis on the sky", semi_major_axis.unit))
