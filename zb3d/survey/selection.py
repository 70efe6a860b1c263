"""Sample selection from the Galaxy Zoo DESI catalogues, and cross-matching with IFU surveys."""

import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord, search_around_sky
from astropy.table import Table

from zb3d._version import __version__
from zb3d.exceptions import Zb3dWarning
from zb3d.formats.surveys.manga import CRITICAL_BIT
from zb3d.formats.tables import geometry
from zb3d.formats.tables.catalog import ID_COLUMNS, Catalog, TableLike, match_ids
from zb3d.survey.batch_catalog import IFU_ID_COLUMNS, list_numeric_columns

__all__ = ["R50_COLUMNS", "SAMPLES", "crossmatch", "select"]

_DISK_LIMITS = {"min_radius": 2.0, "min_featured": 0.27, "max_edge_on": 0.68}
#: The selection criteria of the paper's Table 1, and of its Figure 9.
SAMPLES = {
    "all": {},
    "disk": _DISK_LIMITS,
    "spiral": _DISK_LIMITS | {"min_spiral": 0.4},
    "barred": _DISK_LIMITS | {"min_bar": 0.5},
    "figure9": _DISK_LIMITS | {"min_spiral": 0.985},
}
#: The columns that can give a half-light radius, in order of preference.
R50_COLUMNS = ("est_petro_th50", *geometry.COLUMNS["circular_r50"], *geometry.COLUMNS["r50"])
#: The largest valid vote fraction, which allows for rounding in a catalogue.
_MAX_FRACTION = 1.001
#: Summed fractions are rounded to this many decimals, so that 0.3 + 0.2 does not exceed 0.5.
_FRACTION_DECIMALS = 6


class _Criterion(NamedTuple):
    label: str
    #: The vote fractions whose sum is tested. The criterion on the radius has none.
    vote_columns: tuple[str, ...] = ()
    is_minimum: bool = True


_CRITERIA = frozendict(
    min_radius=_Criterion("Petrosian R50 [arcsec]"),
    min_featured=_Criterion("featured or disk", ("smooth-or-featured_featured-or-disk_fraction",)),
    max_edge_on=_Criterion("edge-on", ("disk-edge-on_yes_fraction",), is_minimum=False),
    min_spiral=_Criterion("has spiral arms", ("has-spiral-arms_yes_fraction",)),
    min_bar=_Criterion("strong or weak bar", ("bar_strong_fraction", "bar_weak_fraction")),
)


class _JoinedCatalog:
    """The left join by id of a primary catalogue and an optional secondary one."""

    def __init__(self, primary: Catalog, secondary: Catalog | None) -> None:
        self.primary, self.ids, self._catalogs = primary, primary.read_ids(), [primary]
        if secondary is not None:
            self._catalogs.append(secondary)
            self._secondary_rows = match_ids(self.ids, secondary.read_ids())
            if len(primary) and self._secondary_rows.max() < 0:
                raise secondary.build_error(f"has none of the ids in {primary.name}")

    def read_column(self, *names: str, unit: Any = None, rows: Any = ...) -> np.ndarray | None:
        """Return ``rows`` of the first of the columns ``names`` that exists, or None."""
        for name, catalog in product(names, self._catalogs):
            if column := catalog.find(name):
                values = catalog.read_numbers(column, unit)
                if catalog is self.primary:
                    return values[rows]
                indices = self._secondary_rows[rows]
                return np.where(indices >= 0, values[indices], np.nan)
        return None

    def read_strings(self, name: str, rows: np.ndarray) -> np.ndarray | None:
        """Return ``rows`` of a text column, or None if neither catalogue has it."""
        for catalog in self._catalogs:
            if column := catalog.find(name):
                indices = rows if catalog is self.primary else self._secondary_rows[rows]
                cells = catalog.read_strings(column).take(np.maximum(indices, 0)).to_pylist()
                return np.where(indices >= 0, np.array(cells, str), "")
        return None

    def read_radii(self) -> np.ndarray:
        """Return half-light radii in arcsec, with NaN where they are not positive."""
        if (radii := self.read_column(*R50_COLUMNS, unit=u.arcsec)) is None:
            raise self.primary.build_error(
                "has no est_petro_th50; pass radii, or turn off min_radius"
            )
        return np.where(radii > 0, radii, np.nan)

    def sum_fractions(self, names: tuple[str, ...]) -> np.ndarray:
        """Return the sum of some vote fraction columns."""
        terms = []
        for name in names:
            if (fractions := self.read_column(name)) is None:
                raise self.primary.build_error(f"has no column {name}")
            if (fractions > _MAX_FRACTION).any() or (fractions < 0).any():
                raise self.primary.build_error(
                    f"column {name} must hold fractions from 0 to 1, or blanks"
                )
            terms.append(fractions)
        if len(terms) == 1:
            return terms[0]
        return np.round(np.sum(terms, axis=0, dtype=float), _FRACTION_DECIMALS)

    def build_table(self, rows: np.ndarray) -> Table:
        """Return the ids and vote fractions of ``rows``, and what `batch` and `fetch` read."""
        id_name = next(name for name in ID_COLUMNS if self.primary.find(name))
        table = Table({id_name: np.array(self.ids.take(rows).to_pylist(), str)})
        for name in IFU_ID_COLUMNS:
            if name != id_name and (ids := self.read_strings(name, rows)) is not None:
                table[name] = ids
        columns = list_numeric_columns([name for c in self._catalogs for name in c.names])
        standard_columns = list_numeric_columns(())
        for key, (candidates, unit) in columns.items():
            for name in candidates:
                if (values := self.read_column(name, unit=unit, rows=rows)) is None:
                    continue
                if name in standard_columns.get(key, columns[key]).candidates:
                    table[name] = values
                elif set(candidates).isdisjoint(table.colnames):
                    table[key] = values  # A name such as "z" is ambiguous outside its catalogue.
        vote_columns = [name for criterion in _CRITERIA.values() for name in criterion.vote_columns]
        for name in (*vote_columns, "est_dr5_pixscale"):
            if (values := self.read_column(name, rows=rows)) is not None:
                table[name] = values
        return table


def select(
    catalog: TableLike,
    radii: TableLike | None = None,
    *,
    sample: str = "disk",
    missing: str = "error",
    **cuts: float | None,
) -> Table:
    """Apply the selection criteria of the paper's Table 1 to the Galaxy Zoo DESI catalogue.

    Parameters
    ----------
    catalog : path or table
        The vote fractions, in Parquet, FITS, ECSV or CSV.
    radii : path or table, optional
        The catalogue that holds ``est_petro_th50``, joined by id.
    sample : {"disk", "spiral", "barred", "figure9", "all"}, optional
        The default criteria; see `SAMPLES`.
    missing : {"error", "keep", "drop"}, optional
        What to do with a galaxy whose vote fraction is blank. The "friendly" catalogue
        omits questions that under half of the volunteers would reach, so only the "advanced"
        one can give the paper's samples. A galaxy without a radius is dropped with a warning,
        unless this is "keep".
    **cuts : float or None
        Change a criterion, or disable it with None: ``min_radius`` (arcsec), ``min_featured``,
        ``max_edge_on``, ``min_spiral`` and ``min_bar``. All are strict inequalities.

    Returns
    -------
    table : `~astropy.table.Table`
        The galaxies' ids and vote fractions, and every column that `fetch.cutouts` or `batch` uses.
        ``meta["steps"]`` gives the count after each criterion.

    Examples
    --------
    >>> from zb3d.survey import select
    >>> votes = {"dr8_id": ["1_1", "1_2"], "has-spiral-arms_yes_fraction": [0.9, 0.1]}
    >>> table = select(votes, sample="all", min_spiral=0.4)
    >>> table["dr8_id"].tolist(), [step["count"] for step in table.meta["steps"]]
    (['1_1'], [2, 1])
    """
    if sample not in SAMPLES:
        raise ValueError(f"sample must be one of {list(SAMPLES)}, got {sample!r}")
    if missing not in ("error", "keep", "drop"):
        raise ValueError(f"missing must be 'error', 'keep' or 'drop', got {missing!r}")
    if unknown := sorted(cuts.keys() - _CRITERIA.keys()):
        raise TypeError(f"cuts must be among {list(_CRITERIA)}, got {unknown}")
    joined = _JoinedCatalog(Catalog(catalog), None if radii is None else Catalog(radii))
    selected, limits = np.ones(len(joined.ids), bool), SAMPLES[sample] | cuts
    steps = [{"cut": "parent sample", "count": len(selected), "blank": 0}]
    for name, criterion in _CRITERIA.items():
        if limits.get(name) is not None:
            steps.append(_apply_criterion(joined, selected, criterion, limits[name], missing))
    table = joined.build_table(np.flatnonzero(selected))
    table.meta.update(source=joined.primary.name, steps=steps, missing=missing)
    table.meta["zb3d_version"] = __version__
    return table


def _apply_criterion(
    joined: _JoinedCatalog, selected: np.ndarray, criterion: _Criterion, limit: Any, missing: str
) -> dict[str, Any]:
    """Update the mask ``selected`` in place, and return the entry for ``meta["steps"]``."""
    label, vote_columns, is_minimum = criterion
    limit = float(u.Quantity(limit, u.one if vote_columns else u.arcsec).value)
    if vote_columns and not 0 <= limit <= 1:
        raise ValueError(
            f"the limit on the vote fraction {label!r} must be from 0 to 1, got {limit}"
        )
    values = joined.sum_fractions(vote_columns) if vote_columns else joined.read_radii()
    blank_count = int(np.count_nonzero(selected & np.isnan(values)))
    if blank_count and missing == "error":
        if vote_columns:
            raise joined.primary.build_error(
                f"{blank_count} of {selected.sum()} galaxies have no value for {label!r}. Use "
                "the 'advanced' catalogue, not 'friendly', or set `missing` to 'keep' or 'drop'"
            )
        message = f"{blank_count} galaxies have no radius and were dropped"
        warnings.warn(message, Zb3dWarning, stacklevel=3)
    # In single precision, a stored 0.27 does not exceed 0.27 in any file format.
    compare, symbol = (np.greater, ">") if is_minimum else (np.less, "<")
    passes = compare(values.astype(np.float32, copy=False), np.float32(limit))
    selected &= passes | (np.isnan(values) & (missing == "keep"))
    return {
        "cut": f"{label} {symbol} {limit:g}",
        "count": int(selected.sum()),
        "blank": blank_count,
    }


def crossmatch(table: TableLike, survey: TableLike, *, radius: u.Quantity = 3 * u.arcsec) -> Table:
    """Find galaxies' MaNGA or SAMI observations by position.

    Parameters
    ----------
    table : `~astropy.table.Table`
        With ``ra`` and ``dec``, as from `select`.
    survey : path or table
        MaNGA's drpall or dapall, or a SAMI input catalogue.
    radius : `~astropy.units.Quantity`, optional
        The maximum separation. Each observation is assigned to the nearest galaxy.

    Returns
    -------
    table : `~astropy.table.Table`
        A row for each observation that matched, so that a galaxy observed twice has two.
        It gains ``plateifu`` and ``mangaid``, or ``catid``; ``separation``; and ``best``,
        which marks one observation of each galaxy: the deepest, or else the nearest, but never
        one that MaNGA marks as unfit for science.

    Examples
    --------
    >>> from astropy.table import Table
    >>> from zb3d.survey import crossmatch
    >>> galaxies = Table({"dr8_id": ["1_1"], "ra": [10.0], "dec": [0.0]})
    >>> drpall = {"plateifu": ["7-1", "8-1"], "objra": [10.0, 10.0], "objdec": [0.0, 0.0]}
    >>> crossmatch(galaxies, drpall)["best"].tolist()
    [True, False]
    """
    table, observations = Table(table, copy=False), Catalog(survey)
    id_names = [n for n in ("plateifu", "mangaid", "cubeidpub", "catid") if observations.find(n)]
    if not id_names:
        raise observations.build_error("has no column plateifu, mangaid or catid")
    galaxy_rows, survey_rows, separation = _match_positions(Catalog(table), observations, radius)
    matched = table[galaxy_rows]
    for name in id_names:
        ids = observations.read_strings(observations.require_column(name)).take(survey_rows)
        matched[name] = np.array(ids.to_pylist(), str)
    matched["separation"] = separation * u.arcsec
    # dapall lists an observation once for each analysis; keep one row, for the nearest galaxy.
    order = np.argsort(separation, kind="stable")
    order = order[np.unique(np.asarray(matched[id_names[0]])[order], return_index=True)[1]]
    depth = _stack_columns(observations, "bluesn2", "redsn2").sum(axis=0)[survey_rows]
    quality_bits = _stack_columns(observations, "drp3qual", "dapqual").astype(np.int64)
    is_critical = np.any(quality_bits[:, survey_rows] & CRITICAL_BIT, axis=0)
    order = order[
        np.lexsort([key[order] for key in (separation, -depth, is_critical, galaxy_rows)])
    ]
    matched = matched[order]
    matched["best"] = (np.diff(galaxy_rows[order], prepend=-1) > 0) & ~is_critical[order]
    label, count = f"within {radius} of {observations.name}", int(matched["best"].sum())
    step = {"cut": label, "count": count, "blank": 0}
    matched.meta["steps"] = [*table.meta.get("steps", []), step]
    return matched


def _match_positions(left: Catalog, right: Catalog, radius: u.Quantity) -> tuple[np.ndarray, ...]:
    """Return both row indices of each pair within ``radius``, and its separation in arcsec."""
    coordinates, valid_rows = [], []
    for ra, dec in (left.read_positions(), right.read_positions()):
        valid_rows.append(rows := np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90)))
        coordinates.append(SkyCoord(ra[rows], dec[rows], unit=u.deg))
    left_index, right_index, separation, _ = search_around_sky(*coordinates, radius)
    return valid_rows[0][left_index], valid_rows[1][right_index], separation.to_value(u.arcsec)


def _stack_columns(catalog: Catalog, *names: str) -> np.ndarray:
    """Return an array with a row for each named column that exists. Blanks are zero."""
    columns = [catalog.read_numbers(column) for column in filter(None, map(catalog.find, names))]
    return np.nan_to_num([np.zeros(len(catalog)), *columns])
