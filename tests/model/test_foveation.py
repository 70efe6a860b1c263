"""Foveated resampling and the unsharp mask."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from zb3d.model import COMPACT, PAPER, UNet
from zb3d.model.foveation import apply_unsharp_mask, build_resampling_matrices

NARROW = replace(PAPER, widths=(4, 8, 4, 8))


@pytest.mark.parametrize(("window", "count"), [(128, 96), (80, 80), (32, 48)])
def test_resampling_matrices_round_trip_preserves_centroids(window, count):
    forward, inverse = build_resampling_matrices(128, 96, window, 16)
    x = np.arange(window) - (window - 1) / 2
    assert forward.shape == (count, window) and np.diff(forward @ x)[count // 2] < 0.8
    for position in np.array([0, 0.1, -0.3]) * window:
        restored = inverse @ forward @ np.exp(-0.5 * ((x - position) / 2) ** 2)
        assert np.average(x, weights=restored) == pytest.approx(position, abs=0.15)
    network = UNet(replace(COMPACT, widths=NARROW.widths, size=128, fovea=96))
    assert network(torch.rand(2, 3, window, window)).shape == (2, 2, window, window)


def test_unsharp_mask_normalizes_contrast_without_amplifying_blank_images():
    image = torch.rand(1, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    original, dim, blank = apply_unsharp_mask(torch.cat([image, image / 2, image / 100])).std(
        dim=(1, 2, 3)
    )
    assert dim > 0.9 * original and blank < 0.2 * original
