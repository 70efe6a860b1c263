"""Line ratios by region."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.profiles import radial_profile
from zb3d.analysis.statistics.pixels import Bins, Range, convert_to_skymap
from zb3d.analysis.statistics.sharing import share_results
from zb3d.formats.fits.units import UnitLike
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps, NamedMaps
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.masks import Masks

__all__ = ["BPT_LINES", "bpt", "line_ratio"]

#: The numerator and the denominator of each axis of the BPT diagram.
BPT_LINES = frozendict(nii_halpha=("NII6583", "Halpha"), oiii_hbeta=("OIII5007", "Hbeta"))


def line_ratio(
    top: MapLike,
    bottom: MapLike,
    masks: Masks | None,
    disk: Disk | None = None,
    *,
    log: bool = False,
    bins: Bins = 1,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    regions: Sequence[str] | None = None,
    membership: str = "exclusive",
) -> QTable:
    """Sum two maps over each region, and then divide.

    Unlike a mean of the pixels' ratios, this is not biased by faint pixels and needs no
    signal-to-noise threshold. Only pixels that are valid in both maps are summed.

    Parameters
    ----------
    top, bottom : `zb3d.SkyMap`
        Two fluxes on one grid.
    masks : `zb3d.Masks` or None
        As for `zb3d.radial_profile`.
    disk : `zb3d.Disk`, optional
        Sets the radii. Without a disk, they are measured from the center of the map.
    log : bool, optional
        Return the logarithm to base 10.
    bins, radius_range, radius_unit, regions, membership : optional
        As for `zb3d.radial_profile`, but by default there is one bin.

    Returns
    -------
    table : `~astropy.table.QTable`
        With the columns of `zb3d.radial_profile`. ``value`` is the sum of ``top`` over the sum of
        ``bottom``, or with ``log`` its logarithm in dex.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, noise=0)
    >>> ifu, masks = galaxy.ifu, galaxy.segmentation.threshold()
    >>> print(zb3d.line_ratio(ifu["Halpha"], ifu["Hbeta"], masks, galaxy.disk)["value"][0].round(2))
    3.6
    """
    ratio = SkyMap(convert_to_skymap(top), kind="flux") / SkyMap(
        convert_to_skymap(bottom), kind="flux"
    )
    if log:
        ratio = (ratio.log10() * u.dex).renamed(f"log10{ratio.name}")
    options: dict[str, Any] = {"radius_range": radius_range, "radius_unit": radius_unit}
    options |= {"bins": bins, "regions": regions, "membership": membership}
    return radial_profile(ratio, masks, disk or Disk.face_on(ratio.grid), **options)


@share_results()
def bpt(ifu: NamedMaps, masks: Masks, disk: Disk | None = None, **options: Any) -> QTable:
    """Locate each region on the [N II] diagram of Baldwin, Phillips and Terlevich (1981).

    Parameters
    ----------
    ifu : `zb3d.IFUMaps` or `zb3d.Galaxy`
        With Halpha, Hbeta, NII6583 and OIII5007. Only spaxels that are valid in all are used.
    masks, disk : `zb3d.Masks` and, optionally, `zb3d.Disk`
        As for `line_ratio`.
    **options
        As for `line_ratio`, except for ``log``.

    Returns
    -------
    table : `~astropy.table.QTable`
        For each region, ``nii_halpha`` and ``oiii_hbeta`` in dex, each with an ``_error``.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> table = zb3d.bpt(galaxy.ifu, galaxy.segmentation.threshold(), galaxy.disk)
    >>> print(table["nii_halpha"][0].round(1))
    -0.4 dex
    """
    ifu = ifu if hasattr(ifu, "masks") else IFUMaps.read(ifu)
    lines = {name: ifu[name] for pair in BPT_LINES.values() for name in pair}
    invalid = np.any([line.mask for line in lines.values()], axis=0)
    tables = []
    columns: dict[str, Any] = {}
    for name, (numerator, denominator) in BPT_LINES.items():
        top, bottom = lines[numerator].masked(invalid), lines[denominator]
        tables.append(ratio := line_ratio(top, bottom, masks, disk, log=True, **options))
        columns |= {name: ratio["value"], f"{name}_error": ratio["error"]}
    table = tables[0]
    table.remove_columns(["value", "error", "scatter"])
    table.add_columns(list(columns.values()), names=list(columns))
    table.meta |= {"name": "BPT", "quantity": "BPT"}
    return table
