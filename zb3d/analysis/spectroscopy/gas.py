"""Attenuation, star formation, metallicity and excitation, from maps of emission lines.

A pixel has a value only if its lines are detected. Each result also carries its formula, so a
region's value is that of the region's summed fluxes, which include the other pixels.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from scipy import ndimage

from zb3d.flags import Flag
from zb3d.maps.disk import Disk
from zb3d.maps.formula import Formula, ReferenceFlux
from zb3d.maps.ifu import NamedMaps
from zb3d.maps.metadata import MapKind
from zb3d.maps.skymap import SkyMap

__all__ = [
    "BPT_CLASSES",
    "CALIBRATIONS",
    "MIN_FLUX_FRACTION",
    "attenuation",
    "bpt_class",
    "exclude_non_star_forming",
    "exclude_pixels",
    "find_non_star_forming",
    "metallicity",
    "sfr_density",
]

#: A region's value must come from at least this fraction of its H-alpha flux to represent it.
MIN_FLUX_FRACTION = 0.5
#: The conventional signal-to-noise ratio of a detected line.
_MIN_SNR = 3
#: The same for a sum of pixels, whose error in quadrature is up to 3 times too small in IFU data.
_MIN_SUMMED_SNR = 3 * _MIN_SNR
#: The widths in pixels of the boxes in which faint pixels are summed: from a PSF to a whole IFU.
_BOX_WIDTHS = (5, 15, 45, 135)
_N2_LINE_NAMES = ("NII6583", "Halpha")
_BPT_LINE_NAMES = (*_N2_LINE_NAMES, "OIII5007", "Hbeta")
#: The intrinsic ratio of H-alpha to H-beta: case B recombination at 10,000 K.
_CASE_B = 2.86
#: A / E(B-V) in V and at the two lines, from Cardelli, Clayton and Mathis (1989).
_R_V, _K_ALPHA, _K_BETA = 3.1, 2.535, 3.609
#: The rate per H-alpha luminosity for a Kroupa IMF (Kennicutt and Evans 2012).
_SFR_PER_LUMINOSITY = 10**-41.27 * u.solMass / u.yr / (u.erg / u.s)
_SFR_DENSITY_UNIT = u.solMass / u.yr / u.kpc**2
#: The values of `bpt_class` are indices into this.
BPT_CLASSES = ("unclassified", "star-forming", "composite", "AGN")
_UNCLASSIFIED, _STAR_FORMING, _COMPOSITE, _AGN = range(len(BPT_CLASSES))
#: The parameters of y = scale / (x - x0) + y0, in dex, for the two BPT boundaries.
_KEWLEY_CURVE, _KAUFFMANN_CURVE = (0.61, 0.47, 1.19), (0.61, 0.05, 1.3)
#: Gas above this log([N II] / H-alpha) is ionized by an AGN (Stasinska et al. 2006). Their limit of
#: -0.4 for pure star formation is not used, because it also excludes metal-rich H II regions.
_MAX_N2_INDEX = -0.2

#: The coefficient of log([N II] / H-alpha) in the index of Dopita et al. (2016).
_N2S2_HALPHA_COEFFICIENT = 0.264


class Calibration(NamedTuple):
    """12 + log(O/H) as a function of an index, over the range where it was fitted."""

    lines: str
    intercept: float
    slope: float
    limits: tuple[float, float]
    source: str
    #: The coefficient a and the offset b of an additional term, a (index + b)**5.
    quintic_term: tuple[float, float] | None = None


CALIBRATIONS = frozendict(
    O3N2=Calibration("O3N2", 8.533, -0.214, (-1.1, 1.7), "Marino et al. 2013"),
    N2=Calibration("N2", 8.743, 0.462, (-1.6, -0.2), "Marino et al. 2013"),
    O3N2_PP04=Calibration("O3N2", 8.73, -0.32, (-1.0, 1.9), "Pettini and Pagel 2004"),
    N2_PP04=Calibration("N2", 8.90, 0.57, (-2.5, -0.3), "Pettini and Pagel 2004"),
    # The limits are those of the photoionization models, 12 + log(O/H) from 7.63 to 9.23.
    N2S2=Calibration("N2S2", 8.77, 1.0, (-1.04, 0.39), "Dopita et al. 2016", (0.45, 0.3)),
)


def _update_meta(skymap: SkyMap, **meta: Any) -> SkyMap:
    return skymap._replace_attributes(_meta=skymap.meta | meta)


def _find_detections(lines: Sequence[SkyMap], min_snr: float) -> np.ndarray:
    """Return the pixels where every line is valid, and reaches ``min_snr`` if it has errors."""
    is_detected = np.ones(lines[0].shape, bool)
    for line in lines:
        is_detected &= ~line.mask & (line.error is None or line.data >= min_snr * line.error)
    return is_detected


def _require_detections(skymap: SkyMap, halpha: SkyMap) -> SkyMap:
    """Return a map that is NaN where a line is undetected. Its formula keeps those pixels."""
    if (formula := skymap.formula) is None:
        raise ValueError(f"the emission lines of {skymap.name!r} must be fluxes, got other kinds")
    mask = skymap.mask | ~_find_detections(formula.parts, _MIN_SNR)
    error = None if skymap.error is None else np.where(mask, np.nan, skymap.error)
    formula = formula.with_reference(ReferenceFlux(halpha, MIN_FLUX_FRACTION))
    return skymap._replace_values(np.where(mask, np.nan, skymap.data), error, mask, formula=formula)


def exclude_pixels(skymap: SkyMap, where: np.ndarray, min_flux_fraction: float) -> SkyMap:
    """Mask pixels of a map. If it has a reference flux, they still count in a region's total."""
    result = skymap.masked(where)
    if skymap.formula and result.formula and (reference := skymap.formula.reference):
        formula = result.formula.with_reference(ReferenceFlux(reference.flux, min_flux_fraction))
        return result._replace_attributes(formula=formula)
    return result


def exclude_non_star_forming(skymap: SkyMap, lines: NamedMaps) -> SkyMap:
    """Mask the gas that stars do not ionize, and flag the map unless all four BPT lines exist."""
    if all(name in lines for name in _N2_LINE_NAMES):
        skymap = exclude_pixels(skymap, find_non_star_forming(lines), MIN_FLUX_FRACTION)
    if all(name in lines for name in _BPT_LINE_NAMES):
        return skymap
    return _update_meta(skymap, flags=[*skymap.metadata.flags, str(Flag.BPT_INCOMPLETE)])


def attenuation(lines: NamedMaps) -> SkyMap:
    """Return the V-band attenuation of the gas, from the Balmer decrement.

    Parameters
    ----------
    lines : `zb3d.IFUMaps`, `zb3d.Galaxy` or dict of `zb3d.SkyMap`
        With Halpha and Hbeta.

    Returns
    -------
    a_v : `zb3d.SkyMap`
        In magnitudes. It is negative where noise lowers the decrement below 2.86, since clipping
        would bias an average. A pixel is NaN unless both lines have a signal-to-noise ratio of 3.
    """
    excess = np.log10(lines["Halpha"] / lines["Hbeta"] / _CASE_B)
    a_v = (excess * (2.5 * _R_V / (_K_BETA - _K_ALPHA) * u.mag)).renamed("A_V")
    return _require_detections(a_v, lines["Halpha"])


def sfr_density(lines: NamedMaps, disk: Disk) -> SkyMap:
    """Return the star-formation rate per area of the disk, from attenuation-corrected H-alpha.

    Parameters
    ----------
    lines : `zb3d.IFUMaps`, `zb3d.Galaxy` or dict of `zb3d.SkyMap`
        With Halpha and Hbeta, as fluxes in each pixel or as surface brightnesses.
    disk : `zb3d.Disk`
        With a redshift, for the surface-brightness dimming. No distance is needed.

    Returns
    -------
    density : `zb3d.SkyMap`
        In solar masses per year per square kiloparsec, for a Kroupa IMF. A decrement below 2.86 is
        treated as zero attenuation. A pixel is NaN unless both lines have a signal-to-noise ratio
        of 3.
    """
    halpha, flux_unit = lines["Halpha"], u.erg / u.s / u.cm**2
    if disk.redshift is None:
        raise ValueError("SFR_density requires the disk's redshift, got None; give `redshift`")
    if halpha.unit.is_equivalent(flux_unit):
        halpha.grid.require_wcs("Halpha, whose SFR_density requires the pixel area,")
        per_area = halpha.sum_scale / (halpha.grid.scale * u.arcsec) ** 2
    elif halpha.unit.is_equivalent(flux_unit / u.sr):
        per_area = 1 * u.one
    else:
        raise ValueError(f"SFR_density requires Halpha in erg/s/cm2, got '{halpha.unit}'")
    per_intensity = 4 * math.pi * u.sr * (1 + disk.redshift) ** 4 * _SFR_PER_LUMINOSITY
    factor = (per_intensity * per_area * disk.axis_ratio).to(_SFR_DENSITY_UNIT / halpha.unit)
    decrement = np.maximum(halpha / lines["Hbeta"] / _CASE_B, 1)
    correction = decrement ** (_K_ALPHA / (_K_BETA - _K_ALPHA)) * factor
    formula = Formula.from_ufunc(np.multiply, [halpha, correction.formula])
    values, error = formula.evaluate_with_errors()
    density = halpha._replace_attributes(
        _data=values,
        _mask=correction.mask | np.isnan(values),
        _unit=_SFR_DENSITY_UNIT,
        error=error,
        formula=formula,
        kind=MapKind.SURFACE_BRIGHTNESS,
        sum_scale=1.0,
    )
    density = _update_meta(density.renamed("SFR_density"), calibration="Kennicutt and Evans 2012")
    return _require_detections(density, halpha)


def metallicity(lines: NamedMaps, calibration: str = "O3N2") -> SkyMap:
    """Return the gas's oxygen abundance, 12 + log(O/H).

    Parameters
    ----------
    lines : `zb3d.IFUMaps`, `zb3d.Galaxy` or dict of `zb3d.SkyMap`
        With Halpha and NII6583; for O3N2 also Hbeta and OIII5007; for N2S2, SII6716 and SII6731.
    calibration : {"O3N2", "N2", "O3N2_PP04", "N2_PP04", "N2S2"}, optional
        Those of Marino et al. (2013), of Pettini and Pagel (2004), or of Dopita et al. (2016).

    Returns
    -------
    abundance : `zb3d.SkyMap`
        A pixel or a region outside the calibration's range is NaN. So is a pixel in which a line
        has a signal-to-noise ratio below 3.

    Examples
    --------
    >>> import zb3d
    >>> abundance = zb3d.analysis.metallicity(zb3d.simulate.galaxy(rng=1).ifu, "N2")
    >>> abundance.meta["calibration"]
    'N2 of Marino et al. 2013'
    """
    if calibration not in CALIBRATIONS:
        raise ValueError(f"calibration must be one of {list(CALIBRATIONS)}, got {calibration!r}")
    index_name, intercept, slope, (low, high), source, quintic_term = CALIBRATIONS[calibration]
    index = _compute_index(lines, index_name)
    # This term is part of the formula, so it also applies to a region's summed fluxes.
    nan_outside_range = 0 * np.sqrt((index - low) * (high - index))
    abundance = intercept + slope * index + nan_outside_range
    if quintic_term is not None:
        abundance = abundance + quintic_term[0] * (index + quintic_term[1]) ** 5
        if abundance.formula:  # The operands share lines, so their errors are not independent.
            abundance = abundance._replace_attributes(
                error=abundance.formula.evaluate_with_errors()[1]
            )
    abundance = abundance * u.dex
    abundance.kind, label = MapKind.LOGARITHM, f"{index_name} of {source}"
    abundance = _update_meta(abundance, name="12 + log(O/H)", quantity=label, calibration=label)
    return _require_detections(abundance, lines["Halpha"])


def _compute_index(lines: NamedMaps, name: str) -> SkyMap:
    """Return the strong-line index "N2", "O3N2" or "N2S2"."""
    nii = lines["NII6583"]
    n2 = np.log10(nii / lines["Halpha"])
    if name == "N2S2":  # A sum of ratios keeps each line as an operand of the formula.
        sii_to_nii = lines["SII6716"] / nii + lines["SII6731"] / nii
        return _N2S2_HALPHA_COEFFICIENT * n2 - np.log10(sii_to_nii)
    return np.log10(lines["OIII5007"] / lines["Hbeta"]) - n2 if name == "O3N2" else n2


def bpt_class(lines: NamedMaps, min_signal_to_noise: float = _MIN_SNR) -> np.ndarray:
    """Classify each pixel by the curves of Kauffmann et al. (2003) and Kewley et al. (2001).

    Parameters
    ----------
    lines : `zb3d.IFUMaps`, `zb3d.Galaxy` or dict of `zb3d.SkyMap`
        With Halpha, Hbeta, NII6583 and OIII5007.
    min_signal_to_noise : float, optional
        A pixel with any line below this signal-to-noise ratio is unclassified.

    Returns
    -------
    classes : array of int
        0 for unclassified, 1 for star-forming, 2 for composite, and 3 for AGN or LINER.
    """
    nii, halpha, oiii, hbeta = (lines[name] for name in _BPT_LINE_NAMES)
    x, y = np.log10(nii / halpha).filled(), np.log10(oiii / hbeta).filled()
    is_detected = np.isfinite(x + y)
    is_detected &= _find_detections([nii, halpha, oiii, hbeta], min_signal_to_noise)
    with np.errstate(all="ignore"):
        is_agn, is_composite = (
            (x >= x0) | (y > scale / (x - x0) + y0)
            for scale, x0, y0 in (_KEWLEY_CURVE, _KAUFFMANN_CURVE)
        )
    return np.select(
        [~is_detected, is_agn, is_composite], [_UNCLASSIFIED, _AGN, _COMPOSITE], _STAR_FORMING
    )


def _classify_by_n2(lines: NamedMaps, min_snr: float) -> np.ndarray:
    """Return the classes of `bpt_class` from [N II] / H-alpha alone, so none is composite."""
    nii, halpha = (lines[name] for name in _N2_LINE_NAMES)
    index = np.log10(nii / halpha).filled()
    is_detected = np.isfinite(index) & _find_detections([nii, halpha], min_snr)
    return np.select([~is_detected, index > _MAX_N2_INDEX], [_UNCLASSIFIED, _AGN], _STAR_FORMING)


def find_non_star_forming(lines: NamedMaps) -> np.ndarray:
    """Return the pixels that are composite or AGN, where the calibrations do not hold.

    Without OIII5007 or Hbeta, the criterion is [N II] / H-alpha alone. A pixel that is too faint to
    classify takes the class of the summed unclassified pixels around it, in the smallest box where
    all lines are detected.
    """
    is_complete = all(name in lines for name in _BPT_LINE_NAMES)
    classify = bpt_class if is_complete else _classify_by_n2
    maps = {name: lines[name] for name in (_BPT_LINE_NAMES if is_complete else _N2_LINE_NAMES)}
    classes = classify(maps, _MIN_SNR)
    is_faint = (classes == _UNCLASSIFIED) & ~np.any([line.mask for line in maps.values()], axis=0)
    for width in _BOX_WIDTHS:
        if not (is_pending := is_faint & (classes == _UNCLASSIFIED)).any():
            break
        sums = {name: _sum_in_boxes(line, is_faint, width) for name, line in maps.items()}
        classes = np.where(is_pending, classify(sums, _MIN_SUMMED_SNR), classes)
    return classes > _STAR_FORMING


def _sum_in_boxes(line: SkyMap, where: np.ndarray, width: int) -> SkyMap:
    """Return the sum of the pixels at ``where`` in a box around each pixel, with its error."""

    def sum_pixels(values: np.ndarray) -> np.ndarray:
        return width**2 * ndimage.uniform_filter(np.where(where, values, 0), width, mode="constant")

    error = None if line.error is None else np.abs(sum_pixels(line.error.astype(float) ** 2)) ** 0.5
    return line._replace_values(sum_pixels(line.data.astype(float)), error, ~where)
