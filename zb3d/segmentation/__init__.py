"""Probability maps of arms and bars, their thresholds, and masks."""
