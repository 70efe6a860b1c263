"""Profiles across spiral arms."""

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.equal_radius import ComparisonRange
from zb3d.analysis.comparison.tracer_comparison import Comparison
from zb3d.analysis.kinematics.subtraction import TracerLike, prepare_tracer
from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.morphology.arms.tables import find_nearest_ridge
from zb3d.analysis.statistics.pixels import (
    Annuli,
    Bins,
    Range,
    build_bin_columns,
    build_provenance,
    validate_edges,
)
from zb3d.analysis.statistics.results import ResultTable
from zb3d.exceptions import MeasurementError
from zb3d.segmentation.masks import Masks

__all__ = ["arm_profile"]

#: By default, strips extend this many arm widths to each side of the ridge.
_DEFAULT_HALF_WIDTH = 1.5
#: Each strip is a separate comparison with the whole disk, so their number is limited.
_MAX_STRIP_COUNT = 1000


def arm_profile(
    skymap: TracerLike,
    arms: Arms,
    masks: Masks | None = None,
    *,
    arm: int | None = None,
    bins: Bins = 11,
    radius_range: Range | None = None,
    subtract_rotation: bool = True,
) -> QTable:
    """Measure a map across the arms, from their inner, concave side to their outer.

    Each pixel belongs to the nearest ridge. A strip at some distance from the ridges is compared
    with the rest of the disk at the same radius, so the disk's radial gradient does not bias the
    profile. The bar is excluded.

    Parameters
    ----------
    skymap : `zb3d.SkyMap`
        The data. A velocity field gives its streaming velocity, as in `zb3d.arm_contrast`.
    arms : `zb3d.analysis.Arms`
        From `zb3d.measure_arms`.
    masks : `zb3d.Masks`, optional
        They define the bar and the exclusions. By default, those of the arms' map.
    arm : int, optional
        Measure across this arm alone.
    bins : int or array-like, optional
        The number of strips from -1.5 to 1.5 widths of an arm, or their edges. Edges are in
        widths, unless they are angles or lengths. Either way they lie in the plane of the disk.
    radius_range : (inner, outer), optional
        As for `zb3d.radial_profile`.
    subtract_rotation : bool, optional
        As for `zb3d.arm_contrast`.

    Returns
    -------
    table : `~astropy.table.QTable`
        For each ``offset`` from the ridge, which is positive on the outer side: ``value``, a ratio
        for a flux and a difference for anything else, and its ``error``, ``noise_error`` and
        ``n_pixels`` as in `zb3d.arm_contrast`.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, n_arms=2, clumps=0, irregularity=0)
    >>> arms = zb3d.measure_arms(galaxy.segmentation, galaxy.disk)
    >>> table = zb3d.arm_profile(galaxy.ifu["Halpha"], arms)
    >>> int(table["value"].argmax()), len(table)
    (5, 11)
    """
    if not arms.n_arms:
        raise MeasurementError(f"arms must contain a traced arm, got none, with flags {arms.flags}")
    if arm is not None:
        arms.require(arm)
    if isinstance(bins, int | np.integer):
        edge_count = min(max(bins, 0), _MAX_STRIP_COUNT) + 1
        bins = np.linspace(-_DEFAULT_HALF_WIDTH, _DEFAULT_HALF_WIDTH, edge_count)
    edges, disk = u.Quantity(bins, dtype=float), arms.disk
    validate_edges(edges.value, "the edges in bins", _MAX_STRIP_COUNT)
    tracer = prepare_tracer(skymap, disk, subtract_rotation=subtract_rotation)
    skymap, masks = tracer.skymap, masks or arms.segmentation.threshold()
    comparison = Comparison(
        tracer, masks, ComparisonRange(Annuli(disk, skymap.grid, 1, radius_range))
    )
    major, minor = comparison.selection.geometry.coordinates
    point_index, offset, is_selected = find_nearest_ridge(arms.ridges, major + 1j * minor)
    arm_number = np.asarray(arms.ridges["arm"])[point_index]
    if arm is not None:
        is_selected = is_selected & (arm_number == arm)
    in_widths = edges.unit == u.one
    offset /= arms.arms["width"].value[arm_number - 1] if in_widths else disk.length_of(edges.unit)
    strip_index = np.where(is_selected, edges.value.searchsorted(offset) - 1, -1)
    strips = [comparison.measure_strip(strip_index == index) for index in range(len(edges) - 1)]
    rows, pixel_counts = map(np.array, zip(*strips, strict=True))
    columns = build_bin_columns("offset", edges) | {"region": ["arm"] * len(rows)}
    columns |= zip(("value", "error", "noise_error"), rows.T * comparison.unit, strict=True)
    settings = {"kind": comparison.kind, "arm": arm, "flags": comparison.build_flags()}
    settings["offset_unit"] = "arm widths" if in_widths else None
    meta = build_provenance(skymap, masks, disk, **settings, **tracer.describe_rotation())
    meta["name"] = f"{skymap.name}, {comparison.kind} to the disk at equal radius"
    return ResultTable(columns | {"n_pixels": pixel_counts}, meta=meta)
