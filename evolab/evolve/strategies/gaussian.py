"""What the strategies share that move one normal distribution instead of a population."""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.strategy import Opening, Strategy
from evolab.parameters import check_count

ELITE = 0.25
LEAST_OFFSPRING = 4
TEST_EVERY = 5  # generations between tests of convergence, which cost a fifth of a small generation
LOSS_TOLERANCE = 1e-12  # relative to the loss
STEP_TOLERANCE = 1e-11  # relative to the first steps


def small_population(genes: int) -> dict[str, Any]:
    """Hansen's population size, with enough generations to learn a problem's scales."""
    return {"offspring": 4 + int(3 * math.log(genes)), "generations": min(1000 + 300 * genes, 30_000)}


def elite_mean(opening: Opening) -> Tensor:
    """The mean of the best quarter of each run's first sample, (runs, 1, genes)."""
    elite = opening.losses.argsort(stable=True)[:, : max(1, int(ELITE * opening.sample.shape[1]))]
    return torch.stack([own[best].mean(0, keepdim=True) for own, best in zip(opening.sample, elite, strict=True)])


class Gaussian(Strategy):
    """Starts at the mean of the best quarter of the first sample. A subclass gives `_update`.

    A run has converged once its steps are lost in rounding or have shrunk by 1e11, once the best loss of each
    generation has long been the same to twelve digits, or once it has found no new best for much longer still.
    """

    regroupable = True
    precision: torch.dtype | None = None  # of the distribution, if not that of the candidates

    def __init__(self, opening: Opening) -> None:
        check_count("offspring", opening.settings.offspring, LEAST_OFFSPRING)
        sample = opening.sample
        self.random, self.noisy, self.dtype = opening.random, opening.noisy, sample.dtype
        self.count, self.genes = opening.evaluations, sample.shape[2]
        self.mean = elite_mean(opening)
        if self.precision and not sample.is_mps:  # Apple's GPUs have no float64
            self.mean = self.mean.to(self.precision)
        self.steps = opening.first_steps.to(self.mean).abs().expand_as(self.mean).clone()

        self.least_steps = STEP_TOLERANCE * self.steps
        self.best, self.record, self.level = (opening.losses.amin(1) for _ in range(3))
        self.level_for, self.record_for = torch.zeros(2, len(sample), dtype=torch.int64, device=sample.device)
        self.finished = torch.zeros_like(self.best, dtype=torch.bool)

    def prepare(self, generation: int) -> None:
        """Note the number of this generation."""
        self.generation = generation

    def ask(self) -> Tensor:
        """Sample each run's candidates from its distribution."""
        self.noise = self._noise().to(self.mean.dtype)
        return (self.mean + self.steps * self._shaped(self.noise)).to(self.dtype)

    def _noise(self) -> Tensor:
        return self.random.normal(self.count, self.genes)

    def _shaped(self, noise: Tensor) -> Tensor:
        return noise

    def tell(self, losses: Tensor) -> None:
        """Move each run's distribution towards its better candidates."""
        ranked, order = losses.sort(stable=True)
        self._update(order)
        self.best = torch.minimum(self.best, ranked[:, 0])
        if not self.noisy and self.generation % TEST_EVERY == 0:
            self._test_convergence(ranked[:, 0])

    def _test_convergence(self, latest: Tensor) -> None:
        level = ((latest - self.level).abs() <= LOSS_TOLERANCE * latest.abs()) & latest.isfinite()
        self.level = torch.where(level, self.level, latest)
        self.level_for = (self.level_for + TEST_EVERY) * level
        self.record_for = (self.record_for + TEST_EVERY) * (self.best == self.record)
        self.record = self.best.clone()
        least = torch.maximum(self.least_steps, torch.finfo(self.dtype).eps / 4 * self.mean.abs())
        self.finished |= ~(self._deviations() > least).any(2)[:, 0]
        self.finished |= self.level_for >= 10 + 30 * self.genes / self.count
        self.finished |= self.record_for >= 100 + 100 * self.genes**1.5 / self.count

    def _update(self, order: Tensor) -> None:
        """Learn from `noise`, whose rows `order` (runs, count) lists from best to worst."""
        raise NotImplementedError

    def _by_rank(self, values: Tensor, order: Tensor) -> Tensor:
        """Each candidate's entry in `values`, which run from the best to the worst, as (runs, 1, count)."""
        return self.mean.new_empty(order.shape).scatter_(1, order, values.expand_as(order))[:, None]

    def _deviations(self) -> Tensor:
        return self.steps

    def converged(self) -> Tensor | None:
        """Which runs have converged. Losses on a changing objective cannot tell."""
        return None if self.noisy else self.finished

    def best_guess(self) -> Tensor:
        """The mean of each run's distribution."""
        return self.mean[:, 0].to(self.dtype)

    def state(self) -> dict[str, Tensor]:
        """The distribution, and what the test of convergence remembers."""
        names = ("mean", "steps", "best", "record", "record_for", "level", "level_for", "finished")
        return {name: getattr(self, name) for name in names}


def weighted_sum(weights: Tensor, rows: Tensor) -> Tensor:
    """(runs, 1, count) and (runs, count, genes) to (runs, 1, genes)."""
    return (weights.mT * rows).sum(1, keepdim=True)  # a matrix product rounds otherwise for one run than for several
