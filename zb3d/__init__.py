"""Measure the spiral arms and bars of galaxies. Built on Astropy."""

from zb3d._version import __version__
lazy from zb3d import analysis, exceptions, model, plotting, simulate, survey
lazy from zb3d.analysis.comparison.arm_profile import arm_profile
lazy from zb3d.analysis.comparison.colors import bar_colors, color_profile
lazy from zb3d.analysis.comparison.contrast import arm_contrast
lazy from zb3d.analysis.comparison.fractions import measure_flux_fractions
lazy from zb3d.analysis.comparison.offset import arm_offset
lazy from zb3d.analysis.comparison.profiles import (
    azimuthal_profile,
    pixel_table,
    radial_profile,
    region_statistics,
)
lazy from zb3d.analysis.comparison.sweep import threshold_sweep
lazy from zb3d.analysis.kinematics.rotation import fit_rotation_curve
lazy from zb3d.analysis.morphology.arms.measurement import measure_arms
lazy from zb3d.analysis.morphology.bar.measurement import bar_profile, measure_bar
lazy from zb3d.analysis.morphology.fourier import measure_fourier_modes
lazy from zb3d.analysis.morphology.rings import measure_rings
lazy from zb3d.analysis.spectroscopy.ratios import bpt, line_ratio
lazy from zb3d.analysis.spectroscopy.spectra import region_spectra
lazy from zb3d.analysis.statistics.stacking import stack_profiles
lazy from zb3d.analysis.validation.agreement import agreement
lazy from zb3d.analysis.validation.alignment import check_alignment
lazy from zb3d.galaxy.core import Galaxy
lazy from zb3d.maps.cube import Cube
lazy from zb3d.maps.cutout import Cutout
lazy from zb3d.maps.disk import Disk
lazy from zb3d.maps.ifu import IFUMaps
lazy from zb3d.maps.skymap import SkyMap
lazy from zb3d.model import predict, predict_many
lazy from zb3d.segmentation.masks import Masks
lazy from zb3d.segmentation.probability_map import SegmentationMap
lazy from zb3d.survey.release import Release

# `predict` and `predict_many` are omitted, since `from zb3d import *` must not need torch.
__all__ = [
    "Cube",
    "Cutout",
    "Disk",
    "Galaxy",
    "IFUMaps",
    "Masks",
    "Release",
    "SegmentationMap",
    "SkyMap",
    "__version__",
    "agreement",
    "arm_contrast",
    "arm_offset",
    "arm_profile",
    "azimuthal_profile",
    "bar_colors",
    "bar_profile",
    "bpt",
    "check_alignment",
    "color_profile",
    "fit_rotation_curve",
    "line_ratio",
    "measure_arms",
    "measure_bar",
    "measure_flux_fractions",
    "measure_fourier_modes",
    "measure_rings",
    "pixel_table",
    "radial_profile",
    "region_spectra",
    "region_statistics",
    "stack_profiles",
    "threshold_sweep",
]
