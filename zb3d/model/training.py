"""Training runs: the data split, the output directory and early stopping."""

import hashlib
import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from astropy.table import Table
lazy from matplotlib.axes import Axes

from zb3d.formats.files import atomic_path
from zb3d.model.examples import Example, read_examples
from zb3d.model.network import UNet
from zb3d.model.prediction import choose_device
from zb3d.model.recipes import RECIPES, Recipe
from zb3d.model.trainer import Trainer
from zb3d.model.weights import describe_weights, load_weights, save_weights
lazy from zb3d.plotting import Canvas, plot_losses

__all__ = ["TrainingRun", "split_examples", "train"]

WEIGHTS_FILE, CHECKPOINT_FILE, HISTORY_FILE = "weights.safetensors", "state.pt", "history.ecsv"
HISTORY_COLUMNS = ("epoch", "train_loss", "validation_loss")


@dataclass(frozen=True)
class TrainingRun:
    """The result of `train`."""

    #: The path of the weights with the lowest validation loss.
    weights: Path
    #: The losses after each epoch.
    history: Table
    #: The examples held out from training, for `evaluate`.
    test: list[Example]

    def plot(self, ax: Canvas | None = None) -> Axes:
        """Plot the losses against the epoch.

        Parameters
        ----------
        ax : `~matplotlib.axes.Axes` or `~matplotlib.figure.Figure`, optional
            The target of the plot. By default, a new figure.

        Returns
        -------
        ax : `~matplotlib.axes.Axes`
            The axes of the plot.
        """
        return plot_losses(self.history, ax=ax)


def split_examples(examples: Sequence[Example], fractions: Sequence[float], seed: int) -> list:
    """Assign galaxies at random to the training, validation and test sets."""
    ids = sorted({example.id for example in examples})
    test_count = round(fractions[2] * len(ids))
    validation_count = max(round(fractions[1] * len(ids)), 1) if fractions[1] else 0
    counts = (len(ids) - validation_count - test_count, validation_count, test_count)
    if counts[0] <= 0:
        raise ValueError(f"split={fractions} leaves none of {len(ids)} galaxies for training")
    set_indices = np.random.default_rng(seed).permutation(np.repeat(range(3), counts))
    set_by_id = dict(zip(ids, set_indices.tolist(), strict=True))
    return [[example for example in examples if set_by_id[example.id] == i] for i in range(3)]


def train(
    examples: Sequence[Example] | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    recipe: Recipe | str = "paper",
    weights: str | os.PathLike[str] | None = None,
    validation: Sequence[Example] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
    **changes: Any,
) -> TrainingRun:
    """Train a network, or resume an interrupted run.

    Parameters
    ----------
    examples : list of `Example`, or a directory for `read_examples`
        The labelled galaxies.
    output : path
        A directory for the best weights, the losses, the split and the latest checkpoint.
        A call with the same arguments resumes; different ones raise `FileExistsError`.
    recipe : `Recipe`, "paper" or "compact", optional
        The training settings.
    weights : path, optional
        Weights to fine-tune. Their architecture overrides the recipe's. A ring map and a parameter
        head are removed, since the examples have no labels for them.
    validation : list of `Example`, optional
        Validate on these and train on all of ``examples``, instead of the recipe's split.
    seed : int, optional
        Seeds the split, the initial weights and the augmentations.
    device : str, optional
        A torch device. By default, a GPU if there is one.
    progress : bool, optional
        Show a progress bar.
    **changes
        Fields of the `Recipe` to change, such as ``epochs=5``.

    Returns
    -------
    run : `TrainingRun`
        The path of the best ``weights``, the ``history`` of the losses, and the ``test`` examples.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 4)
    >>> run = zb3d.model.train(tmp_path / "maps", tmp_path / "run", recipe="compact", epochs=1)
    >>> run.weights.name
    'weights.safetensors'
    """
    if isinstance(recipe, str) and recipe not in RECIPES:
        raise ValueError(f"recipe must be one of {sorted(RECIPES)}, got {recipe!r}")
    recipe = replace(RECIPES[recipe] if isinstance(recipe, str) else recipe, **changes)
    if isinstance(examples, str | os.PathLike):
        examples = read_examples(examples)
    sets: list = [examples, validation, []]
    if validation is None:
        sets = split_examples(examples, recipe.split, seed)
    if not (sets[0] and sets[1]):
        sizes = len(sets[0]), len(sets[1])
        raise ValueError(f"training and validation sets must not be empty, got sizes {sizes}")
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = UNet(recipe.architecture) if weights is None else load_weights(weights)
        network.remove_structure()
        if network.architecture.framing == "authors":  # Fine-tuning uses the "zoo" crop.
            network.architecture = replace(network.architecture, framing="zoo")
        recipe = replace(recipe, architecture=network.architecture)
        recipe.check()
        trainer = Trainer(network, recipe, choose_device(device))
        directory = Path(output).expanduser()
        _initialize_directory(directory, _describe_run(recipe, sets, seed, weights))
        history = _run_epochs(trainer, sets, directory, seed, progress)
    return TrainingRun(directory / WEIGHTS_FILE, history, list(sets[2]))


def _run_epochs(trainer: Trainer, sets: list, directory: Path, seed: int, progress: bool) -> Table:
    """Train from the last checkpoint to the epoch limit or early stop, and return the history."""
    history = trainer.load_checkpoint(directory / CHECKPOINT_FILE)
    for epoch in range(len(history), trainer.recipe.epochs):
        past_losses = [row[2] for row in history]
        if past_losses and epoch - 1 - int(np.argmin(past_losses)) >= trainer.recipe.patience:
            break
        rng = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        train_loss = trainer.train_epoch(sets[0], epoch, rng, progress)
        validation_loss = trainer.compute_validation_loss(sets[1])
        if not math.isfinite(train_loss + validation_loss):
            raise ValueError(f"the loss is not finite at epoch {epoch + 1}; lower learning_rate")
        if validation_loss < min(past_losses, default=math.inf):
            save_weights(trainer.network, directory / WEIGHTS_FILE, overwrite=True)
        history.append([epoch + 1, train_loss, validation_loss])
        trainer.save_checkpoint(directory / CHECKPOINT_FILE, history)
        with atomic_path(directory / HISTORY_FILE, overwrite=True) as temporary_path:
            Table(rows=history, names=HISTORY_COLUMNS).write(temporary_path)
    return Table(rows=history, names=HISTORY_COLUMNS)


def _describe_run(recipe: Recipe, sets: list, seed: int, weights: Any) -> dict[str, Any]:
    """Return the settings that must be unchanged for a run to resume, as JSON types."""
    settings = asdict(recipe) | {"seed": seed, "start": weights and describe_weights(weights)}
    if not recipe.anneal:  # A run with a constant learning rate can be extended.
        del settings["epochs"], settings["patience"]
    digest = hashlib.sha256()
    for example in chain(*sets):
        digest.update(example.picture[::8, ::8].tobytes() + example.maps[:, ::8, ::8].tobytes())
    settings["data"] = digest.hexdigest()
    for name, examples in zip(("train", "validation", "test"), sets, strict=True):
        settings[name] = sorted({example.id for example in examples})
    return json.loads(json.dumps(settings))


def _initialize_directory(directory: Path, settings: dict[str, Any]) -> None:
    """Write ``settings`` to a new run's directory, or verify them against an existing run's."""
    path = directory / "run.json"
    if path.exists():
        defaults = json.loads(json.dumps(asdict(Recipe())))  # for settings that the file lacks
        stored = defaults | json.loads(path.read_text())
        stored["architecture"] = defaults["architecture"] | stored["architecture"]
        if changed := ", ".join(name for name in settings if settings[name] != stored.get(name)):
            raise FileExistsError(f"{path} has a different {changed}; use another output directory")
        return
    for name in (WEIGHTS_FILE, CHECKPOINT_FILE, HISTORY_FILE):
        if (directory / name).exists():
            raise FileExistsError(f"{directory / name} exists; use another output directory")
    directory.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(json.dumps(settings, indent=1))
