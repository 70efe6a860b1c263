"""`attach_unit` is equivalent to the constructor of `Quantity`."""

import numpy as np
import pytest
from astropy import units as u

from zb3d.geometry.quantities import attach_unit


@pytest.mark.parametrize("value", [2, 0.5, np.float32(3), np.arange(3.0), [1, 2], 2 * u.deg])
def test_attach_unit_matches_quantity_constructor(value):
    quantity, expected = attach_unit(value, u.arcsec), u.Quantity(value, u.arcsec, dtype=float)
    assert repr(quantity.to(u.rad)) == repr(expected.to(u.rad))
    assert quantity.dtype == float and not np.shares_memory(quantity, value)
