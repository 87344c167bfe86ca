"""The two ways to run a generation: by noise on the units, or by a `Search` over whole candidates."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evolab.evolve.search import Search
from evolab.evolve.settings import Settings
from evolab.evolve.strategies.openai_es import MovingMean
from evolab.evolve.strategy import copy_state
from evolab.learners.mlp.feature_rows import RowSampler
from evolab.learners.mlp.weight_search import check_population_fits
from evolab.learners.neuroevolution.bodies import Body
from evolab.learners.neuroevolution.fitness import Fitness
from evolab.learners.neuroevolution.genome import NetworkGenome
from evolab.learners.neuroevolution.noise_sites import Survey
from evolab.learners.neuroevolution.unit_noise import UnitNoise

SPREAD = 0.1  # of the first sample around the first weights, unless there is a step size
CHECKED_ROWS = 4


class Evolver:
    """Evolves the network of `body` on `batches`. Making one only plans; `begin` starts the work.

    Attributes:
        first: The evaluations before the first generation. An evaluation scores a network on each row of a batch.
        each: The evaluations in a generation.
        operations: The multiply-adds of one evaluation.
        resumable: Whether it has a `state`.
    """

    first = 0
    each: int
    operations: float
    resumable = True

    def __init__(self, body: Body, batches: RowSampler, settings: Settings) -> None:
        self.body, self.batches, self.settings = body, batches, settings
        self.genome = NetworkGenome(body.network)
        self.survey = Survey(self.genome, body.inputs(np.arange(1)).clone())

    def begin(self, fitness: Fitness, options: dict[str, Any], seed: int) -> None:
        """Get ready for the first generation, with these `options` for the strategy."""
        raise NotImplementedError

    def advance(self, generation: int) -> None:
        """Run that generation, which is counted from 0."""
        raise NotImplementedError

    def spent(self, generations: int) -> int:
        """The evaluations that it has made, once it has been advanced by that many generations."""
        return self.first + self.each * generations

    def answer(self) -> Tensor:
        """The genes that it would give if it ended now."""
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs."""
        raise NotImplementedError

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up where the evolver that gave `state` was."""
        raise NotImplementedError


class UnitEvolver(Evolver):
    """OpenAI-ES by `UnitNoise`. Its `settings` must give `offspring` and `step_size`."""

    def __init__(self, body: Body, batches: RowSampler, settings: Settings) -> None:
        super().__init__(body, batches, settings)
        assert settings.offspring
        self.groups = self._groups()
        self.pairs = max(1, settings.offspring // 2 // len(self.groups))
        self.each = 2 * self.pairs * len(self.groups)
        work = sum(self.survey.generation_operations(2 * self.pairs, names) for names in self.groups)
        self.operations = batches.size * work / self.each

    def _groups(self) -> list[list[str]]:
        """The sites of noise that are perturbed together. The groups share the pairs equally."""
        return [list(self.survey.shapes)]

    def begin(self, fitness: Fitness, options: dict[str, Any], seed: int) -> None:
        """Check that the network can take this noise, and draw it."""
        assert self.settings.step_size
        self.fitness, self.seed = fitness, seed
        self.moving = MovingMean(self.genome.read(), **options)
        examples = self.body.inputs(self.batches[0][:CHECKED_ROWS])
        self.noises = [
            UnitNoise(self.survey, names, examples, self.batches.size, self.pairs, self.settings.step_size)
            for names in self.groups
        ]

    def advance(self, generation: int) -> None:
        """Score each row of a batch on its own mirrored pairs, and move the mean."""
        batch, stream = self.batches[generation], np.random.default_rng([self.seed, 1, generation])
        slope = torch.zeros_like(self.moving.mean)
        self.genome.write(self.moving.mean)
        self._prepare(generation, stream)
        for noise in self.noises:
            for start in range(0, len(batch), noise.rows):
                rows = batch[start : start + noise.rows]
                noise.add_slope(slope, self.body.inputs(rows), self.fitness.losses_of(rows), stream)
        self._move(slope, generation)

    def _prepare(self, generation: int, stream: np.random.Generator) -> None:
        """Lets a subclass measure the network before a generation is scored."""

    def _move(self, slope: Tensor, generation: int) -> None:
        self.moving.move(slope, generation)

    def answer(self) -> Tensor:
        """The mean."""
        return self.moving.mean

    def state(self) -> dict[str, Tensor]:
        """The mean and Adam's moments. The noise is a function of seed and generation."""
        return self.moving.state()

    def restore(self, state: dict[str, Tensor]) -> None:
        """Copy it into the live tensors."""
        copy_state(state, self.state())


class CandidateEvolver(Evolver):
    """Any strategy. Candidates are scored one after another by the one network, so any module will do."""

    def __init__(self, body: Body, batches: RowSampler, settings: Settings) -> None:
        super().__init__(body, batches, settings)
        self.start, self.spread = self.genome.read(), settings.step_size or SPREAD
        self.completed = settings.completed(len(self.start), self.spread)
        self.first, self.each = self.completed.mu, self.completed.evaluations_a_generation(not batches.full)
        self.operations = batches.size * self.survey.total
        self.resumable = settings.strategy_class().resumable()

    def begin(self, fitness: Fitness, options: dict[str, Any], seed: int) -> None:
        """Check that the population fits into memory, and score the first sample."""
        advice = "Lower mu or offspring, take a smaller network, or use strategy = 'openai_es' with unit noise."
        check_population_fits(len(self.start), self.completed, self.start.device, advice)
        self.fitness = fitness
        self._show(0)
        settings, resample = replace(self.settings, options=options), None if self.batches.full else self._show
        self.search = Search(self._losses, self.start, settings, seed=seed, spread=self.spread, resample=resample)

    def _show(self, generation: int) -> None:
        rows = self.batches[generation]
        self.inputs, self.losses_of = self.body.inputs(rows), self.fitness.losses_of(rows)

    def _losses(self, candidates: Tensor) -> Tensor:
        losses = candidates.new_empty(len(candidates))
        for number, genes in enumerate(candidates):
            self.genome.write(genes)
            losses[number] = self.losses_of(self.body.logits(self.inputs)[None]).mean()
        return losses

    def advance(self, generation: int) -> None:
        """Run one more generation, unless the search has ended."""
        self.search.run(1)

    def spent(self, generations: int) -> int:
        """Fewer than planned if the search has ended early."""
        return self.search.evaluations

    def answer(self) -> Tensor:
        """The best candidate. On changing batches that is mostly the luckiest, so a strategy's guess goes first."""
        strategy = self.search.strategy
        guess = strategy.best_guess() if strategy and not self.batches.full else None
        return (self.search.best if guess is None else guess)[0]

    def state(self) -> dict[str, Tensor]:
        """The state of the search."""
        return self.search.state()

    def restore(self, state: dict[str, Tensor]) -> None:
        """Restore the search."""
        self.search.restore(state)
