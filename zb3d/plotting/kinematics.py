"""The figure of a rotation curve's fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zb3d.maps.skymap import SkyMap
from zb3d.plotting.images import draw_image, plot_masks
from zb3d.plotting.style import format_label, mark_simulated, prepare_figure, prepare_sky_axes
from zb3d.segmentation.masks import Masks

__all__ = ["plot_rotation_curve"]

#: The percentile of the absolute velocity that sets the color limits, which excludes outliers.
_COLOR_PERCENTILE = 98


def plot_rotation_curve(
    rotation: Any, masks: Masks | None = None, *, figure: Figure | None = None
) -> Figure:
    """Plot a velocity field, its model, the residual and the rotation curve.

    Parameters
    ----------
    rotation : `~zb3d.analysis.RotationCurve`
        The result of `zb3d.fit_rotation_curve`.
    masks : `zb3d.Masks`, optional
        Outline these arms and this bar on the residual.
    figure : `~matplotlib.figure.Figure`, optional
        The target figure. By default, a new one.

    Returns
    -------
    figure : `~matplotlib.figure.Figure`
        The four panels. The first two are relative to the systemic velocity.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, axis_ratio=0.6)
    >>> rotation = zb3d.fit_rotation_curve(galaxy.ifu["gas_velocity"], galaxy.disk)
    >>> figure = zb3d.plotting.plot_rotation_curve(rotation, galaxy.segmentation.threshold())
    """
    figure = prepare_figure(figure, 10, 8)
    cells, residual = figure.add_gridspec(2, 2), rotation.residual
    systemic_velocity = np.nan_to_num(rotation.systemic_velocity.value)
    field = rotation.velocity.to(residual.unit).filled() - systemic_velocity
    panels = {
        "Velocity field": (field, field),
        "Rotation model": (rotation.model.filled() - systemic_velocity, field),
        "Residual": (residual.filled(), residual.filled()),
    }
    for index, (title, (image, reference)) in enumerate(panels.items()):
        ax = prepare_sky_axes(figure, residual.grid, cells[index])
        _draw_velocity(ax, image, reference, residual)
        ax.set_title(title)
    if masks is not None:
        plot_masks(masks.reproject(residual), ax=ax, outline=True)
    _plot_curve(figure.add_subplot(cells[3]), rotation)
    return figure


def _draw_velocity(ax: Axes, image: np.ndarray, reference: np.ndarray, skymap: SkyMap) -> None:
    """Draw ``image`` on the grid of ``skymap``, with color limits from ``reference``."""
    speeds = abs(reference[np.isfinite(reference)])
    limit = (np.percentile(speeds, _COLOR_PERCENTILE) if speeds.size else 0) or 1
    artist = draw_image(ax, image, skymap.grid, cmap="coolwarm", vmin=-limit, vmax=limit)
    label = format_label("Velocity", skymap.unit)
    ax.figure.colorbar(artist, ax=ax, label=label, fraction=0.046, pad=0.03)
    mark_simulated(ax, skymap)


def _plot_curve(ax: Axes, rotation: Any) -> None:
    table = rotation.table
    series = {"velocity": "rotation", "radial_velocity": "radial", "m2_amplitude": "m = 2"}
    if len(table) and np.isnan(rotation.inclination):
        series = {"projected_velocity": "rotation × sin i"}
    for name, label in series.items():
        values, errors = table[name].value, table[f"{name}_error"].value
        ax.errorbar(table["radius"].value, values, errors, fmt="o-", markersize=3, label=label)
    ax.axhline(0, color="gray", linewidth=0.6)
    ax.set_xlim(left=0)
    ax.set_xlabel(format_label("Radius", table["radius"].unit))
    ax.set_ylabel(format_label("Velocity", table["velocity"].unit))
    angles = (("PA", "position_angle"), ("i", "inclination"))
    labels = [
        f"{label} = {value:.1f}° ± {getattr(rotation, f'{name}_error').value:.1f}°"
        for label, name in angles
        if np.isfinite(value := getattr(rotation, name).value)
    ]
    ax.set_title("\n".join(filter(None, [", ".join(labels), " ".join(rotation.flags)])), size=10)
    ax.legend(fontsize=8)
