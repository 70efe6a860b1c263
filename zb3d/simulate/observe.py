"""Mock imaging and IFU observations of a simulated galaxy."""

import math
import os
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.stats import gaussian_sigma_to_fwhm
from scipy import fft, ndimage

from zb3d.formats.surveys import legacy, manga
from zb3d.geometry.grid import Grid
from zb3d.geometry.resampling import convolve_gaussian, resample_images
from zb3d.imaging.rgb import compute_field_of_view
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.ifu import IFUMaps
from zb3d.maps.skymap import SkyMap
from zb3d.segmentation.framing import PAPER_ZOOM
from zb3d.segmentation.network_input import MAP_SIZE
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.simulate.brightness import render_clumps, render_field_sources, render_galaxy
from zb3d.simulate.parameters import Truth, sample_parameters
from zb3d.simulate.structure import Pattern, Structure
lazy from zb3d.analysis.statistics.stacking import Seed

__all__ = ["Galaxy", "galaxy"]

#: The background noise in g, r and z of a Legacy Surveys pixel, in nanomaggies.
BACKGROUND_NOISE = np.array([0.0023, 0.004, 0.012], np.float32)[:, None, None]
LINE_UNIT = u.Unit("1e-17 erg / (s cm2)")
_META = {"simulated": True, "source": "simulation"}
#: Independent random streams, so that no product depends on the order of access.
_STREAMS = ("structure", "galaxy", "field", "noise", "ifu")
#: The side of a MaNGA spaxel, in arcsec.
SPAXEL_SCALE = 0.5


def galaxy(rng: Seed = None, **parameters: Any) -> Galaxy:
    """Simulate a disk galaxy.

    Parameters
    ----------
    rng : int or `numpy.random.Generator`, optional
        The same seed gives the same galaxy.
    **parameters
        Any field of `Truth`, as a quantity or in degrees, arcsec and magnitudes. The rest are
        drawn at random.

    Returns
    -------
    galaxy : `Galaxy`
        Its ``cutout``, ``segmentation``, ``ifu`` and ``disk``, and the ``truth`` parameters.

    Examples
    --------
    >>> from zb3d import simulate
    >>> galaxy = simulate.galaxy(rng=3, n_arms=2, pitch_angle=20, bar_length=0)
    >>> galaxy.cutout.bands, galaxy.segmentation.shape, float(galaxy.segmentation.bar.max())
    (('g', 'r', 'z'), (224, 224), 0.0)
    """
    generator = np.random.default_rng(rng)
    seed = int(generator.integers(2**63))
    return Galaxy(sample_parameters(generator, parameters), seed)


class Galaxy:
    """A simulated galaxy, from `galaxy`. Each data product is computed on first access.

    Parameters
    ----------
    truth : `Truth`
        The galaxy's parameters.
    seed : int
        Seeds the random realization, such as the noise and the positions of clumps and stars.
    """

    def __init__(self, truth: Truth, seed: int) -> None:
        #: The input parameters.
        self.truth = truth
        self._seed = seed
        self._structure = Structure(truth, self._make_rng("structure"))
        self._geometry = Disk(
            SkyCoord(truth.ra, truth.dec, unit=u.deg),
            position_angle=truth.position_angle * u.deg,
            axis_ratio=truth.axis_ratio,
        )
        # An exponential disk with a small bulge has about these Petrosian radii.
        self._width = compute_field_of_view(1.3 * truth.scale_length, 3.2 * truth.scale_length)
        self._grid = self._build_grid(truth.pixel_scale, math.ceil(self._width / truth.pixel_scale))

    def _make_rng(self, stream: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, _STREAMS.index(stream)])

    def _build_grid(self, pixel_scale: float, side: int) -> Grid:
        return Grid.north_up(self.truth.ra, self.truth.dec, pixel_scale, (side, side))

    def _deproject_grid(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        major, minor = self._geometry.to_plane(grid)
        return major / self.truth.scale_length, minor / self.truth.scale_length

    @cached_property
    def _pattern(self) -> Pattern:
        return self._structure.render_pattern(*self._deproject_grid(self._grid))

    @cached_property
    def _bands(self) -> np.ndarray:
        major, minor = self._deproject_grid(self._grid)
        return render_galaxy(self.truth, major, minor, self._pattern, self._make_rng("galaxy"))

    def _convolve_psf(self, planes: np.ndarray) -> np.ndarray:
        """Convolve with a Gaussian core plus a wide halo that has a tenth of the flux."""
        if not self.truth.psf:
            return planes
        sigma = self.truth.psf / gaussian_sigma_to_fwhm / self.truth.pixel_scale
        side = planes.shape[-1]
        n = fft.next_fast_len(side + int(8 * sigma), real=True)
        exponent = -2 * (np.pi * sigma) ** 2 * (fft.fftfreq(n)[:, None] ** 2 + fft.rfftfreq(n) ** 2)
        transfer = (0.9 * np.exp(exponent) + 0.1 * np.exp(7 * exponent)).astype(np.float32)
        return fft.irfft2(fft.rfft2(planes, (n, n)) * transfer, (n, n))[..., :side, :side]

    @cached_property
    def disk(self) -> Disk:
        """The true geometry, with the Petrosian radii of the isolated, noise-free galaxy."""
        shape = {name: getattr(self._geometry, name) for name in ("position_angle", "axis_ratio")}
        image = SkyMap(self._convolve_psf(self._bands[1]), self._grid)
        measured = Disk.measure(image, center=self._geometry.center, background=0, **shape)
        return self._geometry.replace(r50=measured.r50, r90=measured.r90)

    @cached_property
    def cutout(self) -> Cutout:
        """The galaxy in grz, over the field that Galaxy Zoo would show."""
        truth = self.truth
        field = render_field_sources(truth, self._grid.shape[0], self._make_rng("field"))
        planes = self._convolve_psf(self._bands + field)
        sigma = truth.noise * BACKGROUND_NOISE * (legacy.NATIVE_SCALE / truth.pixel_scale)
        planes = planes + sigma * self._make_rng("noise").standard_normal(planes.shape, np.float32)
        return Cutout(
            dict(zip("grz", planes, strict=True)),
            self._grid,
            psf=truth.psf * u.arcsec,
            native_scale=legacy.NATIVE_SCALE * u.arcsec,
            meta=_META,
        )

    def true_map(self, target: Grid) -> SegmentationMap:
        """Return the true probability maps, evaluated directly on a grid.

        Parameters
        ----------
        target : ``Grid``
            A grid with a WCS, such as ``galaxy.ifu.grid``.

        Returns
        -------
        seg : `zb3d.SegmentationMap`
            The arm, bar and any ring map from 0 to 1, without PSF convolution or an RGB image.
        """
        pattern = self._structure.render_pattern(*self._deproject_grid(target))
        meta = _META | {"model": "simulated truth", "independent": True}
        ring = pattern.ring_votes if self.truth.ring_map else None
        return SegmentationMap(
            pattern.spiral_votes, pattern.bar_votes, target, ring=ring, meta=meta
        )

    @cached_property
    def segmentation(self) -> SegmentationMap:
        """The true probability maps and the RGB image, framed as in the ZooBot:3D release."""
        grid = self._build_grid(PAPER_ZOOM * self._width / MAP_SIZE, MAP_SIZE)
        maps = self.true_map(grid)
        channels = resample_images(list(np.moveaxis(self.cutout.rgb(), -1, 0)), self._grid, grid)
        image = np.rint(channels).astype(np.uint8)
        return SegmentationMap(**maps.planes, wcs=grid, image=image, meta=maps.meta)

    def _render_ifu_maps(self, grid: Grid, rng: np.random.Generator) -> dict[str, tuple]:
        """Return each map's noise-free values on ``grid``, its nominal error, and its unit."""
        truth = self.truth
        major, minor = self._deproject_grid(self._grid)
        radius = np.hypot(major, minor)
        gas = np.exp(-radius / 1.3) * (1 + (truth.halpha_contrast - 1) * self._pattern.arms)
        gas *= 1 - 0.6 * self._pattern.bar_votes
        gas += 0.002 * truth.clumps * gas.sum() * render_clumps(gas, truth.clumps, rng)
        velocity = 200 * math.sqrt(1 - truth.axis_ratio**2) * major / np.hypot(radius, 0.4)

        def observe_image(image: np.ndarray) -> np.ndarray:
            convolved = convolve_gaussian(image, self._grid, truth.ifu_psf)
            return resample_images([convolved], self._grid, grid)[0]

        halpha = 20 * observe_image(gas)
        lines = {
            "Halpha": halpha,
            "Hbeta": halpha / 3.6,
            "NII6583": 20 * observe_image(gas * 0.45 * np.exp(-radius / 8)),
            "OIII5007": 20 * observe_image(gas * 0.07 * np.exp(np.minimum(radius, 6) / 4)),
        }
        return {name: (flux, 0.1, LINE_UNIT) for name, flux in lines.items()} | {
            "continuum": (3 * observe_image(self._bands[1]), 0.002, LINE_UNIT / u.AA),
            "gas_velocity": (20 * observe_image(gas * velocity) / halpha, 3, u.km / u.s),
        }

    @cached_property
    def ifu(self) -> IFUMaps:
        """Line, continuum and velocity maps in a hexagon, with MaNGA's PSF and noise."""
        truth, rng, maps = self.truth, self._make_rng("ifu"), {}
        radius = 3.6 * truth.scale_length
        grid = self._build_grid(SPAXEL_SCALE, 2 * math.ceil(radius / SPAXEL_SCALE) + 4)
        east, north = np.abs(np.indices(grid.shape)[::-1] - grid.center_pixel[0]) * SPAXEL_SCALE
        outside_hexagon = np.maximum(north, 0.5 * north + 0.866 * east) > 0.866 * radius
        for name, (values, nominal_error, unit) in self._render_ifu_maps(grid, rng).items():
            error, noise = nominal_error * truth.noise, rng.standard_normal(grid.shape)
            noise = ndimage.gaussian_filter(noise, manga.CORRELATION / math.sqrt(2), mode="wrap")
            maps[name] = SkyMap(
                values + error * noise * manga.CORRELATION * math.sqrt(2 * math.pi),
                grid,
                unit=unit,
                mask=outside_hexagon,
                uncertainty=error or None,
                psf=truth.ifu_psf * u.arcsec,
                correlation=manga.CORRELATION,
                meta=_META | {"name": name},
            )
        return IFUMaps(maps, disk=self.disk, meta=_META)

    def write_cutout(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save the cutout in the Legacy Surveys' format, marked as simulated.

        Parameters
        ----------
        path : path
            The FITS file to write, which `zb3d.Cutout.read` reads.
        overwrite : bool, optional
            Replace an existing file.
        """
        planes = {band: self.cutout.flux(band) for band in self.cutout.bands}
        cards = dict(self._grid.to_header()) | {"SIMULATE": True, "PSFFWHM": self.truth.psf or 1e-3}
        legacy.write_cutout(path, planes, cards, overwrite=overwrite)

    def write_maps(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save the IFU maps as a MaNGA MAPS file, marked as simulated.

        Parameters
        ----------
        path : path
            The FITS file to write, which `zb3d.IFUMaps.read` reads.
        overwrite : bool, optional
            Replace an existing file.
        """
        truth, layers = self.truth, {name: self.ifu[name]._to_layer() for name in self.ifu}
        cards = {"SIMULATE": True, "RFWHM": truth.ifu_psf, "OBJRA": truth.ra, "OBJDEC": truth.dec}
        cards |= {"ECOOPA": truth.position_angle, "ECOOELL": 1 - truth.axis_ratio}
        cards["REFF"] = self.disk.length_of("R50")
        manga.write_maps(path, layers, self.ifu.grid.to_header(), cards, overwrite=overwrite)
