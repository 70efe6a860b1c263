"""Statistics of any map by region: against radius, against azimuth, and overall."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.statistics.averaging import build_average
from zb3d.analysis.statistics.estimators import Statistic
from zb3d.analysis.statistics.pixels import (
    MAX_BIN_COUNT,
    Annuli,
    Bins,
    PixelSelection,
    Range,
    build_bin_columns,
    build_provenance,
    convert_to_skymap,
    validate_edges,
)
from zb3d.analysis.statistics.results import ResultTable
from zb3d.analysis.statistics.tables import tabulate_regions
from zb3d.flags import Flag
from zb3d.formats.fits.units import UnitLike
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike
from zb3d.segmentation.components import FEATURES, Region
from zb3d.segmentation.masks import Masks

__all__ = ["azimuthal_profile", "pixel_table", "radial_profile", "region_statistics"]

#: The largest span of azimuth edges in degrees, with a tolerance for rounding.
_MAX_AZIMUTH_SPAN = 360 + 1e-9


def radial_profile(
    skymap: MapLike,
    masks: Masks | None,
    disk: Disk,
    *,
    bins: Bins = 10,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    statistic: str = "mean",
    weights: MapLike | None = None,
    regions: Sequence[str] | None = None,
    membership: str = "exclusive",
) -> QTable:
    """Measure a map in elliptical annuli, in each region and overall.

    Parameters
    ----------
    skymap : `zb3d.SkyMap`
        The data. An `~astropy.nddata.NDData` or a Marvin ``Map`` is also accepted.
    masks : `zb3d.Masks` or None
        On any grid. With None, only the region "all" is measured.
    disk : `zb3d.Disk`
        Sets the deprojected radius of each pixel's center.
    bins : int or array-like, optional
        The number of equal bins, or their edges.
    radius_range : (inner, outer), optional
        By default from the center to R90, or else to 2.5 R50, or else over all the data.
    radius_unit : unit-like, "R50", "R90" or "Rbar", optional
        Of the table's radii, and of radii given without a unit. By default, arcsec.
    statistic : {"mean", "median", "sum"}, optional
        The mean of a ratio of two maps, or of any function of such ratios, is computed from
        their summed fluxes. A sum is of the valid pixels alone (see ``fraction_kept``), and for a
        surface brightness it is multiplied by their area.
    weights : `zb3d.SkyMap` or array-like, optional
        By default the map's, such as the continuum for an equivalent width; False disables
        them. Masked and negative weights count as zero.
    regions : list of str, optional
        From "arm", "bar", "interarm", "center", "ring", "non-bar" and "all". By default all but
        "non-bar", without "ring" if there is no ring map, or "center" if the disk has no radii.
        The center is within 0.15 R90. The bar and rings overlap it, and the interarm excludes it.
    membership : {"exclusive", "whole", "soft", "psf"}, optional
        "exclusive" assigns a pixel in several masks to the one with the highest probability, and
        excludes the center from the arms. "whole" leaves each mask complete.
        "soft" applies no threshold, and weights pixels by the probability maps.
        "psf" weights them by the masks convolved with the data's PSF.

    Returns
    -------
    table : `~astropy.table.QTable`
        A row for each region and bin. ``value`` is the statistic, ``error`` its standard
        error, and ``scatter`` the standard deviation of the pixels. ``n_pixels`` were used,
        which is ``fraction_kept`` of those in the bin and equivalent to ``n_independent``
        measurements. ``purity`` is the fraction of their flux that comes from the region
        itself, given the PSF. An empty bin has NaN and zero. For attenuation, star formation and
        metallicity, ``flux_fraction`` is the fraction of the bin's H-alpha flux that was used.
        Below one half the value is NaN, with the flag "low_flux_fraction".

    Notes
    -----
    Errors are propagated from the map's uncertainty, allowing for bins and correlation. If it
    has none they come from the scatter, which includes real structure.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> masks = galaxy.segmentation.threshold(percentile=80)
    >>> table = zb3d.radial_profile(galaxy.ifu["Halpha"], masks, galaxy.disk, bins=5)
    >>> len(table), table.colnames[:5]
    (25, ['radius', 'radius_min', 'radius_max', 'region', 'value'])
    """
    skymap = convert_to_skymap(skymap, disk)
    annuli = Annuli(disk, skymap.grid, bins, radius_range, radius_unit)
    selection = PixelSelection(skymap.grid, masks, disk, annuli.limits)
    average = build_average(skymap, selection, statistic, weights)
    bin_index, columns = annuli.find_bins(selection.radius), annuli.build_columns()
    settings: dict[str, Any] = {"regions": regions, "membership": membership}
    settings["radius_unit"] = annuli.unit_name
    return tabulate_regions(selection, skymap, average, bin_index, columns, **settings)


def region_statistics(
    skymap: MapLike, masks: Masks | None, disk: Disk | None = None, **options: Any
) -> QTable:
    """Measure a map over the whole of each region.

    Parameters
    ----------
    skymap, masks : `zb3d.SkyMap` and `zb3d.Masks` (or None)
        As for `radial_profile`.
    disk : `zb3d.Disk`, optional
        Sets the range of radii. Without a disk, all of the data are used, and there is no center.
    **options
        As for `radial_profile`, except for ``bins``: there is a single bin.

    Returns
    -------
    table : `~astropy.table.QTable`
        A row for each region, with the columns of `radial_profile`; those of radius need a disk.
        For sums, ``light_fraction`` is each region's fraction of "all".

    Notes
    -----
    Arms and interarm lie at different radii, so a radial gradient alone makes them differ
    here. `zb3d.arm_contrast` compares them at equal radius.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> masks = galaxy.segmentation.threshold()
    >>> table = zb3d.region_statistics(galaxy.ifu["Halpha"], masks, galaxy.disk, statistic="sum")
    >>> table["region"].tolist(), float(table["light_fraction"][-1])
    (['arm', 'bar', 'interarm', 'center', 'all'], 1.0)
    """
    skymap = convert_to_skymap(skymap)
    if disk is None:  # Preprocessing needs the galaxy's center.
        skymap = skymap._replace_attributes(_meta=skymap.meta | {"clean": False})
    table = radial_profile(skymap, masks, disk or Disk.face_on(skymap.grid), bins=1, **options)
    if disk is None:
        table.remove_columns(["radius", "radius_min", "radius_max"])
        del table.meta["disk"], table.meta["radius_unit"]
        table.meta["flags"] = [flag for flag in table.meta["flags"] if flag != Flag.OFF_IMAGE]
    if options.get("statistic") == Statistic.SUM and Region.ALL in table["region"]:
        total = table["value"][table["region"] == Region.ALL]
        table["light_fraction"] = np.nan_to_num((table["value"] / total).to_value(u.one))
    return table


def azimuthal_profile(
    skymap: MapLike,
    masks: Masks | None,
    disk: Disk,
    *,
    bins: Bins = 18,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    statistic: str = "mean",
    weights: MapLike | None = None,
    regions: Sequence[str] | None = None,
    membership: str = "exclusive",
) -> QTable:
    """Measure a map in sectors of the disk, by region.

    The azimuth is that of `zb3d.Disk.polar`. `pixel_table` lists the unbinned pixels.

    Parameters
    ----------
    skymap, masks, disk : `zb3d.SkyMap`, `zb3d.Masks` (or None) and `zb3d.Disk`
        As for `radial_profile`.
    bins : int or array-like, optional
        The number of equal sectors, or their edges in degrees, which may span up to 360.
    radius_range, radius_unit, statistic, weights, regions, membership : optional
        As for `radial_profile`.

    Returns
    -------
    table : `~astropy.table.QTable`
        A row for each region and sector. The columns are those of `radial_profile`, with
        ``azimuth``, ``azimuth_min`` and ``azimuth_max`` in degrees in place of the radii.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> table = zb3d.azimuthal_profile(
    ...     galaxy.ifu["Halpha"], galaxy.segmentation.threshold(), galaxy.disk,
    ...     bins=4, radius_range=(0.5, 1.5), radius_unit="R50",
    ... )
    >>> print(table["azimuth"][:4])
    [ 45. 135. 225. 315.] deg
    """
    skymap = convert_to_skymap(skymap, disk)
    annuli = Annuli(disk, skymap.grid, 1, radius_range, radius_unit)
    if isinstance(bins, int | np.integer):
        bins = np.linspace(0, 360, min(max(bins, 0), MAX_BIN_COUNT) + 1)
    edges = u.Quantity(bins, u.deg)
    validate_edges(edges.value, "the edges in bins")
    start, upper_edges = edges.value[0], edges.value[1:] - edges.value[0]
    if upper_edges[-1] > _MAX_AZIMUTH_SPAN:
        raise ValueError(f"bins must span at most 360 degrees, got {edges}")
    selection = PixelSelection(skymap.grid, masks, disk, annuli.limits)
    average = build_average(skymap, selection, statistic, weights)
    bin_index = upper_edges.searchsorted(
        (selection.geometry.azimuth.astype(float) - start) % 360, "right"
    )
    columns = build_bin_columns("azimuth", edges)
    settings: dict[str, Any] = {"regions": regions, "membership": membership}
    settings |= {"radius_unit": annuli.unit_name, "radius_range": annuli.edges.tolist()}
    return tabulate_regions(selection, skymap, average, bin_index, columns, **settings)


def pixel_table(
    skymap: MapLike,
    masks: Masks,
    disk: Disk,
    *,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
) -> QTable:
    """List each valid pixel's position, region and value, as the paper's Figure 8 plots them.

    Parameters
    ----------
    skymap, masks, disk : `zb3d.SkyMap`, `zb3d.Masks` and `zb3d.Disk`
        As for `radial_profile`.
    radius_range, radius_unit : optional
        As for `radial_profile`.

    Returns
    -------
    table : `~astropy.table.QTable`
        ``x``, ``y``, ``radius``, ``azimuth``, ``region`` ("arm", "bar", "ring", "center",
        "interarm", "bar edge", "ring edge" or "uncovered"), ``value``, ``error`` and
        ``in_center``, which is also true for the bar's and rings' pixels there; and ``bin`` for
        binned data, whose pixels are not independent.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, bar_length=0)
    >>> table = zb3d.pixel_table(galaxy.ifu["Halpha"], galaxy.segmentation.threshold(), galaxy.disk)
    >>> sorted(set(table["region"].tolist()))
    ['arm', 'center', 'interarm']
    """
    skymap = convert_to_skymap(skymap, disk)
    annuli = Annuli(disk, skymap.grid, 1, radius_range, radius_unit)
    selection = PixelSelection(skymap.grid, masks, disk, annuli.limits)
    error = np.full(skymap.shape, np.nan) if skymap.error is None else skymap.error
    regions = (*FEATURES, Region.INTERARM)
    members = {str(region): selection.compute_membership(region) for region in regions}
    members |= {f"{region} edge": mask for region, mask in selection.select_edges().items()}
    columns = {
        "x": selection.geometry.pixels[1],
        "y": selection.geometry.pixels[0],
        "radius": selection.radius * (annuli.edges[-1] / annuli.limits[1]) * annuli.unit,
        "azimuth": selection.geometry.azimuth * u.deg,
        "region": np.select(list(members.values()), list(members), "uncovered"),
        "value": selection.select_values(skymap.data) * skymap.unit,
        "error": selection.select_values(error) * skymap.unit,
        "in_center": members[Region.CENTER],
    }
    if skymap.bins is not None:
        columns["bin"] = selection.select_values(skymap.bins)
    valid = selection.find_valid_pixels(skymap)
    flags = selection.build_flags(valid)
    meta = build_provenance(skymap, masks, disk, radius_unit=annuli.unit_name, flags=flags)
    return ResultTable(columns, meta=meta)[valid]
