"""Functions of fluxes, such as line ratios and colours, and first-order error propagation.

A map that is such a function stores its fluxes and its expression. A region's value is then the
function of the region's summed fluxes, which is unbiased and includes the faint pixels.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from astropy import units as u

from zb3d.formats.fits.units import as_unit, format_unit
from zb3d.maps.metadata import LOGARITHMS

__all__ = ["Formula", "ReferenceFlux", "apply_to_quantities", "compute_error_term"]

#: The step of numerical derivatives, in standard deviations: linear, yet far above rounding errors.
_DERIVATIVE_STEP = 1e-4
#: A function of the unitless values of a formula's maps.
type _Evaluator = Callable[[Sequence[np.ndarray]], Any]


def apply_to_quantities(ufunc: np.ufunc, operands: Sequence[u.Quantity]) -> u.Quantity:
    """Apply a ufunc to quantities. The logarithm of a dimensional one is taken in its unit."""
    if ufunc in LOGARITHMS and not operands[0].unit.is_equivalent(u.one):
        operands = [operands[0].value << u.one]
    with np.errstate(all="ignore"):
        return ufunc(*operands)


def compute_error_term(
    function: Callable[[list], Any], operands: list, index: int, error: Any, result: Any = None
) -> Any:
    """Return the signed first-order change in ``function(operands)`` from one operand's error.

    It is a central difference; or a faster forward difference from ``result``, if that is passed.
    """

    def evaluate_at(step: float) -> Any:
        return function([*operands[:index], operands[index] + step * error, *operands[index + 1 :]])

    step = _DERIVATIVE_STEP
    if result is None:
        return (evaluate_at(step) - evaluate_at(-step)) / (2 * step)
    return (evaluate_at(step) - result) / step


class _FluxMap(Protocol):
    @property
    def error(self) -> np.ndarray | None: ...
    @property
    def data(self) -> np.ndarray: ...
    @property
    def unit(self) -> u.UnitBase: ...
    def is_same(self, other: Self) -> bool: ...


class ReferenceFlux[MapT](NamedTuple):
    """The flux against which the pixels that a formula can use are counted."""

    flux: MapT
    #: A region has no value if those pixels hold a smaller fraction of its flux.
    min_fraction: float


@dataclass(frozen=True)
class Formula[MapT: _FluxMap = Any]:
    """Flux maps, and a JSON-serializable expression of them.

    An expression is ``["part", index]``, ``["number", value, unit]``, ``["to", expression, unit]``,
    or a NumPy ufunc's name followed by expressions. ``["reference", expression, part, fraction]``
    has the value of ``expression``, and stores a `ReferenceFlux`.
    """

    parts: tuple[MapT, ...]
    expression: list

    @classmethod
    def from_ufunc(cls, ufunc: np.ufunc, operands: Sequence[Any]) -> Formula[MapT]:
        """Return the formula of a ufunc of formulas, scalar quantities and flux maps."""
        return cls._from_operation(ufunc.__name__, operands)

    @classmethod
    def _from_operation(cls, name: str, operands: Sequence[Any]) -> Formula[MapT]:
        maps: list[MapT] = []

        def register_map(flux: MapT) -> list:
            # A repeated flux gets one index, so that its errors are fully correlated.
            index = next((i for i, item in enumerate(maps) if item.is_same(flux)), len(maps))
            if index == len(maps):
                maps.append(flux)
            return ["part", index]

        def reindex_node(node: Any, old_maps: tuple[MapT, ...]) -> Any:
            if not isinstance(node, list):
                return node
            if node[0] == "part":
                return register_map(old_maps[node[1]])
            return [reindex_node(child, old_maps) for child in node]

        def build_node(operand: Any) -> list:
            if isinstance(operand, u.Quantity):
                return ["number", float(operand.value), format_unit(operand.unit)]
            if isinstance(operand, Formula):
                return reindex_node(operand.expression, operand.parts)
            return register_map(operand)

        expression = [name, *map(build_node, operands)]
        return cls(tuple(maps), expression)

    @property
    def reference(self) -> ReferenceFlux[MapT] | None:
        """The outermost reference flux of the expression, or None."""
        nodes = [self.expression]
        for node in nodes:
            if node[0] == "reference":
                return ReferenceFlux(self.parts[node[2][1]], node[3])
            nodes += [child for child in node if isinstance(child, list)]
        return None

    def with_reference(self, reference: ReferenceFlux[MapT]) -> Formula[MapT]:
        """Return this formula with ``reference`` instead of any previous reference flux."""
        inner = self.expression[1] if self.expression[0] == "reference" else self.expression
        formula = self._from_operation(
            "reference", [replace(self, expression=inner), reference.flux]
        )
        return replace(formula, expression=[*formula.expression, reference.min_fraction])

    def to(self, unit: u.UnitBase) -> Self:
        """Return this formula converted to ``unit``."""
        return replace(self, expression=["to", self.expression, format_unit(unit)])

    def transform_maps(self, function: Callable[[MapT], MapT]) -> Self:
        """Return this formula with ``function`` applied to each of its maps."""
        return replace(self, parts=tuple(map(function, self.parts)))

    def evaluate_with_errors(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the value in each pixel, and its error if any of the maps has one."""
        operands = [np.asarray(flux.data, float) for flux in self.parts]
        values = self(operands)
        terms = [
            compute_error_term(self, operands, index, flux.error, values)
            for index, flux in enumerate(self.parts)
            if flux.error is not None
        ]
        return values, np.sqrt(np.square(terms).sum(axis=0)) if terms else None

    def __call__(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Evaluate for one array per map. The result is NaN where a divisor is not positive."""
        with np.errstate(all="ignore"):
            result = _compile_json(*self._signature)(values)
        return np.where(np.isfinite(result), result, np.nan)

    @cached_property
    def _signature(self) -> tuple[str, tuple[u.UnitBase, ...]]:
        return json.dumps(self.expression), tuple(flux.unit for flux in self.parts)


@lru_cache(maxsize=256)
def _compile_json(expression: str, units: tuple[u.UnitBase, ...]) -> _Evaluator:
    return _compile_node(json.loads(expression), units)[0]


def _compile_node(node: list, units: Sequence[u.UnitBase]) -> tuple[_Evaluator, u.UnitBase]:
    """Return an expression as a function of unitless arrays, and the unit of its result."""
    name, *arguments = node
    if name == "part":
        return lambda values: np.asarray(values[arguments[0]], float), units[arguments[0]]
    if name == "number":
        return lambda _: arguments[0], as_unit(arguments[1])
    if name == "reference":
        return _compile_node(arguments[0], units)
    if name == "to":
        (evaluate, old_unit), new_unit = _compile_node(arguments[0], units), as_unit(arguments[1])
        return lambda values: old_unit.to(new_unit, evaluate(values)), new_unit
    if not isinstance(ufunc := getattr(np, name, None), np.ufunc):
        raise ValueError(f"a function in a map's formula must be a NumPy ufunc, got {name!r}")
    evaluators, operand_units = zip(*(_compile_node(arg, units) for arg in arguments), strict=True)
    has_flux_divisor = ufunc is np.divide and arguments[1][0] == "part"

    def apply_with_units(operands: list) -> u.Quantity:
        pairs = zip(operands, operand_units, strict=True)
        return apply_to_quantities(ufunc, [value << unit for value, unit in pairs])

    # Arbitrary test values give the result's unit, and show whether any unit needs conversion.
    test_values = [arg[1] if arg[0] == "number" else np.array([0.3, 0.7]) for arg in arguments]
    test_result = apply_with_units(test_values)
    can_skip_units = (ufunc in (np.multiply, np.divide) or len(set(operand_units)) == 1) and (
        np.array_equal(getattr(test_result, "value", test_result), ufunc(*test_values))
    )

    def evaluate_ufunc(values: Sequence[np.ndarray]) -> Any:
        operands = [evaluator(values) for evaluator in evaluators]
        if has_flux_divisor:
            operands[1] = np.where(operands[1] > 0, operands[1], np.nan)
        return ufunc(*operands) if can_skip_units else apply_with_units(operands).value

    return evaluate_ufunc, getattr(test_result, "unit", u.one)
