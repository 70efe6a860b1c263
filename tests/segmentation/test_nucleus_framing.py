"""A bright nucleus does not set the field of the network's input."""

import numpy as np
import pytest

import zb3d
from zb3d.segmentation.framing import frame_image


@pytest.mark.parametrize("nucleus_flux_ratio", [2, 10])
def test_frame_size_is_independent_of_nuclear_point_source(nucleus_flux_ratio):
    y, x = np.indices((301, 301)) - 150
    disk = 200 * np.exp(-np.hypot(x, y / 0.6) / 15)
    nucleus = (1 + (x**2 + y**2) / 4.5**2) ** -3.0
    noise = np.random.default_rng(0).normal(size=disk.shape)
    nucleus *= nucleus_flux_ratio * disk.sum() / nucleus.sum()
    actual, expected = (
        frame_image(zb3d.SkyMap(image + noise), fit=True).sides[0]
        for image in (disk + nucleus, disk)
    )
    assert actual == pytest.approx(expected, rel=0.25)
