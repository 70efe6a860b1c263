"""Time this checkout beside an earlier one and beside peer.py, on one core.

    python benchmarks/versus_version.py OTHER_CHECKOUT SAMPLE

SAMPLE contains maps/ID.fits and cutouts/ID.fits, which both versions must be able to read. Each
time is a galaxy's minimum over alternating runs, and each ratio is of the sums over the galaxies.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import print_timing, time_calls, time_once
lazy import peer

lazy import zb3d

ROUND_COUNT = 2
#: A batch of this many copies of a galaxy is timed, less a batch of one for the start-up.
COPY_COUNT = 400


def list_files(sample):
    return [(path, sample / "cutouts" / path.name) for path in sorted(sample.glob("maps/*.fits"))]


def measure_galaxy(map_path, cutout_path):
    return zb3d.Galaxy.read(map_path, cutout=cutout_path).measure()


def time_api(sample):
    """Return each galaxy's times in the importable version, with its map given and predicted."""
    return [
        time_calls(*(partial(measure_galaxy, path, cutout_path) for path in (map_path, None)))
        for map_path, cutout_path in list_files(sample)
    ]


def run_in_checkout(checkout, *arguments):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    environment = os.environ | threads | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    options = {"cwd": checkout, "env": environment, "check": True, "capture_output": True}
    return subprocess.run(command, **options).stdout


def time_command(checkout, *arguments):
    with tempfile.TemporaryDirectory() as directory:
        output = "-o", Path(directory, "output")
        return time_once(lambda: run_in_checkout(checkout, "-m", "zb3d", *arguments, *output))


def time_checkout(checkout, sample):
    """Return the times of `time_api` and of ``zb3d analyze``, with a row for each galaxy."""
    api_times = json.loads(run_in_checkout(checkout, Path(__file__).resolve(), sample))
    analyze_times = [
        time_command(checkout, "analyze", map_path, "--cutout", cutout_path)
        for map_path, cutout_path in list_files(sample)
    ]
    return np.column_stack([api_times, analyze_times])


def time_batch_row(checkout, paths):
    timings = []
    for count in (1, COPY_COUNT + 1):
        with tempfile.TemporaryDirectory() as directory:
            maps, cutouts = Path(directory, "maps"), Path(directory, "cutouts")
            for link_directory, path in zip((maps, cutouts), paths, strict=True):
                link_directory.mkdir()
                for index in range(count):
                    (link_directory / f"{index}.fits").symlink_to(path)
            arguments = "batch", maps, "--cutouts", cutouts, "--workers", 1, "--quiet"
            timings.append(min(time_command(checkout, *arguments) for _ in range(ROUND_COUNT)))
    return (timings[1] - timings[0]) / COPY_COUNT


def main(other, sample):
    checkout = Path(__file__).resolve().parents[1]
    for paths in list_files(sample):
        with warnings.catch_warnings(action="ignore"):
            [peer_time] = time_calls(partial(peer.measure_colors, *paths))
        label = f"batch row, {paths[0].stem}"
        print_timing(label, time_batch_row(checkout, paths), peer_time, "script")
    rounds = [
        [time_checkout(path, sample) for path in (checkout, other)] for _ in range(ROUND_COUNT)
    ]
    labels = "Galaxy.read and measure", "the same, with the map predicted", "zb3d analyze"
    for label, *times in zip(labels, *np.min(rounds, axis=0).mean(axis=1), strict=True):
        print_timing(label, *times, other.name)


if __name__ == "__main__":
    *other_checkout, sample_directory = (Path(argument).resolve() for argument in sys.argv[1:])
    if other_checkout:
        main(*other_checkout, sample_directory)
    else:
        print(json.dumps(time_api(sample_directory)))
