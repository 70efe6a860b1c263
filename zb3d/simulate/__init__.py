"""Simulated galaxies with known arms, bars and colors."""

from zb3d.simulate.kinematics import compute_rotation_speed, observe_velocity_field
from zb3d.simulate.observe import Galaxy, galaxy
from zb3d.simulate.parameters import Truth
from zb3d.simulate.sample import write_sample

__all__ = [
    "Galaxy",
    "Truth",
    "compute_rotation_speed",
    "galaxy",
    "observe_velocity_field",
    "write_sample",
]
