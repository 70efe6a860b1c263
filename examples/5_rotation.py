"""
A rotation curve, and streaming in the arms
===========================================

How fast does a disk rotate, and does the gas in its arms depart from circular motion? The simulated
galaxy has an inclination of 53.1° and a position angle of 40°. Its rotation curve approaches
200 km/s, and is about 185 km/s in the outer half of the field. The gas in its arms is 20 km/s
faster. The velocity field has MaNGA's spaxels, PSF and correlated noise.
"""

import matplotlib.pyplot as plt

import zb3d

mock = zb3d.simulate.galaxy(
    1, n_arms=2, pitch_angle=22, bar_length=0, scale_length=5, axis_ratio=0.6, position_angle=40
)
velocity = zb3d.simulate.observe_velocity_field(mock, rng=0, speed=200, streaming=20)

galaxy = zb3d.Galaxy(mock.segmentation, cutout=mock.cutout, maps={"gas_velocity": velocity})

# %%
# For a real galaxy, replace the last line. ``ifu`` may also be a directory of SAMI maps::
#
#     galaxy = zb3d.Galaxy.read("map.fits", ifu="manga-MAPS.fits.gz")
#
# The fit
# -------
# The model is a thin rotating disk, convolved with the PSF, so the curve is corrected for beam
# smearing. The residual shows the non-circular motions. A foreground star is masked.
rotation = galaxy.fit_rotation_curve("gas_velocity")
rotation.plot(galaxy.masks)

# %%
# A rotation curve needs no segmentation map. This fits a moment-1 map, from an initial centre::
#
#     disk = zb3d.Disk(SkyCoord(184.7068, 14.4164, unit="deg"))
#     rotation = zb3d.fit_rotation_curve(zb3d.SkyMap.read("NGC4254_mom1.fits"), disk)
#
# The orientation
# ---------------
# The velocity is proportional to 1 / sin i, so check that the kinematic and the photometric
# orientations agree. The fit is flagged if they do not. ``inclination`` combines the two.
print(f"position angle {rotation.position_angle:.1f} ± {rotation.position_angle_error:.1f}")
print(f"kinematic - photometric position angle {rotation.misalignment:.1f}")
print(f"inclination {rotation.inclination:.1f} ± {rotation.inclination_error:.1f}")
print("flags:", " ".join(rotation.flags) or "none")

# %%
# Streaming motions
# -----------------
# The residual changes sign across the minor axis, so its mean over two arms is near zero. The
# contrast of a velocity field therefore compares the residual's tangential component, which is
# positive where the gas is faster than the model.
streaming = galaxy.contrast("gas_velocity")
streaming.plot()

# %%
# Result
# ------
# The curve is the mean over azimuth, so it includes a part of the arms' excess. The PSF dilutes
# the observed streaming, and ``deblurred`` corrects for that.
print(f"outer velocity {rotation.outer_velocity:.0f} ± {rotation.outer_velocity_error:.0f}")
print(f"observed streaming {streaming.value:.1f} ± {streaming.error:.1f}")
print(f"PSF-corrected streaming {streaming.deblurred:.1f} ± {streaming.deblurred_error:.1f} km/s")
plt.show()
