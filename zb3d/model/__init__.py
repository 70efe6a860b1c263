"""The arm and bar segmentation U-Net: prediction, training and evaluation. Requires torch."""

from importlib.util import find_spec

if not (find_spec("torch") and find_spec("safetensors")):
    raise ModuleNotFoundError(
        "zb3d's model needs PyTorch. In your clone of zb3d, run: pip install '.[model]'",
        name="torch",
    )

from zb3d.model.examples import Example, read_examples
from zb3d.model.network import COMPACT, PAPER, Architecture, UNet
from zb3d.model.prediction import Predictor, predict, predict_many
from zb3d.model.recipes import RECIPES, Recipe
from zb3d.model.scores import evaluate
from zb3d.model.training import TrainingRun, train
from zb3d.model.weights import BUNDLED, load_weights, save_weights

__all__ = [
    "BUNDLED",
    "COMPACT",
    "PAPER",
    "RECIPES",
    "Architecture",
    "Example",
    "Predictor",
    "Recipe",
    "TrainingRun",
    "UNet",
    "evaluate",
    "load_weights",
    "predict",
    "predict_many",
    "read_examples",
    "save_weights",
    "train",
]
