"""Sums of pixels in bins, and interpolation between the means of annuli."""

from collections.abc import Sequence

import cython
import numpy as np

__all__ = [
    "interpolate_annulus_means",
    "interpolate_annulus_sums",
    "sum_bins",
    "sum_color_annuli",
    "sum_regions",
]

#: More bins than this indicate an invalid radius or width, and would exhaust the memory.
_MAX_BIN_COUNT = 10_000_000
#: Adjacent pixels usually share a bin. They add to this many separate sums in turn, so that each
#: addition need not wait for the previous one.
_LANE_COUNT = cython.declare(cython.int, 4)


def sum_bins(
    position: np.ndarray, bin_count: int, is_included: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the number of included pixels in each bin, and then their sums of each row of values.

    A pixel's bin is the integer part of its ``position``, if that is from 0 up to ``bin_count``.
    ``values`` has shape (row, pixel).
    """
    if not 0 <= bin_count <= _MAX_BIN_COUNT:
        raise ValueError(f"bin_count must be from 0 to {_MAX_BIN_COUNT}, got {bin_count}")
    _validate_lengths(position, is_included, values)
    positions = np.ascontiguousarray(position, np.float32)
    slots = _assign_slots(positions, bin_count, np.ascontiguousarray(is_included))
    result = np.empty((1 + len(values), bin_count))
    _count_slots(slots, result[0])
    _sum_rows(slots, values, result[1:])
    return result


@cython.cfunc
def _validate_lengths(position: np.ndarray, mask: np.ndarray, values: np.ndarray) -> cython.void:
    if not position.shape == mask.shape == values.shape[1:]:
        raise ValueError(
            "the positions, the mask and the rows of values must have the same length, "
            f"got shapes {position.shape}, {mask.shape} and {values.shape}"
        )


@cython.cfunc
def _assign_slots(
    position: cython.const[cython.float][::1],
    bin_count: cython.int,
    is_included: cython.const[cython.uchar][::1],
) -> cython.int[::1]:
    """Return the index of each pixel's bin and lane. Other pixels go to bin ``bin_count``."""
    slots: cython.int[::1] = np.empty(position.shape[0], np.int32)
    zero: cython.float = 0
    limit: cython.float = bin_count
    lane_mask: cython.int = _LANE_COUNT - 1
    lane_count: cython.int = _LANE_COUNT
    for pixel in range(slots.shape[0]):
        value: cython.float = position[pixel]
        value = value if value >= zero else limit  # NaN is in no bin.
        value = value if value < limit else limit
        value = value if is_included[pixel] else limit
        lane: cython.int = cython.cast(cython.int, pixel) & lane_mask
        slots[pixel] = cython.cast(cython.int, value) * lane_count + lane
    return slots


@cython.cfunc
def _count_slots(slots: cython.int[::1], counts: cython.double[::1]) -> cython.void:
    lanes: cython.int[::1] = np.zeros(_LANE_COUNT * (counts.shape[0] + 1), np.int32)
    for pixel in range(slots.shape[0]):
        lanes[slots[pixel]] += 1
    counts[:] = 0
    for slot in range(_LANE_COUNT * counts.shape[0]):
        counts[slot // _LANE_COUNT] += lanes[slot]


@cython.cfunc
def _sum_rows(slots: cython.int[::1], values: np.ndarray, sums: np.ndarray) -> cython.void:
    if values.dtype == np.float32:
        _sum_typed_rows[cython.float](slots, np.ascontiguousarray(values), sums)
    else:
        _sum_typed_rows[cython.double](slots, np.ascontiguousarray(values, float), sums)


@cython.cfunc
def _sum_typed_rows(
    slots: cython.int[::1],
    values: cython.const[cython.floating][:, ::1],
    sums: cython.double[:, ::1],
) -> cython.void:
    lanes: cython.double[::1] = np.empty(_LANE_COUNT * (sums.shape[1] + 1))
    for row in range(sums.shape[0]):
        lanes[:] = 0
        for pixel in range(slots.shape[0]):
            lanes[slots[pixel]] += values[row, pixel]
        for index in range(sums.shape[1]):
            total: cython.double = 0
            for lane in range(_LANE_COUNT):
                total += lanes[_LANE_COUNT * index + lane]
            sums[row, index] = total


def interpolate_annulus_means(
    radius: np.ndarray, valid: np.ndarray, values: np.ndarray, width: float, min_count: int
) -> np.ndarray:
    """Return the mean of each row of ``values``, (row, pixel), at each pixel's radius.

    The means of the ``valid`` pixels in annuli of ``width`` are interpolated linearly, and are
    constant beyond the first and the last. An annulus with fewer than ``min_count`` valid pixels is
    merged with the next. Without any valid pixel, the means are zero.
    """
    position = np.multiply(radius, np.float32(1 / width), dtype=np.float32)
    max_position = float(position.max(initial=0))
    if not (position.min(initial=0) >= 0 and max_position < _MAX_BIN_COUNT):
        raise ValueError(f"radius must be non-negative and finite, for a positive width={width}")
    annulus_count = int(max_position) + 1
    _validate_lengths(position, valid, values)
    slots = _assign_slots(position, annulus_count, np.ascontiguousarray(valid))
    sums = np.empty((2 + len(values), annulus_count))
    _count_slots(slots, sums[0])
    _sum_rows(slots, position.reshape(1, len(position)), sums[1:2])
    _sum_rows(slots, values, sums[2:])
    return interpolate_annulus_sums(sums, position, min_count)


def interpolate_annulus_sums(
    sums: cython.double[:, ::1], position: cython.const[cython.float][::1], min_count: int
) -> np.ndarray:
    """Return the means of `interpolate_annulus_means` at each ``position``, in annulus widths.

    The rows of ``sums``, which is overwritten, are each annulus's pixel count, sum of positions,
    and sum of each map.
    """
    if sums.shape[0] < 2:
        raise ValueError(f"sums must have at least 2 rows, got {sums.shape[0]}")
    merged_index: cython.int[::1] = np.empty(sums.shape[1], np.int32)
    count: cython.Py_ssize_t = _merge_annuli(sums, min_count, merged_index)
    segments: cython.int[::1] = np.empty(position.shape[0], np.int32)
    for pixel in range(position.shape[0]):
        if not 0 <= position[pixel] < sums.shape[1]:
            raise ValueError(
                f"position must be from 0 up to {sums.shape[1]}, got {position[pixel]}"
            )
        segment: cython.int = merged_index[cython.cast(cython.int, position[pixel])]
        segments[pixel] = segment + (position[pixel] >= sums[1, segment])
    result = np.empty((sums.shape[0] - 2, position.shape[0]))
    means: cython.double[:, ::1] = result
    for row in range(means.shape[0]):
        lines = _fit_segments(sums, row + 2, count)
        for pixel in range(position.shape[0]):
            line: cython.Py_ssize_t = 2 * segments[pixel]
            means[row, pixel] = lines[line] + position[pixel] * lines[line + 1]
    return result


@cython.cfunc
def _merge_annuli(
    sums: cython.double[:, ::1], min_count: cython.double, merged_index: cython.int[::1]
) -> cython.int:
    """Replace the first columns of ``sums`` with the merged annuli's means; return their number."""
    full_count: cython.int = 0
    for annulus in range(sums.shape[1]):
        merged_index[annulus] = full_count
        full_count += sums[0, annulus] >= max(min_count, 1)
    count: cython.int = max(full_count, 1)
    for annulus in range(sums.shape[1]):
        target: cython.int = min(merged_index[annulus], count - 1)
        merged_index[annulus] = target
        if target != annulus:
            for row in range(sums.shape[0]):
                sums[row, target] += sums[row, annulus]
                sums[row, annulus] = 0
    for row in range(1, sums.shape[0]):
        for annulus in range(min(count, sums.shape[1])):
            sums[row, annulus] /= max(sums[0, annulus], 1)
    return count


@cython.cfunc
def _fit_segments(
    means: cython.double[:, ::1], row: cython.Py_ssize_t, count: cython.Py_ssize_t
) -> cython.double[::1]:
    """Return the intercept and the slope of each segment. Segment i ends at ``means[1, i]``."""
    lines: cython.double[::1] = np.zeros(2 * (count + 1))
    for segment in range(count + 1 if means.shape[1] else 0):
        inner: cython.Py_ssize_t = max(segment - 1, 0)
        if 0 < segment < count:
            step = means[row, segment] - means[row, inner]
            lines[2 * segment + 1] = step / (means[1, segment] - means[1, inner])
        lines[2 * segment] = means[row, inner] - lines[2 * segment + 1] * means[1, inner]
    return lines


def sum_color_annuli(
    radius: cython.const[cython.float][::1],
    limits: Sequence[float],
    annulus_count: cython.int,
    is_member: cython.const[cython.uchar][::1],
    valid: cython.const[cython.uchar][::1],
    fluxes: cython.const[cython.double][:, ::1],
    colors: cython.const[cython.float][::1],
) -> np.ndarray:
    """Sum the ``valid`` pixels in equal annuli: those outside a region, and then those inside it.

    The result has shape (annulus, 2, 4). Its last axis has the sums of both ``fluxes``, and the
    number and the sum of ``colors`` of the pixels where both are positive.
    """
    length = radius.shape[0]
    if fluxes.shape[0] != 2 or not (
        length == is_member.shape[0] == valid.shape[0] == fluxes.shape[1] == colors.shape[0]
    ):
        raise ValueError(f"fluxes must have 2 rows, and all arrays {length} pixels")
    if not (0 < annulus_count <= _MAX_BIN_COUNT and limits[0] < limits[1]):
        raise ValueError(
            f"annulus_count and limits must define annuli, got {annulus_count}, {limits}"
        )
    inner: cython.float = limits[0]
    outer: cython.float = limits[1]
    scale: cython.float = annulus_count / (limits[1] - limits[0])
    last: cython.float = annulus_count - 1
    result = np.zeros((annulus_count + 1, 2, 4))
    sums: cython.double[::1] = result.reshape(-1)
    # Indices are computed in a separate, vectorized loop, because a store to an address that
    # depends on a floating-point operation stalls the loads after it.
    starts: cython.int[::1] = np.empty(length, np.int32)
    unused: cython.float = annulus_count
    for pixel in range(length):
        position: cython.float = (radius[pixel] - inner) * scale
        position = position if position < last else last
        position = position if radius[pixel] >= inner else unused
        position = position if radius[pixel] < outer else unused
        position = position if valid[pixel] else unused
        starts[pixel] = 8 * cython.cast(cython.int, position) + 4 * (is_member[pixel] != 0)
    for pixel in range(length):
        start: cython.Py_ssize_t = starts[pixel]
        first: cython.double = fluxes[0, pixel]
        second: cython.double = fluxes[1, pixel]
        sums[start] += first
        sums[start + 1] += second
        if first > 0 and second > 0:
            sums[start + 2] += 1
            sums[start + 3] += colors[pixel]
    return result[:annulus_count]


def sum_regions(
    labels: cython.const[cython.uchar][::1],
    flux: cython.const[cython.double][::1],
    radius: cython.const[cython.float][::1],
    limits: Sequence[float],
    center_radius: cython.float,
    region_count: cython.int,
) -> np.ndarray:
    """Return each region's flux and pixel count within ``limits``, with shape (2, region).

    ``labels`` are region indices, and larger ones are in no region. Region 0 takes the others'
    pixels within ``center_radius``.
    """
    if not labels.shape[0] == flux.shape[0] == radius.shape[0]:
        raise ValueError(f"flux and radius must have the length of labels, {labels.shape[0]}")
    inner: cython.float = limits[0]
    outer: cython.float = limits[1]
    result = np.zeros((2, region_count))
    sums: cython.double[:, ::1] = result
    # Regions are contiguous, so a run of pixels is summed in a register.
    current: cython.int = region_count
    total: cython.double = 0
    count: cython.Py_ssize_t = 0
    for pixel in range(labels.shape[0] + 1):
        region: cython.int = region_count
        if pixel < labels.shape[0] and labels[pixel] < region and inner <= radius[pixel] < outer:
            region = 0 if radius[pixel] < center_radius else labels[pixel]
        if region != current:
            if current < region_count:
                sums[0, current] += total
                sums[1, current] += count
            current, total, count = region, 0, 0
        if region < region_count:
            total, count = total + flux[pixel], count + 1
    return result
