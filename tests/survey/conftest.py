"""Fixtures that run batches on the simulated sample."""

import pandas as pd
import pytest

from zb3d.survey import batch


@pytest.fixture(scope="session")
def run_batch():
    """A function that measures a sample directory with one worker."""

    def measure_sample(directory, output, **options):
        defaults = {"cutouts": directory / "cutouts", "catalog": directory / "catalog.ecsv"}
        defaults |= {"workers": 1, "progress": False}
        return batch(directory / "maps", output, **(defaults | options))

    return measure_sample


@pytest.fixture(scope="session")
def reference_output(run_batch, sample, tmp_path_factory):
    """The output directory of an uninterrupted batch."""
    output = tmp_path_factory.mktemp("reference") / "out"
    assert run_batch(sample, output) == {"ok": 6}
    return output


@pytest.fixture
def assert_matches_reference(reference_output):
    def assert_rows_equal(output):
        expected, actual = (
            pd.read_parquet(path).sort_values("id", ignore_index=True)
            for path in (reference_output, output)
        )
        pd.testing.assert_frame_equal(expected, actual)

    return assert_rows_equal
