"""Arm, bar and ring masks."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
lazy from matplotlib.axes import Axes
lazy from photutils.segmentation import SegmentationImage
lazy from regions import Regions

from zb3d.flags import Flag
from zb3d.geometry.grid import Grid, GridLike, WCSLike, as_grid
from zb3d.geometry.quantities import to_value
from zb3d.geometry.resampling import MIN_COVERAGE
from zb3d.maps.disk import Disk
from zb3d.maps.inputs import compute_fingerprint, make_read_only, split_mask
from zb3d.segmentation.components import (
    FEATURES,
    ComponentPlanes,
    Region,
    RegionArrays,
    assign_pixels,
    get_center_radius,
    resolve_overlaps,
    separate_center,
)
from zb3d.segmentation.exclusions import Exclusion, RegionLike, to_regions
from zb3d.segmentation.mask_planes import MaskPlanes
from zb3d.segmentation.metadata import SegmentationMetadata
from zb3d.segmentation.structure import MIN_PROBABILITY
from zb3d.segmentation.threshold import CLASSES, MASK_CLASSES, MIN_PEAK, build_peak_flags
lazy from zb3d.maps.skymap import SkyMap
lazy from zb3d.plotting import Canvas, plot_masks

__all__ = ["Masks"]

#: The flags for an absent and for a weak feature, in each class of probability map.
_PEAK_FLAGS = frozendict(spiral=(Flag.NO_ARMS, Flag.WEAK_ARMS), bar=(Flag.NO_BAR, Flag.WEAK_BAR))


class Masks(MaskPlanes):
    """Boolean masks of the spiral arms, the bar and rings.

    Masks usually come from `zb3d.SegmentationMap.threshold`. They keep their native grid, so
    repeated reprojection loses no more resolution than a single one.

    Parameters
    ----------
    spiral, bar : array-like of bool
        True inside. ``bar`` may be None. Masked or NaN pixels are not covered.
    wcs : `~astropy.wcs.WCS` or `~astropy.io.fits.Header`, optional
        The celestial coordinates of the pixels.
    ring : array-like of bool, optional
        True inside a ring.
    levels : dict, optional
        The probability at which each class was thresholded.
    meta : dict, optional
        Provenance, which analyses copy into their tables.

    Examples
    --------
    >>> from zb3d import simulate
    >>> galaxy = simulate.galaxy(rng=1)
    >>> masks = galaxy.segmentation.threshold(percentile=80)
    >>> on_ifu = masks.reproject(galaxy.ifu)
    >>> on_ifu.spiral.shape == galaxy.ifu.shape
    True
    """

    def __init__(
        self,
        spiral: np.ndarray,
        bar: np.ndarray | None = None,
        wcs: WCSLike | None = None,
        *,
        ring: np.ndarray | None = None,
        levels: Mapping[str, float] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        planes = {"spiral": _convert_mask(spiral, "spiral")}
        shape = planes["spiral"].shape
        planes["bar"] = np.zeros(shape, bool) if bar is None else _convert_mask(bar, "bar")
        if ring is not None:
            planes["ring"] = _convert_mask(ring, "ring")
        for name, plane in planes.items():
            if plane.shape != shape:
                raise ValueError(f"{name} must have spiral's shape {shape}, got {plane.shape}")
        if ring is not None and not (planes["ring"] > 0).any():
            del planes["ring"]  # Most galaxies have no ring, and resampling it would take time.
        self.grid = wcs if isinstance(wcs, Grid) else Grid(shape, wcs)
        #: Each class's threshold, from 0 to 1; NaN if its mask is empty or disabled.
        self.levels = dict(
            levels or dict.fromkeys(CLASSES if ring is None else MASK_CLASSES, np.nan)
        )
        self.meta = dict(meta or {})
        self._native_grid, self._native_planes = self.grid, planes
        self._segmentation: Any = None
        self._exclusions: tuple[Exclusion, ...] = ()
        self._psf_fwhm: float | None = None
        self._disk: Disk | None = None

    def _replace(self, **changes: Any) -> Masks:
        masks = self._copy()
        for cache_name in ("_fractions", "_weights", "_convolution_cache"):
            vars(masks).pop(cache_name, None)
        vars(masks).update(changes, meta=dict(self.meta), levels=dict(self.levels))
        return masks

    @property
    def peaks(self) -> Mapping[str, float]:
        """The highest value of each probability map that was thresholded."""
        return self.meta.get("peak", {})

    @property
    def min_peak(self) -> float:
        """The lowest peak at which a probability map gives a mask."""
        return self.meta.get("min_peak", MIN_PEAK)

    @property
    def arm_number(self) -> int | None:
        """The arm that `zb3d.analysis.Arms.only` selected, or None for all arms."""
        return self.meta.get("arm")

    @property
    def segmentation(self) -> Any:
        """The `zb3d.SegmentationMap` that was thresholded, on its native grid, or None."""
        return self._segmentation

    def __repr__(self) -> str:
        ring = f", {self.ring.sum()} ring" if self.ring.any() else ""
        return (
            f"<Masks {self.shape}: {self.spiral.sum()} arm{ring} and {self.bar.sum()} bar pixels>"
        )

    def _scale_levels(self, factor: float) -> Masks:
        """Return native masks at ``factor`` times each level, if there are probability maps."""
        if self._segmentation is None:
            return self
        levels = {
            name: min(factor * level, self.peaks[name]) if math.isfinite(level) else None
            for name, level in self.levels.items()
        }
        masks = self._segmentation.threshold(level=levels, min_peak=0)
        return masks._replace(_exclusions=self._exclusions, _disk=self._disk)

    def were_drawn_on(self, skymap: SkyMap) -> bool:
        """Return whether these masks were derived from the emission that a map shows.

        Parameters
        ----------
        skymap : `zb3d.SkyMap`
            The data that are to be measured with these masks.

        Returns
        -------
        is_same : bool
            True for the masks' input image, and for any other image of stellar continuum. False
            if the segmentation map has no RGB image, or is marked "independent".
        """
        metadata = SegmentationMetadata(self.meta)
        if (
            self._segmentation is None
            or self._segmentation.image is None
            or metadata.is_independent
        ):
            return False
        if skymap.metadata.is_continuum:
            return True
        fingerprint = metadata.input_fingerprint
        return fingerprint is not None and fingerprint == compute_fingerprint(skymap.filled())

    def _compute_fractions(self, psf_fwhm: float | None) -> dict[str, np.ndarray]:
        planes = self._resample_masks(self.grid, psf=psf_fwhm)
        planes.setdefault("ring", 0 * planes["spiral"])
        return {name: make_read_only(np.minimum(plane, 1)) for name, plane in planes.items()}

    @cached_property
    def _fractions(self) -> dict[str, np.ndarray]:
        return self._compute_fractions(None)

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        return self._compute_fractions(self._psf_fwhm)

    def _assign_exclusively(self) -> RegionArrays:
        def load_probabilities() -> ComponentPlanes:
            return ComponentPlanes.from_named(self._resample_probabilities(self.grid))

        regions = assign_pixels(ComponentPlanes.from_named(self._fractions))
        regions = resolve_overlaps(regions, self._segmentation and load_probabilities)
        return separate_center(regions, self.center)

    @property
    def spiral(self) -> np.ndarray:
        """True where arms cover at least half of a pixel."""
        return self._fractions["spiral"] >= MIN_COVERAGE

    @property
    def bar(self) -> np.ndarray:
        """True where the bar covers at least half of a pixel."""
        return self._fractions["bar"] >= MIN_COVERAGE

    @property
    def ring(self) -> np.ndarray:
        """True where a ring covers at least half of a pixel. All false without a ring map."""
        return self._fractions["ring"] >= MIN_COVERAGE

    @property
    def center(self) -> np.ndarray:
        """True within 0.15 R90 of the center of the disk of `with_disk`, if there is one."""
        if self._disk is None:
            return np.zeros(self.shape, bool)
        return np.hypot(*self._disk.to_plane(self.grid)) < get_center_radius(self._disk)

    @property
    def flags(self) -> list[str]:
        """The flags for probability maps whose feature is absent or weak."""
        flags = [
            str(flag)
            for name, peak_flags in _PEAK_FLAGS.items()
            for flag in build_peak_flags(self.peaks.get(name, 1), self.min_peak, *peak_flags)
        ]
        structure, peak = (
            SegmentationMetadata(self.meta).structure,
            self.peaks.get("spiral", 1),
        )
        # Such a mask holds faint arms, remnants of rings, or clumps.
        is_armless = (
            structure is not None and structure.compute_arm_probability(peak) < MIN_PROBABILITY
        )
        return list(dict.fromkeys(flags + [str(Flag.WEAK_ARMS)] * is_armless))

    @property
    def arm(self) -> np.ndarray:
        """The region "arm": `spiral`, without exclusions or the pixels of other regions."""
        return self._assign_exclusively()[Region.ARM] & ~self.excluded

    @property
    def interarm(self) -> np.ndarray:
        """The region "interarm": covered, and outside exclusions, arms, bar, rings and center."""
        return self._assign_exclusively()[Region.INTERARM] & ~self.excluded

    @property
    def covered(self) -> np.ndarray:
        """True where the segmentation map is defined. Other pixels are in no region."""
        return np.isfinite(self._fractions["spiral"])

    @property
    def excluded(self) -> np.ndarray:
        """True where a foreground star, or anything passed to `excluding`, masks a pixel."""
        excluded = self.excluded_on(self.grid)
        return np.zeros(self.shape, bool) if excluded is None else excluded

    @property
    def spiral_fraction(self) -> np.ndarray:
        """The fraction of each pixel's area that arms cover; NaN outside the map."""
        return self._fractions["spiral"]

    @property
    def bar_fraction(self) -> np.ndarray:
        """The fraction of each pixel's area that the bar covers."""
        return self._fractions["bar"]

    @property
    def ring_fraction(self) -> np.ndarray:
        """The fraction of each pixel's area that rings cover."""
        return self._fractions["ring"]

    @property
    def spiral_weight(self) -> np.ndarray:
        """The fraction of each pixel's flux that comes from the arms, for a uniform source.

        This is `spiral_fraction` convolved with the PSF of the target of `reproject`.
        """
        return self._weights["spiral"]

    @property
    def bar_weight(self) -> np.ndarray:
        """The fraction of each pixel's flux that comes from the bar; see `spiral_weight`."""
        return self._weights["bar"]

    @property
    def ring_weight(self) -> np.ndarray:
        """The fraction of each pixel's flux that comes from rings; see `spiral_weight`."""
        return self._weights["ring"]

    def with_disk(self, disk: Disk) -> Masks:
        """Return these masks with a `center`, for plots and exports. `zb3d.Galaxy` does this.

        Parameters
        ----------
        disk : `zb3d.Disk`
            Defines the center. An analysis takes the center from its ``disk`` argument instead.

        Returns
        -------
        masks : `Masks`
            A copy whose `arm` and `interarm` exclude the center.

        Examples
        --------
        >>> from zb3d import simulate
        >>> galaxy = simulate.galaxy(rng=1)
        >>> masks = galaxy.segmentation.threshold().with_disk(galaxy.disk)
        >>> bool(masks.center[112, 112]), bool(masks.interarm[112, 112])
        (True, False)
        """
        if not isinstance(disk, Disk):
            raise TypeError(f"disk must be a zb3d.Disk, got {type(disk).__name__}")
        return self._replace(_disk=disk)

    def reproject(self, target: GridLike, *, psf: u.Quantity | None = None) -> Masks:
        """Return these masks on another grid, averaged by area.

        Parameters
        ----------
        target : zb3d object, path, HDU, header, NDData, Marvin object or (WCS, shape)
            The grid.
        psf : `~astropy.units.Quantity`, optional
            The FWHM for `spiral_weight` and `bar_weight`; by default the target's. It never
            affects which pixels are in a mask, because convolution would erase thin arms.

        Returns
        -------
        masks : `Masks`
            On the target's grid. A pixel is in a mask that covers at least half of it.
        """
        target_psf = getattr(target, "psf", None)
        if psf is None and isinstance(target_psf, u.Quantity):
            psf = target_psf
        psf_fwhm = None if psf is None else to_value(psf, u.arcsec, "psf")
        masks = self._replace(grid=as_grid(target), _psf_fwhm=psf_fwhm)
        masks._fractions  # noqa: B018 (raises NoOverlapError here, rather than on first use)
        return masks

    def excluding(self, what: RegionLike, *, on: GridLike | None = None) -> Masks:
        """Return these masks with contaminants or other pixels excluded from analyses.

        Parameters
        ----------
        what : region, regions, DS9 file, `~photutils.segmentation.SegmentationImage` or array
            The pixels to exclude. For an image, these are its non-zero pixels.
        on : optional
            The grid of an image or of pixel regions, if it is not that of these masks.

        Returns
        -------
        masks : `Masks`
            A copy with those pixels added to `excluded`. Its `spiral` and `bar` do not change.
        """
        exclusion = Exclusion(what, self.grid if on is None else as_grid(on), on is not None)
        return self._replace(_exclusions=(*self._exclusions, exclusion))

    def to_regions(self) -> Regions:
        """Return the masks as polygons in celestial coordinates, or in pixels without a WCS.

        There is one polygon for each connected component, following its pixels' edges, with
        ``meta["text"]`` set to "spiral", "bar", "ring" or "center". A zero-width slit joins each
        interior boundary to the exterior, so every file format preserves it.
        ``.write("arms.reg")`` saves for DS9.

        Returns
        -------
        regions : `~regions.Regions`
            The polygons, which may overlap. Exclusions are not subtracted from them.
        """
        return to_regions(
            {name: getattr(self, name) for name in (*MASK_CLASSES, "center")}, self.grid
        )

    def to_segmentation_image(self) -> SegmentationImage:
        """Return a photutils image of labels: 1 for arms, 2 the bar, 3 rings and 4 the center.

        Returns
        -------
        labels : `~photutils.segmentation.SegmentationImage`
            Other pixels, and excluded ones, are 0. A pixel in several masks has the most probable,
            and the bar and rings keep their pixels inside the center.
        """
        masks = self._assign_exclusively()
        labels = np.select([masks[region] for region in FEATURES], range(1, len(FEATURES) + 1))
        return SegmentationImage(labels * ~self.excluded)

    def plot(self, ax: Canvas | None = None, **options: Any) -> Axes:
        """Plot the masks; see `zb3d.plotting.plot_masks`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            Where to plot. By default, in a new figure.
        **options
            As for `zb3d.plotting.plot_masks`: ``outline``.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_masks(self, ax=ax, **options)


def _convert_mask(values: Any, name: str) -> np.ndarray:
    """Return booleans, copied unless they are immutable; or float32 with NaN where masked."""
    array, is_masked = split_mask(values)
    if array.ndim != 2:
        raise ValueError(f"{name} must be a 2-D array, got shape {array.shape}")
    if array.dtype == bool and is_masked is None:
        return array if array.flags.owndata and not array.flags.writeable else array.copy()
    plane = array.astype(np.float32)
    if is_masked is not None:
        plane[is_masked] = np.nan
    if (invalid := plane[(plane != 0) & (plane != 1) & ~np.isnan(plane)]).size:
        raise ValueError(f"{name} must be boolean, got {invalid[0]:g}; threshold a SegmentationMap")
    return plane
