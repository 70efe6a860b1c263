"""The total star-formation rate of each region."""

from collections.abc import Sequence

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.profiles import region_statistics
from zb3d.analysis.spectroscopy.gas import exclude_non_star_forming, sfr_density
from zb3d.analysis.statistics.pixels import Range
from zb3d.formats.fits.units import UnitLike
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import NamedMaps
from zb3d.segmentation.masks import Masks

__all__ = ["SFR_UNIT", "measure_sfr"]

SFR_UNIT = u.solMass / u.yr


def measure_sfr(
    lines: NamedMaps,
    masks: Masks | None,
    disk: Disk,
    *,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    regions: Sequence[str] | None = None,
) -> QTable:
    """Measure each region's total star-formation rate, from its summed H-alpha and H-beta.

    The sums include pixels that are too faint for `sfr_density`. Composite and AGN pixels are
    excluded if there are NII6583 and OIII5007 maps. Otherwise the result is flagged
    "bpt_incomplete", and any NII6583 map excludes pixels with log([N II] / H-alpha) > -0.2.
    Masked pixels are not extrapolated over.

    Parameters
    ----------
    lines : `zb3d.IFUMaps`, `zb3d.Galaxy` or dict of `zb3d.SkyMap`
        As for `sfr_density`.
    masks, disk : `zb3d.Masks` (or None) and `zb3d.Disk`
        As for `zb3d.radial_profile`. The disk must have a redshift.
    radius_range, radius_unit, regions : optional
        As for `zb3d.radial_profile`. By default, from the center to R90.

    Returns
    -------
    table : `~astropy.table.QTable`
        The columns of `zb3d.region_statistics` except ``scatter``, with ``value`` and ``error`` in
        solar masses per year. The value is NaN if ``flux_fraction`` is below one half. The error
        is that of the line fluxes, and omits the calibration's and the distance's.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> masks, disk = galaxy.segmentation.threshold(), galaxy.disk.replace(redshift=0.03)
    >>> print(zb3d.analysis.measure_sfr(galaxy.ifu, masks, disk)["value"].unit)
    solMass / yr
    """
    density = exclude_non_star_forming(sfr_density(lines, disk), lines)
    density.grid.require_wcs("Halpha, whose total SFR requires the pixel area,")
    table = region_statistics(
        density, masks, disk, radius_range=radius_range, radius_unit=radius_unit, regions=regions
    )
    pixel_area = (density.grid.scale / disk.length_of("kpc") * u.kpc) ** 2 / disk.axis_ratio
    for column in ("value", "error"):
        table[column] = (table[column] * np.asarray(table["n_pixels"]) * pixel_area).to(SFR_UNIT)
    table.remove_column("scatter")
    table.meta |= {"name": "SFR", "quantity": "SFR", "statistic": "total, from summed fluxes"}
    return table
