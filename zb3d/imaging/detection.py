"""Detection, measurement and masking of the compact sources on and around a galaxy."""

from typing import NamedTuple

import numpy as np

from zb3d.imaging.disk_model import DiskModel
from zb3d.imaging.stamp import Stamp
from zb3d.kernels.peaks import draw_source_mask, find_local_maxima, measure_peaks

__all__ = ["Sources", "build_source_mask", "detect_sources"]

#: A peak must exceed this many sigma plus this fraction of the model, which rejects weak arms.
_PEAK_SNR, _PEAK_MODEL_FRACTION = 5, 0.25
#: A source's min S/N above its local background.
_MIN_HEIGHT_SNR = 4
#: A peak within this many of its HWHM, or this many pixels, of the center is the nucleus.
_NUCLEUS_HWHM, _NUCLEUS_RADIUS = 2, 4
#: The radii of a source's profile, in pixels. Two steps approximately double the radius.
_PROFILE_RADII = np.concatenate([[0], 1.38 ** np.arange(17)])
#: A source's flux is negligible below this fraction of the model plus this multiple of
#: `DiskModel.residual_noise`, which unlike a pixel's noise changes little with resampling.
_NEGLIGIBLE_MODEL_FRACTION, _NEGLIGIBLE_SIGMA = 0.03, 0.5
#: Empirical; a round source drops by this fraction of its height at 2 HWHM.
_MIN_ROUND_DROP = 0.6
#: For a Moffat profile: flux / (height * HWHM**2), and radius / HWHM = scale * contrast**exponent.
_FLUX_FACTOR, _WING_SCALE, _WING_EXPONENT = 5.6, 1.7, 0.21
#: Empirical; the fields are those of `zb3d.kernels.peaks.ProfileParameters`.
_PROFILE_PARAMETERS = frozendict(
    profile_quantile=0.45,  # just below the median, to reject neighbors
    max_edge_level=0.7,
    min_edge_index=3,
    background_radius=2.7,  # small, to exclude the arm under a clump
    drop_quantile=0.9,
)
#: The fewest radii that a profile requires.
_MIN_RADIUS_COUNT = int(_PROFILE_PARAMETERS["min_edge_index"]) + 3
#: Empirical; the fields are those of `zb3d.kernels.peaks.MaskParameters`.
_MASK_PARAMETERS = frozendict(
    negligible_fraction=_NEGLIGIBLE_MODEL_FRACTION,
    wing_scale=_WING_SCALE,
    wing_exponent=_WING_EXPONENT,
    max_circular_radius=8,
    full_contrast=20,
)


class Sources(NamedTuple):
    """Peaks in the residual of a `DiskModel`, brightest first. Lengths are in pixels."""

    #: x + iy.
    position: np.ndarray
    #: The smoothed peak above the local background, and its half width at half maximum.
    height: np.ndarray
    hwhm: np.ndarray
    flux: np.ndarray
    #: The radius beyond which the source's flux is negligible.
    mask_radius: np.ndarray
    #: Whether the flux declines in every direction, unlike that of an arm segment.
    is_round: np.ndarray

    def select_rows(self, selection: np.ndarray) -> Sources:
        """Return the sources for which ``selection`` is true."""
        indices = selection.nonzero()[0]
        return Sources._make([column.take(indices) for column in self])


def detect_sources(stamp: Stamp, model: DiskModel) -> Sources:
    """Detect and measure the peaks in the residual of ``model``, except the nucleus."""
    residual, noise = model.residual, model.residual_noise
    indices = find_local_maxima(residual, model.flux, _PEAK_SNR * noise, _PEAK_MODEL_FRACTION)
    indices = indices[np.argsort(-residual.take(indices))]
    disk_flux = np.maximum(model.flux.take(indices), 0)
    negligible_flux = _NEGLIGIBLE_SIGMA * noise + _NEGLIGIBLE_MODEL_FRACTION * disk_flux
    radius_count = max(int(_PROFILE_RADII.searchsorted(max(residual.shape) / 2)), _MIN_RADIUS_COUNT)
    x, y, height, hwhm, edge_radius, drop = measure_peaks(
        residual, indices, negligible_flux, _PROFILE_RADII[:radius_count], _PROFILE_PARAMETERS
    )
    wing_radius = _WING_SCALE * hwhm * np.maximum(height / negligible_flux, 1) ** _WING_EXPONENT
    sources = Sources(
        position=x + 1j * y,
        height=height,
        hwhm=hwhm,
        flux=_FLUX_FACTOR * height * hwhm**2,
        mask_radius=np.minimum(edge_radius, wing_radius),
        is_round=drop > _MIN_ROUND_DROP * height,
    )
    nucleus_radius = np.maximum(_NUCLEUS_HWHM * hwhm, _NUCLEUS_RADIUS)
    is_off_center = np.abs(sources.position - stamp.center) > nucleus_radius
    return sources.select_rows(is_off_center & (height > _MIN_HEIGHT_SNR * noise))


def build_source_mask(sources: Sources, model: DiskModel) -> np.ndarray:
    """Return the pixels where ``sources`` are not negligible relative to the galaxy and noise."""
    x, y = sources.position.real, sources.position.imag
    table = np.array([x, y, sources.height, sources.hwhm, sources.mask_radius])
    parameters = _MASK_PARAMETERS | {"negligible_level": _NEGLIGIBLE_SIGMA * model.residual_noise}
    return draw_source_mask(model.flux, table, parameters)
