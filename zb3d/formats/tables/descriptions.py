"""The description of each column of a galaxy's row. The text is ASCII, as FITS and MRT require."""

import re

__all__ = ["describe_column"]

_COLUMNS = frozendict(
    id="Galaxy identifier",
    status="ok, or the cause of the failure",
    message="Why a measurement failed",
    flags="Quality flags, separated by spaces",
    catalog_digest="Digest of the catalog values that were used",
    overrides="Manual corrections that were applied, as JSON",
    verdict="Verdict of the visual inspection",
    ra="Right ascension of the disk center (ICRS)",
    dec="Declination of the disk center (ICRS)",
    x="Zero-based pixel column of the disk center",
    y="Zero-based pixel row of the disk center",
    position_angle="Position angle of the disk major axis, east of north",
    axis_ratio="Minor-to-major axis ratio of the disk",
    redshift="Redshift",
    distance_mpc="Distance",
    r50="Semi-major axis that encloses 50% of the flux",
    r90="Semi-major axis that encloses 90% of the flux",
    disk_origin="Origin of the disk geometry",
    image_ra="Right ascension assigned to the center of the RGB image",
    image_dec="Declination assigned to the center of the RGB image",
    pixel_scale="Pixel scale assigned to the RGB image",
    ebv="Galactic E(B-V) used for the extinction correction",
    simulated="Whether the segmentation map is simulated",
    map_model="Model that predicted the segmentation map",
    alignment="Result of the alignment check of the map with the image",
    ifu_source="File of the IFU maps",
    spiral_level="Threshold of the arm mask",
    bar_level="Threshold of the bar mask",
    ring_level="Threshold of the ring mask",
    spiral_peak="Maximum of the arm probability map",
    bar_peak="Maximum of the bar probability map",
    ring_peak="Maximum of the ring probability map",
    color="Bands of the color columns",
    seeing_blue="PSF FWHM of the bluer band",
    seeing_red="PSF FWHM of the redder band",
    seeing_from="Origin of the PSF FWHM",
    fraction_left_out="Fraction of the disk that is masked",
    bar_color="Median pixel color of the bar",
    nonbar_color="Median pixel color outside the bar, within R90",
    all_color="Median pixel color within R90",
    spectrum_wavelength="Spectral coordinate of the region spectra",
    spectrum_shifted_by="Velocity field by which the spaxels were shifted before averaging",
    bar_length="Full length of the bar on the sky",
    bar_width="Full width of the bar on the sky",
    bar_deprojected_length="Full length of the bar in the disk plane",
    bar_deprojected_width="Full width of the bar in the disk plane",
    bar_length_kpc="Full physical length of the bar on the sky",
    bar_deprojected_length_kpc="Full physical length of the bar in the disk plane",
    bar_position_angle="Position angle of the bar, east of north",
    bar_deprojected_angle="Angle of the bar from the disk major axis, in the disk plane",
    bar_axis_ratio="Axis ratio of the bar on the sky",
    bar_deprojected_axis_ratio="Axis ratio of the bar in the disk plane",
    bar_strength="Bar strength: maximum relative m = 2 Fourier amplitude",
    bar_ellipticity="Maximum deprojected ellipticity of the bar isophotes",
    bar_probability="Probability of a bar",
    bar_light_evidence="Log odds of a bar from the isophotes and Fourier modes alone",
    bar_flags="Quality flags of the bar, separated by spaces",
    arms_pitch_angle="Mean pitch angle of the arms in the disk plane",
    arms_n_arms="Number of spiral arms",
    arms_probability="Probability of spiral arms",
    arms_n_arms_probability="Probability of the number of arms",
    arms_winding="Winding direction on the sky: S or Z",
    arms_winding_confidence="Dominance of the winding direction, from 0 to 1",
    arms_coherence="Fraction of the azimuthal variance that one logarithmic spiral explains",
    arms_peak="Maximum of the arm probability map outside the exclusions",
    arms_flags="Quality flags of the arms, separated by spaces",
    arms_each_radius_min="Inner deprojected radius of each arm, strongest first",
    arms_each_radius_max="Outer deprojected radius of each arm, strongest first",
    arms_each_length="Deprojected length of each arm, strongest first",
    arms_each_width="Deprojected width of each arm, strongest first",
    arms_each_pitch_angle="Pitch angle of each arm, strongest first",
    n_rings="Number of rings",
    rotation_map="Velocity field that was fitted",
    rotation_flags="Quality flags of the rotation fit, separated by spaces",
    rotation_systemic_velocity="Systemic velocity, in the frame of the velocity field",
    rotation_outer_velocity="Mean rotation velocity of the outer half of the annuli",
    rotation_position_angle="Kinematic position angle of the receding side, east of north",
    rotation_inclination="Inclination of the rotation curve, kinematic and photometric combined",
    rotation_kinematic_inclination="Inclination from the velocity field alone",
    rotation_misalignment="Kinematic minus photometric position angle",
    rotation_scatter="Intrinsic scatter of the velocity residuals",
    rotation_center_offset="Separation of the kinematic and photometric centers",
    rotation_center_error="Uncertainty in each coordinate of the kinematic center",
    rotation_curve_radius="Radius of each annulus of the rotation curve",
    rotation_curve_velocity="Rotation velocity V in each annulus",
    rotation_curve_projected_velocity="V sin(i) in each annulus",
    rotation_curve_radial_velocity="Radial velocity term in each annulus",
    rotation_curve_m2_amplitude="Amplitude of the m = 2 flow in each annulus",
)
_RING_FIELDS = frozendict(
    radius="Semi-major axis on the sky",
    width="Deprojected radial FWHM",
    deprojected_radius="Semi-major axis in the disk plane",
    axis_ratio="Axis ratio on the sky",
    deprojected_axis_ratio="Axis ratio in the disk plane",
    position_angle="Position angle, east of north,",
    coverage="Traced fraction of the circumference",
)
_REGION_LABELS = frozendict(
    arm="the arms",
    bar="the bar",
    ring="the rings",
    center="the center",
    interarm="the interarm disk",
    all="the whole disk",
)
_REGION = f"(?P<region>{'|'.join(_REGION_LABELS)})"
_MAP_REGION = f"(?P<map>.+)_{_REGION}"
_CONTRAST = "{map} contrast of {region} with the interarm disk"
#: The columns whose names contain a map or a region. The first pattern that matches is used.
_PATTERNS = (
    (f"{_REGION}_flux_profile", "Color of {region} from summed fluxes, from 0.2 to 1 R90"),
    (f"{_REGION}_pixel_profile", "Mean pixel color of {region}, from 0.2 to 1 R90"),
    (f"{_REGION}_color_difference", "Color of {region} minus the interarm color at equal radius"),
    (f"spectrum_{_REGION}", "Mean spectrum of {region}"),
    (f"bpt_{_REGION}_nii_halpha", "log([N II] 6583 / H-alpha) of {region}"),
    (f"bpt_{_REGION}_oiii_hbeta", "log([O III] 5007 / H-beta) of {region}"),
    (f"sfr_total_{_REGION}", "Total star-formation rate of {region}"),
    (f"{_MAP_REGION}_contrast_value", f"{_CONTRAST} at equal radius"),
    (f"{_MAP_REGION}_contrast_noise_error", f"Noise-only uncertainty in the {_CONTRAST}"),
    (f"{_MAP_REGION}_contrast_error", f"Uncertainty in the {_CONTRAST}"),
    (f"{_MAP_REGION}_contrast_p_value", f"Mask-rotation p-value of the {_CONTRAST}"),
    (f"{_MAP_REGION}_contrast_deblurred", f"PSF-corrected {_CONTRAST}"),
    (f"{_MAP_REGION}_contrast_profile", f"{_CONTRAST} in equal annuli"),
    (rf"{_MAP_REGION}_contrast_at_(?P<level>\d+)", _CONTRAST + ", masked at percentile {level}"),
    (f"{_MAP_REGION}_fraction_of_flux", "Fraction of the {map} flux within R90 in {region}"),
    (f"{_MAP_REGION}_fraction_of_area", "Fraction of the valid {map} area within R90 in {region}"),
    (f"{_MAP_REGION}_flux_fraction", "Fraction of the H-alpha flux of {region} used for {map}"),
    (f"{_MAP_REGION}_n_pixels", "Number of valid {map} pixels in {region}"),
    (f"{_MAP_REGION}_profile", "Mean {map} of {region} in equal annuli"),
    (_MAP_REGION, "Mean {map} of {region}"),
    ("(?P<map>.+)_comparison", "Whether the {map} contrasts are ratios or differences"),
    ("(?P<map>.+)_offset", "Azimuthal offset of {map} from the arms in equal annuli"),
    ("(?P<map>.+)_alignment", "Result of the alignment check of the map with {map}"),
)


def describe_column(name: str) -> str:
    """Return the meaning of a column of a galaxy's row.

    Parameters
    ----------
    name : str
        A column of `zb3d.Galaxy.measure` or of a batch, with any "[UNIT]" suffix.

    Returns
    -------
    description : str
        A phrase without the unit or a final period. It is empty for an unknown column.

    Examples
    --------
    >>> describe_column("CO_arm")
    'Mean CO of the arms'
    """
    name = re.sub(r" \[[^\[]*\]$", "", name)
    if name in _COLUMNS:
        return _COLUMNS[name]
    kind, _, field = name.partition("_ring_")
    if kind in ("inner", "outer") and field in _RING_FIELDS:
        return f"{_RING_FIELDS[field]} of the largest {kind} ring"
    for pattern, template in _PATTERNS:
        if match := re.fullmatch(pattern, name):
            groups = match.groupdict()
            return template.format_map(
                groups | {"region": _REGION_LABELS.get(groups.get("region", ""))}
            )
    quantity = name.removesuffix("_error")
    return f"Uncertainty in {quantity}" if quantity != name and describe_column(quantity) else ""
