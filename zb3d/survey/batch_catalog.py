"""The galaxies of a batch, and the values that its catalogue gives for each."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from astropy import units as u

from zb3d.formats.tables import geometry
from zb3d.formats.tables.catalog import ID_COLUMNS, Catalog, TableLike
from zb3d.formats.tables.columns import normalize_column_name
from zb3d.formats.tables.results import escape_invalid_utf8
from zb3d.geometry.quantities import to_value
from zb3d.survey.file_index import FileIndex, GalaxyFiles

__all__ = ["IFU_ID_COLUMNS", "BatchCatalog", "CatalogValues", "RGBPosition", "list_numeric_columns"]

#: The text columns that a batch reads besides the id, in order of priority.
IFU_ID_COLUMNS = ("plateifu", "cubeidpub", "catid", "mangaid")
_PSF_PREFIX = "psfsize_"
#: The columns in which a blank cell fails the galaxy.
_REQUIRED_IF_PRESENT = ("ebv", "pixel_scale", "image_ra", "image_dec")


class NumericColumn(NamedTuple):
    """A quantity that a batch reads from its catalogue."""

    #: The accepted column names, in order of priority.
    candidates: tuple[str, ...]
    unit: u.UnitBase | None = None


def list_numeric_columns(names: Sequence[str]) -> dict[str, NumericColumn]:
    """Return the quantities that a batch reads, and `select` keeps, of a table with ``names``."""
    columns = {
        key: NumericColumn(candidates, geometry.UNITS.get(key))
        for key, candidates in geometry.list_candidate_columns(names).items()
    }
    columns["pixel_scale"] = NumericColumn(("pixel_scale", "pixscale"), u.arcsec)
    columns["ebv"] = NumericColumn(("ebv", "ebv_sfd"))
    for name in names:
        if match := re.fullmatch(r"psfsize(\w+)", normalize_column_name(name)):
            key = _PSF_PREFIX + match[1]
            columns[key] = NumericColumn((key,), u.arcsec)
    return columns | {"best": NumericColumn(("best",))}


class RGBPosition(NamedTuple):
    """The centre (degrees) and pixel scale (arcsec) of an RGB image, named as a row stores them."""

    image_ra: float
    image_dec: float
    pixel_scale: float


class CatalogValues(NamedTuple):
    """One galaxy's catalogue values: None if a column is absent, and NaN if a cell is blank."""

    #: Columns for `zb3d.Disk.from_catalog`.
    disk: Mapping[str, float] = frozendict()
    ebv: float | None = None
    #: In arcsec, by band.
    psf_fwhms: Mapping[str, float] = frozendict()
    rgb_position: RGBPosition | None = None


class BatchCatalog:
    """The galaxies of a catalogue, or without one those of ``files``."""

    def __init__(
        self, source: TableLike | None, files: FileIndex, pixel_scale: u.Quantity | None
    ) -> None:
        self._files = files
        #: In arcsec. It takes precedence over the catalogue's column.
        self.pixel_scale = None
        if pixel_scale is not None:
            self.pixel_scale = to_value(pixel_scale, u.arcsec, "pixel_scale")
        #: The name of each column that is used, by standard name; None without a catalogue.
        self.column_names: dict[str, str] | None = None
        #: The unused columns whose names suggest disk geometry.
        self.unused_columns: list[str] = []
        #: Each galaxy's row index, by id.
        self.row_indices: dict[str, int] = {}
        self._columns: dict[str, np.ndarray] = {}
        self._ifu_ids: list[str] | None = None
        if source is None:
            self.row_indices = dict.fromkeys(map(escape_invalid_utf8, files.stems), 0)
        else:
            self._read_catalog(Catalog(source))
        if self.pixel_scale is not None:
            self._validate_pixel_scale(self.pixel_scale)

    def _validate_pixel_scale(self, pixel_scale: float) -> None:
        if not 0 < pixel_scale < math.inf:
            raise ValueError(f"pixel_scale must be positive and finite, got {pixel_scale} arcsec")
        if not self._files.rgb_count:
            raise ValueError("pixel_scale applies to JPEG and PNG cutouts, and there are none")
        if "image_ra" not in self._columns:
            raise ValueError("pixel_scale requires a catalogue with each image's ra and dec")

    def _read_catalog(self, table: Catalog) -> None:
        ids, files = table.read_ids().to_pylist(), self._files
        self.column_names = {"id": table.require_column(*ID_COLUMNS)} | self._read_numeric_columns(
            table
        )
        if files.gz3d_stems and (name := table.find("mangaid")):
            files.mangaids |= zip(ids, table.read_strings(name).to_pylist(), strict=True)
        if files.has_ifu and (name := table.find(*IFU_ID_COLUMNS)):
            self._ifu_ids, self.column_names["ifu"] = table.read_strings(name).to_pylist(), name
        self.unused_columns = table.list_unused_geometry_columns(self.column_names.values())
        for index in _select_best_rows(table, ids):
            first = self.row_indices.setdefault(ids[index], index)
            # Comparing the text makes NaN equal to NaN.
            if first != index and repr(self._get_row(first)) != repr(self._get_row(index)):
                raise table.build_error(f"id {ids[index]} is listed twice, with different values")
        if not self.row_indices:
            raise table.build_error("lists no galaxies")
        if not files.matches_any(self.row_indices):
            raise table.build_error(
                f"no id matches a file: the first id is {next(iter(self.row_indices))!r}, and the "
                f"first file stem is {files.stems[0]!r}"
            )

    def _read_numeric_columns(self, table: Catalog) -> dict[str, str]:
        """Read the columns, and return their names."""
        columns = list_numeric_columns(table.names)
        del columns["best"]  # It selects rows, and is not a value of a galaxy.
        if not self._files.rgb_count or self.pixel_scale is not None:
            del columns["pixel_scale"]
        matches = {key: table.find(*column.candidates) for key, column in columns.items()}
        names = {key: name for key, name in matches.items() if name}
        has_scale = "pixel_scale" in names or self.pixel_scale is not None
        if self._files.rgb_count and has_scale and {"ra", "dec"} <= names.keys():
            for key in ("ra", "dec"):
                names[f"image_{key}"], columns[f"image_{key}"] = names[key], columns[key]
        if self._files.has_maps and names.keys().isdisjoint({"axis_ratio", "ellipticity"}):
            # Without a disk shape, radii are circular about the map's centre.
            names = {key: name for key, name in names.items() if key not in ("ra", "dec")}
        self._columns = {
            key: table.read_numbers(name, columns[key].unit) for key, name in names.items()
        }
        return names

    def _get_row(self, index: int) -> dict[str, float]:
        row = {key: float(column[index]) for key, column in self._columns.items()}
        return row if self.pixel_scale is None else row | {"pixel_scale": self.pixel_scale}

    def _get_ifu_id(self, index: int) -> str | None:
        return None if self._ifu_ids is None else self._ifu_ids[index]

    def get_values(self, galaxy_id: str) -> CatalogValues:
        """Return a galaxy's catalogue values."""
        row = self._get_row(self.row_indices[galaxy_id])
        position = RGBPosition(*(row.get(key, math.nan) for key in RGBPosition._fields))
        return CatalogValues(
            disk={key: value for key, value in row.items() if key in geometry.COLUMNS},
            ebv=row.get("ebv"),
            psf_fwhms={
                key.removeprefix(_PSF_PREFIX): value
                for key, value in row.items()
                if key.startswith(_PSF_PREFIX)
            },
            rgb_position=position if "pixel_scale" in row else None,
        )

    def find_files(self, galaxy_id: str) -> GalaxyFiles:
        """Return a galaxy's files, using the catalogue's IFU id if it has one."""
        return self._files.find_files(galaxy_id, self._get_ifu_id(self.row_indices[galaxy_id]))

    def compute_values_digest(self, galaxy_id: str, overrides: str = "") -> str | None:
        """Return a digest of a galaxy's values and corrections, or None if it is not listed.

        A blank cell that is equivalent to an absent column does not change the digest.
        """
        if (index := self.row_indices.get(galaxy_id)) is None:
            return None
        values = {
            key: value
            for key, value in sorted(self._get_row(index).items())
            if key in _REQUIRED_IF_PRESENT or not math.isnan(value)
        }
        inputs = values, self._get_ifu_id(index), overrides
        return f"{zlib.crc32(ascii(inputs).encode()):08x}" if any(inputs) else ""

    def has_galaxy(self, galaxy_id: str) -> bool:
        """Return whether the catalogue lists an id, or else any map or cutout has it."""
        if galaxy_id in self.row_indices:
            return True
        files = self._files.find_files(galaxy_id)
        return bool(files.maps or files.cutouts)

    def compute_files_digest(self, galaxy_id: str) -> str | None:
        """Return a digest of a galaxy's files, or None if the batch does not include it."""
        is_included = galaxy_id in self.row_indices
        return self.find_files(galaxy_id).compute_digest() if is_included else None


def _select_best_rows(table: Catalog, ids: list[str]) -> list[int] | range:
    """Return row indices. Of a repeated id, keep the row that a cross-match marked ``best``."""
    if len(set(ids)) == len(ids) or not (name := table.find("best")):
        return range(len(ids))
    is_best = np.nan_to_num(table.read_numbers(name)) != 0
    marked_ids = {ids[index] for index in np.flatnonzero(is_best)}
    return [i for i, galaxy_id in enumerate(ids) if is_best[i] or galaxy_id not in marked_ids]
