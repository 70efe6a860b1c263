"""The bundled model's recipe, in training/."""

import ast
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from zb3d import simulate
from zb3d.model import BUNDLED, COMPACT, UNet, load_weights, save_weights

TRAINING_DIRECTORY = Path(__file__).parents[2] / "training"


@pytest.fixture(autouse=True)
def _extend_sys_path(monkeypatch):
    monkeypatch.syspath_prepend(TRAINING_DIRECTORY)


def test_training_does_not_import_validation_simulator():
    for path in TRAINING_DIRECTORY.glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        imports = [
            ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)
        ]
        assert imports and not any("zb3d" in line and "simulate" in line for line in imports)


def test_labels_trace_flux_and_are_zero_without_features():
    import visibility
    from canvas import Canvas
    from galaxies import Galaxies

    galaxies = Galaxies(Canvas(40, torch.Generator().manual_seed(0)))
    arms, bar, rings = visibility.render_labels(galaxies).unbind(dim=1)
    assert rings[galaxies.has_rings.sum(dim=(1, 2)) == 0].max() < 1e-3 < 0.7 < rings.max()
    assert galaxies.flux.isfinite().all() and arms.max() <= 0.92
    assert arms[(galaxies.is_elliptical + galaxies.is_edge_on).flatten() > 0].max() < 1e-3
    assert not bar[galaxies.is_barred.flatten() == 0].any() and bar.max() > 0.7
    excess = galaxies.smooth_flux.asinh() - galaxies.armless_flux.asinh()
    is_labelled = arms.amax(dim=(1, 2)) > 0.5
    aligned, mirrored = (
        (labels * excess).sum(dim=(1, 2))[is_labelled] for labels in (arms, arms.flip(1))
    )
    assert is_labelled.sum() > 20 and (aligned > mirrored).float().mean() > 0.9


def test_merged_initial_heads_reproduce_source_network():
    import heads

    images, network = torch.rand(1, 1, 64, 64), heads.build_multi_head_network(BUNDLED).eval()
    torch.testing.assert_close(heads.merge_heads(network).eval()(images), load_weights()(images))


def test_warp_examples_transforms_elongation_like_image():
    from canvas import Canvas
    from warping import warp_examples

    from examples import NO_MAPS, Examples

    def measure_elongation(images):
        axis = torch.arange(images.shape[-1]) - (images.shape[-1] - 1) / 2
        position, weights = axis + 1j * axis[:, None], images / images.sum((1, 2), keepdim=True)
        position = position - (weights * position).sum((1, 2), keepdim=True)
        ratio = (weights * position**2).sum((1, 2)) / (weights * position.abs() ** 2).sum((1, 2))
        return torch.view_as_real(ratio.abs().atanh() * ratio.sgn())

    y, x = torch.meshgrid(*[torch.arange(344) - 171.5] * 2, indexing="ij")
    images = torch.exp(-(((x + y) / 40) ** 2) - ((x - y) / 20) ** 2).expand(6, -1, -1)
    examples = Examples.from_maps(images, torch.zeros(6, 3, 344, 344), NO_MAPS)
    examples = examples._replace(elongation=measure_elongation(images))
    warped = warp_examples(Canvas(6, torch.Generator().manual_seed(0)), examples, 1.2, 0)
    torch.testing.assert_close(
        warped.elongation, measure_elongation(warped.images), atol=0.01, rtol=0
    )


def test_label_ring_selects_ellipse_and_excludes_arm():
    from ring_labels import label_ring

    y, x = torch.meshgrid(*[torch.arange(344) - 171.5] * 2, indexing="ij")
    ring = torch.exp(-(((x.hypot(y / 0.6) - 50) / 4) ** 2))
    arm = torch.exp(-(((x - 90) / 4) ** 2) - (y / 40) ** 2)
    label = label_ring(ring.maximum(arm), torch.zeros_like(ring))
    assert label[ring > 0.9].min() > 0.7 and label[arm > 0.1].max() < 0.01
    assert label_ring(arm, torch.zeros_like(ring)) is None


def test_has_s_winding_follows_galaxy_zoo_convention():
    import self_labels

    galaxies = [simulate.galaxy(1, winding=winding, n_arms=2).segmentation for winding in "SZ"]
    arms = torch.tensor(np.array([[seg.spiral[::-1]] for seg in galaxies]))
    assert self_labels.has_s_winding(arms).tolist() == [True, False]


@pytest.fixture
def data_directory(galaxy, tmp_path):
    """One galaxy of each kind, and test rows whose files are missing."""
    image, root = Image.fromarray(galaxy.cutout.rgb(424)), tmp_path / "data"
    for name in ("gz_desi", "decals_disks", "galaxy_builder", "efigi"):
        (root / name).mkdir(parents=True)
    (root / "gz_desi/index.csv").write_text(
        "dr8_id,label,bar,split\na,elliptical,,train\nb,S,,test"
    )
    (root / "decals_disks/index.csv").write_text("id,ring,bar,split\na,1,yes,train\nb,0,,test")
    (root / "efigi/index.csv").write_text(
        "id,split,arm_strength,arm_curvature,bar_length,inner_ring,outer_ring,pseudo_ring,"
        "disk_axis_ratio,disk_position_angle\na,train,0.5,0.25,-1,0,0,0,0.7,30\nb,test"
    )
    image.save(root / "efigi/a.jpg")
    image.save(root / "gz_desi/a.jpg")
    image.save(root / "decals_disks/a.jpg")
    builder = root / "galaxy_builder"
    (builder / "index.csv").write_text("dr7objid,split\n1,train\n2,test")
    for name in ("images", "linear", "annotations"):
        (builder / name).mkdir()
    image.save(builder / "images/1.png")
    flux = galaxy.cutout.flux("r")
    np.savez(builder / "linear/1.npz", r=flux, masked=flux > 1e9)
    annotation = {"arms": [[[200, 200], [300, 220]]], "bar": [[240, 250], [280, 250], [280, 265]]}
    (builder / "annotations/1.json").write_text(json.dumps({"volunteers": [annotation]}))
    return root


def test_resumed_run_equals_uninterrupted_run(data_directory, tmp_path, monkeypatch):
    import self_labels
    import train_compact
    from mixture import Mix

    mix = Mix(1, 1, 1, 1, 1, 1)
    monkeypatch.setattr(self_labels, "CPU_AUGMENTATIONS", ((224,), (5,)))
    plan = train_compact.Plan(18, 6, 0.02, (0, 0.3), mix, student_widths=(4, 4, 4, 4))
    monkeypatch.setattr(train_compact, "PLAN", plan)
    save_weights(UNet(replace(COMPACT, widths=(4, 4, 4, 28))), tmp_path / "start")

    def run(name):
        options = ["--start", str(tmp_path / "start"), "--device", "cpu"]
        train_compact.main([str(data_directory), str(tmp_path / name), *options])
        paths = (tmp_path / name / role / "weights.safetensors" for role in ("teacher", "student"))
        return [load_weights(path).state_dict() for path in paths]

    expected, train_on_draw = run("uninterrupted"), train_compact.Run.train_on_draw

    def interrupt_at_step_2(training_run):
        if training_run.step_count == 2:
            raise InterruptedError
        return train_on_draw(training_run)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(train_compact.Run, "train_on_draw", interrupt_at_step_2)
        run("resumed")
    torch.testing.assert_close(run("resumed"), expected)
    start = load_weights(tmp_path / "start").state_dict()
    assert not torch.allclose(
        *(state["mid_block1.block1.conv.weight"] for state in (expected[0], start)), atol=1e-4
    )


def test_train_head_changes_only_parameter_head(data_directory, tmp_path, monkeypatch):
    import train_head
    from mixture import Mix

    monkeypatch.setattr(train_head, "MIX", Mix(1, 0, 0, 1, 1, 1))
    monkeypatch.setattr(train_head, "BATCH_SIZE", 4)
    start = UNet(replace(COMPACT, widths=(4, 4, 4, 4), structure=True))
    save_weights(start, tmp_path / "start")
    options = [str(tmp_path), "--start", str(tmp_path / "start")]
    train_head.main(["cache", str(data_directory), *options, "--draws", "4"])
    train_head.main(["fit", *options, "--epochs", "2"])
    trained = load_weights(tmp_path / "weights.safetensors")
    torch.testing.assert_close(
        trained.downs.state_dict(), start.downs.state_dict(), atol=1e-3, rtol=0
    )
    assert not torch.equal(trained.parameter_head.output.bias, start.parameter_head.output.bias)


def test_calibration_recovers_logit_scale_and_error_factor():
    from calibrate import fit_log_error_offset, fit_logistic

    logits = np.linspace(-6, 6, 200)
    targets = 1 / (1 + np.exp(1 - 0.5 * logits))
    assert fit_logistic(logits, targets) == pytest.approx((0.5, -1), abs=0.01)
    residuals = np.random.default_rng(0).normal(0, 3, 4000)
    assert np.exp(fit_log_error_offset(residuals, np.ones(4000))) == pytest.approx(3, rel=0.05)
