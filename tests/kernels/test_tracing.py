import numpy as np
import pytest
from scipy import ndimage

from zb3d.kernels.spiral_paths import convert_to_log_polar, fit_spiral
from zb3d.kernels.tracing import CELLS_PER_UNIT, STEP_LENGTH, TRACING_GRID, RidgeTracer

RADIUS, AZIMUTH = np.abs(TRACING_GRID).clip(1e-3), np.angle(TRACING_GRID)


def build_spiral(pitch):
    phase = AZIMUTH - np.log(RADIUS) / np.tan(pitch)
    distance = RADIUS * np.sin(pitch) * np.angle(np.exp(1j * phase))
    return np.exp(-0.5 * (distance / 0.04) ** 2) * (RADIUS > 0.2) * (RADIUS < 0.9)


def compute_seed_scores(image, pitch):
    best = np.zeros(image.shape, complex)
    for sigma in (1.3, 2.6):
        orders = (2, 0), (1, 1), (0, 2)
        yy, xy, xx = (ndimage.gaussian_filter(image, sigma, order) * sigma**2 for order in orders)
        values, vectors = np.linalg.eigh(np.array([[xx, xy], [xy, yy]]).transpose(2, 3, 0, 1))
        response = (-values[..., 0] - 0.5 * np.abs(values[..., 1])).clip(0)
        best = np.where(response > np.abs(best), response * (vectors[..., 1] @ (1, 1j)), best)
    strength = np.sqrt(image * np.minimum(5 * np.abs(best), 2 * image))
    pitches = (np.pi / 2 - np.angle(best) + AZIMUTH + 1) % np.pi - 1
    return strength * np.cos(pitches - pitch).clip(0) ** 4 * (RADIUS > 0.07) * (RADIUS < 1)


@pytest.mark.parametrize("pitch", [0.15, 1.2])
def test_pop_seed_returns_cells_in_order_of_reference_score(pitch):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 8, RADIUS.shape), 3).clip(0)
    expected, tracer = compute_seed_scores(image.T, pitch), RidgeTracer(image.T, pitch)
    seeds, scores = np.array([tracer.pop_seed() for _ in range(1500)]).T
    assert seeds[0] == pytest.approx(TRACING_GRID.flat[expected.argmax()])
    np.testing.assert_allclose(scores.real, np.sort(expected.ravel())[:-1501:-1], atol=1e-4)


@pytest.mark.parametrize("pitch", [0.3, 0.7])
def test_trace_path_follows_logarithmic_spiral_between_its_ends(pitch):
    tracer = RidgeTracer(build_spiral(pitch), pitch)
    points, strengths = tracer.trace_path(tracer.pop_seed()[0])
    # A path bends along the edge where the image is truncated, so its ends are not on the crest.
    is_inner = (np.abs(points) > 0.3) & (np.abs(points) < 0.8)
    assert fit_spiral(points[is_inner], strengths[is_inner])[0] == pytest.approx(pitch, abs=0.01)
    assert np.abs(points[[0, -1]]) == pytest.approx([0.2, 0.9], abs=0.04)
    assert np.abs(np.diff(points)) == pytest.approx(STEP_LENGTH, rel=0.1)


def test_trace_path_stops_after_one_loop_in_each_direction_of_ring():
    tracer = RidgeTracer(np.exp(-0.5 * ((RADIUS - 0.4) / 0.04) ** 2), 0.15)
    points, _ = tracer.trace_path(0.4)
    assert np.ptp(convert_to_log_polar(points).imag) == pytest.approx(4 * np.pi, abs=0.5)


def test_trace_path_stops_at_occupied_cells():
    tracer = RidgeTracer(build_spiral(0.5), 0.5)
    circle = 0.7 * np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    tracer.mark_occupied(circle, np.full(200, 0.05))
    points, _ = tracer.trace_path(0.4 * np.exp(1j * np.log(0.4) / np.tan(0.5)))
    assert 0.63 < np.abs(points).max() < 0.68


def test_sample_unoccupied_matches_interpolated_distance_mask():
    rng, tracer = np.random.default_rng(0), RidgeTracer(np.zeros(RADIUS.shape), 0.3)
    centers, points = (rng.uniform(-1.05, 1.05, (count, 2)) @ (1, 1j) for count in (12, 900))
    margins = rng.uniform(0.05, 0.4, 12)
    tracer.mark_occupied(centers, margins)
    mask = (np.abs(TRACING_GRID[..., None] - centers) > margins).all(axis=-1) & (RADIUS > 0.07)
    cells = np.array([points.imag, points.real]) * CELLS_PER_UNIT + len(mask) // 2
    expected = ndimage.map_coordinates(mask.astype(float), cells, order=1)
    np.testing.assert_allclose(tracer.sample_unoccupied(points), expected, atol=1e-12)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_tracer_finds_nothing_in_invalid_image_or_from_invalid_seed(value):
    tracer = RidgeTracer(np.full(RADIUS.shape, value, float), 0.3)
    assert tracer.pop_seed()[1] == 0
    points = np.array([np.nan, np.inf, -1e300j, 5, 0])
    assert [len(tracer.trace_path(point)[0]) for point in points] == [1] * 5
    tracer.mark_occupied(points, np.array([1, np.nan, -1, np.inf, 0]))
    assert tracer.sample_unoccupied(points)[3:].tolist() == [0, 0]


def test_tracer_rejects_inconsistent_shapes():
    with pytest.raises(ValueError, match="image must have shape"):
        RidgeTracer(np.ones((1, 1)), 0.3)
    with pytest.raises(ValueError, match="margins must have shape"):
        RidgeTracer(RADIUS, 0.3).mark_occupied(np.ones(3), np.ones(2))
