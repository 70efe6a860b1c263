"""Sample selection, data download, batch measurement and stacking."""

from zb3d.galaxy import Galaxy as Observation
from zb3d.survey import fetch
from zb3d.survey.journal_table import export
from zb3d.survey.release import Release
from zb3d.survey.reports import report
from zb3d.survey.results import read_results
from zb3d.survey.runner import batch
from zb3d.survey.selection import SAMPLES, crossmatch, select
from zb3d.survey.stacks import stack_differences, stack_maps, stack_results, stack_spectra

__all__ = [
    "SAMPLES",
    "Observation",
    "Release",
    "batch",
    "crossmatch",
    "export",
    "fetch",
    "read_results",
    "report",
    "select",
    "stack_differences",
    "stack_maps",
    "stack_results",
    "stack_spectra",
]
