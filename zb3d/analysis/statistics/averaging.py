"""The choice of estimator, weights and unit for each kind of map."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u

from zb3d.analysis.statistics.estimators import (
    Estimator,
    FunctionOfMeans,
    PixelStatistic,
    Statistic,
    divide_or_nan,
    select_first_mean,
)
from zb3d.analysis.statistics.pixels import PixelSelection
from zb3d.maps.calibration import compute_beam_area
from zb3d.maps.metadata import ADDITIVE_KINDS, MapKind
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.components import parse_choice

__all__ = [
    "Average",
    "MeanExpression",
    "build_average",
    "compute_sum_scale",
    "express_as_means",
    "express_ratio",
    "select_operands",
]


class Average(NamedTuple):
    """An estimator, with the pixels and weights of a selection that it applies to."""

    estimator: Estimator
    unit: u.UnitBase
    valid: np.ndarray
    weights: np.ndarray | None
    #: The entries that it adds to a table's ``meta``.
    settings: dict[str, Any]


class MeanExpression(NamedTuple):
    """A map's mean as a function of the unweighted means of its operands."""

    estimator: FunctionOfMeans
    valid: np.ndarray
    #: The index of the operand that weights the others, if there is one.
    weighting_operand: int | None
    #: Whether the operands are fluxes, whose radial trend is exponential.
    is_flux: bool


def build_average(
    skymap: SkyMap, selection: PixelSelection, statistic: str, weights: Any = None
) -> Average:
    """Return a map's mean, median or sum. ``weights`` override the map's; False disables them."""
    statistic = parse_choice(Statistic, statistic, "statistic")
    if statistic is Statistic.MEAN and skymap.formula and weights is None:
        formula_estimator, valid = _build_formula_estimator(skymap, selection)
        settings = {"statistic": "of summed fluxes"}
        return Average(formula_estimator, skymap.unit, valid, None, settings)
    scale, unit = compute_sum_scale(skymap) if statistic is Statistic.SUM else (1.0, skymap.unit)
    settings, pixel_weights = {"statistic": statistic}, None
    if (weight_map := _resolve_weights(skymap, weights)) is not None:
        settings["weighted_by"] = weight_map.name
        pixel_weights = np.maximum(selection.select_values(weight_map.filled(0)), 0)
    values, errors = selection.select_values(skymap.data), selection.take_errors(skymap)
    estimator = PixelStatistic(statistic, values, errors, scale, skymap.sky_error)
    if skymap.formula:
        formula_estimator, _ = _build_formula_estimator(skymap, selection)
        estimator.background_shifts = formula_estimator.compute_background_shifts()
    return Average(estimator, unit, selection.find_valid_pixels(skymap), pixel_weights, settings)


def express_as_means(skymap: SkyMap, selection: PixelSelection) -> MeanExpression:
    """Return a map's mean as a function of unweighted means."""
    is_additive = skymap.kind in ADDITIVE_KINDS
    if skymap.formula:
        estimator, valid = _build_formula_estimator(skymap, selection)
        if is_additive:
            return MeanExpression(estimator, valid, None, is_flux=True)
        return express_ratio(estimator, valid)
    values = select_operands([skymap], selection)
    error, valid = selection.take_errors(skymap), selection.find_valid_pixels(skymap)
    if skymap.weights is None:
        estimator = FunctionOfMeans(select_first_mean, values, [error], [skymap.sky_error])
        return MeanExpression(estimator, valid, None, is_flux=is_additive)
    weights = np.maximum(selection.select_values(skymap.weights.filled(0)).astype(float), 0)
    operands = np.array([values[0] * weights, weights])
    errors = [None if error is None else error * weights, None]
    estimator = FunctionOfMeans(lambda means: divide_or_nan(*means), operands, errors, [0, 0])
    return MeanExpression(estimator, valid & (weights > 0), 1, is_flux=True)


def express_ratio(estimator: FunctionOfMeans, valid: np.ndarray) -> MeanExpression:
    """Return a function of flux ratios, weighted by the operand with the least negative flux."""
    operands, negative_fractions = estimator.operands, []
    for operand in operands:
        # This is the same for every operand without a negative pixel, and the last of a tie wins.
        negative = -operand[(operand < 0) & valid].sum() if operand.min() < 0 else 0
        negative_fractions.append(negative and negative / (operand.sum(where=valid) + 2 * negative))
    index = len(operands) - 1 - int(np.argmin(negative_fractions[::-1]))
    return MeanExpression(estimator, valid, index, is_flux=True)


def select_operands(skymaps: Sequence[SkyMap], selection: PixelSelection) -> np.ndarray:
    """Return the maps' selected pixels, with shape (map, pixel). NaN and infinity become 0."""
    operands = np.empty((len(skymaps), len(selection.radius)))
    for row, skymap in zip(operands, skymaps, strict=True):
        row[:] = values = selection.select_values(skymap.data)
        if not (is_finite := np.isfinite(values)).all():
            row[~is_finite] = 0
    return operands


def _resolve_weights(skymap: SkyMap, weights: Any) -> SkyMap | None:
    if weights is None:
        return None if skymap.formula else skymap.weights
    return None if weights is False else skymap.alongside(weights)


def _build_formula_estimator(
    skymap: SkyMap, selection: PixelSelection
) -> tuple[FunctionOfMeans, np.ndarray]:
    assert skymap.formula is not None
    operands = skymap.formula.parts
    values = select_operands(operands, selection)
    errors = [selection.take_errors(operand) for operand in operands]
    background_errors = [operand.sky_error for operand in operands]
    has_value = ~selection.select_values(skymap.mask)
    estimator = FunctionOfMeans(skymap.formula, values, errors, background_errors, has_value)
    return estimator, selection.find_valid_pixels(*operands)


def compute_sum_scale(skymap: SkyMap) -> tuple[float, u.UnitBase]:
    """Return the factor that converts a sum of pixel values to a total, and the total's unit."""
    unit, context = skymap.unit, f"statistic='sum' of map {skymap.name!r}"
    if skymap.kind not in ADDITIVE_KINDS:
        raise ValueError(f"{context} requires a flux or surface brightness, got a {skymap.kind}")
    if skymap.kind == MapKind.FLUX:
        return skymap.sum_scale, unit
    skymap.grid.require_wcs(f"{skymap.name}, whose sum requires the pixel area,")
    area = skymap.grid.scale**2
    if u.beam in unit.bases:
        if skymap.psf is None:
            raise ValueError(f"{context} requires the beam's FWHM as `psf`, got None")
        return area / compute_beam_area(skymap.psf.value), unit * u.beam
    for base, power in zip(unit.bases, unit.powers, strict=True):
        if (area_unit := base**-power).is_equivalent(u.sr):
            return area * (u.arcsec**2).to(area_unit), unit * area_unit
    if {u.pc, u.kpc} & set(unit.bases):
        raise ValueError(f"{context} requires an angular area, got unit '{unit}'; use the mean")
    return area, unit * u.arcsec**2
