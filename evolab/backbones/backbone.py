"""A pretrained timm network without its classifier, with the preprocessing that belongs to its weights."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import timm
import torch
from torch import Tensor, nn

from evolab.backbones.weights import WeightsFile
from evolab.errors import InputError, is_out_of_memory
from evolab.nets.counting import count_operations, count_parameters
from evolab.nets.inference import as_inputs
from evolab.nets.resizing import AntialiasedResize
from evolab.nets.state import Weights, load_weights, placed, repeatable, seeded

Config = dict[str, Any]
"""Plain data that rebuilds a backbone: architecture, arguments, shape, regrid, mean, std, interpolation."""

DINOV2_SIZE = 224  # its config names 518 pixels, at eight times the cost; it was mostly trained at 224
GPU_BATCH = 64


class Backbone(nn.Module):
    """Floats (N, 1 or 3, H, W) from 0 to 1, of any size, to features (N, F).

    It never leaves eval mode, so batch norm keeps its pretrained statistics, in fine-tuning too.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, config: Config) -> None:
        super().__init__()
        self.config = config
        self.shape = tuple(config["shape"])
        if config["regrid"]:
            if not hasattr(network, "set_input_size"):
                raise InputError(f"{config['architecture']} takes images of one size only. Leave size out.")
            network.set_input_size(img_size=self.shape)
        self.network = network
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(config[name]).float().view(1, -1, 1, 1), persistent=False)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that the pretrained normalisation statistics never change."""
        return super().train(False)

    def prepared(self, inputs: Tensor) -> Tensor:
        """`inputs` resized and normalised as the pretrained weights expect."""
        if inputs.shape[2:] != self.shape:
            mode = self.config["interpolation"]
            inputs = nn.functional.interpolate(inputs, self.shape, mode=mode, antialias=True).clamp(0, 1)
        if inputs.shape[1] > self.mean.shape[1]:
            inputs = inputs.mean(1, keepdim=True)
        return (inputs - self.mean) / self.std  # spreads grey over three channels

    def forward(self, inputs: Tensor) -> Tensor:
        """The features of a batch of resized images."""
        return self.network(self.prepared(inputs))


class FromPixels(nn.Module):
    """A backbone for export, taking uint8 images (N, H, W, C) of one `shape` (H, W)."""

    def __init__(self, backbone: Backbone, shape: Sequence[int]) -> None:
        super().__init__()
        self.resize = AntialiasedResize(shape, backbone.shape, backbone.config["interpolation"])
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        """The features of a batch of uint8 images."""
        return self.backbone(self.resize(as_inputs(images)).clamp(0, 1).contiguous())


def load_backbone(source: WeightsFile, size: int | None) -> Backbone:
    """The network with the weights in `source`, for images of side `size`, or of its own size if that is None."""
    try:
        with seeded(0):
            return Backbone(_pretrained(source), _config(source, size))
    except Exception as error:  # a damaged or foreign file fails in a different way in each reader
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{source.weights} does not load as {source.architecture}: {reason}") from error


def rebuilt(config: Config, weights: Weights) -> Backbone:
    """From a `Backbone`'s own config and state, with no file or hub."""
    with seeded(0):
        backbone = Backbone(_created(config["architecture"], config["arguments"]), config)
    load_weights(backbone, weights)
    return backbone


def facts(backbone: Backbone) -> dict[str, int]:
    """`depth` counts convolutions and linear layers, on parallel branches too."""
    example = torch.zeros(1, 3, *backbone.shape)
    try:
        with torch.no_grad():
            width = backbone(example).shape[1]
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        name, size = backbone.config["architecture"], backbone.shape[0]
        raise InputError(f"{name} cannot take images of size = {size}. Leave size out to use its own.") from error
    return {
        "width": width,
        "parameters": count_parameters(backbone),
        "operations": count_operations(backbone, example),
        "depth": sum(isinstance(layer, nn.Conv2d | nn.Linear) for layer in backbone.modules()),
    }


class Extractor:
    """Computes each image's features so that they depend on nothing but that image. Takes over `backbone`."""

    def __init__(self, backbone: Backbone, device: str, bfloat16: bool) -> None:
        self.device = device
        self.bfloat16 = bfloat16
        backbone.requires_grad_(False)
        for layer in backbone.modules():
            if type(layer) is nn.Conv2d:
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
            if bfloat16 and type(layer) in (nn.Conv2d, nn.Linear):
                layer.bfloat16()  # once, instead of by autocast for each image
        self.backbone = placed(backbone, device)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Kernels, and so rounding, change with the batch size and the thread count; both are fixed here."""
        if self.device == "cpu":
            with _a_thread_an_image() as pool:
                return np.concatenate(list(pool.map(self._features, images[:, None])))
        padded = np.resize(images, (-(-len(images) // GPU_BATCH), GPU_BATCH, *images.shape[1:]))
        with repeatable(self.device):
            return np.concatenate([self._features(batch) for batch in padded])[: len(images)]

    def _features(self, images: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            inputs = self.backbone.prepared(as_inputs(torch.from_numpy(images.copy()).to(self.device)))
            with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16):
                features = self.backbone.network(inputs.contiguous(memory_format=torch.channels_last))
            return features.float().cpu().numpy()


@contextmanager
def _a_thread_an_image() -> Iterator[ThreadPoolExecutor]:
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def _created(architecture: str, arguments: dict[str, Any], **loading: Any) -> Any:
    # A config or model file is data: it must not send timm to another file or to the hub.
    fetching = [name for name in arguments if name.startswith(("pretrained", "checkpoint"))]
    if fetching or ":" in architecture or not timm.is_model(architecture):
        raise InputError(f"timm cannot build the architecture {architecture!r} with the arguments {arguments}.")
    options: dict[str, Any] = {**arguments, **loading, "num_classes": 0}
    return timm.create_model(architecture, **options)


def _pretrained(source: WeightsFile) -> Any:
    if source.published:
        config = source.pretrained | {"file": str(source.weights), "custom_load": False}
        return _created(source.architecture, source.arguments, pretrained=True, pretrained_cfg=config)
    network = _created(source.architecture, source.arguments)
    # timm's own loader would leave missing layers random without a word.
    result = network.load_state_dict(timm.models.load_state_dict(str(source.weights)), strict=False)
    surplus = [name for name in result.unexpected_keys if not name.startswith(_classifiers(network))]
    if wrong := result.missing_keys + surplus:
        raise InputError(f"{source.weights} is not a {source.architecture}: they differ in {wrong[0]} and others.")
    return network


def _classifiers(network: Any) -> tuple[str, ...]:
    names = network.pretrained_cfg.get("classifier") or ()
    return (names,) if isinstance(names, str) else tuple(names)


def _config(source: WeightsFile, size: int | None) -> Config:
    pretrained = source.pretrained
    own = list(pretrained["input_size"][1:])
    size = size or (DINOV2_SIZE if "dinov2" in source.architecture and own[0] > DINOV2_SIZE else None)
    shape = [size, size] if size else own
    return {
        "architecture": source.architecture,
        "arguments": source.arguments,
        "shape": shape,
        "regrid": bool(pretrained.get("fixed_input_size")) and shape != own,
        "mean": list(pretrained["mean"]),
        "std": list(pretrained["std"]),
        "interpolation": "bilinear" if pretrained.get("interpolation") == "bilinear" else "bicubic",
    }
