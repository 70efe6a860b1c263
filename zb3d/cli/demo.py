"""``zb3d demo``: the paper's figures from a simulated survey."""

import shutil
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from zb3d import plotting, simulate, survey
from zb3d.cli.figures import add_color_figures
from zb3d.cli.outputs import Outputs

#: The size of the simulated survey.
GALAXY_COUNT = 80


def run(args: Namespace) -> None:
    """Simulate a survey, and run the selection, a batch and the figures on it."""
    outputs = Outputs(args)
    print(f"Simulating {GALAXY_COUNT} galaxies. Nothing here is real data.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        simulate.write_sample(directory, GALAXY_COUNT)
        archive = shutil.make_archive(str(directory / "maps"), "zip", directory / "maps")
        catalog = survey.select(directory / "catalog.ecsv", sample="spiral")
        results, cutouts = directory / "results", directory / "cutouts"
        survey.batch(archive, results, cutouts=cutouts, catalog=catalog, workers=1, progress=False)
        add_color_figures(outputs, survey.read_results(results))
    galaxy = simulate.galaxy(
        4, n_arms=2, bar_length=9, scale_length=4, axis_ratio=0.85, pitch_angle=22
    )
    galaxies = galaxy, simulate.galaxy(10, n_arms=3), simulate.galaxy(11, n_arms=4)
    maps = [example.segmentation for example in galaxies]
    outputs.add_file("example_map.fits", galaxy.segmentation.write)
    outputs.add_file("example_cutout.fits", galaxy.write_cutout)
    outputs.add_file("example_MAPS.fits", galaxy.write_maps)
    outputs.add_figure("figure7", lambda figure: plotting.figure7(maps, axes=figure))
    plot = partial(plotting.figure8, galaxy.segmentation, galaxy.ifu["Halpha"], galaxy.disk)
    outputs.add_figure("figure8", lambda figure: plot(axes=figure))
    outputs.write()
