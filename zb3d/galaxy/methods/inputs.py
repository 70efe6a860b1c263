"""The sentences about a run's maps, thresholds, preprocessing, geometry and corrections."""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np

from zb3d._version import __version__
from zb3d.flags import Flag
from zb3d.formats.tables.models import MODEL_COLUMN
from zb3d.galaxy.methods.record import RunRecord, quote_text
from zb3d.imaging.psf import PSFOrigin

__all__ = [
    "BUNDLED_MODEL_PREFIX",
    "describe_corrections",
    "describe_geometry",
    "describe_images",
    "describe_masks",
]

BUNDLED_MODEL_PREFIX = "zb3d compact "
_SURVEY_CITATIONS = frozendict(
    {"Legacy Surveys": "Dey et al. 2019", "MaNGA": "Westfall et al. 2019"}
    | {"SAMI": "Croom et al. 2021"}
)
_MAP_ORIGINS = frozendict(
    {
        "": "were supplied with no record of their model, as those of the ZooBot:3D release are",
        "Galaxy Zoo: 3D volunteers": "are Galaxy Zoo: 3D vote fractions (Masters et al. 2021)",
        "simulated truth": "are the true maps of a simulation, not real data",
    }
)
_CLASS_LABELS = frozendict(spiral="arm", bar="bar", ring="ring")
_THRESHOLD_TEMPLATES = frozendict(
    percentile="percentile {} of its non-zero pixels",
    max_fraction="{} of its peak",
    level="a level of {}",
)
_PSF_ORIGINS: frozendict[str, str] = frozendict(
    {"header": "read from the image header", "caller": "supplied by the user or a catalog"}
    | {PSFOrigin.STARS: "fitted to stars in the image"}
    | {PSFOrigin.SURVEY_MEDIAN: "assumed to be the survey's median"}
)
_DISK_ORIGINS = frozendict(
    catalog="were taken from a catalog or an IFU header",
    given="were supplied by the user",
    mixed="were partly supplied, and otherwise measured or taken from an IFU header",
)
#: The quantity that each cell of the corrections table sets.
_CORRECTION_LABELS = frozendict(
    dict.fromkeys(("ra", "dec", "x", "y"), "the center")
    | dict.fromkeys(("axis_ratio", "position_angle"), "the disk's shape")
    | dict.fromkeys(("r50", "r90"), "the disk's size")
    | {"threshold": "the threshold", "has_bar": "the presence of a bar"}
    | {"exclude": "additional masked regions", "restore": "regions removed from the star mask"}
)


def _count_strings(record: RunRecord, name: str) -> list[tuple[str, int]]:
    return Counter(record.get_strings(name).tolist()).most_common()


def _describe_model(model: str) -> str:
    if model.startswith(BUNDLED_MODEL_PREFIX):
        return (
            f"were predicted by zb3d's bundled U-Net ({quote_text(model)}), which is not the "
            "ZooBot:3D network"
        )
    return _MAP_ORIGINS.get(model, f"were made by the model {quote_text(model)}")


def _describe_threshold(labels: list[str], rule: str) -> str:
    kind, _, value = rule.partition(" ")
    if kind == "off":
        return f"No {' or '.join(labels)} mask was made."
    subject = f"Each of the {' and '.join(labels)} maps" if labels[1:] else f"The {labels[0]} map"
    return f"{subject} was thresholded at {_THRESHOLD_TEMPLATES[kind].format(value)}."


def describe_masks(record: RunRecord) -> Iterator[str]:
    """Yield the origin of the data and the maps, their alignment and their thresholds."""
    for survey in record.surveys:
        citation = f" ({_SURVEY_CITATIONS[survey]})" if survey in _SURVEY_CITATIONS else ""
        yield f"{survey} data were used{citation}."
    # A row omits an empty model, but the rows of early versions omit every model.
    if MODEL_COLUMN in record.columns or record.version == __version__:
        for model, count in _count_strings(record, MODEL_COLUMN):
            yield f"The segmentation maps{record.format_scope(count)} {_describe_model(model)}."
    if count := record.flag_counts["alignment_corrected"]:
        yield f"A misalignment of the map with the data was corrected{record.format_scope(count)}."
    rules = {label: record.thresholds.get(name) for name, label in _CLASS_LABELS.items()}
    for rule in filter(None, dict.fromkeys(rules.values())):
        yield _describe_threshold([label for label in rules if rules[label] == rule], rule)
    if record.min_peak is not None:
        yield f"A map that peaks below {record.min_peak:g} gives an empty mask."
    if record.center_radius:
        yield (
            f"The center is the aperture of deprojected radius {record.center_radius:g} R90, and "
            "the interarm disk excludes it and every mask."
        )
    if record.has_exclusions:
        yield "Regions that the user specified were excluded from every measurement."


def _describe_psf_matching(record: RunRecord) -> Iterator[str]:
    origins = record.get_strings("seeing_from")
    is_unknown = np.strings.find(origins, PSFOrigin.UNKNOWN) >= 0
    if (is_matched := (origins != "") & ~is_unknown).any():
        yield (
            f"PSF matching was applied before colors were measured{record.format_scope(is_matched)}"
            ": where the two bands' PSFs differ, the sharper band is convolved to the wider PSF."
        )
        cells = (set(cell.split(", ")) for cell in origins[is_matched].tolist())
        for origin, count in sorted(Counter(key for cell in cells for key in cell).items()):
            source = _PSF_ORIGINS.get(origin, f"taken from {quote_text(origin)}")
            yield f"The PSF FWHM of at least one band was {source}{record.format_scope(count)}."
    if is_unknown.any():
        scope = record.format_scope(is_unknown)
        yield f"The bands were not PSF-matched{scope}, because a PSF FWHM is unknown."


def _describe_extinction(record: RunRecord) -> Iterator[str]:
    ebv = record.columns.get("ebv", np.full(len(record), np.nan))
    if (is_corrected := ebv > 0).any():
        low, high = (f"{extreme(ebv[is_corrected]):.3g}" for extreme in (np.min, np.max))
        yield (
            f"Fluxes were corrected for Galactic extinction{record.format_scope(is_corrected)}, "
            f"with E(B-V) = {low if low == high else f'{low} to {high}'} mag and band "
            "coefficients based on Schlafly and Finkbeiner (2011)."
        )
    elif record.find_measured("all_color").any():
        yield "No correction for Galactic extinction was applied."


def describe_images(record: RunRecord) -> Iterator[str]:
    """Yield the preprocessing of the images, their PSF matching and the extinction correction."""
    if record.is_preprocessed:
        unsubtracted_count = record.flag_counts[Flag.SKY_NOT_MEASURED]
        # A JPEG or PNG image is not preprocessed, and its row has neither of these values.
        is_fits = (record.get_strings("alignment") != "") | (record.get_strings("color") != "")
        fits_count = int(is_fits.sum()) or len(record)
        yield (
            "Foreground stars and neighbors in the continuum images were detected and masked"
            f"{record.format_scope(fits_count)}."
        )
        if (subtracted_count := fits_count - unsubtracted_count) > 0:
            scope = record.format_scope(subtracted_count)
            yield f"The background was measured outside the galaxy and subtracted{scope}."
        if unsubtracted_count:
            yield (
                f"The background could not be measured{record.format_scope(unsubtracted_count)}, "
                "so the survey's own subtraction was kept."
            )
        yield from _describe_psf_matching(record)
    elif record.is_preprocessed is not None:
        yield "Preprocessing was not applied, so stars are not masked and bands not PSF-matched."
    yield from _describe_extinction(record)


def describe_geometry(record: RunRecord) -> Iterator[str]:
    """Yield the origin of the disk's shape and radii."""
    # A batch's row does not record the origin of a disk that a velocity field then oriented.
    column = "photometric_origin" if "photometric_origin" in record.columns else "disk_origin"
    for origin, count in _count_strings(record, column):
        if origin in _DISK_ORIGINS:
            scope = record.format_scope(count)
            yield f"The disk's parameters{scope} {_DISK_ORIGINS[origin]}."
    if (is_measured := record.get_strings(column) == "measured").any():
        yield (
            f"R50 and R90 were measured{record.format_scope(is_measured)} as the semi-major axes "
            "that enclose 50% and 90% of the Petrosian flux (Blanton et al. 2001)."
        )
    if (is_fitted := is_measured & record.find_measured("axis_ratio_error")).any():
        models = record.get_strings(MODEL_COLUMN)[is_fitted]
        has_network = np.strings.startswith(models, BUNDLED_MODEL_PREFIX).any()
        ending = ", and averaged with the network's unless the disk is nearly edge-on"
        yield (
            f"The disk's axis ratio and position angle{record.format_scope(is_fitted)} were fitted "
            f"to the outer isophotes{ending if has_network else ''}."
        )
    if (is_supplied := is_measured & ~is_fitted & record.find_measured("axis_ratio")).any():
        yield (
            f"The disk's axis ratio and position angle{record.format_scope(is_supplied)} were not "
            "fitted, but supplied or assumed."
        )
    if (is_kinematic := record.get_strings("disk_origin") == "kinematic").any():
        yield (
            f"The photometric orientation{record.format_scope(is_kinematic)} was combined with "
            "that of a fitted velocity field."
        )
    if count := record.flag_counts[f"disk_{Flag.ASSUMED_CIRCULAR}"]:
        yield f"The disk was assumed to be circular{record.format_scope(count)}."


def describe_corrections(record: RunRecord) -> Iterator[str]:
    """Yield the manual corrections that the rows record."""
    cells = [json.loads(text) for text in record.get_strings("overrides").tolist() if text]
    counts = Counter(
        label
        for names in cells
        for label in dict.fromkeys(_CORRECTION_LABELS.get(n, quote_text(n)) for n in names)
    )
    if cells and len(record) == 1:
        values = ", ".join(quote_text(f"{name} = {value}") for name, value in cells[0].items())
        yield f"Manual corrections were applied to {', '.join(counts)} ({values})."
    elif cells:
        terms = ", ".join(f"{label} ({count:,})" for label, count in counts.most_common())
        yield (
            f"Manual corrections, which take precedence over the settings above, were applied to "
            f"{len(cells):,} of the {len(record):,} galaxies: {terms}."
        )
