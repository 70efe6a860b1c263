"""The eight reflections and right-angle rotations of an array."""

import numpy as np

from zb3d.flags import StringEnum

__all__ = ["MIRROR_FLIPS", "Flip", "flip_array", "flip_vector"]


class Flip(StringEnum):
    """A reflection or rotation of an array's first two axes. The identity comes first."""

    NONE = "none"
    UP_DOWN = "up-down"
    LEFT_RIGHT = "left-right"
    ROTATE_180 = "turn 180"
    TRANSPOSE = "transpose"
    ROTATE_90 = "turn 90"
    ROTATE_270 = "turn 270"
    ANTITRANSPOSE = "antitranspose"


#: The reflections, which reverse a spiral's winding direction.
MIRROR_FLIPS = (Flip.UP_DOWN, Flip.LEFT_RIGHT, Flip.TRANSPOSE, Flip.ANTITRANSPOSE)


def flip_array(array: np.ndarray, flip: Flip) -> np.ndarray:
    """Return a view of ``array`` with ``flip`` applied to its first two axes."""
    if flip in (Flip.TRANSPOSE, Flip.ROTATE_90, Flip.ROTATE_270, Flip.ANTITRANSPOSE):
        array = array.swapaxes(0, 1)
    if flip in (Flip.UP_DOWN, Flip.ROTATE_180, Flip.ROTATE_270, Flip.ANTITRANSPOSE):
        array = array[::-1]
    if flip in (Flip.LEFT_RIGHT, Flip.ROTATE_180, Flip.ROTATE_90, Flip.ANTITRANSPOSE):
        array = array[:, ::-1]
    return array


def flip_vector(vector: np.ndarray, flip: Flip) -> np.ndarray:
    """Return a displacement (x, y) in pixels after `flip_array` is applied to its array."""
    y, x = flip_array(np.indices((2, 2)).transpose(1, 2, 0), flip).transpose(2, 0, 1)
    # Each row is one step along a new axis, in the original pixels.
    axes = [[x[0, 1] - x[0, 0], y[0, 1] - y[0, 0]], [x[1, 0] - x[0, 0], y[1, 0] - y[0, 0]]]
    return np.array(axes) @ vector
