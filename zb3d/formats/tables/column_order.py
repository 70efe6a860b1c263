"""An order of a batch's columns that does not depend on the order of its rows."""

import json
import zlib
from collections.abc import Sequence

import pyarrow as pa

#: The key in a Parquet file's metadata that holds the ranks.
METADATA_KEY = "zb3d_order"


class ColumnOrder:
    """The columns of the widest row, then the remaining ones of the next widest, and so on.

    A column's rank is its minimum over the rows of (-width, checksum of the row's names, index).
    ``leading_names`` and any columns without a rank come first.
    """

    def __init__(self, leading_names: Sequence[str]) -> None:
        self._ranks: dict[str, list[int]] = {name: [] for name in leading_names}

    def add_row(self, names: Sequence[str]) -> None:
        """Add the column names of a row, in the row's order."""
        checksum = zlib.crc32(json.dumps(names).encode())
        self._merge_ranks({name: [-len(names), checksum, i] for i, name in enumerate(names)})

    def add_stored_schema(self, schema: pa.Schema) -> None:
        """Add the ranks that `to_json` stored in a schema's metadata."""
        self._merge_ranks(json.loads((schema.metadata or {}).get(METADATA_KEY.encode(), "{}")))

    def _merge_ranks(self, ranks: dict[str, list[int]]) -> None:
        for name, rank in ranks.items():
            self._ranks[name] = min(rank, self._ranks.get(name, rank))

    def to_json(self) -> str:
        """Return the ranks as text."""
        return json.dumps(self._ranks, sort_keys=True)

    def sort_schema(self, schema: pa.Schema) -> pa.Schema:
        """Return ``schema`` in this order. The columns "NAME [UNIT]" stay after NAME."""
        return pa.schema(sorted(schema, key=self._get_rank))

    def _get_rank(self, field: pa.Field) -> list[int]:
        quantity = (field.metadata or {}).get(b"quantity", field.name.encode())
        return self._ranks.get(quantity.decode(), [])
