"""Pixel grids, resampling, deprojection and polar coordinates."""
