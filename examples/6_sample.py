"""
From a batch to a journal table
===============================

Do more massive galaxies have more tightly wound arms? This tutorial measures a sample, corrects it
after inspection, and writes the figures, table and methods text of a paper. It uses the commands of
:doc:`../survey`.

In the 16 simulated galaxies, the pitch angle falls by 10° per dex of stellar mass. The sample has
two faults: one galaxy's catalogued position angle is wrong by 90°, and another galaxy is edge-on.
"""

import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.table import Table
from scipy import stats

import zb3d

workspace = tempfile.TemporaryDirectory()
directory, rows = Path(workspace.name), []
(directory / "maps").mkdir()
(directory / "cutouts").mkdir()
for index, mass in enumerate(np.linspace(9.5, 11, 16)):
    name, shape = f"G{index:02d}", {7: {"axis_ratio": 0.6}, 12: {"axis_ratio": 0.15}}.get(index, {})
    mock = zb3d.simulate.galaxy(index, n_arms=2, pitch_angle=20 - 10 * (mass - 10.25), **shape)
    mock.segmentation.write(directory / "maps" / f"{name}.fits")
    mock.write_cutout(directory / "cutouts" / f"{name}.fits")
    geometry = {"position_angle": mock.truth.position_angle, "axis_ratio": mock.truth.axis_ratio}
    rows.append({"id": name, "mass": round(mass, 2)} | geometry)
true_position_angle = rows[7]["position_angle"]
rows[7]["position_angle"] += 90
Table(rows).write(directory / "sample.csv")

maps, cutouts, catalog = "maps", "cutouts", "sample.csv"

# %%
# For real data, replace the last line, and write your own corrections below. The catalogue needs
# only ``id`` and ``mass``. With ``maps = ""``, the maps are predicted::
#
#     maps, cutouts, catalog = "/data/maps", "/data/cutouts", "/data/sample.csv"
#
# Measure the sample
# ------------------


def run_command(command):
    """Run a ``zb3d`` command in the working directory, and print its output."""
    arguments = [sys.executable, "-m", *shlex.split(command)]
    process = subprocess.run(arguments, cwd=directory, stdout=subprocess.PIPE, encoding="utf-8")
    print(process.stdout, end="")
    process.check_returncode()


inputs = f"{maps} --cutouts {cutouts} --catalog {catalog}"
batch_command = f"zb3d batch {inputs} --measure arms bar -o results --quiet"
run_command(batch_command)
uncorrected = zb3d.survey.read_results(directory / "results")

# %%
# Inspect and correct it
# ----------------------
# The report has each galaxy's overlay. In a browser, you would reject ``G12``, drag the ellipse of
# ``G07`` onto its disk, and save ``_verdicts.csv`` in the results directory. Here we write that
# table directly; :doc:`../formats` lists its columns.
run_command("zb3d report results -o report --quiet")
corrections = f"""id,verdict,position_angle,notes
G07,accept,{true_position_angle:.1f},the catalogue has the minor axis
G12,reject,,edge-on
"""
(directory / "results" / "_verdicts.csv").write_text(corrections)

# %%
# The same command now remeasures only the corrected galaxy, and its row records the correction.
# The rejected galaxy is excluded from everything that follows.
run_command(batch_command)
results = zb3d.survey.read_results(directory / "results")
for row in results[results["overrides"] != ""]:
    (previous,) = uncorrected["arms_pitch_angle"][uncorrected["id"] == row["id"]]
    print(row["id"], row["overrides"], f"{previous:.1f} -> {row['arms_pitch_angle']:.1f} deg")

# %%
# Plot it against mass
# --------------------
# Each figure has an ECSV table of its values.
run_command(f"zb3d figures results --catalog {catalog} --against mass --bins 3 -o figures")
figure, ax = plt.subplots(figsize=(10, 8), layout="constrained")
ax.imshow(plt.imread(directory / "figures" / "trends.png"))
ax.set_axis_off()

# %%
# Export the table and the methods
# --------------------------------
# This is an AAS machine-readable table. The suffix ``.tex`` would give AASTeX.
columns = "mass arms_pitch_angle arms_pitch_angle_error bar_length bar_length_error arms_flags"
run_command(
    f"zb3d export results --catalog {catalog} --columns {columns} --digits 4 "
    "--describe 'mass=Logarithm of the stellar mass in solar masses' -o paper/table1.mrt"
)
print((directory / "paper" / "table1.mrt").read_text("utf-8"))

# %%
# ``methods.md`` describes this run, including its selection and its corrections. Edit it into your
# paper, and cite the survey that the images came from.
for line in (directory / "paper" / "methods.md").read_text("utf-8").splitlines():
    print(textwrap.fill(line, 90))

# %%
# Result
# ------
# A least-squares fit to the published table recovers the simulation's slope of −10° per dex.
table = Table.read(directory / "paper" / "table1.mrt", format="ascii.mrt")
table = table[~np.ma.getmaskarray(table["arms_pitch_angle"])]
fit = stats.linregress(np.asarray(table["mass"]), np.asarray(table["arms_pitch_angle"]))
print(f"slope {fit.slope:.1f} ± {fit.stderr:.1f} deg per dex, from {len(table)} galaxies")
plt.show()
workspace.cleanup()
