"""Measure zb3d's accuracy, as docs/validation.md reports it.

    python benchmarks/accuracy.py DATA [PART ...]

The parts are clean, through_model, colors, errors, winding, builder, pitch_ratio, bars, real_bars
and learning. DATA is the directory of real data that CONTRIBUTING.md describes.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy import units as u
from builder_truth import fit_pitch_angle, measure_bar_length, measure_drawn_pitch, read_subjects
from common import read_index, run_sections
from scipy import ndimage

import zb3d
from zb3d import simulate
from zb3d.formats.surveys.manga import CORRELATION


def print_errors(label, errors, unit=""):
    errors = np.asarray(errors, float)
    absolute = np.abs(errors[np.isfinite(errors)])
    print(
        f"  {label}: median {np.nanmedian(errors):+.2f}{unit}, "
        f"median size {np.median(absolute):.2f}, 90% under {np.percentile(absolute, 90):.2f}, "
        f"largest {absolute.max():.2f} ({absolute.size} of {errors.size})"
    )


def wrap_angle(degrees):
    return (degrees + 90) % 180 - 90


def score_morphology(segment):
    """Score the arms and bars of the maps that ``segment`` returns for simulated galaxies."""
    rng = np.random.default_rng(77)
    pitch_errors, length_errors, angle_errors = [], [], []
    has_bar, detects_bar, count_correct, winding_correct = np.zeros((4, 200), bool)
    for index in range(200):
        mock = simulate.galaxy(
            [77, index],
            n_arms=1 + index % 4,
            ring_radius=0,
            irregularity=0,
            axis_ratio=np.cos(np.radians(rng.uniform(0, 55))),
            pitch_angle=rng.uniform(10, 35),
        )
        maps, truth = segment(mock), mock.truth
        arms, bar = zb3d.measure_arms(maps, mock.disk), zb3d.measure_bar(maps, mock.disk)
        pitch_errors.append(arms.pitch_angle.value - truth.pitch_angle)
        count_correct[index] = arms.n_arms == truth.n_arms
        winding_correct[index] = arms.winding == truth.winding
        has_bar[index], detects_bar[index] = truth.bar_length > 0, bar.peak >= 0.2
        if truth.bar_length:
            length_errors.append(100 * (bar.deprojected_length.value / truth.bar_length - 1))
            angle_errors.append(wrap_angle(bar.deprojected_angle.value - truth.bar_angle))
    recall, false_positive_rate = detects_bar[has_bar].mean(), detects_bar[~has_bar].mean()
    count_accuracy, winding_accuracy = count_correct.mean(), winding_correct.mean()
    print(f"  arm number right {count_accuracy:.1%}, winding right {winding_accuracy:.1%}")
    print(f"  bars found {recall:.1%}, false {false_positive_rate:.1%}")
    print_errors("pitch", pitch_errors, " deg")
    print_errors("bar length", length_errors, "%")
    print_errors("bar angle", angle_errors, " deg")


def score_colors(_):
    disabled = dict.fromkeys(("color_gradient", "bulge_color", "dust", "stars", "neighbors"), 0)
    cases = (
        ("true masks", 9, -0.1, 0.08),
        ("true masks", 3.5, -0.1, 0.08),
        ("true masks", 3.5, 0, 0),
        ("predict", 3.5, 0, 0),
    )
    for source, scale_length, arm_color, bar_color in cases:
        is_predicted, excesses = source == "predict", []
        parameters = disabled | {"arm_color": arm_color, "bar_color": bar_color}
        parameters |= {"scale_length": scale_length, "bar_length": 2.8 * scale_length}
        for index in range(100 if is_predicted else 20):
            mock = simulate.galaxy([78, index], noise=2 if is_predicted else 1, **parameters)
            masks = (zb3d.predict(mock.cutout) if is_predicted else mock.segmentation).threshold()
            table = zb3d.color_profile(mock.cutout, masks, mock.disk, bins=1, radius_range=(0, 1))
            excesses.append(table["value"].value[:2] - mock.truth.color)
        mean = np.nanmean(excesses, axis=0)
        error = np.nanstd(excesses, axis=0) / np.sqrt(len(excesses))
        print(
            f"  {source}, scale length {scale_length}: put in {arm_color}, {bar_color}; "
            f"found {mean.round(4)} +- {error.round(4)}"
        )


def score_uncertainties(_):
    rng = np.random.default_rng(79)
    mock = simulate.galaxy(79, n_arms=2, noise=0, clumps=0, scale_length=4)
    halpha, masks, disk = mock.ifu["Halpha"], mock.segmentation.threshold(), mock.disk

    def draw_noise():
        white = rng.normal(size=halpha.shape)
        correlated = ndimage.gaussian_filter(white, CORRELATION / np.sqrt(2), mode="wrap")
        return correlated * CORRELATION * np.sqrt(2 * np.pi)

    def measure(skymap):
        contrast = zb3d.arm_contrast(skymap, masks, disk, bins=1, n_rotations=0)
        mean = zb3d.region_statistics(skymap, masks, disk, regions="arm")[0]
        return [contrast.value, mean["value"].value], [contrast.noise_error, mean["error"].value]

    expected = measure(halpha)[0]
    noisy = (
        halpha.with_data(halpha.data + 0.5 * draw_noise(), uncertainty=0.5) for _ in range(2000)
    )
    values, errors = np.swapaxes([measure(skymap) for skymap in noisy], 0, 1)
    coverage = np.mean(np.abs(values - expected) < errors, axis=0)
    print("  68% intervals cover (contrast, arm mean):", coverage)

    radius = disk.polar(halpha)[0].to_value(u.arcsec)
    armless = (halpha.with_data(np.exp(-radius / 4 + 0.3 * draw_noise())) for _ in range(600))
    p_values = np.array([zb3d.arm_contrast(m, masks, disk, bins=1).p_value for m in armless])
    print("  false alarms at 0.05 and 0.1:", np.mean(p_values <= 0.05), np.mean(p_values <= 0.1))

    steep_disk, contrasts = halpha.with_data(np.exp(-radius / 1.5)), []
    for seed in range(50):
        unrelated = simulate.galaxy(seed, ra=mock.truth.ra, dec=mock.truth.dec).segmentation
        unrelated_masks = unrelated.threshold(rng.uniform(30, 90))
        contrasts.append(zb3d.arm_contrast(steep_disk, unrelated_masks, disk, n_rotations=0).value)
    low, high = np.nanmin(contrasts), np.nanmax(contrasts)
    print(f"  a steep disk under 50 masks: {low:.3f} to {high:.3f}")


def score_winding(data_directory):
    directory = data_directory / "gz_desi"
    rows = [row for row in read_index(directory, "test") if row["label"] in "SZ"]
    results = [zb3d.measure_arms(zb3d.predict(directory / f"{row['dr8_id']}.jpg")) for row in rows]
    correct = sum(arms.winding == row["label"] for arms, row in zip(results, rows, strict=True))
    flag_lists = [arms.flags for arms in results if arms.n_arms]
    unflagged = sum(not flags for flags in flag_lists)
    disk_flags_only = sum(all(flag.startswith("disk_") for flag in flags) for flags in flag_lists)
    print(
        f"  {correct} of {len(rows)} windings are right; {unflagged} have a pitch and no flag, "
        f"and {disk_flags_only} none but the disk's"
    )
    print("  by number of arms:", np.bincount([arms.n_arms for arms in results]))


def score_builder_pitch(data_directory):
    directory, pitches = data_directory / "galaxy_builder", []
    for row in read_index(directory, "test"):
        subjects = [*read_subjects(directory, row), {"aggregate_arms": None}][:2]
        maps = zb3d.predict(directory / "images" / f"{row['dr7objid']}.png", zoom=1)
        references = [fit_pitch_angle(subject["aggregate_arms"]) for subject in subjects]
        arms = zb3d.measure_arms(maps)
        drawn_pitch = measure_drawn_pitch(directory, row, arms)
        pitches.append([arms.pitch_angle.value, drawn_pitch, *references])
    measured, drawn, first, second = np.transpose(pitches)
    print_errors("pitch, zb3d less the polylines", (measured - drawn)[np.isfinite(drawn)], " deg")
    errors = [(measured - reference)[np.isfinite(reference)] for reference in (first, second)]
    print_errors("pitch, zb3d less one round", np.concatenate(errors), " deg")
    repeat_errors = (first - second)[np.isfinite(first + second)]
    print_errors("pitch, one round less the other", repeat_errors, " deg")


def measure_pitch_ratio(data_directory):
    """Print the network's pitch angle over the volunteers', for training/calibrate.py."""
    directory, ratios = data_directory / "galaxy_builder", []
    for row in read_index(directory, "train"):
        with np.load(directory / "linear" / f"{row['dr7objid']}.npz") as planes:
            flux = np.where(planes["masked"], np.nan, planes["r"])[::-1].astype(np.float32)
        arms = zb3d.measure_arms(zb3d.predict(flux))
        if (drawn_pitch := measure_drawn_pitch(directory, row, arms)) > 0:
            ratios.append(arms.pitch_angles["network"].value / drawn_pitch)
    print(f"  median {np.nanmedian(ratios):.3f} for {np.isfinite(ratios).sum()} galaxies")


def score_simulated_bars(_):
    length_errors, z_scores, angle_errors, barred, unbarred = [], [], [], [], []
    with tempfile.TemporaryDirectory() as directory:
        for index in range(200):
            mock, path = simulate.galaxy([81, index]), Path(directory) / f"{index}.fits"
            mock.write_cutout(path)
            bar, true_length = zb3d.Galaxy.read(cutout=path).bar, mock.truth.bar_length
            (barred if true_length else unbarred).append(bar.length > 0)
            if true_length and bar.length > 0:
                error = bar.deprojected_length.value - true_length
                length_errors.append(100 * error / true_length)
                z_scores.append(error / bar.deprojected_length_error.value)
                true_angle = zb3d.measure_bar(mock.segmentation).position_angle
                angle_errors.append(wrap_angle((bar.position_angle - true_angle).value))
    print(f"  found {sum(barred)} of {len(barred)}, false {sum(unbarred)} of {len(unbarred)}")
    print_errors("deprojected length", length_errors, "%")
    print(
        f"  68% of lengths within {np.ptp(np.percentile(length_errors, [16, 84])) / 2:.1f}%, "
        f"standard deviation {np.std(length_errors):.1f}%, "
        f"covered {np.mean(np.abs(z_scores) < 1):.0%}"
    )
    print_errors("angle", angle_errors, " deg")


def score_real_bars(data_directory):
    directory, length_errors, angle_errors = data_directory / "galaxy_builder", [], []
    for row in read_index(directory, "test"):
        if row["has_aggregate_bar"] == "True":
            subjects = read_subjects(directory, row)
            reference = np.nanmean([measure_bar_length(s["aggregate_bar"]) for s in subjects])
            file = np.load(directory / "linear" / f"{row['dr7objid']}.npz")
            cutout = zb3d.Cutout({"r": zb3d.SkyMap(file["r"], mask=file["masked"])})
            length = zb3d.Galaxy(cutout=cutout).bar.length.value * 512 / len(file["r"])
            length_errors.append(100 * (length / reference - 1))
    print_errors("length against Galaxy Builder", length_errors, "%")
    directory = data_directory / "distant"
    for row in read_index(directory):
        if row["barred"] == "True":
            image = np.load(directory / f"{row['id']}.npz")["image"].astype(np.float32)
            center = float(row["x"]), float(row["y"])
            maps, disk = zb3d.predict(image, center=center), zb3d.Disk.measure(image, near=center)
            angle = zb3d.measure_bar(maps, disk, image=image).position_angle.value
            angle_errors.append(wrap_angle(angle - float(row["bar_position_angle"])))
    print_errors("angle against Chugunov et al.", angle_errors, " deg")


def score_training(_):
    examples = []
    for index in range(160):
        maps = simulate.galaxy([80, index]).segmentation
        votes = np.rint(255 * np.array([maps.spiral, maps.bar])).astype(np.uint8)
        examples.append(zb3d.model.Example(str(index), maps.image, votes, zoom=0.6))
    settings = {"architecture": replace(zb3d.model.PAPER, size=64), "batch_size": 4, "epochs": 25}
    with tempfile.TemporaryDirectory() as directory:
        run = zb3d.model.train(examples, directory, progress=False, **settings)
        print("  validation loss:", np.round(run.history["validation_loss"][::4].data, 4))
        zb3d.model.evaluate(run.test, weights=run.weights).pprint_all()


SECTIONS = frozendict(
    clean=lambda _: score_morphology(lambda mock: mock.segmentation),
    through_model=lambda _: score_morphology(lambda mock: zb3d.predict(mock.cutout)),
    colors=score_colors,
    errors=score_uncertainties,
    winding=score_winding,
    builder=score_builder_pitch,
    pitch_ratio=measure_pitch_ratio,
    bars=score_simulated_bars,
    real_bars=score_real_bars,
    learning=score_training,
)

if __name__ == "__main__":
    run_sections(SECTIONS)
