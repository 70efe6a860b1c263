"""Conversion between quantities and unitless numbers."""

from typing import Any

import numpy as np
from astropy import units as u

__all__ = ["Length", "attach_unit", "to_value"]

type Length = u.Quantity | float

#: The types that have neither a unit nor a mask.
_UNITLESS_TYPES = frozenset({float, int, np.float32, np.float64, np.ndarray})


def attach_unit(value: Any, unit: u.UnitBase) -> u.Quantity:
    """Return ``Quantity(value, unit, dtype=float)``, without its slow checks for unitless types."""
    if type(value) not in _UNITLESS_TYPES or not isinstance(unit, u.UnitBase):
        return u.Quantity(value, unit, dtype=float)
    quantity = np.array(value, float).view(u.Quantity)
    quantity._unit = unit
    return quantity


def to_value(quantity: Any, unit: u.UnitBase, name: str) -> float:
    """Return a scalar quantity in ``unit``. A unitless number raises `TypeError`."""
    if type(quantity) is u.Quantity and quantity.unit is unit:
        return float(quantity.value)
    if not isinstance(quantity, u.Quantity) or not quantity.unit.is_equivalent(unit):
        raise TypeError(f"{name} must be a quantity such as 2 * u.{unit}, got {quantity!r}")
    return float(quantity.to_value(unit))
