"""Pixel grids on the sky.

In the gnomonic (TAN) projection, homogeneous pixel coordinates map linearly to directions,
so a TAN grid is one 3x3 matrix, and two of them are related by a product of matrices. Nearly
all survey data are TAN. Other grids go through `astropy.wcs`.
"""

import math
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.nddata import NDData
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame

from zb3d.exceptions import NoWCSError
from zb3d.formats.fits.file import Cards, FitsFile
from zb3d.formats.fits.physical import crop_physical_cards, read_physical_cards
from zb3d.formats.surveys import marvin
from zb3d.geometry.headers import (
    build_celestial_wcs,
    build_projection_matrix,
    build_tan_matrix,
    build_tangent_basis,
    extract_wcs_cards,
)
from zb3d.kernels import gnomonic

__all__ = [
    "ARCSEC",
    "Grid",
    "GridLike",
    "OnGrid",
    "Position",
    "WCSLike",
    "Window",
    "as_grid",
    "radec_to_vector",
    "vector_to_radec",
]

type WCSLike = WCS | fits.Header | Grid | Mapping[str, Any]
#: Any object that has a shape and a WCS.
type GridLike = OnGrid | Grid | WCS | fits.Header | NDData | tuple[WCS, tuple[int, int]]
#: A position on the sky, or (x, y) in pixels.
type Position = SkyCoord | tuple[float, float]
#: The rows and columns of a rectangular subset of a grid.
type Window = tuple[slice, slice]

#: One arcsecond in radians.
ARCSEC = math.pi / 648000
#: Grids that agree to this many pixels everywhere are treated as identical.
TOLERANCE = 0.002
#: The error in pixels up to which a matrix replaces a WCS; small, so that errors can accumulate.
_MATRIX_TOLERANCE = TOLERANCE / 20
#: Control points per axis, at which a transformation is fitted or verified.
_LATTICE_SIZE = 5


def radec_to_vector(ra: float, dec: float) -> np.ndarray:
    """Return the unit vector towards a position in degrees."""
    return build_tangent_basis(ra, dec)[:, 2]


def vector_to_radec(vector: np.ndarray) -> tuple[float, float]:
    """Return the right ascension and declination of a vector, in degrees."""
    x, y, z = np.asarray(vector).tolist()
    return math.degrees(math.atan2(y, x)) % 360, math.degrees(math.atan2(z, math.hypot(x, y)))


class Grid:
    """The shape of an image, and its celestial coordinates if it has any.

    ``wcs`` is a WCS, a header or None. A TAN header is converted to a WCS lazily.
    """

    _has_generated_cards = False
    #: The header's LTV and LTM cards, which define IRAF's and DS9's physical coordinates.
    physical_cards: Mapping[str, float] = frozendict()

    def __init__(self, shape: tuple[int, ...], wcs: Any = None) -> None:
        self.shape: tuple[int, int] = (int(shape[-2]), int(shape[-1]))
        self._source: Any = None
        #: Maps (x, y, 1) to an ICRS direction. None unless the grid is undistorted TAN.
        self.matrix: np.ndarray | None = None
        if wcs is not None and isinstance(wcs, Cards | fits.Header | dict):
            self.physical_cards = read_physical_cards(wcs)
            try:
                self.matrix = build_tan_matrix(wcs)
            except TypeError as error:
                raise ValueError(f"the numeric cards of wcs must be numbers ({error})") from None
            if self.matrix is not None:
                self._source = wcs if isinstance(wcs, Cards) else wcs.copy()
                return
            wcs = build_celestial_wcs(wcs)
        if wcs is None:
            return
        if not isinstance(wcs, WCS):
            raise TypeError(f"wcs must be an astropy WCS or a header, got {type(wcs).__name__}")
        if wcs.has_celestial:
            self._source = wcs.deepcopy() if wcs.naxis == 2 else wcs.celestial
            self._try_tan_matrix()

    def _try_tan_matrix(self) -> None:
        """Set `matrix` if it reproduces the WCS, which may have distortions that no card shows."""
        if (matrix := build_tan_matrix(extract_wcs_cards(self._source))) is not None:
            points = self._build_control_points(self.full_window)
            x, y, depth = np.linalg.solve(matrix, self.pixel_to_vector(*points))
            if np.abs(np.array([x, y]) / depth - points).max() < _MATRIX_TOLERANCE:
                self.matrix = matrix
                del self.wcs

    @classmethod
    def north_up(cls, ra: float, dec: float, scale: float, shape: tuple[int, int]) -> Grid:
        """Return a TAN grid centered on an ICRS position, with pixels of ``scale`` arcsec."""
        return cls.from_jacobian((ra, dec), np.diag([-scale, scale]), shape)

    @classmethod
    def from_jacobian(
        cls, center: tuple[float, float], jacobian: np.ndarray, shape: tuple[int, int]
    ) -> Grid:
        """Return the TAN grid that has this `center` and `jacobian`."""
        (cd1_1, cd1_2), (cd2_1, cd2_2) = steps = (jacobian / 3600).tolist()
        cards = {"CTYPE1": "RA---TAN", "CRVAL1": center[0], "CRPIX1": (shape[1] + 1) / 2}
        cards |= {"CTYPE2": "DEC--TAN", "CRVAL2": center[1], "CRPIX2": (shape[0] + 1) / 2}
        cards |= {"CD1_1": cd1_1, "CD1_2": cd1_2, "CD2_1": cd2_1, "CD2_2": cd2_2}
        cards |= {"LONPOLE": 180, "RADESYS": "ICRS", "CUNIT1": "deg", "CUNIT2": "deg"}
        grid = cls(shape)
        grid._source, grid._has_generated_cards = cards, True
        grid.matrix = build_projection_matrix(center, steps, grid.center_pixel)
        return grid

    def __getstate__(self) -> dict[str, Any]:
        names = "shape", "_source", "matrix", "physical_cards"
        return {name: getattr(self, name) for name in names}

    @property
    def has_wcs(self) -> bool:
        """Whether the grid has celestial coordinates."""
        return self._source is not None

    @cached_property
    def wcs(self) -> WCS | None:
        """The two-axis celestial WCS."""
        if (source := self._source) is None:
            return None
        source = source if isinstance(source, WCS) else build_celestial_wcs(source)
        source.array_shape = self.shape
        return source

    def require_wcs(self, subject: str) -> None:
        """Raise a `NoWCSError` that names ``subject`` if the grid has no WCS."""
        if not self.has_wcs:
            raise NoWCSError(f"{subject} has no celestial WCS, which this operation requires")

    def to_cards(self) -> dict[str, Any]:
        """Return the cards that describe the WCS, and no others."""
        return dict(self._source if self._has_generated_cards else self.to_header())

    def to_header(self) -> fits.Header:
        """Return the WCS cards as a header."""
        return fits.Header() if self.wcs is None else self.wcs.to_header(relax=True)

    @property
    def center_pixel(self) -> tuple[float, float]:
        """The (x, y) of the image's center."""
        return (self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2

    @property
    def full_window(self) -> Window:
        """All rows and columns."""
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @property
    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of the four outer corners."""
        right, top = self.shape[1] - 0.5, self.shape[0] - 0.5
        return np.array([-0.5, right, right, -0.5]), np.array([-0.5, -0.5, top, top])

    def pixel_to_vector(self, x: Any, y: Any) -> np.ndarray:
        """Return unnormalized ICRS vectors along the first axis. x and y have the same shape."""
        if self.matrix is not None:
            return gnomonic.project_pixels(self.matrix, x, y)
        return np.tensordot(self._native_to_icrs, self._pixel_to_native_vector(x, y), 1)

    def _pixel_to_native_vector(self, x: Any, y: Any) -> np.ndarray:
        """Return unit vectors in the native frame of the WCS, such as Galactic."""
        self.require_wcs("the image")
        assert self.wcs is not None
        angles = np.radians(self.wcs.pixel_to_world_values(*np.broadcast_arrays(x, y)))
        lon, lat = angles[self.wcs.wcs.lng], angles[self.wcs.wcs.lat]
        return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    @cached_property
    def _native_to_icrs(self) -> np.ndarray:
        """The matrix from the native frame to the ICRS. For FK4 it is valid only near the image."""
        center = self._pixel_to_native_vector(*self.center_pixel)
        if (frame := wcs_to_celestial_frame(self.wcs)).name == "icrs":
            return np.eye(3)
        # Transform the center and two directions a milliradian from it.
        offsets = [[0, 1e-3, 0], [0, 0, 1e-3], [1, 1, 1]]
        native = build_tangent_basis(*vector_to_radec(center)) @ offsets
        native /= np.linalg.norm(native, axis=0)
        longitude, latitude = np.transpose([vector_to_radec(vector) for vector in native.T])
        icrs = SkyCoord(longitude, latitude, unit=u.deg, frame=frame).icrs
        return np.asarray(icrs.cartesian.xyz) @ np.linalg.inv(native)

    def _build_control_points(self, window: Window) -> np.ndarray:
        """Return the x and y of a regular lattice that spans ``window``."""
        y, x = (np.linspace(span.start - 0.5, span.stop - 0.5, _LATTICE_SIZE) for span in window)
        return np.reshape(np.meshgrid(x, y), (2, -1))

    @cached_property
    def _inverse_matrix(self) -> np.ndarray:
        assert self.matrix is not None
        return gnomonic.invert_projection(self.matrix)

    def vector_to_pixel(self, vectors: np.ndarray) -> tuple[Any, Any]:
        """Return the x and y of ICRS vectors, which are NaN in the opposite hemisphere."""
        if self.matrix is not None:
            return gnomonic.project_vectors(self._inverse_matrix, vectors)
        x, y, z = np.tensordot(np.linalg.inv(self._native_to_icrs), vectors, 1)
        assert self.wcs is not None
        world = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        world = world[:: 1 if self.wcs.wcs.lng == 0 else -1].reshape(2, -1).T
        with np.errstate(all="ignore"):
            if self.wcs.has_distortion:
                pixels = self.wcs.all_world2pix(world, 0, tolerance=1e-5, quiet=True)
            else:
                pixels = self.wcs.wcs_world2pix(world, 0)
        x, y = pixels.T.reshape(2, *np.shape(x))
        return x, y

    def transfer_point(self, x: float, y: float, target: Grid) -> tuple[float, float]:
        """Return one pixel's x and y on ``target``, which are NaN in the opposite hemisphere."""
        if self.matrix is not None and target.matrix is not None:
            return gnomonic.transfer_point(self.matrix, target._inverse_matrix, x, y)
        x, y = target.vector_to_pixel(self.pixel_to_vector(x, y))
        return float(x), float(y)

    def fit_affine(self, target: Grid, window: Window | None) -> tuple[np.ndarray, float]:
        """Return the least-squares 2x3 matrix from a window to ``target``, and its max residual.

        The residual is in pixels of the coarser grid, and may be NaN.
        """
        points = self._build_control_points(window or self.full_window)
        transformed = np.array(target.vector_to_pixel(self.pixel_to_vector(*points)))
        design = np.vstack([points, np.ones(points.shape[1])])
        affine = transformed @ np.linalg.pinv(design)
        max_residual = np.abs(affine @ design - transformed).max()
        return affine, max_residual / max(np.abs(affine[:, :2]).max(), 1)

    def affine_to(self, target: Grid) -> np.ndarray | None:
        """Return the 2x3 matrix to ``target``'s pixels, or None if it errs by over `TOLERANCE`."""
        if not (self.has_wcs and target.has_wcs):
            return None
        if self.matrix is None or target.matrix is None:
            affine, error = self.fit_affine(target, None)
        else:
            inverse, (x, y) = target._inverse_matrix, self.center_pixel
            affine, error = gnomonic.linearize_projections(self.matrix, inverse, x, y)
        return affine if error < TOLERANCE else None

    @cached_property
    def center(self) -> tuple[float, float]:
        """The ICRS position of the image's center, in degrees."""
        return vector_to_radec(self.pixel_to_vector(*self.center_pixel))

    @cached_property
    def jacobian(self) -> np.ndarray:
        """Arcsec east and north (rows) per pixel in x and y (columns), at the center.

        Without a WCS the unit is the pixel, and north is up and east is left.
        """
        return self.jacobian_at(*self.center_pixel)

    def jacobian_at(self, x: float, y: float) -> np.ndarray:
        """Return `jacobian` at any pixel."""
        if not self.has_wcs:
            return np.array([[-1.0, 0], [0, 1]])
        if self.matrix is not None:
            return gnomonic.compute_jacobian_at(self.matrix, x, y) / ARCSEC
        points = self.pixel_to_vector(np.array([x, x + 1, x]), np.array([y, y, y + 1]))
        return gnomonic.compute_jacobian(points) / ARCSEC

    def build_local_grid(
        self, pixel: tuple[float, float], steps: Any, shape: tuple[int, int]
    ) -> Grid:
        """Return a TAN grid centered on ``pixel``, with this pixel scale times ``steps``."""
        if not self.has_wcs:
            return Grid(shape)
        return Grid.from_jacobian(
            vector_to_radec(self.pixel_to_vector(*pixel)), self.jacobian_at(*pixel) * steps, shape
        )

    def crop(self, window: Window) -> Grid:
        """Return the grid of the rows and columns in ``window``."""
        rows, columns = (range(size)[span] for size, span in zip(self.shape, window, strict=True))
        shape, steps = (len(rows), len(columns)), np.array([columns.step, rows.step])
        if not all(shape):
            raise ValueError(f"the slice must select a pixel of shape {self.shape}, got {window}")
        if self.wcs is not None and self.wcs.has_distortion and (steps != 1).any():
            raise ValueError(f"slice steps must be 1 for a distorted WCS, got {window}")
        grid = Grid(shape, self._crop_wcs(rows, columns))
        grid.physical_cards = crop_physical_cards(self.physical_cards, rows, columns)
        return grid

    def _crop_wcs(self, rows: range, columns: range) -> WCS | None:
        if self.wcs is None:
            return None
        if ((steps := np.array([columns.step, rows.step])) == 1).all():
            return self.wcs[rows.start : rows.stop, columns.start : columns.stop]
        wcs = self.wcs.deepcopy()
        wcs.wcs.crpix = (wcs.wcs.crpix - 1 - (columns.start, rows.start)) / steps + 1
        if wcs.wcs.has_cd() and not wcs.wcs.has_pc():
            wcs.wcs.cd = wcs.wcs.cd * steps
        else:
            wcs.wcs.pc = wcs.wcs.get_pc() * steps
        return wcs

    @cached_property
    def scale(self) -> float:
        """The square root of the pixel area, in arcsec (1 without a WCS)."""
        (east_x, east_y), (north_x, north_y) = self.jacobian.tolist()
        return math.sqrt(abs(east_x * north_y - east_y * north_x))

    def is_equivalent(self, other: Grid) -> bool:
        """Return whether two grids have the same shape and coordinates, within `TOLERANCE`."""
        if self is other:
            return True
        if self.shape != other.shape or self.has_wcs != other.has_wcs:
            return False
        if not self.has_wcs:
            return True
        corners = other.vector_to_pixel(self.pixel_to_vector(*self.corners))
        return bool(np.abs(np.subtract(corners, self.corners)).max() < TOLERANCE)

    def compute_separation(self, other: Grid) -> float:
        """Return the angle between the centers of two grids, in arcsec."""
        chord = np.linalg.norm(radec_to_vector(*self.center) - radec_to_vector(*other.center))
        return 2 * math.asin(min(chord / 2, 1)) / ARCSEC


class OnGrid:
    """The base class of objects that have a pixel grid."""

    #: The pixel grid.
    grid: Grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows and columns."""
        return self.grid.shape

    @property
    def wcs(self) -> WCS | None:
        """The celestial WCS."""
        return self.grid.wcs

    def _copy(self) -> Self:
        """Return a shallow copy, several times faster than `copy.copy` does."""
        duplicate = object.__new__(type(self))
        duplicate.__dict__ = self.__dict__.copy()
        return duplicate


def as_grid(target: Any) -> Grid:
    """Return the grid of a `GridLike`, a FITS path, an HDU, an HDU list or a Marvin object."""
    if isinstance(grid := getattr(target, "grid", target), Grid):
        return grid
    if isinstance(target, str | os.PathLike | fits.HDUList):
        file = FitsFile(target)
        if not file.images:
            raise file.build_error("contains no image")
        # An RGB image may have its channel axis last, so prefer any other HDU.
        hdu = min(file.images, key=lambda hdu: hdu.shape[2:] == (3,))
        grid = Grid(hdu.shape, file.find_wcs_header(hdu))
        grid.require_wcs(file.name)
        return grid
    if isinstance(target, tuple) and len(target) == 2:
        return Grid(target[1], target[0])
    if isinstance(target, WCS):
        if target.array_shape is None:
            raise ValueError("target must have a shape, got a WCS without one; pass (wcs, shape)")
        return Grid(target.celestial.array_shape, target)
    if isinstance(target, fits.PrimaryHDU | fits.ImageHDU | fits.CompImageHDU):
        target = target.header
    if isinstance(target, fits.Header):
        if "NAXIS2" not in target:
            raise ValueError("target must have a shape, got no NAXIS2 card; pass (header, shape)")
        return Grid((target["NAXIS2"], target["NAXIS1"]), target)
    if marvin.is_marvin(target):
        return Grid(*marvin.get_shape_and_wcs(target))
    if hasattr(target, "wcs") and hasattr(getattr(target, "data", None), "shape"):
        grid = Grid(target.data.shape, target.wcs)
        grid.physical_cards = read_physical_cards(getattr(target, "meta", None) or {})
        return grid
    raise TypeError(
        "target must be a zb3d object, a FITS path, an HDU, a header, an NDData or "
        f"(wcs, shape), got {type(target).__name__}"
    )
