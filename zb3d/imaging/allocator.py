"""Reuse of the memory that one galaxy frees, by the next."""

from functools import cache

import numpy as np

__all__ = ["raise_mmap_threshold"]

#: In bytes; just under 32 MiB, the largest block to which glibc adapts its thresholds.
_BLOCK_BYTES = 2**25 - 2**16


@cache
def raise_mmap_threshold() -> None:
    """Allocate and free one large block, once per process, without touching its pages.

    glibc raises its mmap threshold to the largest block freed so far, and its trim threshold to
    twice that; see mallopt(3). At lower values it returns each galaxy's arrays to the system, and
    the page faults of the next take up to a third of its time. Thresholds that were set explicitly
    do not change, and other allocators are not affected.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
