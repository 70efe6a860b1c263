"""The avoidance of slow imports that libraries make and a command does not use."""

import sys
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

lazy import numpy as np
lazy from matplotlib import artist

#: SciPy reads every attribute of NumPy, which imports these. With pytest, they take 0.17 s.
_DEFERRED_SUBMODULES = ("f2py", "testing")
#: Modules that WCSAxes, `astropy.io.fits`, SciPy and Matplotlib import but do not require.
_OPTIONAL_MODULES = ("pytest", "numcodecs", "cython", "mpl_toolkits.mplot3d")


class _ModuleProxy(ModuleType):
    """Imports the module of its name when an attribute is read, which replaces this in NumPy."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


def defer_imports() -> None:
    """Install the proxies. This affects the interpreter, so only an entry point may call it."""
    for name in _DEFERRED_SUBMODULES:
        vars(np).setdefault(name, _ModuleProxy(f"numpy.{name}"))


def block_optional_imports() -> None:
    """Make the optional modules absent. Only an entry point that runs no user code may call it."""
    warnings.filterwarnings("ignore", "Unable to import Axes3D")
    for name in _OPTIONAL_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def skip_artist_docstrings() -> None:
    """Stop Matplotlib from listing each artist's properties in docstrings, as it is imported.

    That is half of its import time. Only help text changes, and if a later Matplotlib renames
    these functions, the assignments have no effect. Only an entry point may call this.
    """
    artist.kwdoc = lambda artist: ""
    artist.Artist._update_set_signature_and_docstring = lambda: None  # type: ignore[attr-defined]
