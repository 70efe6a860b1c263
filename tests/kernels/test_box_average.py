import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.box_average import average_valid_pixels


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (float, 1e45)])
@pytest.mark.parametrize(("shape", "half_width"), [((19, 12), 2), ((3, 1), 4), ((1, 1), 0)])
def test_average_valid_pixels_matches_scipy(shape, half_width, dtype, scale):
    image = (scale * np.random.default_rng(0).uniform(1, 2, shape)).astype(dtype)[::-1]
    image[1::5, ::3], image[4::7, 1::4] = np.nan, np.inf
    is_valid = np.isfinite(image)
    total, fraction = (
        ndimage.uniform_filter(np.where(is_valid, values, 0.0), 2 * half_width + 1)
        for values in (image, 1)
    )
    expected = np.where(is_valid, total / fraction, np.nan)
    np.testing.assert_allclose(average_valid_pixels(image, half_width), expected, rtol=1e-6)


def test_average_valid_pixels_accepts_empty_image_and_rejects_negative_width():
    assert average_valid_pixels(np.empty((0, 3)), 1).shape == (0, 3)
    with pytest.raises(ValueError, match="half_width"):
        average_valid_pixels(np.ones((3, 3)), -1)
