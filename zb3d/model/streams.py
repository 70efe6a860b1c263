"""Ordered, bounded-memory prediction pipelines: ``read`` frames images, ``segment`` predicts."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched
from typing import Any

import torch
from loky import BrokenProcessPool

from zb3d.processes import prefetch_results, start_workers

__all__ = ["stream_in_processes", "stream_in_threads"]

type Stage = Callable[[list[Any]], list[Any]]

#: Additional threads would only contend for the global interpreter lock.
MAX_THREADS = 16
#: Files per task sent to a reader process.
CHUNK_SIZE = 16


def stream_in_threads(images: Iterator, read: Stage, segment: Stage, batch_size: int) -> Iterator:
    """Run both stages on whole batches in each thread, so that no core waits for reading."""
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, MAX_THREADS)

    def initialize_thread() -> None:
        torch.get_num_threads()  # A thread's first call resets its count, so it must come first.
        torch.set_num_threads(thread_count // worker_count)

    def submit_batch(batch: list) -> Future:
        return pool.submit(lambda: segment(read(batch)))

    try:
        with ThreadPoolExecutor(worker_count, initializer=initialize_thread) as pool:
            yield from prefetch_results(images, submit_batch, batch_size, 2 * worker_count)
    finally:
        torch.set_num_threads(thread_count)  # Threads started later inherit this value.


def stream_in_processes(
    images: Iterator, read: Stage, segment: Stage, batch_size: int, reader_count: int
) -> Iterator:
    """Read files in subprocesses, which never import torch, and run the network in this process."""
    process_pool = start_workers(reader_count)

    def submit_chunk(chunk: list) -> Future:
        # Serializing an in-memory image costs more than framing it.
        are_paths = all(isinstance(image, str | os.PathLike) for image in chunk)
        return (process_pool if are_paths else thread_pool).submit(read, chunk)

    try:
        with ThreadPoolExecutor(1) as thread_pool:
            max_pending = 2 * reader_count + batch_size // CHUNK_SIZE
            framed = prefetch_results(images, submit_chunk, CHUNK_SIZE, max_pending)
            for pairs in batched(framed, batch_size, strict=False):
                sources, inputs = zip(*pairs, strict=True)
                yield from zip(sources, segment(list(inputs)), strict=True)
    except BrokenProcessPool:
        raise OSError("an image reader process died, possibly from lack of memory") from None
    finally:
        process_pool.shutdown(kill_workers=True)
