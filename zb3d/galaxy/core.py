"""`Galaxy`, the public facade over a `GalaxyState`."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

from astropy import units as u
from astropy.coordinates import SkyCoord
lazy from matplotlib.axes import Axes

from zb3d.analysis.validation.alignment import Alignment
from zb3d.formats.files import FileLike, Files, PathLike
from zb3d.formats.tables.geometry import RowLike
from zb3d.formats.tables.overrides import Overrides
from zb3d.galaxy.analysis_methods import AnalysisMethods
from zb3d.galaxy.assembly import assemble_state, resolve_inputs
from zb3d.galaxy.inputs import GalaxyInputs, OverridesLike
from zb3d.galaxy.overlay import plot_galaxy
from zb3d.galaxy.quantities import QuantityView, get_quantity, list_quantities
from zb3d.galaxy.reading import read_arguments
from zb3d.galaxy.registry import measure_row
from zb3d.galaxy.state import GalaxyState
from zb3d.maps.cube import Cube
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.exclusions import RegionLike
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage
lazy from zb3d.galaxy.fetch import fetch_files
lazy from zb3d.galaxy.methods.document import format_galaxy_methods
lazy from zb3d.plotting import Canvas

__all__ = ["Galaxy", "get_state"]

_FETCH_OPTIONS = ("manga", "layer", "cutout_url", "sdss_url", "announce")


class Galaxy(AnalysisMethods):
    """One galaxy's segmentation map, images and IFU data, aligned and ready to measure.

    The constructor checks the map's alignment, applies exclusions, resolves the disk's geometry
    and thresholds the masks. A galaxy is immutable: use `replace` to change an argument, and
    `read` for files.

    ``galaxy[name]`` is a `zb3d.SkyMap` with foreground stars and exclusions masked: a band, a
    colour such as ``"g-r"``, an IFU map, one of ``maps``, or a ratio such as ``"Halpha/Hbeta"``.
    Emission lines also give ``"A_V"``, ``"SFR_density"`` and ``"metallicity"``, and
    ``"Halpha@star-forming"`` selects one BPT class.

    Parameters
    ----------
    segmentation : `zb3d.SegmentationMap`, optional
        The arm, bar and ring maps. By default they are predicted from the cutout.
    cutout : `zb3d.Cutout`, optional
        The broad-band images.
    ifu : `zb3d.IFUMaps`, optional
        The MaNGA, SAMI, CALIFA or PHANGS-MUSE maps.
    cube : `zb3d.Cube`, optional
        The spectral cube.
    maps : mapping of str to `zb3d.SkyMap`, optional
        Any other maps, on any grids.
    disk : `zb3d.Disk`, table row or dict, optional
        The geometry, or some of its parameters under the names of `zb3d.Disk.from_catalog`.
        Without R90, the rest is measured from the cutout, or else read from a MaNGA header or
        measured from the map's RGB image. A dict's position is fixed; a row's is then refined.
        In a dict, ``axis_ratio`` (unless it is 1) and ``position_angle`` require each other, as
        do ``ra`` and ``dec``.
        A regular velocity field refines the orientation, unless a `zb3d.Disk` or a dict fixes it.
    center : `~astropy.coordinates.SkyCoord`, optional
        The galaxy's position, if it is not near the center of the cutout.
    redshift : float, optional
        For lengths in kpc and star-formation rates. By default, the disk's or a MaNGA file's.
    threshold : dict, optional
        Arguments for `zb3d.SegmentationMap.threshold`.
    exclude : region, regions, DS9 file or array, optional
        The area to exclude from the geometry and from every measurement. An array has the shape
        of the cutout or of the map.
    overrides : path, table or dict, optional
        Manual corrections, which take precedence over the other arguments: the table that a report
        saves, or one row's cells, such as ``{"has_bar": False, "axis_ratio": 0.6}``. A table's row
        is the one for ``id``; without ``id``, for the stem of the map's or the cutout's file.
    alignment : {"check", "fix", "skip"}, optional
        Whether to raise on a mismatch in `zb3d.check_alignment`, correct it, or skip the check.
    measure_disk : bool, optional
        Measure the geometry even if ``disk`` or a header supplies it.
    weights, device : optional
        As for `zb3d.predict`.
    id : str, optional
        The galaxy's name. By default, the stem of its first file.

    Examples
    --------
    >>> import zb3d
    >>> mock = zb3d.simulate.galaxy(rng=1, n_arms=2, pitch_angle=25, irregularity=0)
    >>> galaxy = zb3d.Galaxy(mock.segmentation, cutout=mock.cutout, ifu=mock.ifu)
    >>> bool(galaxy.contrast("Halpha").value > 1.3), galaxy.arms.n_arms
    (True, 2)
    """

    #: The galaxy's name.
    id: str
    #: The segmentation map, aligned and with the exclusions applied.
    segmentation: SegmentationMap
    #: The cutout with the exclusions masked, or None.
    cutout: Cutout | None
    #: The JPEG or PNG image that was supplied as the cutout, or None.
    rgb_image: RGBImage | None
    #: The IFU maps, or None.
    ifu: IFUMaps | None
    #: The spectral cube, or None.
    cube: Cube | None
    #: The other maps, by name.
    maps: Mapping[str, SkyMap]
    #: The result of each alignment check, by "cutout", "ifu", "cube" or a name in ``maps``.
    alignment: Mapping[str, Alignment]
    #: The disk's geometry.
    disk: Disk
    #: The masks, which omit the exclusions and the cutout's foreground stars and neighbours.
    masks: Masks
    #: The manual corrections that were applied, as attributes; false if there are none.
    overrides: Overrides
    _inputs: GalaxyInputs

    def __init__(
        self,
        segmentation: SegmentationMap | None = None,
        *,
        cutout: Cutout | RGBImage | None = None,
        ifu: IFUMaps | None = None,
        cube: Cube | None = None,
        maps: Mapping[str, SkyMap] | None = None,
        disk: Disk | RowLike | None = None,
        center: SkyCoord | None = None,
        redshift: float | None = None,
        threshold: Mapping[str, Any] | None = None,
        exclude: RegionLike | None = None,
        overrides: OverridesLike | None = None,
        alignment: str = "check",
        measure_disk: bool = False,
        weights: PathLike | None = None,
        device: str | None = None,
        id: str | None = None,
    ) -> None:
        inputs = GalaxyInputs(
            segmentation=segmentation,
            cutout=cutout,
            ifu=ifu,
            cube=cube,
            maps=maps or {},
            disk=disk,
            center=center,
            redshift=redshift,
            threshold={} if threshold is None else threshold,
            exclude=exclude,
            overrides=Overrides(),
            alignment=alignment,
            measure_disk=measure_disk,
            weights=weights,
            device=device,
            id=id,
        )
        inputs = resolve_inputs(inputs, overrides)
        state = assemble_state(inputs)
        public = {key: value for key, value in vars(state).items() if key in Galaxy.__annotations__}
        vars(self).update(public, _inputs=inputs, _state=state)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r}: a Galaxy is immutable; use Galaxy.replace")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name!r}: a Galaxy is immutable; use Galaxy.replace")

    def replace(self, **changes: Any) -> Self:
        """Return a new galaxy with some of the constructor's arguments changed.

        Parameters
        ----------
        **changes
            Arguments of `Galaxy`; the others keep their values. A predicted segmentation map is
            reused, even with another cutout. Pass ``segmentation=None`` to predict it again.

        Returns
        -------
        galaxy : `Galaxy`
            Its disk, masks, arms and bar follow from the new arguments.
        """
        if "weights" in changes and "segmentation" not in changes:
            raise ValueError("weights has no effect on an existing map; add segmentation=None")
        return type(self)(**(vars(self._inputs) | changes))

    @classmethod
    def read(
        cls,
        segmentation: FileLike | SegmentationMap | None = None,
        *,
        cutout: Files | Cutout | RGBImage | None = None,
        ifu: Files | IFUMaps | None = None,
        cube: FileLike | Cube | None = None,
        maps: Mapping[str, Any] | None = None,
        pixel_scale: u.Quantity | None = None,
        **options: Any,
    ) -> Galaxy:
        """Read a galaxy's files. Each argument is a path, or the corresponding object.

        Parameters
        ----------
        segmentation : path, optional
            A ZooBot:3D, Galaxy Zoo: 3D or zb3d map. By default one is predicted from the cutout.
        cutout : path, list of paths or mapping from bands to paths, optional
            As for `zb3d.Cutout.read`; or a JPEG or PNG file, north up and centred on the galaxy.
            Such an image gives the map and the disk's geometry, but no fluxes or colours.
        ifu, cube : path, optional
            As for `zb3d.IFUMaps.read` and `zb3d.Cube.read`.
        maps : mapping of str to path, optional
            Any two-dimensional FITS maps. A pair of paths is a map and its standard deviation.
        pixel_scale : `~astropy.units.Quantity`, optional
            The pixel scale of a JPEG or PNG image, whose position is ``center`` or else that in
            ``disk``. Without it, lengths are in the image's pixels.
        **options
            As for `Galaxy`; and ``bands``, ``zero_points``, ``psf``, ``ebv`` and ``clean`` for
            reading the cutout.

        Returns
        -------
        galaxy : `Galaxy`
            The galaxy.
        """
        return cls(**read_arguments(segmentation, cutout, ifu, cube, maps, pixel_scale, **options))

    @classmethod
    def fetch(cls, target: str | SkyCoord, **options: Any) -> Galaxy:
        """Download a galaxy by its name or position, and predict its map.

        The Legacy Surveys cutout is widened until it contains the galaxy and some background. If
        MaNGA observed the galaxy, its maps are downloaded too. Each download is printed, and is
        stored in the user's cache directory, or in ``$ZB3D_CACHE``.

        Parameters
        ----------
        target : str or `~astropy.coordinates.SkyCoord`
            A MaNGA plate-IFU or MaNGA-ID, a name that Astropy can resolve, or a position
            within a few arcsec of the nucleus.
        **options
            As for `read`, and these. ``manga=False`` does not search MaNGA's large catalogue
            for a name or a position. ``layer`` is the Legacy Surveys' release, by default
            "ls-dr10". ``cutout_url`` and ``sdss_url`` name mirrors. ``announce`` replaces `print`,
            and may be None.

        Returns
        -------
        galaxy : `Galaxy`
            The galaxy.

        Examples
        --------
        >>> zb3d.Galaxy.fetch("8485-1901").contrast("Halpha")  # doctest: +SKIP
        """
        fetch_options = {key: options.pop(key) for key in _FETCH_OPTIONS if key in options}
        require_model = options.get("segmentation") is None
        files = fetch_files(target, require_model=require_model, **fetch_options)
        return cls.read(**(files._asdict() | options))

    def __repr__(self) -> str:
        datasets = {"cutout": self.cutout, "ifu": self.ifu, "cube": self.cube, **self.maps}
        names = ", ".join(name for name, data in datasets.items() if data is not None)
        return f"<Galaxy {self.id} with {names or 'a map alone'}>"

    def __getitem__(self, name: str | tuple) -> SkyMap:
        return get_quantity(self._state, name)

    def __contains__(self, name: str) -> bool:
        return name in QuantityView(self._state)

    def keys(self) -> list[str]:
        """Return the names of the galaxy's bands, colours and maps.

        Returns
        -------
        names : list of str
            The keys of ``galaxy[name]``. Ratios and names with "@" are valid but not listed.
        """
        return list_quantities(self._state)

    _ipython_key_completions_ = keys

    def threshold(self, *args: Any, **options: Any) -> Masks:
        """Return masks at another threshold, with the same exclusions and contaminants as `masks`.

        Parameters
        ----------
        *args
            The percentile, as a positional argument.
        **options
            As for `zb3d.SegmentationMap.threshold`. By default, ``min_peak`` is the galaxy's.

        Returns
        -------
        masks : `zb3d.Masks`
            On the grid of the galaxy's segmentation map. The galaxy's `masks` do not change.
        """
        return self._state.threshold(*args, **options)

    def measure(
        self,
        *names: str | Sequence[str],
        maps: str | Sequence[str] | None = None,
        color: str | None = None,
    ) -> dict[str, Any]:
        """Return one row of named results, the one that ``zb3d batch`` and ``zb3d analyze`` write.

        Parameters
        ----------
        *names : str
            Measurements besides the geometry, the colours and each map's regions: "bar", "arms",
            "rings", "contrast", "fractions", "sweep", "offset", "bpt", "sfr" and "rotation". By
            default, all that the data allow.
        maps : list of str, optional
            The names of the maps to measure. By default, Halpha if there are IFU maps. The
            galaxy's ``maps`` are always measured.
        color : str, optional
            The colour to measure. By default it is "g-r", or else that of the two bluest bands.
            Band names may contain hyphens, as in "F200W-CLEAR - F444W-CLEAR".

        Returns
        -------
        row : dict
            Quantities, text and booleans. A failed measurement is NaN, with a flag in "flags" and
            its cause in "message". A single-band image has the flag "no_colors" and no message.
            "overrides" holds the manual corrections as JSON, and is empty if there are none.
        """
        selected: list[str] = []
        for name in names:
            selected += [name] if isinstance(name, str) else name
        maps = [maps] if isinstance(maps, str) else maps
        row = measure_row(self._state, selected if names else None, maps, color)
        return row | {"overrides": self.overrides.to_json()}

    def format_methods(self, *names: str | Sequence[str], **options: Any) -> str:
        """Return what `measure` does to this galaxy, as prose for a paper.

        Parameters
        ----------
        *names, **options
            As for `measure`. Only the measurements that give a value are described.

        Returns
        -------
        text : str
            Markdown: the model, thresholds, preprocessing, geometry, estimators, calibrations and
            corrections, then the galaxy's flags, the references and their BibTeX entries.
        """
        return format_galaxy_methods(self._state, self.measure(*names, **options))

    def plot(self, ax: Canvas | None = None, *, overlay: bool = True) -> Axes:
        """Plot the maps, disk and exclusions on the RGB image; see `zb3d.plotting.plot_overlay`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            The axes or figure to plot on. By default, a new figure.
        overlay : bool, optional
            Also draw the traced arms, spirals of the pitch angle, the bar's ends and the rings.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_galaxy(self._state, ax, overlay)


def get_state(galaxy: Galaxy) -> GalaxyState:
    """Return a galaxy's state, for the other modules of zb3d."""
    return galaxy._state
