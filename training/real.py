"""Image readers, and the loader of Galaxy Builder's galaxies. Only "train" rows are read.

Each galaxy is stored as square planes with the top row first: its image, and then any target maps.
"""

import csv
import json
from pathlib import Path

import numpy as np
from canvas import INPUT_SIZE
from PIL import Image, ImageDraw
from scipy import ndimage
from visibility import MAX_ARM_LABEL

#: The side of a stored plane in pixels, which leaves a margin for zooming and rotation.
STORED_SIZE = 344
#: The side of a Galaxy Builder image, and the width of a volunteer's line in it, in pixels.
BUILDER_SIZE, LINE_WIDTH = 512, 20


def read_training_rows(directory: Path) -> list[dict[str, str]]:
    with (directory / "index.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["split"] == "train"]


def resize_plane(plane: np.ndarray, side: int, method: int = Image.BILINEAR) -> np.ndarray:
    return np.asarray(Image.fromarray(np.asarray(plane, np.float32)).resize((side, side), method))


def read_grayscale(path: Path, side: int) -> np.ndarray:
    return resize_plane(np.asarray(Image.open(path).convert("RGB")).mean(axis=2) / 255, side)


def _pad_plane(plane: np.ndarray, fill_value: float = 0) -> np.ndarray:
    return np.pad(plane, (STORED_SIZE - len(plane)) // 2, constant_values=fill_value)


def rasterize_votes(path: Path) -> np.ndarray:
    """Return the arm and the bar vote fractions of a Galaxy Builder annotation file."""
    volunteers = json.loads(path.read_text())["volunteers"]
    votes = np.zeros((2, BUILDER_SIZE, BUILDER_SIZE), np.float32)
    for volunteer in volunteers:
        arms, bar = (Image.new("1", votes.shape[1:]) for _ in range(2))
        for points in volunteer["arms"]:
            if len(points) > 1:
                ImageDraw.Draw(arms).line(np.ravel(points).tolist(), 1, LINE_WIDTH, joint="curve")
        if volunteer["bar"]:
            ImageDraw.Draw(bar).polygon(np.ravel(volunteer["bar"]).tolist(), fill=1)
        votes += np.array([arms, bar])
    return votes / len(volunteers)


def _calibrate_votes(votes: np.ndarray) -> np.ndarray:
    """Return Galaxy Builder's votes on the scale of the other labels, at `INPUT_SIZE`.

    Its lines are thin, so even a strong arm gets only about half of the votes. A few volunteers
    mark a bar on every bulge, or a large box on every galaxy, which adds an offset.
    """
    arms, bar = (resize_plane(plane, INPUT_SIZE) for plane in votes)
    arms = np.clip(1.5 * (ndimage.gaussian_filter(arms, 0.8) - 0.06), 0, MAX_ARM_LABEL)
    bar_peak = min(1.35 * (bar.max() - 0.06), 0.9) * np.clip((bar.max() - 0.2) / 0.13, 0, 1)
    offset = max(np.percentile(bar[84:140, 84:140], 35), 0.04)
    bar = np.clip(ndimage.gaussian_filter(bar, 0.7) - offset, 0, 1)
    return np.array([arms, bar * bar_peak / max(bar.max(), 1e-3)])


def _normalize_flux(flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return ``flux`` in units of its noise, padded with noise to twice its width."""
    noise = 1.4826 * np.nanmedian(np.abs(np.diff(flux, axis=0))) / np.sqrt(2)
    flux = (flux - np.nanpercentile(flux, 25)) / noise
    flux = np.pad(flux, len(flux) // 2, constant_values=np.nan)
    return np.where(np.isnan(flux), rng.normal(0.3, 1, flux.shape), flux)


def _pad_with_noise(image: np.ndarray, native_size: int, rng: np.random.Generator) -> np.ndarray:
    """Pad to `STORED_SIZE` with noise like that of the image's border, in native pixels."""
    border, side = np.r_[image[:6], image[-6:]], native_size * STORED_SIZE // INPUT_SIZE
    noise = rng.normal(np.median(border), 0.7 * border.std(), (side, side))
    padded = _pad_plane(image, np.nan)
    return np.where(np.isnan(padded), resize_plane(noise, STORED_SIZE, Image.BICUBIC), padded)


def load_galaxy_builder(data_directory: Path, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the displayed images with maps, the fluxes with maps, and the fluxes' pixel sizes."""
    directory, image_planes, flux_planes, pixel_sizes = (
        data_directory / "galaxy_builder",
        [],
        [],
        [],
    )
    for row in read_training_rows(directory):
        name = row["dr7objid"]
        maps = _calibrate_votes(rasterize_votes(directory / "annotations" / f"{name}.json"))
        with np.load(directory / "linear" / f"{name}.npz") as file:
            native_flux = np.where(file["masked"], np.nan, file["r"].astype(float))
        flux = _normalize_flux(native_flux, rng)
        map_size = 2 * round(STORED_SIZE * len(native_flux) / len(flux) / 2)
        flux_maps = (_pad_plane(resize_plane(plane, map_size)) for plane in maps)
        flux_planes.append([resize_plane(flux, STORED_SIZE, Image.BICUBIC), *flux_maps])
        pixel_sizes.append(STORED_SIZE / len(flux))
        image = read_grayscale(directory / "images" / f"{name}.png", INPUT_SIZE)
        image_planes.append([_pad_with_noise(image, len(native_flux), rng), *map(_pad_plane, maps)])
    return tuple(np.array(rows, np.float32) for rows in (image_planes, flux_planes, pixel_sizes))
