"""Every flag has a description."""

import pytest

from zb3d.flags import Flag, describe_flag
from zb3d.galaxy.registry import MEASUREMENTS


def test_describe_flag_covers_every_flag_and_measurement_failure():
    failures = [form.format(key) for key in MEASUREMENTS for form in ("no_{}", "{}_failed")]
    names = [*Flag, *(f"disk_{flag}" for flag in Flag), *failures, "alignment_corrected"]
    assert [name for name in names if not describe_flag(name)] == []
    assert all(describe_flag(name).isascii() for name in names)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CO_2-1_arm_unmeasurable", "(CO 2-1 arm)"),
        ("gas_velocity_no_rotation", "(gas velocity)"),
        ("disk_truncated", "R90"),
        ("truncated", "bar"),
        ("no_bar", "No bar"),
        ("bar_failed", "could not be measured"),
    ],
)
def test_describe_flag_distinguishes_prefixes(name, expected):
    assert expected in describe_flag(name)


@pytest.mark.parametrize("name", ["", "disk_", "no_such_flag", "other_failed"])
def test_describe_flag_is_empty_for_unknown_flag(name):
    assert describe_flag(name) == ""
