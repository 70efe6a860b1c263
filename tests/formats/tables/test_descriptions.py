"""Every column has a description."""

import pytest

from zb3d.formats.tables.descriptions import describe_column
from zb3d.galaxy.columns import EXTRA_COLUMN_UNITS
from zb3d.galaxy.registry import MEASUREMENTS


def test_describe_column_is_distinct_for_every_declared_column():
    templates = [name for entry in MEASUREMENTS.values() for name in entry.columns]
    names = {name.format("CO_2-1") for name in templates} | set(EXTRA_COLUMN_UNITS)
    descriptions = {name: describe_column(name) for name in names}
    assert [name for name, text in descriptions.items() if not (text and text.isascii())] == []
    assert len(set(descriptions.values())) == len(names)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CO_interarm [Jy]", "Mean CO of the interarm disk"),
        ("{x}_arm", "Mean {x} of the arms"),
        ("bar_length_error", "Uncertainty in bar_length"),
        ("mass", ""),
        ("mass_error", ""),
    ],
)
def test_describe_column_parses_name(name, expected):
    assert describe_column(name) == expected
