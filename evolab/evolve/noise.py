"""The random numbers of a search.

`Randomness` serves any strategy. For the (mu + lambda) strategy, drawing a normal number for every gene would cost more
than all the rest of a generation. So its noise is read from one fixed table, at offsets that each run draws from its
own stream. Such a stream is a function of seed and generation alone, and needs no saving.
"""

import json
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

BLOCK = 32  # generations drawn, and sent to the device, at once
STATE_BYTES = 256  # room for a stream's state as JSON


class Randomness:
    """Random numbers with one stream for each run, the same on every device.

    A draw of `shape` gives a tensor (runs, *shape) on the search's device, and floats have the search's dtype.
    """

    def __init__(self, seeds: Sequence[int], like: Tensor) -> None:
        self._streams = [np.random.default_rng([seed, 3]) for seed in seeds]
        self._device, self._dtype = like.device, like.dtype
        self._floats: type = np.float64 if like.dtype == torch.float64 else np.float32

    def normal(self, *shape: int) -> Tensor:
        """Standard normal numbers."""
        return self._draw(np.random.Generator.standard_normal, shape)

    def uniform(self, *shape: int) -> Tensor:
        """Uniform numbers from 0 to 1."""
        return self._draw(np.random.Generator.random, shape)

    def integers(self, high: int, *shape: int) -> Tensor:
        """Whole numbers from 0 to `high` - 1."""
        return torch.as_tensor(np.stack([own.integers(high, size=shape) for own in self._streams]), device=self._device)

    def _draw(self, method: Callable[..., object], shape: Sequence[int]) -> Tensor:
        drawn: np.ndarray = np.empty((len(self._streams), *shape), self._floats)
        for stream, own in zip(self._streams, drawn.reshape(len(drawn), -1), strict=True):
            method(stream, dtype=self._floats, out=own)
        return torch.from_numpy(drawn).to(self._device, self._dtype)

    def state(self) -> Tensor:
        """Where the streams are, as one row of bytes for each run."""
        texts = [json.dumps(stream.bit_generator.state).ljust(STATE_BYTES) for stream in self._streams]
        return text_tensor("".join(texts)).view(len(texts), STATE_BYTES)

    def restore(self, state: Tensor) -> None:
        """Go on from a saved `state`."""
        for stream, own in zip(self._streams, state.cpu().numpy(), strict=True):
            stream.bit_generator.state = json.loads(own.tobytes())


def text_tensor(text: str) -> Tensor:
    """The bytes of `text`, since a saved state holds only tensors."""
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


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
