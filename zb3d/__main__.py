"""Run the command line as ``python -m zb3d``."""

import sys

from zb3d.cli import run

if __name__ == "__main__":
    sys.exit(run())
