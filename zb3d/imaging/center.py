"""The center of a galaxy: its nucleus, or its center of symmetry if the nucleus is masked."""

import math

import numpy as np
from scipy import ndimage
lazy from scipy.optimize import minimize

from zb3d.geometry.polar import Point, build_polar_grid, build_unit_circle
from zb3d.imaging.background import convert_to_float32
from zb3d.imaging.filters import average_blocks, bin_position, fill_from_nearest, has_nan
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.nucleus import (
    close_image,
    compress_flux,
    compute_centroid,
    fill_from_blocks,
    find_local_maxima,
    sum_symmetric_flux,
)
from zb3d.kernels.polar import compute_quantiles, interpolate_image, sample_rays

__all__ = ["SEARCH_RADIUS", "find_masked_center", "find_nucleus", "find_plateau_center"]

#: As fractions of the image's shorter side: the max distance of a nucleus from the start of the
#: search, and the sigma of the Gaussian prior on that distance.
SEARCH_RADIUS, _PRIOR_SIGMA = 0.3, 0.15
#: The search bins the image to about this many pixels a side, and smooths it by this sigma in bins.
_SEARCH_GRID_SIZE, _SEARCH_SIGMA = 80, 1.2
#: Empirical; the min S/N of a candidate peak, and the number of brightest candidates to score.
_MIN_PEAK_SNR, _MAX_CANDIDATE_COUNT = 2, 12
#: Empirical; the quantile at which flux is capped in the score, and the power of peak height.
_CAP_QUANTILE, _HEIGHT_EXPONENT = 0.97, 0.05
#: Masked regions up to 1/20 of the image's side are closed, where their surroundings have this S/N.
_CLOSING_DIVISOR, _MIN_CLOSING_SNR = 20, 3
#: The sigma of the centroid's window, in bins.
_WINDOW_SIGMA = 1.5
#: Empirical; a peak is stellar if this azimuthal quantile, at this radius in HWHM, is under this
#: fraction of the peak.
_PROFILE_QUANTILE, _STAR_WING_RADIUS, _MAX_STAR_WING = 0.3, 3.5, 0.15
#: The grid around a star has this many samples per HWHM, and this many on each side of the star.
_BLEND_OVERSAMPLING, _BLEND_HALF_SIZE = 3, 24
_BLEND_STEPS = np.arange(-_BLEND_HALF_SIZE, _BLEND_HALF_SIZE + 1) / _BLEND_OVERSAMPLING
#: Empirical; a blended peak's min asymmetric fraction of the flux, and its separation in HWHM.
_MIN_BLEND_EXCESS, _MIN_BLEND_SEPARATION, _MAX_BLEND_SEPARATION = 0.4, 1.5, 7.5
#: A nucleus may be masked if a pixel is missing within this fraction of the extent, or 4 pixels.
_NUCLEUS_RADIUS, _MIN_NUCLEUS_RADIUS = 0.15, 4
#: The radii, in units of the extent, at which symmetry is measured, and the min number of pairs.
_SYMMETRY_RADII, _MIN_PAIR_COUNT = np.linspace(0.1, 0.7, 16), 31
#: In pixels: the precision of the center of symmetry, and the min offset at which it is adopted.
_SYMMETRY_TOLERANCE, _MIN_SYMMETRY_OFFSET = 0.05, 1.5
#: A galaxy has no nucleus if its median at this fraction of the extent exceeds this fraction of
#: its peak.
_PLATEAU_RADIUS, _MIN_PLATEAU_LEVEL = 0.4, 0.85


def find_nucleus(image: np.ndarray, start: Point, level: float, noise: float) -> Point | None:
    """Return the peak near ``start`` with the most symmetric flux around it, or None.

    ``level`` and ``noise`` are those of the background. A foreground star may be brighter than the
    nucleus, but has no disk around it.
    """
    image, unit = convert_to_float32(image, level)
    side, origin, noise = min(image.shape), complex(*start), noise / unit
    bin_size = max(1, side // _SEARCH_GRID_SIZE)
    binned = average_blocks(image, bin_size)
    if has_nan(binned):
        image, binned = _fill_masked_regions(image, binned, bin_size, noise)
    binned = smooth_gaussian(binned, _SEARCH_SIGMA, truncate=3)
    threshold, max_distance = _MIN_PEAK_SNR * noise / bin_size, SEARCH_RADIUS * side / bin_size
    peaks = find_local_maxima(binned, threshold, bin_position(origin, bin_size), max_distance)
    if not peaks:
        return None
    # The square root and the cap keep a bright star's core from outweighing a disk.
    flux = compress_flux(binned, noise / bin_size, _CAP_QUANTILE)
    last_row, last_column = flux.shape[0] - 1, flux.shape[1] - 1

    def compute_score(position: complex) -> float:
        x = min(max(int((position.real + 0.5) // bin_size), 0), last_column)
        y = min(max(int((position.imag + 0.5) // bin_size), 0), last_row)
        prior = math.exp(-0.5 * (abs(position - origin) / (_PRIOR_SIGMA * side)) ** 2)
        return sum_symmetric_flux(flux, x, y) * prior

    candidates = [
        (height, (position + 0.5 + 0.5j) * bin_size - (0.5 + 0.5j))
        for height, position in sorted(peaks, key=lambda peak: -peak[0])[:_MAX_CANDIDATE_COUNT]
    ]
    _, best = max(candidates, key=lambda peak: compute_score(peak[1]) * peak[0] ** _HEIGHT_EXPONENT)
    center = compute_centroid(image, best, _WINDOW_SIGMA * bin_size)
    blended_peak = _find_blended_peak(image, center)
    if blended_peak is not None and compute_score(blended_peak) > compute_score(center):
        center = blended_peak
    return center.real, center.imag


def _fill_masked_regions(
    image: np.ndarray, binned: np.ndarray, bin_size: int, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fill both images by morphological closing, which restores a saturated nucleus as a peak."""
    closing_size = max(min(binned.shape) // _CLOSING_DIVISOR, 3)
    is_missing = np.isnan(binned)
    closed = close_image(np.where(is_missing, 0, binned), closing_size)
    fill = np.maximum(closed, 0)
    if (is_enclosed := is_missing & (closed > _MIN_CLOSING_SNR * noise)).any():
        fill = np.maximum(closed, fill_from_nearest(binned) * is_enclosed)
    binned, image = np.where(is_missing, fill, binned), image.copy()
    fill_from_blocks(image, binned, bin_size)
    return image, binned


def _find_blended_peak(image: np.ndarray, peak: complex) -> complex | None:
    """Return the position of a second peak in the wings of a stellar ``peak``, or None."""
    radii = np.arange(0, min(image.shape) / 6, 0.5)
    samples = sample_rays(image, peak, build_unit_circle(8), radii)
    profile = compute_quantiles(samples, _PROFILE_QUANTILE)
    hwhm = float(radii[(profile < profile[0] / 2).argmax()])
    wing = np.interp(_STAR_WING_RADIUS * hwhm, radii, profile)
    if not (hwhm and wing < _MAX_STAR_WING * profile[0]):
        return None
    steps = hwhm * _BLEND_STEPS
    offsets = steps + 1j * steps[:, None]
    flux = smooth_gaussian(interpolate_image(image, peak + offsets, fill_value=0), 1)
    # The star is symmetric about its peak, so it cancels.
    excess = flux - flux[::-1, ::-1]
    is_asymmetric = excess > _MIN_BLEND_EXCESS * flux
    y, x = divmod(int((excess * is_asymmetric).argmax()), len(steps))
    is_separate = _MIN_BLEND_SEPARATION * hwhm < abs(offsets[y, x]) < _MAX_BLEND_SEPARATION * hwhm
    if not (is_asymmetric[y, x] and flux[y, x] > 0 and is_separate):
        return None
    centroid = compute_centroid(excess, complex(x, y), sigma=2) - _BLEND_HALF_SIZE * (1 + 1j)
    position = peak + centroid * hwhm / _BLEND_OVERSAMPLING
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    return complex(min(max(position.real, 0), last_column), min(max(position.imag, 0), last_row))


def find_plateau_center(image: np.ndarray, peak: complex, extent: float) -> complex | None:
    """Return the centroid of a disk so uniform that ``peak`` is noise, or None for other disks."""
    radii = np.array([0, _PLATEAU_RADIUS * extent])
    height, level = compute_quantiles(sample_rays(image, peak, build_unit_circle(12), radii), 0.5)
    if not level > _MIN_PLATEAU_LEVEL * height > 0:
        return None
    labels, _ = ndimage.label(image > height / 2)
    y, x = np.nonzero(labels == labels[round(peak.imag), round(peak.real)])
    return complex(x.mean(), y.mean())


def find_masked_center(image: np.ndarray, nucleus: complex, extent: float) -> complex | None:
    """Return the center of symmetry if it is on a masked pixel away from ``nucleus``, or None."""
    radii = np.linspace(0, max(_NUCLEUS_RADIUS * extent, _MIN_NUCLEUS_RADIUS), 8)
    if not np.isnan(sample_rays(image, nucleus, build_unit_circle(12), radii)).any():
        return None
    center = _find_symmetry_center(image, nucleus, extent)
    is_masked = np.isnan(interpolate_image(image, np.array([center]))[0])
    return center if is_masked and abs(center - nucleus) > _MIN_SYMMETRY_OFFSET else None


def _find_symmetry_center(image: np.ndarray, start: complex, extent: float) -> complex:
    """Return the position that minimizes the rotational asymmetry of the disk."""
    offsets = build_polar_grid(_SYMMETRY_RADII * extent, 48)[:, :24]
    compressed = np.sqrt(np.abs(image))

    def compute_asymmetry(point: np.ndarray) -> float:
        samples = interpolate_image(compressed, complex(*point) + offsets)
        opposite = interpolate_image(compressed, complex(*point) - offsets)
        valid = np.isfinite(samples + opposite)
        if valid.sum() < _MIN_PAIR_COUNT:
            return 1.0
        return float(np.abs(samples - opposite)[valid].sum() / (samples + opposite)[valid].sum())

    point = np.array([start.real, start.imag])
    simplex = point + _SYMMETRY_RADII[0].item() * extent * np.array([[-1, -1], [1, 0], [0, 1]])
    options = {"initial_simplex": simplex, "xatol": _SYMMETRY_TOLERANCE}
    return complex(*minimize(compute_asymmetry, point, method="Nelder-Mead", options=options).x)
