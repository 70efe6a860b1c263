"""A measured image with its errors: construction, files and the NumPy protocols."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import Cutout2D, NDData, NDDataBase, NDUncertainty
from numpy.lib.mixins import NDArrayOperatorsMixin
lazy from matplotlib.axes import Axes

from zb3d.exceptions import attribute_errors_to_file
from zb3d.formats.files import FileLike
from zb3d.formats.fits import image, stored_map
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.fits.layer import Layer, convert_ivar_to_error, normalize_name
from zb3d.formats.fits.units import UnitLike, as_unit, parse_unit
from zb3d.formats.surveys import manga, marvin, sami
from zb3d.geometry.grid import Grid, WCSLike
from zb3d.geometry.quantities import to_value
from zb3d.maps.arithmetic import apply_function, apply_ufunc, convert_maps_to_quantities
from zb3d.maps.base import BaseMap
from zb3d.maps.formula import Formula
from zb3d.maps.inputs import (
    UncertaintyLike,
    broadcast_scalar,
    build_map_arguments,
    make_read_only,
    split_mask,
    to_standard_deviation,
)
from zb3d.maps.metadata import ADDITIVE_KINDS, MapKind, infer_kind
lazy from zb3d.plotting import Canvas, plot_skymap

__all__ = ["MapLike", "SkyMap"]

#: Values on a grid. Marvin's maps are accepted too.
type MapLike = SkyMap | NDData | Cutout2D | u.Quantity | np.ndarray


class SkyMap(NDArrayOperatorsMixin, BaseMap):
    """A two-dimensional map of any quantity, such as a line flux or a colour.

    It follows the conventions of `~astropy.nddata.NDData`, and also stores the kind of quantity
    and the correlation of the noise. Arithmetic and NumPy's ufuncs preserve these, and propagate
    errors to first order, treating two maps as independent. Reductions such as `numpy.median`
    exclude masked pixels, comparisons are false there, and slices preserve the WCS.

    Parameters
    ----------
    data : array-like, `~astropy.units.Quantity`, `~astropy.nddata.NDData` or Marvin ``Map``
        The values. Masked arrays keep their masks.
    wcs : `~astropy.wcs.WCS` or `~astropy.io.fits.Header`, optional
        The celestial coordinates of the pixels.
    unit : unit-like, optional
        The unit of one pixel's value. Data that have a unit are converted, with their errors.
    mask : array-like, optional
        True, or non-zero, at pixels to exclude. Non-finite values and errors are always masked.
    uncertainty : array-like or `~astropy.nddata.NDUncertainty`, optional
        A unitless array is the standard deviation.
    psf : `~astropy.units.Quantity`, optional
        The FWHM of the point spread function, as an angle.
    bins : array-like of int, optional
        Pixels with the same id are one measurement. Negative ids are masked.
    correlation : float, optional
        Noise at a separation of ``d`` pixels correlates as ``exp(-d**2 / (2 * correlation**2))``.
    kind : {"flux", "surface_brightness", "logarithm", "velocity", "ratio"}, optional
        The kind of quantity. Regions of the first two are compared by ratio, and of the others by
        difference. By default it is inferred from the unit, and a unitless map is a flux.
    weights : `SkyMap` or array-like, optional
        The weights of its means, such as the continuum for an equivalent width.
    meta : dict, optional
        Other metadata. ``meta["name"]`` labels plots.

    Examples
    --------
    >>> from zb3d import SkyMap
    >>> nii = SkyMap([[1.0, 2.0]], unit="Jy", uncertainty=[[0.1, 0.1]])
    >>> halpha = SkyMap([[10.0, 0.0]], unit="Jy")
    >>> (nii / halpha).log10().filled().tolist()
    [[-1.0, nan]]
    """

    __array_priority__ = 1e6  # so that masked arrays defer to our operators
    __hash__ = object.__hash__

    def __init__(
        self,
        data: MapLike,
        wcs: WCSLike | None = None,
        *,
        unit: UnitLike | None = None,
        mask: np.ndarray | None = None,
        uncertainty: UncertaintyLike | SkyMap | None = None,
        psf: u.Quantity | None = None,
        bins: np.ndarray | None = None,
        correlation: float | None = None,
        kind: str | None = None,
        weights: MapLike | None = None,
        meta: dict[str, Any] | None = None,
    ) -> None:
        if marvin.is_map(data):
            data = SkyMap.from_layer(_read_marvin_layer(data))
        elif isinstance(data, Cutout2D):
            data, wcs = data.data, data.wcs if wcs is None else wcs
        if isinstance(data, SkyMap):
            if unit is None or data.unit != u.one:  # otherwise ``unit`` labels unitless values
                data = data if unit is None else data.to(unit)
                kind = kind or data.kind
            self.sum_scale, self.sky_error = data.sum_scale, data.sky_error
            wcs = data.grid if wcs is None else wcs
            self._origin = data._origin if wcs is data.grid else None
            is_unchanged = unit is None and uncertainty is None and weights is None
            if data.formula and is_unchanged and (kind == data.kind or kind not in ADDITIVE_KINDS):
                self.formula = data.formula if mask is None else data.masked(mask).formula
            psf = data.psf if psf is None else psf
            bins = data.bins if bins is None else bins
            correlation = data.correlation if correlation is None else correlation
            weights = data.weights if weights is None else weights
            uncertainty = data.error if uncertainty is None else uncertainty
        masks = [mask]
        if isinstance(data, NDDataBase):
            wcs = data.wcs if wcs is None else wcs
            uncertainty = data.uncertainty if uncertainty is None else uncertainty
            meta = data.meta if meta is None else meta
            masks.append(data.mask)
            data = data.data if data.unit is None or data.unit == u.one else data.data << data.unit
        if isinstance(data, u.Quantity) and isinstance(uncertainty, NDUncertainty):
            uncertainty = to_standard_deviation(uncertainty, data.unit) << data.unit
        self._meta, self.correlation = dict(meta or {}), float(correlation or 0)
        masks.append(self._set_values(data, unit))
        self.grid = wcs if isinstance(wcs, Grid) else Grid(self.shape, wcs)
        self._set_error(uncertainty)
        self._set_bins_and_mask(bins, masks)
        self._psf = None if psf is None else to_value(psf, u.arcsec, "psf")
        self.weights = None if weights is None else self.alongside(weights)
        self._set_kind(kind)

    def _set_values(self, data: Any, unit: UnitLike | None) -> np.ndarray | None:
        """Store the values in ``unit``, and return the mask of ``data`` if it has one."""
        if isinstance(data, u.Quantity):
            unit = data.unit if unit is None else as_unit(unit)
            if not data.unit.is_equivalent(unit):
                raise ValueError(f"unit must be equivalent to '{data.unit}', got '{unit}'")
            data = data if unit == data.unit else data.astype(float).to(unit)
        values, mask = split_mask(data)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise ValueError(f"data must be 2-D and numeric, got {values.shape} of {values.dtype}")
        is_single_precision = values.dtype.kind == "f" and values.dtype.itemsize <= 4
        is_immutable = values.flags.owndata and not values.flags.writeable
        dtype = np.float32 if is_single_precision else float
        self._data = make_read_only(values.astype(dtype, copy=not is_immutable))
        self._unit = as_unit(unit)
        return mask

    def _set_error(self, uncertainty: UncertaintyLike | SkyMap | None) -> None:
        if isinstance(uncertainty, SkyMap):
            unit = self.unit if uncertainty.unit == u.one else uncertainty.unit
            uncertainty = self.alongside(uncertainty).filled() << unit
        if uncertainty is not None:
            error = to_standard_deviation(uncertainty, self.unit)
            error = broadcast_scalar(error, self.shape, "uncertainty")
            self.error = make_read_only(error.astype(self._data.dtype))

    def _set_bins_and_mask(self, bins: np.ndarray | None, masks: list[np.ndarray | None]) -> None:
        invalid = ~np.isfinite(self._data)
        for mask in masks:
            if mask is not None:
                invalid |= broadcast_scalar(mask, self.shape, "mask").astype(bool, copy=False)
        if self.error is not None:
            invalid |= ~np.isfinite(self.error)
        if bins is not None:
            self.bins = make_read_only(broadcast_scalar(bins, self.shape, "bins").astype(np.int64))
            invalid |= self.bins < 0
        self._mask = make_read_only(invalid)

    def _set_kind(self, kind: str | None) -> None:
        if kind is not None and kind not in MapKind:
            raise ValueError(f"kind must be one of {tuple(MapKind)}, got {kind!r}")
        self.kind = infer_kind(self.unit) if kind is None else MapKind(kind)
        if kind is None and self.weights is not None and self.kind in ADDITIVE_KINDS:
            self.kind = MapKind.RATIO

    def alongside(self, other: MapLike) -> SkyMap:
        """Return another map, or an array, as a map on this one's grid.

        Parameters
        ----------
        other : `SkyMap` or array-like
            It must have this map's shape, and its WCS if it has one. Nothing is resampled.

        Returns
        -------
        skymap : `SkyMap`
            ``other`` itself if it is a map, and otherwise a map of its values.
        """
        other = other if isinstance(other, SkyMap) else SkyMap(other, meta={"name": "array"})
        has_different_wcs = other.grid.has_wcs and not other.grid.is_equivalent(self.grid)
        if other.shape != self.shape or has_different_wcs:
            raise ValueError(f"{other.name} must be on the same grid as {self.name}")
        return other

    @classmethod
    def from_layer(cls, layer: Layer) -> SkyMap:
        """Build a map from the result of a reader in ``zb3d.formats``.

        Parameters
        ----------
        layer : ``zb3d.formats.fits.layer.Layer``
            The values that were read, with their WCS, unit, errors and mask.

        Returns
        -------
        skymap : `SkyMap`
            A map of those values, with the layer's weights if it has any.
        """
        weights = layer.weights and cls.from_layer(layer.weights)
        arguments = build_map_arguments(layer)
        if layer.is_decoded and layer.error is None and layer.bins is None and weights is None:
            skymap = cls._from_decoded_layer(layer, arguments)
        else:
            skymap = cls(layer.data, **arguments, kind=layer.kind, weights=weights)
        skymap.sum_scale, skymap.sky_error = layer.sum_scale, layer.sky_error
        if layer.native_scale and skymap.grid.has_wcs:
            skymap.sum_scale = (skymap.grid.scale / layer.native_scale) ** 2
        if layer.expression:
            skymap.formula = Formula(tuple(map(cls.from_layer, layer.parts)), layer.expression)
        return skymap

    @classmethod
    def _from_decoded_layer(cls, layer: Layer, arguments: dict[str, Any]) -> SkyMap:
        """Use the data and the mask of ``layer``, without another pass over the pixels."""
        assert layer.mask is not None
        skymap, psf = cls.__new__(cls), arguments["psf"]
        skymap._data, skymap._mask = layer.data, make_read_only(layer.mask)
        skymap._unit, skymap._meta = as_unit(layer.unit), dict(layer.meta)
        skymap.grid, skymap.correlation = arguments["wcs"], float(arguments["correlation"])
        skymap._psf = None if psf is None else to_value(psf, u.arcsec, "psf")
        skymap._set_kind(layer.kind)
        return skymap

    def _to_layer(self) -> Layer:
        shared_fields = "unit error mask bins correlation meta sum_scale sky_error"
        layer = Layer(self.data, **{name: getattr(self, name) for name in shared_fields.split()})
        layer.psf, layer.kind = self._psf, str(self.kind)
        layer.weights = None if self.weights is None else self.weights._to_layer()
        if self.formula:
            layer.parts = tuple(flux._to_layer() for flux in self.formula.parts)
            layer.expression = self.formula.expression
        return layer

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save as a FITS file, from which `read` restores every attribute.

        Parameters
        ----------
        path : path
            The output file. A name that ends in ``.gz`` is compressed.
        overwrite : bool, optional
            Replace an existing file.
        """
        stored_map.write_stored_map(
            path, self._to_layer(), self.grid.to_cards(), overwrite=overwrite
        )

    @classmethod
    def read(
        cls,
        source: FileLike,
        hdu: int | str | None = None,
        *,
        plane: int | str | None = None,
        name: str | None = None,
        **options: Any,
    ) -> SkyMap:
        """Read a map from any FITS file, with its errors, mask, unit, and PSF or beam.

        Parameters
        ----------
        source : path or binary file
            The file, which may be gzipped or tile-compressed.
        hdu : int or str, optional
            Which HDU to read. By default it is the science image.
        plane : int or str, optional
            Which plane of a stack to read, by its zero-based index or by the name in its header.
        name : str, optional
            The quantity that is expected. It selects the science extension of that name, if the
            file has one.
        **options
            As for `SkyMap`, to supplement or override the file. A ``unit`` converts values that
            have one. ``uncertainty`` may be the path of a map of standard deviations.

        Returns
        -------
        skymap : `SkyMap`
            The map.
        """
        file = FitsFile(source)
        layer = _read_layer(file, source, hdu, plane, name)
        layer.wcs = options.pop("wcs", None) or layer.wcs
        with attribute_errors_to_file(file.name):
            skymap = cls.from_layer(layer)
            if isinstance(options.get("uncertainty"), str | os.PathLike):
                options["uncertainty"] = cls.read(options["uncertainty"])
            options["meta"] = skymap.meta | options.get("meta", {})
            return cls(skymap, **options)

    def __repr__(self) -> str:
        valid = f"{np.count_nonzero(~self.mask)} valid pixels"
        return f"<SkyMap {self.name!r} {self.shape}, {valid}, {self.kind} in '{self.unit}'>"

    def plot(self, ax: Canvas | None = None, **options: Any) -> Axes:
        """Plot the map in celestial coordinates; see `zb3d.plotting.plot_skymap`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            The axes or figure to plot in. By default, a new figure.
        **options
            As for `zb3d.plotting.plot_skymap`, such as ``masks`` and ``cmap``.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_skymap(self, ax=ax, **options)

    def with_data(
        self,
        data: MapLike,
        *,
        unit: UnitLike | None = None,
        uncertainty: UncertaintyLike | None = None,
        name: str | None = None,
        kind: str | None = None,
    ) -> SkyMap:
        """Return new values with this map's grid, mask, bins, PSF and correlation.

        The old unit, uncertainty and kind do not describe new values, so they are not kept.

        Parameters
        ----------
        data : array-like or `~astropy.units.Quantity`
            The new values, of this map's shape.
        unit, uncertainty : optional
            Of the new values, as for `SkyMap`.
        name : str, optional
            The new map's name. By default it is "f(NAME)", where NAME is this map's.
        kind : str, optional
            The new map's kind, as for `SkyMap`.

        Returns
        -------
        skymap : `SkyMap`
            The new values, masked where this map is and where they are not finite.
        """
        if np.shape(data) != self.shape:
            raise ValueError(f"data must have shape {self.shape}, got {np.shape(data)}")
        skymap = SkyMap(
            data,
            self.grid,
            unit=unit,
            mask=self.mask,
            uncertainty=uncertainty,
            psf=self.psf,
            bins=self.bins,
            correlation=self.correlation,
            kind=kind,
            meta=self.meta | dict.fromkeys(("name", "quantity"), name or f"f({self.name})"),
        )
        skymap.sum_scale = self.sum_scale
        return skymap

    def log10(self) -> SkyMap:
        """Return the logarithm of the values, masked where they are not positive.

        A dimensionless map is first reduced to a pure number; any other is taken in its unit.

        Returns
        -------
        skymap : `SkyMap`
            The logarithm to base 10, with its errors propagated to first order.
        """
        return apply_ufunc(np.log10, [self])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        # Maps are immutable, so `skymap += 1` binds the name to a new map.
        if any(isinstance(target, SkyMap) for target in options.get("out", ())):
            del options["out"]
        if method != "__call__" or options or ufunc.nout != 1:
            return getattr(ufunc, method)(*convert_maps_to_quantities(operands), **options)
        return apply_ufunc(ufunc, [_convert_nddata(operand) for operand in operands])

    def __array_function__(self, function: Callable, types: Any, args: tuple, options: dict) -> Any:
        return apply_function(function, args, options)

    def __mul__(self, other: Any) -> SkyMap:  # a unit as the operand disables `__array_ufunc__`
        return apply_ufunc(np.multiply, [self, _convert_nddata(other)])

    def __truediv__(self, other: Any) -> SkyMap:
        return apply_ufunc(np.divide, [self, _convert_nddata(other)])


def _convert_nddata(operand: Any) -> Any:
    is_nddata = isinstance(operand, NDDataBase) and not isinstance(operand, SkyMap)
    return SkyMap(operand) if is_nddata else operand


def _read_layer(
    file: FitsFile,
    source: FileLike,
    hdu: int | str | None,
    plane: int | str | None,
    name: str | None,
) -> Layer:
    """Detect the format of ``file``, unless ``hdu`` is specified, and read one map."""
    if hdu is None:
        if stored_map.is_stored_map(file):
            return stored_map.read_stored_map(file)
        if isinstance(source, str | Path) and (parsed := sami.parse_file_name(file.name)):
            return sami.read_maps({parsed.product: Path(source)}).loaders[parsed.product](True)
        if manga.is_maps(file):
            raise file.build_error("contains MaNGA maps; read it with IFUMaps.read")
    return image.read_map(file, hdu, plane, name)


def _read_marvin_layer(marvin_map: Any) -> Layer:
    """Return the values of a Marvin ``Map``, with the bins and the PSF from its file."""
    shape, wcs = marvin.get_shape_and_wcs(marvin_map)
    layer = Layer(np.zeros(shape), wcs, psf=manga.read_psf_fwhm(marvin_map._maps.header))
    name = marvin.get_map_name(marvin_map)
    if name is not None and marvin_map._maps.data_origin == "file":
        loaders = manga.read_maps(FitsFile(marvin.get_file_path(marvin_map._maps))).loaders
        for loader_name, load in loaders.items():
            if normalize_name(loader_name) == normalize_name(name):
                layer = load(False)
    layer.data, layer.unit = np.asarray(marvin_map.value), parse_unit(marvin_map.unit.to_string())
    ivar, mask = marvin_map.ivar, marvin_map.mask
    layer.error = None if ivar is None else convert_ivar_to_error(np.asarray(ivar))
    layer.mask = None if mask is None else np.asarray(mask) != 0
    layer.correlation = manga.CORRELATION
    return layer
