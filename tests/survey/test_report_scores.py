import math
from types import SimpleNamespace

import pytest
from astropy import units as u

from zb3d.survey.report_scores import compute_inconsistency, compute_uncertainty


def test_uncertainty_is_the_largest_relative_error_or_misclassification_probability():
    values = {"arms_pitch_angle": 20, "arms_pitch_angle_error": 4, "bar_length": 5}
    assert compute_uncertainty(values | {"bar_probability": 0.99}) == (0.2, "pitch angle ± 20%")
    score, cause = compute_uncertainty(values | {"bar_probability": 0.6})
    assert score == pytest.approx(0.4) and cause == "probability of a bar 0.60"
    assert math.isnan(compute_uncertainty({})[0])


def test_inconsistency_adds_disagreement_flags_and_pitch_angle_significance():
    arms = SimpleNamespace(
        pitch_angles={"map": 10 * u.deg, "network": 25 * u.deg},
        pitch_angle_errors={"map": 3 * u.deg, "network": 4 * u.deg},
    )
    flags = ["light_spiral", "no_ring", "light_spiral"]
    assert compute_inconsistency(flags, arms) == (2, "light_spiral, map 10°, network 25° (3.0σ)")
    arms.pitch_angles["network"] = math.nan * u.deg
    assert compute_inconsistency([], arms) == (0, "")
