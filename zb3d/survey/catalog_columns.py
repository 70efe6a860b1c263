"""The columns of a user's catalog, matched to a batch's rows."""

import numpy as np
import pyarrow as pa
from astropy.table import Column, Table

from zb3d.exceptions import FormatError
from zb3d.formats.tables.catalog import Catalog, match_ids

__all__ = ["find_column"]


def find_column(table: Table, name: str, catalog: Catalog | None) -> Column | None:
    """Return the column of ``table``, or else of ``catalog``, that has this name in any case.

    A catalog's column is NaN, or empty, for a galaxy that it does not list.
    """
    if name in table.colnames:
        return table[name]
    if catalog is None or not (catalog_name := catalog.find(name)):
        return next((table[key] for key in table.colnames if key.lower() == name.lower()), None)
    indices = match_ids(pa.chunked_array([table["id"].tolist()], pa.string()), catalog.read_ids())
    try:
        values = np.append(catalog.read_numbers(catalog_name).astype(float), np.nan)
    except FormatError:
        values = np.array([*catalog.read_strings(catalog_name).to_pylist(), ""])
    unit = catalog.get_unit(catalog_name) if values.dtype.kind == "f" else None
    return Column(values[indices], name=catalog_name, unit=unit)
