"""Detection and removal of a companion's flux where a mask cannot separate it from the galaxy."""

from dataclasses import replace

import numpy as np

from zb3d.geometry.polar import swap_opposite_sides
from zb3d.imaging.disk_model import DiskModel, subsample_image
from zb3d.imaging.ellipse import build_ellipse_directions
from zb3d.imaging.filters import smooth_for_detection
from zb3d.imaging.stamp import Stamp
from zb3d.kernels.pixels import mask_samples
from zb3d.kernels.polar import interpolate_image, sample_rays

__all__ = ["is_blended", "symmetrize_stamp"]

#: The radii at which asymmetry is measured, in units of the extent.
_RADII = np.linspace(0.05, 1, 20)
#: Flux is asymmetric where it exceeds this multiple of the opposite flux plus this many sigma.
_MAX_OPPOSITE_RATIO, _MIN_ASYMMETRY_SNR = 2, 3
#: Empirical; a blend's min unmasked asymmetric flux, in units of the symmetric flux.
_MIN_BLEND_FRACTION = 0.3
#: Empirical; a companion's min peak in units of `Extent.brightness`. An exponential disk's is 7,
#: and the excess of a lopsided disk is about 1.
_MIN_COMPANION_HEIGHT = 2.5
#: Empirical; the min flux above that height, in units of the symmetric flux. A clump has less.
_MIN_CORE_FRACTION = 0.025
#: Empirical; within this fraction of the extent, a blend's mask exceeds this fraction of the area.
_INNER_RADIUS, _MAX_MASKED_FRACTION = 0.7, 0.3


def is_blended(stamp: Stamp, model: DiskModel, contaminant_mask: np.ndarray) -> bool:
    """Return whether contaminants cover much of the disk, or its unmasked flux is one-sided."""
    is_inner = model.sampled_radius < _INNER_RADIUS * model.extent
    masked_count = np.count_nonzero(subsample_image(contaminant_mask) & is_inner)
    if masked_count > _MAX_MASKED_FRACTION * np.count_nonzero(is_inner):
        return True
    radii = _RADII * model.extent
    directions = build_ellipse_directions(model.elongation)
    samples = sample_rays(stamp.smoothed, stamp.center, directions, radii)
    excluded = contaminant_mask | stamp.missing if stamp.has_missing else contaminant_mask
    samples = mask_samples(samples, stamp.center + radii[:, None] * directions, excluded)
    opposite = np.maximum(swap_opposite_sides(samples), 0)
    threshold = _MAX_OPPOSITE_RATIO * opposite + _MIN_ASYMMETRY_SNR * model.residual_noise
    excess = np.where(samples > threshold, samples - opposite, 0)
    if not (is_core := excess > _MIN_COMPANION_HEIGHT).any():
        return False
    symmetric_flux = radii @ np.nansum(np.minimum(samples, opposite), axis=1)
    core_flux = radii @ excess.sum(axis=1, where=is_core)
    has_core = core_flux > _MIN_CORE_FRACTION * symmetric_flux
    return bool(has_core and radii @ excess.sum(axis=1) > _MIN_BLEND_FRACTION * symmetric_flux > 0)


def symmetrize_stamp(stamp: Stamp, noise: float) -> Stamp:
    """Replace each pixel with the one opposite the center, where that is significantly fainter.

    ``noise`` is the standard deviation of ``stamp.smoothed``.
    """
    y, x = np.indices(stamp.flux.shape)
    points = np.asarray(2 * stamp.center - (x + 1j * y))
    opposite = interpolate_image(np.where(stamp.missing, np.nan, stamp.smoothed), points)
    # Smoothing again keeps noise peaks from being selected, which would bias the flux low.
    excess = smooth_for_detection(np.nan_to_num(stamp.smoothed - opposite))
    is_replaced = (excess > _MIN_ASYMMETRY_SNR * noise) & np.isfinite(opposite)
    return replace(
        stamp,
        flux=np.where(is_replaced & ~stamp.missing, opposite, stamp.flux),
        smoothed=np.where(is_replaced, opposite, stamp.smoothed),
    )
