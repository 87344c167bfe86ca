"""A frozen backbone's features. While they are all cached, neither torch nor timm is imported."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator

from evolab.backbones.feature_cache import CACHING, cache_path, cached_features, read_description, write_description
from evolab.backbones.precision import bfloat16_allowed
from evolab.backbones.pretraining import DEFAULT_BACKBONE
from evolab.backbones.weights import local_files, locate_weights
from evolab.data.rows import Samples
from evolab.devices import resolve_device
from evolab.errors import InputError
from evolab.nets.size import Size
from evolab.progress_bar import advance, stage

if TYPE_CHECKING:
    from torch import nn

    from evolab.backbones.backbone import Backbone, Extractor

PIECE = 64  # images between two signs of progress, and a whole batch on a GPU
# Fitted attributes hold plain data only, so the networks built from embedded weights are kept here.
_embedded: "WeakKeyDictionary[BackboneFeatures, Extractor]" = WeakKeyDictionary()


@dataclass(repr=False, eq=False)
class BackboneFeatures(BaseEstimator):
    """uint8 images (N, H, W, C) to float32 features (N, `width_`). It learns nothing from the images.

    `name` is a timm model, "hf-hub:OWNER/NAME", or the path of a weights file or folder.
    """

    name: str = DEFAULT_BACKBONE
    size: int | None = None
    device: str = "auto"

    def fit(self, samples: Samples | None = None) -> Self:
        """Find the weights, and note their identity, the number of features and the cost."""
        record = _described(str(self.name), self.size)
        self.config_: dict[str, Any] = record["config"]
        self.digest_: str = record["digest"]  # of the weights file
        self.width_: int = record["width"]
        self.depth_: int = record["depth"]
        self.size_ = Size(record["parameters"], record["operations"])
        self.weights_: dict[str, np.ndarray] | None = None
        return self

    def transform(self, samples: Samples) -> np.ndarray:
        """The features of the images, from the cache as far as it holds them."""
        features_of, parts = self._reader(), []
        with stage("images", len(samples)):
            for at in range(0, len(samples), PIECE):
                parts.append(features_of(np.asarray(samples[at : at + PIECE])))
                advance(len(parts[-1]))
        return np.concatenate(parts)

    def _reader(self) -> Callable[[np.ndarray], np.ndarray]:
        device = resolve_device(self.device)
        bfloat16 = bfloat16_allowed() and has_bfloat16(device)
        if self.weights_ is not None:
            # These weights may be fine-tuned, or come from someone else's model file: they stay out of the cache.
            if self not in _embedded or (_embedded[self].device, _embedded[self].bfloat16) != (device, bfloat16):
                _embedded[self] = _extractor(self.backbone(), device, bfloat16)
            return _embedded[self]

        def extract(images: np.ndarray) -> np.ndarray:
            self._check_unchanged()
            return _loaded(str(self.name), self.size, device, bfloat16, path.name)(images)

        path = cache_path(".sqlite", self.digest_, json.dumps(self.config_, sort_keys=True), device, bfloat16)
        if not CACHING.get():
            return _loaded(str(self.name), self.size, device, bfloat16, path.name)
        return lambda images: cached_features(path, images, self.width_, extract)

    def backbone(self) -> "Backbone":
        """A new copy of the network, in float32 on the CPU."""
        from evolab.backbones.backbone import load_backbone, rebuilt

        if self.weights_ is not None:
            return rebuilt(self.config_, self.weights_)
        self._check_unchanged()
        return load_backbone(locate_weights(str(self.name)), self.size)

    def embed_weights(self, backbone: "Backbone | None" = None) -> Self:
        """Hold the weights from now on, so that no hub or file is needed; or hold those of a tuned `backbone`."""
        from evolab.nets.state import weights_of

        self.weights_ = weights_of(self.backbone() if backbone is None else backbone)
        _embedded.pop(self, None)
        return self

    def torch_module(self, sample_shape: Sequence[int]) -> "nn.Module":
        """uint8 images (N, H, W, C) to features, in float32 and eval mode on the CPU."""
        from evolab.backbones.backbone import FromPixels

        return FromPixels(self.backbone(), sample_shape[:2]).eval()

    def _check_unchanged(self) -> None:
        record = _described(str(self.name), self.size, ask_hub_cache=True)
        if (record["digest"], record["config"]) != (self.digest_, self.config_):
            raise InputError(f"The weights of {self.name!r} have changed since this model was fitted. Fit it again.")


def _described(name: str, size: int | None, ask_hub_cache: bool = False) -> dict[str, Any]:
    """The backbone's identity and counts, from the cache while its files are untouched."""
    path = cache_path(".description", name, size, [_stamp(file) for file in local_files(name)])
    with suppress(OSError):
        record = read_description(path)
        # A newer revision lies beside the old file in the hub's cache, but finding it takes timm.
        if record and record["stamp"] == _stamp(
            locate_weights(name).weights if ask_hub_cache else Path(record["stamp"][0])
        ):
            return record

    source = locate_weights(name)
    from evolab.backbones.backbone import facts, load_backbone

    stamp, backbone = _stamp(source.weights), load_backbone(source, size)
    with source.weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    text = json.dumps({"stamp": stamp, "digest": digest, "config": backbone.config} | facts(backbone))
    write_description(path, text)
    return json.loads(text)


def _stamp(file: Path) -> list[Any]:
    status = file.stat()
    return [str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@lru_cache(maxsize=4)  # two backbones, each in both precisions
def _loaded(name: str, size: int | None, device: str, bfloat16: bool, identity: str) -> "Extractor":
    """`identity` changes with the weights, so that a file that was written anew is read anew."""
    from evolab.backbones.backbone import load_backbone

    return _extractor(load_backbone(locate_weights(name), size), device, bfloat16)


def _extractor(backbone: "Backbone", device: str, bfloat16: bool) -> "Extractor":
    from evolab.backbones.backbone import Extractor

    return Extractor(backbone, device, bfloat16)


@cache
def has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in bfloat16. For a CPU, Linux is asked, which spares importing torch."""
    if device == "cpu":
        processor = Path("/proc/cpuinfo")
        return processor.exists() and "avx512_bf16" in processor.read_text()
    import torch

    return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
