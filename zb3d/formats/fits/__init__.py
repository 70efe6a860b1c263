"""Generic FITS images, cubes and units."""
