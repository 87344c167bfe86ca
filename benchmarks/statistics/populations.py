"""Large sets of small images, from which the benchmark cuts its datasets."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import evolab
from evolab.data.resize import resize

SHOTS = 4  # rows in a group


@dataclass(frozen=True)
class Population:
    """Some classes of a dataset, in given shares. With `grouped`, each image stands for several shifted shots."""

    data: str
    classes: tuple[int, ...] = tuple(range(10))
    shares: tuple[float, ...] | None = None
    grouped: bool = False

    @property
    def metric(self) -> str:
        return "balanced_accuracy" if self.shares else "accuracy"

    def cut(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Images, labels and groups. Class sizes vary by chance, as in real data, but none is under five."""
        images, labels = _halved(self.data)
        sources = count // SHOTS if self.grouped else count
        shares = self.shares or np.full(len(self.classes), 1 / len(self.classes))
        while (sizes := rng.multinomial(sources, shares)).min() < 5:
            pass
        pairs = zip(self.classes, sizes, strict=True)
        rows = np.concatenate([rng.choice(np.flatnonzero(labels == k), size, replace=False) for k, size in pairs])
        own, groups = np.repeat(np.arange(len(sizes)), sizes), np.arange(sources)
        if not self.grouped:
            return images[rows], own, groups
        shots = [np.roll(images[rows], shift, axis=(1, 2)) for shift in ((0, 0), (0, 1), (1, 0), (1, 1))]
        return np.concatenate(shots), np.tile(own, SHOTS), np.tile(groups, SHOTS)


@cache
def _halved(name: str) -> tuple[np.ndarray, np.ndarray]:
    data = evolab.load(name)
    side = data.images.shape[1] // 2
    return resize(np.asarray(data.images), (side, side)), np.asarray(data.labels)
