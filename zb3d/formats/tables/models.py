"""The record of which model made each galaxy's segmentation map."""

import re
from collections.abc import Iterable

import numpy as np
from astropy.table import Table

#: The column of a galaxy's row that names the model. It is empty if the map records none.
MODEL_COLUMN = "map_model"
_DIGEST = re.compile(r"\b[0-9a-f]{12}$")


class ModelTracker:
    """Checks that maps have one model. Those that record none, as the release's, count as one."""

    def __init__(self) -> None:
        #: The first model that was added, and its galaxy's id.
        self._reference: tuple[str, str] | None = None

    def find_conflict(self, models: Iterable[str], galaxy_ids: Iterable[str]) -> str | None:
        """Add galaxies, and describe the first whose model differs from that of earlier ones."""
        for entry in zip(models, galaxy_ids, strict=True):
            self._reference = reference = self._reference or entry
            if entry[0] != reference[0] and _get_digest(entry[0]) != _get_digest(reference[0]):
                return " and ".join(
                    f"{model or 'an unrecorded model'} for {galaxy_id}"
                    for model, galaxy_id in (reference, entry)
                )
        return None


def check_single_model(table: Table, mask: np.ndarray) -> None:
    """Raise `ValueError` if the maps of the rows in ``mask`` come from several models."""
    if MODEL_COLUMN not in table.colnames:
        return
    cells = np.asarray(np.ma.filled(table[MODEL_COLUMN], ""))[mask]
    models, first_indices = np.unique(cells, return_index=True)
    indices = np.flatnonzero(mask)[first_indices]
    labels = table["id"][indices] if "id" in table.colnames else (f"row {i}" for i in indices)
    if conflict := ModelTracker().find_conflict(models.astype(str).tolist(), labels):
        raise ValueError(
            f"the maps of a stack must come from one model, got {conflict}; select the rows of "
            f"one {MODEL_COLUMN}, or finish the batch if it is incomplete"
        )


def _get_digest(model: str) -> str:
    """Return the digest that ends a name, since renamed weights keep it, or else the name."""
    match = _DIGEST.search(model)
    return match[0] if match else model
