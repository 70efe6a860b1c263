"""Single-threaded worker processes that exit when their parent does."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from importlib import import_module
from itertools import batched

lazy from loky import ProcessPoolExecutor

__all__ = ["prefetch_results", "start_workers"]

_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# In bytes. glibc would otherwise return each image's memory to the system and fault it in again.
_ENVIRONMENT |= {"MALLOC_TRIM_THRESHOLD_": str(2**26), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
#: Seconds between a worker's checks that its parent is alive.
_PARENT_POLL_INTERVAL = 0.5


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL)
    os._exit(1)


def _initialize_worker(parent_pid: int, module_name: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    if module_name is not None:
        # Collecting garbage would scan the imported objects: during the import, and every second.
        gc.disable()
        import_module(module_name)
        gc.freeze()
        gc.enable()


def start_workers(count: int, module_name: str | None = None) -> ProcessPoolExecutor:
    """Return a loky executor, whose workers import ``module_name`` but not the user's script."""
    return ProcessPoolExecutor(
        count, initializer=_initialize_worker, initargs=(os.getpid(), module_name), env=_ENVIRONMENT
    )


def prefetch_results[Item](
    items: Iterable[Item], submit: Callable[[list[Item]], Future], size: int, depth: int
) -> Iterator[tuple]:
    """Yield (item, result) in order, keeping ``depth`` chunks of ``size`` items submitted."""
    pending: deque[tuple[tuple[Item, ...], Future]] = deque()
    for chunk in batched(items, size, strict=False):
        pending.append((chunk, submit(list(chunk))))
        if len(pending) > depth:
            oldest_chunk, future = pending.popleft()
            yield from zip(oldest_chunk, future.result(), strict=True)
    for chunk, future in pending:
        yield from zip(chunk, future.result(), strict=True)
