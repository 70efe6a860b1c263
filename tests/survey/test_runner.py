import errno
import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pyarrow.parquet as pq
import pytest

from zb3d import SegmentationMap
from zb3d.cli import main
from zb3d.exceptions import Zb3dWarning
from zb3d.formats.tables.results import read_settings
from zb3d.survey import runner


def test_batch_rejects_changed_settings_and_unrelated_output_directory(
    run_batch, sample, reference_output
):
    with pytest.raises(FileExistsError, match="threshold was"):
        run_batch(sample, reference_output, threshold={"percentile": 70})
    with pytest.raises(FileExistsError, match="not a batch's output"):
        run_batch(sample, sample / "maps")


def test_batch_rejects_output_with_another_center_radius(
    run_batch, sample, reference_output, monkeypatch
):
    monkeypatch.setattr("zb3d.survey.runner.CENTER_RADIUS", 0.25)
    with pytest.raises(FileExistsError, match="center_radius was"):
        run_batch(sample, reference_output)


def test_batch_resumes_after_disk_full_error(
    run_batch, sample, assert_matches_reference, tmp_path, monkeypatch
):
    write_table, calls = pq.write_table, []

    def write_until_full(table, file, **options):
        calls.append(write_table(table, file, **options))
        if len(calls) > 2:
            os.ftruncate(file.fileno(), 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(runner, "_FLUSH_INTERVAL", 0)
        patch.setattr(pq, "write_table", write_until_full)
        with pytest.raises(OSError, match="No space"):
            run_batch(sample, tmp_path)
    assert 0 < len(pd.read_parquet(tmp_path)) < 6
    run_batch(sample, tmp_path)
    assert_matches_reference(tmp_path)


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_batch_resumes_after_signal_without_rewriting_parts(sample, tmp_path, stop_signal):
    (tmp_path / "slow.py").write_text(
        "import os, time\ndef wait(galaxy):\n"
        f"    time.sleep(0 if os.path.exists({str(tmp_path / 'go')!r}) else 0.7)\n"
    )
    command = [
        "batch",
        str(sample / "maps"),
        "--cutouts",
        str(sample / "cutouts"),
        "-o",
        str(tmp_path / "out"),
    ]
    command += ["--workers", "1", "--function", f"{tmp_path / 'slow.py'}:wait", "--quiet"]
    with subprocess.Popen(
        [sys.executable, "-m", "zb3d", *command],
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell's background job would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob("out/part-*")) and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, stop_signal)
        assert b"Traceback" not in process.communicate()[1]
    original_parts = {path: path.read_bytes() for path in tmp_path.glob("out/part-*")}
    assert 0 < len(pd.read_parquet(tmp_path / "out")) < 6
    (tmp_path / "go").touch()
    assert main(command) == 0
    assert sorted(pd.read_parquet(tmp_path / "out")["id"]) == [f"sim_000{n}" for n in range(6)]
    assert all(path.read_bytes() == content for path, content in original_parts.items())


def test_batch_keeps_rows_of_removed_galaxies_unless_pruning(sample, tmp_path, capsys):
    def run_command(indices, *options):
        for kind in ("maps", "cutouts"):
            shutil.rmtree(tmp_path / kind, ignore_errors=True)
            (tmp_path / kind).mkdir()
            for index in indices:
                shutil.copy(sample / kind / f"sim_000{index}.fits", tmp_path / kind)
        arguments = [tmp_path / "maps", "--cutouts", tmp_path / "cutouts", "-o", tmp_path / "out"]
        assert main(["batch", *map(str, arguments), "--workers", "1", "--quiet", *options]) == 0
        ids = sorted(pd.read_parquet(tmp_path / "out")["id"])
        assert read_settings(tmp_path / "out")["galaxy_count"] == len(ids)
        return [int(galaxy_id[-1]) for galaxy_id in ids]

    run_command([0, 1, 2])
    assert run_command([3, 4, 5]) == [0, 1, 2, 3, 4, 5]
    output = capsys.readouterr().out
    assert "Keeping 3 rows" in output and "6 of 6 galaxies" in output
    assert run_command([5], "--prune") == [5]


def test_batch_keeps_measured_rows_whose_files_are_missing_or_corrupt(
    run_batch, sample, assert_matches_reference, tmp_path
):
    directory, output = shutil.copytree(sample, tmp_path / "sample"), tmp_path / "out"
    run_batch(directory, output)
    (directory / "cutouts" / "sim_0000.fits").unlink()
    os.truncate(directory / "cutouts" / "sim_0001.fits", 20_000)
    with pytest.warns(Zb3dWarning, match=r"keep their earlier rows.*sim_0001 \(bad_cutout"):
        assert run_batch(directory, output) == {"ok": 6}
    assert_matches_reference(output)
    counts = run_batch(directory, output, prune=True)
    assert counts == {"ok": 4, "missing_cutout": 1, "bad_cutout": 1}
    assert pd.read_parquet(output)["status"].value_counts().to_dict() == counts


def test_batch_rejects_maps_from_several_models(run_batch, sample, tmp_path):
    (tmp_path / "maps").mkdir()
    for name, model in (("sim_0000", "first"), ("sim_0001", "second")):
        segmentation = SegmentationMap.read(sample / "maps" / f"{name}.fits")
        segmentation.meta["model"] = model
        segmentation.write(tmp_path / "maps" / f"{name}.fits")
    with pytest.raises(ValueError, match="got first for sim_0000 and second for sim_0001"):
        run_batch(tmp_path, tmp_path / "out", cutouts=sample / "cutouts", catalog=None)
