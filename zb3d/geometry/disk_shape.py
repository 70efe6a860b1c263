"""Estimates of a disk's projected shape, and their combination."""

import cmath
import math
from typing import NamedTuple, Self

import numpy as np

__all__ = [
    "DiskShape",
    "combine_shapes",
    "compute_ellipse_axes",
    "compute_shape_tension",
    "project_elongation",
]


class DiskShape(NamedTuple):
    """An axis ratio, a position angle in degrees east of north, and an error."""

    axis_ratio: float
    position_angle: float
    #: The standard deviation of each component of `elongation`.
    error: float

    @property
    def elongation(self) -> complex:
        """-ln(axis_ratio) exp(2i position_angle), in which errors are nearly isotropic."""
        return cmath.rect(-math.log(self.axis_ratio), 2 * math.radians(self.position_angle))

    @classmethod
    def from_elongation(cls, elongation: complex, error: float) -> Self:
        """Invert `elongation`."""
        modulus, phase = cmath.polar(elongation)
        return cls(math.exp(-modulus), math.degrees(phase / 2) % 180, error)

    @classmethod
    def from_pixels(cls, elongation: complex, error: float, jacobian: np.ndarray) -> Self:
        """Convert an elongation in pixels; ``jacobian`` maps pixels to (east, north) offsets."""
        major, minor, position_angle = project_elongation(elongation, jacobian)
        return cls(minor / major, position_angle, error)


def compute_ellipse_axes(matrix: np.ndarray) -> tuple[float, float, float]:
    """Return the semi-axes of a transformed unit circle, and the major axis's angle from axis 0."""
    (a, b), (c, d) = matrix.tolist()
    # The matrix is the sum of a scaled rotation and a scaled reflection.
    rotation, rotation_angle = cmath.polar(complex(a + d, c - b) / 2)
    reflection, reflection_angle = cmath.polar(complex(a - d, c + b) / 2)
    angle = (rotation_angle + reflection_angle) / 2 if rotation and reflection else 0.0
    return rotation + reflection, abs(rotation - reflection), angle


def project_elongation(elongation: complex, jacobian: np.ndarray) -> tuple[float, float, float]:
    """Return the semi-axes on the sky, and the position angle in degrees, of an ellipse in pixels.

    Its semi-major axis is one pixel. ``jacobian`` maps pixels to (east, north) offsets.
    """
    major_axis = cmath.rect(1, cmath.phase(elongation) / 2)
    axes = major_axis, 1j * major_axis * math.exp(-abs(elongation))
    rows = [[x * axis.real + y * axis.imag for axis in axes] for x, y in jacobian.tolist()]
    major, minor, angle = compute_ellipse_axes(np.array(rows[::-1]))
    return major, minor, math.degrees(angle) % 180


def compute_shape_tension(first: DiskShape, second: DiskShape) -> float:
    """Return the RMS difference of the two components, in units of the joint error."""
    distance = abs(first.elongation - second.elongation)
    return distance / math.sqrt(2) / math.hypot(first.error, second.error)


def combine_shapes(first: DiskShape, second: DiskShape) -> DiskShape:
    """Return the inverse-variance mean. A tension above 1 multiplies its error."""
    variance = first.error**2 + second.error**2
    weight = first.error**2 / variance
    elongation = (1 - weight) * first.elongation + weight * second.elongation
    error = first.error * second.error / math.sqrt(variance)
    return DiskShape.from_elongation(
        elongation, error * max(compute_shape_tension(first, second), 1)
    )
