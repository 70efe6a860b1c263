"""A JPEG or PNG image of a galaxy, which has a display stretch and no calibrated fluxes."""

from dataclasses import dataclass, replace

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.exceptions import AlignmentError, NoWCSError
from zb3d.formats.files import FileLike, get_source_name, read_bytes
from zb3d.formats.picture import decode_rgb
from zb3d.geometry.grid import Grid
from zb3d.geometry.quantities import to_value
from zb3d.geometry.resampling import resample_images
from zb3d.imaging.rgb import approximate_flux
from zb3d.maps.inputs import make_read_only
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["RGBImage"]

#: A map's stored image must have this correlation with the image that it was predicted from.
#: Resampling alone gives over 0.99; a different centered galaxy gives up to about 0.92.
MIN_CORRELATION = 0.97


@dataclass(frozen=True, eq=False)
class RGBImage:
    """An 8-bit image with the galaxy at its center, north up and east left."""

    #: uint8 with shape (row, column, 3); row 0 is the bottom.
    pixels: np.ndarray
    grid: Grid
    source: str

    @classmethod
    def read(
        cls, source: FileLike, center: SkyCoord | None = None, pixel_scale: u.Quantity | None = None
    ) -> RGBImage:
        """Read a JPEG or PNG file. It has a WCS if ``center`` and ``pixel_scale`` are supplied."""
        name = get_source_name(source)
        pixels = make_read_only(decode_rgb(read_bytes(source), name))
        shape = pixels.shape[0], pixels.shape[1]
        if center is None and pixel_scale is None:
            return cls(pixels, Grid(shape), name)
        if center is None or pixel_scale is None:
            raise ValueError(
                f"{name}: a JPEG or PNG image needs both a position (--center, or ra and dec in "
                "the catalogue) and a pixel scale (--pixel-scale), or neither"
            )
        if not 0 < (scale := to_value(pixel_scale, u.arcsec, "pixel_scale")) < np.inf:
            raise ValueError(f"{name}: pixel_scale must be positive and finite, got {pixel_scale}")
        position = center.icrs
        return cls(pixels, Grid.north_up(position.ra.deg, position.dec.deg, scale, shape), name)

    @property
    def flux(self) -> SkyMap:
        """A map that is approximately proportional to flux, for measuring the disk's geometry."""
        values = approximate_flux(self.pixels)
        return SkyMap(values, self.grid, meta={"source": self.source, "starlight": True})

    def adopt_segmentation(self, segmentation: SegmentationMap) -> SegmentationMap:
        """Return a segmentation map of this galaxy on this image's pixels, with this image."""
        names = f"{segmentation.metadata.source or 'the map'} and {self.source}"
        if segmentation.grid.has_wcs and not self.grid.has_wcs:
            raise NoWCSError(f"{names}: the map has a WCS, so the image needs a pixel_scale")
        source_grid, target_grid = segmentation.grid, self.grid
        if not source_grid.has_wcs:
            source_grid, target_grid = self._build_nominal_grids(segmentation, names)
        native = segmentation.planes
        resampled = resample_images(list(native.values()), source_grid, target_grid)
        planes = dict(zip(native, resampled, strict=True))
        meta = segmentation.meta | {"input_pixels_across": self.grid.shape[1]}
        if (structure := segmentation.metadata.structure) and not segmentation.grid.has_wcs:
            scale = source_grid.scale * self.grid.scale  # The unit was the map's pixel.
            radius, error = scale * structure.bar_radius, scale * structure.bar_radius_error
            meta["structure"] = replace(
                structure, bar_radius=radius, bar_radius_error=error
            ).to_dict()
        adopted = SegmentationMap(**planes, wcs=self.grid, image=self.pixels, meta=meta)
        adopted._exclusions = segmentation._exclusions
        return adopted

    def _build_nominal_grids(self, segmentation: SegmentationMap, names: str) -> tuple[Grid, Grid]:
        """Return grids that relate a map without a WCS to the image it was predicted from."""
        width = segmentation.metadata.input_width
        if width is None and segmentation.shape != self.grid.shape:
            raise NoWCSError(
                f"{names} have no WCS and different shapes, {segmentation.shape} and "
                f"{self.grid.shape}"
            )
        scale = 1 if width is None else width / segmentation.shape[1]
        source_grid = Grid.north_up(0, 0, scale, segmentation.grid.shape)
        target_grid = Grid.north_up(0, 0, 1, self.grid.shape)
        if segmentation.image is not None:
            expected = resample_images([self.pixels[..., 1]], target_grid, source_grid)[0]
            valid = np.isfinite(expected)
            pair = np.array([expected[valid], segmentation.image[..., 1][valid]])
            if np.ptp(pair, axis=1).all() and (value := np.corrcoef(pair)[0, 1]) < MIN_CORRELATION:
                raise AlignmentError(
                    f"{names}: the map was not predicted from this image (correlation {value:.2f})"
                )
        return source_grid, target_grid
