"""A cache of intermediate results that lasts for one group of measurements."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

__all__ = ["get_shared_result", "share_results"]

_CACHE: ContextVar[WeakKeyDictionary[Any, dict[Hashable, Any]] | None] = ContextVar(
    "shared_results", default=None
)


@contextmanager
def share_results() -> Iterator[None]:
    """Compute each pixel selection and resampled mask only once within this context or function."""
    cache = _CACHE.get()  # A nested context continues the outer one.
    with _CACHE.set(WeakKeyDictionary() if cache is None else cache):
        yield


def get_shared_result[T](owner: object, key: Hashable, compute: Callable[[], T]) -> T:
    """Return ``compute()``, which must depend only on ``owner`` and ``key``, and not be modified.

    Within `share_results` it is cached for as long as ``owner`` exists.
    """
    if (cache := _CACHE.get()) is None:
        return compute()
    results = cache.setdefault(owner, {})
    if key not in results:
        results[key] = compute()
    return results[key]
