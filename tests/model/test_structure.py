"""The ring map and the whole-galaxy estimates, and their invariance."""

import numpy as np
import pytest
import torch
from astropy import units as u
from scipy import ndimage

import zb3d
from zb3d import Cutout, predict, simulate
from zb3d.geometry.disk_shape import DiskShape, compute_shape_tension
from zb3d.model import load_weights


def test_structure_estimate_matches_simulation():
    options = {"n_arms": 2, "pitch_angle": 22, "axis_ratio": 0.6, "position_angle": 30}
    mock = simulate.galaxy(3, bar_length=12, irregularity=0, **options)
    maps = predict(mock.cutout)
    structure = maps.metadata.structure
    assert min(zb3d.measure_arms(maps).probability, structure.bar_probability) > 0.7
    assert structure.ring_probability < 0.5 and not maps.ring.any()
    assert np.argmax(structure.arm_count_probabilities) == 1
    assert structure.pitch_angle == pytest.approx(22, abs=5)
    assert compute_shape_tension(structure.disk_shape, DiskShape(0.6, 30, 0)) < 2
    bar = zb3d.measure_bar(mock.segmentation)
    assert 2 * structure.bar_radius == pytest.approx(bar.length.value, rel=0.3)


def test_improbable_ring_skips_only_ring_logits():
    network, images = load_weights().fold(), torch.linspace(0, 1, 64).expand(1, 1, 64, 64)
    logits, columns = network.compute_structure(images)
    skipped_logits, skipped_columns = network.compute_structure(images, min_ring_probability=1)
    assert logits.isfinite().all() and skipped_logits[:, 2].isneginf().all()
    assert logits[:, :2].equal(skipped_logits[:, :2]) and columns.equal(skipped_columns)


@pytest.mark.parametrize("transform", [np.fliplr, np.rot90, np.transpose, np.flip])
def test_predict_is_equivariant_to_flips_and_quarter_turns(galaxy, transform):
    flux = galaxy.cutout.flux("r")
    maps, transformed = predict(flux), predict(transform(flux))
    np.testing.assert_allclose(transform(maps.spiral), transformed.spiral, atol=0.04)
    first, second = maps.metadata.structure, transformed.metadata.structure
    for name in ("arm_probability", "bar_probability", "pitch_angle", "axis_ratio"):
        assert getattr(first, name) == pytest.approx(getattr(second, name), rel=0.01)
    angle = first.position_angle
    expected = {np.fliplr: -angle, np.rot90: angle + 90, np.transpose: 90 - angle, np.flip: angle}
    assert (second.position_angle - expected[transform] + 90) % 180 == pytest.approx(90, abs=1)


def test_predict_is_invariant_to_flux_unit_background_and_pixel_size(galaxy):
    cutout = galaxy.cutout
    bands = {band: 1000 * cutout.flux(band) + 500 for band in cutout}
    scaled = predict(Cutout(bands, cutout.wcs))
    np.testing.assert_allclose(scaled.spiral, predict(cutout).spiral, atol=0.04)
    flux = cutout.flux("r")
    native, finer = (predict(image).metadata.structure for image in (flux, ndimage.zoom(flux, 2)))
    assert finer.pitch_angle == pytest.approx(native.pitch_angle, abs=1)
    assert finer.bar_radius == pytest.approx(2 * native.bar_radius, rel=0.05)


def test_ring_is_in_ring_map_and_has_no_pitch_angle(data):
    galaxy = zb3d.Galaxy.read(cutout=data / "legacy" / "ring.fits")
    assert len(galaxy.rings) >= 1 and galaxy.masks.ring.sum() > galaxy.masks.spiral.sum()
    assert np.isnan(galaxy.arms.pitch_angle) and "weak_arms" in galaxy.masks.flags


def test_mirrored_real_galaxy_has_same_measurements(data):
    cutout = Cutout.read(data / "legacy" / "spiral_a.fits")
    original = {band: cutout.flux(band) for band in cutout}
    mirrored = {band: 1000 * flux[:, ::-1] for band, flux in original.items()}
    first, second = (
        zb3d.Galaxy(cutout=Cutout(bands, cutout.wcs)) for bands in (original, mirrored)
    )
    assert first.arms.n_arms == second.arms.n_arms == 2
    assert u.allclose(first.arms.pitch_angle, second.arms.pitch_angle, atol=0.5 * u.deg)
    assert first.bar.probability == pytest.approx(second.bar.probability, abs=0.01)


def test_network_without_parameter_head_gives_no_ring_or_probability(galaxy):
    maps = predict(galaxy.cutout, weights=load_weights().remove_structure())
    assert maps.ring is None and maps.metadata.structure is None
    assert np.isnan(zb3d.measure_arms(maps).probability)
