import pickle

import helpers
import numpy as np
import pytest
from astropy import units as u
from scipy.spatial import KDTree

import zb3d
from zb3d import SegmentationMap, SkyMap, measure_arms
from zb3d.analysis.morphology.arms.measurement import describe_each_arm
from zb3d.geometry.disk_shape import DiskShape
from zb3d.segmentation.structure import StructureEstimate

SHAPE = (150, 160)
WCS = helpers.make_wcs(SHAPE, 0.3)
FACE_ON = helpers.compute_polar(WCS, SHAPE)
TWO_ARMS = helpers.make_spiral(*FACE_ON, n_arms=2, pitch=20)


def measure_face_on(spiral, meta=None, **options):
    segmentation = SegmentationMap(spiral, None, WCS, meta=meta)
    return measure_arms(segmentation, helpers.make_disk(), **options)


def make_meta(**changes):
    """Return the metadata of a predicted map of a face-on galaxy with two arms."""
    values = {"arm_probability": 0.9, "bar_probability": 0.1, "ring_probability": 0.1}
    values |= {"arm_count_probabilities": (0.05, 0.7, 0.2, 0.05)}
    values |= {"pitch_angle": 22, "pitch_angle_error": 1.6, "bar_radius": 3, "bar_radius_error": 1}
    values |= {"axis_ratio": 1, "position_angle": 0, "shape_error": 0.05}
    return {"structure": StructureEstimate(**values | changes).to_dict()}


@pytest.mark.parametrize("n_arms", [3, 4])
def test_measure_arms_flags_merged_arms(n_arms):
    radius, azimuth = FACE_ON
    annulus = np.exp(-0.5 * (np.log(np.maximum(radius, 0.1) / 8) / 0.35) ** 2)
    spiral = helpers.make_spiral(radius, azimuth, n_arms, 20, "S")
    segmentation = SegmentationMap(annulus * (0.7 + 0.1 * spiral), None, WCS)
    arms = measure_arms(segmentation, helpers.make_disk())
    assert (arms.n_arms, arms.winding, "merged" in arms.flags) == (n_arms, "S", True)
    assert arms.pitch_angle.value == pytest.approx(20, abs=2)


def simulate_drawings(rng):
    """Return the votes of 15 scattered drawings of two arms, and their mean pitch angle."""
    positions = (FACE_ON[0] * np.exp(1j * FACE_ON[1]))[..., None].view(float)
    phasors, votes = [], []
    for _ in range(15):
        pitches = np.radians(rng.normal(20, 7, (2, 1)))
        log_offsets = np.linspace(rng.uniform(-1.2, -0.3), rng.uniform(0.3, 1.2), 40)
        arcs = [[9], [-9]] * np.exp(log_offsets * (np.sin(pitches) + 1j * np.cos(pitches)))
        arcs *= rng.normal(1, 0.1, (2, 1))
        tree = KDTree(arcs.reshape(-1, 1).view(float))
        votes.append(tree.query(positions, distance_upper_bound=1)[0] < 1)
        phasors.append(np.abs(np.diff(arcs)) * np.exp(2j * pitches))
    return np.mean(votes, axis=0), np.angle(np.sum(phasors), deg=True) / 2


def test_pitch_angle_is_unbiased_for_votes_of_scattered_drawings():
    rng = np.random.default_rng(0)
    drawings = [simulate_drawings(rng) for _ in range(6)]
    errors = [measure_face_on(votes).pitch_angle.value - expected for votes, expected in drawings]
    assert abs(np.mean(errors)) < 1.5


def test_winding_matches_letter_shape_without_wcs():
    y, x = np.indices((81, 81)) - 40
    angle = np.linspace(0, 1.3 * np.pi, 200)
    # The top stroke runs left from the center, then curves up and to the right.
    stroke = np.array([-12 * np.sin(angle), 14 - 14 * np.cos(angle)])
    letter = sum(
        np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 6) for x0, y0 in np.hstack([stroke, -stroke]).T
    )
    arms = measure_arms(SegmentationMap(letter / letter.max()))
    assert arms.winding == "S" and "assumed_face_on" in arms.flags
    assert measure_arms(SegmentationMap(letter[::-1] / letter.max())).winding == "Z"


def test_fourier_table_recovers_amplitude_and_phase():
    probabilities = 0.4 * (1 + 0.5 * np.cos(3 * (FACE_ON[1] - 0.2))) * (FACE_ON[0] < 18)
    table = measure_arms(
        SegmentationMap(probabilities, None, WCS),
        helpers.make_disk(),
        radius_range=[5, 15] * u.arcsec,
    ).fourier
    np.testing.assert_allclose(table["amplitude"][10], [0, 0, 0.5, 0, 0, 0], atol=0.01)
    assert table["phase"][10, 2].value == pytest.approx(np.degrees(0.2), abs=0.2)


def test_rings_and_empty_maps_have_no_pitch_angle():
    ring = measure_arms(
        SegmentationMap(0.8 * np.exp(-((FACE_ON[0] - 10) ** 2) / 3), None, WCS),
        helpers.make_disk(),
    )
    assert "ring" in ring.flags and np.isnan(ring.pitch_angle) and ring.n_arms == 0
    empty = SegmentationMap(np.zeros(SHAPE), None, WCS)
    assert "no_arms" in measure_arms(empty).flags and not measure_arms(empty).winding


def test_measure_arms_estimates_disk_from_rgb_image():
    galaxy = zb3d.simulate.galaxy(
        2, n_arms=2, axis_ratio=0.55, pitch_angle=15, irregularity=0, bar_length=0
    )
    arms = measure_arms(galaxy.segmentation)
    assert arms.disk.axis_ratio == pytest.approx(0.55, abs=0.08)
    assert arms.pitch_angle.value == pytest.approx(15, abs=2)


@pytest.mark.parametrize(("winding", "expected_offset"), [("Z", -12), ("S", 12)])
def test_arm_offset_sign_follows_winding(winding, expected_offset):
    radius, azimuth = helpers.compute_polar(WCS, SHAPE, 20, 0.7)
    segmentation = SegmentationMap(helpers.make_spiral(radius, azimuth, winding=winding), None, WCS)
    gas = np.exp(-radius / 5) * (
        1 + 3 * helpers.make_spiral(radius, azimuth - np.radians(12), winding=winding)
    )
    table = zb3d.arm_offset(
        SkyMap(gas, WCS, uncertainty=0.01),
        segmentation,
        helpers.make_disk(20, 0.7),
        bins=[0, 3, 5, 10, 17],
    )
    assert np.isnan(table["value"][0])
    np.testing.assert_allclose(table["azimuth_offset"].value[2:], 12, atol=0.5)
    np.testing.assert_allclose(table["value"].value[2:], expected_offset, atol=0.5)


@pytest.fixture(scope="module")
def lopsided():
    """Two arms of pitch 18 and 28 degrees, the second shorter and half as strong."""
    radius, azimuth = FACE_ON

    def make_arm(pitch, start, end):
        phase = azimuth - start - np.log(radius / 4) / np.tan(np.radians(pitch))
        across = np.angle(np.exp(1j * phase)) * radius * np.sin(np.radians(pitch))
        return np.exp(-0.5 * (across / 0.9) ** 2) * (radius > 4) * (radius < end)

    first, second = make_arm(18, 0, 18), make_arm(28, np.pi, 13)
    segmentation = SegmentationMap(np.maximum(0.9 * first, 0.5 * second), None, WCS)
    return measure_arms(segmentation, helpers.make_disk()), first, second


def test_measure_arms_measures_each_arm_of_lopsided_spiral(lopsided):
    arms, *shapes = lopsided
    table = arms.arms
    assert arms.n_arms == 2 and not arms.flags and 18 < arms.pitch_angle.value < 23
    np.testing.assert_allclose(table["pitch_angle"].value, [18, 28], atol=1)
    np.testing.assert_allclose(table["profile_pitch"][:, 2].value, [18, 28], atol=1.5)
    np.testing.assert_allclose(table["radius_max"].value, [18, 13], rtol=0.05)
    np.testing.assert_allclose(table["length"].value, [45.3, 19.2], rtol=0.15)
    np.testing.assert_allclose(table["width"].value, 2.12, rtol=0.1)
    swept = (table["azimuth_end"] - table["azimuth_start"]).value
    np.testing.assert_allclose(swept, [265, 127], atol=30)
    for arm, shape in enumerate(shapes, 1):
        assert np.mean(shape[arms.labels == arm] > 0.3) > 0.95
        assert np.mean(arms.labels[shape > 0.7] == arm) > 0.95


def test_arms_only_selects_one_arm(lopsided):
    arms, first, second = lopsided
    gas = SkyMap(np.exp(-FACE_ON[0] / 6) * (1 + (first > 0.1) + 3 * (second > 0.1)), WCS)
    masks = arms.segmentation.threshold(level=0.06)
    contrasts = [
        zb3d.arm_contrast(gas, arms.only(arm, masks), arms.disk, n_rotations=0) for arm in (1, 2)
    ]
    assert [contrast.value.value for contrast in contrasts] == pytest.approx([2, 4], rel=0.12)
    assert contrasts[1].meta["arm"] == 2 and "missing_data" not in contrasts[1].flags
    with pytest.raises(ValueError, match="2 arms"):
        arms.only(3)


@pytest.mark.parametrize("winding", "SZ")
def test_arm_profile_offset_is_positive_on_outer_side(winding):
    radius, azimuth = helpers.compute_polar(WCS, SHAPE, 20, 0.7)
    segmentation = SegmentationMap(helpers.make_spiral(radius, azimuth, winding=winding), None, WCS)
    arms = measure_arms(segmentation, helpers.make_disk(20, 0.7, r90=16))
    disk = np.exp(-radius / 3)
    outside = helpers.make_spiral(
        np.maximum(radius - 1, 0.1), azimuth, winding=winding, limits=(2, 20)
    )
    uniform, shifted = (
        zb3d.arm_profile(SkyMap(flux, WCS), arms, bins=np.linspace(-2.25, 2.25, 10) * u.arcsec)
        for flux in (disk, disk * (1 + outside))
    )
    np.testing.assert_allclose(uniform["value"], 1, atol=0.01)
    assert shifted["offset"][shifted["value"].argmax()] == 1 * u.arcsec


def render_arm(azimuths, radii):
    """Return a map of an arm that is a logarithmic spiral between each pair of nodes."""
    along = np.linspace(azimuths[0], azimuths[-1], 200)
    points = np.exp(np.interp(along, azimuths, np.log(radii)) + 1j * np.radians(along))
    pixels = FACE_ON[0] * np.exp(1j * FACE_ON[1])
    tree = KDTree(np.column_stack([points.real, points.imag]))
    distance = tree.query(np.stack([pixels.real, pixels.imag], -1), distance_upper_bound=4)[0]
    return np.exp(-0.5 * (distance / 0.9) ** 2)


def measure_joined_arms(second_height, meta=None):
    """Measure two arms: the first has a circular segment, on which the second ends."""
    first = 0.9 * render_arm((0, 200, 380, 560), (4, 10, 10.5, 19))
    second = second_height * render_arm((180, 380), (4, 10.5))
    return measure_face_on(np.maximum(first, second), meta)


def test_ridge_segment_is_reassigned_where_arms_touch():
    arms = measure_joined_arms(0.6)
    assert arms.n_arms == 2 and arms.pitch_angle > 10 * u.deg
    assert (np.abs(arms.arms["azimuth_end"] - arms.arms["azimuth_start"]) < 420 * u.deg).all()


def test_single_arm_along_ring_is_flagged_merged():
    arms = measure_joined_arms(0)
    assert arms.n_arms == 1 and "merged" in arms.flags


def test_measure_arms_is_invariant_under_flips_and_quarter_turns():
    galaxy = zb3d.simulate.galaxy(5, n_arms=3, irregularity=1, axis_ratio=0.9)
    spiral = galaxy.segmentation.spiral
    original, *transformed = (
        measure_arms(SegmentationMap(plane)) for plane in (spiral, spiral[::-1], np.rot90(spiral))
    )
    for arms in transformed:
        assert arms.n_arms == original.n_arms >= 3
        assert arms.pitch_angle.value == pytest.approx(original.pitch_angle.value, rel=1e-4)
        for name in ("pitch_angle", "pitch_angle_error", "length"):
            np.testing.assert_allclose(arms.arms[name], original.arms[name], rtol=1e-3)


def test_arm_count_is_independent_of_one_pixel_center_offsets(data):
    segmentation = SegmentationMap.read(data / "standin_maps" / "spiral_b.fits")
    disk = measure_arms(segmentation).disk
    for angle in (0, 90, 180, 270) * u.deg:
        center = disk.center.directional_offset_by(angle, segmentation.grid.scale * u.arcsec)
        assert measure_arms(segmentation, disk.replace(center=center)).n_arms == 2


def test_pitch_angle_of_kinked_arms_is_mean_of_local_pitch():
    # The pitch angle is 35, 8 and 35 degrees, over 24%, 36% and 40% of the length. Its mean is 25,
    # and the logarithmic spiral that fits the whole arm has 15.
    azimuths, radii = np.array([0, 70, 150, 193]), (3.5, 8.23, 10.02, 16.95)
    arms = measure_face_on(0.9 * np.maximum(*(render_arm(azimuths + a, radii) for a in (0, 180))))
    assert arms.n_arms == 2 and arms.pitch_angle.value == pytest.approx(25, abs=3)
    np.testing.assert_allclose(arms.arms["pitch_angle"].value, 25, atol=3)


def test_arm_with_gap_is_traced_as_one_arm():
    arms = measure_face_on(TWO_ARMS * (np.abs(FACE_ON[0] - 10) > 0.5))
    assert arms.n_arms == 2 and arms.pitch_angle.value == pytest.approx(20, abs=1)
    assert (arms.arms["radius_min"].value < 6).all() and (arms.arms["radius_max"].value > 16).all()


def test_probabilities_are_nan_without_structure_estimates(lopsided):
    arms = lopsided[0]
    assert np.isnan([arms.probability, arms.n_arms_probability]).all()
    assert arms.pitch_angles["map"] == arms.pitch_angle and np.isnan(arms.pitch_angles["network"])


def test_low_arm_probability_gives_no_arms():
    arms = measure_face_on(TWO_ARMS, make_meta(arm_probability=0.05, ring_probability=0.8))
    assert set(arms.flags) == {"no_arms", "ring"} and np.isnan(arms.pitch_angle)
    assert arms.n_arms == 0 and 0.05 < arms.probability < 0.5
    assert arms.n_arms_probability == 1 - arms.probability


def test_ring_flag_follows_ring_probability():
    ringed = np.maximum(TWO_ARMS, 0.9 * np.exp(-((FACE_ON[0] - 6) ** 2) / 2))
    assert "ring" in measure_face_on(ringed).flags
    assert "ring" not in measure_face_on(ringed, make_meta()).flags


@pytest.mark.parametrize(
    ("third_height", "most_probable", "expected"),
    [(0.2, 2, 2), (0.2, 3, 3), (0.8, 2, 3), (0, 3, 2)],
)
def test_network_decides_arm_count_only_where_map_is_ambiguous(
    third_height, most_probable, expected
):
    planes = [render_arm((start, start + 200), (4, 18)) for start in (0, 120, 240)]
    spiral = np.max(np.reshape([0.9, 0.8, third_height], (3, 1, 1)) * planes, axis=0)
    probabilities = tuple(0.7 if count == most_probable else 0.1 for count in range(1, 5))
    arms = measure_face_on(spiral, make_meta(arm_count_probabilities=probabilities))
    assert arms.n_arms == len(arms.arms) == expected and not arms.flags
    assert 0.5 < arms.n_arms_probability < 0.99 and (arms.arms["length"].value > 25).all()


def test_bridged_ridge_is_split_when_two_arms_are_expected():
    arms = measure_joined_arms(0, make_meta(arm_count_probabilities=(0.001, 0.999)))
    assert arms.n_arms == 2 and "merged" not in arms.flags
    np.testing.assert_allclose(np.sort(arms.arms["radius_max"].value), [10.3, 19], rtol=0.1)


def test_pitch_angle_combines_map_and_network():
    consistent, discrepant = (
        measure_face_on(TWO_ARMS, make_meta(pitch_angle=pitch)) for pitch in (22, 34)
    )
    sources = [consistent.pitch_angles[source].value for source in ("map", "network")]
    assert sources == pytest.approx([20, 22], abs=0.2) and not consistent.flags
    assert consistent.pitch_angle.value == pytest.approx(20.5, abs=0.3)
    assert 1.6 / np.sqrt(2) < consistent.pitch_angle_error.value < 1.6
    assert discrepant.flags == ("pitch_mismatch",) and discrepant.pitch_angle_error > 6 * u.deg


def test_network_pitch_angle_loses_weight_with_different_disk_shape():
    pitches = [
        measure_face_on(TWO_ARMS, make_meta(axis_ratio=axis_ratio)).pitch_angle.value
        for axis_ratio in (0.98, 0.75, 0.45)
    ]
    assert 21.7 > pitches[0] > pitches[1] + 0.2 > pitches[2] + 0.4
    assert pitches[2] == pytest.approx(20, abs=0.2)


def test_whole_galaxy_estimates_are_unused_for_subset_of_arms():
    meta = make_meta(pitch_angle=40, arm_count_probabilities=(0.1, 0.1, 0.1, 0.7))
    excluded = SegmentationMap(TWO_ARMS, None, WCS, meta=meta).excluding(FACE_ON[0] > 12)
    for arms in (
        measure_face_on(TWO_ARMS, meta, radius_range=[6, 15] * u.arcsec),
        measure_arms(excluded, helpers.make_disk()),
    ):
        assert arms.n_arms == 2 and np.isnan(arms.n_arms_probability) and arms.probability > 0.9
        assert arms.pitch_angle.value == pytest.approx(20, abs=0.5)
        assert "pitch_mismatch" not in arms.flags


def test_pitch_angle_is_unbiased_by_excluded_region():
    pixels = FACE_ON[0] * np.exp(1j * FACE_ON[1])
    segmentation = SegmentationMap(TWO_ARMS, None, WCS).excluding(np.abs(pixels - 11) < 5)
    arms = measure_arms(segmentation, helpers.make_disk())
    assert arms.n_arms == 2 and arms.pitch_angle.value == pytest.approx(20, abs=0.5)


def test_pitch_angle_error_includes_effect_of_disk_shape_error():
    spiral = 0.9 * np.maximum(*(render_arm((a, a + 90), (6, 15)) for a in (0, 180)))
    segmentation, exact = SegmentationMap(spiral, None, WCS), helpers.make_disk()
    uncertain = exact._replace_shape(DiskShape(1, 0, 0.1), "measured")
    reference, arms, *variants = (
        measure_arms(segmentation, disk) for disk in (exact, uncertain, *uncertain.variants())
    )
    expected = np.hypot(*((arms.pitch_angle - v.pitch_angle).value for v in variants))
    added = np.sqrt(arms.pitch_angle_error**2 - reference.pitch_angle_error**2).value
    assert added == pytest.approx(expected, rel=0.25)


def test_arm_tables_are_built_once_and_after_pickling():
    arms = measure_face_on(TWO_ARMS)
    copy = pickle.loads(pickle.dumps(arms))
    assert arms.arms is arms.arms
    assert copy.arms["arm"].tolist() == [1, 2]
    for name, values in describe_each_arm(arms).items():
        np.testing.assert_array_equal(copy.arms[name].value, values)


def test_measure_arms_finds_none_in_single_central_pixel():
    spiral = np.zeros((21, 21))
    spiral[10, 10] = 1
    arms = measure_arms(SegmentationMap(spiral, None))
    assert (arms.n_arms, "no_arms" in arms.flags) == (0, True)
