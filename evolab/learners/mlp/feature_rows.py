"""The rows that an MLP learns from, as tensors on its device."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evolab.data.rows import CHUNK_BYTES, Samples, take
from evolab.learners.features import Features

RESIDENT_BYTES = 2**29  # a larger table is never built: each batch is computed when it is needed
FULL_BATCH_ROWS = 1000
BATCH_ROWS = 256


@dataclass(frozen=True)
class RowSampler:
    """Which rows each step sees. A function of seed and step alone, so a resumed fit sees the same."""

    rows: int
    asked: int | None
    seed: tuple[int, int]

    @property
    def size(self) -> int:
        """The number of rows in each step."""
        return min(self.rows, self.asked or (self.rows if self.rows <= FULL_BATCH_ROWS else BATCH_ROWS))

    @property
    def full(self) -> bool:
        """Whether every step sees all rows."""
        return self.size == self.rows

    def __getitem__(self, step: int) -> np.ndarray:
        if self.full:
            return np.arange(self.rows)
        return np.sort(np.random.default_rng([*self.seed, step]).choice(self.rows, self.size, replace=False))


class FeatureRows:
    """The features of `samples`, standardised once `standardise` has been called."""

    def __init__(self, samples: Samples, features: Features, device: str) -> None:
        self.samples, self.features, self.device = samples, features, device
        self.width = int(np.prod(features.shape_))
        self.table: Tensor | None = None
        self.moments: Tensor | None = None
        if 4 * self.width * len(samples) <= RESIDENT_BYTES:
            self.table = self._computed(samples)

    def _computed(self, samples: Samples) -> Tensor:
        return self._standardised(torch.from_numpy(self.features.transform(samples)).to(self.device))

    def _standardised(self, table: Tensor) -> Tensor:
        return table if self.moments is None else table.sub_(self.moments[0]).div_(self.moments[1])

    def measure(self, seed: tuple[int, int]) -> np.ndarray:
        """(2, features): each column's mean and standard deviation, which is 1 for a constant column."""
        most = max(FULL_BATCH_ROWS, CHUNK_BYTES // (4 * self.width))
        rows = self[RowSampler(len(self.samples), most, seed)[0]].cpu().numpy()
        deviation = rows.std(axis=0, dtype=np.float64).astype(np.float32)
        varies = (rows.max(axis=0) > rows.min(axis=0)) & (deviation > 0)
        return np.stack([rows.mean(axis=0, dtype=np.float64), np.where(varies, deviation, 1)]).astype(np.float32)

    def standardise(self, moments: np.ndarray | None) -> "FeatureRows":
        """Subtract the means and divide by the deviations in `moments`, unless that is None."""
        self.moments = None if moments is None else torch.tensor(moments, device=self.device)
        if self.table is not None:
            self._standardised(self.table)
        return self

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        """`rows` are distinct and in order."""
        if self.table is None:
            return self._computed(take(self.samples, rows))
        return self.table if len(rows) == len(self.table) else self.table[torch.from_numpy(rows).to(self.device)]

    def chunks(self) -> Iterator[Tensor]:
        """All rows in order, in parts of bounded size."""
        step = max(1, CHUNK_BYTES // (4 * self.width))
        for start in range(0, len(self.samples), step):
            yield self[np.arange(start, min(start + step, len(self.samples)))]
