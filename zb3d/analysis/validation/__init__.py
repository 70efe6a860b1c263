"""Checks of a segmentation map against other data."""
