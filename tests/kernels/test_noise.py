import numpy as np
import pytest

from zb3d.kernels.noise import estimate_clipped_statistics, measure_difference_variance


@pytest.mark.parametrize("count", [1, 2, 9, 3000])
@pytest.mark.parametrize("clip_count", [0, 1, 3])
def test_clipped_statistics_match_sorted_reference(count, clip_count):
    values = np.random.default_rng(count).standard_cauchy(count).round(1)
    ordered = np.sort(values)
    for _ in range(clip_count + 1):
        median = ordered[len(ordered) // 2]
        noise = median - ordered[len(ordered) * 1587 // 10_000]
        ordered = ordered[ordered <= median + 3 * noise]
    values = np.append(values, [np.nan, np.inf, -np.inf])[::-1]
    assert estimate_clipped_statistics(values, 3, clip_count) == (median, noise)


@pytest.mark.parametrize("values", [np.empty((0, 3)), np.full(3, np.nan)])
def test_clipped_statistics_are_zero_without_finite_values(values):
    assert estimate_clipped_statistics(values, 3, 2) == (0, 0)


def test_difference_variance_matches_numpy():
    image = np.random.default_rng(0).normal(size=(12, 17)).astype(np.float32).T
    image[image > 1] = np.nan
    differences = np.append(image[2:] - image[:-2], image[:, 2:] - image[:, :-2])
    expected = np.nanmean(differences**2) / 2, np.isfinite(differences).sum()
    assert measure_difference_variance(image, 2) == pytest.approx(expected, rel=1e-5)
    assert measure_difference_variance(image[:1, :1], 2) == pytest.approx((np.nan, 0), nan_ok=True)
    with pytest.raises(ValueError, match="lag must"):
        measure_difference_variance(image, -1)
