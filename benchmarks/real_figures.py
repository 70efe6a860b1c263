"""Figures 9 and 10 for real Galaxy Zoo DESI spirals, with fluxes recovered from their JPEGs.

python benchmarks/real_figures.py DATA OUTPUT
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import QTable
from common import read_index
from PIL import Image

from zb3d import Cutout, Disk, survey
from zb3d.cli import main
from zb3d.formats import picture
from zb3d.formats.surveys import legacy
from zb3d.geometry.grid import Grid


def check_stretch_inversion(data_directory):
    for name in ("ring", "spiral_b"):
        cutout, stream = Cutout.read(data_directory / "legacy" / f"{name}.fits"), io.BytesIO()
        Image.fromarray(cutout.rgb()).save(stream, "JPEG", quality=80)
        color_change = (
            Cutout.from_rgb(np.asarray(Image.open(stream))).color().filled()
            - cutout.color().filled()
        )
        median_change = np.nanmedian(color_change[Disk.measure(cutout).contains(cutout)])
        print(f"{name}: g - r moves by {median_change:+.3f} through JPEG")


if __name__ == "__main__":
    data_directory, output_directory = map(Path, sys.argv[1:])
    check_stretch_inversion(data_directory)
    # The JPEGs have no pixel scale. Profiles in units of R90 are independent of the one assumed.
    cards = dict(Grid.north_up(0, 0, legacy.NATIVE_SCALE, (424, 424)).to_header())
    with tempfile.TemporaryDirectory() as temporary:
        cutouts, maps, results = (f"{temporary}/{name}" for name in ("cutouts", "maps", "results"))
        Path(cutouts).mkdir()
        for row in read_index(data_directory / "gz_desi"):
            if row["label"] in "SZ":
                path = data_directory / "gz_desi" / f"{row['dr8_id']}.jpg"
                cutout = Cutout.from_rgb(picture.decode_rgb(path.read_bytes(), path.name))
                planes = {band: cutout.flux(band) for band in "grz"}
                legacy.write_cutout(f"{cutouts}/{path.stem}.fits", planes, cards, overwrite=False)
        main(["predict", cutouts, "-o", maps])
        main(["batch", maps, "--cutouts", cutouts, "-o", results, "--quiet"])
        main(["figures", results, "-o", str(output_directory), "--overwrite"])
        rows = survey.read_results(results, cuts="bar_peak >= 0.2")
    stack = QTable.read(output_directory / "figure9.ecsv")
    stack[stack["region"] == "arm-all"][::4]["radius", "value", "error", "n_galaxies"].pprint()
    color_excess = rows["bar_color"] - rows["nonbar_color"]
    print(
        f"bar less non-bar: median {np.nanmedian(color_excess):+.3f}; "
        f"redder in {np.mean(color_excess > 0):.0%} of {len(rows)}"
    )
