"""The mean elongation of a disk's outer isophotes, relative to a family of concentric ellipses.

Samples have shape (azimuth, annulus), so that `sort_columns` sorts every annulus at once.
Elongations are complex numbers, as `zb3d.geometry.polar` defines them.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, sqrt
from cython.cimports.zb3d.kernels.polar import fill_rays, fill_unit_ellipse
from cython.cimports.zb3d.kernels.selection import get_column_quantile, sort_columns

__all__ = ["AZIMUTH_COUNT", "IsophoteFitter"]

#: The number of azimuths, the step in the logarithm of the radius, and the min radius in units of
#: the max.
AZIMUTH_COUNT, _LOG_RADIUS_STEP, _MIN_RADIUS = 48, 0.06, 0.08
#: The min valid fraction of an annulus's pairs of opposite samples.
_MIN_COVERAGE = cython.declare(cython.double, 0.15)
#: The noise is the min mean scatter of this many adjacent annuli, which exceed this coverage.
_NOISE_ANNULUS_COUNT = cython.declare(cython.Py_ssize_t, 4)
_MIN_NOISE_COVERAGE = cython.declare(cython.double, 0.4)
#: An annulus's scatter is the distance from its median to this quantile, which has no sources.
_SCATTER_QUANTILE = cython.declare(cython.double, 0.16)
#: The mean of opposite samples exceeds the fainter by at most this multiple of their annulus's
#: scatter, which clips stars and companions.
_MAX_ASYMMETRY = cython.declare(cython.float, 1.5)
#: The max deviation of an isophote's log radius from its median.
_MAX_DEVIATION = cython.declare(cython.double, 0.4)
#: Empirical; isophotes are weighted by this power of the radius, which excludes a bar or a lens.
_RADIUS_EXPONENT = cython.declare(cython.double, 4)
#: Empirical; inside their mean log radius, the weights also decline as a Gaussian of this sigma.
_INNER_TAPER = cython.declare(cython.double, 0.3)
#: Empirical; an isophote has a quarter of its weight at this S/N, or at this level in units of
#: `Extent.brightness`, below which a deep image shows the halo.
_QUARTER_WEIGHT_SNR = cython.declare(cython.double, 4.5)
_QUARTER_WEIGHT_LEVEL = cython.declare(cython.double, 0.003)
#: Empirical; an isophote has half weight at this RMS fractional deviation from an ellipse.
_HALF_WEIGHT_RESIDUAL = cython.declare(cython.double, 0.04)
#: The winding rates of the m = 2 spirals to fit, in radians of phase per e-fold of radius.
_WINDING_RATES = np.outer([1, -1], np.geomspace(2.2, 16, 16)).ravel()
#: Empirical; the spiral fit's radial exponent, and the ridge term that shrinks its amplitude.
_SPIRAL_RADIUS_EXPONENT = cython.declare(cython.double, 3)
_SPIRAL_REGULARIZATION = cython.declare(cython.double, 0.05)
#: Empirical; the number of independent isophotes, and the prior odds against a coherent spiral.
_INDEPENDENT_COUNT = cython.declare(cython.double, 5)
_NO_SPIRAL_ODDS = cython.declare(cython.double, 150)
#: The min RMS scatter of the isophotes' elongations in that fit: disks are not exactly elliptical.
_MIN_SCATTER = cython.declare(cython.double, 0.02)

_log_radii = np.arange(0, np.log(_MIN_RADIUS), -_LOG_RADIUS_STEP)[::-1].copy()
_LOG_RADII = cython.declare(cython.double[::1], _log_radii)
_DIRECTIONS = cython.declare(
    cython.doublecomplex[::1], np.exp(2j * np.pi * np.arange(AZIMUTH_COUNT) / AZIMUTH_COUNT)
)
#: The cosine and the sine of each spiral's phase, with shape (annulus, winding rate).
_COSINES = cython.declare(cython.double[:, ::1], np.cos(np.outer(_log_radii, _WINDING_RATES)))
_SINES = cython.declare(cython.double[:, ::1], np.sin(np.outer(_log_radii, _WINDING_RATES)))


@cython.final
@cython.cclass
class IsophoteFitter:
    """Measures one isophote for each annulus of a float32 image, within ``max_radius``.

    It owns the work arrays that the iterations of a fit share.
    """

    _image: cython.const[cython.float][:, ::1]
    _center: cython.doublecomplex
    _directions: cython.doublecomplex[::1]
    #: Work arrays of shape (azimuth, annulus), and one of shape (annulus, ray).
    _samples: cython.float[:, ::1]
    _sorted: cython.float[:, ::1]
    _transposed: cython.float[:, ::1]
    #: The clipped means of opposite samples, over half a circle.
    _rays: cython.float[:, ::1]
    #: For each annulus: its semi-major axis, its scatter, and its rays' valid fraction.
    _radii: cython.double[::1]
    _scatter: cython.float[::1]
    _coverage: cython.float[::1]
    #: The number of isophotes, and for each: its annulus, its negated level and a rank in a ray.
    _count: cython.Py_ssize_t
    _annuli: cython.int[::1]
    _levels: cython.float[::1]
    _ranks: cython.int[::1]
    #: For each isophote: its elongation minus that of the ellipses, its RMS fractional deviation
    #: from an ellipse, its reliability from 0 to 1, and its weights in the mean and the spiral fit.
    _offsets: cython.doublecomplex[::1]
    _residuals: cython.double[::1]
    _reliability: cython.double[::1]
    _weights: cython.double[::1]
    _spiral_weights: cython.double[::1]
    #: For each winding rate, the real and imaginary parts of three sums.
    _spiral_sums: cython.double[:, ::1]

    def __init__(
        self,
        image: cython.const[cython.float][:, ::1],
        center: cython.doublecomplex,
        max_radius: cython.double,
    ) -> None:
        count, azimuth_count = _LOG_RADII.shape[0], _DIRECTIONS.shape[0]
        self._image, self._center = image, center
        self._directions = np.empty(azimuth_count, complex)
        self._offsets = np.empty(count, complex)
        self._transposed = np.empty((count, azimuth_count // 2), np.float32)
        self._spiral_sums = np.empty((6, _COSINES.shape[1]))
        planes: cython.float[:, :, ::1] = np.zeros((4, azimuth_count, count), np.float32)
        self._samples, self._sorted = planes[0], planes[1]
        self._rays = planes[2, : azimuth_count // 2]
        self._scatter, self._coverage, self._levels = planes[3, 0], planes[3, 1], planes[3, 2]
        integers: cython.int[:, ::1] = np.empty((2, count), np.intc)
        self._annuli, self._ranks = integers[0], integers[1]
        rows: cython.double[:, ::1] = np.empty((5, count))
        self._radii, self._residuals, self._reliability = rows[0], rows[1], rows[2]
        self._weights, self._spiral_weights = rows[3], rows[4]
        for annulus in range(count):
            self._radii[annulus] = max_radius * exp(_LOG_RADII[annulus])

    def measure_offset(
        self, elongation: cython.doublecomplex
    ) -> tuple[complex, float, float] | None:
        """Measure the isophotes relative to ellipses of ``elongation``.

        The result is their mean offset in elongation, their RMS scatter about it, and their mean
        RMS fractional deviation from ellipses. It is None if too few annuli are valid.
        """
        fill_unit_ellipse(elongation, _DIRECTIONS, self._directions)
        fill_rays(self._image, self._center, self._directions, self._radii, self._samples)
        self._symmetrize_annuli()
        noise = self._estimate_noise()
        if not noise < INFINITY:
            return None
        self._select_annuli()
        self._sort_rays()
        self._find_crossings()
        self._fit_ellipses()
        self._compute_reliability(noise)
        if not self._compute_weights():
            return None
        offset = -self._estimate_spiral_offset()
        residual, variance = 0.0, 0.0
        for index in range(self._count):
            offset += self._weights[index] * self._offsets[index]
            residual += self._weights[index] * self._residuals[index]
        # The scatter includes the spiral, because a bar with a ring can mimic one.
        for index in range(self._count):
            variance += self._weights[index] * _compute_norm(self._offsets[index] - offset)
        return offset, sqrt(variance), residual

    @cython.cfunc
    def _sort_copy(self, values: cython.float[:, ::1]) -> cython.float[:, ::1]:
        """Return the sorted columns of ``values``, which are valid until the next call."""
        ordered: cython.float[:, ::1] = self._sorted[: values.shape[0]]
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                ordered[row, column] = values[row, column]
        sort_columns(ordered)
        return ordered

    @cython.cfunc
    def _symmetrize_annuli(self) -> cython.void:
        """Set the rays, and the annuli's scatter and coverage."""
        samples, rays, scatter, coverage = self._samples, self._rays, self._scatter, self._coverage
        ordered, half = self._sort_copy(samples), rays.shape[0]
        for annulus in range(samples.shape[1]):
            lower = get_column_quantile(ordered, annulus, _SCATTER_QUANTILE)
            scatter[annulus] = get_column_quantile(ordered, annulus, 0.5) - lower
            coverage[annulus] = 0
        max_asymmetry = _MAX_ASYMMETRY
        for ray in range(half):
            for annulus in range(samples.shape[1]):
                first: cython.float = samples[ray, annulus]
                second: cython.float = samples[ray + half, annulus]
                first = first if first == first else second
                fainter, brighter = min(first, second), max(first, second)
                excess: cython.float = (brighter - fainter) / 2
                rays[ray, annulus] = fainter + min(excess, max_asymmetry * scatter[annulus])
                coverage[annulus] += first == first
        for annulus in range(samples.shape[1]):
            coverage[annulus] /= half

    @cython.cfunc
    def _estimate_noise(self) -> cython.double:
        """Return the min running mean of the scatter, which it overwrites, or else infinity."""
        scatter, noise = self._scatter, INFINITY
        count: cython.Py_ssize_t = 0
        for annulus in range(scatter.shape[0]):
            scatter[count] = scatter[annulus]
            count += self._coverage[annulus] > _MIN_NOISE_COVERAGE
        for start in range(count - _NOISE_ANNULUS_COUNT + 1):
            total = 0.0
            for index in range(start, start + _NOISE_ANNULUS_COUNT):
                total += scatter[index]
            noise = min(noise, total / _NOISE_ANNULUS_COUNT)
        return noise

    @cython.cfunc
    def _select_annuli(self) -> cython.void:
        """List the annuli with enough coverage, and fill their missing rays with their medians."""
        rays = self._rays
        is_complete: cython.bint = True
        self._count = 0
        for annulus in range(rays.shape[1]):
            if self._coverage[annulus] > _MIN_COVERAGE:
                self._annuli[self._count] = annulus
                self._count += 1
                is_complete &= self._coverage[annulus] == 1
        if is_complete:
            return
        ordered = self._sort_copy(rays)
        for annulus in range(rays.shape[1]):
            median = get_column_quantile(ordered, annulus, 0.5)
            for ray in range(rays.shape[0]):
                value: cython.float = rays[ray, annulus]
                rays[ray, annulus] = value if value == value else median

    @cython.cfunc
    def _sort_rays(self) -> cython.void:
        """Negate and sort each ray, and set each isophote's level to the median of the rays.

        Sorting makes a ray monotonic, so that it crosses every level once despite arms and rings.
        """
        rays = self._rays
        transposed: cython.float[:, ::1] = self._transposed[: self._count]
        for index in range(transposed.shape[0]):
            for ray in range(transposed.shape[1]):
                transposed[index, ray] = -rays[ray, self._annuli[index]]
        sort_columns(transposed)
        for ray in range(transposed.shape[1]):
            for index in range(transposed.shape[0]):
                rays[ray, index] = transposed[index, ray]
        ordered = self._sort_copy(rays)
        for index in range(self._count):
            self._levels[index] = get_column_quantile(ordered, index, 0.5)

    @cython.cfunc
    def _find_crossings(self) -> cython.void:
        """Replace each ray with the log radii at which it reaches the isophotes' levels."""
        levels, ranks, annuli, count = self._levels, self._ranks, self._annuli, self._count
        values, crossings = self._transposed, self._rays
        for ray in range(crossings.shape[0]):
            # Counting is vectorized, and so faster than a search, whose branches are unpredictable.
            ranks[:] = 0
            for other in range(count):
                value: cython.float = values[other, ray]
                for index in range(count):
                    ranks[index] += value <= levels[index]
            for index in range(count):
                lower: cython.Py_ssize_t = max(ranks[index] - 1, 0)
                log_radius: cython.double = _LOG_RADII[annuli[lower]]
                if 0 < ranks[index] < count:
                    below, above = values[lower, ray], values[lower + 1, ray]
                    step: cython.double = _LOG_RADII[annuli[lower + 1]] - log_radius
                    log_radius += step * ((levels[index] - below) / (above - below))
                crossings[ray, index] = log_radius

    @cython.cfunc
    def _fit_ellipses(self) -> cython.void:
        """Set the isophotes' offsets and residuals from the crossings."""
        crossings = self._rays
        ordered, ray_count = self._sort_copy(crossings), crossings.shape[0]
        for index in range(self._count):
            median = get_column_quantile(ordered, index, 0.5)
            total, squares, cosine, sine = 0.0, 0.0, 0.0, 0.0
            for ray in range(ray_count):
                deviation: cython.double = crossings[ray, index] - median
                deviation = min(max(deviation, -_MAX_DEVIATION), _MAX_DEVIATION)
                total += deviation
                squares += deviation * deviation
                cosine += deviation * _DIRECTIONS[2 * ray].real
                sine += deviation * _DIRECTIONS[2 * ray].imag
            # An elongation offset e changes the log radius by Re(e exp(-2i azimuth)) / 2.
            offset: cython.doublecomplex = (cosine + 1j * sine) * (4.0 / ray_count)
            variance = squares / ray_count - (total / ray_count) ** 2 - _compute_norm(offset) / 8
            self._offsets[index], self._residuals[index] = offset, sqrt(max(variance, 0.0))

    @cython.cfunc
    def _compute_reliability(self, noise: cython.double) -> cython.void:
        """Set each isophote's reliability from its S/N and its coverage."""
        noise_power = (_QUARTER_WEIGHT_SNR * noise) ** 2 + _QUARTER_WEIGHT_LEVEL**2
        for index in range(self._count):
            signal: cython.double = self._levels[self._count - 1] - self._levels[index]
            weight = self._coverage[self._annuli[index]] * signal**2 / (signal**2 + noise_power)
            self._reliability[index] = weight * weight

    @cython.cfunc
    def _fill_radial_weights(
        self, weights: cython.double[::1], exponent: cython.double
    ) -> cython.bint:
        """Set ``weights`` to the reliability times a power of the radius; False if all are 0."""
        for index in range(self._count):
            log_radius: cython.double = _LOG_RADII[self._annuli[index]]
            weights[index] = self._reliability[index] * exp(exponent * log_radius)
        return _normalize_weights(weights, self._count)

    @cython.cfunc
    def _compute_weights(self) -> cython.bint:
        """Set the weights of the mean offset, which favor outer and regular isophotes."""
        weights, annuli, mean_log_radius = self._weights, self._annuli, 0.0
        if not self._fill_radial_weights(weights, _RADIUS_EXPONENT):
            return False
        for index in range(self._count):
            mean_log_radius += weights[index] * _LOG_RADII[annuli[index]]
        for index in range(self._count):
            distance = max(mean_log_radius - _LOG_RADII[annuli[index]], 0.0) / _INNER_TAPER
            distortion = self._residuals[index] / _HALF_WEIGHT_RESIDUAL
            weights[index] *= exp(-0.5 * distance * distance) / (1 + distortion * distortion)
        return _normalize_weights(weights, self._count)

    @cython.cfunc
    def _estimate_spiral_offset(self) -> cython.doublecomplex:
        """Return the part of the mean offset that is due to a logarithmic m = 2 spiral.

        It is the posterior mean over the winding rates and the absence of a spiral.
        """
        weights, sums = self._spiral_weights, self._spiral_sums
        self._fill_radial_weights(weights, _SPIRAL_RADIUS_EXPONENT)
        mean: cython.doublecomplex = 0
        for index in range(self._count):
            mean += weights[index] * self._offsets[index]
        variance = _MIN_SCATTER**2
        sums[:, :] = 0
        for index in range(self._count):
            annulus, offset = self._annuli[index], self._offsets[index] - mean
            variance += weights[index] * _compute_norm(offset)
            _add_spirals(sums, 0, annulus, weights[index])
            _add_spirals(sums, 2, annulus, weights[index] * offset.conjugate())
            _add_spirals(sums, 4, annulus, self._weights[index])
        evidence = _NO_SPIRAL_ODDS * sums.shape[1]
        total: cython.doublecomplex = 0
        for rate in range(sums.shape[1]):
            norm = 1 - _compute_norm(sums[0, rate] + 1j * sums[1, rate]) + _SPIRAL_REGULARIZATION
            amplitude: cython.doublecomplex = (sums[2, rate] - 1j * sums[3, rate]) * (1 / norm)
            likelihood = (1 - _compute_norm(amplitude) * norm / variance) ** -_INDEPENDENT_COUNT
            evidence += likelihood
            total += likelihood * amplitude * (sums[4, rate] + 1j * sums[5, rate])
        return total * (1 / evidence)


@cython.cfunc
@cython.inline
def _add_spirals(
    sums: cython.double[:, ::1],
    row: cython.Py_ssize_t,
    annulus: cython.Py_ssize_t,
    factor: cython.doublecomplex,
) -> cython.void:
    """Add each spiral's unit offset at ``annulus``, times ``factor``, to two rows of ``sums``."""
    for rate in range(sums.shape[1]):
        cosine, sine = _COSINES[annulus, rate], _SINES[annulus, rate]
        sums[row, rate] += factor.real * cosine - factor.imag * sine
        sums[row + 1, rate] += factor.real * sine + factor.imag * cosine


@cython.cfunc
def _normalize_weights(weights: cython.double[::1], count: cython.Py_ssize_t) -> cython.bint:
    """Divide the first ``count`` weights by their sum, and return whether that is positive."""
    total = 0.0
    for index in range(count):
        total += weights[index]
    for index in range(count):
        weights[index] /= total
    return total > 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_norm(value: cython.doublecomplex) -> cython.double:
    """Return the squared modulus."""
    return value.real * value.real + value.imag * value.imag
