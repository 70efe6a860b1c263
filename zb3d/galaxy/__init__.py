"""One galaxy: assembly of its inputs, and the registry of its measurements."""

from zb3d.galaxy.assembly import ALIGNMENT_MODES
from zb3d.galaxy.core import Galaxy

__all__ = ["ALIGNMENT_MODES", "Galaxy"]
