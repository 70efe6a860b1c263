import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from zb3d.cli import main
from zb3d.model import PAPER, evaluate, load_weights, train, training
from zb3d.model.trainer import compute_shape_loss
from zb3d.model.weights import BUNDLED

TINY = {
    "architecture": replace(PAPER, widths=(8, 8, 8, 8), size=32),
    "batch_size": 4,
    "progress": False,
}


def test_split_examples_keeps_each_galaxy_in_one_set(blobs):
    sets = training.split_examples(blobs * 3, (0.7, 0.1, 0.2), 0)
    id_sets = [{example.id for example in examples} for examples in sets]
    assert [len(ids) for ids in id_sets] == [14, 2, 4] and len(set.union(*id_sets)) == 20


def test_paper_recipe_converges_and_ignores_unlabelled_classes(blobs, tmp_path):
    run = train(blobs, tmp_path / "a", epochs=15, learning_rate=0.01, **TINY)
    scores = evaluate(run.test, weights=run.weights)
    assert scores["mae"][0] < 0.5 * scores["mae_blank"][0] and scores["n"].tolist() == [4, 0]
    corrupted = [
        replace(example, maps=np.array([example.maps[0], ~example.maps[1]])) for example in blobs
    ]
    corrupted_run = train(corrupted, tmp_path / "b", epochs=1, learning_rate=0.01, **TINY)
    assert corrupted_run.history["train_loss"][0] == run.history["train_loss"][0]


def test_shape_loss_ignores_amplitude_and_blank_targets(blobs):
    targets = torch.tensor(blobs[0].maps[None] / 255)
    assert compute_shape_loss(targets / 3, targets)[0].tolist() == pytest.approx([0, 0], abs=0.01)
    assert compute_shape_loss(targets.roll(6, dims=3), targets)[0, 0] > 1


@pytest.mark.parametrize("change", [{"window": 20}, {"optimizer": "sgd"}, {"loss": "bce"}], ids=str)
def test_train_rejects_invalid_recipe_before_creating_directory(blobs, tmp_path, change):
    with pytest.raises(ValueError, match=next(iter(change))):
        train(blobs, tmp_path / "run", **TINY, **change)
    assert not (tmp_path / "run").exists()


def test_muon_run_converges_and_resumes(blobs, tmp_path):
    wider = replace(TINY["architecture"], widths=(12,) * 4)
    options = TINY | {"architecture": wider, "optimizer": "muon", "learning_rate": 0.005}
    uninterrupted = train(blobs, tmp_path / "uninterrupted", epochs=6, **options).history[
        "train_loss"
    ]
    train(blobs, tmp_path / "resumed", epochs=2, **options)
    resumed = train(blobs, tmp_path / "resumed", epochs=6, **options).history["train_loss"]
    assert list(uninterrupted) == list(resumed) and uninterrupted[-1] < 0.5 * uninterrupted[0]


def test_train_resumes_when_stored_settings_lack_newer_keys(blobs, tmp_path):
    train(blobs, tmp_path, epochs=1, **TINY)
    settings = json.loads((tmp_path / "run.json").read_text())
    for name in ("shape_weight", "optimizer", "distort", "window"):
        del settings[name]
    del settings["architecture"]["fovea"], settings["architecture"]["sharpen"]
    (tmp_path / "run.json").write_text(json.dumps(settings))
    assert len(train(blobs, tmp_path, epochs=2, **TINY).history) == 2


def test_resumed_run_equals_uninterrupted_run(blobs, tmp_path):
    uninterrupted = train(blobs, tmp_path / "uninterrupted", epochs=3, **TINY)
    train(blobs, tmp_path / "resumed", epochs=1, **TINY)
    resumed = train(blobs, tmp_path / "resumed", epochs=3, **TINY)
    assert list(uninterrupted.history["validation_loss"]) == list(
        resumed.history["validation_loss"]
    )
    with pytest.raises(FileExistsError, match="different seed"):
        train(blobs, tmp_path / "resumed", epochs=3, seed=1, **TINY)


def test_train_stops_early_after_patience_epochs(blobs, tmp_path, monkeypatch):
    losses = iter([3.0, 1.0, 2.0, 2.0, 0.1])
    monkeypatch.setattr(training.Trainer, "compute_validation_loss", lambda *_: next(losses))
    assert len(train(blobs, tmp_path, epochs=50, patience=2, **TINY).history) == 4


def test_train_command_fine_tunes_bundled_weights(sample, tmp_path, capsys):
    options = [
        "--recipe",
        "compact",
        "--weights",
        str(BUNDLED),
        "--epochs",
        "1",
        "--learning-rate",
        "1e-4",
    ]
    assert main(["train", str(sample / "maps"), "-o", str(tmp_path), *options]) == 0
    assert (tmp_path / "loss.png").exists() and load_weights(
        tmp_path / "weights.safetensors"
    ).architecture.color_blind
    capsys.readouterr()
    assert main(["evaluate", str(sample / "maps")]) == 0
    assert float(capsys.readouterr().out.splitlines()[2].split()[5]) > 0.6


def test_truncated_checkpoint_error_includes_path(sample, tmp_path, capsys):
    arguments = [
        "train",
        str(sample / "maps"),
        "-o",
        str(tmp_path),
        "--recipe",
        "compact",
        "--epochs",
        "1",
    ]
    assert main(arguments) == 0
    (tmp_path / "state.pt").write_bytes((tmp_path / "state.pt").read_bytes()[:5000])
    assert main(arguments) == 1 and "state.pt" in capsys.readouterr().err.splitlines()[-1]
