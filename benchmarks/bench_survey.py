"""The command line, and a survey from the catalogue to the figures."""

import os
import shutil
import warnings
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import peer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from astropy.table import Table
from common import print_timing, run_python, run_zb3d, time_calls, time_once

from zb3d import simulate, survey

DISTINCT_COUNT = 20


def make_survey(directory, count, side):
    """Link ``count`` galaxies to simulated templates, with cutouts about ``side`` pixels wide."""
    # Galaxy Zoo's frame is at least 42 arcsec, so smaller cutouts need larger pixels.
    scale_length = max(side * 0.262 / 22.05, 2)
    options = {"scale_length": scale_length, "pixel_scale": scale_length * 22.05 / side}
    simulate.write_sample(directory / "templates", DISTINCT_COUNT, seed=side, **options)
    templates = Table.read(directory / "templates" / "catalog.ecsv")
    for kind in ("maps", "cutouts"):
        (directory / kind).mkdir()
        for index in range(count):
            os.link(
                directory / "templates" / kind / f"{templates['id'][index % DISTINCT_COUNT]}.fits",
                directory / kind / f"{index}.fits",
            )
    return Table({"id": np.arange(count), "r90": np.resize(templates["r90"], count)})


def run_batch(directory, table, *options, maps="maps", cutouts="cutouts", columns=("id",)):
    shutil.rmtree(directory / "out", ignore_errors=True)
    table[columns].write(directory / "catalog.csv", overwrite=True)
    inputs = [directory / maps] if maps else []
    inputs += ["--cutouts", directory / cutouts, "--catalog", directory / "catalog.csv"]
    return run_zb3d("batch", *inputs, "-o", directory / "out", "--quiet", *options)


def time_peer(directory, count):
    """Return the peer script's mean time per galaxy, excluding those that it fails on."""
    timings = []
    for index in range(count):
        files = [directory / kind / f"{index}.fits" for kind in ("maps", "cutouts")]
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            timings += time_calls(partial(peer.measure_colors, *files), duration=0, min_repeats=2)
    return np.mean(timings)


def time_batch(label, directory, table, *options, distinct_count=DISTINCT_COUNT, **inputs):
    peer_seconds = time_peer(directory, distinct_count)
    seconds, _, worker_memory = run_batch(directory, table, "--workers", 1, *options, **inputs)
    note = f"{worker_memory:.0f} MB a worker"
    label = f"batch per galaxy, {len(table):,} {label}"
    print_timing(label, seconds / len(table), peer_seconds, "script", note)


def time_simulated_batches(directory):
    root = directory / "260"
    table = make_survey(root, 2000, 260)
    time_batch("of 260 px", root, table[:1000])
    time_batch("not cleaned, R90 given", root, table[:1000], "--no-clean", columns=("id", "r90"))
    time_batch("with predicted maps", root, table[:200], maps=None)
    time_batch("with arms and bar", root, table[:200], "--measure", "arms", "bar")
    for kind in ("maps", "cutouts"):
        with zipfile.ZipFile(
            root / f"{kind}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            for index in range(500):
                archive.write(root / kind / f"{index}.fits", f"{index}.fits")
    time_batch("from zips", root, table[:500], maps="maps.zip", cutouts="cutouts.zip")
    time_batch("on two workers", root, table, "--workers", 2)
    seconds = run_zb3d("report", root / "out", "-o", root / "pages", "--quiet")[0]
    print_timing(f"zb3d report, {len(table):,} galaxies", seconds)
    time_figures(root)
    for side in (100, 512):
        time_batch(
            f"of {side} px", directory / str(side), make_survey(directory / str(side), 500, side)
        )


def time_real_batches(directory):
    """Time the Legacy Surveys' cutouts in ZB3D_TEST_DATA, if that is set."""
    data_directory = os.environ.get("ZB3D_TEST_DATA")
    if not data_directory:
        return
    for path in sorted(Path(data_directory, "standin_maps").glob("*.fits")):
        cutout_path = Path(data_directory, "legacy", path.name)
        for kind, source in (("maps", path), ("cutouts", cutout_path)):
            link_directory = directory / path.stem / kind
            link_directory.mkdir(parents=True)
            shutil.copy(source, link_directory / "0.fits")
            for index in range(1, 500):
                os.link(link_directory / "0.fits", link_directory / f"{index}.fits")
        time_batch(
            f"of {path.stem}",
            directory / path.stem,
            Table({"id": np.arange(500)}),
            distinct_count=1,
        )


def time_figures(directory, count=230_511):
    rows, rng = pq.read_table(directory / "out"), np.random.default_rng(0)
    (directory / "large").mkdir()
    shutil.copy(directory / "out" / "_settings.json", directory / "large")
    for start in range(0, count, 800):
        chunk = rows.take(rng.integers(len(rows), size=min(800, count - start)))
        chunk = chunk.set_column(0, "id", pa.array(map(str, range(start, start + len(chunk)))))
        pq.write_table(chunk, directory / "large" / f"part-{start:07d}.parquet")
    seconds, peak_memory, _ = run_zb3d("figures", directory / "large", "-o", directory / "figures")
    print_timing(f"zb3d figures, {count:,} rows", seconds, note=f"{peak_memory:.0f} MB")


def time_release(directory, count=640_000):
    simulate.galaxy(1).segmentation.write(directory / "one.fits")
    with zipfile.ZipFile(directory / "release.zip", "w") as archive:
        archive.write(directory / "one.fits", "maps/1_1.fits")
        for index in range(count - 1):
            archive.writestr(f"maps/{100_000 + index}_{index % 5000}.fits", b"")
    for label in ("first", "second"):
        seconds = time_once(lambda: survey.Release(directory / "release.zip")["1_1"])
        print_timing(f"Release of {count:,}, {label} opening and a look-up", seconds)


def time_selection(directory, count=8_689_370):
    rng = np.random.default_rng(0)
    id_fields = [
        pa.array(values).cast(pa.string())
        for values in np.divmod(np.arange(count) + 5 * 10**8, 5000)
    ]
    ids = pc.binary_join_element_wise(*id_fields, "_")
    names = ["smooth-or-featured_featured-or-disk", "disk-edge-on_yes", "has-spiral-arms_yes"]
    names = [f"{name}_fraction" for name in (*names, "bar_strong", "bar_weak", "merging_none")]
    votes = {name: rng.random(count) ** (4 if "featured" in name else 0.6) for name in names}
    pq.write_table(
        pa.table({"dr8_id": ids, "ra": rng.random(count), "dec": rng.random(count)} | votes),
        directory / "votes.parquet",
    )
    radii = {
        "dr8_id": ids.take(rng.permutation(count)),
        "est_petro_th50": 4 * rng.random(count),
        "redshift": rng.random(count),
    }
    pq.write_table(pa.table(radii), directory / "radii.parquet")
    seconds, peak_memory, _ = run_zb3d(
        "select",
        directory / "votes.parquet",
        "--radii",
        directory / "radii.parquet",
        "-o",
        directory / "sample.parquet",
    )
    print_timing(
        f"zb3d select, {count:,} rows joined out of order", seconds, note=f"{peak_memory:.0f} MB"
    )


def time_commands(directory):
    print_timing("zb3d --help", time_calls(lambda: run_zb3d("--help"))[0])
    print_timing(
        "from zb3d import SegmentationMap", run_python("-c", "from zb3d import SegmentationMap")[0]
    )
    print_timing("zb3d demo", run_zb3d("demo", "-o", directory / "demo")[0])
    files = (
        directory / "demo" / "example_map.fits",
        "--cutout",
        directory / "demo" / "example_cutout.fits",
    )
    print_timing("zb3d analyze", run_zb3d("analyze", *files, "-o", directory / "analysis")[0])


def main(directory):
    time_commands(directory)
    time_simulated_batches(directory)
    time_real_batches(directory)
    time_release(directory)
    time_selection(directory)
