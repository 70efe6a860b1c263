"""Removal of a nuclear point source, which would otherwise set a galaxy's size and shape."""

import math
from typing import NamedTuple

import numpy as np

from zb3d.geometry.polar import Point, build_unit_circle, compute_elliptical_radius
from zb3d.imaging.background import estimate_border_statistics
from zb3d.imaging.center import find_nucleus
from zb3d.imaging.classification import estimate_star_hwhm
from zb3d.imaging.detection import detect_sources
from zb3d.imaging.disk_model import fit_disk_model
from zb3d.imaging.extent import Extent, measure_extent
from zb3d.imaging.filters import SMOOTHING_HWHM_SQUARED
from zb3d.imaging.moffat import DEFAULT_INVERSE_BETA
from zb3d.imaging.noise import estimate_pixel_noise
from zb3d.imaging.stamp import extract_stamp
from zb3d.kernels.disk_model import render_profile
from zb3d.kernels.point_source import evaluate_components, fit_components
from zb3d.kernels.polar import compute_quantiles, interpolate_image, sample_rays

__all__ = ["find_host"]

#: The radii in pixels, and the number of azimuths, at which the nucleus's profile is sampled.
_PROFILE_RADII, _AZIMUTH_COUNT = np.append(0, np.geomspace(0.7, 100, 44)), 16
#: Empirical; at this radius in HWHM, a dominant point source is under this fraction of its peak.
#: A bulge declines more slowly, as does an edge-on disk in this azimuthal quantile.
_CORE_RADIUS, _MAX_CORE_LEVEL, _MAJOR_AXIS_QUANTILE = 3, 0.095, 0.9
#: Empirical; the max of that fraction if the width cannot be compared with the PSF's: in a field
#: without stars, and for a saturated core, whose HWHM is that of the clipped region.
_MAX_UNCONFIRMED_CORE_LEVEL, _MAX_SATURATED_CORE_LEVEL = 0.065, 0.015
#: A core is saturated above this fraction of its peak at this radius in HWHM. A Gaussian has 0.78.
_MIN_SATURATED_LEVEL, _SATURATION_RADIUS = 0.85, 0.6
#: In pixels. Interpolation also flattens a narrower core.
_MIN_SATURATED_HWHM = 2.5
#: A point source's max width, in units of the supplied PSF's and of the narrowest star's.
_MAX_FWHM_RATIO, _MAX_STAR_WIDTH_RATIO = 1.3, 1.2
#: A core hides its host if subtracting it increases the extent by over this factor.
_MIN_HIDDEN_EXTENT_RATIO = 2
#: In HWHM: the radius of the fit, and the min scale length and min extent of a resolved host.
_FIT_RADIUS, _MIN_SCALE_LENGTH, _MIN_HOST_RADIUS = 10, 2, 10
#: A point source under this fraction of its host's flux changes R90 by under 4%, and is kept.
_MIN_FLUX_RATIO = 0.1
#: A host exceeds this S/N per pixel at this radius in HWHM. Otherwise the core is the whole galaxy.
_MIN_HOST_SNR, _HOST_TEST_RADIUS = 2, 6
#: The bounds on the point source's inverse Moffat index.
_MIN_INVERSE_BETA, _MAX_INVERSE_BETA = 0.03, 0.45
#: The fractional error of the profile's model.
_MODEL_ERROR = 0.02
#: The samples of the model per HWHM, which make its rounding error much less than that.
_OVERSAMPLING = 64


class _Core(NamedTuple):
    """The central peak of a galaxy, which declines as steeply as a point source."""

    peak: float
    #: The azimuthal median at `_PROFILE_RADII`, in units of ``peak``, and its HWHM in pixels.
    profile: np.ndarray
    hwhm: float
    #: The fraction of ``peak`` at `_CORE_RADIUS` along the major axis.
    level: float

    def interpolate_profile(self, radius: float) -> float:
        """Return ``profile`` at ``radius`` in HWHM, or NaN beyond its end."""
        return float(np.interp(radius * self.hwhm, _PROFILE_RADII, self.profile, right=np.nan))

    @property
    def is_saturated(self) -> bool:
        """Whether the top of ``profile`` is flatter than any PSF's."""
        is_flat = self.interpolate_profile(_SATURATION_RADIUS) > _MIN_SATURATED_LEVEL
        return is_flat and self.hwhm > _MIN_SATURATED_HWHM


def find_host(
    image: np.ndarray,
    center: Point,
    is_center_fixed: bool,
    psf_fwhm: float | None,
    extent: Extent | None,
) -> tuple[np.ndarray, Extent] | None:
    """Return the image without a dominant nuclear point source, and the galaxy's extent in it.

    The result is None if there is no such source. ``extent`` is that of `find_galaxy` in the
    original image, and ``psf_fwhm`` is in pixels. A compact bulge has a similar profile, so a core
    is subtracted only if it is unresolved, or if the galaxy is not detected around it.
    """
    if extent:
        return _separate_host(image, extent.center, extent.background, psf_fwhm, extent)
    # A narrow and bright nucleus has the extent of a star, which is rejected.
    level, noise = estimate_border_statistics(image)
    if not (noise > 0 and np.isfinite(interpolate_image(image, np.array([complex(*center)]))[0])):
        return None
    nucleus = center if is_center_fixed else find_nucleus(image, center, level, noise)
    return _separate_host(image, nucleus, level, psf_fwhm) if nucleus else None


def _separate_host(
    image: np.ndarray,
    nucleus: Point,
    background: float,
    psf_fwhm: float | None,
    extent: Extent | None = None,
) -> tuple[np.ndarray, Extent] | None:
    """Return the host's image and extent, or None unless ``nucleus`` is a point source in one."""
    if not (core := _measure_core(image, nucleus, background)):
        return None
    if psf_fwhm and 2 * core.hwhm > _MAX_FWHM_RATIO * math.hypot(psf_fwhm, 1):
        return None
    host_level = core.peak * core.interpolate_profile(_HOST_TEST_RADIUS)
    if not host_level > _MIN_HOST_SNR * estimate_pixel_noise(image):
        return None
    initial_radius, min_radius = extent.radius if extent else 0, _MIN_HOST_RADIUS * core.hwhm
    is_ambiguous = not psf_fwhm and core.is_saturated and core.level > _MAX_SATURATED_CORE_LEVEL
    if is_ambiguous and initial_radius >= min_radius:
        return None
    radius = compute_elliptical_radius(0, complex(*nucleus), image.shape)
    host, point_flux = _subtract_core(image, core, radius, background)
    if initial_radius < min_radius:
        extent = measure_extent(host, nucleus)
    if extent is None or min(extent.radius, max(image.shape) / 2) < min_radius:
        return None
    host_flux = float(np.nansum(host[radius < extent.radius] - background))
    if not point_flux > _MIN_FLUX_RATIO * host_flux > 0:
        return None
    if psf_fwhm or extent.radius > _MIN_HIDDEN_EXTENT_RATIO * initial_radius:
        return host, extent
    return (host, extent) if not is_ambiguous and _is_unresolved(core, host, extent) else None


def _measure_core(image: np.ndarray, nucleus: Point, background: float) -> _Core | None:
    """Return the core at ``nucleus``, or None if it declines more slowly than a point source."""
    directions = build_unit_circle(_AZIMUTH_COUNT)
    samples = sample_rays(image, complex(*nucleus), directions, _PROFILE_RADII) - background
    profiles = compute_quantiles(samples, (0.5, _MAJOR_AXIS_QUANTILE)).astype(float)
    if not (peak := float(profiles[0, 0])) > 0:
        return None
    profile, major_axis = profiles / peak
    if not (index := int((profile < 0.5).argmax())):
        return None
    fraction = (profile[index - 1] - 0.5) / (profile[index - 1] - profile[index])
    hwhm = float((1 - fraction) * _PROFILE_RADII[index - 1] + fraction * _PROFILE_RADII[index])
    level = float(np.interp(_CORE_RADIUS * hwhm, _PROFILE_RADII, major_axis, right=np.nan))
    return _Core(peak, profile, hwhm, level) if level < _MAX_CORE_LEVEL else None


def _subtract_core(
    image: np.ndarray, core: _Core, radius: np.ndarray, background: float
) -> tuple[np.ndarray, float]:
    """Return ``image`` minus a point source fitted to ``core``, and the flux of that source."""
    peak, profile, hwhm, _ = core
    radii = np.arange(math.ceil(_OVERSAMPLING * radius.max() / hwhm) + 1) / _OVERSAMPLING
    point_profile, disk_profile = evaluate_components(_fit_profile(profile, hwhm), radii)
    point_source = render_profile(radius, point_profile.astype(np.float32), _OVERSAMPLING / hwhm)
    host = image - np.multiply(point_source, peak, dtype=np.result_type(image, np.float32))
    # The core's residuals may exceed the host's flux, so the model replaces it.
    is_core = radius < _CORE_RADIUS * hwhm
    host[is_core] = background + peak * np.interp(radius[is_core] / hwhm, radii, disk_profile)
    return host, peak * float(point_source.sum())


def _is_unresolved(core: _Core, host: np.ndarray, extent: Extent) -> bool:
    """Return whether ``core`` is as narrow as the stars in ``host``, or too steep for a bulge."""
    if core.level < _MAX_SATURATED_CORE_LEVEL:
        return True
    stamp = extract_stamp(host, extent)
    model = fit_disk_model(stamp, None)
    if math.isinf(star_hwhm := estimate_star_hwhm(detect_sources(stamp, model), model)):
        return core.level < _MAX_UNCONFIRMED_CORE_LEVEL
    return math.sqrt(core.hwhm**2 + SMOOTHING_HWHM_SQUARED) < _MAX_STAR_WIDTH_RATIO * star_hwhm


def _fit_profile(profile: np.ndarray, hwhm: float) -> np.ndarray:
    """Return the parameters of `evaluate_components`, in HWHM, for a profile of unit peak."""
    valid = np.isfinite(profile) & (_FIT_RADIUS * hwhm > _PROFILE_RADII)
    radii, values = _PROFILE_RADII[valid] / hwhm, profile[valid]
    errors = _MODEL_ERROR * np.maximum(values, np.abs(values[radii > radii[-1] / 2]).mean() + 1e-6)
    initial = 1, 2, DEFAULT_INVERSE_BETA, _MAX_CORE_LEVEL / 2, 0.5 / _MIN_SCALE_LENGTH
    bounds = (0, 1, _MIN_INVERSE_BETA, 0, 0), (2, 3, _MAX_INVERSE_BETA, 1, 1 / _MIN_SCALE_LENGTH)
    return fit_components(np.array([radii, values, errors]), np.array(initial), np.array(bounds))
