"""The methods text states what was done, and nothing else."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import zb3d
from zb3d.analysis.spectroscopy.gas import CALIBRATIONS
from zb3d.galaxy.methods.references import REFERENCES
from zb3d.survey.methods import build_batch_methods

STORED_BATCH = Path(__file__).parents[1] / "stored" / "batch_format2"


def list_keys(text):
    return set(re.findall(r"@article\{(\w+),", text)) - {"Astropy2022", "Spindler2026"}


def test_format_methods_describes_defaults_and_only_requested_measurements(galaxy):
    text = zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout).format_methods("bar")
    for phrase in (zb3d.__version__, "percentile 80", "subtracted", "PSF matching was", "m = 2"):
        assert phrase in text
    assert "No correction for Galactic extinction" in text and "pitch angle" not in text
    assert list_keys(text) == {"Blanton2001"}


def test_format_methods_follows_options(galaxy):
    bands = {name: galaxy.cutout[name] for name in "gr"}
    is_excluded = np.indices(galaxy.cutout.shape)[0] < 3
    text = zb3d.Galaxy(
        galaxy.segmentation,
        cutout=zb3d.Cutout(bands, clean=False, ebv=0.05),
        disk=galaxy.disk,
        threshold={"level": (0.3, None)},
        exclude=is_excluded,
    ).format_methods([])
    for phrase in ("level of 0.3", "No bar mask", "not applied", "E(B-V) = 0.05", "excluded from"):
        assert phrase in text
    assert "was measured outside" not in text and "PSF matching was" not in text
    assert list_keys(text) == {"Schlafly2011"}


def test_format_methods_cites_calibration_only_of_derived_map(galaxy):
    maps = {"metallicity": galaxy.ifu["Halpha"]}
    measured = zb3d.Galaxy(galaxy.segmentation, ifu=galaxy.ifu, maps=maps, disk=galaxy.disk)
    text = measured.format_methods([], maps="metallicity_N2_PP04")
    assert list_keys(text) == {"Pettini2004", "Baldwin1981", "Kauffmann2003"}
    assert "background" not in text
    assert {calibration.source for calibration in CALIBRATIONS.values()} <= set(REFERENCES)


@pytest.mark.parametrize(
    ("model", "expected"), [("zb3d compact 0123456789ab", "0.4 of its peak"), ("", "percentile 80")]
)
def test_batch_methods_count_corrections_and_recover_default_threshold(model, expected):
    meta = {"zb3d_version": "0.5.0", "threshold": {"bar": None}, "cuts": [], "without_flags": []}
    columns = {"id": ["a", "b", "c"], "map_model": [model] * 3, "disk_origin": ["catalog"] * 3}
    columns |= {"spiral_peak": [0.5, 1, 1], "spiral_level": [0.2, 0.4, 0.9], "bar_peak": [1.0] * 3}
    columns["overrides"] = ["", '{"ra": "1", "dec": "2"}', '{"threshold": "level 0.9"}']
    text = build_batch_methods(Table(columns, meta=meta), STORED_BATCH).format_markdown()
    assert expected in text and "No bar mask" in text and "zb3d 0.5.0" in text
    assert "2 of the 3 galaxies: the center (1), the threshold (1)" in text


def test_batch_methods_scope_defaults_to_uncorrected_rows_and_fits_cutouts():
    meta = {"zb3d_version": zb3d.__version__, "clean": True, "cuts": [], "without_flags": []}
    columns = {"id": ["a", "b", "c"], "map_model": ["zb3d compact 0"] * 3}
    columns |= {"bar_peak": [0.8, 0.6, 0.0], "bar_level": [0.4, 0.3, 0.5]}
    columns |= {"bar_light_evidence": [1.0] * 3, "overrides": ["", "", '{"has_bar": "true"}']}
    columns |= {"alignment": ["ok", "", ""], "all_color": [0.6, np.nan, np.nan]}
    columns |= {"disk_origin": ["measured"] * 3, "axis_ratio": [0.7] * 3}
    columns["axis_ratio_error"] = [0.05, 0.05, np.nan]
    text = build_batch_methods(Table(columns, meta=meta), STORED_BATCH).format_markdown()
    assert "thresholded at 0.5 of its peak" in text and "Fourier modes (2 galaxies)" in text
    assert "masked for 1 galaxy" in text and "for 1 galaxy were not fitted" in text
