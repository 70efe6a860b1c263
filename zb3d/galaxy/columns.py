"""The declared columns of each measurement, and the conversion of its values to cells."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u

from zb3d.analysis.comparison.colors import N_BINS
from zb3d.analysis.comparison.fractions import FRACTION_REGIONS
from zb3d.analysis.kinematics.solver import ANNULUS_COUNT_RANGE
from zb3d.analysis.morphology.rings import RING_KINDS
from zb3d.analysis.spectroscopy.ratios import BPT_LINES
from zb3d.analysis.spectroscopy.spectra import SPECTRUM_REGIONS
from zb3d.analysis.spectroscopy.star_formation import SFR_UNIT
from zb3d.analysis.statistics.galaxy_selection import N_ANNULI, PROFILE_REGIONS
from zb3d.analysis.statistics.pixels import REGIONS
from zb3d.galaxy.quantities import get_quantity
from zb3d.galaxy.state import GalaxyState
from zb3d.geometry.quantities import attach_unit
from zb3d.segmentation.components import FEATURES

#: The length of the ``arms_each_*`` arrays. Further arms are omitted from the row.
MAX_ARM_COUNT = 6
#: The thresholds of the sweep, as percentiles. Each is part of a stored column name.
SWEEP_PERCENTILES = (30, 60, 80, 90)
FEATURE_REGIONS = tuple(map(str, FEATURES))
RING_LENGTH_FIELDS = ("radius", "width", "deprojected_radius")
RING_RATIO_FIELDS = ("axis_ratio", "deprojected_axis_ratio")
#: A row's names for the flux and area fractions. ``NAME_REGION_flux_fraction`` is another quantity.
FRACTION_FIELDS = frozendict(flux_fraction="fraction_of_flux", area_fraction="fraction_of_area")
CONTRAST_FIELDS = ("value", "error", "noise_error")
CONTRAST_TEST_FIELDS = ("p_value", "deblurred", "deblurred_error")
ARM_LENGTH_FIELDS = ("radius_min", "radius_max", "length", "width")
ARM_ANGLE_FIELDS = ("pitch_angle", "pitch_angle_error")
#: The columns of a rotation curve's table that a row stores, each with its error.
CURVE_FIELDS = ("velocity", "projected_velocity", "radial_velocity", "m2_amplitude")
#: The length of the ``rotation_curve_*`` arrays. A curve with fewer annuli is padded with NaN.
CURVE_LENGTH = ANNULUS_COUNT_RANGE[1]
WITH_ERROR = ("", "_error")
#: The units of the numeric columns that only some galaxies have.
EXTRA_COLUMN_UNITS = frozendict(
    {"x": u.pix, "y": u.pix, "distance_mpc": u.Mpc, "ebv": u.mag}
    | {"image_ra": u.deg, "image_dec": u.deg, "pixel_scale": u.arcsec}
)


class GalaxyUnit(Enum):
    """A unit that depends on the galaxy: that of its lengths, of a map, or of a map's contrast."""

    LENGTH = auto()
    MAP = auto()
    CONTRAST = auto()


class Column(NamedTuple):
    """The format of a column of the row."""

    #: A unit, a `GalaxyUnit`, `str` or `bool`.
    kind: Any
    #: The shape of a missing value.
    shape: int | tuple[()] = ()


def _declare_columns(
    kind: Any,
    names: str | Iterable[str],
    prefix: str = "",
    suffixes: Sequence[str] = ("",),
    shape: int | tuple[()] = (),
) -> dict[str, Column]:
    """Return a column for each name and suffix. A string holds names separated by spaces."""
    names = names.split() if isinstance(names, str) else names
    return {prefix + name + suffix: Column(kind, shape) for name in names for suffix in suffixes}


CONTRAST_COLUMNS = _declare_columns(
    GalaxyUnit.CONTRAST, FEATURE_REGIONS, "{}_", [f"_contrast_{key}" for key in CONTRAST_FIELDS]
)
GEOMETRY_COLUMNS = (
    _declare_columns(u.deg, "ra dec position_angle position_angle_error")
    | _declare_columns(u.one, "axis_ratio axis_ratio_error redshift")
    | _declare_columns(GalaxyUnit.LENGTH, "r50 r90")
    | _declare_columns(str, "disk_origin")
)
INPUT_COLUMNS = _declare_columns(
    u.one, "spiral_level spiral_peak bar_level bar_peak ring_level ring_peak"
)
INPUT_COLUMNS |= _declare_columns(bool, "simulated")
COLOR_COLUMNS = (
    _declare_columns(str, "color seeing_from")
    | _declare_columns(GalaxyUnit.LENGTH, "seeing_blue seeing_red")
    | _declare_columns(u.one, "fraction_left_out")
    | _declare_columns(u.mag, "arm all", "", ("_flux_profile", "_pixel_profile"), shape=N_BINS)
    | _declare_columns(u.mag, "bar_color nonbar_color all_color")
    | _declare_columns(u.mag, [f"{r}_color_difference" for r in FEATURE_REGIONS], "", WITH_ERROR)
)
REGION_COLUMNS = (
    _declare_columns(GalaxyUnit.MAP, REGIONS, "{}_", WITH_ERROR)
    | _declare_columns(u.one, REGIONS, "{}_", ["_n_pixels"])
    | CONTRAST_COLUMNS
    | _declare_columns(GalaxyUnit.MAP, PROFILE_REGIONS, "{}_", ["_profile"], shape=N_ANNULI)
    | _declare_columns(GalaxyUnit.CONTRAST, "{}_arm_contrast_profile", shape=N_ANNULI)
    | _declare_columns(str, "{}_comparison")
)
SPECTRUM_COLUMNS = (
    _declare_columns(u.one, SPECTRUM_REGIONS, "spectrum_", WITH_ERROR, shape=1)
    | _declare_columns(u.one, "spectrum_wavelength", shape=1)
    | _declare_columns(str, "spectrum_shifted_by")
)
BAR_COLUMNS = (
    _declare_columns(GalaxyUnit.LENGTH, "length width deprojected_length", "bar_", WITH_ERROR)
    | _declare_columns(GalaxyUnit.LENGTH, "bar_deprojected_width")
    | _declare_columns(str, "bar_flags")
    | _declare_columns(u.deg, "position_angle position_angle_error deprojected_angle", "bar_")
    | _declare_columns(u.one, "axis_ratio deprojected_axis_ratio strength ellipticity peak", "bar_")
    | _declare_columns(u.one, "probability light_evidence", "bar_")
    | _declare_columns(u.kpc, "length_kpc deprojected_length_kpc", "bar_")
)
ARM_COLUMNS = (
    _declare_columns(u.deg, ARM_ANGLE_FIELDS, "arms_")
    | _declare_columns(u.one, "n_arms probability n_arms_probability", "arms_")
    | _declare_columns(u.one, "winding_confidence coherence peak", "arms_")
    | _declare_columns(str, "winding flags", "arms_")
    | _declare_columns(GalaxyUnit.LENGTH, ARM_LENGTH_FIELDS, "arms_each_", shape=MAX_ARM_COUNT)
    | _declare_columns(u.deg, ARM_ANGLE_FIELDS, "arms_each_", shape=MAX_ARM_COUNT)
)
RING_COLUMNS = _declare_columns(u.one, "n_rings")
for _prefix in (f"{kind}_ring_" for kind in RING_KINDS):
    RING_COLUMNS |= (
        _declare_columns(GalaxyUnit.LENGTH, RING_LENGTH_FIELDS, _prefix, WITH_ERROR)
        | _declare_columns(u.one, RING_RATIO_FIELDS, _prefix, WITH_ERROR)
        | _declare_columns(u.deg, "position_angle", _prefix, WITH_ERROR)
        | _declare_columns(u.one, "coverage", _prefix)
    )
FRACTION_COLUMNS = _declare_columns(
    u.one,
    map(str, FRACTION_REGIONS),
    "{}_",
    [f"_{field}{suffix}" for field in FRACTION_FIELDS.values() for suffix in WITH_ERROR],
)
CONTRAST_TEST_COLUMNS = (
    CONTRAST_COLUMNS
    | _declare_columns(
        u.one, FEATURE_REGIONS, "{}_", [f"_contrast_{key}" for key in CONTRAST_TEST_FIELDS]
    )
    | _declare_columns(
        GalaxyUnit.CONTRAST,
        FEATURE_REGIONS,
        "{}_",
        [f"_contrast_deblurred{suffix}" for suffix in WITH_ERROR],
    )
)
SWEEP_COLUMNS = _declare_columns(
    GalaxyUnit.CONTRAST, map(str, SWEEP_PERCENTILES), "{}_arm_contrast_at_"
)
OFFSET_COLUMNS = _declare_columns(u.deg, "{}_offset {}_offset_error", shape=N_ANNULI)
BPT_COLUMNS = _declare_columns(
    u.dex, REGIONS, "bpt_", [f"_{ratio}{suffix}" for ratio in BPT_LINES for suffix in WITH_ERROR]
)
SFR_COLUMNS = _declare_columns(SFR_UNIT, REGIONS, "sfr_total_", WITH_ERROR)
SFR_COLUMNS |= _declare_columns(u.one, REGIONS, "sfr_total_", ["_flux_fraction"])
ROTATION_COLUMNS = (
    _declare_columns(str, "map flags", "rotation_")
    | _declare_columns(u.km / u.s, "systemic_velocity outer_velocity", "rotation_", WITH_ERROR)
    | _declare_columns(
        u.deg, "position_angle inclination kinematic_inclination", "rotation_", WITH_ERROR
    )
    | _declare_columns(u.deg, "rotation_misalignment")
    | _declare_columns(u.km / u.s, "rotation_scatter")
    | _declare_columns(GalaxyUnit.LENGTH, "center_offset center_error", "rotation_")
    | _declare_columns(GalaxyUnit.LENGTH, "rotation_curve_radius", shape=CURVE_LENGTH)
    | _declare_columns(u.km / u.s, CURVE_FIELDS, "rotation_curve_", WITH_ERROR, CURVE_LENGTH)
)


def _resolve_unit(state: GalaxyState, name: str, unit: GalaxyUnit) -> u.UnitBase:
    if unit is GalaxyUnit.LENGTH:
        return state.disk.unit
    try:
        skymap = get_quantity(state, name)
    except KeyError, ValueError:
        return u.one
    return u.one if unit is GalaxyUnit.CONTRAST and skymap.comparison == "ratio" else skymap.unit


def build_cells(
    state: GalaxyState, name: str, columns: Mapping[str, Column], values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a cell for each declared column, followed by the undeclared values."""
    cells = {}
    for template, (kind, shape) in columns.items():
        value = values.get(column := template.format(name))
        if kind is str or kind is bool:
            value = kind() if value is None else kind(value)
        elif not isinstance(value, u.Quantity):
            if value is None:
                value = np.full(shape, np.nan) if shape else np.nan
            unit = _resolve_unit(state, name, kind) if type(kind) is GalaxyUnit else kind
            value = attach_unit(value, unit)
        cells[column] = value
    for column, value in values.items():
        if column not in cells and not (isinstance(value, str) and not value):
            unit = EXTRA_COLUMN_UNITS.get(column)
            cells[column] = value if unit is None else value * unit
    return cells
