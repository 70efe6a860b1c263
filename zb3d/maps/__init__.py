"""Measured data on a pixel grid: maps, cutouts, cubes, IFU maps and disk geometry."""
