"""Keeping a long training's last epoch, so that an interrupted one goes on from there."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from evolab.folders import replacing
from evolab.nets.state import Weights

SECONDS_BETWEEN_SAVES = 20.0


@dataclass(frozen=True)
class Progress:
    """One row for each finished epoch, and the weights at the end of each finished cycle."""

    rows: list[dict[str, float | None]] = field(default_factory=list)
    snapshots: list[Weights] = field(default_factory=list)

    @property
    def curves(self) -> dict[str, list]:
        return {column: [row[column] for row in self.rows] for column in self.rows[0]}


class Checkpoint:
    """`state` is every tensor that training changes; `signature` tells this training from any other."""

    def __init__(self, path: Path | None, signature: str, state: list[Tensor]) -> None:
        self.path = path
        self.signature = signature
        self.state = state
        self.saved_at = time.monotonic()

    def restore(self) -> Progress:
        """Put the saved values into `state`. With no sound file of this training, start from the beginning."""
        if self.path is None:
            return Progress()
        try:
            # Reading a member of the archive verifies its checksum.
            with self.path.open("rb") as file, np.load(file) as archive:
                header = json.loads(archive["header"].item())
                if header["signature"] != self.signature:
                    return Progress()
                values = [archive[f"state/{index}"] for index in range(len(self.state))]
                snapshots = [
                    {name: archive[f"snapshot/{index}/{name}"] for name in names}
                    for index, names in enumerate(header["snapshots"])
                ]
        except Exception:  # damage shows as any of a dozen errors, and all have the same remedy
            return Progress()
        for tensor, value in zip(self.state, values, strict=True):
            tensor.copy_(torch.from_numpy(value))
        return Progress(header["rows"], snapshots)

    def save_if_due(self, progress: Progress) -> None:
        if self.path is None or time.monotonic() - self.saved_at < SECONDS_BETWEEN_SAVES:
            return
        names = [list(weights) for weights in progress.snapshots]
        arrays: dict = {"header": json.dumps({"signature": self.signature, "rows": progress.rows, "snapshots": names})}
        arrays |= {f"state/{index}": tensor.cpu().numpy() for index, tensor in enumerate(self.state)}
        for index, weights in enumerate(progress.snapshots):
            arrays |= {f"snapshot/{index}/{name}": array for name, array in weights.items()}
        # A full disk should cost the checkpoint, not the training.
        with suppress(OSError), replacing(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
        self.saved_at = time.monotonic()
