"""Pairing of each pixel of a feature with its surroundings at exactly the same radius."""

from typing import Protocol

import numpy as np

from zb3d.kernels.radius_pairs import FEATURE, SURROUNDINGS, RadiusPairs

__all__ = ["FEATURE", "MAX_GAP", "SURROUNDINGS", "Match", "build_radius_pairs"]

#: The surroundings are averaged in annuli of this width in pixels, to follow steep gradients.
_ANNULUS_WIDTH = 0.5
#: Empirical; a pixel is paired if the annuli that bracket it are at most this many pixels apart.
MAX_GAP = 1.2
#: Empirical; the number of radial zones in which the surroundings are rescaled.
_ZONE_COUNT = 16
#: Empirical; a zone whose surroundings are under this fraction of its flux uses the overall scale.
_MIN_ZONE_FRACTION = 0.1


class Match(Protocol):
    """The pixels of a feature, and a prediction of them that is linear in their surroundings."""

    @property
    def feature(self) -> np.ndarray:
        """The indices of the feature's pixels that have a prediction."""

    def compute_means(self, subset: np.ndarray | None = None) -> np.ndarray:
        """Return the observed and expected means, (operand, 2), of a subset of `feature`."""

    def compute_weights(
        self, subset: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the pixel indices and weights of those means, and how many are the feature's."""


def build_radius_pairs(
    radius: np.ndarray,
    weights: np.ndarray,
    data: np.ndarray,
    weighting_operand: int | None,
    max_radius: float,
) -> RadiusPairs:
    """Return a `Match` for these pixels, which is empty until its ``pair_pixels`` is called.

    Parameters
    ----------
    radius, weights : array
        For each pixel, with ``radius`` in pixels.
    data : array
        With shape (operand, pixel).
    weighting_operand : int or None
        The operand that weights the others. The surroundings are scaled to match it at each
        radius, so that they weight a radial gradient as the feature does.
    max_radius : float
        The outer edge of the zones in which they are scaled.

    Returns
    -------
    pairs : `~zb3d.kernels.radius_pairs.RadiusPairs`
        It can pair any number of labelings in turn.
    """
    return RadiusPairs(
        radius,
        weights,
        data,
        annulus_width=_ANNULUS_WIDTH,
        max_gap=MAX_GAP,
        weighting_operand=-1 if weighting_operand is None else weighting_operand,
        zone_width=max_radius / _ZONE_COUNT or 1.0,
        min_zone_fraction=_MIN_ZONE_FRACTION,
    )
