"""The features that `zb3d.Galaxy.plot` and a report draw on a galaxy's image."""

from collections.abc import Callable
from typing import NamedTuple

from astropy.table import QTable
lazy from matplotlib.axes import Axes

from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.galaxy import analyses
from zb3d.galaxy.state import GalaxyState
lazy from zb3d.plotting import Canvas, plot_overlay

__all__ = ["Features", "measure_features", "plot_galaxy"]


class Features(NamedTuple):
    """A galaxy's arms, bar and rings. Each is None if its measurement failed."""

    arms: Arms | None = None
    bar: Bar | None = None
    rings: QTable | None = None


def measure_features(state: GalaxyState) -> Features:
    """Return the features. A failed measurement does not prevent the others from being drawn."""

    def measure_or_skip[T](measure: Callable[[GalaxyState], T]) -> T | None:
        try:
            return measure(state)
        except ArithmeticError, LookupError, ValueError:
            return None

    return Features(
        measure_or_skip(analyses.get_arms),
        measure_or_skip(analyses.get_bar),
        measure_or_skip(analyses.get_rings),
    )


def plot_galaxy(state: GalaxyState, ax: Canvas | None, overlay: bool) -> Axes:
    """Plot a galaxy; see `zb3d.Galaxy.plot`."""
    features = (measure_features(state) if overlay else Features())._asdict()
    return plot_overlay(
        state.segmentation, state.cutout, ax=ax, masks=state.masks, disk=state.disk, **features
    )
