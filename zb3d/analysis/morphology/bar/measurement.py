"""The size, orientation and strength of a bar."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable, vstack
lazy from matplotlib.axes import Axes

from zb3d.analysis.morphology.bar.fitting import (
    BarFit,
    add_photometry,
    apply_photometric_length,
    build_disk_image,
    locate_bar,
)
from zb3d.analysis.morphology.bar.outline import BarShape
from zb3d.analysis.morphology.bar.photometry import LENGTH_DEFINITIONS
from zb3d.analysis.morphology.bar.search import search_bar
from zb3d.analysis.morphology.disk_image import prepare_image
from zb3d.analysis.statistics.averaging import build_average
from zb3d.analysis.statistics.pixels import (
    PixelSelection,
    build_bin_columns,
    build_provenance,
    convert_to_skymap,
    require_segmentation_map,
)
from zb3d.analysis.statistics.results import Record, ResultTable
from zb3d.analysis.statistics.tables import tabulate_regions
from zb3d.exceptions import MeasurementError
from zb3d.geometry.grid import Grid
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.disk_estimation import estimate_disk, refine_disk_shape
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.threshold import MIN_PEAK
lazy from zb3d.plotting import Canvas, plot_bar

__all__ = ["Bar", "bar_profile", "measure_bar"]

#: The length of `bar_profile`'s strips, in bar lengths.
_STRIP_LENGTH = 1.5


@dataclass(frozen=True)
class Bar(Record):
    """The result of `zb3d.measure_bar`. Lengths are end to end; unmeasurable values are NaN."""

    length: u.Quantity
    length_error: u.Quantity
    width: u.Quantity
    width_error: u.Quantity
    #: Width over length.
    axis_ratio: float
    #: East of north, from 0 to 180 degrees.
    position_angle: u.Quantity
    position_angle_error: u.Quantity
    deprojected_length: u.Quantity
    deprojected_length_error: u.Quantity
    deprojected_width: u.Quantity
    deprojected_axis_ratio: float
    #: The bar's azimuth in the plane of the disk, as in `zb3d.Disk.polar`.
    deprojected_angle: u.Quantity
    length_kpc: u.Quantity
    deprojected_length_kpc: u.Quantity
    #: With an image, the maximum m = 2 Fourier amplitude, relative to the azimuthal mean.
    strength: float
    #: With an image, the maximum ellipticity of the bar's isophotes, in the plane of the disk.
    ellipticity: float
    #: The maximum of the bar map; NaN without a map.
    peak: float
    #: The calibrated probability of a bar, from the network and the image. There is a bar if it is
    #: at least 0.5. NaN for a map that zb3d did not predict.
    probability: float
    #: The log odds of a bar from the isophotes and Fourier modes alone; NaN without any image.
    light_evidence: float
    #: From "no_bar", "weak", "round", "fragmented", "truncated", "off_center", the disk's,
    #: "light_only" if the map does not outline the bar, and "light_weak", "light_spiral" or
    #: "light_bulge" if the image outweighs the map's bar.
    flags: tuple[str, ...]
    #: The (x, y) points of the outline, on the pixels of `grid`.
    outline: np.ndarray = field(repr=False)
    #: The pixels of the map, or of the image if there is no map.
    grid: Grid = field(repr=False)
    segmentation: SegmentationMap | None = field(repr=False)
    #: The preprocessed image, if there was one.
    image: SkyMap | None = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    #: The inputs of `disk`, `lengths` and the tables, which are built on first use.
    _fit: BarFit = field(repr=False)

    @cached_property
    def disk(self) -> Disk | None:
        """The disk, with this bar's radius, so that analyses can take ``radius_unit="Rbar"``."""
        disk, length = self._fit.disk, self._fit.deprojected.length
        if disk is None or not length > 0:
            return disk
        return disk.replace(bar_radius=length / 2 / self._fit.disk_unit_length * disk.unit)

    @cached_property
    def lengths(self) -> dict[str, u.Quantity]:
        """With an image, the deprojected length by each definition."""
        radii, unit = self._fit.bar_radii, self._fit.disk_unit_length * self.length.unit
        return {name: 2 * radii[name] * unit for name in LENGTH_DEFINITIONS if radii}

    @cached_property
    def fourier(self) -> QTable | None:
        """With an image, the m = 2 ``amplitude`` and ``phase`` at each deprojected ``radius``."""
        if (photometry := self._fit.photometry) is None:
            return None
        modes, azimuth = photometry.modes[1:], photometry.azimuth
        radii = photometry.radii[1:] * self._fit.disk_unit_length * self.length.unit
        phases = np.degrees(azimuth + np.angle(modes * np.exp(-2j * azimuth)) / 2) * u.deg
        columns = {"radius": radii, "amplitude": np.abs(modes), "phase": phases}
        return ResultTable(columns, meta=self.meta)

    @cached_property
    def isophotes(self) -> QTable | None:
        """With an image, each ``semi_major_axis``, ``ellipticity`` and sky ``position_angle``."""
        fit = self._fit
        if fit.photometry is None or fit.disk is None:
            return None
        _, semi_major, ellipticity, angle = fit.photometry.fit_sky_isophotes()
        columns = {
            "semi_major_axis": semi_major * fit.disk_unit_length * self.length.unit,
            "ellipticity": ellipticity,
            "position_angle": (fit.disk.position_angle + angle * u.rad) % (180 * u.deg),
        }
        return ResultTable(columns, meta=self.meta)

    def plot(self, ax: Canvas | None = None) -> Axes:
        """Plot the bar and its diagnostics; see `zb3d.plotting.plot_bar`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            As for `zb3d.plotting.plot_bar`.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the image panel.
        """
        return plot_bar(self, ax=ax)


def measure_bar(
    seg: SegmentationMap | None,
    disk: Disk | None = None,
    *,
    image: Cutout | MapLike | None = None,
    length: str = "blend",
    method: str = "half_peak",
    min_peak: float = MIN_PEAK,
    has_bar: bool | None = None,
) -> Bar:
    """Measure a bar's length, width and angle; and with an image, its strength and ellipticity.

    Whether there is a bar is decided from the map and the image together. The image is searched
    for isophotes that are elongated at a constant position angle, unlike those of a bulge, of the
    inclined disk or of arms. Without ``image``, the map's RGB image is searched, if it has one.

    With ``image``, the length is photometric. The width and the angle come from the map, where a
    bulge biases them less. If the map does not outline the bar, they come from the isophotes.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap` or None
        The map, or None to find the bar in ``image`` alone. Without a WCS, lengths are in pixels,
        north is up and east is left.
    disk : `zb3d.Disk`, optional
        Gives deprojected values, and lengths in kpc if it has a redshift or a distance. By default
        it is measured from ``image``, or else from the map's RGB image.
    image : `zb3d.Cutout` or `zb3d.SkyMap`, optional
        The stellar continuum, preferably a red band.
    length : str, optional
        The definition of the bar's end. "fit" is where a boxy bar, convolved with the PSF and
        fitted with the disk, bulge and arms, falls by half. "phase" is where the m = 2 phase
        changes by 10 degrees, and "amplitude" where the m = 2 amplitude falls to half its peak.
        "contrast" is where the bar-interbar contrast falls to half its peak (after Aguerri et al.
        2000). "ellipticity" is the peak of the isophotes' ellipticity, and "mask" uses the map.
        The default, "blend", has the lowest scatter: it is the median of "fit", "mask", the
        length from the isophote search, and the network's estimate, moved by up to 3% towards
        "fit".
    method : {"half_peak", "ws23"}, optional
        The outline algorithm. "half_peak" takes the contour at half of the peak, and its extent
        along and across its principal axis; a faint halo has no effect. "ws23" is the method of
        Walmsley and Spindler (2023): the smallest rectangle around the pixels over the 80th
        percentile, which must be connected. Its size depends on the halo's.
    min_peak : float, optional
        A map with a lower peak outlines no bar. Below or at the default, the image or the
        network's probability may still find one; above it, they may not.
    has_bar : bool, optional
        A visual classification, which replaces the detection. ``probability`` is then 1 or 0.

    Returns
    -------
    bar : `Bar`
        With an image, the length's error includes the scatter between its definitions. Without
        one, errors are only the outline's sensitivity to its level. Deprojected lengths also
        include the error of a measured disk.

    Notes
    -----
    The outline is deprojected as if it were thin, which stretches a thick bar or a bulge
    along the minor axis. Expect errors of 10% at an inclination of 60 degrees.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, bar_length=10)
    >>> print(zb3d.measure_bar(galaxy.segmentation, galaxy.disk).deprojected_length.round())
    10.0 arcsec
    """
    if seg is not None or image is None:
        require_segmentation_map(seg)
    if method not in ("half_peak", "ws23"):
        raise ValueError(f"method must be 'half_peak' or 'ws23', got {method!r}")
    if length not in LENGTH_DEFINITIONS:
        raise ValueError(f"length must be one of {LENGTH_DEFINITIONS}, got {length!r}")
    skymap = None
    if image is not None:
        skymap, measured_disk = prepare_image(image, disk)
        disk = disk or (refine_disk_shape(measured_disk, seg) if seg else measured_disk)
    elif seg is not None:
        disk = disk or estimate_disk(seg)
    source = seg or skymap
    assert source is not None
    disk_image = build_disk_image(seg, skymap, disk)
    fit = BarFit(seg, source.grid, disk, search_bar(disk_image) if disk_image else None)
    has_bar = locate_bar(fit, min_peak, use_hulls=method == "ws23", has_bar=has_bar)
    if skymap is not None and disk_image is not None:
        add_photometry(fit, disk_image)
    if not has_bar:
        fit.projected = fit.deprojected = BarShape()
    elif fit.photometry is not None:
        apply_photometric_length(fit, fit.photometry, length)
    length = length if fit.photometry else "mask"
    return _build_bar(
        fit, skymap, build_provenance(skymap, seg, disk, method=method, length=length)
    )


def _build_bar(fit: BarFit, image: SkyMap | None, meta: dict[str, Any]) -> Bar:
    projected, deprojected, photometry = fit.projected, fit.deprojected, fit.photometry
    disk, unit = fit.disk, u.arcsec if fit.grid.has_wcs else u.pix
    has_distance = disk is not None and disk.on_sky and disk.distance is not None
    kpc_per_unit = 1 / disk.length_of(u.kpc) if disk and has_distance else math.nan
    return Bar(
        length=projected.length * unit,
        length_error=projected.length_error * unit,
        width=projected.width * unit,
        width_error=projected.width_error * unit,
        axis_ratio=projected.axis_ratio,
        position_angle=projected.angle * u.deg,
        position_angle_error=projected.angle_error * u.deg,
        deprojected_length=deprojected.length * unit,
        deprojected_length_error=deprojected.length_error * unit,
        deprojected_width=deprojected.width * unit,
        deprojected_axis_ratio=deprojected.axis_ratio,
        deprojected_angle=deprojected.angle * u.deg,
        length_kpc=projected.length * kpc_per_unit * u.kpc,
        deprojected_length_kpc=deprojected.length * kpc_per_unit * u.kpc,
        strength=photometry.strength if photometry else math.nan,
        ellipticity=photometry.ellipticity if photometry else math.nan,
        peak=fit.peak,
        probability=fit.probability,
        light_evidence=fit.evidence,
        flags=tuple(map(str, fit.flags)),
        outline=fit.outline,
        grid=fit.grid,
        segmentation=fit.segmentation,
        image=image,
        meta=meta,
        _fit=fit,
    )


def bar_profile(skymap: MapLike, bar: Bar, *, bins: int = 21, statistic: str = "mean") -> QTable:
    """Measure a map in strips along and across a bar, on the sky.

    Parameters
    ----------
    skymap : `zb3d.SkyMap`
        The data.
    bar : `Bar`
        From `measure_bar`. Each strip is as wide as the bar and 1.5 times as long, through
        the center of its outline.
    bins : int, optional
        The number of bins along each strip. A pixel is divided between the bins that it spans.
    statistic : {"mean", "median", "sum"}, optional
        As for `zb3d.radial_profile`, whose columns the result has.

    Returns
    -------
    table : `~astropy.table.QTable`
        The regions are "along" and "across". ``offset`` is positive towards the position
        angle, and towards 90 degrees east of it.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, bar_length=10)
    >>> table = zb3d.bar_profile(galaxy.cutout["r"], zb3d.measure_bar(galaxy.segmentation))
    >>> along, across = table["value"].reshape(2, -1)
    >>> bool(along[5] > across[5])
    True
    """
    if not np.isfinite(bar.position_angle) or not np.isfinite(bar.length):
        raise MeasurementError(f"bar must have a length and position_angle, got flags {bar.flags}")
    skymap, grid = convert_to_skymap(skymap), bar.grid
    if grid.shape != skymap.grid.shape or skymap.grid.has_wcs:
        grid.require_wcs("the map")
    center = tuple((bar.outline.max(axis=0) + bar.outline.min(axis=0)) / 2)
    half_length, half_width = _STRIP_LENGTH / 2 * bar.length.value, bar.width.value / 2
    frame = Disk.face_on(grid, center).replace(position_angle=bar.position_angle)
    skymap = convert_to_skymap(skymap, frame)
    scale = skymap.grid.scale
    pixels = PixelSelection(
        skymap.grid, None, frame, (0, math.hypot(half_length, half_width) + scale)
    )
    average = build_average(skymap, pixels, statistic)
    edges = np.linspace(-half_length, half_length, bins + 1) * bar.length.unit
    columns = build_bin_columns("offset", edges)
    axes, tables = [pixels.select_values(axis) for axis in pixels.plane], []

    def compute_overlap(offsets: np.ndarray, low: float, high: float) -> np.ndarray:
        return ((high - offsets) / scale + 0.5).clip(0, 1) - ((low - offsets) / scale + 0.5).clip(
            0, 1
        )

    # A bin contains few pixels on a steep gradient, so each is weighted by its area in the bin.
    for region, (along, across) in (("along", axes), ("across", axes[::-1])):
        in_strip = compute_overlap(across, -half_width, half_width)
        for index in range(bins):
            overlap = in_strip * compute_overlap(along, *edges.value[index : index + 2])
            weights = overlap if average.weights is None else overlap * average.weights
            row = {name: values[index : index + 1] for name, values in columns.items()}
            arguments = (
                pixels,
                skymap,
                average._replace(weights=weights),
                (overlap <= 0).astype(int),
            )
            table = tabulate_regions(*arguments, row, regions="all", membership="whole")
            table["region"] = [region]
            del table["purity"]
            tables.append(table)
    for table in tables[1:]:
        table.meta.clear()
    tables[0].meta["bar_length"] = float(bar.length.value)
    return vstack(tables)
