"""Keeping a long fit's state, so that an interrupted one goes on from there."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evolab.errors import is_out_of_memory
from evolab.folders import replacing

SECONDS_BETWEEN_SAVES = 20.0
Tensors = dict[str, Tensor]


class Checkpoint:
    """Named parts in one file that is replaced whole. Without a path it keeps nothing; a damaged file has no parts."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.saved_at = path, time.monotonic()
        self.parts: dict[str, Tensors] = {}
        for key, array in (_read(path) if path else {}).items():
            part, _, name = key.partition("/")
            self.parts.setdefault(part, {})[name] = torch.from_numpy(array)

    def offer(self, part: str, state: Callable[[], Tensors]) -> None:
        """Save `state()`, beside the parts that are kept, if the last save is old enough."""
        if self.path and time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            write(self.path, as_arrays(self.parts | {part: state()}))
            self.saved_at = time.monotonic()


def as_arrays(parts: dict[str, Tensors]) -> dict[str, np.ndarray]:
    """The tensors of all parts under the names that they have in a checkpoint file."""
    return {f"{part}/{name}": tensor.cpu().numpy() for part in parts for name, tensor in parts[part].items()}


def write(path: Path, arrays: dict[str, Any]) -> None:
    """Replace the checkpoint file `path` with `arrays`."""
    # A full disk should cost the checkpoint, not the fit.
    with suppress(OSError), replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return {} if archive.zip.testzip() else dict(archive)
    except Exception as error:  # damage shows as any of a dozen errors, and starting afresh gives the same result
        if is_out_of_memory(error):
            raise
        return {}
