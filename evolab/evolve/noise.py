"""The random numbers of a search.

Drawing a normal number for every gene would cost more than all the rest of a generation. So noise is read from one
fixed table, at offsets that each run draws from its own stream. A stream is a function of seed and generation alone:
it needs no saving, and is the same on every device.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

BLOCK = 32  # generations drawn, and sent to the device, at once


def normal_table(genes: int, like: Tensor) -> Tensor:
    """Many times longer than a genome, so that its windows cover all directions evenly; mirrored, so none drifts."""
    half = np.random.default_rng(0).standard_normal(max(2**16, 8 * genes), np.float32)
    return torch.from_numpy(np.concatenate([half, -half])).to(like)


class Windows:
    """Every stretch of `genes` numbers in a table."""

    def __init__(self, table: Tensor, genes: int) -> None:
        self.rows = table.unfold(0, genes, 1)

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, offsets: Tensor, buffer: Tensor) -> Tensor:
        """(count,) offsets to (count, genes), which may live in `buffer`."""
        if buffer.is_cpu:
            return torch.index_select(self.rows, 0, offsets, out=buffer)
        return self.rows[offsets]  # a GPU's index_select may first copy all the overlapping windows


class Streams:
    """Whole numbers below `limits`, `count` of each for every run and generation."""

    def __init__(self, seeds: Sequence[int], limits: Sequence[int], count: int, device: torch.device) -> None:
        self.seeds, self.limits, self.count = seeds, limits, count
        self.current = torch.zeros((len(limits), len(seeds), count), dtype=torch.int64, device=device)
        self._number = -1

    def seek(self, generation: int) -> None:
        """Fill `current` in place, where a CUDA graph finds it."""
        if not self.limits:
            return
        number, row = divmod(generation, BLOCK)
        if number != self._number:
            self._number, self._block = number, self._draw(number)
        self.current.copy_(self._block[row])

    def _draw(self, number: int) -> Tensor:
        block = np.empty((BLOCK, *self.current.shape), np.int64)
        for run, seed in enumerate(self.seeds):
            stream = np.random.default_rng([seed, 1, number])
            for kind, limit in enumerate(self.limits):
                block[:, kind, run] = stream.integers(limit, size=(BLOCK, self.count))
        drawn = torch.from_numpy(block)
        if self.current.is_cuda:  # from pinned memory, the copy does not make the host wait
            return drawn.pin_memory().to(self.current.device, non_blocking=True)
        return drawn.to(self.current.device)
