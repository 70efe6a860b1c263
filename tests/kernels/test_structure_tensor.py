import numpy as np
import pytest

from zb3d.kernels.structure_tensor import (
    count_crossings,
    square_gradient,
    sum_handedness,
    sum_phasors,
)


@pytest.fixture(params=[(9, 14), (1, 1), (0, 3), (3, 0)])
def planes(request):
    """Three non-contiguous planes, of which the last is non-negative."""
    values = np.random.default_rng(0).normal(0.3, 1, (3, *request.param)).astype(np.float32)
    values[2] = values[2].clip(0)
    return values[:, ::-1]


def test_square_gradient_matches_complex_square(planes):
    squared = planes[2] * (planes[0] - 1j * planes[1]) ** 2
    expected = [squared.real, squared.imag, np.abs(squared)]
    np.testing.assert_allclose(square_gradient(*planes), expected, atol=1e-5)


def test_sum_handedness_matches_numpy(planes):
    real, imaginary, weights = planes.astype(float)
    terms = imaginary, np.abs(imaginary), np.hypot(real, imaginary)
    expected = [(weights * term).sum() for term in terms]
    assert sum_handedness(planes[:2], planes[2]) == pytest.approx(expected)


def test_sum_phasors_matches_numpy(planes):
    tensor = planes[0].astype(float) + 1j * planes[1]
    trace = np.abs(tensor) + 0.5
    weights = planes[2] * np.abs(tensor) ** 0.5 * (np.abs(tensor) / trace) ** 4
    phasors = np.sign(tensor) * weights / (weights.sum() or 1)
    columns, deviation = sum_phasors(np.array([*planes[:2], trace]), planes[2])
    np.testing.assert_allclose(columns, phasors.sum(axis=0), atol=1e-7)
    rotated = phasors * np.exp(-1j * np.angle(phasors.sum()))
    assert deviation == pytest.approx(np.abs(rotated.imag).sum(), abs=1e-7)


@pytest.mark.parametrize("direction", [1, -1])
def test_count_crossings_matches_brute_force(direction):
    polar = np.random.default_rng(0).random((20, 7), np.float32).T
    following, levels = np.roll(polar, -1, axis=1), (np.arange(8) + 0.5) / 8 * polar.max()
    is_aligned = direction * np.gradient(polar + following, axis=0) * (following - polar) <= 0
    expected = [(((polar > x) != (following > x)) & is_aligned).sum(axis=1) for x in levels]
    np.testing.assert_array_equal(count_crossings(polar, direction, 8), expected)


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (1, 1), (2, 3)])
def test_count_crossings_is_zero_for_uniform_map(shape, value):
    counts = count_crossings(np.full(shape, value, float), 1, 4)
    np.testing.assert_array_equal(counts, np.zeros((4, shape[0])))


def test_tensor_kernels_reject_mismatched_shapes():
    tensor, weights = np.ones((3, 4, 5)), np.ones((4, 6))
    with pytest.raises(ValueError, match="must have shape"):
        square_gradient(tensor[0], tensor[1], weights)
    with pytest.raises(ValueError, match="must have shape"):
        sum_handedness(tensor[:2], weights)
    with pytest.raises(ValueError, match="must have shape"):
        sum_phasors(tensor, weights)
