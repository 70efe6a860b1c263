"""Every public callable documents its parameters and return values, by numpydoc's rules."""

import dataclasses
import inspect
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

MODULES = [
    "zb3d",
    "zb3d.analysis",
    "zb3d.model",
    "zb3d.plotting",
    "zb3d.simulate",
    "zb3d.survey",
    "zb3d.survey.fetch",
]
TOP_LEVEL_EXPORTS = {"zb3d.model": ["zb3d.predict", "zb3d.predict_many"]}
NUMPYDOC_CHECKS = {"GL08", "PR01", "PR02", "PR03", "PR04", "PR07", "RT01", "RT03", "YD01"}


def is_method(member):
    return inspect.isroutine(member) and callable(member)  # excludes cached properties


def list_public_callables(module):
    names = [f"{module}.{name}" for name in import_module(module).__all__]
    for name in names + TOP_LEVEL_EXPORTS.get(module, []):
        target = resolve_name(name)
        if callable(target):
            yield name
        if inspect.isclass(target):
            for method_name, method in inspect.getmembers(target, is_method):
                defining_module = getattr(method, "__module__", None) or ""
                if not method_name.startswith("_") and defining_module.startswith("zb3d"):
                    yield f"{name}.{method_name}"


def is_record(target):
    """Return whether this is a class whose fields are documented where they are declared."""
    return dataclasses.is_dataclass(target) or hasattr(target, "_fields")


def list_docstring_errors(name):
    target = resolve_name(name)
    docstring = NumpyDocString(inspect.getdoc(target) or "")
    rules = {"GL08"} if is_record(target) and not docstring["Parameters"] else NUMPYDOC_CHECKS
    yield from (f"{code} {text}" for code, text in validate(name)["errors"] if code in rules)

    # numpydoc does not validate a classmethod's return value, or the entries of Yields.
    entries = docstring["Returns"] + docstring["Yields"]
    if inspect.isroutine(target) and not entries:
        return_type = inspect.signature(target).return_annotation
        if return_type not in (None, "None", inspect.Signature.empty):
            yield f"The return type is {return_type}, but there is no Returns or Yields section"
    if not all(entry.type and entry.desc for entry in entries):
        yield "Each Returns or Yields entry must have a type and a description"


@pytest.mark.parametrize("module", MODULES)
def test_docstrings_are_complete(module):
    if module == "zb3d.model" and not find_spec("torch"):
        pytest.skip("torch is not installed")
    errors = [
        f"{name}: {error}"
        for name in list_public_callables(module)
        for error in list_docstring_errors(name)
    ]
    assert not errors, "\n".join(errors)
