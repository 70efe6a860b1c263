"""The network's input image, and the conversion of its output to a segmentation map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zb3d.geometry.grid import Grid
from zb3d.geometry.resampling import resample_images
from zb3d.imaging.rgb import Pair, extract_square, stretch_disk
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["MAP_SIZE", "Frame", "NetworkInput"]

#: The side of a predicted map in pixels, as in the ZooBot:3D release.
MAP_SIZE = 224


@dataclass
class NetworkInput:
    """The subset of a `Frame` that inference needs, small enough to send between processes."""

    #: The input image, as uint8 RGB with row 0 at the bottom.
    pixels: np.ndarray
    #: The output map's grid, RGB image, missing-data mask and provenance.
    grid: Grid
    image: np.ndarray
    missing: np.ndarray | None
    meta: dict[str, Any]
    #: The input's center and sides in pixels of ``grid``; None if it spans the whole grid.
    footprint: tuple[Pair, Pair] | None

    @property
    def jacobian(self) -> np.ndarray:
        """The matrix from offsets in ``pixels`` to (east, north) offsets in the grid's unit."""
        sides = (MAP_SIZE, MAP_SIZE) if self.footprint is None else self.footprint[1]
        return self.grid.jacobian * np.divide(sides, len(self.pixels))

    def build_segmentation_map(
        self, votes: dict[str, np.ndarray], meta: dict[str, Any]
    ) -> SegmentationMap:
        """Return the network's uint8 output planes as a segmentation map on ``grid``."""
        layers = list(votes.values())
        if self.footprint is not None:
            center, sides = self.footprint
            target = Grid.north_up(0, 0, 1, self.grid.shape)
            source = target.build_local_grid(center, np.divide(sides, MAP_SIZE), layers[0].shape)
            resampled = resample_images(layers, source, target)
            layers = [(np.nan_to_num(layer) + 0.5).astype(np.uint8) for layer in resampled]
        if self.missing is not None:
            layers = [np.ma.array(layer, mask=self.missing) for layer in layers]
        planes = dict(zip(votes, layers, strict=True))
        return SegmentationMap(**planes, wcs=self.grid, image=self.image, meta=self.meta | meta)


@dataclass
class Frame:
    """The square of an RGB image that a predicted map spans."""

    #: uint8 RGB with row 0 at the bottom. It may be zero outside the square.
    image: np.ndarray
    grid: Grid
    #: The square's center, and its width and height, in pixels of ``image``.
    center: Pair
    sides: Pair
    #: The width of the network input, relative to that of the square.
    input_scale: float
    meta: dict[str, Any]
    #: Whether the map is resampled to ``grid``, because no WCS could relate it to the image.
    keeps_grid: bool
    #: 255 at pixels of the galaxy that have no data.
    missing: np.ndarray | None = None
    #: If set, the network receives this result of `normalize_flux` in place of ``image``.
    flux: np.ndarray | None = None
    #: Whether ``image`` has colors, which the network's input then lacks.
    is_color: bool = False

    def extract_image(self, size: int) -> np.ndarray:
        """Return the square as uint8 RGB, with ``size`` pixels per side."""
        return extract_square(self.image, self.center, self.sides, size)

    def build_grid(self, size: int) -> Grid:
        """Return the square's grid, with ``size`` pixels per side."""
        return self.grid.build_local_grid(self.center, np.divide(self.sides, size), (size, size))

    def build_network_input(self, size: int) -> NetworkInput:
        """Return the input for a network that takes ``size`` pixels per side."""
        sides = self.input_scale * self.sides[0], self.input_scale * self.sides[1]
        if self.flux is None:
            pixels = extract_square(self.image, self.center, sides, size)
        else:
            # Resampling precedes the stretch, which therefore does not depend on the pixel size.
            pixels = stretch_disk(extract_square(self.flux, self.center, sides, size, 0))
        if self.keeps_grid:
            missing = None if self.missing is None else self.missing > 0
            footprint = self.center, sides
            return NetworkInput(pixels, self.grid, self.image, missing, self.meta, footprint)
        grid, missing, spans_map = self.build_grid(MAP_SIZE), None, self.input_scale == 1
        if self.missing is not None:
            missing = extract_square(self.missing, self.center, self.sides, MAP_SIZE, 0) > 127
        shows_input = spans_map and size == MAP_SIZE and (self.flux is None or not self.is_color)
        image = pixels if shows_input else self.extract_image(MAP_SIZE)
        footprint = grid.center_pixel, (self.input_scale * MAP_SIZE,) * 2
        return NetworkInput(
            pixels, grid, image, missing, self.meta, None if spans_map else footprint
        )
