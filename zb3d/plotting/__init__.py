"""Figures. Each function plots on the axes that are passed to it, or creates a figure."""

from zb3d.plotting.bar import plot_bar
from zb3d.plotting.curves import (
    plot_arms,
    plot_bpt,
    plot_contrast,
    plot_losses,
    plot_pixels,
    plot_profile,
    plot_stacks,
    plot_sweep,
)
from zb3d.plotting.fourier import plot_fourier_modes
from zb3d.plotting.images import plot_masks, plot_overlay, plot_skymap, thumbnail
from zb3d.plotting.kinematics import plot_rotation_curve
from zb3d.plotting.paper import figure7, figure8, figure9, figure10, gallery, plot_color_differences
from zb3d.plotting.style import Canvas as Canvas

__all__ = [
    "figure7",
    "figure8",
    "figure9",
    "figure10",
    "gallery",
    "plot_arms",
    "plot_bar",
    "plot_bpt",
    "plot_color_differences",
    "plot_contrast",
    "plot_fourier_modes",
    "plot_losses",
    "plot_masks",
    "plot_overlay",
    "plot_pixels",
    "plot_profile",
    "plot_rotation_curve",
    "plot_skymap",
    "plot_stacks",
    "plot_sweep",
    "thumbnail",
]
