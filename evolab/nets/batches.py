"""Feeding the training loop: from the GPU where the images fit there, else streamed from wherever they lie."""

import math
import tempfile
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from evolab.data.resize import resize
from evolab.data.rows import Samples, chunks, filled
from evolab.folders import cache_folder
from evolab.nets.augmentation import DRAWS
from evolab.nets.recipes import Recipe

HOST_BYTES = 2**29  # resized images beyond this go to disk
DEVICE_SHARE = 0.25  # of the GPU's free memory; the rest is for activations and other trials


def resized(samples: Samples, shape: tuple[int, int]) -> Samples:
    """All images at `shape`, resized once instead of each epoch, in bounded memory."""
    if samples.shape[1:3] == shape:
        return samples
    full_shape = (len(samples), *shape, samples.shape[3])
    if math.prod(full_shape) <= HOST_BYTES:
        return filled(np.empty(full_shape, np.uint8), samples, lambda chunk: resize(chunk, shape))
    # The file has no name, so it is gone with the array, or with a killed process.
    with tempfile.TemporaryFile(dir=cache_folder("images")) as file:
        for chunk in chunks(samples):
            file.write(resize(chunk, shape).tobytes())
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=full_shape)


class Batches:
    """The training images and labels, shuffled and sent to the device in batches of one size."""

    def __init__(self, samples: Samples, labels: np.ndarray, recipe: Recipe, device: str) -> None:
        self.samples = samples
        self.labels = labels.astype(np.int64 if labels.ndim == 1 else np.float32)
        self.device = device
        self.alternating = recipe.augmentation.alternating
        self.rates = torch.from_numpy(recipe.rates(len(labels))).to(device)
        self.shape = (recipe.steps_per_epoch(len(labels)), recipe.batch_size)
        self.resident: Tensor | None = None
        if device == "cuda" and math.prod(samples.shape) <= DEVICE_SHARE * torch.cuda.mem_get_info()[0]:
            empty = torch.empty(samples.shape, dtype=torch.uint8, device=device)
            self.resident = filled(empty, samples, lambda chunk: torch.from_numpy(chunk.copy()))

    def epoch(self, epoch: int, random: np.random.Generator) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Each step's images, labels, augmentation draws and learning rate. The first images fill the last batch."""
        order = np.resize(random.permutation(len(self.labels)), self.shape)
        draws = random.random((*self.shape, DRAWS), np.float32)
        if self.alternating:
            draws[..., 0] = (order + epoch) % 2 / 2
        labels = self._sent(self.labels[order])
        if self.resident is None:
            images = (self._sent(np.ascontiguousarray(self.samples[rows])) for rows in order)
        else:
            images = (self.resident.index_select(0, rows) for rows in self._sent(order))
        return zip(images, labels, self._sent(draws), self.rates[epoch], strict=True)

    def _sent(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.device == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)
