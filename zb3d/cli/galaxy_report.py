"""The tables, figures, page and printed summary of ``zb3d analyze``."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable

from zb3d.analysis.comparison.colors import bar_colors, color_profile
from zb3d.analysis.comparison.contrast import arm_contrast
from zb3d.analysis.comparison.profiles import azimuthal_profile, pixel_table
from zb3d.analysis.comparison.sweep import threshold_sweep
from zb3d.analysis.kinematics.subtraction import is_dispersion_fit, is_velocity_field
from zb3d.analysis.morphology.bar.measurement import bar_profile
from zb3d.analysis.spectroscopy.ratios import bpt
from zb3d.analysis.statistics.galaxy_selection import FLAG_COLUMNS
from zb3d.analysis.statistics.pixels import build_provenance
from zb3d.analysis.statistics.results import ResultTable
from zb3d.cli import captions
from zb3d.cli.outputs import Outputs
from zb3d.exceptions import format_error
from zb3d.flags import Flag
from zb3d.galaxy.analyses import select_disk
from zb3d.galaxy.core import Galaxy, get_state
from zb3d.galaxy.kinematics import get_tracer, list_velocity_names, select_velocity_name
from zb3d.galaxy.methods.document import build_galaxy_methods
from zb3d.galaxy.registry import (
    format_alignment_status,
    has_bpt_lines,
    has_flux_fractions,
    has_sfr_lines,
    list_features,
)
from zb3d.geometry.grid import vector_to_radec
from zb3d.maps.band_names import split_color
from zb3d.maps.disk import Disk
from zb3d.segmentation.exclusions import EDGE_COLORS, trace_polygons
from zb3d.segmentation.masks import Masks
lazy from zb3d import plotting
lazy from zb3d.plotting.card import render_card
lazy from zb3d.plotting.galaxy_page import render_galaxy_page

#: The flags that give the reason why the photometry rejected a bar.
BAR_REJECTION_FLAGS = (Flag.LIGHT_BULGE, Flag.LIGHT_SPIRAL, Flag.LIGHT_WEAK)


def _format_disk(disk: Disk) -> str:
    values = disk.describe()
    center = "RA {ra:.5f} deg, Dec {dec:.5f} deg" if disk.on_sky else "x {x:.1f}, y {y:.1f} pix"
    terms = [center, "axis ratio {axis_ratio:.2f}", "position angle {position_angle:.0f} deg"]
    terms += [f"{key.upper()} {{{key}:.1f}} {disk.unit}" for key in ("r50", "r90") if key in values]
    return f"{', '.join(terms)} ({{origin}})".format_map(values)


def _format_ds9(masks: Masks) -> str | None:
    """Return `Masks.to_regions` as a DS9 file, or None if it is empty.

    The ``regions`` package is slow to import, and takes 0.1 ms to serialize each coordinate.
    """
    grid, lines = masks.grid, []
    for name, x, y in trace_polygons({name: getattr(masks, name) for name in EDGE_COLORS}):
        points: Any = np.column_stack([x, y]) + 1
        if grid.has_wcs:
            points = list(map(vector_to_radec, grid.pixel_to_vector(x, y).T))
        numbers = ",".join(f"{value:.8f}" for value in np.ravel(points).tolist())
        lines.append(f"polygon({numbers}) # text={{{name}}} color={EDGE_COLORS[name]}")
    header = ["# Region file format: DS9", "icrs" if grid.has_wcs else "image"]
    return "\n".join([*header, *lines, ""]) if lines else None


class GalaxyReport:
    """Adds one galaxy's files to ``outputs``, and collects its main results in ``lines``."""

    def __init__(self, galaxy: Galaxy, outputs: Outputs, radius_unit: str | None) -> None:
        self.galaxy, self.outputs, self.radius_unit = galaxy, outputs, radius_unit
        self.masks, self.disk = galaxy.masks, select_disk(get_state(galaxy), radius_unit)
        self.lines: list[str] = []
        #: What the page shows besides the row: the checks and failures, and every result's flags.
        self._notes: list[str] = []
        self._flags: list[str] = []
        if radius_unit:
            self.disk.length_of(radius_unit)  # raises once here, and not in every table

    def _add_line(self, text: str, flags: Sequence[str] = ()) -> None:
        self.lines.append(f"{text} [{', '.join(flags)}]" if flags else text)
        self._flags += flags

    def _add_note(self, text: str) -> None:
        self._add_line(text)
        self._notes.append(text)

    @contextmanager
    def _catch_failure(self, label: str) -> Iterator[None]:
        try:
            yield
        except (KeyError, ValueError) as error:
            self._add_note(f"{label}: not measured: {format_error(error)}")

    def add_overview(self, *, is_predicted: bool) -> None:
        """Add the geometry, the alignment, the segmentation map and the masks."""
        galaxy, segmentation, outputs = self.galaxy, self.galaxy.segmentation, self.outputs
        flags = [
            *(f"disk_{flag}" for flag in galaxy.disk.flags),
            *get_state(galaxy).kinematic_flags,
        ]
        self._add_line(f"Geometry: {_format_disk(galaxy.disk)}", flags)
        for name, alignment in galaxy.alignment.items():
            status = format_alignment_status(alignment)
            self._add_note(f"Alignment with the {name}: {status} ({alignment.reason})")
        if is_predicted:
            metadata = segmentation.metadata
            self._add_line(f"Map: predicted by {metadata.model}", metadata.flags)
            outputs.add_file("map.fits", segmentation.write)
        outputs.add_figure("overlay", galaxy.plot, captions.OVERLAY)
        outputs.add_figure(
            "figure7",
            lambda figure: plotting.figure7(segmentation, axes=figure),
            captions.THRESHOLDS,
        )
        if ds9_text := _format_ds9(self.masks):
            outputs.add_texts({"masks.reg": ds9_text})

    def add_measurements(self, ifu_maps: list[str] | None, color: str | None) -> dict[str, Any]:
        """Add every measurement that the data allow, and return the galaxy's row."""
        galaxy = self.galaxy
        ifu_maps = ifu_maps or ([] if galaxy.ifu is None else ["Halpha"])
        self._add_arms()
        self._add_bar()
        self._add_rings()
        self._add_rotation_curves(ifu_maps)
        with self._catch_failure("SFR"):
            self._add_sfr()
        for index, name in enumerate(dict.fromkeys([*ifu_maps, *galaxy.maps])):
            with self._catch_failure(name):
                self._add_map(name, f"{name}_figure8" if index else "figure8")
        if galaxy.cutout is not None:
            with self._catch_failure("Continuum"):
                self._add_contrasts(galaxy.cutout.fullest_band)
                self._add_fractions(galaxy.cutout.fullest_band)
                self._add_sweep(galaxy.cutout.fullest_band)
        row = galaxy.measure(maps=ifu_maps, color=color)
        self._add_summary(row)
        if galaxy.cube is not None:
            with self._catch_failure("Spectra"):
                self._add_profile("spectra", galaxy.spectra(), captions.SPECTRA)
        return row

    def _add_profile(self, stem: str, table: QTable, caption: str) -> None:
        self.outputs.add_table(stem, table)
        self.outputs.add_figure(
            stem, lambda figure: plotting.plot_profile(table, ax=figure), caption
        )

    def _add_nonempty_tables(self, **tables: QTable | None) -> None:
        for stem, table in tables.items():
            if table:
                self.outputs.add_table(stem, table)

    def _add_arms(self) -> None:
        arms = self.galaxy.arms
        self._add_nonempty_tables(arms=arms.to_table(), each_arm=arms.arms, ridges=arms.ridges)
        if Flag.NO_ARMS in arms.flags:
            self._add_line("Arms: none")
            return
        pitch = f"pitch {arms.pitch_angle.value:.1f} +/- {arms.pitch_angle_error:.1f}"
        text = f"{arms.n_arms}, {arms.winding}-wise, {pitch}" if arms.n_arms else "no spiral"
        self._add_line(f"Arms: {text}", arms.flags)
        self.outputs.add_figure("arms", arms.plot, captions.ARMS)

    def _add_bar(self) -> None:
        bar, cutout = self.galaxy.bar, self.galaxy.cutout
        self._add_nonempty_tables(
            bar=bar.to_table(), bar_fourier=bar.fourier, bar_isophotes=bar.isophotes
        )
        if cutout is not None and bar.length > 0 and bar.position_angle >= 0:
            continuum = self.galaxy[cutout.fullest_band]
            self.outputs.add_table("bar_profile", bar_profile(continuum, bar))
        if Flag.NO_BAR in bar.flags:
            self._add_line("Bar: none", [flag for flag in bar.flags if flag in BAR_REJECTION_FLAGS])
            return
        text = f"length {bar.length.value:.1f} +/- {bar.length_error:.1f}, "
        text += f"position angle {bar.position_angle:.0f}"
        is_photometric = np.isfinite(bar.strength)
        text = f"{text}, strength {bar.strength:.2f}" if is_photometric else f"its mask's {text}"
        self._add_line(f"Bar: {text}", bar.flags)
        self.outputs.add_figure("bar", bar.plot, captions.BAR)

    def _add_rings(self) -> None:
        if self.galaxy.segmentation.ring is None:
            return
        self._add_nonempty_tables(rings=(rings := self.galaxy.rings))
        if not rings:
            is_absent = Flag.NO_RING in rings.meta["flags"]
            self._add_line("Rings: none" if is_absent else "Rings: cannot be measured")
        for ring in rings:
            text = f"radius {ring['radius'].value:.1f} +/- {ring['radius_error']:.1f}, "
            text += (
                f"axis ratio {ring['axis_ratio']:.2f}, position angle {ring['position_angle']:.0f}"
            )
            self._add_line(f"Ring: {ring['kind']}, {text}", rings.meta["flags"])

    def _add_rotation_curves(self, ifu_maps: list[str]) -> None:
        """Add the best velocity field as "rotation", and any other requested one under its name."""
        galaxy, state = self.galaxy, get_state(self.galaxy)
        if not list_velocity_names(state):
            return
        best_name = select_velocity_name(state)
        for name in dict.fromkeys([best_name, *ifu_maps, *galaxy.maps]):
            with self._catch_failure(f"Rotation of {name}"):
                if is_velocity_field(galaxy[name]):
                    self._add_rotation(
                        name, "rotation" if name == best_name else f"{name}_rotation"
                    )

    def _add_rotation(self, name: str, stem: str) -> None:
        if is_dispersion_fit(rotation := self.galaxy.fit_rotation_curve(name)):
            return
        self._add_nonempty_tables(**{stem: rotation.to_table(), f"{stem}_curve": rotation.table})
        self.outputs.add_figure(
            stem,
            lambda figure: rotation.plot(self.masks, figure=figure),
            captions.ROTATION.format(name),
        )
        summary = rotation.summary()
        terms = [
            f"{key.replace('_', ' ')} {summary[key].value:.1f} +/- {summary[f'{key}_error']:.1f}"
            for key in ("position_angle", "inclination", "outer_velocity")
            if np.isfinite(summary[key])
        ]
        text = ", ".join(terms) or "cannot be measured"
        self._add_line(f"Rotation of {name}: {text}", rotation.flags)

    def _add_sfr(self) -> None:
        if has_sfr_lines(get_state(self.galaxy)):
            self.outputs.add_table("sfr_total", table := self.galaxy.measure_sfr())
            rows = table[np.isfinite(table["value"])]
            text = ", ".join(f"{row['region']} {row['value'].value:.3g}" for row in rows)
            self._add_line(
                f"SFR in solMass/yr: {text or 'cannot be measured'}", table.meta["flags"]
            )

    def _add_fractions(self, name: str) -> None:
        if not has_flux_fractions(get_state(self.galaxy), name):
            return
        table = self.galaxy.measure_flux_fractions(name)
        self.outputs.add_table(f"{name}_flux_fractions", table)
        if Flag.UNMEASURABLE not in table.meta["flags"]:
            rows = table[table["n_pixels"] > 0]
            text = ", ".join(f"{row['region']} {row['flux_fraction']:.3f}" for row in rows)
            self._add_line(f"{name}, fractions of the flux: {text}", table.meta["flags"])

    def _add_contrasts(self, name: str) -> None:
        """Add a table for each region, and one figure of all, which has the first one's name."""
        contrasts = {}
        for region in list_features(get_state(self.galaxy)):
            contrast = self.galaxy.contrast(name, region, radius_unit=self.radius_unit)
            title = f"{name}, {region} to interarm {self.galaxy[name].comparison}"
            title += " in streaming (positive is faster)" if "rotation" in contrast.meta else ""
            if Flag.UNMEASURABLE in contrast.flags:
                self._add_line(f"{title}: cannot be measured", contrast.flags)
                continue
            text = f"{title}: {contrast.value.value:.3f} +/- {contrast.error:.3f}"
            self._add_line(text, contrast.flags)
            contrast.profile.meta["overall"] = {
                key: float(getattr(value, "value", value))
                for key, value in contrast.summary().items()
                if key != "flags"
            }
            self.outputs.add_table(f"{name}_{region}_contrast", contrast.profile)
            contrasts[f"{name}_{region}_contrast"] = contrast
        if contrasts:
            self.outputs.add_figure(
                next(iter(contrasts)),
                lambda figure: plotting.plot_contrast(*contrasts.values(), ax=figure),
                captions.CONTRAST.format(name),
            )

    def _add_sweep(self, name: str) -> None:
        galaxy = self.galaxy
        tracer = get_tracer(get_state(galaxy), name)
        measure = partial(arm_contrast, tracer, disk=galaxy.disk, bins=1, n_rotations=0)
        table = threshold_sweep(galaxy.segmentation, measure, min_peak=self.masks.min_peak)
        self.outputs.add_table(f"{name}_sweep", table)

    def _add_map(self, name: str, figure_stem: str) -> None:
        galaxy, skymap, masks, disk = self.galaxy, self.galaxy[name], self.masks, self.disk
        add_table, unit = self.outputs.add_table, self.radius_unit
        add_table(f"{name}_regions", galaxy.regions(name, radius_unit=unit))
        add_table(f"{name}_radial", galaxy.profile(name, radius_unit=unit))
        add_table(f"{name}_azimuthal", azimuthal_profile(skymap, masks, disk, radius_unit=unit))
        add_table(f"{name}_spaxels", pixel_table(skymap, masks, disk, radius_unit=unit))
        add_table(f"{name}_offset", galaxy.offset(name, radius_unit=unit))
        if galaxy.arms.n_arms:
            add_table(f"{name}_across", galaxy.across(name))
        plot = partial(plotting.figure8, galaxy.segmentation, skymap, disk, masks=masks)
        self.outputs.add_figure(
            figure_stem, lambda figure: plot(axes=figure), captions.MAP.format(name)
        )
        self._add_contrasts(name)
        self._add_fractions(name)
        self._add_sweep(name)

    def _add_summary(self, row: dict[str, Any]) -> None:
        galaxy, cutout, masks, disk = self.galaxy, self.galaxy.cutout, self.masks, self.disk
        columns = {k: v[None] if isinstance(v, u.Quantity) else [v] for k, v in row.items()}
        provenance = build_provenance(cutout, masks, disk)
        self.outputs.add_table("summary", ResultTable(columns, meta=provenance))
        if has_bpt_lines(get_state(galaxy)) and "no_bpt" not in row["flags"].split():
            table = bpt(galaxy, masks, disk)
            self.outputs.add_table("bpt", table)
            self.outputs.add_figure(
                "bpt", lambda figure: plotting.plot_bpt(table, ax=figure), captions.BPT
            )
        if cutout is not None and (color := row["color"]):
            bands = split_color(color)
            profile = color_profile(cutout, masks, disk, bands=bands, radius_unit=self.radius_unit)
            self._add_profile("color_profile", profile, captions.PROFILE.format(f"{color} color"))
            medians = bar_colors(cutout, masks, disk, bands=bands)
            self.outputs.add_table("bar_colors", medians)
            text = ", ".join(f"{entry['region']} {entry['value'].value:.3f}" for entry in medians)
            self._add_line(f"Median {color}: {text}", medians.meta["flags"])
            self._add_contrasts(color)
        elif cutout is not None:
            with self._catch_failure("Continuum"):
                profile = galaxy.profile(cutout.fullest_band, radius_unit=self.radius_unit)
                self._add_profile("radial_profile", profile, captions.PROFILE.format("mean flux"))
        if row["message"]:
            self._add_note(f"Not measured: {row['message']}")

    def add_page(self, row: dict[str, Any]) -> None:
        """Add the methods, and index.html, which links to every file that was added before it."""
        galaxy, outputs = self.galaxy, self.outputs
        methods = build_galaxy_methods(get_state(galaxy), row)
        outputs.add_texts(methods.build_files(outputs.directory, "analyze"))
        row_flags = " ".join(row.get(name, "") for name in (*FLAG_COLUMNS, "rotation_flags"))
        other_flags = [flag for flag in self._flags if f"_{flag} " not in f"{row_flags} "]
        html = render_galaxy_page(
            row,
            card_name="masks.jpg",
            captions=outputs.captions,
            file_names=[name for name in outputs.list_names() if name not in outputs.captions],
            notes=self._notes,
            methods=methods.paragraphs,
            flags=dict.fromkeys([*row_flags.split(), *other_flags]),
        )
        jpeg = render_card(galaxy.cutout or galaxy.segmentation, galaxy.masks, galaxy.disk)
        outputs.add_file("masks.jpg", lambda path: path.write_bytes(jpeg))
        outputs.add_texts({"index.html": html})
