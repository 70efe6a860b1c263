"""The kind of quantity in a map, and the typed fields of its ``meta``."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from astropy import units as u

from zb3d.flags import StringEnum

__all__ = [
    "ADDITIVE_KINDS",
    "LOGARITHMS",
    "HasMetadata",
    "MapKind",
    "MapMetadata",
    "MetaField",
    "infer_kind",
    "infer_ufunc_kind",
]


class MapKind(StringEnum):
    """The kind of quantity in a map, which determines how regions are averaged and compared."""

    FLUX = "flux"
    SURFACE_BRIGHTNESS = "surface_brightness"
    LOGARITHM = "logarithm"
    VELOCITY = "velocity"
    RATIO = "ratio"


#: These can be summed, and their regions are compared by ratio. Others are by difference.
ADDITIVE_KINDS = (MapKind.FLUX, MapKind.SURFACE_BRIGHTNESS)
LOGARITHMS = (np.log, np.log2, np.log10, np.log1p)


@lru_cache(maxsize=256)
def infer_kind(unit: u.UnitBase) -> MapKind:
    """Return the default kind of a map in ``unit``."""
    if isinstance(unit, u.FunctionUnitBase) or {u.mag, u.dex} & set(unit.bases):
        return MapKind.LOGARITHM
    if unit.is_equivalent(u.km / u.s):
        return MapKind.VELOCITY
    for base, power in zip(unit.bases, unit.powers, strict=True):
        is_per_area = (base**-power).is_equivalent(u.sr) or (base in (u.pc, u.kpc) and power == -2)
        if is_per_area or (base == u.beam and power == -1) or base.is_equivalent(u.K):
            return MapKind.SURFACE_BRIGHTNESS
    # Equivalent widths, angles and ages are independent of the flux.
    return MapKind.RATIO if unit.is_equivalent((u.AA, u.deg, u.yr)) else MapKind.FLUX


def infer_ufunc_kind(ufunc: np.ufunc, kinds: Sequence[MapKind | None], unit: u.UnitBase) -> MapKind:
    """Return the kind of a ufunc's result in ``unit``. A constant operand has kind None."""
    map_kinds = [kind for kind in kinds if kind]
    if ufunc in LOGARITHMS:
        return MapKind.LOGARITHM
    if ufunc in (np.exp, np.exp2) or (ufunc in (np.power, np.float_power) and kinds[1]):
        return MapKind.FLUX if map_kinds[-1] == MapKind.LOGARITHM else MapKind.RATIO
    if ufunc is np.divide and (kinds[1] in ADDITIVE_KINDS or kinds[0] == kinds[1]):
        return MapKind.RATIO
    if ufunc in (np.multiply, np.divide) and set(map_kinds) & set(ADDITIVE_KINDS):
        return infer_kind(unit) if infer_kind(unit) in ADDITIVE_KINDS else MapKind.FLUX
    return map_kinds[0]


class MetaField[T]:
    """A read-only attribute that is the entry ``key`` of its owner's ``_meta``, or ``default``."""

    def __init__(
        self, key: str, default: Any = None, convert: Callable[[Any], T] | None = None
    ) -> None:
        self._key, self._default, self._convert = key, default, convert

    def __get__(self, owner: Any, owner_type: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner._meta.get(self._key, self._default)
        return value if self._convert is None else self._convert(value)


class MapMetadata:
    """The typed fields of a map's ``meta``. Only this class knows the keys that files store."""

    __slots__ = ("_meta",)

    source = MetaField[str | None]("source")
    survey = MetaField[str | None]("survey")
    #: The identifier of a SAMI observation, such as "209807_A".
    observation = MetaField[str | None]("observation")
    flags = MetaField[tuple[str, ...]]("flags", (), tuple)
    is_simulated = MetaField[bool]("simulated", False, bool)
    #: Whether this is a broad-band image of stellar continuum, or is derived from such images.
    is_continuum = MetaField[bool]("starlight", False, bool)
    #: The survey's median PSF FWHM in arcsec.
    median_psf_fwhm = MetaField[float | None]("usual_seeing")
    psf_origin = MetaField[str]("seeing_from", "header")
    #: The AB magnitude of a pixel value of 1.
    zero_point = MetaField[float | None]("zero_point")
    #: The Galactic E(B-V) that the values are already corrected for.
    ebv = MetaField[float | None]("ebv")
    #: The band's Galactic extinction in magnitudes per unit of E(B-V).
    extinction_coefficient = MetaField[float | None]("extinction")
    #: "optical" or "radio" for velocities that include the systemic one, and otherwise "rest".
    velocity_convention = MetaField[str]("velocity_convention", "rest")
    #: Whether a map in units of speed has no rotation to subtract: a dispersion or a residual.
    is_rotation_free = MetaField[bool]("rotation_free", False, bool)

    def __init__(self, meta: Mapping[str, Any]) -> None:
        self._meta = meta

    @property
    def needs_preprocessing(self) -> bool:
        """Whether preprocessing is enabled, and has not yet been applied."""
        return bool(self._meta.get("clean", True)) and "cleaning" not in self._meta


class HasMetadata:
    """A mixin for classes that have a ``meta`` dictionary."""

    @property
    def metadata(self) -> MapMetadata:
        """The typed fields of ``meta``."""
        return MapMetadata(self.meta)  # type: ignore[attr-defined]
