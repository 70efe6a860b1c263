"""The sentences about the measurements that a run made. Each requires a value in the rows."""

from collections.abc import Iterator, Mapping

lazy from astropy.cosmology import default_cosmology

from zb3d.analysis.spectroscopy.gas import CALIBRATIONS
from zb3d.flags import Flag
from zb3d.galaxy.columns import FEATURE_REGIONS, SWEEP_PERCENTILES
from zb3d.galaxy.methods.record import RunRecord, quote_text

__all__ = ["describe_gas", "describe_morphology", "describe_regions"]

_CONTRAST_SUFFIXES = ("contrast_value", "color_difference")
#: Each sentence applies to the rows that have a value in a column with that ending.
_ARM_AND_BAR_SENTENCES = frozendict(
    arms_n_arms="Spiral arms were searched for in the arm map",
    arms_pitch_angle="Arms were counted and traced as ridges on a deprojected log-polar grid. The "
    "pitch angle is the weighted mean orientation of the map's structure tensor, with an error "
    "that includes the scatter between sectors",
    arms_probability="The map was combined with the network's estimates of the arms",
    bar_light_evidence="The presence of a bar was decided from the bar map, the isophotes and the "
    "Fourier modes",
    bar_probability="The network's bar probability took the place of the bar map's peak in that "
    "decision",
    bar_deprojected_length="Bars were deprojected as thin structures",
)
#: The sentences that do not apply to a row whose `has_bar` was set manually.
_BAR_DETECTION_SUFFIXES = ("bar_light_evidence", "bar_probability")
_RING_AND_ROTATION_SENTENCES = frozendict(
    n_rings="Rings were searched for in the ring map",
    _ring_radius="Each ring is an ellipse fitted to a ridge of that map",
    rotation_systemic_velocity="A thin rotating disk was fitted to the velocity field with a "
    "Cauchy loss, including beam smearing where the PSF is known",
)
_REGION_SENTENCES = frozendict(
    _contrast_p_value="The p-value of a contrast comes from rotating the masks about the center",
    _contrast_deblurred="The `deblurred` contrasts are corrected for the PSF",
    _fraction_of_flux="Flux and area fractions partition the valid pixels within R90, and are not "
    "corrected for the PSF",
    _offset_error="Azimuthal offsets from the arms were measured in annuli",
    spectrum_wavelength="The spectra of each region were averaged",
) | {
    f"_contrast_at_{SWEEP_PERCENTILES[0]}": "The arm contrast was repeated with thresholds at "
    f"percentiles {', '.join(map(str, SWEEP_PERCENTILES))}"
}


def _select_sentences(record: RunRecord, sentences: Mapping[str, str]) -> Iterator[str]:
    for suffix, sentence in sentences.items():
        is_measured = record.find_measured(suffix)
        if suffix in _BAR_DETECTION_SUFFIXES:
            is_measured &= ~record.find_corrected("has_bar")
        if is_measured.any():
            scope = record.format_scope(is_measured).replace(" for ", "", 1)
            yield f"{sentence} ({scope})." if scope else f"{sentence}."


def describe_morphology(record: RunRecord) -> Iterator[str]:
    """Yield the estimators of the arms, the bar, the rings and the rotation curve."""
    yield from _select_sentences(record, _ARM_AND_BAR_SENTENCES)
    has_bar, is_photometric = map(record.find_measured, ("bar_length", "bar_strength"))
    if (has_bar & is_photometric).any():
        yield (
            f"The bar's length{record.format_scope(has_bar & is_photometric)} combines a fit to "
            "the image with the mask and the isophotes, and its strength is the maximum m = 2 "
            "Fourier amplitude relative to the azimuthal mean."
        )
    if (is_mask_length := has_bar & ~is_photometric).any():
        scope = record.format_scope(is_mask_length)
        yield f"The bar's length{scope} was measured without photometry, from its outline."
    if (record.find_measured("bar_length_kpc") & ~record.find_measured("distance_mpc")).any():
        name = default_cosmology.get().name
        yield f"Lengths in kpc use the redshift and Astropy's default cosmology (now {name})."
    yield from _select_sentences(record, _RING_AND_ROTATION_SENTENCES)


def _has_velocity_contrast(record: RunRecord, name: str) -> bool:
    return name in (
        *record.get_strings("rotation_map").tolist(),
        "gas_velocity",
        "stellar_velocity",
    )


def describe_regions(record: RunRecord) -> Iterator[str]:
    """Yield the estimators of colors, contrasts and the other measurements by region."""
    colors = sorted(set(record.get_strings("color").tolist()) - {""})
    if colors:
        yield (
            f"Colors ({', '.join(map(quote_text, colors))}) were measured within R90, both from "
            "summed fluxes and from individual pixels."
        )
    suffixes = (f"_{region}_contrast_value" for region in FEATURE_REGIONS)
    names = [*colors, *(name for suffix in suffixes for name in record.list_prefixes(suffix))]
    if record.find_measured("_contrast_value", "_color_difference").any():
        subject = f" of {', '.join(map(quote_text, dict.fromkeys(names)))}" if names else ""
        yield (
            f"Contrasts{subject} compare a region with the interarm disk at equal radius, as a "
            "ratio for fluxes and as a difference otherwise. Their errors include the variance of "
            "unrelated structure as well as the noise."
        )
    if any(_has_velocity_contrast(record, name) for name in names):
        yield "A rotating velocity field is compared after its fitted rotation is subtracted."
    for region, label in (("center", "the center"), ("ring", "rings")):
        if record.find_measured(*(f"{region}_{suffix}" for suffix in _CONTRAST_SUFFIXES)).any():
            yield f"For {label}, the reference is the disk's fitted radial trend."
    yield from _select_sentences(record, _REGION_SENTENCES)


def _format_citation(label: str) -> str:
    """Return "Author 2000" as "Author (2000)"."""
    authors, _, year = label.rpartition(" ")
    return f"{authors} ({year})"


def describe_gas(record: RunRecord) -> Iterator[str]:
    """Yield the calibrations of the quantities that were derived from emission lines."""
    # Only a derived or BPT-selected map has this column, whatever a user's own map is named.
    maps = [name.lower().partition("@") for name in record.list_prefixes("_all_flux_fraction")]
    names = {name.strip() for name, _, _ in maps}
    has_sfr = bool(names & {"sfr_density", "sfr_total"})
    if has_sfr or "a_v" in names:
        yield (
            "Attenuation was derived from the Balmer decrement, with an intrinsic ratio of 2.86 "
            "and the curve of Cardelli et al. (1989) for R_V = 3.1."
        )
    if has_sfr:
        yield (
            "Star-formation rates follow from attenuation-corrected H-alpha by the calibration of "
            "Kennicutt and Evans (2012), for a Kroupa initial mass function."
        )
    names |= {"metallicity_o3n2"} if "metallicity" in names else set()
    for key, calibration in CALIBRATIONS.items():
        if f"metallicity_{key.lower()}" in names:
            citation = _format_citation(calibration.source)
            yield f"Oxygen abundances use the {calibration.lines} calibration of {citation}."
    if any(n.startswith(("sfr_", "metallicity")) and not label for n, _, label in maps):
        yield (
            "Where the four lines of the BPT diagram (Baldwin et al. 1981) are available, these "
            "calibrations exclude spaxels above the curve of Kauffmann et al. (2003)."
        )
    if any(flag.endswith(Flag.BPT_INCOMPLETE) for flag in record.flag_counts):
        yield (
            "Where a BPT line is missing, only spaxels with a measured log([N II] / H-alpha) above "
            "-0.2 are excluded (Stasinska et al. 2006)."
        )
    if any(label.strip() not in ("", "all") for _, _, label in maps):
        yield (
            "Spaxels were selected by their class on the BPT diagram (Baldwin et al. 1981), with "
            "the curves of Kauffmann et al. (2003) and Kewley et al. (2001)."
        )
    if record.find_measured("_nii_halpha").any():
        yield "Each region's BPT line ratios (Baldwin et al. 1981) are those of its summed fluxes."
