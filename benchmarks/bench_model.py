"""Prediction, against the paper's network in eager float32."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from common import print_timing, run_zb3d, time_calls
from PIL import Image

import zb3d
from zb3d.model import PAPER, Predictor, UNet
from zb3d.model.prediction import choose_device, has_bfloat16

GALAXY_COUNT = 48
#: Each file is predicted this many times, so that start-up time is amortized.
REPEAT_COUNT = 4


def write_inputs(directory):
    zb3d.simulate.write_sample(directory, GALAXY_COUNT)
    (directory / "jpegs").mkdir()
    for path in sorted((directory / "cutouts").iterdir()):
        Image.fromarray(zb3d.Cutout.read(path).rgb(424)[::-1]).save(
            directory / "jpegs" / f"{path.stem}.jpg"
        )


def time_networks(directory, device):
    rgb_images = [
        zb3d.SegmentationMap.read(path).image for path in sorted((directory / "maps").iterdir())[:4]
    ]
    images = torch.tensor(np.array(rgb_images) / np.float32(255)).movedim(-1, 1).contiguous()
    torch.manual_seed(0)
    network = UNet(PAPER)
    with torch.no_grad():
        for _ in range(8):  # Populate the batch norms' running statistics.
            network(images[..., 64:160, 64:160])
    predictor, network = Predictor(network), network.eval().to(device)

    @torch.inference_mode()
    def run_eager():
        return network(images.to(device)).cpu()

    def predict_files(subdirectory):
        output = Path(tempfile.mkdtemp(dir=directory))
        paths = sorted((directory / subdirectory).iterdir()) * REPEAT_COUNT
        for index, (_, maps) in enumerate(zb3d.predict_many(paths)):
            maps.write(output / f"{index}.fits")

    calls = (
        run_eager,
        lambda: predictor.run(images),
        lambda: predict_files("jpegs"),
        lambda: predict_files("cutouts"),
    )
    eager_time, predictor_time, jpeg_time, fits_time = np.divide(
        time_calls(*calls), [4, 4, GALAXY_COUNT * REPEAT_COUNT, GALAXY_COUNT * REPEAT_COUNT]
    )
    residual = (run_eager().clamp(max=1) - predictor.run(images)).abs()
    note = f"{float((residual <= 2 / 255).float().mean()):.2%} within 2/255"
    print_timing("paper's network", predictor_time, eager_time, "eager float32", note)
    print_timing("bundled model, JPEG to FITS", jpeg_time, eager_time, "eager float32")
    print_timing("bundled model, FITS to FITS", fits_time, eager_time, "eager float32")


def main(directory):
    device = choose_device(None)
    print(f"device {device}, {torch.get_num_threads()} threads, bfloat16 {has_bfloat16()}")
    write_inputs(directory)
    time_networks(directory, device)
    image_path = directory / "jpegs" / "sim_0000.jpg"
    print_timing("predict, averaged", *time_calls(lambda: zb3d.predict(image_path, average=True)))
    print_timing(
        "predict and measure_arms", *time_calls(lambda: zb3d.measure_arms(zb3d.predict(image_path)))
    )
    print_timing(
        "zb3d predict, one picture", run_zb3d("predict", image_path, "-o", directory / "single")[0]
    )
    print_timing(
        f"zb3d evaluate, {GALAXY_COUNT} galaxies", run_zb3d("evaluate", directory / "maps")[0]
    )
    options = "--recipe", "compact", "--epochs", 1
    print_timing(
        f"zb3d train, {GALAXY_COUNT} galaxies, 1 epoch",
        run_zb3d("train", directory / "maps", "-o", directory / "run", *options)[0],
    )
