"""Ordered execution of jobs on local processes or a Dask cluster, with recovery from crashes."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from itertools import chain, islice
from typing import Any

lazy import distributed
lazy import loky

from zb3d.formats.tables.results import Row
from zb3d.processes import start_workers
from zb3d.survey.rows import Job, Status, build_row

__all__ = ["ClusterPool", "LocalPool", "WorkerPool"]

#: The target duration of a chunk of jobs in seconds, which amortizes the cost of submitting it.
_CHUNK_DURATION = 0.25
#: Limits on a chunk's job count and on its growth factor, since timings are noisy.
_MAX_CHUNK_SIZE, _MAX_CHUNK_GROWTH = 200, 4
#: Chunks submitted for each worker, so that none is idle.
_CHUNKS_PER_WORKER = 3
#: Seconds to wait for a cluster to connect or have workers, and for it to close.
_CLUSTER_TIMEOUT, _CLOSE_TIMEOUT = 20, 5


def _run_chunk(run_job: Callable[[Job], Row], chunk: list[Job]) -> tuple[list[Row], float]:
    """Return a chunk's rows, and its duration in seconds."""
    start_time = time.perf_counter()
    return list(map(run_job, chunk)), time.perf_counter() - start_time


class WorkerPool:
    """Workers that call ``run_job`` on each job. Subclasses also provide ``close``."""

    _run_job: Callable[[Any], Row]
    _executor: Any
    _worker_count: int
    #: The exception type that reports a worker's death.
    _crash_error: type[Exception]

    def run_jobs(self, jobs: Iterable[Job]) -> Iterator[list[Row]]:
        """Yield the jobs' rows in order, one chunk at a time."""
        jobs, chunk_size, max_pending = iter(jobs), 1, _CHUNKS_PER_WORKER * self._worker_count
        pending: deque[tuple[list[Job], Any]] = deque()
        while True:
            try:
                while len(pending) < max_pending and (chunk := list(islice(jobs, chunk_size))):
                    pending.append((chunk, None))  # Recorded first, because submission can fail.
                    pending[-1] = chunk, self._submit_chunk(chunk)
                if not pending:
                    return
                rows, duration = self._wait_for_chunk(pending[0][1])
            except self._crash_error:
                # Any pending chunk may be the cause, so retry the unfinished ones separately.
                self._restart_workers()
                while pending:
                    chunk, future = pending.popleft()
                    succeeded = future is not None and future.done() and not future.exception()
                    yield future.result()[0] if succeeded else self._bisect_chunk(chunk)
                continue
            pending.popleft()
            target_size = int(_CHUNK_DURATION * len(rows) / duration) if duration else len(rows)
            chunk_size = max(min(target_size, _MAX_CHUNK_GROWTH * chunk_size, _MAX_CHUNK_SIZE), 1)
            yield rows

    def _submit_chunk(self, chunk: list[Job]) -> Future:
        return self._executor.submit(_run_chunk, self._run_job, chunk)

    def _wait_for_chunk(self, future: Future) -> tuple[list[Row], float]:
        return future.result()

    def _restart_workers(self) -> None:
        """Check that the workers run. Dask replaces dead workers itself."""
        try:
            self._wait_for_chunk(self._submit_chunk([]))
        except self._crash_error as error:
            raise OSError(f"the workers die before they receive a job: {error}") from None

    def _bisect_chunk(self, chunk: list[Job]) -> list[Row]:
        """Run a chunk alone, halving it until the job that kills its worker is isolated."""
        try:
            return self._wait_for_chunk(self._submit_chunk(chunk))[0]
        except self._crash_error:
            self._restart_workers()
        if len(chunk) == 1:
            return [build_row(chunk[0], Status.WORKER_DIED, "the worker died on this galaxy")]
        midpoint = len(chunk) // 2
        return self._bisect_chunk(chunk[:midpoint]) + self._bisect_chunk(chunk[midpoint:])


class LocalPool(WorkerPool):
    """At most ``worker_count`` local processes; by default, one for each core."""

    def __init__(self, run_job: Callable[[Any], Row], worker_count: int | None) -> None:
        self._run_job, self._crash_error = run_job, loky.BrokenProcessPool
        self._max_worker_count = worker_count or loky.cpu_count()
        self._executor = None

    def run_jobs(self, jobs: Iterable[Job]) -> Iterator[list[Row]]:
        """Yield the jobs' rows in order, from no more workers than there are jobs."""
        jobs = iter(jobs)
        if first_jobs := list(islice(jobs, self._max_worker_count)):
            self._worker_count = len(first_jobs)
            self._replace_executor()
            yield from super().run_jobs(chain(first_jobs, jobs))

    def _replace_executor(self) -> None:
        self.close()
        self._executor = start_workers(self._worker_count, __name__)

    def _restart_workers(self) -> None:
        self._replace_executor()
        super()._restart_workers()

    def close(self) -> None:
        """Kill the workers."""
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)


class ClusterPool(WorkerPool):
    """The workers of a Dask cluster. ``scheduler`` is its address or a client."""

    def __init__(self, run_job: Callable[[Any], Row], scheduler: str | distributed.Client) -> None:
        try:
            self._run_job, self._crash_error = run_job, distributed.KilledWorker
        except ModuleNotFoundError:
            raise ModuleNotFoundError(
                "scheduler requires Dask. In your clone of zb3d, run: pip install '.[cluster]'"
            ) from None
        self._address = getattr(getattr(scheduler, "scheduler", None), "address", scheduler)
        self._client: Any = scheduler
        self._owns_client = isinstance(scheduler, str)
        if self._owns_client:
            try:
                self._client = distributed.Client(
                    scheduler, set_as_default=False, timeout=_CLUSTER_TIMEOUT
                )
            except OSError:
                raise self._build_error("cannot be reached") from None
        self._executor = self._client.get_executor(pure=False)
        try:
            self._worker_count = self._wait_for_workers()
        except OSError:
            self.close()
            raise

    def _build_error(self, cause: str = "stopped responding") -> OSError:
        return OSError(f"the Dask scheduler at {self._address} {cause}")

    def _wait_for_workers(self) -> int:
        """Return the cluster's thread count, or raise `OSError` if it has no workers."""
        try:
            self._client.wait_for_workers(1, timeout=_CLUSTER_TIMEOUT)
            return max(sum(self._client.nthreads().values()), 1)
        except TimeoutError:
            raise self._build_error("has no workers") from None
        except Exception:  # Dask reports a lost connection with many exception types.
            raise self._build_error() from None

    def _submit_chunk(self, chunk: list[Job]) -> Future:
        try:
            return super()._submit_chunk(chunk)
        except Exception:
            self._wait_for_workers()  # Raises a clearer error if the cluster is unreachable.
            raise

    def _wait_for_chunk(self, future: Future) -> tuple[list[Row], float]:
        while not wait([future], _CLUSTER_TIMEOUT / 2).done:
            self._wait_for_workers()
        try:
            return future.result()
        except CancelledError, OSError:
            raise self._build_error() from None

    def close(self) -> None:
        """Cancel pending chunks and disconnect, ignoring errors from an unreachable scheduler."""
        with suppress(Exception):
            self._executor.shutdown(wait=False)
        if self._owns_client:
            with suppress(Exception):
                self._client.close(timeout=_CLOSE_TIMEOUT)
