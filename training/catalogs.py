"""Real training galaxies that have classes but no maps. Only "train" rows are read."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from real import STORED_SIZE, read_grayscale, read_training_rows

from examples import NO_MAPS, Examples, encode_presence

#: EFIGI's training rows are divided into folds by a hash of their ids. The first is held out for
#: calibration. Few galaxies have an S4G shape, so the shapes of the second are held out too.
FOLD_COUNT, HELD_OUT_FOLD, FIRST_SHAPE_FOLD = 5, 0, 2
#: Below this axis ratio, the disk's thickness sets its shape.
MIN_AXIS_RATIO = 0.26
#: The bounds on EFIGI's class that Galaxy Zoo's classifications imply.
ABSENT, PRESENT, UNKNOWN, AT_MOST_WEAK = (0, 0), (0.25, 1), (0, 1), (0, 0.25)
BAR_BOUNDS = {"yes": PRESENT, "no": ABSENT, "": UNKNOWN}


class Catalog(NamedTuple):
    """Examples with blank maps, and each one's winding direction: 1 for S, -1 for Z, or 0."""

    examples: Examples
    windings: torch.Tensor


def get_fold(row: dict[str, str]) -> int:
    return zlib.crc32(row["id"].encode()) % FOLD_COUNT


def _build_examples(paths: list[Path], bounds: np.ndarray, device: torch.device) -> Examples:
    """Read images whose class ``bounds`` are shaped (galaxy, feature, lower and upper)."""
    images = torch.tensor(np.array([read_grayscale(path, STORED_SIZE) for path in paths], "f2"))
    maps = torch.zeros(len(paths), 3, STORED_SIZE, STORED_SIZE, dtype=torch.uint8, device=device)
    presence = encode_presence(*torch.tensor(bounds, dtype=torch.float32, device=device).unbind(2))
    return Examples.from_maps(images.to(device), maps, NO_MAPS)._replace(presence=presence)


def load_galaxy_zoo(data_directory: Path, device: torch.device) -> tuple[Catalog, Examples]:
    """Return Galaxy Zoo's disks, and its ellipticals."""
    desi, decals = data_directory / "gz_desi", data_directory / "decals_disks"
    rows = read_training_rows(desi)
    records = [
        (desi / f"{row['dr8_id']}.jpg", (PRESENT, BAR_BOUNDS[row["bar"]], UNKNOWN), row["label"])
        for row in rows
        if row["label"] != "elliptical"
    ]
    for row in read_training_rows(decals):
        arms, ring = (UNKNOWN, (0.5, 1)) if row["ring"] == "1" else (AT_MOST_WEAK, ABSENT)
        records.append((decals / f"{row['id']}.jpg", (arms, BAR_BOUNDS[row["bar"]], ring), ""))
    paths, bounds, labels = zip(*records, strict=True)
    windings = torch.tensor([{"S": 1, "Z": -1, "": 0}[label] for label in labels], device=device)
    disks = Catalog(_build_examples(list(paths), np.array(bounds), device), windings)
    elliptical_paths = [
        desi / f"{row['dr8_id']}.jpg" for row in rows if row["label"] == "elliptical"
    ]
    return disks, _build_examples(elliptical_paths, np.zeros((len(elliptical_paths), 3, 2)), device)


def _read_column(rows: list[dict[str, str]], name: str) -> np.ndarray:
    """Return a column of EFIGI's index, in which -1 and an empty cell mean unknown."""
    values = np.array([float(row[name] or "nan") for row in rows])
    return np.where(values == -1, np.nan, values)


def read_efigi_classes(rows: list[dict[str, str]]) -> np.ndarray:
    """Return the arm, bar and ring classes. That of a galaxy with only a pseudoring is NaN."""
    ring = np.fmax(_read_column(rows, "inner_ring"), _read_column(rows, "outer_ring"))
    ring[(ring == 0) & (_read_column(rows, "pseudo_ring") > 0)] = np.nan
    return np.stack([_read_column(rows, "arm_strength"), _read_column(rows, "bar_length"), ring], 1)


def load_efigi(directory: Path, device: torch.device) -> Catalog:
    """Return EFIGI's training galaxies, without the held-out ones and the held-out shapes."""
    rows = [row for row in read_training_rows(directory) if get_fold(row) != HELD_OUT_FOLD]
    rows = [
        row if get_fold(row) >= FIRST_SHAPE_FOLD else row | {"disk_axis_ratio": ""} for row in rows
    ]
    return Catalog(
        build_efigi_examples(directory, rows, device), torch.zeros(len(rows), device=device)
    )


def build_efigi_examples(
    directory: Path, rows: list[dict[str, str]], device: torch.device
) -> Examples:
    classes = read_efigi_classes(rows)
    bounds = np.stack([np.nan_to_num(classes, nan=bound) for bound in UNKNOWN], axis=2)
    examples = _build_examples([directory / f"{row['id']}.jpg" for row in rows], bounds, device)
    ratio, angle = _read_column(rows, "disk_axis_ratio"), _read_column(rows, "disk_position_angle")
    # North is up and east is left, and row 0 is the top.
    log_ratio = np.log(np.where(ratio > MIN_AXIS_RATIO, ratio, np.nan))
    elongation = torch.tensor(log_ratio * np.exp(-2j * np.radians(angle)), dtype=torch.complex64)
    curvature = np.where(classes[:, 0] > 0, _read_column(rows, "arm_curvature"), np.nan)
    return examples._replace(
        elongation=torch.view_as_real(elongation).to(device),
        curvature=torch.tensor(curvature, dtype=torch.float32, device=device),
    )
