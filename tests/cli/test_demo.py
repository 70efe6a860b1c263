"""``zb3d demo``."""

import numpy as np
from astropy.table import QTable
from PIL import Image

from zb3d.cli import demo, main


def test_demo_writes_figures_7_to_10(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "GALAXY_COUNT", 5)
    assert main(["demo", "-o", str(tmp_path)]) == 0
    for number in (7, 8, 9, 10):
        with Image.open(tmp_path / f"figure{number}.png") as image:
            assert np.std(image) > 10
    assert QTable.read(tmp_path / "figure9.ecsv").meta["simulated"]
