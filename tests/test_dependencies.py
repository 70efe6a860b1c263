"""Imports follow the dependency order in CONTRIBUTING.md, and form no cycle."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import zb3d

ROOT = Path(zb3d.__file__).parent
#: A package may import itself and those before it.
PACKAGE_ORDER = [
    "_version",
    "exceptions",
    "flags",
    "processes",
    "kernels",
    "formats",
    "geometry",
    "imaging",
    "maps",
    "segmentation",
    "remote",
    "analysis",
    "simulate",
    "plotting",
    "model",
    "galaxy",
    "survey",
    "cli",
    "__main__",
]
#: The same within ``analysis``. Other subpackages come last.
ANALYSIS_ORDER = ["statistics", "kinematics", "morphology", "comparison"]
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.rglob("*.py"))
}


@cache
def list_imports(module):
    """Return each module that is imported anywhere in a module, and whether that is lazy."""
    imports = []
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            imports += [(alias.name, bool(node.is_lazy)) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            imports += [(n if n in MODULES else node.module, bool(node.is_lazy)) for n in names]
    return imports


def list_dependencies(module):
    """Return the zb3d modules that a module imports, except lazy imports of ``plotting``."""
    return {
        name
        for name, is_lazy in list_imports(module)
        if name in MODULES and name != module and not (is_lazy and name == "zb3d.plotting")
    }


def compute_rank(module):
    _, package, *rest = module.split(".")
    if package != "analysis":
        return PACKAGE_ORDER.index(package), 0
    is_ordered = rest and rest[0] in ANALYSIS_ORDER
    subpackage_rank = ANALYSIS_ORDER.index(rest[0]) if is_ordered else len(ANALYSIS_ORDER)
    return PACKAGE_ORDER.index(package), subpackage_rank


def test_no_module_imports_a_higher_layer():
    upward_imports = [
        f"{module} imports {name}"
        for module in MODULES.keys() - {"zb3d"}
        for name in list_dependencies(module)
        if name == "zb3d" or compute_rank(name) > compute_rank(module)
    ]
    assert not sorted(upward_imports)


def test_imports_form_no_cycle():
    sorter = TopologicalSorter({module: list_dependencies(module) for module in MODULES})
    assert set(sorter.static_order()) == set(MODULES)  # raises CycleError, which names the cycle


@pytest.mark.parametrize(("library", "package"), [("torch", "zb3d.model"), ("marvin", None)])
def test_optional_library_is_confined_to_its_package(library, package):
    importers = {
        ".".join(module.split(".")[:2])
        for module in MODULES
        if any(name.partition(".")[0] == library for name, _ in list_imports(module))
    }
    assert importers == ({package} if package else set())
