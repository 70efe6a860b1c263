"""Prediction of arm, bar and ring maps from images."""

import copy
import math
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from astropy import units as u
from loky import cpu_count
from torch import Tensor
from torch.nn import functional

from zb3d.geometry.grid import Position
from zb3d.model.estimates import MIN_RING_PROBABILITY, build_structure_estimates, separate_rings
from zb3d.model.network import UNet
from zb3d.model.parameter_head import Parameters
from zb3d.model.streams import stream_in_processes, stream_in_threads
from zb3d.model.symmetry import (
    SYMMETRY_COUNT,
    apply_symmetries,
    find_canonical_symmetries,
    restore_parameters,
)
from zb3d.model.weights import describe_weights, load_weights
from zb3d.model.winograd import replace_convolutions
from zb3d.segmentation.framing import ImageLike, frame_image, prepare_network_inputs
from zb3d.segmentation.network_input import MAP_SIZE, NetworkInput
from zb3d.segmentation.probability_map import SegmentationMap
from zb3d.segmentation.structure import StructureEstimate

__all__ = [
    "Predictor",
    "choose_device",
    "choose_reader_count",
    "has_bfloat16",
    "predict",
    "predict_many",
]

type Weights = str | os.PathLike[str] | UNet | None

#: Sigmoid outputs below this (of 255; half a volunteer in fifteen) are set to zero, because a
#: sigmoid is always positive and percentile thresholds count non-zero pixels.
MIN_VOTES = 8
#: An input from 0 to 1 with a lower standard deviation is blank; its edges would give false votes.
MIN_INPUT_STD = 1e-4
#: The fraction of the frame that the authors' prediction script keeps; their text says 0.65.
AUTHORS_ZOOM = 0.75
#: Images per batch. Rounding depends on the batch size, so partial batches are padded.
GPU_BATCH_SIZE, CPU_BATCH_SIZE = 64, 8
#: The number of images that amortizes the second that reader processes take to start.
MIN_IMAGES_FOR_READERS = 256
#: The default arguments of `zb3d.SegmentationMap.threshold` for the bundled model's maps.
BUNDLED_THRESHOLD = {"max_fraction": [0.38, 0.5]}


def choose_device(device: str | None) -> torch.device:
    """Return the named device; by default, a GPU if one is available."""
    try:
        torch_device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=torch_device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"device {device!r} cannot be used: {cause}") from None
    return torch_device


def has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions; emulation is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def choose_reader_count(device: torch.device, image_count: int) -> int:
    """Return the default number of reader processes."""
    return cpu_count() - 1 if device.type != "cpu" and image_count >= MIN_IMAGES_FOR_READERS else 0


class Predictor:
    """A network optimized for inference, for reuse on many images.

    Parameters
    ----------
    weights : path or `UNet`, optional
        By default, the bundled model.
    device : str, optional
        A torch device. By default, a GPU if there is one.
    half : bool, optional
        Compute in 16 bits. By default, true on a GPU and on a CPU that has bfloat16.

    Examples
    --------
    >>> import zb3d
    >>> galaxy = zb3d.simulate.galaxy(rng=4, bar_length=9)
    >>> zb3d.model.Predictor(device="cpu")(galaxy.cutout).shape
    (224, 224)
    """

    def __init__(
        self, weights: Weights = None, *, device: str | None = None, half: bool | None = None
    ) -> None:
        if isinstance(weights, UNet):
            network, self.name = copy.deepcopy(weights), "network in memory"
        else:
            network, self.name = load_weights(weights), describe_weights(weights)
        self.architecture = network.architecture
        self._class_names = ("spiral", "bar", "ring")[: 2 + self.architecture.structure]
        self._device = choose_device(device)
        on_gpu = self._device.type == "cuda"
        if half is None:
            half = on_gpu or has_bfloat16()
        half_dtype = torch.float16 if on_gpu else torch.bfloat16
        cpu_batch_size = CPU_BATCH_SIZE if half and self.architecture.size < MAP_SIZE else 1
        self._batch_size = GPU_BATCH_SIZE if on_gpu else cpu_batch_size
        self._network = network.fold().to(self._device, half_dtype if half else torch.float32)
        self._network.to(memory_format=torch.channels_last)
        if self._device.type == "cpu" and not half:
            replace_convolutions(self._network)
        # Compare digests, so that a renamed copy of the bundled weights is recognized.
        self._is_bundled = self.name.split()[-1] == describe_weights().split()[-1]

    @torch.inference_mode()
    def run(self, pictures: Tensor) -> Tensor:
        """Return maps, (n, 2, 224, 224), for images in the input format of `UNet`.

        Parameters
        ----------
        pictures : `torch.Tensor`
            (n, 3, size, size) from 0 to 1, with row 0 at the top.

        Returns
        -------
        maps : `torch.Tensor`
            The arm map and the bar map of each, from 0 to 1, as float32 on the CPU.
        """
        maps, columns = self._run_batches(pictures)
        return self._separate_rings(maps, columns)[:, :2].cpu()

    def _separate_rings(self, maps: Tensor, columns: Tensor) -> Tensor:
        return separate_rings(maps, columns) if self.architecture.structure else maps

    def _run_batches(
        self, images: Tensor, min_ring_probability: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Return the maps, and the parameters, which have no columns without a parameter head."""
        maps, parameters = [], []
        for batch in images.to(self._device).split(self._batch_size):
            padded = functional.pad(batch, (0, 0, 0, 0, 0, 0, 0, self._batch_size - len(batch)))
            if self.architecture.structure:
                raw, columns = self._network.compute_structure(padded, min_ring_probability)
            else:
                raw, columns = self._network.raw(padded), padded.new_empty(len(padded), 0)
            raw = raw[: len(batch)].float().contiguous()
            if raw.shape[-1] != MAP_SIZE:
                raw = functional.interpolate(raw, (MAP_SIZE, MAP_SIZE), mode="bilinear")
            maps.append(self._network.squash(raw).clamp_(max=1))
            parameters.append(columns[: len(batch)])
        return torch.cat(maps), torch.cat(parameters)

    def _run_transformed(
        self, images: Tensor, symmetries: Tensor, min_ring_probability: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Predict each image after its symmetry, and transform the results back."""
        maps, columns = self._run_batches(
            apply_symmetries(images, symmetries), min_ring_probability
        )
        if self.architecture.structure:
            columns = restore_parameters(columns, symmetries)
        return apply_symmetries(maps, symmetries, inverse=True), columns

    def _predict_planes(self, images: Tensor, average: bool) -> tuple[Tensor, Tensor]:
        """Return the maps and parameters. With ``average``, the maps' scatter follows the maps."""
        if average:
            symmetries = torch.arange(SYMMETRY_COUNT, device=self._device).repeat(len(images))
            copies = images.repeat_interleave(SYMMETRY_COUNT, dim=0)
            maps, columns = self._run_transformed(copies, symmetries)
            columns = columns.unflatten(0, (len(images), SYMMETRY_COUNT)).mean(dim=1)
            maps = self._separate_rings(maps, columns.repeat_interleave(SYMMETRY_COUNT, dim=0))
            scatter, mean = torch.std_mean(maps.unflatten(0, (len(images), -1)), 1, correction=0)
            return torch.cat([mean, scatter], dim=1), columns
        if self.architecture.framing == "galaxy":
            symmetries = find_canonical_symmetries(images)
            maps, columns = self._run_transformed(images, symmetries, MIN_RING_PROBABILITY)
        else:  # The paper's networks keep the orientation, so that they reproduce the release.
            maps, columns = self._run_batches(images)
        return self._separate_rings(maps, columns), columns

    @torch.inference_mode()
    def _predict_votes(self, images: np.ndarray, average: bool) -> tuple[np.ndarray, Tensor]:
        """Return uint8 maps and the parameters of uint8 RGB images. The device receives bytes."""
        inputs = torch.from_numpy(images).to(self._device).flip(1).movedim(-1, 1).float()
        if self.architecture.color_blind:
            # Sums of integers are exact, so the result is independent of the channel order.
            inputs = (inputs[:, :1] + inputs[:, 1:2] + inputs[:, 2:]) / 3
        inputs = inputs / 255
        maps, columns = self._predict_planes(inputs, average)
        is_blank = inputs.std(dim=(2, 3)).amax(dim=1) <= MIN_INPUT_STD
        if self.architecture.structure:
            Parameters.from_columns(columns).presence_logits[is_blank] = -math.inf
        votes = (maps * 255).add_(0.5).to(torch.uint8) * ~is_blank.view(-1, 1, 1, 1)
        if self.architecture.head == "sigmoid":
            class_count = len(self._class_names)
            votes[:, :class_count] *= votes[:, :class_count] >= MIN_VOTES
        return votes.flip(2).cpu().numpy(), columns.cpu()

    def _segment_batch(self, batch: list[Any], average: bool) -> list[Any]:
        """Replace each `NetworkInput` in ``batch`` with its maps, and pass exceptions through."""
        if not (inputs := [item for item in batch if isinstance(item, NetworkInput)]):
            return batch
        votes, columns = self._predict_votes(np.stack([item.pixels for item in inputs]), average)
        structures: Iterable[StructureEstimate | None] = [None] * len(inputs)
        if self.architecture.structure:
            structures = build_structure_estimates(columns, (item.jacobian for item in inputs))
        outputs = zip(votes, structures, strict=True)
        return [
            self._build_map(x, *next(outputs), average) if isinstance(x, NetworkInput) else x
            for x in batch
        ]

    def _build_map(
        self,
        source: NetworkInput,
        votes: np.ndarray,
        structure: StructureEstimate | None,
        average: bool,
    ) -> SegmentationMap:
        meta: dict[str, Any] = {"model": self.name, "averaged": average}
        if self._is_bundled:
            meta["default_threshold"] = BUNDLED_THRESHOLD
        if structure:
            meta["structure"] = structure.to_dict()
        names = *self._class_names, *(f"{name}_spread" for name in self._class_names)
        return source.build_segmentation_map(dict(zip(names, votes, strict=False)), meta)

    def _resolve_framing(self, options: dict[str, Any]) -> dict[str, Any]:
        if self.architecture.framing == "authors" and options.get("zoom") is None:
            options = options | {"zoom": AUTHORS_ZOOM}
        return options | {"fit": self.architecture.framing == "galaxy"}

    def __call__(
        self, image: ImageLike, *, average: bool = False, **framing: Any
    ) -> SegmentationMap:
        """Predict one image; see `zb3d.predict`."""
        frame = frame_image(image, **self._resolve_framing(framing))
        return self._segment_batch([frame.build_network_input(self.architecture.size)], average)[0]

    def stream(
        self,
        images: Iterable[Any],
        *,
        average: bool = False,
        readers: int | None = None,
        **framing: Any,
    ) -> Iterator[tuple[Any, SegmentationMap | Exception]]:
        """Predict many images; see `zb3d.predict_many`.

        Parameters
        ----------
        images : iterable
            Any inputs that `zb3d.predict` accepts.
        average : bool, optional
            As for `zb3d.predict`.
        readers : int, optional
            As for `zb3d.predict_many`.
        **framing
            ``zoom``, ``center``, ``pixel_scale``, ``field_of_view`` and ``origin``, as for
            `zb3d.predict`.

        Returns
        -------
        results : iterator of (image, result)
            Each input in order, with its `zb3d.SegmentationMap` or the exception that it raised.
        """
        if readers is not None and readers < 0:
            raise ValueError(f"readers must be non-negative, got {readers}")
        options = self._resolve_framing(framing)
        read = partial(prepare_network_inputs, size=self.architecture.size, options=options)
        segment, images = partial(self._segment_batch, average=average), iter(images)
        if readers is None and self._device.type != "cpu":
            lookahead = list(islice(images, MIN_IMAGES_FOR_READERS))
            readers, images = (
                choose_reader_count(self._device, len(lookahead)),
                chain(lookahead, images),
            )
        if readers:
            return stream_in_processes(images, read, segment, self._batch_size, readers)
        return stream_in_threads(images, read, segment, self._batch_size)


@lru_cache(maxsize=2)
def _load_predictor(path: Path | None, device: str | None, mtime_ns: int) -> Predictor:
    return Predictor(path, device=device)


def _get_predictor(weights: Weights, device: str | None) -> Predictor:
    if isinstance(weights, UNet):
        return Predictor(weights, device=device)
    path = None if weights is None else Path(weights).expanduser().resolve()
    return _load_predictor(path, device, 0 if path is None else path.stat().st_mtime_ns)


def predict(
    image: ImageLike,
    *,
    zoom: float | None = None,
    weights: Weights = None,
    device: str | None = None,
    average: bool = False,
    center: Position | None = None,
    pixel_scale: u.Quantity | None = None,
    field_of_view: u.Quantity | None = None,
    origin: str = "upper",
) -> SegmentationMap:
    """Predict a galaxy's arm, bar and ring maps.

    The default model is bundled with zb3d, and is not the one in the ZooBot:3D paper. It ignores
    color, so one band from any survey is sufficient. Its result does not depend on the flux unit,
    the background level, or a flip or quarter turn of the image.

    Parameters
    ----------
    image : path, binary file, `zb3d.Cutout`, `zb3d.SkyMap`, PIL image or array
        Fluxes (a FITS file, a cutout, or a 2-D array that is not uint8) are searched for the
        galaxy and stretched. An RGB image (JPEG, PNG, uint8, or floats from 0 to 1) is assumed
        to be stretched already, and centered on the galaxy.
    zoom : float, optional
        The fraction of the frame's width that the maps span; the frame of fluxes is the one that
        Galaxy Zoo would make. By default they span the network input: a square that
        fits the disk for the bundled model, 0.75 of the frame for the authors' checkpoints, and
        0.65 for the paper's network as zb3d trains it.
    weights : path or `zb3d.model.UNet`, optional
        From `zb3d.model.train`, or a ZooBot:3D checkpoint.
    device : str, optional
        A torch device. By default, a GPU if there is one.
    average : bool, optional
        Average over eight flips and rotations, and store their standard deviation as
        ``spiral_spread``, ``bar_spread`` and ``ring_spread``.
    center : `~astropy.coordinates.SkyCoord` or (x, y), optional
        The galaxy's position, if not near the image center. Rows count from the bottom.
    pixel_scale : `~astropy.units.Quantity`, optional
        With a SkyCoord ``center``, defines a WCS for an image without one: centered on
        ``center``, north up and east left.
    field_of_view : `~astropy.units.Quantity`, optional
        The width of the frame. If set, the galaxy's size is not measured, and the network input
        spans ``zoom`` times this width.
    origin : {"upper", "lower"}, optional
        The position of row 0 of an RGB array: at the top, as image libraries load it,
        or at the bottom, as from `zb3d.Cutout.rgb`. Fluxes always start at the bottom.

    Returns
    -------
    maps : `zb3d.SegmentationMap`
        224 pixels a side, with row 0 at the bottom. For an RGB image, they span
        ``meta["input_pixels_across"]`` input pixels. Without a WCS, fluxes (and RGB images of
        224 pixels a side) give maps on the input grid. ``meta["flags"]`` may contain "no_galaxy"
        (none was detected, so the image center was used), "truncated" (the galaxy extends beyond
        the image) or "missing_band" (one band was used).

    Examples
    --------
    >>> import zb3d
    >>> seg = zb3d.predict(zb3d.simulate.galaxy(rng=1).cutout)
    >>> seg.shape, float(seg.spiral[0, 0]), bool(seg.spiral.max() > 0.4)
    ((224, 224), 0.0, True)
    """
    framing = {"center": center, "pixel_scale": pixel_scale, "field_of_view": field_of_view}
    predictor = _get_predictor(weights, device)
    return predictor(image, average=average, zoom=zoom, origin=origin, **framing)


def predict_many(
    images: Iterable[Any],
    *,
    weights: Weights = None,
    device: str | None = None,
    readers: int | None = None,
    **options: Any,
) -> Iterator[tuple[Any, SegmentationMap | Exception]]:
    """Predict a stream of images, with bounded memory use.

    A galaxy's result does not depend on the other images in the stream.

    Parameters
    ----------
    images : iterable
        Any inputs that `predict` accepts.
    weights, device : optional
        As for `predict`.
    readers : int, optional
        The number of processes that read and frame files. By default a GPU gets one for each
        spare core. A CPU gets none, since the network keeps every core busy.
    **options
        As for `predict`.

    Returns
    -------
    results : iterator of (image, result)
        Each input in order, with its `zb3d.SegmentationMap` or the exception that it raised.

    Examples
    --------
    >>> import zb3d
    >>> images = [zb3d.simulate.galaxy(rng=1).cutout, "absent.png"]
    >>> [type(result).__name__ for _, result in zb3d.predict_many(images)]
    ['SegmentationMap', 'FileNotFoundError']
    """
    return _get_predictor(weights, device).stream(images, readers=readers, **options)
