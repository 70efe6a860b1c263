import os
import signal
import socket
import sys
from contextlib import closing

import loky
import pandas as pd
import pytest
from astropy import units as u

from zb3d.cli import main
from zb3d.exceptions import Zb3dWarning
from zb3d.processes import start_workers
from zb3d.survey import read_results, runner, workers


@pytest.fixture(autouse=True)
def _spawn_workers(monkeypatch):
    monkeypatch.setattr("zb3d.processes.ProcessPoolExecutor", loky.ProcessPoolExecutor)


def test_batch_rows_are_independent_of_worker_count(
    run_batch, sample, assert_matches_reference, tmp_path
):
    run_batch(sample, tmp_path / "two", workers=2)
    assert_matches_reference(tmp_path / "two")


@pytest.mark.filterwarnings("ignore")
def test_batch_on_dask_cluster_matches_local_rows(
    run_batch, sample, assert_matches_reference, tmp_path
):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster:
        run_batch(sample, tmp_path / "out", workers=None, scheduler=cluster.scheduler_address)
    assert_matches_reference(tmp_path / "out")


def test_batch_isolates_function_errors_and_worker_crashes(
    run_batch, sample, tmp_path, monkeypatch
):
    def measure_size(galaxy):
        if galaxy.id == "sim_0000":
            sys.exit("mine")
        if galaxy.id == "sim_0003":
            os.kill(os.getpid(), signal.SIGKILL)
        return {
            "size": galaxy.disk.r90.to(u.arcmin),
            "area": "text" if galaxy.id == "sim_0005" else galaxy.masks.spiral.sum(),
        }

    monkeypatch.setattr(runner, "_FLUSH_INTERVAL", 0)
    with pytest.warns(Zb3dWarning, match="'area' holds values of several types"):
        counts = run_batch(sample, tmp_path, function=measure_size)
    assert counts == {"ok": 4, "function_error": 1, "worker_died": 1}
    assert read_results(tmp_path)["size"].unit == u.arcmin
    frame = pd.read_parquet(tmp_path).set_index("id")
    assert frame["status"]["sim_0003"] == "worker_died"
    assert frame["size"]["sim_0004"] == pytest.approx(frame["r90"]["sim_0004"] / 60)


@pytest.mark.filterwarnings("ignore")
def test_batch_prints_one_error_for_unreachable_scheduler(sample, tmp_path, capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CLUSTER_TIMEOUT", 1)
    arguments = ["batch", sample / "maps", "--cutouts", sample / "cutouts", "-o", tmp_path / "out"]
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        assert main([*map(str, arguments), "--scheduler", address]) == 1
    assert address in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.filterwarnings("ignore")
def test_batch_raises_for_cluster_without_workers(run_batch, sample, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CLUSTER_TIMEOUT", 1)
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, pytest.raises(OSError, match="workers"):
        run_batch(sample, tmp_path / "out", workers=None, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(("job_count", "expected_counts"), [(0, []), (1, [1]), (5, [2])])
def test_local_pool_starts_no_more_workers_than_jobs(job_count, expected_counts, monkeypatch):
    def record_worker_count(count, *module_names):
        worker_counts.append(count)
        return start_workers(count, *module_names)

    worker_counts = []
    monkeypatch.setattr(workers, "start_workers", record_worker_count)
    with closing(workers.LocalPool(str, 2)) as pool:
        rows = [row for chunk in pool.run_jobs(range(job_count)) for row in chunk]
    assert rows == list(map(str, range(job_count))) and worker_counts == expected_counts
