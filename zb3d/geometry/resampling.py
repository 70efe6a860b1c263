"""Area-weighted resampling of images between grids, and Gaussian convolution."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
lazy from scipy import fft

from zb3d.exceptions import NoOverlapError
from zb3d.geometry.grid import TOLERANCE, Grid, Window
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.overlap import (
    AxisWeights,
    divide_by_coverage,
    integrate_aligned_pixels,
    integrate_rotated_pixels,
)

__all__ = ["FWHM_PER_SIGMA", "MIN_COVERAGE", "Window", "convolve_gaussian", "resample_images"]

#: The mean of each plane over each output pixel, with zero outside the image; and the fraction
#: of each output pixel that is inside the image, or None if every fraction is 1.
type Integrals = tuple[np.ndarray, np.ndarray | None]

#: The fraction of a pixel that an image or a mask must cover: one half, minus rounding errors.
MIN_COVERAGE = 0.4999
#: Tiles with sides of at most this many pixels are treated as affine, which ends the bisection.
_MIN_TILE_SIZE = 2
#: The FWHM of a Gaussian, in standard deviations. Importing `astropy.stats` for it is slow.
FWHM_PER_SIGMA = math.sqrt(math.log(256))
#: For each precision, the fraction of the maximum below which a convolution is rounding error.
_ROUNDING_TOLERANCE = frozendict({np.float32: 1e-6, np.float64: 1e-9})
#: The radius of a truncated Gaussian in sigma. It omits 7e-6 of a mask's flux, 2e-9 of an image's.
_MASK_TRUNCATION, _IMAGE_TRUNCATION = 4.5, 6.0
#: Empirical; for each precision, the radius in pixels beyond which its cosine transform is faster.
_MAX_DIRECT_RADIUS = frozendict({np.float32: 32, np.float64: 56})
#: The masks of each threshold are resampled to the same few windows.
_build_axis_weights = lru_cache(maxsize=8)(AxisWeights)


def resample_images(
    images: Sequence[np.ndarray],
    source: Grid,
    target: Grid,
    window: Window | None = None,
    *,
    must_overlap: bool = True,
) -> list[np.ndarray]:
    """Return each image's mean over each target pixel, or NaN below `MIN_COVERAGE`."""
    if source.is_equivalent(target):
        return [image[window or ...].astype(np.float32) for image in images]
    source.require_wcs("the map")
    target.require_wcs("the target")
    source_window, integrate = _select_integrator(source, target, window or target.full_window)
    kinds = {image.dtype.kind for image in images}
    dtype = bool if kinds == {"b"} else np.float32
    planes = np.array([image[source_window] for image in images], dtype)
    has_nan = "f" in kinds and not np.isfinite(planes).all()
    if has_nan:  # integrate the valid pixels too, which gives each image's coverage
        valid = np.isfinite(planes)
        planes = np.concatenate([np.where(valid, planes, np.float32(0)), valid], dtype=np.float32)
    means, coverage = integrate(planes)
    if coverage is not None and must_overlap and not coverage.any():
        arcsec = source.compute_separation(target)
        separation = f"{arcsec:.1f} arcsec" if arcsec < 600 else f"{arcsec / 3600:.2f} deg"
        raise NoOverlapError(
            f"the map does not overlap its target: the separation of their centers is "
            f"{separation}. Check that both show the same galaxy."
        )
    if has_nan:
        means, coverage = means[: len(images)], means[len(images) :]
    if coverage is not None:
        divide_by_coverage(means, coverage, MIN_COVERAGE)
    return list(means)


def _select_integrator(
    source: Grid, target: Grid, window: Window
) -> tuple[Window, Callable[[np.ndarray], Integrals]]:
    """Return the source pixels to read, and the fastest exact function that integrates them."""
    (rows, columns), shape = window, _get_shape(window)
    if (affine := target.affine_to(source)) is None:
        return source.full_window, lambda planes: _integrate_tiles(planes, source, target, window)
    coefficients = affine.tolist()
    is_transposed = abs(coefficients[0][1]) > abs(coefficients[0][0])
    (xx, xy, x0), (yx, yy, y0) = coefficients[::-1] if is_transposed else coefficients
    x, y = target.center_pixel
    if max(abs(xy * y / xx), abs(yx * x / yy)) > TOLERANCE * max(1, 1 / abs(xx)):
        affine[:, 2] += affine[:, :2] @ (columns.start, rows.start)
        crop = _find_source_window(source, affine, shape, 1)
        affine[:, 2] -= crop[1].start, crop[0].start
        return crop, lambda planes: integrate_rotated_pixels(planes, affine, shape)
    row_count, column_count = source.shape[::-1] if is_transposed else source.shape
    y_axis = _build_axis_weights(yy, y0 + yx * x + yy * rows.start, shape[0], row_count)
    x_axis = _build_axis_weights(xx, x0 + xy * y + xx * columns.start, shape[1], column_count)

    def integrate_planes(planes: np.ndarray) -> Integrals:
        planes = planes.swapaxes(1, 2) if is_transposed else planes
        return integrate_aligned_pixels(planes, y_axis, x_axis)

    slices = y_axis.input_slice, x_axis.input_slice
    return slices[::-1] if is_transposed else slices, integrate_planes


def _get_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def _find_source_window(
    source: Grid, affine: np.ndarray, shape: tuple[int, int], margin: float
) -> Window:
    """Return the source pixels within ``margin`` of a tile, which ``affine`` maps to ``source``."""
    height, width = shape
    corners = affine @ [[-1, width, -1, width], [-1, -1, height, height], [1, 1, 1, 1]]
    limits = [corners.min(axis=1) - margin, corners.max(axis=1) + margin + 1]
    (left, bottom), (right, top) = np.clip(limits, 0, source.shape[::-1]).astype(int).tolist()
    return slice(bottom, top), slice(left, right)


def _integrate_tiles(planes: np.ndarray, source: Grid, target: Grid, window: Window) -> Integrals:
    """Integrate between distorted grids, one affine tile at a time."""
    shape, row_offset, column_offset = _get_shape(window), window[0].start, window[1].start
    means, coverage = np.zeros((len(planes), *shape), np.float32), np.zeros(shape, np.float32)
    max_separation = sum(math.hypot(*grid.shape) * grid.scale for grid in (source, target))
    if not (source.compute_separation(target) < max_separation and all(shape)):
        return means, coverage
    for tile, source_window, affine in _iterate_affine_tiles(source, target, window):
        rows = slice(tile[0].start - row_offset, tile[0].stop - row_offset)
        columns = slice(tile[1].start - column_offset, tile[1].stop - column_offset)
        means[:, rows, columns], tile_coverage = integrate_rotated_pixels(
            planes[:, *source_window], affine, _get_shape(tile)
        )
        coverage[rows, columns] = 1 if tile_coverage is None else tile_coverage
    return means, coverage


def _iterate_affine_tiles(
    source: Grid, target: Grid, window: Window
) -> Iterator[tuple[Window, Window, np.ndarray]]:
    """Bisect ``window`` into affine tiles; yield each, its source window, and the 2x3 matrix."""
    tiles = [window]
    while tiles:
        rows, columns = tile = tiles.pop()
        height, width = _get_shape(tile)
        affine, error = target.fit_affine(source, tile)
        affine[:, 2] += affine[:, :2] @ (columns.start, rows.start)
        is_smallest, crop = max(height, width) <= _MIN_TILE_SIZE, None
        if math.isfinite(error):  # otherwise part of the tile is in the opposite hemisphere
            margin = 1 + 2 * error * max(np.abs(affine[:, :2]).max(), 1)
            crop = _find_source_window(source, affine, (height, width), margin)
        if is_smallest if crop is None else 0 in _get_shape(crop):
            continue
        if crop is not None and (error < TOLERANCE or is_smallest):
            affine[:, 2] -= crop[1].start, crop[0].start
            yield tile, crop, affine
        elif width > height:
            tiles += [(rows, half) for half in _bisect_slice(columns)]
        else:
            tiles += [(half, columns) for half in _bisect_slice(rows)]


def _bisect_slice(span: slice) -> tuple[slice, slice]:
    midpoint = (span.start + span.stop) // 2
    return slice(span.start, midpoint), slice(midpoint, span.stop)


def convolve_gaussian(image: np.ndarray, grid: Grid, fwhm: float) -> np.ndarray:
    """Convolve with a Gaussian of ``fwhm`` arcsec. NaN pixels have no weight, and stay NaN."""
    (east_x, east_y), (north_x, north_y) = grid.jacobian.tolist()
    sigma = abs(fwhm) / FWHM_PER_SIGMA
    sigmas = sigma / math.hypot(east_y, north_y), sigma / math.hypot(east_x, north_x)
    if image.dtype == bool:
        return _convolve_mask(image, sigmas)
    if (valid := np.isfinite(image)).all():
        return _convolve_image(image, sigmas)
    convolved = _convolve_image(np.where(valid, image, 0), sigmas)
    return convolved / np.where(valid, _convolve_mask(valid, sigmas), np.nan)


def _convolve_mask(mask: np.ndarray, sigmas: tuple[float, float]) -> np.ndarray:
    """Convolve only the surroundings of a mask's bounding box."""
    result, spans = np.zeros(mask.shape, np.float32), []
    if not mask.any():
        return result
    for axis, sigma in zip((1, 0), sigmas, strict=True):
        indices = mask.any(axis=axis).nonzero()[0]
        margin = math.ceil(_MASK_TRUNCATION * sigma)
        spans.append(slice(max(indices[0] - margin, 0), indices[-1] + margin + 1))
    result[*spans] = _convolve_image(mask[*spans], sigmas)
    return result


def _convolve_image(image: np.ndarray, sigmas: tuple[float, float]) -> np.ndarray:
    """Return float32. The image is reflected at its edges, so a mask there keeps its area."""
    is_mask = image.dtype == bool
    truncate = _MASK_TRUNCATION if is_mask else _IMAGE_TRUNCATION
    # A transform's rounding errors scale with the maximum, which matters unless it is of a mask.
    transform_dtype = np.float32 if is_mask else np.float64
    if truncate * max(sigmas) > _MAX_DIRECT_RADIUS[transform_dtype]:
        return _convolve_by_dct(image.astype(transform_dtype), sigmas)
    return smooth_gaussian(image.astype(np.float32, copy=False), sigmas, truncate=truncate)


def _convolve_by_dct(image: np.ndarray, sigmas: tuple[float, float]) -> np.ndarray:
    """Convolve by discrete cosine transform, whose cost is independent of ``sigmas``."""
    gains = []
    for size, sigma in zip(image.shape, sigmas, strict=True):
        distance = np.minimum(np.arange(2 * size), np.arange(2 * size, 0, -1))
        kernel = np.exp(-0.5 * (distance / max(sigma, 1e-3)) ** 2)
        gains.append(fft.rfft(kernel).real[:size] / kernel.sum())
    convolved = fft.idctn(fft.dctn(image) * np.outer(*gains).astype(image.dtype))
    magnitude = np.abs(convolved)
    convolved[magnitude < _ROUNDING_TOLERANCE[image.dtype.type] * magnitude.max()] = 0
    return convolved.astype(np.float32)
