"""Emission-line diagnostics, and the result types of the measurements in `zb3d`."""

from zb3d.analysis.comparison.contrast import Contrast
from zb3d.analysis.kinematics.rotation import RotationCurve
from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.analysis.morphology.fourier import FourierModes
from zb3d.analysis.spectroscopy.gas import attenuation, bpt_class, metallicity, sfr_density
from zb3d.analysis.spectroscopy.star_formation import measure_sfr
from zb3d.analysis.validation.alignment import Alignment

__all__ = [
    "Alignment",
    "Arms",
    "Bar",
    "Contrast",
    "FourierModes",
    "RotationCurve",
    "attenuation",
    "bpt_class",
    "measure_sfr",
    "metallicity",
    "sfr_density",
]
