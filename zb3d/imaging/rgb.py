"""Galaxy Zoo's conversion of Legacy Surveys fluxes to RGB images (Walmsley et al. 2022)."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

from zb3d.imaging.background import estimate_border_level, estimate_border_statistics
from zb3d.imaging.filters import fill_from_nearest, normalize_image
from zb3d.kernels.polar import compute_quantiles
from zb3d.kernels.resize import resize_box
from zb3d.kernels.stretch import invert_desaturation, stretch_planes

__all__ = [
    "GALAXY_ZOO_IMAGE_SIZE",
    "RGB_BANDS",
    "R_SOFTENING",
    "Pair",
    "approximate_flux",
    "compute_field_of_view",
    "extract_square",
    "invert_stretch",
    "normalize_flux",
    "resize_rgb",
    "stretch_disk",
    "stretch_grey",
    "stretch_to_rgb",
]

type Pair = tuple[float, float]

#: The side of a Galaxy Zoo image in pixels, and the bands of its red, green and blue channels.
GALAXY_ZOO_IMAGE_SIZE, RGB_BANDS = 424, ("z", "r", "g")
#: Galaxy Zoo's pixel scale: the smaller of these multiples of R50 and R90, and its min in arcsec.
_SCALE_PER_R50, _SCALE_PER_R90, _MIN_SCALE = 0.04, 0.02, 0.1
#: The flux, in nanomaggies, at which each band's stretch changes from linear to logarithmic.
_SOFTENING = np.array([0.019, 0.014, 0.008], np.float32)[:, None, None]
R_SOFTENING = float(_SOFTENING[1, 0, 0])
#: Galaxy Zoo's black and white points, after the asinh stretch.
_BLACK, _WHITE = math.asinh(-0.5), math.asinh(300)
#: Galaxy Zoo's desaturation of faint pixels, which suppresses color noise in the background.
_DESATURATION = 2.5
#: As in DESI images, the softening is this many sigma, or this percentile over this divisor.
_GREY_SOFTENING_SIGMA, _PEAK_PERCENTILE, _PEAK_DIVISOR = 3.5, 99.5, 60
#: As for DESI disks, the softening is this many sigma, or the disk's brightness over this divisor.
_DISK_SOFTENING_SIGMA, _DISK_DIVISOR = 2, 9.3
#: The noise is measured between pixels this fraction of the image apart, beyond its correlation.
_NOISE_LAG = 1 / 75
#: Masked regions are filled to this depth in pixels, because the network responds to black edges.
_FILL_DEPTH = 8
#: Empirical; the iterations, the damping and the gain floor that invert the desaturation stably.
_INVERSION_ITERATIONS, _INVERSION_DAMPING, _MIN_INVERSION_GAIN = 30, 0.7, 0.5
#: The flux, in units of the softening, of each 8-bit value if desaturation is ignored.
_FLUX_TABLE = np.sinh((np.arange(256) + 0.5) / 255 * (_WHITE - _BLACK) + _BLACK).astype(np.float32)


def compute_field_of_view(r50: float, r90: float) -> float:
    """Return the side of Galaxy Zoo's image of a galaxy with these Petrosian radii, in arcsec."""
    return GALAXY_ZOO_IMAGE_SIZE * max(min(_SCALE_PER_R50 * r50, _SCALE_PER_R90 * r90), _MIN_SCALE)


def stretch_to_rgb(zrg: np.ndarray) -> np.ndarray:
    """Return uint8 (row, column, RGB) from z, r and g planes in nanomaggies."""
    return stretch_planes(zrg, _SOFTENING.ravel(), _BLACK, _WHITE, _DESATURATION)


def _stretch_band(flux: np.ndarray, softening: float) -> np.ndarray:
    """Return what `stretch_to_rgb` gives for a grey image."""
    return stretch_planes(flux[None] / softening, np.ones(1), _BLACK, _WHITE, _DESATURATION)


def stretch_grey(image: np.ndarray) -> np.ndarray:
    """Return a greyscale RGB image of one band in any unit, scaled like a DESI image.

    The background is subtracted and the noise scaled to DESI's, unless the galaxy would saturate.
    """
    level, noise = estimate_border_statistics(image)
    flux = np.nan_to_num(image - level)
    peak = float(np.percentile(flux, _PEAK_PERCENTILE))
    softening = max(_GREY_SOFTENING_SIGMA * noise, peak / _PEAK_DIVISOR, 1e-30)
    return _stretch_band(flux, softening)


def normalize_flux(flux: np.ndarray, background: float, brightness: float) -> np.ndarray:
    """Return float32 fluxes above ``background`` in units of ``brightness``, with NaN filled."""
    flux = normalize_image(flux, background, brightness)
    if (missing := np.isnan(flux)).any():
        interior = ndimage.binary_erosion(missing, iterations=_FILL_DEPTH, border_value=1)
        flux = np.where(interior, np.float32(0), fill_from_nearest(flux))
    return flux


def stretch_disk(flux: np.ndarray) -> np.ndarray:
    """Return a greyscale RGB image of the result of `normalize_flux`, scaled like a DESI disk."""
    lag = max(round(_NOISE_LAG * max(flux.shape)), 1)
    samples = flux[::lag, ::lag]
    differences = np.abs(np.append(np.diff(samples, axis=0), np.diff(samples, axis=1)))
    # Padding has no noise.
    noise = float(compute_quantiles(differences[differences > 0], 0.5)) if differences.any() else 0
    softening = max(1 / _DISK_DIVISOR, _DISK_SOFTENING_SIGMA * noise)
    return _stretch_band(flux, softening)


def invert_stretch(rgb: np.ndarray) -> np.ndarray:
    """Invert `stretch_to_rgb` by fixed-point iteration. Saturated and black pixels are NaN."""
    target = (np.moveaxis(rgb, -1, 0).astype(np.float32) + 0.5) / 255
    values = invert_desaturation(
        target, _DESATURATION, _INVERSION_ITERATIONS, _INVERSION_DAMPING, _MIN_INVERSION_GAIN
    )
    flux = np.sinh(values * (_WHITE - _BLACK) + _BLACK) * _SOFTENING
    return np.where(((rgb == 0) | (rgb == 255)).any(axis=-1), np.float32(np.nan), flux)


def approximate_flux(rgb: np.ndarray) -> np.ndarray:
    """Return the approximate r-band flux of an RGB image in units of `R_SOFTENING`, by look-up."""
    return _FLUX_TABLE.take(rgb[..., 1], mode="wrap")


def resize_rgb(rgb: np.ndarray, size: int) -> np.ndarray:
    """Resize a square RGB image to ``size`` pixels a side, with Galaxy Zoo's Lanczos filter."""
    return np.asarray(Image.fromarray(rgb).resize((size, size), Image.Resampling.LANCZOS))


def extract_square(
    image: np.ndarray, center: Pair, sides: Pair, size: int, fill: int | None = None
) -> np.ndarray:
    """Crop a uint8 or float32 image to ``sides`` about ``center``, and resize it to ``size``.

    Pixels outside the image are ``fill``, by default the background level of each channel.
    """
    x, y = center[0] + 0.5 - sides[0] / 2, center[1] + 0.5 - sides[1] / 2
    left, right = math.floor(x + 1e-9), math.ceil(x + sides[0] - 1e-9)
    bottom, top = math.floor(y + 1e-9), math.ceil(y + sides[1] - 1e-9)
    crop = image[max(bottom, 0) : top, max(left, 0) : right]
    if crop.shape[:2] != (top - bottom, right - left):
        color = [round(estimate_border_level(band)) for band in image.T] if fill is None else [fill]
        row = np.full((1, right - left, *image.shape[2:]), color, image.dtype)
        padded = row.repeat(top - bottom, axis=0)
        padded[max(-bottom, 0) :, max(-left, 0) :][: crop.shape[0], : crop.shape[1]] = crop
        crop = padded
    return resize_box(crop, (max(x - left, 0), max(y - bottom, 0)), sides, size)
