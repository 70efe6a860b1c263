"""The parameters of a disk, and the quantities that follow from them."""

import math
from typing import Any, NamedTuple, Self

from astropy import units as u
from astropy.coordinates import SkyCoord
lazy from astropy.cosmology import default_cosmology

from zb3d.flags import Flag
from zb3d.formats.fits.units import UnitLike
from zb3d.geometry.deprojection import DiskPlane
from zb3d.geometry.polar import Point
from zb3d.geometry.quantities import attach_unit

__all__ = ["MAX_INCLINATION", "BaseDisk", "DiskParameters"]

#: Beyond this inclination, in degrees, a disk's thickness makes deprojection unreliable.
MAX_INCLINATION = 60.0
#: A larger redshift is probably a velocity in km/s.
_MAX_REDSHIFT = 5
#: The edge of a disk without an R90, in units of R50: about the R90 of an exponential profile.
_EDGE_PER_R50 = 2.5


class DiskParameters(NamedTuple):
    """The state of a `Disk` without units: degrees, arcsec (or pixels) and Mpc."""

    on_sky: bool
    center: Point
    position_angle: float = 0.0
    axis_ratio: float = 1.0
    r50: float | None = None
    r90: float | None = None
    bar_radius: float | None = None
    redshift: float | None = None
    distance: float | None = None
    origin: str = "given"
    #: All but `Flag.INCLINED`, which follows from the axis ratio.
    flags: tuple[Flag, ...] = ()
    #: The error of each component of the elongation that `zb3d.geometry.polar` defines.
    elongation_error: float = 0.0
    #: The shape of the image without a WCS on which the disk was measured.
    image_shape: tuple[int, int] | None = None

    def check_ranges(self) -> None:
        center, angle = self.center, self.position_angle
        if not math.isfinite(sum(center) + angle):
            raise ValueError(f"center and position_angle must be finite, got {center} and {angle}")
        if self.on_sky and abs(center[1]) > 90:
            raise ValueError(f"dec must be from -90 to 90 degrees, got {center[1]}")
        if not 0 < self.axis_ratio <= 1:
            raise ValueError(f"axis_ratio (minor/major) must be in (0, 1], got {self.axis_ratio}")
        for name in ("r50", "r90", "bar_radius"):
            if (radius := getattr(self, name)) is not None and not 0 < radius < math.inf:
                raise ValueError(f"{name} must be positive and finite, got {radius}")
        if self.r50 and self.r90 and self.r50 >= self.r90:
            raise ValueError(f"r50 must be less than r90, got {self.r50} and {self.r90}")
        if self.redshift is not None and not 0 < self.redshift < _MAX_REDSHIFT:
            raise ValueError(
                f"redshift must be in (0, {_MAX_REDSHIFT}) and not a velocity, got {self.redshift}"
            )


class BaseDisk(DiskPlane):
    """The base class of `zb3d.Disk`, which adds construction, measurement and pixel coordinates."""

    def _set_parameters(self, parameters: DiskParameters) -> None:
        parameters.check_ranges()
        self._parameters = parameters
        self.on_sky, self.axis_ratio = parameters.on_sky, parameters.axis_ratio
        self._center_coordinates, self._position_angle = (
            parameters.center,
            parameters.position_angle,
        )
        self._reference_shape = parameters.image_shape

    @classmethod
    def _from_parameters(cls, parameters: DiskParameters) -> Self:
        """Construct a disk without a `~astropy.coordinates.SkyCoord`, which is slow to create."""
        disk = cls.__new__(cls)
        disk._set_parameters(parameters)
        return disk

    @property
    def flags(self) -> tuple[str, ...]:
        """Flags such as "inclined", "assumed_circular", "truncated" and "blended"."""
        flags = self._parameters.flags
        if self.axis_ratio < math.cos(math.radians(MAX_INCLINATION)) - 1e-9:
            flags = (Flag.INCLINED, *flags)
        return tuple(map(str, flags))

    @property
    def unit(self) -> u.UnitBase:
        """The unit of lengths: arcsec, or pixels."""
        return u.arcsec if self.on_sky else u.pix

    @property
    def center(self) -> Any:
        """The centre, as an ICRS `~astropy.coordinates.SkyCoord` or as (x, y)."""
        return (
            SkyCoord(*self._center_coordinates, unit=u.deg)
            if self.on_sky
            else self._center_coordinates
        )

    @property
    def position_angle(self) -> u.Quantity:
        """The angle of the major axis, east of north."""
        return attach_unit(self._position_angle, u.deg)

    @property
    def axis_ratio_error(self) -> float:
        """The error of a measured axis ratio, and zero for a user-supplied one."""
        return self.axis_ratio * self._parameters.elongation_error

    @property
    def position_angle_error(self) -> u.Quantity:
        """The error of a measured position angle, and zero for a user-supplied one."""
        return self._compute_position_angle_error() * u.deg

    def _compute_position_angle_error(self) -> float:
        angle = math.atan2(self._parameters.elongation_error, -math.log(self.axis_ratio))
        return math.degrees(angle) / 2

    @property
    def inclination(self) -> u.Quantity:
        """The inclination of a thin disk with this axis ratio."""
        return math.degrees(math.acos(self.axis_ratio)) * u.deg

    @property
    def r50(self) -> u.Quantity | None:
        """The half-light semi-major axis."""
        return self._attach_unit(self._parameters.r50)

    @property
    def r90(self) -> u.Quantity | None:
        """The semi-major axis that encloses 90% of the flux."""
        return self._attach_unit(self._parameters.r90)

    @property
    def bar_radius(self) -> u.Quantity | None:
        """Half of the bar's deprojected length, or None."""
        return self._attach_unit(self._parameters.bar_radius)

    def _attach_unit(self, length: float | None) -> u.Quantity | None:
        return None if length is None else attach_unit(length, self.unit)

    @property
    def redshift(self) -> float | None:
        """The redshift, or None."""
        return self._parameters.redshift

    @property
    def distance(self) -> u.Quantity | None:
        """The angular diameter distance: user-supplied, or else from the redshift, or else None."""
        if self._parameters.distance is not None:
            return self._parameters.distance * u.Mpc
        if self.redshift is None:
            return None
        return default_cosmology.get().angular_diameter_distance(self.redshift)

    @property
    def edge(self) -> float:
        """The disk's outer radius in `unit`: R90, or else 2.5 R50, or else infinity."""
        return self._parameters.r90 or _EDGE_PER_R50 * (self._parameters.r50 or math.inf)

    def length_of(self, unit: UnitLike) -> float:
        """Return one "R50", "R90", "Rbar", angle or physical length, in arcsec (or pixels).

        Parameters
        ----------
        unit : unit-like, "R50", "R90" or "Rbar"
            The unit to convert. A physical length, such as "kpc", needs a redshift or a distance.

        Returns
        -------
        length : float
            Multiply a radius in that unit by this to get it in arcsec (or pixels).
        """
        name = unit.lower() if isinstance(unit, str) else None
        if name == "rbar":
            if self._parameters.bar_radius is None:
                raise ValueError("radii in Rbar require bar_radius; use the `disk` of measure_bar")
            return self._parameters.bar_radius
        if name in ("r50", "r90"):
            if (radius := getattr(self._parameters, name)) is None:
                raise ValueError(f"radii in {unit} require {name}; pass it, or use Disk.measure")
            return radius
        if unit is self.unit:
            return 1.0
        unit = u.Unit(unit, parse_strict="silent")
        if isinstance(unit, u.UnrecognizedUnit):
            raise ValueError(
                f"unit must be 'R50', 'R90', 'Rbar', an angle or a length, got '{unit}'"
            )
        if unit.is_equivalent(u.kpc) and self.on_sky:
            if (distance := self.distance) is None:
                raise ValueError(f"radii in {unit} need a redshift or a distance; give `redshift`")
            return float((unit / distance).to_value(u.arcsec, u.dimensionless_angles()))
        if not unit.is_equivalent(self.unit):
            raise ValueError(f"unit must be convertible to the disk's {self.unit}, got '{unit}'")
        return float(unit.to(self.unit))

    def describe(self) -> dict[str, Any]:
        """Return the geometry as unitless numbers, in degrees and arcsec (or pixels).

        Returns
        -------
        geometry : dict
            ``ra`` and ``dec`` (or ``x`` and ``y``), ``position_angle``, ``axis_ratio`` and
            ``origin``. The two ``_error`` values, ``r50``, ``r90``, ``redshift``,
            ``bar_radius`` and ``distance_mpc`` are included where available.
        """
        parameters, axis_names = self._parameters, ("ra", "dec") if self.on_sky else ("x", "y")
        values: dict[str, Any] = dict(zip(axis_names, self._center_coordinates, strict=True))
        values |= {"position_angle": self._position_angle, "axis_ratio": self.axis_ratio}
        if parameters.elongation_error:
            values["position_angle_error"] = self._compute_position_angle_error()
            values["axis_ratio_error"] = self.axis_ratio_error
        optional = {
            key: getattr(parameters, key) for key in ("r50", "r90", "redshift", "bar_radius")
        }
        for name, value in (optional | {"distance_mpc": parameters.distance}).items():
            if value is not None and not math.isnan(value):
                values[name] = float(value)
        return values | {"origin": parameters.origin}

    def __repr__(self) -> str:
        fields = (
            f"{name}={value}" if isinstance(value, str) else f"{name}={value:.7g}"
            for name, value in self.describe().items()
            if not name.endswith("_error")
        )
        return f"<Disk {', '.join(fields)}>"
