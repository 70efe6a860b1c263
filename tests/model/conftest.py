"""Fixtures for the model's tests."""

import numpy as np
import pytest

from zb3d.model import Example


@pytest.fixture(scope="module")
def blobs():
    """Examples whose arm map equals their image."""
    y, x = np.indices((48, 48))
    centers = np.random.default_rng(0).uniform(16, 32, (20, 2))
    images = [
        (240 * np.exp(-((x - center_x) ** 2 + (y - center_y) ** 2) / 60)).astype(np.uint8)
        for center_x, center_y in centers
    ]
    return [
        Example(str(index), image, np.array([image, image * 0]), (True, False))
        for index, image in enumerate(images)
    ]
