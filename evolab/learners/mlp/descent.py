"""An MLP's gradient descent, with its learning curve."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evolab.learners.declaration import Table
from evolab.learners.mlp.feature_rows import FeatureRows, RowSampler
from evolab.learners.mlp.perceptron import Descent, GramDescent, Perceptron
from evolab.nets.checkpoint import Checkpoint
from evolab.nets.monitor import Monitor
from evolab.progress_bar import advance, stage
from evolab.replay import repays, stepper

CURVE_POINTS = 40
CURVE_ROWS = 2048  # the training loss of larger data is that of a fixed sample
COLUMNS = ("step", "train_loss", "train_accuracy", "test_loss", "test_accuracy")


class Curve:
    """Losses and accuracies as a descent goes on. It only reads."""

    def __init__(
        self, descent: Descent, inputs: Tensor, labels: Tensor, monitor: Monitor | None, test: FeatureRows | None
    ) -> None:
        self.descent, self.labels, self.monitor = descent, labels, monitor
        self.train = descent.watch(inputs)
        if test is not None and test.table is not None:
            self.test = descent.watch(test.table)
        elif test is not None:
            self.test = lambda: torch.cat([descent.watch(chunk)() for chunk in test.chunks()])
        self.rows: list[list[float]] = []

    def record(self, step: int) -> None:
        """Add a row for the network as it stands after `step` steps."""
        logits = self.train()
        right = int((logits.argmax(1) == self.labels).sum())
        row = [step, float(cross_entropy(logits, self.labels)), right / len(self.labels)]
        if self.monitor:
            probabilities = self.test().cpu().double().softmax(1).numpy()
            scores = self.monitor.score(probabilities) if np.isfinite(probabilities).all() else {}
            row += [float(scores.get(name, np.nan)) for name in COLUMNS[3:]]
        self.rows.append(row)

    def table(self) -> Table:
        """The recorded rows, by column."""
        columns = {name: list(column) for name, column in zip(COLUMNS, zip(*self.rows, strict=True), strict=False)}
        return columns | {"step": [int(step) for step in columns["step"]]}


def descend(
    network: Perceptron,
    inputs: FeatureRows,
    labels: np.ndarray,
    batches: RowSampler,
    rate: float,
    steps: int,
    monitor: Monitor | None,
    test: FeatureRows | None,
    checkpoint: Checkpoint,
) -> Table:
    """Trains `network` in place, and returns its learning curve."""
    one_hot = torch.eye(len(network.biases[-1]), device=inputs.device)

    def batch(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return inputs[rows], one_hot[:, torch.from_numpy(labels[rows]).to(inputs.device)]

    first = batch(batches[0])
    # A step costs rows² a hidden unit on the Gram matrix, and 2 · rows · features without it.
    gram = batches.full and batches.rows < 2 * inputs.width
    descent = GramDescent(network, rate, first[0]) if gram else Descent(network, rate, batches.size)
    shown = RowSampler(batches.rows, CURVE_ROWS, batches.seed)[0]
    curve = Curve(descent, inputs[shown], torch.from_numpy(labels[shown]).to(inputs.device), monitor, test)

    done = 0
    if saved := checkpoint.parts.pop("descent", None):
        for name, tensor in descent.state().items():
            tensor.copy_(saved[name])
        done, curve.rows = int(saved["done"]), saved["curve"].tolist()
    else:
        curve.record(0)

    def state() -> dict[str, Tensor]:
        return descent.state() | {"done": torch.tensor(done), "curve": torch.tensor(curve.rows, dtype=torch.float64)}

    every = -(-steps // CURVE_POINTS)
    take, full_step = stepper(inputs.device, repays(steps)), partial(descent.step, *first)
    with stage("steps", steps):
        while done < steps:
            if batches.full:
                take(full_step)
            else:
                take(descent.step, *batch(batches[done]))
            done += 1
            if done % every == 0 or done == steps:
                curve.record(done)
            checkpoint.offer("descent", state)
            advance()
    descent.finish()
    return curve.table()
