"""
Pitch angle and bar length
==========================

How tightly is each arm wound, and how long and how strong is the bar? The simulated galaxy has two
arms with a pitch angle of about 20°, and a bar whose deprojected length is 10 arcsec.
"""

import matplotlib.pyplot as plt

import zb3d
from zb3d import plotting

mock = zb3d.simulate.galaxy(
    6, n_arms=2, pitch_angle=20, bar_length=10, scale_length=4, irregularity=0.2
)

galaxy = zb3d.Galaxy(mock.segmentation, cutout=mock.cutout)

# %%
# For a real galaxy, replace the last line with this, or with ``zb3d.Galaxy.fetch("NGC 5921")``.
# Both predict the map, which needs the ``model`` extra::
#
#     galaxy = zb3d.Galaxy.read(cutout="cutout.fits")
#
# Inspect the overlay first. If the pitch angle is right, the dotted spirals follow the arms.
galaxy.plot()

# %%
# The arms
# --------
# Against azimuth and log radius, a logarithmic spiral is a straight line whose slope gives the
# pitch angle. The coloured lines are the traced ridges, and ``arms.arms`` has a row for each.
arms = galaxy.arms
arms.plot()
for row in arms.arms:
    print(f"arm {row['arm']}: {row['pitch_angle']:.1f} ± {row['pitch_angle_error']:.1f}")

# %%
# ``arm=`` restricts an analysis to one arm, and excludes the others.
for arm in arms.arms["arm"]:
    color = galaxy.contrast("g-r", arm=arm)
    print(f"g - r, arm {arm} - interarm: {color.value:.3f} ± {color.error:.3f}")

# %%
# The Fourier transform of the image gives a pitch angle that is independent of the map.
modes = zb3d.measure_fourier_modes(galaxy.cutout, galaxy.disk)
modes.plot()

# %%
# The bar
# -------
# The m = 2 Fourier phase is constant within a bar, and changes where the arms begin. The bar's
# strength is the peak of the m = 2 amplitude.
bar = galaxy.bar
bar.plot()

# %%
# In units of the bar's radius, the profiles of different galaxies can be compared.
if "no_bar" not in bar.flags:
    plotting.plot_profile(galaxy.profile("g-r", radius_range=(0.3, 3), radius_unit="Rbar"))

# %%
# Result
# ------
# Both pitch angles and the bar's length agree with the simulation's. Report any
# :doc:`flags <../flags>` with the values.
print(f"{arms.n_arms} arms, pitch angle {arms.pitch_angle:.1f} ± {arms.pitch_angle_error:.1f}")
print(f"Fourier pitch angle {modes.pitch_angle:.1f} ± {modes.pitch_angle_error:.1f}")
print(f"bar length {bar.deprojected_length:.1f} ± {bar.deprojected_length_error:.1f}")
print("flags:", " ".join([*arms.flags, *modes.flags, *bar.flags]) or "none")
plt.show()
