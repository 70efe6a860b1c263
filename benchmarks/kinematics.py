"""Score `zb3d.fit_rotation_curve` on published fields and simulations, and time it.

Usage: python benchmarks/kinematics.py DATA [phangs] [ifu] [streaming] [speed]

Each section writes kinematics_SECTION.png in the working directory. The figures show only fitted
and published values. Fits start from a circle, so they are independent of the published shape,
except those marked "with prior", where the published shape is passed as the photometric one.
"""

import time

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from common import read_index, run_sections
from matplotlib.figure import Figure

import zb3d
from zb3d import simulate

NULL_GALAXY_COUNT, STREAMING_GALAXY_COUNT = 300, 20
#: The injected speed in km/s, and the beam FWHMs in arcsec. Only the first resolves the arm masks.
STREAMING_SPEED, STREAMING_BEAMS = 10.0, (0.4, 1.0, 2.5)


def create_panels(rows, columns):
    figure = Figure((3.2 * columns, 2.6 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def save_figure(figure, section):
    figure.savefig(f"kinematics_{section}.png", dpi=75)


def wrap_angle(degrees):
    return (degrees + 180) % 360 - 180


def get_center(row):
    return SkyCoord(float(row["ra_deg"]), float(row["dec_deg"]), unit=u.deg)


def compare_curves(ax, rotation, radius, velocity, label="zb3d"):
    """Plot the fitted curve; return the median and the RMS of fitted / published - 1."""
    table = rotation.table[np.isfinite(rotation.table["velocity"])]
    fitted = [table[name].value for name in ("radius", "velocity", "velocity_error")]
    ax.errorbar(*fitted, fmt="o", markersize=3, label=label, elinewidth=0.6)
    ax.set(xlabel="Radius [arcsec]", ylabel="Velocity [km/s]")
    if not len(table):
        return np.nan, np.nan
    ratios = fitted[1] / np.interp(fitted[0], radius, velocity, np.nan, np.nan) - 1
    return np.nanmedian(ratios), np.sqrt(np.nanmean(ratios**2))


def compare_with_prior(ax, velocity, row, convention, radius, published_curve):
    """Refit with the published shape as the photometric one, and plot the published curve."""
    inclination, angle = (float(row[f"{n}_deg"]) * u.deg for n in ("inclination", "position_angle"))
    disk = zb3d.Disk(get_center(row), position_angle=angle, axis_ratio=np.cos(inclination))
    rotation = zb3d.fit_rotation_curve(velocity, disk, convention=convention)
    median, rms = compare_curves(ax, rotation, radius, published_curve, "with prior")
    ax.plot(radius, published_curve, color="gray", label="published")
    ax.set_ylim(0, 1.6 * np.nanmax(published_curve))
    print(
        f"    with prior: i {rotation.inclination:.1f}; curve median {median:+.1%}, RMS {rms:.1%}",
        *rotation.flags,
    )


def score_phangs(data):
    directory = data / "kinematics"
    curves = Table.read(directory / "tables" / "phangs_rotation_curves.ecsv")
    rows = [row for row in read_index(directory) if row["file"].startswith("phangs_alma")]
    figure, axes = create_panels(3, 3)
    for ax, row in zip(axes[2:], [row for row in rows if "mom1" in row["file"]], strict=True):
        flux_path = directory / row["file"].replace("mom1", "mom0")
        flux = zb3d.SkyMap.read(flux_path) if flux_path.exists() else None
        velocity = zb3d.SkyMap.read(directory / row["file"], weights=flux)
        rotation = zb3d.fit_rotation_curve(velocity, zb3d.Disk(get_center(row)), convention="radio")
        curve = curves[curves["Galaxy"] == row["galaxy"].replace(" ", "").lower()]
        radius = np.degrees(curve["Radius"] / curve["Distance"] / 1e3) * 3600
        median, rms = compare_curves(ax, rotation, radius, curve["Vrot"])
        ax.set_title(row["galaxy"])
        angle, inclination = float(row["position_angle_deg"]), float(row["inclination_deg"])
        offset = wrap_angle(rotation.position_angle.value - angle)
        fitted, error = rotation.kinematic_inclination, rotation.kinematic_inclination_error
        axes[0].errorbar(angle, offset, rotation.position_angle_error.value, fmt="o")
        axes[1].errorbar(inclination, fitted.value - inclination, error.value, fmt="o")
        print(
            f"  {row['galaxy']}: PA {offset:+.1f} +/- {rotation.position_angle_error.value:.1f}; "
            f"i {fitted.value:.1f} +/- {error.value:.1f} (published {inclination}); "
            f"curve median {median:+.1%}, RMS {rms:.1%}",
            *rotation.flags,
        )
        compare_with_prior(ax, velocity, row, "radio", radius, curve["Vrot"])
    for ax, name, tolerance in ((axes[0], "position angle", 5), (axes[1], "inclination", 7)):
        ax.axhspan(-tolerance, tolerance, color="0.9", zorder=0)
        ax.set(xlabel=f"Published {name} [deg]", ylabel="zb3d - published [deg]")
    axes[2].legend()
    save_figure(figure, "phangs")


def score_sami_repeats(data, axes):
    catalog = Table.read(data / "catalogs" / "sami_InputCatGAMADR3.csv")
    catalog.rename_columns(catalog.colnames, [name.lower() for name in catalog.colnames])
    disk = zb3d.Disk.from_catalog(catalog[catalog["catid"] == 41144][0])
    rows = [row for row in read_index(data / "kinematics") if row["file"].startswith("sami/")]
    published = {row["galaxy"][-1]: float(row["position_angle_deg"]) - 180 for row in rows}
    cubeobs, rotations = data / "catalogs" / "sami_CubeObs.csv", []
    for letter, angle in published.items():
        maps = zb3d.IFUMaps.read(
            data / "kinematics/sami", galaxy=f"41144_{letter}", cubeobs=cubeobs
        )
        rotations.append(rotation := zb3d.fit_rotation_curve(maps["gas_velocity"], disk))
        axes[0].errorbar(
            letter, rotation.position_angle.value, rotation.position_angle_error.value, fmt="o"
        )
        axes[0].plot(letter, angle, "k_", markersize=15)
        axes[1].errorbar(
            *(rotation.table[n].value for n in ("radius", "velocity", "velocity_error"))
        )
        print(
            f"  41144_{letter}: PA {rotation.position_angle:.1f} +/- "
            f"{rotation.position_angle_error:.1f} (published {angle})",
            *rotation.flags,
        )
    for name in ("position_angle", "kinematic_inclination", "systemic_velocity", "outer_velocity"):
        values, errors = (
            np.array([getattr(rotation, key).value for rotation in rotations])
            for key in (name, f"{name}_error")
        )
        chi_squared = np.sum(((values - np.average(values, weights=errors**-2)) / errors) ** 2)
        print(f"  {name}: {values.round(1)} +/- {errors.round(1)}; chi2 {chi_squared:.1f} for 3")
    axes[0].set(title="SAMI 41144 (dashes: published)", ylabel="Position angle [deg]")
    axes[1].set(title="SAMI 41144", xlabel="Radius [arcsec]", ylabel="Velocity [km/s]")


def score_ngc4047(data, axes):
    row = next(row for row in read_index(data / "kinematics") if row["galaxy"] == "NGC 4047")
    paths = sorted(data.glob("*/califa/NGC4047.*.cube.fits.gz"))
    stem = data / "other_surveys/carma/NGC4047.co.smo7_dil"
    fields = {
        "HA_natv": zb3d.IFUMaps.read(paths, center=get_center(row))["gas_velocity"],
        "CO_smo6": zb3d.SkyMap.read(
            f"{stem}.mom1.fits.gz",
            uncertainty=data / "kinematics/carma/NGC4047.co.smo7_dil.emom1.fits.gz",
            weights=zb3d.SkyMap.read(f"{stem}.mom0.fits.gz"),
        ),
    }
    for ax, (name, velocity) in zip(axes, fields.items(), strict=True):
        convention = "radio" if name.startswith("CO") else None
        rotation = zb3d.fit_rotation_curve(
            velocity, zb3d.Disk(get_center(row)), convention=convention
        )
        curve = Table.read(data / f"kinematics/tables/NGC4047_rotation_{name}.ecsv")
        title = f"NGC 4047, {name[:2]}"
        median, rms = compare_curves(ax, rotation, curve["radius"], curve["Vrot"])
        ax.set_title(title)
        print(
            f"  {title}: PA {rotation.position_angle:.1f}, i {rotation.kinematic_inclination:.1f} "
            f"+/- {rotation.kinematic_inclination_error:.1f}; "
            f"curve median {median:+.1%}, RMS {rms:.1%}",
            *rotation.flags,
        )
        compare_with_prior(ax, velocity, row, convention, curve["radius"], curve["Vrot"])
    axes[0].legend()


def score_ifu(data):
    figure, axes = create_panels(2, 2)
    score_sami_repeats(data, axes[:2])
    score_ngc4047(data, axes[2:])
    save_figure(figure, "ifu")


def measure_streaming(galaxy, velocity):
    masks = galaxy.segmentation.threshold()
    return zb3d.arm_contrast(velocity, masks, galaxy.disk, bins=1, n_rotations=0)


def score_streaming(data):
    figure, axes = create_panels(1, 2)
    deviates = []
    for seed in range(3000, 3000 + NULL_GALAXY_COUNT):
        galaxy = simulate.galaxy(rng=seed)
        velocity = simulate.observe_velocity_field(galaxy, seed)
        contrast = measure_streaming(galaxy, velocity)
        deviates.append(float(contrast.value / contrast.error))
    deviates = np.array(deviates)[np.isfinite(deviates)]
    coverage = np.mean(abs(deviates) < 1)
    print(f"  no streaming: {coverage:.0%} of {deviates.size} within the error of zero")
    print(f"  contrast / error: mean {deviates.mean():+.2f}, scatter {deviates.std():.2f}")
    axes[0].hist(deviates, np.linspace(-4, 4, 25), density=True)
    axes[0].plot(x := np.linspace(-4, 4, 80), np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), "k")
    axes[0].set(title=f"No streaming: {coverage:.0%} covered", xlabel="Contrast / error")
    for beam in STREAMING_BEAMS:
        values = []
        for seed in range(2000, 2000 + STREAMING_GALAXY_COUNT):
            galaxy = simulate.galaxy(rng=seed, n_arms=2, scale_length=5, ifu_psf=beam)
            velocity = simulate.observe_velocity_field(
                galaxy, seed, streaming=STREAMING_SPEED, pixel_scale=min(beam / 2, 0.5)
            )
            contrast = measure_streaming(galaxy, velocity)
            values.append((contrast.value.value, contrast.deblurred))
        for index, name in enumerate(("value", "deblurred")):
            speeds = np.array(values)[:, index]
            count = np.sum(abs(speeds / STREAMING_SPEED - 1) < 0.25)
            print(
                f"  beam {beam}, {name}: median {np.nanmedian(speeds):.1f} km/s; "
                f"{count}/{len(speeds)} to 25%"
            )
            label = name if beam == STREAMING_BEAMS[0] else None
            axes[1].plot(
                np.full(len(speeds), beam + 0.1 * index), speeds, f"C{index}.", label=label
            )
    axes[1].legend(fontsize=8)
    axes[1].axhspan(0.75 * STREAMING_SPEED, 1.25 * STREAMING_SPEED, color="0.9", zorder=0)
    axes[1].set(title="10 km/s injected", xlabel="Beam FWHM [arcsec]", ylabel="Contrast [km/s]")
    save_figure(figure, "streaming")


def measure_cpu_time(velocity, disk):
    start = time.process_time()
    assert zb3d.fit_rotation_curve(velocity, disk).streaming.shape == velocity.shape
    return time.process_time() - start


def time_fits(data):
    figure, (ax,) = create_panels(1, 1)
    galaxy = simulate.galaxy(rng=1, scale_length=4.5, axis_ratio=0.8)
    maps = zb3d.IFUMaps.read(next((data / "manga").glob("*MAPS*")))
    cases = {
        "MaNGA 7815-3702": (maps["gas_velocity"], maps.disk, 0.2),
        "76 pixels": (simulate.observe_velocity_field(galaxy, 0), galaxy.disk, 0.2),
        "600 pixels": (
            simulate.observe_velocity_field(galaxy, 0, pixel_scale=0.0624),
            galaxy.disk,
            3,
        ),
    }
    for name, (velocity, disk, limit) in cases.items():
        seconds = min(measure_cpu_time(velocity, disk) for _ in range(3))
        print(f"  {name} {velocity.shape}: {seconds:.3f} s with its streaming map (limit {limit})")
        ax.barh(name, seconds, color="C0")
        ax.plot(limit, name, "k|", markersize=20)
    ax.set(xscale="log", xlabel="CPU time [s] (ticks: limits)")
    save_figure(figure, "speed")


if __name__ == "__main__":
    run_sections(
        {"phangs": score_phangs, "ifu": score_ifu, "streaming": score_streaming, "speed": time_fits}
    )
