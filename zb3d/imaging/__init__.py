"""Image-processing algorithms on NumPy arrays, in which NaN marks a missing pixel."""
