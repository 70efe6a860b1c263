"""One galaxy's images and scores for a report, which are computed in a worker process."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.analysis.morphology.rings import RING_KINDS
from zb3d.exceptions import format_error
from zb3d.formats.tables.results import Row
from zb3d.galaxy.core import get_state
from zb3d.galaxy.overlay import Features, measure_features
from zb3d.galaxy.state import GalaxyState
from zb3d.geometry.disk_shape import DiskShape
from zb3d.maps.disk import Disk
from zb3d.segmentation.masks import Masks
from zb3d.survey.report_scores import compute_inconsistency, compute_uncertainty
from zb3d.survey.results import FLAG_COLUMNS
from zb3d.survey.rows import Job, JobOptions, Status, build_row, read_cutout, read_galaxy
lazy from zb3d.plotting.card import (
    ImageSource,
    describe_view,
    render_card,
    render_field,
    render_traces,
)
lazy from zb3d.plotting.traces import compute_traces

__all__ = ["IMAGE_DIRECTORY", "Card", "CardJob", "write_card"]

IMAGE_DIRECTORY = "zb3d-pictures"
#: The whole image is also rendered if it is wider than a card's panel by this factor.
_MIN_FIELD_RATIO = 1.1
#: The values that a card has even if the batch did not measure them.
_ARM_FIELDS = ("n_arms", "pitch_angle", "pitch_angle_error", "probability", "n_arms_probability")
_BAR_FIELDS = ("length", "length_error", "position_angle", "position_angle_error", "probability")
_RING_FIELDS = ("radius", "radius_error")


@dataclass(frozen=True)
class CardJob(Job):
    """A galaxy's files, and what the batch stored for it."""

    #: The finite numbers of its row, and its flags.
    numbers: Mapping[str, float]
    flags: str
    #: The stem of its images' names.
    image_stem: str
    #: Why the batch's masks cannot be reproduced; empty if they can.
    notice: str
    #: Whether the batch assigns a WCS to RGB images. A failed galaxy's row does not record it.
    has_rgb_wcs: bool


@dataclass
class Card:
    """A galaxy's entries in the arguments of ``render_page``."""

    text: dict[str, str] = field(default_factory=dict)
    #: Values and units by column name.
    numbers: dict[str, tuple[float, str]] = field(default_factory=dict)
    view: dict[str, float] = field(default_factory=dict)


def write_card(job: CardJob, options: JobOptions, min_peak: float, directory: Path) -> Row:
    """Write a galaxy's images, or on failure only its cutout. The row's ``card`` is a `Card`."""
    message, card, features = job.notice, Card(), Features()
    with warnings.catch_warnings(action="ignore"):
        try:
            if not job.notice:
                state = _restore_state(job, options, min_peak)
                features = _restore_features(measure_features(state), job.numbers)
                data = state.cutout or state.segmentation
                card = _write_images(job, directory, data, state.masks, state.disk, features)
        except Exception as error:
            message = format_error(error)
        row = build_row(job, Status.OK if card.text else Status.ERROR, message)
        if not card.text:
            with suppress(Exception):
                values = job.catalog_values._replace(psf_fwhms={})
                cutout = read_cutout(job.files.cutouts or [], values, options)
                card = _write_images(job, directory, cutout, None, None, Features())
    if job.has_rgb_wcs and card.view and "ra" not in card.view:
        card.view["lacks_scale"] = 1  # The batch would read a corrected R90 in arcsec.
    _add_features(card, features)
    _add_scores(card, job, features)
    row.values["card"] = card
    return row


def _restore_state(job: CardJob, options: JobOptions, min_peak: float) -> GalaxyState:
    """Read a galaxy with the masks and the disk that the batch measured it with."""
    galaxy_options = dict(options.galaxy)
    levels = tuple(job.numbers.get(f"{name}_level") for name in ("spiral", "bar", "ring"))
    has_masks = any(level is not None for level in levels)
    if has_masks:
        galaxy_options["threshold"] = {"level": levels, "min_peak": 0}
    if galaxy_options["alignment"] == "check" or not has_masks:
        galaxy_options["alignment"] = "skip"
    state = get_state(read_galaxy(job, replace(options, galaxy=galaxy_options)))
    return replace(state, disk=_restore_disk(job.numbers) or state.disk, min_peak=min_peak)


def _restore_disk(numbers: Mapping[str, float]) -> Disk | None:
    """Return a row's disk with the error of its shape, which the arms and the bar propagate."""
    center: Any
    if "ra" in numbers:
        center, unit = SkyCoord(numbers["ra"], numbers["dec"], unit=u.deg), u.arcsec
    elif "x" in numbers:
        center, unit = (numbers["x"], numbers["y"]), u.pix
    else:
        return None
    r50, r90 = (numbers.get(name, math.nan) * unit for name in ("r50", "r90"))
    axis_ratio = numbers["axis_ratio"]
    error = numbers.get("axis_ratio_error", 0) / axis_ratio
    shape = DiskShape(axis_ratio, numbers["position_angle"], error)
    return Disk(center, r50=r50, r90=r90)._replace_shape(shape, "given")


def _restore_features(features: Features, numbers: Mapping[str, float]) -> Features:
    """Return the features with the batch's pitch angle and bar, which are the values to judge."""
    arms, bar = features.arms, features.bar
    if arms is not None and "arms_n_arms" in numbers:
        arms = replace(arms, pitch_angle=numbers.get("arms_pitch_angle", math.nan) * u.deg)
    if bar is not None and "bar_position_angle" in numbers:
        length = numbers.get("bar_length", math.nan) * bar.length.unit
        bar = replace(bar, length=length, position_angle=numbers["bar_position_angle"] * u.deg)
    return features._replace(arms=arms, bar=bar)


def _write_images(
    job: CardJob,
    directory: Path,
    data: ImageSource,
    masks: Masks | None,
    disk: Disk | None,
    features: Features,
) -> Card:
    card = Card(view=describe_view(data.grid, disk))
    files = {"picture": (".jpg", render_card(data, masks, disk))}
    if card.view["field_size"] > _MIN_FIELD_RATIO:
        files["field"] = "-field.jpeg", render_field(data)
    if disk is not None and (traces := compute_traces(data.grid, disk, *features)):
        files["traces"] = ".svg", render_traces(traces, data.grid, disk).encode()
    for column, (suffix, content) in files.items():
        (directory / f"{job.image_stem}{suffix}").write_bytes(content)
        card.text[column] = f"{IMAGE_DIRECTORY}/{job.image_stem}{suffix}"
    return card


def _add_features(card: Card, features: Features) -> None:
    """Add the main values and the flags of what is drawn, under the names of a batch's row."""
    values: dict[str, Any] = {}
    for prefix, names in (("arms", _ARM_FIELDS), ("bar", _BAR_FIELDS)):
        if (result := getattr(features, prefix)) is not None:
            values |= {f"{prefix}_{name}": getattr(result, name) for name in names}
            card.text[f"{prefix}_flags"] = " ".join(result.flags)
    for ring in () if features.rings is None else features.rings:
        if ring["kind"] in RING_KINDS:
            values |= {f"{ring['kind']}_ring_{name}": ring[name] for name in _RING_FIELDS}
    for name, value in values.items():
        if math.isfinite(number := float(getattr(value, "value", value))):
            card.numbers[name] = number, str(getattr(value, "unit", ""))
    if features.arms is not None and features.arms.n_arms:
        card.text["arms_winding"] = features.arms.winding


def _add_scores(card: Card, job: CardJob, features: Features) -> None:
    if not job.numbers:  # The batch failed to measure this galaxy.
        return
    numbers = {name: value for name, (value, _) in card.numbers.items()} | dict(job.numbers)
    flags = " ".join([job.flags, *(card.text.get(name, "") for name in FLAG_COLUMNS)]).split()
    scores = {
        "uncertainty": compute_uncertainty(numbers),
        "inconsistency": compute_inconsistency(flags, features.arms),
    }
    for name, (score, cause) in scores.items():
        card.numbers[name], card.text[name] = (score, ""), cause
