"""Unit noise for networks in which one size of noise, and one size of step, would not suit all layers."""

from typing import Any

import numpy as np
from torch import Tensor

from evolab.evolve.settings import Settings
from evolab.learners.mlp.feature_rows import RowSampler
from evolab.learners.neuroevolution.bodies import Body
from evolab.learners.neuroevolution.evolvers import UnitEvolver
from evolab.learners.neuroevolution.fitness import Fitness
from evolab.learners.neuroevolution.whitening import StepWhitening

MEASURE_EVERY, WHITENING_ROWS, CALIBRATION_ROWS = 25, 128, 16
LAST_RATE, INNER_RATE = 2.0, 0.35  # times the learning rate: the last layer's estimate is far less noisy
INNER_EFFECT = 0.5  # on the logits, times the step size


class DeepEvolver(UnitEvolver):
    """Gives the last layer half the pairs to itself, sizes the noise by its effect, and whitens the steps."""

    def __init__(self, body: Body, batches: RowSampler, settings: Settings) -> None:
        super().__init__(body, batches, settings)
        self.whitening = StepWhitening(self.survey)
        self.samples = RowSampler(batches.rows, min(WHITENING_ROWS, body.rows), batches.seed)
        passes = self.samples.size + min(CALIBRATION_ROWS, self.samples.size) * len(self.survey.shapes)
        self.operations += (passes * self.survey.total / MEASURE_EVERY + 2 * self.whitening.operations) / self.each

    @property
    def last(self) -> list[str]:
        """The last layer that gets noise on its units, if any does."""
        return list(self.survey.layers)[-1:]

    def _groups(self) -> list[list[str]]:
        inner = [name for name in self.survey.shapes if name not in self.last]
        return [group for group in (inner, self.last) if group]

    def begin(self, fitness: Fitness, options: dict[str, Any], seed: int) -> None:
        """Also set each gene's share of the learning rate."""
        super().begin(fitness, options, seed)
        self.rates = self.moving.mean.new_ones(len(self.moving.mean))
        for name, part in self.genome.parts(self.rates).items():
            if part.ndim > 1:
                part.fill_(LAST_RATE if name in self.last else INNER_RATE)

    def _prepare(self, generation: int, stream: np.random.Generator) -> None:
        if generation % MEASURE_EVERY:
            return
        examples = self.body.inputs(self.samples[generation])
        self.whitening.measure(examples, stream)
        few = examples[stream.permutation(len(examples))[:CALIBRATION_ROWS].tolist()]
        for noise in self.noises:
            if list(noise.shapes) != self.last:
                noise.calibrate(few, INNER_EFFECT, stream)

    def _move(self, slope: Tensor, generation: int) -> None:
        """Adam sees the slope for white inputs, and its step is taken back to the real ones."""
        mean, before = self.moving.mean, self.moving.mean.clone()
        self.moving.move(self.whitening.apply(slope), generation)
        mean.copy_(before + self.rates * self.whitening.apply(mean - before))

    def state(self) -> dict[str, Tensor]:
        """Also what was last measured."""
        scales = {f"scales{number}": noise.scales for number, noise in enumerate(self.noises)}
        return super().state() | self.whitening.state() | scales
