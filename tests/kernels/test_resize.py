import numpy as np
import pytest
from PIL import Image

from zb3d.kernels.resize import resize_box


@pytest.mark.parametrize(
    ("channels", "dtype", "tolerance"),
    [((3,), np.uint8, 1), ((), np.uint8, 1), ((), np.float32, 1e-3)],
)
@pytest.mark.parametrize("size", [1, 7, 30, 71])
@pytest.mark.parametrize("box", [(0, 0, 41, 30), (2.25, 0.5, 33, 29.75)])
def test_resize_box_matches_pillow(channels, dtype, tolerance, size, box):
    image = np.random.default_rng(0).uniform(0, 256, (30, 41, *channels)).astype(dtype)[::-1]
    expected = np.asarray(Image.fromarray(image).resize((size, size), Image.BILINEAR, box))
    resized = resize_box(image, box[:2], np.subtract(box[2:], box[:2]), size)
    assert resized.dtype == dtype
    np.testing.assert_allclose(resized.astype(float), expected, atol=tolerance)


@pytest.mark.parametrize("value", [np.uint8(255), np.float32(np.nan), np.float32(np.inf)])
def test_resize_box_expands_one_pixel(value):
    resized = resize_box(np.full((1, 1), value), (0, 0), (1, 1), 3)
    np.testing.assert_array_equal(resized, np.full((3, 3), value))


@pytest.mark.parametrize(
    ("corner", "side", "size"), [(-1, 2, 4), (3, 2, 4), (np.nan, 2, 4), (0, np.inf, 4), (0, 2, 0)]
)
def test_resize_box_rejects_box_outside_image(corner, side, size):
    with pytest.raises(ValueError, match="expected a box inside 4 pixels"):
        resize_box(np.zeros((4, 4)), (corner, 0), (side, 2), size)
