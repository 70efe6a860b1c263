"""The header conventions and calibration constants of each imaging survey."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from zb3d.formats.fits.file import Header

#: A / E(B-V) for the SFD98 map, as in the Legacy Surveys' catalogues of both hemispheres.
#: They are also the default for the ugrizy bands of an unidentified instrument.
DECAM_EXTINCTION = frozendict(u=3.995, g=3.214, r=2.165, i=1.592, z=1.211, y=1.064)
#: From table 6 of Schlafly and Finkbeiner (2011), for R_V = 3.1.
_SDSS_EXTINCTION = frozendict(u=4.239, g=3.303, r=2.285, i=1.698, z=1.263)
_PS1_EXTINCTION = frozendict(g=3.172, r=2.271, i=1.682, z=1.322, y=1.087)
_RUBIN_EXTINCTION = frozendict(u=4.145, g=3.237, r=2.273, i=1.684, z=1.323, y=1.088)
#: From the DES data releases, and from the HSC pipeline (obs_subaru).
_DES_EXTINCTION = frozendict(u=3.963, g=3.186, r=2.140, i=1.569, z=1.196, y=1.048)
_HSC_EXTINCTION = frozendict(g=3.240, r=2.276, i=1.633, z=1.263, y=1.075)
#: The zero point of Pan-STARRS1 stacks in mag, for an exposure time of 1 s.
_PS1_ZERO_POINT = 25.0
#: The SATUR and ALLMASK bits of each band. The star and galaxy bits mask too large an area.
_LEGACY_BAD_BITS = frozendict(g=(2, 5), r=(3, 6), z=(4, 7), i=(14, 15))
#: The LSST pipeline's mask planes for invalid pixels. Others, such as DETECTED, are informational.
_LSST_BAD_BIT_KEYS = ("MP_BAD", "MP_SAT", "MP_NO_DATA", "MP_UNMASKEDNAN")
#: BAD, SAT and NO_DATA, whose indices are the same in every data set of the LSST pipeline.
_LSST_FIXED_BAD_BITS = 1 << 0 | 1 << 1 | 1 << 8
#: The AB zero point of HSC's coadds, in mag.
_HSC_ZERO_POINT = 27.0
#: BASS and MzLS supply the Legacy Surveys from this declination in degrees, at Galactic b > 0.
_LEGACY_NORTH_MIN_DEC = 32.375
#: The ICRS position of the north Galactic pole, in degrees.
_GALACTIC_POLE_RA, _GALACTIC_POLE_DEC = 192.85948, 27.12825
#: The cards that name a telescope or a pipeline. The Legacy Surveys viewer writes none of them.
_PROVENANCE_KEYS = ("TELESCOP", "INSTRUME", "FLUXMAG0")
ALL_BITS = -1


@dataclass(frozen=True)
class ViewerLayer:
    """The calibration of a survey's cutouts from the Legacy Surveys viewer, which have no BUNIT."""

    #: The pixel scale in arcsec to which the fluxes refer, at any zoom.
    pixel_scale: float
    #: In mag; that of nanomaggies by default. None if `Survey.read_zero_point` supplies it.
    zero_point: float | None = 22.5


def _read_declared_bad_bits(header: Header, band: str, default: int = ALL_BITS) -> int:
    """Return the bit mask of invalid pixels, if the LSST pipeline's cards define the bits."""
    bits = {bit for bit in map(header.get, _LSST_BAD_BIT_KEYS) if isinstance(bit, int)}
    return sum(1 << bit for bit in bits) if bits else default


@dataclass(frozen=True)
class Survey:
    """A test that identifies a survey's headers, and the values that those headers omit."""

    name: str
    matches: Callable[[Header], Any] = lambda header: False
    #: Readers of the band name and the zero point, if these are not in the standard cards.
    read_band: Callable[[Header], Any] = lambda header: None
    read_zero_point: Callable[[Header, str], float | None] = lambda header, band: None
    #: The AB magnitude minus the survey's magnitude, by band.
    ab_offsets: Mapping[str, float] = frozendict()
    #: In arcsec, by band.
    median_psf_fwhm: Mapping[str, float] = frozendict()
    extinction: Mapping[str, float] = DECAM_EXTINCTION
    #: Returns the bit mask of the flags that invalidate a pixel in a band.
    bad_bits: Callable[[Header, str], int] = _read_declared_bad_bits
    #: Standard band names, by the survey's abbreviation.
    band_aliases: Mapping[str, str] = frozendict()
    viewer_layer: ViewerLayer | None = None


def _has_text(header: Header, text: str, *keys: str) -> bool:
    keys = keys or ("SURVEY", "ORIGIN", "TELESCOP", "INSTRUME")
    return any(text in str(header.get(key, "")).upper() for key in keys)


def _read_lsst_bad_bits(header: Header, band: str) -> int:
    return _read_declared_bad_bits(header, band, _LSST_FIXED_BAD_BITS)


def _read_ps1_zero_point(header: Header, band: str) -> float | None:
    if (exposure := header.get("EXPTIME")) and exposure > 0:
        return header.get("FPA.ZP", _PS1_ZERO_POINT) + 2.5 * math.log10(exposure)
    return None


def _is_anonymous_stack(header: Header) -> bool:
    """Return whether a header lists optical bands, and identifies neither a survey nor a unit."""
    if any(key in header for key in ("SURVEY", "VERSION", "BUNIT", *_PROVENANCE_KEYS)):
        return False
    return set(str(header.get("BANDS") or "?").lower()) <= set("grizy")


def _is_legacy(header: Header) -> bool:
    if any(_has_text(header, name, "SURVEY") for name in ("DECALS", "LEGACY", "MZLS", "BASS")):
        return True
    # Up to version 0.5.0, zb3d wrote only simulated cutouts, and without SURVEY.
    is_stored = header.get("IMAGETYP") == "IMAGE" and header.get("SIMULATE") is True
    return is_stored and _is_anonymous_stack(header)


def _is_legacy_north(header: Header) -> bool:
    """Return whether a cutout is from BASS and MzLS, by its data release or else its position."""
    if not _is_legacy(header):
        return False
    version = str(header.get("VERSION", "")).upper()
    if "NORTH" in version or version in ("DR4", "DR6"):
        return True
    if "SOUTH" in version or version in ("DR1", "DR2", "DR3", "DR5", "DR7"):
        return False
    ra, dec = header.get("CRVAL1"), header.get("CRVAL2")
    if not (isinstance(ra, int | float) and isinstance(dec, int | float)):
        return False
    return dec >= _LEGACY_NORTH_MIN_DEC and _is_galactic_north(ra, dec)


def _is_galactic_north(ra: float, dec: float) -> bool:
    """Return whether b > 0 at a position in degrees. `SkyCoord` takes longer than a file's read."""
    angles = (ra - _GALACTIC_POLE_RA, dec, _GALACTIC_POLE_DEC)
    ra_offset, dec, pole_dec = map(math.radians, angles)
    return math.tan(dec) * math.tan(pole_dec) + math.cos(ra_offset) > 0


def _is_hsc(header: Header) -> bool:
    if _has_text(header, "HSC") or _has_text(header, "HYPER SUPRIME"):
        return True
    # HSC's cutout service names no instrument, and other users of its pipeline do.
    if isinstance(flux := header.get("FLUXMAG0"), int | float):
        is_coadd = math.isclose(flux, 10 ** (0.4 * _HSC_ZERO_POINT), rel_tol=1e-3)
        return is_coadd and "INSTRUME" not in header
    # HSC is the viewer's only optical layer without a SURVEY card.
    return "IMAGEW" in header and _is_anonymous_stack(header)


def _is_ps1(header: Header) -> bool:
    return "PSCAMERA" in header or _has_text(header, "PS1", "FPA.TELESCOPE", "SURVEY", "TELESCOP")


LEGACY = Survey(
    "Legacy Surveys",
    _is_legacy,
    median_psf_fwhm=frozendict(g=1.29, r=1.18, z=1.11),
    bad_bits=lambda header, band: sum(1 << bit for bit in _LEGACY_BAD_BITS.get(band, ())),
    viewer_layer=ViewerLayer(0.262),
)
_SURVEYS = (
    replace(LEGACY, matches=_is_legacy_north, median_psf_fwhm=frozendict(g=1.60, r=1.42, z=1.04)),
    LEGACY,
    Survey(
        "SDSS",
        lambda header: _has_text(header, "SDSS", "SURVEY", "ORIGIN", "TELESCOP"),
        read_band=lambda header: str(header.get("SURVEY", "")).partition("SDSS-")[2][:1],
        ab_offsets=frozendict(u=-0.04, z=0.02),
        median_psf_fwhm=frozendict(u=1.53, g=1.44, r=1.32, i=1.26, z=1.29),
        extinction=_SDSS_EXTINCTION,
        viewer_layer=ViewerLayer(0.396),
    ),
    Survey(
        "Pan-STARRS1",
        _is_ps1,
        read_band=lambda header: header.get("FPA.FILTER"),
        read_zero_point=_read_ps1_zero_point,
        median_psf_fwhm=frozendict(g=1.31, r=1.19, i=1.11, z=1.07, y=1.02),
        extinction=_PS1_EXTINCTION,
        viewer_layer=ViewerLayer(0.25),
    ),
    Survey(
        "DES",
        lambda header: "DES_EXT" in header or str(header.get("SURVEY")).upper().startswith("DES"),
        median_psf_fwhm=frozendict(g=1.11, r=0.95, i=0.88, z=0.83, y=0.90),
        extinction=_DES_EXTINCTION,
        viewer_layer=ViewerLayer(0.262),
    ),
    Survey(
        "HSC",
        _is_hsc,
        median_psf_fwhm=frozendict(g=0.79, r=0.75, i=0.61, z=0.68, y=0.68),
        extinction=_HSC_EXTINCTION,
        bad_bits=_read_lsst_bad_bits,
        viewer_layer=ViewerLayer(0.168, _HSC_ZERO_POINT),
    ),
    Survey(
        "Rubin",
        lambda header: any(_has_text(header, name) for name in ("LSST", "RUBIN", "SIMONYI")),
        extinction=_RUBIN_EXTINCTION,
        bad_bits=_read_lsst_bad_bits,
    ),
    Survey(
        "WISE",
        lambda header: _has_text(header, "WISE"),
        read_band=lambda header: (
            f"w{header['BAND']}" if isinstance(header.get("BAND"), int) else ""
        ),
        ab_offsets=frozendict(w1=2.699, w2=3.339, w3=5.174, w4=6.620),
        median_psf_fwhm=frozendict(w1=6.1, w2=6.4, w3=6.5, w4=12.0),
        band_aliases=frozendict({number: f"w{number}" for number in "1234"}),
        viewer_layer=ViewerLayer(2.75),
    ),
    Survey(
        "2MASS",
        lambda header: _has_text(header, "2MASS"),
        ab_offsets=frozendict(j=0.91, h=1.39, k=1.85, ks=1.85),
    ),
    Survey(
        "GALEX",
        lambda header: "MPSTYPE" in header or "NHVNOM" in header or _has_text(header, "GALEX"),
        read_band=lambda header: {1: "nuv", 2: "fuv"}.get(header.get("BAND", 0)),
        read_zero_point=lambda header, band: {"nuv": 20.08, "fuv": 18.82}.get(band),
        median_psf_fwhm=frozendict(nuv=5.3, fuv=4.2),
        band_aliases=frozendict(n="nuv", f="fuv"),
        viewer_layer=ViewerLayer(1.5, None),
    ),
    Survey(
        "Spitzer",
        lambda header: _has_text(header, "IRAC", "INSTRUME"),
        read_band=lambda header: f"irac{header.get('CHNLNUM', '')}",
    ),
    Survey(
        "JWST",
        lambda header: _has_text(header, "JWST", "TELESCOP"),
        bad_bits=lambda header, band: 1,  # DO_NOT_USE
    ),
)


def find_viewer_layer(header: Header, survey: Survey) -> ViewerLayer | None:
    """Return the calibration of a cutout from the Legacy Surveys viewer, or else None."""
    has_bands = "BANDS" in header or "BAND0" in header
    has_layer = "SURVEY" in header or "IMAGEW" in header
    is_cutout = has_bands and has_layer and not any(key in header for key in _PROVENANCE_KEYS)
    return survey.viewer_layer if is_cutout or survey.name == LEGACY.name else None


def identify_survey(header: Header) -> Survey:
    """Return the survey that wrote a header, or a default `Survey` with an empty name."""
    return next((survey for survey in _SURVEYS if survey.matches(header)), Survey(""))
