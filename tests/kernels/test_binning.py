"""Sums in bins, and interpolation between the means of annuli."""

import numpy as np
import pytest

from zb3d.kernels.binning import (
    interpolate_annulus_means,
    interpolate_annulus_sums,
    sum_bins,
    sum_color_annuli,
    sum_regions,
)


@pytest.mark.parametrize("pixel_count", [0, 1, 203])
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_sum_bins_matches_masked_sums(pixel_count, dtype):
    rng = np.random.default_rng(0)
    position, is_included = rng.uniform(-1, 6, pixel_count), rng.random(pixel_count) < 0.8
    position[1:2], position[2:3], position[3:4] = np.nan, np.inf, -np.inf
    values = rng.normal(size=(pixel_count, 2)).astype(dtype).T
    values[:, ~is_included] = np.nan
    masks = [is_included & (np.floor(position) == index) for index in range(5)]
    expected = [[mask.sum(), *values[:, mask].sum(axis=1, dtype=float)] for mask in masks]
    np.testing.assert_allclose(sum_bins(position, 5, is_included, values).T, expected)


@pytest.mark.parametrize("pixel_count", [1, 5, 60, 500])
def test_annulus_means_match_interpolation_of_merged_annuli(pixel_count):
    rng = np.random.default_rng(0)
    radius, valid = 20 * np.sqrt(rng.random(pixel_count)), rng.random(pixel_count) < 0.9
    values = np.where(valid, rng.normal(size=(2, pixel_count)), np.nan)
    groups, pending = [], []
    for annulus in range(10):
        members = np.flatnonzero(valid & (radius // 2 == annulus)).tolist()
        pending += members
        if len(members) >= 6:
            groups, pending = [*groups, pending], []
    groups[-1:] = [[*(groups[-1] if groups else []), *pending]]
    nodes = [radius[group].mean() for group in groups]
    expected = [np.interp(radius, nodes, [row[group].mean() for group in groups]) for row in values]
    actual = interpolate_annulus_means(radius, valid, values, 2, 6)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("pixel_count", [0, 3])
def test_annulus_means_are_zero_without_valid_pixels(pixel_count):
    ones = np.ones(pixel_count)
    assert not interpolate_annulus_means(ones, ones < 0, ones[None], 1, 6).any()


@pytest.mark.parametrize("radius", [np.nan, np.inf, -1, 1e30])
def test_annulus_means_reject_invalid_radius(radius):
    with pytest.raises(ValueError, match="radius must be non-negative and finite"):
        interpolate_annulus_means(np.array([1, radius]), np.ones(2, bool), np.ones((1, 2)), 1, 6)


def test_sum_bins_rejects_different_lengths():
    with pytest.raises(ValueError, match="same length"):
        sum_bins(np.ones(3), 2, np.ones(2, bool), np.ones((1, 3)))


@pytest.mark.parametrize("position", [np.nan, -1, 2])
def test_annulus_sums_reject_positions_outside_the_annuli(position):
    with pytest.raises(ValueError, match="position must be from 0 up to 2"):
        interpolate_annulus_sums(np.ones((3, 2)), np.float32([position]), 1)


def build_radii(count):
    """Return random radii that start with invalid ones, and a mask of those from 1 up to 7."""
    radius = np.random.default_rng(1).uniform(0, 9, count).astype(np.float32)
    radius[:5] = [1, np.nan, np.inf, -np.inf, 7][:count]
    return radius, (radius >= 1) & (radius < 7)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_color_annuli_match_masked_sums(count):
    rng, (radius, in_range) = np.random.default_rng(0), build_radii(count)
    fluxes, colors = rng.normal(1, 1, (2, count)), rng.random(count, np.float32)
    is_member, valid = rng.random((2, count)) < 0.7
    sums = sum_color_annuli(radius, (1, 7), 3, is_member, valid, fluxes, colors)
    is_positive = (fluxes > 0).all(axis=0)
    terms = np.array([*fluxes, is_positive, colors * is_positive])
    for annulus, membership in np.ndindex(3, 2):
        in_annulus = in_range & (radius >= 1 + 2 * annulus) & (radius < 3 + 2 * annulus)
        expected = terms @ (valid & in_annulus & (is_member == membership))
        np.testing.assert_allclose(sums[annulus, membership], expected)
    with pytest.raises(ValueError, match="fluxes must have 2 rows"):
        sum_color_annuli(radius, (1, 7), 3, is_member, valid, fluxes[:1], colors)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_region_sums_match_bincount(count):
    rng, (radius, in_range) = np.random.default_rng(0), build_radii(count)
    labels, flux = rng.integers(1, 5, count, np.uint8), rng.normal(size=count)
    is_used = in_range & (labels < 4)
    regions = (labels * (radius >= 2))[is_used]
    expected = [np.bincount(regions, weights, 4) for weights in (flux[is_used], None)]
    sums = sum_regions(labels, np.where(is_used, flux, np.nan), radius, (1, 7), 2, 4)
    np.testing.assert_allclose(sums, expected)
    with pytest.raises(ValueError, match="must have the length of labels"):
        sum_regions(labels, np.ones(count + 1), radius, (1, 7), 2, 4)
