"""Pairing of each pixel of a feature with the mean of its surroundings at exactly its radius."""

import cython
import numpy as np

__all__ = ["FEATURE", "SURROUNDINGS", "RadiusPairs"]

#: The labels of pixels. Zero is unused.
FEATURE, SURROUNDINGS = 1, 2
#: More annuli or zones than this indicate an invalid radius or width.
_MAX_BIN_COUNT = 10_000_000


@cython.cfunc
def _truncate_products(
    values: cython.const[cython.float][::1], factor: cython.double
) -> cython.int[::1]:
    result: cython.int[::1] = np.empty(values.shape[0], np.int32)
    for index in range(values.shape[0]):
        result[index] = cython.cast(cython.int, values[index] * factor)
    return result


@cython.final
@cython.cclass
class RadiusPairs:
    """The pixels of a feature, and the values that its surroundings predict for them.

    The surroundings are averaged in annuli of ``annulus_width``. A pixel is paired if the mean
    radii of the annuli that bracket it are at most ``max_gap`` apart, and is predicted by linear
    interpolation. ``data`` has shape (operand, pixel).

    If ``weighting_operand`` is not negative, the predictions in each zone of ``zone_width`` are
    scaled to match that operand. A zone whose prediction, at the overall scale, is under
    ``min_zone_fraction`` of its flux keeps the overall scale.
    """

    _radius: cython.const[cython.float][::1]
    _annulus_index: cython.int[::1]
    _weights: cython.const[cython.double][::1]
    _data: cython.const[cython.double][:, ::1]
    _weighting_operand: cython.Py_ssize_t
    _zone_scale: cython.double
    _max_gap: cython.double
    _min_zone_fraction: cython.double
    #: For each annulus: the weight of the surroundings, their mean radius, and each operand's mean.
    _annuli: cython.double[:, ::1]
    #: For each annulus, the nearest smaller and larger one that has surroundings, or -1.
    _neighbors: cython.Py_ssize_t[:, ::1]
    #: For each zone, the factor on its predictions.
    _zone_scales: cython.double[::1]
    #: The result of `_sum_zones` for all paired pixels.
    _zone_sums: cython.double[:, ::1]
    #: The indices of the paired pixels from the start, and of the surroundings from the end.
    _members: cython.Py_ssize_t[::1]
    #: For each paired pixel: the inner and the outer annulus and the zone; and the inner's weight.
    _brackets: cython.int[:, ::1]
    _inner_weights: cython.double[::1]
    _pair_count: cython.Py_ssize_t
    _surrounding_count: cython.Py_ssize_t

    def __init__(
        self,
        radius: np.ndarray,
        weights: np.ndarray,
        data: np.ndarray,
        *,
        annulus_width: float,
        max_gap: float,
        weighting_operand: int,
        zone_width: float,
        min_zone_fraction: float,
    ) -> None:
        if not (
            radius.shape == weights.shape == data.shape[1:]
            and max(weighting_operand, 0) < len(data)
        ):
            raise ValueError(
                f"radius, weights and operand {weighting_operand} of data must have the same "
                f"length, got shapes {radius.shape}, {weights.shape} and {data.shape}"
            )
        self._radius = radii = np.ascontiguousarray(radius, np.float32)
        max_radius, min_width = float(radii.max(initial=0)), min(annulus_width, zone_width)
        if not (radii.min(initial=0) >= 0 and max_radius < min_width * _MAX_BIN_COUNT):
            raise ValueError(f"radius must be non-negative and finite, for a width of {min_width}")
        self._weights = np.ascontiguousarray(weights, float)
        self._data, self._weighting_operand = np.ascontiguousarray(data, float), weighting_operand
        annulus_scale, self._zone_scale = 1 / annulus_width, 1 / zone_width
        self._annulus_index = _truncate_products(radii, annulus_scale)
        self._max_gap, self._min_zone_fraction = max_gap, min_zone_fraction
        self._annuli = np.zeros((int(max_radius * annulus_scale) + 1, 2 + len(data)))
        self._neighbors = np.empty((self._annuli.shape[0], 2), np.intp)
        self._zone_scales = np.ones(int(max_radius * self._zone_scale) + 1)
        self._zone_sums = np.zeros((self._zone_scales.shape[0], 1 + 2 * len(data)))
        self._members, self._inner_weights = np.empty(len(radii), np.intp), np.empty(len(radii))
        self._brackets = np.empty((len(radii), 3), np.int32)
        self._pair_count = self._surrounding_count = 0

    @property
    def feature(self) -> np.ndarray:
        """The indices of the feature's pixels that have surroundings at their radius."""
        return np.array(self._members[: self._pair_count])

    def pair_pixels(self, labels: cython.const[cython.schar][::1]) -> None:
        """Pair the pixels that have these ``labels``, in place of any earlier pairs."""
        if labels.shape[0] != self._radius.shape[0]:
            raise ValueError(f"labels must have length {len(self._radius)}, got {len(labels)}")
        candidate_count = self._sum_surroundings(labels)
        self._average_annuli()
        self._bracket_candidates(candidate_count)
        self._sum_zones(None, self._zone_sums)
        if self._weighting_operand >= 0:
            self._scale_zones()

    @cython.cfunc
    def _sum_surroundings(self, labels: cython.const[cython.schar][::1]) -> cython.Py_ssize_t:
        """Sum the annuli and list the members, and return the number of the feature's pixels."""
        radius: cython.const[cython.float][::1] = self._radius
        weights: cython.const[cython.double][::1] = self._weights
        data: cython.const[cython.double][:, ::1] = self._data
        annuli, members, annulus_index = self._annuli, self._members, self._annulus_index
        feature_label: cython.schar = FEATURE
        surroundings_label: cython.schar = SURROUNDINGS
        annuli[:, :] = 0
        feature_count: cython.Py_ssize_t = 0
        first_surrounding = members.shape[0]
        for pixel in range(labels.shape[0]):
            if labels[pixel] == surroundings_label:
                first_surrounding -= 1
                members[first_surrounding] = pixel
                weight: cython.double = weights[pixel]
                position: cython.double = radius[pixel]
                annulus = annulus_index[pixel]
                annuli[annulus, 0] += weight
                annuli[annulus, 1] += weight * position
                annuli[annulus, 2] += weight * data[0, pixel]
            elif labels[pixel] == feature_label:
                members[feature_count] = pixel
                feature_count += 1
        for operand in range(1, data.shape[0]):
            for index in range(members.shape[0] - 1, first_surrounding - 1, -1):
                member = members[index]
                annuli[annulus_index[member], operand + 2] += (
                    weights[member] * data[operand, member]
                )
        self._surrounding_count = members.shape[0] - first_surrounding
        return feature_count

    @cython.cfunc
    def _average_annuli(self) -> cython.void:
        annuli, neighbors = self._annuli, self._neighbors
        nearest: cython.Py_ssize_t = -1
        for annulus in range(annuli.shape[0]):
            neighbors[annulus, 0] = nearest
            if annuli[annulus, 0] > 0:
                nearest = annulus
                for column in range(1, annuli.shape[1]):
                    annuli[annulus, column] /= annuli[annulus, 0]
        nearest = -1
        for annulus in range(annuli.shape[0] - 1, -1, -1):
            neighbors[annulus, 1] = nearest
            if annuli[annulus, 0] > 0:
                nearest = annulus

    @cython.cfunc
    def _bracket_candidates(self, candidate_count: cython.Py_ssize_t) -> cython.void:
        radius: cython.const[cython.float][::1] = self._radius
        annuli, neighbors, members = self._annuli, self._neighbors, self._members
        brackets, inner_weights = self._brackets, self._inner_weights
        annulus_index, max_gap, zone_scale = self._annulus_index, self._max_gap, self._zone_scale
        pair_count: cython.Py_ssize_t = 0
        inner: cython.Py_ssize_t
        outer: cython.Py_ssize_t
        for candidate in range(candidate_count):
            pixel = members[candidate]
            position: cython.double = radius[pixel]
            annulus: cython.Py_ssize_t = annulus_index[pixel]
            inner, outer = neighbors[annulus, 0], neighbors[annulus, 1]
            if annuli[annulus, 0] > 0:
                # The comparison is unpredictable, so it selects by arithmetic.
                is_beyond: cython.Py_ssize_t = position > annuli[annulus, 1]
                inner += is_beyond * (annulus - inner)
                outer = annulus + is_beyond * (outer - annulus)
            if inner < 0 or outer < 0:
                continue
            gap = annuli[outer, 1] - annuli[inner, 1]
            if gap <= max_gap:
                members[pair_count] = pixel
                brackets[pair_count, 0], brackets[pair_count, 1] = inner, outer
                brackets[pair_count, 2] = cython.cast(cython.int, position * zone_scale)
                inner_weights[pair_count] = (annuli[outer, 1] - position) / gap
                pair_count += 1
        self._pair_count = pair_count

    @cython.cfunc
    def _sum_zones(self, subset: object, sums: cython.double[:, ::1]) -> cython.void:
        """Sum each zone's weights, and each operand's observed and unscaled predicted values."""
        weights: cython.const[cython.double][::1] = self._weights
        data: cython.const[cython.double][:, ::1] = self._data
        annuli, members = self._annuli, self._members
        brackets, inner_weights = self._brackets, self._inner_weights
        is_member: cython.const[cython.uchar][::1] = self._validate_subset(subset)
        pair_count = self._pair_count
        sums[:, :] = 0
        for operand in range(data.shape[0]):
            pair: cython.Py_ssize_t = 0
            while pair < pair_count:
                # Consecutive pairs usually share a zone, so they are summed in registers.
                zone = brackets[pair, 2]
                total: cython.double = 0
                observed: cython.double = 0
                predicted: cython.double = 0
                while pair < pair_count and brackets[pair, 2] == zone:
                    if subset is None or is_member[pair]:
                        weight: cython.double = weights[members[pair]]
                        inner = annuli[brackets[pair, 0], operand + 2]
                        outer = annuli[brackets[pair, 1], operand + 2]
                        total += weight
                        observed += weight * data[operand, members[pair]]
                        predicted += weight * (outer + inner_weights[pair] * (inner - outer))
                    pair += 1
                sums[zone, 0] += total if operand == 0 else 0
                sums[zone, 2 * operand + 1] += observed
                sums[zone, 2 * operand + 2] += predicted

    @cython.cfunc
    def _scale_zones(self) -> cython.void:
        sums = self._zone_sums
        column: cython.Py_ssize_t = 2 * self._weighting_operand + 1
        observed: cython.double = 0
        expected: cython.double = 0
        for zone in range(sums.shape[0]):
            observed, expected = observed + sums[zone, column], expected + sums[zone, column + 1]
        overall: cython.double = observed / expected if observed > 0 and expected > 0 else 1
        for zone in range(sums.shape[0]):
            observed, expected = sums[zone, column], sums[zone, column + 1]
            is_valid = observed > 0 and expected * overall > self._min_zone_fraction * observed
            self._zone_scales[zone] = observed / expected if is_valid else overall

    @cython.cfunc
    def _validate_subset(self, subset: object) -> object:
        if subset is not None and subset.shape != (self._pair_count,):
            raise ValueError(f"subset must have shape ({self._pair_count},), got {subset.shape}")
        return None if subset is None else np.ascontiguousarray(subset, bool)

    def compute_means(self, subset: np.ndarray | None = None) -> np.ndarray:
        """Return the observed and expected means, (operand, 2), of a subset of `feature`."""
        sums: cython.double[:, ::1] = self._zone_sums
        if subset is not None:
            sums = np.empty((sums.shape[0], sums.shape[1]))
            self._sum_zones(subset, sums)
        result = np.empty((self._data.shape[0], 2))
        means: cython.double[:, ::1] = result
        for operand in range(means.shape[0]):
            total: cython.double = 0
            observed: cython.double = 0
            expected: cython.double = 0
            for zone in range(sums.shape[0]):
                total += sums[zone, 0]
                observed += sums[zone, 2 * operand + 1]
                expected += sums[zone, 2 * operand + 2] * self._zone_scales[zone]
            means[operand, 0], means[operand, 1] = observed / total, expected / total
        return result

    def compute_weights(
        self, subset: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the pixel indices and weights of those means, and how many are the feature's."""
        is_member: cython.const[cython.uchar][::1] = self._validate_subset(subset)
        capacity = self._pair_count + self._surrounding_count
        index_array, weight_array = np.empty(capacity, np.intp), np.empty(capacity)
        indices: cython.Py_ssize_t[::1] = index_array
        weights: cython.double[::1] = weight_array
        annulus_weights: cython.double[::1] = np.zeros(self._annuli.shape[0])
        count: cython.Py_ssize_t = 0
        total: cython.double = 0
        for pair in range(self._pair_count):
            if subset is None or is_member[pair]:
                pixel = self._members[pair]
                indices[count], weights[count] = pixel, self._weights[pixel]
                scaled = weights[count] * self._zone_scales[self._brackets[pair, 2]]
                annulus_weights[self._brackets[pair, 0]] += scaled * self._inner_weights[pair]
                annulus_weights[self._brackets[pair, 1]] += scaled * (1 - self._inner_weights[pair])
                total, count = total + weights[count], count + 1
        stop = self._append_surroundings(annulus_weights, indices, weights, count)
        weight_array[:stop] *= 1 / total
        return index_array[:stop], weight_array[:stop], count

    @cython.cfunc
    def _append_surroundings(
        self,
        annulus_weights: cython.double[::1],
        indices: cython.Py_ssize_t[::1],
        weights: cython.double[::1],
        count: cython.Py_ssize_t,
    ) -> cython.Py_ssize_t:
        """Distribute each annulus's weight over its pixels, and return the new ``count``."""
        pixel_weights: cython.const[cython.double][::1] = self._weights
        members, annulus_index = self._members, self._annulus_index
        for annulus in range(annulus_weights.shape[0]):
            if annulus_weights[annulus]:
                annulus_weights[annulus] /= self._annuli[annulus, 0]
        for index in range(self._surrounding_count):
            pixel = members[members.shape[0] - 1 - index]
            weight: cython.double = annulus_weights[annulus_index[pixel]] * pixel_weights[pixel]
            if weight > 0:
                indices[count], weights[count] = pixel, weight
                count += 1
        return count
