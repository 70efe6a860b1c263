"""Builders of grids, maps and files that several test modules use."""

import json

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS

from zb3d import Disk

RA, DEC = 150.0, 30.0
CENTER = SkyCoord(RA, DEC, unit=u.deg)


def make_header(shape, scale, *, angle=0, flip=(1, 1), ra=RA, dec=DEC, projection="TAN", **cards):
    """Return a header with a CD matrix, centered on (``ra``, ``dec``). ``scale`` is in arcsec."""
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    cd = np.array([[cos, -sin], [sin, cos]]) @ np.diag([-flip[0], flip[1]]) * scale / 3600
    values = {
        "CTYPE1": f"RA---{projection}",
        "CRVAL1": ra,
        "CRPIX1": (shape[1] + 1) / 2,
        "CTYPE2": f"DEC--{projection}",
        "CRVAL2": dec,
        "CRPIX2": (shape[0] + 1) / 2,
    }
    values |= {f"CD{i + 1}_{j + 1}": cd[i, j] for i in range(2) for j in range(2)}
    return fits.Header(values | cards)


def make_wcs(shape, scale, **options):
    return WCS(make_header(shape, scale, **options))


def compute_offsets(wcs, shape, center=CENTER):
    """Return each pixel's offset east and north in arcsec, independently of zb3d."""
    east, north = center.spherical_offsets_to(wcs.pixel_to_world(*np.indices(shape)[::-1]).icrs)
    return east.arcsec, north.arcsec


def compute_polar(wcs, shape, angle=0, axis_ratio=1, center=CENTER):
    """Return deprojected radius and azimuth (radians), independently of zb3d."""
    east, north = compute_offsets(wcs, shape, center)
    sin, cos = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    major, minor = east * sin + north * cos, (east * cos - north * sin) / axis_ratio
    return np.hypot(major, minor) + 1e-9, np.arctan2(minor, major)


def make_disk(angle=0, axis_ratio=1, r90=20, center=CENTER, **options):
    return Disk(
        center, position_angle=angle * u.deg, axis_ratio=axis_ratio, r90=r90 * u.arcsec, **options
    )


def make_spiral(radius, azimuth, n_arms=2, pitch=20, winding="Z", limits=(4, 18)):
    """Return a probability map of logarithmic arms."""
    winding_rate = (1 if winding == "Z" else -1) / np.tan(np.radians(pitch))
    ridge = np.exp(2 * (np.cos(n_arms * (azimuth - winding_rate * np.log(radius))) - 1))
    return 0.9 * ridge * (radius > limits[0]) * (radius < limits[1])


def make_bar(radius, azimuth, length=12, width=4, angle=30):
    """Return a probability map of a bar whose half-peak contour is an ellipse."""
    major = radius * np.cos(azimuth - np.radians(angle))
    minor = radius * np.sin(azimuth - np.radians(angle))
    return 0.8 / (1 + np.hypot(2 * major / length, 2 * minor / width) ** 8)


def get_region_row(table, region):
    return table[table["region"] == region][0]


def write_gz3d(path, spiral_paths, bar_paths=(), counts=None, ra=RA, dec=DEC, side=525):
    """Write a file in the Galaxy Zoo: 3D format, in which row 0 is north."""
    cards = make_header((side, side), 0.099, flip=(1, -1), ra=ra, dec=dec)
    planes = [
        (counts or {}).get(name, np.zeros((side, side)))
        for name in ("center", "star", "spiral", "bar")
    ]

    def build_table(name, rows):
        return fits.BinTableHDU.from_columns([fits.Column(name, "400A", array=np.array(rows, str))])

    fits.HDUList(
        [
            fits.PrimaryHDU(np.zeros((side, side, 3), np.uint8)),
            *(fits.ImageHDU(plane, cards) for plane in planes),
            build_table("MANGAID", ["1-1 "]),
            build_table("x", []),
            build_table("x", []),
            build_table("star_points", ["[]"] * 15),
            build_table("spiral_paths", [json.dumps(paths) for paths in spiral_paths]),
            build_table("bar_paths", [json.dumps(paths) for paths in bar_paths]),
        ]
    ).writeto(path)
    return path
