"""Probability maps of spiral arms, bars and rings."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
lazy from matplotlib.axes import Axes

from zb3d.exceptions import attribute_errors_to_file
from zb3d.formats.files import FileLike
from zb3d.formats.fits.file import FitsFile
from zb3d.formats.surveys import gz3d, release
from zb3d.geometry.grid import Grid, GridLike, OnGrid, WCSLike, as_grid
from zb3d.geometry.resampling import resample_images
from zb3d.maps.disk import Disk
from zb3d.maps.inputs import make_read_only
from zb3d.segmentation import exclusions, threshold
from zb3d.segmentation.exclusions import Exclusion, RegionLike, rasterize_regions
from zb3d.segmentation.flips import Flip, flip_array, flip_vector
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.metadata import SegmentationMetadata
from zb3d.segmentation.planes import parse_plane, parse_rgb_image, to_fraction
from zb3d.segmentation.threshold import CLASSES, LEVEL_TOLERANCE, ThresholdLike, ThresholdRule
lazy from zb3d.plotting import Canvas, plot_overlay, thumbnail

__all__ = ["SegmentationMap"]

#: The vote fraction at which a pixel is excluded as a foreground star: 3 of 15 volunteers.
_STAR_LEVEL = 0.2
#: The thresholds of a map that specifies no default: the paper's, and that of rings.
_DEFAULT_RULES = frozendict(threshold.parse_rules(percentile=80), ring=threshold.RING_RULE)


class SegmentationMap(OnGrid):
    """The probability that each pixel of a galaxy belongs to a spiral arm, a bar or a ring.

    The values are vote fractions, observed or predicted, from 0 to 1. This is not a
    photutils ``SegmentationImage``, which labels sources with integers; see
    `zb3d.Masks.to_segmentation_image` for one of those.

    Parameters
    ----------
    spiral, bar : array-like
        Floats from 0 to 1, or integers from 0 to 255. NaN and masked pixels are not covered.
        ``bar`` may be None.
    wcs : `~astropy.wcs.WCS` or `~astropy.io.fits.Header`, optional
        The celestial WCS. Without it, row 0 is the bottom of the image.
    image : array-like, optional
        The segmented image, in the maps' row order: grayscale, or RGB with the color
        axis first or last.
    meta : dict, optional
        Provenance. It is saved by `write`, and analyses copy it into their tables.
    **extras : array-like
        Additional maps: ``ring``, ``star``, ``center``, ``spiral_spread``, ``bar_spread`` and
        ``ring_spread``.

    Examples
    --------
    >>> from zb3d import SegmentationMap
    >>> segmentation = SegmentationMap([[0.0, 0.2, 0.4, 0.6, 0.8, 1.0]], None)
    >>> masks = segmentation.threshold(percentile=75)
    >>> masks.levels["spiral"], int(masks.spiral.sum())
    (0.8, 2)
    """

    def __init__(
        self,
        spiral: np.ndarray,
        bar: np.ndarray | None = None,
        wcs: WCSLike | None = None,
        *,
        image: np.ndarray | None = None,
        meta: Mapping[str, Any] | None = None,
        **extras: Any,
    ) -> None:
        if unexpected := set(extras) - set(release.EXTRA_PLANES):
            raise TypeError(f"unexpected keyword arguments: {sorted(unexpected)}")
        self._planes = {"spiral": parse_plane(spiral, "spiral")}
        shape = self._planes["spiral"].shape
        for name, values in ({"bar": bar} | extras).items():
            if values is not None:
                self._planes[name] = plane = parse_plane(values, name)
                if plane.shape != shape:
                    raise ValueError(f"{name} must have spiral's shape {shape}, got {plane.shape}")
        self._planes.setdefault("bar", np.zeros(shape, np.uint8))
        self.grid = wcs if isinstance(wcs, Grid) else Grid(shape, wcs)
        #: The segmented image as uint8 (row, column, RGB), or None.
        self.image = None if image is None else parse_rgb_image(image, shape)
        self.meta = dict(meta or {})
        self._native: SegmentationMap | None = None
        self._exclusions: tuple[Exclusion, ...] = ()

    @classmethod
    def read(cls, source: FileLike, *, redraw: bool = False) -> SegmentationMap:
        """Read a ZooBot:3D, zb3d or Galaxy Zoo: 3D file.

        Parameters
        ----------
        source : path or binary file
            The FITS file, which may be gzipped.
        redraw : bool, optional
            For Galaxy Zoo: 3D, rasterize the volunteers' polygons as in the training of
            ZooBot:3D: self-intersecting polygons are kept, and a volunteer counts
            once per pixel. By default the published counts are used.

        Returns
        -------
        segmentation : `SegmentationMap`
            The arm and bar maps, with the file's RGB image and WCS if it has them.
        """
        file = FitsFile(source)
        maps = (
            gz3d.read_vote_fractions(file, redraw=redraw)
            if gz3d.is_gz3d(file)
            else release.read_probability_maps(file)
        )
        with attribute_errors_to_file(file.name):
            meta = maps.meta | {"source": file.name}
            SegmentationMetadata(meta).structure  # noqa: B018 (validates it while the file is known)
            return cls(**maps.planes, wcs=maps.wcs, image=maps.image, meta=meta)

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save in the layout of the ZooBot:3D release, which has 8-bit precision.

        Parameters
        ----------
        path : path
            The output file. It is compressed if its name ends in ``.gz``.
        overwrite : bool, optional
            Replace an existing file.
        """
        names = (*CLASSES, *(name for name in self._planes if name not in CLASSES))
        planes = {name: self._planes[name] for name in names}
        maps = release.ProbabilityMaps(planes, image=self.image, meta=self.meta)
        release.write_probability_maps(path, maps, self.grid.to_cards(), overwrite=overwrite)

    @property
    def planes(self) -> dict[str, np.ndarray]:
        """Each map by name, as float32 from 0 to 1: "spiral", "bar" and any others."""
        return {name: to_fraction(plane) for name, plane in self._planes.items()}

    @cached_property
    def _vote_samples(self) -> dict[str, threshold.VoteSample]:
        """Each map that can have a mask, as uint8."""
        return {
            name: threshold.VoteSample(release.quantize_probabilities(self._planes[name]))
            for name in self._planes.keys() & threshold.MASK_CLASSES
        }

    def _get_optional_plane(self, name: str) -> np.ndarray | None:
        return to_fraction(self._planes[name]) if name in self._planes else None

    @cached_property
    def spiral(self) -> np.ndarray:
        """The arm map, as float32 from 0 to 1; NaN where it is not covered."""
        return to_fraction(self._planes["spiral"])

    @cached_property
    def bar(self) -> np.ndarray:
        """The bar map, as float32 from 0 to 1; NaN where it is not covered."""
        return to_fraction(self._planes["bar"])

    @cached_property
    def ring(self) -> np.ndarray | None:
        """The ring map, as float32 from 0 to 1. None for ZooBot:3D and Galaxy Zoo: 3D maps."""
        return self._get_optional_plane("ring")

    @property
    def star(self) -> np.ndarray | None:
        """The fraction of Galaxy Zoo: 3D volunteers who marked a foreground star."""
        return self._get_optional_plane("star")

    @property
    def center(self) -> np.ndarray | None:
        """The fraction of Galaxy Zoo: 3D volunteers who marked a galaxy's center."""
        return self._get_optional_plane("center")

    @property
    def spiral_spread(self) -> np.ndarray | None:
        """The standard deviation of a predicted arm map over input flips and rotations."""
        return self._get_optional_plane("spiral_spread")

    @property
    def bar_spread(self) -> np.ndarray | None:
        """The standard deviation of a predicted bar map over input flips and rotations."""
        return self._get_optional_plane("bar_spread")

    @property
    def ring_spread(self) -> np.ndarray | None:
        """The standard deviation of a predicted ring map over input flips and rotations."""
        return self._get_optional_plane("ring_spread")

    @property
    def metadata(self) -> SegmentationMetadata:
        """The typed fields of ``meta``."""
        return SegmentationMetadata(self.meta)

    def __repr__(self) -> str:
        location = "no WCS"
        if self.grid.has_wcs:
            ra, dec = self.grid.center
            location = f"at ({ra:.5f}, {dec:+.5f}), {self.grid.scale:.3f} arcsec/pixel"
        return f"<SegmentationMap {self.shape}, {location}>"

    def _repr_png_(self) -> bytes:
        return thumbnail(self)

    def plot(self, ax: Canvas | None = None, **options: Any) -> Axes:
        """Plot arms in purple, the bar in red and rings in cyan; see `zb3d.plotting.plot_overlay`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            The target axes or figure. By default, a new figure.
        **options
            As for `zb3d.plotting.plot_overlay`, such as ``cutout`` and ``alpha``.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_overlay(self, ax=ax, **options)

    def threshold(
        self,
        percentile: ThresholdLike | None = None,
        *,
        max_fraction: ThresholdLike | None = None,
        level: ThresholdLike | None = None,
        within: Disk | np.ndarray | None = None,
        min_peak: float = threshold.MIN_PEAK,
    ) -> Masks:
        """Threshold the maps: select the non-zero pixels at or above a level.

        Each kind of threshold takes one number for all classes, a ``(spiral, bar)`` or
        ``(spiral, bar, ring)`` tuple, or a mapping such as ``{"bar": 0.5}``. None in a tuple or
        mapping disables that class.

        An unspecified class uses the map's default threshold. For the bundled model that is 0.38
        of the arm map's peak and half of the bar's, and for any other map it is the 80th
        percentile, as in the paper. A ring's is half of its map's peak. The result records them in
        ``meta["threshold"]``.

        Parameters
        ----------
        percentile : optional
            From 0 to 100, of the pixels that are non-zero at 8-bit precision.
        max_fraction : optional
            From 0 to 1, of the map's maximum.
        level : optional
            From 0 to 1. Three volunteers in fifteen are 0.2.
        within : `zb3d.Disk`, region or boolean array, optional
            Take the percentile or the maximum over all of these pixels, zeros included.
        min_peak : float, optional
            A map with a lower peak has no feature, and gives an empty mask at any threshold.

        Returns
        -------
        masks : `zb3d.Masks`
            A reprojected map is thresholded on its native grid and the masks are reprojected,
            so the two operations commute. Pixels that at least 3 in 15
            volunteers marked as stars are excluded.
        """
        rules = self._parse_default_rules() | threshold.parse_rules(
            percentile=percentile, max_fraction=max_fraction, level=level
        )
        native = self._native or self
        selection = None if within is None else self._select_native_pixels(within)
        planes, levels, peaks, descriptions = {}, {}, {}, {}
        for name, rule in rules.items():
            if (plane := native._planes.get(name)) is None:
                continue
            sample = native._vote_samples[name]
            peaks[name] = sample.peak / 255
            descriptions[name] = "off" if rule is None else f"{rule[0]} {rule[1]:g}"
            active_rule = rule if threshold.has_feature(peaks[name], min_peak) else None
            mask, levels[name] = threshold.apply_threshold(plane, sample, active_rule, selection)
            planes[name] = make_read_only(mask)
            if plane.dtype != np.uint8 and np.isnan(plane.sum()):
                planes[name] = np.ma.array(planes[name], mask=np.isnan(plane))
        if within is not None:
            descriptions["within"] = repr(within)[:200]
        meta = self.meta | {"threshold": descriptions, "peak": peaks, "min_peak": float(min_peak)}
        masks = Masks(**planes, wcs=native.grid, levels=levels, meta=meta)
        masks._segmentation, masks._exclusions = native, self._exclusions
        if math.isfinite(levels["bar"]):
            whole_bar = threshold.select_whole_bar(native._vote_samples["bar"].votes, peaks["bar"])
            masks._native_planes["whole_bar"] = np.maximum(masks._native_planes["bar"], whole_bar)
        if "ring" in masks._native_planes and rules["ring"] != threshold.RING_RULE:
            whole_ring, _ = threshold.apply_threshold(
                native._planes["ring"], native._vote_samples["ring"], threshold.RING_RULE, None
            )
            masks._native_planes["whole_ring"] = np.maximum(
                masks._native_planes["ring"], whole_ring
            )
        if (star := native.star) is not None and star.any():
            masks = masks.excluding(star >= _STAR_LEVEL - LEVEL_TOLERANCE)
        return masks if native is self else masks.reproject(self.grid)

    def _parse_default_rules(self) -> dict[str, ThresholdRule]:
        try:
            rules = threshold.parse_rules(**self.metadata.default_threshold)
        except (TypeError, ValueError) as error:
            source = self.metadata.source or "the map"
            raise ValueError(f"{source}: default_threshold is invalid ({error})") from None
        return {**_DEFAULT_RULES, **rules}

    def _select_native_pixels(self, within: Disk | RegionLike) -> np.ndarray:
        """Return the pixels of the native grid, before any reprojection, inside ``within``."""
        native = self._native or self
        if isinstance(within, Disk):
            return within.contains(native)
        if isinstance(within, np.ndarray):
            mask = rasterize_regions(within, self.grid)
            return resample_images([mask], self.grid, native.grid)[0] >= 0.5
        return rasterize_regions(within, native.grid)

    def excluding(self, what: RegionLike, *, on: GridLike | None = None) -> SegmentationMap:
        """Return these maps with a region excluded from their masks and every measurement.

        Parameters
        ----------
        what : region, regions, DS9 file, `~photutils.segmentation.SegmentationImage` or array
            The region to exclude, as for `zb3d.Masks.excluding`.
        on : optional
            The grid of an image or of pixel regions, if it is not that of these maps.

        Returns
        -------
        segmentation : `SegmentationMap`
            A copy that stores the exclusion. The probability values do not change.
        """
        exclusion = Exclusion(what, self.grid if on is None else as_grid(on), on is not None)
        result = self._copy()
        result.meta, result._exclusions = dict(self.meta), (*self._exclusions, exclusion)
        return result

    def build_exclusion_mask(self, target: GridLike | None = None) -> np.ndarray | None:
        """Rasterize the regions that were passed to `excluding`.

        Parameters
        ----------
        target : zb3d object, path, HDU, header, NDData, Marvin object or (WCS, shape), optional
            The grid. By default, that of these maps.

        Returns
        -------
        excluded : `~numpy.ndarray` or None
            Booleans of the grid's shape, or None if there are no exclusions.
        """
        grid = self.grid if target is None else as_grid(target)
        return exclusions.build_exclusion_mask(self._exclusions, grid)

    def usable(self, name: str) -> np.ndarray:
        """Return the "spiral", "bar" or "ring" map, with NaN where it is excluded.

        Parameters
        ----------
        name : {"spiral", "bar", "ring"}
            The class. If there is no ring map, its probability is zero.

        Returns
        -------
        probabilities : `~numpy.ndarray`
            float32 (row, column), from 0 to 1. Pixels that are not covered are NaN too.
        """
        plane, excluded = getattr(self, name), self.build_exclusion_mask()
        if plane is None:
            plane = 0 * self.spiral
        return plane if excluded is None else np.where(excluded, np.float32(np.nan), plane)

    def reproject(self, target: GridLike) -> SegmentationMap:
        """Return these maps on another grid, averaged by area.

        Parameters
        ----------
        target : zb3d object, path, HDU, header, NDData, Marvin object or (WCS, shape)
            The grid. Pixels of it that are less than half covered become NaN.

        Returns
        -------
        segmentation : `SegmentationMap`
            The maps and RGB image on the target grid. `threshold` still uses the native grid.

        Raises
        ------
        zb3d.exceptions.NoOverlapError
            If the target does not overlap the maps.
        """
        native, grid = self._native or self, as_grid(target)
        planes = [to_fraction(plane) for plane in native._planes.values()]
        bands = [] if native.image is None else list(np.moveaxis(native.image, -1, 0))
        resampled = resample_images(planes + bands, native.grid, grid)
        image = (np.fmax(resampled[len(planes) :], 0) + 0.5).astype(np.uint8) if bands else None
        maps = dict(zip(native._planes, resampled, strict=False))
        result = SegmentationMap(**maps, wcs=grid, image=image, meta=self.meta)
        result._native, result._exclusions = native, self._exclusions
        return result

    def moved(self, flip: str = "none", offset: u.Quantity | None = None) -> SegmentationMap:
        """Return these maps flipped and shifted, to correct arrays that disagree with their WCS.

        Parameters
        ----------
        flip : str, optional
            The array transform: "up-down", "left-right", "turn 90", "turn 180",
            "turn 270", "transpose" or "antitranspose".
        offset : `~astropy.units.Quantity`, optional
            The shift east and north, applied after ``flip``.

        Returns
        -------
        segmentation : `SegmentationMap`
            The transformed maps and RGB image. ``meta["alignment"]`` records the transform.
        """
        if flip not in Flip:
            raise ValueError(f"flip must be one of {tuple(Flip)}, got {flip!r}")
        flip = Flip(flip)
        planes = {name: flip_array(plane, flip) for name, plane in self._planes.items()}
        image = None if self.image is None else flip_array(self.image, flip)
        shift = np.zeros(2) if offset is None else offset.to_value(u.arcsec)
        grid = self.grid
        if shift.any() or planes["bar"].shape != self.shape:
            x, y = grid.center_pixel + np.linalg.solve(grid.jacobian, shift)
            grid = grid.build_local_grid((x, y), 1, planes["bar"].shape)
        meta = self.meta | {"alignment": {"flip": str(flip), "offset_arcsec": shift.tolist()}}
        if (structure := self.metadata.structure) is not None:
            angle = _flip_position_angle(structure.position_angle, flip, self.grid)
            meta["structure"] = replace(structure, position_angle=angle).to_dict()
        result = SegmentationMap(**planes, wcs=grid, image=image, meta=meta)
        result._exclusions = self._exclusions
        return result


def _flip_position_angle(position_angle: float, flip: Flip, grid: Grid) -> float:
    """Return an axis's position angle in degrees after its array is flipped under a fixed WCS."""
    angle = math.radians(position_angle)
    direction = np.linalg.solve(grid.jacobian, [math.sin(angle), math.cos(angle)])
    east, north = grid.jacobian @ flip_vector(direction, flip)
    return math.degrees(math.atan2(east, north)) % 180
