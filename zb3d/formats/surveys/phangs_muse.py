"""The MAPS files of PHANGS-MUSE (Emsellem et al. 2022), with one extension for each map."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from zb3d.flags import Flag
from zb3d.formats.fits.file import HDU, FitsFile
from zb3d.formats.fits.layer import Layer, LayerSet
from zb3d.formats.fits.units import parse_unit
from zb3d.formats.surveys.manga import correct_broadening

#: The PSF FWHM at native resolution, and the side of a spaxel, in arcsec. Mosaics span 0.7 to 1.0.
MEDIAN_PSF_FWHM, _SPAXEL_SCALE = 0.8, 0.2
#: Such as NGC4321_MAPS.fits, NGC4321_MAPS_copt_1.16asec.fits and IC5332-0.87asec_MAPS.fits.
_STEM = re.compile(r"([A-Z]+\d+[A-Z]?)(?:-[\d.]+asec)?_MAPS(?:_.*)?", re.IGNORECASE)
_PSF_FWHM_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)asec")
_LINE_UNIT = "1e-20 erg / (s cm2)"
_ALIASES = frozendict(
    Halpha="HA6562_FLUX",
    Hbeta="HB4861_FLUX",
    OIII5007="OIII5006_FLUX",
    OI6300="OI6300_FLUX",
    NII6583="NII6583_FLUX",
    SII6716="SII6716_FLUX",
    SII6731="SII6730_FLUX",
    gas_velocity="HA6562_VEL",
    stellar_velocity="V_STARS",
    stellar_dispersion="SIGMA_STARS",
    continuum="FLUX",
)


def is_maps(file: FitsFile) -> bool:
    """Return whether ``file`` is a PHANGS-MUSE MAPS file."""
    return file.find_hdu("HA6562_FLUX") is not None


def parse_galaxy_name(stem: str) -> str | None:
    """Return the galaxy in a MAPS file's name without its suffixes, or None for any other name."""
    return match[1] if (match := _STEM.fullmatch(stem)) else None


def read_maps(file: FitsFile) -> LayerSet:
    """Return a loader for every extension that is not an error or a correction."""
    match = _PSF_FWHM_IN_NAME.search(Path(file.name).name)
    psf_fwhm = float(match[1]) if match else MEDIAN_PSF_FWHM
    loaders: dict[str, Callable[[bool], Layer]] = {
        hdu.name: partial(_read_extension, file, hdu, psf_fwhm)
        for hdu in file.images
        if len(hdu.shape) == 2 and not re.search(r"^FORM_ERR_|_ERR$|_CORR$", hdu.name)
    }
    aliases = dict(_ALIASES)
    if file.find_hdu("HA6562_SIGMA_CORR"):  # Without it, the instrumental width is unknown.
        aliases["gas_dispersion"] = "HA6562_SIGMA"
    flags = [] if match else [Flag.SEEING_ASSUMED.value]
    meta = {"survey": "PHANGS-MUSE", "source": file.name, "flags": flags}
    return LayerSet(loaders, aliases, None, meta)


def _read_extension(file: FitsFile, hdu: HDU, psf_fwhm: float, corrected: bool) -> Layer:
    name = hdu.name
    error = file.find_hdu(f"{name}_ERR") or file.find_hdu(f"FORM_ERR_{name}")
    # PSF homogenization convolves the noise, whose correlation length is sqrt(2) kernel sigmas.
    kernel_fwhm = math.sqrt(max(psf_fwhm**2 - MEDIAN_PSF_FWHM**2, 0)) / _SPAXEL_SCALE
    layer = Layer(
        hdu.data,
        wcs=file.find_wcs_header(hdu),
        error=None if error is None else error.data,
        mask=None if error is None else ~(error.data > 0),
        psf=psf_fwhm,
        correlation=kernel_fwhm / math.sqrt(4 * math.log(2)),
        meta={"name": name, "source": file.name},
        kind="flux" if name.endswith("FLUX") else "ratio",
    )
    if name.endswith("_FLUX"):
        layer.unit = parse_unit(_LINE_UNIT)
    elif re.search(r"^(V|SIGMA)_STARS|_(VEL|SIGMA)$", name):
        layer.unit, layer.kind = parse_unit("km / s"), "velocity"
        layer.meta["rotation_free"] = "SIGMA" in name
        if flux := file.find_hdu(f"{name.rpartition('_')[0]}_FLUX"):
            layer.weights = _read_extension(file, flux, psf_fwhm, corrected)
    if name.endswith("_STARS") and (bins := file.find_hdu("BIN_ID")):
        layer.bins = np.where(np.isfinite(bins.data), bins.data, -1)
    if corrected and (correction := file.find_hdu(f"{name}_CORR")):
        correct_broadening(layer, correction.data, is_dispersion=True)
    return layer
