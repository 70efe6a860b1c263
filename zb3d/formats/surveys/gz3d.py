"""Galaxy Zoo: 3D files (Masters et al. 2021), which contain vote counts and polygons."""

import json

import numpy as np
lazy from matplotlib.path import Path

from zb3d.formats.fits.file import FitsFile
from zb3d.formats.surveys.release import ProbabilityMaps

#: The HDU indices of each feature's vote counts, and of its table with one row per volunteer.
_COUNT_HDUS = frozendict(center=1, star=2, spiral=3, bar=4)
_TABLE_HDUS = frozendict(center=8, star=8, spiral=9, bar=10)
_METADATA_HDU, _HDU_COUNT = 5, 11
#: The project's number of volunteers per galaxy, used if a table is empty.
_DEFAULT_VOLUNTEER_COUNT = 15


def is_gz3d(file: FitsFile) -> bool:
    """Return whether a file starts with an RGB image, four count maps and a table."""
    hdus = file.hdus
    return (
        len(hdus) > _METADATA_HDU
        and hdus[0].shape[2:] == (3,)
        and all(hdus[index].shape == hdus[0].shape[:2] for index in _COUNT_HDUS.values())
        and hdus[_METADATA_HDU].is_table
    )


def read_vote_fractions(file: FitsFile, *, redraw: bool = False) -> ProbabilityMaps:
    """Read the fraction of volunteers who marked each pixel.

    With ``redraw``, arms and bars are rasterized from the polygons, as for the training of
    ZooBot:3D: self-intersecting polygons are kept, and each volunteer counts once per pixel.
    """
    if len(file.hdus) < _HDU_COUNT:
        raise file.build_error(
            f"a Galaxy Zoo: 3D file must have {_HDU_COUNT} HDUs, got {len(file.hdus)}"
        )
    planes, volunteers = {}, {}
    for name, index in _COUNT_HDUS.items():
        counts, table = file.hdus[index].data, file.hdus[_TABLE_HDUS[name]]
        volunteers[name] = table.header.get("NAXIS2", 0)
        if redraw and name in ("spiral", "bar") and volunteers[name]:
            try:
                annotations = map(json.loads, table.data[f"{name}_paths"])
                counts = sum(rasterize_polygons(polygons, counts.shape) for polygons in annotations)
            except (KeyError, TypeError, ValueError) as error:
                raise file.build_error(f"the {name} polygons are invalid ({error})") from None
        # The published maps count polygons, so they can exceed the number of volunteers.
        planes[name] = np.minimum(counts / (volunteers[name] or _DEFAULT_VOLUNTEER_COUNT), 1)
    unlabeled = [name for name in ("spiral", "bar") if not (volunteers[name] or planes[name].any())]
    meta = {"model": "Galaxy Zoo: 3D volunteers", "volunteers": volunteers, "unlabelled": unlabeled}
    rows = file.hdus[_METADATA_HDU].data
    if len(rows) and "MANGAID" in (name.upper() for name in rows.names):
        meta["mangaid"] = str(rows["MANGAID"][0]).strip()
    return ProbabilityMaps(planes, file.find_wcs_header(file.hdus[1]), file.hdus[0].data, meta)


def rasterize_polygons(polygons: list, shape: tuple[int, int]) -> np.ndarray:
    """Return a mask of the pixel centers inside any polygon. Vertices are [x, y] in pixels."""
    mask = np.zeros(shape, bool)
    for polygon in polygons:
        if len(polygon) < 3:
            continue
        vertices = np.asarray(polygon, float)
        x0, y0 = np.clip(np.floor(vertices.min(axis=0)), 0, shape[::-1]).astype(int)
        x1, y1 = np.clip(np.ceil(vertices.max(axis=0)) + 1, 0, shape[::-1]).astype(int)
        y, x = np.mgrid[y0:y1, x0:x1]
        is_inside = Path(vertices).contains_points(np.column_stack([x.ravel(), y.ravel()]))
        mask[y0:y1, x0:x1] |= is_inside.reshape(x.shape)
    return mask
