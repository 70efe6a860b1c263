"""Score zb3d's default model on real galaxies.

    python benchmarks/score_model.py DATA [--split test] [--weights FILE] [--baseline]

``--baseline`` scores an unsharp mask instead of the model. The last line is JSON.

*_dice
    At matched area: the truth is every pixel at or above half the vote map's peak, and the
    prediction is the same number of its highest pixels. A larger mask cannot raise it.
*_tracing
    The correlation with the vote map around each elliptical annulus, averaged over annuli. A ring
    scores 0, and radial fading has no effect. ``blue_tracing`` uses blue minus red instead of
    votes, so it is valid only for a color-blind model.
builder_mask_dice, builder_outer_recall
    The Dice score of ``threshold()``'s mask against the half-peak vote mask, and the fraction of
    the outer half of the vote mask that it covers.
filled_annuli
    The fraction of that mask's pixels in annuli that it covers by over three quarters, which have
    too few interarm pixels. ``builder_crowd_filled`` is the same for Galaxy Builder's votes.
*_auc
    The probability that a spiral's arms outscore an elliptical's, or an armless disk's; and that
    a barred spiral's bar outscores an unbarred one's.
distant_*
    HST and JWST fluxes, through ``predict``, ``measure_arms`` and their own framing, against
    published decompositions. The pitch error is a median, and counts NaN as 90 degrees.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common import read_index
from PIL import Image, ImageDraw
from scipy import ndimage, stats

lazy import zb3d

#: The side, in pixels, at which maps are compared.
SIZE = 128
#: The width of a volunteer's line, in pixels of the 512-pixel Galaxy Builder image.
ARM_WIDTH = 20
#: The peak vote fractions below which a galaxy has no arms, and no bar.
MIN_PEAK = (0.3, 0.35)
#: The fraction of a Galaxy Zoo frame that is scored, as in the paper.
ZOOM = 0.65
#: The semi-major axes of the annuli, in pixels.
RADII = np.geomspace(5, 60, 24)

#: Maps (path, zoom) to the arm map, bar map and arm mask of the central crop, top row first.
type Predictor = Callable[[Path, float], np.ndarray]
type Scores = dict[str, list]


def crop_and_resize(array: np.ndarray, zoom: float = 1.0) -> np.ndarray:
    side = len(array)
    margin = side * (1 - zoom) / 2
    image = Image.fromarray(np.ascontiguousarray(array, np.float32))
    box = (margin, margin, side - margin, side - margin)
    return np.asarray(image.resize((SIZE, SIZE), Image.BILINEAR, box))


def read_grayscale(path: Path, zoom: float = 1.0) -> np.ndarray:
    return crop_and_resize(np.asarray(Image.open(path).convert("L")) / 255, zoom)


def predict_with_model(path: Path, zoom: float, weights: str | None) -> np.ndarray:
    maps = zb3d.predict(path, zoom=zoom, weights=weights)
    return np.stack(
        [crop_and_resize(plane[::-1]) for plane in (maps.spiral, maps.bar, maps.threshold().spiral)]
    )


def predict_with_unsharp_mask(path: Path, zoom: float) -> np.ndarray:
    image = read_grayscale(path, zoom)
    radius = np.hypot(*(np.indices(image.shape) - (SIZE - 1) / 2))
    smoothed = ndimage.gaussian_filter(image, 2)
    ridges = (
        (smoothed - ndimage.gaussian_filter(image, 7)) * smoothed * (radius > 8) * (radius < 52)
    )
    return np.stack([ridges, smoothed * np.exp(-(radius**2) / 1250), ridges > ridges.max() / 3])


def compute_matched_overlap(predicted: np.ndarray, votes: np.ndarray) -> float:
    truth = (votes >= votes.max() / 2).ravel()
    return float(truth[np.argsort(-predicted.ravel(), kind="stable")[: truth.sum()]].mean())


def build_polar_sampler(image: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that samples a map as (radius, angle), on the galaxy's isophotes."""
    smoothed = ndimage.gaussian_filter(image, 2.5)
    background, center = np.percentile(smoothed, 25), SIZE // 2
    peak = smoothed[center - 3 : center + 3, center - 3 : center + 3].max()
    labels = ndimage.label(smoothed > background + 0.2 * (peak - background))[0]
    variances, axes = np.linalg.eigh(np.cov(np.nonzero(labels == labels[center, center])))
    angle = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ellipse = axes @ [max(np.sqrt(variances[0] / variances[1]), 0.3) * np.sin(angle), np.cos(angle)]
    points = ellipse[:, None] * RADII[:, None] + (SIZE - 1) / 2
    return lambda plane: ndimage.map_coordinates(plane.astype(float), points, order=1)


def correlate_annuli(
    predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Average the correlations of annuli, by default weighted by the truth's variation."""
    predicted, truth = (polar - polar.mean(axis=1, keepdims=True) for polar in (predicted, truth))
    covariance, true_std = (predicted * truth).mean(axis=1), truth.std(axis=1)
    correlation = covariance / ((predicted.std(axis=1) + 0.004) * true_std + 1e-9)
    return float(np.average(correlation, weights=true_std * RADII if weights is None else weights))


def compute_filled_fraction(annuli: np.ndarray) -> float:
    coverage = annuli.mean(axis=1)
    area = coverage * RADII**2
    return float(area[coverage > 0.75].sum() / max(area.sum(), 1e-9))


def rasterize_votes(volunteers: list[dict]) -> np.ndarray:
    total = np.zeros((2, 512, 512))
    for volunteer in volunteers:
        arms, bar = Image.new("1", (512, 512)), Image.new("1", (512, 512))
        for line in volunteer["arms"]:
            if len(line) > 1:
                ImageDraw.Draw(arms).line(
                    [tuple(point) for point in line], 1, ARM_WIDTH, joint="curve"
                )
        if volunteer["bar"]:
            ImageDraw.Draw(bar).polygon([tuple(point) for point in volunteer["bar"]], 1)
        total += [np.asarray(arms), np.asarray(bar)]
    return np.stack([crop_and_resize(plane / len(volunteers)) for plane in total])


def classify_winding(arms: np.ndarray) -> str:
    """Return S or Z, from the slope of the ridges in log-polar coordinates."""
    radius = np.geomspace(6, 55, 48)[:, None]
    angle = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    points = np.array([radius * np.sin(angle), radius * np.cos(angle)]) + (SIZE - 1) / 2
    polar = ndimage.map_coordinates(arms, points, order=1)
    polar -= polar.mean(axis=1, keepdims=True)
    azimuthal_gradient = np.roll(polar, 1, axis=1) - np.roll(polar, -1, axis=1)
    return "S" if (np.gradient(polar, axis=0) * azimuthal_gradient).sum() > 0 else "Z"


def score_galaxy_builder(directory: Path, split: str, predict: Predictor, scores: Scores) -> None:
    radius = np.hypot(*(np.indices((SIZE, SIZE)) - (SIZE - 1) / 2))
    for row in read_index(directory, split):
        name = row["dr7objid"]
        annotations = json.loads((directory / "annotations" / f"{name}.json").read_text())
        arm_votes, bar_votes = rasterize_votes(annotations["volunteers"])
        path = directory / "images" / f"{name}.png"
        arms, bar, mask = predict(path, 1.0)
        if arm_votes.max() >= MIN_PEAK[0]:
            to_polar = build_polar_sampler(read_grayscale(path))
            truth, mask = arm_votes >= arm_votes.max() / 2, mask > 0.5
            scores["builder_arm_dice"].append(compute_matched_overlap(arms, arm_votes))
            correlation = correlate_annuli(to_polar(arms), to_polar(arm_votes))
            scores["builder_arm_tracing"].append(correlation)
            overlap = 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
            scores["builder_mask_dice"].append(overlap)
            outer_truth = truth & (radius > np.median(radius[truth]))
            scores["builder_outer_recall"].append(mask[outer_truth].mean())
            scores["builder_crowd_filled"].append(compute_filled_fraction(to_polar(truth)))
        if bar_votes.max() >= MIN_PEAK[1]:
            scores["builder_bar_dice"].append(compute_matched_overlap(bar, bar_votes))


def score_gz3d_desi(directory: Path, predict: Predictor, scores: Scores) -> None:
    """Compare arms per annulus, because these volunteers often stopped at the IFU's edge."""
    for row in read_index(directory):
        zoom = ZOOM if row["source_pixels"] == "424" else 1.0
        image, arm_path, bar_path = (
            directory / f"{row['id']}_{suffix}.png" for suffix in ("image", "spiral", "bar")
        )
        arms, bar, _ = predict(image, zoom)
        if row["has_spiral"] == "True":
            to_polar = build_polar_sampler(read_grayscale(image, zoom))
            truth = to_polar(read_grayscale(arm_path, zoom))
            scores["gz3d_arm_tracing"].append(correlate_annuli(to_polar(arms), truth))
        if row["has_bar"] == "True":
            scores["gz3d_bar_dice"].append(
                compute_matched_overlap(bar, read_grayscale(bar_path, zoom))
            )


def compute_auc(positives: list, negatives: list) -> list[float]:
    return [stats.mannwhitneyu(positives, negatives)[0] / len(positives) / len(negatives)]


def score_distant(directory: Path, weights: str | None, scores: Scores) -> None:
    bar_peaks: Scores = defaultdict(list)
    pitch_errors = []
    for row in read_index(directory):
        file = np.load(directory / f"{row['id']}.npz")
        image, center = file["image"].astype(np.float32), (float(row["x"]), float(row["y"]))
        maps = zb3d.predict(image, center=center, weights=weights)
        # Sample a square around the galaxy, in which its fitted arms extend to 50 of the 64 pixels.
        y, x = np.nonzero(file["arms"] > 40)
        step = np.percentile(np.hypot(x - center[0], y - center[1]), 98) / 50
        offsets = (np.indices((SIZE, SIZE)) - (SIZE - 1) / 2) * step
        coordinates = offsets + np.reshape(center[::-1], (2, 1, 1))
        brightness, arms, truth = (
            ndimage.map_coordinates(np.nan_to_num(plane), coordinates, order=1)
            for plane in (np.arcsinh(10 * image), maps.spiral, file["arms"] / 255)
        )
        to_polar, measured = build_polar_sampler(brightness), zb3d.measure_arms(maps)
        scores["distant_arm_tracing"].append(correlate_annuli(to_polar(arms), to_polar(truth)))
        scores["distant_arm_number"].append(measured.n_arms == int(row["n_arms"]))
        if int(row["n_arms"]) > 2:
            scores["distant_many_arms"].append(scores["distant_arm_number"][-1])
        pitch_errors.append(
            np.nan_to_num(abs(measured.pitch_angle.value - float(row["pitch_angle"])), nan=90)
        )
        bar_peaks[row["barred"]].append(np.nanmax(maps.bar))
    scores["distant_pitch_error"] = [np.median(pitch_errors)]
    scores["distant_bar_auc"] = compute_auc(bar_peaks["True"], bar_peaks["False"])


def score_gz_desi(directory: Path, split: str, predict: Predictor, scores: Scores) -> None:
    spiral_peaks, elliptical_peaks, bar_peaks = [], [], defaultdict(list)
    for row in read_index(directory, split):
        path = directory / f"{row['dr8_id']}.jpg"
        arms, bar, mask = predict(path, ZOOM)
        if row["label"] == "elliptical":
            elliptical_peaks.append(np.percentile(arms, 99.5))
            scores["bars_in_ellipticals"].append(bar.max() >= 0.2)  # three volunteers in fifteen
            continue
        spiral_peaks.append(np.percentile(arms, 99.5))
        bar_peaks[row["bar"]].append(bar.max())
        red, green, blue = (
            crop_and_resize(plane, ZOOM)
            for plane in np.asarray(Image.open(path)).transpose(2, 0, 1) / 255
        )
        to_polar = build_polar_sampler(green)
        brightness = np.median(to_polar(green), axis=1) - np.percentile(green, 25)
        weights = (brightness > 0.15 * brightness[0]) * RADII
        scores["winding"].append(classify_winding(arms) == row["label"])
        scores["blue_tracing"].append(
            correlate_annuli(
                to_polar(arms), to_polar(ndimage.gaussian_filter(blue - red, 1)), weights
            )
        )
        scores["filled_annuli"].append(compute_filled_fraction(to_polar(mask > 0.5)))
    scores["arms_in_ellipticals"] = [value >= 0.1 for value in elliptical_peaks]
    scores["spiral_auc"] = compute_auc(spiral_peaks, elliptical_peaks)
    scores["bar_auc"] = compute_auc(bar_peaks["yes"], bar_peaks["no"])
    if (disks := directory.with_name("decals_disks")).is_dir():
        armless = [row["id"] for row in read_index(disks, split) if row["ring"] == "0"]
        peaks = [np.percentile(predict(disks / f"{name}.jpg", ZOOM)[0], 99.5) for name in armless]
        scores["armless_auc"] = compute_auc(spiral_peaks, peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--weights")
    parser.add_argument("--baseline", action="store_true")
    args = parser.parse_args()
    predict = partial(predict_with_model, weights=args.weights)
    if args.baseline:
        predict = predict_with_unsharp_mask
    scores: Scores = defaultdict(list)
    score_galaxy_builder(args.data / "galaxy_builder", args.split, predict, scores)
    if (args.data / "gz3d_desi").is_dir():
        score_gz3d_desi(args.data / "gz3d_desi", predict, scores)
    score_gz_desi(args.data / "gz_desi", args.split, predict, scores)
    if not args.baseline:
        score_distant(args.data / "distant", args.weights, scores)
    for name, values in scores.items():
        error = f"± {stats.sem(values):.3f} (n = {len(values)})" if len(values) > 1 else ""
        print(f"{name:22}{np.mean(values):.3f} {error}")
    print(json.dumps({name: round(float(np.mean(values)), 3) for name, values in scores.items()}))


if __name__ == "__main__":
    main()
