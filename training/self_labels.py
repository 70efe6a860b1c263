"""Model labels for real disks.

They are predictions averaged over flips, rotations and zooms, corrected by the catalogues' classes.
"""

import math

import torch
from canvas import INPUT_SIZE, crop_center, smooth_step
from catalogs import Catalog
from heads import HEAD_COUNT, compute_outputs
from real import STORED_SIZE
from ring_labels import label_ring
from torch import Tensor
from torch.nn import functional
from visibility import MAX_ARM_LABEL

from examples import MODEL_LABELLED_MAPS, Examples
from zb3d.model import UNet
from zb3d.model.parameter_head import Parameters
from zb3d.model.symmetry import apply_symmetries, restore_parameters

#: The crop sides in pixels, and the indices of the flips and rotations applied to each crop.
GPU_AUGMENTATIONS = (344, 280, 224, 170), tuple(range(8))
CPU_AUGMENTATIONS = (300, 224, 170), (0, 3, 5)
#: The weight of each head in the average.
HEAD_WEIGHTS = (0.4, 0.3, 0.3)
#: Averaging widens an arm, which this exponent reverses.
ARM_EXPONENT = 1.15
#: Arm count logits are multiplied by this, which moves decision boundaries away from the examples.
COUNT_SHARPENING = 1.5


def _predict_symmetry(network: UNet, images: Tensor, index: int) -> tuple[Tensor, Tensor]:
    """Return the maps and parameter columns predicted under the symmetry ``index``."""
    symmetries = torch.full((len(images),), index, device=images.device)
    logits, parameters = compute_outputs(
        network, apply_symmetries(images[:, None], symmetries)[:, 0]
    )
    planes, weights = logits.sigmoid(), images.new_tensor(HEAD_WEIGHTS).view(HEAD_COUNT, 1, 1, 1)
    ridges_and_bar = (planes[:, :-1].unflatten(1, (HEAD_COUNT, 2)) * weights).sum(dim=1)
    maps = torch.cat([ridges_and_bar, ridges_and_bar[:, :1] * planes[:, -1:]], dim=1)
    columns = restore_parameters(torch.cat(parameters, dim=1), symmetries)
    return apply_symmetries(maps, symmetries, inverse=True), columns


def average_predictions(
    network: UNet, images: Tensor, sides: tuple, symmetries: tuple
) -> tuple[Tensor, Tensor]:
    weighted_sum, total_weight, all_columns = 0, 0, []
    for side in sides:
        crop = crop_center(images.float(), side)[:, None]
        crop = functional.interpolate(crop, INPUT_SIZE, mode="bicubic", antialias=side > INPUT_SIZE)
        maps, columns = zip(
            *(_predict_symmetry(network, crop[:, 0], i) for i in symmetries), strict=True
        )
        maps = functional.interpolate(sum(maps) / len(maps), side, mode="bilinear", antialias=True)
        # A narrow crop may omit the outer disk.
        all_columns += columns if side >= INPUT_SIZE else ()
        # Downweight the edges of each crop, and wide crops, which undersample the galaxy.
        edge_distance = 1 - torch.linspace(-1, 1, side, device=maps.device).abs()
        taper = smooth_step(edge_distance, 0, 0.3) + 1e-3
        weight = taper * taper[:, None] * (0.4 if side > 280 else 1)
        padding = ((STORED_SIZE - side) // 2,) * 4
        weighted_sum = weighted_sum + functional.pad(maps * weight, padding)
        total_weight = total_weight + functional.pad(weight, padding)
    return weighted_sum / total_weight.clamp(min=1e-6), torch.stack(all_columns).mean(dim=0)


def has_s_winding(arms: Tensor) -> Tensor:
    """Return whether each arm map winds S-wise, from its ridge slope in log-polar coordinates."""
    radius = torch.logspace(1, math.log10(96), 48, device=arms.device)[:, None]
    angle = torch.arange(128, device=arms.device) * math.tau / 128
    grid = torch.stack([radius * angle.cos(), radius * angle.sin()], dim=-1) / (STORED_SIZE / 2)
    polar = functional.grid_sample(arms, grid.expand(len(arms), -1, -1, -1), align_corners=False)
    polar = polar - polar.mean(dim=3, keepdim=True)
    slope = torch.gradient(polar, dim=2)[0] * (polar.roll(1, 3) - polar.roll(-1, 3))
    return slope.sum(dim=(1, 2, 3)) > 0


def correct_rings(ridges: Tensor, rings: Tensor, presence: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ring maps that agree with the ring classes, and the weights of their losses."""
    is_absent = presence[:, 0] == 0
    rings, weights = rings * ~is_absent.view(-1, 1, 1), is_absent.float()
    for row in (presence[:, 1] == 1).nonzero()[:, 0].tolist():
        if (label := label_ring(ridges[row], rings[row])) is not None:
            rings[row], weights[row] = label, 1
    return rings, weights


def _correct_arms(arms: Tensor, presence: Tensor, has_ring: Tensor) -> Tensor:
    peak, levels = arms.amax(dim=(1, 2)), presence.unbind(dim=1)
    # Low probabilities are underconfident in a secure spiral.
    is_secure = (levels[0] == 1) & (levels[1] != 0)
    target_peak = torch.where(is_secure, (0.45 + 0.55 * peak).clamp(max=MAX_ARM_LABEL), peak)
    is_armless = (levels[0] != 1) & (levels[1] == 0) & ~has_ring
    target_peak = target_peak * (1 - 0.6 * is_armless)
    return (arms / peak.view(-1, 1, 1)) ** ARM_EXPONENT * target_peak.view(-1, 1, 1)


def _correct_bar(bar: Tensor, presence: Tensor) -> Tensor:
    peak = bar.amax(dim=(1, 2))
    # A low bar probability is often a false positive on a bulge.
    target_peak = (1.1 * peak * smooth_step(peak, 0.08, 0.35)).clamp(max=0.9)
    target_peak = target_peak * (1 - 0.7 * (presence[:, 0] == 0))
    min_peak = (4 * peak).clamp(max=0.5) * (presence[:, 0] == 1) + 0.15 * (presence[:, 1] == 1)
    return bar * (target_peak.maximum(min_peak) / peak).view(-1, 1, 1)


def _label_batch(network: UNet, examples: Examples, windings: Tensor, maps_only: bool) -> Examples:
    augmentations = CPU_AUGMENTATIONS if windings.device.type == "cpu" else GPU_AUGMENTATIONS
    maps, columns = average_predictions(network, examples.images, *augmentations)
    parameters, (arm_presence, bar_presence, ring_presence) = (
        Parameters.from_columns(columns),
        examples.presence.unbind(dim=1),
    )
    ring, ring_weights = correct_rings(maps[:, 0], maps[:, 2], ring_presence)
    arms = _correct_arms(maps[:, 0], arm_presence, ring.amax(dim=(1, 2)) > 0.5).maximum(ring)
    maps = torch.stack([arms, _correct_bar(maps[:, 1], bar_presence), ring], dim=1)
    map_weights = maps.new_tensor(MODEL_LABELLED_MAPS).repeat(len(maps), 1)
    map_weights[:, -1] = ring_weights
    labelled = examples._replace(
        maps=(255 * maps.nan_to_num().clamp(0, 1)).round().to(torch.uint8), map_weights=map_weights
    )
    if not maps_only:
        has_arms = (arm_presence[:, 0] == 1) & (arms.amax(dim=(1, 2)) > 0.3)
        labelled = _label_parameters(labelled, parameters, has_arms[:, None])
    return labelled.select_rows((windings == 0) | (has_s_winding(arms[:, None]) == (windings > 0)))


def _label_parameters(examples: Examples, parameters: Parameters, has_arms: Tensor) -> Examples:
    counts = (COUNT_SHARPENING * parameters.arm_count_logits).softmax(dim=1)
    return examples._replace(
        arm_count_probabilities=counts.where(has_arms, math.nan),
        log_pitch=parameters.log_pitch[:, :1].where(has_arms, math.nan),
        elongation=examples.elongation.where(
            examples.elongation.isfinite(), parameters.elongation[:, :2]
        ),
    )


@torch.no_grad()
def label_catalog(network: UNet, catalog: Catalog, batch_size: int, *, maps_only: bool) -> Examples:
    """Return labelled examples, except spirals whose winding contradicts the catalogue."""
    batches = torch.arange(len(catalog.windings), device=catalog.windings.device).split(batch_size)
    return Examples.concatenate_batches(
        [
            _label_batch(
                network, catalog.examples.select_rows(rows), catalog.windings[rows], maps_only
            )
            for rows in batches
        ]
    )
