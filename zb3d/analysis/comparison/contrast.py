"""The contrast of arms, a bar, a ring or the center with the disk at the same radius."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable
lazy from matplotlib.axes import Axes

from zb3d.analysis.comparison.equal_radius import ComparisonRange
from zb3d.analysis.comparison.matching import FEATURE
from zb3d.analysis.comparison.tracer_comparison import ROTATION_COUNT, Comparison, ContrastSummary
from zb3d.analysis.kinematics.subtraction import TracerLike, prepare_tracer
from zb3d.analysis.statistics.pixels import Annuli, Bins, Range, build_provenance
from zb3d.analysis.statistics.results import Record, ResultTable
from zb3d.formats.fits.units import UnitLike
from zb3d.geometry.quantities import Length
from zb3d.maps.disk import Disk
from zb3d.maps.metadata import MapKind
from zb3d.segmentation.components import FEATURES, Membership, Region
from zb3d.segmentation.masks import Masks
lazy from zb3d.plotting import Canvas, plot_contrast

__all__ = ["Comparison", "Contrast", "arm_contrast"]


@dataclass(frozen=True)
class Contrast(Record):
    """The result of `arm_contrast`."""

    #: The contrast over all radii.
    value: u.Quantity
    #: The error to publish. It includes the galaxy's structure variance, as well as noise.
    error: u.Quantity
    #: The error from the noise in the data alone.
    noise_error: u.Quantity
    #: The value corrected for the PSF: a ratio by means of the probability map, and a streaming
    #: velocity, in the unit of `value`, as if it were uniform within the mask. Otherwise NaN.
    deblurred: float
    deblurred_error: float
    #: The two-sided probability that randomly rotated masks give a contrast this extreme.
    p_value: float
    #: The order of the masks' rotational symmetry.
    symmetry: int
    #: The fraction of the feature's flux that originates in it, given the PSF.
    purity: float
    #: The fraction of the feature's pixels that are valid and have surroundings at their radius.
    fraction_kept: float
    flags: tuple[str, ...]
    #: The same in each annulus, as ``value``, ``error`` and ``noise_error`` at each ``radius``.
    profile: QTable = field(repr=False)
    #: The overall ``value`` with the masks rotated by each ``angle``.
    null: QTable = field(repr=False)
    meta: dict[str, Any] = field(repr=False)

    def plot(self, ax: Canvas | None = None) -> Axes:
        """Plot the contrast against radius; see `zb3d.plotting.plot_contrast`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            Where to plot. By default, in a new figure.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_contrast(self, ax=ax)


def arm_contrast(
    skymap: TracerLike,
    masks: Masks,
    disk: Disk,
    *,
    region: str = "arm",
    kind: str | None = None,
    buffer: Length | None = None,
    bins: Bins = 10,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    n_rotations: int = ROTATION_COUNT,
    subtract_rotation: bool = True,
) -> Contrast:
    """Compare the arms, the bar, rings or the center with the disk at the same deprojected radius.

    Each pixel of the arms or the bar is paired with the mean of the interarm pixels at exactly its
    own radius, so a radial gradient gives no contrast, even inside one annulus. Pixels with
    no interarm at their radius are excluded. A pixel opposite a masked one has double weight,
    since most galaxies have two-fold symmetry.

    A ring and the center leave no disk at their radii, so they are compared with its radial trend:
    an exponential for a flux, and a straight line for anything else. The trend is interpolated
    across each ring from one ring width on either side. For the center it is extrapolated from
    0.15-0.6 R90. Neither has a ``p_value``, since a rotation does not move them.

    The bar and rings include their pixels inside the center, where the unmasked pixels at the same
    radius stand for the interarm disk.

    A velocity field is compared after `zb3d.fit_rotation_curve`'s model is subtracted, as a
    tangential velocity in the disk: positive where the feature rotates faster than the interarm
    disk. ``error`` includes the model's. A ring and the center are NaN, since the fitted curve
    absorbs their streaming. Dispersions are compared as they are.

    Parameters
    ----------
    skymap, masks, disk : `zb3d.SkyMap`, `zb3d.Masks` and `zb3d.Disk`
        As for `zb3d.radial_profile`. The map may be a `~zb3d.analysis.RotationCurve`.
    region : {"arm", "bar", "ring", "center"}, optional
        The feature.
    kind : {"ratio", "difference"}, optional
        By default a ratio for a flux or a surface brightness, and a difference for anything else.
        Either way, the means are weighted as in `zb3d.radial_profile`.
    buffer : `~astropy.units.Quantity`, optional
        Exclude interarm pixels within this projected distance of any mask.
    bins, radius_range, radius_unit : optional
        As for `zb3d.radial_profile`. For rings, the default range includes any beyond R90.
    n_rotations : int, optional
        The number of orientations of the masks for ``p_value``, whose minimum is 4 over
        this. They span one period of the masks' symmetry, since a two-armed mask rotated by
        180 degrees coincides with the arms again. 0 skips the test.
    subtract_rotation : bool, optional
        False compares the line-of-sight velocities of a velocity field, rotation included.

    Returns
    -------
    contrast : `Contrast`
        The overall ``value`` and ``error``, and a ``profile`` against radius. No contrast is a
        ratio of 1, or a difference of 0. The value is NaN if no pixel could be paired.

    Notes
    -----
    The PSF lowers a contrast; compare surveys by ``deblurred``. A mask correlates with the noise
    and the clumps of the image that it was derived from, so a contrast in that image is flagged
    "same_image" and has no ``p_value``: prefer an independent tracer. The test is conservative,
    because the rotated masks still overlap the arms.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, n_arms=2, pitch_angle=25, irregularity=0)
    >>> masks = galaxy.segmentation.threshold()
    >>> contrast = zb3d.arm_contrast(galaxy.ifu["Halpha"], masks, galaxy.disk)
    >>> bool(contrast.value > 1.3), contrast.symmetry, contrast.p_value < 0.1
    (True, 2, True)
    """
    tracer = prepare_tracer(skymap, disk, subtract_rotation=subtract_rotation)
    skymap = tracer.skymap
    kind = kind or skymap.comparison
    if region not in FEATURES:
        raise ValueError(f"region must be one of {FEATURES}, got {region!r}")
    if kind not in ("ratio", "difference"):
        raise ValueError(f"kind must be 'ratio' or 'difference', got {kind!r}")
    if kind == "ratio" and (skymap.kind == MapKind.LOGARITHM or tracer.rotation):
        raise ValueError(
            f"kind must be 'difference' for {skymap.kind} {skymap.name!r}, got 'ratio'"
        )
    annuli = Annuli(disk, skymap.grid, bins, radius_range, radius_unit)
    if not isinstance(buffer, u.Quantity | None):
        raise TypeError(f"buffer must be a quantity such as 1 * u.{disk.unit}, got {buffer!r}")
    width = 0.0 if buffer is None else float(buffer.value * disk.length_of(buffer.unit))
    is_default = radius_range is None and np.ndim(bins) == 0
    radii = ComparisonRange(annuli, width).adapt_to_region(
        region, masks, skymap.grid, is_default=is_default, unit=radius_unit
    )
    comparison = Comparison(tracer, masks, radii, kind)
    summary = comparison.summarize_contrast(region, n_rotations)
    return _build_contrast(comparison, Region(region), summary)


def _build_contrast(comparison: Comparison, region: Region, summary: ContrastSummary) -> Contrast:
    """Attach units to a summary, and tabulate its annuli and its rotations."""
    annuli, unit, labels = comparison.radii.annuli, comparison.unit, summary.labels
    count, bin_index = annuli.count, comparison.pixels.bin_index
    total_counts, paired_counts = (
        np.bincount(bin_index[pixels], minlength=count)[:count]
        for pixels in (labels == FEATURE, summary.match.feature)
    )
    columns = annuli.build_columns() | {"region": [str(region)] * count}
    columns |= zip(("value", "error", "noise_error"), summary.rows[-count:].T * unit, strict=True)
    columns["n_pixels"] = paired_counts
    columns["fraction_kept"] = paired_counts / np.maximum(total_counts, 1)
    if comparison.usage is not None:
        columns["flux_fraction"] = comparison.compute_flux_fractions(labels, region)[-count:]
    purities = _compute_purities(comparison, region, summary)
    meta = _build_meta(comparison, region, list(summary.flags))
    return Contrast(
        value=summary.value * unit,
        error=summary.error * unit,
        noise_error=summary.noise_error * unit,
        deblurred=summary.deblurred,
        deblurred_error=summary.deblurred_error,
        p_value=summary.p_value,
        symmetry=comparison.find_symmetry(labels, region),
        purity=float(purities[0]),
        fraction_kept=float(paired_counts.sum()) / max(int(total_counts.sum()), 1),
        flags=summary.flags,
        profile=ResultTable(columns | {"purity": purities[-count:]}, meta=meta),
        null=ResultTable({"angle": summary.angles * u.deg, "value": summary.null * unit}),
        meta=meta,
    )


def _compute_purities(
    comparison: Comparison, region: Region, summary: ContrastSummary
) -> np.ndarray:
    """Return the mean purity of each row of a summary, or NaN without a value or a PSF."""
    purities, psf = np.full(len(summary.rows), np.nan), comparison.skymap.psf
    if psf is None or not psf.value:
        return purities
    weights = comparison.selection.compute_membership(
        region, Membership.PSF, psf, split_center=False
    )[summary.match.feature]
    for index, subset in enumerate(comparison.pixels.list_subsets(summary.match)):
        if np.isfinite(summary.rows[index, 0]):
            purities[index] = (weights if subset is None else weights[subset]).mean()
    return purities


def _build_meta(comparison: Comparison, region: Region, flags: list[str]) -> dict[str, Any]:
    skymap, (annuli, buffer, _) = comparison.skymap, comparison.radii
    settings: dict[str, Any] = {"kind": comparison.kind, "region": region, "buffer": buffer}
    settings["weighted_by"] = None if skymap.weights is None else skymap.weights.name
    settings |= comparison.tracer.describe_rotation()
    settings["radius_unit"] = annuli.unit_name
    settings["errors"] = comparison.pixels.errors.noise.format_description()
    return build_provenance(skymap, comparison.masks, annuli.disk, **settings, flags=flags)
