"""Resolving a name such as "r", "g-r", "Halpha" or "NII6583/Halpha" to one galaxy's map."""

import difflib
import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from zb3d.analysis.spectroscopy import gas
from zb3d.analysis.statistics.pixels import convert_to_skymap
from zb3d.galaxy.state import GalaxyState
from zb3d.geometry.resampling import MIN_COVERAGE, resample_images
from zb3d.maps.band_names import format_color, list_splits, sort_bands
from zb3d.maps.calibration import compute_nanomaggies_per_unit
from zb3d.maps.cutout import Cutout
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.masks import Masks

__all__ = ["QuantityView", "get_quantity", "list_quantities", "select_default_color"]

BALMER_LINES = ("Halpha", "Hbeta")
N2_LINES = ("Halpha", "NII6583")
BPT_LINES = (*BALMER_LINES, "NII6583", "OIII5007")
INDEX_LINES = frozendict(N2=N2_LINES, O3N2=BPT_LINES, N2S2=(*N2_LINES, "SII6716", "SII6731"))
#: The maps that are derived from emission lines, and the lines that each requires.
GAS_QUANTITY_LINES = frozendict(
    {"A_V": BALMER_LINES, "SFR_density": BALMER_LINES, "metallicity": BPT_LINES}
    | {
        f"metallicity_{name}": INDEX_LINES[calibration.lines]
        for name, calibration in gas.CALIBRATIONS.items()
    }
)
#: Empirical; the fraction of a spaxel that contaminants must cover for it to be dilated.
MIN_CONTAMINANT_COVERAGE = 0.3
#: Empirical; the radius of that dilation, in units of the IFU's PSF FWHM.
CONTAMINANT_DILATION = 0.4


@dataclass(frozen=True)
class QuantityView:
    """A galaxy's maps by name, for the functions that take a collection of emission lines."""

    state: GalaxyState

    def __getitem__(self, name: str) -> SkyMap:
        return get_quantity(self.state, name)

    def __contains__(self, name: str) -> bool:
        try:
            self[name]
        except KeyError, ValueError:
            return False
        return True

    @property
    def masks(self) -> Masks:
        """The galaxy's masks. `zb3d.bpt` distinguishes a galaxy from a file by this attribute."""
        return self.state.masks


def select_default_color(cutout: Cutout) -> str:
    """Return g-r, unless the cutout lacks those bands and has two others that are calibrated."""
    if "g" in cutout and "r" in cutout:
        return "g-r"
    bands = [band for band in sort_bands(cutout) if compute_nanomaggies_per_unit(cutout[band])]
    return format_color(*bands[:2]) if len(bands) > 1 else "g-r"


def list_quantities(state: GalaxyState) -> list[str]:
    """Return the names that `get_quantity` accepts, except ratios and BPT selections."""
    bands = [] if state.cutout is None else sort_bands(state.cutout)
    colors = [format_color(blue, red) for blue, red in combinations(bands, 2)]
    ifu_names = [] if state.ifu is None else state.ifu._ipython_key_completions_()
    available = {*state.maps, *ifu_names}
    gas_names = [name for name, lines in GAS_QUANTITY_LINES.items() if available >= set(lines)]
    return list(dict.fromkeys([*state.maps, *bands, *colors, *gas_names, *ifu_names]))


def get_quantity(state: GalaxyState, name: str | tuple) -> SkyMap:
    """Return the named map, with contaminants and exclusions masked. The result is cached."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else name
    return state.get_or_compute(("quantity", text), lambda: _resolve_quantity(state, text))


def _resolve_quantity(state: GalaxyState, name: str) -> SkyMap:
    key, quantities = name.strip().lower(), QuantityView(state)
    if (skymap := _find_map_or_band(state, key)) is not None:
        return _mask_exclusions(state, skymap)
    if "@" in name:
        return _select_bpt_class(state, *map(str.strip, name.rsplit("@", 1)))
    if "/" in name:
        return _compute_ratio(state, *_split_ratio(state, name))
    if state.ifu is not None and name in state.ifu:
        return _mask_exclusions(state, state.ifu[name])
    if (skymap := _derive_gas_quantity(state, key)) is not None:
        return skymap if key == "a_v" else gas.exclude_non_star_forming(skymap, quantities)
    names = list_quantities(state)
    suggestions = difflib.get_close_matches(name, names, n=6, cutoff=0.4) or names[:8]
    hint = f"try {', '.join(map(repr, suggestions))}" if suggestions else "it has no data"
    raise KeyError(f"{state.id} has no map named {name!r}; {hint}")


def _find_map_or_band(state: GalaxyState, key: str) -> SkyMap | None:
    """Return the entry of ``maps``, the band or the colour with a lower-case name, or None."""
    for name, skymap in state.maps.items():
        if name.lower() == key:
            return convert_to_skymap(skymap, state.disk)
    if (cutout := state.cutout) is None:
        return None
    if key in cutout:
        return convert_to_skymap(cutout[key], state.disk)
    try:
        bands = state.split_color(key)
    except ValueError:
        return None
    is_color = all(band in cutout for band in bands)
    return cutout.cleaned(state.disk, bands).color(*bands) if is_color else None


def _split_ratio(state: GalaxyState, name: str) -> tuple[str, str]:
    """Split a ratio at the first slash that has a map on each side; names may contain slashes."""
    splits, quantities = list_splits(name, "/"), QuantityView(state)
    if len(splits) == 1:
        return splits[0]
    return next((pair for pair in splits if all(side in quantities for side in pair)), splits[0])


def _compute_ratio(state: GalaxyState, numerator: str, denominator: str) -> SkyMap:
    cutout = state.cutout
    if cutout is not None and numerator in cutout and denominator in cutout:
        ratio = convert_to_skymap(cutout[numerator] / cutout[denominator], state.disk)
    else:
        ratio = get_quantity(state, numerator) / get_quantity(state, denominator)
    return ratio.renamed(f"{numerator}/{denominator}")


def _derive_gas_quantity(state: GalaxyState, key: str) -> SkyMap | None:
    """Return the entry of `GAS_QUANTITY_LINES` with a lower-case name, or None."""
    lines = QuantityView(state)
    if key == "a_v":
        return gas.attenuation(lines)
    if key == "sfr_density":
        return gas.sfr_density(lines, state.disk)
    if key == "metallicity":
        return gas.metallicity(lines)
    for calibration in gas.CALIBRATIONS:
        if key == f"metallicity_{calibration.lower()}":
            return gas.metallicity(lines, calibration)
    return None


def _select_bpt_class(state: GalaxyState, name: str, class_name: str) -> SkyMap:
    """Return a map in the pixels of one BPT class, or of "all" classes."""
    class_key, class_keys = class_name.lower(), [label.lower() for label in gas.BPT_CLASSES]
    if class_key not in (*class_keys, "all"):
        raise KeyError(f"BPT class must be 'all' or in {gas.BPT_CLASSES}, got {class_name!r}")
    skymap = _derive_gas_quantity(state, name.lower())
    if skymap is None:
        skymap = get_quantity(state, name)
    if class_key == "all":
        return skymap
    is_selected = gas.bpt_class(QuantityView(state)) == class_keys.index(class_key)
    coverage = resample_images([is_selected], get_quantity(state, "Halpha").grid, skymap.grid)[0]
    # The result describes the requested class, however little of a region's flux it holds.
    selected = gas.exclude_pixels(skymap, ~(coverage >= MIN_COVERAGE), min_flux_fraction=0)
    return selected.renamed(f"{skymap.name}, {class_name}")


def _mask_exclusions(state: GalaxyState, skymap: SkyMap) -> SkyMap:
    if (excluded := state.masks.excluded_on(skymap.grid)) is None:
        return skymap
    return skymap.masked(excluded | _dilate_contaminants(state, skymap))


def _dilate_contaminants(state: GalaxyState, skymap: SkyMap) -> np.ndarray | bool:
    """Return the spaxels that the IFU's wider PSF contaminates, or False for any other map."""
    cutout, mask, grid = state.cutout, state.contaminant_mask, skymap.grid
    is_on_ifu_grid = state.ifu is not None and grid.is_equivalent(state.ifu.grid)
    if cutout is None or mask is None or skymap.psf is None or not is_on_ifu_grid:
        return False
    coverage = resample_images([mask], cutout.grid, grid, must_overlap=False)[0]
    is_contaminated = coverage > MIN_CONTAMINANT_COVERAGE
    radius = math.ceil(CONTAMINANT_DILATION * skymap.psf.value / grid.scale)
    return (
        bool(is_contaminated.any()) and ndimage.distance_transform_edt(~is_contaminated) <= radius
    )
