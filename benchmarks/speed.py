"""Time zb3d against other libraries, on simulated data.

    python benchmarks/speed.py [functions] [survey] [model]

They require scikit-image. All three take about fifteen minutes and 3 GB of temporary disk.
"""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    for name in sys.argv[1:] or ("functions", "survey", "model"):
        with tempfile.TemporaryDirectory() as directory:
            os.environ["ZB3D_CACHE"] = directory
            print(f"\n{name}")
            import_module(f"bench_{name}").main(Path(directory))
