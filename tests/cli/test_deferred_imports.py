"""The deferral of NumPy's submodules."""

import numpy as np

from zb3d.cli.deferred_imports import defer_imports


def test_deferred_submodule_resolves_its_attributes(monkeypatch):
    expected = np.testing.assert_allclose
    monkeypatch.delitem(vars(np), "testing")
    defer_imports()
    assert np.testing.assert_allclose is expected
