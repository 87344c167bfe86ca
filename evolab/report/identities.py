"""What a report keeps of each row, so that `diff` finds the row again after the data has changed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evolab.data.dataset import Dataset


@dataclass(frozen=True)
class Identities:
    """Each row's name, which outlasts a change of size, and a hash of its values, which outlasts a change of name."""

    names: tuple[str, ...]
    hashes: np.ndarray  # uint32 (N,)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """They follow from the data alone, so all reports on one dataset hold the same bytes."""
        return cls(dataset.names, np.ascontiguousarray(dataset.digests[:, :4]).view("<u4").ravel())

    def arrays(self) -> dict[str, np.ndarray]:
        """For storing. Names stand letter by letter in columns, where those in sequence compress to almost nothing."""
        names = np.array([name.encode(errors="backslashreplace") for name in self.names])
        return {"names": names.view(np.uint8).reshape(len(names), -1).T.copy(), "hashes": self.hashes}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `arrays`."""
        names = arrays["names"].T.copy().view(f"S{len(arrays['names'])}").ravel()
        return cls(tuple(name.decode(errors="replace") for name in names.tolist()), arrays["hashes"])
