"""End-to-end tests on images from an independent simulator. See benchmarks/real_sky.py."""

import helpers
import numpy as np
import pytest
import real_sky
import skies
from astropy import units as u

import zb3d

RED = real_sky.G_TO_R_RATIO


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.fixture
def measure_disk(tmp_path):
    return lambda planes: zb3d.Disk.measure(
        zb3d.Cutout.read(skies.write_cutout(tmp_path / "a.fits", planes))
    )


def observe_disk(disk, rng, **options):
    return skies.observe_bands([RED * disk.render_flux(), disk.render_flux()], rng, **options)


@pytest.mark.parametrize(
    "conditions",
    [{"seeing": (1.29, 1.18)}, {"seeing": (1.6, 1.15)}, {"sky": (0, 1)}, {"sky": (0.17, 0)}],
)
def test_color_differences_are_zero_for_uniform_color(rng, conditions):
    residuals = []
    for _ in range(4):
        disk = real_sky.sample_spiral(rng, bar=4.5, length=3.5)
        planes = observe_disk(
            disk, rng, points=skies.sample_stars(rng, 256, 4, min_separation=17), **conditions
        )
        row = real_sky.read_galaxy(disk, planes).measure([])
        outer_residual = np.mean(row["all_flux_profile"][-6:].value) - 0.6
        differences = [row[f"{region}_color_difference"].value for region in ("arm", "bar")]
        residuals.append([*differences, outer_residual])
    assert (np.abs(np.mean(residuals, axis=0)) < [0.01, 0.01, 0.03]).all()


def test_bar_color_is_biased_without_preprocessing(rng):
    disk = real_sky.sample_spiral(rng, bar=4.5, length=3.5)
    planes = observe_disk(
        disk, rng, seeing=(1.6, 1.15), points=skies.sample_stars(rng, 256, 4, min_separation=17)
    )
    assert (
        real_sky.read_galaxy(disk, planes, clean=False).measure([])["bar_color_difference"].value
        > 0.02
    )


def test_mask_includes_star_on_disk_but_not_clumps(rng):
    disk, values = real_sky.sample_spiral(rng, ratio=0.9), []
    flux = 0.88 * disk.render_flux() + disk.render_flux().sum() * disk.render_clumps(rng, 40, 0.12)
    for points in ((), [(150, 140, 150, 0.6)]):
        planes = skies.observe_bands([RED * flux, flux], np.random.default_rng(0), points=points)
        galaxy = real_sky.read_galaxy(disk, planes)
        values.append(galaxy.contrast("r", n_rotations=0).value)
        if not points:
            assert flux[galaxy["r"].mask].sum() < 0.03 * flux.sum()
    assert galaxy["r"].mask[140, 150] and abs(values[1] / values[0] - 1) < 0.03


@pytest.mark.parametrize("stars", [[(9, 0, 10)], [(0, 10, 0.3), (0, -10, 0.3)]])
def test_geometry_is_unbiased_by_bright_stars(rng, measure_disk, stars):
    disk = skies.Disk()
    points = [
        (
            127.5 + x / skies.PIXEL_SCALE,
            127.5 + y / skies.PIXEL_SCALE,
            fraction * disk.render_flux().sum(),
            0.6,
        )
        for x, y, fraction in stars
    ]
    assert real_sky.matches_default_disk(measure_disk(observe_disk(disk, rng, points=points)))


def test_geometry_is_recovered_with_masked_center(rng, measure_disk):
    disk = skies.Disk()
    assert real_sky.matches_default_disk(
        measure_disk(np.where(disk.projected_radius < 3, np.nan, observe_disk(disk, rng)))
    )


def test_r90_is_independent_of_image_size(rng, measure_disk):
    small = observe_disk(skies.Disk(), rng)
    large = np.array(
        [skies.NOISE[band] * skies.sample_correlated_noise(rng, 2000) for band in "gr"], "f4"
    )
    large[:, 872:1128, 872:1128] = small
    assert abs(measure_disk(large).r90 / measure_disk(small).r90 - 1) < 0.05


def test_pitch_angle_is_unbiased_for_face_on_disk_with_strong_arms(rng):
    disk = real_sky.sample_spiral(rng, ratio=1, arms=0.4, pitch=25, bar=4.5, length=4)
    assert abs(real_sky.read_galaxy(disk, observe_disk(disk, rng)).arms.pitch_angle.value - 25) < 3


def test_contrast_error_is_calibrated_for_clumpy_tracer(rng):
    disk = real_sky.sample_spiral(rng, length=4)
    maps = {str(n): real_sky.render_halpha(disk, rng) for n in range(60)} | {
        "real": real_sky.render_halpha(disk, rng, 2)
    }
    galaxy = real_sky.read_galaxy(disk, observe_disk(disk, rng), maps=maps)
    contrasts = [galaxy.contrast(name, n_rotations=0) for name in maps]
    *null_snr, signal_snr = (abs(contrast.value - 1) / contrast.error for contrast in contrasts)
    assert 0.55 <= np.mean(np.less(null_snr, 1)) <= 0.85 and max(null_snr) < 3 < signal_snr
    assert all(contrast.noise_error < contrast.error for contrast in contrasts)


def test_contrast_has_no_p_value_on_segmented_image(rng):
    pytest.importorskip("torch")
    disk = real_sky.sample_spiral(rng)
    contrast = real_sky.read_galaxy(disk, observe_disk(disk, rng), predicted=True).contrast("r")
    assert "same_image" in contrast.flags and np.isnan(contrast.p_value)


def test_spectra_recover_line_width_with_velocity_field(galaxy):
    x, _ = galaxy.disk.to_plane(galaxy.ifu.grid)
    velocity, wavelengths = 180 * np.tanh(x / 3), np.arange(6540.0, 6590, 0.5)
    offsets = (wavelengths / 6564.6 - 1) * 299792.458
    lines = np.exp(-0.5 * ((offsets[:, None, None] - velocity) / 70) ** 2)
    cube = zb3d.Cube(lines, wavelengths * u.AA, galaxy.ifu.wcs)
    maps = {"gas_velocity": zb3d.SkyMap(velocity * u.km / u.s, galaxy.ifu.wcs)}
    spectra = zb3d.Galaxy(
        galaxy.segmentation, cube=cube, maps=maps, disk=galaxy.disk, alignment="skip"
    ).spectra()
    for region in ("arm", "interarm"):
        flux = np.nan_to_num(spectra["value"][spectra["region"] == region].value)
        assert np.sqrt(flux @ offsets**2 / flux.sum()) == pytest.approx(70, abs=4)


def test_contrast_is_in_range_for_image_with_pedestal(data):
    pytest.importorskip("torch")
    cutout = zb3d.Cutout.read(data / "other_surveys" / "sdss" / "1237667735062577326.fits")
    corner = np.zeros(cutout.shape, bool)
    corner[0, 0] = True
    for image in (cutout, cutout.masked(corner)):
        assert 1.1 < zb3d.Galaxy(cutout=image).contrast("r", n_rotations=0).value < 1.35


def test_axis_ratio_of_ringed_disk_is_unbiased_by_lens(data):
    disk = zb3d.Disk.measure(zb3d.Cutout.read(data / "legacy" / "ring.fits"))
    assert disk.axis_ratio == pytest.approx(0.46, abs=0.05) and disk.r90 > 17 * u.arcsec


@pytest.mark.parametrize("star", [(130, 114, 344), (135, 126, 480), (120, 121, 112)])
def test_center_is_nucleus_despite_adjacent_bright_star(rng, measure_disk, star):
    disk = real_sky.sample_spiral(rng, length=3, ratio=0.8)
    measured = measure_disk(observe_disk(disk, rng, points=[(*star, 0.6)]))
    assert measured.center.separation(helpers.CENTER).arcsec < 0.3
    assert measured.r90.value == pytest.approx(
        measure_disk(observe_disk(disk, rng)).r90.value, rel=0.15
    )


def test_outer_clumps_are_not_masked(rng):
    masked_fractions = []
    for _ in range(4):
        disk = real_sky.sample_spiral(rng)
        flux = 0.7 * disk.render_flux() + disk.render_flux().sum() * disk.render_clumps(
            rng, 40, 0.3
        )
        planes = skies.observe_bands(
            [RED * flux, flux], rng, points=skies.sample_stars(rng, 256, 3, min_separation=25)
        )
        masked_fractions.append(
            flux[real_sky.read_galaxy(disk, planes)["r"].mask].sum() / flux.sum()
        )
    assert np.mean(masked_fractions) < 0.03


def test_blue_clump_and_tidal_tail_are_not_masked(data):
    cutout = zb3d.Cutout.read(data / "legacy" / "spiral_a.fits")
    assert cutout.cleaned()["r"].mask[zb3d.Disk.measure(cutout).contains(cutout)].mean() < 0.01


def test_offset_is_unbiased_by_image_psf(rng):
    pytest.importorskip("torch")
    offsets = []
    for _ in range(5):
        disk = real_sky.sample_spiral(rng, length=4)
        maps = {"gas": real_sky.render_halpha(disk, rng, 2, clump_fraction=0.01)}
        offsets.append(
            real_sky.read_galaxy(disk, observe_disk(disk, rng), True, maps=maps).offset("gas")[
                "value"
            ]
        )
    assert np.isnan(offsets[0][0]) and np.abs(np.median(offsets, axis=0)[1:5]).max() < 3


@pytest.mark.parametrize(
    ("name", "expected_fwhm", "origin"),
    [("spiral_b", (1.44, 0.98), "stars"), ("spiral_a", (1.60, 1.42), "survey median")],
)
def test_psf_estimate_ignores_streaks_and_tails(data, name, expected_fwhm, origin):
    record = zb3d.Cutout.read(data / "legacy" / f"{name}.fits").cleaned(bands="gr").meta["cleaning"]
    assert [record[band]["seeing"] for band in "gr"] == pytest.approx(expected_fwhm, abs=0.08)
    assert record["r"]["seeing_from"] == origin


def test_faint_red_sources_are_masked_on_clumpy_disk():
    simulated = zb3d.simulate.galaxy(
        4, n_arms=2, bar_length=9, scale_length=4, axis_ratio=0.85, pitch_angle=22
    )
    mask = zb3d.Galaxy(simulated.segmentation, cutout=simulated.cutout)["r"].mask
    assert mask[114, 213] and mask[214, 144]
    assert not mask[201, 150]  # a clump


def test_background_galaxies_on_disk_are_masked_using_z_band(data):
    cutout = zb3d.Cutout.read(data / "legacy" / "spiral_b.fits")
    mask = cutout.cleaned(zb3d.Disk.measure(cutout))["r"].mask
    assert mask[104, 78] and mask[200, 292] and mask[150:250, 150:250].mean() < 0.01
