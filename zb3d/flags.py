"""The flags that say why a result is NaN or needs caution. The manual defines each.

Tables, ``meta`` and stored rows hold them as `str`.
"""

import re
from enum import StrEnum, auto

__all__ = ["Flag", "StringEnum", "describe_flag"]


class StringEnum(StrEnum):
    """A `~enum.StrEnum` whose members are displayed as the strings that users type."""

    def __repr__(self) -> str:
        return repr(self.value)


class Flag(StringEnum):
    """A flag of fixed spelling. Results prefix a disk's flags with ``disk_``."""

    # Disk geometry
    INCLINED = auto()
    ASSUMED_CIRCULAR = auto()
    ASSUMED_FACE_ON = auto()
    TRUNCATED = auto()
    CENTER_MASKED = auto()
    CENTER_OFFSET = auto()
    BLENDED = auto()
    SHAPE_MISMATCH = auto()
    # Input data and preprocessing
    BANDS_SHIFTED = auto()
    CRITICAL_QUALITY = auto()
    SEEING_ASSUMED = auto()
    SEEING_UNKNOWN = auto()
    SKY_NOT_MEASURED = auto()
    SKY_OFFSET = auto()
    BAD_GEOMETRY = auto()
    WCS_ASSUMED = auto()
    # Segmentation maps
    MISSING_BAND = auto()
    NO_GALAXY = auto()
    NO_ARMS = auto()
    NO_BAR = auto()
    NO_RING = auto()
    WEAK = auto()
    WEAK_ARMS = auto()
    WEAK_BAR = auto()
    # Arms
    AMBIGUOUS_WINDING = auto()
    IRREGULAR = auto()
    MERGED = auto()
    RING = auto()
    PITCH_MISMATCH = auto()
    # Bars
    FRAGMENTED = auto()
    LIGHT_BULGE = auto()
    LIGHT_SPIRAL = auto()
    LIGHT_WEAK = auto()
    OFF_CENTER = auto()
    ROUND = auto()
    LIGHT_ONLY = auto()
    # Velocity fields
    NO_ROTATION = auto()
    TOO_FEW_PIXELS = auto()
    INCLINATION_ASSUMED = auto()
    KINEMATICS_DISTURBED = auto()
    KINEMATICS_MISALIGNED = auto()
    # Measurements by region
    BPT_INCOMPLETE = auto()
    IN_CENTER = auto()
    LOW_FLUX_FRACTION = auto()
    MISSING_DATA = auto()
    OFF_IMAGE = auto()
    PARTLY_MAPPED = auto()
    SAME_IMAGE = auto()
    UNMEASURABLE = auto()


_DESCRIPTIONS: dict[str, str] = {
    Flag.INCLINED: "The inclination exceeds 60 degrees, where deprojection is unreliable",
    Flag.ASSUMED_CIRCULAR: "The disk's shape is unknown, so it was assumed to be circular",
    Flag.ASSUMED_FACE_ON: "There is no disk geometry, so the galaxy was assumed to be face-on",
    Flag.TRUNCATED: "The bar extends beyond the edge of the map",
    f"disk_{Flag.TRUNCATED}": "The edge of the image is within 1.1 R90 of the center",
    Flag.CENTER_MASKED: "The nucleus is masked, so the center is that of the surrounding flux",
    Flag.CENTER_OFFSET: "The catalog position is over 1.5 arcsec from the map's center",
    Flag.BLENDED: "A companion overlaps the disk, and may contribute to its measurements",
    Flag.SHAPE_MISMATCH: "The isophotes' and the network's disk shapes differ by over 3 sigma",
    Flag.BANDS_SHIFTED: "The bands' WCS disagreed, so they were registered by their flux",
    Flag.CRITICAL_QUALITY: "MaNGA marked the observation as unfit for science",
    Flag.SEEING_ASSUMED: "The PSF FWHM is the survey's median, not this observation's",
    Flag.SEEING_UNKNOWN: "The PSF FWHM is unknown, so there is no PSF matching or beam model",
    Flag.SKY_NOT_MEASURED: "The galaxy fills the image, so the survey's background was kept",
    Flag.SKY_OFFSET: "The background seems not to be subtracted, and preprocessing is off",
    Flag.BAD_GEOMETRY: "MaNGA marked the header's geometry as invalid, so it was not used",
    Flag.WCS_ASSUMED: "The maps were centered on their field, which may be 3 arcsec off",
    Flag.MISSING_BAND: "The map was predicted from a single band",
    Flag.NO_GALAXY: "No galaxy was detected in the image from which the map was predicted",
    Flag.NO_ARMS: "No spiral arms were detected",
    Flag.NO_BAR: "No bar was detected; outside bar_flags, this refers to the map alone",
    Flag.NO_RING: "No ring was detected, or there is no ring map",
    Flag.WEAK: "The feature's map peaks below min_peak",
    Flag.WEAK_ARMS: "The arm map peaks below min_peak, or the probability of arms is under 0.5",
    Flag.WEAK_BAR: "The bar map peaks below min_peak",
    Flag.AMBIGUOUS_WINDING: "The arms wind in both directions",
    Flag.IRREGULAR: "The pitch angle's relative error is large, or no arm could be traced",
    Flag.MERGED: "The arms merge into a band, or a ring joins them",
    Flag.RING: "The galaxy has a ring, which may affect the arms",
    Flag.PITCH_MISMATCH: "The map's and the network's pitch angles differ by over 3 sigma",
    Flag.FRAGMENTED: "The bar's mask has several components",
    Flag.LIGHT_BULGE: "The image rejects the map's bar: its isophotes have a bulge's shape",
    Flag.LIGHT_SPIRAL: "The image rejects the map's bar: its isophotes twist like arms",
    Flag.LIGHT_WEAK: "The image rejects the map's bar: its deprojected isophotes are round",
    Flag.OFF_CENTER: "The bar is offset from the disk's center",
    Flag.ROUND: "The bar is nearly round, and may be a bulge",
    Flag.LIGHT_ONLY: "Only the isophotes show the bar, which may be a lens or an oval",
    Flag.NO_ROTATION: "No rotation could be measured in the velocity field",
    Flag.TOO_FEW_PIXELS: "The velocity field has too few independent measurements to fit",
    Flag.INCLINATION_ASSUMED: "The rotation curve uses the photometric inclination",
    Flag.KINEMATICS_DISTURBED: "The velocity field is irregular, or its center is offset",
    Flag.KINEMATICS_MISALIGNED: "The kinematic and photometric orientations disagree",
    Flag.BPT_INCOMPLETE: "A BPT line is missing, so composite or AGN spaxels may be included",
    Flag.IN_CENTER: "The central aperture contains the feature, so its flux fraction is zero",
    Flag.LOW_FLUX_FRACTION: "A value is NaN because it would use under half of the H-alpha flux",
    Flag.MISSING_DATA: "Over a fifth of the pixels in the radial range are masked",
    Flag.OFF_IMAGE: "The radial range extends beyond the data",
    Flag.PARTLY_MAPPED: "The radial range extends beyond the segmentation map",
    Flag.SAME_IMAGE: "The mask was predicted from the measured image, so there is no p-value",
    Flag.UNMEASURABLE: "The feature exists, but this quantity could not be measured for it",
    "alignment_inconclusive": "The alignment of the map with the data could not be confirmed",
    "alignment_corrected": "The map was misaligned with the data, and was corrected",
}
#: The measurements whose failure is flagged as ``NAME_failed`` or ``no_NAME``.
_MEASUREMENT_LABELS = frozendict(
    geometry="The disk geometry",
    inputs="The properties of the inputs",
    bar="The bar",
    arms="The arms",
    rings="The rings",
    colors="Colors",
    regions="A map's regions",
    spectra="Region spectra",
    contrast="A contrast",
    fractions="Flux fractions",
    sweep="The threshold sweep",
    offset="An arm offset",
    bpt="BPT line ratios",
    sfr="The star-formation rate",
    rotation="The rotation curve",
)
#: The flags that a row prefixes with the name of a map, a region or both.
_PREFIXED_FLAG = re.compile(
    r"(.+)_(same_image|low_flux_fraction|unmeasurable|in_center|no_rotation|too_few_pixels"
    r"|kinematics_disturbed|kinematics_misaligned|bpt_incomplete)"
)


def describe_flag(name: str) -> str:
    """Return the meaning of a flag.

    Parameters
    ----------
    name : str
        A flag as a result or a row spells it, with any prefix.

    Returns
    -------
    description : str
        One ASCII sentence without a final period. It is empty for an unknown flag.

    Examples
    --------
    >>> describe_flag("no_bar").partition(";")[0]
    'No bar was detected'
    """
    if description := _DESCRIPTIONS.get(name) or _DESCRIPTIONS.get(name.removeprefix("disk_")):
        return description
    if match := _PREFIXED_FLAG.fullmatch(name):
        return f"{_DESCRIPTIONS[match[2]]} ({match[1].replace('_', ' ')})"
    match = re.fullmatch("no_(.+)|(.+)_failed", name)
    label = match and _MEASUREMENT_LABELS.get(match[1] or match[2])
    return f"{label} could not be measured" if label else ""
