"""The one training loop, and what it has done so far."""

import hashlib
import json
import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from evolab.data.rows import Samples, chunks
from evolab.nets.batches import Batches
from evolab.nets.checkpoint import Checkpoint, Tensors
from evolab.nets.inference import probabilities
from evolab.nets.monitor import Monitor
from evolab.nets.recipes import Recipe
from evolab.nets.state import Weights, placed, repeatable, seeded, weights_of
from evolab.nets.step import Objective, Step, cross_entropy
from evolab.progress_bar import advance, stage
from evolab.replay import repays, stepper

MOST_WATCHED_EPOCHS = 30


@dataclass(frozen=True)
class TrainingLog:
    """One row for each finished epoch, and the weights at the end of each finished cycle."""

    rows: list[dict[str, float | None]] = field(default_factory=list)
    snapshots: list[Weights] = field(default_factory=list)

    @property
    def curves(self) -> dict[str, list]:
        """The rows of the epochs, by column."""
        return {column: [row[column] for row in self.rows] for column in self.rows[0]}

    def packed(self, state: list[Tensor]) -> Tensors:
        """`state` is every tensor that training changes."""
        header = json.dumps({"rows": self.rows, "snapshots": [list(weights) for weights in self.snapshots]})
        part = {"header": torch.frombuffer(bytearray(header.encode()), dtype=torch.uint8)}
        part |= {f"state/{index}": tensor for index, tensor in enumerate(state)}
        for index, weights in enumerate(self.snapshots):
            part |= {f"snapshot/{index}/{name}": torch.from_numpy(array) for name, array in weights.items()}
        return part


def train(
    module: nn.Module,
    samples: Samples,
    labels: np.ndarray,
    recipe: Recipe,
    seed: int,
    device: str,
    monitor: Monitor | None = None,
    objective: Objective = cross_entropy,
    capturable: bool = True,
    flip_average: bool = False,
) -> TrainingLog:
    """Train the parameters of `module` that require gradients, in place, and leave it in eval mode on `device`.

    `module` maps floats (N, C, H, W) from 0 to 1 to logits; `samples` are uint8 (N, H, W, C) at its size; `recipe`
    comes from `Recipe.for_data`. Pass `capturable=False` for a module that a CUDA graph may not be able to replay.
    `labels` are class numbers (N,), or the probabilities (N, classes) that the module should give.
    """
    step = Step(placed(module, device), recipe, device, objective)
    batches = Batches(samples, labels, recipe, device)
    checkpoint = Checkpoint(monitor.checkpoint if monitor else None)
    signature = _signature(step, samples, labels, seed) if checkpoint.path else ""
    saved, checkpoint.parts = checkpoint.parts.get(signature), {}
    log = _resumed(saved, step.state()) if saved else TrainingLog()
    watched = watched_epochs(recipe.epochs, len(samples), len(monitor.samples)) if monitor else set()
    take = stepper(device, capturable and repays(batches.rates.numel()))

    with repeatable(device), torch.enable_grad(), stage("epochs", recipe.epochs):
        for epoch in range(len(log.rows) + 1, recipe.epochs + 1):
            start = time.perf_counter()
            # Each epoch has random streams of its own, so neither watching nor resuming can shift them.
            random = np.random.default_rng([seed, epoch])
            module.train()
            step.totals.zero_()
            with seeded(int(random.integers(2**63)), device):
                for batch in batches.epoch(epoch - 1, random):
                    take(step, *batch)
                    advance(1 / batches.shape[0])
            loss, accuracy = (total / math.prod(batches.shape) for total in step.totals.tolist())
            row: dict = {"epoch": epoch, "train_loss": loss, "train_accuracy": accuracy}
            row["seconds"] = time.perf_counter() - start
            module.eval()

            if monitor:
                scored = epoch in watched and math.isfinite(loss)
                scores = monitor.score(probabilities([module], monitor.samples, device, flip_average)) if scored else {}
                row |= {name: float(scores[name]) if scored else None for name in ("test_loss", "test_accuracy")}
            log.rows.append(row)
            if not math.isfinite(loss):
                return _diverged(step, log)
            if epoch in recipe.cycle_ends():
                log.snapshots.append(weights_of(module))
            if epoch < recipe.epochs:
                checkpoint.offer(signature, lambda: log.packed(step.state()))
    return log


def watched_epochs(epochs: int, training_rows: int, test_rows: int) -> set[int]:
    """Evenly spaced epochs, the last among them; few enough that testing stays a small share of the work."""
    affordable = epochs * training_rows // (3 * max(1, test_rows))
    count = max(1, min(epochs, MOST_WATCHED_EPOCHS, affordable))
    return {epochs * look // count for look in range(1, count + 1)}


def _diverged(step: Step, log: TrainingLog) -> TrainingLog:
    """More epochs would be wasted, and the model must not pass for a trained one."""
    for parameter in step.parameters:
        parameter.detach().fill_(math.nan)
    return TrainingLog(log.rows, [weights_of(step.module)] * step.recipe.snapshots)


def _signature(step: Step, samples: Samples, labels: np.ndarray, seed: int) -> str:
    """Tells this training from any other."""
    shapes = [tuple(tensor.shape) for tensor in step.state()]
    digest = hashlib.sha256(repr((step.recipe, step.device, step.bfloat16, shapes, samples.shape, seed)).encode())
    digest.update(labels.tobytes())
    # A study already keeps one file for each dataset, so a huge one is not read through again here.
    digest.update(next(chunks(samples)).tobytes())
    return digest.hexdigest()


def _resumed(part: Tensors, state: list[Tensor]) -> TrainingLog:
    """Puts the saved values into `state`."""
    header = json.loads(part["header"].numpy().tobytes())
    for index, tensor in enumerate(state):
        tensor.copy_(part[f"state/{index}"])
    snapshots = [
        {name: part[f"snapshot/{index}/{name}"].numpy() for name in names}
        for index, names in enumerate(header["snapshots"])
    ]
    return TrainingLog(header["rows"], snapshots)
