"""A radial profile of a Moffat point source on an exponential disk, and its least-squares fit.

The five parameters are the point source's height, FWHM and inverse Moffat index, and the disk's
height and inverse scale length.
"""

import cython
import numpy as np
from cython.cimports.libc.math import M_LN2, exp, expm1, log
from cython.cimports.zb3d.kernels.elimination import diagonalize_system

__all__ = ["evaluate_components", "fit_components"]

_PARAMETER_COUNT = cython.declare(cython.Py_ssize_t, 5)
#: The Levenberg-Marquardt damping: its initial value, its factor per step, and its max.
_INITIAL_DAMPING = cython.declare(cython.double, 0.1)
_DAMPING_FACTOR = cython.declare(cython.double, 4)
_MAX_DAMPING = cython.declare(cython.double, 1e8)
#: The fit ends at a relative decrease of the cost under this tolerance, or after this many steps.
_TOLERANCE = cython.declare(cython.double, 1e-6)
_MAX_ITERATIONS = cython.declare(cython.int, 200)


def evaluate_components(
    parameters: cython.const[cython.double][::1], radii: cython.const[cython.double][::1]
) -> np.ndarray:
    """Return two rows: the point source and the disk at ``radii``."""
    if parameters.shape[0] != _PARAMETER_COUNT:
        raise ValueError(f"parameters must have length 5, got {parameters.shape[0]}")
    result = np.empty((2, radii.shape[0]))
    components: cython.double[:, ::1] = result
    gradient: cython.double[::1] = np.empty(_PARAMETER_COUNT)
    for index in range(radii.shape[0]):
        _evaluate_gradient(parameters, radii[index], gradient)
        components[0, index] = parameters[0] * gradient[0]
        components[1, index] = parameters[3] * gradient[3]
    return result


@cython.cfunc
@cython.inline
def _evaluate_gradient(
    parameters: cython.const[cython.double][::1],
    radius: cython.double,
    gradient: cython.double[::1],
) -> cython.void:
    """Write the profile's derivatives. Those by the heights are the components at unit height."""
    fwhm: cython.double = parameters[1]
    inverse_beta: cython.double = parameters[2]
    squared_radius, core_factor = (2 * radius / fwhm) ** 2, expm1(M_LN2 * inverse_beta)
    base = 1 + core_factor * squared_radius
    log_profile = -log(base) / inverse_beta
    gradient[0], gradient[3] = exp(log_profile), exp(-radius * parameters[4])
    factor: cython.double = parameters[0] * gradient[0] / inverse_beta
    gradient[1] = factor * 2 * (base - 1) / (base * fwhm)
    gradient[2] = -factor * (log_profile + M_LN2 * (core_factor + 1) * squared_radius / base)
    gradient[4] = -radius * parameters[3] * gradient[3]


def fit_components(data: np.ndarray, initial: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the parameters of least squares within ``bounds``, a row of min and a row of max.

    The rows of ``data`` are the radii, the values and their errors.
    """
    if len(data) != 3 or initial.shape != (5,) or bounds.shape != (2, 5):
        shapes = data.shape, initial.shape, bounds.shape
        raise ValueError(f"shapes must be (3, n), (5,) and (2, 5), got {shapes}")
    profile: cython.double[:, ::1] = np.array(data, float, order="C")
    limits: cython.double[:, ::1] = np.array(bounds, float, order="C")
    parameters: cython.double[::1] = np.array(initial, float)
    trial: cython.double[::1] = np.empty(_PARAMETER_COUNT)
    gradient: cython.double[::1] = np.empty(_PARAMETER_COUNT)
    systems: cython.double[:, :, ::1] = np.empty((2, _PARAMETER_COUNT, _PARAMETER_COUNT + 1))
    system, work = systems[0], systems[1]
    cost, damping = _build_system(profile, parameters, gradient, system), _INITIAL_DAMPING
    for _ in range(_MAX_ITERATIONS):
        work[:, :] = system
        _solve_bounded_step(work, damping, parameters, limits, trial)
        trial_cost = _build_system(profile, trial, gradient, work)
        if trial_cost < cost:
            parameters, trial, system, work = trial, parameters, work, system
            if cost - trial_cost < _TOLERANCE * cost:
                break
            cost, damping = trial_cost, damping / _DAMPING_FACTOR
        elif (damping := damping * _DAMPING_FACTOR) > _MAX_DAMPING:
            break
    return np.array(parameters)


@cython.cfunc
def _build_system(
    profile: cython.double[:, ::1],
    parameters: cython.double[::1],
    gradient: cython.double[::1],
    system: cython.double[:, ::1],
) -> cython.double:
    """Write the normal equations, with the right side as the last column, and return the cost."""
    system[:, :] = 0
    cost: cython.double = 0
    for index in range(profile.shape[1]):
        _evaluate_gradient(parameters, profile[0, index], gradient)
        residual = profile[1, index] - parameters[0] * gradient[0] - parameters[3] * gradient[3]
        weight: cython.double = 1 / (profile[2, index] * profile[2, index])
        cost += weight * residual * residual
        for row in range(_PARAMETER_COUNT):
            system[row, _PARAMETER_COUNT] += weight * gradient[row] * residual
            for column in range(_PARAMETER_COUNT):
                system[row, column] += weight * gradient[row] * gradient[column]
    return cost


@cython.cfunc
def _solve_bounded_step(
    system: cython.double[:, ::1],
    damping: cython.double,
    parameters: cython.double[::1],
    limits: cython.double[:, ::1],
    trial: cython.double[::1],
) -> cython.void:
    """Write the parameters after a damped step, by Gauss-Jordan elimination of ``system``."""
    count = _PARAMETER_COUNT
    for row in range(count):
        is_descending: cython.bint = system[row, count] < 0
        is_at_bound: cython.bint = parameters[row] == limits[0 if is_descending else 1, row]
        if is_at_bound or not system[row, row] > 0:  # This parameter is held fixed.
            system[row, :] = 0
            system[row, row] = 1
        system[row, row] *= 1 + damping
    diagonalize_system(system, count)
    for row in range(count):
        value: cython.double = parameters[row] + system[row, count] / system[row, row]
        trial[row] = min(max(value, limits[0, row]), limits[1, row])
