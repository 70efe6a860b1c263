"""A fast alignment test for the common case: an RGB image rendered from the same cutout.

It can only confirm alignment. Other cases need the full comparison, which is five times slower.
"""

from functools import lru_cache

import numpy as np

from zb3d.imaging.registration import find_parabola_vertex
from zb3d.imaging.rgb import R_SOFTENING
from zb3d.kernels.polar import interpolate_image
from zb3d.kernels.registration import correlate_trials
from zb3d.maps.cutout import Cutout
from zb3d.segmentation.flips import Flip, flip_array
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["screen_alignment"]

#: The number of sample points along each axis.
_SAMPLE_COUNT = 32
#: Empirical; the correlation required of the unflipped image, and the largest ratio of its
#: residual (1 - correlation) to that of any flip.
_MIN_CORRELATION, _MAX_RESIDUAL_RATIO = 0.97, 0.5
#: The trial shift, in tolerances. If no trial fits better, the true shift is under half of this
#: on each axis, and thus within the tolerance.
_STEP_PER_TOLERANCE = 1.4


@lru_cache(maxsize=32)
def _build_sample_points(side: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Return central points as rows of (x, y, 1), and as (x, y) for each flip and four shifts."""
    half = np.linspace(side / 4, side / 2 - side / 4 / _SAMPLE_COUNT, _SAMPLE_COUNT // 2, dtype=int)
    points = np.stack(np.meshgrid(*[np.concatenate([half, side - 1 - half[::-1]])] * 2), axis=-1)
    trials = [flip_array(points, flip) for flip in Flip]
    trials += [points + shift for shift in step * np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])]
    homogeneous = np.insert(points.reshape(-1, 2).astype(float), 2, 1, axis=1)
    return homogeneous, np.array(trials, np.int32).reshape(len(trials), -1, 2)


def screen_alignment(
    segmentation: SegmentationMap, cutout: Cutout, tolerance: float
) -> tuple[float, np.ndarray] | None:
    """Return the correlation and shift in arcsec, if the shift is clearly within ``tolerance``."""
    grid, image = segmentation.grid, segmentation.image
    side, affine = grid.shape[0], grid.affine_to(cutout.grid)
    step = int(_STEP_PER_TOLERANCE * tolerance / grid.scale)
    if affine is None or image is None or not cutout.in_zoo_colors or grid.shape[1] != side:
        return None
    if not (side >= 2 * _SAMPLE_COUNT and 1 <= step < side / 8):
        return None
    (points, trials), band = _build_sample_points(side, step), cutout.band_set["r"]
    # Nearest pixels would bias the shift for commensurate grids, whose points fall on pixel edges.
    positions = (points @ affine.T).view(complex)[:, 0]
    flux = interpolate_image(band._view_filled(), positions, fill_value=np.inf)
    if np.isinf(flux).any():
        return None
    flux[np.isnan(flux)] = 0
    correlations = correlate_trials(np.arcsinh(flux / R_SOFTENING), image[..., 1], trials)
    residual, *flipped, left, right, down, up = (1 - value for value in correlations)
    max_residual = min(_MAX_RESIDUAL_RATIO * min(flipped), left, right, down, up)
    if not (1 - residual > _MIN_CORRELATION and residual < max_residual):
        return None
    vertex = [find_parabola_vertex(right, residual, left), find_parabola_vertex(up, residual, down)]
    return 1 - residual, grid.jacobian @ np.multiply(vertex, step)
