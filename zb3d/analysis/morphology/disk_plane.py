"""Fast sampling of an image on fixed grids in the plane of a disk."""

import numpy as np

from zb3d.geometry.grid import Grid
from zb3d.kernels.affine_points import transform_points
from zb3d.kernels.polar import interpolate_image
from zb3d.maps.disk import Disk

__all__ = ["PlaneProjection", "compute_pixel_radii", "list_variant_transforms"]

#: The (major, minor, 1) points at which a projection is tested, in units of its maximum radius.
_PROBES = np.array([(major, minor, 1) for major in (-1, 0, 1) for minor in (-1, 0, 1)], float).T
_PSEUDOINVERSE = np.linalg.pinv(_PROBES)
#: A projection is treated as affine if that moves no probe by more than this, in pixels.
_AFFINE_TOLERANCE = 1e-3


class PlaneProjection:
    """The transformation from a disk's plane, within ``max_radius``, to a grid's pixels.

    ``origin`` is the x + iy on the grid of the first pixel of the images that are sampled.
    """

    def __init__(self, grid: Grid, disk: Disk, max_radius: float, origin: complex = 0) -> None:
        self._grid, self._disk, self._origin = grid, disk, origin
        probes = np.array(disk.to_pixels(grid, max_radius * _PROBES[0], max_radius * _PROBES[1]))
        matrix = probes @ _PSEUDOINVERSE
        self._is_affine = np.abs(matrix @ _PROBES - probes).max() < _AFFINE_TOLERANCE
        matrix[:, :2] /= max_radius
        matrix[:, 2] -= origin.real, origin.imag
        self._matrix = matrix

    def sample_image(self, image: np.ndarray, points: np.ndarray, scale: float) -> np.ndarray:
        """Interpolate at ``scale * points``, given as major + i minor; NaN outside the image."""
        if self._is_affine:
            positions = transform_points(points, self._matrix, scale)
        else:
            x, y = self._disk.to_pixels(self._grid, scale * points.real, scale * points.imag)
            positions = x + 1j * y - self._origin
        return interpolate_image(image, positions, dtype=float)


def compute_pixel_radii(mask: np.ndarray, grid: Grid, disk: Disk) -> np.ndarray:
    """Return the deprojected radius of each true pixel of ``mask``."""
    indices = np.flatnonzero(mask)
    rows = indices // mask.shape[1]
    major, minor = disk.from_pixels(grid, indices - rows * mask.shape[1], rows)
    return np.sqrt(major**2 + minor**2)


def list_variant_transforms(disk: Disk) -> list[np.ndarray]:
    """Return the 2 x 2 matrices from the disk's plane to that of each of `Disk.variants`."""
    # The deprojection's rows are orthogonal, with lengths of 1 and 1 / axis_ratio.
    inverse = disk._deprojection.T * (1, disk.axis_ratio**2)
    return [variant._deprojection @ inverse for variant in disk.variants()]
