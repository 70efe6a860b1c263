"""The 8-bit histogram agrees with NumPy's."""

import numpy as np
import pytest

from zb3d.kernels.votes import convert_votes, count_votes


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (2, 3), (41, 39)], ids=str)
def test_count_votes_matches_bincount(shape):
    rng = np.random.default_rng(0)
    votes = (rng.integers(0, 256, shape) * (rng.random(shape) < 0.4)).astype(np.uint8)
    votes.flags.writeable = False
    for array in (votes, votes.T, votes[::-1, ::2], ~votes):
        np.testing.assert_array_equal(count_votes(array), np.bincount(array.ravel(), minlength=256))


def test_convert_votes_matches_division():
    votes = np.arange(256, dtype=np.uint8).reshape(8, 32)
    for array in (votes, votes.T, votes[::-1, ::3], votes[:0], votes[:1, :1]):
        np.testing.assert_array_equal(convert_votes(array), array / np.float32(255), strict=True)
