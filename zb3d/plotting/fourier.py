"""Plots of an image's Fourier modes and of its spiral transform."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, ScalarFormatter

from zb3d.analysis.morphology.fourier import FourierModes
from zb3d.plotting.style import Canvas, format_label, mark_simulated, prepare_figure

__all__ = ["plot_fourier_modes"]


def plot_fourier_modes(modes: FourierModes, *, ax: Canvas | None = None) -> Axes:
    """Plot the Fourier amplitudes against radius, the log-polar image and the spiral transform.

    Parameters
    ----------
    modes : `zb3d.analysis.FourierModes`
        From `zb3d.measure_fourier_modes`.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target. Axes get only the amplitudes.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the amplitudes.

    Examples
    --------
    >>> import zb3d
    >>> modes = zb3d.measure_fourier_modes(zb3d.simulate.galaxy(rng=1).cutout)
    >>> ax = zb3d.plotting.plot_fourier_modes(modes)
    """
    if not isinstance(ax, Axes):
        ax, image_ax, spectrum_ax = prepare_figure(ax, 13, 4).subplots(1, 3)
        _draw_log_polar(modes, image_ax)
        _draw_spectrum(modes, spectrum_ax)
    radius, table = modes.table["radius"], modes.table
    pairs = zip(table["amplitude"].T, table["amplitude_error"].T, strict=True)
    for index, (amplitude, error) in enumerate(pairs):
        ax.plot(radius.value, amplitude, color=f"C{index}", label=f"m = {index + 1}")
        limits = amplitude - error, amplitude + error
        ax.fill_between(radius.value, *limits, color=f"C{index}", alpha=0.15, linewidth=0)
    ax.set(xlabel=format_label("Radius in the disk", radius.unit), ylabel="Relative amplitude")
    ax.set_ylim(0, min(ax.get_ylim()[1], 2))
    ax.legend(fontsize=8, ncols=2, loc="upper left")
    title = ""
    if modes.winding:
        title = f"pitch {modes.pitch_angle.value:.1f} ± {modes.pitch_angle_error:.1f}"
        title += f", m = {modes.dominant_mode}, {modes.winding}-wise"
    ax.set_title(f"{title}\n{', '.join(modes.flags)}".strip(), size=9)
    mark_simulated(ax, modes)
    return ax


def _draw_log_polar(modes: FourierModes, ax: Axes) -> None:
    radius = modes.table["radius"]
    azimuth = np.linspace(0, 360, modes.log_polar.shape[1], endpoint=False)
    ax.pcolormesh(azimuth, radius.value, modes.log_polar, cmap="gray", rasterized=True)
    if modes.winding:
        phase = modes.table["phase"][:, modes.dominant_mode - 1].value
        label = f"m = {modes.dominant_mode} phase"
        ax.plot(phase, radius.value, ".", color=f"C{modes.dominant_mode - 1}", label=label)
        ax.legend(fontsize=8, loc="lower right")
    ax.set(xlabel="Azimuth [deg]", ylabel=format_label("Radius in the disk", radius.unit))
    ax.set(yscale="log", xticks=range(0, 361, 90))
    ax.yaxis.set_major_formatter(ScalarFormatter())


def _draw_spectrum(modes: FourierModes, ax: Axes) -> None:
    pitch_angles = modes.spectrum["pitch_angle"].value
    for winding, linestyle in (("S", "-"), ("Z", "--")):
        for index, power in enumerate(modes.spectrum[f"power_{winding.lower()}"].T):
            ax.plot(pitch_angles, np.sqrt(power), linestyle, color=f"C{index}", linewidth=1)
        ax.plot([], [], linestyle, color="black", linewidth=1, label=f"{winding}-wise")
    if modes.winding:
        pitch, error = modes.pitch_angle.value, modes.pitch_angle_error.value
        ax.axvspan(pitch - error, pitch + error, color="black", alpha=0.1, linewidth=0)
    ax.set(xlabel="Pitch angle [deg]", ylabel="Spiral amplitude", xscale="log", ylim=(0, None))
    ax.set_xticks([5, 10, 20, 40], ["5", "10", "20", "40"])
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.legend(fontsize=8)
