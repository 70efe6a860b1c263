"""Unit strings as astronomical software spells them."""

import pickle

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits

from zb3d import Masks, SkyMap, region_statistics
from zb3d.formats.fits.units import as_unit, format_unit, parse_unit

SPELLINGS = {
    "Jy m / (beam s)": ["JY/B*M/S", "Jy/beam m/s", "Jy/beam*m/s", "JY/BEAM.M/S"],
    "Jy km / (beam s)": [
        "Jy/beam.km/s",
        "JY/BEAM.KM/S",
        "Jy/beam km s-1",
        "km/s Jy/beam",
        "Jy km/s/beam",
        "Jy/beam * km/s",
        "Jy beam-1 km s-1",
        "JY/B*KM/S",
    ],
    "Jy Hz / beam": ["JY/B*HZ", "Jy/beam.Hz"],
    "Jy / beam": ["JY/BEAM", "JY/B", "Jy/bm"],
    "mJy / beam": ["MJY/BEAM", "mJy/beam", "mJY/BEAM"],
    "MJy / sr": ["MJY/SR", "MJy/sr", "Mjy/sr", "MJy/steradian"],
    "MJy km / (sr s)": ["MJy/sr km/s"],
    "Jy2 / beam2": ["(Jy/beam)**2", "(JY/BEAM)^2"],
    "uJy": ["UJY", "microJy"],
    "K": ["K (Tmb)", "K (Ta*)", "KELVIN"],
    "K km / s": ["K.km/s", "K*KM/S", "K km s^-1", "K (Tmb).km/s", "K KM/S"],
    "m / s": ["METR/SEC", "M/S", "M/SEC", "m s-1"],
    "km / s": ["KM/S", "KM/SEC", "km s-1", "kms-1"],
    "electron / s": ["ELECTRONS/S", "e-/s", "e/s", "electrons/sec"],
    "ct / s": ["COUNTS/S", "cps"],
    "1e-20 erg / (Angstrom s cm2)": [
        "10**(-20)*erg/s/cm**2/Angstrom",
        "1E-20 erg/s/cm^2/A",
        "10^-20 ERG/S/CM2/ANG",
        "1e-20 erg s-1 cm-2 A-1 spaxel-1",
    ],
    "solMass / yr": ["Msun/yr", "M_sun/yr"],
    "": ["UNITLESS"],
}


@pytest.mark.parametrize(
    ("text", "expected"), [(text, unit) for unit, texts in SPELLINGS.items() for text in texts]
)
def test_parse_unit_accepts_software_spelling(text, expected):
    assert parse_unit(text) == as_unit(text) == u.Unit(expected)
    assert as_unit(format_unit(parse_unit(text))) == u.Unit(expected)


@pytest.mark.parametrize("text", ["ELECTRONS/S", "ARBITRARY UNITS"])
def test_pickled_map_has_equal_unit(text):
    skymap = SkyMap(np.ones((4, 4)), unit=text)
    assert pickle.loads(pickle.dumps(skymap)).unit == skymap.unit
    assert pickle.loads(pickle.dumps(skymap.unit**2)) == skymap.unit**2


def test_aips_moment_maps_have_correct_sum_and_kind(tmp_path):
    for name, unit in {"flux": "JY/B*M/S", "velocity": "METR/SEC"}.items():
        header = helpers.make_header((64, 64), 1.5, BUNIT=unit, BMAJ=9 / 3600, BMIN=9 / 3600)
        fits.writeto(tmp_path / f"{name}.fits", np.ones((64, 64)), header)
    flux = SkyMap.read(tmp_path / "flux.fits")
    masks = Masks(np.ones((64, 64), bool), None, flux.wcs)
    (total,) = region_statistics(flux, masks, statistic="sum", regions=["arm"])["value"]
    assert total.to_value("Jy m/s") == pytest.approx(100.4, abs=0.05)
    assert SkyMap.read(tmp_path / "velocity.fits").kind == "velocity"
