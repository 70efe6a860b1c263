"""The rows and the schema of a batch's output directory."""

from itertools import permutations

import numpy as np
import pyarrow.parquet as pq
import pytest

from zb3d.analysis.statistics.galaxy_selection import SelectionWarning, select_galaxies
from zb3d.formats.tables.results import FilesDigest, Row, Store, read_batch
from zb3d.formats.tables.schema import read_units
from zb3d.survey import read_results


def open_store(directory, digests, **options):
    return Store(directory, {}, digests, lambda galaxy_id: "", digests.get, **options)


def build_row(galaxy_id, value, unit=None, digest="old"):
    units = {} if unit is None else {"length": unit}
    return Row({"id": galaxy_id, "status": "ok", "length": value}, units, digest)


def read_lengths(directory):
    return pq.read_table(directory).sort_by("id")["length"].to_pylist()


def test_outdated_row_is_stored_exactly_once_throughout_its_replacement(tmp_path):
    with open_store(tmp_path, dict.fromkeys("ab", "old")) as store:
        store.write_rows([build_row("a", 1.0), build_row("b", 2.0)])
    with open_store(tmp_path, dict.fromkeys("abc", "new")) as store:
        assert read_lengths(tmp_path) == [1, 2] and not store.completed_ids
        assert read_batch(tmp_path)[1]["galaxy_count"] == 3
        store.write_rows([build_row("b", 4.0, digest="new"), build_row("c", 5.0, digest="new")])
        assert read_lengths(tmp_path) == [1, 4, 5]
    with open_store(tmp_path, dict.fromkeys("abc", "new")) as store:
        assert store.completed_ids == {"b", "c"}


@pytest.mark.parametrize("prune", [False, True])
def test_row_with_fewer_files_is_measured_again_only_when_pruning(tmp_path, prune):
    old, new = str(FilesDigest("old", 3)), str(FilesDigest("new", 2))
    with open_store(tmp_path, {"a": old}) as store:
        store.write_rows([build_row("a", 1.0, digest=old)])
    with open_store(tmp_path, {"a": new}, prune=prune) as store:
        assert store.completed_ids == store.orphaned_ids == (set() if prune else {"a"})


def test_columns_and_units_are_independent_of_row_order(tmp_path):
    cells = {"a": (1.0, "arcmin"), "b": (2.0, "arcsec"), "c": (3.0, "pix"), "d": (4.0, None)}
    for order in permutations(cells):
        directory = tmp_path / "".join(order)
        for galaxy_id in order:
            with open_store(directory, dict.fromkeys(cells, "old")) as store:
                store.write_rows([build_row(galaxy_id, *cells[galaxy_id])])
        assert "incompatible units" in store.list_conflicts()[0]
        for table in (read_batch(directory)[0], pq.read_table(directory)):
            assert read_units(table.schema) == {"length": "arcsec", "length [pix]": "pix"}
            columns = table.sort_by("id").to_pydict()
            assert columns["length"] == [pytest.approx(60), 2, None, None]
            assert columns["length [pix]"] == [None, None, 3, None]
            assert columns["length []"] == [None, None, None, 4]


def test_unit_of_replaced_rows_does_not_remain_in_schema(tmp_path):
    for digest, unit in (("old", "arcsec"), ("new", "pix")):
        with open_store(tmp_path, {"a": digest}) as store:
            store.write_rows([build_row("a", 1.0, unit, digest)])
    assert read_units(pq.read_table(tmp_path).schema) == {"length": "pix"}
    assert read_lengths(tmp_path) == [1] and not store.list_conflicts()


def write_separately(directory, rows):
    """Write each row in a run of its own."""
    for row in rows:
        with open_store(directory, {row.values["id"]: "old" for row in rows}) as store:
            store.write_rows([row])


def test_column_order_and_mixed_type_text_are_independent_of_row_order(tmp_path):
    columns = [
        {"z": 1.0, "bar": 1.0, "mixed": True},
        {"z": 1.0, "ring": 1.0, "mixed": 2.0},
        {"z": 1.0, "arm": 1.0, "arm_error": 1.0, "mixed": "a"},
    ]
    rows = [Row({"id": str(i), "status": "ok"} | row, {}, "old") for i, row in enumerate(columns)]
    tables = []
    for index, order in enumerate(permutations(rows)):
        write_separately(tmp_path / str(index), order)
        tables += [pq.read_table(tmp_path / str(index)), read_batch(tmp_path / str(index))[0]]
    assert len({tuple(table.column_names) for table in tables}) == 1
    assert tables[0].column_names[5:9] == ["z", "arm", "arm_error", "mixed"]
    assert all(table.sort_by("id")["mixed"].to_pylist() == ["1.0", "2.0", "a"] for table in tables)


def test_mixed_type_text_is_converted_to_column_unit(tmp_path):
    rows = [build_row("a", 1.0, "m"), build_row("b", np.array([2, np.nan]), "m")]
    write_separately(tmp_path, [*rows, build_row("c", 3.0, "cm")])
    assert read_lengths(tmp_path) == ["100.0", "[200.0, nan]", "3.0"]


def build_model_row(galaxy_id, model, digest="old"):
    return Row({"id": galaxy_id, "status": "ok", "map_model": model}, {}, digest)


@pytest.mark.parametrize("other", ["one.pt 00000000000b", ""])
def test_store_rejects_row_of_another_model_but_not_of_renamed_weights(tmp_path, other):
    models = {"a": "one.pt 00000000000a", "b": "renamed.pt 00000000000a", "c": other}
    with pytest.raises(ValueError, match=r"one model, got one\.pt 00000000000a for a and .* for c"):
        write_separately(tmp_path, [build_model_row(*item) for item in models.items()])
    assert read_results(tmp_path)["id"].tolist() == ["a", "b"]


def test_interrupted_remeasurement_is_incomplete_and_its_models_are_not_stacked(tmp_path):
    write_separately(tmp_path, [build_model_row(galaxy_id, "first") for galaxy_id in "ab"])
    with open_store(tmp_path, dict.fromkeys("ab", "new")) as store:
        with pytest.warns(SelectionWarning, match="incomplete: it has up-to-date rows for 0 of 2"):
            select_galaxies(read_results(tmp_path), "spiral")
        store.write_rows([build_model_row("a", "second", "new")])
        assert read_results(tmp_path).meta["missing_row_count"] == 1
        with pytest.raises(ValueError, match="one model, got first for b and second for a"):
            select_galaxies(read_results(tmp_path), "spiral")
        store.write_rows([build_model_row("b", "second", "new")])
    assert select_galaxies(read_results(tmp_path), "spiral").mask.all()


def test_store_rejects_other_weights_without_changing_any_file(tmp_path):
    def open_with_model(model):
        return Store(tmp_path, {"model": model}, ["a"], lambda _: "", lambda _: "old", prune=True)

    with open_with_model("first") as store:
        store.write_rows([build_model_row("a", "first")])
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    message = r"model was first, and is second\); choose another output directory"
    with pytest.raises(FileExistsError, match=message), open_with_model("second"):
        pass
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents
