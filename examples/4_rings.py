"""
A galaxy with two rings
=======================

Do a galaxy's rings lie at the resonances of one pattern speed? For a flat rotation curve, the outer
Lindblad resonance is at 1 + √2/2 times the corotation radius, and the inner 4:1 resonance at
1 − √2/4 times. If the outer and the inner ring trace them, their radii have a ratio of 2.64.

The simulated galaxy has a bar, an oval inner ring of radius 6 arcsec, and an outer ring of 15.8.
"""

import matplotlib.pyplot as plt
import numpy as np

import zb3d
from zb3d import plotting

parameters = {"scale_length": 5, "axis_ratio": 0.8, "n_arms": 0, "bar_length": 11}
parameters |= {"ring_radius": 6, "ring_axis_ratio": 0.85, "outer_ring_radius": 15.8}
mock = zb3d.simulate.galaxy(3, **parameters)

galaxy = zb3d.Galaxy(mock.segmentation, cutout=mock.cutout)

# %%
# For a real galaxy with two rings, replace the last line. Only predicted maps have a ring map, so
# this needs the ``model`` extra::
#
#     galaxy = zb3d.Galaxy.read(cutout="cutout.fits")
#
# The rings' sizes
# ----------------
# The ring map is cyan, and an ellipse is fitted to each of its ridges.
galaxy.plot()

# %%
# ``coverage`` is the fraction of the circumference that was traced. The shape of a short arc is
# poorly constrained, so check it before you use an axis ratio.
rings = galaxy.rings
for ring in rings:
    print(
        f"{ring['kind']}: deprojected radius {ring['deprojected_radius']:.1f} ± "
        f"{ring['deprojected_radius_error']:.1f}, axis ratio {ring['deprojected_axis_ratio']:.2f} "
        f"± {ring['deprojected_axis_ratio_error']:.2f}, coverage {ring['coverage']:.0%}"
    )

# %%
# Colour and flux
# ---------------
# A ring fills its annulus, so it has few interarm pixels at equal radius. It is compared with the
# disk's fitted radial trend instead.
color = galaxy.contrast("g-r", "ring")
print(f"g - r, rings - disk: {color.value:.3f} ± {color.error:.3f}")
plotting.plot_profile(galaxy.profile("g-r"))

# %%
# The regions partition the disk within R90, so their flux fractions sum to 1.
for row in galaxy.measure_flux_fractions("r"):
    print(f"{row['region']}: {row['flux_fraction']:.3f} ± {row['flux_fraction_error']:.3f}")

# %%
# Result
# ------
# The two errors are treated as independent. The measured ratio agrees with that of the resonances.
inner_radius, *_, outer_radius = radii = rings["deprojected_radius"]
ratio = outer_radius / inner_radius
error = ratio * np.hypot(*(rings["deprojected_radius_error"] / radii)[[0, -1]])
print(f"outer / inner radius: {ratio:.2f} ± {error:.2f}; the resonances predict 2.64")
plt.show()
