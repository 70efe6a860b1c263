"""The positions of a grid's pixels within a range of deprojected radius."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from zb3d.geometry.deprojection import compute_azimuth
from zb3d.geometry.grid import Grid
from zb3d.kernels.pixel_runs import (
    PixelRotator,
    copy_runs,
    fill_runs,
    find_annulus_runs,
    list_run_pixels,
)
from zb3d.maps.disk import Disk

__all__ = ["DiskPixels", "get_pixel_size"]


def get_pixel_size(grid: Grid, disk: Disk) -> float:
    """Return the side of a pixel in the disk's unit."""
    return float(grid.scale) if disk.on_sky else 1.0


class DiskPixels:
    """The pixels of a grid within ``limits`` of deprojected radius, in row-major order."""

    def __init__(self, grid: Grid, disk: Disk, limits: tuple[float, float]) -> None:
        self._grid, self._disk = grid, disk
        self.window, self.is_within_grid = disk.window(grid, limits[1])
        #: The coordinates of the window's pixels along the disk's major and minor axes.
        self.plane = [
            np.ascontiguousarray(axis, np.float32) for axis in disk.to_plane(grid, self.window)
        ]
        self.shape, self.pixel_size = self.plane[0].shape, get_pixel_size(grid, disk)
        self.runs, self.radius = find_annulus_runs(self.plane[0], self.plane[1], *limits)

    def select_values(self, image: np.ndarray) -> np.ndarray:
        """Return the selected pixels of an image of the window, or of the grid."""
        if image.shape == self.shape:
            return copy_runs(image, self.runs)
        row, column = self.window[0].start, self.window[1].start
        if image.flags.c_contiguous:
            return copy_runs(image, self.runs, row, column)
        height, width = self.shape
        return copy_runs(image[row : row + height, column : column + width], self.runs)

    def build_image(self, values: np.ndarray) -> np.ndarray:
        """Return an image of the window with ``values`` in the selected pixels, and else zero."""
        return fill_runs(values, self.runs, self.shape)

    @cached_property
    def max_radius(self) -> float:
        """The largest radius of any pixel."""
        return float(self.radius.max())

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The coordinates along the disk's major and minor axes, with shape (2, pixel)."""
        return np.array([self.select_values(axis) for axis in self.plane])

    @cached_property
    def azimuth(self) -> np.ndarray:
        """The azimuth in degrees, as in `zb3d.Disk.polar`."""
        return compute_azimuth(*self.coordinates)

    def compute_directions(self, indices: np.ndarray) -> np.ndarray:
        """Return the azimuth of the pixels at ``indices``, as complex numbers of unit modulus."""
        directions, radius = np.empty(len(indices), np.complex64), self.radius.take(indices)
        np.maximum(radius, 1e-30, out=radius)
        for part, axis in zip((directions.real, directions.imag), self.coordinates, strict=True):
            np.divide(axis.take(indices), radius, out=part)
        return directions

    @cached_property
    def window_pixels(self) -> np.ndarray:
        """The rows and the columns of the pixels in the window, with shape (2, pixel)."""
        return list_run_pixels(self.runs)

    @cached_property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns of the pixels, on the whole grid."""
        rows, columns = self.window_pixels.astype(np.intp)
        return rows + self.window[0].start, columns + self.window[1].start

    @cached_property
    def inverse_jacobian(self) -> np.ndarray:
        """The matrix that converts a step in the disk plane to a step in x and y."""
        y, x = ((span.start + span.stop - 1) / 2 for span in self.window)
        points = self._disk.from_pixels(self._grid, *np.array([[x, x + 1, x], [y, y, y + 1]]))
        (a, b), (c, d) = (
            (right - origin, up - origin) for origin, right, up in np.array(points).tolist()
        )
        return np.array([[d, -b], [-c, a]]) / (a * d - b * c)

    def rotate_labels(
        self, labels: np.ndarray, angles: list[float], indices: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Yield int8 ``labels`` rotated in the disk plane by each of ``angles``, in degrees.

        The results cover the pixels at ``indices``, by default all, and are 0 without a source.
        """
        pixels, coordinates = self.window_pixels, self.coordinates
        if indices is not None:
            pixels, coordinates = pixels.take(indices, 1), coordinates.take(indices, 1)
        rotator = PixelRotator(self.build_image(labels), pixels, coordinates)
        (a, b), (c, d) = self.inverse_jacobian.tolist()
        for angle in angles:
            # The offset to a pixel's source is the rotation matrix minus the identity.
            cos, sin = math.cos(math.radians(angle)) - 1, math.sin(math.radians(angle))
            yield rotator.sample_image(
                a * cos - b * sin, a * sin + b * cos, c * cos - d * sin, c * sin + d * cos
            )
