"""Arm and bar measurements do not depend on the WCS or on the disk's orientation."""

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st

from zb3d import SegmentationMap, measure_arms, measure_bar

SHAPE = (150, 160)
WCS_OPTIONS = st.fixed_dictionaries(
    {
        "angle": st.floats(0, 360),
        "flip": st.sampled_from([(1, 1), (1, -1)]),
        "scale": st.floats(0.28, 0.45),
        "ra": st.sampled_from([0.0, 200.0]),
        "dec": st.floats(-88, 88),
    }
)


def build_geometry(wcs_options, position_angle, inclination):
    wcs, center = (
        helpers.make_wcs(SHAPE, **wcs_options),
        SkyCoord(wcs_options["ra"], wcs_options["dec"], unit=u.deg),
    )
    shape = position_angle, np.cos(np.radians(inclination))
    disk = helpers.make_disk(*shape, center=center)
    return wcs, disk, helpers.compute_polar(wcs, SHAPE, *shape, center)


@given(
    WCS_OPTIONS,
    st.floats(0, 180),
    st.floats(0, 55),
    st.integers(1, 4),
    st.floats(10, 40),
    st.sampled_from("SZ"),
)
def test_measure_arms_recovers_spiral_on_any_grid(
    wcs_options, position_angle, inclination, n_arms, pitch, winding
):
    wcs, disk, polar = build_geometry(wcs_options, position_angle, inclination)
    arms = measure_arms(
        SegmentationMap(helpers.make_spiral(*polar, n_arms, pitch, winding), None, wcs), disk
    )
    assert (arms.n_arms, arms.winding) == (n_arms, winding)
    assert arms.pitch_angle.value == pytest.approx(pitch, abs=1)
    assert "ring" not in arms.flags


@given(WCS_OPTIONS, st.floats(0, 180), st.floats(0, 55), st.floats(8, 20), st.floats(0, 180))
def test_measure_bar_recovers_length_and_angle_on_any_grid(
    wcs_options, position_angle, inclination, length, angle
):
    wcs, disk, polar = build_geometry(wcs_options, position_angle, inclination)
    bar = measure_bar(
        SegmentationMap(np.zeros(SHAPE), helpers.make_bar(*polar, length, 3.5, angle), wcs), disk
    )
    assert bar.deprojected_length.value == pytest.approx(length, rel=0.05)
    assert abs((bar.deprojected_angle.value - angle + 90) % 180 - 90) < 2
