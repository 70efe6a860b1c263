"""NumPy ufuncs and functions of maps."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from astropy import units as u

from zb3d.maps.base import BaseMap
from zb3d.maps.formula import Formula, apply_to_quantities, compute_error_term
from zb3d.maps.inputs import split_mask
from zb3d.maps.metadata import ADDITIVE_KINDS, MapKind, infer_ufunc_kind

__all__ = ["apply_function", "apply_ufunc", "convert_maps_to_quantities"]

_SYMBOLS = frozendict(
    {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.power: "^"}
)
_COMPARISONS = (np.less, np.less_equal, np.equal, np.not_equal, np.greater_equal, np.greater)
_PREDICATES = (np.isfinite, np.isinf, np.isnan, np.signbit)
#: The partial derivatives of the most common ufuncs with respect to each operand.
_DERIVATIVES: frozendict[np.ufunc, Callable] = frozendict(
    {
        np.add: lambda x, y: (1, 1),
        np.subtract: lambda x, y: (1, -1),
        np.multiply: lambda x, y: (y, x),
        np.divide: lambda x, y: (1 / y, -x / y**2),
    }
)
_REDUCTIONS = "sum prod mean median std var min max argmin argmax percentile quantile"
_NAN_REDUCTIONS: frozendict[Callable, Callable] = frozendict(
    {getattr(np, name): getattr(np, f"nan{name}") for name in _REDUCTIONS.split()}
    | {np.amin: np.nanmin, np.amax: np.nanmax}
)


def convert_maps_to_quantities(value: Any) -> Any:
    """Replace a map, or the maps in nested lists and tuples, with quantities."""
    if isinstance(value, list | tuple):
        return type(value)(map(convert_maps_to_quantities, value))
    return value.quantity if isinstance(value, BaseMap) else value


def apply_function(function: Callable, args: tuple, options: dict) -> Any:
    """Call a NumPy function on maps as quantities. Reductions exclude masked pixels."""
    if args and isinstance(skymap := args[0], BaseMap):
        if function is np.clip and len(args) == 3:
            lower, upper = (None if bound is None else bound << skymap.unit for bound in args[1:])
            result = skymap if lower is None else np.maximum(skymap, lower)
            return result if upper is None else np.minimum(result, upper)
        if function in (np.ptp, np.histogram) and "axis" not in options:
            args = (skymap[~skymap.mask], *args[1:])
    options = {name: convert_maps_to_quantities(value) for name, value in options.items()}
    return _NAN_REDUCTIONS.get(function, function)(*convert_maps_to_quantities(args), **options)


def apply_ufunc(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """Return a map with propagated errors; or for a comparison, booleans, False where masked."""
    maps = [operand for operand in inputs if isinstance(operand, BaseMap)]
    first, last = maps[0], maps[-1]
    if not all(first.grid.is_equivalent(skymap.grid) for skymap in maps):
        raise ValueError(
            f"operands {first.name!r} and {last.name!r} must have the same shape and WCS, "
            f"got shapes {first.shape} and {last.shape}"
        )
    if ufunc in _PREDICATES:
        return ufunc(first.filled())
    default_unit = first.unit if ufunc in _COMPARISONS else u.one
    quantities = [_convert_operand(operand, first.shape, default_unit) for operand in inputs]
    mask = reduce(np.logical_or, [skymap.mask for skymap in maps])
    if ufunc in _COMPARISONS:
        return ufunc(*quantities) & ~mask
    if ufunc is np.divide and first.unit != last.unit and first.unit.is_equivalent(last.unit):
        return apply_ufunc(ufunc, [first.to(last.unit), last])
    # Products of fluxes in cgs units underflow in single precision.
    return _UfuncCall(ufunc, inputs, [value.astype(float) for value in quantities]).build_map(mask)


def _convert_operand(operand: Any, shape: tuple[int, ...], default_unit: u.UnitBase) -> u.Quantity:
    """Return an operand as a quantity. Masked elements of an array become NaN."""
    if isinstance(operand, BaseMap):
        return operand.data << operand.unit
    if isinstance(operand, u.UnitBase):
        return 1 * operand
    values, mask = split_mask(operand)
    if values.ndim and np.broadcast_shapes(values.shape, shape) != shape:
        raise ValueError(f"an operand must broadcast to shape {shape}, got {values.shape}")
    values = values if mask is None else np.where(mask, np.nan, values)
    return u.Quantity(values, getattr(operand, "unit", None) or default_unit, dtype=float)


class _UfuncCall:
    """The result of a ufunc of maps and constants, and the attributes that follow from theirs."""

    def __init__(self, ufunc: np.ufunc, inputs: Sequence, quantities: list[u.Quantity]) -> None:
        self.ufunc, self.quantities = ufunc, quantities
        #: The operands that are maps, by index.
        self.maps = {i: operand for i, operand in enumerate(inputs) if isinstance(operand, BaseMap)}
        self.kinds = [operand.kind if isinstance(operand, BaseMap) else None for operand in inputs]
        self.is_flux_ratio = ufunc is np.divide and set(self.kinds) <= set(ADDITIVE_KINDS)
        self.result = apply_to_quantities(ufunc, quantities)

    def build_map(self, mask: np.ndarray) -> BaseMap:
        """Return the result as a map, with the widest PSF and the coarsest bins of the operands."""
        maps, formula = list(self.maps.values()), self._build_formula()
        kind, weights = self._infer_kind_and_weights(formula)
        is_additive = kind in ADDITIVE_KINDS
        is_one_band = len({skymap._origin and skymap._origin.name for skymap in maps}) == 1
        with np.errstate(all="ignore"):
            error, sky_error = self._propagate_errors(), self._propagate_background_error()
        mask = mask | ~np.isfinite(self.result.value)
        binnings = [skymap.bins for skymap in maps if skymap.bins is not None]
        template = maps[0].renamed(self._format_name())
        return template._replace_values(
            self.result.value,
            error,
            mask if error is None else mask | ~np.isfinite(error),
            _unit=self.result.unit,
            _psf=max((skymap._psf for skymap in maps if skymap._psf is not None), default=None),
            _origin=maps[0]._origin if is_additive and is_one_band else None,
            bins=min(binnings, key=lambda ids: len(np.unique(ids)), default=None),
            correlation=max(skymap.correlation for skymap in maps),
            kind=kind,
            weights=None if is_additive else weights,
            formula=formula,
            sky_error=sky_error,
            sum_scale=maps[0].sum_scale if is_additive else 1.0,
        )

    def _infer_kind_and_weights(self, formula: Formula | None) -> tuple[MapKind, BaseMap | None]:
        kind = infer_ufunc_kind(self.ufunc, self.kinds, self.result.unit)
        if self.is_flux_ratio:
            return kind, self.maps[1]
        candidates = (skymap.weights for skymap in self.maps.values() if skymap.weights is not None)
        weights = next(candidates, None)
        is_from_ratio = formula or set(self.kinds) <= {MapKind.LOGARITHM, None}
        if kind in ADDITIVE_KINDS and is_from_ratio and weights is not None:
            return MapKind.RATIO, weights  # the exponential of a ratio's logarithm
        return kind, weights

    def _format_name(self) -> str:
        names = ["array" if value.ndim else f"{value:g}".strip() for value in self.quantities]
        for index, skymap in self.maps.items():
            names[index] = skymap.name
        if self.ufunc in _SYMBOLS:
            return f"({names[0]} {_SYMBOLS[self.ufunc]} {names[1]})"
        return f"{self.ufunc.__name__}({', '.join(names)})"

    def _build_formula(self) -> Formula | None:
        """Return the result as a function of fluxes, if it is or derives from a flux ratio."""
        if self.is_flux_ratio:
            fluxes = [skymap.formula or skymap for skymap in self.maps.values()]
            return Formula.from_ufunc(self.ufunc, fluxes)
        terms = [None if value.ndim else value for value in self.quantities]
        for index, skymap in self.maps.items():
            terms[index] = skymap.formula
        return (
            None if any(term is None for term in terms) else Formula.from_ufunc(self.ufunc, terms)
        )

    def _propagate_errors(self) -> np.ndarray | None:
        """Return the first-order error. Operands are independent unless they are one object."""
        terms: dict[int, Any] = {}
        for index, skymap in self.maps.items():
            if skymap.error is None:
                continue
            sigma = skymap.error.astype(float) << self.quantities[index].unit
            if self.ufunc in _DERIVATIVES:
                term = _DERIVATIVES[self.ufunc](*self.quantities)[index] * sigma
            else:
                function = partial(apply_to_quantities, self.ufunc)
                term = compute_error_term(function, self.quantities, index, sigma)
            terms[id(skymap)] = terms.get(id(skymap), 0) + term.to_value(self.result.unit)
        return np.abs(reduce(np.hypot, terms.values())) if terms else None

    def _propagate_background_error(self) -> float:
        """Return the error of the background level, for sums and for products with a scalar."""
        total = 0.0
        for index, skymap in self.maps.items():
            if skymap.sky_error and self.ufunc in _DERIVATIVES:
                derivative = _DERIVATIVES[self.ufunc](*self.quantities)[index]
                term = derivative * (skymap.sky_error * self.quantities[index].unit)
                total = np.hypot(total, 0 if term.ndim else term.to_value(self.result.unit))
        return float(total)
