"""User-supplied measurement functions: loading them from files, and identifying them."""

import hashlib
import inspect
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

__all__ = ["FileFunction", "identify_function"]


@cache
def _load_function(path: Path, name: str, mtime_ns: int) -> Callable:
    """Run a file and return its function ``name``. ``mtime_ns`` is only part of the cache key."""
    if str(path.parent) not in sys.path:  # As for a script, sibling modules can be imported.
        sys.path.insert(0, str(path.parent))
    try:
        function = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path}: cannot be run: {error!r}") from None
    if not callable(function):
        raise ValueError(f"{path} has no function {name!r}")
    return function


class FileFunction:
    """A picklable reference to a function, as ``FILE:NAME``. Each worker loads the file."""

    def __init__(self, reference: str) -> None:
        path, _, self.name = reference.rpartition(":")
        if not path:
            raise ValueError(f"function must be FILE:NAME, as in mine.py:f, got {reference!r}")
        self.path = Path(path).expanduser().resolve()
        self._mtime_ns = self.path.stat().st_mtime_ns
        _load_function(self.path, self.name, self._mtime_ns)

    def __call__(self, galaxy: Any) -> Any:
        return _load_function(self.path, self.name, self._mtime_ns)(galaxy)


def identify_function(function: Callable | None) -> str | None:
    """Return a function's name and a digest of its source, so that an edit changes the settings."""
    if function is None:
        return None
    if isinstance(function, FileFunction):
        name, source = function.name, function.path.read_bytes()
    else:
        unwrapped = getattr(function, "func", function)  # of a functools.partial
        text = repr(getattr(function, "keywords", ""))
        with suppress(OSError, TypeError):
            text += inspect.getsource(unwrapped)
        name, source = getattr(unwrapped, "__qualname__", type(unwrapped).__name__), text.encode()
    return f"{name} {hashlib.sha256(source).hexdigest()[:12]}"
