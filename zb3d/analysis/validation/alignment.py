"""Validation of a segmentation map's WCS, by registering its RGB image against other data."""

import math
from dataclasses import dataclass
from enum import auto
from functools import cache, partial

import numpy as np
from astropy import units as u

from zb3d.analysis.statistics.pixels import convert_to_skymap
from zb3d.analysis.validation.screening import screen_alignment
from zb3d.exceptions import AlignmentError
from zb3d.flags import StringEnum
from zb3d.geometry.grid import Grid
from zb3d.geometry.quantities import to_value
from zb3d.geometry.resampling import FWHM_PER_SIGMA, resample_images
from zb3d.imaging.registration import find_correlation_peaks, refine_shift
from zb3d.imaging.rgb import approximate_flux
from zb3d.kernels.registration import estimate_small_shift, shift_image
from zb3d.maps.cutout import Cutout
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.inputs import compute_fingerprint
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.flips import MIRROR_FLIPS, Flip, flip_array
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["Alignment", "AlignmentStatus", "check_alignment"]

#: The side in pixels of the grid on which the images are compared.
_GRID_SIZE = 48
#: The assumed PSF FWHM of a map's RGB image, in arcsec.
_RGB_PSF_FWHM = 1.3
#: Empirical; Gaussian sigmas of the band-pass, in pixels and in resolution elements.
_FINE_SIGMA, _COARSE_SIGMA = 0.7, 2.5
#: Empirical; a comparison needs this many resolution elements, and this range of RGB flux
#: between the percentiles at which the two images' flux scales are matched.
_MIN_ELEMENT_COUNT, _MIN_FLUX_RANGE, _SCALING_PERCENTILES = 50, 0.15, np.array([25, 92])
#: Empirical; images match above the first correlation, and are unrelated below the second.
_MATCH_CORRELATION, _MISMATCH_CORRELATION = 0.85, 0.55
#: Residuals are measured from this correlation; its excess over 1 is a floor for real images.
_PERFECT_CORRELATION = 1.005
#: Empirical; a transform is preferred if it reduces the residual by at least this factor.
_MAX_RESIDUAL_RATIO = 0.6
#: The same for a gas map or another tracer. Its intrinsic structure differs from the continuum's,
#: so a flip or a shift often improves its correlation slightly by chance.
_MAX_TRACER_RESIDUAL_RATIO = _MAX_RESIDUAL_RATIO**2
#: Empirical; the default tolerance is the largest of these, in arcsec, PSF FWHMs and pixels.
_MIN_TOLERANCE, _TOLERANCE_PER_FWHM, _TOLERANCE_PER_PIXEL = 0.6, 0.4, 0.3
_MATCH_REASON = "the map's RGB image matches the data"


class AlignmentStatus(StringEnum):
    """The outcome of `check_alignment`."""

    OK = auto()
    MISMATCH = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class Alignment:
    """The result of `check_alignment`."""

    #: "ok", "mismatch" or "inconclusive".
    status: AlignmentStatus
    #: An explanation of the status.
    reason: str
    #: The correlation between the two images, before any correction.
    correlation: float = math.nan
    #: The best-fitting flip of the map's arrays, such as "up-down", or "none".
    flip: Flip = Flip.NONE
    #: The shift east and north, in arcsec, to apply after the flip.
    shift: tuple[float, float] = (0.0, 0.0)
    #: Whether that flip and shift align the images.
    correctable: bool = False

    @property
    def offset(self) -> u.Quantity:
        """`shift` as a quantity."""
        return self.shift * u.arcsec

    def require(self, remedy: str = "Alignment.apply(seg) makes that correction") -> None:
        """Raise `~zb3d.exceptions.AlignmentError` on a mismatch.

        Parameters
        ----------
        remedy : str, optional
            Advice to append to the error message, if the mismatch is correctable.
        """
        if self.status == AlignmentStatus.MISMATCH:
            raise AlignmentError(f"{self.reason}. {remedy}" if self.correctable else self.reason)

    def apply(self, seg: SegmentationMap) -> SegmentationMap:
        """Return a map with its mismatch corrected, or unchanged if there is no mismatch.

        Parameters
        ----------
        seg : `zb3d.SegmentationMap`
            The map that was checked.

        Returns
        -------
        segmentation : `zb3d.SegmentationMap`
            The map after `flip` and `offset`. A mismatch that is not `correctable` raises
            `~zb3d.exceptions.AlignmentError`.
        """
        if self.status != AlignmentStatus.MISMATCH:
            return seg
        if not self.correctable:
            raise AlignmentError(self.reason)
        return seg.moved(self.flip, self.offset)


def check_alignment(
    seg: SegmentationMap, data: Cutout | IFUMaps | MapLike, *, tolerance: u.Quantity | None = None
) -> Alignment:
    """Test whether a map's RGB image, positioned by its WCS, is aligned with other data.

    This detects a file that is mirrored, rotated, shifted or of another galaxy, any of which
    gives plausible but wrong profiles.

    Parameters
    ----------
    seg : `zb3d.SegmentationMap`
        The map. Its probability maps are assumed to have the row order of its RGB image.
    data : `zb3d.Cutout`, `zb3d.IFUMaps` or `zb3d.SkyMap`
        For IFU maps, the continuum is used. Any tracer other than stellar continuum, such as gas,
        is a mismatch only if it fits the RGB image well after a flip or a shift.
    tolerance : `~astropy.units.Quantity`, optional
        The largest offset that is not a mismatch. By default it is 0.6 arcsec, and more for
        a broad PSF or a field wider than 100 arcsec.

    Returns
    -------
    alignment : `Alignment`
        Inconclusive if the RGB image is absent or featureless, or its reflection fits as well.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1)
    >>> zb3d.check_alignment(galaxy.segmentation, galaxy.cutout).status
    'ok'
    >>> alignment = zb3d.check_alignment(galaxy.segmentation.moved("up-down"), galaxy.cutout)
    >>> alignment.status, alignment.flip
    ('mismatch', 'up-down')
    """
    if seg.image is None:
        return Alignment(AlignmentStatus.INCONCLUSIVE, "the map has no RGB image")
    is_ifu = isinstance(data, IFUMaps)
    if isinstance(data, IFUMaps):
        if "continuum" not in data:
            return Alignment(AlignmentStatus.INCONCLUSIVE, "the IFU maps have no continuum")
        data = data["continuum"]
    max_shift = _MIN_TOLERANCE if tolerance is None else to_value(tolerance, u.arcsec, "tolerance")
    if isinstance(data, Cutout):
        if screened := screen_alignment(seg, data, max_shift):
            correlation, shift = screened
            return Alignment(
                AlignmentStatus.OK, _MATCH_REASON, correlation, shift=tuple(shift.tolist())
            )
        data = data.luminance()
    skymap = convert_to_skymap(data)
    if (pair := _build_image_pair(seg, skymap)) is None:
        return Alignment(AlignmentStatus.INCONCLUSIVE, "the images have too little structure")
    max_shift = pair.default_tolerance if tolerance is None else max_shift
    is_continuum = is_ifu or skymap.metadata.is_continuum
    fingerprint = seg.metadata.input_fingerprint
    is_source = fingerprint is not None and fingerprint == compute_fingerprint(skymap.filled())
    return _classify_alignment(pair, max_shift, is_continuum, is_source)


@cache
def _build_smoothing_matrix(sigma: float) -> np.ndarray:
    distances = np.subtract.outer(np.arange(_GRID_SIZE), np.arange(_GRID_SIZE)) / sigma
    kernel = np.exp(-0.5 * np.minimum(distances**2, 60))  # the limit avoids slow subnormal floats
    return (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)


def _smooth_images(images: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter. At this size, matrix products are several times SciPy's speed."""
    matrix = _build_smoothing_matrix(round(max(sigma, 0.1), 1))
    return matrix @ images @ matrix.T


class _ImagePair:
    """The flux of a map's RGB image and of the data, on one small grid and flux scale."""

    def __init__(self, grid: Grid, map_flux: np.ndarray, data: np.ndarray, psf_fwhm: float) -> None:
        self.grid, self.map_image = grid, np.arcsinh(map_flux)
        self.default_tolerance = max(
            _MIN_TOLERANCE, _TOLERANCE_PER_FWHM * psf_fwhm, _TOLERANCE_PER_PIXEL * grid.scale
        )
        self.valid = np.isfinite(data).astype(np.float32)
        self.sigmas = _FINE_SIGMA, _COARSE_SIGMA * _compute_resolution(psf_fwhm, grid)
        self.weights = [_smooth_images(self.valid, sigma).clip(1e-3) for sigma in self.sigmas]
        self.data = self.apply_band_pass(np.arcsinh(np.where(self.valid, data, 0)))

    def apply_band_pass(self, images: np.ndarray) -> np.ndarray:
        """Filter the valid pixels, and normalize them so that dot products are correlations."""
        fine, coarse = (_smooth_images(images * self.valid, sigma) for sigma in self.sigmas)
        detail = (fine / self.weights[0] - coarse / self.weights[1]) * self.valid
        return detail / np.sqrt((detail * detail).sum(axis=(-2, -1), keepdims=True) + 1e-12)

    def _build_shifted_flip(self, flip: Flip, shift: np.ndarray) -> np.ndarray:
        return self.apply_band_pass(shift_image(flip_array(self.map_image, flip), *shift))

    def _search_shifts(self) -> dict[Flip, tuple[float, np.ndarray]]:
        """Return each flip's highest correlation over all shifts, and that shift in pixels."""
        fine, coarse = (_smooth_images(self.map_image, sigma) for sigma in self.sigmas)
        starts = find_correlation_peaks(self.data, _stack_flips(fine - coarse))
        return {
            flip: refine_shift(
                self.data, self.valid, partial(self._build_shifted_flip, flip), start
            )
            for flip, start in zip(Flip, starts, strict=True)
        }

    def register_flips(self, tolerance: float) -> tuple[float, dict[Flip, tuple]]:
        """Return the untransformed correlation, and each flip's correlation and shift."""
        if self.valid.all():  # The filter then commutes with flips.
            images = _stack_flips(self.apply_band_pass(self.map_image))
        else:
            images = self.apply_band_pass(_stack_flips(self.map_image))
        correlations = images.reshape(len(Flip), -1) @ self.data.ravel()
        initial, shift = (
            float(correlations[0]),
            estimate_small_shift(self.data, images[0], self.valid),
        )
        is_centered = math.hypot(*shift) * self.grid.scale < tolerance / 2
        if initial > _MATCH_CORRELATION and correlations.argmax() == 0 and is_centered:
            return initial, {flip: (correlations[index], shift) for index, flip in enumerate(Flip)}
        return initial, self._search_shifts()


def _stack_flips(image: np.ndarray) -> np.ndarray:
    return np.array([flip_array(image, flip) for flip in Flip])


def _compute_resolution(psf_fwhm: float, grid: Grid) -> float:
    """Return the side of a resolution element in pixels: the PSF's sigma, or at least 1."""
    return max(psf_fwhm / FWHM_PER_SIGMA / grid.scale, 1.0)


def _build_image_pair(segmentation: SegmentationMap, skymap: SkyMap) -> _ImagePair | None:
    """Match the grids, PSFs and flux scales; return None if there is too little structure."""
    assert segmentation.image is not None
    map_grid, psf_fwhm = segmentation.grid, 0 if skymap.psf is None else float(skymap.psf.value)
    map_grid.require_wcs("the map")
    skymap.grid.require_wcs("the data")
    corners = map_grid.vector_to_pixel(skymap.grid.pixel_to_vector(*skymap.grid.corners))
    data_width = 2 * float(np.abs(np.transpose(corners) - map_grid.center_pixel).max())
    step = min(*map_grid.shape, data_width) / _GRID_SIZE
    grid = map_grid.build_local_grid(map_grid.center_pixel, step, (_GRID_SIZE, _GRID_SIZE))
    (data,) = resample_images([skymap._view_filled()], skymap.grid, grid)
    (map_flux,) = resample_images([approximate_flux(segmentation.image)], map_grid, grid)
    map_flux, valid = np.nan_to_num(map_flux), np.isfinite(data)
    if psf_fwhm > _RGB_PSF_FWHM:
        kernel_fwhm = math.sqrt(psf_fwhm**2 - _RGB_PSF_FWHM**2)
        map_flux = _smooth_images(map_flux, kernel_fwhm / FWHM_PER_SIGMA / grid.scale)
    if valid.sum() <= _MIN_ELEMENT_COUNT * _compute_resolution(psf_fwhm, grid) ** 2:
        return None
    ranks = valid.sum() * _SCALING_PERCENTILES // 100
    map_low, map_high = np.sort(map_flux[valid])[ranks].tolist()
    low, high = np.sort(data[valid])[ranks].tolist()
    if not (map_high - map_low > _MIN_FLUX_RANGE and high - low > 1e-6 * abs(high)):
        return None
    data = (data - low) * ((map_high - map_low) / (high - low)) + map_low
    return _ImagePair(grid, map_flux, data, psf_fwhm)


def _classify_alignment(
    pair: _ImagePair, tolerance: float, is_continuum: bool, is_source: bool
) -> Alignment:
    """Compare all flips. ``is_source`` is whether the map was predicted from these data."""
    initial, fits = pair.register_flips(tolerance)
    residuals = {flip: _PERFECT_CORRELATION - fits[flip][0] for flip in Flip}
    flip = min(Flip, key=residuals.__getitem__)
    if residuals[flip] > _MAX_RESIDUAL_RATIO * residuals[Flip.NONE]:
        flip = Flip.NONE
    correlation, pixel_shift = fits[flip]
    shift = tuple((pair.grid.jacobian @ pixel_shift).tolist())
    if correlation < _MATCH_CORRELATION:
        reason = f"the map's RGB image and the data have a correlation of only {correlation:.2f}"
        # A smooth galaxy on a noisy background correlates poorly even with its own RGB image.
        if correlation < _MISMATCH_CORRELATION and is_continuum and not is_source:
            reason += "; the map may be of another galaxy, or have the wrong pixel scale"
            return Alignment(AlignmentStatus.MISMATCH, reason, initial)
        return Alignment(AlignmentStatus.INCONCLUSIVE, reason, initial)

    is_shifted = math.hypot(*shift) > tolerance
    if flip == Flip.NONE and not is_shifted:
        if residuals[flip] > _MAX_RESIDUAL_RATIO * min(
            residuals[mirror] for mirror in MIRROR_FLIPS
        ):
            reason = "a mirror image fits about as well"
            return Alignment(AlignmentStatus.INCONCLUSIVE, reason, initial, shift=shift)
        return Alignment(AlignmentStatus.OK, _MATCH_REASON, initial, shift=shift)
    initial_residual = _PERFECT_CORRELATION - initial
    if not is_continuum and residuals[flip] > _MAX_TRACER_RESIDUAL_RATIO * initial_residual:
        reason = "no flip or shift fits this tracer significantly better"
        return Alignment(AlignmentStatus.INCONCLUSIVE, reason, initial)
    corrections = [] if flip == Flip.NONE else [f"the flip '{flip}'"]
    if is_shifted:
        corrections.append(f"a shift of {shift[0]:+.1f} arcsec east and {shift[1]:+.1f} north")
    reason = (
        f"{_MATCH_REASON} only after {' and '.join(corrections)} "
        f"(correlation {correlation:.2f}, against {initial:.2f})"
    )
    shift = shift if is_shifted else (0.0, 0.0)
    return Alignment(AlignmentStatus.MISMATCH, reason, initial, flip, shift, correctable=True)
