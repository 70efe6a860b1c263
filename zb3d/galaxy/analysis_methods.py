"""The methods of `zb3d.Galaxy` that each run one analysis."""

from typing import Any

from astropy.table import QTable

from zb3d.analysis.comparison.contrast import Contrast
from zb3d.analysis.kinematics.rotation import RotationCurve
from zb3d.analysis.morphology.arms.measurement import Arms
from zb3d.analysis.morphology.bar.measurement import Bar
from zb3d.galaxy import analyses
from zb3d.galaxy.kinematics import get_rotation, select_velocity_name
from zb3d.galaxy.state import GalaxyState

__all__ = ["AnalysisMethods"]


class AnalysisMethods:
    """The base class of `zb3d.Galaxy`, which builds the state."""

    _state: GalaxyState

    @property
    def arms(self) -> Arms:
        """The number, pitch angle and winding of the arms; see `zb3d.measure_arms`."""
        return analyses.get_arms(self._state)

    @property
    def bar(self) -> Bar:
        """The bar's length, angle and strength, from the cutout; see `zb3d.measure_bar`."""
        return analyses.get_bar(self._state)

    @property
    def rings(self) -> QTable:
        """A table with a row for each ring, empty if there is none; see `zb3d.measure_rings`."""
        return analyses.get_rings(self._state)

    def contrast(self, name: str, region: str = "arm", **options: Any) -> Contrast:
        """Compare the arms, the bar, rings or the center with the interarm disk at equal radius.

        Parameters
        ----------
        name : str
            The map, as for ``galaxy[name]``.
        region : {"arm", "bar", "ring", "center"}, optional
            The region to compare with the interarm disk.
        **options
            As for `zb3d.arm_contrast`; and ``arm``, the number of one of `arms`.

        Returns
        -------
        contrast : `zb3d.analysis.Contrast`
            A ratio for a flux, and a difference for anything else. For a velocity field it is
            the streaming velocity, positive where the region rotates faster.
        """
        return analyses.measure_contrast(self._state, name, region, **options)

    def profile(self, name: str, **options: Any) -> QTable:
        """Measure a map against radius, in each region.

        Parameters
        ----------
        name : str
            The map, as for ``galaxy[name]``.
        **options
            As for `zb3d.radial_profile`; and ``arm``, the number of one of `arms`. A colour has
            the bins of `zb3d.color_profile` by default.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for each region and bin.
        """
        return analyses.measure_profile(self._state, name, **options)

    def regions(self, name: str, **options: Any) -> QTable:
        """Measure a map over the whole of each region; see `zb3d.region_statistics`.

        Parameters
        ----------
        name : str
            The map, as for ``galaxy[name]``.
        **options
            As for `zb3d.region_statistics`; and ``arm``, the number of one of `arms`.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for each region, with its ``value`` and ``error`` in the map's unit.
        """
        return analyses.measure_regions(self._state, name, **options)

    def measure_flux_fractions(self, name: str, **options: Any) -> QTable:
        """Measure each region's fraction of a map's flux and area.

        Parameters
        ----------
        name : str
            The map, as for ``galaxy[name]``. It must be a flux or a surface brightness.
        **options
            As for `zb3d.measure_flux_fractions`: ``radius_range`` and ``radius_unit``.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for "center", "bar", "ring", "arm" and "interarm", with ``flux_fraction`` and
            ``area_fraction`` and their errors.
        """
        return analyses.measure_fractions(self._state, name, **options)

    def offset(self, name: str, **options: Any) -> QTable:
        """Measure how far a tracer leads the arms; see `zb3d.arm_offset`.

        Parameters
        ----------
        name : str
            The tracer, as for ``galaxy[name]``.
        **options
            As for `zb3d.arm_offset`, except that ``min_peak`` is always the galaxy's.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for each annulus. ``value`` is in degrees, and positive if the tracer is ahead of
            trailing arms. It is NaN where no offset can be measured.
        """
        return analyses.measure_offset(self._state, name, **options)

    def across(self, name: str, **options: Any) -> QTable:
        """Measure a map across the arms, from their inner side; see `zb3d.arm_profile`.

        Parameters
        ----------
        name : str
            The map, as for ``galaxy[name]``.
        **options
            As for `zb3d.arm_profile`: ``arm``, ``bins``, ``radius_range``, ``subtract_rotation``.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for each ``offset`` from the ridge. ``value`` compares that strip with the rest of
            the disk, as a ratio for a flux and a difference for anything else.
        """
        return analyses.measure_across_arms(self._state, name, **options)

    def fit_rotation_curve(self, name: str | None = None) -> RotationCurve:
        """Fit a rotating disk to a velocity field; see `zb3d.fit_rotation_curve`.

        Parameters
        ----------
        name : str, optional
            The velocity map, as for ``galaxy[name]``. By default, the first that rotates regularly
            among ``maps``, "gas_velocity" and "stellar_velocity".

        Returns
        -------
        rotation : `zb3d.analysis.RotationCurve`
            The fit, whose prior is the photometric disk. It is computed once for each map.

        Examples
        --------
        >>> import zb3d
        >>> mock = zb3d.simulate.galaxy(rng=1, axis_ratio=0.6, position_angle=40)
        >>> rotation = zb3d.Galaxy(mock.segmentation, ifu=mock.ifu).fit_rotation_curve()
        >>> round(rotation.position_angle.value, -1).item()
        40.0
        """
        return get_rotation(self._state, name or select_velocity_name(self._state))

    def measure_sfr(self, **options: Any) -> QTable:
        """Measure each region's total star-formation rate; see `zb3d.analysis.measure_sfr`.

        Parameters
        ----------
        **options
            As for `zb3d.analysis.measure_sfr`; and ``arm``, the number of one of `arms`.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for each region, with its ``value`` and ``error`` in solar masses per year.
        """
        return analyses.measure_star_formation(self._state, **options)

    def spectra(self, **options: Any) -> QTable:
        """Average the cube's spectra by region; see `zb3d.region_spectra`.

        They are shifted by the velocity field, if the galaxy has one on the cube's grid.

        Parameters
        ----------
        **options
            As for `zb3d.region_spectra`; and ``arm``, the number of one of `arms`. With
            ``velocity=None`` the spectra are not shifted.

        Returns
        -------
        table : `~astropy.table.QTable`
            A row for each ``region`` and ``wavelength``, with ``value`` and ``error`` in the cube's
            unit.
        """
        return analyses.measure_spectra(self._state, **options)
