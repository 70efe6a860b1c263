"""Remeasuring the galaxies of a batch whose corrections or catalogue values have changed."""

import json
import shutil

import pytest
from astropy.table import Table

from zb3d.cli import main
from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.survey import batch, read_results, runner
from zb3d.survey.rows import measure_job

IDS = [f"sim_{index:04d}" for index in range(3)]


class InlinePool:
    """Runs jobs in this process, and records their ids."""

    def __init__(self, options, measured_ids):
        self.options, self.measured_ids = options, measured_ids

    def run_jobs(self, jobs):
        for job in jobs:
            self.measured_ids.append(job.id)
            yield [measure_job(job, self.options)]

    def close(self):
        pass


@pytest.fixture(scope="module")
def inputs(sample, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    for name in ("maps", "cutouts"):
        shutil.copytree(
            sample / name, directory / name, ignore=shutil.ignore_patterns("*_000[3-9]*")
        )
    return directory


@pytest.fixture
def run(inputs, tmp_path, monkeypatch):
    """A function that resumes the batch in ``tmp_path / "out"``, and returns the measured ids."""

    def run_batch(**options):
        measured_ids = []
        monkeypatch.setattr(runner, "_start_pool", lambda job, *_: InlinePool(job, measured_ids))
        batch(
            inputs / "maps", tmp_path / "out", cutouts=inputs / "cutouts", progress=False, **options
        )
        return measured_ids

    if (finished := inputs / "out").exists():
        shutil.copytree(finished, tmp_path / "out")
    else:
        assert run_batch() == IDS
        shutil.copytree(tmp_path / "out", finished)
    return run_batch


def write_radii(path, **radii):
    path.write_text("id,r90\n" + "".join(f"{key},{value}\n" for key, value in radii.items()))
    return path


def read_corrected_radii(directory):
    rows = [row for row in read_results(directory / "out") if row["overrides"]]
    assert all(float(json.loads(row["overrides"])["r90"]) == row["r90"] for row in rows)
    return {row["id"]: row["r90"] for row in rows}


def test_corrections_persist_and_only_changed_galaxies_are_measured(run, tmp_path):
    original, path = read_results(tmp_path / "out"), tmp_path / "fix.csv"
    assert run(overrides=write_radii(path, sim_0000=11, sim_0001=12)) == IDS[:2]
    assert run(overrides=write_radii(path, sim_0001="12.0", sim_0000=13)) == IDS[:1]
    assert run() == []
    assert run(overrides=write_radii(tmp_path / "other.csv", sim_0002=14)) == IDS[2:]
    assert read_corrected_radii(tmp_path) == dict(zip(IDS, (13, 12, 14), strict=True))
    with pytest.warns(Zb3dWarning, match="another table supplied, such as those of sim_0002"):
        assert run(overrides=write_radii(path, sim_0000=13, sim_0002="")) == IDS[1:]
    assert read_results(tmp_path / "out")["r90"].tolist() == [13, *original["r90"][1:]]
    (tmp_path / "out" / "_overrides.json").unlink()
    assert run() == []


def test_verdicts_file_is_applied_by_batch_and_never_ignored_by_read_results(run, tmp_path):
    path = write_radii(tmp_path / "out" / "_verdicts.csv", sim_0000=11, sim_0001="")
    with pytest.warns(Zb3dWarning, match="1 galaxies are excluded .* sim_0000"):
        assert read_results(path.parent)["id"].tolist() == IDS[1:]
    newer = write_radii(tmp_path / "newer.csv", sim_0000=12, sim_0001=13)
    with pytest.raises(FormatError, match=r"different corrections in .*_verdicts\.csv, line 2"):
        run(overrides=newer)
    assert run() == IDS[:1] and run(overrides=newer) == IDS[:2] and run() == []
    assert read_corrected_radii(tmp_path) == {"sim_0000": 12, "sim_0001": 13}
    write_radii(path, sim_0000=14)
    assert run() == IDS[:1]
    write_radii(path, sim_0000="")
    assert run() == IDS[:1] and read_corrected_radii(tmp_path) == {"sim_0001": 13}


@pytest.mark.parametrize(("row", "cause"), [("sim_0001,-1", "positive"), ("sim_1,5", "no galaxy")])
def test_invalid_row_changes_no_file(run, inputs, tmp_path, capsys, row, cause):
    (path := tmp_path / "fix.csv").write_text(f"id,r90\nsim_0000,11\n{row}\n")
    contents = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    arguments = [inputs / "maps", "--cutouts", inputs / "cutouts", "-o", tmp_path / "out"]
    assert main(["batch", *map(str, arguments), "--overrides", str(path)]) == 1
    assert "fix.csv: line 3" in (error := capsys.readouterr().err) and cause in error
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == contents


def test_interrupted_or_failed_remeasurement_keeps_row_and_correction(run, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    original = read_results(tmp_path / "out")["r90"].tolist()
    (path := tmp_path / "fix.csv").write_text("id,r90,x,y\nsim_0000,11,,\nsim_0001,,-5,0\n")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(InlinePool, "run_jobs", raise_interrupt)
        run(overrides=path)
    assert read_results(tmp_path / "out", verdicts=False)["r90"].tolist() == original
    with pytest.warns(Zb3dWarning, match="keep their earlier rows.*center must be inside"):
        assert run() == IDS[:2]
    assert read_results(tmp_path / "out", verdicts=False)["r90"].tolist() == [11, *original[1:]]
    with pytest.warns(Zb3dWarning, match="1 galaxies are excluded .* sim_0001"):
        assert read_results(tmp_path / "out").meta["outdated_row_count"] == 1


def test_added_or_edited_catalog_remeasures_only_galaxies_with_new_values(run, tmp_path):
    catalog = Table({"id": IDS, "r90": [11, float("nan"), float("nan")]})
    assert run(catalog=catalog) == IDS[:1]
    catalog["r90"][2], catalog["redshift"] = 12, float("nan")
    assert run(catalog=catalog) == IDS[2:]
    assert read_results(tmp_path / "out")["r90"][::2].tolist() == [11, 12]
    with pytest.raises(FileExistsError, match=r"catalog was .* and is None"):
        run()


def test_read_results_warns_of_rows_that_an_added_catalog_leaves_without_ebv(run, tmp_path):
    assert run(catalog=Table({"id": IDS[:1], "ebv": [0.1]})) == IDS[:1]
    with pytest.warns(Zb3dWarning, match="2 galaxies, such as sim_0001, are not corrected"):
        assert len(read_results(tmp_path / "out")) == 3
    assert read_results(tmp_path / "out", cuts="ebv>=0")["id"].tolist() == IDS[:1]


def test_batch_stores_verdicts_of_overrides_table(run, tmp_path):
    (path := tmp_path / "fix.csv").write_text("id,verdict\nsim_0001,reject\n")
    assert run(overrides=path) == run() == []
    assert read_results(tmp_path / "out")["id"].tolist() == IDS[::2]
    (tmp_path / "out" / "_verdicts.csv").write_text("id,verdict\nsim_0002,accept\n")
    path.write_text("id,verdict\nsim_0002,reject\n")
    with pytest.raises(FormatError, match="sim_0002 has different verdicts"):
        run(overrides=path)
    path.write_text("id,verdict\nsim_0001,\n")
    run(overrides=path)
    assert read_results(tmp_path / "out")["id"].tolist() == IDS
