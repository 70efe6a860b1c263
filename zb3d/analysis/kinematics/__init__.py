"""Rotation curves, kinematic orientations and streaming motions."""
