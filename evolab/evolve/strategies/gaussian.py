"""What the strategies share that move one normal distribution instead of a population."""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.strategy import Opening, Strategy
from evolab.parameters import check_count

ELITE = 0.25
LEAST_OFFSPRING = 4
LOSS_TOLERANCE = 1e-12  # relative to the loss
STEP_TOLERANCE = 1e-11  # relative to the first steps


def small_population(genes: int) -> dict[str, Any]:
    """Hansen's population size, with enough generations to learn a problem's scales."""
    return {"offspring": 4 + int(3 * math.log(genes)), "generations": min(1000 + 300 * genes, 30_000)}


def limited(steps: Tensor, old: Tensor) -> Tensor:
    """`steps`, changed from `old` by a fifth at most."""
    return steps.clamp(0.8 * old, 1.2 * old)


class Gaussian(Strategy):
    """Starts at the mean of the best quarter of the first sample. A subclass gives `_update`.

    A run has converged once its steps are lost in rounding or have shrunk by 1e11, once the best loss of each
    generation has long been the same to twelve digits, or once it has found no new best for much longer still.
    """

    precision: torch.dtype | None = None  # of the distribution, if not that of the candidates

    def __init__(self, opening: Opening) -> None:
        check_count("offspring", opening.settings.offspring, LEAST_OFFSPRING)
        sample = opening.sample
        self.random, self.noisy, self.dtype = opening.random, opening.noisy, sample.dtype
        self.count, self.genes = opening.evaluations, sample.shape[2]
        elite = opening.losses.argsort(stable=True)[:, : max(1, int(ELITE * sample.shape[1]))]
        self.mean = torch.stack([own[best].mean(0, keepdim=True) for own, best in zip(sample, elite, strict=True)])
        if self.precision and not sample.is_mps:  # Apple's GPUs have no float64
            self.mean = self.mean.to(self.precision)
        self.steps = opening.first_steps.to(self.mean).abs().expand_as(self.mean).clone()

        self.least_steps = STEP_TOLERANCE * self.steps
        self.level, self.record = opening.losses.amin(1), opening.losses.amin(1)
        self.level_since, self.record_since = torch.zeros(2, len(sample), dtype=torch.int64, device=sample.device)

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
        best = ranked[:, 0]
        moved = ~((best - self.level).abs() <= LOSS_TOLERANCE * best.abs().nan_to_num(posinf=0.0))
        self.level = torch.where(moved, best, self.level)
        self.level_since.masked_fill_(moved, self.generation)
        self.record_since.masked_fill_(best < self.record, self.generation)
        self.record = torch.minimum(best, self.record)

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
        if self.noisy:
            return None
        least = torch.maximum(self.least_steps, torch.finfo(self.dtype).eps / 4 * self.mean.abs())
        level = self.level_since <= self.generation - 10 - math.ceil(30 * self.genes / self.count)
        stagnant = self.record_since <= self.generation - 100 - math.ceil(100 * self.genes**1.5 / self.count)
        return ~(self._deviations() > least).any(2)[:, 0] | level | stagnant

    def state(self) -> dict[str, Tensor]:
        """The distribution, and what the test of convergence remembers."""
        names = ("mean", "steps", "level", "level_since", "record", "record_since")
        return {name: getattr(self, name) for name in names}


def weighted_sum(weights: Tensor, rows: Tensor) -> Tensor:
    """(runs, 1, count) and (runs, count, genes) to (runs, 1, genes)."""
    return (weights.mT * rows).sum(1, keepdim=True)  # a matrix product rounds otherwise for one run than for several
