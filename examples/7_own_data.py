"""
Your own images, and a gas map
==============================

Is the molecular gas concentrated in the arms of a galaxy that no survey has segmented? We start
from a FITS file for each of two bands, and a CO map. This needs the ``model`` extra.

The simulated images are in counts, and include the sky background. The CO map has its own pixel
grid and beam, and its gas is centred on the arms' ridges.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from astropy.io import fits

import zb3d
from zb3d import plotting

workspace = tempfile.TemporaryDirectory()
directory = Path(workspace.name)
mock = zb3d.simulate.galaxy(7, n_arms=2, scale_length=6, pitch_angle=20, bar_length=0, stars=6)
for band in "gr":
    header = mock.cutout.wcs.to_header()
    header.update(FILTER=band, SIMULATE=True)
    fits.writeto(directory / f"{band}.fits", 100 * mock.cutout.flux(band) + 40, header)
header = mock.ifu.wcs.to_header()
header.update(BUNIT="K km/s", BMAJ=2.5 / 3600, BMIN=2.5 / 3600, SIMULATE=True)
fits.writeto(directory / "co.fits", mock.ifu["Halpha"].filled(), header)

images, gas = [directory / "g.fits", directory / "r.fits"], directory / "co.fits"
galaxy = zb3d.Galaxy.read(cutout=images, zero_points=27.5, maps={"CO": gas})

# %%
# For real data, replace the last line. ``zero_points`` is needed only for colours, and only if the
# headers have none. A second file in ``maps`` is the error map::
#
#     galaxy = zb3d.Galaxy.read(cutout="m51.fits", maps={"CO": ("co.fits", "co_error.fits")})
#
# The predicted map
# -----------------
# Inspect the overlay first. The arms are purple, the dashed ellipse is the edge of the disk, and
# masked foreground stars have yellow outlines.
galaxy.plot()

# %%
# Colours
# -------
# Preprocessing subtracts the background and matches the bands' PSFs before it computes a colour.
if {"g", "r"} <= set(galaxy.cutout.bands):
    print(f"background in r: {galaxy['r'].meta['cleaning']['r']['sky']:.2f} counts")
    plotting.plot_profile(galaxy.profile("g-r"))

# %%
# The gas
# -------
# The masks come from the stellar continuum, so the gas is independent of them.
plotting.plot_skymap(galaxy["CO"], galaxy.masks)

# %%
# A density wave would displace the gas to one side of the arms. This profile runs from their inner
# side to their outer side, and here it peaks near zero.
plotting.plot_profile(galaxy.across("CO"))

# %%
# Result
# ------
# The gas is concentrated in the arms. The beam lowers the observed contrast.
contrast = galaxy.contrast("CO")
print(f"CO, arm / interarm: {contrast.value:.2f} ± {contrast.error:.2f}")
print(f"corrected for the beam: {contrast.deblurred:.2f} ± {contrast.deblurred_error:.2f}")
plt.show()
workspace.cleanup()
