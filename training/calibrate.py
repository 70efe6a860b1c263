"""Calibrate a trained model's probabilities and errors.

    python training/calibrate.py DATA WORK/weights.safetensors zb3d/model/compact.safetensors

The presence probabilities and the disk's error are fitted to EFIGI's held-out training rows. No
such labels exist for the arm count, the pitch angle and the bar's radius, which use simulations.
The pitch angle is divided by --pitch-ratio, which ``benchmarks/accuracy.py DATA pitch_ratio``
measures against Galaxy Builder's training rows, for a model that was calibrated without it.
Each correction is linear in the head's outputs, so it is merged into the last layer.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from canvas import Canvas
from catalogs import FIRST_SHAPE_FOLD, HELD_OUT_FOLD, MIN_AXIS_RATIO, get_fold, read_efigi_classes
from real import read_training_rows
from scipy import optimize, special
from simulations import draw_simulated
from torch import Tensor
from warping import crop_examples

from examples import Examples
from zb3d.geometry.disk_shape import DiskShape
from zb3d.model import Predictor, UNet, load_weights, save_weights
from zb3d.model.parameter_head import Parameters
from zb3d.segmentation.structure import StructureEstimate

#: The fraction of a normal distribution within one standard deviation.
ONE_SIGMA = math.erf(math.sqrt(0.5))
BATCH_SIZE = 16


def fit_logistic(logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Return the gain and the offset of ``logits`` that minimize the cross-entropy."""

    def compute_entropy(coefficients: np.ndarray) -> float:
        scaled = coefficients[0] * logits + coefficients[1]
        return float(np.mean(np.logaddexp(0, scaled) - scaled * targets))

    gain, offset = optimize.minimize(compute_entropy, [1, 0]).x
    return gain, offset


def fit_log_error_offset(residuals: np.ndarray, errors: np.ndarray) -> float:
    """Return the logarithm of the factor that makes ``errors`` one-sigma intervals."""
    return math.log(np.nanquantile(np.abs(residuals) / errors, ONE_SIGMA))


def calibrate_on_efigi(
    network: UNet, directory: Path, gains: Parameters, offsets: Parameters
) -> None:
    predictor, all_rows = Predictor(network), read_training_rows(directory)

    def predict_structure(row: dict[str, str]) -> StructureEstimate:
        return predictor(directory / f"{row['id']}.jpg").metadata.structure

    rows = [row for row in all_rows if get_fold(row) == HELD_OUT_FOLD]
    estimates = map(predict_structure, rows)
    logits = special.logit(
        [(e.arm_probability, e.bar_probability, e.ring_probability) for e in estimates]
    )
    # EFIGI's weakest class, 0.25, is a marginal detection, and counts as one half.
    for index, targets in enumerate(np.minimum(2 * read_efigi_classes(rows), 1).T):
        valid = np.isfinite(targets + logits[:, index])
        gain, offset = fit_logistic(logits[valid, index], targets[valid])
        gains.presence_logits[0, index], offsets.presence_logits[0, index] = gain, offset

    residuals, errors = [], []
    for row in all_rows:
        ratio = float(row["disk_axis_ratio"] or "nan")
        if get_fold(row) < FIRST_SHAPE_FOLD and ratio > MIN_AXIS_RATIO:
            shape = predict_structure(row).disk_shape
            residual = (
                shape.elongation - DiskShape(ratio, float(row["disk_position_angle"]), 0).elongation
            )
            residuals.append((residual.real, residual.imag))
            errors.append([shape.error])
    offsets.elongation[0, -1] = fit_log_error_offset(np.array(residuals), np.array(errors))


@torch.no_grad()
def calibrate_on_simulations(
    network: UNet, count: int, gains: Parameters, offsets: Parameters
) -> None:
    generator, batches = torch.Generator().manual_seed(0), []
    columns: list[Tensor] = []
    for _ in range(count // BATCH_SIZE):
        batch = crop_examples(draw_simulated(Canvas(BATCH_SIZE, generator), None))
        columns.append(network.compute_structure(batch.images[:, None])[1])
        batches.append(batch._replace(images=batch.images[:, :0], maps=batch.maps[:, :0]))
    parameters, targets = (
        Parameters.from_columns(torch.cat(columns)),
        Examples.concatenate_batches(batches),
    )
    for name in ("log_pitch", "log_bar_radius"):
        value, log_error = getattr(parameters, name).numpy().T
        residuals = value - getattr(targets, name)[:, 0].numpy()
        getattr(offsets, name)[0, -1] = fit_log_error_offset(residuals, np.exp(log_error))

    def compute_entropy(gain: float) -> float:
        log_probabilities = (gain * parameters.arm_count_logits).log_softmax(dim=1)
        return -float((targets.arm_count_probabilities * log_probabilities).nansum())

    gains.arm_count_logits[:] = optimize.minimize_scalar(compute_entropy, bounds=(0.1, 3)).x


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--simulations", type=int, default=512)
    parser.add_argument("--pitch-ratio", type=float, default=1)
    parser.add_argument("--overwrite", action="store_true")
    args = parser.parse_args(arguments)
    network = load_weights(args.weights).requires_grad_(False)
    layer = network.parameter_head.output
    gain, offset = torch.ones(1, layer.out_features), torch.zeros(1, layer.out_features)
    gains, offsets = Parameters.from_columns(gain), Parameters.from_columns(offset)
    calibrate_on_efigi(network, args.data / "efigi", gains, offsets)
    calibrate_on_simulations(network, args.simulations, gains, offsets)
    offsets.log_pitch[0, 0] = -math.log(args.pitch_ratio)
    print(f"gains: {gains}\noffsets: {offsets}")
    layer.weight.mul_(gain.T)
    layer.bias.mul_(gain[0]).add_(offset[0])
    save_weights(network, args.output, half=True, overwrite=args.overwrite)


if __name__ == "__main__":
    main()
