"""Conversion of the options that several subcommands share."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astropy import units as u
from astropy.coordinates import SkyCoord

from zb3d.formats.tables.geometry import parse_sexagesimal
from zb3d.segmentation.threshold import MASK_CLASSES


def get_options(args: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named options that ``args`` has, as keyword arguments."""
    return {name: getattr(args, name) for name in names if name in args}


def convert_to_arcsec(value: float | None) -> u.Quantity | None:
    """Return an optional number as an angle."""
    return None if value is None else value * u.arcsec


def parse_threshold(args: Namespace) -> dict[str, Any]:
    """Return the arguments for `zb3d.SegmentationMap.threshold`."""
    options = {} if args.min_peak is None else {"min_peak": args.min_peak}
    for name in ("percentile", "max_fraction", "level"):
        if (values := getattr(args, name)) is not None:
            if len(values) > len(MASK_CLASSES):
                raise ValueError(
                    f"{name} takes one value, two (arms and bar) or three (and ring), got {values}"
                )
            options[name] = tuple(values) * (len(MASK_CLASSES) if len(values) == 1 else 1)
    return options


def parse_center(args: Namespace) -> SkyCoord | None:
    """Return ``--center``, which is in degrees or sexagesimal."""
    if not args.center:
        return None
    ra, dec = (text.strip() for text in args.center)
    try:
        if not re.search("[:hdm ]", ra + dec):
            return SkyCoord(float(ra), float(dec), unit=u.deg)
        degrees = *parse_sexagesimal([ra], is_ra=True), *parse_sexagesimal([dec], is_ra=False)
        return SkyCoord(*degrees, unit=u.deg)
    except ValueError:
        message = f"--center takes 202.47 47.195 or 13:29:52.7 +47:11:43, got {ra} {dec}"
        raise ValueError(message) from None


def parse_named_items(items: Sequence[str] | None, option: str, *, required: bool = True) -> Any:
    """Return NAME=VALUE items as a dict, or as a list if none has a name and none is required."""
    items = list(items or ())
    # The name of an existing file may contain "=".
    candidates = (item for item in items if not Path(item).exists())
    matches = (re.fullmatch(r"([\w+.\[\]-]+)=(.+)", item) for item in candidates)
    values = {match[1]: match[2] for match in matches if match}
    if not required and not values:
        return items
    if len(values) < len(items):
        raise ValueError(f"each item of {option} needs a unique name, as in NAME=..., got {items}")
    return values


def _parse_named_numbers(items: Sequence[str] | None, option: str, unit: Any) -> Any:
    """Return one NUMBER, or a dict of NAME=NUMBER items, times ``unit``; None without items."""
    if not items:
        return None
    texts = parse_named_items(items, option, required=len(items) > 1)
    try:
        if isinstance(texts, dict):
            return {name: float(text) * unit for name, text in texts.items()}
        return float(texts[0]) * unit
    except ValueError:
        raise ValueError(f"{option} takes a number, or NAME=NUMBER items, got {items}") from None


def parse_cutout_options(args: Namespace) -> dict[str, Any]:
    """Return the arguments for `zb3d.Cutout` that ``analyze`` and ``batch`` share."""
    options = {
        "clean": not args.no_clean,
        "zero_points": _parse_named_numbers(args.zero_points, "--zero-points", 1),
        "psf": _parse_named_numbers(args.seeing, "--seeing", u.arcsec),
    }
    return {name: value for name, value in options.items() if value is not None}


def parse_map_psf(args: Namespace) -> dict[str, u.Quantity]:
    """Return the PSF FWHM of each of ``--maps`` that ``--map-psf`` names, or of all of them."""
    names = list(parse_named_items(args.other_maps, "--maps"))
    widths = _parse_named_numbers(args.map_psf, "--map-psf", u.arcsec)
    if widths is None:
        return {}
    if not isinstance(widths, dict):
        widths = dict.fromkeys(names or ["every map"], widths)
    if unknown := sorted(set(widths) - set(names)):
        raise ValueError(f"--map-psf is given for {', '.join(unknown)}, but --maps has {names}")
    return widths
