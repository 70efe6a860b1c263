"""A galaxy's preprocessed image, sampled in the plane of its disk."""

import math
from typing import Self

import numpy as np

from zb3d.analysis.morphology.disk_plane import PlaneProjection
from zb3d.analysis.statistics.pixels import convert_to_skymap
from zb3d.kernels.box_average import average_valid_pixels
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike, SkyMap

__all__ = ["DiskImage", "get_psf_fwhm", "prepare_image"]

#: The image is averaged over a box of this fraction of the disk's radius, which is the spacing of
#: the polar grids at half of that radius. Point samples of finer pixels would waste their signal.
_BOX_FRACTION = 1 / 40
#: The radius of the region that is averaged, in disk radii. No analysis samples beyond it.
_MAX_RADIUS = 2.5
#: The PSF FWHM in pixels of an image that gives no other estimate; typical of imaging surveys.
_DEFAULT_PSF_FWHM = 3


def prepare_image(image: Cutout | MapLike, disk: Disk | None) -> tuple[SkyMap, Disk]:
    """Return the preprocessed image, and ``disk`` or else the disk measured in the image."""
    if disk is None:
        disk = Disk.measure(image)
    elif not isinstance(disk, Disk):
        raise TypeError(f"disk must be a zb3d.Disk, got {type(disk).__name__}")
    if isinstance(image, Cutout):
        image = image.luminance()
    elif isinstance(image, np.ndarray):
        image = SkyMap(image, meta={"starlight": True})
    return convert_to_skymap(image, disk), disk


def get_psf_fwhm(image: SkyMap, disk: Disk) -> float:
    """Return the FWHM in the disk's unit: supplied, measured, the survey's median, or 3 pixels."""
    measured = image.meta.get("cleaning", {}).get(image.name, {}).get("seeing", 0)
    if not image.grid.has_wcs:
        return measured if measured > 0 else _DEFAULT_PSF_FWHM
    if image.psf is not None:
        fwhm = float(image.psf.value)
    elif measured > 0:
        fwhm = measured
    else:
        fwhm = image.metadata.median_psf_fwhm or _DEFAULT_PSF_FWHM * image.grid.scale
    return fwhm if disk.on_sky else fwhm / image.grid.scale


class DiskImage:
    """An image that is smoothed to the resolution of polar grids. Lengths are in `Disk.unit`."""

    def __init__(self, image: SkyMap, disk: Disk) -> None:
        self.image, self.disk, self.psf_fwhm = image, disk, get_psf_fwhm(image, disk)
        self.pixel_scale = image.grid.scale if disk.on_sky else 1.0
        #: `Disk.edge`, which is measured if the disk has no radii.
        self.radius = disk.edge if math.isfinite(disk.edge) else self._measure_radius()
        rows, columns = window = disk.window(image.grid, _MAX_RADIUS * self.radius)[0]
        self._origin = complex(columns.start, rows.start)
        self._projection = self._build_projection()
        self._flux = image.filled()[window]
        if half_width := int(_BOX_FRACTION * self.radius / self.pixel_scale / 2):
            self._flux = average_valid_pixels(self._flux, half_width)

    def _build_projection(self) -> PlaneProjection:
        return PlaneProjection(self.image.grid, self.disk, _MAX_RADIUS * self.radius, self._origin)

    def _measure_radius(self) -> float:
        image, disk = self.image, self.disk
        measured = Disk.measure(
            image,
            center=disk.center_on(image.grid),
            axis_ratio=disk.axis_ratio,
            position_angle=disk.position_angle,
        )
        return measured.edge / image.grid.scale * self.pixel_scale

    def with_disk(self, disk: Disk) -> Self:
        """Return the same pixels, deprojected with another disk of the same center."""
        result = object.__new__(type(self))
        vars(result).update(vars(self), disk=disk)
        result._projection = result._build_projection()
        return result

    def sample_flux(self, points: np.ndarray, scale: float) -> np.ndarray:
        """Return the flux at ``scale * points``, given as major + i minor; NaN if it is missing."""
        if not self._flux.size:
            return np.full(points.shape, np.nan)
        return self._projection.sample_image(self._flux, points, scale)
