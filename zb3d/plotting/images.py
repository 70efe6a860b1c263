"""Plots of maps and masks in sky coordinates."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable
from astropy.visualization import AsinhStretch, ImageNormalize
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from PIL import Image

from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.analysis.statistics.pixels import convert_to_skymap
from zb3d.geometry.grid import Grid
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike
from zb3d.plotting.style import (
    MASK_COLORS,
    OVERLAY_COLORS,
    Canvas,
    PlotMetadata,
    format_label,
    mark_simulated,
    prepare_sky_axes,
)
from zb3d.plotting.traces import TRACE_STYLES, Trace, compute_traces
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.threshold import MASK_CLASSES, MIN_PEAK

__all__ = [
    "blend_overlay",
    "compute_disk_outline",
    "draw_image",
    "encode_panels",
    "get_display_steps",
    "get_rgb_image",
    "get_transform_options",
    "plot_masks",
    "plot_overlay",
    "plot_skymap",
    "thumbnail",
]

#: Masked pixels are light blue, to distinguish them from faint ones.
_GRAY_COLORMAP = colormaps["gray_r"].with_extremes(bad="#e3ecf4")
_CLASS_LABELS = frozendict(spiral="arms", bar="bar", ring="ring", center="center")
#: The opacity of an overlay where the probability is 1. Traces are compared with the image below
#: the overlay, so with them it is lower.
_OVERLAY_ALPHA, _TRACED_OVERLAY_ALPHA = 0.8, 0.2
#: A cutout is cropped to this many disk radii, if more than this many pixels remain on each side.
_CROP_RADIUS, _MIN_CROP_SIZE = 2, 8
#: Masks under this size in pixels are oversampled by this factor, so outlines follow pixel edges.
_MAX_OVERSAMPLED_SIZE, _OVERSAMPLING = 150, 5
#: Empirical; the percentiles that set a map's colour limits.
_COLOR_PERCENTILES = (0.5, 99.8)
#: Empirical; a map gets an asinh stretch above this ratio of its ranges over and under the median.
_MAX_LINEAR_SKEW = 4


def get_transform_options(ax: Any, grid: Grid) -> dict[str, Any]:
    """Return the keyword arguments that plot ``grid``'s pixels on axes with another WCS."""
    if grid.wcs is None or not hasattr(ax, "coords") or ax.wcs is grid.wcs:
        return {}
    return {"transform": ax.get_transform(grid.wcs)}


def draw_image(ax: Axes, image: np.ndarray, grid: Grid, **options: Any) -> Any:
    """Draw an image with north up and east left, as nearly as flipping the axes allows."""
    transform_options = get_transform_options(ax, grid)
    limits = ax.axis() if transform_options and ax.images else None
    options |= transform_options
    artist = ax.imshow(image, origin="lower", interpolation="nearest", **options)
    # The layout would otherwise include clipped pixels, and a WCSAxes' outdated frame.
    artist.set_in_layout(False)
    ax.patch.set_in_layout(False)
    if limits:
        ax.axis(limits)
    elif transform_options:  # imshow set the limits in the image's pixels, not the axes'.
        left, right, bottom, top = artist.get_extent()
        corners = [(left, bottom), (right, bottom), (left, top), (right, top)]
        x, y = (transform_options["transform"] - ax.transData).transform(corners).T
        ax.axis((x.min(), x.max(), y.min(), y.max()))
    else:
        ax.xaxis.set_inverted(grid.jacobian[0, 0] > 0)
        ax.yaxis.set_inverted(grid.jacobian[1, 1] < 0)
    return artist


def get_rgb_image(segmentation: SegmentationMap) -> np.ndarray:
    """Return a map's RGB image, or a black one."""
    image = segmentation.image
    return np.zeros((*segmentation.shape, 3), np.uint8) if image is None else image


def blend_overlay(
    image: np.ndarray, maps: SegmentationMap | Masks, alpha: float = _OVERLAY_ALPHA
) -> np.ndarray:
    """Composite the planes of ``maps`` over 8-bit RGB. The result is from 0 to 1."""
    result = image / 255
    # A probability map's `center` holds volunteers' votes, and is not the region.
    for name, color in (MASK_COLORS if isinstance(maps, Masks) else OVERLAY_COLORS).items():
        if (plane := getattr(maps, name)) is not None:
            opacity = alpha * np.nan_to_num(plane)[..., None]
            result = result * (1 - opacity) + opacity * to_rgb(color)
    return result.clip(0, 1)


def _quantize_image(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * image).astype(np.uint8)


def compute_disk_outline(disk: Disk, grid: Grid, point_count: int) -> np.ndarray:
    """Return the pixel coordinates of a closed curve along a disk's edge, as rows x and y."""
    offsets = disk.edge * np.exp(1j * np.linspace(0, math.tau, point_count))
    return np.array(disk.to_pixels(grid, offsets.real, offsets.imag))


def get_display_steps(grid: Grid) -> tuple[int, int]:
    """Return the steps in x to the right and in y downwards that put east left and north up."""
    (east, _), (_, north) = grid.jacobian
    return -1 if east > 0 else 1, 1 if north < 0 else -1


def encode_panels(panels: list[np.ndarray], grid: Grid, format: str, **options: Any) -> bytes:
    """Encode a row of 8-bit RGB images as a file, flipped towards north up and east left."""
    x_step, y_step = get_display_steps(grid)
    flipped = [panel[::y_step, ::x_step] for panel in panels]
    stream = io.BytesIO()
    Image.fromarray(np.hstack(flipped)).save(stream, format, **options)
    return stream.getvalue()


def thumbnail(seg: SegmentationMap) -> bytes:
    """Return a PNG of a map's RGB image beside its overlay, as notebooks show it.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap`
        The maps. If they have no RGB image, the overlay is drawn alone, on black.

    Returns
    -------
    png : bytes
        The contents of a PNG file, with one pixel for each of the map's.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> zb3d.plotting.thumbnail(galaxy.segmentation)[1:4]
    b'PNG'
    """
    overlay = _quantize_image(blend_overlay(get_rgb_image(seg), seg))
    return encode_panels([overlay] if seg.image is None else [seg.image, overlay], seg.grid, "PNG")


def _add_legend(ax: Axes, class_names: list[str], lines: Sequence[Artist] = ()) -> None:
    patches = [Patch(color=MASK_COLORS[n], label=_CLASS_LABELS[n]) for n in class_names]
    if handles := [*patches, *lines]:
        ax.legend(
            handles=handles, loc="upper right", fontsize=7, handlelength=1.5, labelspacing=0.3
        )


def _plot_traces(ax: Axes, traces: list[Trace], **options: Any) -> list[Artist]:
    """Plot polylines, and return one line of each kind for the legend."""
    lines: dict[str, Artist] = {}
    options |= {"linewidth": 1.4, "path_effects": [withStroke(linewidth=2.4, foreground="black")]}
    for kind, points in traces:
        color, label, is_dotted = TRACE_STYLES[kind]
        linestyle = ":" if is_dotted else "-"
        (lines[kind],) = ax.plot(*points, linestyle, color=color, label=label, **options)
    return list(lines.values())


def plot_overlay(
    seg: SegmentationMap,
    cutout: Cutout | None = None,
    *,
    ax: Canvas | None = None,
    alpha: float | None = None,
    masks: Masks | None = None,
    disk: Disk | None = None,
    arms: Arms | None = None,
    bar: Bar | None = None,
    rings: QTable | None = None,
) -> Axes:
    """Plot probability maps over an image: arms in purple, the bar in red and rings in cyan.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap`
        The maps.
    cutout : `zb3d.Cutout`, optional
        Plot on this cutout and its grid, instead of the map's RGB image.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. New axes are `~astropy.visualization.wcsaxes.WCSAxes`.
    alpha : float, optional
        The opacity where the probability is 1. By default 0.8, or 0.2 if features are traced.
    masks : `zb3d.Masks`, optional
        Outline these, in green any center, and in yellow their excluded pixels.
    disk : `zb3d.Disk`, optional
        Plot its edge, and crop ``cutout`` to twice that radius.
    arms : `zb3d.analysis.Arms`, optional
        Trace each arm's ridge, and a dotted logarithmic spiral of the pitch angle through it.
    bar : `zb3d.analysis.Bar`, optional
        Mark its two ends.
    rings : `~astropy.table.QTable`, optional
        Trace the ellipses of `zb3d.measure_rings`. Features need the ``disk`` of their measurement.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> ax = zb3d.plotting.plot_overlay(galaxy.segmentation, galaxy.cutout)
    """
    if disk is None and any(feature is not None for feature in (arms, bar, rings)):
        raise ValueError("arms, bar and rings require disk, got None")
    feature_disk, disk = disk, disk if disk is not None and math.isfinite(disk.edge) else None
    if cutout is not None:
        if disk is not None:
            # Crop to a circle, because an inclined disk's window would be a narrow strip.
            window = disk.replace(axis_ratio=1).window(cutout.grid, _CROP_RADIUS * disk.edge)[0]
            if cutout.grid.has_wcs and all(s.stop - s.start > _MIN_CROP_SIZE for s in window):
                cutout = cutout.with_bands({name: band[window] for name, band in cutout.items()})
        seg = seg.reproject(cutout)
    image = get_rgb_image(seg) if cutout is None else cutout.rgb()
    traces = compute_traces(seg.grid, feature_disk, arms, bar, rings) if feature_disk else []
    if alpha is None:
        alpha = _TRACED_OVERLAY_ALPHA if traces else _OVERLAY_ALPHA
    ax = prepare_sky_axes(ax, seg.grid)
    draw_image(ax, _quantize_image(blend_overlay(image, seg, alpha)), seg.grid)
    limits, style = ax.axis(), get_transform_options(ax, seg.grid)
    if masks is not None:
        reprojected = masks.reproject(seg)
        outlines = {color: getattr(reprojected, name) for name, color in MASK_COLORS.items()}
        for color, mask in (outlines | {"gold": masks.excluded_on(seg.grid)}).items():
            if mask is not None and 0 < mask.mean() < 1:
                ax.contour(mask, [0.5], colors=color, linewidths=0.6, **style)
    if disk is not None:
        ax.plot(*compute_disk_outline(disk, seg.grid, 120), "w--", linewidth=0.7, **style)
    lines = _plot_traces(ax, traces, **style)
    ax.axis(limits)
    planes = seg.planes
    class_names = [name for name in MASK_CLASSES if np.any(planes.get(name, 0) >= MIN_PEAK)]
    has_center = masks is not None and masks.center.any()
    _add_legend(ax, [*class_names, "center"] if has_center else class_names, lines)
    mark_simulated(ax, seg)
    return ax


def plot_masks(masks: Masks, *, ax: Canvas | None = None, outline: bool = False) -> Axes:
    """Draw masks, filled on black or as outlines over the axes' contents.

    Parameters
    ----------
    masks : `zb3d.Masks`
        Arms are drawn in purple, the bar in red, rings in cyan and any center in green.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.
    outline : bool, optional
        Draw only their edges. Otherwise they are filled, and uncovered or excluded pixels are grey.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the plot.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> ax = zb3d.plotting.plot_masks(masks.reproject(galaxy.ifu))
    """
    ax = prepare_sky_axes(ax, masks.grid)
    class_names = [name for name in _CLASS_LABELS if getattr(masks, name).any()]
    if outline:
        factor = _OVERSAMPLING if max(masks.shape) < _MAX_OVERSAMPLED_SIZE else 1
        y, x = ((np.arange(size * factor) + 0.5) / factor - 0.5 for size in masks.shape)
        style: dict[str, Any] = {"linewidths": 1.2} | get_transform_options(ax, masks.grid)
        for name in class_names:
            if not (mask := getattr(masks, name)).all():
                oversampled = mask.repeat(factor, axis=0).repeat(factor, axis=1)
                ax.contour(x, y, oversampled, [0.5], colors=MASK_COLORS[name], **style)
    else:
        gray = np.uint8(90) * (~masks.covered | masks.excluded)
        draw_image(ax, blend_overlay(np.dstack([gray] * 3), masks, alpha=1), masks.grid)
        mark_simulated(ax, masks)
    _add_legend(ax, class_names)
    return ax


def plot_skymap(
    skymap: MapLike, masks: Masks | None = None, *, ax: Canvas | None = None, **options: Any
) -> Axes:
    """Draw a map with a colour bar, and masks as outlines.

    Parameters
    ----------
    skymap : `zb3d.SkyMap` or array-like
        The data.
    masks : `zb3d.Masks`, optional
        On any grid. They are reprojected onto the map's.
    ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
        The target axes or figure. By default, a new figure.
    **options
        For `~matplotlib.axes.Axes.imshow`, such as ``cmap``, ``vmin`` and ``vmax``.

    Returns
    -------
    ax : `~matplotlib.axes.Axes`
        The axes of the map, and not those of its colour bar.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> masks = galaxy.segmentation.threshold()
    >>> ax = zb3d.plotting.plot_skymap(galaxy.ifu["Halpha"], masks)
    """
    skymap = convert_to_skymap(skymap)
    ax, values = prepare_sky_axes(ax, skymap.grid), skymap.filled()
    if not {"norm", "vmin", "vmax"} & set(options) and not skymap.mask.all():
        low, high, median = np.nanpercentile(values, [*_COLOR_PERCENTILES, 50])
        if skymap.unit.is_equivalent(u.km / u.s) and low < 0 < high:
            limit = max(-low, high)
            options = {"cmap": "coolwarm", "vmin": -limit, "vmax": limit} | options
        elif high - median > _MAX_LINEAR_SKEW * (median - low):
            options["norm"] = ImageNormalize(vmin=low, vmax=high, stretch=AsinhStretch(0.1))
        else:
            options |= {"vmin": low, "vmax": high}
    artist = draw_image(ax, values, skymap.grid, **({"cmap": _GRAY_COLORMAP} | options))
    label = format_label(PlotMetadata.read(skymap).name, skymap.unit)
    ax.figure.colorbar(artist, ax=ax, label=label, fraction=0.046, pad=0.03)
    if masks is not None:
        plot_masks(masks.reproject(skymap), ax=ax, outline=True)
    mark_simulated(ax, skymap, masks)
    return ax
