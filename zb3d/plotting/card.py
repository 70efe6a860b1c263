"""The per-galaxy images of a report, rendered with Pillow because Matplotlib is too slow."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from zb3d.geometry.grid import ARCSEC, Grid, Window, vector_to_radec
from zb3d.geometry.headers import build_tangent_basis
from zb3d.imaging.rgb import extract_square
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.plotting.images import (
    compute_disk_outline,
    encode_panels,
    get_display_steps,
    get_rgb_image,
)
from zb3d.plotting.traces import TRACE_STYLES, Trace
from zb3d.segmentation.components import get_center_radius
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage

__all__ = ["ImageSource", "describe_view", "render_card", "render_field", "render_traces"]

type ImageSource = Cutout | RGBImage | SegmentationMap

#: A panel's size in pixels, and its half-width in disk radii.
_PANEL_SIZE, _HALF_WIDTH = 320, 1.35
#: The colour of each outline. report.css repeats them.
_OUTLINE_COLORS = frozendict(
    center="#3ddc5a", spiral="#c77dff", bar="#ff4a3d", ring="#2ee0f5", excluded="gold"
)
#: The number of dashes along the disk's edge.
_DASH_COUNT = 48
#: A panel's half-width in the integer coordinates of an SVG file.
_SVG_HALF_WIDTH = 1000
#: The points per axis at which a view's projection is fitted.
_LATTICE_SIZE = 5


class _Frame(NamedTuple):
    """A square of a grid. Its panel coordinates u and v run from -1 to 1, rightwards and down."""

    grid: Grid
    center: tuple[float, float]
    #: In pixels.
    width: float

    @classmethod
    def from_disk(cls, grid: Grid, disk: Disk | None) -> Self:
        """Return the square around a disk; without one, the square around the whole grid."""
        width = float(max(grid.shape))
        if disk is None:
            return cls(grid, grid.center_pixel, width)
        diameter = 2 * disk.edge / (grid.scale if disk.on_sky else 1)
        return cls(grid, disk.center_on(grid), min(_HALF_WIDTH * diameter, width))

    @property
    def window(self) -> Window:
        """The rows and columns that the square overlaps."""
        (x, y), (row_count, column_count) = self.center, self.grid.shape
        return _slice_axis(y, self.width, row_count), _slice_axis(x, self.width, column_count)

    @property
    def steps(self) -> np.ndarray:
        """The change of x per unit of u, and of y per unit of v."""
        return np.multiply(get_display_steps(self.grid), self.width / 2)

    def resample_array(self, array: np.ndarray) -> np.ndarray:
        """Resample the pixels of `window` to a panel, which is not yet flipped."""
        (x, y), (rows, columns) = self.center, self.window
        center = x - columns.start, y - rows.start
        return extract_square(array, center, (self.width, self.width), _PANEL_SIZE, 0)

    def render_panel(self, data: ImageSource) -> np.ndarray:
        """Return the RGB image of the square."""
        if isinstance(data, Cutout):
            return self.resample_array(data.rgb(window=self.window))
        pixels = data.pixels if isinstance(data, RGBImage) else get_rgb_image(data)
        return self.resample_array(pixels[self.window])


def render_card(data: ImageSource, masks: Masks | None, disk: Disk | None) -> bytes:
    """Return a JPEG of two panels: the galaxy, then with masks, exclusions and disk outlined."""
    frame = _Frame.from_disk(grid := data.grid, disk)
    disk = disk if disk is not None and math.isfinite(disk.edge) else None
    panel = frame.render_panel(data)
    image = Image.fromarray(panel if masks is None else _outline_masks(panel, frame, masks, disk))
    if disk is not None:
        outline = compute_disk_outline(disk, grid, 2 * _DASH_COUNT + 1)
        points = (outline.T - frame.center) / frame.width
        draw = ImageDraw.Draw(image)
        for dash in ((points[:-1] + 0.5) * _PANEL_SIZE).reshape(-1, 4).tolist():
            draw.line(dash, "white")
    return encode_panels([panel, np.asarray(image)], grid, "JPEG", quality=85, subsampling=0)


def _outline_masks(panel: np.ndarray, frame: _Frame, masks: Masks, disk: Disk | None) -> np.ndarray:
    grid, window, outlined = frame.grid, frame.window, panel.copy()
    fractions: dict[str, np.ndarray | None] = {**masks._resample_masks(grid, window)}
    fractions["excluded"] = masks.excluded_on(grid, window)
    if disk is not None:
        fractions["center"] = np.hypot(*disk.to_plane(grid, window)) < get_center_radius(disk)
    for name, color in _OUTLINE_COLORS.items():
        fraction = fractions.get(name)
        if fraction is not None and (fraction > 0).any():
            mask = frame.resample_array((255 * np.fmax(fraction, 0)).astype(np.uint8)) > 127
            is_edge = (mask[1:, 1:] != mask[:-1, 1:]) | (mask[1:, 1:] != mask[1:, :-1])
            outlined[1:, 1:][is_edge] = ImageColor.getrgb(color)
    return outlined


def render_field(data: ImageSource) -> bytes:
    """Return a JPEG of the whole image, in which a center outside of the card can be selected."""
    panel = _Frame.from_disk(data.grid, None).render_panel(data)
    return encode_panels([panel], data.grid, "JPEG", quality=75)


def render_traces(traces: Iterable[Trace], grid: Grid, disk: Disk | None) -> str:
    """Return a transparent SVG image of ``traces``, which covers one panel of `render_card`."""
    frame, paths = _Frame.from_disk(grid, disk), []
    for kind, points in traces:
        vertices = np.rint((points.T - frame.center) / frame.steps * _SVG_HALF_WIDTH).astype(int)
        style, coordinates = TRACE_STYLES[kind], " ".join(map(str, vertices.ravel().tolist()))
        dashes = ' stroke-dasharray="1 30"' if style.is_dotted else ""
        paths.append(f'<path class="{kind}" stroke="{style.color}"{dashes} d="M{coordinates}"/>')
    start, size = -_SVG_HALF_WIDTH, 2 * _SVG_HALF_WIDTH
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{start} {start} {size} {size}" '
        'fill="none" stroke-width="13" stroke-linecap="round" stroke-linejoin="round">'
        f'<g style="filter:drop-shadow(0 0 5px black)">{"".join(paths)}</g></svg>'
    )


def describe_view(grid: Grid, disk: Disk | None) -> dict[str, float]:
    """Return the numbers with which the page converts a card's coordinates; see projection.js.

    ``x`` and ``y`` (and ``ra`` and ``dec``, with a WCS) are the panel's center. ``east_N`` and
    ``north_N`` are the coefficients of u, v, u², uv and v² in the gnomonic offset from it, in
    arcsec or else in pixels. The quadratic terms represent a distorted WCS.
    """
    frame, field = _Frame.from_disk(grid, disk), _Frame.from_disk(grid, None)
    view = dict(zip(("x", "y", "x_step", "y_step"), (*frame.center, *frame.steps), strict=True))
    view["field_u"], view["field_v"] = np.subtract(field.center, frame.center) / frame.steps
    view["field_size"] = field.width / frame.width
    lattice = np.linspace(-1, 1, _LATTICE_SIZE) * view["field_size"]
    u, v = np.reshape(np.meshgrid(lattice + view["field_u"], lattice + view["field_v"]), (2, -1))
    x_offsets, y_offsets = u * view["x_step"], v * view["y_step"]
    offsets = np.array([-x_offsets, y_offsets])
    if grid.has_wcs:
        view["ra"], view["dec"] = center = vector_to_radec(grid.pixel_to_vector(*frame.center))
        vectors = grid.pixel_to_vector(view["x"] + x_offsets, view["y"] + y_offsets)
        local = build_tangent_basis(*center).T @ vectors
        offsets = local[:2] / local[2] / ARCSEC
    coefficients = offsets @ np.linalg.pinv(np.array([u, v, u * u, u * v, v * v]))
    for axis, row in zip(("east", "north"), coefficients, strict=True):
        view |= {f"{axis}_{index}": value for index, value in enumerate(row)}
    if disk is not None:
        view |= {"axis_ratio": disk.axis_ratio, "position_angle": disk.position_angle.value}
        view["r90"] = disk.edge
    return {name: float(value) for name, value in view.items()}


def _slice_axis(center: float, width: float, size: int) -> slice:
    """Return the non-empty slice of an axis that covers ``width`` pixels around ``center``."""
    start, stop = int(center - width / 2), int(center + width / 2) + 2
    return slice(min(max(start, 0), size - 1), min(max(stop, 1), size))
