"""Keeping an MLP's search and descent, so that an interrupted fit goes on from there."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from evolab.folders import replacing

SAVE_SECONDS = 30.0
Part = dict[str, Tensor]


class Checkpoint:
    """Named parts in one file that is replaced whole. Without a path it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.saved_at = path, time.monotonic()
        self.parts: dict[str, Part] = {}
        try:
            tensors = load(path.read_bytes()) if path else {}
        except (FileNotFoundError, SafetensorError):  # starting afresh gives the same result
            tensors = {}
        for key, tensor in tensors.items():
            part, name = key.split(".")
            self.parts.setdefault(part, {})[name] = tensor

    def offer(self, part: str, state: Callable[[], Part]) -> None:
        """Save `state()`, beside the parts that are kept, if the last save is old enough."""
        if self.path and time.monotonic() - self.saved_at >= SAVE_SECONDS:
            write(self.path, encoded(self.parts | {part: state()}))
            self.saved_at = time.monotonic()


def encoded(parts: dict[str, Part]) -> bytes:
    return save({f"{part}.{name}": tensor.contiguous() for part in parts for name, tensor in parts[part].items()})


def write(path: Path, content: bytes) -> None:
    # A full disk should cost the checkpoint, not the fit.
    with suppress(OSError), replacing(path) as scratch:
        scratch.write_bytes(content)
