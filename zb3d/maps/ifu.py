"""Maps from integral-field surveys."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol
lazy import difflib

from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits

from zb3d.exceptions import attribute_errors_to_file
from zb3d.flags import Flag
from zb3d.formats.files import Files
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.fits.layer import Layer, LayerSet, normalize_name
from zb3d.formats.surveys import califa, manga, marvin, phangs_muse, sami
from zb3d.geometry.grid import Grid, OnGrid
from zb3d.maps.disk import Disk
from zb3d.maps.metadata import HasMetadata, MapMetadata
from zb3d.maps.skymap import SkyMap
lazy from zb3d.formats.tables.catalog import TableLike

__all__ = ["IFUMaps", "NamedMaps"]


class NamedMaps(Protocol):
    """An object that returns maps by name, as `zb3d.IFUMaps` and `zb3d.Galaxy` do."""

    def __getitem__(self, name: str, /) -> SkyMap: ...

    def __contains__(self, name: str, /) -> bool: ...


#: For maps without weights, by survey-independent name: the map that weights their means.
_DEFAULT_WEIGHTS = frozendict.fromkeys(("gas_velocity", "gas_dispersion"), "Halpha") | (
    dict.fromkeys(("stellar_velocity", "stellar_dispersion", "Halpha_EW"), "continuum")
)
#: The maximum number of names that an error message suggests.
_MAX_SUGGESTIONS = 8


class IFUMaps(OnGrid, HasMetadata):
    """One galaxy's maps from MaNGA, SAMI, CALIFA or PHANGS-MUSE, each a `zb3d.SkyMap`.

    ``maps["Halpha"]`` works for every survey, as do Hbeta, OIII5007, OI6300, NII6583, SII6716,
    SII6731, gas_velocity, gas_dispersion, stellar_velocity, stellar_dispersion and continuum,
    where the files have them. Results use these names.
    So do each survey's native names, in any case and punctuation:
    ``maps["EMLINE_GEW", "Ha-6564"]``, ``maps["emline_gew_ha_6564"]``, ``maps["Dn4000"]``,
    ``maps["sfr"]``, and ``maps["Halpha", 1]`` for SAMI's first kinematic component.

    SAMI's recommended fit has up to three components. Its fluxes are their total, but
    gas_velocity and gas_dispersion are of the first, narrowest one; read with ``fit=1`` for
    those of the whole line. Its SFR is masked where the gas is not classed as star-forming.

    A MaNGA spaxel is masked if any bit of its mask is set or its inverse variance is zero.
    Means of kinematics are weighted by the line's flux or the continuum, and those of equivalent
    widths and indices by the survey's weights where the file has them, or else the continuum.

    Parameters
    ----------
    maps : mapping of str to `zb3d.SkyMap`
        Maps on one grid. Use `read` for survey files.
    disk : `zb3d.Disk`, optional
        The galaxy's geometry.
    meta : dict, optional
        Provenance.

    Examples
    --------
    >>> from zb3d import simulate
    >>> maps = simulate.galaxy(rng=1).ifu
    >>> n2 = (maps["NII6583"] / maps["Halpha"]).log10()
    >>> n2.shape == maps.shape
    True
    """

    def __init__(
        self,
        maps: Mapping[str, SkyMap],
        *,
        disk: Disk | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        if not maps:
            raise ValueError(f"maps must contain at least one map, got {maps!r}")
        self._maps: dict[str, SkyMap | Callable[[bool], Layer]] = dict(maps)
        self._names = {normalize_name(name): name for name in maps}
        self._psf: u.Quantity | None = None
        #: Reads the files again with a ``center``, if they need one for a WCS.
        self._read_at_center: Callable[..., IFUMaps] | None = None
        self._cache: dict[tuple[str, bool], SkyMap] = {}
        #: The native name for each survey-independent name.
        self._aliases: dict[str, str] = {}
        #: The geometry in a MAPS file's header. SAMI's files have none, nor do those flagged
        #: "bad_geometry"; see `zb3d.Disk.from_catalog`.
        self.disk = disk
        self.meta = dict(meta or {})
        self.grid = self[next(iter(self))].grid

    @classmethod
    def read(
        cls,
        source: Files | NamedMaps,
        *,
        galaxy: str | int | None = None,
        binning: str | None = None,
        fit: str | int | None = None,
        psf: u.Quantity | None = None,
        cubeobs: TableLike | None = None,
        center: SkyCoord | None = None,
    ) -> IFUMaps:
        """Read a MAPS file of MaNGA or PHANGS-MUSE, SAMI maps, or CALIFA's Pipe3D files.

        Parameters
        ----------
        source : path, binary file, list of paths or Marvin ``Maps``
            A MAPS file; or one SAMI or Pipe3D file, several, or a directory of them, with the
            survey's file names.
        galaxy : str or int, optional
            Which galaxy to read if there are several: ``209807``, ``"209807_A"``, ``"NGC4047"``.
        binning : {"default", "adaptive", "sectors", "annular"}, optional
            SAMI's spatial binning. By default, the unbinned maps.
        fit : {"recom", "1", "two-moment", "four-moment"}, optional
            SAMI's fit. By default, the recommended components and two stellar moments.
        psf : `~astropy.units.Quantity`, optional
            The PSF FWHM. By default it is MaNGA's RFWHM, or that in a PHANGS-MUSE file's name. Or
            else it is the survey's median, which sets the flag "seeing_assumed".
        cubeobs : path or table, optional
            SAMI's CubeObs table, which gives the PSF FWHM of each observation.
        center : `~astropy.coordinates.SkyCoord`, optional
            The galaxy's center, for Pipe3D files, which have no WCS without it. It is assigned to
            the continuum's peak; or without an SSP file to the middle of the field, which sets the
            flag "wcs_assumed". Other surveys ignore it. A `zb3d.Galaxy` supplies its own.

        Returns
        -------
        maps : `IFUMaps`
            The galaxy's maps, each of which is loaded when it is first used.
        """
        if isinstance(source, IFUMaps):
            return source
        if isinstance(source, list | tuple) and not isinstance(source, fits.HDUList):
            source = source[0] if len(source) == 1 else source
        galaxy, fit = (None if value is None else str(value) for value in (galaxy, fit))
        read_at_center = None
        if (paths := _list_product_paths(source)) is None:
            layers = _read_maps_file(source)
        else:
            location = str(source if isinstance(source, str | os.PathLike) else paths[0])
            if any(map(califa.parse_file_name, paths)) and not _has_sami_galaxy(paths, galaxy):
                layers = califa.read_maps(califa.select_files(paths, location, galaxy))
                if center is None:
                    read_at_center = partial(cls.read, source, galaxy=galaxy, psf=psf)
                else:
                    layers = _assign_califa_wcs(layers, center)
            else:
                files = sami.select_files(paths, location, galaxy=galaxy, binning=binning, fit=fit)
                layers = sami.read_maps(files)
        with attribute_errors_to_file(layers.meta["source"]):
            disk = None if layers.geometry is None else _build_header_disk(layers.geometry)
            maps = cls(layers.loaders, disk=disk, meta=layers.meta)  # type: ignore[arg-type]
        if psf is None and maps.metadata.observation:
            psf = None if cubeobs is None else _read_cubeobs_psf(maps.metadata, cubeobs)
            if psf is None:
                maps.meta["flags"] = [*maps.metadata.flags, Flag.SEEING_ASSUMED.value]
        if psf is not None and Flag.SEEING_ASSUMED in maps.metadata.flags:
            maps.meta["flags"] = [f for f in maps.metadata.flags if f != Flag.SEEING_ASSUMED]
        maps._psf, maps._read_at_center = psf, read_at_center
        maps._register_aliases(layers.aliases)
        return maps

    def _register_aliases(self, aliases: Mapping[str, str]) -> None:
        for alias, name in aliases.items():
            if native_name := self._names.get(normalize_name(name)):
                self._names.setdefault(normalize_name(alias), native_name)
                self._aliases[alias] = native_name
        self._cache.clear()  # a map's weights and ``meta`` depend on its alias

    @property
    def psf(self) -> u.Quantity | None:
        """The PSF FWHM."""
        return self[next(iter(self))].psf

    def __repr__(self) -> str:
        return f"<IFUMaps {self.shape}, {len(self)} maps from {self.metadata.source or 'memory'}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._maps)

    def __len__(self) -> int:
        return len(self._maps)

    def __contains__(self, key: Any) -> bool:
        return normalize_name(_join_key(key)) in self._names

    def keys(self) -> list[str]:
        """Return the survey's names of the maps.

        Returns
        -------
        names : list of str
            One for each map. Aliases, such as "Halpha" in MaNGA, are not listed.
        """
        return list(self._maps)

    def __getitem__(self, key: Any) -> SkyMap:
        return self.select(key)

    def _ipython_key_completions_(self) -> list[str]:
        return list(dict.fromkeys([*self._aliases, *self._maps]))

    def weights_for(self, key: Any) -> SkyMap | None:
        """Return the map by which another's means are weighted; see `zb3d.SkyMap.weights`.

        Parameters
        ----------
        key : str or (extension, channel)
            The map whose means are weighted, as for indexing.

        Returns
        -------
        weights : `zb3d.SkyMap` or None
            Such as the line's flux for a gas velocity. None means equal weights.
        """
        return self[key].weights

    def select(self, key: Any, *, corrected: bool = True) -> SkyMap:
        """Return a map by name.

        Parameters
        ----------
        key : str or (extension, channel)
            As for indexing.
        corrected : bool, optional
            MaNGA stores dispersions and spectral indices separately from their corrections for
            instrumental and kinematic broadening. By default these are applied, and a
            dispersion smaller than its correction is masked.

        Returns
        -------
        skymap : `zb3d.SkyMap`
            The map, with its unit, errors, mask and PSF.
        """
        if (name := self._names.get(normalize_name(_join_key(key)))) is None:
            source, suggestions = self.metadata.source or "these maps", self._suggest_names(key)
            raise KeyError(f"{source}: no map is named {key!r}; try {suggestions}")
        if (name, corrected) not in self._cache:
            self._cache[name, corrected] = self._load_map(name, corrected)
        skymap = self._cache[name, corrected]
        return SkyMap(skymap, psf=self._psf, meta=skymap.meta)

    def _suggest_names(self, key: Any) -> str:
        query = normalize_name(_join_key(key))
        matches = [name for name in self._names if name.startswith(query)]
        matches = matches or difflib.get_close_matches(query, self._names)
        names = list(dict.fromkeys(self._names[match] for match in matches)) or list(self)
        return ", ".join(map(repr, names[:_MAX_SUGGESTIONS]))

    def _load_map(self, name: str, corrected: bool) -> SkyMap:
        entry, metadata = self._maps[name], self.metadata
        with attribute_errors_to_file(metadata.source or "the IFU maps"):
            skymap = entry if isinstance(entry, SkyMap) else SkyMap.from_layer(entry(corrected))
        quantity = next((alias for alias, native in self._aliases.items() if native == name), name)
        weights_name = _DEFAULT_WEIGHTS.get(quantity) if skymap.weights is None else None
        weights = self[weights_name] if weights_name and weights_name in self else None
        meta = {"name": name} | skymap.meta | {"quantity": quantity}
        meta |= {"rotation_free": True} if "dispersion" in quantity else {}
        meta |= {"flags": list(metadata.flags)} if metadata.flags else {}
        return SkyMap(skymap, weights=weights, meta=meta)


def _read_maps_file(source: Any) -> LayerSet:
    file = FitsFile(marvin.get_file_path(source) if marvin.is_marvin(source) else source)
    if manga.is_maps(file):
        return manga.read_maps(file)
    if phangs_muse.is_maps(file):
        return phangs_muse.read_maps(file)
    raise file.build_error(
        "must be a MaNGA MAPS file or a PHANGS-MUSE one, or have a SAMI or Pipe3D file name, such "
        "as 209807_A_Halpha_default_recom-comp.fits or NGC4047.ELINES.cube.fits.gz; read other "
        "images with SkyMap.read"
    )


def _assign_califa_wcs(layers: LayerSet, center: SkyCoord) -> LayerSet:
    """Return Pipe3D maps with north up and east left, and with their nucleus at ``center``."""
    if not isinstance(center, SkyCoord) or not center.isscalar:
        raise TypeError(f"center must be one SkyCoord, got {center!r}")
    with attribute_errors_to_file(layers.meta["source"]):
        x, y = califa.locate_nucleus(layers)
    icrs = center.icrs
    cards = Grid.north_up(icrs.ra.deg, icrs.dec.deg, califa.SPAXEL_SCALE, (1, 1)).to_cards()
    cards |= {"CRPIX1": x + 1, "CRPIX2": y + 1}

    def load_layer(name: str, corrected: bool) -> Layer:
        return replace(layers.loaders[name](corrected), wcs=cards)

    flags = [] if "continuum" in layers.loaders else [Flag.WCS_ASSUMED.value]
    return replace(
        layers,
        loaders={name: partial(load_layer, name) for name in layers.loaders},
        meta=layers.meta | {"flags": [*layers.meta["flags"], *flags]},
    )


def _read_cubeobs_psf(metadata: MapMetadata, cubeobs: TableLike) -> u.Quantity | None:
    """Return a SAMI observation's PSF FWHM, or None if it is blank."""
    if (row := sami.read_observations(cubeobs).get(str(metadata.observation))) is None:
        raise ValueError(f"{metadata.source}: cubeobs has no row for {metadata.observation}")
    return None if row[1] is None else row[1] * u.arcsec


def _build_header_disk(geometry: dict[str, Any]) -> Disk | None:
    try:
        return Disk.from_catalog(geometry)
    except ValueError:  # ancillary targets have placeholders for their photometry
        return None


def _join_key(key: Any) -> str:
    return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _is_product_file(path: Path) -> bool:
    return bool(sami.parse_file_name(path) or califa.parse_file_name(path))


def _has_sami_galaxy(paths: list[Path], galaxy: str | None) -> bool:
    names = filter(None, map(sami.parse_file_name, paths))
    return any(galaxy is None or galaxy.upper() in (name.catid, name.galaxy) for name in names)


def _list_product_paths(source: Any) -> list[Path] | None:
    """Return the candidate SAMI or Pipe3D files, or None for a single file of another format."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            return list(path.rglob("*.fits*"))
        return [path] if _is_product_file(path) else None
    if not isinstance(source, list | tuple) or isinstance(source, fits.HDUList):
        return None
    paths = [Path(item).expanduser() for item in source]
    invalid_paths = [path for path in paths if not _is_product_file(path)]
    if invalid_paths or not paths:
        raise ValueError(
            f"a list as source must contain SAMI maps only or Pipe3D files, got {invalid_paths}"
        )
    return paths
