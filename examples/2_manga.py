"""
Ionized gas in the arms of MaNGA galaxies
=========================================

Are arms brighter in H-alpha than the interarm disk, and is their oxygen abundance higher? We
overlay an arm map on one galaxy's MaNGA maps, and then stack a sample.

We simulate eight galaxies. Their arms have more gas than the disk, but the same abundance.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

import zb3d
from zb3d import plotting, survey

workspace = tempfile.TemporaryDirectory()
maps, manga, output = (Path(workspace.name, name) for name in ("maps", "manga", "results"))
maps.mkdir()
manga.mkdir()
for seed in range(10, 18):
    mock = zb3d.simulate.galaxy(seed, n_arms=2, scale_length=4.5, pitch_angle=24)
    mock.segmentation.write(maps / f"7000-19{seed}.fits")
    mock.write_maps(manga / f"manga-7000-19{seed}-MAPS-SPX.fits")

galaxy = zb3d.Galaxy.read(maps / "7000-1911.fits", ifu=manga / "manga-7000-1911-MAPS-SPX.fits")

# %%
# For real data, download them with ``zb3d fetch gz3d 1-248420 1-209232 -o maps`` and ``zb3d fetch
# manga 1-248420 1-209232 -o manga``. Then replace the last line with these, which name one galaxy's
# files and the sample's directories::
#
#     galaxy = zb3d.Galaxy.read("map.fits", ifu="manga-MAPS.fits.gz")
#     maps, manga = "maps", "manga"
#
# The overlay
# -----------
# The disk's geometry comes from the MAPS file's header and its velocity field. The outlines are
# the masks, reprojected onto the spaxels.
plotting.plot_skymap(galaxy["Halpha"], galaxy.masks)

# %%
# The arm–interarm contrast
# -------------------------
# H-alpha declines with radius, so arms are compared with the interarm disk at equal radius.
# ``error`` includes the structure variance from H II regions, as well as the noise. MaNGA's PSF,
# with a FWHM of 2.5 arcsec, lowers the contrast, and ``deblurred`` corrects for it.
contrast = galaxy.contrast("Halpha")
print(f"observed: {contrast.value:.2f} ± {contrast.error:.2f}")
print(f"PSF-corrected: {contrast.deblurred:.2f} ± {contrast.deblurred_error:.2f}")
contrast.plot()

# %%
# The source of ionization
# ------------------------
# An abundance calibration holds only for gas that young stars ionize, which lies below the curves
# of the BPT diagram. Each region's ratios are those of its summed fluxes, so faint spaxels count.
plotting.plot_bpt(zb3d.bpt(galaxy, galaxy.masks, galaxy.disk))

# %%
# The sample
# ----------
# From the shell, this step is ``zb3d batch maps --ifu manga --ifu-maps Halpha metallicity -o
# results`` and ``zb3d figures results``.
survey.batch(maps, output, ifu=manga, ifu_maps=["Halpha", "metallicity"], progress=False)
stacks = survey.stack_maps(output)
plotting.plot_stacks({"": stacks["Halpha_contrast"]})
plotting.plot_stacks({"": stacks["metallicity_contrast"]})

# %%
# Result
# ------
# These are medians over galaxies, with bootstrap errors. The arms are brighter in H-alpha, and
# their abundance is within 0.01 dex of the disk's. The simulation has no abundance difference, so
# any offset here is a systematic error, which the bootstrap does not include.
medians = {row["column"]: row for row in survey.stack_differences(output)}
ratio, difference = (medians[f"{name}_arm_contrast_value"] for name in ("Halpha", "metallicity"))
print(f"H-alpha, arm / interarm: {ratio['value']:.2f} ± {ratio['error']:.2f}")
print(f"12 + log(O/H), arm - interarm: {difference['value']:+.4f} ± {difference['error']:.4f} dex")
plt.show()
workspace.cleanup()
