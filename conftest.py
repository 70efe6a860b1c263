"""Fixtures and settings for the tests and the docstrings' examples."""

import gc
import os
import sys
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

# The tests run in one process for each core, so library thread pools would only compete.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# In bytes. Without these, glibc returns each image's memory to the system and faults it in again.
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**26))
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))

import matplotlib
import pytest
from hypothesis import settings
lazy import forked_workers
lazy import services

lazy from zb3d import simulate

matplotlib.use("agg")
settings.register_profile("zb3d", derandomize=True, max_examples=15, deadline=None, database=None)
settings.load_profile("zb3d")

collect_ignore = ["zb3d/kernels"]  # Collection would import their source, uncompiled.
if not find_spec("torch"):
    collect_ignore_glob = ["zb3d/model/*", "zb3d/cli/model.py", "tests/model", "tests/training"]

#: The fixtures that skip a test when their resource is unavailable.
OPTIONAL_FIXTURES = frozenset({"browser", "data", "marvin"})
#: Allocations between garbage collections, which otherwise scan the imported modules repeatedly.
GC_THRESHOLD = 100_000
gc.set_threshold(GC_THRESHOLD)


def pytest_sessionstart():
    """Stop if a kernel was edited after it was compiled, since the old build would be tested."""
    directory = Path(__file__).parent / "zb3d" / "kernels"
    for build in directory.glob(f"[!_]*{EXTENSION_SUFFIXES[0]}"):
        source = directory / build.name.replace(EXTENSION_SUFFIXES[0], ".py")
        if source.exists() and source.stat().st_mtime > build.stat().st_mtime + 1:
            pytest.exit(f"{source} is newer than its build; run pip install -e .")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a skipped test if ZB3D_TEST_REQUIRE lists all of the optional fixtures that it uses."""
    report = yield
    required = set(os.environ.get("ZB3D_TEST_REQUIRE", "").split())
    used = OPTIONAL_FIXTURES.intersection(getattr(item, "fixturenames", ()))
    if report.skipped and not hasattr(report, "wasxfail") and used and used <= required:
        reason = report.longrepr[-1]
        report.outcome = "failed"
        report.longrepr = f"ZB3D_TEST_REQUIRE lists {sorted(used)}, but: {reason}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _fork_workers():
    """Spare each batch's workers their imports. test_workers.py and subprocesses still spawn."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            patch.setattr("zb3d.processes.ProcessPoolExecutor", forked_workers.start_executor)
        yield


@pytest.fixture(scope="session")
def cache_root(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def _isolate_cache(cache_root, monkeypatch):
    # `mktemp` would list every earlier test's directories to number this one.
    monkeypatch.setenv("ZB3D_CACHE", tempfile.mkdtemp(dir=cache_root))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(autouse=True)
def _provide_doctest_tmp_path(doctest_namespace, request):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["tmp_path"] = request.getfixturevalue("tmp_path")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def data():
    """The directory of real survey files that CONTRIBUTING.md describes."""
    if not os.environ.get("ZB3D_TEST_DATA"):
        pytest.skip("ZB3D_TEST_DATA is not set")
    return Path(os.environ["ZB3D_TEST_DATA"])


@pytest.fixture(scope="session")
def maps_file(data):
    return next((data / "manga").glob("*MAPS*.fits.gz"))


@pytest.fixture(scope="session")
def galaxy():
    """A barred, two-armed galaxy."""
    return simulate.galaxy(4, n_arms=2, bar_length=9, scale_length=4, axis_ratio=0.8)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A simulated survey of six galaxies. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("sample")
    simulate.write_sample(directory, 6)
    return directory


@pytest.fixture
def skip_figures(monkeypatch):
    """Make commands write empty files for figures, in tests of their other outputs."""
    monkeypatch.setattr("zb3d.cli.outputs.save_figure", lambda plot, path, overwrite: path.touch())


@pytest.fixture
def server(monkeypatch):
    """A local mock of every web service."""
    monkeypatch.setattr("zb3d.remote.download.BACKOFF", 0.0)
    with services.run_server() as running:
        yield running
