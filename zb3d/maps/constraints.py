"""The values that a user fixes in the preprocessing of a cutout."""

from dataclasses import dataclass

import numpy as np

from zb3d.geometry.polar import Point
from zb3d.imaging.preprocessing import PreprocessingOptions

__all__ = ["PreprocessingConstraints"]


@dataclass(frozen=True, eq=False)
class PreprocessingConstraints:
    """Values in the cutout's pixels that replace measured ones. It is false if there are none."""

    center: Point | None = None
    #: The disk's shape, as in `zb3d.geometry.polar`.
    elongation: complex | None = None
    #: True at the pixels that belong to the galaxy, and so are never contaminants.
    restored: np.ndarray | None = None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def build_options(self, reference_band: str) -> PreprocessingOptions:
        """Return the options of a preprocessing that starts at ``center``, if that is fixed."""
        return PreprocessingOptions(
            reference_band, self.center is not None, self.elongation, restored=self.restored
        )
