"""`predict` and `measure_arms` against pyarcfire, on the same real galaxies.

    pip install pyarcfire
    python benchmarks/versus_pyarcfire.py DATA [N]

It uses N Galaxy Zoo DESI spirals for winding, and N of Galaxy Builder's for pitch angles.
"""

import sys
import time
from pathlib import Path

import numpy as np
from builder_truth import fit_pitch_angle, read_subjects
from common import print_timing, read_index
from pyarcfire import Chirality, SpiralFinder

import zb3d


def run_both_methods(path, zoom, timings):
    start = time.perf_counter()
    maps = zb3d.predict(path, zoom=zoom)
    arms = zb3d.measure_arms(maps)
    split_time = time.perf_counter()
    peer_result = SpiralFinder().extract(maps.image.mean(axis=2))  # the same crop, at 224 pixels
    timings.append((split_time - start, time.perf_counter() - split_time))
    return arms, peer_result


if __name__ == "__main__":
    data_directory, count = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 8
    zb3d.measure_arms(zb3d.predict(zb3d.simulate.galaxy(0).cutout))
    timings, is_correct, pitch_errors = [], [], []
    spirals = [
        row for row in read_index(data_directory / "gz_desi", "test") if row["label"] in "SZ"
    ]
    for row in spirals[:: len(spirals) // count][:count]:
        arms, peer_result = run_both_methods(
            data_directory / "gz_desi" / f"{row['dr8_id']}.jpg", 0.65, timings
        )
        is_z = peer_result.get_dominant_chirality() == Chirality.CLOCKWISE
        is_correct.append((arms.winding == row["label"], is_z == (row["label"] == "Z")))
    directory = data_directory / "galaxy_builder"
    rows = [row for row in read_index(directory, "test") if int(row["n_aggregate_arms"])]
    for row in rows[:count]:
        subjects = read_subjects(directory, row)
        truth = np.nanmean([fit_pitch_angle(subject["aggregate_arms"]) for subject in subjects])
        arms, peer_result = run_both_methods(
            directory / "images" / f"{row['dr7objid']}.png", 1, timings
        )
        peer_pitch = abs(np.degrees(peer_result.get_overall_pitch_angle()))
        pitch_errors.append([arms.pitch_angle.value - truth, peer_pitch - truth])
    print_timing("predict and measure_arms", *np.mean(timings, axis=0), "pyarcfire")
    print(f"winding right, of {count} (zb3d, pyarcfire):", np.sum(is_correct, axis=0))
    print(
        "median size of the pitch error in degrees:",
        np.nanmedian(np.abs(pitch_errors), axis=0),
        "measured:",
        np.isfinite(pitch_errors).sum(axis=0),
    )
