"""The size and shape of rings, from ellipses fitted to the ridges of a ring map."""

import cmath
import math
import statistics
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.morphology.disk_plane import (
    PlaneProjection,
    compute_pixel_radii,
    list_variant_transforms,
)
from zb3d.analysis.statistics.pixels import build_provenance, require_segmentation_map
from zb3d.analysis.statistics.results import ResultTable
from zb3d.flags import Flag
from zb3d.geometry.polar import build_unit_circle
from zb3d.kernels.convolution import smooth_gaussian
from zb3d.kernels.ring_fitting import (
    accumulate_votes,
    compute_residuals,
    find_ray_peaks,
    fit_ellipse,
)
from zb3d.maps.disk import Disk
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.threshold import MIN_PEAK, RING_RULE, has_feature

__all__ = ["RING_KINDS", "describe_rings", "measure_rings"]

RING_KINDS = ("inner", "outer")
#: The number of rays. As a multiple of 4, a flip or a quarter turn maps them onto each other.
_RAY_COUNT = 120
#: The number of samples along a ray, and the standard deviation of their smoothing in samples.
_SAMPLE_COUNT, _SMOOTHING = 256, 1.5
#: The samples as (ray, sample), in units of a ray's length.
_RAY_POINTS = build_unit_circle(_RAY_COUNT)[:, None] * np.arange(_SAMPLE_COUNT) / _SAMPLE_COUNT
#: The rays extend to this multiple of the largest radius at which there is a ridge.
_RAY_MARGIN = 1.3
#: Empirical; a ridge's minimum height and prominence, as fractions of the map's peak.
_MIN_HEIGHT, _MIN_PROMINENCE = 0.25, 0.15
#: The range and the step of the search for each component of the deprojected elongation.
_MAX_ELONGATION, _ELONGATION_STEP = 0.8, 0.08
_ELONGATION_AXIS = np.arange(-_MAX_ELONGATION, _MAX_ELONGATION + 1e-9, _ELONGATION_STEP)
_ELONGATIONS = (_ELONGATION_AXIS + 1j * _ELONGATION_AXIS[:, None]).ravel()
#: Each of those ellipses' a b through a point z, as coefficients of |z|^2, Re z^2 and Im z^2.
_SKEWS = -np.sinh(np.abs(_ELONGATIONS)) * np.sign(_ELONGATIONS)
_QUADRATIC_FORMS = np.array([np.cosh(np.abs(_ELONGATIONS)), _SKEWS.real, _SKEWS.imag], np.float32).T
#: Empirical; the scatter of a ridge about its ellipse, and the largest deviation, in ln(radius).
_RIDGE_SCATTER, _MAX_DEVIATION = 0.06, 0.2
#: Prior standard deviations of each component of the deprojected elongation, and of the center in
#: ring radii. They decide the shape of a short arc, and have no effect on a closed ring.
_ELONGATION_PRIOR, _OFFSET_PRIOR = 0.25, 0.04
#: The inverse variance of each parameter of `zb3d.kernels.ring_fitting`. The size has no prior.
_PRIOR_WEIGHTS = np.array([math.inf, *[_ELONGATION_PRIOR] * 2, *[_OFFSET_PRIOR] * 2]) ** -2
#: Empirical; a ridge's position is uncertain by at least this fraction of its width.
_MIN_POSITION_ERROR = 0.1
#: Empirical; a ridge's deviations are independent at this separation in azimuth, in degrees.
_CORRELATION_ANGLE = 30
#: Empirical; any ring but the strongest must cover this fraction of its circumference.
_MIN_COVERAGE = 0.4
#: An outer ring's minimum radius in R90, alone and around another ring. Inner rings lie near
#: 0.4 R90, and outer rings near R90.
_MIN_OUTER_RADIUS, _MIN_ENCLOSING_OUTER_RADIUS = 0.7, 0.5
_LENGTH_COLUMNS = ("radius", "width", "deprojected_radius")
_SHAPE_COLUMNS = (
    "radius",
    "axis_ratio",
    "position_angle",
    "deprojected_radius",
    "deprojected_axis_ratio",
)
_COLUMNS = (_SHAPE_COLUMNS[0], "width", *_SHAPE_COLUMNS[1:])


class _Ridge(NamedTuple):
    """The maxima of a ring map along rays from the center."""

    #: In the disk plane, as major + i minor.
    points: np.ndarray
    heights: np.ndarray
    #: The radial FWHM.
    widths: np.ndarray
    ray_indices: np.ndarray

    def select_points(self, is_selected: np.ndarray) -> _Ridge:
        return _Ridge(*(values[is_selected] for values in self))

    @property
    def coverage(self) -> float:
        """The fraction of the rays that have a point."""
        return len(set(self.ray_indices.tolist())) / _RAY_COUNT

    @property
    def independent_count(self) -> float:
        """The number of points whose deviations are independent."""
        return max(self.coverage * 360 / _CORRELATION_ANGLE, 1)


def measure_rings(
    segmentation: SegmentationMap, disk: Disk, *, min_peak: float = MIN_PEAK
) -> QTable:
    """Measure the radius, width and shape of each ring in a ring map.

    The map's ridge is traced along rays from the disk's center. Ellipses are fitted to it one at a
    time with a robust loss, so a ring may be faint or masked along half of its circumference.

    Parameters
    ----------
    segmentation : `zb3d.SegmentationMap`
        Its ``ring`` map is measured, without its exclusions.
    disk : `zb3d.Disk`
        Sets the center and the deprojection, and by its size the ``kind`` of a ring.
    min_peak : float, optional
        A ring map with a lower peak has no ring.

    Returns
    -------
    rings : `~astropy.table.QTable`
        A row for each ring, from the inside out; none if there is no ring or no ring map.
        ``radius`` (the semi-major axis), ``axis_ratio`` and ``position_angle`` (east of north) are
        on the sky. ``deprojected_radius``, ``deprojected_axis_ratio`` and ``width`` (the map's
        radial FWHM) are in the disk plane. Each has an ``_error``. ``coverage`` is the fraction of
        the circumference that was traced, and ``peak`` the ridge's highest probability.

        ``kind`` is "outer" for the outermost ring if its deprojected radius exceeds 0.7 R90, or
        0.5 R90 if it encloses another ring, and else "inner". For a single ring in a disk without
        radii it is "unknown".

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=1, scale_length=4, ring_radius=5, outer_ring_radius=13)
    >>> rings = zb3d.measure_rings(galaxy.segmentation, galaxy.disk)
    >>> rings["kind"].tolist(), rings["radius"].value.round().tolist()
    (['inner', 'outer'], [5.0, 13.0])
    """
    require_segmentation_map(segmentation)
    if not isinstance(disk, Disk):
        raise TypeError(f"disk must be a zb3d.Disk, got {type(disk).__name__}")
    rows, flags = describe_rings(segmentation, disk, min_peak)
    columns: dict[str, Any] = {"ring": np.arange(1, len(rows) + 1)}
    columns["kind"] = np.array([row["kind"] for row in rows], str)
    units = dict.fromkeys(_LENGTH_COLUMNS, disk.unit) | {"position_angle": u.deg}
    for name in _COLUMNS:
        for key in (name, f"{name}_error"):
            columns[key] = [row[key] for row in rows] * units.get(name, u.one)
    columns |= {key: np.array([row[key] for row in rows]) for key in ("coverage", "peak")}
    meta = build_provenance(None, segmentation, disk, min_peak=float(min_peak), flags=flags)
    return ResultTable(columns, meta=meta)


def describe_rings(
    segmentation: SegmentationMap, disk: Disk, min_peak: float
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the rows of `measure_rings`, as numbers in `Disk.unit` and degrees, and its flags."""
    plane, flags = segmentation.usable("ring"), [f"disk_{flag}" for flag in disk.flags]
    peak = float(np.fmax.reduce(plane, axis=None, initial=0))
    if not has_feature(peak, min_peak):
        return [], [*flags, Flag.NO_RING]
    ridge = _trace_ridge(plane, peak, segmentation, disk)
    rows = [_describe_ring(*fit, disk) for fit in _fit_rings(ridge, peak)]
    rows.sort(key=lambda row: row["deprojected_radius"])
    kinds = _classify_rings([row["deprojected_radius"] for row in rows], disk)
    rows = [row | {"kind": kind} for row, kind in zip(rows, kinds, strict=True)]
    return rows, flags if rows else [*flags, Flag.UNMEASURABLE]


def _trace_ridge(
    plane: np.ndarray, peak: float, segmentation: SegmentationMap, disk: Disk
) -> _Ridge:
    """Return the midpoint of each maximum along each ray."""
    grid = segmentation.grid
    extent = compute_pixel_radii(plane >= _MIN_HEIGHT * peak, grid, disk).max()
    length = _RAY_MARGIN * (extent + (grid.scale if disk.on_sky else 1))
    rays = PlaneProjection(grid, disk, length).sample_image(plane, _RAY_POINTS, length)
    rays = smooth_gaussian(rays.astype(np.float32), (0, _SMOOTHING), mode="nearest")
    peaks = find_ray_peaks(rays[:, 1:], _MIN_HEIGHT * peak, _MIN_PROMINENCE * peak)
    # Maxima of equal height on one ridge have the same midpoint.
    _, distinct = np.unique(peaks[0] * _SAMPLE_COUNT + peaks[1], return_index=True)
    ray_indices, midpoints, heights, widths = peaks[:, distinct]
    ray_indices, step = ray_indices.astype(np.intp), length / _SAMPLE_COUNT
    points = build_unit_circle(_RAY_COUNT)[ray_indices] * step * (midpoints + 1)
    return _Ridge(points, heights, step * widths, ray_indices)


def _search_ellipses(ridge: _Ridge) -> np.ndarray:
    """Return the parameters of the centered ellipse with the most support: a Hough transform."""
    squares, bin_width = ridge.points**2, _RIDGE_SCATTER / 3
    terms = np.array([np.abs(squares), squares.real, squares.imag], np.float32)
    positions = np.log(_QUADRATIC_FORMS @ terms) * (0.5 / bin_width)
    # An empty bin at each end makes the filter's boundary zero.
    origin = positions.min() - 1
    positions -= origin
    votes = accumulate_votes(positions, ridge.heights, round(positions.max()) + 2)
    votes = smooth_gaussian(votes, (_RIDGE_SCATTER / bin_width, 0), mode="nearest")
    # Among equally good ellipses, prefer the roundest. This rejects one that joins two rings.
    scores = votes.max(axis=0) / np.sqrt(1 + np.abs(_ELONGATIONS / _MAX_ELONGATION) ** 2)
    best = scores.argmax()
    log_size = (origin + votes[:, best].argmax()) * bin_width
    return np.array([log_size, _ELONGATIONS[best].real, _ELONGATIONS[best].imag, 0, 0])


def _refine_ellipse(ridge: _Ridge, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters that minimize a Cauchy loss with priors, and their covariance."""
    weights, count = ridge.heights / ridge.heights.sum(), ridge.independent_count
    relative_width = statistics.median((ridge.widths / np.abs(ridge.points)).tolist())
    for _ in range(2):  # The first fit measures the scatter.
        variance = weights @ compute_residuals(parameters, ridge.points) ** 2
        variance += (_MIN_POSITION_ERROR * relative_width) ** 2
        parameters, precision = fit_ellipse(
            ridge.points, weights * count / variance, parameters, _PRIOR_WEIGHTS, 2 * _RIDGE_SCATTER
        )
    return parameters, np.linalg.inv(precision)


def _fit_rings(ridge: _Ridge, peak: float) -> list[tuple[_Ridge, np.ndarray, np.ndarray]]:
    """Return each ring's points, parameters and covariance, from the strongest to the weakest."""
    fits: list[tuple[_Ridge, np.ndarray, np.ndarray]] = []
    while ridge.points.size and (not fits or ridge.coverage >= _MIN_COVERAGE):
        parameters = _search_ellipses(ridge)
        is_member = np.abs(compute_residuals(parameters, ridge.points)) < _MAX_DEVIATION
        for _ in range(2):  # The first fit finds the points of an off-center ring.
            parameters, covariance = _refine_ellipse(ridge.select_points(is_member), parameters)
            is_member |= np.abs(compute_residuals(parameters, ridge.points)) < _MAX_DEVIATION
        members, ridge = ridge.select_points(is_member), ridge.select_points(~is_member)
        is_in_mask = members.heights.max() >= RING_RULE[1] * peak
        if not fits or (is_in_mask and members.coverage >= _MIN_COVERAGE):
            fits.append((members, parameters, covariance))
    return fits


def _compute_axes(first: complex, second: complex) -> tuple[float, float, float]:
    """Return the semi-major axis, axis ratio and angle of an ellipse, from two conjugate radii."""
    forward, backward = (first - 1j * second) / 2, (first + 1j * second) / 2
    major, minor = abs(forward) + abs(backward), abs(abs(forward) - abs(backward))
    return major, minor / major, cmath.phase(forward * backward) / 2


def _compute_shape(parameters: np.ndarray, to_sky: np.ndarray, to_plane: np.ndarray) -> list[float]:
    """Return `_SHAPE_COLUMNS` of an ellipse, given 2 x 2 matrices to the sky and the disk plane."""
    log_size, real, imaginary = parameters[:3].tolist()
    modulus, phase = cmath.polar(complex(real, imaginary))
    major = cmath.rect(math.exp(log_size + modulus / 2), phase / 2)
    axes = major, 1j * major * math.exp(-modulus)
    (radius, axis_ratio, radians), (plane_radius, plane_axis_ratio, _) = (
        _compute_axes(*(complex(xx, yx) * z.real + complex(xy, yy) * z.imag for z in axes))
        for (xx, xy), (yx, yy) in (to_sky.tolist(), to_plane.tolist())
    )
    return [radius, axis_ratio, math.degrees(radians) % 180, plane_radius, plane_axis_ratio]


def _describe_ring(
    ridge: _Ridge, parameters: np.ndarray, covariance: np.ndarray, disk: Disk
) -> dict[str, Any]:
    """Return a ring's row. The errors are those of the fit and of the disk's shape."""
    # With north as the first axis, the angle runs from north through east.
    to_sky, identity = np.linalg.inv(disk._deprojection)[::-1], np.eye(2)
    shape, transforms = _compute_shape(parameters, to_sky, identity), list_variant_transforms(disk)
    steps = np.linalg.cholesky(covariance[:3, :3]).T
    # Opposite steps have different effects on a round ring, so each counts for half.
    perturbed = [_compute_shape(parameters[:3] + d, to_sky, identity) for d in (*steps, *-steps)]
    weights = [0.5] * len(perturbed) + [1.0] * len(transforms)
    perturbed += [_compute_shape(parameters, to_sky, transform) for transform in transforms]
    shifts = np.array(perturbed) - shape
    shifts[:, 2] = (shifts[:, 2] + 90) % 180 - 90
    row = dict(zip(_SHAPE_COLUMNS, shape, strict=True))
    errors = np.sqrt(weights @ shifts**2)
    row |= {f"{name}_error": error for name, error in zip(_SHAPE_COLUMNS, errors, strict=True)}
    row["width"] = width = ridge.widths @ ridge.heights / ridge.heights.sum()
    scatter = math.hypot(ridge.widths.std(), _MIN_POSITION_ERROR * width)
    row["width_error"] = scatter / math.sqrt(ridge.independent_count)
    return row | {"coverage": ridge.coverage, "peak": ridge.heights.max()}


def _classify_rings(radii: list[float], disk: Disk) -> list[str]:
    """Return the kinds of rings with these increasing deprojected radii."""
    if not radii:
        return []
    inner, outer = RING_KINDS
    if math.isinf(disk.edge):
        last_kind = outer if len(radii) > 1 else "unknown"
    else:
        min_radius = _MIN_ENCLOSING_OUTER_RADIUS if len(radii) > 1 else _MIN_OUTER_RADIUS
        last_kind = outer if radii[-1] > min_radius * disk.edge else inner
    return [inner] * (len(radii) - 1) + [last_kind]
