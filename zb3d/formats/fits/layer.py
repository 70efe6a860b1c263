"""The format-independent values that readers return."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zb3d.formats.fits.extensions import Role
from zb3d.formats.fits.file import HDU


@dataclass
class Layer:
    """A measured image or cube. The fields correspond to those of `zb3d.SkyMap`."""

    data: np.ndarray
    #: A WCS, or a header that defines one.
    wcs: Any = None
    unit: Any = None
    error: np.ndarray | None = None
    mask: np.ndarray | None = None
    bins: np.ndarray | None = None
    #: The PSF FWHM, in `psf_unit`.
    psf: float | None = None
    correlation: float = 0.0
    meta: dict[str, Any] = field(default_factory=dict)
    #: If None, it is inferred from the unit.
    kind: str | None = None
    weights: Layer | None = None
    sum_scale: float = 1.0
    #: The flux operands of a derived map, and the expression that combines them.
    parts: tuple[Layer, ...] = ()
    expression: list | None = None
    sky_error: float = 0.0
    #: Whether `psf` is a radio beam, which also correlates the noise.
    has_beam: bool = False
    psf_unit: str = "arcsec"
    #: The pixel scale in arcsec to which the values refer, if it differs from that of the grid.
    native_scale: float | None = None
    #: Whether `data` is read-only native float32, and `mask` is true wherever it is not finite.
    is_decoded: bool = False
    #: The header of the mask HDU, which may define its bits.
    mask_header: Any = None
    #: The file's auxiliary HDUs that describe this image, by role.
    auxiliaries: Mapping[Role, HDU] = frozendict()

    def replace(self, **changes: Any) -> Layer:
        """Return a copy with some fields changed, several times faster than `dataclasses` does."""
        layer = object.__new__(Layer)
        layer.__dict__ = vars(self) | changes
        return layer


@dataclass
class LayerSet:
    """A galaxy's IFU maps, which are read on demand."""

    #: The function that reads each map. Its argument is ``corrected``.
    loaders: dict[str, Callable[[bool], Layer]]
    #: Alternative names for keys of `loaders`.
    aliases: Mapping[str, str]
    #: The disk's catalog values, with the keys that `zb3d.Disk.from_catalog` accepts.
    geometry: dict[str, Any] | None
    meta: dict[str, Any]


def normalize_name(name: str) -> str:
    """Remove case and punctuation, so that ``Ha-6564`` and ``ha_6564`` compare equal."""
    return re.sub(r"[^a-z0-9+]", "", name.lower())


def convert_ivar_to_error(ivar: np.ndarray) -> np.ndarray:
    """Return the standard deviation, which is infinite where ``ivar`` is not positive."""
    return np.power(ivar, -0.5, where=ivar > 0, out=np.full(ivar.shape, np.inf, np.float32))
