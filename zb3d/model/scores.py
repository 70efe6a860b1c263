"""Evaluation of a network on labelled galaxies."""

import os
from collections.abc import Sequence

import numpy as np
from astropy.table import Table
from PIL import Image

from zb3d.model.examples import Example, read_examples
from zb3d.model.prediction import Predictor, Weights
from zb3d.segmentation.network_input import MAP_SIZE
from zb3d.segmentation.scores import compute_overlap_scores
from zb3d.segmentation.threshold import CLASSES

__all__ = ["evaluate"]

COLUMNS = ("class", "n", "mae", "mae_blank", "iou", "dice", "n_overlap")


def evaluate(
    examples: Sequence[Example] | str | os.PathLike[str],
    *,
    weights: Weights = None,
    level: float = 0.2,
    device: str | None = None,
) -> Table:
    """Compare a network's maps with the volunteers' vote fractions.

    Parameters
    ----------
    examples : list of `Example`, or a directory for `read_examples`
        Galaxies that the network was not trained on.
    weights : path or `UNet`, optional
        As for `zb3d.predict`.
    level : float, optional
        The threshold of both maps for IoU and Dice. The default is three volunteers in fifteen.
    device : str, optional
        As for `zb3d.predict`.

    Returns
    -------
    scores : `~astropy.table.Table`
        A row for each class, with means over the ``n`` galaxies labelled for it: ``mae``,
        the mean absolute error, beside ``mae_blank``, that of an all-zero map; and
        ``iou`` and ``dice``, over the ``n_overlap`` galaxies in which either mask is not empty.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 4)
    >>> zb3d.model.evaluate(tmp_path / "maps")["n"].tolist()
    [4, 4]
    """
    if isinstance(examples, str | os.PathLike):
        examples = read_examples(examples)
    predictor = Predictor(weights, device=device)
    scores: dict[str, list] = {name: [] for name in CLASSES}
    for example in examples:
        maps = predictor(example.picture, zoom=example.zoom, origin="lower", view_only=True)
        for name, votes, is_labelled in zip(CLASSES, example.maps, example.labelled, strict=True):
            if is_labelled:
                scores[name].append(_score_map(getattr(maps, name), votes, example.zoom, level))
    rows = []
    for name, values in scores.items():
        columns = [column[np.isfinite(column)] for column in np.reshape(values, (-1, 4)).T]
        means = (column.mean() if column.size else np.nan for column in columns)
        rows.append((name, len(values), *means, len(columns[-1])))
    return Table(rows=rows, names=COLUMNS, meta={"model": predictor.name, "level": level})


def _score_map(predicted: np.ndarray, votes: np.ndarray, zoom: float, level: float) -> tuple:
    """Return the MAE, blank MAE, IoU and Dice against the central ``zoom`` of ``votes``."""
    low, high = (len(votes) * (1 + sign * zoom) / 2 for sign in (-1, 1))
    box = (low, low, high, high)
    cropped = Image.fromarray(votes).resize((MAP_SIZE, MAP_SIZE), Image.Resampling.BILINEAR, box)
    target = np.asarray(cropped) / 255
    overlap = compute_overlap_scores(target >= level - 1e-6, predicted >= level - 1e-6)
    return np.abs(predicted - target).mean(), target.mean(), *overlap.values()
