"""The length of a bar, from a model of its surface brightness."""

import cmath
import math
from functools import cache

import numpy as np
from astropy.stats import gaussian_sigma_to_fwhm

from zb3d.analysis.morphology.disk_image import DiskImage
from zb3d.analysis.morphology.disk_plane import PlaneProjection
from zb3d.kernels.bar_templates import filter_templates, interpolate_profiles
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.segmentation.probability_map import SegmentationMap

__all__ = ["fit_bar"]

#: The fitted annulus, in units of the initial bar radius, and the grid cells per unit.
_MIN_RADIUS, _MAX_RADIUS, _CELLS_PER_RADIUS = 0.15, 1.9, 11
_AXIS = np.arange(-21, 22) / _CELLS_PER_RADIUS
_GRID = _AXIS + 1j * _AXIS[:, None]
#: The flat indices and the points of the fitted cells, in order of increasing radius.
_CELLS = np.flatnonzero((np.abs(_GRID) > _MIN_RADIUS) & (np.abs(_GRID) < _MAX_RADIUS))
_CELLS = _CELLS[np.abs(_GRID).take(_CELLS).argsort(stable=True)]
_POINTS = _GRID.take(_CELLS)
#: Templates are point-symmetric, so they are computed on these rows alone.
_HALF_GRID = _GRID[: len(_GRID) // 2 + 1]
#: The radii of the nodes of the piecewise linear radial profile.
_NODES = np.linspace(_MIN_RADIUS, _MAX_RADIUS, 14)
#: Each node's weight in each fitted cell.
_NODE_WEIGHTS = (1 - np.abs(np.abs(_POINTS) - _NODES[:, None]) / (_NODES[1] - _NODES[0])).clip(0)
#: Trial bars: radii in the same unit, axis ratios, and exponential slopes per bar radius.
_RADII, _AXIS_RATIOS, _SLOPES = np.geomspace(0.55, 1.7, 15), np.array([0.2, 0.3, 0.42]), (0.4, 1.0)
#: The exponent of the bars' generalized ellipses, which are boxy above 2.
_BOXINESS = 2.5
#: The number of rows of the table of profiles, and its step in radius ** (_BOXINESS / 4). The table
#: reaches the grid's corners, and its interpolation error is under 1e-4.
_TABLE_LENGTH, _TABLE_STEP = 2048, 0.0025
#: Empirical; the number of independent residuals, and the valid cells that a fit requires.
_DEGREES_OF_FREEDOM, _MIN_CELL_COUNT = 25, 500
#: A combination of normalized terms with a lower squared norm is a rounding error.
_RANK_TOLERANCE = 1e-12


@cache
def _tabulate_profiles() -> np.ndarray:
    """Return the bars' flux against their generalized radius, as (row, slope and trial radius)."""
    radius = (_TABLE_STEP * np.arange(_TABLE_LENGTH)[:, None]) ** (4 / _BOXINESS) / _RADII
    profiles = [np.exp(-slope * radius) / (1 + radius**10) for slope in _SLOPES]
    return np.hstack(profiles, dtype=np.float32)


def _build_templates(azimuth: float, sigmas: tuple[float, float]) -> np.ndarray:
    """Return PSF-convolved boxy bars, as (cell of `_HALF_GRID`, template); radii vary fastest."""
    rotated = _HALF_GRID * cmath.rect(1, -azimuth)
    along, across = np.abs(rotated.real) ** _BOXINESS, np.abs(rotated.imag) ** _BOXINESS
    powers = along[..., None] + across[..., None] * _AXIS_RATIOS**-_BOXINESS
    bars = interpolate_profiles(_tabulate_profiles(), np.sqrt(np.sqrt(powers)) / _TABLE_STEP)
    filters = (smooth_gaussian(np.eye(len(_GRID)), (sigma, 0)) for sigma in sigmas)
    bars = filter_templates(bars.reshape(*_HALF_GRID.shape, -1), *filters)
    return bars.reshape(_HALF_GRID.size, -1)


def _fold_cells(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Add the (cell, term) ``values`` of opposite ``cells``, on the cells of `_HALF_GRID`."""
    grid = np.zeros((_GRID.size, values.shape[1]), np.float32)
    grid[cells] = values
    count = _GRID.size // 2
    grid[:count] += grid[:count:-1]
    grid[count:] = 0
    return grid[: _HALF_GRID.size]


def _estimate_profile(flux: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the running median of ``flux`` at ``radii``, which must increase."""
    spacing, nodes, medians = _NODES[1] - _NODES[0], [], []
    starts, stops = radii.searchsorted([_NODES - spacing, _NODES + spacing]).tolist()
    for node, start, stop in zip(_NODES, starts, stops, strict=True):
        if stop > start:
            nodes.append(node)
            medians.append(np.sort(flux[start:stop])[round((stop - start - 1) / 2)])
    return np.interp(radii, nodes, medians).clip(0.005)


def _build_background_terms(
    is_valid: np.ndarray, profile: np.ndarray, arms: np.ndarray, axis_ratio: float
) -> np.ndarray:
    """Return the terms of the disk, the bulge and the arms, as (term, valid cell)."""
    points = _POINTS[is_valid]
    radii = np.abs(points)
    projected_radii = np.sqrt(points.real**2 + (points.imag * axis_ratio) ** 2)
    terms = [np.exp(-projected_radii / 0.15), np.exp(-projected_radii / 0.35)]
    tapered = profile * radii.clip(0, 1) ** 2
    terms += [arms * tapered, np.sqrt(arms) * tapered, arms * profile * radii**2]
    # An error in the disk's shape causes an m = 2 residual.
    harmonic = points**2 * (profile / radii)
    terms += [harmonic.real, harmonic.imag]
    return np.concatenate([_NODE_WEIGHTS.compress(is_valid, axis=1) * profile, terms])


def _orthonormalize_rows(terms: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span those of ``terms``, which may be zero or dependent."""
    gram = terms @ terms.T
    scales = 1 / np.sqrt(gram.diagonal() + 1e-100)
    eigenvalues, eigenvectors = np.linalg.eigh(gram * scales * scales[:, None])
    is_kept = eigenvalues > _RANK_TOLERANCE
    return (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T * scales @ terms


def fit_bar(
    image: DiskImage, segmentation: SegmentationMap | None, radius: float, azimuth: float
) -> float:
    """Return a bar's radius, from the initial estimate ``radius``; NaN with too little data.

    The model is a free radial profile, a round bulge, the arms of ``segmentation`` and one bar
    template. The result is the likelihood-weighted mean of the templates' radii.
    """
    disk, flux, arms = image.disk, image.sample_flux(_POINTS, radius), np.zeros(len(_POINTS))
    if segmentation is not None:
        projection = PlaneProjection(segmentation.grid, disk, _MAX_RADIUS * radius)
        arms = projection.sample_image(segmentation.spiral, _POINTS, radius)
    is_valid = np.isfinite(flux)
    flux, arms, cells = flux[is_valid], np.fmax(arms[is_valid], 0), _CELLS[is_valid]
    if len(flux) < _MIN_CELL_COUNT or not flux.max() > 0:
        return math.nan
    flux /= flux.max()
    profile = _estimate_profile(flux, np.abs(_POINTS[is_valid]))
    # Arms fit poorly, so they get lower weights.
    weights = profile**-0.6 * (1 - 0.7 * arms / (arms.max() or 1))
    terms = _build_background_terms(is_valid, profile, arms, disk.axis_ratio)
    basis, data = _orthonormalize_rows(terms * weights), flux * weights
    data -= basis @ data @ basis

    sigma = image.psf_fwhm / gaussian_sigma_to_fwhm / radius * _CELLS_PER_RADIUS
    bars = _build_templates(azimuth, (sigma / disk.axis_ratio, sigma))
    folded = _fold_cells((np.vstack([weights, data, basis]) * weights).T, cells)
    projections = (bars.T @ folded[:, 1:]).astype(float)
    # Each bar's squared norm, without the component that the background terms can fit.
    norms = folded[:, 0] @ np.square(bars, out=bars) - (projections[:, 1:] ** 2).sum(axis=1)
    cost = data @ data - projections[:, 0].clip(0) ** 2 / norms + 1e-12
    likelihood = np.exp(-0.5 * _DEGREES_OF_FREEDOM * (cost / cost.min() - 1))
    likelihood = likelihood.reshape(-1, len(_RADII)).sum(axis=0)
    return radius * math.exp(likelihood @ np.log(_RADII) / likelihood.sum())
