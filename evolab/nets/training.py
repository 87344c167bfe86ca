"""The one training loop."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from evolab.data.rows import Samples, chunks
from evolab.nets.batches import Batches
from evolab.nets.checkpoint import Checkpoint
from evolab.nets.inference import probabilities
from evolab.nets.placement import placed
from evolab.nets.progress import Progress, resumed
from evolab.nets.recipes import Recipe
from evolab.nets.state import repeatable, seeded, weights_of
from evolab.nets.step import Objective, Step, cross_entropy
from evolab.replay import repays, stepper

MOST_WATCHED_EPOCHS = 30


@dataclass(frozen=True)
class Watch:
    """Test images at the network's size, and what scores their probabilities. It never steers the training."""

    samples: Samples
    score: Callable[[np.ndarray], dict[str, float]]
    checkpoint: Path | None = None
    flip_average: bool = False


def train(
    module: nn.Module,
    samples: Samples,
    labels: np.ndarray,
    recipe: Recipe,
    seed: int,
    device: str,
    watch: Watch | None = None,
    objective: Objective = cross_entropy,
    capturable: bool = True,
) -> Progress:
    """Train the parameters of `module` that require gradients, in place, and leave it in eval mode on `device`.

    `module` maps floats (N, C, H, W) from 0 to 1 to logits; `samples` are uint8 (N, H, W, C) at its size; `recipe`
    comes from `Recipe.for_data`. Pass `capturable=False` for a module that a CUDA graph may not be able to replay.
    """
    step = Step(placed(module, device), recipe, device, objective)
    batches = Batches(samples, labels, recipe, device)
    checkpoint = Checkpoint(watch.checkpoint if watch else None)
    signature = _signature(step, samples, labels, seed) if checkpoint.path else ""
    saved, checkpoint.parts = checkpoint.parts.get(signature), {}
    progress = resumed(saved, step.state()) if saved else Progress()
    watched = watched_epochs(recipe.epochs, len(samples), len(watch.samples)) if watch else set()
    take = stepper(device, capturable and repays(batches.rates.numel()))

    with repeatable(device), torch.enable_grad():
        for epoch in range(len(progress.rows) + 1, recipe.epochs + 1):
            start = time.perf_counter()
            # Each epoch has random streams of its own, so neither watching nor resuming can shift them.
            random = np.random.default_rng([seed, epoch])
            module.train()
            step.totals.zero_()
            with seeded(int(random.integers(2**63)), device):
                for batch in batches.epoch(epoch - 1, random):
                    take(step, *batch)
            loss, accuracy = (total / math.prod(batches.shape) for total in step.totals.tolist())
            row: dict = {"epoch": epoch, "train_loss": loss, "train_accuracy": accuracy}
            row["seconds"] = time.perf_counter() - start
            module.eval()

            if watch:
                scored = epoch in watched and math.isfinite(loss)
                scores = (
                    watch.score(probabilities([module], watch.samples, device, watch.flip_average)) if scored else {}
                )
                row |= {name: float(scores[name]) if scored else None for name in ("test_loss", "test_accuracy")}
            progress.rows.append(row)
            if not math.isfinite(loss):
                return _diverged(step, progress)
            if epoch in recipe.cycle_ends():
                progress.snapshots.append(weights_of(module))
            if epoch < recipe.epochs:
                checkpoint.offer(signature, lambda: progress.packed(step.state()))
    return progress


def watched_epochs(epochs: int, training_rows: int, test_rows: int) -> set[int]:
    """Evenly spaced epochs, the last among them; few enough that testing stays a small share of the work."""
    affordable = epochs * training_rows // (3 * max(1, test_rows))
    count = max(1, min(epochs, MOST_WATCHED_EPOCHS, affordable))
    return {epochs * look // count for look in range(1, count + 1)}


def _diverged(step: Step, progress: Progress) -> Progress:
    """More epochs would be wasted, and the model must not pass for a trained one."""
    for parameter in step.parameters:
        parameter.detach().fill_(math.nan)
    return Progress(progress.rows, [weights_of(step.module)] * step.recipe.snapshots)


def _signature(step: Step, samples: Samples, labels: np.ndarray, seed: int) -> str:
    """Tells this training from any other."""
    shapes = [tuple(tensor.shape) for tensor in step.state()]
    digest = hashlib.sha256(repr((step.recipe, step.device, step.bfloat16, shapes, samples.shape, seed)).encode())
    digest.update(labels.tobytes())
    # A study already keeps one file for each dataset, so a huge one is not read through again here.
    digest.update(next(chunks(samples)).tobytes())
    return digest.hexdigest()
