"""Labelled galaxies, for training and evaluation."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.formats.archive import FITS_SUFFIXES
from zb3d.formats.files import get_stem, read_bytes
from zb3d.formats.picture import decode_rgb
from zb3d.formats.surveys.release import quantize_probabilities
from zb3d.geometry.grid import ARCSEC, Grid, as_grid, radec_to_vector
from zb3d.imaging.rgb import GALAXY_ZOO_IMAGE_SIZE, extract_square
from zb3d.maps.cutout import Cutout
from zb3d.segmentation.framing import PAPER_ZOOM, frame_image
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.threshold import CLASSES

__all__ = ["Example", "read_examples"]

#: The maximum separation, in arcsec, of the centers of a map and its cutout.
MATCH_RADIUS = 15.0


@dataclass(frozen=True)
class Example:
    """A square image of a galaxy and its vote maps. Row 0 is the bottom."""

    #: The galaxy's identifier. Examples with equal ids are assigned to the same set.
    id: str
    #: uint8, grayscale or (row, column, RGB).
    picture: np.ndarray
    #: uint8 (2, row, column): the arm and bar vote fractions, scaled to 255.
    maps: np.ndarray
    #: Whether each class is labelled. Unlabelled classes are excluded from the loss.
    labelled: tuple[bool, bool] = (True, True)
    #: The fraction of the image width that the network input spans.
    zoom: float = PAPER_ZOOM
    #: The relative sampling weight in training.
    weight: float = 1.0

    def __post_init__(self) -> None:
        side = len(self.picture)
        if self.picture.shape[:2] != (side, side) or self.maps.shape != (2, side, side):
            raise ValueError(
                f"{self.id}: picture and maps must be squares of equal size, got shapes "
                f"{self.picture.shape} and {self.maps.shape}"
            )
        if self.picture.dtype != np.uint8 or self.maps.dtype != np.uint8:
            dtypes = f"{self.picture.dtype} and {self.maps.dtype}"
            raise ValueError(f"{self.id}: picture and maps must be uint8, got {dtypes}")


def read_examples(
    folder: str | os.PathLike[str], cutouts: str | os.PathLike[str] | None = None
) -> list[Example]:
    """Read a directory of labelled galaxies into a memory-mapped temporary file.

    Parameters
    ----------
    folder : path
        Galaxy Zoo: 3D files, whose maps are rasterized from the polygons; or maps in the
        release layout; or images ``NAME.png`` (or ``.jpg``, or ``NAME_image.png``) framed
        as Galaxy Zoo's, beside ``NAME_spiral.png`` and ``NAME_bar.png``. An absent map means
        "not labelled", and a black one "none".
    cutouts : path, optional
        A directory of FITS cutouts, matched to the FITS maps by position and aligned by WCS.
        Without it, the RGB image stored with each map is used.

    Returns
    -------
    examples : list of `Example`
        An image and its two maps for each galaxy, for `train` or `evaluate`.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 4)
    >>> len(zb3d.model.read_examples(tmp_path / "maps"))
    4
    """
    directory = Path(folder)
    image_paths = {get_stem(p.name): p for p in _list_files(directory, ".png", ".jpg", ".jpeg")}
    fits_examples = _read_fits_examples(directory, image_paths, cutouts)
    records = []
    with tempfile.TemporaryFile() as file:
        for example in chain(_read_image_examples(image_paths), fits_examples):
            metadata = example.id, example.labelled, example.zoom
            records.append((file.tell(), example.picture.shape, example.maps.shape, *metadata))
            file.write(example.picture.tobytes() + example.maps.tobytes())
        if not records:
            raise FormatError(f"{folder}: contains no labelled galaxies")
        file.flush()
        buffer = np.memmap(file, np.uint8, "r")
    examples = []
    for offset, image_shape, maps_shape, name, labelled, zoom in records:
        image = np.ndarray(image_shape, np.uint8, buffer, offset)
        maps = np.ndarray(maps_shape, np.uint8, buffer, offset + image.size)
        examples.append(Example(name, image, maps, labelled, zoom))
    return examples


def _list_files(directory: Path, *suffixes: str) -> list[Path]:
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.name.lower().endswith(suffixes))


def _read_rgb(path: Path) -> np.ndarray:
    return decode_rgb(read_bytes(path), str(path))


def _read_image_examples(image_paths: dict[str, Path]) -> Iterator[Example]:
    """Yield an example for each image that has a ``_spiral`` or ``_bar`` image beside it."""
    for stem, path in image_paths.items():
        name = stem.removesuffix("_image")
        map_paths = [image_paths.get(f"{name}_{kind}") for kind in CLASSES]
        if any(map_paths):
            image = _read_rgb(path)
            spiral, bar = (_read_rgb(p)[..., 0] if p else 0 * image[..., 0] for p in map_paths)
            if spiral.shape != bar.shape:
                raise FormatError(f"{path}: map shapes {spiral.shape} and {bar.shape} differ")
            labelled = bool(map_paths[0]), bool(map_paths[1])
            yield Example(name, image, np.array([spiral, bar]), labelled)


def _read_fits_examples(
    directory: Path, image_paths: dict[str, Path], cutouts: str | os.PathLike[str] | None
) -> Iterator[Example]:
    """Yield an example for each FITS map, with the image of its nearest cutout if there are any."""
    if cutouts is not None:
        if not (cutout_paths := _list_files(Path(cutouts), *FITS_SUFFIXES)):
            raise FormatError(f"{cutouts}: contains no FITS cutouts")
        tree = KDTree([radec_to_vector(*as_grid(path).center) for path in cutout_paths])
    unmatched = []
    for path in _list_files(directory, *FITS_SUFFIXES):
        votes = SegmentationMap.read(path, redraw=True)
        name = votes.meta.get("mangaid", get_stem(path.name))
        if cutouts is None:
            image, zoom = _load_map_image(votes, path, image_paths.get(get_stem(path.name))), 1.0
        else:
            votes.grid.require_wcs(str(path))
            separation, index = tree.query(radec_to_vector(*votes.grid.center))
            if separation > MATCH_RADIUS * ARCSEC:
                unmatched.append(path.name)
                continue
            frame = frame_image(Cutout.read(cutout_paths[index]), zoom=1)
            votes = votes.reproject(frame.build_grid(GALAXY_ZOO_IMAGE_SIZE))
            image, zoom = frame.extract_image(GALAXY_ZOO_IMAGE_SIZE), PAPER_ZOOM
        maps = quantize_probabilities(np.array([votes.spiral, votes.bar]))
        has_spiral, has_bar = (kind not in votes.meta.get("unlabelled", ()) for kind in CLASSES)
        yield Example(name, image, maps, (has_spiral, has_bar), zoom)
    if unmatched:
        message = f"{len(unmatched)} maps have no cutout and were skipped, such as {unmatched[0]}"
        warnings.warn(message, Zb3dWarning, stacklevel=3)


def _load_map_image(votes: SegmentationMap, path: Path, image_path: Path | None) -> np.ndarray:
    """Return the map's stored RGB image, or else ``image_path`` resampled to the map's shape."""
    if "volunteers" in votes.meta and "mangaid" in votes.meta:
        raise FormatError(f"{path}: its image has the IFU outline overlaid; cutouts is required")
    if votes.image is not None:
        return votes.image
    if image_path is None:
        raise FormatError(f"{path}: has no RGB image; pass cutouts, or add an image of that name")
    image = _read_rgb(image_path)
    grid = Grid(image.shape[:2])
    return extract_square(image, grid.center_pixel, grid.shape[::-1], votes.shape[0])
