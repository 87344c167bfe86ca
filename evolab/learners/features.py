"""The `features` of the trees and the MLPs: pixels, pooled grey pixels, or a pretrained backbone's output."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator

from evolab.data.resize import resize, shrunk_shape
from evolab.data.rows import Samples, filled
from evolab.errors import InputError
from evolab.learners.declaration import Table
from evolab.nets.size import Size

POOLINGS: dict[str, Any] = {"max": np.max, "min": np.min, "mean": np.mean}
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
DEFAULT_SIZES = {"pixels": 32, "pooled": 121}


@dataclass(repr=False, eq=False)
class Features(BaseEstimator):
    """Turns samples into a float32 table, each row on its own, so nothing passes between rows.

    Images larger than `size` are shrunk first. A feature table passes through unchanged.
    """

    kind: str = "pixels"
    size: int | None = None
    pooling: str = "max"
    kernel: int = 3
    stride: int = 3
    padding: int = 0
    device: str = "auto"

    def fit(self, samples: Samples) -> Self:
        """Find the shape of the features, and the backbone if there is one."""
        self.backbone_: Any = None
        self.size_ = Size()
        if self.kind not in DEFAULT_SIZES:
            if samples.ndim == 2:
                raise InputError(f"features = {self.kind!r} needs images, but the data is a feature table.")
            from evolab.backbones.frozen import BackboneFeatures

            self.backbone_ = BackboneFeatures(self.kind, self.size, self.device).fit(samples)
            self.size_ = self.backbone_.size_
        self.shape_ = list(self._shaped(samples[:1]).shape[1:])
        return self

    def transform(self, samples: Samples) -> np.ndarray:
        """The float32 table (N, F) of the samples."""
        if self.backbone_ is not None:
            return self.backbone_.transform(samples)
        table = np.empty((len(samples), int(np.prod(self.shape_))), np.float32)
        return filled(table, samples, lambda chunk: self._shaped(chunk).reshape(len(chunk), -1))

    def input_shape(self, sample_shape: tuple[int, ...]) -> tuple[int, int]:
        """The height and width at which images of `sample_shape` are read."""
        if self.backbone_ is not None:
            return tuple(self.backbone_.config_["shape"])
        return shrunk_shape(sample_shape, self.size or DEFAULT_SIZES[self.kind])

    def importance_table(self, importances: np.ndarray) -> dict[str, Table]:
        """Importances as rows of an image, in multiples of their mean, where the features are pixels."""
        if len(self.shape_) != 3:
            return {}
        image = importances.reshape(self.shape_).mean(axis=2) * len(importances)
        return {"importance": {"pixels": image.tolist()}}

    def _shaped(self, chunk: np.ndarray) -> np.ndarray:
        if chunk.ndim == 2:
            return chunk
        if self.backbone_ is not None:
            return self.backbone_.transform(chunk)
        pixels = resize(chunk, self.input_shape(chunk.shape[1:])).astype(np.float32) / 255
        return self._pooled(pixels) if self.kind == "pooled" else pixels

    def _pooled(self, pixels: np.ndarray) -> np.ndarray:
        grey = pixels[..., 0] if pixels.shape[3] == 1 else sum(pixels[..., c] * LUMA[c] for c in range(3))
        # Repeating the edge keeps a black border from winning every minimum.
        grey = np.pad(grey, [(0, 0), (self.padding,) * 2, (self.padding,) * 2], mode="edge")
        if self.kernel > min(grey.shape[1:]):
            raise InputError(f"kernel = {self.kernel} is larger than the {grey.shape[1]}×{grey.shape[2]} images.")
        windows = sliding_window_view(grey, (self.kernel,) * 2, axis=(1, 2))[:, :: self.stride, :: self.stride]
        # With the window's axes first, numpy reduces whole planes instead of nine numbers at a time.
        planes = np.ascontiguousarray(np.moveaxis(windows, (3, 4), (0, 1)))
        return POOLINGS[self.pooling](planes, axis=(0, 1))[..., None]
