"""The spectra of regions."""

from collections.abc import Sequence

import numpy as np
from astropy import constants
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.statistics.averaging import compute_sum_scale
from zb3d.analysis.statistics.covariance import NoiseModel
from zb3d.analysis.statistics.estimators import Statistic, divide_or_nan
from zb3d.analysis.statistics.pixels import (
    Annuli,
    PixelSelection,
    Range,
    build_provenance,
    convert_to_skymap,
)
from zb3d.analysis.statistics.tables import build_long_table
from zb3d.flags import Flag
from zb3d.formats.fits.units import UnitLike
from zb3d.kernels.convolution import convert_to_floating
from zb3d.kernels.pixel_runs import shift_spectra
from zb3d.maps.cube import Cube
from zb3d.maps.disk import Disk
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.masks import Masks

__all__ = ["region_spectra"]

#: The regions that are measured by default.
SPECTRUM_REGIONS = ("arm", "bar", "interarm", "center", "ring")
#: A cube is processed in chunks of about this many values, which bounds the memory.
_CHUNK_SIZE = 2**19
#: A position within this many channels of a channel's center is not interpolated.
_CHANNEL_TOLERANCE = 1e-6


def region_spectra(
    cube: Cube,
    masks: Masks,
    disk: Disk | None = None,
    *,
    statistic: str = "mean",
    velocity: MapLike | None = None,
    radius_range: Range | None = None,
    radius_unit: UnitLike | None = None,
    regions: Sequence[str] | None = None,
    membership: str = "exclusive",
) -> QTable:
    """Average or add the spectra of the arms, the bar, the interarm disk, the center and rings.

    Parameters
    ----------
    cube : `zb3d.Cube`
        The data; a path or Marvin's ``Cube`` is also accepted.
    masks, disk : `zb3d.Masks` and, optionally, `zb3d.Disk`
        As for `zb3d.radial_profile`. Without a disk, all of the cube is used.
    statistic : {"mean", "sum"}, optional
        The sum is the mean times the number of spaxels, so that a value masked at one
        wavelength causes no spurious absorption. A surface brightness, such as Jy/beam, is
        integrated over the area, as in `zb3d.region_statistics`.
    velocity : `zb3d.SkyMap`, optional
        Line-of-sight velocities on the cube's grid. Each spectrum is shifted to zero velocity,
        preserving its line fluxes; spaxels without a velocity are excluded. Interpolation
        correlates adjacent wavelengths, and the errors are not reduced for it.
    radius_range, radius_unit, regions, membership : optional
        As for `zb3d.radial_profile`.

    Returns
    -------
    table : `~astropy.table.QTable`
        For each ``wavelength`` and ``region``: ``value``; ``error``, allowing for bins and
        spatial correlation, or NaN if the cube has no uncertainty; ``n_pixels``; and
        ``fraction_kept``.

    Examples
    --------
    >>> import astropy.units as u
    >>> import zb3d
    >>> cube = zb3d.Cube([[[1.0, 3.0, 5.0]], [[2.0, 4.0, 6.0]]], [5000, 6000] * u.AA)
    >>> table = zb3d.region_spectra(cube, zb3d.Masks([[True, True, False]]), regions=["arm"])
    >>> print(table["value"])
    [2. 3.]
    """
    if statistic not in (Statistic.MEAN, Statistic.SUM):
        raise ValueError(f"statistic must be 'mean' or 'sum', got {statistic!r}")
    cube = Cube.read(cube)
    scale, unit = _compute_cube_sum_scale(cube) if statistic == Statistic.SUM else (1.0, cube.unit)
    annuli = Annuli(disk or Disk.face_on(cube.grid), cube.grid, 1, radius_range, radius_unit)
    selection = PixelSelection(cube.grid, masks, annuli.disk, annuli.limits)
    regions = selection.list_regions(regions, SPECTRUM_REGIONS)
    valid = selection.find_valid_pixels() & selection.select_values(
        np.isfinite(np.fmax.reduce(cube.data))
    )
    doppler_factor = velocity_name = None
    if velocity is not None:
        _validate_velocity(velocity := convert_to_skymap(velocity), cube)
        valid &= selection.find_valid_pixels(velocity)
        doppler_factor = 1 + selection.select_values(velocity.data) / constants.c.to_value(
            velocity.unit
        )
        velocity_name = velocity.meta.get("name", "velocity")
    spaxels = _SpaxelSpectra(cube, selection, doppler_factor)
    value, error, pixel_count, fraction_kept = np.empty((4, len(regions), len(cube.data)))
    for row, region in enumerate(regions):
        members = selection.compute_membership(region, membership, cube.psf)
        value[row], error[row], pixel_count[row] = spaxels.combine_spectra(
            members * valid, statistic
        )
        fraction_kept[row] = pixel_count[row] / (np.count_nonzero(members) or 1)
    flags = [flag for flag in selection.build_flags(valid, cube) if disk or flag != Flag.OFF_IMAGE]
    settings = {"statistic": statistic, "membership": membership}
    settings["errors"] = spaxels.noise.format_description()
    meta = build_provenance(cube, masks, disk, **settings, shifted_by=velocity_name, flags=flags)
    columns = {"value": value * scale * unit, "error": error * scale * unit}
    columns |= {"n_pixels": pixel_count.astype(int), "fraction_kept": fraction_kept}
    return build_long_table({"wavelength": cube.wavelength}, regions, columns, meta)


def _compute_cube_sum_scale(cube: Cube) -> tuple[float, u.UnitBase]:
    """Return the factor that converts a sum of spaxels to a total, and the total's unit."""
    plane = SkyMap(np.ones(cube.shape[1:]), cube.grid, unit=cube.unit, psf=cube.psf, meta=cube.meta)
    return compute_sum_scale(plane)


def _validate_velocity(velocity: SkyMap, cube: Cube) -> None:
    if not velocity.grid.is_equivalent(cube.grid):
        raise ValueError(f"velocity must be on the cube's grid {cube.grid}, got {velocity.grid}")
    if not velocity.unit.is_equivalent(u.km / u.s):
        raise ValueError(f"velocity must have a unit of speed, got '{velocity.unit}'")
    if not cube.wavelength.unit.is_equivalent(u.m) or not (np.diff(cube.wavelength) > 0).all():
        raise ValueError(f"velocity requires increasing wavelengths, got {cube.wavelength}")


class _SpaxelSpectra:
    """The spectra of the selected spaxels, shifted to their rest frames by any Doppler factors."""

    def __init__(
        self, cube: Cube, selection: PixelSelection, doppler_factor: np.ndarray | None
    ) -> None:
        self._cube, self._pixels, self._doppler_factor = (
            cube,
            selection.geometry.pixels,
            doppler_factor,
        )
        self.noise = NoiseModel(cube, selection.geometry)

    def combine_spectra(self, weights: np.ndarray, statistic: str) -> np.ndarray:
        """Return the value, the error and the number of spaxels at each wavelength."""
        indices, channel_count = np.flatnonzero(weights), len(self._cube.data)
        weights = weights[indices].astype(np.float32)
        value, error, pixel_count = result = np.repeat([[np.nan], [np.nan], [0]], channel_count, 1)
        if not indices.size:
            return result
        total_weight = weights.sum() if statistic == Statistic.SUM else 1
        step = max(_CHUNK_SIZE // self._cube.data[0].size, 1)
        for start in range(0, channel_count, step):
            channels = slice(start, start + step)
            data, sigma = self._read_channels(channels, indices)
            is_missing = np.isnan(data)
            data[is_missing] = 0
            scale = divide_or_nan(total_weight, ~is_missing @ weights)
            value[channels] = data @ weights * scale
            pixel_count[channels] = indices.size - np.count_nonzero(is_missing, axis=1)
            if sigma is not None:
                sigma[is_missing] = 0
                error[channels] = (
                    np.sqrt(self.noise.compute_variance(sigma * weights, indices)) * scale
                )
        return result

    def _read_channels(
        self, channels: slice, indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return values and errors with shape (channel, spaxel)."""
        cube, (rows, columns) = self._cube, (axis[indices] for axis in self._pixels)
        arrays = [cube.data] if cube.error is None else [cube.data, cube.error]
        cells = rows * cube.shape[2] + columns
        if self._doppler_factor is None:
            chunks = [array[channels].reshape(-1, array[0].size).take(cells, 1) for array in arrays]
        else:
            factors = self._doppler_factor[indices].astype(float)
            chunks = [self._shift_channels(array, channels, cells, factors) for array in arrays]
        return chunks[0], None if cube.error is None else chunks[1]

    def _shift_channels(
        self, array: np.ndarray, channels: slice, cells: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """Return ``channels`` in the rest frames of the spaxels at the flat indices ``cells``."""
        wavelength = np.ascontiguousarray(self._cube.wavelength.value, float)
        targets = wavelength[channels]
        observed = np.outer(targets[[0, -1]], [factors.min(), factors.max()])
        first, last = wavelength.searchsorted([observed.min(), observed.max()]).tolist()
        source = slice(max(first - 1, 0), last + 1)
        planes = convert_to_floating(array[source].reshape(-1, array[0].size))
        return shift_spectra(
            planes, wavelength[source], cells, factors, targets, _CHANNEL_TOLERANCE
        )
