"""Pixel selections, estimators, their errors, and result tables."""
