"""Broad-band images of a galaxy."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u

from zb3d.exceptions import MeasurementError, Zb3dWarning, attribute_errors_to_file
from zb3d.flags import Flag
from zb3d.formats.files import Files
from zb3d.formats.fits import image
from zb3d.formats.fits.units import UnitLike
from zb3d.geometry.deprojection import DiskPlane
from zb3d.geometry.grid import OnGrid, WCSLike, Window
from zb3d.geometry.quantities import to_value
from zb3d.imaging.background import estimate_border_level, has_pedestal
from zb3d.imaging.rgb import RGB_BANDS, invert_stretch, resize_rgb
from zb3d.maps.band_arguments import convert_band, expand_per_band
from zb3d.maps.band_files import read_bands
from zb3d.maps.bands import BandSet
from zb3d.maps.base import BandOrigin
from zb3d.maps.calibration import (
    apply_zero_point,
    compute_nanomaggies_per_unit,
    correct_extinction,
    resample_to_common_grid,
)
from zb3d.maps.color import MAG_PER_LN, build_color_map
from zb3d.maps.inputs import compute_oversampling_correlation
from zb3d.maps.metadata import HasMetadata
from zb3d.maps.rendering import has_zoo_colors, render_rgb
from zb3d.maps.skymap import SkyMap

__all__ = ["MAG_PER_LN", "Cutout"]

#: An E(B-V) of this many magnitudes or more is rejected as an input error.
_MAX_EBV = 20


class Cutout(OnGrid, HasMetadata, Mapping[str, SkyMap]):
    """An image of a galaxy in one or more bands: a mapping from each band's name to a map.

    ``cutout["g"]`` is one band as observed. Analyses with a disk preprocess it: see `cleaned`.

    Parameters
    ----------
    bands : mapping of str to `zb3d.SkyMap` or array-like
        The flux in each band. Maps on different grids are averaged onto the coarsest. Arrays in
        nanomaggies are masked where they are exactly zero, the Legacy Surveys' missing value.
    wcs : `~astropy.wcs.WCS` or `~astropy.io.fits.Header`, optional
        The celestial coordinates of bands that are arrays.
    unit : unit-like, optional
        The unit of bands that have none. By default, nanomaggies for arrays.
    zero_points : float or mapping of str to float, optional
        The AB magnitude of one unit of each band. It becomes part of that band's unit.
    ivar : mapping of str to array-like, optional
        The inverse variance of each band.
    maskbits : array-like of int, optional
        The Legacy Surveys' bit mask. Saturated and fully masked pixels are excluded.
    ebv : float, optional
        The Galactic E(B-V) from SFD98. If specified, fluxes and colours are corrected for it.
    psf : `~astropy.units.Quantity`, or a mapping of str to them, optional
        The PSF FWHM, for all bands or for each.
    native_scale : `~astropy.units.Quantity`, optional
        The survey's pixel size, if the image was resampled from it with no factor for area.
        It corrects sums, and sets the noise correlation of smaller pixels.
    clean : bool, optional
        With False, analyses skip preprocessing, which is the paper's method.
    meta : dict, optional
        Provenance.

    Examples
    --------
    >>> from zb3d import Cutout
    >>> cutout = Cutout({"g": [[1.0, 0.0]], "r": [[10.0, 10.0]]})
    >>> cutout.color("g", "r").filled().round(3).tolist()
    [[2.5, nan]]
    """

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __init__(
        self,
        bands: Mapping[str, Any],
        wcs: WCSLike | None = None,
        *,
        unit: UnitLike | None = None,
        zero_points: float | Mapping[str, float] | None = None,
        ivar: Mapping[str, Any] | None = None,
        maskbits: np.ndarray | None = None,
        ebv: float | None = None,
        psf: u.Quantity | Mapping[str, u.Quantity] | None = None,
        native_scale: u.Quantity | None = None,
        clean: bool = True,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(bands, Mapping) or not bands:
            raise TypeError(f"bands must be a non-empty mapping, got {type(bands).__name__}")
        if ebv is not None and not 0 <= ebv < _MAX_EBV:
            raise ValueError(f"ebv must be from 0 to {_MAX_EBV} magnitudes, got {ebv}")
        names = [name.lower() for name in bands]
        if len(set(names)) < len(names):
            raise ValueError(f"band names must be unique ignoring case, got {list(bands)}")
        #: The survey's bit mask, or None.
        self.maskbits = None if maskbits is None else np.asarray(maskbits)
        self.ebv, self.clean, self.meta = ebv, clean, dict(meta or {})
        band_zero_points = expand_per_band(zero_points, names, "zero_points")
        band_ivars = expand_per_band(ivar, names, "ivar")
        band_psfs = expand_per_band(psf, names, "psf", must_match=False)
        maps: dict[str, SkyMap] = {}
        for name, values in zip(names, bands.values(), strict=True):
            band = self._build_band(name, values, wcs, unit, band_ivars[name], band_psfs[name])
            if wcs is not None and maps and band.shape != (shape := maps[names[0]].shape):
                raise ValueError(f"band {name!r} must have shape {shape}, got {band.shape}")
            wcs = None if wcs is None else band.grid
            if native_scale is not None:
                native_arcsec = to_value(native_scale, u.arcsec, "native_scale")
                band.sum_scale = (band.grid.scale / native_arcsec) ** 2
                band.correlation = compute_oversampling_correlation(native_arcsec, band.grid)
            maps[name] = correct_extinction(apply_zero_point(band, band_zero_points[name]), ebv)
        self._bands = BandSet(resample_to_common_grid(maps))
        self.grid = self._bands.grid

    def _build_band(
        self, name: str, values: Any, wcs: Any, unit: Any, ivar: Any, psf: Any
    ) -> SkyMap:
        """Return one uncalibrated band as a new map, with the cutout's mask and ``meta``."""
        band = convert_band(name, values, wcs, unit, ivar, psf, self.maskbits)
        defaults = self.meta | {"starlight": image.is_continuum_band(name) or not band.correlation}
        meta = defaults | band.meta | {"name": name, "quantity": name}
        meta |= {} if self.clean else {"clean": False}
        meta |= {} if psf is None else {"seeing_from": "caller"}
        return band._replace_attributes(_meta=meta)

    def with_bands(self, bands: Mapping[str, SkyMap]) -> Cutout:
        """Return this cutout with other maps, on one grid, as its bands.

        Parameters
        ----------
        bands : dict of str to `zb3d.SkyMap`
            The maps, by lower-case name. They are neither checked nor calibrated.

        Returns
        -------
        cutout : `Cutout`
            A copy that has these bands alone.
        """
        cutout = self._copy()
        cutout._bands = bands if isinstance(bands, BandSet) else BandSet(bands)
        cutout.grid, cutout.meta = cutout._bands.grid, dict(self.meta)
        return cutout

    @classmethod
    def read(
        cls,
        source: Files,
        *,
        bands: Sequence[str] | None = None,
        hdu: int | str | None = None,
        subtract_sky: bool = False,
        **options: Any,
    ) -> Cutout:
        """Read a FITS image of one band or several, or a file for each band.

        Bands, zero points, errors, masks and PSFs are read from the files if present.

        Parameters
        ----------
        source : path, binary file, a list of them, or a mapping from bands to them
            The files, which may be gzipped or tile-compressed.
        bands : str or list of str, optional
            The names of the planes or of the files, such as ``"grz"``, if the headers lack them.
        hdu : int or str, optional
            Which HDU of each file to read. By default it is the science image.
        subtract_sky : bool, optional
            Apply `subtract_sky` now. Analyses measure the background regardless.
        **options
            As for `Cutout`: ``zero_points``, ``psf``, ``unit``, ``ebv`` and ``clean``.

        Returns
        -------
        cutout : `Cutout`
            The bands, on one grid.
        """
        maps, maskbits = read_bands(source, bands, hdu)
        metadata = [band.metadata for band in maps.values()]
        sources = ", ".join(dict.fromkeys(item.source for item in metadata if item.source))
        meta = {"source": sources} | options.pop("meta", {})
        meta |= {"simulated": True} if any(item.is_simulated for item in metadata) else {}
        with attribute_errors_to_file(sources):
            cutout = cls(maps, meta=meta, **options)
        cutout.maskbits = maskbits
        if subtract_sky:
            return cutout.subtract_sky()
        if not any(has_pedestal(band._view_filled()) for band in cutout._bands.values()):
            return cutout
        if not cutout.clean:
            message = f"{sources}: the non-zero background biases colours; use `subtract_sky`"
            warnings.warn(message, Zb3dWarning, stacklevel=2)
        return cutout._add_flag(Flag.SKY_OFFSET)

    def _add_flag(self, flag: Flag) -> Cutout:
        """Return a copy with ``flag`` appended to its flags and to those of each band."""
        bands = {
            name: band._replace_attributes(
                _meta=band.meta | {"flags": [*band.metadata.flags, flag.value]}
            )
            for name, band in self._bands.items()
        }
        cutout = self.with_bands(bands)
        cutout.meta["flags"] = [*self.metadata.flags, flag.value]
        return cutout

    def subtract_sky(self) -> Cutout:
        """Return this cutout minus the background level in each band's corners.

        Returns
        -------
        cutout : `Cutout`
            A copy with a constant subtracted from each band, and with ``meta["flags"]`` cleared.
        """
        bands = {}
        for name, band in self._bands.items():
            data = band.data - estimate_border_level(band.filled())
            bands[name] = band._replace_attributes(_data=data, _meta=band.meta | {"flags": []})
        cutout = self.with_bands(bands)
        cutout.meta["flags"] = []
        return cutout

    def cleaned(self, disk: DiskPlane | None = None, bands: Sequence[str] | None = None) -> Cutout:
        """Return this cutout preprocessed, as analyses use it. The result is cached.

        The background is measured outside the galaxy and subtracted, and its noise gives the
        errors. Foreground stars and neighbours are masked. The bands are matched to the widest PSF.
        ``meta["cleaning"]`` records the measurements.

        Parameters
        ----------
        disk : `zb3d.Disk`, optional
            The galaxy's position, if it is not near the image's center.
        bands : list of str, optional
            The bands to keep. By default, all of them.

        Returns
        -------
        cutout : `Cutout`
            A copy; or this cutout if ``clean`` is false, or if no galaxy is detected.
        """
        center = self.grid.center_pixel if disk is None else disk.center_on(self.grid)
        names = [self._get_band(name).name for name in (self.bands if bands is None else bands)]
        if (
            not self.clean
            or (preprocessed := self._bands.build_preprocessed(center, names)) is None
        ):
            return self
        cutout = self.with_bands(preprocessed)
        cutout.meta |= {key: preprocessed[names[0]].meta[key] for key in ("flags", "cleaning")}
        cutout.clean = False
        return cutout

    def masked(self, where: np.ndarray) -> Cutout:
        """Return this cutout with additional pixels masked in every band.

        Parameters
        ----------
        where : array of bool
            True at the pixels to mask. It has the shape of the cutout.

        Returns
        -------
        cutout : `Cutout`
            A copy in which those pixels are masked too.
        """
        return self.with_bands({name: band.masked(where) for name, band in self._bands.items()})

    @classmethod
    def from_rgb(cls, rgb: np.ndarray, wcs: WCSLike | None = None) -> Cutout:
        """Recover approximate grz fluxes from a Galaxy Zoo DESI RGB image.

        Parameters
        ----------
        rgb : array-like
            uint8 (row, column, RGB), in the row order of ``wcs``.
        wcs : optional
            As for `Cutout`.

        Returns
        -------
        cutout : `Cutout`
            The bands g, r and z in nanomaggies, without errors.

        Notes
        -----
        Because of 8-bit quantization and JPEG compression, a FITS cutout is more accurate.
        """
        planes = invert_stretch(np.asarray(rgb))
        bands = dict(zip(RGB_BANDS[::-1], planes[::-1], strict=True))
        return cls(bands, wcs, meta={"source": "inverted Galaxy Zoo picture"})

    @property
    def bands(self) -> tuple[str, ...]:
        """The names of the bands."""
        return tuple(self._bands)

    @property
    def unit(self) -> u.UnitBase:
        """The unit of `luminance`. The bands may have different units."""
        return self.luminance().unit

    @property
    def psf(self) -> u.Quantity | None:
        """The largest PSF FWHM of the bands that have one."""
        widths = [band.psf for band in self._bands.values()]
        return max((width for width in widths if width is not None), default=None)

    @property
    def correlation(self) -> float:
        """The longest correlation length of the bands' noise, in pixels."""
        return max(band.correlation for band in self._bands.values())

    @property
    def has_errors(self) -> bool:
        """Whether every band has uncertainties."""
        return all(band.error is not None for band in self._bands.values())

    def __repr__(self) -> str:
        return f"<Cutout {self.shape} in {', '.join(self.bands)}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._bands)

    def __len__(self) -> int:
        return len(self._bands)

    def __contains__(self, band: object) -> bool:
        return isinstance(band, str) and band.lower() in self._bands

    def __getitem__(self, band: str) -> SkyMap:
        raw_band = self._get_band(band)
        return raw_band._replace_attributes(_origin=BandOrigin(self._bands, band.lower()))

    def _get_band(self, band: str) -> SkyMap:
        if band not in self:
            source = self.metadata.source or "the cutout"
            raise KeyError(f"{source} has no band {band!r}; it has {', '.join(self.bands)}")
        return self._bands[band.lower()]

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._bands)

    def flux(self, band: str, window: Window | None = None) -> np.ndarray:
        """Return one band, or a window of it, as a unitless array with zero in masked pixels.

        Parameters
        ----------
        band : str
            The band's name, such as "r".
        window : (slice, slice), optional
            The rows and columns to return.

        Returns
        -------
        flux : `~numpy.ndarray`
            float32 (row, column), in the band's unit.
        """
        skymap, index = self[band], window or ...
        return np.where(skymap.mask[index], np.float32(0), skymap.data[index]).astype(np.float32)

    def color(self, blue: str = "g", red: str = "r") -> SkyMap:
        """Return the AB colour of each pixel in magnitudes, masked where a flux is not positive.

        That mask selects on noise in faint pixels. Analyses avoid the bias by summing fluxes first.

        Parameters
        ----------
        blue, red : str, optional
            The two bands.

        Returns
        -------
        color : `zb3d.SkyMap`
            The first band's magnitude minus the second's.
        """
        color = build_color_map(self[blue], self[red], self.color_term(blue, red))
        return color.renamed(f"{blue} - {red}".lower())

    def color_term(self, blue: str, red: str) -> float:
        """Return the AB colour of a pixel that has the same value in two bands.

        Parameters
        ----------
        blue, red : str
            The two bands. Both need a zero point.

        Returns
        -------
        term : float
            In magnitudes. It is zero if the bands have the same zero point.
        """
        fluxes = {name: compute_nanomaggies_per_unit(self._get_band(name)) for name in (blue, red)}
        if missing := [name for name, flux in fluxes.items() if flux is None]:
            raise MeasurementError(
                f"{self[missing[0]].metadata.source or 'the cutout'}: a colour needs the zero "
                f"point of {' and '.join(missing)}; pass `zero_points` (--zero-points), the AB "
                "magnitude of one count in each band"
            )
        return 2.5 * math.log10((fluxes[red] or 1) / (fluxes[blue] or 1))

    @property
    def fullest_band(self) -> str:
        """The band that defines the geometry: r, unless another has far more valid pixels."""
        return self._bands.reference_band

    @property
    def band_set(self) -> BandSet:
        """The raw bands, as the immutable value that preprocessing is a function of."""
        return self._bands

    def luminance(self) -> SkyMap:
        """Return the `fullest_band`.

        Returns
        -------
        skymap : `zb3d.SkyMap`
            That band as observed, which is usually ``cutout["r"]``.
        """
        return self[self.fullest_band]

    @property
    def in_zoo_colors(self) -> bool:
        """Whether `rgb` can use Galaxy Zoo's stretch, which needs the Legacy Surveys' grz."""
        return has_zoo_colors(self._bands)

    def rgb(self, size: int | None = None, *, window: Window | None = None) -> np.ndarray:
        """Return the RGB image in Galaxy Zoo's stretch, as uint8 (row, column, RGB).

        Rows are in the order of the data, so plot it with ``origin="lower"``. It is made from
        z, r and g as observed; any other cutout is rendered in greyscale.

        Parameters
        ----------
        size : int, optional
            Resize a square cutout to this many pixels a side. Galaxy Zoo uses 424.
        window : (slice, slice), optional
            The rows and columns to render.

        Returns
        -------
        image : `~numpy.ndarray`
            Red, green and blue along the last axis, each from 0 to 255.
        """
        rgb = render_rgb(self._bands, self.ebv, window)
        if size is not None and rgb.shape[0] != rgb.shape[1]:
            raise ValueError(f"size requires a square image, got shape {rgb.shape[:2]}")
        return rgb if size is None else resize_rgb(rgb, size)
