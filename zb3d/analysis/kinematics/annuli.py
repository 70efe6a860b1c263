"""The rotation curve and the non-circular motions in each annulus of a fitted disk."""

import numpy as np

from zb3d.analysis.kinematics.field import VelocityField
from zb3d.analysis.kinematics.model import ELONGATION
from zb3d.analysis.kinematics.solver import Solution

__all__ = ["VELOCITY_COLUMNS", "measure_annuli"]

#: The terms of the harmonic expansion after the constant and cos(azimuth), in the design's order.
_HARMONIC_NAMES = ("radial_velocity", "c2", "s2", "c3", "s3")
VELOCITY_COLUMNS = tuple(
    f"{name}{suffix}"
    for name in ("velocity", "projected_velocity", *_HARMONIC_NAMES, "m2_amplitude")
    for suffix in ("", "_error")
)
#: The maximum condition number of an annulus's normal matrix. A full, even annulus has 2.
_MAX_CONDITION_NUMBER = 200
#: An annulus with fewer independent measurements has no rotation velocity.
_MIN_INDEPENDENT_COUNT = 0.5


def measure_annuli(
    field: VelocityField, solution: Solution, sin_inclination: float
) -> dict[str, np.ndarray]:
    """Return `VELOCITY_COLUMNS` in km/s, ``radius`` and ``n_independent``, around each knot."""
    model, covariance = solution.model, solution.covariance
    major, minor, radius = model.deproject_offsets(field.samples.offsets)
    azimuth, index = np.arctan2(minor, major), np.rint(radius / model.knot_spacing)
    radii = model.knots[1:]
    selections = [index == number for number in range(1, radii.size + 1)]
    counts = np.array([field.samples.independence[selected].sum() for selected in selections])
    curve, gradient = model.compute_curve(radii), model.compute_curve_jacobian(radii)
    columns = {"projected_velocity": curve, "velocity": curve / sin_inclination}
    columns["projected_velocity_error"] = _propagate_errors(gradient, covariance)
    # d ln(sin i) / d elongation is cot(i)**2.
    gradient[ELONGATION] -= curve * (sin_inclination**-2 - 1)
    columns["velocity_error"] = _propagate_errors(gradient, covariance) / sin_inclination
    harmonics = [
        _fit_harmonics(azimuth[selected], solution.residuals[selected], solution.weights[selected])
        for selected in selections
    ]
    values, errors = np.transpose(harmonics, (1, 2, 0)) / sin_inclination
    for name, value, error in zip(_HARMONIC_NAMES, values, errors, strict=True):
        columns |= {name: value, f"{name}_error": error}
    columns["m2_amplitude"] = np.hypot(columns["c3"], columns["s3"])
    columns["m2_amplitude_error"] = np.hypot(columns["c3_error"], columns["s3_error"]) / np.sqrt(2)
    has_data = counts >= _MIN_INDEPENDENT_COUNT
    columns = {name: np.where(has_data, columns[name], np.nan) for name in VELOCITY_COLUMNS}
    return columns | {"radius": radii, "n_independent": counts}


def _propagate_errors(gradient: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.einsum("ik,ij,jk->k", gradient, covariance, gradient), 0))


def _fit_harmonics(azimuth: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the values and the errors of the harmonics, or NaN if the coverage is too sparse."""
    waves = [function(order * azimuth) for order in (1, 2, 3) for function in (np.cos, np.sin)]
    design = np.array([np.ones(azimuth.size), *waves])
    information = (design * weights) @ design.T
    eigenvalues = np.linalg.eigvalsh(information)
    if not eigenvalues[-1] < _MAX_CONDITION_NUMBER * eigenvalues[0]:
        return np.full((2, len(_HARMONIC_NAMES)), np.nan)
    covariance = np.linalg.inv(information)
    values = covariance @ (design @ (weights * residuals))
    return np.array([values, np.sqrt(np.diag(covariance))])[:, -len(_HARMONIC_NAMES) :]
