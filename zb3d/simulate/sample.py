"""A simulated survey on disk."""

import os
from pathlib import Path
from typing import Any

from astropy.table import Table

from zb3d.formats.tables import catalog
from zb3d.simulate.observe import galaxy

__all__ = ["write_sample"]


def write_sample(
    folder: str | os.PathLike[str],
    n: int,
    *,
    seed: int = 0,
    overwrite: bool = False,
    **parameters: Any,
) -> None:
    """Write simulated galaxies as a survey's files, ready for `zb3d.survey.batch`.

    Parameters
    ----------
    folder : path
        The output directory for ``maps/``, ``cutouts/``, and ``catalog.ecsv``, which has each
        galaxy's true geometry and the vote fractions that `zb3d.survey.select` uses.
    n : int
        The number of galaxies.
    seed : int, optional
        The same seed gives the same sample.
    overwrite : bool, optional
        Replace existing files.
    **parameters
        As for `galaxy`.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.simulate.write_sample(tmp_path, 4)
    >>> sorted(path.name for path in tmp_path.iterdir())
    ['catalog.ecsv', 'cutouts', 'maps']
    """
    directory, rows = Path(folder), []
    for kind in ("maps", "cutouts"):
        (directory / kind).mkdir(parents=True, exist_ok=True)
    for index in range(n):
        name, mock = f"sim_{index:04d}", galaxy([seed, index], **parameters)
        mock.segmentation.write(directory / "maps" / f"{name}.fits", overwrite=overwrite)
        mock.write_cutout(directory / "cutouts" / f"{name}.fits", overwrite=overwrite)
        truth, geometry = mock.truth, mock.disk.describe()
        del geometry["origin"]
        votes = {
            "smooth-or-featured_featured-or-disk_fraction": float(truth.bulge_fraction < 1),
            "disk-edge-on_yes_fraction": float(truth.axis_ratio < 0.25),
            "has-spiral-arms_yes_fraction": float(truth.n_arms > 0),
            "bar_strong_fraction": float(truth.bar_length > 0),
            "bar_weak_fraction": 0.0,
        }
        rows.append({"id": name} | geometry | votes)
    table = Table(rows, meta={"simulated": True})
    catalog.write_catalog(table, directory / "catalog.ecsv", overwrite=overwrite)
