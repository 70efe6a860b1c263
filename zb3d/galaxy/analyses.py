"""The analysis functions with their arguments taken from a `GalaxyState`; see `zb3d.Galaxy`."""

from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.arm_profile import arm_profile
from zb3d.analysis.comparison.colors import N_BINS, RADIUS_RANGE
from zb3d.analysis.comparison.contrast import Contrast, arm_contrast
from zb3d.analysis.comparison.fractions import measure_flux_fractions
from zb3d.analysis.comparison.offset import arm_offset
from zb3d.analysis.comparison.profiles import radial_profile, region_statistics
from zb3d.analysis.kinematics.subtraction import TracerLike
from zb3d.analysis.morphology.arms.measurement import Arms, measure_arms
from zb3d.analysis.morphology.bar.measurement import Bar, measure_bar
from zb3d.analysis.morphology.rings import measure_rings
from zb3d.analysis.spectroscopy.spectra import region_spectra
from zb3d.analysis.spectroscopy.star_formation import measure_sfr
from zb3d.exceptions import MeasurementError
from zb3d.galaxy.kinematics import get_tracer, list_velocity_names
from zb3d.galaxy.quantities import QuantityView, get_quantity
from zb3d.galaxy.state import GalaxyState
from zb3d.geometry.grid import Grid
from zb3d.maps.disk import Disk
from zb3d.maps.metadata import MapKind
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.masks import Masks
from zb3d.segmentation.threshold import MIN_PEAK


def get_arms(state: GalaxyState) -> Arms:
    """Return the arms, which are measured once."""
    return state.get_or_compute(
        "arms", lambda: measure_arms(state.segmentation, state.disk, min_peak=state.min_peak)
    )


def get_bar(state: GalaxyState) -> Bar:
    """Return the bar, which is measured once."""

    def measure() -> Bar:
        options: dict[str, Any] = {"image": _get_continuum(state), "min_peak": state.min_peak}
        if (has_bar := state.overrides.has_bar) is not None:
            options |= {"has_bar": has_bar, "min_peak": MIN_PEAK}
        return measure_bar(state.segmentation, state.disk, **options)

    return state.get_or_compute("bar", measure)


def get_rings(state: GalaxyState) -> QTable:
    """Return a copy of the table of rings, which are measured once."""
    return state.get_or_compute(
        "rings", lambda: measure_rings(state.segmentation, state.disk, min_peak=state.min_peak)
    ).copy()


def _get_continuum(state: GalaxyState) -> SkyMap | None:
    """Return the cutout's preprocessed reference band, if it shows stellar continuum."""
    band = None if state.cutout is None else get_quantity(state, state.cutout.fullest_band)
    return band if band is not None and band.metadata.is_continuum else None


def select_disk(state: GalaxyState, radius_unit: object) -> Disk:
    """Return the disk, with the measured bar radius if ``radius_unit`` requires one."""
    if str(radius_unit).lower() != "rbar" or state.disk.bar_radius is not None:
        return state.disk
    disk = get_bar(state).disk
    if disk is None or disk.bar_radius is None:
        raise MeasurementError(f"radius_unit='Rbar' requires a bar, but {state.id} has no bar")
    return disk


def _pop_masks_and_disk(state: GalaxyState, options: dict[str, Any]) -> tuple[Masks, Disk]:
    """Return the masks and the disk that ``options`` select, and remove ``arm`` from them."""
    arm, disk = options.pop("arm", None), select_disk(state, options.get("radius_unit"))
    return state.masks if arm is None else get_arms(state).only(arm, state.masks), disk


def _select_tracer(state: GalaxyState, name: str, options: dict[str, Any]) -> TracerLike:
    return get_tracer(state, name, subtract_rotation=options.get("subtract_rotation", True))


def measure_contrast(state: GalaxyState, name: str, region: str, /, **options: Any) -> Contrast:
    """Compare a region of the named map with the interarm disk."""
    tracer, (masks, disk) = (
        _select_tracer(state, name, options),
        _pop_masks_and_disk(state, options),
    )
    return arm_contrast(tracer, masks, disk, region=region, **options)


def measure_across_arms(state: GalaxyState, name: str, /, **options: Any) -> QTable:
    """Measure the named map against the distance from the arms' ridges."""
    tracer = _select_tracer(state, name, options)
    return arm_profile(tracer, get_arms(state), state.masks, **options)


def measure_star_formation(state: GalaxyState, /, **options: Any) -> QTable:
    """Measure each region's total star-formation rate."""
    masks, disk = _pop_masks_and_disk(state, options)
    return measure_sfr(QuantityView(state), masks, disk, **options)


def measure_regions(state: GalaxyState, name: str, /, **options: Any) -> QTable:
    """Measure the named map over each region."""
    skymap, (masks, disk) = get_quantity(state, name), _pop_masks_and_disk(state, options)
    return region_statistics(skymap, masks, disk, **options)


def measure_fractions(state: GalaxyState, name: str, /, **options: Any) -> QTable:
    """Measure each region's fraction of the named map's flux and area."""
    disk = select_disk(state, options.get("radius_unit"))
    return measure_flux_fractions(get_quantity(state, name), state.masks, disk, **options)


def measure_profile(state: GalaxyState, name: str, /, **options: Any) -> QTable:
    """Measure the named map against radius. A colour defaults to the bins of `color_profile`."""
    skymap, (masks, disk) = get_quantity(state, name), _pop_masks_and_disk(state, options)
    is_color = skymap.metadata.is_continuum and skymap.kind == MapKind.LOGARITHM
    if is_color and state.disk.r90 is not None and np.ndim(options.get("bins", 1)) == 0:
        options.setdefault("bins", N_BINS)
        if options.get("radius_range") is None:
            unit = options["radius_unit"] = options.get("radius_unit") or "R90"
            r90 = disk.length_of("R90") / disk.length_of(unit)
            options["radius_range"] = np.multiply(RADIUS_RANGE, r90)
    return radial_profile(skymap, masks, disk, **options)


def select_offset_reference(state: GalaxyState) -> SkyMap | None:
    """Return the continuum that gives the arms' phase, if the map was derived from an image."""
    segmentation = state.segmentation
    is_derived = segmentation.image is not None and not segmentation.metadata.is_independent
    return _get_continuum(state) if is_derived else None


def measure_offset(state: GalaxyState, name: str, /, **options: Any) -> QTable:
    """Measure the named tracer's azimuthal offset from the arms."""
    disk = select_disk(state, options.get("radius_unit"))
    options.setdefault("reference", select_offset_reference(state))
    tracer = _select_tracer(state, name, options)
    return arm_offset(tracer, get_arms(state), disk, min_peak=state.min_peak, **options)


def measure_spectra(state: GalaxyState, /, **options: Any) -> QTable:
    """Average the cube's spectra by region, shifted by any velocity field on its grid."""
    if (cube := state.cube) is None:
        raise ValueError(f"spectra require a cube, but {state.id} has none")
    if "velocity" not in options and cube.wavelength.unit.is_equivalent(u.m):
        options["velocity"] = _find_velocity_field(state, cube.grid)
    masks, disk = _pop_masks_and_disk(state, options)
    return region_spectra(cube, masks, disk, **options)


def _find_velocity_field(state: GalaxyState, grid: Grid) -> SkyMap | None:
    quantities = QuantityView(state)
    for name in list_velocity_names(state):
        if name in quantities and quantities[name].grid.is_equivalent(grid):
            return quantities[name]
    return None
