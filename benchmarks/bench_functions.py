"""Every public function on a typical galaxy, and on one with ten times the pixels."""

from functools import partial

import numpy as np
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS
from common import print_timing, run_python, time_calls, time_once
from matplotlib.figure import Figure
from photutils.profiles import RadialProfile
from reproject import reproject_exact, reproject_interp

import zb3d
from zb3d import plotting
from zb3d.analysis.statistics.stacking import bootstrap_medians
from zb3d.geometry.grid import Grid


def time_reprojection(side, target_side, label, angle):
    planes = np.random.default_rng(0).random((2, side, side), np.float32)
    maps = zb3d.SegmentationMap(*planes, Grid.north_up(10, 20, 0.32, (side, side)).wcs)
    rotation = np.array([[-np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    target = Grid.from_jacobian((10, 20), 0.262 * rotation, (target_side, target_side))
    arguments = (planes, maps.wcs), target.wcs, target.shape
    timings = time_calls(
        lambda: maps.reproject((target.wcs, target.shape)),
        partial(reproject_interp, *arguments, roundtrip_coords=False),
    )
    note = ""
    if side == 224:
        speedup = time_once(partial(reproject_exact, *arguments)) / timings[0]
        residual = reproject_exact(*arguments)[0][0] - maps.reproject(target).spiral
        note = f"{speedup:.0f}x reproject_exact, within {np.nanmax(np.abs(residual)):.0e} of it"
    label = f"reproject both maps, {side} to {target_side}, {label}"
    print_timing(label, *timings, "reproject_interp", note)


def write_galaxy(directory, oversampling):
    """Write a simulated galaxy's map and cutout, and return the galaxy."""
    mock = zb3d.simulate.galaxy(
        21, n_arms=2, bar_length=9, scale_length=3.5, pixel_scale=0.262 / oversampling
    )
    maps = mock.segmentation
    maps = maps.reproject(
        maps.grid.build_local_grid(
            maps.grid.center_pixel, 1 / oversampling, (round(224 * oversampling),) * 2
        )
    )
    maps.write(directory / "map.fits", overwrite=True)
    mock.write_cutout(directory / "cutout.fits", overwrite=True)
    return mock


def build_peer_calls(directory, mock):
    """Return the library and the equivalent call for each label that has one."""
    image = mock.cutout["r"]
    edges, flux = np.linspace(0, mock.disk.r90.value / image.grid.scale, 11), image.filled(0)

    def read_with_astropy(name, hdu):
        with fits.open(directory / name) as hdus:
            return [np.array(h.data) for h in hdus], WCS(hdus[hdu].header, naxis=2)

    return {
        "SegmentationMap.read": ("astropy", lambda: read_with_astropy("map.fits", 1)),
        "Cutout.read": ("astropy", lambda: read_with_astropy("cutout.fits", 0)),
        "radial_profile, no masks": (
            "photutils",
            lambda: RadialProfile(flux, image.grid.center_pixel, edges, method="center").profile,
        ),
    }


def build_calls(directory, mock, oversampling):
    """Return the call to time for each label."""
    cutout, ifu, disk = mock.cutout, mock.ifu, mock.disk
    maps = zb3d.SegmentationMap.read(directory / "map.fits")
    masks, image, bar = maps.threshold(), cutout["r"], zb3d.measure_bar(maps)
    arms = zb3d.measure_arms(maps, disk)
    return {
        "SegmentationMap.read": lambda: zb3d.SegmentationMap.read(directory / "map.fits"),
        "SegmentationMap.write": lambda: maps.write(directory / "copy.fits", overwrite=True),
        "SegmentationMap.threshold": maps.threshold,
        "Cutout.read": lambda: zb3d.Cutout.read(directory / "cutout.fits"),
        "Cutout.rgb": cutout.rgb,
        "Cutout.color": cutout.color,
        "Masks.reproject": lambda: masks.reproject(ifu).spiral_weight,
        "Masks.to_regions": masks.to_regions,
        # Preprocessing is cached per cutout, so these construct a new one.
        "Disk.measure": lambda: zb3d.Disk.measure(cutout.with_bands(dict(cutout))),
        "Cutout.cleaned": lambda: cutout.with_bands(dict(cutout)).cleaned(disk, "gr"),
        "Disk.polar": lambda: disk.polar(cutout),
        "check_alignment": lambda: zb3d.check_alignment(maps, cutout),
        "check_alignment, IFU": lambda: zb3d.check_alignment(maps, ifu),
        "check_alignment, mismatch": lambda: zb3d.check_alignment(maps.moved("up-down"), cutout),
        "radial_profile, no masks": lambda: zb3d.radial_profile(image, None, disk),
        "radial_profile": lambda: zb3d.radial_profile(image, masks, disk),
        "azimuthal_profile": lambda: zb3d.azimuthal_profile(image, masks, disk),
        "region_statistics": lambda: zb3d.region_statistics(image, masks, disk),
        "pixel_table": lambda: zb3d.pixel_table(image, masks, disk),
        "color_profile": lambda: zb3d.color_profile(cutout, masks, disk),
        "bar_colors": lambda: zb3d.bar_colors(cutout, masks, disk),
        "line_ratio": lambda: zb3d.line_ratio(image, image, masks, disk),
        "bpt": lambda: zb3d.bpt(ifu, masks, disk),
        "arm_contrast": lambda: zb3d.arm_contrast(image, masks, disk),
        "arm_offset": lambda: zb3d.arm_offset(image, maps, disk),
        "threshold_sweep": lambda: zb3d.threshold_sweep(maps, lambda m: m.spiral.sum()),
        "measure_arms": lambda: zb3d.measure_arms(maps, disk),
        "measure_bar": lambda: zb3d.measure_bar(maps, disk),
        "measure_bar, with an image": lambda: zb3d.measure_bar(maps, disk, image=image),
        "arm_profile": lambda: zb3d.arm_profile(image, arms, masks),
        "bar_profile": lambda: zb3d.bar_profile(image, bar),
        "agreement": lambda: zb3d.agreement(maps, mock.segmentation),
        "simulate.galaxy, its cutout": lambda: (
            zb3d.simulate.galaxy(1, scale_length=3.5, pixel_scale=0.262 / oversampling).cutout
        ),
        "figure7": lambda: plotting.figure7(maps, axes=Figure()).savefig(directory / "f.png"),
        "figure8": lambda: plotting.figure8(maps, ifu["Halpha"], disk, axes=Figure()).savefig(
            directory / "f.png"
        ),
    }


def time_functions(directory, oversampling, baseline_timings=None):
    mock, timings = write_galaxy(directory, oversampling), {}
    peers = build_peer_calls(directory, mock)
    for label, call in build_calls(directory, mock, oversampling).items():
        peer_name, *peer_call = peers.get(label, ("",))
        timings[label], *peer_seconds = time_calls(call, *peer_call, duration=0.15)
        note = ""
        if baseline_timings:
            note = f"{timings[label] / baseline_timings[label]:.1f}x the usual size's"
        full_label = f"{label} ({mock.cutout.shape[0]} px)"
        print_timing(full_label, timings[label], *peer_seconds, peer_name=peer_name, note=note)
    return timings


def time_bootstrap(count=16_413):
    rng, results = np.random.default_rng(0), []
    values = np.where(rng.random((count, 25)) < 0.1, np.nan, rng.normal(size=(count, 25)))

    def bootstrap_with_numpy():
        rng = np.random.default_rng(1)
        return [np.nanmedian(values[rng.integers(count, size=count)], axis=0) for _ in range(1000)]

    seconds = time_once(lambda: results.append(bootstrap_medians(values, 1000, 1)))
    peer_seconds = time_once(lambda: results.append(bootstrap_with_numpy()))
    note = f"largest difference {np.abs(results[0] - results[1]).max()}"
    print_timing(f"bootstrap, {count:,} x 25", seconds, peer_seconds, "nanmedian", note)
    mock = zb3d.simulate.galaxy(1)
    tables = [zb3d.color_profile(mock.cutout, mock.segmentation.threshold(), mock.disk)] * count
    print_timing(
        f"stack_profiles, {count:,} tables", time_once(lambda: zb3d.stack_profiles(tables))
    )


def time_spectra(directory):
    shape, rng = (4563, 74, 74), np.random.default_rng(0)
    mock = zb3d.simulate.galaxy(21, n_arms=2, bar_length=12, scale_length=5)
    header = Grid.north_up(mock.truth.ra, mock.truth.dec, 0.5, shape[1:]).to_header()
    fits.HDUList(
        [
            fits.PrimaryHDU(header=fits.Header({"INSTRUME": "MaNGA", "RFWHM": 2.5})),
            fits.ImageHDU(rng.random(shape, np.float32), header, "FLUX"),
            fits.ImageHDU(np.ones(shape, np.float32), name="IVAR"),
            fits.ImageHDU(np.zeros(shape, np.int32), name="MASK"),
            fits.ImageHDU(np.geomspace(3622, 10354, shape[0]), name="WAVE"),
        ]
    ).writeto(directory / "cube.fits")
    mock.segmentation.write(directory / "votes.fits")
    cube, masks = zb3d.Cube.read(directory / "cube.fits"), mock.segmentation.threshold()
    velocity = zb3d.SkyMap(rng.normal(0, 100, shape[1:]), cube.wcs, unit=u.km / u.s)
    code = "import sys, zb3d; masks = zb3d.SegmentationMap.read(sys.argv[2]).threshold(); "
    code += "zb3d.region_spectra(sys.argv[1], masks)"
    peak_memory = run_python("-c", code, directory / "cube.fits", directory / "votes.fits")[1]
    print_timing(
        "Cube.read, 4563 x 74 x 74",
        *time_calls(lambda: zb3d.Cube.read(directory / "cube.fits"), min_repeats=1),
    )
    print_timing(
        "region_spectra",
        *time_calls(lambda: zb3d.region_spectra(cube, masks)),
        note=f"{peak_memory:.0f} MB with reading",
    )
    print_timing(
        "region_spectra, shifted",
        *time_calls(lambda: zb3d.region_spectra(cube, masks, velocity=velocity), min_repeats=1),
    )


def main(directory):
    for side, target_side in ((224, 260), (708, 822)):
        time_reprojection(side, target_side, "aligned", 0)
        time_reprojection(side, target_side, "rotated 30 degrees", np.pi / 6)
    time_functions(directory, 10**0.5, baseline_timings=time_functions(directory, 1))
    time_bootstrap()
    time_spectra(directory)
