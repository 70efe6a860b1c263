"""The settings of a training run, and their presets."""

from dataclasses import dataclass

from zb3d.model.network import COMPACT, PAPER, Architecture

__all__ = ["RECIPES", "Recipe"]


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are the paper's."""

    architecture: Architecture = PAPER
    #: "l1", or "bce" for cross-entropy on the vote fractions.
    loss: str = "l1"
    learning_rate: float = 1e-3
    weight_decay: float = 0.075
    batch_size: int = 256
    max_gradient_norm: float = 0.5
    epochs: int = 1000
    #: Stop after this many epochs without a lower validation loss.
    patience: int = 10
    #: The fractions of galaxies for training, validation and testing.
    split: tuple[float, float, float] = (0.7, 0.1, 0.2)
    #: The range of crop widths, relative to `Example.zoom`; by default 0.6 to 0.7 of the frame.
    zoom_range: tuple[float, float] = (0.6 / 0.65, 0.7 / 0.65)
    #: Also augment the contrast, background level, noise and centering.
    vary_exposure: bool = False
    #: Warm up the learning rate, and decay it to zero by the last epoch.
    anneal: bool = False
    #: Draw this many examples per epoch by `Example.weight`, instead of each one once.
    epoch_size: int | None = None
    #: The weight of the bar loss, relative to the arm loss.
    bar_weight: float = 1.0
    #: The weight of the amplitude-independent shape loss.
    shape_weight: float = 0.0
    #: "adamw", or "muon" for the inner convolutions, which converges on far fewer examples.
    optimizer: str = "adamw"
    #: Also augment with a small shear and radial twist, which helps small training sets.
    distort: bool = False
    #: Train on a central crop of this many pixels, for speed. Finish with a run on the full input.
    window: int | None = None

    def check(self) -> None:
        """Raise `ValueError` if the settings conflict with each other or the architecture."""
        if self.loss != "l1" and (self.loss, self.architecture.head) != ("bce", "sigmoid"):
            raise ValueError(f"loss must be 'l1', or 'bce' with a sigmoid head, got {self.loss!r}")
        if self.optimizer not in ("adamw", "muon"):
            raise ValueError(f"optimizer must be 'adamw' or 'muon', got {self.optimizer!r}")
        for name, value in (("epochs", self.epochs), ("batch_size", self.batch_size)):
            if value < 1:
                raise ValueError(f"{name} must be at least 1, got {value}")
        step, size = 8 * self.architecture.patch, self.architecture.size
        if self.window not in (None, *range(2 * step, size + 1, step)):
            raise ValueError(
                f"window must be a multiple of {step} in [{2 * step}, {size}], got {self.window}"
            )


#: The paper's recipe, and one that trains the bundled network's architecture on few galaxies.
RECIPES = {
    "paper": Recipe(),
    "compact": Recipe(
        COMPACT,
        loss="bce",
        learning_rate=3e-3,
        weight_decay=0.05,
        batch_size=16,
        epochs=40,
        patience=40,
        zoom_range=(0.55, 1.2),
        vary_exposure=True,
        anneal=True,
        bar_weight=2.0,
        shape_weight=0.07,
        optimizer="muon",
        distort=True,
    ),
}
