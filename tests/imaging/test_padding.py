import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord

import zb3d
from zb3d.imaging.padding import find_padding

Y, X = np.indices((80, 80)) - 40
IS_OUTSIDE = abs(X) + abs(Y) > 45


@pytest.mark.parametrize("value", [0, -0.03])
def test_find_padding_returns_corners_of_rotated_image(value):
    padding = find_padding(
        np.where(IS_OUTSIDE, value, np.random.default_rng(0).normal(1, 0.1, X.shape))
    )
    assert not padding[~IS_OUTSIDE].any() and padding[IS_OUTSIDE].mean() > 0.98


def test_find_padding_keeps_zeros_of_model_counts_and_clipped_background():
    rng = np.random.default_rng(0)
    model = np.exp(-np.hypot(X, Y) / 6) * ~IS_OUTSIDE
    clipped = (model + rng.normal(-0.02, 0.01, X.shape)).clip(0)
    for image in (model, rng.poisson(20 * model).astype(float), clipped, 0 * model):
        assert find_padding(image) is None


def test_galaxy_in_padded_mosaic_has_bar(data):
    pytest.importorskip("torch")
    path = data / "other_surveys/spitzer/n1079irac1ss.fit"
    galaxy = zb3d.Galaxy.read(cutout=path, center=SkyCoord(40.9347, -29.0034, unit=u.deg))
    assert galaxy.segmentation.grid.scale < 2.5 and 50 < galaxy.bar.length.value < 80
