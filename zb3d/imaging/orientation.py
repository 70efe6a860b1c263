"""A canonical orientation, which makes measurements equivariant under flips and quarter turns.

Binning, subsampling and peak searches depend on the order of the pixels. All eight flips and
rotations of an image have the same canonical image, so that order cannot change a result.
"""

import math
from typing import NamedTuple

import numpy as np

from zb3d.geometry.polar import Point
from zb3d.kernels.nucleus import compute_flux_gradient
from zb3d.kernels.pixels import copy_contiguous

__all__ = ["Orientation", "find_canonical_orientation"]

#: The radius, in pixels, of the window whose flux gradient defines the orientation.
_WINDOW_RADIUS = 24


class Orientation(NamedTuple):
    """Optional flips of x and y, then an optional transposition, of an image of ``shape``."""

    shape: tuple[int, ...]
    flips_x: bool = False
    flips_y: bool = False
    transposes: bool = False

    def build_inverse(self) -> Orientation:
        """Return the transformation that restores the original image."""
        if not self.transposes:
            return self
        return Orientation(self.shape[::-1], self.flips_y, self.flips_x, transposes=True)

    def transform_image(self, image: np.ndarray) -> np.ndarray:
        """Return a view of the transformed image, which may have any shape."""
        flipped = image[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1]
        return flipped.T if self.transposes else flipped

    def copy_image(self, image: np.ndarray) -> np.ndarray:
        """Return a C-contiguous copy of the transformed image."""
        return copy_contiguous(self.transform_image(image))

    def transform_point(self, point: Point) -> Point:
        """Return a position in the transformed image."""
        x = self.shape[1] - 1 - point[0] if self.flips_x else point[0]
        y = self.shape[0] - 1 - point[1] if self.flips_y else point[1]
        return (y, x) if self.transposes else (x, y)

    def transform_window(self, window: tuple[slice, slice]) -> tuple[slice, slice]:
        """Return the slices of the same pixels in the transformed image."""
        rows, columns = (
            slice(size - span.stop, size - span.start) if is_flipped else span
            for span, size, is_flipped in zip(
                window, self.shape, (self.flips_y, self.flips_x), strict=True
            )
        )
        return (columns, rows) if self.transposes else (rows, columns)

    def transform_elongation(self, elongation: complex) -> complex:
        """Return the elongation of the transformed ellipse."""
        flipped = elongation.conjugate() if self.flips_x != self.flips_y else elongation
        return -flipped.conjugate() if self.transposes else flipped


def find_canonical_orientation(image: np.ndarray, center: Point) -> Orientation:
    """Return the orientation in which the flux gradient at ``center`` is from 0 to 45 degrees.

    It is independent of the flux unit and the background. It is the identity if ``center`` is
    outside the image.
    """
    if not (0 <= center[0] <= image.shape[1] - 1 and 0 <= center[1] <= image.shape[0] - 1):
        return Orientation(image.shape)
    left, bottom = (max(math.ceil(coordinate - _WINDOW_RADIUS), 0) for coordinate in center)
    right, top = (int(coordinate + _WINDOW_RADIUS) + 1 for coordinate in center)
    flux = image[bottom:top, left:right].astype(float)
    gradient = compute_flux_gradient(flux, complex(*center) - complex(left, bottom), _WINDOW_RADIUS)
    is_steep = abs(gradient.imag) > abs(gradient.real)
    return Orientation(image.shape, gradient.real < 0, gradient.imag < 0, is_steep)
