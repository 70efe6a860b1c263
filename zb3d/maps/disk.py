"""The geometry of a galaxy's disk."""

import cmath
import math
from typing import Any

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.exceptions import MeasurementError
from zb3d.flags import Flag
from zb3d.formats.tables import geometry
from zb3d.formats.tables.geometry import RowLike
from zb3d.geometry.deprojection import compute_azimuth
from zb3d.geometry.disk_shape import DiskShape, compute_ellipse_axes, project_elongation
from zb3d.geometry.grid import Grid, GridLike, Position, as_grid, radec_to_vector, vector_to_radec
from zb3d.geometry.headers import fk5_to_icrs
from zb3d.geometry.polar import Point
from zb3d.geometry.quantities import Length, to_value
from zb3d.imaging.preprocessing import Band, Geometry, PreprocessingOptions, preprocess_bands
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk_base import BaseDisk, DiskParameters
from zb3d.maps.skymap import MapLike, SkyMap

__all__ = ["Disk"]


class Disk(BaseDisk):
    """An inclined thin circular disk, which converts pixels to deprojected radii and azimuths.

    Parameters
    ----------
    center : `~astropy.coordinates.SkyCoord` or (x, y)
        The centre, on the sky or in zero-based pixels. With a centre in pixels, lengths are
        in pixels too, and "north" is up and "east" is left in the image.
    position_angle : `~astropy.units.Quantity`, optional
        Of the major axis, east of north.
    axis_ratio : float, optional
        Minor over major axis, taken as the cosine of the inclination.
    r50, r90 : `~astropy.units.Quantity`, optional
        The semi-major axes that enclose 50% and 90% of the Petrosian flux.
    bar_radius : `~astropy.units.Quantity`, optional
        Half of the bar's deprojected length, for radii in "Rbar". `zb3d.measure_bar` sets it.
    redshift : float, optional
        Gives lengths in kpc, with Astropy's default cosmology.
    distance : `~astropy.units.Quantity`, optional
        The angular diameter distance, which takes precedence over the redshift.

    Examples
    --------
    >>> import astropy.units as u
    >>> from zb3d import Disk, SkyMap
    >>> disk = Disk((1, 0), position_angle=0 * u.deg, axis_ratio=0.5)
    >>> radius, azimuth = disk.polar(SkyMap([[0, 0, 0], [0, 0, 0]]))
    >>> print(radius[0, 0], azimuth[0, 0])  # one pixel east, on the minor axis
    2.0 pix 90.0 deg
    """

    def __init__(
        self,
        center: Position,
        *,
        position_angle: u.Quantity = 0 * u.deg,
        axis_ratio: float = 1.0,
        r50: Length | None = None,
        r90: Length | None = None,
        bar_radius: Length | None = None,
        redshift: float | None = None,
        distance: u.Quantity | None = None,
    ) -> None:
        on_sky = isinstance(center, SkyCoord)
        if isinstance(center, SkyCoord) and center.isscalar:
            point = (float(center.icrs.ra.deg), float(center.icrs.dec.deg))
        elif not on_sky and np.shape(center) == (2,) and not hasattr(center[0], "unit"):
            point = (float(center[0]), float(center[1]))
        else:
            raise TypeError(f"center must be one SkyCoord or (x, y) in pixels, got {center!r}")
        parameters = DiskParameters(
            on_sky,
            point,
            r50=_convert_radius(r50, "r50", on_sky),
            r90=_convert_radius(r90, "r90", on_sky),
            position_angle=to_value(position_angle, u.deg, "position_angle"),
            axis_ratio=float(axis_ratio),
            bar_radius=_convert_optional(bar_radius, u.arcsec if on_sky else u.pix, "bar_radius"),
            redshift=redshift,
            distance=_convert_optional(distance, u.Mpc, "distance"),
        )
        self._set_parameters(parameters)

    @classmethod
    def from_catalog(cls, row: RowLike, *, origin: str = "catalog") -> Disk:
        """Build a disk from a row of MaNGA's drpall, the NSA, SAMI's catalogues or any table.

        Parameters
        ----------
        row : `~astropy.table.Row`, FITS record, pandas row or mapping
            The generic column names are ``ra``, ``dec``, ``position_angle``, ``axis_ratio`` (or
            ``ellipticity``), ``r50``, ``r90`` and ``redshift``, in any case. Numbers without
            units are degrees and arcsec. With no columns for the shape, the disk is circular. The
            radii of circles, such as ``petro_th90`` and ``remge``, become the semi-major axes of
            ellipses of the same area.
        origin : str, optional
            The label that results record as the source of this geometry.

        Returns
        -------
        disk : `Disk`
            Centred on the sky. A radius or a redshift that the row lacks is None.
        """
        values = geometry.read_row(row)
        axis_ratio = values.get("axis_ratio", 1.0)
        valid_values = {name: value for name, value in values.items() if not math.isnan(value)}
        shape_names = () if axis_ratio == 1 else ("axis_ratio", "position_angle")
        for name in ("ra", "dec", *shape_names):
            if name not in valid_values:
                columns = ", ".join(geometry.COLUMNS[name])
                raise ValueError(f"row has no value for {name}; accepted columns are {columns}")
        point = values["ra"], values["dec"]
        if isinstance(row, dict) and row.get("frame") == "fk5":
            point = vector_to_radec(fk5_to_icrs() @ radec_to_vector(*point))
        parameters = DiskParameters(
            on_sky=True,
            center=point,
            position_angle=valid_values.get("position_angle", 0.0),
            axis_ratio=axis_ratio,
            r50=_get_semi_major_axis(valid_values, "r50", axis_ratio),
            r90=_get_semi_major_axis(valid_values, "r90", axis_ratio),
            redshift=valid_values.get("redshift"),
            origin=origin,
            flags=() if "axis_ratio" in values else (Flag.ASSUMED_CIRCULAR,),
        )
        return cls._from_parameters(parameters)

    @classmethod
    def measure(
        cls,
        image: Cutout | MapLike,
        *,
        center: Position | None = None,
        near: Position | None = None,
        position_angle: u.Quantity | None = None,
        axis_ratio: float | None = None,
        background: float | None = None,
    ) -> Disk:
        """Measure a galaxy's centre, shape and Petrosian radii.

        Foreground stars and neighbours are masked. The shape is a weighted mean of the outermost
        significant isophotes, beyond any bar or lens, corrected for a two-armed spiral. Its error
        grows with their twists and distortions. The radii follow the SDSS (Blanton et al. 2001),
        in ellipses, but their aperture always includes an outer ring. Flips and quarter turns of
        the image leave the disk on the sky unchanged.

        Parameters
        ----------
        image : `zb3d.SkyMap`, `zb3d.Cutout` or array-like
            The galaxy's flux, on a linear scale.
        center : `~astropy.coordinates.SkyCoord` or (x, y), optional
            Fix the centre at this position.
        near : `~astropy.coordinates.SkyCoord` or (x, y), optional
            Search for the galaxy around this position instead of the image's centre.
        position_angle, axis_ratio : optional
            Fix the shape at these values. ``axis_ratio=1`` gives circular radii.
        background : float, optional
            The background level. By default it is measured beyond the galaxy.

        Returns
        -------
        disk : `Disk`
            Its centre and radii are on the sky if the image has a WCS, and in pixels if not.

        Raises
        ------
        zb3d.exceptions.MeasurementError
            If no galaxy is detected.

        Notes
        -----
        The PSF and the disk's thickness are not corrected for. ``flags`` has "truncated" if the
        image cuts the disk within 1.1 R90, and "center_masked" if the centre is the centre of
        symmetry of the flux around a masked nucleus. It has "blended" if a companion cannot be
        masked; the size and shape are then those of the flux that is symmetric about the centre. A
        dominant nuclear point source is subtracted before they are measured.
        """
        skymap = image.band_set[image.fullest_band] if isinstance(image, Cutout) else SkyMap(image)
        grid, elongation = skymap.grid, None
        start = _convert_position(near if center is None else center, grid)
        if axis_ratio is not None or position_angle is not None:
            fixed_shape = _build_fixed_shape(position_angle, axis_ratio)
            elongation = fixed_shape._compute_pixel_elongation(grid, start)
        is_unconstrained = center is None and elongation is None and background is None
        try:
            if isinstance(image, Cutout) and is_unconstrained:
                preprocessing = image.band_set.find_preprocessing(start)
            else:
                options = PreprocessingOptions("image", center is not None, elongation, background)
                preprocessing = preprocess_bands({"image": Band(skymap.filled())}, start, options)
        except MeasurementError as error:
            raise MeasurementError(f"{skymap.metadata.source or 'image'}: {error}") from None
        parameters = _convert_geometry(preprocessing.geometry, grid)
        if elongation is not None:
            parameters = parameters._replace(
                position_angle=fixed_shape._position_angle, axis_ratio=fixed_shape.axis_ratio
            )
        return cls._from_parameters(parameters)

    def _compute_pixel_elongation(self, grid: Grid, pixel: Point) -> complex:
        """Return this disk's elongation in the pixel coordinates of ``grid``, near ``pixel``."""
        jacobian = grid.jacobian_at(*pixel) if np.isfinite(pixel).all() else grid.jacobian
        major, minor, angle = compute_ellipse_axes(np.linalg.inv(self._deprojection @ jacobian))
        # Rounding makes a circle's elongation exactly zero.
        return cmath.rect(round(math.log(major / minor), 9), 2 * angle)

    @classmethod
    def face_on(cls, grid: Grid, pixel: tuple[float, float] | None = None) -> Disk:
        """Return a circular disk without radii, centred on a pixel or on the grid's centre.

        Parameters
        ----------
        grid : ``Grid``
            The pixels, as the ``grid`` of any map or cutout.
        pixel : (x, y), optional
            The centre, in zero-based pixels.

        Returns
        -------
        disk : `Disk`
            Its axis ratio is 1. It is centred on the sky if the grid has a WCS.
        """
        x, y = (float(value) for value in (grid.center_pixel if pixel is None else pixel))
        point = vector_to_radec(grid.pixel_to_vector(x, y)) if grid.has_wcs else (x, y)
        return cls._from_parameters(DiskParameters(grid.has_wcs, point))

    def replace(self, **changes: Any) -> Disk:
        """Return this disk with some of the constructor's arguments changed.

        Parameters
        ----------
        **changes
            Any arguments of `Disk`, such as ``redshift=0.03``.

        Returns
        -------
        disk : `Disk`
            A new disk. This one does not change.
        """
        names = ("center", "position_angle", "axis_ratio", "r50", "r90", "bar_radius", "redshift")
        current = self._parameters
        arguments = {name: getattr(self, name) for name in names}
        arguments["distance"] = None if current.distance is None else current.distance * u.Mpc
        flags, elongation_error = current.flags, current.elongation_error
        if "axis_ratio" in changes:
            flags = tuple(flag for flag in flags if flag != Flag.ASSUMED_CIRCULAR)
            elongation_error = 0.0
        keeps_geometry = changes.keys() <= {"redshift", "distance", "bar_radius"}
        parameters = Disk(**(arguments | changes))._parameters._replace(
            origin=current.origin if keeps_geometry or current.origin == "given" else "mixed",
            flags=flags,
            elongation_error=elongation_error,
            image_shape=None if "center" in changes else current.image_shape,
        )
        return Disk._from_parameters(parameters)

    def _get_shape(self) -> DiskShape:
        return DiskShape(self.axis_ratio, self._position_angle, self._parameters.elongation_error)

    def _replace_shape(self, shape: DiskShape, origin: str, *new_flags: Flag) -> Disk:
        """Return this disk with an estimated shape. Unlike `replace`, this keeps its error.

        Measured radii are scaled to keep their ellipses' areas, and so the flux that they enclose.
        """
        r50, r90 = self._parameters.r50, self._parameters.r90
        if self._parameters.origin == "measured" and r50 and r90:
            r50, r90 = (r * math.sqrt(self.axis_ratio / shape.axis_ratio) for r in (r50, r90))
        flags = [flag for flag in self._parameters.flags if flag != Flag.ASSUMED_CIRCULAR]
        parameters = self._parameters._replace(
            axis_ratio=shape.axis_ratio,
            position_angle=shape.position_angle,
            elongation_error=shape.error,
            r50=r50,
            r90=r90,
            origin=origin,
            flags=tuple(dict.fromkeys([*flags, *new_flags])),
        )
        return self._from_parameters(parameters)

    def variants(self) -> list[Disk]:
        """Return two disks whose shapes are perturbed by one sigma, or none if it has no error.

        Returns
        -------
        disks : list of `Disk`
            The two perturbations are independent. Repeating a measurement with each propagates
            the shape's error.
        """
        if not (error := self._parameters.elongation_error):
            return []
        elongation = cmath.rect(-math.log(self.axis_ratio), 2 * math.radians(self._position_angle))
        disks: list[Disk] = []
        for step in (error, 1j * error):
            modulus, phase = cmath.polar(elongation + step)
            ratio, angle = math.exp(-modulus), math.degrees(phase / 2)
            parameters = self._parameters._replace(
                axis_ratio=ratio, position_angle=angle, elongation_error=0.0
            )
            disks.append(self._from_parameters(parameters))
        return disks

    def polar(self, target: GridLike) -> tuple[u.Quantity, u.Quantity]:
        """Return the deprojected radius and azimuth of every pixel of a grid.

        Azimuth runs from 0 to 360 degrees in the plane of the disk. It starts on the major
        axis at the position angle and increases from north towards east, as in MaNGA's SPX_ELLCOO.

        Parameters
        ----------
        target : zb3d object, path, HDU, header, NDData, Marvin object or (WCS, shape)
            The grid.

        Returns
        -------
        radius, azimuth : `~astropy.units.Quantity`
            Arrays of the grid's shape. The radius is in arcsec (or pixels), the azimuth in degrees.
        """
        major, minor = self.to_plane(as_grid(target), dtype=float)
        return np.hypot(major, minor) << self.unit, compute_azimuth(major, minor) << u.deg

    def contains(self, target: GridLike) -> np.ndarray:
        """Return the pixels of a grid that lie within the disk's `edge`.

        Parameters
        ----------
        target : zb3d object, path, HDU, header, NDData, Marvin object or (WCS, shape)
            The grid.

        Returns
        -------
        inside : `~numpy.ndarray`
            Booleans of the grid's shape: true where the deprojected radius is at most `edge`.
        """
        if math.isinf(self.edge):
            raise ValueError("Disk.contains requires r90 or r50, but both are None")
        return np.hypot(*self.to_plane(as_grid(target))) <= self.edge


def _convert_optional(value: Length | None, unit: u.UnitBase, name: str) -> float | None:
    return None if value is None else to_value(value, unit, name)


def _convert_radius(radius: Length | None, name: str, on_sky: bool) -> float | None:
    """Return a radius in arcsec, or in pixels if it is not ``on_sky``. NaN becomes None."""
    if radius is None:
        return None
    if not on_sky and getattr(radius, "unit", u.pix) != u.pix:
        raise TypeError(f"{name} must be in pixels unless center is a SkyCoord, got {radius}")
    value = to_value(radius, u.arcsec, name) if on_sky else float(u.Quantity(radius, u.pix).value)
    return None if math.isnan(value) else value


def _convert_position(position: Position | None, grid: Grid) -> Point:
    """Return a position in the pixels of ``grid``, by default its center."""
    if position is None:
        return grid.center_pixel
    if isinstance(position, SkyCoord):
        icrs = position.icrs
        position = grid.vector_to_pixel(radec_to_vector(icrs.ra.deg, icrs.dec.deg))
    return float(position[0]), float(position[1])


def _convert_geometry(measured: Geometry, grid: Grid) -> DiskParameters:
    """Convert a geometry from the pixels of ``grid`` to the sky, if the grid has a WCS."""
    center = measured.center
    major, minor, position_angle = project_elongation(
        measured.ellipse.elongation, grid.jacobian_at(*center)
    )
    return DiskParameters(
        on_sky=grid.has_wcs,
        center=vector_to_radec(grid.pixel_to_vector(*center)) if grid.has_wcs else center,
        position_angle=position_angle,
        axis_ratio=minor / major,
        r50=measured.r50 * major,
        r90=measured.r90 * major,
        origin="measured",
        flags=measured.flags,
        elongation_error=measured.ellipse.error,
        image_shape=None if grid.has_wcs else grid.shape,
    )


def _build_fixed_shape(position_angle: u.Quantity | None, axis_ratio: float | None) -> Disk:
    """Return a disk at the origin with a user-supplied shape. A circle needs no position angle."""
    if position_angle is None and axis_ratio == 1:
        return Disk((0, 0))
    if position_angle is None or axis_ratio is None:
        raise ValueError(
            "position_angle and axis_ratio must be passed together, "
            f"got {position_angle} and {axis_ratio}"
        )
    return Disk((0, 0), position_angle=position_angle, axis_ratio=axis_ratio)


def _get_semi_major_axis(values: dict[str, float], name: str, axis_ratio: float) -> float | None:
    """Return a catalogue's radius ``name``, or convert its circular radius at equal area."""
    if name in values or f"circular_{name}" not in values or axis_ratio <= 0:
        return values.get(name)
    return values[f"circular_{name}"] / math.sqrt(axis_ratio)
