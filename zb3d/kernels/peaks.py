"""Detection of peaks in float32 images, and their radial profiles, masks and colors."""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, ceil, floor, fmax, powf, rint, sqrt

__all__ = [
    "compute_color_excess",
    "draw_source_mask",
    "find_local_maxima",
    "measure_peaks",
]

#: The 12 samples of an annulus. That number is a literal in `_sample_annulus`, to unroll its loops.
_DIRECTIONS = np.exp(2j * np.pi * np.arange(12) / 12)
_COSINES = cython.declare(cython.double[::1], _DIRECTIONS.real.copy())
_SINES = cython.declare(cython.double[::1], _DIRECTIONS.imag.copy())


def find_local_maxima(
    image: np.ndarray, baseline: np.ndarray, threshold: cython.float, fraction: cython.float
) -> np.ndarray:
    """Return the flat indices of the interior maxima of 3 by 3 pixels, in ascending order.

    A maximum exceeds ``threshold`` plus ``fraction`` (at least 0) of any positive ``baseline``.
    """
    _check_same_shape(image, baseline)
    pixels: cython.const[cython.float][:, ::1] = np.ascontiguousarray(image, np.float32)
    levels: cython.const[cython.float][:, ::1] = np.ascontiguousarray(baseline, np.float32)
    height, width = pixels.shape[0], pixels.shape[1]
    # No two maxima are adjacent.
    result = np.empty((height // 2) * (width // 2), np.intp)
    indices: cython.Py_ssize_t[::1] = result
    count: cython.Py_ssize_t = 0
    is_candidate: cython.int[::1] = np.empty(width, np.intc)
    for y in range(1, height - 1):
        # This loop has no branch, so it is vectorized. It rejects nearly all pixels.
        candidate_count: cython.int = 0
        for x in range(1, width - 1):
            value: cython.float = pixels[y, x]
            is_peak: cython.int = (value > threshold) & (
                value > threshold + fraction * levels[y, x]
            )
            is_peak &= (value > pixels[y, x + 1]) & (value >= pixels[y, x - 1])
            is_peak &= (value > pixels[y + 1, x]) & (value >= pixels[y - 1, x])
            is_candidate[x] = is_peak
            candidate_count += is_peak
        column: cython.Py_ssize_t = 0
        for _ in range(candidate_count):
            column += 1
            while not is_candidate[column]:
                column += 1
            value = pixels[y, column]
            if (
                value > pixels[y + 1, column + 1]
                and value >= pixels[y - 1, column - 1]
                and value > pixels[y + 1, column - 1]
                and value >= pixels[y - 1, column + 1]
            ):
                indices[count] = y * width + column
                count += 1
    return result[:count]


def _check_same_shape(image: np.ndarray, baseline: np.ndarray) -> None:
    if image.shape != baseline.shape:
        raise ValueError(f"baseline must have shape {image.shape}, got {baseline.shape}")


ProfileParameters = cython.struct(
    #: The quantile of each annulus that forms the profile.
    profile_quantile=cython.double,
    #: A profile ends only below this fraction of its peak, and from this annulus on.
    max_edge_level=cython.double,
    min_edge_index=cython.Py_ssize_t,
    #: The local background is measured within this many HWHM.
    background_radius=cython.double,
    #: The quantile of the annulus at 2 HWHM that measures the drop.
    drop_quantile=cython.double,
)


def measure_peaks(
    image: np.ndarray,
    indices: np.ndarray,
    tolerances: np.ndarray,
    radii: np.ndarray,
    parameters: ProfileParameters,
) -> np.ndarray:
    """Measure the maxima at the flat ``indices`` from `find_local_maxima`.

    Each profile is sampled at ``radii``, which start at 0, and ends where two steps change it by
    less than its tolerance. ``parameters`` is a dictionary of the fields of `ProfileParameters`.
    The rows of the result are x, y, the height above the local background, the HWHM, the radius of
    the profile's end, and the drop from the peak to 2 HWHM.
    """
    pixels: cython.const[cython.float][:, ::1] = np.ascontiguousarray(image, np.float32)
    peaks: cython.const[cython.Py_ssize_t][:] = np.asarray(indices, np.intp)
    limits: cython.const[cython.double][:] = np.asarray(tolerances, float)
    steps: cython.double[::1] = np.array(radii, float)
    if limits.shape[0] != peaks.shape[0]:
        raise ValueError(f"expected {len(indices)} tolerances, got {len(tolerances)}")
    if not 0 <= parameters.min_edge_index < steps.shape[0] - 2:
        raise ValueError(f"radii must exceed min_edge_index by 3, got {len(radii)} radii")
    profile: cython.double[::1] = np.empty(steps.shape[0])
    result = np.empty((6, peaks.shape[0]))
    columns: cython.double[:, ::1] = result
    width = max(pixels.shape[1], 1)
    for index in range(peaks.shape[0]):
        row: cython.Py_ssize_t = peaks[index] // width
        column: cython.Py_ssize_t = peaks[index] % width
        if not (0 < row < pixels.shape[0] - 1 and 0 < column < width - 1):
            raise ValueError(f"indices must be interior pixels, got {peaks[index]}")
        peak: cython.double = pixels[row, column]
        x = column + _locate_vertex(pixels[row, column - 1], peak, pixels[row, column + 1])
        y = row + _locate_vertex(pixels[row - 1, column], peak, pixels[row + 1, column])
        profile[0] = peak
        edge = _trace_profile(pixels, x, y, steps, limits[index], parameters, profile)
        background = _select_background(profile, steps, edge + 1, parameters)
        hwhm = _measure_hwhm(profile, steps, background)
        columns[0, index], columns[1, index] = x, y
        columns[2, index], columns[3, index] = peak - profile[background], hwhm
        columns[4, index] = steps[edge]
        columns[5, index] = peak - _sample_annulus(pixels, x, y, 2 * hwhm, parameters.drop_quantile)
    return result


@cython.cfunc
@cython.exceptval(check=False)
def _locate_vertex(
    before: cython.double, peak: cython.double, after: cython.double
) -> cython.double:
    """Return the offset of the vertex of a parabola through three adjacent pixels."""
    return (after - before) / (2 * (2 * peak - before - after))


@cython.cfunc
def _sample_annulus(
    image: cython.const[cython.float][:, ::1],
    center_x: cython.double,
    center_y: cython.double,
    radius: cython.double,
    quantile: cython.double,
) -> cython.double:
    """Return a nearest-rank quantile of the bilinear samples on a circle, or NaN without any."""
    samples = cython.declare(cython.float[12])
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    x: cython.double
    y: cython.double
    count: cython.int = 0
    for index in range(12):
        x, y = center_x + radius * _COSINES[index], center_y + radius * _SINES[index]
        samples[index] = NAN
        if 0 <= x <= last_column and 0 <= y <= last_row:
            left: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, x), last_column - 1)
            bottom: cython.Py_ssize_t = min(cython.cast(cython.Py_ssize_t, y), last_row - 1)
            x, y = x - left, y - bottom
            lower: cython.double = (1 - x) * image[bottom, left] + x * image[bottom, left + 1]
            upper: cython.double = (1 - x) * image[bottom + 1, left]
            samples[index] = (1 - y) * lower + y * (upper + x * image[bottom + 1, left + 1])
            count += samples[index] == samples[index]
    # For so few samples, counting comparisons is faster than partitioning.
    rank, result = rint(quantile * (count - 1)), cython.cast(cython.float, -INFINITY)
    for index in range(12):
        smaller_count: cython.int = 0
        for other in range(12):
            smaller_count += samples[other] < samples[index]
        if (smaller_count <= rank) & (samples[index] > result):
            result = samples[index]
    return result if count else NAN


@cython.cfunc
def _trace_profile(
    image: cython.const[cython.float][:, ::1],
    x: cython.double,
    y: cython.double,
    radii: cython.double[::1],
    tolerance: cython.double,
    parameters: ProfileParameters,
    profile: cython.double[::1],
) -> cython.Py_ssize_t:
    """Return the index of a profile's edge, having filled the decreasing ``profile`` beyond it."""
    has_ended: cython.bint = False
    for index in range(1, radii.shape[0]):
        value = _sample_annulus(image, x, y, radii[index], parameters.profile_quantile)
        profile[index] = value if value < profile[index - 1] else profile[index - 1]
        if index >= 2:
            level = profile[index - 2]
            is_flat: cython.bint = level - profile[index] < tolerance
            has_ended |= is_flat and level < parameters.max_edge_level * profile[0]
            has_ended |= level < tolerance
        if has_ended and index - 2 >= parameters.min_edge_index:
            return index - 2
    return radii.shape[0] - 3


@cython.cfunc
def _select_background(
    profile: cython.double[::1],
    radii: cython.double[::1],
    max_index: cython.Py_ssize_t,
    parameters: ProfileParameters,
) -> cython.Py_ssize_t:
    """Return the first annulus beyond ``background_radius``, or ``max_index`` if that is less."""
    radius = parameters.background_radius * _measure_hwhm(profile, radii, max_index)
    index = parameters.min_edge_index + 1
    while index < max_index and radii[index] < radius:
        index += 1
    return index


@cython.cfunc
def _measure_hwhm(
    profile: cython.double[::1], radii: cython.double[::1], background_index: cython.Py_ssize_t
) -> cython.double:
    """Return the radius, at least half a pixel, of the level midway to the background's."""
    level = (profile[0] + profile[background_index]) / 2
    for index in range(background_index):
        if profile[index + 1] < level:
            fraction = (profile[index] - level) / (profile[index] - profile[index + 1])
            return max(radii[index] + (radii[index + 1] - radii[index]) * fraction, 0.5)
    return 0.5


MaskParameters = cython.struct(
    #: A source is negligible below this level plus this fraction of any positive baseline.
    negligible_level=cython.double,
    negligible_fraction=cython.double,
    #: The radius, in HWHM, at which a source has declined by a factor is scale * factor**exponent.
    wing_scale=cython.double,
    wing_exponent=cython.double,
    #: A mask over this radius follows the baseline, and shrinks below this contrast.
    max_circular_radius=cython.double,
    full_contrast=cython.double,
)


def draw_source_mask(
    baseline: np.ndarray, sources: np.ndarray, parameters: MaskParameters
) -> np.ndarray:
    """Return the pixels where sources are not negligible relative to ``baseline``.

    The five rows of ``sources`` are x, y, the height, the HWHM and the max radius. ``parameters``
    is a dictionary of the fields of `MaskParameters`.
    """
    levels: cython.const[cython.float][:, ::1] = np.ascontiguousarray(baseline, np.float32)
    table: cython.const[cython.double][:, :] = np.asarray(sources, float)
    if table.shape[0] != 5:
        raise ValueError(f"sources must have 5 rows, got shape {sources.shape}")
    result = np.zeros(baseline.shape, np.uint8)
    mask: cython.uchar[:, ::1] = result
    for index in range(table.shape[1]):
        center_y: cython.double = table[1, index]
        radius: cython.double = table[4, index]
        first_row, row_stop = _clip_span(center_y, radius, levels.shape[0])
        for y in range(first_row, row_stop):
            _draw_row(levels, table, index, y, parameters, mask)
    return result.view(bool)


@cython.cfunc
def _clip_span(
    center: cython.double, half_width: cython.double, length: cython.Py_ssize_t
) -> tuple[cython.Py_ssize_t, cython.Py_ssize_t]:
    """Return the start and stop of the indices within ``half_width``, which are equal for NaN."""
    start, stop = ceil(center - half_width), floor(center + half_width) + 1
    if not (start < stop and start < length and stop > 0):
        return 0, 0
    start, stop = max(start, 0), min(stop, length)
    return cython.cast(cython.Py_ssize_t, start), cython.cast(cython.Py_ssize_t, stop)


@cython.cfunc
def _draw_row(
    baseline: cython.const[cython.float][:, ::1],
    sources: cython.const[cython.double][:, :],
    index: cython.Py_ssize_t,
    y: cython.Py_ssize_t,
    parameters: MaskParameters,
    mask: cython.uchar[:, ::1],
) -> cython.void:
    """Mask one row of one source."""
    center_x: cython.double = sources[0, index]
    dy: cython.double = y - sources[1, index]
    height: cython.double = sources[2, index]
    hwhm: cython.double = sources[3, index]
    radius: cython.double = sources[4, index]
    start, stop = _clip_span(center_x, sqrt(radius * radius - dy * dy), mask.shape[1])
    if radius <= parameters.max_circular_radius:
        for x in range(start, stop):
            mask[y, x] = 1
        return
    # The radius decreases with the baseline, so the row's extremes decide most of its pixels.
    low: cython.float = INFINITY
    high: cython.float = -INFINITY
    for x in range(start, stop):
        level: cython.float = baseline[y, x]
        low, high = min(level, low), max(level, high)
    inner = (hwhm * _compute_mask_radius(height, high, parameters)) ** 2
    outer = (hwhm * _compute_mask_radius(height, low, parameters)) ** 2
    for x in range(start, stop):
        distance_squared = (x - center_x) ** 2 + dy * dy
        if distance_squared <= inner:
            mask[y, x] = 1
        elif distance_squared <= outer and not mask[y, x]:
            limit = hwhm * _compute_mask_radius(height, baseline[y, x], parameters)
            mask[y, x] = distance_squared <= limit * limit


@cython.cfunc
@cython.exceptval(check=False)
def _compute_mask_radius(
    height: cython.double, baseline: cython.double, parameters: MaskParameters
) -> cython.double:
    """Return the radius, in HWHM, at which a source is negligible relative to ``baseline``."""
    negligible = parameters.negligible_level + parameters.negligible_fraction * max(baseline, 0)
    contrast = height / negligible
    taper = sqrt(min(contrast / parameters.full_contrast, 1))
    return parameters.wing_scale * powf(max(contrast, 1), parameters.wing_exponent) * taper


ExcessParameters = cython.struct(
    #: The min S/N at which the local background gives the disk's color.
    min_background_snr=cython.double,
    #: The disk's structure makes a flux's error at least this fraction of its background.
    structure_error=cython.double,
    #: The multiples of its error added to the blue flux, for the lower limit and for the estimate.
    limit_offset=cython.double,
    estimate_offset=cython.double,
)


def compute_color_excess(blue: Sequence, red: Sequence, parameters: ExcessParameters) -> np.ndarray:
    """Return two rows: a lower limit on each source's color excess, and its estimate; 0 if unknown.

    Each band is the sources' fluxes, their local backgrounds, the disk's flux, and the noise.
    ``parameters`` is a dictionary of the fields of `ExcessParameters`.
    """
    table: cython.double[:, ::1] = np.array([blue[0], blue[1], red[0], red[1]], float)
    disk_ratio = cython.cast(cython.double, blue[2]) / cython.cast(cython.double, red[2])
    blue_noise: cython.double = blue[3]
    red_noise: cython.double = red[3]
    result = np.empty((2, table.shape[1]))
    excess: cython.double[:, ::1] = result
    for index in range(table.shape[1]):
        blue_flux: cython.double = 0 if table[0, index] < 0 else table[0, index]
        blue_background = table[1, index]
        red_flux, red_background = table[2, index], table[3, index]
        is_detected: cython.bint = red_background > parameters.min_background_snr * red_noise
        ratio = fmax(blue_background / red_background if is_detected else 0.0, disk_ratio)
        blue_error = max(blue_noise, parameters.structure_error * blue_background)
        red_error = max(red_noise, parameters.structure_error * red_background)
        limit = ratio * (red_flux - red_error) / (blue_flux + parameters.limit_offset * blue_error)
        estimate = ratio * red_flux / (blue_flux + parameters.estimate_offset * blue_error)
        excess[0, index] = limit if limit == limit else 0
        excess[1, index] = estimate if estimate == estimate else 0
    return result
