"""Pitch angles and bar lengths from Galaxy Builder's aggregate models (Lingard et al. 2020)."""

import json

import numpy as np
from scipy import optimize

#: The number of volunteers who must have drawn arms.
MIN_DRAWINGS = 12


def _read_annotations(directory, row):
    return json.loads((directory / "annotations" / f"{row['dr7objid']}.json").read_text())


def read_subjects(directory, row):
    """Return a galaxy's aggregate models, one per round of classification."""
    return _read_annotations(directory, row)["subjects"]


def measure_drawn_pitch(directory, row, arms):
    """Return the median over volunteers of the mean local pitch angle along their polylines.

    ``arms`` were measured on a map that spans the image, and give the deprojection and winding.
    """
    major, minor = arms.disk.to_plane(arms.segmentation.grid)
    plane, size = major + 1j * minor, len(major)
    x_step, y_step = plane[0, 1] - plane[0, 0], plane[1, 0] - plane[0, 0]

    def sum_phasors(line):
        x, y = (np.transpose(line) + 0.5) * size / 512 - 0.5
        points = plane[0, 0] + x * x_step + (size - 1 - y) * y_step
        steps = np.diff(points)
        return -np.abs(steps) @ np.sign(steps / (points[1:] + points[:-1])).conj() ** 2

    volunteers = _read_annotations(directory, row)["volunteers"]
    sums = [sum(map(sum_phasors, person["arms"])) for person in volunteers if person["arms"]]
    sign = {"Z": 1, "S": -1, "": np.nan}[arms.winding]
    return sign * np.median(np.angle(sums, deg=True)) / 2 if len(sums) >= MIN_DRAWINGS else np.nan


def _fit_spirals(arms, parameters):
    """Yield each arm's slope, length and residuals, for (shear_1, shear_2, x, y) ``parameters``."""
    shear, center = complex(*parameters[:2]), parameters[2:]
    for arm in arms:
        points = (np.asarray(arm) - center) @ (1, 1j)
        points = points + shear * points.conj()
        azimuth, log_radius = np.unwrap(np.angle(points)), np.log(np.abs(points))
        coefficients = np.polyfit(azimuth, log_radius, 1)
        yield (
            coefficients[0],
            np.abs(np.diff(points)).sum(),
            log_radius - np.polyval(coefficients, azimuth),
        )


def fit_pitch_angle(arms):
    """Return the length-weighted pitch angle in degrees.

    The arms are exact logarithmic spirals in a plane whose inclination the files omit, so the
    deprojection is fitted by minimizing their residuals.
    """
    if not arms:
        return np.nan

    def compute_residuals(parameters):
        return np.concatenate([residuals for *_, residuals in _fit_spirals(arms, parameters)])

    bounds = ([-0.5, -0.5, 240, 240], [0.5, 0.5, 272, 272])
    initial, scale = [0, 0, 256, 256], [1, 1, 100, 100]
    fit = optimize.least_squares(compute_residuals, initial, bounds=bounds, x_scale=scale)
    slope, length, _ = zip(*_fit_spirals(arms, fit.x), strict=True)
    return np.average(np.degrees(np.arctan(np.abs(slope))), weights=length)


def measure_bar_length(corners):
    """Return the long side of a bar's rectangle, in pixels of the 512-pixel image."""
    return np.hypot(*np.diff(corners, axis=0).T).max() if corners else np.nan
