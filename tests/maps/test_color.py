"""A color map's pixels, which are computed on first use, behave as assigned ones do."""

import pickle

import numpy as np
import pytest

from zb3d import Cutout, SkyMap

TRANSFORMS = {
    "identity": lambda color: color,
    "pickle": lambda color: pickle.loads(pickle.dumps(color)),
    "slice": lambda color: color[:, :],
    "masked": lambda color: color.masked(False),
    "constructor": SkyMap,
    "arithmetic": lambda color: color * 1,
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_color_pixels_match_formula(transform):
    ivar = np.full((1, 3), 100.0)
    bands = {"g": [[1.0, 2.0, -1.0]], "r": [[10.0, 3.0, 1.0]]}
    color = Cutout(bands, ivar={"g": ivar, "r": ivar}, zero_points={"g": 22, "r": 25}).color()
    values, error = color.formula.evaluate_with_errors()
    transformed = transform(color)
    assert transformed.shape == (1, 3)
    np.testing.assert_allclose(transformed.filled(), values, rtol=1e-6)
    np.testing.assert_allclose(transformed.error[:, :2], error[:, :2], rtol=1e-3)
