"""The comparison and combination of a disk's kinematic and photometric orientations."""

import math
from typing import NamedTuple

from zb3d.analysis.kinematics.model import ELONGATION, POSITION_ANGLE
from zb3d.analysis.kinematics.solver import ELONGATION_RANGE, Solution
from zb3d.geometry.disk_shape import DiskShape
from zb3d.maps.disk import Disk

__all__ = [
    "Estimate",
    "Orientation",
    "choose_elongation",
    "combine_angles",
    "compute_misalignment",
    "is_misaligned",
]

#: The error of -ln(axis ratio) for a disk that has none, as from a catalog. Disks' intrinsic
#: ellipticities are about 0.1 in the light (Ryden 2004).
_DEFAULT_PHOTOMETRIC_ERROR = 0.1
#: The floor of a kinematic shape's error: the ellipticity of orbits, which mimics inclination.
#: Potentials are elongated by about 0.045 (Schoenmakers 1999), or 0.03 in each component.
_ORBIT_ELLIPTICITY = 0.03
#: A field constrains the inclination if its error is under this, in degrees,
_MAX_INCLINATION_ERROR = 10.0
#: and is under this many times the photometric error.
_MAX_ERROR_RATIO = 2.0
#: A field is misaligned beyond the conventional 30 degrees, if that is this many sigmas.
_MISALIGNMENT_ANGLE, _MISALIGNMENT_SIGMAS = math.radians(30), 3.0
#: It is also misaligned if the inclinations differ by this many sigmas, beyond heavy-tailed errors.
_MAX_ELONGATION_TENSION = 5.0


class Estimate(NamedTuple):
    """A value and its standard deviation."""

    value: float
    error: float

    def combine(self, other: Estimate) -> Estimate:
        """Return the inverse-variance mean. A tension above 1 multiplies its error."""
        if math.isinf(other.error):
            return self
        difference, joint_error = other.value - self.value, math.hypot(self.error, other.error)
        error = self.error * other.error / joint_error * max(abs(difference) / joint_error, 1)
        return Estimate(self.value + difference * (self.error / joint_error) ** 2, error)


class Orientation(NamedTuple):
    """A position angle in radians and -ln(cos i), with separate errors, unlike a `DiskShape`."""

    angle: Estimate
    elongation: Estimate

    @classmethod
    def from_disk(cls, disk: Disk) -> Orientation:
        """Return a photometric orientation. A circle without an error is an unknown one."""
        axis_ratio, position_angle, error = disk._get_shape()
        elongation = abs(math.log(axis_ratio))
        error = error or (_DEFAULT_PHOTOMETRIC_ERROR if elongation else math.inf)
        angle_error = error / (2 * elongation) if elongation else math.inf
        return cls(Estimate(math.radians(position_angle), angle_error), Estimate(elongation, error))

    @classmethod
    def from_solution(cls, solution: Solution) -> Orientation:
        """Return the orientation of a fit, with the receding side's position angle."""
        angle, elongation = (
            Estimate(float(solution.model.parameters[i]), math.sqrt(solution.covariance[i, i]))
            for i in (POSITION_ANGLE, ELONGATION)
        )
        return cls(angle, elongation)

    def compute_inclination(self) -> Estimate:
        """Return the inclination in degrees. Its error is half of the one-sigma interval."""
        value, error = self.elongation
        lower, center, upper = (
            math.degrees(math.acos(math.exp(-max(value + step, 0)))) for step in (-error, 0, error)
        )
        return Estimate(center, (upper - lower) / 2)

    def to_shape(self) -> DiskShape:
        """Return the projected shape, with the larger of the two errors."""
        value, error = self.elongation
        error = max(error, 2 * value * self.angle.error)
        return DiskShape(math.exp(-value), math.degrees(self.angle.value) % 180, error)


def compute_misalignment(kinematic: Orientation, photometric: Orientation) -> float:
    """Return the kinematic minus the photometric position angle, from -pi/2 to pi/2."""
    return math.remainder(kinematic.angle.value - photometric.angle.value, math.pi)


def _measure_elongation(kinematic: Orientation) -> Estimate | None:
    """Return the elongation with its error floor, or None if the field does not constrain it."""
    value, error = kinematic.elongation
    is_inside_limits = ELONGATION_RANGE[0] + error < value < ELONGATION_RANGE[1] - error
    if not is_inside_limits or kinematic.compute_inclination().error > _MAX_INCLINATION_ERROR:
        return None
    return Estimate(value, math.hypot(error, _ORBIT_ELLIPTICITY))


def is_misaligned(kinematic: Orientation, photometric: Orientation) -> bool:
    """Return whether the two major axes, or the two inclinations, are incompatible."""
    error = math.hypot(kinematic.angle.error, photometric.angle.error)
    threshold = max(_MISALIGNMENT_ANGLE, _MISALIGNMENT_SIGMAS * error)
    if abs(compute_misalignment(kinematic, photometric)) > threshold:
        return True
    if (estimate := _measure_elongation(kinematic)) is None:
        return False
    value, error = photometric.elongation
    return abs(estimate.value - value) > _MAX_ELONGATION_TENSION * math.hypot(estimate.error, error)


def choose_elongation(kinematic: Orientation, photometric: Orientation) -> Estimate | None:
    """Return the combined elongation, or None if the velocity field does not constrain it."""
    estimate = _measure_elongation(kinematic)
    if estimate is None or is_misaligned(kinematic, photometric):  # These are different disks.
        return estimate
    if kinematic.elongation.error > _MAX_ERROR_RATIO * photometric.elongation.error:
        return None
    return estimate.combine(photometric.elongation)


def combine_angles(kinematic: Orientation, photometric: Orientation) -> Estimate:
    """Return the combined position angle of the receding side."""
    angle, error = kinematic.angle
    # Elliptical orbits rotate the kinematic axis by about half of their ellipticity.
    estimate = Estimate(angle, math.hypot(error, _ORBIT_ELLIPTICITY / 2))
    aligned = angle - compute_misalignment(kinematic, photometric)
    return estimate.combine(Estimate(aligned, photometric.angle.error))
