"""A galaxy's outer ellipse, Petrosian radii and background region, without its contaminants."""

import math
from typing import NamedTuple

import numpy as np

from zb3d.flags import Flag
from zb3d.geometry.polar import Point, compute_elliptical_radius
from zb3d.imaging.background import BLOCK_CENTERS, BackgroundRegion
from zb3d.imaging.disk_model import DiskModel
from zb3d.imaging.ellipse import EllipseFit, fit_outer_ellipse, sample_ellipses
from zb3d.imaging.filters import average_blocks, bin_position, has_nan
from zb3d.imaging.petrosian import measure_petrosian_radii
from zb3d.imaging.stamp import Stamp
from zb3d.kernels.petrosian import sum_annuli
from zb3d.kernels.pixels import fill_masked_pixels, mask_blocks, mask_pixels

__all__ = ["Geometry", "MaskedDisk"]

#: Within this fraction of the extent the profile is steep, so the model fills excluded pixels.
_MODEL_FILL_RADIUS = 0.3
#: The Petrosian aperture is at least this multiple of the extent, to include outer rings.
_MIN_APERTURE = 1.1
#: The background region's min R90 in units of the extent, which is also its max, and the S/N of
#: pixels that it avoids.
_MIN_BACKGROUND_R90, _SOURCE_SNR = 0.75, 3.5
#: In units of `Extent.brightness`: a zero further below the disk's edge is not a background level.
_MIN_ZERO_LEVEL = -0.5
#: The outer ellipse is fitted within this multiple of the extent, which includes blank sky.
_MAX_FIT_RADIUS = 1.8
#: The disk is truncated if over this fraction of the ellipse at this multiple of R90 lacks data.
_MAX_TRUNCATED_FRACTION, _TRUNCATION_RADIUS = 0.1, 1.1


class Geometry(NamedTuple):
    """A galaxy's center, outer ellipse, Petrosian semi-major axes in pixels, and flags."""

    center: Point
    ellipse: EllipseFit
    r50: float
    r90: float
    flags: tuple[Flag, ...]


class MaskedDisk:
    """The disk in a stamp without the ``excluded`` pixels. Levels are in units of `Stamp.flux`.

    The outer ellipse is fitted if ``elongation`` is None.
    """

    def __init__(
        self, stamp: Stamp, model: DiskModel, excluded: np.ndarray, elongation: complex | None
    ) -> None:
        self._stamp, self._model, self._excluded = stamp, model, excluded
        self._ellipse = self._fit_ellipse() if elongation is None else EllipseFit(elongation)
        self._annuli = self._sum_annuli()

    def build_background_region(self, level: float, clump_mask: np.ndarray) -> BackgroundRegion:
        """Return the region beyond the R90 that an initial background ``level`` gives."""
        model, (_, r90) = self._model, self._measure_radii(level)
        r90 = min(max(r90, _MIN_BACKGROUND_R90 * model.extent), model.extent)
        detected = model.residual > _SOURCE_SNR * model.residual_noise
        excluded = self._excluded | clump_mask
        radius = model.compute_radius(BLOCK_CENTERS)
        return BackgroundRegion(radius, self._stamp.center, r90, excluded, detected)

    def measure_geometry(self, level: float, is_blended: bool) -> Geometry:
        """Return the geometry above a background ``level``, which is NaN without blank sky."""
        stamp = self._stamp
        if math.isnan(level):  # The fallback is the image's zero.
            zero_level = stamp.normalize_level(0)
            level = zero_level if _MIN_ZERO_LEVEL < zero_level < 0 else 0.0
        r50, r90 = self._measure_radii(level)
        conditions = {
            Flag.CENTER_MASKED: stamp.is_center_masked,
            Flag.TRUNCATED: self._is_truncated(r90),
            Flag.BLENDED: is_blended,
        }
        flags = tuple(flag for flag, is_set in conditions.items() if is_set)
        center = stamp.center + stamp.origin
        return Geometry((center.real, center.imag), self._ellipse, r50, r90, flags)

    def _fit_ellipse(self) -> EllipseFit:
        stamp, model = self._stamp, self._model
        return fit_outer_ellipse(
            mask_blocks(stamp.binned, self._excluded, stamp.bin_size),
            stamp.center,
            _MAX_FIT_RADIUS * model.extent,
            model.elongation,
            bin_size=stamp.bin_size,
        )

    def _sum_annuli(self) -> np.ndarray:
        """Return `sum_annuli` of the binned stamp."""
        stamp, size = self._stamp, self._stamp.bin_size
        binned = mask_blocks(average_blocks(stamp.flux, size), self._excluded, size)
        self._fill_center(binned)
        center = bin_position(stamp.center, stamp.bin_size)
        radius = compute_elliptical_radius(self._ellipse.elongation, center, binned.shape)
        return sum_annuli(binned, radius)

    def _fill_center(self, binned: np.ndarray) -> None:
        """Replace the excluded pixels near the center with the model, in the ``binned`` stamp."""
        stamp, model, size = self._stamp, self._model, self._stamp.bin_size
        fill_radius = _MODEL_FILL_RADIUS * model.extent
        rows, columns = (
            slice(max(int(center - fill_radius) // size, 0), int(center + fill_radius) // size + 2)
            for center in (model.center.imag, model.center.real)
        )
        if not has_nan(binned[rows, columns]):
            return
        box = np.s_[
            size * rows.start : size * rows.stop, size * columns.start : size * columns.stop
        ]
        flux = mask_pixels(stamp.flux[box], self._excluded[box])
        fill_masked_pixels(flux, model.flux[box], model.compute_radius(box), fill_radius)
        binned[rows, columns] = average_blocks(flux, size)

    def _measure_radii(self, level: float) -> tuple[float, float]:
        size = self._stamp.bin_size
        r50, r90 = measure_petrosian_radii(
            self._annuli,
            level,
            axis_ratio=math.exp(-abs(self._ellipse.elongation)),
            noise=self._stamp.noise / size,
            min_aperture=_MIN_APERTURE * self._model.extent / size,
        )
        return size * r50, size * r90

    def _is_truncated(self, r90: float) -> bool:
        """Return whether the edge of the image, or of its valid pixels, cuts the disk."""
        stamp, radii = self._stamp, np.array([_TRUNCATION_RADIUS * r90])
        samples = sample_ellipses(stamp.flux, stamp.center, self._ellipse.elongation, radii)
        is_cut = np.count_nonzero(np.isnan(samples)) > _MAX_TRUNCATED_FRACTION * samples.size
        return bool(is_cut or math.isinf(stamp.extent.radius))
