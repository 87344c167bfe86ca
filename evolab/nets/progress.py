"""What a training has done so far, and its form in a checkpoint."""

import json
from dataclasses import dataclass, field

import torch
from torch import Tensor

from evolab.nets.checkpoint import Part
from evolab.nets.state import Weights


@dataclass(frozen=True)
class Progress:
    """One row for each finished epoch, and the weights at the end of each finished cycle."""

    rows: list[dict[str, float | None]] = field(default_factory=list)
    snapshots: list[Weights] = field(default_factory=list)

    @property
    def curves(self) -> dict[str, list]:
        return {column: [row[column] for row in self.rows] for column in self.rows[0]}

    def packed(self, state: list[Tensor]) -> Part:
        """`state` is every tensor that training changes."""
        header = json.dumps({"rows": self.rows, "snapshots": [list(weights) for weights in self.snapshots]})
        part = {"header": torch.frombuffer(bytearray(header.encode()), dtype=torch.uint8)}
        part |= {f"state/{index}": tensor for index, tensor in enumerate(state)}
        for index, weights in enumerate(self.snapshots):
            part |= {f"snapshot/{index}/{name}": torch.from_numpy(array) for name, array in weights.items()}
        return part


def resumed(part: Part, state: list[Tensor]) -> Progress:
    """Puts the saved values into `state`."""
    header = json.loads(part["header"].numpy().tobytes())
    for index, tensor in enumerate(state):
        tensor.copy_(part[f"state/{index}"])
    snapshots = [
        {name: part[f"snapshot/{index}/{name}"].numpy() for name in names}
        for index, names in enumerate(header["snapshots"])
    ]
    return Progress(header["rows"], snapshots)
