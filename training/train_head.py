"""Train only the parameter head, on cached features of a fixed U-Net. This suits a CPU.

    python training/train_head.py cache DATA WORK --draws 45000
    python training/train_head.py fit WORK --epochs 5

Running ``cache`` again adds the missing draws, and several processes with different ``--seed`` can
share WORK. ``fit`` writes WORK/weights.safetensors, which calibrate.py then calibrates.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import heads
import torch
from losses import compute_parameter_loss, compute_ring_loss
from mixture import Mix, Mixture
from self_labels import average_predictions, correct_rings
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from examples import Examples
from zb3d.formats.files import atomic_path
from zb3d.model import BUNDLED, UNet, save_weights
from zb3d.model.muon import Muon, partition_parameters
from zb3d.model.parameter_head import ParameterHead, Parameters, resample_log_polar
from zb3d.model.winograd import replace_convolutions

#: The examples in each file of the cache. Galaxy Builder has no labels for this head.
MIX = Mix(simulated=30, builder_images=0, builder_fluxes=0, ellipticals=1, zoo_disks=7, efigi=26)
INFERENCE_BATCH_SIZE, BATCH_SIZE = 4, 64
LEARNING_RATE, WEIGHT_DECAY, MAX_GRADIENT_NORM = 2.5e-3, 0.2, 0.5
#: The fraction of the U-Net's channels that is dropped from each example.
CHANNEL_DROPOUT = 0.05


class Features(NamedTuple):
    """The head's inputs, in 16 bits, and examples whose ``images`` are the predicted ridge maps.

    All planes except the bottleneck are in log-polar coordinates.
    """

    bottleneck: Tensor
    polar: Tensor
    examples: Examples


def label_rings(network: UNet, examples: Examples) -> Examples:
    """Return real galaxies with ring maps, which are ellipses fitted to the predicted ridges."""
    presence = examples.presence[:, 2]
    examples.map_weights[:, -1] = presence[:, 0] == 0
    for rows in (presence[:, 1] == 1).nonzero():
        ridges = average_predictions(network, examples.images[rows], (280,), (0,))[0][:, 0]
        rings, weights = correct_rings(ridges, torch.zeros_like(ridges), presence[rows])
        maps = torch.stack([ridges.maximum(rings), 0 * rings, rings], dim=1)
        examples.maps[rows], examples.map_weights[rows, -1] = (255 * maps).to(torch.uint8), weights
    return examples


def repeat_rare_examples(examples: Examples) -> Examples:
    """Return a pool in which each galaxy that has a ring or a measured shape appears twice."""
    is_rare = (examples.presence[:, 2, 1] == 1) | examples.elongation[:, 0].isfinite()
    return examples.select_rows(torch.repeat_interleave(1 + is_rare.long()))


def compute_features(network: UNet, examples: Examples) -> Features:
    outputs = []
    for images in examples.images.split(INFERENCE_BATCH_SIZE):
        bottleneck, decoded = network._compute_features(images[:, None])
        logits = functional.pixel_shuffle(network.final_conv(decoded), network.architecture.patch)
        ridges = resample_log_polar(logits[:, :1].sigmoid())[:, 0]
        outputs.append((bottleneck.half(), resample_log_polar(decoded).half(), ridges))
    bottleneck, polar, ridges = map(torch.cat, zip(*outputs, strict=True))
    return Features(
        bottleneck, polar, examples._replace(images=ridges, maps=resample_log_polar(examples.maps))
    )


@torch.no_grad()
def cache_features(args: argparse.Namespace) -> None:
    network = heads.build_multi_head_network(args.start).eval()
    mixture = Mixture(args.data, torch.Generator())
    mixture.zoo_disks, mixture.efigi = (
        repeat_rare_examples(label_rings(network, catalog.examples)) for catalog in mixture.catalogs
    )
    network = heads.merge_heads(network).fold().to(memory_format=torch.channels_last)
    replace_convolutions(network)
    args.work.mkdir(parents=True, exist_ok=True)
    for index in tqdm(range(args.draws // sum(MIX)), unit="file", mininterval=10):
        if not (path := args.work / f"features_{args.seed}_{index}.pt").exists():
            mixture.generator.manual_seed(args.seed * 2**20 + index)
            bottleneck, polar, examples = compute_features(network, mixture.draw_examples(MIX))
            with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
                torch.save([bottleneck, polar, *examples], file)


def load_features(directory: Path) -> Features:
    files = [
        torch.load(path, weights_only=True, mmap=True)
        for path in sorted(directory.glob("features_*.pt"))
    ]
    bottleneck, polar, *fields = map(torch.cat, zip(*files, strict=True))
    return Features(bottleneck, polar, Examples(*fields))


def compute_head_loss(head: ParameterHead, features: Features, rows: Tensor) -> Tensor:
    inputs = (
        functional.dropout2d(planes[rows].float(), CHANNEL_DROPOUT, head.training)
        for planes in features[:2]
    )
    ring_logits, columns = head(*(x.contiguous(memory_format=torch.channels_last) for x in inputs))
    examples = features.examples.select_rows(rows)
    ring_loss = compute_ring_loss(ring_logits[:, 0], examples.images, examples)
    return ring_loss + compute_parameter_loss(Parameters.from_columns(columns), examples)


def fit_head(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    network, features = heads.build_multi_head_network(args.start), load_features(args.work)
    head = network.parameter_head.train().to(memory_format=torch.channels_last)
    kernels, remainder = partition_parameters(head, channel_threshold=24)
    optimizers = (
        torch.optim.AdamW(remainder, weight_decay=WEIGHT_DECAY, fused=True),
        Muon(kernels, LEARNING_RATE, WEIGHT_DECAY),
    )
    row_count = len(features.polar)
    batches = torch.cat([torch.randperm(row_count) for _ in range(args.epochs)]).view(
        -1, BATCH_SIZE
    )
    for step, rows in enumerate(tqdm(batches, unit="batch", mininterval=10), start=1):
        head.zero_grad()
        compute_head_loss(head, features, rows).backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), MAX_GRADIENT_NORM)
        for optimizer in optimizers:
            schedule = min(step / 50, 1, 1.4 * (1 - step / len(batches)) + 0.01)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
            optimizer.step()
    save_weights(
        heads.merge_heads(network), args.work / "weights.safetensors", half=True, overwrite=True
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    cache, fit = commands.add_parser("cache"), commands.add_parser("fit")
    cache.add_argument("data", type=Path)
    cache.add_argument("--draws", type=int, default=45_000)
    fit.add_argument("--epochs", type=int, default=5)
    for command, function in ((cache, cache_features), (fit, fit_head)):
        command.add_argument("work", type=Path)
        command.add_argument("--start", type=Path, default=BUNDLED, help="the U-Net's weights")
        command.add_argument("--seed", type=int, default=0)
        command.set_defaults(run=function)
    args = parser.parse_args(arguments)
    args.run(args)


if __name__ == "__main__":
    main()
