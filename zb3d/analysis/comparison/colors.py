"""Colors by region: the paper's Figures 9 and 10."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.equal_radius import ComparisonRange, EqualRadiusComparison
from zb3d.analysis.statistics.averaging import Average, express_ratio, select_operands
from zb3d.analysis.statistics.estimators import (
    FunctionOfMeans,
    PixelStatistic,
    Statistic,
    compute_median,
    divide_or_nan,
)
from zb3d.analysis.statistics.pixels import Annuli, Bins, PixelSelection, Range
from zb3d.analysis.statistics.tables import tabulate_regions
from zb3d.exceptions import MeasurementError
from zb3d.flags import StringEnum
from zb3d.formats.fits.units import UnitLike
from zb3d.kernels.binning import sum_color_annuli
from zb3d.maps.cutout import MAG_PER_LN, Cutout
from zb3d.maps.disk import Disk
from zb3d.segmentation.components import Membership, Region, parse_choice
from zb3d.segmentation.masks import Masks

__all__ = ["N_BINS", "RADIUS_RANGE", "bar_colors", "color_profile", "summarize_colors"]

#: The paper's radial bins: 25 from 0.2 to 1 R90.
N_BINS, RADIUS_RANGE = 25, (0.2, 1.0)
_BAR_REGIONS = (Region.BAR, Region.NON_BAR, Region.ALL)
#: Empirical; a smaller fraction of valid pixels does not represent the galaxy in a sample.
_MIN_VALID_FRACTION = 0.25


class _ColorMethod(StringEnum):
    FLUX = "flux"
    PIXEL = "pixel"
    MEDIAN = "median"


class _BandPair:
    """Two bands at the selected pixels, which is faster than `Cutout.color` on the whole image."""

    def __init__(self, cutout: Cutout, selection: PixelSelection, bands: Sequence[str]) -> None:
        self.selection, self._color_term = selection, cutout.color_term(*bands)
        # The operands are in the order of `Cutout.color`, so that the same band weights the other.
        self._bands = [cutout[band] for band in reversed(bands)]
        self._fluxes = select_operands(self._bands, selection)
        self._red, self._blue = self._fluxes.astype(np.result_type(*(b.data for b in self._bands)))
        self.valid = selection.find_valid_pixels(*self._bands)
        if not self.valid.any():
            raise MeasurementError(
                f"{cutout.metadata.source or 'the cutout'}: no pixel of the galaxy has data in "
                f"both {' and '.join(bands)}"
            )

    @cached_property
    def is_positive(self) -> np.ndarray:
        return self.valid & (self._blue > 0) & (self._red > 0)

    @cached_property
    def pixel_colors(self) -> np.ndarray:
        """Each pixel's color, which is defined only where `is_positive`."""
        with np.errstate(all="ignore"):
            log_ratio = np.log(self._red / self._blue)
            return log_ratio * np.float32(MAG_PER_LN) + np.float32(self._color_term)

    def _build_flux_estimator(self) -> FunctionOfMeans:
        errors = [self.selection.take_errors(band) for band in self._bands]
        backgrounds = [band.sky_error for band in self._bands]
        return FunctionOfMeans(
            self._compute_color, self._fluxes, errors, backgrounds, derivative=_differentiate_color
        )

    def build_average(self, method: _ColorMethod) -> Average:
        """Return a method's estimator, and the pixels that it can use."""
        estimator = self._build_flux_estimator()
        if method is _ColorMethod.FLUX:
            return Average(estimator, u.mag, self.valid, None, {})
        (red_error, blue_error), error = estimator.errors, None
        if blue_error is not None and red_error is not None:
            with np.errstate(all="ignore"):
                error = MAG_PER_LN * np.hypot(blue_error / self._blue, red_error / self._red)
        statistic = Statistic.MEAN if method is _ColorMethod.PIXEL else Statistic.MEDIAN
        shifts = estimator.compute_background_shifts()
        pixel_estimator = PixelStatistic(
            statistic, self.pixel_colors, error, background_shifts=shifts
        )
        return Average(pixel_estimator, u.mag, self.is_positive, None, {})

    def build_comparison(self, radii: ComparisonRange) -> EqualRadiusComparison:
        """Return the comparison of `zb3d.arm_contrast`, for the color of these bands."""
        expression = express_ratio(self._build_flux_estimator(), self.valid)
        psf_fwhm = max((band._psf for band in self._bands if band._psf is not None), default=None)
        correlation = max(band.correlation for band in self._bands)
        data = self._bands[0]._replace_attributes(_psf=psf_fwhm, correlation=correlation)
        return EqualRadiusComparison(self.selection, radii, expression, data)

    def measure_profiles(self, annuli: Annuli) -> dict[str, np.ndarray]:
        """Return the profiles of the whole arm mask and of all pixels, by flux and by pixel."""
        is_arm = self.selection.compute_membership(Region.ARM, Membership.WHOLE)
        colors = self.pixel_colors.astype(np.float32, copy=False)
        bins = self.selection.radius, annuli.limits, annuli.count
        sums = sum_color_annuli(*bins, is_arm, self.valid, self._fluxes, colors)
        sums[:, 0] += sums[:, 1]
        red, blue, pixel_count, color = sums.transpose(2, 0, 1)
        profiles = {
            "flux": self._compute_color([red, blue]),
            "pixel": divide_or_nan(color, pixel_count),
        }
        return {
            f"{region}_{method}_profile": profile[:, index]
            for method, profile in profiles.items()
            for region, index in ((Region.ARM, 1), (Region.ALL, 0))
        }

    def measure_bar_colors(self, in_disk: np.ndarray) -> dict[str, float]:
        """Return the medians of `bar_colors`, within the pixels ``in_disk``."""
        has_color = self.is_positive & in_disk
        bar, non_bar = (
            self.pixel_colors[self.selection.compute_membership(key, Membership.WHOLE) & has_color]
            for key in (Region.BAR, Region.NON_BAR)
        )
        medians = {"bar_color": compute_median(bar), "nonbar_color": compute_median(non_bar)}
        if len(non_bar) == np.count_nonzero(has_color):
            return medians | {"all_color": medians["nonbar_color"]}
        return medians | {"all_color": compute_median(self.pixel_colors[has_color])}

    def _compute_color(self, means: Sequence[np.ndarray]) -> np.ndarray:
        red, blue = means
        ratio = red / np.where(np.minimum(red, blue) > 0, blue, np.nan)
        return MAG_PER_LN * np.log(ratio) + self._color_term


def _differentiate_color(means: np.ndarray) -> np.ndarray:
    """Return a color's derivatives with respect to its red and blue fluxes."""
    red, blue = means.tolist()
    return np.array([MAG_PER_LN / red, -MAG_PER_LN / blue] if min(red, blue) > 0 else [np.nan] * 2)


def color_profile(
    cutout: Cutout,
    masks: Masks | None,
    disk: Disk,
    *,
    bands: Sequence[str] = ("g", "r"),
    method: str = "flux",
    bins: Bins = N_BINS,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    regions: Sequence[str] | None = None,
    membership: str = "exclusive",
) -> QTable:
    """Measure a color in elliptical annuli, by region.

    Parameters
    ----------
    cutout : `zb3d.Cutout`
        The image. A pixel is used only if both bands have data.
    masks, disk : `zb3d.Masks` (or None) and `zb3d.Disk`
        As for `zb3d.radial_profile`.
    bands : pair of str, optional
        The bluer band and the redder.
    method : {"flux", "pixel", "median"}, optional
        The color of the summed fluxes, or the mean or median of the pixels' colors. The
        last two must exclude negative pixels, which biases them where the disk is faint. The
        paper's Figure 9 is ``method="pixel", membership="whole"``.
    bins, radius_range, radius_unit, regions, membership : optional
        As for `zb3d.radial_profile`, but by default 25 bins from 0.2 to 1 R90, in units of R90.

    Returns
    -------
    table : `~astropy.table.QTable`
        As from `zb3d.radial_profile`, in magnitudes.

    Notes
    -----
    The image is preprocessed first; see `zb3d.Cutout.cleaned`. Masks that were derived from color
    images, as the ZooBot:3D release's were, can be biased towards blue pixels.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, arm_color=-0.1)
    >>> table = zb3d.color_profile(galaxy.cutout, galaxy.segmentation.threshold(), galaxy.disk)
    >>> arm, interarm = (table["value"][table["region"] == key] for key in ("arm", "interarm"))
    >>> bool(arm[12] < interarm[12])
    True
    """
    if not isinstance(cutout, Cutout):
        raise TypeError(f"cutout must be a zb3d.Cutout, got {type(cutout).__name__}")
    method, name = parse_choice(_ColorMethod, method, "method"), " - ".join(bands)
    annuli = Annuli(disk, cutout.grid, bins, radius_range, radius_unit, RADIUS_RANGE)
    cutout = cutout.cleaned(disk, bands)
    selection = PixelSelection(cutout.grid, masks, disk, annuli.limits)
    average = _BandPair(cutout, selection, bands).build_average(method)
    bin_index, columns = annuli.find_bins(selection.radius), annuli.build_columns()
    settings: dict[str, Any] = {"regions": regions, "membership": membership, "method": method}
    settings |= {"name": name, "quantity": name, "radius_unit": annuli.unit_name}
    return tabulate_regions(selection, cutout, average, bin_index, columns, **settings)


def bar_colors(
    cutout: Cutout, masks: Masks, disk: Disk, *, bands: Sequence[str] = ("g", "r")
) -> QTable:
    """Measure the median pixel color of the bar, the rest, and the whole disk (Figure 10).

    The disk extends from its center to its edge, R90.

    Parameters
    ----------
    cutout, masks, disk : `zb3d.Cutout`, `zb3d.Masks` and `zb3d.Disk`
        As for `color_profile`.
    bands : pair of str, optional
        The bluer band and the redder.

    Returns
    -------
    table : `~astropy.table.QTable`
        The regions "bar", "non-bar" and "all", with the columns of `zb3d.radial_profile`.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, bar_length=8)
    >>> bar, rest, _ = zb3d.bar_colors(galaxy.cutout, galaxy.segmentation.threshold(), galaxy.disk)
    >>> bool(bar["value"] > rest["value"])
    True
    """
    radius_range = Annuli(disk, cutout.grid).limits * disk.unit
    options: dict[str, Any] = {"bins": 1, "radius_range": radius_range, "regions": _BAR_REGIONS}
    options |= {"method": _ColorMethod.MEDIAN, "membership": Membership.WHOLE}
    return color_profile(cutout, masks, disk, bands=bands, **options)


def summarize_colors(
    cutout: Cutout,
    masks: Masks,
    disk: Disk,
    bands: Sequence[str] = ("g", "r"),
    features: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the values of `color_profile` with whole masks and of `bar_colors`, without errors.

    Each of ``features`` adds the color difference of `zb3d.arm_contrast`, and its error.
    """
    grid = cutout.grid
    annuli = Annuli(disk, grid, N_BINS, default_range=RADIUS_RANGE)
    radii = ComparisonRange(Annuli(disk, grid))
    cutout = cutout.cleaned(disk, bands) if cutout.clean else cutout
    selection, limits = radii.select_pixels(grid, masks), radii.annuli.limits
    pair, in_disk = _BandPair(cutout, selection, bands), selection.radius < limits[1]
    valid_fraction = np.count_nonzero(pair.valid & in_disk) / (np.count_nonzero(in_disk) or 1)
    if valid_fraction < _MIN_VALID_FRACTION:
        raise MeasurementError(
            f"{cutout.metadata.source or 'the cutout'}: only {valid_fraction:.1%} of the galaxy "
            f"has data in both {' and '.join(bands)}, and the minimum is {_MIN_VALID_FRACTION:.0%}"
        )
    summary: dict[str, Any] = pair.measure_profiles(annuli)
    summary |= pair.measure_bar_colors(in_disk)
    summary["fraction_left_out"] = 1 - valid_fraction
    default_comparison = pair.build_comparison(radii)
    for feature in features:
        comparison = default_comparison
        if (wider := radii.adapt_to_region(feature, masks, grid)) is not radii:
            comparison = _BandPair(
                cutout, wider.select_pixels(grid, masks), bands
            ).build_comparison(wider)
        value, error, _ = comparison.measure_region(feature).tolist()
        summary |= {
            f"{feature}_color_difference": value,
            f"{feature}_color_difference_error": error,
        }
    return summary | {"flags": selection.build_flags(pair.valid, cutout, limits)}
