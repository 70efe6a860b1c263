"""Sphinx settings."""

import os

from sphinx_astropy.conf.v2 import *  # noqa: F403
from sphinx_astropy.conf.v2 import extensions, intersphinx_mapping

from zb3d import __version__

project, author, copyright = "zb3d", "The zb3d developers", "2027, the zb3d developers"
release = version = __version__

extensions += ["myst_parser", "sphinxarg.ext", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
myst_heading_anchors = 3
# Links to other manuals need the network, which only the published build uses.
if not os.environ.get("READTHEDOCS"):
    intersphinx_mapping.clear()

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),  # Tutorials print their results; a cell's last value is only its axes.
    "abort_on_example_error": True,
    "write_computation_times": False,
}
html_title = "zb3d"
html_theme_options = {"secondary_sidebar_items": {"**": ["page-toc"], "api": []}}
autodoc_typehints = "none"
