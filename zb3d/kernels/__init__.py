"""Numerical inner loops, on arrays only, in Cython's pure-Python mode. ``pip`` compiles them."""

from importlib.util import find_spec
from pathlib import Path

if find_spec(f"{__name__}._cython_runtime") is None:
    raise ImportError(
        f"the kernels in {Path(__file__).parent} are not compiled for this Python; run "
        "'pip install -e .' in that clone, or leave its directory to use an installed zb3d"
    )
