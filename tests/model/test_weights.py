"""Saving and loading weights."""

import argparse
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import zb3d
from zb3d.exceptions import FormatError
from zb3d.model import PAPER, UNet, load_weights, save_weights
from zb3d.model.weights import BUNDLED

NARROW = replace(PAPER, widths=(4, 8, 4, 8))


def build_network(architecture):
    """Return a network whose batch norms have non-trivial running statistics."""
    torch.manual_seed(0)
    network = UNet(architecture)
    network(torch.rand(2, 3, 32, 32))
    return network.eval()


def to_lightning_state(network):
    state = {}
    for name, value in network.state_dict().items():
        name = ("decoder." if name.startswith(("ups", "final")) else "encoder.") + name
        state[name] = value
        alias = re.sub(r"(block[12]|final_conv\.0)\.conv", r"\1.block.0", name)
        state[re.sub(r"\.batchnorm", ".block.1", alias)] = value
    return state


def test_load_weights_reads_format_1():
    network = load_weights(Path(__file__).parents[1] / "stored" / "weights_format1.safetensors")
    raw = network.raw(torch.linspace(0, 1, 1024).view(1, 1, 32, 32))[0, :, 20, 5:7]
    assert raw.flatten().tolist() == pytest.approx(
        [-4.10306, -4.06189, -3.9241, -4.01342], abs=2e-5
    )


def test_load_weights_reads_format_2():
    network = load_weights(Path(__file__).parents[1] / "stored" / "weights_format2.safetensors")
    assert (network.architecture.fovea, network.architecture.framing) == (32, "zoo")
    raw = network.raw(torch.linspace(0, 1, 48**2).view(1, 1, 48, 48) ** 3)[0, :, 20, 5:7]
    assert raw.flatten().tolist() == pytest.approx(
        [-4.01763, -3.99271, -4.06145, -4.03591], abs=2e-5
    )


def test_load_weights_reads_format_3():
    network = load_weights(Path(__file__).parents[1] / "stored" / "weights_format3.safetensors")
    assert network.architecture.framing == "galaxy" and not network.architecture.structure
    assert (network.final_conv[0].bias == 0.25).all()


def test_save_weights_round_trip_preserves_state(tmp_path):
    network = build_network(NARROW)
    save_weights(network, tmp_path / "w.safetensors")
    restored = load_weights(tmp_path / "w.safetensors")
    assert restored.architecture == NARROW
    torch.testing.assert_close(restored.state_dict(), network.state_dict())
    assert BUNDLED.stat().st_size < 8e6


class AttributeDict(dict):
    pass


class DirectoryCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_load_weights_reads_lightning_checkpoint(tmp_path):
    network = build_network(NARROW)
    extras = {
        "hyper_parameters": AttributeDict(rate=1),
        "args": argparse.Namespace(a=np.float64(1)),
    }
    torch.save(
        {"state_dict": to_lightning_state(network), "epoch": 3} | extras, tmp_path / "a.ckpt"
    )
    torch.testing.assert_close(load_weights(tmp_path / "a.ckpt").state_dict(), network.state_dict())
    image = np.random.default_rng(0).integers(255, size=(424, 424, 3), dtype=np.uint8)
    assert zb3d.predict(image, weights=tmp_path / "a.ckpt").meta["zoom"] == 0.75


def test_load_weights_never_executes_pickled_code(tmp_path):
    torch.save(
        {
            "state_dict": to_lightning_state(build_network(NARROW)),
            "payload": DirectoryCreatingPickle(tmp_path / "ran"),
        },
        tmp_path / "a.ckpt",
    )
    with pytest.raises(FormatError, match="safely"):
        load_weights(tmp_path / "a.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content", [b"text", BUNDLED.read_bytes()[:50_000]], ids=["text", "truncated"]
)
def test_load_weights_error_includes_path_of_corrupt_file(content, tmp_path):
    (tmp_path / "bad.ckpt").write_bytes(content)
    with pytest.raises(FormatError, match=r"bad\.ckpt"):
        load_weights(tmp_path / "bad.ckpt")
