"""The registry of measurements that fill the row of `zb3d.Galaxy`, ``analyze`` and ``batch``.

To add one, write a function that returns an `Outcome`, declare its columns in
`zb3d.galaxy.columns`, describe them in `zb3d.formats.tables.descriptions`, and enter it in
`MEASUREMENTS`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u

from zb3d.analysis.comparison.colors import summarize_colors
from zb3d.analysis.comparison.contrast import Comparison
from zb3d.analysis.comparison.fractions import FRACTION_REGIONS, FluxFractions
from zb3d.analysis.comparison.offset import ArmOffsets
from zb3d.analysis.comparison.profiles import radial_profile
from zb3d.analysis.kinematics.subtraction import REJECTION_FLAGS, prepare_tracer
from zb3d.analysis.morphology.arms.measurement import describe_each_arm
from zb3d.analysis.morphology.rings import RING_KINDS, describe_rings
from zb3d.analysis.spectroscopy.ratios import BPT_LINES, bpt
from zb3d.analysis.statistics.galaxy_selection import N_ANNULI, PER_MAP_FLAGS, PROFILE_REGIONS
from zb3d.analysis.statistics.pixels import Annuli, collect_flags
from zb3d.analysis.statistics.sharing import share_results
from zb3d.analysis.validation.alignment import Alignment
from zb3d.exceptions import MeasurementError, format_error
from zb3d.flags import Flag
from zb3d.formats.tables.models import MODEL_COLUMN
from zb3d.galaxy import analyses, columns
from zb3d.galaxy.columns import (
    CONTRAST_FIELDS,
    CONTRAST_TEST_FIELDS,
    CURVE_FIELDS,
    CURVE_LENGTH,
    EXTRA_COLUMN_UNITS,
    FRACTION_FIELDS,
    MAX_ARM_COUNT,
    SWEEP_PERCENTILES,
    WITH_ERROR,
    Column,
    GalaxyUnit,
    build_cells,
)
from zb3d.galaxy.kinematics import (
    get_rotation,
    get_tracer,
    list_velocity_names,
    select_velocity_name,
)
from zb3d.galaxy.quantities import BALMER_LINES, QuantityView, get_quantity, select_default_color
from zb3d.galaxy.state import GalaxyState
from zb3d.maps.band_names import format_color
from zb3d.maps.metadata import ADDITIVE_KINDS
from zb3d.segmentation.components import MAP_CLASSES, Region, get_center_radius
from zb3d.segmentation.threshold import has_feature

#: Empirical; a catalogue position further than this from the map's center, in arcsec, is flagged.
MAX_CENTER_OFFSET = 1.5
#: The flags that a row prefixes with the name of the map that they concern.
_MAP_FLAGS: tuple[str, ...] = (*PER_MAP_FLAGS, *REJECTION_FLAGS)


class Input(Enum):
    """What a measurement reads. It runs once for each such input that the galaxy has."""

    SEGMENTATION = auto()
    COLOR = auto()
    MAP = auto()
    #: Each map, and the cutout's reference band.
    TRACER = auto()
    BPT_LINES = auto()
    #: H-alpha, H-beta and a redshift.
    SFR_LINES = auto()
    #: The best velocity field.
    VELOCITY = auto()
    CUBE = auto()


class SingleBandError(MeasurementError):
    """A single-band image has no colour. This is expected, so the row's message omits it."""


class Outcome(NamedTuple):
    """The result of one measurement of one input."""

    #: Values by column. A declared column without a value is NaN, empty or false.
    values: Mapping[str, Any] = frozendict()
    flags: Sequence[str] = ()
    failure: Exception | None = None


class Measurement(NamedTuple):
    """An entry of the registry."""

    #: Takes the state and the input's name, which is empty unless it is a map or a colour.
    function: Callable[[GalaxyState, str], Outcome]
    input: Input
    #: In a column's name, ``{}`` stands for the input's name.
    columns: Mapping[str, Column]
    #: Whether it is skipped when the caller lists other measurements.
    is_optional: bool = False


def format_alignment_status(alignment: Alignment) -> str:
    """Return an alignment's status. A galaxy with a mismatch exists only if it was corrected."""
    return "corrected" if alignment.status == "mismatch" else alignment.status


def has_bpt_lines(state: GalaxyState) -> bool:
    """Return whether the galaxy has all four lines of the BPT diagram."""
    if state.ifu is None and not state.maps:
        return False
    return all(line in QuantityView(state) for lines in BPT_LINES.values() for line in lines)


def has_sfr_lines(state: GalaxyState) -> bool:
    """Return whether the galaxy has H-alpha, H-beta and a redshift."""
    if (state.ifu is None and not state.maps) or state.disk.redshift is None:
        return False
    return all(line in QuantityView(state) for line in BALMER_LINES)


def has_flux_fractions(state: GalaxyState, name: str) -> bool:
    """Return whether the named map can be summed, and the disk has a size."""
    return get_quantity(state, name).kind in ADDITIVE_KINDS and math.isfinite(state.disk.edge)


def _prefix_flags(name: str, flags: Iterable[str]) -> list[str]:
    """Return flags that concern one map. Spaces separate a row's flags, so its name has none."""
    return ["_".join([*name.split(), flag]) for flag in flags]


def list_features(state: GalaxyState) -> list[str]:
    """Return the `FEATURES` that the galaxy has."""
    levels = {
        region: state.masks.levels.get(name, math.nan) for region, name in MAP_CLASSES.items()
    }
    regions = [str(region) for region, level in levels.items() if math.isfinite(level)]
    return [*regions, str(Region.CENTER)] if get_center_radius(state.disk) else regions


def _compare_features(state: GalaxyState, name: str, comparison: Comparison) -> dict[str, Any]:
    """Return the value, error and noise error of each feature, and of arms in each annulus."""
    contrasts: dict[str, Any] = {}
    for region in list_features(state):
        if region == Region.RING:  # It needs a wider range of radii.
            contrast = analyses.measure_contrast(state, name, region, bins=1)
            contrasts[region] = np.array(
                [[getattr(contrast, key).value for key in CONTRAST_FIELDS]]
            )
        else:
            contrasts[region] = comparison.measure_with_errors(
                region, by_annulus=region == Region.ARM
            )
    return contrasts


def _flag_unmeasurable(state: GalaxyState, contrasts: Mapping[str, Any]) -> list[str]:
    """Return a flag for each feature that exists, but whose entry in ``contrasts`` is NaN."""
    regions = [region for region in list_features(state) if np.isnan(contrasts[region])]
    return [f"{region}_{Flag.UNMEASURABLE}" for region in regions]


def _describe_geometry(state: GalaxyState, _: str) -> Outcome:
    disk, grid = state.disk, state.segmentation.grid
    values, flags = disk.describe(), [f"disk_{flag}" for flag in disk.flags]
    values["disk_origin"] = values.pop("origin")
    flags += state.kinematic_flags
    if state.photometric_disk.describe()["origin"] == "catalog":
        x, y = disk.from_pixels(grid, *np.array(grid.center_pixel))
        if math.hypot(x, y * disk.axis_ratio) > MAX_CENTER_OFFSET:
            flags.append(Flag.CENTER_OFFSET)
    return Outcome(values, flags)


def _describe_inputs(state: GalaxyState, _: str) -> Outcome:
    masks, metadata = state.masks, state.segmentation.metadata
    values: dict[str, Any] = {"simulated": metadata.is_simulated}
    values[MODEL_COLUMN] = str(metadata.model or "")
    flags = [*masks.flags, *metadata.flags]
    for name in masks.levels:
        values |= {f"{name}_level": masks.levels[name], f"{name}_peak": masks.peaks[name]}
    for name, alignment in state.alignment.items():
        status = format_alignment_status(alignment)
        values["alignment" if name == "cutout" else f"{name}_alignment"] = str(status)
        if status != "ok":
            flags.append(f"alignment_{status}")
    if state.rgb_image is not None and (grid := state.rgb_image.grid).has_wcs:
        ra, dec = grid.center
        values |= {"image_ra": ra, "image_dec": dec, "pixel_scale": grid.scale}
    if state.ifu is not None and state.ifu.metadata.source:
        values["ifu_source"] = state.ifu.metadata.source
    if state.cutout is not None and state.cutout.ebv is not None:
        values["ebv"] = state.cutout.ebv
    return Outcome(values, flags)


def _measure_colors(state: GalaxyState, color: str) -> Outcome:
    cutout, masks, disk = state.cutout, state.masks, state.disk
    assert cutout is not None
    bands = state.split_color(color)
    color = format_color(*bands)
    if len(cutout) == 1:
        return Outcome(failure=SingleBandError(f"{color} requires two bands, got one"))
    cutout = cutout.cleaned(disk, bands)
    values = summarize_colors(cutout, masks, disk, bands, list_features(state)) | {"color": color}
    if preprocessing := cutout.meta.get("cleaning"):
        blue, red = (preprocessing[band.lower()] for band in bands)
        values |= {"seeing_blue": blue["seeing"], "seeing_red": red["seeing"]}
        values["seeing_from"] = ", ".join(dict.fromkeys([blue["seeing_from"], red["seeing_from"]]))
    differences = {key: values[f"{key}_color_difference"] for key in list_features(state)}
    color_flags = _prefix_flags(color, _flag_unmeasurable(state, differences))
    return Outcome(values, [*values.pop("flags"), *color_flags])


def _measure_regions(state: GalaxyState, name: str) -> Outcome:
    skymap, masks, disk = get_quantity(state, name), state.masks, state.disk
    table = analyses.measure_regions(state, name)
    values = {}
    for column, suffix in (("value", ""), ("error", "_error"), ("n_pixels", "_n_pixels")):
        for region, value in zip(table["region"], table[column], strict=True):
            values[f"{name}_{region}{suffix}"] = value
    if "flux_fraction" in table.colnames:
        for region, fraction in zip(table["region"], table["flux_fraction"], strict=True):
            values[f"{name}_{region}_flux_fraction"] = fraction * u.one
    annuli = radial_profile(skymap, masks, disk, bins=N_ANNULI, regions=PROFILE_REGIONS)
    for region, profile in zip(PROFILE_REGIONS, annuli["value"].reshape(-1, N_ANNULI), strict=True):
        values[f"{name}_{region}_profile"] = profile
    comparison = Comparison.from_defaults(get_tracer(state, name), masks, disk, N_ANNULI)
    # Row 0 is the whole disk, and the other rows are the annuli.
    contrasts = _compare_features(state, name, comparison)
    for region, rows in contrasts.items():
        for field, value in zip(CONTRAST_FIELDS, rows[0], strict=True):
            values[f"{name}_{region}_contrast_{field}"] = value
    if "arm" in contrasts:
        values[f"{name}_arm_contrast_profile"] = contrasts["arm"][1:, 0]
    values[f"{name}_comparison"] = comparison.kind
    all_flags = {*table.meta["flags"], *annuli.meta["flags"], *comparison.build_flags()}
    map_flags = [flag for flag in _MAP_FLAGS if flag in all_flags]
    map_flags += _flag_unmeasurable(state, {key: rows[0, 0] for key, rows in contrasts.items()})
    shared_flags = [flag for flag in table.meta["flags"] if flag not in _MAP_FLAGS]
    return Outcome(values, [*shared_flags, *_prefix_flags(name, map_flags)])


def _measure_contrasts(state: GalaxyState, name: str) -> Outcome:
    values, overall, flags = {}, {}, []
    comparison = Comparison.from_defaults(get_tracer(state, name), state.masks, state.disk)
    for region in list_features(state):
        contrast = comparison.adapt_to_region(region).summarize_contrast(region)
        overall[region] = contrast.value
        flags += [flag for flag in contrast.flags if flag in _MAP_FLAGS]
        for field in CONTRAST_FIELDS + CONTRAST_TEST_FIELDS:
            values[f"{name}_{region}_contrast_{field}"] = getattr(contrast, field)
    return Outcome(values, _prefix_flags(name, flags + _flag_unmeasurable(state, overall)))


def _measure_fractions(state: GalaxyState, name: str) -> Outcome:
    if not has_flux_fractions(state, name):
        return Outcome()
    fractions = FluxFractions(get_quantity(state, name), state.masks, state.disk)
    values = {
        f"{name}_{region}_{field}{suffix}": value
        for column, field in FRACTION_FIELDS.items()
        for suffix in WITH_ERROR
        for region, value in zip(FRACTION_REGIONS, fractions.columns[column + suffix], strict=True)
    }
    flags = [f"fractions_{Flag.UNMEASURABLE}"] if fractions.is_unmeasurable else []
    return Outcome(values, fractions.center_flags + _prefix_flags(name, flags))


def _measure_sweep(state: GalaxyState, name: str) -> Outcome:
    comparison = Comparison.from_defaults(get_tracer(state, name), state.masks, state.disk)
    if not has_feature(state.masks.peaks.get("spiral", 1), state.min_peak):
        return Outcome()  # The arm mask is empty at every threshold.
    contrasts = comparison.measure_thresholds("arm", map(state.threshold, SWEEP_PERCENTILES))
    columns = (f"{name}_arm_contrast_at_{percentile}" for percentile in SWEEP_PERCENTILES)
    values = dict(zip(columns, contrasts, strict=True))
    flags = collect_flags(low_flux_fraction=comparison.has_low_flux_fraction)
    return Outcome(values, _prefix_flags(name, flags))


def _measure_offset(state: GalaxyState, name: str) -> Outcome:
    reference = analyses.select_offset_reference(state)
    tracer = prepare_tracer(get_tracer(state, name), state.disk)
    annuli = Annuli(state.disk, tracer.skymap.grid, N_ANNULI)
    offsets = ArmOffsets(tracer, analyses.get_arms(state), annuli, reference, state.min_peak)
    values = {f"{name}_offset": offsets.value, f"{name}_offset_error": offsets.error}
    flags = collect_flags(low_flux_fraction=offsets.has_low_flux_fraction)
    return Outcome(values, _prefix_flags(name, flags))


def _measure_spectra(state: GalaxyState, _: str) -> Outcome:
    table = analyses.measure_spectra(state)
    values = {"spectrum_shifted_by": table.meta.get("shifted_by")}
    for region in dict.fromkeys(table["region"].tolist()):
        rows = table[table["region"] == region]
        values |= {f"spectrum_{region}": rows["value"], f"spectrum_{region}_error": rows["error"]}
    return Outcome(values | {"spectrum_wavelength": rows["wavelength"]})


def _measure_bpt(state: GalaxyState, _: str) -> Outcome:
    table = bpt(QuantityView(state), state.masks, state.disk)
    keys = [ratio + suffix for ratio in BPT_LINES for suffix in WITH_ERROR]
    return Outcome({f"bpt_{row['region']}_{key}": row[key] for row in table for key in keys})


def _measure_sfr(state: GalaxyState, _: str) -> Outcome:
    table = analyses.measure_star_formation(state)
    values: dict[str, Any] = {}
    for column, suffix in (("value", ""), ("error", "_error"), ("flux_fraction", "_flux_fraction")):
        values |= {f"sfr_total_{row['region']}{suffix}": row[column] for row in table}
    flags = [flag for flag in PER_MAP_FLAGS if flag in table.meta["flags"]]
    return Outcome(values, _prefix_flags("sfr_total", flags))


def _measure_rotation(state: GalaxyState, _: str) -> Outcome:
    rotation = get_rotation(state, name := select_velocity_name(state))
    values = {f"rotation_{key}": value for key, value in rotation.summary().items()}
    padding = (0, CURVE_LENGTH - len(table := rotation.table))
    for column in ("radius", *(key + suffix for key in CURVE_FIELDS for suffix in WITH_ERROR)):
        values[f"rotation_curve_{column}"] = np.pad(table[column], padding, constant_values=np.nan)
    flags = [flag for flag in rotation.flags if flag in REJECTION_FLAGS]
    return Outcome(values | {"rotation_map": name}, flags)


def _measure_bar(state: GalaxyState, _: str) -> Outcome:
    summary = analyses.get_bar(state).summary()
    return Outcome({f"bar_{key}": value for key, value in summary.items()})


def _measure_arms(state: GalaxyState, _: str) -> Outcome:
    arms = analyses.get_arms(state)
    values = {f"arms_{key}": value for key, value in arms.summary().items()}
    padding = np.full(MAX_ARM_COUNT, np.nan)
    for field, column in describe_each_arm(arms).items():
        values[f"arms_each_{field}"] = np.concatenate([column, padding])[:MAX_ARM_COUNT]
    return Outcome(values)


def _measure_rings(state: GalaxyState, _: str) -> Outcome:
    if state.segmentation.ring is None:  # Such a map does not say whether there are rings.
        return Outcome()
    rows, flags = describe_rings(state.segmentation, state.disk, state.min_peak)
    values: dict[str, Any] = {"n_rings": len(rows)}
    for row in rows:  # The largest ring of each kind is the last.
        if row["kind"] in RING_KINDS:
            fields = row.keys() - {"kind", "peak"}
            values |= {f"{row['kind']}_ring_{field}": row[field] for field in fields}
    is_unmeasurable = Flag.UNMEASURABLE in flags
    return Outcome(values, [f"rings_{Flag.UNMEASURABLE}"] if is_unmeasurable else [])


MEASUREMENTS = frozendict(
    geometry=Measurement(_describe_geometry, Input.SEGMENTATION, columns.GEOMETRY_COLUMNS),
    inputs=Measurement(_describe_inputs, Input.SEGMENTATION, columns.INPUT_COLUMNS),
    colors=Measurement(_measure_colors, Input.COLOR, columns.COLOR_COLUMNS),
    regions=Measurement(_measure_regions, Input.MAP, columns.REGION_COLUMNS),
    spectra=Measurement(_measure_spectra, Input.CUBE, columns.SPECTRUM_COLUMNS),
    bar=Measurement(_measure_bar, Input.SEGMENTATION, columns.BAR_COLUMNS, is_optional=True),
    arms=Measurement(_measure_arms, Input.SEGMENTATION, columns.ARM_COLUMNS, is_optional=True),
    rings=Measurement(_measure_rings, Input.SEGMENTATION, columns.RING_COLUMNS, is_optional=True),
    contrast=Measurement(
        _measure_contrasts, Input.TRACER, columns.CONTRAST_TEST_COLUMNS, is_optional=True
    ),
    fractions=Measurement(
        _measure_fractions, Input.TRACER, columns.FRACTION_COLUMNS, is_optional=True
    ),
    sweep=Measurement(_measure_sweep, Input.TRACER, columns.SWEEP_COLUMNS, is_optional=True),
    offset=Measurement(_measure_offset, Input.TRACER, columns.OFFSET_COLUMNS, is_optional=True),
    bpt=Measurement(_measure_bpt, Input.BPT_LINES, columns.BPT_COLUMNS, is_optional=True),
    sfr=Measurement(_measure_sfr, Input.SFR_LINES, columns.SFR_COLUMNS, is_optional=True),
    rotation=Measurement(
        _measure_rotation, Input.VELOCITY, columns.ROTATION_COLUMNS, is_optional=True
    ),
)
OPTIONAL_MEASUREMENTS = tuple(key for key, entry in MEASUREMENTS.items() if entry.is_optional)


def get_column_unit(column: str, length: u.UnitBase) -> u.UnitBase | None:
    """Return the unit of a column that was stored without one, unless it depends on a map."""
    for measurement in MEASUREMENTS.values():
        for template, (kind, _) in measurement.columns.items():
            suffix = template.removeprefix("{}")
            is_match = column == template or (suffix != template and column.endswith(suffix))
            unit = length if kind is GalaxyUnit.LENGTH else kind
            if "_deblurred" in template:  # Releases that stored no units deblurred only ratios.
                unit = u.one
            if is_match and isinstance(unit, u.UnitBase):
                return unit
    return EXTRA_COLUMN_UNITS.get(column)


def _list_input_names(
    state: GalaxyState, maps: Sequence[str] | None, color: str | None, is_explicit: bool
) -> dict[Input, list[str]]:
    """Return the names of the galaxy's inputs of each kind. An unnamed input is "".

    With ``is_explicit``, a requested measurement runs without its input, so that the row says why.
    """
    if maps is None:
        maps = [] if state.ifu is None else ["Halpha"]
    cutout, map_names = state.cutout, list(dict.fromkeys([*maps, *state.maps]))
    return {
        Input.SEGMENTATION: [""],
        Input.COLOR: [] if cutout is None else [color or select_default_color(cutout)],
        Input.MAP: map_names,
        Input.TRACER: map_names if cutout is None else [cutout.fullest_band, *map_names],
        Input.BPT_LINES: [""] if is_explicit or has_bpt_lines(state) else [],
        Input.SFR_LINES: [""] if is_explicit or has_sfr_lines(state) else [],
        Input.VELOCITY: [""] if is_explicit or list_velocity_names(state) else [],
        Input.CUBE: [] if state.cube is None else [""],
    }


@share_results()
def measure_row(
    state: GalaxyState, selected: list[str] | None, maps: Sequence[str] | None, color: str | None
) -> dict[str, Any]:
    """Return a galaxy's row; see `zb3d.Galaxy.measure`. ``selected=None`` measures everything."""
    if unknown := sorted(set(selected or ()) - set(MEASUREMENTS)):
        raise ValueError(f"cannot measure {unknown}; choose from {list(OPTIONAL_MEASUREMENTS)}")
    input_names = _list_input_names(state, maps, color, is_explicit=selected is not None)
    row: dict[str, Any] = {"id": state.id}
    flags: list[str] = []
    messages = []
    for key, (function, input_kind, declared_columns, is_optional) in MEASUREMENTS.items():
        if is_optional and selected is not None and key not in selected:
            continue
        for name in input_names[input_kind]:
            try:
                outcome = function(state, name)
            except (ArithmeticError, LookupError, ValueError) as error:
                outcome = Outcome(failure=error)
            row |= build_cells(state, name, declared_columns, outcome.values)
            flags += outcome.flags
            if outcome.failure is not None:
                flags.append(f"{key}_failed" if input_kind is Input.SEGMENTATION else f"no_{key}")
                if not isinstance(outcome.failure, SingleBandError):
                    messages.append(format_error(outcome.failure))
    row["flags"] = " ".join(dict.fromkeys(flags))
    row["message"] = "; ".join(dict.fromkeys(messages))
    return row
