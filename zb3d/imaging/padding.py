"""Detection of the constant value with which a mosaic or a rotated image is padded."""

import numpy as np
from scipy import ndimage

__all__ = ["find_padding"]

#: The side of a constant block at a corner, and of the squares that padding consists of, in pixels.
_BLOCK_SIZE = 5
#: The fraction of the pixels of the corner's value that lie in such squares. It is lower in photon
#: counts and in a clipped background, where that value is also a measurement.
_MIN_SOLID_FRACTION = 0.95
#: The fraction of the other pixels that are extrema of a row or column; 2/3 for white noise. It is
#: near zero for a noiseless model, whose constant outskirts are data.
_MIN_EXTREMUM_FRACTION = 0.2


def find_padding(image: np.ndarray) -> np.ndarray | None:
    """Return the solid, exactly constant regions that surround a noisy image, or None."""
    if image.dtype.kind != "f" or min(image.shape) < 4 * _BLOCK_SIZE:
        return None
    ends = slice(_BLOCK_SIZE), slice(-_BLOCK_SIZE, None)
    corners = (image[rows, columns] for rows in ends for columns in ends)
    # Two pixels reject most corners, faster than a comparison of the whole block does.
    candidates = (block for block in corners if block[0, 0] == block[-1, -1])
    value = next((block[0, 0] for block in candidates if (block == block[0, 0]).all()), None)
    if value is None:
        return None
    is_constant = image == value
    padding = ndimage.maximum_filter(ndimage.minimum_filter(is_constant, _BLOCK_SIZE), _BLOCK_SIZE)
    if padding.all() or padding.sum() < _MIN_SOLID_FRACTION * is_constant.sum():
        return None
    extremum_fractions = []
    for values, is_padding in ((image, padding), (image.T, padding.T)):
        slopes = np.sign(np.diff(values))
        is_extremum = slopes[:, 1:] * slopes[:, :-1] < 0
        extremum_fractions.append(is_extremum.sum() / (~is_padding).sum())
    return padding if min(extremum_fractions) >= _MIN_EXTREMUM_FRACTION else None
