"""Rows of a memory-mapped array, read only when they are asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

CHUNK_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Rows:
    """Stands for `array[index]` without the copy, so that a fold of a huge dataset need not fit in memory."""

    array: np.ndarray
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the rows have once they are read."""
        return (len(self.index), *self.array.shape[1:])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.array.ndim

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.array.dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: int | slice | np.ndarray) -> np.ndarray:
        return np.asarray(self.array[self.index[rows]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


Samples = np.ndarray | Rows
"""Images as uint8 (N, H, W, C), or a float32 feature table (N, F)."""


def take(samples: Samples, index: np.ndarray) -> Rows:
    """The rows `index` of `samples`, without reading them."""
    if isinstance(samples, Rows):
        return Rows(samples.array, samples.index[index])
    return Rows(samples, np.asarray(index))


def chunks(samples: Samples) -> Iterator[np.ndarray]:
    """All rows in order, a bounded number of bytes at a time."""
    step = max(1, CHUNK_BYTES // (int(np.prod(samples.shape[1:])) * samples.dtype.itemsize))
    for start in range(0, len(samples), step):
        yield np.asarray(samples[start : start + step])


def filled(target: Any, samples: Samples, convert: Callable[[np.ndarray], Any]) -> Any:
    """The array or tensor `target`, with the converted rows of `samples` written into it a chunk at a time."""
    done = 0
    for chunk in chunks(samples):
        target[done : done + len(chunk)] = convert(chunk)
        done += len(chunk)
    return target
