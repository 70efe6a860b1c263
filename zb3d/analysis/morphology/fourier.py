"""Azimuthal Fourier modes of a galaxy's image, and the pitch angle of its spiral transform."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable
lazy from matplotlib.axes import Axes

from zb3d.analysis.morphology.disk_image import DiskImage, prepare_image
from zb3d.analysis.statistics.pixels import build_provenance
from zb3d.analysis.statistics.results import Record, ResultTable
from zb3d.exceptions import NoOverlapError
from zb3d.flags import Flag
from zb3d.geometry.polar import build_polar_grid, compute_fourier_modes
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike
lazy from zb3d.plotting import Canvas, plot_fourier_modes

__all__ = ["FourierModes", "measure_fourier_modes"]

#: The log-polar grid, with radii in disk radii.
_RADII, _AZIMUTH_COUNT = np.geomspace(0.05, 1.2, 80), 128
_LOG_STEP = math.log(_RADII[1] / _RADII[0])
#: The reported orders, and the higher orders whose amplitudes estimate their noise.
_ORDERS, _NOISE_ORDERS = np.arange(1, 7), np.arange(7, 13)
_POINTS = build_polar_grid(_RADII, _AZIMUTH_COUNT)
#: The matrix from an annulus to its complex amplitudes, as pairs of real columns.
_MODE_MATRIX = compute_fourier_modes(np.eye(_AZIMUTH_COUNT), _ORDERS).view(float)
#: An annulus with a lower fraction of valid samples has no modes.
_MIN_VALID_FRACTION = 0.6
#: Empirical; fractions of valid annuli below which there is "missing_data", and no pitch angle.
_MISSING_DATA_COVERAGE, _MIN_COVERAGE = 0.8, 0.5
#: The transform is averaged over these inner radii, in disk radii, so that none decides it.
_INNER_RADII = np.array([0.12, 0.17, 0.24, 0.34])
#: Empirical; the contrast saturates at this level, so that clumps do not dominate it.
_MAX_CONTRAST = 0.3
#: Empirical; this fraction of the flux at this disk radius is added to the contrast's
#: denominator, which limits the noise of faint annuli.
_SOFTENING, _SOFTENING_RADIUS = 0.1, 0.6
#: Empirical; the sigma in ln(radius) of the high-pass filter that removes bars and ovals.
_HIGH_PASS_SIGMA = 0.3
#: Empirical; the weight of each order's power. Lopsidedness contaminates m = 1.
_ORDER_WEIGHTS = np.array([0.3, 1, 1, 1, 1, 1])
#: The trial pitch angles in degrees, and the maximum radial frequency that the grid resolves.
_PITCH_ANGLES, _MAX_FREQUENCY = np.geomspace(4, 60, 70), 0.75 * math.pi / _LOG_STEP
#: Empirical; orders are compared within this sigma in ln(pitch angle), after a correction for the
#: high-pass filter's gain. The minimum gain limits the amplification of m = 1 noise.
_PITCH_BANDWIDTH, _MIN_GAIN = 0.2, 0.5
#: Empirical, from EFIGI; a spiral's minimum amplitude and winding confidence.
_MIN_AMPLITUDE, _MIN_WINDING_CONFIDENCE = 0.045, 0.35
#: Empirical; the minimum relative error of the pitch angle.
_MIN_RELATIVE_ERROR = 0.1


@dataclass(frozen=True)
class FourierModes(Record):
    """The result of `zb3d.measure_fourier_modes`. Unmeasurable values are NaN, 0 or empty."""

    #: The angle between the arms and a circle, in the plane of the disk; never negative.
    pitch_angle: u.Quantity
    pitch_angle_error: u.Quantity
    #: The order m, from 1 to 6, with the most spiral power.
    dominant_mode: int
    #: "S" if, with north up and east left, the arms wind clockwise outwards; else "Z".
    winding: str
    #: The power of one winding direction minus the other's, over their sum. Not a probability.
    winding_confidence: float
    #: The square root of the peak excess power of one winding direction; a relative flux.
    spiral_amplitude: float
    #: From "no_arms", "ambiguous_winding", "missing_data", the image's and the disk's.
    flags: tuple[str, ...]
    #: The flux over its annulus's median, minus 1, against ``table``'s radii (rows) and azimuth
    #: from 0 to 360 degrees (columns). It saturates at 0.3.
    log_polar: np.ndarray = field(repr=False)
    disk: Disk = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    #: The inputs of the tables, which are built on first use.
    _radii: u.Quantity = field(repr=False)
    _samples: list[np.ndarray] = field(repr=False)
    _flux_unit: u.UnitBase = field(repr=False)
    _power: np.ndarray = field(repr=False)

    @cached_property
    def table(self) -> QTable:
        """The ``mean`` flux and its Fourier modes at each deprojected ``radius``.

        ``amplitude``, which is relative to the mean, ``phase`` (the azimuth of a crest) and their
        errors have orders 1 to 6 along the second axis.
        """
        profiles = {"radius": self._radii, "mean": self._samples[0].mean(axis=1) * self._flux_unit}
        return ResultTable(profiles | _build_mode_columns(self._samples), meta=self.meta)

    @cached_property
    def spectrum(self) -> QTable:
        """At each trial ``pitch_angle``, the ``power_s`` and ``power_z`` of orders 1 to 6."""
        power_z, power_s = self._power.mean(axis=1)
        columns = {"pitch_angle": _PITCH_ANGLES * u.deg, "power_s": power_s, "power_z": power_z}
        return ResultTable(columns, meta=self.meta)

    def plot(self, ax: Canvas | None = None) -> Axes:
        """Plot the modes and the spiral transform; see `zb3d.plotting.plot_fourier_modes`.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            As for `zb3d.plotting.plot_fourier_modes`.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the amplitudes.
        """
        return plot_fourier_modes(self, ax=ax)


def measure_fourier_modes(image: Cutout | MapLike, disk: Disk | None = None) -> FourierModes:
    """Measure an image's Fourier modes m = 1 to 6 against radius, and its Fourier pitch angle.

    This needs no segmentation map. In each annulus of the deprojected image, the flux is
    ``mean * (1 + sum(amplitude * cos(m * (azimuth - phase))))``. The pitch angle comes from the
    two-dimensional Fourier transform in ln(radius) and azimuth (Davis et al. 2012), in which a
    logarithmic spiral has the radial frequency ``p = m / tan(pitch_angle)``.

    Parameters
    ----------
    image : `zb3d.Cutout`, `zb3d.SkyMap` or array
        The flux, on a linear scale. A continuum image or an array has its background subtracted
        and its foreground stars masked. Any other map, such as H-alpha, is used as it is.
    disk : `zb3d.Disk`, optional
        The geometry. By default it is measured from the image.

    Returns
    -------
    modes : `FourierModes`
        A disk without spiral structure has no pitch angle, and the flag "no_arms" or
        "ambiguous_winding". The errors include that of a measured disk.

    Notes
    -----
    A bar, an oval, a ring and noise have equal power in both winding directions, so the pitch
    angle is the centroid of the difference between the two. The power is summed over the orders,
    and averaged over four inner radii from 0.12 to 0.34 R90; the outer radius is 1.2 R90.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, n_arms=3, pitch_angle=20, winding="S", irregularity=0)
    >>> modes = zb3d.measure_fourier_modes(galaxy.cutout)
    >>> print(modes.dominant_mode, modes.winding, modes.pitch_angle.round(-1))
    3 S 20.0 deg
    """
    skymap, disk = prepare_image(image, disk)
    disk_image = DiskImage(skymap, disk)
    # The first entry is the measurement; the others propagate the error of the disk's shape.
    samples = [_sample_annuli(disk_image.with_disk(shape)) for shape in (disk, *disk.variants())]
    if np.isnan(samples[0]).all():
        raise NoOverlapError(f"{skymap.metadata.source or 'image'} has no annulus of {disk}")
    contrasts = [_compute_contrast(annuli) for annuli in samples]
    powers = [_compute_spiral_power(contrast) for contrast in contrasts]
    spiral = _fit_spiral(powers)
    coverage = np.isfinite(samples[0][_INNER_RADII[0] <= _RADII, 0]).mean()
    rejection = _find_rejection(spiral, coverage)
    flags: list[str] = [rejection] if rejection else []
    flags += [Flag.MISSING_DATA] if coverage < _MISSING_DATA_COVERAGE else []
    flags += [*skymap.metadata.flags, *(f"disk_{flag}" for flag in disk.flags)]
    if rejection:
        spiral = spiral._replace(pitch=math.nan, error=math.nan, order=0, winding="")
    return FourierModes(
        pitch_angle=spiral.pitch * u.deg,
        pitch_angle_error=spiral.error * u.deg,
        dominant_mode=spiral.order,
        winding=spiral.winding,
        winding_confidence=spiral.confidence,
        spiral_amplitude=spiral.amplitude,
        flags=tuple(dict.fromkeys(map(str, flags))),
        log_polar=contrasts[0],
        disk=disk,
        meta=build_provenance(skymap, None, disk),
        _radii=_RADII * disk_image.radius * disk.unit,
        _samples=samples,
        _flux_unit=skymap.unit or u.one,
        _power=powers[0],
    )


def _sample_annuli(image: DiskImage) -> np.ndarray:
    """Return the flux as (radius, azimuth), with gaps interpolated or the whole annulus NaN."""
    samples = image.sample_flux(_POINTS, image.radius)
    is_valid, indices = np.isfinite(samples), np.arange(_AZIMUTH_COUNT)
    fractions = np.count_nonzero(is_valid, axis=1) / _AZIMUTH_COUNT
    samples[fractions < _MIN_VALID_FRACTION] = np.nan
    for row in np.flatnonzero((fractions >= _MIN_VALID_FRACTION) & (fractions < 1)):
        # One periodic copy of a valid sample at each end spans a gap across 360 degrees.
        (valid,) = is_valid[row].nonzero()
        nodes = np.concatenate([valid[-1:] - _AZIMUTH_COUNT, valid, valid[:1] + _AZIMUTH_COUNT])
        samples[row] = np.interp(indices, nodes, samples[row].take(nodes, mode="wrap"))
    return samples


def _build_mode_columns(samples: list[np.ndarray]) -> dict[str, Any]:
    """Return the amplitudes and phases of the first samples, with errors from the others."""
    means = [annuli.mean(axis=1, keepdims=True) for annuli in samples]
    relative = [
        annuli / np.where(mean > 0, mean, np.nan)
        for annuli, mean in zip(samples, means, strict=True)
    ]
    modes, *variants = (compute_fourier_modes(annuli, _ORDERS) for annuli in relative)
    # The modulus of complex Gaussian noise has a median of sqrt(2 ln 2) standard deviations.
    moduli = np.abs(compute_fourier_modes(relative[0], _NOISE_ORDERS))
    noise = np.median(moduli, axis=1, keepdims=True) / math.sqrt(2 * math.log(2))
    # The two variants displace a mode in perpendicular directions, so each has half the variance.
    geometry_variance = sum(np.nan_to_num(np.abs(other - modes)) ** 2 / 2 for other in variants)
    error = np.sqrt(noise**2 + geometry_variance + np.zeros(modes.shape))
    return {
        "amplitude": np.abs(modes),
        "amplitude_error": error,
        "phase": np.degrees(np.angle(modes)) % 360 / _ORDERS * u.deg,
        "phase_error": np.degrees(np.arctan2(error, np.abs(modes))) / _ORDERS * u.deg,
    }


def _compute_contrast(samples: np.ndarray) -> np.ndarray:
    """Return the saturated relative deviation of each sample from its annulus's median."""
    medians = np.sort(samples)[:, _AZIMUTH_COUNT // 2]  # An annulus is all valid or all NaN.
    is_valid = np.isfinite(medians)
    if not is_valid.any():
        return samples
    reference = abs(np.interp(_SOFTENING_RADIUS, _RADII[is_valid], medians[is_valid]))
    # A map that is zero in most of its disk, such as a CO map, is softened by its mean.
    softening = _SOFTENING * (reference or np.nanmean(np.abs(samples)) or 1)
    contrast = (samples - medians[:, None]) / (medians[:, None].clip(0) + softening)
    return _MAX_CONTRAST * np.tanh(contrast / _MAX_CONTRAST, dtype=np.float32).astype(float)


@cache
def _build_spiral_transform() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the high-pass matrix, the windows, and the kernel as (order, radius, pitch angle)."""
    identity = np.eye(len(_RADII))
    high_pass = identity - smooth_gaussian(
        identity, (_HIGH_PASS_SIGMA / _LOG_STEP, 0), mode="nearest"
    )
    position = np.log(_RADII / _INNER_RADII[:, None]) / np.log(_RADII[-1] / _INNER_RADII[:, None])
    windows = np.sin(np.pi * position.clip(0, 1)).clip(0) ** 0.7
    windows /= windows.sum(axis=1, keepdims=True)
    frequencies = _ORDERS[:, None] / np.tan(np.radians(_PITCH_ANGLES))
    kernel = np.exp(-1j * frequencies[:, None] * np.log(_RADII)[:, None])
    kernel *= frequencies[:, None] < _MAX_FREQUENCY
    return high_pass, windows, kernel


def _compute_spiral_power(contrast: np.ndarray) -> np.ndarray:
    """Return the power as (winding, inner radius, pitch angle, order), for windings Z and S."""
    high_pass, windows, kernel = _build_spiral_transform()
    modes = (high_pass @ np.nan_to_num(contrast @ _MODE_MATRIX)).view(complex)
    windowed = modes.T[:, None] * windows
    transform = np.array([windowed @ kernel, windowed.conj() @ kernel])
    return np.moveaxis(np.abs(transform) ** 2, 1, -1)


class _Spiral(NamedTuple):
    """The fields of `FourierModes` that describe the spiral, with angles in degrees."""

    pitch: float
    error: float
    order: int
    winding: str
    confidence: float
    amplitude: float


def _compute_log_pitch(excess: np.ndarray) -> float:
    """Return the centroid in ln(pitch angle) of the squared positive excess power, or NaN."""
    weights = excess.clip(0) ** 2
    return float(weights @ np.log(_PITCH_ANGLES) / weights.sum()) if weights.any() else math.nan


def _find_dominant_order(excess: np.ndarray, log_pitch: float) -> int:
    """Return the order with the most excess power, of shape (pitch angle, order), at one pitch."""
    weights = np.exp(-0.5 * ((np.log(_PITCH_ANGLES) - log_pitch) / _PITCH_BANDWIDTH) ** 2)
    frequencies = _ORDERS / math.tan(math.radians(math.exp(log_pitch)))
    gain = 1 - np.exp(-0.5 * (_HIGH_PASS_SIGMA * frequencies) ** 2)
    return int(_ORDERS[np.argmax(weights @ excess / _ORDER_WEIGHTS / gain.clip(_MIN_GAIN) ** 2)])


def _fit_spiral(powers: list[np.ndarray]) -> _Spiral:
    """Measure the spiral in the first of ``powers``; the others are those of perturbed disks."""
    excesses = [(power[0] - power[1]) * _ORDER_WEIGHTS for power in powers]
    sign = 1 if excesses[0].sum() > 0 else -1
    excess, *variants = (sign * values for values in excesses)
    spectrum = excess.mean(axis=0).sum(axis=1)
    log_pitch = _compute_log_pitch(spectrum)
    by_radius = np.array([_compute_log_pitch(values.sum(axis=1)) for values in excess])
    by_disk = np.array([_compute_log_pitch(values.sum(axis=(0, 2))) for values in variants])
    variance = np.nansum((by_radius - log_pitch) ** 2) / (len(by_radius) - 1)
    variance += np.nansum((by_disk - log_pitch) ** 2) + _MIN_RELATIVE_ERROR**2
    return _Spiral(
        pitch=math.exp(log_pitch),
        error=math.exp(log_pitch) * math.sqrt(variance),
        order=_find_dominant_order(excess.mean(axis=0), log_pitch),
        winding="Z" if sign > 0 else "S",
        confidence=float(excess.sum() / ((powers[0] * _ORDER_WEIGHTS).sum() or 1)),
        amplitude=math.sqrt(max(spectrum.max(), 0)),
    )


def _find_rejection(spiral: _Spiral, coverage: float) -> Flag | None:
    """Return the reason that there is no pitch angle, or None if there is one."""
    if coverage < _MIN_COVERAGE:
        return Flag.MISSING_DATA
    if spiral.amplitude < _MIN_AMPLITUDE:
        return Flag.NO_ARMS
    return Flag.AMBIGUOUS_WINDING if spiral.confidence < _MIN_WINDING_CONFIDENCE else None
