"""Coordinates agree with Astropy, and measurements are independent of the projection."""

from pathlib import Path

import astropy.wcs
import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st

import zb3d

SHAPE, SCALE = (150, 150), 0.4


def build_header(projection, angle):
    header = helpers.make_header(
        SHAPE, SCALE, angle=angle, flip=(-1 if projection == "mirrored" else 1, 1)
    )
    if projection in ("SIN", "TPV", "TAN-SIP"):
        header.update(CTYPE1=f"RA---{projection}", CTYPE2=f"DEC--{projection}")
    if projection == "TPV":
        header.update(PV1_1=1.0, PV2_1=1.0, PV1_4=3.0, PV2_5=-2.0)
    if projection == "TAN-SIP":
        header.update(A_ORDER=2, B_ORDER=2, A_2_0=3e-4, B_1_1=-2e-4)
    if projection == "Galactic":
        center = helpers.CENTER.galactic
        header.update(
            CTYPE1="GLON-TAN", CTYPE2="GLAT-TAN", CRVAL1=center.l.deg, CRVAL2=center.b.deg
        )
    return header


def measure_galaxy(header, directory):
    radius, azimuth = helpers.compute_polar(WCS(header), SHAPE, 40, 0.7)
    arms, bar = helpers.make_spiral(radius, azimuth), helpers.make_bar(radius, azimuth, 8, 3)
    flux = np.exp(-radius / 5) * (1 + arms + bar)
    header.update(BANDS="gr", MAGZERO=25.0)
    fits.writeto(directory / "image.fits", np.array([(0.5 + 0.1 * arms) * flux, flux]), header)
    zb3d.SegmentationMap(arms, bar, header).write(directory / "map.fits")
    galaxy = zb3d.Galaxy(
        zb3d.SegmentationMap.read(directory / "map.fits"),
        cutout=zb3d.Cutout.read(directory / "image.fits", psf=1 * u.arcsec),
        threshold={"max_fraction": 0.4},
    )
    row, inputs = galaxy.measure("bar", "arms", "offset"), (galaxy["r"], galaxy.masks, galaxy.disk)
    row["r_arm_contrast_value"] = galaxy.contrast("r", n_rotations=0).value
    assert row["message"] == "" and len(galaxy.plot().images)
    tables = [
        zb3d.radial_profile(*inputs, bins=3, regions="all"),
        zb3d.azimuthal_profile(*inputs, bins=4, regions="all"),
        zb3d.bar_profile(galaxy["r"], galaxy.bar, bins=3),
        galaxy.regions("r"),
    ]
    return row, np.concatenate([table["value"].value for table in tables])


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return measure_galaxy(build_header("TAN", 0), tmp_path_factory.mktemp("reference"))


@pytest.mark.parametrize("projection", ["TAN", "SIN", "TAN-SIP", "TPV", "Galactic", "mirrored"])
@settings(max_examples=2)
@given(angle=st.floats(5, 355))
def test_measurements_are_independent_of_projection(reference, tmp_path_factory, projection, angle):
    row, profiles = measure_galaxy(build_header(projection, angle), tmp_path_factory.mktemp("grid"))
    tolerances = {"ra": 3e-5, "dec": 3e-5, "position_angle": 2, "axis_ratio": 0.02, "r90": 0.5}
    tolerances |= {"arms_pitch_angle": 1, "arms_n_arms": 0, "bar_length": 0.3, "all_color": 0.01}
    tolerances |= {
        "bar_position_angle": 2,
        "arm_color_difference": 0.005,
        "r_arm_contrast_value": 0.02,
    }
    for name, tolerance in tolerances.items():
        assert row[name].value == pytest.approx(reference[0][name].value, abs=tolerance), name
    assert row["arms_winding"] == reference[0]["arms_winding"]
    assert np.nanmax(np.abs(row["r_offset"] - reference[0]["r_offset"])) < 2 * u.deg
    np.testing.assert_allclose(profiles, reference[1], rtol=0.05)


def assert_coordinates_match(header, wcs):
    grid = zb3d.SkyMap(np.zeros((40, 40)), header).grid
    x, y = np.array([0.0, 39, 12]), np.array([0.0, 5, 39])
    expected = wcs.pixel_to_world(x, y).icrs.represent_as("unitspherical").to_cartesian().xyz.value
    actual = grid.pixel_to_vector(x, y)
    separation = np.linalg.norm(actual / np.linalg.norm(actual, axis=0) - expected, axis=0)
    assert np.degrees(separation).max() * 3600 < 0.01 * grid.scale + 0.05


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "cards",
    [
        {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "CRPIX1": -9000.0, "PV1_1": 1.0, "PV2_1": 1.0,
         "PV1_7": 0.01},
        {"CRPIX1": -9000.0, "PV1_0": 0.0, "PV1_1": 1.0, "PV2_1": 1.0, "PV1_7": 0.01},
        {"PC01_01": 0.6, "PC01_02": 0.8, "PC02_01": -0.8, "PC02_02": 0.6},
        {"CD001001": -6e-5, "CD001002": 8e-5, "CD002001": 8e-5, "CD002002": 6e-5},
        {"LONPOLE": 150.0},
        {"RADESYS": "FK4", "EQUINOX": 1950.0},
    ],
)  # fmt: skip
def test_grid_matches_astropy_for_cards_unsupported_by_tan_matrix(cards):
    header = helpers.make_header((40, 40), 1)
    del header["CD?_?"]
    header.update({"CDELT1": -7e-5, "CDELT2": 7e-5} | cards)
    assert_coordinates_match(header, WCS(header))


@pytest.mark.filterwarnings("ignore")
def test_grid_matches_astropy_for_its_test_headers():
    header_count = 0
    for path in sorted((Path(astropy.wcs.__file__).parent / "tests" / "data").rglob("*.hdr")):
        try:
            header = fits.Header.fromstring(text := path.read_text(), "\n" * ("\n" in text[:82]))
            wcs = WCS(header)
            if wcs.naxis != 2 or not np.isfinite(wcs.pixel_to_world(0, 0).icrs.ra):
                continue
        except Exception:
            continue
        assert_coordinates_match(header, wcs)
        header_count += 1
    assert header_count > 20
