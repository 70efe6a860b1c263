"""Sums of pixels in coarse cells, together with their m = 2 Fourier modes in annuli."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, sqrt

from zb3d.kernels.binning import interpolate_annulus_sums

__all__ = ["CellBinner"]

#: Functions of radius are tabulated in this many steps per pixel. For a scale length of 5 pixels,
#: the RMS error of the nearest step is 0.5%.
_STEPS_PER_PIXEL = cython.declare(cython.int, 12)
#: More steps than this indicate an invalid radius or pixel size, and would exhaust the memory.
_MAX_STEP_COUNT = 100_000_000


@cython.final
@cython.cclass
class CellBinner:
    """The square cell and the radial step of each pixel.

    The pixels are the ``runs`` of `zb3d.kernels.pixel_runs`, in an image whose coordinates in the
    disk plane are ``major`` and ``minor``. The annuli of the m = 2 modes extend to ``max_radius``.
    Radial means are those of `interpolate_annulus_means`, with ``min_count``.
    """

    #: The numbers of rows and columns of cells.
    shape = cython.declare(tuple, visibility="readonly")
    _pixel_size: cython.double
    _step_count: cython.Py_ssize_t
    _min_count: cython.int
    _annulus_count: cython.Py_ssize_t
    _cells: cython.int[::1]
    _steps: cython.int[::1]
    #: The cosine and the sine of twice each pixel's azimuth, which are zero at the center.
    _phasors: cython.float[:, ::1]
    _annuli_per_step: cython.double

    def __init__(
        self,
        runs: cython.const[cython.int][:, ::1],
        major: cython.const[cython.float][:, ::1],
        minor: cython.const[cython.float][:, ::1],
        radius: cython.const[cython.float][::1],
        *,
        max_radius: cython.double,
        pixel_size: cython.double,
        cell_size: cython.int,
        annulus_count: cython.int,
        min_count: cython.int,
    ) -> None:
        height, width = major.shape[0], major.shape[1]
        if minor.shape[0] != height or minor.shape[1] != width or runs.shape[1] != 3:
            raise ValueError("major and minor must have the same shape, and runs 3 columns")
        if cell_size < 1 or annulus_count < 1:
            raise ValueError(
                f"cell_size and annulus_count must be positive, got {cell_size} and {annulus_count}"
            )
        step_count: cython.double = max_radius / pixel_size * _STEPS_PER_PIXEL
        if not (max_radius > 0 and 0 < step_count < _MAX_STEP_COUNT):
            raise ValueError(
                f"max_radius and pixel_size must be positive and finite, got {max_radius} and "
                f"{pixel_size}"
            )
        self.shape = (height + cell_size - 1) // cell_size, (width + cell_size - 1) // cell_size
        self._pixel_size, self._step_count = pixel_size, cython.cast(cython.int, step_count) + 1
        self._annulus_count, self._min_count = annulus_count, min_count
        self._assign_steps(radius)
        self._assign_cells(runs, height, width, cell_size)
        self._compute_phasors(runs, major, minor)
        self._annuli_per_step = annulus_count / step_count

    @cython.cfunc
    def _assign_steps(self, radius: cython.const[cython.float][::1]) -> cython.void:
        steps: cython.int[::1] = np.empty(radius.shape[0], np.int32)
        zero: cython.float = 0
        limit: cython.float = self._step_count
        last: cython.int = self._step_count - 1
        scale: cython.float = _STEPS_PER_PIXEL / self._pixel_size
        for pixel in range(steps.shape[0]):
            position: cython.float = radius[pixel] * scale
            position = position if position > zero else zero  # NaN becomes zero too.
            steps[pixel] = min(
                cython.cast(cython.int, position if position < limit else limit), last
            )
        self._steps = steps

    @cython.cfunc
    def _assign_cells(
        self,
        runs: cython.const[cython.int][:, ::1],
        height: cython.int,
        width: cython.int,
        cell_size: cython.int,
    ) -> cython.void:
        cells: cython.int[::1] = np.empty(self._steps.shape[0], np.int32)
        column_cells: cython.int[::1] = np.empty(width, np.int32)
        for column in range(width):
            column_cells[column] = column // cell_size
        position: cython.Py_ssize_t = 0
        for run in range(runs.shape[0]):
            start: cython.Py_ssize_t = runs[run, 1]
            length: cython.Py_ssize_t = runs[run, 2] - start
            is_inside = 0 <= runs[run, 0] < height and 0 <= start <= start + length <= width
            if not is_inside or position + length > cells.shape[0]:
                raise IndexError(f"run {run} must be inside the image and the length of radius")
            first: cython.int = runs[run, 0] // cell_size * ((width + cell_size - 1) // cell_size)
            for step in range(length):
                cells[position + step] = first + column_cells[start + step]
            position += length
        self._cells = cells
        self._validate_lengths(position, position)

    @cython.cfunc
    def _compute_phasors(
        self,
        runs: cython.const[cython.int][:, ::1],
        major: cython.const[cython.float][:, ::1],
        minor: cython.const[cython.float][:, ::1],
    ) -> cython.void:
        phasors: cython.float[:, ::1] = np.empty((2, self._cells.shape[0]), np.float32)
        tiny: cython.float = 1e-30
        position: cython.Py_ssize_t = 0
        for run in range(runs.shape[0]):
            row: cython.Py_ssize_t = runs[run, 0]
            start: cython.Py_ssize_t = runs[run, 1]
            length: cython.Py_ssize_t = runs[run, 2] - start
            for step in range(length):
                x: cython.float = major[row, start + step]
                y: cython.float = minor[row, start + step]
                gain: cython.float = cython.cast(cython.float, 1) / (x * x + y * y + tiny)
                phasors[0, position + step] = (x * x - y * y) * gain
                phasors[1, position + step] = (x * y + x * y) * gain
            position += length
        self._phasors = phasors

    @cython.cfunc
    def _interpolate_steps(self, sums: cython.double[:, ::1], width: cython.double) -> np.ndarray:
        """Return the means in annuli of ``width`` pixels at each step, with shape (map, step).

        ``sums`` has each step's pixel count, and then its sum of each map.
        """
        scale: cython.double = 1 / max(width * _STEPS_PER_PIXEL, 1)
        positions: cython.float[::1] = np.empty(sums.shape[0], np.float32)
        totals: cython.double[:, ::1] = np.zeros(
            (sums.shape[1] + 1, int(sums.shape[0] * scale) + 2)
        )
        annuli: cython.int[::1] = np.empty(sums.shape[0], np.int32)
        for step in range(sums.shape[0]):
            positions[step] = (step + 0.5) * scale
            annuli[step] = min(cython.cast(cython.int, positions[step]), totals.shape[1] - 1)
        for step in range(sums.shape[0]):
            totals[0, annuli[step]] += sums[step, 0]
            totals[1, annuli[step]] += sums[step, 0] * positions[step]
        for column in range(1, sums.shape[1]):
            for step in range(sums.shape[0]):
                totals[column + 1, annuli[step]] += sums[step, column]
        return interpolate_annulus_sums(totals, positions, self._min_count)

    def compute_step_radii(self) -> np.ndarray:
        """Return the radius of each radial step, in pixels."""
        return (np.arange(self._step_count) + 0.5) / _STEPS_PER_PIXEL

    def subtract_trend(
        self, values: cython.double[::1], valid: cython.const[cython.uchar][::1]
    ) -> None:
        """Subtract the mean of the ``valid`` values at each radius from ``values``, in place."""
        steps = self._steps
        self._validate_lengths(values.shape[0], valid.shape[0])
        sums: cython.double[:, ::1] = np.zeros((self._step_count, 2))
        for pixel in range(steps.shape[0]):
            if valid[pixel]:
                step = steps[pixel]
                sums[step, 0], sums[step, 1] = sums[step, 0] + 1, sums[step, 1] + values[pixel]
        means: cython.double[::1] = self._interpolate_steps(sums, 1)[0]
        for pixel in range(steps.shape[0]):
            values[pixel] -= means[steps[pixel]]

    def subtract_scaled_trend(
        self,
        values: cython.double[::1],
        valid: cython.const[cython.uchar][::1],
        flux: cython.const[cython.double][::1],
        min_mean_to_rms: cython.double,
    ) -> None:
        """As `subtract_trend`, but multiply the trend by ``flux`` over its mean at each radius.

        That applies only where this mean exceeds ``min_mean_to_rms`` times the flux's RMS.
        """
        steps = self._steps
        self._validate_lengths(values.shape[0], valid.shape[0])
        self._validate_lengths(flux.shape[0], flux.shape[0])
        sums: cython.double[:, ::1] = np.zeros((self._step_count, 4))
        for pixel in range(steps.shape[0]):
            if valid[pixel]:
                step, value = steps[pixel], values[pixel]
                weight: cython.double = flux[pixel]
                sums[step, 0], sums[step, 1] = sums[step, 0] + 1, sums[step, 1] + value
                sums[step, 2], sums[step, 3] = sums[step, 2] + weight, sums[step, 3] + weight**2
        # The first two rows become the trend's constant term and its coefficient of the flux.
        means: cython.double[:, ::1] = self._interpolate_steps(sums, 1)
        for index in range(means.shape[1]):
            if means[1, index] > min_mean_to_rms * sqrt(fabs(means[2, index])):
                means[0, index], means[1, index] = 0, means[0, index] / means[1, index]
            else:
                means[1, index] = 0
        for pixel in range(steps.shape[0]):
            values[pixel] -= means[0, steps[pixel]] + means[1, steps[pixel]] * flux[pixel]

    def sum_pattern(
        self, pattern: cython.const[cython.float][::1], valid: cython.const[cython.uchar][::1]
    ) -> np.ndarray:
        """Return the cells' sums of the ``valid`` pixels of a pattern, less its radial trend.

        NaN and negative values count as zero.
        """
        cells = self._cells
        values: cython.double[::1] = np.empty(pattern.shape[0])
        zero: cython.float = 0
        for pixel in range(values.shape[0]):
            value: cython.float = pattern[pixel]
            values[pixel] = value if value > zero else zero
        self.subtract_trend(values, valid)
        image = np.zeros(self.shape, np.float32)
        sums: cython.float[::1] = image.reshape(-1)
        for pixel in range(cells.shape[0]):
            if valid[pixel]:
                sums[cells[pixel]] += cython.cast(cython.float, values[pixel])
        return image

    def sum_residuals(
        self,
        residuals: cython.const[cython.double][::1],
        valid: cython.const[cython.uchar][::1],
        zone_width: cython.double,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Divide the ``valid`` residuals by their RMS in annuli of ``zone_width``, and sum them.

        Returns the cells' sums, each annulus's mean m = 2 mode, and the RMS at each radial step.
        """
        cells, steps = self._cells, self._steps
        self._validate_lengths(residuals.shape[0], valid.shape[0])
        if not zone_width > 0:
            raise ValueError(f"zone_width must be positive, got {zone_width}")
        phasors = self._phasors
        squares: cython.double[:, ::1] = np.zeros((self._step_count, 2))
        modes: cython.double[:, ::1] = np.zeros((self._step_count, 2))
        for pixel in range(cells.shape[0]):
            if valid[pixel]:
                step = steps[pixel]
                value: cython.double = residuals[pixel]
                cosine, sine = value * phasors[0, pixel], value * phasors[1, pixel]
                squares[step, 0], squares[step, 1] = (
                    squares[step, 0] + 1,
                    squares[step, 1] + value**2,
                )
                modes[step, 0], modes[step, 1] = modes[step, 0] + cosine, modes[step, 1] + sine
        rms_array = self._interpolate_steps(squares, zone_width / self._pixel_size)[0]
        rms: cython.double[::1] = rms_array
        gains: cython.double[::1] = np.empty(self._step_count)
        for index in range(rms.shape[0]):
            rms[index] = sqrt(fabs(rms[index]))  # Rounding can change a zero's sign.
            gains[index] = 1 / rms[index] if rms[index] > 0 else 0
        image = np.zeros(self.shape, np.float32)
        sums: cython.float[::1] = image.reshape(-1)
        for pixel in range(cells.shape[0]):
            if valid[pixel]:
                sums[cells[pixel]] += cython.cast(
                    cython.float, residuals[pixel] * gains[steps[pixel]]
                )
        return image, self._sum_modes(modes, gains, squares[:, 0]), rms_array

    def sum_weights(
        self,
        weights: cython.const[cython.double][:],
        indices: cython.const[cython.Py_ssize_t][::1],
        rms: cython.const[cython.double][::1],
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Sum the ``weights`` of the pixels at ``indices``, times the ``rms`` of `sum_residuals`.

        Returns the bounding box of the cells' sums over a scale, each annulus's m = 2 sum, and that
        scale. It keeps the squares of fluxes in cgs units within float32's range.
        """
        cells, steps = self._cells, self._steps
        if weights.shape[0] != indices.shape[0] or rms.shape[0] != self._step_count:
            raise ValueError(
                f"weights and rms must have lengths {indices.shape[0]} and {self._step_count}, "
                f"got {weights.shape[0]} and {rms.shape[0]}"
            )
        image, phasors = np.zeros(self.shape), self._phasors
        sums: cython.double[::1] = image.reshape(-1)
        modes: cython.double[:, ::1] = np.zeros((self._step_count, 2))
        for index in range(indices.shape[0]):
            pixel: cython.Py_ssize_t = indices[index]
            if not 0 <= pixel < cells.shape[0]:
                raise IndexError(f"indices must be from 0 to {cells.shape[0] - 1}, got {pixel}")
            step, cell = steps[pixel], cells[pixel]
            weight: cython.double = weights[index]
            cosine, sine = weight * phasors[0, pixel], weight * phasors[1, pixel]
            sums[cell] += weight * rms[step]
            modes[step, 0], modes[step, 1] = modes[step, 0] + cosine, modes[step, 1] + sine
        cropped, scale = _normalize_and_crop(image)
        return cropped, self._sum_modes(modes, rms, np.empty(0)), scale

    @cython.cfunc
    def _sum_modes(
        self,
        modes: cython.double[:, ::1],
        gains: cython.const[cython.double][::1],
        counts: cython.double[:],
    ) -> np.ndarray:
        """Return each annulus's sum of ``modes`` times ``gains``, over any ``counts``."""
        result = np.zeros((self._annulus_count, 2))
        sums: cython.double[:, ::1] = result
        totals: cython.double[::1] = np.zeros(self._annulus_count)
        last: cython.double = self._annulus_count - 1
        for step in range(modes.shape[0]):
            annulus = cython.cast(
                cython.Py_ssize_t, min((step + 0.5) * self._annuli_per_step, last)
            )
            sums[annulus, 0] += modes[step, 0] * gains[step]
            sums[annulus, 1] += modes[step, 1] * gains[step]
            totals[annulus] += counts[step] if counts.shape[0] else 0
        for annulus in range(totals.shape[0]):
            sums[annulus, 0] /= max(totals[annulus], 1)
            sums[annulus, 1] /= max(totals[annulus], 1)
        return result.view(complex).reshape(-1)

    @cython.cfunc
    def _validate_lengths(self, first: cython.Py_ssize_t, second: cython.Py_ssize_t) -> cython.void:
        if not first == second == self._cells.shape[0]:
            raise ValueError(
                f"arrays must have {self._cells.shape[0]} pixels, got {first} and {second}"
            )


@cython.cfunc
def _normalize_and_crop(image: cython.double[:, ::1]) -> tuple:
    """Return the float32 bounding box of non-zero pixels over their largest magnitude, and that."""
    top, left = image.shape[0], image.shape[1]
    bottom: cython.Py_ssize_t = 0
    right: cython.Py_ssize_t = 0
    scale: cython.double = 0
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            if image[row, column] != 0:
                top, bottom = min(top, row), row + 1
                left, right = min(left, column), max(right, column + 1)
                scale = max(scale, fabs(image[row, column]))
    result = np.empty((max(bottom - top, 0), max(right - left, 0)), np.float32)
    cropped: cython.float[:, ::1] = result
    gain: cython.double = 1 / scale
    for row in range(cropped.shape[0]):
        for column in range(cropped.shape[1]):
            cropped[row, column] = image[top + row, left + column] * gain
    return result, scale
