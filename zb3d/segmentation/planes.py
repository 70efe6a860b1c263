"""Validation and conversion of the arrays of a segmentation map."""

from typing import Any

import numpy as np

from zb3d.formats.surveys import release
from zb3d.kernels.votes import convert_votes
from zb3d.maps.inputs import make_read_only, split_mask

__all__ = ["parse_plane", "parse_rgb_image", "to_fraction"]

#: The rounding error by which input values may exceed their range of 0 to 1, or 0 to 255.
_RANGE_TOLERANCE = 1e-3


def to_fraction(plane: np.ndarray) -> np.ndarray:
    """Return a result of `parse_plane` as float32 from 0 to 1."""
    return make_read_only(convert_votes(plane)) if plane.dtype == np.uint8 else plane


def parse_plane(values: Any, name: str) -> np.ndarray:
    """Return uint8, or float32 from 0 to 1 with NaN where masked."""
    array, masked = split_mask(values)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be a 2-D array of numbers, got shape {array.shape}")
    if array.dtype == np.uint8 and masked is None:
        return array if _is_view_of_bytes(array) else array.copy()
    full_scale = 255 if array.dtype.kind in "iu" else 1
    plane = array.astype(np.float32)
    if masked is not None:
        plane[masked] = np.nan
    low, high = np.fmin.reduce(plane, axis=None), np.fmax.reduce(plane, axis=None)
    if low < -_RANGE_TOLERANCE or high > full_scale + _RANGE_TOLERANCE:
        raise ValueError(
            f"{name} must be 0-1 (floats) or 0-255 (integers), got values from {low:g} to {high:g}"
        )
    return make_read_only(np.clip(plane / np.float32(full_scale), 0, 1))


def parse_rgb_image(image: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a grayscale or RGB image of ``shape`` as read-only uint8 (row, column, RGB)."""
    array = release.move_channels_last(np.asarray(image), shape)
    if array.dtype != np.uint8:
        array = np.nan_to_num(array.astype(float))
        array = np.rint(np.clip(array * (255 if array.max() <= 1 else 1), 0, 255))
    return make_read_only(array.astype(np.uint8, order="K", copy=not _is_view_of_bytes(array)))


def _is_view_of_bytes(array: np.ndarray) -> bool:
    """Return whether an array is immutable, as one that views the contents of a file is."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, bytes) and not array.flags.writeable
