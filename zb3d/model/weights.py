"""Serialization of networks. Loading never executes code from a file."""

import hashlib
import json
import os
import pickle
import re
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from zb3d._version import __version__
from zb3d.exceptions import FormatError
from zb3d.formats.files import atomic_path, read_bytes
from zb3d.model.network import PAPER, Architecture, UNet

__all__ = ["BUNDLED", "describe_weights", "load_weights", "save_weights"]

#: The path of the bundled weights.
BUNDLED = Path(__file__).with_name("compact.safetensors")
#: Format 3 has no ``structure``, format 2 no ``framing``, and format 1 no ``fovea`` or ``sharpen``;
#: they take their defaults.
FORMAT_VERSION = 4


def save_weights(
    network: UNet, path: str | os.PathLike[str], *, half: bool = False, overwrite: bool = False
) -> None:
    """Save a network as safetensors, with its architecture.

    Parameters
    ----------
    network : `UNet`
        The network.
    path : path
        The output file.
    half : bool, optional
        Store the kernels and matrices in 16 bits, which halves the file.
    overwrite : bool, optional
        Replace an existing file.

    Examples
    --------
    >>> from zb3d import model
    >>> model.save_weights(model.load_weights(), tmp_path / "copy.safetensors")
    """
    state = {
        name: (value.half() if half and value.ndim > 1 else value).detach().cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    metadata = {"format": FORMAT_VERSION, "version": __version__, **asdict(network.architecture)}
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        temporary_path.write_bytes(safetensors.torch.save(state, {"zb3d": json.dumps(metadata)}))


def describe_weights(path: str | os.PathLike[str] | None = None) -> str:
    """Return the file name and SHA-256 prefix that identify a model in results."""
    digest = hashlib.sha256(read_bytes(path or BUNDLED)).hexdigest()[:12]
    return f"{'zb3d compact' if path is None else Path(path).name} {digest}"


def load_weights(path: str | os.PathLike[str] | None = None) -> UNet:
    """Load zb3d's weights or a ZooBot:3D Lightning checkpoint; by default, the bundled model.

    Parameters
    ----------
    path : path, optional
        A file from `save_weights` or `train`, or a checkpoint. No code in it is executed.

    Returns
    -------
    network : `UNet`
        On the CPU, in evaluation mode.

    Examples
    --------
    >>> import zb3d
    >>> zb3d.model.load_weights().architecture.color_blind
    True
    """
    path = Path(path or BUNDLED).expanduser()
    content = read_bytes(path)
    try:
        if content[8:9] == b"{":
            architecture, state = _parse_safetensors(content)
        else:
            architecture, state = None, _load_checkpoint(path)
        state = _normalize_parameter_names(state)
        if architecture is None:
            widths = (len(state[f"downs.{stage}.1.block2.conv.bias"]) for stage in range(4))
            architecture = replace(PAPER, widths=tuple(widths), framing="authors")
        network = UNet(architecture)
        network.load_state_dict(state)
    except pickle.UnpicklingError:
        raise FormatError(f"{path}: not a weights file that can be loaded safely") from None
    except Exception as error:  # torch and safetensors raise many types for corrupt files.
        cause = " ".join(str(error).split())[:200]
        raise FormatError(f"{path}: not zb3d or ZooBot:3D U-Net weights ({cause})") from None
    if not all(value.isfinite().all() for value in state.values()):
        raise FormatError(f"{path}: weights must be finite, got NaN or infinity")
    return network.eval()


def _parse_safetensors(content: bytes) -> tuple[Architecture | None, dict[str, Any]]:
    state = safetensors.torch.load(content)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = json.loads(header.get("__metadata__", {}).get("zb3d", "{}"))
    if not metadata:
        return None, state
    if metadata.pop("format") > FORMAT_VERSION:
        raise ValueError(f"written by zb3d {metadata['version']}; upgrade to read it")
    del metadata["version"]
    metadata |= {name: tuple(metadata[name]) for name in ("widths", "dropout")}
    return Architecture(**metadata), state


class _Placeholder:
    """Replaces the settings and callbacks that Lightning pickles beside the weights."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _load_checkpoint(path: Path) -> dict[str, Any]:
    # The safe unpickler sets items only on builtin dicts, and Lightning's settings have items.
    placeholders: list[Any] = [
        (dict if name.endswith("Dict") else type("Placeholder", (_Placeholder,), {}), name)
        for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)
    ]
    with torch.serialization.safe_globals(placeholders), warnings.catch_warnings(action="ignore"):
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    return dict(checkpoint.get("state_dict", checkpoint))


def _normalize_parameter_names(state: dict[str, Any]) -> dict[str, Any]:
    """Drop the authors' prefixes, their alias of each layer, and other heads."""
    renamed = {
        match[1]: value
        for name, value in state.items()
        if (match := re.fullmatch(r"(?:model\.)?(?:encoder|decoder)\.(.*)", name))
        and ".block." not in name
    }
    return renamed or state
