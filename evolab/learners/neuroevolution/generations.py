"""The loop over the generations, with its curves and its checkpoint."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from evolab.learners.declaration import Table
from evolab.learners.mlp.descent import CURVE_ROWS
from evolab.learners.mlp.feature_rows import RowSampler
from evolab.learners.neuroevolution.evolvers import Evolver
from evolab.learners.neuroevolution.fitness import Fitness, errors, log_losses
from evolab.nets.checkpoint import Checkpoint, Tensors
from evolab.nets.monitor import Monitor
from evolab.progress_bar import advance, stage

CURVE_POINTS = 20
COLUMNS = ("generation", "train_loss", "train_accuracy", "test_loss", "test_accuracy")


class GenerationCurves:
    """How the network that a search would give does on fixed training rows, and in a study on the test rows."""

    def __init__(self, evolver: Evolver, fitness: Fitness, monitor: Monitor | None) -> None:
        self.evolver, self.fitness, self.monitor = evolver, fitness, monitor
        self.shown = RowSampler(evolver.batches.rows, CURVE_ROWS, evolver.batches.seed)[0]
        if monitor:
            self.test_inputs = evolver.body.inputs_of(monitor.samples)
        self.rows: list[list[float]] = []
        self.objectives: list[float] = []  # the loss that the search lowers, at each call of `record`

    def record(self, generation: int) -> None:
        """Put the search's answer into the network, and add a row for it."""
        body, labels = self.evolver.body, self.fitness.labels_of(self.shown)
        self.evolver.genome.write(self.evolver.answer())
        logits = body.logits_of(body.inputs, self.shown)[None]
        self.objectives.append(float(self.fitness.losses_of(self.shown)(logits).mean()))
        row = [generation, float(log_losses(logits, labels).mean()), 1 - float(errors(logits, labels).mean())]
        if self.monitor:
            logits = body.logits_of(self.test_inputs, np.arange(len(self.monitor.samples)))
            probabilities = logits.cpu().double().softmax(1).numpy()
            scores = self.monitor.score(probabilities) if np.isfinite(probabilities).all() else {}
            row += [float(scores.get(name, np.nan)) for name in COLUMNS[3:]]
        self.rows.append(row)

    def warn_unless_improved(self) -> None:
        """Warn if the search has ended no better than it began, or no better than a guess."""
        to_beat = min(self.objectives[0], self.fitness.blind_loss(self.shown))
        if self.objectives[-1] < to_beat or self.objectives[-1] == 0:
            return
        warnings.warn(
            "Evolution has learned nothing: on its training rows, the network does no better than it did at the start, "
            "or no better than one answer for all rows. Try more generations or offspring, a lower learning_rate in "
            "options, or a smaller network.",
            ConvergenceWarning,
            stacklevel=2,
        )

    def tables(self) -> dict[str, Table]:
        """The tables "search" and "training"."""
        columns: Table = dict(zip(COLUMNS, map(list, zip(*self.rows, strict=True)), strict=False))
        columns["generation"] = [int(generation) for generation in columns["generation"]]
        evaluations = [self.evolver.first + self.evolver.each * generation for generation in columns["generation"]]
        return {"search": {"evaluations": evaluations, "best_loss": columns["train_loss"]}, "training": columns}


def run_generations(evolver: Evolver, fitness: Fitness, generations: int, monitor: Monitor | None) -> dict[str, Table]:
    """Run an evolver that has begun, leave its answer in its network, and return its curves."""
    curves, done = GenerationCurves(evolver, fitness, monitor), 0
    checkpoint = Checkpoint(monitor.checkpoint if monitor and evolver.resumable else None)
    curves.record(0)
    if saved := checkpoint.parts.pop("evolution", None):
        done, curves.rows = int(saved.pop("done")), saved.pop("curve").tolist()
        evolver.restore(saved)

    def state() -> Tensors:
        return evolver.state() | {"done": torch.tensor(done), "curve": torch.tensor(curves.rows, dtype=torch.float64)}

    every = -(-generations // CURVE_POINTS)
    with stage("generations", generations):
        while done < generations:
            checkpoint.offer("evolution", state)
            evolver.advance(done)
            done += 1
            if done % every == 0 or done == generations:
                curves.record(done)
            advance()
    if generations:
        curves.warn_unless_improved()
    return curves.tables()
