"""Scores of the overlap between two masks."""

import math

import numpy as np

__all__ = ["compute_overlap_scores"]


def compute_overlap_scores(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Return the intersection over union and the Dice coefficient; NaN if both are empty."""
    intersection = np.count_nonzero(first & second)
    union = np.count_nonzero(first | second) or math.nan
    return {"iou": intersection / union, "dice": 2 * intersection / (intersection + union)}
