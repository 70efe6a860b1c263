"""The normalized postage stamp of a galaxy, which the preprocessing stages share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zb3d.imaging.center import find_masked_center, find_plateau_center
from zb3d.imaging.extent import Extent
from zb3d.imaging.filters import (
    average_blocks,
    fill_from_nearest,
    has_nan,
    normalize_image,
    smooth_for_detection,
)
from zb3d.imaging.noise import estimate_pixel_noise
from zb3d.kernels.convolution import correlate_separable
from zb3d.kernels.regions import find_constant_squares

__all__ = ["Stamp", "extract_stamp", "mask_padding"]

#: A stamp's half size in units of the extent, and its min in pixels. Pixels beyond have no effect.
_HALF_SIZE, _MIN_HALF_SIZE = 3.5, 96
#: Ellipses and radii are measured after binning the extent to at least this many pixels, for speed.
_BINNED_EXTENT = 32
#: The noise floor for noiseless models, in units of `Extent.brightness`.
_MIN_NOISE = 1e-4
#: Empirical; a padded image's fraction of repeated values, and padding's min side in pixels.
_MIN_PADDING_FRACTION, _MAX_PADDING_FRACTION, _MIN_PADDING_SIZE = 0.01, 0.98, 15
#: A repeated value equals the previous one and that this many pixels before, beyond a JPEG block.
_PADDING_LAG = 8
#: In a noisy image, over this fraction of the pixels are local extrema along their row.
_MIN_EXTREMUM_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class Stamp:
    """The pixels around a galaxy. Positions are x + iy in the stamp, and lengths are in pixels."""

    #: The galaxy's extent, the stamp's slices, and its first pixel, in the original image.
    extent: Extent
    window: tuple[slice, slice]
    origin: complex
    #: Background-subtracted and divided by ``extent.brightness``; NaN where ``missing``.
    flux: np.ndarray
    missing: np.ndarray
    has_missing: bool
    #: ``flux`` with its missing pixels filled, after `smooth_for_detection`.
    smoothed: np.ndarray
    #: The standard deviation of a pixel of ``flux``.
    noise: float
    center: complex
    is_center_masked: bool
    #: ``extent.radius``, limited to half of the original image.
    radius: float

    @property
    def bin_size(self) -> int:
        """The binning factor for measurements of the disk."""
        return max(int(self.radius / _BINNED_EXTENT), 1)

    @cached_property
    def binned(self) -> np.ndarray:
        """``smoothed``, averaged in blocks of `bin_size`."""
        return average_blocks(self.smoothed, self.bin_size)

    def normalize_level(self, level: float) -> float:
        """Convert a pixel value of the original image to the units of ``flux``."""
        return (level - self.extent.background) / self.extent.brightness


def extract_stamp(image: np.ndarray, extent: Extent) -> Stamp:
    """Crop and normalize the galaxy of ``extent``, and recenter it if its nucleus is masked."""
    radius = min(extent.radius, max(image.shape) / 2)
    half_size = max(round(_HALF_SIZE * radius), _MIN_HALF_SIZE)
    rows, columns = (
        slice(max(round(coordinate) - half_size, 0), min(round(coordinate) + half_size + 1, size))
        for coordinate, size in zip(extent.center[::-1], image.shape, strict=True)
    )
    # Without normalization, squared fluxes in cgs units would underflow in float32.
    flux = normalize_image(image[rows, columns], extent.background, extent.brightness)
    origin, has_missing = complex(columns.start, rows.start), has_nan(flux)
    nucleus = complex(*extent.center) - origin
    smoothed = smooth_for_detection(fill_from_nearest(flux) if has_missing else flux)
    masked_center = find_masked_center(flux, nucleus, radius) if has_missing else None
    center = masked_center or find_plateau_center(smoothed, nucleus, radius) or nucleus
    return Stamp(
        extent=extent,
        window=(rows, columns),
        origin=origin,
        flux=flux,
        missing=np.isnan(flux) if has_missing else np.zeros(flux.shape, bool),
        has_missing=has_missing,
        smoothed=smoothed,
        noise=max(estimate_pixel_noise(flux), _MIN_NOISE),
        center=center,
        is_center_masked=masked_center is not None,
        radius=radius,
    )


def mask_padding(image: np.ndarray) -> np.ndarray:
    """Return an image that is NaN where a mosaic was padded with a constant."""
    rows = image[:: max(len(image) // 32, 1)]
    pixels = rows[:, _PADDING_LAG:]
    is_repeated = (pixels == rows[:, _PADDING_LAG - 1 : -1]) & (pixels == rows[:, :-_PADDING_LAG])
    repeated_fraction = np.count_nonzero(is_repeated) / max(pixels.size, 1)
    if not _MIN_PADDING_FRACTION < repeated_fraction < _MAX_PADDING_FRACTION:
        return image
    if not (is_constant := find_constant_squares(image, _MIN_PADDING_SIZE // 2)).any():
        return image
    box = np.ones(_MIN_PADDING_SIZE)
    valid = correlate_separable(is_constant.astype(np.float32), box, box) == 0
    # A noiseless model is also constant far from its galaxy, but there it is background.
    is_rising, is_falling = image[:, 1:] > image[:, :-1], image[:, 1:] < image[:, :-1]
    is_extremum = is_rising[:, 1:] & is_falling[:, :-1] | is_falling[:, 1:] & is_rising[:, :-1]
    extremum_count = np.count_nonzero(is_extremum & valid[:, 1:-1])
    is_noisy = extremum_count > _MIN_EXTREMUM_FRACTION * np.count_nonzero(valid[:, 1:-1])
    return np.where(valid, image, np.nan) if is_noisy else image
