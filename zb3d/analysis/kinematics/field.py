"""A velocity map prepared for fitting: its samples, and the operator that observes a model."""

import math
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.stats import gaussian_sigma_to_fwhm
from scipy import fft, ndimage, sparse

from zb3d.geometry.disk_shape import DiskShape
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import SkyMap

__all__ = ["R50_PER_SCALE_LENGTH", "VELOCITY_UNIT", "Beam", "Samples", "VelocityField"]

VELOCITY_UNIT: u.UnitBase = u.km / u.s
#: Pixels are grouped into square cells, with at least this many per beam FWHM (Nyquist is 2),
_CELLS_PER_FWHM = 2.4
#: unless that gives more than these numbers of valid cells, and of cells in the bounding box.
_MAX_SAMPLE_COUNT, _MAX_CELL_COUNT = 2500, 20000
#: The half-width of the beam's kernel and the model's margin around the data, in sigmas.
_KERNEL_HALF_WIDTH = 3.5
#: Measured; above this sigma in pixels, an FFT convolves faster than a separable filter.
_MIN_FFT_SIGMA = 4.0
#: Richardson-Lucy iterations. Smearing depends on the flux at the beam's scale, which converges.
_DECONVOLUTION_STEPS = 10
#: The floor of the flux, as a fraction of its median positive value. It keeps weights positive.
_MIN_RELATIVE_FLUX = 0.02
#: R50 of an exponential disk, and the radius at which its flux is floored, in scale lengths.
R50_PER_SCALE_LENGTH, _MAX_SCALE_LENGTHS = 1.678, 20


class Beam(NamedTuple):
    """Beam smearing on a grid: the flux-weighted mean of the velocity under a Gaussian."""

    #: Each node's offset from the disk's center as north + 1j * east, in the disk's unit.
    offsets: np.ndarray
    #: The Gaussian's standard deviation along each axis, in nodes.
    sigma: np.ndarray
    flux: np.ndarray
    smeared_flux: np.ndarray

    @classmethod
    def from_flux(cls, offsets: np.ndarray, sigma: np.ndarray, flux: np.ndarray) -> Beam:
        """Build the operator from the intrinsic flux at each node."""
        return cls(offsets, sigma, flux, _convolve_beam(flux, sigma))

    def smear_images(self, images: np.ndarray) -> np.ndarray:
        """Return the observed velocities for intrinsic ones, whose last two axes are the grid."""
        return _convolve_beam(images * self.flux, self.sigma) / self.smeared_flux


class Samples(NamedTuple):
    """The median of the pixels or bins in each cell. Velocities are in km/s."""

    offsets: np.ndarray
    velocity: np.ndarray
    #: The noise variance, which is zero if the map has no errors.
    variance: np.ndarray
    #: The fraction of an independent measurement that each sample is; at most 1.
    independence: np.ndarray
    #: The flat index of each sample's cell.
    cells: np.ndarray


class VelocityField:
    """The valid pixels of a velocity map, of which there must be at least one."""

    def __init__(self, velocity: SkyMap, disk: Disk) -> None:
        self.skymap = velocity
        self.pixels: tuple[np.ndarray, ...] = np.nonzero(~velocity.mask)
        grid, scale = velocity.grid, velocity.unit.to(VELOCITY_UNIT)
        #: The value and the noise variance of each valid pixel.
        self.velocity: np.ndarray = scale * velocity.data[self.pixels].astype(float)
        self.variance: np.ndarray = np.zeros_like(self.velocity)
        if velocity.error is not None:
            self.variance = (scale * velocity.error[self.pixels].astype(float)) ** 2
        self._bin_index = None
        if velocity.bins is not None:
            self._bin_index = np.unique(velocity.bins[self.pixels], return_inverse=True)[1]
        self.has_beam = velocity.psf is not None and grid.has_wcs
        fwhm = velocity.psf.value / grid.scale if velocity.psf is not None and grid.has_wcs else 0
        self._cell_size = self._choose_cell_size(fwhm)
        self._build_beams(disk, fwhm)
        self.samples, self._sampling = self._build_samples()

    def _choose_cell_size(self, fwhm: float) -> int:
        box_area = math.prod(int(np.ptp(axis)) + 1 for axis in self.pixels)
        area = max(self.velocity.size / _MAX_SAMPLE_COUNT, box_area / _MAX_CELL_COUNT)
        return max(int(min(fwhm, math.sqrt(box_area)) / _CELLS_PER_FWHM), math.ceil(area**0.5))

    def _build_beams(self, disk: Disk, fwhm: float) -> None:
        """Set `pixel_beam` and `cell_beam`, which cover the valid pixels with a margin."""
        size, sigma = self._cell_size, fwhm / gaussian_sigma_to_fwhm
        margin = size + math.ceil(min(_KERNEL_HALF_WIDTH * sigma, max(self.skymap.shape)))
        start = [int(axis.min()) - margin for axis in self.pixels]
        #: The row and the column of each valid pixel on the grid of `pixel_beam`.
        self._nodes = rows, columns = self.pixels[0] - start[0], self.pixels[1] - start[1]
        height, width = (-(-(int(axis.max()) + 1 + margin) // size) for axis in (rows, columns))
        x, y = disk.center_on(self.skymap.grid)
        sky_plane = disk._replace_shape(DiskShape(1, 0, 0), "")
        probes = np.array([x, x + 1]), np.array([y + 1, y])
        north, east = sky_plane.from_pixels(self.skymap.grid, *probes)
        steps: np.ndarray = north + 1j * east
        offsets = (np.arange(height * size)[:, None] + start[0] - y) * steps[0]
        offsets = offsets + (np.arange(width * size) + start[1] - x) * steps[1]
        pixel_size = math.sqrt(abs(steps).prod())
        #: The beam's FWHM, or the side of two cells if that is larger, in the disk's unit.
        self.resolution = max(fwhm, 2 * size) * pixel_size
        sigmas = sigma * pixel_size / abs(steps)
        flux = self._estimate_flux(disk, offsets, sigmas) if fwhm else np.ones(offsets.shape)
        self.pixel_beam = Beam.from_flux(offsets, sigmas, flux)
        # Bilinear interpolation between cells supplies part of the beam's variance.
        phases = ((np.arange(size) + 0.5) / size - 0.5) % 1
        variances = np.maximum((sigmas / size) ** 2 - np.mean(phases * (1 - phases)), 0)
        cell_offsets, cell_flux = (
            image.reshape(height, size, width, size).mean(axis=(1, 3)) for image in (offsets, flux)
        )
        self.cell_beam = Beam.from_flux(cell_offsets, np.sqrt(variances), cell_flux)

    def _estimate_flux(self, disk: Disk, offsets: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """Return the intrinsic flux: the deconvolved weights, or else an exponential disk."""
        observed = np.full(offsets.shape, np.nan)
        if self.skymap.weights is not None:
            observed[self._nodes] = self.skymap.weights.filled()[self.pixels]
        if (is_positive := observed > 0).any():
            nearest = ndimage.distance_transform_edt(np.isnan(observed), None, False, True)
            observed = observed[tuple(nearest)] / np.median(observed[is_positive])
            return _deconvolve_flux(np.maximum(observed, _MIN_RELATIVE_FLUX), sigma)
        if disk.r50 is None:
            return np.ones(offsets.shape)
        rotated = offsets * np.exp(-1j * disk.position_angle.to_value(u.rad))
        radius = np.hypot(rotated.real, rotated.imag / disk.axis_ratio) / disk.length_of("R50")
        return np.exp(-np.minimum(R50_PER_SCALE_LENGTH * radius, _MAX_SCALE_LENGTHS))

    def _build_samples(self) -> tuple[Samples, sparse.csr_array]:
        """Return the samples, and the matrix that interpolates them from an image of the cells."""
        size, width = self._cell_size, self.cell_beam.offsets.shape[1]
        rows, columns = (np.rint(self.average_bins(a)).astype(int) // size for a in self._nodes)
        cells, index, counts = np.unique(
            rows * width + columns, return_inverse=True, return_counts=True
        )
        bin_area = 1 if self._bin_index is None else np.bincount(self._bin_index)[self._bin_index]
        area = np.maximum(bin_area, math.tau * self.skymap.correlation**2)
        independent_count = np.bincount(index, np.broadcast_to(1 / area, index.shape))
        sampling = self._build_sampling_matrix(index, counts)
        samples = Samples(
            offsets=sampling @ self.cell_beam.offsets.ravel(),
            velocity=_compute_group_medians(self.velocity, index, counts),
            variance=np.bincount(index, self.variance) / counts / np.maximum(independent_count, 1),
            independence=np.minimum(independent_count, 1),
            cells=cells,
        )
        return samples, sampling

    def _build_sampling_matrix(self, index: np.ndarray, counts: np.ndarray) -> sparse.csr_array:
        cell_offsets = self.cell_beam.offsets
        (row, y), (column, x) = (
            np.divmod((axis + 0.5) / self._cell_size - 0.5, 1) for axis in self._nodes
        )
        width = cell_offsets.shape[1]
        corners = (row * width + column).astype(int) + np.array([[0], [1], [width], [width + 1]])
        weights = np.array([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x]) / counts[index]
        entries = weights.ravel(), (np.tile(index, 4), corners.ravel())
        return sparse.csr_array(entries, shape=(counts.size, cell_offsets.size))

    def average_bins(self, values: np.ndarray) -> np.ndarray:
        """Replace the value of each valid pixel with the mean of its bin."""
        if (index := self._bin_index) is None:
            return values
        return (np.bincount(index, values) / np.bincount(index))[index]

    def observe_samples(self, images: np.ndarray) -> np.ndarray:
        """Smear a stack of images on the grid of `cell_beam`; return shape (sample, image)."""
        return self._sampling @ self.cell_beam.smear_images(images).reshape(len(images), -1).T

    def observe_pixels(self, image: np.ndarray) -> np.ndarray:
        """Smear and bin an image on the grid of `pixel_beam`; return it at each valid pixel."""
        return self.average_bins(self.pixel_beam.smear_images(image)[self._nodes])

    def crop_to_beam_grid(self, image: np.ndarray) -> np.ndarray:
        """Return an image of the map's shape on the grid of `pixel_beam`, extending its edges."""
        rows, columns = (
            (np.arange(length) + pixels[0] - nodes[0]).clip(0, side - 1)
            for length, pixels, nodes, side in zip(
                self.pixel_beam.offsets.shape, self.pixels, self._nodes, image.shape, strict=True
            )
        )
        return image[np.ix_(rows, columns)]

    def build_image(self, values: np.ndarray) -> np.ndarray:
        """Return an image of the map's shape with ``values`` at the valid pixels, else NaN."""
        image = np.full(self.skymap.shape, np.nan)
        image[self.pixels] = values
        return image


def _convolve_beam(images: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    if images.ndim == 2 and sigma.min() > _MIN_FFT_SIGMA:
        # The convolution is periodic, which affects only the margin around the data.
        padding = [(0, fft.next_fast_len(side, real=True) - side) for side in images.shape]
        padded = np.pad(images, padding, mode="edge")
        spectrum = ndimage.fourier_gaussian(fft.rfft2(padded), sigma, padded.shape[1])
        return fft.irfft2(spectrum, padded.shape)[: images.shape[0], : images.shape[1]]
    return ndimage.gaussian_filter(
        images, tuple(sigma), mode="nearest", truncate=_KERNEL_HALF_WIDTH, axes=(-2, -1)
    )


def _deconvolve_flux(observed: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    flux = observed.copy()
    for _ in range(_DECONVOLUTION_STEPS):
        flux *= _convolve_beam(observed / _convolve_beam(flux, sigma), sigma)
    return flux


def _compute_group_medians(values: np.ndarray, index: np.ndarray, counts: np.ndarray) -> np.ndarray:
    ordered, starts = values[np.lexsort((values, index))], np.cumsum(counts) - counts
    return (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
