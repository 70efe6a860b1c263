"""Transformations between pixel coordinates and the plane of an inclined disk."""

import math
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.interpolate import RectBivariateSpline

from zb3d.exceptions import NoWCSError
from zb3d.geometry.grid import Grid, Window
from zb3d.kernels.gnomonic import evaluate_affine

__all__ = ["DiskPlane", "compute_azimuth"]

#: Spline nodes per axis of a distorted grid. Empirical; it trades accuracy against WCS calls.
_NODE_COUNT = 24


class DiskPlane:
    """The plane of a disk, with coordinates along its major and its minor axis."""

    #: Whether the center is in celestial coordinates, and not in pixels.
    on_sky: bool
    #: The minor axis divided by the major axis.
    axis_ratio: float
    _center_coordinates: tuple[float, float]
    _position_angle: float
    #: The shape of the image that a center in pixels refers to, or None.
    _reference_shape: tuple[int, int] | None = None
    #: The most recent argument and result of `center_on`.
    _center_cache: tuple[Grid | None, tuple[float, float]] = (None, (0.0, 0.0))

    @property
    def _deprojection(self) -> np.ndarray:
        """Maps (east, north) to distances along the major and the minor axis in the disk."""
        sin, cos = self._major_axis
        return np.array([[sin, cos], [cos / self.axis_ratio, -sin / self.axis_ratio]])

    @property
    def _major_axis(self) -> tuple[float, float]:
        """The east and north components of the unit vector along the major axis."""
        angle = math.radians(self._position_angle)
        return math.sin(angle), math.cos(angle)

    @cached_property
    def _plane_grid(self) -> Grid:
        """A grid whose x and y are the two axes of the disk plane, in arcsec."""
        sin, cos = self._major_axis
        projection = np.array([[sin, cos * self.axis_ratio], [cos, -sin * self.axis_ratio]])
        return Grid.from_jacobian(self._center_coordinates, projection, (1, 1))

    def _validate_grid(self, grid: Grid) -> None:
        if self._reference_shape and grid.shape != self._reference_shape:
            raise NoWCSError(
                f"a disk without a WCS needs shape {self._reference_shape}, got {grid.shape}"
            )

    def _compute_affine(self, grid: Grid) -> np.ndarray | None:
        """Return the 2x3 matrix from a grid's pixels to the disk plane, or None if not affine."""
        self._validate_grid(grid)
        if self.on_sky:
            grid.require_wcs("the image")
            return grid.affine_to(self._plane_grid)
        linear = self._deprojection * (-1, 1)
        return np.column_stack([linear, -linear @ self._center_coordinates])

    def to_pixels(self, grid: Grid, major: Any, minor: Any) -> tuple[Any, Any]:
        """Return the x and y on a grid of points in the disk plane.

        Parameters
        ----------
        grid : ``Grid``
            The ``grid`` attribute of a map or cutout.
        major, minor : float or array
            Deprojected distances from the center along each axis, in arcsec (or pixels).

        Returns
        -------
        x, y : float or array
            The column and the row of each point, in zero-based pixels.
        """
        self._validate_grid(grid)
        if self.on_sky:
            return grid.vector_to_pixel(self._plane_grid.pixel_to_vector(major, minor))
        (xx, xy), (yx, yy) = np.linalg.inv(self._deprojection * (-1, 1))
        x, y = self._center_coordinates
        return x + xx * major + xy * minor, y + yx * major + yy * minor

    def _project_point(self, grid: Grid, major: float, minor: float) -> tuple[float, float]:
        """Return `to_pixels` for one point."""
        if self.on_sky:
            return self._plane_grid.transfer_point(major, minor, grid)
        x, y = self.to_pixels(grid, major, minor)
        return float(x), float(y)

    def center_on(self, grid: Grid) -> tuple[float, float]:
        """Return the x and y of the center on a grid.

        Parameters
        ----------
        grid : ``Grid``
            The ``grid`` attribute of a map or cutout.

        Returns
        -------
        x, y : float
            The column and the row, in zero-based pixels. They may lie outside the grid.
        """
        if self._center_cache[0] is not grid:
            self._center_cache = grid, self._project_point(grid, 0.0, 0.0)
        return self._center_cache[1]

    def from_pixels(self, grid: Grid, x: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
        """Return the coordinates in the disk plane of points on a grid.

        Parameters
        ----------
        grid : ``Grid``
            The ``grid`` attribute of a map or cutout.
        x, y : array
            The column and the row of each point, in zero-based pixels.

        Returns
        -------
        major, minor : `~numpy.ndarray`
            Deprojected distances from the center along each axis, in arcsec (or pixels).
        """
        self._validate_grid(grid)
        if self.on_sky:
            return self._plane_grid.vector_to_pixel(grid.pixel_to_vector(x, y))
        east, north = (
            self._center_coordinates[0] - np.asarray(x),
            np.asarray(y) - self._center_coordinates[1],
        )
        major, minor = (row[0] * east + row[1] * north for row in self._deprojection)
        return major, minor

    def to_plane(
        self, grid: Grid, window: Window | None = None, dtype: Any = np.float32
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's coordinates in the disk plane, along the major and the minor axis.

        Parameters
        ----------
        grid : ``Grid``
            The ``grid`` attribute of a map or cutout.
        window : (slice, slice), optional
            The rows and columns to compute. Each slice needs a start and a stop.
        dtype : data-type, optional
            The precision of the results.

        Returns
        -------
        major, minor : `~numpy.ndarray`
            Deprojected distances from the center as (row, column), in arcsec (or pixels).
        """
        rows, columns = window or grid.full_window
        if (affine := self._compute_affine(grid)) is None:
            y, x = np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop)
            return self._interpolate_plane(grid, y, x, dtype)
        major, minor = evaluate_affine(affine, rows, columns, dtype)
        return major, minor

    def _interpolate_plane(self, grid: Grid, y: np.ndarray, x: np.ndarray, dtype: Any) -> tuple:
        """Deproject a distorted grid with a spline, which is much faster than its WCS."""
        if y.size and x.size:
            rows, columns = (np.linspace(axis[0] - 1, axis[-1] + 1, _NODE_COUNT) for axis in (y, x))
            nodes = np.array(self.from_pixels(grid, *np.meshgrid(columns, rows)))
            if np.isfinite(nodes).all():
                splines = (RectBivariateSpline(rows, columns, values) for values in nodes)
                return tuple(spline(y, x).astype(dtype) for spline in splines)
        return self.from_pixels(grid, *np.meshgrid(x, y))

    def window(self, grid: Grid, radius: float) -> tuple[Window, bool]:
        """Return the bounding box of a deprojected radius, and whether the grid contains it.

        Parameters
        ----------
        grid : ``Grid``
            The ``grid`` attribute of a map or cutout.
        radius : float
            A deprojected radius, in arcsec (or pixels). Infinity gives the whole grid.

        Returns
        -------
        window : (slice, slice)
            The rows and columns around that ellipse, clipped to the grid.
        complete : bool
            False if the ellipse extends beyond the grid.
        """
        if not math.isfinite(radius):
            return grid.full_window, True
        ends = self._project_point(grid, radius, 0.0), self._project_point(grid, 0.0, radius)
        x, y = zip(self.center_on(grid), *ends, strict=True)
        if not math.isfinite(sum(x + y)):
            return (slice(0, 0), slice(0, 0)), False
        spans, is_complete = [], True
        for (center, major_end, minor_end), size in zip((y, x), grid.shape, strict=True):
            half_width = math.hypot(major_end - center, minor_end - center)
            is_complete &= center - half_width >= -0.5 and center + half_width <= size - 0.5
            start, stop = math.floor(center - half_width - 1), math.ceil(center + half_width + 2)
            spans.append(slice(min(max(start, 0), size), min(max(stop, 0), size)))
        return (spans[0], spans[1]), is_complete


def compute_azimuth(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Return the azimuth of points in a disk plane, in degrees from 0 up to 360."""
    azimuth = np.degrees(np.arctan2(minor, major))
    azimuth[azimuth < 0] += 360
    azimuth[azimuth >= 360] = 0
    return azimuth
