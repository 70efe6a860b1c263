"""The attributes of a map, and the methods that return modified copies of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from astropy import units as u
from astropy.nddata import NDDataBase, StdDevUncertainty

from zb3d.formats.fits.units import UnitLike, as_unit
from zb3d.geometry.grid import OnGrid, Window
from zb3d.geometry.quantities import attach_unit
from zb3d.maps.formula import Formula, compute_error_term
from zb3d.maps.inputs import broadcast_scalar, make_read_only
from zb3d.maps.metadata import ADDITIVE_KINDS, MapKind, MapMetadata, infer_kind

__all__ = ["BandOrigin", "BaseMap", "DeferredValues"]


@dataclass(frozen=True, eq=False)
class BandOrigin[MapT: BaseMap]:
    """The raw bands of the cutout that a map derives from, which preprocessing needs."""

    bands: Mapping[str, MapT]
    #: The band that the map's values replace.
    name: str

    def slice_bands(self, window: Window) -> BandOrigin[MapT]:
        """Return the origin of a slice of the map."""
        bands = frozendict({name: band[window] for name, band in self.bands.items()})
        return BandOrigin(bands, self.name)


class DeferredValues(Protocol):
    """The pixel values of a derived map, which are computed on first use."""

    @property
    def data(self) -> np.ndarray: ...
    @property
    def error(self) -> np.ndarray | None: ...


class BaseMap(OnGrid, NDDataBase):
    """The base class of `zb3d.SkyMap`, which adds construction, files and arithmetic."""

    _mask: np.ndarray
    _unit: u.UnitBase
    _meta: dict[str, Any]
    #: The PSF FWHM in arcsec.
    _psf: float | None
    _origin: BandOrigin[Self] | None = None
    #: The source of `_data` and `error`, unless they were assigned.
    _deferred: DeferredValues | None = None
    #: One of "flux", "surface_brightness", "logarithm", "velocity" and "ratio".
    kind: MapKind
    #: The id of each pixel's spatial bin, or None.
    bins: np.ndarray | None = None
    #: The correlation length of the noise, in pixels.
    correlation: float
    #: The weights of the map's means, or None.
    weights: Self | None = None
    #: The factor from a sum over pixels to a total. It differs from 1 if the values are per
    #: native pixel of a resampled image, as in Legacy Surveys cutouts.
    sum_scale: float = 1.0
    #: The uncertainty of the background level, which is common to all pixels.
    sky_error: float = 0.0
    #: The map as a function of fluxes, if it is or derives from a flux ratio.
    formula: Formula[Self] | None = None

    @cached_property
    def _data(self) -> np.ndarray:
        assert self._deferred is not None
        return self._deferred.data

    @cached_property
    def error(self) -> np.ndarray | None:
        """The standard deviation of each pixel as a unitless array, or None."""
        return None if self._deferred is None else self._deferred.error

    @property
    def data(self) -> np.ndarray:
        """The values, including masked ones. See also `filled`."""
        return self._data

    @property
    def mask(self) -> np.ndarray:
        """True where a pixel is excluded."""
        return self._mask

    @property
    def unit(self) -> u.UnitBase:
        """The unit of the values."""
        return self._unit

    @property
    def uncertainty(self) -> StdDevUncertainty | None:
        """The standard deviation of each pixel."""
        return None if self.error is None else StdDevUncertainty(self.error, unit=self.unit)

    @property
    def psf(self) -> u.Quantity | None:
        """The FWHM of the point spread function."""
        return None if self._psf is None else attach_unit(self._psf, u.arcsec)

    @property
    def meta(self) -> dict[str, Any]:
        """The map's provenance and name."""
        return self._meta

    @property
    def metadata(self) -> MapMetadata:
        """The typed fields of ``meta``."""
        return MapMetadata(self._meta)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows and columns."""
        return (self._data if self._deferred is None else self._mask).shape

    @property
    def name(self) -> str:
        """The map's label in plots and messages."""
        return str(self._meta.get("name", "map"))

    @property
    def comparison(self) -> str:
        """How two regions of the map are compared: by their "ratio" or their "difference"."""
        return "ratio" if self.kind in ADDITIVE_KINDS else "difference"

    @property
    def quantity(self) -> u.Quantity:
        """The values with their unit, and with NaN in the masked pixels."""
        return self.filled() << self.unit

    def _replace_attributes(self, **attributes: Any) -> Self:
        """Return a shallow copy with ``attributes`` replaced, without validation."""
        copy = object.__new__(type(self))
        copy.__dict__ = state = self.__dict__ | attributes
        if "_meta" not in attributes:
            state["_meta"] = dict(self._meta)
        if "_data" in attributes or "_mask" in attributes:
            state.pop("_filled_copy", None)
        if "_data" in attributes and self._deferred is not None:
            if "error" not in state:
                state["error"] = self.error
            state["_deferred"] = None
        return copy

    def _defer_values(self, values: DeferredValues, **attributes: Any) -> Self:
        """Return a copy with ``attributes`` replaced, whose data and errors are ``values``."""
        copy = self._replace_attributes(_deferred=values, **attributes)
        for name in ("_data", "error", "_filled_copy"):
            copy.__dict__.pop(name, None)
        return copy

    def _replace_values(
        self, data: np.ndarray, error: np.ndarray | None, mask: np.ndarray, **attributes: Any
    ) -> Self:
        """Return a copy with new read-only arrays, and with ``attributes`` replaced."""
        error = None if error is None else make_read_only(error)
        data, mask = make_read_only(data), make_read_only(mask)
        return self._replace_attributes(_data=data, error=error, _mask=mask, **attributes)

    def filled(self, value: float = np.nan) -> np.ndarray:
        """Return a copy of the values with ``value`` in the masked pixels.

        Parameters
        ----------
        value : float, optional
            The fill value. By default, NaN.

        Returns
        -------
        values : `~numpy.ndarray`
            Floats as (row, column), in the map's `unit` but without it attached.
        """
        values = self._data.copy()
        if self._mask.any():
            np.copyto(values, value, where=self._mask, casting="unsafe")
        return values

    @cached_property
    def _filled_copy(self) -> np.ndarray | None:
        """A read-only result of `filled`, or None if no pixel is masked."""
        return make_read_only(self.filled()) if self._mask.any() else None

    def _view_filled(self) -> np.ndarray:
        """Return `filled` for reading only. It is copied at most once, if a pixel is masked."""
        filled = self._filled_copy
        return make_read_only(self._data.view()) if filled is None else filled

    def masked(self, where: np.ndarray) -> Self:
        """Return this map with additional pixels masked.

        Parameters
        ----------
        where : array of bool
            True at the pixels to mask. It has the shape of the map.

        Returns
        -------
        skymap : `SkyMap`
            A copy in which those pixels are masked too.
        """
        where = broadcast_scalar(where, self.shape, "where").astype(bool, copy=False)
        formula = self.formula and self.formula.transform_maps(lambda flux: flux.masked(where))
        return self._replace_attributes(_mask=make_read_only(self.mask | where), formula=formula)

    def renamed(self, name: str) -> Self:
        """Return this map with another name.

        Parameters
        ----------
        name : str
            The label for plots, tables and messages.

        Returns
        -------
        skymap : `SkyMap`
            A copy with the same values.
        """
        return self._replace_attributes(_meta=self.meta | {"name": name, "quantity": name})

    def is_same(self, other: BaseMap) -> bool:
        """Return whether another map has the same name, unit, values and mask.

        Parameters
        ----------
        other : `SkyMap`
            The map to compare with.

        Returns
        -------
        same : bool
            True if all four are equal. Errors, the WCS and masked values are not compared.
        """
        return self is other or (
            (self.name, self.unit) == (other.name, other.unit)
            and np.array_equal(self.filled(), other.filled(), equal_nan=True)
        )

    def to(self, unit: UnitLike) -> Self:
        """Return this map in another unit, with its errors.

        Parameters
        ----------
        unit : unit-like
            A unit that is equivalent to the map's.

        Returns
        -------
        skymap : `SkyMap`
            A converted copy, masked also where the new value is not finite.
        """
        if (unit := as_unit(unit)) == self.unit:
            return self._replace_attributes()
        was_log, is_log = (isinstance(item, u.FunctionUnitBase) for item in (self.unit, unit))
        data = self.data.astype(float)
        values = self.unit.to(unit, data)
        error, sky_error = self.error, 0.0
        if not (was_log or is_log):
            factor = float(self.unit.to(unit))
            error, sky_error = None if error is None else error * factor, self.sky_error * factor
        elif error is not None:
            term = compute_error_term(lambda x: self.unit.to(unit, *x), [data], 0, error, values)
            error = np.abs(term)
        return self._replace_values(
            values,
            error,
            self.mask | ~np.isfinite(values),
            _unit=unit,
            sky_error=sky_error,
            kind=self.kind if was_log == is_log else infer_kind(unit),
            formula=self.formula and self.formula.to(unit),
        )

    def __getitem__(self, key: Any) -> Any:
        """Return a map for slices of rows and columns, and a quantity for any other index."""
        match key:
            case slice():
                window = key, slice(None)
            case tuple((slice(), slice())):
                window = key
            case _:
                return self.quantity[key]
        row_step, column_step = (abs(span.step or 1) for span in window)
        return self._replace_attributes(
            grid=self.grid.crop(window),
            _data=self._data[window],
            _mask=self._mask[window],
            error=None if self.error is None else self.error[window],
            bins=None if self.bins is None else self.bins[window],
            _origin=self._origin and self._origin.slice_bands(window),
            correlation=self.correlation / min(row_step, column_step),
            sum_scale=self.sum_scale * (row_step * column_step if self.kind == MapKind.FLUX else 1),
            weights=None if self.weights is None else self.weights[window],
            formula=self.formula and self.formula.transform_maps(lambda flux: flux[window]),
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.filled(), dtype)
