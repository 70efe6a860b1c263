"""A least-squares fit of one Moffat profile to several stars."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, ceil, exp, fabs, isfinite, log, pow, rint
from cython.cimports.zb3d.kernels.selection import select_rank

__all__ = ["fit_stars"]

FitParameters = cython.struct(
    #: The number of stars to fit, and the radii of the fit, its core and its peak in FWHM.
    max_star_count=cython.Py_ssize_t,
    fit_radius=cython.double,
    core_radius=cython.double,
    peak_radius=cython.double,
    #: The weight of the one pixel in four that is fitted outside the core.
    wing_weight=cython.double,
    #: A star's height is its max over this quantile of its pixels.
    background_quantile=cython.double,
    #: The fractional error of the model, and the sigma beyond which pixels lose weight.
    model_error=cython.double,
    outlier_sigma=cython.double,
    #: The floor on a star's amplitude over its height, and the bounds of inverse beta.
    min_amplitude=cython.double,
    min_inverse_beta=cython.double,
    max_inverse_beta=cython.double,
    #: The max steps in ln(FWHM) and in inverse beta.
    max_fwhm_step=cython.double,
    max_beta_step=cython.double,
    #: The fit ends when both steps, and a tenth of each shift in pixels, are under this tolerance.
    tolerance=cython.double,
    max_iterations=cython.int,
)


def fit_stars(
    image: np.ndarray,
    positions: np.ndarray,
    fwhm: cython.double,
    inverse_beta: cython.double,
    prior_sigma: cython.double,
    noise: cython.double,
    parameters: FitParameters,
) -> tuple[float, float, float, np.ndarray]:
    """Fit the first unsaturated stars at ``positions`` (x + iy) by the Gauss-Newton method.

    ``fwhm`` and ``inverse_beta`` are initial values, and the latter has a Gaussian prior of width
    ``prior_sigma``. ``parameters`` is a dictionary of the fields of `FitParameters`. Return the
    FWHM, the inverse beta, the variance of ln(FWHM), and the peak of each star that was fitted.
    """
    stars = _extract_stars(image, positions, fwhm, parameters)
    prior_mean, prior_weight = inverse_beta, 1 / (prior_sigma * prior_sigma)
    variance: cython.double = INFINITY
    star: _Star
    for _ in range(parameters.max_iterations if stars else 0):
        # The normal equations of the common parameters are [[a, b], [b, c]] @ step = [u, v].
        a, b, c = 1e-9, 0.0, prior_weight
        u, v = 0.0, prior_weight * (prior_mean - inverse_beta)
        for star in stars:
            star.evaluate_profile(fwhm, inverse_beta)
            star.accumulate_products(noise)
            star.eliminate_parameters()
            scale = star.amplitude
            a, b = a + scale * scale * star.matrix[6][6], b + scale * scale * star.matrix[6][7]
            c += scale * scale * star.matrix[7][7]
            u, v = u + scale * star.matrix[6][8], v + scale * star.matrix[7][8]
        variance = c / (a * c - b * b)
        fwhm_step, beta_step = (c * u - b * v) / (a * c - b * b), (a * v - b * u) / (a * c - b * b)
        change: cython.double = 0
        for star in stars:
            change = max(change, star.apply_step(fwhm_step, beta_step) / 10)
        fwhm_step = _clip_magnitude(fwhm_step, parameters.max_fwhm_step)
        beta_step = _clip_magnitude(beta_step, parameters.max_beta_step)
        fwhm *= exp(fwhm_step)
        inverse_beta = max(inverse_beta + beta_step, parameters.min_inverse_beta)
        inverse_beta = min(inverse_beta, parameters.max_inverse_beta)
        if max(change, fabs(fwhm_step), fabs(beta_step)) < parameters.tolerance:
            break
    return fwhm, inverse_beta, variance, np.array([star.measure_peak() for star in stars])


@cython.cfunc
def _extract_stars(
    image: np.ndarray, positions: np.ndarray, fwhm: cython.double, parameters: FitParameters
) -> list:
    """Return the first stars that are complete and not constant."""
    stars: list = []
    radius = ceil(parameters.fit_radius * fwhm)
    for position in positions.tolist():
        x: cython.double = position.real
        y: cython.double = position.imag
        is_inside = -0.5 < x < image.shape[1] - 0.5 and -0.5 < y < image.shape[0] - 0.5
        if is_inside and 0 < fwhm < max(image.shape):
            star = _Star()
            star.parameters, star.x, star.y = parameters, x, y
            if star.read_pixels(image, fwhm, cython.cast(cython.Py_ssize_t, radius)):
                stars.append(star)
        if len(stars) >= parameters.max_star_count:
            break
    return stars


@cython.cfunc
@cython.exceptval(check=False)
def _clip_magnitude(value: cython.double, limit: cython.double) -> cython.double:
    return min(max(value, -limit), limit)


@cython.cfunc
@cython.inline
def _sum_products(
    values: cython.float[::1], rows: cython.float[:, ::1], row: cython.Py_ssize_t
) -> cython.double:
    """Return the dot product of ``values`` and one of ``rows``, whose length is a multiple of 8."""
    # Eight partial sums can be vectorized, unlike a single one.
    sums = cython.declare(cython.float[8])
    for lane in range(8):
        sums[lane] = 0
    for block in range(values.shape[0] // 8):
        for lane in range(8):
            sums[lane] += values[8 * block + lane] * rows[row, 8 * block + lane]
    total: cython.double = 0
    for lane in range(8):
        total += sums[lane]
    return total


@cython.final
@cython.auto_pickle(False)
@cython.cclass
class _Star:
    """One star's pixels, and its linearized least-squares problem."""

    parameters: FitParameters
    #: The center, which the fit updates.
    x: cython.double
    y: cython.double
    #: The background, the max above it, and the fitted amplitude in units of that height.
    level: cython.double
    height: cython.double
    amplitude: cython.double
    pixel_count: cython.Py_ssize_t
    #: A column for each pixel, zero-padded to a multiple of 8. Rows 0-2 are the derivatives by
    #: the star's amplitude, x and y, and 3-5 by its background plane; 4 and 5 are the offsets from
    #: the initial center. Rows 6 and 7 are the derivatives by the common ln(FWHM) and inverse beta,
    #: and 8 is the data over ``height``. Row 9 is the pixel's weight, and 10 its residual.
    design: cython.float[:, ::1]
    #: Two work arrays with a value for each column, and views of them.
    arrays: tuple
    first_work: cython.float[::1]
    second_work: cython.float[::1]
    #: The initial center.
    origin_x: cython.double
    origin_y: cython.double
    #: The upper triangle of the weighted products of the rows.
    matrix: cython.double[10][10]

    @cython.cfunc
    def read_pixels(
        self, image: np.ndarray, fwhm: cython.double, radius: cython.Py_ssize_t
    ) -> cython.bint:
        """Copy the pixels within ``radius``, and return whether the star can be fitted.

        A star with missing central pixels is saturated. The image's edge may cut all but its peak.
        """
        column = cython.cast(cython.Py_ssize_t, rint(self.x))
        row = cython.cast(cython.Py_ssize_t, rint(self.y))
        left, bottom = max(column - radius, 0), max(row - radius, 0)
        window = image[bottom : row + radius + 1, left : column + radius + 1]
        pixels: cython.const[cython.double][:, :] = np.asarray(window, float)
        margin = 1 + min(column, row, image.shape[1] - 1 - column, image.shape[0] - 1 - row)
        if margin <= self.parameters.peak_radius * fwhm:
            return False
        samples: cython.double[:, ::1] = np.empty((window.size, 4))
        core_radius, count = self.parameters.core_radius * fwhm, cython.cast(cython.Py_ssize_t, 0)
        for y in range(pixels.shape[0]):
            for x in range(pixels.shape[1]):
                dx, dy = left + x - column, bottom + y - row
                distance_squared = dx * dx + dy * dy
                is_core: cython.bint = distance_squared <= core_radius * core_radius
                if not isfinite(pixels[y, x]):
                    if distance_squared <= fwhm * fwhm:
                        return False
                elif is_core or (distance_squared <= radius * radius and not (dx | dy) & 1):
                    samples[count, 0], samples[count, 1] = left + x - self.x, bottom + y - self.y
                    samples[count, 2] = pixels[y, x]
                    samples[count, 3] = 1 if is_core else self.parameters.wing_weight
                    count += 1
        self.pixel_count, self.origin_x, self.origin_y = count, self.x, self.y
        if not (count > 0 and self.measure_height(samples)):
            return False
        self.build_design(samples)
        return True

    @cython.cfunc
    def measure_height(self, samples: cython.double[:, ::1]) -> cython.bint:
        """Set ``level`` and ``height``, and return whether the height is positive."""
        count = self.pixel_count
        values: cython.double[::1] = np.empty(count)
        peak: cython.double = -INFINITY
        for pixel in range(count):
            values[pixel] = samples[pixel, 2]
            peak = max(peak, values[pixel])
        quantile = min(max(0, self.parameters.background_quantile), 1)
        rank = cython.cast(cython.Py_ssize_t, rint(quantile * (count - 1)))
        self.level = select_rank(values, 0, count, rank)
        self.height = peak - self.level
        return self.height > 0

    @cython.cfunc
    def build_design(self, samples: cython.double[:, ::1]) -> cython.void:
        """Fill the constant rows of ``design`` from each pixel's offsets, value and weight."""
        length = (self.pixel_count + 7) // 8 * 8
        design: cython.float[:, ::1] = np.zeros((11, length), np.float32)
        for pixel in range(self.pixel_count):
            design[3, pixel], design[9, pixel] = 1, samples[pixel, 3]
            design[4, pixel], design[5, pixel] = samples[pixel, 0], samples[pixel, 1]
            design[8, pixel] = (samples[pixel, 2] - self.level) / self.height
        self.arrays = np.empty(length, np.float32), np.empty(length, np.float32)
        self.design, self.first_work, self.second_work = design, self.arrays[0], self.arrays[1]

    @cython.cfunc
    def evaluate_profile(self, fwhm: cython.double, inverse_beta: cython.double) -> cython.void:
        """Write the Moffat profile and its derivatives into the design matrix."""
        design, log_base, profile = self.design, self.first_work, self.second_work
        power = pow(2, inverse_beta)
        beta: cython.float = 1 / inverse_beta
        inverse_alpha_squared: cython.float = 4 * (power - 1) / (fwhm * fwhm)
        log_alpha_slope: cython.float = log(2) / (1 - 1 / power) / 2
        shift_x: cython.float = self.x - self.origin_x
        shift_y: cython.float = self.y - self.origin_y
        one: cython.float = 1
        # Each loop accesses few rows, so that it is vectorized.
        dx, dy, radius_squared = design[1], design[2], design[6]
        for pixel in range(design.shape[1]):
            dx[pixel], dy[pixel] = design[4, pixel] - shift_x, design[5, pixel] - shift_y
        for pixel in range(design.shape[1]):
            radius_squared[pixel] = dx[pixel] * dx[pixel] + dy[pixel] * dy[pixel]
            log_base[pixel] = one + radius_squared[pixel] * inverse_alpha_squared
        # NumPy's logarithm and exponential are vectorized, unlike those of the C library.
        np.log(self.arrays[0], self.arrays[0])
        for pixel in range(design.shape[1]):
            profile[pixel] = -beta * log_base[pixel]
        np.exp(self.arrays[1], self.arrays[1])
        factor: cython.float = (beta + beta) * inverse_alpha_squared
        design[0, :] = profile
        for pixel in range(design.shape[1]):
            slope: cython.float = factor * profile[pixel]
            slope /= one + radius_squared[pixel] * inverse_alpha_squared
            dx[pixel], dy[pixel] = slope * dx[pixel], slope * dy[pixel]
            radius_squared[pixel] *= slope
        for pixel in range(design.shape[1]):
            derivative: cython.float = beta * beta * profile[pixel] * log_base[pixel]
            design[7, pixel] = derivative - log_alpha_slope * design[6, pixel]

    @cython.cfunc
    def accumulate_products(self, noise: cython.double) -> cython.void:
        """Fill ``matrix``, with weights that suppress the last iteration's outliers."""
        design, weights, weighted = self.design, self.first_work, self.second_work
        noise_variance: cython.float = (noise / self.height) ** 2 + 1e-8
        model_variance: cython.float = self.parameters.model_error**2
        outlier_weight: cython.float = 1 / self.parameters.outlier_sigma**2
        for pixel in range(design.shape[1]):
            variance: cython.float = model_variance * design[0, pixel] * design[0, pixel]
            variance += noise_variance + outlier_weight * design[10, pixel] * design[10, pixel]
            weights[pixel] = design[9, pixel] / variance
        for row in range(8):
            for pixel in range(design.shape[1]):
                weighted[pixel] = weights[pixel] * design[row, pixel]
            for column in range(row, 9):
                self.matrix[row][column] = _sum_products(weighted, design, column)

    @cython.cfunc
    def eliminate_parameters(self) -> cython.void:
        """Eliminate the star's six parameters from ``matrix``, and solve for them.

        Rows 6 and 7 become the Schur complement. In rows 0-5, columns 6-8 become the parameters
        that best fit those rows of the design matrix.
        """
        for pivot in range(6):
            self.matrix[pivot][pivot] += 1e-9
            for row in range(pivot + 1, 8):
                factor = self.matrix[pivot][row] / self.matrix[pivot][pivot]
                for column in range(row, 9):
                    self.matrix[row][column] -= factor * self.matrix[pivot][column]
        for row in range(5, -1, -1):
            for column in range(6, 9):
                for later in range(row + 1, 6):
                    self.matrix[row][column] -= self.matrix[row][later] * self.matrix[later][column]
                self.matrix[row][column] /= self.matrix[row][row]
        self.amplitude = max(self.matrix[0][8], self.parameters.min_amplitude)

    @cython.cfunc
    def apply_step(self, fwhm_step: cython.double, beta_step: cython.double) -> cython.double:
        """Update the residuals and the center, and return the larger of the center's shifts."""
        design = self.design
        coefficients = cython.declare(cython.double[8])
        coefficients[6], coefficients[7] = self.amplitude * fwhm_step, self.amplitude * beta_step
        for row in range(6):
            coefficients[row] = self.matrix[row][8] - coefficients[6] * self.matrix[row][6]
            coefficients[row] -= coefficients[7] * self.matrix[row][7]
        for pixel in range(design.shape[1]):
            design[10, pixel] = design[8, pixel]
        for row in range(8):
            coefficient: cython.float = coefficients[row]
            for pixel in range(design.shape[1]):
                design[10, pixel] -= coefficient * design[row, pixel]
        shift_x = _clip_magnitude(self.matrix[1][8] / self.amplitude, 1)
        shift_y = _clip_magnitude(self.matrix[2][8] / self.amplitude, 1)
        self.x, self.y = self.x + shift_x, self.y + shift_y
        return max(fabs(shift_x), fabs(shift_y))

    @cython.cfunc
    def measure_peak(self) -> cython.double:
        """Return the amplitude of the profile above ``level``, in the image's unit."""
        design = self.design
        overlap: cython.double = 0
        norm: cython.double = 0
        for pixel in range(self.pixel_count):
            weight = design[9, pixel] * design[0, pixel]
            overlap, norm = overlap + weight * design[8, pixel], norm + weight * design[0, pixel]
        return self.height * overlap / max(norm, 1e-300)
