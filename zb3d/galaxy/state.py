"""The frozen value that every measurement of one galaxy is a function of."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zb3d.analysis.validation.alignment import Alignment
from zb3d.formats.tables.overrides import Overrides
from zb3d.maps.band_names import split_color
from zb3d.maps.cube import Cube
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.rgb_image import RGBImage

__all__ = ["GalaxyState"]


@dataclass(frozen=True, eq=False, kw_only=True)
class GalaxyState:
    """A galaxy's aligned data, geometry and masks. `zb3d.Galaxy` documents the shared fields."""

    id: str
    segmentation: SegmentationMap
    cutout: Cutout | None
    rgb_image: RGBImage | None
    ifu: IFUMaps | None
    cube: Cube | None
    maps: Mapping[str, SkyMap]
    alignment: Mapping[str, Alignment]
    disk: Disk
    #: ``disk`` before a velocity field oriented it; the prior of every rotation fit.
    photometric_disk: Disk
    masks: Masks
    #: True on foreground stars and neighbours, on the cutout's grid; None without a cutout.
    contaminant_mask: np.ndarray | None
    #: ``segmentation`` with the contaminants excluded too. Masks are thresholded from it.
    masked_segmentation: SegmentationMap
    #: The minimum peak probability of a detected feature.
    min_peak: float
    overrides: Overrides = field(default_factory=Overrides)
    #: The flags of the velocity fields that were fitted to orient ``disk``.
    kinematic_flags: tuple[str, ...] = ()
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the cached result of ``compute``, which must depend only on the fields."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def split_color(self, color: str) -> tuple[str, str]:
        """Return the two bands that a colour names, preferring those that the cutout has."""
        return split_color(color, self.cutout or ())

    def threshold(self, *args: Any, **options: Any) -> Masks:
        """Return masks at another threshold; see `zb3d.Galaxy.threshold`."""
        options.setdefault("min_peak", self.min_peak)
        return self.masked_segmentation.threshold(*args, **options).with_disk(self.disk)
