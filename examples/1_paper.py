"""
The paper's Figures 7 to 10
===========================

Are spiral arms bluer than their disks, and are bars redder? This tutorial repeats the analysis of
the ZooBot:3D paper, first for one galaxy and then for a sample.

We simulate 24 barred spirals. Before PSF convolution, their arms are 0.08 mag bluer in g − r than
the disk, and their bars are 0.08 mag redder.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

import zb3d
from zb3d import plotting, survey

workspace = tempfile.TemporaryDirectory()
directory = Path(workspace.name)
parameters = {"scale_length": 4, "pitch_angle": 22, "bar_length": 11, "ring_radius": 0}
parameters |= {"arm_color": -0.08, "bar_color": 0.08}
zb3d.simulate.write_sample(directory, 24, **parameters)
zb3d.simulate.galaxy([0, 5], **parameters).write_maps(directory / "MAPS.fits")

galaxy = zb3d.Galaxy.read(directory / "maps" / "sim_0005.fits", ifu=directory / "MAPS.fits")
maps, cutouts, catalog = directory / "maps", directory / "cutouts", directory / "catalog.ecsv"

# %%
# For real data, :doc:`download the files <../data>` and replace the last two lines::
#
#     galaxy = zb3d.Galaxy.read("map.fits", ifu="manga-MAPS.fits.gz")
#     maps, cutouts, catalog = "ZooBot3D-01.zip", "cutouts", "gz_desi.parquet"
#
# Figure 7: from a probability map to a mask
# ------------------------------------------
# Each pixel of a map holds the fraction of volunteers who would mark it as an arm. A threshold
# converts the map to a mask, and a higher percentile keeps less of each arm.
plotting.figure7(galaxy.segmentation)

# %%
# Figure 8: H-alpha against azimuth
# ---------------------------------
# A `~zb3d.Galaxy` reprojects the masks onto the IFU data. In the lower left panel, each point is
# one spaxel, coloured by its region.
plotting.figure8(galaxy.segmentation, galaxy["Halpha"], galaxy.disk, masks=galaxy.masks)

# %%
# Figure 9: colour against radius
# -------------------------------
# `~zb3d.survey.select` applies the paper's selection criteria, and `~zb3d.survey.batch` measures
# each galaxy. The figure shows the median over galaxies, with bootstrap errors.
sample = survey.select(catalog, sample="spiral")
print(survey.batch(maps, directory / "results", cutouts=cutouts, catalog=sample, progress=False))
results = survey.read_results(directory / "results")
plotting.figure9(survey.stack_results(results))

# %%
# Figure 10: the colours of bars
# ------------------------------
# Bars are redder than the rest of their disks.
plotting.figure10(results)

# %%
# Most of that difference is the radial colour gradient, since bars lie at small radii. To remove
# the gradient, compare each region with the interarm disk at equal radius.
plotting.plot_color_differences(results)

# %%
# Result
# ------
# At equal radius, the arms are bluer and the bars redder. Both differences are smaller than the
# intrinsic ones, because the PSF mixes each region with the disk.
for row in survey.stack_differences(results):
    print(
        f"{row['column']}: {row['value']:+.3f} ± {row['error']:.3f} mag "
        f"(median of {row['n_galaxies']} galaxies)"
    )
plt.show()
workspace.cleanup()
