"""The line-of-sight velocity of a thin rotating disk, and its derivatives."""

import cmath
import math
from typing import NamedTuple

import numpy as np

__all__ = [
    "AMPLITUDES",
    "CENTER",
    "EAST",
    "ELONGATION",
    "GEOMETRY",
    "LOG_TURNOVER",
    "NORTH",
    "POSITION_ANGLE",
    "SYSTEMIC",
    "RotatingDisk",
]

#: Indices of the parameters: the center's offset, the receding side's position angle in radians,
#: -ln(cos i), the systemic velocity, the log of the turnover radius, and V sin i at each knot.
NORTH, EAST, POSITION_ANGLE, ELONGATION, SYSTEMIC, LOG_TURNOVER = range(6)
CENTER, GEOMETRY, AMPLITUDES = slice(0, 2), slice(0, 5), slice(6, None)
#: The minimum radius in knot spacings, which removes the singularity at the center.
_MIN_RADIUS = 1e-4


class RotatingDisk(NamedTuple):
    """v = v_sys + tanh(r / r_t) A(r) cos(azimuth), where A is linear between equidistant knots.

    The first knot is at r = 0, and A is constant beyond the last. Offsets are north + 1j * east.
    """

    parameters: np.ndarray
    knot_spacing: float

    @property
    def knots(self) -> np.ndarray:
        """The radii of the knots."""
        return self.knot_spacing * np.arange(self.parameters[AMPLITUDES].size)

    @property
    def sin_inclination(self) -> float:
        """The factor that projects velocities in the plane onto the line of sight."""
        return math.sqrt(-math.expm1(-2 * abs(self.parameters[ELONGATION])))

    def deproject_offsets(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the coordinates along the receding major axis and the minor axis, and r."""
        center, angle = complex(*self.parameters[CENTER]), self.parameters[POSITION_ANGLE]
        rotated = (offsets - center) * cmath.exp(-1j * angle)
        major, minor = rotated.real, rotated.imag * math.exp(self.parameters[ELONGATION])
        return major, minor, np.sqrt(major**2 + minor**2 + (_MIN_RADIUS * self.knot_spacing) ** 2)

    def compute_curve(self, radius: np.ndarray) -> np.ndarray:
        """Return V sin i."""
        rise = np.tanh(radius * math.exp(-self.parameters[LOG_TURNOVER]))
        return rise * np.interp(radius, self.knots, self.parameters[AMPLITUDES])

    def compute_velocity(self, offsets: np.ndarray) -> np.ndarray:
        """Return the line-of-sight velocity."""
        major, _, radius = self.deproject_offsets(offsets)
        return self.parameters[SYSTEMIC] + self.compute_curve(radius) * major / radius

    def compute_curve_jacobian(self, radius: np.ndarray) -> np.ndarray:
        """Return the derivative of V sin i by each parameter, along a new first axis."""
        amplitudes = self.parameters[AMPLITUDES]
        scaled = radius * math.exp(-self.parameters[LOG_TURNOVER])
        rise, position = np.tanh(scaled), np.minimum(radius, self.knots[-1]) / self.knot_spacing
        jacobian = np.zeros((self.parameters.size, *radius.shape))
        jacobian[LOG_TURNOVER] = (rise**2 - 1) * scaled * np.interp(radius, self.knots, amplitudes)
        for index, row in enumerate(jacobian[AMPLITUDES]):
            row[...] = rise * np.maximum(1 - abs(position - index), 0)
        return jacobian

    def compute_jacobian(self, offsets: np.ndarray) -> np.ndarray:
        """Return the derivative of the velocity by each parameter, along a new first axis."""
        major, minor, radius = self.deproject_offsets(offsets)
        cosine, step = major / radius, _MIN_RADIUS * self.knot_spacing
        curve = self.compute_curve(radius)
        shear = (self.compute_curve(radius + step) - curve) / step - curve / radius
        by_major, by_minor = curve / radius + shear * cosine**2, shear * cosine * minor / radius
        angle, axis_ratio = self.parameters[POSITION_ANGLE], math.exp(-self.parameters[ELONGATION])
        cos, sin = math.cos(angle), math.sin(angle)
        jacobian = self.compute_curve_jacobian(radius) * cosine
        jacobian[NORTH] = by_minor * sin / axis_ratio - by_major * cos
        jacobian[EAST] = -by_minor * cos / axis_ratio - by_major * sin
        jacobian[POSITION_ANGLE] = by_major * minor * axis_ratio - by_minor * major / axis_ratio
        jacobian[ELONGATION], jacobian[SYSTEMIC] = by_minor * minor, 1
        return jacobian
