"""Validate the defaults on realistic mock images, as docs/validation.md reports it.

    python benchmarks/real_sky.py DATA [PART ...]

Every galaxy is written to a file and read by `zb3d.Galaxy`, which measures its disk.
"""

import tempfile
from pathlib import Path

import numpy as np
import skies
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from common import run_sections
from scipy import ndimage

import zb3d

WORK_DIRECTORY = Path(tempfile.mkdtemp())
#: The g / r flux ratio for g - r = 0.6.
G_TO_R_RATIO = 10 ** (-0.4 * 0.6)
MAP_SOURCES = frozendict({False: "true", True: "predicted"})


def read_galaxy(disk, planes, predicted=False, **options):
    maps = (
        None
        if predicted
        else zb3d.SegmentationMap(*disk.render_true_maps(), skies.make_header(disk.side))
    )
    return zb3d.Galaxy.read(
        maps, cutout=skies.write_cutout(WORK_DIRECTORY / "cutout.fits", planes), **options
    )


def sample_spiral(rng, **overrides):
    parameters = {
        "ratio": rng.uniform(0.6, 1),
        "angle": rng.uniform(0, 180),
        "phase": rng.uniform(0, 3),
    }
    parameters |= {"arms": 0.5, "pitch": rng.uniform(15, 30), "length": rng.uniform(2.5, 4)}
    return skies.Disk(**(parameters | {"peak": 0.5, "bulge": 0.12} | overrides))


def print_summary(label, values):
    values = np.array(values, float)
    finite = values[np.isfinite(values)]
    print(
        f"  {label}: mean {finite.mean():+.4f}, rms {np.sqrt(np.mean(finite**2)):.4f}, "
        f"largest {np.abs(finite).max():.4f} ({finite.size} of {values.size})"
    )


def print_coverage(label, z_scores):
    absolute = np.abs(np.ravel(z_scores))
    absolute = absolute[np.isfinite(absolute)]
    print(
        f"  {label}: {np.mean(absolute < 1):.0%} within 1 sigma, "
        f"{np.mean(absolute > 3):.1%} past 3 ({absolute.size})"
    )


def score_uniform_color(_):
    unmatched = {"seeing": (1.6, 1.15), "sky": (0, 1)}
    # Each case has its observing conditions, the arms' blue excess, and whether to preprocess.
    cases = {
        "seeing 1.6 and 1.15": ({"seeing": (1.6, 1.15)}, 0, True),
        "1 sigma of sky in r": ({"sky": (0, 1)}, 0, True),
        "both, not cleaned": (unmatched, 0, False),
        "both, arms 0.1 bluer": (unmatched, 0.1, True),
        "seeing 1.6 in both, arms 0.1 bluer": ({"seeing": (1.6, 1.6)}, 0.1, True),
    }
    for label, (conditions, blue_excess, clean) in cases.items():
        for predicted in (False, True):
            rng, differences = np.random.default_rng(1), {"arm": [], "bar": []}
            for _ in range(12):
                disk = sample_spiral(rng, bar=4.5, length=3.5)
                arm_mask = zb3d.SegmentationMap(disk.render_true_maps()[0]).threshold(50).spiral
                flux, points = (
                    disk.render_flux(),
                    skies.sample_stars(rng, disk.side, 4, min_separation=17),
                )
                planes = [G_TO_R_RATIO * flux * 10 ** (0.4 * (blue_excess * arm_mask)), flux]
                beta = rng.uniform(2.5, 4.5)
                planes = skies.observe_bands(planes, rng, points=points, beta=beta, **conditions)
                row = read_galaxy(disk, planes, predicted, clean=clean).measure([])
                for region, values in differences.items():
                    values.append(row[f"{region}_color_difference"].value)
            for region, values in differences.items():
                print_summary(f"{label}, {MAP_SOURCES[predicted]} map, {region}", values)


def score_stars_on_real_disk(path, rng):
    planes, header = fits.getdata(path, header=True)
    maps, changes = zb3d.predict(path), []
    galaxy, injected_path = zb3d.Galaxy.read(maps, cutout=path), WORK_DIRECTORY / "injected.fits"
    baseline, grid = galaxy.contrast("r").value, galaxy.cutout.grid
    y, x = np.indices(planes.shape[1:])
    for _ in range(30):
        offset = galaxy.disk.r90.value * rng.uniform(0.25, 0.95) * np.exp(2j * np.pi * rng.random())
        star_x, star_y = galaxy.disk.to_pixels(grid, offset.real, offset.imag)
        magnitude, colors = rng.uniform(16, 18), np.array([rng.uniform(0.3, 1.4), 0, -0.3])
        star = [
            flux * skies.evaluate_moffat(x - star_x, y - star_y, fwhm / grid.scale, 3)
            for flux, fwhm in zip(
                10 ** (0.4 * (22.5 - magnitude - colors)), (1.44, 0.98, 1), strict=True
            )
        ]
        injected = planes + np.array(star) / galaxy.cutout["r"].sum_scale
        fits.writeto(injected_path, injected.astype("f4"), header, overwrite=True)
        contrast = zb3d.Galaxy.read(maps, cutout=injected_path).contrast("r")
        changes.append(contrast.value / baseline - 1)
    print_summary("spiral_b's contrast moves by", changes)


def measure_masked_flux(disk, rng, clump_fraction):
    """Return the fraction of a clumpy galaxy's flux that is masked, in total and within R90."""
    smooth = disk.render_flux()
    flux = smooth * (1 - clump_fraction) + smooth.sum() * disk.render_clumps(
        rng, 40, clump_fraction
    )
    points = skies.sample_stars(rng, 256, 3, min_separation=25)
    galaxy = read_galaxy(disk, skies.observe_bands([G_TO_R_RATIO * flux, flux], rng, points=points))
    masked, inside = flux * galaxy.masks.excluded, disk.radius < galaxy.disk.r90.value
    return masked.sum() / flux.sum(), masked[inside].sum() / flux[inside].sum()


def measure_star_bias(disk, rng):
    """Return the relative change in arm contrast that one star on the disk causes."""
    flux, contrasts = disk.render_flux(), []
    candidates = np.flatnonzero(np.abs(disk.radius / disk.length - 2.2) < 1)
    y, x = np.unravel_index(rng.choice(candidates), flux.shape)
    star, seed = (x, y, 10 ** (0.4 * (22.5 - rng.uniform(16, 18))), 0.6), rng.integers(99)
    for points in ([], [star]):
        planes = skies.observe_bands(
            [G_TO_R_RATIO * flux, flux], np.random.default_rng(seed), points=points
        )
        contrasts.append(read_galaxy(disk, planes).contrast("r", n_rotations=0).value)
    return contrasts[1] / contrasts[0] - 1


def score_stars_on_disks(data_directory):
    rng, changes, masked_fractions = np.random.default_rng(2), [], {0.12: [], 0.3: []}
    score_stars_on_real_disk(data_directory / "legacy" / "spiral_b.fits", rng)
    for _ in range(20):
        disk = sample_spiral(rng)
        for clump_fraction, rows in masked_fractions.items():
            rows.append(measure_masked_flux(disk, rng, clump_fraction))
        changes.append(measure_star_bias(disk, rng))
    print_summary("a simulated contrast moves by", changes)
    for clump_fraction, rows in masked_fractions.items():
        for region, values in zip(("in all", "within R90"), np.transpose(rows), strict=True):
            print_summary(f"own light masked {region}, with {clump_fraction:.0%} in knots", values)


def matches_default_disk(disk):
    separation = disk.center.separation(SkyCoord(skies.RA, skies.DEC, unit=u.deg)).arcsec
    errors = (
        disk.r90.value / 15.3 - 1,
        disk.axis_ratio - 0.6,
        disk.position_angle.value - 40,
        separation,
    )
    return bool((np.abs(errors) < (0.05, 0.05, 5, 0.5)).all())


def score_geometry(_):
    rng, disk, success_count = np.random.default_rng(3), skies.Disk(), 0
    flux = disk.render_flux()
    for _ in range(100):
        points = skies.sample_stars(rng, 256, 8, (14, 20), min_separation=5)
        planes = skies.observe_bands([G_TO_R_RATIO * flux, flux], rng, points=points)
        try:
            success_count += matches_default_disk(
                zb3d.Disk.measure(
                    zb3d.Cutout.read(skies.write_cutout(WORK_DIRECTORY / "c.fits", planes))
                )
            )
        except zb3d.exceptions.MeasurementError:
            continue
    print(f"  right in {success_count} of 100 fields of 8 stars with r from 14 to 20")
    pitch_errors, ratio_errors, z_scores = [], [], []
    for _ in range(12):
        disk = sample_spiral(rng, ratio=1, arms=0.4, pitch=25, bar=4.5, length=4)
        galaxy = read_galaxy(
            disk, skies.observe_bands([G_TO_R_RATIO * disk.render_flux(), disk.render_flux()], rng)
        )
        pitch_errors.append(galaxy.arms.pitch_angle.value - 25)
    print_summary("face-on pitch error", pitch_errors)
    for index in range(60):
        mock = zb3d.simulate.galaxy([3, index])
        measured = zb3d.Disk.measure(mock.cutout)
        ratio_errors.append(measured.axis_ratio - mock.truth.axis_ratio)
        z_scores.append(ratio_errors[-1] / measured.axis_ratio_error)
    print_summary("axis ratio of zb3d.simulate's galaxies", ratio_errors)
    print_coverage("its error", z_scores)


def score_color_errors(data_directory):
    rng, z_scores = np.random.default_rng(4), []
    blank = fits.getdata(data_directory / "legacy" / "blank_sky.fits")[:2].astype(float)
    for _ in range(120):
        disk = sample_spiral(rng, length=rng.uniform(2, 3), peak=0.15)
        noise = np.roll(blank, rng.integers(256, size=2), (1, 2))
        noise = np.rot90(noise, rng.integers(4), (1, 2))
        planes = skies.observe_bands(
            [G_TO_R_RATIO * disk.render_flux(), disk.render_flux()], rng, noise=noise
        )
        try:
            table = read_galaxy(disk, planes, psf=1.2 * u.arcsec).profile(
                "g-r", bins=8, regions=["arm", "interarm"]
            )
        except zb3d.exceptions.MeasurementError:
            continue
        z_scores += list((table["value"].value - 0.6) / table["error"].value)
    print_coverage("colours on real sky", z_scores)


def score_unrelated_arms(data_directory):
    rng = np.random.default_rng(5)
    sources = [
        next((data_directory / "manga").glob("*MAPS*.gz")),
        *sorted((data_directory / "sami").iterdir()),
    ]
    for source in sources:
        ifu, z_scores, noise_z_scores = zb3d.IFUMaps.read(source), [], []
        ra, dec = ifu.grid.center
        for _ in range(100):
            arms = sample_spiral(
                rng, length=2, pitch=rng.choice([-1, 1]) * rng.uniform(12, 35), side=128
            )
            header = skies.make_header(128, ra=ra, dec=dec)
            maps = zb3d.SegmentationMap(*arms.render_true_maps(), header)
            disk = ifu.disk or zb3d.Disk.measure(ifu["continuum"])
            galaxy = zb3d.Galaxy(maps, ifu=ifu, disk=disk.replace(r50=None, r90=7 * u.arcsec))
            contrast = galaxy.contrast("Halpha", n_rotations=0)
            z_scores.append((contrast.value - 1) / contrast.error)
            noise_z_scores.append((contrast.value - 1) / contrast.noise_error)
        print_coverage(f"{source.name[:15]} (mean {np.mean(z_scores):+.1f} sigma)", z_scores)
        print_coverage("  with noise_error", noise_z_scores)


def render_halpha(disk, rng, contrast=1.0, clump_fraction=0.3, rotation=0.0):
    """Return H-alpha at 2.5 arcsec, binned 2 x 2, with ``clump_fraction`` of it in clumps."""
    ridge = np.exp(2 * (disk.compute_arm_wave(rotation) - 1)) * disk.arm_envelope
    weights = 1 + (contrast - 1) * 2.6 * ridge
    smooth = np.exp(-disk.radius / (1.3 * disk.length)) * weights
    clumps = smooth.sum() * disk.render_clumps(rng, 60, clump_fraction, weights)
    image = ndimage.gaussian_filter((1 - clump_fraction) * smooth + clumps, 4)
    image = image.reshape(128, 2, 128, 2).mean(axis=(1, 3)) + rng.normal(0, 0.005, (128, 128))
    return zb3d.SkyMap(
        image, skies.make_header(128, 2 * skies.PIXEL_SCALE), uncertainty=0.005, psf=2.5 * u.arcsec
    )


def score_clumpy_gas(_):
    for predicted in (False, True):
        rng = np.random.default_rng(6)
        null_z_scores, arm_z_scores, values, offsets, recovered_offsets = [], [], [], [], []
        for _ in range(60):
            disk = sample_spiral(rng, length=4)
            planes = skies.observe_bands(
                [G_TO_R_RATIO * disk.render_flux(), disk.render_flux()], rng
            )
            maps = {
                "armless": render_halpha(disk, rng),
                "arms": render_halpha(disk, rng, 2),
                "rotated": render_halpha(disk, rng, 2, rotation=10),
            }
            galaxy = read_galaxy(disk, planes, predicted, maps=maps)
            armless, arms = (galaxy.contrast(label, n_rotations=0) for label in ("armless", "arms"))
            null_z_scores.append((armless.value - 1) / armless.error)
            arm_z_scores.append((arms.value - 1) / arms.error)
            values.append(arms.value)
            table = galaxy.offset("arms")
            offsets.append([table["value"].value, table["error"].value])
            recovered_offsets.append(galaxy.offset("rotated")["azimuth_offset"].value)
        print(f" {MAP_SOURCES[predicted]} maps")
        print_coverage("no contrast", null_z_scores)
        print(
            f"  a contrast of {np.median(values):.2f}: median {np.median(arm_z_scores):.1f} sigma, "
            f"{np.mean(np.greater(arm_z_scores, 3)):.0%} over 3"
        )
        value, error = np.transpose(offsets, (1, 0, 2))
        print_coverage("no offset", value / error)
        print(
            "  its median by annulus:", np.ma.median(np.ma.masked_invalid(value), axis=0).round(1)
        )
        print(f"  an offset of 10 degrees comes back as {np.nanmedian(recovered_offsets):.1f}")


def score_psf_correction(_):
    for predicted in (False, True):
        biases = []
        for index in range(30):
            mocks = [zb3d.simulate.galaxy([29, index], ifu_psf=psf) for psf in (0.3, 2.5)]
            maps = zb3d.predict(mocks[0].cutout) if predicted else mocks[0].segmentation
            sharp, convolved = (
                zb3d.Galaxy(
                    maps, cutout=mocks[0].cutout, ifu=observation.ifu, alignment="skip"
                ).contrast("Halpha", n_rotations=0)
                for observation in mocks
            )
            biases.append(
                [convolved.value / sharp.value - 1, convolved.deblurred / sharp.deblurred - 1]
            )
        for label, values in zip(("observed", "deblurred"), np.transpose(biases), strict=True):
            print_summary(f"{MAP_SOURCES[predicted]} maps, {label}, 2.5 against 0.3", values)


SECTIONS = frozendict(
    one_color=score_uniform_color,
    stars_on_disks=score_stars_on_disks,
    geometry=score_geometry,
    color_errors=score_color_errors,
    unrelated_arms=score_unrelated_arms,
    knotty_gas=score_clumpy_gas,
    deblurring=score_psf_correction,
)

if __name__ == "__main__":
    run_sections(SECTIONS)
