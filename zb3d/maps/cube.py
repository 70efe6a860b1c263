"""Spectral cubes."""

from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import NDUncertainty

from zb3d.exceptions import attribute_errors_to_file
from zb3d.flags import Flag
from zb3d.formats.files import FileLike
from zb3d.formats.fits import cube as cube_format
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.fits.units import UnitLike, as_unit
from zb3d.formats.surveys import marvin
from zb3d.geometry.grid import Grid, OnGrid, WCSLike
from zb3d.geometry.quantities import to_value
from zb3d.maps.inputs import UncertaintyLike, build_map_arguments, split_mask, to_standard_deviation
from zb3d.maps.metadata import HasMetadata
from zb3d.maps.skymap import SkyMap

__all__ = ["Cube"]


class Cube(OnGrid, HasMetadata):
    """A spectrum at every pixel.

    Parameters
    ----------
    data : array-like
        Flux densities, of shape (wavelength, row, column).
    wavelength : `~astropy.units.Quantity`
        The observed wavelength of each plane.
    wcs, unit, mask, uncertainty, psf, bins, correlation, meta : optional
        As for `zb3d.SkyMap`. ``mask`` and ``uncertainty``, a standard deviation, have the
        shape of the data; ``bins`` has that of one plane.

    Examples
    --------
    >>> import astropy.units as u
    >>> import numpy as np
    >>> from zb3d import Cube
    >>> cube = Cube(np.ones((3, 4, 5)), [4000, 5000, 6000] * u.AA, unit="Jy")
    >>> cube.collapse().shape
    (4, 5)
    """

    def __init__(
        self,
        data: np.ndarray | u.Quantity,
        wavelength: u.Quantity,
        wcs: WCSLike | None = None,
        *,
        unit: UnitLike | None = None,
        mask: np.ndarray | None = None,
        uncertainty: UncertaintyLike | None = None,
        psf: u.Quantity | None = None,
        bins: np.ndarray | None = None,
        correlation: float = 0.0,
        meta: dict[str, Any] | None = None,
    ) -> None:
        if isinstance(data, u.Quantity):
            if isinstance(uncertainty, NDUncertainty):
                uncertainty = to_standard_deviation(uncertainty, data.unit) << data.unit
            data = data if unit is None else data.to(as_unit(unit))
            unit = data.unit
        self.unit = as_unit(unit)
        values, data_mask = split_mask(data)
        if not isinstance(wavelength, u.Quantity):
            raise TypeError(f"wavelength must be a Quantity, got {type(wavelength).__name__}")
        if values.ndim != 3 or wavelength.shape != values.shape[:1]:
            raise ValueError(
                f"data must have shape (wavelength, row, column), got {values.shape} for "
                f"{wavelength.size} wavelengths"
            )
        self.wavelength = wavelength
        #: The flux densities as float32, NaN where they are masked.
        self.data = values.astype(np.float32)
        #: Their standard deviations, or None.
        self.error = None
        invalid = np.isinf(self.data)
        if uncertainty is not None:
            sigma = to_standard_deviation(uncertainty, self.unit).astype(np.float32, copy=False)
            self.error = np.broadcast_to(sigma, values.shape)
            invalid |= ~np.isfinite(self.error)
        for input_mask in (mask, data_mask):
            if input_mask is not None:
                invalid |= np.asarray(input_mask, bool)
        self.bins = None if bins is None else np.broadcast_to(bins, values.shape[1:]).astype(int)
        self.data[invalid if self.bins is None else invalid | (self.bins < 0)] = np.nan
        self.grid = wcs if isinstance(wcs, Grid) else Grid(values.shape, wcs)
        self.psf = None if psf is None else to_value(psf, u.arcsec, "psf") * u.arcsec
        self.correlation = correlation
        self.meta = dict(meta or {})

    @classmethod
    def read(cls, source: FileLike | Cube, hdu: int | str | None = None, **options: Any) -> Cube:
        """Read a MaNGA LOGCUBE, a SAMI cube, any FITS cube with a WCS, or Marvin's ``Cube``.

        Errors and masks are read as in `zb3d.SkyMap.read`. Without a beam, the noise of
        instruments other than MaNGA and SAMI is assumed to be independent between pixels; pass
        ``correlation`` if it is not. A SAMI cube is corrected for Galactic extinction.

        Parameters
        ----------
        source : path, binary file or Marvin ``Cube``
            The file. A `Cube` is returned unchanged.
        hdu : int or str, optional
            As for `zb3d.SkyMap.read`.
        **options
            As for `Cube`, to supplement or override the file. A ``unit`` converts values that
            have one.

        Returns
        -------
        cube : `Cube`
            The spectra, as (wavelength, row, column), with NaN where they are masked.
        """
        if isinstance(source, Cube):
            return source
        source = marvin.get_file_path(source) if marvin.is_marvin(source) else source
        file = FitsFile(source, limit=cube_format.MAX_BYTES)
        with attribute_errors_to_file(file.name):
            layer, wavelength = cube_format.read_cube(file, hdu)
            if "unit" in options and layer.unit != u.one:
                layer.data = layer.data << layer.unit
                layer.error = None if layer.error is None else layer.error << layer.unit
            if options.get("psf") is not None and Flag.SEEING_ASSUMED in layer.meta.get(
                "flags", ()
            ):
                layer.meta["flags"].remove(Flag.SEEING_ASSUMED)
            return cls(layer.data, wavelength, **(build_map_arguments(layer) | options))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of wavelengths, rows and columns."""
        return self.data.shape

    @property
    def mask(self) -> np.ndarray:
        """True where a value is masked."""
        return np.isnan(self.data)

    def __repr__(self) -> str:
        return f"<Cube {self.shape}, {self.wavelength[0]:.6g} to {self.wavelength[-1]:.6g}>"

    def collapse(self, low: u.Quantity | None = None, high: u.Quantity | None = None) -> SkyMap:
        """Return the mean flux density between two wavelengths, by default over all of them.

        Pixels that lack over half of those wavelengths are masked.

        Parameters
        ----------
        low, high : `~astropy.units.Quantity`, optional
            The minimum and the maximum observed wavelength to include.

        Returns
        -------
        skymap : `zb3d.SkyMap`
            A map named "continuum", in the cube's unit. It has errors if the cube does.
        """
        selected = np.ones(len(self.data), bool)
        for limit, compare in ((low, np.greater_equal), (high, np.less_equal)):
            if limit is not None:
                selected &= compare(self.wavelength.to(u.Quantity(limit).unit, u.spectral()), limit)
        valid = selected[:, None, None] & ~self.mask
        valid_count = valid.sum(axis=0)
        valid_count = np.where(valid_count > selected.sum() / 2, valid_count, np.nan)
        error = None
        if self.error is not None:
            # The squares of errors in cgs units underflow in float32.
            sigma = np.where(valid, self.error, 0)
            error = np.sqrt(np.einsum("wyx,wyx->yx", sigma, sigma, dtype=float)) / valid_count
        return SkyMap(
            self.data.sum(axis=0, where=valid, dtype=float) / valid_count,
            self.grid,
            unit=self.unit,
            uncertainty=error,
            psf=self.psf,
            bins=self.bins,
            correlation=self.correlation,
            meta=self.meta | {"name": "continuum"},
        )
